"""Gaussian process regression with one length scale for each input and fitted noise."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.models.base.kernels import Kernel
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.gp.likelihood import CLUSTER_ROWS, MAX_TUNING_ROWS, ParameterLayout, tune
from kennfeld.models.gp.posterior import Kriging, exact_fit, sparse_fit
from kennfeld.models.gp.prior.recipe import RecipeWithPrior

MAX_ROWS = 250_000
_MIN_CLUSTER_ROWS = 240
_CLUSTER_ROWS_PER_INPUT = 60
_MAX_WORTH_OF_SWEEPS = 0.8  # independent rows for each row
_MAX_INDUCING_POINTS = 1500
_MAX_DRAFT_INDUCING_POINTS = 400
_DITHER = 3e-3  # of the response's standard deviation


class GaussianProcess(RecipeWithPrior):
    """A Gaussian process, tuned by marginal likelihood.

    Attributes:
        kernel: "matern52" suits most responses; "squared-exponential" is smoother, "matern32" rougher.
        rough: A second kernel, for detail on a shorter scale.
        warp: Fit a scale for each input between linear and logarithmic.
        varying_noise: Let the logarithm of the noise vary linearly with the inputs.
        exact_rows: Beyond this many rows, up to 1,500 inducing points stand for them all.

    Example:
        >>> data = {"x": [0, 1, 2, 3, 4, 5, 6], "y": [0, 1, 4, 9, 16, 25, 36]}
        >>> model = GaussianProcess().fit(data, inputs=["x"], outputs=["y"])
        >>> round(float(model.predict({"x": [2.5]})["y"][0]))
        6
    """

    weighs_rows: ClassVar[bool] = True

    kind: Literal["gp"] = "gp"
    kernel: Kernel = "matern52"
    rough: Kernel | None = None
    warp: bool = False
    varying_noise: bool = False
    exact_rows: int = Field(default=10_000, ge=0, le=30_000)

    def check(self, training: Training) -> None:
        super().check(training)
        if len(training.x) > MAX_ROWS:
            raise InputError(
                f"{len(training.x):,} rows are more than the {MAX_ROWS:,} that a Gaussian process takes",
                remedy='average the repeats or use kind = "polynomial"',
            )

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        return self._fit(
            sample,
            target,
            like,
            cluster_rows=_cluster_rows(sample, CLUSTER_ROWS),
            exact_rows=self.exact_rows,
            max_points=_MAX_INDUCING_POINTS,
        )

    def draft(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        """A quick `fit_target`, to compare with others and to start from. Its held-out errors are exact."""
        return self._fit(
            sample,
            target,
            like,
            cluster_rows=draft_cluster_rows(sample),
            exact_rows=MAX_TUNING_ROWS,
            max_points=_MAX_DRAFT_INDUCING_POINTS,
        )

    def _fit(
        self,
        sample: Sample,
        target: Floats,
        like: Fit | None,
        *,
        cluster_rows: int,
        exact_rows: int,
        max_points: int,
    ) -> Fit:
        kernels = (self.kernel, self.rough) if self.rough else (self.kernel,)
        layout = ParameterLayout(
            inputs=sample.x.shape[1],
            kernels=kernels,
            warped=self.warp,
            varying_noise=self.varying_noise,
            grouped=bool(sample.groups),
        )
        groups = sample.group_codes() if sample.groups else None
        target = _dithered(target, sample.groups, self.seed)
        start = None
        if like is not None and isinstance(like.regressor, Kriging):
            start = like.regressor.covariance
        covariance = tune(
            layout, sample.x, target, groups, self.seed, start, sample.known_variances, cluster_rows
        )
        if len(target) <= exact_rows:
            return exact_fit(covariance, sample, target, choices=layout.size)
        return sparse_fit(covariance, sample, target, choices=layout.size, max_points=max_points)


def draft_cluster_rows(sample: Sample) -> int:
    """The most rows that a draft tunes together. More inputs need more to show their interactions."""
    wanted = _CLUSTER_ROWS_PER_INPUT * sample.x.shape[1]
    return _cluster_rows(sample, int(np.clip(wanted, _MIN_CLUSTER_ROWS, CLUSTER_ROWS)))


def _cluster_rows(sample: Sample, if_scattered: int) -> int:
    """Sweeps are tuned all together: they lie at few places, and clusters would each hold too few."""
    if sample.independent_rows < _MAX_WORTH_OF_SWEEPS * len(sample.y):
        return MAX_TUNING_ROWS
    return if_scattered


def _dithered(target: Floats, groups: list[Integers], seed: int) -> Floats:
    """The target, with a little noise added if it is all but constant within each group.

    Such a response, as a set point that the sweep holds, has a likelihood without a maximum: it grows
    as the noise shrinks, and drags the signal variance down with it. The added noise sums to zero over
    each group, so it moves no prediction.
    """
    if not groups or np.mean([target[rows].var() for rows in groups]) > _DITHER**2 / 4:
        return target
    random = np.random.default_rng(seed)
    dithered = target.copy()
    for rows in groups:
        noise = random.normal(0, _DITHER, len(rows))
        dithered[rows] += noise - noise.mean()
    return dithered
