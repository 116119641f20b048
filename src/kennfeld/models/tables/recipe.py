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
from kennfeld.core.formulas.expressions import Expression, as_operand, written
from kennfeld.core.formulas.terms import Term
from kennfeld.core.formulas.unit_inference import term_of
from kennfeld.core.maps import Map, as_label, check_label, grid_points
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress
from kennfeld.core.units import same_unit
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.groups import random_folds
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
_MIN_ROWS = 4
_FOLDS = 5
_STRETCHES = 50
_SHAPE_BREAKPOINTS = 10
# Smoothness and steps. Stiff tables have fewer local optima, and single steps wake a table that lies
# inside a flat one.
_FIRST_STAGES = ((10.0, 1), (10.0, 1), (10.0, 3), (1.0, 30), (0.1, 30))


class Tables(Recipe):
    """Curves and maps fitted by least squares, with a penalty on their curvature.

    Attributes:
        tables: By label. Without a formula: one for each output, over the one or two inputs.
        formula: The one output, such as `KF_OPT(speed, load) * KL_EFF(spark - KF_MBT(speed, load))`.
        transform: Always "none": a table holds the response itself.
        robust: Always false.

    Example:
        >>> data = {"speed": [1, 2, 3, 4, 5, 6, 7], "torque": [10, 20, 30, 40, 50, 60, 70]}
        >>> recipe = Tables(tables={"KL_TORQUE": Table(x=(1, 4, 7))})
        >>> model = recipe.fit(data, inputs=["speed"], outputs=["torque"])
        >>> round(float(model.predict({"speed": [2.5]})["torque"][0]))
        25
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
        if self.formula is None:
            return self
        expression = parsed(self.formula, tuple(self.tables))
        if all(table.fixed for table in self.tables.values()):
            raise InputError("the formula has no table to fit", remedy="describe each under tables")
        for label, table in self.tables.items():
            _check_calls(expression, label, table)
        return self

    def check(self, training: Training) -> None:
        super().check(training)
        outputs = len(training.outputs)
        if self.formula is None:
            if len(_varied(training)) not in (1, 2) or len(self.tables) not in (0, outputs):
                raise InputError("give one or two inputs and one table for each output, or a formula")
        elif outputs > 1:
            raise InputError("a formula makes one output", remedy="fit the others in another study")
        for sample in training.samples():
            formula, tables = self._formula_and_tables(training, sample)
            if all(table.fixed for table in tables.values()):
                raise InputError("no table is left to fit", remedy="remove fixed = true")
            # A formula that was made up for a single table gets the same checks as a given one.
            for label, table in tables.items():
                _check_calls(parsed(formula, tuple(tables)), label, table)

    def _in_consistent_units(self, formula: str, training: Training) -> str:
        """The formula with the conversions that its sums need written out."""
        expression = parsed(formula, tuple(self.tables))
        terms = {channel.name: Term.of_channel(channel) for channel in training.inputs}
        for name in expression.names:
            if name not in terms:
                raise InputError(f'"{name}" is not an input', place="formula", remedy=suggestion(name, terms))
        with located("formula"):
            converted = term_of(expression.tree, terms.__getitem__).tree
        return formula if converted == expression.tree else written(converted)

    def _formula_and_tables(self, training: Training, sample: Sample) -> tuple[str, dict[str, Table]]:
        """Those of one response. Without a formula, it is one lookup with the inputs that vary."""
        if self.formula is not None:
            return self._in_consistent_units(self.formula, training), self.tables
        name = sample.channel.name
        unit = sample.channel.unit
        label = self._label_of(name, training)
        table = self.tables.get(label, Table())
        if not same_unit(table.unit, unit):
            raise InputError(
                f'{label} is in "{table.unit}", but "{name}" is in "{unit}"',
                remedy="convert it in [channels]",
            )
        operands = ", ".join(map(as_operand, _varied(training)))
        return f"{label}({operands})", {label: table}

    def _label_of(self, output: str, training: Training) -> str:
        """The label of the one table that holds this output and no other."""
        if not self.tables:
            return as_label(f"KF_{output}")
        outputs = [channel.name for channel in training.outputs]
        labels = [label for label, table in self.tables.items() if _holds(label, table, output, len(outputs))]
        if len(labels) != 1:
            raise InputError(
                f'it is not clear which table holds "{output}"',
                remedy=f'give one of them output = "{output}"',
            )
        (label,) = labels
        for other in outputs:
            if other != output and _holds(label, self.tables[label], other, len(outputs)):
                raise InputError(f'{label} could hold "{output}" or "{other}"', remedy="set its output")
        return label

    def _fit_all(self, training: Training, workers: int | None, progress: Progress) -> list[Candidate]:
        def fit(sample: Sample) -> Candidate:
            with located(f'"{sample.channel.name}"'):
                if not np.ptp(sample.y):
                    return constant(sample)
                formula, tables = self._formula_and_tables(training, sample)
                return _fit(training, sample, formula, tables)

        return parallel_map(fit, training.samples(), workers=workers, label="Fitting", progress=progress)


def fitted_tables(model: Model) -> list[FittedTable]:
    """A model's tables, with how the data back them.

    Args:
        model: One that `Tables` fitted. Any other has no tables.

    Returns:
        Each table: its `map`, and in `hits` the number of rows nearest to each cell.

    Example:
        >>> data = {"speed": [1, 2, 3, 4, 5, 6, 7], "torque": [10, 20, 30, 40, 50, 60, 70]}
        >>> recipe = Tables(tables={"KL_TORQUE": Table(x=(1, 4, 7))})
        >>> model = recipe.fit(data, inputs=["speed"], outputs=["torque"])
        >>> fitted_tables(model)[0].hits.tolist()
        [2.0, 3.0, 2.0]
    """
    tables: list[FittedTable] = []
    for response in model.responses:
        if isinstance(response.regressor, Lookups):
            tables += response.regressor.tables
    return tables


def fitted_maps(model: Model) -> list[Map]:
    """A model's tables, ready for `write_maps`. Raises if the data do not determine them.

    Args:
        model: One that `Tables` fitted. Any other has no tables.

    Returns:
        Each curve or map, in the units of the data.

    Example:
        >>> data = {"speed": [1, 2, 3, 4, 5, 6, 7], "torque": [10, 20, 30, 40, 50, 60, 70]}
        >>> recipe = Tables(tables={"KL_TORQUE": Table(x=(1, 4, 7))})
        >>> model = recipe.fit(data, inputs=["speed"], outputs=["torque"])
        >>> fitted_maps(model)[0].values.round().tolist()
        [10.0, 40.0, 70.0]
    """
    return [table.map for table in fitted_tables(model)]


def _check_calls(expression: Expression, label: str, table: Table) -> None:
    """Raise unless the formula looks the table up as a curve throughout, or as a map."""
    counts = {len(operands) for operands in calls(expression, label)}
    if counts not in ({1}, {2}):
        raise InputError(f'the formula must look "{label}" up, always with one value or always with two')
    if counts == {1} and (table.y is not None or "y" in table.monotonic):
        raise InputError(f'"{label}" is looked up with one value, so it has no y', remedy="remove that")


def _holds(label: str, table: Table, output: str, outputs: int) -> bool:
    """Is this the table of `output`: by its setting, for want of other outputs, or by its label?"""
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
    fitting = Fitting(x=rows.x, target=transform.forward(rows.y), settings=settings, start=lookups)
    folds = _folds(rows)
    stages = _FIRST_STAGES if len(tables) > 1 else _FIRST_STAGES[-1:]
    for smoothness, steps in stages:
        lookups, _ = fitting.solve(lookups, smoothness, steps)
        lookups = _spread_over_use(lookups, settings, fitting.x)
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
    undetermined = analysis.undetermined()
    if undetermined:
        # The fit can slide the rows off a curve's listed breakpoints, and the advice needs its whole shape.
        following = _following_the_rows(tables, analysis)
        if following != tables:
            with suppress(InputError):  # the formula may have no value without the curve's start
                refitting, refitted, _ = _solve(training, sample, formula, following, transform)
                analysis = Identifiability.of(refitting, refitted)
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
    eigenvalues, eigenvectors = np.linalg.eigh(fitting.penalty(lookups, smoothness) + fitting.anchor())
    whitening = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-12 * eigenvalues.max()))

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
    box = training.boundary
    names = [channel.name for channel in training.inputs]
    raw = (box.low + box.high + sample.x * box.span) / 2
    expression = parsed(formula, tuple(tables))
    within = np.ones(len(sample.y), dtype=bool)
    for label, table in tables.items():
        if table.fixed:
            continue
        for operands in calls(expression, label):
            for axis, operand in zip((table.x, table.y), operands, strict=False):
                if isinstance(axis, tuple) and isinstance(operand, str):
                    along = raw[:, names.index(operand)]
                    within &= along >= axis[0] - _OVERHANG * (axis[1] - axis[0])
                    within &= along <= axis[-1] + _OVERHANG * (axis[-1] - axis[-2])
    if within.sum() < _MIN_ROWS:
        raise InputError(
            "hardly a row lies within the breakpoints", remedy="check their order and their units"
        )
    return within


def _start(
    training: Training, sample: Sample, formula: str, tables: dict[str, Table], transform: Transform
) -> Lookups:
    """The tables with their first values, and with breakpoints over where the formula looks them up."""
    channels = {channel.name: channel for channel in training.inputs}
    expression = parsed(formula, tuple(tables))
    started: list[FittedTable] = []
    for label, table in tables.items():
        operands = calls(expression, label)[0]
        axes = tuple(channels[o] if isinstance(o, str) else Channel(written(o)) for o in operands)
        breakpoints = _first_breakpoints(table)[: len(axes)]
        # The first table starts at the response's mean, and the others as neutral factors.
        values = _first_values(table, breakpoints, default=1.0 if started else sample.y.mean())
        quantity = Channel(label, table.unit)
        is_whole_formula = len(tables) == 1 and expression.tree == ((label,), *operands)
        if is_whole_formula:
            quantity = Channel(sample.channel.name, table.unit or sample.channel.unit)
        first = FittedTable(
            label=label,
            breakpoints=breakpoints,
            values=values,
            quantity=quantity,
            axes=axes,
            hits=np.zeros_like(values),
            smoothness=0.0,
        )
        started.append(first)

    cells = sum(table.values.size for table in started)
    if cells > MAX_CELLS:
        raise InputError(
            f"{cells} cells are more than the limit of {MAX_CELLS}", remedy="use fewer breakpoints"
        )
    box = training.boundary
    lookups = Lookups(
        formula=formula,
        inputs=tuple(channels),
        centre=(box.low + box.high) / 2,
        half_span=box.span / 2,
        offset=transform.centre,
        scale=transform.scale,
        tables=tuple(started),
        covariance_root=np.zeros((0, 0)),
    )
    return _spread_over_use(lookups, list(tables.values()), sample.x, resample=False)


def _first_breakpoints(table: Table) -> tuple[Floats, ...]:
    """Those of x and y. Where only a count is given, they are 0, 1, 2 and so on, until they are spread."""
    y = table.y
    if y is None:
        y = table.x if isinstance(table.x, int) else Table().x
    return tuple(
        np.arange(axis, dtype=float) if isinstance(axis, int) else np.array(axis) for axis in (table.x, y)
    )


def _first_values(table: Table, breakpoints: tuple[Floats, ...], default: float) -> Floats:
    shape = [len(axis) for axis in reversed(breakpoints)]
    values: Floats = np.zeros(shape) + (default if table.start is None else table.start)
    if table.range:
        return np.clip(values, *table.range)
    return values


def _spread_over_use(
    lookups: Lookups, settings: Sequence[Table], x: Floats, *, resample: bool = True
) -> Lookups:
    """Where only their count is given, spread the breakpoints over where the formula now looks."""
    for at, (table, own) in enumerate(zip(lookups.tables, settings, strict=True)):
        used = np.hstack([position for other, position in lookups.positions(x) if other.label == table.label])
        with located(table.label):
            spread = tuple(map(_spread, (own.x, own.y), table.breakpoints, used))
        values = table.values
        if resample:
            values = table(*grid_points(spread).T).reshape(values.shape)
        lookups = lookups.with_table(at, replace(table, breakpoints=spread, values=values))
    return lookups


def _spread(given: int | Sequence[float] | None, points: Floats, used: Floats) -> Floats:
    """The given breakpoints, or as many as `points` evenly over the values in use."""
    if isinstance(given, Sequence):
        return points
    span = float(np.ptp(used))
    if not 0 < span < np.inf:
        raise InputError(
            "it is looked up at one place, or at none that is a number", remedy="list its breakpoints"
        )
    return np.asarray(readable(np.linspace(used.min(), used.max(), len(points)), span))


def _folds(sample: Sample) -> Integers:
    """Whole groups or, in a log, whole stretches: a sample is too like the next to test anything."""
    codes = sample.group_codes()
    jumps = np.linalg.norm(np.diff(sample.x, axis=0), axis=1)
    moves_slowly = np.median(jumps) < 0.2 * np.linalg.norm(sample.x.std(axis=0))
    is_log = not sample.groups and len(codes) > 10 * _STRETCHES and moves_slowly
    if is_log:
        codes = codes * _STRETCHES // len(codes)
    return random_folds(codes, _FOLDS)
