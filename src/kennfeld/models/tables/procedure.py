"""The steps of one fit: set spikes aside, solve, test what is determined, finish, and estimate errors."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.groups import random_folds
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Transform
from kennfeld.models.tables.empty_cells import with_hits, without_extrapolation
from kennfeld.models.tables.fitting import Fitting
from kennfeld.models.tables.identifiability import Identifiability
from kennfeld.models.tables.lookups import Lookups
from kennfeld.models.tables.pinning import pinning_advice
from kennfeld.models.tables.rules import Rules
from kennfeld.models.tables.start import first_lookups, rows_within, spread_over_use, with_sloping_ends
from kennfeld.models.tables.structure import Structure
from kennfeld.models.tables.uncertainty import Solution, fit_with_errors, standard_errors
from kennfeld.models.tables.weighting import find_spikes, relative_weights, typical_size

_FOLDS = 5
_STRETCHES = 50
_SHAPE_BREAKPOINTS = 10
_REWEIGHTINGS = 2
# Smoothness and steps. Very smooth tables have fewer local optima. A table whose value is looked up in a
# flat one has no effect yet, so the first stages take single steps, which give the outer table a slope.
_FIRST_STAGES = ((10.0, 1), (10.0, 1), (10.0, 3), (1.0, 30), (0.1, 30))
_WITHOUT_LIMITS: dict[str, object] = {
    "max_change": None,
    "max_step": None,
    "max_slope": {},
    "monotonic": {},
    "locked": (),
}


@dataclass(frozen=True, eq=False)
class Procedure:
    """Fits one response.

    Attributes:
        relative: Minimise the errors as shares of the response.
    """

    training: Training
    sample: Sample
    structure: Structure
    relative: bool

    def fit(self, *, robust: bool) -> Candidate:
        """The tables as they are written, with their errors."""
        settings = list(self.structure.tables.values())
        within = rows_within(self.training, self.sample, self.structure)
        spikes = self._spikes(within) if robust else np.zeros_like(within)
        used = within & ~spikes
        # Where one table is corrected, a cell that its limits hold back must not make its neighbours wrong.
        # So the table is fitted without them, and then moved as little as they demand.
        solver = self._without_limits() if self.structure.corrects_one_table else self
        solution = solver._solve(used)
        ambiguity = solver._ambiguity(solution, used)

        # Tables that are not determined have an arbitrary scale, beside which `start` means nothing.
        written = self._with_storable_values(solution.lookups)
        if not ambiguity:
            written = without_extrapolation(written, settings, solution.fitting.x)
        errors = standard_errors(solution, _related_rows(self.sample.select(used)))
        tables = tuple(
            replace(
                table,
                ambiguity=ambiguity,
                has_start=own.start is not None,
                beyond=int((~within).sum()),
                spikes=int(spikes.sum()),
                smoothness=solution.smoothness if own.smoothness is None else own.smoothness,
                standard_errors=np.where(
                    table.visited & Rules.of(table, own).fitted.reshape(error.shape), error, np.nan
                ),
            )
            for table, own, error in zip(written.tables, settings, errors, strict=True)
        )
        target = self._transform.forward(self.sample.y)
        written = replace(written, tables=tables)
        fit = fit_with_errors(solution, written, self.sample.x, target, used=used, spikes=spikes)
        return Candidate(self.sample, self._transform, fit, discounted=tuple(np.flatnonzero(spikes).tolist()))

    @property
    def _transform(self) -> Transform:
        return Transform.fit("none", self.sample.y)

    def _first_fit(self, rows: Sample, weights: Floats) -> Fitting:
        """As `_in_stages`. If that leaves rows beyond a fixed table's ends, the better of two fits."""
        settings = list(self.structure.tables.values())
        lookups = first_lookups(self.training, self.sample, self.structure, self._transform)
        if self.relative:
            lookups = replace(lookups, typical_size=typical_size(self.sample))
        target = self._transform.forward(rows.y)
        problem = Fitting(x=rows.x, target=target, settings=settings, start=lookups, weights=weights)
        fits = [_in_stages(problem)]
        known = [table for table, own in zip(lookups.tables, settings, strict=True) if own.fixed]
        if any(fits[0].start.share_beyond(table, problem.fitted_labels, rows.x) for table in known):
            with suppress(InputError):  # the formula may have no value beyond a table's ends
                fits.append(_from_sloping_ends(problem))
        return min(fits, key=lambda fit: np.sum(fit.residuals(fit.start) ** 2))

    def _solve(self, used: Flags) -> Solution:
        """The fit to these rows, at the smoothness that cross-validation chooses."""
        rows = self.sample.select(used)
        weights = np.ones(len(rows.y))
        if self.relative:
            weights = typical_size(self.sample) / np.abs(rows.y)
        fitting = self._first_fit(rows, weights)
        lookups = fitting.start
        folds = random_folds(_related_rows(rows), _FOLDS)
        if any(table.place_breakpoints for table in fitting.settings):
            # The breakpoints must do the work: under a stiff penalty they would hardly matter.
            lookups = fitting.place_breakpoints(lookups, min(fitting.best_smoothness(lookups, folds), 1e-2))
        smoothness = fitting.best_smoothness(lookups, folds)
        lookups, _ = fitting.solve(lookups, smoothness)
        if self.relative:
            for _ in range(_REWEIGHTINGS):
                fitting = replace(fitting, weights=relative_weights(fitting, lookups))
                lookups, _ = fitting.solve(lookups, smoothness)
        lookups = with_hits(fitting.tidied(lookups), fitting.x)
        return Solution(fitting=fitting, lookups=lookups, smoothness=smoothness)

    def _without_limits(self) -> "Procedure":
        """Where several tables are fitted, ranges and pins stay: they may be what determines the tables."""
        changes = dict(_WITHOUT_LIMITS)
        bases = self.structure.bases
        if len(self.structure.fitted) == 1:
            changes |= {"range": None, "pinned": ()}
            bases = {label: replace(entry, storable=None) for label, entry in bases.items()}
        tables = {label: table.model_copy(update=changes) for label, table in self.structure.tables.items()}
        return replace(self, structure=replace(self.structure, tables=tables, bases=bases))

    def _with_storable_values(self, lookups: Lookups) -> Lookups:
        storable = {label: entry.storable for label, entry in self.structure.bases.items()}
        tables = tuple(replace(table, storable=storable.get(table.label)) for table in lookups.tables)
        return replace(lookups, tables=tables)

    def _spikes(self, within: Flags) -> Flags:
        """Judged by tables without their limits: a row that a limit keeps a table from is no spike."""
        unlimited = self._without_limits()
        rows = self.sample.select(within)
        fitting = unlimited._first_fit(rows, np.ones(len(rows.y)))
        spikes = np.zeros_like(within)
        spikes[within] = find_spikes(fitting, fitting.start, random_folds(_related_rows(rows), _FOLDS))
        return spikes

    def _ambiguity(self, solution: Solution, used: Flags) -> str:
        """If the data do not determine the tables: why, and what to pin."""
        analysis = Identifiability.of(solution.fitting, solution.lookups)
        undetermined = analysis.undetermined()
        if not undetermined:
            return ""
        # The fit can slide the rows off a curve's listed breakpoints, and the advice needs its whole shape.
        following = _following_the_rows(self.structure, analysis)
        if following.tables != self.structure.tables:
            with suppress(InputError):  # the formula may have no value without the curve's start
                again = replace(self, structure=following)._solve(used)
                analysis = Identifiability.of(again.fitting, again.lookups)
        return pinning_advice(analysis, undetermined)


def _in_stages(fitting: Fitting, stages: Sequence[tuple[float, int]] = _FIRST_STAGES) -> Fitting:
    """The problem with its solution as the start: from a high smoothness to a low one.

    The breakpoints follow the rows. A single table has no local optima, and takes only the last stage.
    """
    for smoothness, steps in stages if len(fitting.settings) > 1 else stages[-1:]:
        lookups, _ = fitting.solve(fitting.start, smoothness, steps)
        fitting = replace(fitting, start=spread_over_use(lookups, fitting.settings, fitting.x))
    return fitting


def _from_sloping_ends(fitting: Fitting) -> Fitting:
    """As `_in_stages`, but at first the fixed tables continue their slopes beyond their ends.

    A table is level there. So in E(spark - M(speed)), a row that a poor start of M puts beyond the ends of E
    has no derivative by M, and would never be drawn back.
    """
    known = {at: table for at, table in enumerate(fitting.start.tables) if fitting.settings[at].fixed}
    lookups = fitting.start
    for at, table in known.items():
        longer = with_sloping_ends(table, lookups.moving_axes(table, fitting.fitted_labels))
        lookups = lookups.with_table(at, longer)
    lookups = _in_stages(replace(fitting, start=lookups)).start
    for at, table in known.items():
        lookups = lookups.with_table(at, table)
    return _in_stages(replace(fitting, start=lookups), _FIRST_STAGES[-1:])


def _following_the_rows(structure: Structure, analysis: Identifiability) -> Structure:
    """The same, but a new curve whose axis another table moves has its breakpoints spread over the rows."""
    following = dict(structure.tables)
    for table in analysis.lookups.tables:
        own = structure.tables[table.label]
        if table.values.ndim == 1 and table.base is None and not own.fixed and analysis.moving_axes(table):
            count = max(table.values.size, _SHAPE_BREAKPOINTS)
            free = {"x": count, "start": None, "range": None, "pinned": (), "locked": (), "max_change": None}
            following[table.label] = own.model_copy(update=free)
    return replace(structure, tables=following)


def _related_rows(sample: Sample) -> Integers:
    """A code for each group or, in a log, each stretch: a sample is too like the next to test anything."""
    codes = sample.group_codes()
    jumps = np.linalg.norm(np.diff(sample.x, axis=0), axis=1)
    moves_slowly = np.median(jumps) < 0.2 * np.linalg.norm(sample.x.std(axis=0))
    is_log = not sample.groups and len(codes) > 10 * _STRETCHES and moves_slowly
    if is_log:
        codes = codes * _STRETCHES // len(codes)
    return codes
