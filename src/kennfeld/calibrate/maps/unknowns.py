"""From the settings to the tables that are optimised, those that are kept, and the logic that joins them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from kennfeld.calibrate.maps.logic import Logic
from kennfeld.calibrate.maps.sources import TableSource
from kennfeld.calibrate.maps.tables import CalibratedTable
from kennfeld.calibrate.maps.uses import Functions, Role, Use
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.maps import Map
from kennfeld.ecu.functions import EcuFunction
from kennfeld.ecu.strategy import Scalar
from kennfeld.formats.ecu.dataset import EcuDataset

_DIVISOR_REACH = 1000  # the factor by which a divisor without a range may shrink or grow


@dataclass(frozen=True, eq=False)
class Unknowns:
    """The tables of a calibration.

    Attributes:
        tables: Those that are optimised, in the order of the settings. The parameters among them come last.
        is_direct: For each control, whether it is simply one of those, looked up on the axes.
        kinks: For each axis, the breakpoints of each table that is kept and looked up on it.
        kept: By label, the tables that are looked up but not optimised.
        constants: The values of the fixed inputs and of the parameters that are not optimised.
    """

    tables: tuple[CalibratedTable, ...]
    source: TableSource
    logic: Logic
    is_direct: Flags
    kinks: list[list[Floats]]
    kept: dict[str, Map]
    constants: dict[str, float]


def unknowns_of(
    settings: Calibrate,
    *,
    channels: Sequence[Channel],
    axes: Sequence[Channel],
    controls: Sequence[Channel],
    measured: Mapping[str, tuple[float, float]],
    fixed: Mapping[str, float],
) -> Unknowns:
    """Check the functions and their tables. `measured` holds the range of each of the `channels`."""
    base = settings.dataset()
    axis_names = [axis.name for axis in axes]
    names = [channel.name for channel in channels]
    _require_own_names(settings, [*names, *axis_names])
    constants = {**_parameters(settings, base, [*names, *axis_names, *settings.parameters]), **fixed}
    functions = Functions.of(
        settings, axes=axis_names, controls=[control.name for control in controls], others=list(constants)
    )
    source = TableSource(
        functions=functions,
        base=base,
        channels=dict(zip(names, channels, strict=True)),
        controls=controls,
        measured=measured,
        axes=dict(zip(axis_names, settings.axes.values(), strict=True)),
        unit_names=settings.unit_names,
    )
    uses = functions.uses
    is_direct = np.zeros(len(controls), dtype=bool)
    tables = []
    for label, (place, own) in functions.optimised.items():
        own_uses = sorted(
            (use for use in uses if use.lookup.label == label), key=lambda u: not source.is_direct(u)
        )
        with located(place):
            _require_same_axes(own_uses)
            make = source.parameter if label in settings.parameters else source.optimised
            maps = [make(use, own) for use in own_uses]  # each use checks its own units
            tables.append(_table(source, own_uses[0], maps[0], place))
        is_direct[own_uses[0].control] |= tables[-1].is_direct

    kept = {}
    kinks: list[list[Floats]] = [[] for _ in axes]
    for use in uses:
        label = use.lookup.label
        if label not in functions.optimised:
            with located(functions.places[use.control]):
                kept[label] = source.kept(use)
            for operand, points in zip(use.lookup.operands, kept[label].breakpoints, strict=True):
                if isinstance(operand, str) and operand in axis_names:
                    kinks[axis_names.index(operand)].append(points)
    logic = Logic(
        functions.written_out, tables, kept=kept, axes=axis_names, held=list(fixed), constants=constants
    )
    return Unknowns(
        tables=tuple(tables),
        source=source,
        logic=logic,
        is_direct=is_direct,
        kinks=kinks,
        kept=kept,
        constants=constants,
    )


def _table(source: TableSource, use: Use, table: Map | Scalar, place: str) -> CalibratedTable:
    axis_names = list(source.axes)
    measured = source.measured[source.controls[use.control].name]
    settings = source.functions.optimised[table.label][1]
    size = measured[1] - measured[0]
    if use.role is Role.INNER:
        size = float(np.ptp(source.outer_axis(use)))
    elif isinstance(table, Scalar) and not use.is_summand:
        size = float(np.ptp(settings.range)) if settings.range else abs(table.value) or 1.0
    elif use.role is Role.FACTOR:
        known = [*table.values.ravel(), *(cell.value for cell in settings.pinned)]
        size = float(np.max(np.abs(known)) or np.max(np.abs(settings.range or 1)))
    if isinstance(table, Scalar) and not settings.range and source.functions.divides_by(table.label):
        settings = settings.model_copy(update={"range": _range_of_divisor(table)})
    return CalibratedTable.of(
        table,
        settings,
        key=place,
        role=use.role,
        axes=tuple(axis_names.index(str(o)) if o in axis_names else None for o in use.lookup.operands),
        measured=measured,
        nominal=size,
        is_direct=source.is_direct(use),
        is_in_dataset=source.has(table.label),
    )


def _range_of_divisor(parameter: Scalar) -> tuple[float, float]:
    """It keeps its sign: a solver that steps across the pole does not find its way back."""
    if parameter.value == 0:
        raise InputError("a function divides by it, but it starts from 0", remedy="start from another value")
    low, high = sorted([parameter.value / _DIVISOR_REACH, parameter.value * _DIVISOR_REACH])
    return low, high


def _require_own_names(settings: Calibrate, channels: Sequence[str]) -> None:
    """A formula does not tell names apart by their case."""
    taken = {name.casefold() for name in channels}
    for label in settings.parameters:
        if label.casefold() in taken:
            raise InputError(
                "an axis, an input or another parameter has that name",
                place=f"parameters.{label}",
                value=label,
                remedy="rename it",
            )
        taken.add(label.casefold())


def _require_same_axes(uses: Sequence[Use]) -> None:
    if len({len(use.lookup.operands) for use in uses}) > 1:
        raise InputError("it is looked up both as a curve and as a map", remedy="use two labels")


def _parameters(
    settings: Calibrate, base: Mapping[str, Map] | None, taken: Sequence[str]
) -> dict[str, float]:
    """The single values of the dataset that the functions name. Its other labels are not even read."""
    if not isinstance(base, EcuDataset):
        return {}
    named: set[str] = set()
    for control, text in settings.formulas:
        with located(f"functions.{control}"):
            named.update(name.casefold() for name in EcuFunction.parse(text).names)
    folded_taken = {name.casefold() for name in taken}
    named -= folded_taken
    folded_labels = {label.casefold() for label in base.parameters} - folded_taken
    for unknown in named - folded_labels:  # so that the error for a misspelt name can suggest the label
        named.update(get_close_matches(unknown, folded_labels, n=1))
    found = {}
    for label in base.parameters:
        if label.casefold() not in named:
            continue
        parameter = base.parameters[label]
        with located(base.place(label)):
            parameter.require_usable()
        if parameter.kind == "value" and parameter.values.dtype.kind == "f":
            found[label] = float(parameter.values.item())
    return found
