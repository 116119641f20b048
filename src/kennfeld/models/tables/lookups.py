"""The arithmetic of a formula of tables."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import Expression, Tree
from kennfeld.core.lookup import hats, look_up
from kennfeld.core.maps import Map, interpolation
from kennfeld.core.storable import StorableValues
from kennfeld.core.stored import stored
from kennfeld.ecu.functions import lookups_in
from kennfeld.models.base.regressor import ParametricRegressor

_NUDGE = 1e-6  # of a table's largest value


@stored("tables.table")
@dataclass(frozen=True, eq=False)
class FittedTable:
    """A table, and how well the data support it.

    Attributes:
        hits: For each cell, the rows that lie nearer to it than to any other.
        smoothness: The weight that its curvature had.
        beyond: How many rows lay beyond the breakpoints, and were not fitted.
        has_start: Do its cells without hits keep their `start`?
        ambiguity: If the data do not determine the formula's tables: why, and what to pin.
        base: Its values in the dataset; None if that does not have it.
        min_hits: A cell with fewer was treated as one without any.
        standard_errors: Of each value; NaN where it was not fitted. None for a model that was saved without.
        at_limit: The fitted cells that lie on a bound of their settings.
        spikes: How many rows were too far from the others to be fitted.
        storable: The values that the ECU can store, if an A2L file describes it.
    """

    label: str
    breakpoints: tuple[Floats, ...]
    values: Floats
    quantity: Channel
    axes: tuple[Channel, ...]
    hits: Floats
    smoothness: float
    beyond: int = 0
    has_start: bool = False
    ambiguity: str = ""
    base: Floats | None = None
    min_hits: int = 1
    standard_errors: Floats | None = None
    at_limit: Flags | None = None
    spikes: int = 0
    storable: StorableValues | None = None

    @property
    def is_parameter(self) -> bool:
        """Is it the single cell that stands for a scalar parameter?"""
        return self.values.size == 1

    @property
    def visited(self) -> Flags:
        """The cells that have enough hits."""
        return self.hits >= self.min_hits

    @property
    def map(self) -> Map:
        """As it is written to a calibration file. Raises if there is an `ambiguity`."""
        if self.ambiguity:
            raise InputError(self.ambiguity)
        y = self.breakpoints[1] if len(self.breakpoints) > 1 else None
        return Map(
            self.label,
            self.breakpoints[0],
            y,
            self.values,
            quantity=self.quantity,
            axes=self.axes,
            storable=self.storable,
        )

    def __call__(self, *position: Array) -> Array:
        """The looked-up values, as `Map` gives them, on the array API."""
        return look_up(self.breakpoints, self.values, *position)

    def sparse_shares(self, *position: Floats) -> Any:
        """`shares` as a sparse matrix."""
        from scipy.sparse import csr_array

        if self.is_parameter:
            return csr_array(self.shares(*position))
        return interpolation(self.breakpoints, np.column_stack(position))

    def shares(self, *position: Array) -> Array:
        """Each cell's share in the values at these positions, shape (points, cells)."""
        across = hats(self.breakpoints[0], position[0])
        if len(position) == 1:
            return across
        down = hats(self.breakpoints[1], position[1])
        xp = position[0].__array_namespace__()
        return xp.reshape(down[:, :, None] * across[:, None], (across.shape[0], self.values.size))


@dataclass(frozen=True)
class FittedParameter:
    """A scalar of a fitted formula.

    Attributes:
        standard_error: NaN if it was fixed.
        base: Its value in the dataset; None if that does not have it.
        at_limit: Does it lie on an end of its range?
    """

    name: str
    value: float
    unit: str
    standard_error: float
    base: float | None
    at_limit: bool

    @classmethod
    def of(cls, cell: FittedTable) -> "FittedParameter":
        """From the single cell that stood for it. Raises if there is an `ambiguity`."""
        if cell.ambiguity:
            raise InputError(cell.ambiguity)
        assert cell.standard_errors is not None
        assert cell.at_limit is not None
        return cls(
            name=cell.label,
            value=cell.values.item(),
            unit=cell.quantity.unit,
            standard_error=cell.standard_errors.item(),
            base=None if cell.base is None else cell.base.item(),
            at_limit=bool(cell.at_limit.item()),
        )


@stored("tables.formula")
@dataclass(frozen=True, eq=False)
class Lookups(ParametricRegressor):
    """A formula of the inputs and of tables, in engineering units.

    Attributes:
        centre: With `half_span`, the way back from coded inputs.
        offset: With `scale`, the way to the standardised response.
        covariance_root: R, where R R' is the covariance of all tables' values.
        typical_size: If errors are relative, the size of the response at which they are stated; else 0.
    """

    formula: str
    inputs: tuple[str, ...]
    centre: Floats
    half_span: Floats
    offset: float
    scale: float
    tables: tuple[FittedTable, ...]
    covariance_root: Floats
    lack_of_fit: float = 0.0
    typical_size: float = 0.0

    def mean(self, x: Array) -> Array:
        return self._evaluate(x, lambda table, _, *position: table(*position))

    def variance(self, x: Array) -> Array:
        lack_of_fit = self.lack_of_fit
        if self.typical_size:
            lack_of_fit = lack_of_fit * self.noise_factor(x) ** 2
        return x.__array_namespace__().sum(self.spread(x) ** 2, axis=1) + lack_of_fit

    def noise_factor(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        if not self.typical_size:
            return xp.ones_like(x[:, 0])
        return xp.abs(self.mean(x) * self.scale + self.offset) / self.typical_size

    def spread(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        blocks = {table.label: 0.0 for table in self.tables}
        for table, position, slope in self.uses(x):
            blocks[table.label] = blocks[table.label] + slope[:, None] * table.shares(*position)
        return xp.concat(list(blocks.values()), axis=1) @ xp.asarray(self.covariance_root)

    def describe(self) -> str:
        tables = [table for table in self.tables if not table.is_parameter]
        sizes = [f"{t.label} ({' x '.join(str(len(axis)) for axis in t.breakpoints)})" for t in tables]
        parameters = [table.label for table in self.tables if table.is_parameter]
        return f"{'Tables' if tables else 'Formula with'} {', '.join([*sizes, *parameters])}"

    def positions(self, x: Array) -> list[tuple[FittedTable, tuple[Array, ...]]]:
        """Where each call in the formula looks its table up, inner calls first."""
        found = []

        def look_up(table: FittedTable, _: int, *position: Array) -> Array:
            found.append((table, position))
            return table(*position)

        self._evaluate(x, look_up)
        return found

    def uses(self, x: Array) -> list[tuple[FittedTable, tuple[Array, ...], Array]]:
        """The same, with the prediction's derivative by what each call returns."""
        xp = x.__array_namespace__()
        found = []
        for at, (table, position) in enumerate(self.positions(x)):
            step = _NUDGE * (xp.max(xp.abs(xp.asarray(table.values))) + 1e-3)
            if table.is_parameter and table.values.any():  # it may be tiny, as a drag coefficient is
                step = _NUDGE * max(abs(table.values.item()), 1e-6)
            up = self._evaluate(x, partial(_nudged, at, step))
            down = self._evaluate(x, partial(_nudged, at, -step))
            found.append((table, position, (up - down) / (2 * step)))
        return found

    def moving_axes(self, table: FittedTable, fitted: Collection[str]) -> list[int]:
        """The axes of a table on which it is looked up with the value of one of the `fitted` ones."""
        return sorted({axis for axis, label in self._inner_lookups(table) if label in fitted})

    def inner_labels(self, table: FittedTable) -> set[str]:
        """The labels of the tables with whose values this one is looked up."""
        return {label for _, label in self._inner_lookups(table)}

    def share_beyond(self, table: FittedTable, fitted: Collection[str], x: Floats) -> float:
        """The largest share of the rows that the `fitted` tables put beyond the ends of one of its axes."""
        shares = [0.0]
        for other, position in self.positions(x):
            if other.label != table.label:
                continue
            for axis in self.moving_axes(table, fitted):
                points = table.breakpoints[axis]
                shares.append(float(np.mean((position[axis] < points[0]) | (position[axis] > points[-1]))))
        return max(shares)

    def with_values(self, values: Floats) -> "Lookups":
        """The same, with these values for all tables in turn."""
        tables = []
        start = 0
        for table in self.tables:
            stop = start + table.values.size
            tables.append(replace(table, values=values[start:stop].reshape(table.values.shape)))
            start = stop
        return replace(self, tables=tuple(tables))

    def with_table(self, at: int, table: FittedTable) -> "Lookups":
        """The same, with this table in that position."""
        return replace(self, tables=(*self.tables[:at], table, *self.tables[at + 1 :]))

    def _inner_lookups(self, table: FittedTable) -> set[tuple[int, str]]:
        """Each axis of a table, paired with the label of each table whose value is used on that axis."""
        expression = parsed(self.formula, tuple(other.label for other in self.tables))
        found = set()
        for operands in calls(expression, table.label):
            for axis, operand in enumerate(operands):
                found |= {(axis, lookup.label) for lookup in lookups_in(operand)}
        return found

    def _evaluate(self, x: Array, look_up: Callable[..., Array]) -> Array:
        """The standardised formula. `look_up` gets each call's table, its number and its operands."""
        xp = x.__array_namespace__()
        call_numbers = count()
        raw = x * xp.asarray(self.half_span) + xp.asarray(self.centre)

        def call(table: FittedTable, *position: Array) -> Array:
            columns = [operand + xp.zeros_like(x[:, 0]) for operand in position]  # one may be a constant
            return look_up(table, next(call_numbers), *columns)

        values: dict[str, Any] = {name: raw[:, at] for at, name in enumerate(self.inputs)}
        values |= {table.label: partial(call, table) for table in self.tables}
        expression = parsed(self.formula, tuple(table.label for table in self.tables))
        return (expression(values, xp) - self.offset) / self.scale


@lru_cache(maxsize=64)
def parsed(formula: str, labels: tuple[str, ...]) -> Expression:
    """The formula, in which the labels are functions."""
    return Expression.parse(formula, labels)


def calls(expression: Expression, label: str) -> list[tuple[Tree, ...]]:
    """The operands of each call of this table."""
    found: list[tuple[Tree, ...]] = []

    def note(*operands: Tree) -> Tree:
        found.append(operands)
        return ((label,), *operands)

    expression.with_calls(label, note)
    return found


def _nudged(which: int, step: Array, table: FittedTable, at: int, *position: Array) -> Array:
    """A lookup, with `step` added if it is the call with the number `which`."""
    return table(*position) + (step if at == which else 0.0)
