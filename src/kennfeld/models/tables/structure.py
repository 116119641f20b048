"""What is fitted: the formula, with each table and parameter completed from the dataset.

A scalar parameter is fitted as a curve with one breakpoint, so that bounds, standard errors and the test
of what the data determine serve it too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.formulas.expressions import Expression, Tree, written
from kennfeld.core.formulas.parsing import TIME_FUNCTIONS
from kennfeld.core.formulas.terms import Term
from kennfeld.core.formulas.unit_inference import term_of
from kennfeld.core.maps import Map
from kennfeld.core.units import is_convertible, same_unit
from kennfeld.ecu.functions import called_labels
from kennfeld.ecu.settings import ParameterSettings
from kennfeld.formats.ecu.dataset import EcuDataset
from kennfeld.formats.ecu.parameters import Parameter
from kennfeld.models.tables.lookups import calls, parsed
from kennfeld.models.tables.settings import Table

# The curves, maps and single values of a dataset that a fit uses, by label.
Base: TypeAlias = Mapping[str, Map | Parameter]


@dataclass(frozen=True, eq=False)
class Structure:
    """A formula with the settings of all that it looks up.

    Attributes:
        formula: With its conversions written out, and each parameter as a lookup.
        tables: By label. Each names its axes "x" and "y".
        bases: Those that the dataset has, as they are there.
    """

    formula: str
    tables: Mapping[str, Table]
    bases: Base

    @classmethod
    def of(
        cls,
        formula: str,
        *,
        tables: Mapping[str, Table],
        parameters: Mapping[str, ParameterSettings],
        base: Base,
        inputs: Sequence[Channel],
    ) -> "Structure":
        """Check the settings. A label that only the formula names is read from the dataset, and stays."""
        maps = {label: entry for label, entry in base.items() if isinstance(entry, Map)}
        values = {label: entry for label, entry in base.items() if isinstance(entry, Parameter)}
        channels = {channel.name: channel for channel in inputs}
        kept = {label: Table(fixed=True) for label in called_labels(formula) if label in maps}
        tables = {**tables, **{label: table for label, table in kept.items() if label not in tables}}
        expression = parsed(formula, tuple(tables))

        scalars = {}
        unlisted = [name for name in expression.names if name in values and name not in channels]
        for name in dict.fromkeys([*parameters, *unlisted]):
            with located(f"parameters.{name}"):
                _check_parameter_name(name, expression, taken=[*channels, *tables])
                scalars[name] = _as_curve(
                    parameters.get(name, ParameterSettings(fixed=True)), values.get(name)
                )
        channels |= {name: Channel(name, curve.unit) for name, curve in scalars.items()}
        converted = _in_consistent_units(expression, channels)

        completed = {}
        for label, table in tables.items():
            with located(f"tables.{label}"):
                completed[label] = _completed(label, table, converted, maps.get(label), channels)
        if all(table.fixed for table in (completed | scalars).values()):
            raise InputError("the formula has no table to fit", remedy="describe one, without fixed = true")

        tree = converted.substitute({name: Expression(name, ((name,), 0.0)) for name in scalars}).tree
        bases: dict[str, Map | Parameter] = {label: maps[label] for label in completed if label in maps}
        bases |= {name: values[name] for name in scalars if name in values}
        return cls(
            formula=formula if tree == expression.tree else written(tree),
            tables=completed | scalars,
            bases=bases,
        )

    @property
    def fitted(self) -> list[str]:
        """The tables and parameters that are not fixed."""
        return [label for label, table in self.tables.items() if not table.fixed]

    @property
    def corrects_one_table(self) -> bool:
        """Is a curve or map of the dataset all that is fitted?"""
        return self.corrects_a_table and len(self.fitted) == 1

    @property
    def corrects_a_table(self) -> bool:
        """Is a curve or map of the dataset fitted?"""
        return any(
            isinstance(entry, Map) and not self.tables[label].fixed for label, entry in self.bases.items()
        )


def formula_labels(formula: str) -> tuple[str, ...]:
    """The tables that a formula looks up."""
    return tuple(label for label in called_labels(formula) if label not in TIME_FUNCTIONS)


def used_part(dataset: Any, formula: str | None, tables: Mapping[str, Table]) -> dict[str, Map | Parameter]:
    """What a fit needs of a dataset. A table that it lacks is new, but only if it is given breakpoints."""
    if not isinstance(dataset, Mapping):
        raise InputError(
            "base must be a dataset or maps by label",
            remedy="in a study file, name the file in [ecu] dataset; in Python, pass read_calibration(file)",
        )
    entries = dataset.parameters if isinstance(dataset, EcuDataset) else dataset
    used = {}
    for label in (*tables, *formula_labels(formula or "")):
        if label in entries:
            used[label] = dataset[label]
        elif label not in tables or not {"x", "y", "start"} & tables[label].model_fields_set:
            raise InputError(
                f'the dataset has no table "{label}"',
                value=label,
                remedy=f"{suggestion(label, entries)} A new table needs its breakpoints, under x",
            )
    if not formula:
        return used
    for name in parsed(formula, formula_labels(formula)).names:
        entry = entries.get(name)
        if isinstance(entry, Parameter) and entry.kind == "value" and entry.values.dtype.kind == "f":
            used[name] = entry
    return used


def _check_parameter_name(name: str, expression: Expression, taken: Sequence[str]) -> None:
    if name in taken or not name.isidentifier() or not formula_labels(f"{name}("):
        raise InputError(
            "its name is that of an input, a table or a function, or is no plain name",
            value=name,
            remedy="choose another, of letters, digits and _",
        )
    if name not in expression.names:
        raise InputError("the formula does not use it", value=name, remedy="use it, or remove it")


def _as_curve(parameter: ParameterSettings, stored: Parameter | None) -> Table:
    """The curve with one breakpoint that stands for a parameter."""
    start = parameter.start
    unit = parameter.unit
    if stored is not None:
        stored.require_usable()
        _require_unit("it is", stored.quantity.unit, Channel("unit", unit))
        unit = stored.quantity.unit or unit
        if start is None:
            start = float(stored.values.item())
    if start is None:
        raise InputError("it has no value to start from", remedy="give it one under start")
    curve = Table(start=start, range=parameter.range, unit=unit, fixed=parameter.fixed, smoothness=0)
    return curve.model_copy(update={"x": (0.0,)})


def _in_consistent_units(expression: Expression, channels: Mapping[str, Channel]) -> Expression:
    """The formula with the conversions that its sums need written out."""
    terms = {name: Term.of_channel(channel) for name, channel in channels.items()}
    for name in expression.names:
        if name not in terms:
            raise InputError(
                f'"{name}" is not an input or a parameter', place="formula", remedy=suggestion(name, terms)
            )
    with located("formula"):
        return Expression(expression.text, term_of(expression.tree, terms.__getitem__).tree)


def _check_calls(expression: Expression, label: str, table: Table) -> None:
    """Raise unless the formula looks the table up as a curve throughout, or as a map."""
    counts = {len(operands) for operands in calls(expression, label)}
    if counts not in ({1}, {2}):
        raise InputError(f'the formula must look "{label}" up, always with one value or always with two')
    if counts == {1} and (table.y is not None or "y" in table.monotonic):
        raise InputError(f'"{label}" is looked up with one value, so it has no y', remedy="remove that")


def _completed(
    label: str, table: Table, expression: Expression, stored: Map | None, channels: Mapping[str, Channel]
) -> Table:
    _check_calls(expression, label, table)
    lookups = calls(expression, label)
    table = _with_lettered_axes(table, lookups[0])
    if stored is not None:
        for operands in lookups:
            _check_axes(stored, operands, channels)
        return _from_dataset(table, stored)
    if table.start is None and (table.fixed or table.locked or table.max_change):
        raise InputError(
            "fixed, locked and max_change need values to keep",
            remedy="give them under start, or name a dataset that has the table in [ecu]",
        )
    is_listed = all(isinstance(axis, tuple) for axis in (table.x, table.y)[: len(lookups[0])])
    if (table.pinned or table.locked) and not is_listed:
        raise InputError("pinned and locked cells need breakpoints", remedy="list those of each axis")
    return table


def _with_lettered_axes(table: Table, operands: Sequence[Tree]) -> Table:
    """The settings with "x" or "y" wherever they name an axis, and with `fixed` for a lock on all cells."""
    letters = "xy"[: len(operands)]
    names = {written(operand).strip("`"): letter for operand, letter in zip(operands, letters, strict=True)}
    names |= {letter: letter for letter in letters}

    def lettered(by_axis: Mapping[str, Any]) -> dict[str, Any]:
        for name in by_axis:
            if name not in names:
                raise InputError(f'"{name}" is not an axis', value=name, remedy=suggestion(name, names))
        return {names[name]: value for name, value in by_axis.items()}

    blocks = () if isinstance(table.locked, bool) else table.locked
    changes = {
        "monotonic": lettered(table.monotonic),
        "max_slope": lettered(table.max_slope),
        "locked": tuple(map(lettered, blocks)),
    }
    return table.model_copy(update=changes | {"fixed": table.is_kept})


def _check_axes(stored: Map, operands: Sequence[Tree], channels: Mapping[str, Channel]) -> None:
    if len(operands) != len(stored.breakpoints):
        kind = "a curve" if stored.y is None else "a map"
        raise InputError(
            f"in the dataset it is {kind}, but it is looked up with {', '.join(map(written, operands))}",
            remedy="give one input that varies for each axis",
        )
    stored.check_axis_order([operand if isinstance(operand, str) else "" for operand in operands])
    for letter, axis, operand in zip("xy", stored.axes, operands, strict=False):
        term = term_of(operand, lambda name: Term.of_channel(channels[name]))
        if not term.factors and not term.doubt:
            _require_unit(
                f"its {letter} breakpoints are", axis.unit, Channel(written(operand), term.unit.spelling)
            )


def _require_unit(part: str, stored: str, ours: Channel) -> None:
    """Nothing is converted, so that what is scored is what is written."""
    if same_unit(stored, ours.unit):
        return
    remedy = "check the label, and the order of the axes"
    if is_convertible(stored, ours.unit):
        remedy = f'use "{stored}"; a channel is converted by its unit in [channels]'
    raise InputError(f'in the dataset {part} in "{stored}", but {ours.name} is "{ours.unit}"', remedy=remedy)


def _from_dataset(table: Table, stored: Map) -> Table:
    table.refuse(("place_breakpoints",), "a table of the dataset")
    if stored.storable:
        table.refuse(("resolution",), "a table whose steps the A2L file gives")
    _require_unit("its values are", stored.quantity.unit, Channel("unit", table.unit))
    changes: dict[str, Any] = {"unit": stored.quantity.unit or table.unit}
    for letter, points in zip("xy", stored.breakpoints, strict=False):
        given = getattr(table, letter) if letter in table.model_fields_set else None
        if given is not None and given != len(points) and not np.array_equal(given, points):
            raise InputError(f"the dataset has other {letter} breakpoints", remedy=f"leave out {letter}")
        changes[letter] = tuple(points.tolist())
    if table.start is None or table.fixed:
        changes["start"] = stored.values.tolist()
    return table.model_copy(update=changes)
