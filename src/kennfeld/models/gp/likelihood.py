"""Tuning a Gaussian process by its marginal likelihood.

With R the matrix of a `Covariance`, the signal variance has the closed form y' inv(R) y / n and
is not searched for. Steps are Newton steps on the average-information matrix (Gilmour, Thompson
and Cullis, Biometrics 51, 1995), which costs only matrix-vector products once inv(R) is known
and converges in a fraction of the iterations that L-BFGS takes.

On very smooth data the likelihood rises without end as the length scales and the signal variance grow
together. R then becomes nearly singular, and the weights inv(R) y cancel so far that rounding shows in
the prediction. The sum of their sizes is therefore bounded, by a lower bound on the noise's share.
"""

from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.models.gp.covariance import Covariance, warp
from kennfeld.models.gp.kernels import Kernel, correlation, squared_distances
from kennfeld.solvers import cholesky

_BLOCK = 64
_PILOT_ROWS = 200  # a first tuning on this many rows saves most of the steps on all of them
_MOST_ROWS = 2000  # more rows than this hardly move the parameters
_CLUSTER = 8

# For each kind of parameter its bounds, then the mean and standard deviation of a weak prior.
_LOG_LENGTH = (np.log(0.01), np.log(1e3), np.log(3.0), 4.0)
_LOG_ROUGH_LENGTH = (np.log(0.002), np.log(1e3), np.log(0.5), 1.5)
_LOG_SHARE = (np.log(1e-9), np.log(10), np.log(1e-2), 4.0)
_LOG_NOISE = (np.log(1e-10), np.log(1e2), np.log(1e-3), 8.0)
_LOG_OFFSET = (np.log(1e-12), np.log(1e2), np.log(1e-3), 8.0)
_BEND = (-8.0, 8.0, 0.0, 1.5)
_NOISE_SLOPE = (-3.0, 3.0, 0.0, 1.0)

# Rounding errs by about 1e-16 times this sum, which leaves a standardised prediction nine digits.
MAX_WEIGHT_SUM = 4e6

_LONGEST_STEP = 1.5
_NEGLIGIBLE_GAIN = 0.015  # in nats, for each parameter
_MOST_STEPS = 60


@dataclass(frozen=True)
class Form:
    """Which parts a covariance has, and how they lie in a vector of parameters."""

    inputs: int
    kernels: tuple[Kernel, ...]
    warped: bool
    varying_noise: bool
    grouped: bool = False

    @property
    def noise_position(self) -> int:
        """Where the logarithm of the noise's share lies in the vector."""
        return -1 - self.varying_noise * self.inputs

    def _layout(self) -> list[tuple[tuple[float, ...], int]]:
        rough = len(self.kernels) - 1
        return [
            (_LOG_LENGTH, self.inputs),
            (_LOG_ROUGH_LENGTH, rough * self.inputs),
            (_LOG_SHARE, rough),
            (_BEND, self.warped * self.inputs),
            (_LOG_OFFSET, int(self.grouped)),
            (_LOG_NOISE, 1),
            (_NOISE_SLOPE, self.varying_noise * self.inputs),
        ]

    def priors(self) -> Floats:
        """Rows: lower bounds, upper bounds, means and standard deviations."""
        return np.array([prior for prior, count in self._layout() for _ in range(count)]).T

    def covariance(self, parameters: Floats) -> Covariance:
        ends = np.cumsum([count for _, count in self._layout()])[:-1]
        lengths, rough, shares, bends, offset, noise, slopes = np.split(parameters, ends)
        return Covariance(
            self.kernels,
            np.exp(np.r_[lengths, rough]).reshape(-1, self.inputs),
            np.exp(np.r_[0, shares]),
            bends if self.warped else None,
            float(np.exp(noise[0])),
            slopes if self.varying_noise else np.zeros(self.inputs),
            float(np.exp(offset[0])) if self.grouped else 0.0,
        )

    def parameters(self, like: Covariance) -> Floats:
        """A start near another covariance. A new rough kernel takes over half of its noise."""
        scales, shares, noise = list(like.scales), list(like.shares), like.noise_share
        if len(self.kernels) > len(scales):
            scales, shares, noise = [1.5 * scales[0], scales[0] / 8], [1, noise / 2 + 1e-7], noise / 2
        count = len(self.kernels)
        bends = np.zeros(self.inputs) if like.bends is None else like.bends
        start = np.r_[
            np.log(np.ravel(scales[:count])),
            np.log(shares[1:count]),
            bends if self.warped else [],
            [np.log(like.offset_share or noise)] if self.grouped else [],
            np.log(noise),
            like.noise_slopes if self.varying_noise else [],
        ]
        return np.asarray(np.clip(start, *self.priors()[:2]))


def tune(
    form: Form, x: Floats, y: Floats, groups: Integers | None, seed: int, like: Covariance | None = None
) -> Covariance:
    """The most probable covariance for coded inputs `x`, a standardised `y` and a group code for each row."""

    def likelihood(form: Form, rows: Integers) -> _Likelihood:
        return _Likelihood(form, x[rows], y[rows], None if groups is None else groups[rows])

    if like is None:
        plain = replace(form, kernels=form.kernels[:1], warped=False, varying_noise=False)
        order = np.random.default_rng(seed).permutation(len(y))
        few = order[:_PILOT_ROWS] if len(y) > 2 * _PILOT_ROWS else order
        pilot = likelihood(plain, few)
        lengths = np.sqrt(form.inputs) * np.array([0.1, 0.4, 1.5])
        errors = 2 if form.grouped else 1  # the offset starts as large as the noise
        guesses = [
            np.log([length] * form.inputs + [share] * errors) for length in lengths for share in (1e-3, 0.1)
        ]
        like = plain.covariance(pilot.minimise(min(guesses, key=pilot.cost)))
        if form == plain and len(few) == len(y):
            return like
    return form.covariance(likelihood(form, tuning_rows(x, seed)).minimise(form.parameters(like)))


def tuning_rows(x: Floats, seed: int) -> Integers:
    """All rows or, of many, random ones and some clusters: a thin sample would miss the short scales."""
    if len(x) <= _MOST_ROWS:
        return np.arange(len(x))
    from scipy.spatial import KDTree

    order = np.random.default_rng(seed).permutation(len(x))
    near = KDTree(x).query(x[order[: _MOST_ROWS // 2 // _CLUSTER]], k=_CLUSTER)[1]
    return np.union1d(near, order[-_MOST_ROWS // 2 :])


def fill(
    covariance: Covariance, x: Floats, groups: Integers | None, matrix: Floats, parts: Floats | None = None
) -> None:
    """Write R into a lower triangle whose upper one stays zero.

    `groups` has a code for each row. `parts` takes each kernel's slopes and then each later kernel's
    values, strictly below the diagonal.
    """
    scaled, count = warp(x, covariance.bends) / covariance.scales[:, None], len(covariance.kernels)
    for start in range(0, len(x), _BLOCK):
        stop = min(start + _BLOCK, len(x))
        below, block = np.tri(stop - start, k=-1), np.s_[start:stop, :stop]
        for at, (kernel, z) in enumerate(zip(covariance.kernels, scaled, strict=True)):
            values, slopes = correlation(
                kernel, squared_distances(z[start:stop], z[:stop]), with_slope=parts is not None
            )
            values[:, start:] *= below
            if at:
                matrix[block] += covariance.shares[at] * values
            else:
                matrix[block] = values
            if parts is not None:
                slopes[:, start:] *= below
                parts[at][block] = slopes
                if at:
                    parts[count + at - 1][block] = values
        if groups is not None:
            offsets = covariance.offset_share * (groups[start:stop, None] == groups[:stop])
            offsets[:, start:] *= below
            matrix[block] += offsets
    np.fill_diagonal(matrix, covariance.shares.sum() + covariance.offset_share + covariance.noise(x))


@dataclass
class _Likelihood:
    """The negative log posterior. `derivatives` uses, and uses up, the factor that `cost` left."""

    form: Form
    x: Floats
    y: Floats
    groups: Integers | None

    def __post_init__(self) -> None:
        rows = len(self.x)
        self.matrix, self.parts = (
            np.zeros((rows, rows)),
            np.zeros((2 * len(self.form.kernels) - 1, rows, rows)),
        )
        self.lower, self.upper, self.prior_mean, prior_sigma = self.form.priors()
        self.prior_weight = prior_sigma**-2

    def cost(self, parameters: Floats) -> float:
        self.covariance, self.offset = self.form.covariance(parameters), parameters - self.prior_mean
        fill(self.covariance, self.x, self.groups, self.matrix, self.parts)
        if not cholesky.factor(self.matrix):
            return np.inf
        self.weights = cholesky.solve(self.matrix, self.y)
        self.misfit = float(self.y @ self.weights) + 1e-30
        prior = self.prior_weight @ self.offset**2 / 2
        return float(len(self.y) / 2 * np.log(self.misfit) + np.log(self.matrix.diagonal()).sum() + prior)

    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient and the average-information matrix.

        If a parameter moves a scaled input z by -t, the derivative of R is the kernel's slopes times
        (z_i - z_j)(t_i - t_j). Expanding that product turns every sum into a matrix product, with no
        rows x rows x inputs array.
        """
        covariance, weights, count = self.covariance, self.weights[:, None], len(self.form.kernels)
        z = t = warp(self.x, bends := covariance.bends)
        if bends is not None:
            z, t = (
                np.hstack([z, z]),
                np.hstack([z, (warp(self.x, bends - 1e-4) - warp(self.x, bends + 1e-4)) / 2e-4]),
            )
        noise = (
            covariance.noise(self.x)[:, None]
            * np.c_[np.ones(len(z)), self.x[:, : self.form.varying_noise * self.form.inputs]]
        )

        def in_order(by_kernel: list[Floats], by_share: list[Floats], by_noise: Floats) -> Floats:
            factors = (
                covariance.shares[:, None] / np.tile(covariance.scales, z.shape[1] // self.form.inputs) ** 2
            )
            lengths, bent = np.split(np.stack(by_kernel) * factors[:, None], [self.form.inputs], axis=2)
            shares = [share * part for share, part in zip(covariance.shares[1:], by_share, strict=True)]
            return np.hstack([*lengths, *shares, bent.sum(axis=0), by_noise])

        def times_weights(slopes: Floats) -> Floats:
            right = np.hstack([weights, z * weights, t * weights, z * t * weights])
            plain, rest = np.hsplit(slopes @ right + slopes.T @ right, [1])
            by_z, by_t, by_both = np.hsplit(rest, 3)
            return np.asarray(z * t * plain - t * by_z - z * by_t + by_both)

        def trace(slopes: Floats) -> Floats:
            slopes *= self.matrix
            by_z, by_t = np.hsplit(slopes @ np.hstack([z, t]), 2)
            totals = slopes.sum(axis=0) + slopes.sum(axis=1)
            return np.asarray(2 * (totals @ (z * t) - np.sum(t * by_z + z * by_t, axis=0)))[None]

        slopes, values = self.parts[:count], self.parts[count:]
        moved = in_order(  # each derivative of R times the weights
            [times_weights(part) for part in slopes],
            [part @ weights + part.T @ weights + weights for part in values],
            np.hstack([self._offset_times_weights(), noise * weights]),
        )
        pull = self.weights @ moved
        information = moved.T @ cholesky.solve(self.matrix, moved) - np.outer(pull, pull) / self.misfit
        cholesky.invert(self.matrix)
        traces = in_order(
            [trace(part) for part in slopes],
            [np.full((1, 1), 2 * np.vdot(part, self.matrix) + self.matrix.trace()) for part in values],
            np.r_[self._offset_trace(), self.matrix.diagonal() @ noise][None],
        )[0]
        precision = len(self.y) / self.misfit
        gradient = (traces - precision * pull) / 2 + self.prior_weight * self.offset
        return gradient, precision / 2 * information + np.diag(self.prior_weight)

    def _offset_times_weights(self) -> Floats:
        """The offset's part of R times the weights: each row gets the sum over its group."""
        if self.groups is None:
            return np.zeros((len(self.y), 0))
        sums = np.bincount(self.groups, self.weights)
        return np.asarray(self.covariance.offset_share * sums[self.groups, None])

    def _offset_trace(self) -> list[float]:
        """The trace of inv(R) times the offset's part of R. `matrix` holds the lower triangle of inv(R)."""
        if self.groups is None:
            return []
        within_groups = np.sum(self.matrix, where=self.groups[:, None] == self.groups)
        return [self.covariance.offset_share * float(2 * within_groups - self.matrix.trace())]

    def _bound_the_noise(self, log_share: float) -> None:
        """Keep the next step from raising the weights beyond `MAX_WEIGHT_SUM`.

        A weight is its row's residual over the noise's share, and the residuals change little in a step.
        """
        needed = log_share + np.log(abs(self.weights).sum() / (MAX_WEIGHT_SUM / 2) + 1e-300)
        self.lower[self.form.noise_position] = np.clip(needed, _LOG_NOISE[0], log_share)

    def minimise(self, start: Floats) -> Floats:
        parameters, noise = start.copy(), self.form.noise_position
        while (cost := self.cost(parameters)) == np.inf:
            parameters[noise] += 2
        step = last_gradient = np.zeros_like(start)
        for _ in range(_MOST_STEPS):
            gradient, curvature = self.derivatives()
            self._bound_the_noise(parameters[noise])
            # A secant update corrects the curvature along the last step, where convergence is slowest.
            change, expected = gradient - last_gradient, curvature @ step
            if change @ step > 0.1 * (expected @ step) > 0:
                curvature += np.outer(change, change) / (change @ step)
                curvature -= np.outer(expected, expected) / (expected @ step)
            free = np.where(gradient > 0, parameters > self.lower, parameters < self.upper)
            step = np.zeros_like(start)
            step[free] = -np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
            if -gradient @ step / 2 < _NEGLIGIBLE_GAIN * len(start):
                break
            step *= min(1.0, _LONGEST_STEP / abs(step).max())
            for _ in range(5):
                trial = np.clip(parameters + step, self.lower, self.upper)
                if (trial_cost := self.cost(trial)) < cost:
                    break
                step /= 3
            else:
                break
            step, parameters, cost, last_gradient = trial - parameters, trial, trial_cost, gradient
        return parameters
