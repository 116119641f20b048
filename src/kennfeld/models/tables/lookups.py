"""The arithmetic of a formula of tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count
from typing import Any

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import Expression, Tree
from kennfeld.core.maps import Map
from kennfeld.core.stored import stored
from kennfeld.ecu.lookup import hats, look_up
from kennfeld.models.base.regressor import ParametricRegressor

_NUDGE = 1e-6  # of a table's largest value


@stored("tables.table")
@dataclass(frozen=True, eq=False)
class FittedTable:
    """A table, and how the data back it.

    Attributes:
        hits: For each cell, the rows that lie nearer to it than to any other.
        smoothness: The weight that its curvature had.
        beyond: How many rows lay beyond the breakpoints, and were not fitted.
        has_start: Do its cells without hits keep their `start`?
        ambiguity: If the data do not determine the formula's tables: why, and what to pin.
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

    @property
    def map(self) -> Map:
        """As it is written to a calibration file. Raises if there is an `ambiguity`."""
        if self.ambiguity:
            raise InputError(self.ambiguity)
        y = self.breakpoints[1] if len(self.breakpoints) > 1 else None
        return Map(self.label, self.breakpoints[0], y, self.values, quantity=self.quantity, axes=self.axes)

    def __call__(self, *position: Array) -> Array:
        """The looked-up values, as `Map` gives them, on the array API."""
        return look_up(self.breakpoints, self.values, *position)

    def shares(self, *position: Array) -> Array:
        """Each cell's share in the values at these positions, shape (points, cells)."""
        across = hats(self.breakpoints[0], position[0])
        if len(position) == 1:
            return across
        down = hats(self.breakpoints[1], position[1])
        xp = position[0].__array_namespace__()
        return xp.reshape(down[:, :, None] * across[:, None], (across.shape[0], self.values.size))


@stored("tables.formula")
@dataclass(frozen=True, eq=False)
class Lookups(ParametricRegressor):
    """A formula of the inputs and of tables, in engineering units.

    Attributes:
        centre: With `half_span`, the way back from coded inputs.
        offset: With `scale`, the way to the standardised response.
        covariance_root: R, where R R' is the covariance of all tables' values.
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

    def mean(self, x: Array) -> Array:
        return self._evaluate(x, lambda table, _, *position: table(*position))

    def variance(self, x: Array) -> Array:
        return x.__array_namespace__().sum(self.spread(x) ** 2, axis=1) + self.lack_of_fit

    def spread(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        blocks = {table.label: 0.0 for table in self.tables}
        for table, position, slope in self.uses(x):
            blocks[table.label] = blocks[table.label] + slope[:, None] * table.shares(*position)
        return xp.concat(list(blocks.values()), axis=1) @ xp.asarray(self.covariance_root)

    def describe(self) -> str:
        sizes = (f"{t.label} ({' x '.join(str(len(axis)) for axis in t.breakpoints)})" for t in self.tables)
        return f"Tables {', '.join(sizes)}"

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
            up = self._evaluate(x, partial(_nudged, at, step))
            down = self._evaluate(x, partial(_nudged, at, -step))
            found.append((table, position, (up - down) / (2 * step)))
        return found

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
