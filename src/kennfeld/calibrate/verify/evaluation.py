"""Existing ECU datasets, audited against a calibration's limits and set side by side.

Nothing is optimised. Each dataset becomes the base of the calibration, and that base is audited on its own
breakpoints, and beyond them as far as the settings' axes reach. The means of all datasets are taken at the
same operating points, so they can be compared where the breakpoints differ.

A figure f of the means has, to first order, the error g'e: e holds the model's errors at the points, and g
the slopes of f by them. Its variance is g'Cg. For the difference between two datasets, their points are
joined and the slopes of one are negated, so the errors that they share cancel.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kennfeld.calibrate.maps.audit import Audit, Violation, audit
from kennfeld.calibrate.maps.cycle_means import Sensitivity, expected_mean, sigmas
from kennfeld.calibrate.maps.cycle_run import Z_OF_90_PERCENT, CycleRun
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.result import Calibration, CycleUse, calibration_of
from kennfeld.calibrate.maps.uses import Role
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.verify.coverage import Coverage
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.files import PathLike
from kennfeld.core.maps import Map, grid_points
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.ecu.functions import EcuFunction
from kennfeld.ecu.strategy import Scalar
from kennfeld.formats.ecu.dataset import read_calibration
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model

# Keys of a table that an evaluation resets. These guide the optimiser, and do not make a given table unsafe.
_OPTIMISER_KEYS = {"resolution": None, "max_change": None, "locked": False, "pinned": (), "edits": ()}
# These describe a new table, and a dataset has its own.
_NEW_TABLE_KEYS = {"x": None, "y": None, "start": None, "unit": ""}
_ROUND_OFF = 1e-12  # of a table's largest value


@dataclass(frozen=True)
class Estimate:
    """A predicted figure, and the 90% interval of its true value."""

    value: float
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        """For a difference: is it larger than the models' uncertainty?"""
        return self.low > 0 or self.high < 0


@dataclass(frozen=True, eq=False)
class TableChange:
    """One table in two datasets, both on all the breakpoints that either has.

    Attributes:
        is_resampled: Whether their breakpoints differ, so that some of the values were looked up.
        extrapolated: The cells at which either dataset lies outside the measured region.
    """

    before: Map
    after: Map
    is_resampled: bool
    extrapolated: Flags

    @classmethod
    def of(cls, before: Map, after: Map, outside: tuple[Flags, Flags] | None = None) -> "TableChange":
        """Two such tables differ most at a joint breakpoint, so no larger difference lies between them.

        Args:
            outside: For each of the two, its own cells that are extrapolated.
        """
        breakpoints = tuple(map(np.union1d, before.breakpoints, after.breakpoints))
        old = _resampled(before, breakpoints)
        new = _resampled(after, breakpoints)
        extrapolated = np.zeros(new.values.shape, dtype=bool)
        for table, cells in zip((before, after), outside or (), strict=False):
            extrapolated |= _resampled(replace(table, values=cells.astype(float)), breakpoints).values > 0
        is_resampled = not before.values.shape == after.values.shape == new.values.shape
        return cls(before=old, after=new, is_resampled=is_resampled, extrapolated=extrapolated)

    @property
    def difference(self) -> Map:
        """The second less the first, without the round-off of that subtraction."""
        change = self.after.values - self.before.values
        size = np.maximum(abs(self.before.values), abs(self.after.values)).max() or 1.0
        decimals = -int(np.floor(np.log10(_ROUND_OFF * size)))
        return replace(self.after, values=change.round(decimals) + 0.0)  # adding 0 turns -0 into 0


@dataclass(frozen=True, eq=False)
class DatasetAudit:
    """One dataset as the models judge it.

    Attributes:
        tables: Those that the calibration would optimise, and then the others that its functions look up.
        missing: The labels of corrections that the dataset lacks. They are taken to change nothing.
        parameters: The labels of its single values that the functions use.
        scalars: The parameters that the calibration would optimise. One that it lacks has its `start`.
        marks: By label, for each cell "extrapolated", "hole" or "". A cell is extrapolated if its operating
            point was not measured, or if the dataset's settings there were not.
        cells_outside: How many cells are extrapolated for the second reason.
        cells_unjudged: How many cells lie outside the measured region and do not fail for it.
        cell_count: How many cells there are, over all axes.
        axes: Those of the audit.
        figures: The objective and each `cycle_mean`, as they were written.
        changes: Each of those less the first dataset's. Empty for the first.
        table_changes: By label, its tables beside the first dataset's. Empty for the first.
        cycles: How each cycle lies on its maps.
        runs: With a dynamic model, each cycle in time, with its `cumulative` results.
    """

    name: str
    tables: tuple[Map, ...]
    missing: tuple[str, ...]
    parameters: tuple[str, ...]
    scalars: tuple[Scalar, ...]
    marks: dict[str, NDArray[np.str_]]
    cells_outside: int
    cells_unjudged: int
    cell_count: int
    axes: tuple[Channel, ...]
    audit: Audit
    figures: dict[str, Estimate]
    changes: dict[str, Estimate]
    table_changes: dict[str, TableChange]
    cycles: dict[str, CycleUse]
    runs: dict[str, CycleRun]

    @property
    def reasons(self) -> list[str]:
        """Why it fails the audit, a sentence for each finding."""
        return [*map(str, self.audit.unassured), *(f"{violation}." for violation in self.audit.violations)]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Datasets side by side. `evaluation["new.dcm"]` and `evaluation[1]` are one of them.

    Attributes:
        datasets: In the order given. The others are compared with the first.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "fuel": 250 + (spark - 20) ** 2}
        >>> model = Polynomial(degree=2).fit(data, inputs=["speed", "spark"], outputs=["fuel"])
        >>> settings = Calibrate(minimize="fuel", limits=["spark <= 25"], axes=["speed"], maps={"spark": {}})
        >>> early = {"spark": Map("spark", [2000, 4000], None, [20, 30])}
        >>> evaluate_datasets(model, settings, {"early": early})["early"].audit.violations[0].place
        'speed = 4000'
    """

    datasets: tuple[DatasetAudit, ...]

    def __getitem__(self, key: str | int) -> DatasetAudit:
        if isinstance(key, int):
            return self.datasets[key]
        by_name = {dataset.name: dataset for dataset in self.datasets}
        if key not in by_name:
            raise InputError(f'"{key}" was not evaluated', remedy=suggestion(key, by_name))
        return by_name[key]

    @property
    def passed(self) -> bool:
        """Does every dataset pass the audit?"""
        return all(dataset.audit.passed for dataset in self.datasets)

    @property
    def failure(self) -> str:
        """Which dataset breaks which limit, where and by how much; empty if all pass."""
        return "\n".join(f"{each.name}: {reason}" for each in self.datasets for reason in each.reasons)


def evaluate_datasets(
    model: Model | DynamicModel,
    settings: Calibrate,
    datasets: Mapping[str, PathLike | Mapping[str, Map]],
    *,
    progress: Progress = silent,
) -> Evaluation:
    """Audit existing datasets against a calibration's limits, and compare them with the first.

    Args:
        model: A fitted model. A dynamic one runs the cycles in time.
        settings: The objective, the limits, the cycles and the tables' labels. Their own base is not audited.
            It gives the tables that the objective and the limits look up, the same for all datasets.
        datasets: By a name for each, a file or its maps by label. Their breakpoints may differ.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        For each dataset its audit, its objective and its cycle means, and how they differ from the first's.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "fuel": 250 + (spark - 20) ** 2}
        >>> model = Polynomial(degree=2).fit(data, inputs=["speed", "spark"], outputs=["fuel"])
        >>> settings = Calibrate(minimize="fuel", axes=["speed"], maps={"spark": {}})
        >>> old = {"spark": Map("spark", [2000, 4000], None, [15, 15])}
        >>> new = {"spark": Map("spark", [2000, 3000, 4000], None, [20, 20, 20])}
        >>> evaluation = evaluate_datasets(model, settings, {"old": old, "new": new})
        >>> round(evaluation["new"].changes["fuel"].value, 3)
        -25.0
    """
    if not isinstance(datasets, Mapping) or not datasets:
        raise InputError(
            "there must be datasets by name", value=datasets, remedy='give them as in {"old": "old.dcm"}'
        )
    with one_blas_thread():
        called_tables = settings.called_tables()
        problems = {}
        for name, dataset in datasets.items():
            if isinstance(dataset, Mapping):
                base = dataset
            else:
                base = read_calibration(dataset, a2l=settings.a2l, encoding=settings.encoding)
            with located(name):
                problem = MapProblem.of(model, _with_base(settings, base), called_tables)
                problems[name] = problem.covering(settings)
                _require_main_tables(problems[name])

        first = next(iter(problems.values()))
        figures = {name: _figures(problem, weighted_as=first) for name, problem in problems.items()}
        audits: list[DatasetAudit] = []
        for name, problem in problems.items():
            progress("Auditing the datasets", len(audits), len(problems))
            audited = _audit(name, problem, figures[name], settings)
            if audits:
                audited = replace(
                    audited,
                    changes=figures[name].less(figures[audits[0].name]).estimates(),
                    table_changes=_table_changes(audits[0], audited),
                )
            audits.append(audited)
        progress("Auditing the datasets", len(audits), len(problems))
    return Evaluation(tuple(audits))


@dataclass(frozen=True, eq=False)
class _Figures:
    """The objective and the cycle means, and how they move with the models' errors."""

    texts: Sequence[str]
    values: Floats
    sensitivities: list[Sensitivity]

    def less(self, other: "_Figures") -> "_Figures":
        negated = [replace(part, slopes=-part.slopes) for part in other.sensitivities]
        return _Figures(self.texts, self.values - other.values, [*self.sensitivities, *negated])

    def estimates(self) -> dict[str, Estimate]:
        half_widths = Z_OF_90_PERCENT * sigmas(self.sensitivities, len(self.texts))
        return {
            text: Estimate(value=value, low=value - half_width, high=value + half_width)
            for text, value, half_width in zip(
                self.texts, self.values.tolist(), half_widths.tolist(), strict=True
            )
        }


def _figures(problem: MapProblem, *, weighted_as: MapProblem) -> _Figures:
    """Those of the problem's base, at the operating points of another problem."""
    formulas = problem.formulas
    means = np.zeros(len(formulas.means))
    values = _base_of(problem)
    of_means = []
    for at, (mean, quantity) in enumerate(zip(formulas.means, problem.means, strict=True)):
        positions, weights = weighted_as.weighted_points(mean.cycle)
        means[at], sensitivities = expected_mean(problem, at, values, positions, weights)
        if mean.cycle is None:  # as the optimiser reports it
            means[at] = weights @ quantity.evaluate(problem.grid.looked_up(values, positions))
        of_means += [(at, part) for part in sensitivities]

    over_cycles = [at for at, mean in enumerate(formulas.means) if mean.cycle is not None]
    sign = problem.settings.sign
    by_mean = np.vstack([sign * formulas.slopes(means)[0], np.eye(len(means))[over_cycles]])
    return _Figures(
        texts=[problem.settings.goal, *(formulas.means[at].text for at in over_cycles)],
        values=np.r_[sign * formulas.totals(means)[0], means[over_cycles]],
        sensitivities=[replace(part, slopes=np.outer(part.slopes, by_mean[:, at])) for at, part in of_means],
    )


def _with_base(settings: Calibrate, base: Mapping[str, Map]) -> Calibrate:
    """The settings with this base, whose breakpoints replace any that they give for a map."""
    maps = {}
    mapped_axes: set[str] = set()
    for name, table in settings.maps.items():
        own_axes = dict.fromkeys(table.axes) if table.axes else None
        maps[name] = table.model_copy(
            update=_OPTIMISER_KEYS | {"axes": own_axes, "new": False} | _NEW_TABLE_KEYS
        )
        mapped_axes |= {axis.casefold() for axis in own_axes or list(settings.axes)[:2]}
    tables = {}
    for label, own in settings.tables.items():
        # A correction that the dataset lacks is neutral, since the ECU then runs without it.
        reset = _NEW_TABLE_KEYS if label in base else {"start": None}
        tables[label] = own.model_copy(update=_OPTIMISER_KEYS | reset)
    mapped_axes -= {name.casefold() for name in settings.modes}
    axes = {name: None if name.casefold() in mapped_axes else at for name, at in settings.axes.items()}
    parameters = {
        label: own.model_copy(update={"resolution": None, "fixed": False, "pinned": None})
        for label, own in settings.parameters.items()
    }
    labels = {"maps": maps, "tables": tables, "parameters": parameters}
    return settings.model_copy(update={"base": base, "axes": axes, "derived": {}, "sweep": {}} | labels)


def _require_main_tables(problem: MapProblem) -> None:
    if any(table.role is Role.MAIN and not table.is_in_dataset for table in problem.grid.tables):
        missing = listing(table.table.label for table in problem.grid.tables if not table.is_in_dataset)
        raise InputError(
            f"it lacks {missing}", remedy="check the file and the labels; only a correction may be missing"
        )


def _base_of(problem: MapProblem) -> Floats:
    assert problem.grid.base is not None
    return problem.grid.base


def _audit(name: str, problem: MapProblem, figures: _Figures, study: Calibrate) -> DatasetAudit:
    """Cells whose settings were not measured are marked, and `Coverage` says which of them fail.

    If that is all of them, nothing backs the dataset, and it fails however near they are.
    """
    values = _base_of(problem)
    coverage = Coverage.of(problem, values, study)
    outside = coverage.outside
    if (problem.cell_region.supported & ~outside).any():
        problem = _without_rim_if_needed(problem.releasing(outside), values)
    nothing_binds = np.full(problem.grid.cell_count, "")
    judged = calibration_of(
        problem, values, pointwise=values, smooth=values, binding=nothing_binds, converged=True
    )
    judged = replace(judged, extrapolated=judged.extrapolated | outside.reshape(judged.extrapolated.shape))
    violations = (*coverage.violations, *judged.audit.violations, *_range_violations(problem))
    source = problem.grid.source
    kept = _kept_tables(problem)
    marks = {table.label: judged.marks_of(table) for table in judged.tables}
    marks |= {table.label: _marks_of_kept(judged, table) for table in kept}
    named = [own for _, text in problem.settings.formulas for own in EcuFunction.parse(text).names]
    return DatasetAudit(
        name=name,
        tables=(*judged.tables, *kept),
        missing=judged.added,
        parameters=tuple(label for label in dict.fromkeys(named) if source.has(label)),
        scalars=judged.scalars,
        marks=marks,
        cells_outside=int(outside.sum()),
        cells_unjudged=int(coverage.unjudged.sum()),
        cell_count=problem.grid.cell_count,
        axes=judged.axes,
        audit=replace(judged.audit, violations=violations),
        figures=figures.estimates(),
        changes={},
        table_changes={},
        cycles=judged.cycles,
        runs=judged.runs,
    )


def _without_rim_if_needed(problem: MapProblem, values: Floats) -> MapProblem:
    """As in a calibration, cells with next to no measured settings may count as extrapolated."""
    region = problem.cell_region
    if region.narrow.any() and not audit(problem, values).passed:
        released = problem.releasing(region.narrow)
        if released.cell_region.supported.any() and audit(released, values).passed:
            return released
    return problem


def _kept_tables(problem: MapProblem) -> list[Map]:
    """Those that the functions look up, and that a calibration would not optimise."""
    source = problem.grid.source
    uses = {use.lookup.label: use for use in source.functions.uses}
    return [source.kept(use) for label, use in uses.items() if label not in source.functions.optimised]


def _marks_of_kept(judged: Calibration, table: Map) -> NDArray[np.str_]:
    """Its cells have places in the measured region only if it runs over the calibration's axes."""
    if {axis.name for axis in table.axes} <= {axis.name for axis in judged.axes}:
        return judged.marks_of(table)
    return np.full(table.values.shape, "")


def _range_violations(problem: MapProblem) -> Iterator[Violation]:
    """The audit does not ask a base to keep within `range` and `levels`."""
    for table in problem.grid.tables:
        if not table.is_in_dataset:
            continue
        values = table.table.values.ravel()
        gaps = abs(np.clip(table.allowed.rounded(values), *table.allowed.ends) - values)
        is_broken = gaps > _ROUND_OFF * abs(values).max()
        if is_broken.any():
            yield Violation(
                rule=f"the {'levels' if table.allowed.levels else 'range'} of {table.table.label}",
                count=int(is_broken.sum()),
                shortfall=float(gaps.max()),
                place=table.place(int(gaps.argmax())),
                extrapolated=False,
            )


def _table_changes(first: DatasetAudit, other: DatasetAudit) -> dict[str, TableChange]:
    changes = {}
    for before, after in zip(first.tables, other.tables, strict=True):
        label = after.label
        outside = (first.marks[label] == "extrapolated", other.marks[label] == "extrapolated")
        changes[label] = TableChange.of(before, after, outside)
    return changes


def _resampled(table: Map, breakpoints: tuple[Floats, ...]) -> Map:
    values = table(*grid_points(breakpoints).T).reshape([len(axis) for axis in reversed(breakpoints)])
    y = breakpoints[1] if len(breakpoints) > 1 else None
    return replace(table, x=breakpoints[0], y=y, values=values)
