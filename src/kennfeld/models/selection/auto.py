"""The default model: for each response, the kinds and the transform with the least held-out error."""

from math import comb
from typing import Any, ClassVar, Literal

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.models.base.blend import blend
from kennfeld.models.base.candidate import Candidate, best
from kennfeld.models.base.outliers import suspects_gross_errors
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Kind
from kennfeld.models.gmdh.recipe import GMDH
from kennfeld.models.gp.likelihood import tuning_rows
from kennfeld.models.gp.onset import with_onset
from kennfeld.models.gp.posterior import Kriging
from kennfeld.models.gp.prior.onset import with_earlier_onset
from kennfeld.models.gp.prior.recipe import RecipeWithPrior
from kennfeld.models.gp.recipe import GaussianProcess, draft_cluster_rows
from kennfeld.models.networks.mlp import MLP
from kennfeld.models.polynomial import Polynomial
from kennfeld.models.recipe import Recipe
from kennfeld.models.selection.gaps import with_gaps

_MAX_POLYNOMIAL_DEGREE = 4
_MAX_POLYNOMIAL_TERMS = 300
# A candidate whose optimistic error exceeds the best by this factor is not worth cross-checking.
_MAX_ERROR_RATIO = 1.05
# A rough kernel must bring the first fit's error down to these ratios: for the roughest kernel to be tried,
# and for the smoothest to be left out.
_MAX_ROUGH_RATIO = 0.9
_MAX_FINE_DETAIL_RATIO = 0.98
_FINE_SCALE = 0.1  # in coded inputs, whose ranges are 2
# A network that is this far behind after a short training does not catch up, unless the response has an edge.
_TRIAL_EPOCHS = 15
_MAX_TRIAL_RATIO = 1.15
# The worst twentieth of the rows has 28% of the squared errors of Gaussian noise, and more at an edge.
_EDGE_ERROR_SHARE = 0.6
# With fewer rows every rough kernel is tried. Else the smoothest wins too often, with too small a sigma.
_SMALL_TABLE_ROWS = 200


class Auto(RecipeWithPrior):
    """Picks among, and averages, the other kinds of model and the output transforms.

    Candidates are compared by their closed-form leave-one-out (or leave-one-group-out) error in
    the response's own units. Validation repeats the whole choice in every fold, so the scores are
    not biased by it.

    Example:
        >>> data = {"x": [0, 1, 2, 3, 4, 5, 6], "y": [1, 3, 5, 7, 9, 11, 13]}
        >>> model = Auto().fit(data, inputs=["x"], outputs=["y"])
        >>> round(float(model.predict({"x": [2.5]})["y"][0]), 1)
        6.0
    """

    weighs_rows: ClassVar[bool] = True

    kind: Literal["auto"] = "auto"
    transform: Kind | Literal["auto"] | dict[str, Kind | Literal["auto"]] = "auto"
    robust: bool = True

    def check(self, training: Training) -> None:
        super().check(training)
        GaussianProcess().check(training)

    def _fit_sample(self, sample: Sample) -> Candidate:
        return with_earlier_onset(with_onset(super()._fit_sample(sample)))

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        return GaussianProcess(seed=self.seed).draft(sample, target, like)

    def _first_fit(self, sample: Sample) -> Candidate:
        first = super()._first_fit(sample)
        # A draft's few inducing points miss a narrow peak, whose rows then all look like gross errors.
        if self.robust and _has_inducing_points(first.fit) and suspects_gross_errors(first):
            return _refit(GaussianProcess(seed=self.seed), first, like=first.fit)
        return first

    def _refine_without_prior(self, first: Candidate) -> Candidate:
        rows = tuning_rows(first.sample.x, self.seed)
        if len(rows) == len(first.sample.y):
            candidates = self._compare_on_all_rows(first)
        else:
            candidates = self._compare_on_subset(first, rows)
        chosen = best([*candidates, blend(candidates)])
        return with_gaps(chosen, candidates)

    def _compare_on_all_rows(self, first: Candidate) -> list[Candidate]:
        """A fit of each kind. Of the drafts, only the leader is tuned precisely."""
        processes = self._fit_processes(first)
        candidates = list(processes)
        if len(first.sample.y) > draft_cluster_rows(first.sample):
            leader = best([each for each, recipe in processes.items() if not _is_tuned_at_once(recipe)])
            candidates[candidates.index(leader)] = _refit(processes[leader], first, like=leader.fit)
        return [*candidates, *self._fit_other_kinds(first, rivals=candidates)]

    def _compare_on_subset(self, first: Candidate, rows: Integers) -> list[Candidate]:
        """Compare the kinds on some of many rows, and fit only the best to all of them."""
        sample = first.sample
        subset = sample.select(np.isin(np.arange(len(sample.y)), rows))
        subset_fit = self.fit_target(subset, first.target[rows], first.fit)
        subset_first = Candidate(subset, first.transform, subset_fit)
        processes = self._fit_processes(subset_first)
        others = self._fit_other_kinds(subset_first, rivals=list(processes))

        # A subset can mislead: fine detail may pay only among all rows, or overfit only there.
        finalists = _best_of_each_family(processes)
        if len(sample.y) > GaussianProcess().exact_rows:
            finalists = [best(finalists)]
        recipes: dict[Candidate, Recipe] = {**processes, **others}
        return [_refit(recipes[each], first, like=each.fit) for each in [*finalists, *others]]

    def _fit_processes(self, first: Candidate) -> dict[Candidate, GaussianProcess]:
        """`first` and other Gaussian processes on the same target, each with its recipe.

        Each starts from a simpler one, and is not tried where that one has shown it to be hopeless.
        """
        recipes = {first: GaussianProcess(seed=self.seed)}

        def add(start: Candidate, **settings: Any) -> Candidate:
            recipe = GaussianProcess(seed=self.seed, **settings)
            fit_or_draft = recipe.fit_target if _is_tuned_at_once(recipe) else recipe.draft
            fit = fit_or_draft(first.sample, first.target, start.fit)
            candidate = Candidate(first.sample, first.transform, fit)
            # The offsets describe such a drift, and leave the optimisers a smaller sigma.
            if not (first.sample.groups and _has_drifting_part(fit)):
                recipes[candidate] = recipe
            return candidate

        is_small = len(first.sample.y) < _SMALL_TABLE_ROWS
        start = first
        # With groups, a second kernel may be refused as drift, so one must be able to be rough.
        if is_small or first.sample.groups:
            start = add(first, kernel="matern32", warp=True)
        rough = add(start, rough="matern32", warp=True)
        varying = add(rough, rough="matern32", warp=True, varying_noise=True)
        if is_small or varying.error < _MAX_ROUGH_RATIO * first.error:
            add(varying, rough="matern12", warp=True, varying_noise=True)
        if rough not in recipes or not _gains_by_fine_detail(rough, first):
            smooth = add(first, kernel="squared-exponential")
            add(smooth, kernel="squared-exponential", warp=True, varying_noise=True)
        return recipes

    def _fit_other_kinds(self, first: Candidate, rivals: list[Candidate]) -> dict[Candidate, Recipe]:
        """Those that come near the best of the `rivals`, each with its recipe."""
        least_error = min(rival.error for rival in rivals)
        recipes = {}
        for recipe in self._other_kinds(first.sample):
            if isinstance(recipe, MLP) and not _misses_an_edge(best(rivals)):
                trial = _refit(recipe.model_copy(update={"epochs": _TRIAL_EPOCHS}), first)
                if trial.error > _MAX_TRIAL_RATIO * least_error:
                    continue
            candidate = _refit(recipe, first)
            if candidate.error < _MAX_ERROR_RATIO * least_error:
                checked = recipe._refine(candidate)
                recipes[checked] = recipe
                least_error = min(least_error, checked.error)
        return recipes

    def _other_kinds(self, sample: Sample) -> list[Recipe]:
        if sample.groups:  # the other kinds have no offsets, and would take a group's error for the engine
            return []
        rows, inputs = sample.x.shape
        degree = _MAX_POLYNOMIAL_DEGREE
        while degree > 1 and comb(inputs + degree, degree) > _MAX_POLYNOMIAL_TERMS:
            degree -= 1
        if sample.standard_errors is not None:  # the other kinds weight all rows alike
            return [Polynomial(degree=degree)]
        units = int(np.clip(rows // (4 * inputs), 2, 12))
        return [
            Polynomial(degree=degree),
            GMDH(seed=self.seed, layers=3),
            MLP(seed=self.seed, hidden=(units,), epochs=50),
        ]


def _is_tuned_at_once(recipe: GaussianProcess) -> bool:
    """The warped smoothest kernel has no draft: it gains most from distant rows, and would be underrated."""
    return recipe.kernel == "squared-exponential" and recipe.warp


def _best_of_each_family(processes: dict[Candidate, GaussianProcess]) -> list[Candidate]:
    """The best process with one kernel, and the best with a rough one beside it."""
    smooth = [draft for draft, recipe in processes.items() if recipe.rough is None]
    rough = [draft for draft, recipe in processes.items() if recipe.rough is not None]
    return [best(family) for family in (smooth, rough) if family]


def _refit(recipe: Recipe, first: Candidate, like: Fit | None = None) -> Candidate:
    """The recipe's fit to the rows and the target of `first`."""
    return Candidate(first.sample, first.transform, recipe.fit_target(first.sample, first.target, like))


def _gains_by_fine_detail(rough: Candidate, first: Candidate) -> bool:
    """Does the rough kernel pay, and on so short a scale that no smoother kernel could follow?"""
    process = rough.fit.regressor
    assert isinstance(process, Kriging)
    is_fine = process.covariance.scales[1].min() < _FINE_SCALE
    return bool(is_fine and rough.error < _MAX_FINE_DETAIL_RATIO * first.error)


def _misses_an_edge(candidate: Candidate) -> bool:
    """Do a few rows have most of the error? A network can follow such an edge, but is slow to find it."""
    squares = np.sort(candidate.left_out**2)[::-1]
    worst = squares[: len(squares) // 20]
    return bool(worst.sum() > _EDGE_ERROR_SHARE * squares.sum())


def _has_inducing_points(fit: Fit) -> bool:
    return isinstance(fit.regressor, Kriging) and fit.regressor.sparse_whitening is not None


def _has_drifting_part(fit: Fit) -> bool:
    """Is this a Gaussian process whose rough kernel only follows a drift of the bench?"""
    process = fit.regressor
    return isinstance(process, Kriging) and process.drift_free_kernels < process.mean_kernels
