"""The values that a table's cells may take: its settings as bounds on cells and on their differences.

Every rule has the form `low <= v[i] <= high` or `least <= v[j] - v[i] <= most`. For such rules it is enough
to pass bounds from neighbour to neighbour until none changes: they can be met if each `low` is then at most
its `high`, and the cells' upper bounds are themselves a table that meets them.
"""

from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import InputError, located
from kennfeld.core.maps import grid_points, round_to_step
from kennfeld.core.storable import StorableValues
from kennfeld.ecu.cells import Edges, locked_cells, pinned_values
from kennfeld.models.tables.lookups import FittedTable
from kennfeld.models.tables.settings import Table
from kennfeld.solvers.quadratic import minimise_quadratic

_TOLERANCE = 1e-9  # of a step, or of a table's largest value


@dataclass(frozen=True, eq=False)
class CellPairs:
    """Pairs of neighbouring cells, with the bounds on the upper one's value less the lower one's."""

    lower: Integers
    upper: Integers
    least: Floats
    most: Floats

    def select(self, mask: Flags) -> "CellPairs":
        """Only the pairs where `mask` is true."""
        return CellPairs(
            lower=self.lower[mask], upper=self.upper[mask], least=self.least[mask], most=self.most[mask]
        )


@dataclass(frozen=True, eq=False)
class Rules:
    """Those of one table, over its cells with x running fastest.

    Attributes:
        given: The value of each pinned or locked cell, and NaN for the others.
        unvisited: The cells of a dataset's table that have too few hits. The fit continues its surface into
            them, so that they do not bias their neighbours, and they then get their base back.
        low: With `high`, each cell's bounds, narrowed by those of its neighbours.
        step: The resolution; 0 where any value is allowed.
        storable: Or the values that an A2L file allows.
    """

    given: Floats
    unvisited: Flags
    low: Floats
    high: Floats
    edges: CellPairs
    step: float = 0.0
    storable: StorableValues | None = None

    @classmethod
    def of(cls, table: FittedTable, settings: Table) -> "Rules":
        """The rules for a table with its hits. Raises if no values can meet them."""
        if settings.fixed:
            values = table.values.ravel()
            no_cells = np.zeros(0, dtype=int)
            no_edges = CellPairs(lower=no_cells, upper=no_cells, least=np.zeros(0), most=np.zeros(0))
            nowhere = np.zeros(len(values), dtype=bool)
            return cls(given=values, unvisited=nowhere, low=values, high=values, edges=no_edges)
        with located(table.label):
            base = _base_values(table, settings)
            pins = pinned_values(table.breakpoints, settings)
            locked = locked_cells(table.breakpoints, settings, "xy".index)
            given = np.where(np.isnan(pins) & locked, base, pins)
            unvisited = np.zeros(len(base), dtype=bool)
            if table.base is not None:
                unvisited = np.isnan(given) & (table.hits.ravel() < settings.min_hits)
            keeps_base = unvisited | (np.isnan(pins) & ~np.isnan(given))

            least, greatest = settings.range or (-np.inf, np.inf)
            if table.storable:
                least = max(least, table.storable.ends[0])
                greatest = min(greatest, table.storable.ends[1])
            low = np.full(len(base), least)
            high = np.full(len(base), greatest)
            if settings.max_change:
                low = np.maximum(low, base - settings.max_change)
                high = np.minimum(high, base + settings.max_change)
            _check_pins(table, pins, low, high, settings.resolution)
            held = np.where(unvisited, base, given)
            rules = cls(
                given=given,
                unvisited=unvisited,
                low=np.where(np.isnan(held), low, held),
                high=np.where(np.isnan(held), high, held),
                edges=_allowing_base(_edges(table, settings), base, keeps_base),
                step=settings.resolution or 0.0,
                storable=table.storable,
            )._narrowed()
            if rules._conflicts.any():
                raise InputError(
                    f"at {_place(table, int(rules._conflicts.argmax()))}, no value meets all its settings "
                    "beside the cells that stay as they are",
                    remedy="loosen range, max_change, max_step, max_slope or monotonic",
                )
        return rules

    @property
    def fitted(self) -> Flags:
        """The cells whose final values come from the fit."""
        return np.isnan(self.given) & ~self.unvisited

    def inequalities(self) -> tuple[Floats, Floats]:
        """The rules of the fitted cells, as `matrix @ values >= bounds`."""
        identity = np.eye(len(self.low))
        edges = self.edges.select(self.fitted[self.edges.lower] & self.fitted[self.edges.upper])
        differences = identity[edges.upper] - identity[edges.lower]
        cells = identity[self.fitted]
        sides = [
            (differences, edges.least),
            (-differences, -edges.most),
            (cells, self.low[self.fitted]),
            (-cells, -self.high[self.fitted]),
        ]
        matrix = np.vstack([rows[np.isfinite(bounds)] for rows, bounds in sides])
        return matrix, np.concatenate([bounds[np.isfinite(bounds)] for _, bounds in sides])

    def nearest(self, values: Floats, weights: Floats) -> Floats:
        """The values whose fitted cells meet the rules with the least weighted sum of squared changes."""
        nearest = values.flatten()
        matrix, bounds = self.inequalities()
        if len(self.edges.lower) and len(bounds):  # without edges, `imposed` does the same
            own = weights.ravel()[self.fitted]
            nearest[self.fitted] = minimise_quadratic(
                np.diag(own), own * nearest[self.fitted], matrix[:, self.fitted], bounds
            )
        return nearest.reshape(values.shape)

    def imposed(self, values: Floats, first: Flags) -> Floats:
        """Nearby values that meet every rule exactly. The cells `first` go before the others."""
        wanted = round_to_step(values.ravel(), self.step) if self.step else values.ravel()
        if self.storable:
            wanted = self.storable.nearest(wanted)
        rules = self
        for cells in (first.ravel(), ~first.ravel()):
            ceiling = np.where(cells, np.clip(wanted, rules.low, rules.high), rules.high)
            rules = replace(rules, high=ceiling)._narrowed()
            rules = replace(rules, low=np.where(cells, rules.high, rules.low))._narrowed()
        return rules.high.reshape(values.shape)

    def binding(self, values: Floats) -> Flags:
        """The fitted cells that lie on one of their bounds."""
        flat = values.ravel()
        slack = 1e3 * _TOLERANCE * np.abs(flat).max()
        is_bound = (flat <= self.low + slack) | (flat >= self.high - slack)
        edges = self.edges
        differences = flat[edges.upper] - flat[edges.lower]
        tight = edges.select((differences <= edges.least + slack) | (differences >= edges.most - slack))
        is_bound[tight.lower] = True
        is_bound[tight.upper] = True
        return np.asarray((is_bound & self.fitted).reshape(values.shape))

    @property
    def _conflicts(self) -> Flags:
        """The cells that have no value left, or whose given value breaks a rule with another."""
        conflicts = _exceeds(self.low, self.high)
        edges = self.edges
        is_too_steep = _exceeds(self.low[edges.upper] - self.high[edges.lower], edges.most)
        is_too_steep |= _exceeds(edges.least, self.high[edges.upper] - self.low[edges.lower])
        conflicts[edges.upper[is_too_steep]] = True
        return conflicts

    def _narrowed(self) -> "Rules":
        """The same rules, with the bounds passed from neighbour to neighbour until none changes."""
        edges = self.edges
        rules = self
        for _ in range(len(self.low) + 1):
            low = rules.low.copy()
            high = rules.high.copy()
            np.maximum.at(low, edges.upper, rules.low[edges.lower] + edges.least)
            np.maximum.at(low, edges.lower, rules.low[edges.upper] - edges.most)
            np.minimum.at(high, edges.upper, rules.high[edges.lower] + edges.most)
            np.minimum.at(high, edges.lower, rules.high[edges.upper] - edges.least)
            if self.step:
                low = -_floor_to_step(-low, self.step)
                high = _floor_to_step(high, self.step)
            if self.storable:
                least, greatest = self.storable.ends
                low = np.where(low > greatest, low, self.storable.at_or_above(low))
                high = np.where(high < least, high, self.storable.at_or_below(high))
            # A cell that stays keeps its exact value. A conflict with it shows in its fitted neighbour.
            low = np.where(self.fitted, low, self.low)
            high = np.where(self.fitted, high, self.high)
            is_settled = np.array_equal(low, rules.low) and np.array_equal(high, rules.high)
            rules = replace(rules, low=low, high=high)
            if is_settled:
                break
        return rules


def peak_cell(table: FittedTable, settings: Table) -> int | None:
    """The inner cell of a curve that is pinned to an end of its `range`, and so is its peak or trough."""
    if table.values.ndim != 1 or not settings.range or settings.monotonic:
        return None
    cells = np.flatnonzero(np.isin(pinned_values(table.breakpoints, settings), settings.range))
    if len(cells) == 1 and 0 < cells[0] < table.values.size - 1:
        return int(cells[0])
    return None


def _base_values(table: FittedTable, settings: Table) -> Floats:
    """Those of the dataset, or else `start`. NaN if there are none, or if no rule needs them."""
    if table.base is not None:
        return table.base.ravel()
    if settings.locked or settings.max_change:
        return np.broadcast_to(np.array(settings.start, dtype=float), table.values.shape).ravel()
    return np.full(table.values.size, np.nan)


def _check_pins(table: FittedTable, pins: Floats, low: Floats, high: Floats, step: float | None) -> None:
    is_pinned = ~np.isnan(pins)
    is_wrong: Flags = (pins < low) | (pins > high)
    if table.storable:
        is_wrong[is_pinned] |= ~table.storable.holds(pins[is_pinned])
    if step:
        is_wrong |= np.abs(round_to_step(pins, step) - pins) > _TOLERANCE * step
    if is_wrong.any():
        cell = int(is_wrong.argmax())
        raise InputError(
            f"{pins[cell]:g} at {_place(table, cell)} is not a value that the cell can hold",
            place="pinned",
            value=pins[cell],
            remedy="check it against range, max_change and the ECU's steps",
        )


def _edges(table: FittedTable, settings: Table) -> CellPairs:
    """`max_step`, `max_slope` and `monotonic`, for the pairs of cells that they concern."""
    edges = Edges.of(table.breakpoints)
    letters = np.take(["x", "y"], edges.axis)
    largest = np.full(len(letters), settings.max_step or np.inf)
    for letter, slope in settings.max_slope.items():
        largest = np.where(letters == letter, np.minimum(largest, slope * edges.gaps), largest)
    step = table.storable.step if table.storable else settings.resolution
    if step:
        largest = _floor_to_step(largest, step)
        if not largest.all():
            raise InputError(
                f"max_step or max_slope allows less than one step of {step:g} between two cells",
                remedy="raise it",
            )
    least = -largest
    most = largest.copy()
    for letter, direction in settings.monotonic.items():
        side = least if direction == "rising" else most
        side[letters == letter] = 0.0
    return CellPairs(lower=edges.lower, upper=edges.upper, least=least, most=most).select(
        np.isfinite(least) | np.isfinite(most)
    )


def _allowing_base(edges: CellPairs, base: Floats, keeps_base: Flags) -> CellPairs:
    """Next to a cell that keeps its base, a rule that the base breaks may stay broken by as much."""
    is_beside = keeps_base[edges.lower] | keeps_base[edges.upper]
    difference = base[edges.upper] - base[edges.lower]
    return replace(
        edges,
        least=np.where(is_beside, np.minimum(edges.least, difference), edges.least),
        most=np.where(is_beside, np.maximum(edges.most, difference), edges.most),
    )


def _exceeds(values: Floats, limits: Floats) -> Flags:
    """By more than a rounding error."""
    return np.asarray((values > limits) & ~np.isclose(values, limits, rtol=_TOLERANCE, atol=1e-12))


def _floor_to_step(values: Floats, step: float) -> Floats:
    return round_to_step(np.floor(values / step + _TOLERANCE) * step, step)


def _place(table: FittedTable, cell: int) -> str:
    position = grid_points(table.breakpoints)[cell]
    return ", ".join(f"{axis.name} = {at:g}" for axis, at in zip(table.axes, position, strict=True))
