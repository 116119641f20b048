"""The `[channels]` section: short names, units and derived channels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import model_validator

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, located
from kennfeld.core.expressions import Expression, Tree
from kennfeld.core.settings import Settings
from kennfeld.core.spellings import ABSOLUTE_KELVIN, TEMPERATURES, meaning
from kennfeld.core.units import (
    convert,
    could_be_a_difference,
    could_be_a_margin,
    is_difference,
    is_temperature,
    same_unit,
)

_ZERO_POINTS = {32, 273, 273.15, 273.16, 459.67, 460}
_TEMPERATURE_NAME = re.compile(r"^T(?![a-z])|^t_|(?i:temp)")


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
            if formula:
                operands, is_a_difference = _on_one_scale(data, formula, operands, unit)
            else:
                is_a_difference = is_difference(operands[0].name)
                if not is_a_difference and could_be_a_difference(name):  # raises if that matters
                    convert(np.zeros(0), operands[0].unit, unit, name)
            if is_a_difference and is_temperature(unit) and not is_difference(name):
                unit = f"Δ{unit}"
            derivations.append(Derivation(Channel(name, unit), formula, operands))
            data = derivations[-1].apply(data)
    return data, tuple(derivations)


def _on_one_scale(
    data: Dataset, formula: str, operands: tuple[Channel, ...], unit: str
) -> tuple[tuple[Channel, ...], bool]:
    """The operands of a formula such as `abs(T_out - T_in)` on one scale, and whether it is a difference."""
    tree = Expression.parse(formula).tree
    readings = {c.name: is_reading for c in operands if (is_reading := _is_reading(data, c)) is not None}
    shift, numbers = _zero_shift(tree, readings), _numbers_in(tree)
    if doubtful := [name for name in readings if readings[name] and could_be_a_difference(name)]:
        other = _zero_shift(tree, readings | dict.fromkeys(doubtful, False))
        if is_temperature(unit) and {shift, other} == {0, 1}:
            raise InputError(
                f'"{doubtful[0]}" could be a temperature or a difference of two; give it an entry above '
                'with the unit "delta K" or "K abs"'
            )
    if not any(readings.values()):
        has_base = isinstance(tree, tuple) and tree[0] in ("Add", "Sub") and float in map(type, tree)
        return operands, bool(readings) and len(readings) == len(operands) and not has_base
    stated = [c for c in operands if readings.get(c.name) and c.unit]
    # A formula with 273.15 in it converts for itself.
    if stated and shift in (0, 1) and not numbers & _ZERO_POINTS:
        is_bare = not numbers and len(stated) == len(operands)
        scale = unit if is_bare and is_temperature(unit) else stated[0].unit
        operands = tuple(Channel(c.name, scale) if c in stated else c for c in operands)
    return operands, shift in (0, -1)


def _is_reading(data: Dataset, channel: Channel) -> bool | None:
    """True for a temperature, False for a difference of two, and None for anything else."""
    name, unit = channel.name, channel.unit
    if meaning(unit) == ABSOLUTE_KELVIN or meaning(unit) in TEMPERATURES.values():
        return meaning(unit) == ABSOLUTE_KELVIN
    if is_temperature(unit):  # few kelvins are a margin, as in T_limit - margin [K]
        return not is_difference(name) and not could_be_a_margin(data.numbers(name), unit)
    return not is_difference(name) if not unit and _TEMPERATURE_NAME.search(name) else None


def _zero_shift(tree: Tree, readings: Mapping[str, bool]) -> float | None:
    """How far a formula's value moves when the zero of the temperature scale moves by one.

    That is 1 for a temperature, such as a mean of two, 0 for a difference, and None for anything else.
    """
    if not isinstance(tree, tuple):
        return float(isinstance(tree, str) and readings.get(tree, False))
    operation, *operands = tree
    shifts = [shift for operand in operands if (shift := _zero_shift(operand, readings)) is not None]
    if len(shifts) < len(operands):
        return None
    if not any(shifts):
        return 0.0
    match operation, operands:
        case "Add" | "UAdd", _:
            return round(sum(shifts), 9)
        case "Sub", _:
            return round(shifts[0] - shifts[1], 9)
        case "USub", _:
            return -shifts[0]
        case "Mult", [float() as factor, _] | [_, float() as factor]:
            return factor * sum(shifts)
        case "Div", [_, float() as divisor] if divisor:
            return shifts[0] / divisor
        case "min" | "max", _ if len(set(shifts)) == 1:
            return shifts[0]
    return None


def _numbers_in(tree: Tree) -> set[float]:
    """The constants of a formula."""
    if isinstance(tree, tuple):
        return set().union(*map(_numbers_in, tree[1:]))
    return {tree} if isinstance(tree, float) else set()


def is_derivable(data: Dataset, name: str, derivations: Sequence[Derivation]) -> bool:
    """Does `data` have this channel, or all that the derivations make it of?"""
    if name in data:
        return True
    for position, derivation in enumerate(derivations):
        if derivation.channel.name == name and derivation.operands:
            return all(is_derivable(data, c.name, derivations[:position]) for c in derivation.operands)
    return False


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
