"""Tuning a Gaussian process by its marginal likelihood.

With R the matrix of a `Covariance`, the signal variance has the closed form y' inv(R) y / n and
is not searched for. Steps are Newton steps on the average-information matrix (Gilmour, Thompson
and Cullis, Biometrics 51, 1995), which costs only matrix-vector products once inv(R) is known
and converges in a fraction of the iterations that L-BFGS takes.

With w = inv(R) y, the misfit q = y' w, and D_i the derivative of R by parameter i:

    cost = n/2 log(q) + 1/2 log det(R) + the priors' terms
    gradient_i = (trace(inv(R) D_i) - n/q w' D_i w) / 2
    information_ij = n/(2 q) ((D_i w)' inv(R) (D_j w) - (w' D_i w) (w' D_j w) / q)

Rows may come with known variances v, in the units of y. R then has the further part k diag(v), where k is
one over the signal variance. That is now a parameter, since it no longer scales all of the covariance R / k:

    cost = k q / 2 - n/2 log(k) + 1/2 log det(R) + the priors' terms

The gradient has k in place of n/q, the information loses its second term, and D = k diag(v) - R for log(k).

Many rows are split into `clusters`, which makes R block diagonal.

On very smooth data the likelihood rises without end as the length scales and the signal variance grow
together. R then becomes nearly singular, and the weights inv(R) y cancel so far that rounding shows in
the prediction. The sum of their sizes is therefore bounded, by a lower bound on the noise's share.
"""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.models.base.covariance import Covariance, warp
from kennfeld.models.base.groups import independent_rows
from kennfeld.models.base.kernels import Kernel
from kennfeld.models.gp.clusters import Cluster, split_into_clusters
from kennfeld.models.gp.newton_step import QuadraticModel, secant_update
from kennfeld.solvers import cholesky

_PILOT_ROWS = 200  # a first tuning on this many rows saves most of the steps on all of them
MAX_TUNING_ROWS = 2000  # more rows than this hardly move the parameters
_NEIGHBOURS = 8
# On smooth data, a Matérn kernel's length scales are about so many times the squared exponential's.
_MATERN_SCALE_RATIO = 2.5
_HELD_ROUGH_START = 0.03  # the length scale at which a rough kernel starts along a held input
CLUSTER_ROWS = 1000
_MAX_IDLE_SHARE = 0.35  # of the noise's share: a rough kernel with less has found nothing
_MIN_RESTART_GAIN = 3.0  # in nats on one cluster, for a second start to be pursued on all

# For each kind of parameter its bounds, then the mean and standard deviation of a weak prior.
_LOG_LENGTH = (np.log(0.01), np.log(1e3), np.log(3.0), 4.0)
_LOG_ROUGH_LENGTH = (np.log(0.002), np.log(1e3), np.log(0.5), 1.5)
_LOG_SHARE = (np.log(1e-9), np.log(10), np.log(1e-2), 4.0)
_LOG_NOISE = (np.log(1e-10), np.log(1e2), np.log(1e-3), 8.0)
_LOG_OFFSET = (np.log(1e-12), np.log(1e2), np.log(1e-3), 8.0)
# Without known variances the signal variance has no prior. A narrow one here would bend trends back sooner.
_LOG_PRECISION = (np.log(1e-6), np.log(1e4), 0.0, 8.0)
_BEND = (-8.0, 8.0, 0.0, 1.5)
_NOISE_SLOPE = (-3.0, 3.0, 0.0, 1.0)

# Rounding errs by up to 1e-17 of the range times this sum, which leaves a prediction nine digits.
MAX_WEIGHT_SUM = 6e7

_MAX_STEP = 1.5  # of any parameter
# In nats for each parameter. Fitting only the noise gains 0.5, so stopping at these costs no accuracy.
_NEGLIGIBLE_GAIN = 0.05  # a step is not tried
_SMALL_GAIN = 0.15  # a step is the last
_ROWS_PER_COUNTED_PARAMETER = 40
_CHEAP_ROWS = 150  # with fewer, a step costs next to nothing, and the search goes on to smaller gains
_MAX_STEPS = 60
_MAX_BACKTRACKS = 5


@dataclass(frozen=True)
class ParameterLayout:
    """Which parts a covariance has, and how they lie in a vector of parameters."""

    inputs: int
    kernels: tuple[Kernel, ...]
    warped: bool
    varying_noise: bool
    grouped: bool = False
    weighted: bool = False

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(count for _, count in self._sections())

    @property
    def noise_slopes(self) -> int:
        """How many slopes the noise has. They end the vector."""
        return self.inputs if self.varying_noise else 0

    @property
    def noise_position(self) -> int:
        """Where the logarithm of the noise's share lies in the vector."""
        return -1 - self.noise_slopes

    def _sections(self) -> list[tuple[tuple[float, ...], int]]:
        """The prior and the number of each kind of parameter, in their order."""
        rough_kernels = len(self.kernels) - 1
        return [
            (_LOG_LENGTH, self.inputs),
            (_LOG_ROUGH_LENGTH, rough_kernels * self.inputs),
            (_LOG_SHARE, rough_kernels),
            (_BEND, self.inputs if self.warped else 0),
            (_LOG_PRECISION, 1 if self.weighted else 0),
            (_LOG_OFFSET, 1 if self.grouped else 0),
            (_LOG_NOISE, 1),
            (_NOISE_SLOPE, self.noise_slopes),
        ]

    def priors(self) -> Floats:
        """Rows: lower bounds, upper bounds, means and standard deviations."""
        return np.array([prior for prior, count in self._sections() for _ in range(count)]).T

    def covariance(self, parameters: Floats) -> Covariance:
        """The covariance that a vector stands for."""
        edges = accumulate((count for _, count in self._sections()), initial=0)
        sections = [parameters[start:stop] for start, stop in pairwise(edges)]
        lengths, rough_lengths, shares, bends, precision, offset, noise, slopes = sections
        return Covariance(
            kernels=self.kernels,
            scales=np.exp(np.concatenate([lengths, rough_lengths])).reshape(-1, self.inputs),
            shares=np.exp(np.concatenate([[0], shares])),
            bends=bends if self.warped else None,
            noise_share=float(np.exp(noise[0])),
            noise_slopes=slopes if self.varying_noise else np.zeros(self.inputs),
            offset_share=float(np.exp(offset[0])) if self.grouped else 0.0,
            known_share=float(np.exp(precision[0])) if self.weighted else 0.0,
        )

    def parameters(self, like: Covariance, x: Floats) -> Floats:
        """A start near another covariance of the rows `x`. A new rough kernel takes half of its noise."""
        scales = list(like.scales)
        shares = list(like.shares)
        noise = like.noise_share
        kernels = len(self.kernels)
        if self.kernels[0] == "squared-exponential" and like.kernels[0] != "squared-exponential":
            scales[0] = scales[0] / _MATERN_SCALE_RATIO
        if kernels > len(scales):
            rough_scales = scales[0] / 8
            if not self.grouped:  # else the offsets describe what consecutive rows share
                rough_scales[_is_held(x)] = _HELD_ROUGH_START
            scales = [1.5 * scales[0], rough_scales]
            noise = noise / 2
            shares = [1, noise + 1e-7]

        start = [*np.log(np.ravel(scales[:kernels])), *np.log(shares[1:kernels])]
        if self.warped:
            start.extend(np.zeros(self.inputs) if like.bends is None else like.bends)
        if self.weighted:
            start.append(np.log(like.known_share or 1))
        if self.grouped:
            start.append(np.log(like.offset_share or noise))
        start.append(np.log(noise))
        if self.varying_noise:
            start.extend(like.noise_slopes)
        lower, upper, _, _ = self.priors()
        return np.asarray(np.clip(start, lower, upper))


def _is_held(x: Floats) -> Flags:
    """For each input: does it usually stay where it is from one row to the next?

    Consecutive rows share the state of the bench, so fine detail often lies along the held inputs. The
    likelihood has a separate maximum there, which a start at longer scales seldom finds.
    """
    return np.asarray(np.median(abs(np.diff(x, axis=0)), axis=0) < _HELD_ROUGH_START)


def tune(
    layout: ParameterLayout,
    x: Floats,
    y: Floats,
    groups: Integers | None,
    seed: int,
    like: Covariance | None = None,
    known_variances: Floats | None = None,
    cluster_rows: int = CLUSTER_ROWS,
) -> Covariance:
    """The most probable covariance for coded inputs `x`, a standardised `y` and a group code for each row.

    The search starts from `like`, or else from a pilot: one plain kernel, tuned on a few rows.
    No cluster has more than `cluster_rows`.
    """
    layout = replace(layout, weighted=known_variances is not None)

    def likelihood(layout: ParameterLayout, clusters: list[Integers]) -> _Likelihood:
        rows = np.concatenate(clusters)
        return _Likelihood(
            layout=layout,
            x=x[rows],
            y=y[rows],
            groups=None if groups is None else groups[rows],
            known_variances=None if known_variances is None else known_variances[rows],
            cluster_sizes=[len(cluster) for cluster in clusters],
        )

    if like is None:
        plain = replace(layout, kernels=layout.kernels[:1], warped=False, varying_noise=False)
        pilot_rows = np.random.default_rng(seed).permutation(len(y))
        if len(y) > 2 * _PILOT_ROWS:
            pilot_rows = pilot_rows[:_PILOT_ROWS]
        pilot = likelihood(plain, [pilot_rows])
        guess = min(_first_guesses(plain), key=pilot.cost)
        like = plain.covariance(pilot.minimise(guess))
        if layout == plain and len(pilot_rows) == len(y):
            return like
    rows = tuning_rows(x, seed)
    positions = warp(x, like.bends) / like.scales[0]
    clusters = split_into_clusters(positions, groups, rows, cluster_rows)
    final = likelihood(layout, clusters)
    found = final.minimise(layout.parameters(like, x))

    covariance = layout.covariance(found)
    has_new_kernel = len(layout.kernels) > len(like.kernels)
    if has_new_kernel and covariance.shares[-1] < _MAX_IDLE_SHARE * covariance.noise_share:
        # There is no fine detail. But the two kernels may share the inputs, if the response is a sum.
        trial = likelihood(layout, clusters[:1])
        other = trial.minimise(layout.parameters(_with_broad_kernel(like, layout.kernels), x))
        if trial.cost(other) < trial.cost(found) - _MIN_RESTART_GAIN:
            found = min(found, final.minimise(other), key=final.cost)
    return layout.covariance(found)


def _with_broad_kernel(like: Covariance, kernels: tuple[Kernel, ...]) -> Covariance:
    """A start whose first kernel is too smooth for the data, so that the second must take over a part."""
    return replace(
        like,
        kernels=kernels,
        scales=np.array([3 * like.scales[0], like.scales[0] / 2]),
        shares=np.array([1, 1.5 * like.noise_share]),
        noise_share=like.noise_share / 2,
    )


def _first_guesses(plain: ParameterLayout) -> list[Floats]:
    """Short to long length scales, each with little and with much noise."""
    lengths = np.sqrt(plain.inputs) * np.array([0.1, 0.4, 1.5])
    error_terms = 2 if plain.grouped else 1  # the offset starts as large as the noise
    precision = [1.0] if plain.weighted else []
    return [
        np.log([length] * plain.inputs + precision + [share] * error_terms)
        for length in lengths
        for share in (1e-3, 0.1)
    ]


def tuning_rows(x: Floats, seed: int) -> Integers:
    """All rows or, of many, random ones and some neighbours: a thin sample would miss the short scales."""
    if len(x) <= MAX_TUNING_ROWS:
        return np.arange(len(x))
    from scipy.spatial import KDTree

    order = np.random.default_rng(seed).permutation(len(x))
    half = MAX_TUNING_ROWS // 2
    centres = x[order[: half // _NEIGHBOURS]]
    neighbours = KDTree(x).query(centres, k=_NEIGHBOURS)[1]
    return np.union1d(neighbours, order[-half:])


@dataclass
class _Likelihood:
    """The negative log posterior of the parameters.

    `cost` leaves the Cholesky factor of R in the clusters, and `derivatives` turns that into inv(R).
    So each call of `derivatives` must follow one of `cost`.

    Attributes:
        cluster_sizes: How many consecutive rows each cluster has. Default: all rows are one.
    """

    layout: ParameterLayout
    x: Floats
    y: Floats
    groups: Integers | None
    known_variances: Floats | None = None
    cluster_sizes: list[int] | None = None

    def __post_init__(self) -> None:
        edges = np.cumsum([0, *(self.cluster_sizes or [len(self.y)])])
        self.clusters = [Cluster(slice(start, stop), self.groups) for start, stop in pairwise(edges)]
        self.lower, self.upper, self.prior_mean, prior_sigma = self.layout.priors()
        self.prior_precision = prior_sigma**-2

    def cost(self, parameters: Floats) -> float:
        """Infinite where R is not positive definite."""
        covariance = self.layout.covariance(parameters)
        self.covariance = covariance
        self.from_prior_mean = parameters - self.prior_mean
        self.warped = warp(self.x, covariance.bends)
        scaled = self.warped / covariance.scales[:, None]
        diagonal = covariance.total_variance(self.x, self.known_variances)
        if not all(cluster.factor(covariance, scaled, diagonal) for cluster in self.clusters):
            return np.inf
        self.weights = self._solve(self.y)
        self.misfit = float(self.y @ self.weights) + 1e-30
        half_log_determinant = np.log(self._matrix_diagonal()).sum()
        prior = self.prior_precision @ self.from_prior_mean**2 / 2
        if self.layout.weighted:
            precision = covariance.known_share
            data_term = (precision * self.misfit - len(self.y) * np.log(precision)) / 2
        else:
            data_term = len(self.y) / 2 * np.log(self.misfit)
        return float(data_term + half_log_determinant + prior)

    def derivatives(self) -> tuple[Floats, Floats]:
        """The gradient and the average-information matrix.

        If a parameter moves a scaled input z by -t, the derivative of R is the kernel's slopes times
        (z_i - z_j)(t_i - t_j). Expanding that product turns every sum into a matrix product, with no
        rows x rows x inputs array.
        """
        weights = self.weights[:, None]
        kernels = range(len(self.layout.kernels))
        slopes = [[cluster.slopes[at] for cluster in self.clusters] for at in kernels]
        values = [[cluster.values[at] for cluster in self.clusters] for at in kernels[1:]]
        z, t = self._inputs_and_moves()
        noise_terms = np.column_stack([np.ones(len(z)), self.x[:, : self.layout.noise_slopes]])
        noise_derivatives = self.covariance.noise(self.x)[:, None] * noise_terms

        products = self._in_parameter_order(  # each D_i w
            by_kernel=[self._weighted_differences(blocks, z, t, self.weights) for blocks in slopes],
            by_share=[self._times(blocks, weights) for blocks in values],
            by_noise=np.hstack(
                [self._precision_times_weights(), self._offset_times_weights(), noise_derivatives * weights]
            ),
        )
        quadratic_forms = self.weights @ products  # each w' D_i w
        information = products.T @ self._solve(products)
        if self.layout.weighted:
            precision = self.covariance.known_share
        else:
            precision = len(self.y) / self.misfit
            information -= np.outer(quadratic_forms, quadratic_forms) / self.misfit

        for cluster in self.clusters:
            cholesky.invert(cluster.matrix)
        noise_traces = self._matrix_diagonal() @ noise_derivatives
        traces = self._in_parameter_order(
            by_kernel=[self._traces(blocks, z, t) for blocks in slopes],
            by_share=[np.full((1, 1), self._trace_with(blocks)) for blocks in values],
            by_noise=np.concatenate([self._precision_trace(), self._offset_trace(), noise_traces])[None],
        )[0]

        gradient = (traces - precision * quadratic_forms) / 2 + self.prior_precision * self.from_prior_mean
        return gradient, precision / 2 * information + np.diag(self.prior_precision)

    def _solve(self, right: Floats) -> Floats:
        """inv(R) times `right`, while the clusters hold their factors."""
        return np.concatenate([cholesky.solve(each.matrix, right[each.rows]) for each in self.clusters])

    def _matrix_diagonal(self) -> Floats:
        """Of the factor or the inverse, whichever the clusters hold."""
        return np.concatenate([cluster.matrix.diagonal() for cluster in self.clusters])

    def _times(self, blocks: list[Floats], right: Floats) -> Floats:
        """The matrix with these diagonal blocks, times `right`."""
        pairs = zip(blocks, self.clusters, strict=True)
        return np.concatenate([block @ right[cluster.rows] for block, cluster in pairs])

    def _trace_with(self, blocks: list[Floats]) -> float:
        """The trace of inv(R) times the correlation matrix with these diagonal blocks."""
        return sum(cluster.trace_with(block) for block, cluster in zip(blocks, self.clusters, strict=True))

    def _weighted_differences(self, blocks: list[Floats], z: Floats, t: Floats, weights: Floats) -> Floats:
        """For each row i and column of z and t, the sum over j of A_ij (z_i - z_j)(t_i - t_j) weights_j."""
        columns = z.shape[1]
        terms = np.column_stack([z, t, z * t, np.ones(len(z))])
        sums = self._times(blocks, terms * weights[:, None])
        by_z = sums[:, :columns]
        by_t = sums[:, columns : 2 * columns]
        by_both = sums[:, 2 * columns : -1]
        return np.asarray(z * t * sums[:, -1:] - t * by_z - z * by_t + by_both)

    def _traces(self, slopes: list[Floats], z: Floats, t: Floats) -> Floats:
        """For each column, the sum of inv(R)_ij slopes_ij (z_i - z_j)(t_i - t_j): twice that over j < i."""
        below = [block * cluster.matrix for block, cluster in zip(slopes, self.clusters, strict=True)]
        return np.asarray(2 * self._weighted_differences(below, z, t, np.ones(len(z))).sum(axis=0))[None]

    def _inputs_and_moves(self) -> tuple[Floats, Floats]:
        """z and t before scaling: a column for each length scale, and then for each bend."""
        bends = self.covariance.bends
        z = self.warped
        if bends is None:
            return z, z
        by_bends = (warp(self.x, bends - 1e-4) - warp(self.x, bends + 1e-4)) / 2e-4
        return np.hstack([z, z]), np.hstack([z, by_bends])

    def _in_parameter_order(
        self, by_kernel: list[Floats], by_share: list[Floats], by_noise: Floats
    ) -> Floats:
        """Terms that are linear in the derivatives of R, scaled, with a column for each parameter."""
        covariance = self.covariance
        inputs = self.layout.inputs
        scales = np.tile(covariance.scales, by_kernel[0].shape[1] // inputs)
        factors = covariance.shares[:, None] / scales**2
        lengths, bends = np.split(np.stack(by_kernel) * factors[:, None], [inputs], axis=2)
        shares = [share * part for share, part in zip(covariance.shares[1:], by_share, strict=True)]
        return np.hstack([*lengths, *shares, bends.sum(axis=0), by_noise])

    def _precision_times_weights(self) -> Floats:
        """D w for the signal's precision. R w is y."""
        if self.known_variances is None:
            return np.zeros((len(self.y), 0))
        return np.asarray(self.covariance.known_share * self.known_variances * self.weights - self.y)[:, None]

    def _precision_trace(self) -> list[float]:
        """The trace of inv(R) D for the same."""
        if self.known_variances is None:
            return []
        of_known = float(self._matrix_diagonal() @ self.known_variances)
        return [self.covariance.known_share * of_known - len(self.y)]

    def _offset_times_weights(self) -> Floats:
        """The offset's part of R times the weights: each row gets the sum over its group."""
        if self.groups is None:
            return np.zeros((len(self.y), 0))
        return self.covariance.offset_share * self._times(self._same_group(), self.weights[:, None])

    def _offset_trace(self) -> list[float]:
        """The trace of inv(R) times the offset's part of R."""
        if self.groups is None:
            return []
        return [self.covariance.offset_share * self._trace_with(self._same_group())]

    def _same_group(self) -> list[Floats]:
        return [cluster.same_group for cluster in self.clusters if cluster.same_group is not None]

    def _bound_the_noise(self, log_share: float) -> None:
        """Keep the next step from raising the weights beyond `MAX_WEIGHT_SUM`.

        A weight is its row's residual over the noise's share, and the residuals change little in a step.
        """
        needed = log_share + np.log(abs(self.weights).sum() / (MAX_WEIGHT_SUM / 2) + 1e-300)
        self.lower[self.layout.noise_position] = np.clip(needed, _LOG_NOISE[0], log_share)

    def minimise(self, start: Floats) -> Floats:
        """Newton steps within the bounds, until they gain next to nothing."""
        parameters = start.copy()
        noise = self.layout.noise_position
        cost = self.cost(parameters)
        while cost == np.inf:
            parameters[noise] += 2
            cost = self.cost(parameters)

        counted_parameters = self._counted_parameters()
        step = np.zeros_like(start)
        last_gradient = np.zeros_like(start)
        for _ in range(_MAX_STEPS):
            gradient, curvature = self.derivatives()
            self._bound_the_noise(parameters[noise])
            secant_update(curvature, step, gradient - last_gradient)
            model = QuadraticModel(gradient, curvature, self.lower - parameters, self.upper - parameters)
            step = model.step(_MAX_STEP)
            expected_gain = model.gain(step)
            if expected_gain < _NEGLIGIBLE_GAIN * counted_parameters:
                break
            improvement = self._backtrack(parameters, model, step, cost)
            if improvement is None:
                break
            step, gain = improvement
            parameters = parameters + step
            cost -= gain
            last_gradient = gradient
            if max(gain, expected_gain) < _SMALL_GAIN * counted_parameters:
                break
        return parameters

    def _counted_parameters(self) -> float:
        """What the gains that end the search are multiplied by. With few rows, a nat matters more."""
        rows = len(self.y) if self.groups is None else independent_rows(self.groups)
        counted = min(self.layout.size, rows / _ROWS_PER_COUNTED_PARAMETER)
        return counted * min(len(self.y) / _CHEAP_ROWS, 1)

    def _backtrack(
        self, parameters: Floats, model: QuadraticModel, step: Floats, cost: float
    ) -> tuple[Floats, float] | None:
        """This step or a shorter one that lowers the cost, and by how much; None if there is none."""
        for _ in range(_MAX_BACKTRACKS):
            gain = cost - self.cost(parameters + step)
            if gain > 0:
                return step, gain
            step = model.step(radius=abs(step).max() / 3)
        return None
