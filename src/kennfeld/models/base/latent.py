"""A Gaussian process that is seen only through observations which are not Gaussian in it.

The latent function f is a nearly linear trend plus a smooth deviation from it. Where rows come in groups,
each group adds an offset.

The posterior is approximated by expectation propagation (EP): each row's likelihood is replaced by a Gaussian
"site" with precision tau and precision times mean nu. A site is fitted so that, with the posterior of all the
other rows (the "cavity"), it gives the mean and variance that the true likelihood gives with it.
Hyperparameters maximise EP's marginal likelihood under weak priors. See Rasmussen and Williams,
Gaussian Processes for Machine Learning, 2006, sections 3.6 and 5.5.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.covariance import Covariance
from kennfeld.models.base.distances import squared_distances
from kennfeld.models.base.kernels import Kernel, correlation, length_scale_gradient
from kennfeld.models.base.regressor import Regressor

_TREND_SCALE = 6.0  # in coded inputs, whose ranges are 2
_KERNELS: tuple[Kernel, ...] = ("squared-exponential", "matern52")

# The bounds of a hyperparameter, then the mean and standard deviation of its prior.
Prior = tuple[float, float, float, float]
_LOG_TREND_SIZE: Prior = (np.log(0.5), np.log(1000), np.log(100), 1.5)
_LOG_DEVIATION_RATIO: Prior = (np.log(0.003), np.log(1), np.log(0.03), 1.0)  # its size over the trend's
_LOG_OFFSET_RATIO: Prior = (np.log(1e-4), np.log(1), np.log(0.01), 1.5)
_LOG_LENGTH: Prior = (np.log(0.15), np.log(30), np.log(1.5), 1.0)

_DAMPING = 0.6
_MAX_SWEEPS = 40
_SETTLED = 0.01  # the largest change of a posterior mean, in its standard deviations
_MAX_EVALUATIONS = 40

Process = TypeVar("Process", bound=Regressor, covariant=True)


class Likelihood(Protocol):
    """How the rows' observations depend on the latent function."""

    @property
    def priors(self) -> tuple[Prior, ...]:
        """Of its own parameters."""

    def moments(self, mean: Floats, variance: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Of each row's likelihood times this Gaussian: the log of its integral, its mean and variance."""


@stored("gp.latent")
@dataclass(frozen=True, eq=False)
class LatentProcess(Regressor):
    """The posterior of the latent function.

    Attributes:
        covariance: The prior's, with the trend's variance as 1. That variance is `signal_variance`.
        whitening: The matrix W by which the rows lower the variance: by |W k|^2 for covariances k.
        scatter: A variance that is added everywhere.
    """

    covariance: Covariance
    points: Floats
    signal_variance: float
    weights: Floats
    whitening: Floats
    scatter: float = 0.0

    def mean(self, x: Array) -> Array:
        return self.covariance.between(x, self.points) @ x.__array_namespace__().asarray(self.weights)

    def variance(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        whitened = self.covariance.between(x, self.points) @ xp.asarray(self.whitening).T
        unexplained = self.covariance.shares.sum() - xp.sum(whitened * whitened, axis=1)
        return self.signal_variance * xp.maximum(unexplained, 0.0) + self.scatter

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        def whitened(x: Floats) -> Floats:
            return np.asarray(self.covariance.between(x, self.points) @ self.whitening.T)

        at_points = whitened(points)
        return lambda x: (
            self.signal_variance * (self.covariance.between(x, points) - whitened(x) @ at_points.T)
        )

    def noise_factor(self, x: Floats) -> Floats:
        return np.ones(len(x))

    def smooth(self) -> "LatentProcess":
        return self

    def mean_only(self) -> "LatentProcess":
        return self

    def with_capped_length_scales(self) -> "LatentProcess":
        """The prior of the latent process keeps its length scales short already."""
        return self

    def describe(self) -> str:
        return "a latent Gaussian process"


@dataclass(frozen=True, eq=False)
class LatentFit(Generic[Process]):
    """The posterior, and what was learnt with it.

    Attributes:
        parameters: Those of the likelihood.
        log_evidence: The marginal likelihood, with the hyperparameters' priors.
        held_out: The latent function's mean and variance at each row, when it is left out with its group.
    """

    process: Process
    parameters: Floats
    log_evidence: float
    held_out: Callable[[list[Integers]], tuple[Floats, Floats]]


def fit_latent(
    x: Floats,
    likelihood: Likelihood,
    groups: Integers | None = None,
    widening: float = 1.0,
    sizes: tuple[float, float] | None = None,
) -> LatentFit[LatentProcess]:
    """The most probable hyperparameters for rows of coded inputs, and the posterior under them.

    Args:
        groups: A code for each row.
        widening: The factor on the deviation's most probable size, for the posterior.
        sizes: Where they are known beforehand, the most probable size of the trend, and the deviation's
            over that.
    """
    from scipy.optimize import minimize

    priors = [_LOG_TREND_SIZE, _LOG_DEVIATION_RATIO, _LOG_OFFSET_RATIO, *[_LOG_LENGTH] * x.shape[1]]
    priors += likelihood.priors
    lower, upper, prior_mean, prior_sigma = np.transpose(priors)
    if sizes is not None:
        prior_mean[:2] = np.clip(np.log(sizes), lower[:2], upper[:2])
    approximation = _Approximation(x, likelihood, groups)

    def cost(parameters: Floats) -> tuple[float, Floats]:
        approximation.update(parameters)
        distance = (parameters - prior_mean) / prior_sigma
        value = distance @ distance / 2 - approximation.log_evidence()
        return value, distance / prior_sigma - approximation.gradient()

    options = {"maxfun": _MAX_EVALUATIONS, "ftol": 1e-4, "maxls": 5}
    bounds = np.column_stack([lower, upper])
    best = minimize(cost, prior_mean, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    log_evidence = -cost(best.x)[0]
    if widening != 1:
        best.x[1] += np.log(widening)
        approximation.update(best.x)
    return LatentFit(
        process=approximation.process(),
        parameters=approximation.own_parameters,
        log_evidence=log_evidence,
        held_out=approximation.held_out,
    )


class _Approximation:
    """The sites, and the posterior that they give. Each update starts from the sites of the last."""

    def __init__(self, x: Floats, likelihood: Likelihood, groups: Integers | None) -> None:
        self.x = x
        self.likelihood = likelihood
        self.same_group = np.zeros((len(x),) * 2) if groups is None else 1.0 * (groups[:, None] == groups)
        self.tau = np.zeros(len(x))
        self.nu = np.zeros(len(x))
        self.trend = correlation(_KERNELS[0], squared_distances(x, x) / _TREND_SCALE**2)[0]

    def update(self, parameters: Floats) -> None:
        """Run EP to convergence under these hyperparameters."""
        inputs = self.x.shape[1]
        self.signal_variance, self.share, self.offset_share = np.exp(2 * parameters[:3])
        self.scales = np.exp(parameters[3 : 3 + inputs])
        self.own_parameters = parameters[3 + inputs :]
        scaled = self.x / self.scales
        self.deviation, self.slopes = correlation(
            _KERNELS[1], squared_distances(scaled, scaled), with_slope=True
        )
        offsets = self.offset_share * self.same_group
        self.prior = self.signal_variance * (self.trend + self.share * self.deviation + offsets)
        self._condition()
        for _ in range(_MAX_SWEEPS):
            before = self.mean
            self._refit_sites()
            self._condition()
            if np.max(abs(self.mean - before) / np.sqrt(self.variance)) < _SETTLED:
                break

    def _condition(self) -> None:
        """The posterior and the cavities. With S = diag(tau), B = I + sqrt(S) K sqrt(S) = L L'."""
        from scipy.linalg import cholesky, solve_triangular

        root = np.sqrt(self.tau)
        self.factor = cholesky(np.eye(len(root)) + root[:, None] * self.prior * root, lower=True)
        self.whitening = solve_triangular(self.factor, np.diag(root), lower=True)
        whitened = self.whitening @ self.prior
        self.weights = self.nu - (whitened @ self.nu) @ self.whitening
        self.mean = self.prior @ self.weights
        self.variance = np.maximum(self.prior.diagonal() - np.sum(whitened**2, axis=0), 1e-10)
        self.cavity_variance = 1 / np.maximum(1 / self.variance - self.tau, 1 / self.prior.diagonal())
        self.cavity_mean = self.cavity_variance * (self.mean / self.variance - self.nu)

    def _refit_sites(self) -> None:
        _, mean, variance = self.likelihood.moments(
            self.cavity_mean, self.cavity_variance, self.own_parameters
        )
        # A row that contradicts the others would widen the posterior. It is taken only to shift it.
        tau = np.maximum(1 / variance - 1 / self.cavity_variance, 0)
        nu = mean * (tau + 1 / self.cavity_variance) - self.cavity_mean / self.cavity_variance
        self.tau += _DAMPING * (tau - self.tau)
        self.nu += _DAMPING * (nu - self.nu)

    def _log_integrals(self, parameters: Floats) -> float:
        return float(self.likelihood.moments(self.cavity_mean, self.cavity_variance, parameters)[0].sum())

    def log_evidence(self) -> float:
        """Equation 3.65 of the book, arranged so that a site's precision may be zero."""
        precision = 1 / self.cavity_variance
        mean = self.cavity_mean
        of_cavities = (precision * mean * (self.tau * mean - 2 * self.nu) - self.nu**2) / (
            precision + self.tau
        )
        of_sites = np.log1p(self.tau / precision) + self.nu * self.mean + of_cavities
        log_determinant = np.log(self.factor.diagonal()).sum()
        return float(self._log_integrals(self.own_parameters) + of_sites.sum() / 2 - log_determinant)

    def gradient(self) -> Floats:
        """Of the log evidence. For a parameter of K it is tr((w w' - W'W) dK) / 2, with the sites held."""
        contrast = np.outer(self.weights, self.weights) - self.whitening.T @ self.whitening
        deviation_variance = self.signal_variance * self.share
        by_sizes = [
            np.vdot(contrast, self.prior),
            deviation_variance * np.vdot(contrast, self.deviation),
            self.signal_variance * self.offset_share * np.vdot(contrast, self.same_group),
        ]
        by_lengths = length_scale_gradient(deviation_variance * contrast * self.slopes, self.x / self.scales)
        steps = 1e-3 * np.eye(len(self.own_parameters))
        by_own = [
            self._log_integrals(self.own_parameters + step) - self._log_integrals(self.own_parameters - step)
            for step in steps
        ]
        return np.concatenate([by_sizes, by_lengths, np.divide(by_own, 2e-3)])

    def held_out(self, groups: list[Integers]) -> tuple[Floats, Floats]:
        """The cavities, with the sites of a row's whole group taken out of their joint posterior."""
        mean = self.cavity_mean.copy()
        variance = self.cavity_variance.copy()
        for rows in groups:
            whitened = self.whitening @ self.prior[:, rows]
            joint = self.prior[np.ix_(rows, rows)] - whitened.T @ whitened
            widening = np.eye(len(rows)) - joint * self.tau[rows]
            mean[rows] = np.linalg.solve(widening, self.mean[rows] - joint @ self.nu[rows])
            variance[rows] = np.maximum(np.linalg.solve(widening, joint).diagonal(), 1e-10)
        return mean, variance

    def process(self) -> LatentProcess:
        """The posterior, without the groups' offsets."""
        inputs = self.x.shape[1]
        covariance = Covariance(
            kernels=_KERNELS,
            scales=np.array([np.full(inputs, _TREND_SCALE), self.scales]),
            shares=np.array([1, self.share]),
            bends=None,
            noise_share=0.0,
            noise_slopes=np.zeros(inputs),
        )
        return LatentProcess(
            covariance=covariance,
            points=self.x,
            signal_variance=float(self.signal_variance),
            weights=self.signal_variance * self.weights,
            whitening=np.sqrt(self.signal_variance) * self.whitening,
        )
