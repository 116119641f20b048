"""The default model: for each response, the kinds and the transform with the least held-out error."""

from math import comb
from typing import Any, Literal

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.models.base.candidate import Candidate, best
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Kind
from kennfeld.models.gmdh.recipe import GMDH
from kennfeld.models.gp.likelihood import tuning_rows
from kennfeld.models.gp.onset import with_onset
from kennfeld.models.gp.recipe import GaussianProcess
from kennfeld.models.networks.mlp import MLP
from kennfeld.models.polynomial import Polynomial
from kennfeld.models.rbf import RBF
from kennfeld.models.recipe import Recipe
from kennfeld.models.selection.blend import blend

_MOST_CANDIDATE_TERMS = 300
_IN_THE_RUNNING = 1.05  # beyond this, even with flattered errors, a candidate is not worth cross-checking

# Each Gaussian process starts from the tuning of the one before it.
_SMOOTH: tuple[dict[str, Any], ...] = (
    {"kernel": "squared-exponential"},
    {"kernel": "squared-exponential", "warp": True, "varying_noise": True},
)
_ROUGH: tuple[dict[str, Any], ...] = (
    {"kernel": "matern32", "warp": True},
    {"rough": "matern32", "warp": True},
    {"rough": "matern32", "warp": True, "varying_noise": True},
    {"rough": "matern12", "warp": True, "varying_noise": True},
)


class Auto(Recipe):
    """Picks among, and averages, the other kinds of model and the output transforms.

    Candidates are compared by their closed-form leave-one-out (or leave-one-group-out) error in
    the response's own units. Validation repeats the whole choice in every fold, so the scores do
    not flatter the winner.
    """

    kind: Literal["auto"] = "auto"
    transform: Kind | Literal["auto"] | dict[str, Kind | Literal["auto"]] = "auto"
    robust: bool = True

    def check(self, training: Training) -> None:
        super().check(training)
        GaussianProcess().check(training)

    def _fit_sample(self, sample: Sample) -> Candidate:
        return with_onset(super()._fit_sample(sample))

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        return GaussianProcess(seed=self.seed).fit_target(sample, target, like)

    def _refine(self, first: Candidate) -> Candidate:
        sample, transform = first.sample, first.transform
        if len(rows := tuning_rows(sample.x, self.seed)) == len(sample.y):
            contest = list(self._contest(first))
            return best([*contest, blend(contest)])
        # Of many rows a part holds the contest, and only its finalists are fitted to them all.
        part = sample.select(np.isin(np.arange(len(sample.y)), rows))
        start = Candidate(part, transform, self.fit_target(part, transform.forward(part.y), first.fit))
        recipes = self._contest(start)
        # A part can mislead: fine detail may pay only among all rows, or overfit only there.
        families: dict[tuple[type, bool], list[Candidate]] = {}
        for candidate, recipe in recipes.items():
            families.setdefault((type(recipe), bool(getattr(recipe, "rough", None))), []).append(candidate)
        finalists = [best(family) for (kind, _), family in families.items() if kind is not Auto]
        if len(sample.y) > GaussianProcess().exact_rows:
            finalists = [best(finalists)]
        fits = [recipes[finalist].fit_target(sample, first.target, finalist.fit) for finalist in finalists]
        contest = [first, *(Candidate(sample, transform, fit) for fit in fits)]
        return best([*contest, blend(contest)])

    def _contest(self, first: Candidate) -> dict[Candidate, Recipe]:
        sample, inputs = first.sample, first.sample.x.shape[1]
        degree = max(d for d in (1, 2, 3, 4) if d == 1 or comb(inputs + d, d) <= _MOST_CANDIDATE_TERMS)
        ladders: list[list[Recipe]] = [
            [GaussianProcess(seed=self.seed, **form) for form in _SMOOTH],
            [GaussianProcess(seed=self.seed, **form) for form in _ROUGH],
            [Polynomial(degree=degree)],
            [RBF(seed=self.seed)],
            [GMDH(seed=self.seed, layers=3)],
            [MLP(seed=self.seed, hidden=(int(np.clip(len(sample.y) // (4 * inputs), 2, 12)),), epochs=50)],
        ]
        entries: dict[Candidate, Recipe] = {first: self}
        for ladder in ladders:
            fit = first.fit
            for recipe in ladder:
                fit = recipe.fit_target(sample, first.target, fit)
                candidate = Candidate(sample, first.transform, fit)
                if not recipe.picks_terms:
                    entries[candidate] = recipe
                elif candidate.error < _IN_THE_RUNNING * min(other.error for other in entries):
                    entries[recipe._refine(candidate)] = recipe
        return entries
