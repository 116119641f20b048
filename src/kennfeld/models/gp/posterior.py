"""The posterior of a Gaussian process: exact, or through inducing points where the rows are too many.

With s2 R the covariance of the rows, y their targets, and s2 k the covariances between them and a point x:

    mean = k' w                          w = inv(R) y, the "weights"
    variance = s2 (k(x, x) - |W k|^2)    W' W = inv(R), the "whitening"
    s2 = y' w / n

Row i, left out, has the residual w_i / inv(R)_ii and the variance s2 / inv(R)_ii (Rasmussen and Williams,
Gaussian Processes for Machine Learning, 2006, sections 2.2 and 5.4.2).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.stored import RECOMPUTED, stored
from kennfeld.models.base.covariance import Covariance, warp
from kennfeld.models.base.distances import squared_distances
from kennfeld.models.base.kernels import TITLES, correlation
from kennfeld.models.base.least_squares import held_out_variances, least_squares_residuals, leave_groups_out
from kennfeld.models.base.regressor import Fit, Regressor
from kennfeld.models.base.training import Sample
from kennfeld.models.gp.likelihood import MAX_WEIGHT_SUM
from kennfeld.solvers import cholesky

_MIN_STRIP_OF_W = 256  # rows
# A rough kernel is no drift if it lowers the error on held-out blocks of rows to this share.
_MAX_BLOCK_ERROR_RATIO = 0.95
_MAX_LENGTH_SCALE = 1.5  # times the median one
_MIN_INDUCING_POINTS = 600
# What the inducing points may leave unexplained, over the noise variance: in the mean row, and in all.
_MAX_MEAN_UNEXPLAINED = 0.25
_MAX_TOTAL_UNEXPLAINED = 5000
_CHUNK = 1024  # rows
_STRIP_ROWS = 64  # so that a strip of R and its temporaries stay in the processor's cache


@stored("gp.posterior", renamed={"lasting": "drift_free_kernels", "parts": "mean_kernels"})
@dataclass(frozen=True, eq=False)
class Kriging(Regressor):
    """A Gaussian process with zero prior mean, given the data.

    Attributes:
        points: The coded training inputs, or the inducing points.
        drift_free_kernels: How many kernels are known to describe the engine, and not a drift.
        mean_kernels: How many of them make the mean. The variance of the others counts as uncertainty.
        sparse_whitening: With inducing points, `whitening`, which they alone do not determine.
        groups: A code for each point; those of a group share an offset, which no prediction includes.
        known_variances: Of each point's error, where the data stated them.
        whitening: The matrix W by which the data lower the variance: by |W k|^2 for covariances k.
    """

    covariance: Covariance
    points: Floats
    signal_variance: float
    weights: Floats
    drift_free_kernels: int
    mean_kernels: int
    sparse_whitening: Floats | None = None
    groups: Integers | None = None
    known_variances: Floats | None = None
    whitening: Any = field(default=None, metadata=RECOMPUTED)

    def __post_init__(self) -> None:
        if self.whitening is not None:
            return
        whitening = self.sparse_whitening
        if whitening is None:
            with one_blas_thread():  # as in the fit, so that a loaded model repeats it to the last bit
                whitening = _whitening(self.covariance, self.points, self.groups, self.known_variances)
        object.__setattr__(self, "whitening", whitening)

    def mean(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        return self.covariance.between(x, self.points, self.mean_kernels) @ xp.asarray(self.weights)

    def variance(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        whitened = self._whitened(x)
        return self.signal_variance * (self.covariance.shares.sum() - xp.sum(whitened * whitened, axis=1))

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        whitened_points = self._whitened(points)

        def covariance(x: Floats) -> Floats:
            prior = self.covariance.between(x, points)
            return np.asarray(self.signal_variance * (prior - self._whitened(x) @ whitened_points.T))

        return covariance

    def with_capped_length_scales(self) -> "Kriging":
        """With few rows a weak input gets a huge length scale, and would never be varied again."""
        if self.sparse_whitening is not None:
            return self
        scales = self.covariance.scales
        capped = np.minimum(scales, _MAX_LENGTH_SCALE * np.median(scales, axis=1, keepdims=True))
        return replace(self, covariance=replace(self.covariance, scales=capped), whitening=None)

    def noise_factor(self, x: Floats) -> Floats:
        covariance = self.covariance
        in_the_middle = covariance.noise_share + covariance.offset_share
        return np.sqrt((covariance.noise(x) + covariance.offset_share) / in_the_middle)

    def mean_only(self) -> "Kriging":
        return replace(self, sparse_whitening=np.zeros((0, len(self.points))), whitening=None)

    def smooth(self) -> "Kriging":
        if self.mean_kernels == self.drift_free_kernels:
            return self
        return replace(self, mean_kernels=self.drift_free_kernels)

    def describe(self) -> str:
        covariance = self.covariance
        words = ["Gaussian process", " + ".join(TITLES[kernel] for kernel in covariance.kernels)]
        if covariance.bends is not None:
            words.append("warped inputs")
        if covariance.noise_slopes.any():
            words.append("varying noise")
        if covariance.offset_share > 0:
            words.append("an offset for each group")
        if covariance.known_share > 0:
            words.append("rows weighted by their standard errors")
        if self.sparse_whitening is not None and self.whitening.size:
            words.append(f"{len(self.points)} inducing points")
        return ", ".join(words)

    def _whitened(self, x: Array) -> Array:
        """W k for each row of `x`."""
        xp = x.__array_namespace__()
        covariances = self.covariance.between(x, self.points, self.mean_kernels)
        whitening = xp.asarray(self.whitening)
        if self.sparse_whitening is not None:
            return covariances @ whitening.T
        # W is lower triangular. Strips of its rows, cut off at the diagonal, leave out most of the zeros.
        strips = []
        for rows in np.array_split(np.arange(len(self.points)), max(len(self.points) // _MIN_STRIP_OF_W, 1)):
            start = rows[0]
            stop = rows[-1] + 1
            strips.append(covariances[:, :stop] @ whitening[start:stop, :stop].T)
        return xp.concat(strips, axis=1)


def exact_fit(covariance: Covariance, sample: Sample, target: Floats, choices: int) -> Fit:
    """Condition on every row."""
    groups = sample.group_codes() if sample.groups else None
    covariance, whitening, weights = _well_conditioned(covariance, sample, groups, target)
    diagonal = np.einsum("ij,ij->j", whitening, whitening)  # of inv(R)
    signal_variance = _signal_variance(covariance, float(target @ weights) / len(target))

    def block(rows: Integers) -> Floats:
        columns = whitening[rows.min() :, rows]  # W is lower triangular
        return np.asarray(columns.T @ columns)

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        return leave_groups_out((whitening @ values) @ whitening, diagonal, block, groups)

    kernels = len(covariance.kernels)
    drift_free_kernels = 1
    if kernels > 1 and _helps_across_blocks(covariance, sample, target, whitening, weights):
        drift_free_kernels = kernels
    # Sigma takes the tuned parameters as known, which with few rows they are not.
    inflation = float(np.exp(min(3 * choices / sample.independent_rows, 1.5)))
    regressor = Kriging(
        covariance=covariance,
        points=sample.x,
        signal_variance=inflation * signal_variance,
        weights=weights,
        drift_free_kernels=drift_free_kernels,
        mean_kernels=kernels,
        groups=groups,
        known_variances=sample.known_variances,
        whitening=whitening,
    )

    with_noise = held_out_variances(diagonal, block, sample.groups)
    noise = covariance.noise(sample.x, sample.known_variances)
    without_noise = np.maximum(with_noise - noise - covariance.offset_share, 0)
    return Fit(
        regressor=regressor,
        noise=_noise(covariance, signal_variance),
        loo_residual=weights / diagonal,
        loo_variance=signal_variance * without_noise,
        held_out=held_out,
        choices=choices,
    )


def _signal_variance(covariance: Covariance, closed_form: float) -> float:
    """With known variances it was tuned, and else it has a closed form."""
    return 1 / covariance.known_share if covariance.known_share > 0 else closed_form


def _noise(covariance: Covariance, signal_variance: float) -> float:
    """The standard deviation of a measurement in the middle of the ranges, its group's offset included."""
    return float((signal_variance * (covariance.noise_share + covariance.offset_share)) ** 0.5)


def _well_conditioned(
    covariance: Covariance, sample: Sample, groups: Integers | None, target: Floats
) -> tuple[Covariance, Floats, Floats]:
    """The covariance with enough noise to bound the weights, its whitening matrix, and those weights."""
    while True:
        whitening = _whitening(covariance, sample.x, groups, sample.known_variances)
        if whitening is None:
            factor = 10.0
        else:
            weights = (whitening @ target) @ whitening
            weight_sum = abs(weights).sum()
            if weight_sum <= MAX_WEIGHT_SUM:
                return covariance, whitening, weights
            factor = 1.5 * weight_sum / MAX_WEIGHT_SUM
        covariance = replace(covariance, noise_share=factor * covariance.noise_share)


def _helps_across_blocks(
    covariance: Covariance, sample: Sample, target: Floats, whitening: Floats, weights: Floats
) -> bool:
    """Does the rough kernel predict rows whose neighbours in the run order are left out with them?"""
    blocks = sample.blocks()
    residuals = np.zeros((len(blocks), len(target)))  # each block's own rows, when it is left out
    whitened = np.zeros_like(residuals)
    for at, rows in enumerate(blocks):
        columns = whitening[rows[0] :, rows]
        residuals[at, rows] = np.linalg.solve(columns.T @ columns, weights[rows])
        whitened[at, rows[0] :] = columns @ residuals[at, rows]
    weights_without_block = weights - whitened @ whitening

    scaled = warp(sample.x, covariance.bends) / covariance.scales[0]
    squares_without_rough = 0.0
    for rows, remaining_weights in zip(blocks, weights_without_block, strict=True):
        smooth = correlation(covariance.kernels[0], squared_distances(scaled[rows], scaled))[0]
        squares_without_rough += np.sum((target[rows] - smooth @ remaining_weights) ** 2)
    return bool(np.sum(residuals**2) < _MAX_BLOCK_ERROR_RATIO**2 * squares_without_rough)


def sparse_fit(covariance: Covariance, sample: Sample, target: Floats, choices: int, max_points: int) -> Fit:
    """Condition through inducing points. What they cannot express at a row counts as that row's noise.

    This is FITC (Snelson and Ghahramani, NIPS 18, 2006). With U the whitening of the inducing points, a
    row has the features U k, whose coefficients have a standard Gaussian prior. Once each row is divided
    by its noise, the fit is a ridge regression on those features, with a ridge of 1.
    """
    from scipy.linalg import blas

    x = sample.x
    points, prior_whitening = _inducing_points(covariance, sample, max_points)

    # `basis` is large, so it is changed in place: from the features to the root of the hat matrix.
    basis = np.empty((len(x), len(points)))
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(x), _CHUNK)]
    for rows in chunks:
        basis[rows] = blas.dtrmm(1.0, prior_whitening.T, covariance.between(x[rows], points).T, trans_a=1).T
    unexplained = np.maximum(covariance.shares.sum() - np.einsum("ij,ij->i", basis, basis), 0)
    # A group's offset does not average out over its rows, so each row's noise takes it once for each.
    codes = sample.group_codes()
    offsets = covariance.offset_share * np.bincount(codes)[codes]
    noise = covariance.noise(x, sample.known_variances)
    row_noise = np.sqrt(noise + offsets + unexplained)
    basis /= row_noise[:, None]

    eigenvalues, eigenvectors = np.linalg.eigh(basis.T @ basis)
    eigenvalues = np.maximum(eigenvalues, 0)
    posterior_root = eigenvectors / np.sqrt(1 + eigenvalues)
    for rows in chunks:
        basis[rows] = basis[rows] @ posterior_root

    scaled = target / row_noise
    projected = scaled @ basis
    diagonal = np.maximum(1 - np.einsum("ij,ij->i", basis, basis), 1e-12)
    scaled_residuals = least_squares_residuals(basis, diagonal, scaled, scaled - basis @ projected)
    signal_variance = _signal_variance(covariance, float(scaled @ scaled - projected @ projected) / len(x))

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        return np.asarray(row_noise * scaled_residuals(values / row_noise, groups))

    regressor = Kriging(
        covariance=covariance,
        points=points,
        signal_variance=signal_variance,
        weights=(posterior_root @ projected) @ prior_whitening,
        drift_free_kernels=len(covariance.kernels),
        mean_kernels=len(covariance.kernels),
        sparse_whitening=(eigenvectors * np.sqrt(eigenvalues / (1 + eigenvalues))).T @ prior_whitening,
    )
    without_noise = np.maximum(row_noise**2 / diagonal - noise - offsets, 0)
    return Fit(
        regressor=regressor,
        noise=_noise(covariance, signal_variance),
        loo_residual=held_out(target, []),
        loo_variance=signal_variance * without_noise,
        held_out=held_out,
        choices=choices,
    )


def _inducing_points(covariance: Covariance, sample: Sample, max_points: int) -> tuple[Floats, Floats]:
    """As many rows as the kernels' detail needs beside the noise, and their noise-free whitening.

    The whitening is triangular, so its leading block is that of the leading points. Each further point
    explains the square of one more feature.
    """
    x = sample.x
    points = x[_farthest_points(warp(x, covariance.bends) / covariance.scales[0], max_points)]
    whitening = _noise_free_whitening(covariance, points)

    probes = np.random.default_rng(0).permutation(len(x))[:_CHUNK]
    features = covariance.between(x[probes], points) @ whitening.T
    unexplained = covariance.shares.sum() - np.cumsum(features**2, axis=1)
    noise = covariance.noise(x, sample.known_variances)[probes]
    mean_unexplained = np.mean(unexplained / noise[:, None], axis=0)
    allowed = min(_MAX_MEAN_UNEXPLAINED, _MAX_TOTAL_UNEXPLAINED / len(x))
    count = max(int(np.sum(mean_unexplained > allowed)) + 1, _MIN_INDUCING_POINTS)
    return points[:count], whitening[:count, :count].copy()


def _farthest_points(z: Floats, count: int) -> Integers:
    """Rows that each lie as far as can be from those before them."""
    squares = np.einsum("ij,ij->i", z, z)
    to_nearest_chosen = np.full(len(z), np.inf)  # squared distances
    chosen = [0]
    while len(chosen) < min(count, len(z)):
        last = chosen[-1]
        to_nearest_chosen = np.minimum(to_nearest_chosen, squares + squares[last] - 2 * (z @ z[last]))
        chosen.append(int(to_nearest_chosen.argmax()))
    return np.array(list(dict.fromkeys(chosen)))  # with too few distinct rows, some are chosen again


def _noise_free_whitening(covariance: Covariance, points: Floats) -> Floats:
    """The whitening of the kernels alone, with just enough jitter to factor them."""
    kernels_alone = replace(covariance, noise_slopes=0 * covariance.noise_slopes, offset_share=0.0)
    jitter = 1e-9
    while True:
        whitening = _whitening(replace(kernels_alone, noise_share=jitter), points)
        if whitening is not None:
            return whitening
        jitter *= 10


def _whitening(
    covariance: Covariance, x: Floats, groups: Integers | None = None, known_variances: Floats | None = None
) -> Floats | None:
    """The inverse of the Cholesky factor of R; None if R is not positive definite."""
    matrix = _lower_triangle(covariance, x, groups, known_variances)
    if not cholesky.factor(matrix):
        return None
    cholesky.invert_factor(matrix)
    return matrix


def _lower_triangle(
    covariance: Covariance, x: Floats, groups: Integers | None, known_variances: Floats | None
) -> Floats:
    """Of R, with zeros above it."""
    matrix = np.zeros((len(x), len(x)))
    scaled = warp(x, covariance.bends) / covariance.scales[:, None]
    for start in range(0, len(x), _STRIP_ROWS):
        stop = min(start + _STRIP_ROWS, len(x))
        strip = matrix[start:stop, :stop]
        for kernel, share, z in zip(covariance.kernels, covariance.shares, scaled, strict=True):
            strip += share * correlation(kernel, squared_distances(z[start:stop], z[:stop]))[0]
        if groups is not None:
            strip += covariance.offset_share * (groups[start:stop, None] == groups[:stop])
        strip[:, start:] *= np.tri(stop - start)
    np.fill_diagonal(matrix, covariance.total_variance(x, known_variances))
    return matrix
