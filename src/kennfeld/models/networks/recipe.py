"""What the recipes of networks share: all responses are outputs of one network."""

from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.errors import located
from kennfeld.core.progress import Progress, silent
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.cross_check import cross_checked
from kennfeld.models.base.groups import share_of_groups
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Transform
from kennfeld.models.gp.likelihood import tuning_rows
from kennfeld.models.gp.recipe import GaussianProcess
from kennfeld.models.networks.objective import Rows
from kennfeld.models.networks.trainer import Trainer
from kennfeld.models.recipe import Recipe, constant

# Up to so many rows, the training is repeated in folds to check sigma. That takes five times as long.
SMALL_TABLE_ROWS = 500


class PerceptronRecipe(Recipe):
    """The settings of training.

    Attributes:
        trainer: "lm" stops early on validation rows. "bayes" regularises by the evidence instead.
        validation_share: The share of the rows, by whole groups, that is held out to stop the training or
            steer the search.
        patience: "lm" stops after so many epochs without a lower validation error.
        robust: Always false: the outputs share one network, so no row is discounted for one of them.
    """

    trainer: Trainer = "bayes"
    validation_share: float = Field(default=0.12, ge=0, le=0.5)
    patience: PositiveInt = 20
    robust: Literal[False] = False

    def _fit_rows(self, rows: Rows, groups: Integers, workers: int | None, progress: Progress) -> list[Fit]:
        """One fit for each output. `groups` has a code for each row."""
        raise NotImplementedError

    def _refit_rows(self, like: Fit, rows: Rows, groups: Integers, workers: int | None) -> list[Fit]:
        """The networks of the fit `like`, trained anew on these rows."""
        return self._fit_rows(rows, groups, workers, silent)

    def _validation_rows(self, rows: Rows, groups: Integers) -> Flags:
        """The validation rows. They never take an output's last values."""
        held = share_of_groups(groups, self.validation_share, self.seed)
        known = ~np.isnan(rows.y)
        is_scarce = known[~held].sum(axis=0) < 2
        return held & ~known[:, is_scarce].any(axis=1)

    def _fit_all(self, training: Training, workers: int | None, progress: Progress) -> list[Candidate]:
        samples = training.samples()
        varying = [at for at, sample in enumerate(samples) if np.ptp(sample.y)]
        fitted = {}
        if varying:
            transforms = {at: self._transform(samples[at]) for at in varying}
            targets = np.column_stack([transforms[at].forward(training.y[:, at]) for at in varying])
            rows = Rows(training.coded, targets)
            groups = training.group_codes()
            fits = self._fit_rows(rows, groups, workers, progress)
            candidates = [
                Candidate(samples[at], transforms[at], fit) for at, fit in zip(varying, fits, strict=True)
            ]
            # "lm" checks its sigma on the rows that it holds out for stopping.
            if self.trainer == "bayes" and len(rows) <= SMALL_TABLE_ROWS:
                candidates = self._cross_checked(candidates, rows, groups, workers)
            fitted = dict(zip(varying, candidates, strict=True))
        return [fitted.get(at) or constant(sample) for at, sample in enumerate(samples)]

    def _cross_checked(
        self, fitted: list[Candidate], rows: Rows, groups: Integers, workers: int | None
    ) -> list[Candidate]:
        """Each output with the errors of networks that were trained without each fold in turn.

        Outputs that were measured in the same rows have the same folds, and share those networks.
        """
        refits: dict[bytes, list[Fit]] = {}

        def refit(output: int, part: Sample, _: Floats) -> Fit:
            kept = np.ones(len(rows), dtype=bool)
            kept[~np.isnan(rows.y[:, output])] = _is_in(fitted[output].sample, part)
            # Another output may have no values but those of this fold.
            measured = np.flatnonzero(rows[kept].counts() >= 2)
            if kept.tobytes() not in refits:
                remaining = Rows(rows.x[kept], rows.y[kept][:, measured])
                refits[kept.tobytes()] = self._refit_rows(fitted[0].fit, remaining, groups[kept], workers)
            return refits[kept.tobytes()][measured.tolist().index(output)]

        return [cross_checked(candidate, partial(refit, output)) for output, candidate in enumerate(fitted)]

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        rows = Rows(sample.x, target[:, None])
        return self._fit_rows(rows, sample.group_codes(), workers=1, progress=silent)[0]

    def _transform(self, sample: Sample) -> Transform:
        """The one that was asked for; for "auto", the one that suits a Gaussian process."""
        with located(f'"{sample.channel.name}"'):
            kind = self._transform_kind(sample)
            if kind == "auto":
                part = sample.select(np.isin(np.arange(len(sample.y)), tuning_rows(sample.x, self.seed)))
                kind = GaussianProcess(transform="auto", seed=self.seed)._first_fit(part).transform.kind
            return Transform.fit(kind, sample.y)


def _is_in(sample: Sample, part: Sample) -> Flags:
    """For each row of `sample`, is it also a row of `part`?"""
    present = {row.tobytes() for row in np.column_stack([part.x, part.y])}
    return np.array([row.tobytes() in present for row in np.column_stack([sample.x, sample.y])])
