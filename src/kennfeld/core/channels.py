"""The `[channels]` section: short names, units and derived channels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import model_validator

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, located
from kennfeld.core.expressions import Expression
from kennfeld.core.settings import Settings
from kennfeld.core.units import could_be_a_margin, is_difference, is_temperature, same_unit


class ChannelSettings(Settings):
    """One entry of `[channels]`. A bare string is short for `source`.

    Attributes:
        source: A column's name, or a formula over columns and earlier entries. Default: the entry's name.
        unit: A column with a unit is converted to it. For any other source it is a label.
    """

    source: str | None = None
    unit: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"source": given} if isinstance(given, str) else given


@dataclass(frozen=True)
class Derivation:
    """How one channel is made from others. A model keeps these, so that it can take raw files.

    Attributes:
        formula: Empty where the channel is its one operand under another name or unit.
        operands: The channels used, in the units that the formula was written for.
    """

    channel: Channel
    formula: str
    operands: tuple[Channel, ...]

    @property
    def expression(self) -> Expression:
        """The formula, parsed."""
        return Expression.parse(self.formula)

    def apply(self, data: Dataset) -> Dataset:
        """`data` with this channel added."""
        if self.formula:
            values = self.expression({c.name: data.numbers(c.name, c.unit) for c in self.operands})
            return data.with_column(self.channel, np.broadcast_to(values, len(data)))
        return data.with_alias(self.channel, self.operands[0])


def define_channels(
    data: Dataset, entries: Mapping[str, ChannelSettings]
) -> tuple[Dataset, tuple[Derivation, ...]]:
    """`data` with the entries added in order, and how each was made."""
    derivations = []
    for name, entry in entries.items():
        with located(f"[channels] {name}"):
            source = entry.source or name
            formula = "" if source in data or entry.source is None else source
            if formula and isinstance(tree := Expression.parse(formula).tree, str):
                source, formula = tree, ""
            names = Expression.parse(formula).names if formula else (source,)
            operands = tuple(Channel(operand, data.unit(operand)) for operand in names)
            if name in data.names and (formula or data.channel(source).name != name):
                raise InputError(f'{data.source} already has a channel "{name}"; give this one another name')
            unit = entry.unit or ("" if formula else operands[0].unit)
            if formula and (minuend := _temperature_difference(data, formula, operands)):
                operands = tuple(Channel(operand.name, minuend.unit) for operand in operands)
                unit = (
                    f"Δ{unit}" if is_temperature(unit) and not is_difference(name) and unit != "K" else unit
                )
            derivations.append(Derivation(Channel(name, unit), formula, operands))
            data = derivations[-1].apply(data)
    return data, tuple(derivations)


def _temperature_difference(data: Dataset, formula: str, operands: Sequence[Channel]) -> Channel | None:
    """For `T_out - T_in`, the first operand. Both must be taken on its scale, and the result is on none."""
    if len(operands) != 2 or not all(is_temperature(c.unit) and not is_difference(c.name) for c in operands):
        return None
    if could_be_a_margin(data.numbers(operands[1].name), operands[1].unit):  # as in T_limit - margin [K]
        return None
    difference = Expression.parse(f"`{operands[0].name}` - `{operands[1].name}`")
    return operands[0] if Expression.parse(formula).tree == difference.tree else None


def derive(data: Dataset, names: Sequence[str], derivations: Sequence[Derivation]) -> Dataset:
    """`data` with those of `names` added that it lacks and that the derivations can make."""
    for position, derivation in reversed(list(enumerate(derivations))):
        name, operands = derivation.channel.name, [operand.name for operand in derivation.operands]
        raw, unit = derivation.operands[0] if derivation.operands else Channel(""), derivation.channel.unit
        if (
            name in names
            and name == raw.name
            and name in data
            and not data.unit(name)
            and not same_unit(raw.unit, unit)
        ):
            raise InputError(
                f'{data.source}: "{name}" has no unit, and could be in {raw.unit} as measured or '
                f'in {unit} as modelled; state it, as in "{raw.header}"'
            )
        if name in names and name not in data.names:
            data = derivation.apply(derive(data, operands, derivations[:position]))
    return data
