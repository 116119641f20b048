"""Tables as a kind of model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.formulas.expressions import as_operand, written
from kennfeld.core.formulas.terms import Term
from kennfeld.core.formulas.unit_inference import term_of
from kennfeld.core.maps import Map, as_label, check_label, grid_points
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress
from kennfeld.core.units import same_unit
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.least_squares import linearised_fit
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Transform
from kennfeld.models.model import Model
from kennfeld.models.recipe import Recipe, constant
from kennfeld.models.tables.empty_cells import with_hits, without_extrapolation
from kennfeld.models.tables.fitting import Fitting, flat, readable
from kennfeld.models.tables.identifiability import Identifiability
from kennfeld.models.tables.lookups import FittedTable, Lookups, calls, parsed
from kennfeld.models.tables.pinning import pinning_advice
from kennfeld.models.tables.settings import Table

MAX_CELLS = 2000
_OVERHANG = 0.05  # of the outermost gap: a bench never hits a set point exactly
_FOLDS, _STRETCHES = 5, 50
_SHAPE_BREAKPOINTS = 10
# Smoothness and steps. Stiff tables have fewer local optima, and single steps wake a table that lies
# inside a flat one.
_FIRST_STAGES = ((10.0, 1), (10.0, 1), (10.0, 3), (1.0, 30), (0.1, 30))


class Tables(Recipe):
    """Curves and maps fitted by least squares, with a penalty on their curvature.

    Attributes:
        tables: By label. Without a formula: one for each output, over the one or two inputs.
        formula: The one output, such as `KF_OPT(speed, load) * KL_EFF(spark - KF_MBT(speed, load))`.
    """

    kind: Literal["tables"] = "tables"
    transform: Literal["none"] = "none"
    robust: Literal[False] = False
    tables: dict[str, Table] = Field(default_factory=dict)
    formula: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for label in self.tables:
            check_label(label)
        if self.formula is not None:
            expression = parsed(self.formula, tuple(self.tables))
            if all(table.fixed for table in self.tables.values()):
                raise InputError("the formula has no table to fit; describe each under tables")
            for label, table in self.tables.items():
                counts = {len(operands) for operands in calls(expression, label)}
                if len(counts) != 1 or not counts <= {1, 2}:
                    raise InputError(
                        f'the formula must look "{label}" up, always with one value or always with two'
                    )
                if counts == {1} and (table.y is not None or "y" in table.monotonic):
                    raise InputError(f'"{label}" is looked up with one value, so it has no y; remove that')
        return self

    def check(self, training: Training) -> None:
        super().check(training)
        outputs = len(training.outputs)
        if self.formula is None and (
            len(_varied(training)) not in (1, 2) or len(self.tables) not in (0, outputs)
        ):
            raise InputError("give one or two inputs and one table for each output, or a formula")
        if self.formula is not None and outputs > 1:
            raise InputError("a formula makes one output; fit the others in another study")
        for sample in training.samples():
            formula, tables = self._parts(training, sample)
            Tables(formula=formula, tables=tables)

    def _in_consistent_units(self, formula: str, training: Training) -> str:
        """The formula with the conversions that its sums need written out."""
        expression = parsed(formula, tuple(self.tables))
        terms = {channel.name: Term.of_channel(channel) for channel in training.inputs}
        for name in expression.names:
            if name not in terms:
                raise InputError(f'formula: "{name}" is not an input; {suggestion(name, terms)}')
        with located("formula"):
            converted = term_of(expression.tree, terms.__getitem__).tree
        return formula if converted == expression.tree else written(converted)

    def _parts(self, training: Training, sample: Sample) -> tuple[str, dict[str, Table]]:
        if self.formula is not None:
            return self._in_consistent_units(self.formula, training), self.tables
        name, unit = sample.channel.name, sample.channel.unit
        found = [
            label for label, table in self.tables.items() if _holds(label, table, name, len(training.outputs))
        ]
        if self.tables and len(found) != 1:
            raise InputError(
                f'it is not clear which table holds "{name}"; give one of them output = "{name}"'
            )
        label, table = (found[0], self.tables[found[0]]) if found else (as_label(f"KF_{name}"), Table())
        if others := [
            c.name for c in training.outputs if c.name != name and found and _holds(label, table, c.name, 2)
        ]:
            raise InputError(f'{label} could hold "{name}" or "{others[0]}"; set its output')
        if not same_unit(table.unit, unit):
            raise InputError(
                f'{label} is in "{table.unit}", but "{name}" is in "{unit}"; convert it in [channels]'
            )
        return f"{label}({', '.join(map(as_operand, _varied(training)))})", {label: table}

    def _fit_all(self, training: Training, workers: int | None, progress: Progress) -> list[Candidate]:
        def fit(sample: Sample) -> Candidate:
            with located(f'"{sample.channel.name}"'):
                return (
                    _fit(training, sample, *self._parts(training, sample))
                    if np.ptp(sample.y)
                    else constant(sample)
                )

        return parallel_map(fit, training.samples(), workers=workers, label="Fitting", progress=progress)


def fitted_tables(model: Model) -> list[FittedTable]:
    """A model's tables: each has its `map`, and the `hits` of each cell."""
    return [t for r in model.responses if isinstance(r.regressor, Lookups) for t in r.regressor.tables]


def fitted_maps(model: Model) -> list[Map]:
    """The same, ready for `write_maps`. Raises if the data do not determine them."""
    return [table.map for table in fitted_tables(model)]


def _holds(label: str, table: Table, output: str, outputs: int) -> bool:
    if table.output is not None:
        return table.output.casefold() == output.casefold()
    return outputs == 1 or f"_{as_label(output)}_".casefold() in f"_{label}_".casefold()


def _varied(training: Training) -> list[str]:
    return [
        channel.name for channel, column in zip(training.inputs, training.x.T, strict=True) if np.ptp(column)
    ]


def _solve(
    training: Training, sample: Sample, formula: str, tables: dict[str, Table], transform: Transform
) -> tuple[Fitting, Lookups, float]:
    """The problem, its tables with their hits, and the smoothness that cross-validation chose."""
    settings = list(tables.values())
    lookups = _start(training, sample, formula, tables, transform)
    rows = sample.select(_within(training, sample, formula, tables))
    fitting = Fitting(rows.x, transform.forward(rows.y), settings, lookups)
    folds = _folds(rows)
    for smoothness, steps in _FIRST_STAGES if len(tables) > 1 else _FIRST_STAGES[-1:]:
        lookups = _spread_over_use(fitting.solve(lookups, smoothness, steps)[0], settings, fitting.x)
        fitting = replace(fitting, start=lookups)
    if any(table.place_breakpoints for table in settings):
        # The breakpoints must do the work: under a stiff penalty they would hardly matter.
        lookups = fitting.place_breakpoints(lookups, min(fitting.best_smoothness(lookups, folds), 1e-2))
    smoothness = fitting.best_smoothness(lookups, folds)
    lookups = fitting.tidied(fitting.solve(lookups, smoothness)[0])
    return fitting, with_hits(lookups, fitting.x), smoothness


def _fit(training: Training, sample: Sample, formula: str, tables: dict[str, Table]) -> Candidate:
    transform = Transform.fit("none", sample.y)
    target = transform.forward(sample.y)
    settings = list(tables.values())
    within = _within(training, sample, formula, tables)
    fitting, lookups, smoothness = _solve(training, sample, formula, tables, transform)

    ambiguity = ""
    analysis = Identifiability.of(fitting, lookups)
    if undetermined := analysis.undetermined():
        # The fit can slide the rows off a curve's listed breakpoints, and the advice needs its whole shape.
        following = _following_the_rows(tables, analysis)
        if following != tables:
            with suppress(InputError):  # the formula may have no value without the curve's start
                analysis = Identifiability.of(*_solve(training, sample, formula, following, transform)[:2])
        ambiguity = pinning_advice(analysis, undetermined)
    # Tables that are not determined have an arbitrary scale, beside which `start` means nothing.
    limited = lookups if ambiguity else without_extrapolation(lookups, settings, fitting.x)
    final = tuple(
        replace(
            table,
            ambiguity=ambiguity,
            has_start=own.start is not None,
            beyond=int((~within).sum()),
            smoothness=smoothness if own.smoothness is None else own.smoothness,
        )
        for table, own in zip(limited.tables, settings, strict=True)
    )
    # With the penalty whitened, the fit is a ridge regression.
    gains, axes = np.linalg.eigh(fitting.penalty(lookups, smoothness) + fitting.anchor())
    whitening = axes / np.sqrt(np.maximum(gains, 1e-12 * gains.max()))

    def build(root: Floats, lack_of_fit: float) -> Lookups:
        whole = np.zeros((len(fitting.free), root.shape[1]))
        whole[fitting.free] = whitening @ root
        # An empty cell is uncertain by as much as it was moved from the continued surface, too.
        whole = np.column_stack([whole, flat(limited) - flat(lookups)])
        return replace(lookups, tables=final, covariance_root=whole, lack_of_fit=lack_of_fit)

    jacobian = np.zeros((len(target), len(whitening)))
    jacobian[within] = fitting.jacobian(lookups) @ whitening
    fit = linearised_fit(sample.x, target, lookups.mean(sample.x), jacobian, build, ridge=1, with_prior=True)
    return Candidate(sample, transform, _with_errors(fit, lookups.mean(sample.x) - limited.mean(sample.x)))


def _with_errors(fit: Fit, added: Floats) -> Fit:
    """The fit with what setting the empty cells adds to each row's error, whether it is held out or not."""
    return replace(
        fit,
        loo_residual=fit.loo_residual + added,
        loo_variance=fit.loo_variance + added**2,
        held_out=lambda target, groups: fit.held_out(target, groups) + added,
    )


def _following_the_rows(tables: dict[str, Table], analysis: Identifiability) -> dict[str, Table]:
    """The same, but a curve whose axis another table moves has its breakpoints spread over the rows."""
    following = dict(tables)
    for table in analysis.lookups.tables:
        own = tables[table.label]
        if table.values.ndim == 1 and not own.fixed and analysis.moving_axes(table):
            count = max(table.values.size, _SHAPE_BREAKPOINTS)
            following[table.label] = own.model_copy(update={"x": count, "start": None, "range": None})
    return following


def _within(training: Training, sample: Sample, formula: str, tables: dict[str, Table]) -> Flags:
    """The rows whose inputs lie within the given breakpoints. The others would drag the edge cells along."""
    box, names = training.boundary, [channel.name for channel in training.inputs]
    raw, within = (box.low + box.high + sample.x * box.span) / 2, np.ones(len(sample.y), dtype=bool)
    for label, table in tables.items():
        for operands in calls(parsed(formula, tuple(tables)), label):
            for axis, operand in zip((table.x, table.y), operands, strict=False):
                if isinstance(axis, tuple) and isinstance(operand, str) and not table.fixed:
                    along = raw[:, names.index(operand)]
                    within &= along >= axis[0] - _OVERHANG * (axis[1] - axis[0])
                    within &= along <= axis[-1] + _OVERHANG * (axis[-1] - axis[-2])
    if within.sum() < 4:
        raise InputError("hardly a row lies within the breakpoints; check their order and their units")
    return within


def _start(
    training: Training, sample: Sample, formula: str, tables: dict[str, Table], to: Transform
) -> Lookups:
    """The tables with their first values, and with breakpoints over where the formula looks them up."""
    box, channels = training.boundary, {channel.name: channel for channel in training.inputs}
    expression, started = parsed(formula, tuple(tables)), list[FittedTable]()
    for label, table in tables.items():
        operands = calls(expression, label)[0]
        axes = tuple(channels[o] if isinstance(o, str) else Channel(written(o)) for o in operands)
        given = (table.x, table.x if table.y is None and isinstance(table.x, int) else table.y or Table().x)
        breakpoints = tuple(
            np.arange(axis, dtype=float) if isinstance(axis, int) else np.array(axis)
            for axis in given[: len(axes)]
        )
        first = table.start if table.start is not None else 1.0 if started else sample.y.mean()
        values = np.clip(
            np.zeros([len(axis) for axis in breakpoints[::-1]]) + first, *table.range or (None, np.inf)
        )
        alone = len(tables) == 1 and expression.tree == ((label,), *operands)
        quantity = Channel(sample.channel.name if alone else label, table.unit or sample.channel.unit * alone)
        started.append(FittedTable(label, breakpoints, values, quantity, axes, 0 * values, 0.0))
    if (cells := sum(table.values.size for table in started)) > MAX_CELLS:
        raise InputError(f"{cells} cells are more than the limit of {MAX_CELLS}; use fewer breakpoints")
    middle = (box.low + box.high) / 2
    lookups = Lookups(
        formula, tuple(channels), middle, box.span / 2, to.centre, to.scale, tuple(started), np.zeros((0, 0))
    )
    return _spread_over_use(lookups, list(tables.values()), sample.x, resample=False)


def _spread_over_use(
    lookups: Lookups, settings: Sequence[Table], x: Floats, *, resample: bool = True
) -> Lookups:
    """Where only their count is given, spread the breakpoints over where the formula now looks."""
    for at, (table, own) in enumerate(zip(lookups.tables, settings, strict=True)):
        used = np.hstack([position for other, position in lookups.positions(x) if other.label == table.label])
        with located(table.label):
            spread = tuple(map(_spread, (own.x, own.y), table.breakpoints, used))
        values = table(*grid_points(spread).T).reshape(table.values.shape) if resample else table.values
        moved = replace(table, breakpoints=spread, values=values)
        lookups = replace(lookups, tables=(*lookups.tables[:at], moved, *lookups.tables[at + 1 :]))
    return lookups


def _spread(given: int | Sequence[float] | None, points: Floats, used: Floats) -> Floats:
    """The given breakpoints, or as many as `points` evenly over the values in use."""
    if isinstance(given, Sequence):
        return points
    if not 0 < (span := float(np.ptp(used))) < np.inf:
        raise InputError("it is looked up at one place, or at none that is a number; list its breakpoints")
    return np.asarray(readable(np.linspace(used.min(), used.max(), len(points)), span))


def _folds(sample: Sample) -> Integers:
    """Whole groups or, in a log, whole stretches: a sample is too like the next to test anything."""
    codes = sample.group_codes()
    jumps = np.linalg.norm(np.diff(sample.x, axis=0), axis=1)
    if (
        not sample.groups
        and len(codes) > 10 * _STRETCHES
        and np.median(jumps) < 0.2 * np.linalg.norm(sample.x.std(axis=0))
    ):
        codes = codes * _STRETCHES // len(codes)
    groups = np.unique(codes, return_inverse=True)[1]
    return np.asarray(np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS)
