"""The objective and the limits, taken apart: means over cycles, formulas of those, and local limits."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.calibrate.problem.settings import UNNAMED_CYCLE, Calibrate
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.formulas.expressions import CYCLE_MEAN, Expression, Limit, Tree, parse_limits, written
from kennfeld.core.formulas.scope import Scope
from kennfeld.core.formulas.terms import Term, cancelled
from kennfeld.core.formulas.unit_inference import converted_limit, term_of

_MARK = "\0"  # in front of a mean's number, which no channel's name can be
_RELATIVE_STEP = 1e-6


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
        binder = _Binder(scope, traces)
        with located("minimize" if settings.maximize is None else "maximize"):
            objective = binder.objective(Expression.parse(settings.goal, [CYCLE_MEAN], base=scope.tables))
        if settings.maximize is not None:
            objective = Expression(objective.text, ("USub", objective.tree))
        budgets = []
        limits = []
        with located("limits"):
            for text in dict.fromkeys(settings.limits):
                for limit in parse_limits(text, [CYCLE_MEAN], base=scope.tables):
                    if limit.excess.calls(CYCLE_MEAN):
                        budgets.append(binder.budget(limit))
                    else:
                        limits.append(scope.limit(limit))
        means = tuple(binder.means.values())
        for name, trace in traces.items():
            if not any(mean.cycle == name for mean in means):
                call = f"{CYCLE_MEAN}(..., {name})" if name else f"{CYCLE_MEAN}(...)"
                raise InputError(
                    "no formula uses the cycle",
                    place=trace.table.source,
                    remedy=f"write {call}, or remove it",
                )
        return cls(means=means, objective=objective, budgets=tuple(budgets), limits=tuple(limits))

    @property
    def over_cells(self) -> bool:
        """Is the objective the mean over the cells, and not a formula of cycles?"""
        return self.means[0].cycle is None

    @property
    def objective_terms(self) -> list[Expression]:
        """The formulas whose means make the objective."""
        return [self.means[int(name[1:])].expression for name in self.objective.names]

    @property
    def expressions(self) -> list[Expression]:
        """Every formula that is evaluated at points."""
        return [*(mean.expression for mean in self.means), *(limit.excess for limit in self.limits)]

    def cycle_means_by_text(self, means: Floats) -> dict[str, float]:
        """The value of each `cycle_mean`, under its call as it was written."""
        pairs = zip(self.means, means.tolist(), strict=True)
        return {mean.text: value for mean, value in pairs if mean.cycle is not None}

    def totals(self, means: Floats) -> Floats:
        """The objective, then each budget's excess. `means` has the means along its first axis."""
        values = {f"{_MARK}{at}": value for at, value in enumerate(means)}
        return np.array([self.objective(values), *(budget.excess(values) for budget in self.budgets)])

    def slopes(self, means: Floats) -> Floats:
        """The derivatives of `totals` by the means, shape (totals, means)."""
        steps = _RELATIVE_STEP * np.where(means == 0, 1, abs(means))
        up = self.totals(means[:, None] + np.diag(steps))
        down = self.totals(means[:, None] - np.diag(steps))
        return np.asarray(np.nan_to_num((up - down) / (2 * steps), posinf=0, neginf=0))


def worst_sides(limits: Sequence[Limit], excesses: Iterable[Floats]) -> dict[str, Floats]:
    """By its text, each limit's excess. A range or an equality has two, of which the larger counts."""
    worst: dict[str, Floats] = {}
    for limit, excess in zip(limits, excesses, strict=True):
        worst[limit.text] = np.maximum(excess, worst.get(limit.text, excess))
    return worst


class _Binder:
    """Collects the means that formulas take, and writes the formulas in terms of those.

    Each call of `cycle_mean` first becomes a placeholder with the unit of its operand. The formula around
    the placeholders then gets its conversions like any other.
    """

    def __init__(self, scope: Scope, traces: Mapping[str, Trace]) -> None:
        self.means: dict[tuple[Tree, str | None], Mean] = {}
        self._scope = scope
        self._traces = traces
        self._terms: dict[str, Term] = {}
        self._values: dict[str, Expression] = {}  # what each placeholder stands for

    def objective(self, goal: Expression) -> Expression:
        goal.require_names()
        with located(f'"{goal.text}"'):
            if not goal.calls(CYCLE_MEAN):
                term = cancelled(term_of(goal.tree, self._scope.term, is_objective=True))
                return Expression(goal.text, self._mean(goal.text, Expression(goal.text, term.tree), None))
            outer = self._with_placeholders(goal, is_objective=True)
            term = cancelled(term_of(outer.tree, self._terms.__getitem__, is_objective=True))
        return self._without_placeholders(Expression(goal.text, term.tree))

    def budget(self, limit: Limit) -> Limit:
        with located(f'"{limit.text}"'):
            outer = self._with_placeholders(limit.excess, is_objective=False)
            limit = converted_limit(replace(limit, excess=outer), self._terms.__getitem__)
        return replace(limit, excess=self._without_placeholders(limit.excess))

    def _with_placeholders(self, formula: Expression, *, is_objective: bool) -> Expression:
        outer = formula.with_calls(CYCLE_MEAN, partial(self._placeholder, is_objective))
        for name in outer.names:
            if name not in self._terms:
                raise InputError(f'"{name}" varies from point to point; write {CYCLE_MEAN}({written(name)})')
        return outer

    def _without_placeholders(self, formula: Expression) -> Expression:
        formula = formula.substitute(self._values)
        formula.require_names()
        return formula

    def _placeholder(self, is_objective: bool, *operands: Tree) -> str:
        formula, cycle = _operands(operands, self._traces)
        text = written(((CYCLE_MEAN,), *operands))
        trace = self._traces[cycle]
        value: Tree
        if self._has_only_own_columns(formula, trace):
            columns = {name: trace.table.numbers(name) for name in formula.names}
            terms = {n: Term.of_channel(Channel(n, trace.table.unit(n)), columns[n]) for n in columns}
            term = term_of(formula.tree, terms.__getitem__)
            value = float(np.sum(trace.shares * Expression(text, term.tree)(columns)))
        else:
            term = term_of(formula.tree, self._scope.term, is_objective=is_objective)
            value = self._mean(text, Expression(formula.text, term.tree), cycle)
        name = f"{_MARK}call {len(self._terms)}"
        self._terms[name] = replace(term, tree=name)
        self._values[name] = Expression(text, value)
        return name

    def _has_only_own_columns(self, formula: Expression, trace: Trace) -> bool:
        """Is it a formula of the cycle's table alone, whose mean is a constant?"""
        derived = [derivation.channel.name for derivation in self._scope.derivations]
        modelled = {name.casefold() for name in (*self._scope.measured, *derived)}
        return all(name.casefold() not in modelled and name in trace.table for name in formula.names)

    def _mean(self, text: str, formula: Expression, cycle: str | None) -> str:
        """The name by which formulas of the means know this one."""
        expression = self._scope.written_out(formula)
        key = (expression.tree, cycle)
        self.means.setdefault(key, Mean(text, expression, cycle))
        return f"{_MARK}{list(self.means).index(key)}"


def _operands(operands: Sequence[Tree], traces: Mapping[str, Trace]) -> tuple[Expression, str]:
    """The formula and the cycle's name in a call of `cycle_mean`."""
    if not operands or len(operands) > 2 or not all(isinstance(name, str) for name in operands[1:]):
        raise InputError(f"write {CYCLE_MEAN}(formula), or {CYCLE_MEAN}(formula, name of the cycle)")
    formula = Expression(written(operands[0]), operands[0])
    if any(name.startswith(_MARK) for name in formula.names):
        raise InputError(f"one {CYCLE_MEAN} cannot stand inside another; divide or add them side by side")
    if not traces:
        raise InputError('there is no cycle; add cycle = "whsc.csv"')
    name = UNNAMED_CYCLE
    if len(operands) > 1:
        name = str(operands[1])
    elif len(traces) == 1:
        name = next(iter(traces))
    if name not in traces:
        asked = f'there is no cycle "{name}"' if name else f"say which cycle, as in {CYCLE_MEAN}(nox, name)"
        raise InputError(f"{asked}; {suggestion(name, [known for known in traces if known])}")
    return formula, name
