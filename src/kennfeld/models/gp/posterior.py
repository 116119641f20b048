"""The posterior of a Gaussian process: exact, or through inducing points where the rows are too many."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.stored import RECOMPUTED, stored
from kennfeld.models.base.least_squares import least_squares_residuals, leave_groups_out
from kennfeld.models.base.regressor import Fit, Regressor
from kennfeld.models.base.training import Sample
from kennfeld.models.gp.covariance import Covariance, warp
from kennfeld.models.gp.kernels import TITLES
from kennfeld.models.gp.likelihood import MAX_WEIGHT_SUM, fill
from kennfeld.solvers import cholesky

_REAL_GAIN = 0.95  # a rough kernel is no drift if it lowers the error on held-out blocks of rows to this
_LONGEST_SCALE = 1.5  # times the median one
_INDUCING_POINTS, _CHUNK = 1500, 1024


@stored("gp.posterior")
@dataclass(frozen=True, eq=False)
class Kriging(Regressor):
    """A Gaussian process with zero prior mean, given the data.

    Attributes:
        points: The coded training inputs, or the inducing points.
        lasting: How many of the kernels are known to describe the engine and not the bench's drift.
        parts: How many of them make the mean. The variance of the others counts as uncertainty.
        sparse_whitening: With inducing points, `whitening`, which they alone do not determine.
        groups: A code for each point; those of a group share an offset, which no prediction includes.
        whitening: The matrix W by which the data lower the variance: by |W k|^2 for covariances k.
    """

    covariance: Covariance
    points: Floats
    signal_variance: float
    weights: Floats
    lasting: int
    parts: int
    sparse_whitening: Floats | None = None
    groups: Integers | None = None
    whitening: Any = field(default=None, metadata=RECOMPUTED)

    def __post_init__(self) -> None:
        if self.whitening is None:
            with one_blas_thread():  # as in the fit, so that a loaded model repeats it to the last bit
                whitening = self.sparse_whitening
                if whitening is None:
                    whitening = _whitening(self.covariance, self.points, self.groups)
            object.__setattr__(self, "whitening", whitening)

    def mean(self, x: Array) -> Array:
        return self.covariance.between(x, self.points, self.parts) @ x.__array_namespace__().asarray(
            self.weights
        )

    def variance(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        whitened = self.covariance.between(x, self.points, self.parts) @ xp.asarray(self.whitening).T
        return self.signal_variance * (self.covariance.shares.sum() - xp.sum(whitened * whitened, axis=1))

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        def whitened(x: Floats) -> Floats:
            return np.asarray(self.covariance.between(x, self.points, self.parts) @ self.whitening.T)

        theirs = whitened(points)
        return lambda x: self.signal_variance * (self.covariance.between(x, points) - whitened(x) @ theirs.T)

    def with_capped_length_scales(self) -> "Kriging":
        """With few rows a weak input gets an endless length scale, and would never be varied again."""
        if self.sparse_whitening is not None:
            return self
        scales = self.covariance.scales
        capped = np.minimum(scales, _LONGEST_SCALE * np.median(scales, axis=1, keepdims=True))
        return replace(self, covariance=replace(self.covariance, scales=capped), whitening=None)

    def noise_factor(self, x: Floats) -> Floats:
        covariance = self.covariance
        in_the_middle = covariance.noise_share + covariance.offset_share
        return np.sqrt((covariance.noise(x) + covariance.offset_share) / in_the_middle)

    def mean_only(self) -> "Kriging":
        return replace(self, sparse_whitening=np.zeros((0, len(self.points))), whitening=None)

    def smooth(self) -> "Kriging":
        return self if self.parts == self.lasting else replace(self, parts=self.lasting)

    def describe(self) -> str:
        covariance = self.covariance
        extras = {
            "warped inputs": covariance.bends is not None,
            "varying noise": covariance.noise_slopes.any(),
            "an offset for each group": covariance.offset_share > 0,
            f"{len(self.points)} inducing points": self.sparse_whitening is not None and self.whitening.size,
        }
        kernels = " + ".join(TITLES[kernel] for kernel in covariance.kernels)
        return ", ".join(["Gaussian process", kernels, *(text for text, has in extras.items() if has)])


def exact_fit(covariance: Covariance, sample: Sample, target: Floats, choices: int) -> Fit:
    """Condition on every row."""
    groups = sample.group_codes() if sample.groups else None
    covariance, root, weights = _well_conditioned(covariance, sample.x, groups, target)
    diagonal = np.einsum("ij,ij->j", root, root)
    variance, parts = float(target @ weights) / len(target), len(covariance.kernels)

    def block(rows: Integers) -> Floats:
        columns = root[rows.min() :, rows]
        return np.asarray(columns.T @ columns)

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        return leave_groups_out((root @ values) @ root, diagonal, block, groups)

    lasting = parts if parts == 1 or _helps_across_blocks(covariance, sample, target, root, weights) else 1
    # Sigma takes the tuned parameters as known, which with few rows they are not.
    doubt = float(np.exp(min(3 * choices / len(target), 1.5)))
    regressor = Kriging(
        covariance=covariance,
        points=sample.x,
        signal_variance=doubt * variance,
        weights=weights,
        lasting=lasting,
        parts=parts,
        groups=groups,
        whitening=root,
    )
    # With P = inv(R), the rows g have the covariance inv(P[g, g]) given all the others.
    left_out = 1 / diagonal
    for rows in sample.groups:
        left_out[rows] = np.linalg.inv(block(rows)).diagonal()
    loo_variance = variance * np.maximum(left_out - covariance.noise(sample.x) - covariance.offset_share, 0)
    noise = (variance * (covariance.noise_share + covariance.offset_share)) ** 0.5
    return Fit(regressor, noise, weights / diagonal, loo_variance, held_out, choices)


def _well_conditioned(
    covariance: Covariance, x: Floats, groups: Integers | None, target: Floats
) -> tuple[Covariance, Floats, Floats]:
    """The covariance with enough noise to bound the weights, its whitening matrix, and those weights."""
    while True:
        root = _whitening(covariance, x, groups)
        factor = 10.0
        if root is not None:
            weights = (root @ target) @ root
            factor = 1.5 * abs(weights).sum() / MAX_WEIGHT_SUM
            if abs(weights).sum() <= MAX_WEIGHT_SUM:
                return covariance, root, weights
        covariance = replace(covariance, noise_share=factor * covariance.noise_share)


def _helps_across_blocks(
    covariance: Covariance, sample: Sample, target: Floats, root: Floats, weights: Floats
) -> bool:
    """Does the rough part predict rows whose neighbours in the run order are left out with them?"""
    squares = np.zeros(2)
    for rows in sample.blocks():
        columns = root[rows[0] :, rows]
        residual = np.linalg.solve(columns.T @ columns, weights[rows])
        others = weights - (columns @ residual) @ root[rows[0] :]
        smooth = covariance.between(sample.x[rows], sample.x, 1) @ others
        squares += [residual @ residual, np.sum((target[rows] - smooth) ** 2)]
    return bool(squares[0] < _REAL_GAIN**2 * squares[1])


def sparse_fit(covariance: Covariance, sample: Sample, target: Floats, choices: int) -> Fit:
    """Condition through inducing points. What they cannot express at a row counts as that row's noise.

    This is FITC (Snelson and Ghahramani, NIPS 18, 2006).
    """
    from scipy.linalg import blas

    x, prior = sample.x, covariance.shares.sum()
    # A group's offset does not average out over its rows, so each row's noise takes it once for each.
    codes = sample.group_codes()
    offsets = covariance.offset_share * np.bincount(codes)[codes]
    points = x[_farthest(warp(x, covariance.bends) / covariance.scales[0], _INDUCING_POINTS)]
    jitter = replace(covariance, noise_share=1e-9, noise_slopes=0 * covariance.noise_slopes, offset_share=0.0)
    while (root := _whitening(jitter, points)) is None:
        jitter = replace(jitter, noise_share=10 * jitter.noise_share)
    basis, chunks = (
        np.empty((len(x), len(points))),
        [np.s_[at : at + _CHUNK] for at in range(0, len(x), _CHUNK)],
    )
    for rows in chunks:
        basis[rows] = blas.dtrmm(1.0, root.T, covariance.between(x[rows], points).T, trans_a=1).T
    spread = np.sqrt(
        covariance.noise(x) + offsets + np.maximum(prior - np.einsum("ij,ij->i", basis, basis), 0)
    )
    basis /= spread[:, None]
    gains, axes = np.linalg.eigh(basis.T @ basis)
    gains = np.maximum(gains, 0)
    posterior = axes / np.sqrt(1 + gains)
    for rows in chunks:
        basis[rows] = basis[rows] @ posterior
    scaled, diagonal = target / spread, np.maximum(1 - np.einsum("ij,ij->i", basis, basis), 1e-12)
    projected = scaled @ basis
    residuals = least_squares_residuals(basis, diagonal, scaled, scaled - basis @ projected)
    variance, parts = float(scaled @ scaled - projected @ projected) / len(x), len(covariance.kernels)
    whitening = (axes * np.sqrt(gains / (1 + gains))).T @ root

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        return np.asarray(spread * residuals(values / spread, groups))

    regressor = Kriging(covariance, points, variance, (posterior @ projected) @ root, parts, parts, whitening)
    loo_variance = variance * np.maximum(spread**2 / diagonal - covariance.noise(x) - offsets, 0)
    noise = (variance * (covariance.noise_share + covariance.offset_share)) ** 0.5
    return Fit(regressor, noise, held_out(target, []), loo_variance, held_out, choices)


def _farthest(z: Floats, count: int) -> Integers:
    """Rows that each lie as far as can be from those before them."""
    sizes, gaps, chosen = np.einsum("ij,ij->i", z, z), np.full(len(z), np.inf), [0]
    while len(chosen) < count:
        gaps = np.minimum(gaps, sizes + sizes[chosen[-1]] - 2 * (z @ z[chosen[-1]]))
        chosen.append(int(gaps.argmax()))
    return np.unique(chosen)


def _whitening(covariance: Covariance, x: Floats, groups: Integers | None = None) -> Floats | None:
    matrix = np.zeros((len(x), len(x)))
    fill(covariance, x, groups, matrix)
    if not cholesky.factor(matrix):
        return None
    cholesky.invert_factor(matrix)
    return matrix
