"""The ECU's functions with all that they read: what is needed to compute the settings, or to export them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, as_channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.formulas.expressions import Expression
from kennfeld.core.maps import Map
from kennfeld.core.storable import StorableValues
from kennfeld.core.stored import stored
from kennfeld.ecu.functions import EcuFunction, lookups_in
from kennfeld.formats.ecu.dataset import EcuDataset


@stored("ecu.scalar")
@dataclass(frozen=True)
class Scalar:
    """A parameter of a function, under its label. It can stand for a `Map` without axes.

    Attributes:
        storable: The values that the ECU can store in it, if an A2L file describes it.
    """

    label: str
    value: float
    quantity: Channel
    storable: StorableValues | None = None

    @property
    def values(self) -> Floats:
        return np.array([self.value])

    @property
    def axes(self) -> tuple[Channel, ...]:
        return ()

    @property
    def breakpoints(self) -> tuple[Floats, ...]:
        return ()


@stored("ecu.strategy")
@dataclass(frozen=True, eq=False, kw_only=True)
class Strategy:
    """Functions of operating variables, with their tables and scalar parameters. `parse` makes one.

    Attributes:
        inputs: The operating variables.
        low: With `high`, the valid range of each.
        outputs: What the functions compute.
        formulas: Of each output, in the inputs, tables and parameters alone. Nothing in them is converted.
        tables: Those that the formulas look up.
        parameters: Those that they name.
        shared_axes: By the label of a table, those of its shared axes; "" for an axis of its own.
        modes: By the name of an input that is an operating mode, its values, rising.

    Example:
        >>> strategy = Strategy.parse(
        ...     {"injection [deg]": "KL_SOI(speed) + gain * altitude"},
        ...     inputs={"speed [rpm]": (1000, 3000), "altitude [km]": (0, 4)},
        ...     tables={"KL_SOI": Map("KL_SOI", [1000, 3000], None, [4, 8])},
        ...     parameters={"gain [deg/km]": 0.5},
        ... )
        >>> strategy.parameters[0].value
        0.5
    """

    inputs: tuple[Channel, ...]
    low: Floats
    high: Floats
    outputs: tuple[Channel, ...]
    formulas: tuple[Expression, ...]
    tables: tuple[Map, ...]
    parameters: tuple[Scalar, ...] = ()
    shared_axes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    modes: dict[str, tuple[float, ...]] = field(default_factory=dict)

    @classmethod
    def parse(
        cls,
        functions: Mapping[Any, str | Expression],
        *,
        inputs: Mapping[Any, tuple[float, float]],
        tables: Mapping[str, Map],
        parameters: Mapping[Any, float] | None = None,
    ) -> "Strategy":
        """Check the formulas, and gather what they read.

        An output, an input or a parameter is named by a `Channel`, or by a header such as "speed [rpm]".

        Args:
            functions: By output, its formula, which may name the outputs before it.
            inputs: By operating variable, its least and greatest valid value.
            tables: By label. A dataset also gives its single values as parameters.
            parameters: By label, further values, or others than the dataset's.
        """
        if not functions or not inputs:
            raise InputError("a strategy needs a function and an input", remedy="give at least one of each")
        channels = tuple(map(as_channel, inputs))
        outputs = tuple(map(as_channel, functions))
        _check_inputs(channels, outputs, list(inputs.values()))
        scalars = _scalars(tables, parameters or {})
        given_values = {as_channel(header).name for header in parameters or {}}
        input_names = [channel.name for channel in channels]

        formulas: dict[str, Expression] = {}
        used_tables: dict[str, Map] = {}
        used_scalars: dict[str, Scalar] = {}
        for output, given in zip(outputs, functions.values(), strict=True):
            with located(output.name):
                formula = EcuFunction.parse(given).expression if isinstance(given, str) else given
                as_written = formula
                formula = formula.substitute(formulas)
                for name in formula.names:
                    if name not in input_names:
                        if name not in given_values:
                            _require_usable(name, tables)
                        used_scalars[name] = _require_scalar(name, scalars, [*input_names, *formulas])
                for lookup in lookups_in(formula.tree):
                    used_tables[lookup.label] = _require_table(lookup.label, len(lookup.operands), tables)
                # An axis may be named by an earlier output, or by the input that such an output stands for.
                EcuFunction(as_written).check_axis_order(used_tables)
                EcuFunction(formula).check_axis_order(used_tables)
            formulas[output.name] = formula
        for label in used_tables:
            if label in input_names or label in used_scalars:
                raise InputError(f'"{label}" is both a table and a value', value=label, remedy="rename one")

        low, high = np.array(list(inputs.values()), dtype=float).T
        return cls(
            inputs=channels,
            low=low,
            high=high,
            outputs=outputs,
            formulas=tuple(formulas.values()),
            tables=tuple(used_tables.values()),
            parameters=tuple(used_scalars.values()),
            shared_axes=shared_axes_of(tables, used_tables),
        )


def shared_axes_of(dataset: object, labels: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """`Strategy.shared_axes` of these tables. Only a dataset from a file has any."""
    if not isinstance(dataset, EcuDataset):
        return {}
    entries = {label: dataset.parameters[label] for label in labels if label in dataset.parameters}
    return {label: tuple(axis.reference for axis in entry.axes) for label, entry in entries.items()}


def _check_inputs(
    inputs: tuple[Channel, ...], outputs: tuple[Channel, ...], ranges: list[tuple[float, float]]
) -> None:
    names = [channel.name for channel in (*inputs, *outputs)]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f'two inputs or outputs are named "{name}"', value=name, remedy="rename one")
    for channel, ends in zip(inputs, ranges, strict=True):
        if np.shape(ends) != (2,) or not -math.inf < ends[0] <= ends[1] < math.inf:
            raise InputError(
                f"{ends} is no range", place=channel.name, remedy="give its least and its greatest value"
            )


def _scalars(tables: Mapping[str, Map], parameters: Mapping[Any, float]) -> dict[str, Scalar]:
    scalars = {}
    if isinstance(tables, EcuDataset):
        for label, entry in tables.parameters.items():
            if entry.kind == "value" and entry.values.dtype.kind == "f":
                scalars[label] = Scalar(label=label, value=entry.values.item(), quantity=entry.quantity)
    for header, value in parameters.items():
        quantity = as_channel(header)
        label = quantity.name
        if label in scalars and not quantity.unit:
            quantity = scalars[label].quantity
        scalars[label] = Scalar(label=label, value=float(value), quantity=quantity)
    return scalars


def _require_usable(label: str, tables: Mapping[str, Map]) -> None:
    """Raise if a dataset's label cannot be read, or disagrees with its A2L file."""
    if isinstance(tables, EcuDataset) and label in tables.parameters:
        with located(tables.place(label)):
            tables.parameters[label].require_usable()


def _require_scalar(name: str, scalars: Mapping[str, Scalar], others: list[str]) -> Scalar:
    if name not in scalars:
        raise InputError(
            f'"{name}" is not an input, a parameter or an earlier output',
            value=name,
            remedy=suggestion(name, [*others, *scalars]),
        )
    if not math.isfinite(scalars[name].value):
        raise InputError(f'"{name}" is {scalars[name].value}', value=name, remedy="give it a finite value")
    return scalars[name]


def _require_table(label: str, operand_count: int, tables: Mapping[str, Map]) -> Map:
    if label not in tables and not isinstance(tables, EcuDataset):  # a dataset gives its own reason
        raise InputError(f'there is no table "{label}"', value=label, remedy=suggestion(label, tables))
    table = tables[label]
    table.check_operand_count(operand_count)
    return table if table.label == label else replace(table, label=label)
