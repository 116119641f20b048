"""The objective and the limits, taken apart: means over cycles, formulas of those, and local limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.calibrate.cycles import Trace
from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.arrays import Floats
from kennfeld.core.binding import Scope
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.expressions import CYCLE_MEAN, Expression, Limit, Tree, parse_limits, written

THE_CYCLE = ""  # the name of the cycle that has none
_MARK = "\0"  # in front of a mean's number, which no channel's name can be
_STEP = 1e-6


@dataclass(frozen=True)
class Mean:
    """The weighted mean of a formula over a cycle or, where that is None, over the cells."""

    text: str
    expression: Expression
    cycle: str | None


@dataclass(frozen=True, eq=False)
class Formulas:
    """A calibration's objective and limits, in terms of the model's channels.

    Attributes:
        objective: A formula of the means, to be minimised; a maximised one is negated.
        budgets: The limits on formulas of the means.
        limits: Those that hold at every point.
    """

    means: tuple[Mean, ...]
    objective: Expression
    budgets: tuple[Limit, ...]
    limits: tuple[Limit, ...]

    @classmethod
    def of(cls, settings: Calibrate, scope: Scope, traces: Mapping[str, Trace]) -> "Formulas":
        means: dict[tuple[Tree, str | None], Mean] = {}
        named = {name.casefold() for name in (*scope.measured, *(d.channel.name for d in scope.derivations))}

        def number(text: str, formula: Expression, cycle: str | None) -> str:
            expression = scope.resolve(formula)
            means.setdefault(key := (expression.tree, cycle), Mean(text, expression, cycle))
            return f"{_MARK}{list(means).index(key)}"

        def take(*operands: Tree) -> Tree:
            formula, cycle = _operands(operands, traces)
            if named.isdisjoint(name.casefold() for name in formula.names):  # the cycle's own columns
                table = traces[cycle].table
                if all(name in table for name in formula.names):
                    values = formula({name: table.numbers(name) for name in formula.names})
                    return float(np.sum(traces[cycle].shares * values))
            return number(written(((CYCLE_MEAN,), *operands)), formula, cycle)

        def total(formula: Expression) -> Expression | None:
            """The formula in terms of means; None if it has no `cycle_mean`."""
            with located(f'"{formula.text}"'):
                if (taken := formula.with_calls(CYCLE_MEAN, take)) == formula:
                    return None
                if loose := [name for name in taken.names if not name.startswith(_MARK)]:
                    raise InputError(
                        f'"{loose[0]}" varies from point to point; write {CYCLE_MEAN}({written(loose[0])})'
                    )
            taken.require_names()
            return taken

        with located("minimize" if settings.maximize is None else "maximize"):
            (goal := Expression.parse(settings.goal, [CYCLE_MEAN])).require_names()
            tree = found.tree if (found := total(goal)) else number(goal.text, goal, None)
        budgets, limits = [], []
        with located("limits"):
            for limit in (
                x for text in dict.fromkeys(settings.limits) for x in parse_limits(text, [CYCLE_MEAN])
            ):
                if excess := total(limit.excess):
                    budgets.append(replace(limit, excess=excess))
                else:
                    limits.append(replace(limit, excess=scope.resolve(limit.excess)))
        for name in traces.keys() - {mean.cycle for mean in means.values()}:
            call = f"{CYCLE_MEAN}(...{f', {name}' if name else ''})"
            raise InputError(
                f"no formula uses the cycle {traces[name].table.source}; write {call}, or remove it"
            )
        objective = Expression(goal.text, tree if settings.maximize is None else ("USub", tree))
        return cls(tuple(means.values()), objective, tuple(budgets), tuple(limits))

    @property
    def over_cells(self) -> bool:
        """Is the objective the mean over the cells, and not a formula of cycles?"""
        return self.means[0].cycle is None

    @property
    def aims(self) -> list[Expression]:
        """The formulas whose means make the objective."""
        return [self.means[int(name[1:])].expression for name in self.objective.names]

    @property
    def expressions(self) -> list[Expression]:
        """Every formula that is evaluated at points."""
        return [*(mean.expression for mean in self.means), *(limit.excess for limit in self.limits)]

    def totals(self, means: Floats) -> Floats:
        """The objective, then each budget's excess. `means` has the means along its first axis."""
        values = {f"{_MARK}{at}": value for at, value in enumerate(means)}
        return np.array([f(values) for f in (self.objective, *(budget.excess for budget in self.budgets))])

    def slopes(self, means: Floats) -> Floats:
        """The derivatives of `totals` by the means, shape (totals, means)."""
        steps = _STEP * np.where(means == 0, 1, abs(means))
        up, down = (self.totals(means[:, None] + sign * np.diag(steps)) for sign in (1, -1))
        return np.asarray(np.nan_to_num((up - down) / (2 * steps), posinf=0, neginf=0))


def _operands(operands: Sequence[Tree], traces: Mapping[str, Trace]) -> tuple[Expression, str]:
    """The formula and the cycle's name in a call of `cycle_mean`."""
    if not operands or len(operands) > 2 or not all(isinstance(name, str) for name in operands[1:]):
        raise InputError(f"write {CYCLE_MEAN}(formula), or {CYCLE_MEAN}(formula, name of the cycle)")
    formula = Expression(written(operands[0]), operands[0])
    if any(name.startswith(_MARK) for name in formula.names):
        raise InputError(f"one {CYCLE_MEAN} cannot stand inside another; divide or add them side by side")
    if not traces:
        raise InputError('there is no cycle; add cycle = "whsc.csv"')
    name = str(operands[1]) if len(operands) > 1 else THE_CYCLE if len(traces) > 1 else next(iter(traces))
    if name not in traces:
        asked = f'there is no cycle "{name}"' if name else f"say which cycle, as in {CYCLE_MEAN}(nox, name)"
        raise InputError(f"{asked}; {suggestion(name, [known for known in traces if known])}")
    return formula, name
