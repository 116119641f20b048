"""Maps, curves and scalars in one form, whether they were optimised, derived or fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.inputs import AllowedValues
from kennfeld.calibrate.problem.settings import Calibrate, OptimisedParameter
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.maps import Map, grid_points, interpolation
from kennfeld.ecu.settings import Cell, ParameterSettings, TableSettings
from kennfeld.ecu.strategy import Scalar
from kennfeld.models.model import Model
from kennfeld.models.tables.lookups import FittedParameter, FittedTable
from kennfeld.models.tables.recipe import Tables, fitted_parameters, fitted_tables

_MARKS = {"extrapolated": "outside the measured region", "hole": "in a hole of the data", "": ""}


@dataclass(frozen=True, eq=False, kw_only=True)
class ShownTable:
    """One label. Its arrays are flat, with x running fastest; a scalar has no axes and one cell.

    Attributes:
        origin: In words, where its values come from.
        base: Its values in the dataset, or those that it started from.
        marks: For each cell, why measurements do not back it, or "".
        broken: By rule, the cells that break it.
        layers: By title, further numbers for each cell.
        key: The place of its settings in the study file; empty if it cannot be changed.
        settings: Those settings.
        unedited: Its values before any edit by hand. None if it takes no edits, but only pinned cells.
    """

    label: str
    quantity: Channel
    axes: tuple[Channel, ...] = ()
    breakpoints: tuple[Floats, ...] = ()
    values: Floats
    origin: str
    base: Floats | None = None
    marks: NDArray[np.str_] | None = None
    broken: dict[str, Flags] = field(default_factory=dict)
    layers: dict[str, Floats] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    settings: TableSettings | ParameterSettings | None = None
    allowed: AllowedValues = field(default_factory=AllowedValues)
    unedited: Floats | None = None

    @property
    def positions(self) -> Floats:
        """Each cell's breakpoints, x first."""
        return grid_points(self.breakpoints)

    @property
    def edits(self) -> dict[int, float]:
        """By cell, the values that were entered after the optimisation."""
        return self._by_cell(getattr(self.settings, "edits", ()))

    @property
    def pinned(self) -> dict[int, float]:
        """By cell, the values around which the others are found."""
        if isinstance(self.settings, TableSettings):
            return self._by_cell(self.settings.pinned)
        if isinstance(self.settings, OptimisedParameter):
            return {} if self.settings.pinned is None else {0: self.settings.pinned}
        if self.settings and self.settings.fixed and not self.kept_at_base:
            return {0: float(self.values[0])}
        return {}

    @property
    def kept_at_base(self) -> set[int]:
        """The cells that are locked at the base's values."""
        settings = self.settings
        if settings is None:
            return set()
        if isinstance(settings, OptimisedParameter):
            return {0} if settings.fixed else set()
        if isinstance(settings, ParameterSettings):
            # A fit holds a fixed scalar at its `start`, and at the dataset's value only without one.
            return {0} if settings.fixed and settings.start is None else set()
        if settings.locked is True or getattr(settings, "fixed", False):
            return set(range(self.values.size))
        cells: set[int] = set()
        for block in settings.locked or ():
            is_inside = np.ones(self.values.size, dtype=bool)
            for name, ends in block.items():
                along = self.positions[:, self._axis_number(name)]
                is_inside &= (np.min(ends) <= along) & (along <= np.max(ends))
            cells.update(np.flatnonzero(is_inside).tolist())
        return cells

    def place(self, cell: int) -> str:
        """A cell in words."""
        pairs = zip(self.axes, self.positions[cell], strict=True)
        where = ", ".join(f"{axis.name} = {at:g} {axis.unit}".rstrip() for axis, at in pairs)
        return f"{self.label} at {where}" if where else self.label

    def _axis_number(self, name: str) -> int:
        names = [axis.name.casefold() for axis in self.axes]
        if name.casefold() in names:
            return names.index(name.casefold())
        return ["x", "y"].index(name)

    def _by_cell(self, cells: Sequence[Cell]) -> dict[int, float]:
        positions = self.positions
        found = {}
        for cell in cells:
            is_there = np.isclose(positions, cell.at, rtol=1e-12, atol=0).all(axis=1)
            found[int(is_there.argmax())] = cell.value
        return found


def calibrated_tables(calibration: Calibration) -> list[ShownTable]:
    """The optimised tables and scalars, and then the derived tables. None of them can be changed."""
    base = calibration.base
    tables = []
    for position, table in enumerate(calibration.tables):
        shown = _of_map(calibration, table, origin="optimised")
        tables.append(replace(shown, base=base.tables[position].values.ravel() if base else None))
    for position, scalar in enumerate(calibration.scalars):
        tables.append(_of_scalar(scalar, base.scalars[position] if base else None))
    tables += [_of_map(calibration, table, origin="predicted") for table in calibration.derived]
    return tables


def editable_tables(
    calibration: Calibration, optimised: Calibration, settings: Calibrate, broken: Sequence[dict[str, Flags]]
) -> list[ShownTable]:
    """The same with their settings and their `broken_cells`. Only `calibration` has the hand edits."""
    tables = calibrated_tables(calibration)
    keys = [("maps", name) for name in settings.maps] + [("tables", label) for label in settings.tables]
    for position, key in enumerate(keys):
        own = settings.optimised[position]
        tables[position] = replace(
            tables[position],
            key=("calibrate", *key),
            settings=own,
            allowed=replace(own.allowed, storable=calibration.tables[position].storable),
            unedited=optimised.tables[position].values.ravel(),
            broken=broken[position],
        )
    for position, scalar in enumerate(calibration.scalars, start=len(keys)):
        parameter = settings.parameters[scalar.label]
        tables[position] = replace(
            tables[position],
            key=("calibrate", "parameters", scalar.label),
            settings=parameter,
            allowed=replace(parameter.as_table().allowed, storable=scalar.storable),
        )
    return tables


def tables_of_model(model: Model, recipe: Tables | None) -> list[ShownTable]:
    """The tables and scalars of a fit. With its `recipe`, those that it lists can be changed."""
    tables = [_of_fitted_table(table, recipe) for table in fitted_tables(model)]
    return tables + [_of_fitted_parameter(parameter, recipe) for parameter in fitted_parameters(model)]


def _of_map(calibration: Calibration, table: Map, *, origin: str) -> ShownTable:
    return ShownTable(
        label=table.label,
        quantity=table.quantity,
        axes=table.axes,
        breakpoints=table.breakpoints,
        values=table.values.ravel(),
        origin=origin,
        marks=np.array([_MARKS[mark] for mark in calibration.marks_of(table).ravel()]),
        layers=_time_in_cells(calibration, table),
    )


def _time_in_cells(calibration: Calibration, table: Map) -> dict[str, Floats]:
    """The share of each cycle's time that falls on each of the table's cells."""
    names = [axis.name for axis in calibration.axes]
    if not calibration.cycles or not all(axis.name in names for axis in table.axes):
        return {}
    own_axes = [names.index(axis.name) for axis in table.axes]
    weights = interpolation(table.breakpoints, grid_points(calibration.breakpoints)[:, own_axes])
    layers = {}
    for name, cycle in calibration.cycles.items():
        layers[f"Time in {name or 'the cycle'} [%]"] = (100 * (weights.T @ cycle.by_cell.ravel())).round(2)
    return layers


def _of_scalar(scalar: Scalar, base: Scalar | None) -> ShownTable:
    return ShownTable(
        label=scalar.label,
        quantity=scalar.quantity,
        values=scalar.values,
        origin="optimised",
        base=base.values if base else None,
    )


def _of_fitted_table(table: FittedTable, recipe: Tables | None) -> ShownTable:
    layers = {"Hits": table.hits.ravel()}
    if table.standard_errors is not None:
        layers["Standard error"] = table.standard_errors.ravel()
    shown = ShownTable(
        label=table.label,
        quantity=table.quantity,
        axes=table.axes,
        breakpoints=table.breakpoints,
        values=table.map.values.ravel(),
        origin="fitted",
        base=None if table.base is None else table.base.ravel(),
        marks=np.select([table.hits == 0, ~table.visited], ["no hits", "too few hits"], "").ravel(),
        layers=layers,
    )
    if recipe is None:
        return shown
    own = recipe.tables.get(table.label)
    if own is None:
        return replace(shown, origin="kept as in the dataset")
    if own.place_breakpoints:
        return shown
    allowed = AllowedValues(range=own.range, resolution=own.resolution, storable=table.storable)
    return replace(shown, key=("model", "tables", table.label), settings=own, allowed=allowed)


def _of_fitted_parameter(parameter: FittedParameter, recipe: Tables | None) -> ShownTable:
    shown = ShownTable(
        label=parameter.name,
        quantity=Channel(parameter.name, parameter.unit),
        values=np.array([parameter.value]),
        origin="fitted",
        base=None if parameter.base is None else np.array([parameter.base]),
        layers={"Standard error": np.array([parameter.standard_error])},
    )
    own = recipe.parameters.get(parameter.name) if recipe else None
    if own is None:
        return shown
    key = ("model", "parameters", parameter.name)
    return replace(shown, key=key, settings=own, allowed=AllowedValues(range=own.range))
