"""Fitting the joint model of `cokriging` to the new rows.

The covariance K of the rows is a sum of known matrices M_i, each times a variance v_i. Some of them are also
multiplied, element by element, by a correlation whose length scales are tuned too. The logarithms of these
parameters have priors, which matter because the rows are few. They are Student's t distributions, whose heavy
tails let the rows overrule them. With w = inv(K) y:

    cost = y' w / 2 + log det(K) / 2 + the priors' terms
    gradient by log(v_i) = v_i sum((inv(K) - w w') * M_i) / 2
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.distances import squared_distances
from kennfeld.models.base.kernels import correlation, length_scale_gradient
from kennfeld.models.base.least_squares import held_out_variances, leave_groups_out
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample
from kennfeld.models.base.transforms import Transform
from kennfeld.models.gp.prior.cokriging import KERNEL, CoKriging, JointCovariance, terms_at
from kennfeld.models.gp.prior.earlier_process import EarlierProcess, earlier_process
from kennfeld.models.gp.prior.matching import InputMap, SampleWithPrior
from kennfeld.solvers import cholesky

MAX_ROWS = 1000  # with more new rows, a prior has little to add, and this fit would be slow
_MAX_TUNING_ROWS = 400

# For each part of the covariance, its most probable standard deviation and the spread of the logarithm of
# that. They are in standard deviations of the response; shifts are in half ranges of the inputs.
_PARTS = {
    "plane": (0.03, 1.0),
    "shift": (0.03, 1.0),
    "difference": (0.08, 1.2),
    "varying_gain": (0.05, 1.0),
    "varying_shift": (0.04, 0.8),
    "similar": (0.1, 1.2),
    "carried": (1.0, 0.3),  # in those of the earlier error
    "noise": (1.0, 0.4),  # this and the offset: in those of the expected noise
    "offset": (0.5, 1.5),
}
_NOISE = list(_PARTS).index("noise")
_VARYING_PARTS = ("difference", "varying_gain", "varying_shift")
_LENGTH_SCALE = (3.0, 0.7)
_FREEDOM = 4.0  # the degrees of freedom of each part's prior
_LENGTH_FREEDOM = 100.0  # all but Gaussian, since very short length scales would pass noise off as signal
_MAX_DEVIATIONS = 12  # of a parameter from its most probable value, in spreads
_FREE_SIGMA = 2.0  # of the constant and of the gain, which the rows are to decide alone
_HELD_INPUT_SHIFT = 0.5  # the value of an input that only the prior has is that uncertain
_USUAL_NOISE = 0.02  # in standard deviations of the response
_LARGE_NOISE = 0.3
_UNKNOWN_NOISE_SPREAD = 1.0

_JITTER = 1e-8
_MAX_EVALUATIONS = 80
_CHOICES = 3  # the priors leave about so many parameters free
# Sigma takes the tuned parameters as known. With n rows, its square is raised by this over n.
_INFLATION = 25.0
_MIN_GAIN_SCORE = 4.0  # the gain of a related prior lies so many of its standard deviations from zero


def fit_joint(sample: SampleWithPrior, transform: Transform) -> Candidate | None:
    """The joint model on this scale; None unless the new rows show that the prior is related to them."""
    if len(sample.y) > MAX_ROWS:
        return None
    process = earlier_process(sample.earlier, transform)
    if process is None:
        return None
    target = transform.forward(sample.y)
    input_map = sample.earlier.input_map
    scaled = sample.on_scale_of(transform)
    scale_ratio = process.scale / transform.scale
    rows = _Rows(process, input_map, scaled, target, scale_ratio)
    tuning = rows
    if len(target) > _MAX_TUNING_ROWS:
        is_tuned_on = np.random.default_rng(0).permutation(len(target)) < _MAX_TUNING_ROWS
        tuning = _Rows(process, input_map, scaled.select(is_tuned_on), target[is_tuned_on], scale_ratio)
    fit = rows.conditioned(tuning.most_probable_parameters())
    regressor = fit.regressor
    assert isinstance(regressor, CoKriging)
    if abs(regressor.gain) < _MIN_GAIN_SCORE * regressor.gain_sigma:
        return None
    return Candidate(scaled, transform, fit)


@dataclass(eq=False)
class _Rows:
    """The new rows, and the matrices of which their covariance is made.

    A vector of parameters holds the logarithms of the standard deviations of `_PARTS`, then those of the
    length scales.

    Attributes:
        scale_ratio: One standardised unit of the earlier response, in those of the new one.
    """

    process: EarlierProcess
    input_map: InputMap
    sample: Sample
    target: Floats
    scale_ratio: float

    def __post_init__(self) -> None:
        kriging = self.process.kriging
        self.terms = terms_at(kriging, self.input_map, self.sample.x)
        self.earlier_whitened = self.terms.to_earlier_rows @ kriging.whitening.T
        known = self.sample.known_variances
        self.known_variances = 0.0 if known is None else known
        self._size_the_parts()
        self._build_matrices()

        lengths = [_LENGTH_SCALE] * self.sample.x.shape[1]
        most_probable, self.prior_sigma = np.transpose([*_PARTS.values(), *lengths])
        self.prior_mean = np.log(most_probable)
        # A prior without noise, such as a simulator, says little about that of the bench.
        unknown_share = _USUAL_NOISE**2 / self.units["noise"]
        self.prior_sigma[_NOISE] += _UNKNOWN_NOISE_SPREAD * unknown_share

    def _size_the_parts(self) -> None:
        """The variances that each part has when its parameter is 1: by column of the basis, or as a whole."""
        # The earlier response's terms are sized by a first guess of rho: the ratio of the two spreads, but
        # not far beyond what equal engines would give, since the prior may be flat where the new rows lie.
        spread = self.terms.basis[:, 1].std()
        rho = min(1 / (spread + 1e-12), 3 * max(self.scale_ratio, 1.0))
        is_held = ~self.input_map.matrix.any(axis=0)
        self.always = self._by_column(
            one=_FREE_SIGMA**2,
            mean=(_FREE_SIGMA * rho) ** 2,
            gradient=np.where(is_held, (_HELD_INPUT_SHIFT * rho) ** 2, 0.0),
        )
        self.columns = {
            "plane": self._by_column(inputs=1.0),
            "shift": self._by_column(gradient=rho**2),
            "difference": self._by_column(one=1.0),
            "varying_gain": self._by_column(mean=rho**2),
            "varying_shift": self._by_column(gradient=rho**2),
        }
        noise = (self.process.noise * rho) ** 2 + _USUAL_NOISE**2
        self.units = {
            "similar": 1.0,
            "carried": rho**2 * self.process.kriging.signal_variance,
            "noise": noise,
            "offset": noise if self.sample.groups else 0.0,
        }

    def _build_matrices(self) -> None:
        """The M_i in the order of `_PARTS`, and the part of K that has no parameter."""
        basis = self.terms.basis
        distances = squared_distances(self.terms.scaled, self.terms.scaled)
        earlier_kernel = correlation(self.process.kriging.covariance.kernels[0], distances)[0]
        codes = self.sample.group_codes()
        shapes = {
            "similar": earlier_kernel,
            "carried": _positive_part(earlier_kernel - self.earlier_whitened @ self.earlier_whitened.T),
            "noise": np.eye(len(codes)),
            "offset": codes[:, None] == codes,
        }
        matrices = {name: (basis * variances) @ basis.T for name, variances in self.columns.items()}
        matrices |= {name: self.units[name] * shape for name, shape in shapes.items()}
        self.matrices = np.stack([matrices[name] for name in _PARTS])
        self.is_varying = np.array([name in _VARYING_PARTS for name in _PARTS])
        self.constant_matrix = (basis * self.always) @ basis.T
        self.constant_matrix += np.diag(_JITTER * self.constant_matrix.diagonal() + self.known_variances)

    def _by_column(
        self, one: float = 0.0, mean: float = 0.0, gradient: float | Floats = 0.0, inputs: float = 0.0
    ) -> Floats:
        """A value for each column of `Terms.basis`."""
        new_inputs, earlier_inputs = self.input_map.matrix.shape
        return np.concatenate([[one, mean], np.zeros(earlier_inputs) + gradient, np.full(new_inputs, inputs)])

    def most_probable_parameters(self) -> Floats:
        """By L-BFGS, in spreads of the priors."""
        from scipy.optimize import minimize

        count = len(self.prior_mean)
        freedom = np.where(np.arange(count) < len(_PARTS), _FREEDOM, _LENGTH_FREEDOM)

        def cost(deviations: Floats) -> tuple[float, Floats]:
            value, gradient = self._likelihood_cost(self.prior_mean + self.prior_sigma * deviations)
            of_priors = (freedom + 1) @ np.log1p(deviations**2 / freedom) / 2
            by_priors = (freedom + 1) * deviations / (freedom + deviations**2)
            return value + of_priors, self.prior_sigma * gradient + by_priors

        def search(start: Floats) -> Any:
            bounds = [(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)] * count
            options = {"maxfun": _MAX_EVALUATIONS, "ftol": 1e-5, "gtol": 0.05}
            return minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)

        # Unexpected scatter is either noise or a rough difference, and each has a minimum of its own.
        noisy = np.zeros(count)
        noisy[_NOISE] = max(np.log(_LARGE_NOISE**2 / self.units["noise"]) / 2 / self.prior_sigma[_NOISE], 1)
        found = min(search(np.zeros(count)), search(noisy), key=lambda result: result.fun)
        return np.asarray(self.prior_mean + self.prior_sigma * found.x)

    def _matrix(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """K; the correlation in it; and the varying parts times that correlation's slopes."""
        variances = np.exp(2 * parameters[: len(_PARTS)])
        z = self.sample.x / np.exp(parameters[len(_PARTS) :])
        values, slopes = correlation(KERNEL, squared_distances(z, z), with_slope=True)
        fixed = np.tensordot(variances * ~self.is_varying, self.matrices, axes=1)
        varying = np.tensordot(variances * self.is_varying, self.matrices, axes=1)
        return self.constant_matrix + fixed + varying * values, values, varying * slopes

    def _likelihood_cost(self, parameters: Floats) -> tuple[float, Floats]:
        """The negative log marginal likelihood, and its gradient."""
        matrix, correlations, slopes = self._matrix(parameters)
        whitening = _whitening(matrix)
        inverse = whitening.T @ whitening
        weights = inverse @ self.target
        cost = self.target @ weights / 2 - np.log(whitening.diagonal()).sum()

        contrast = inverse - np.outer(weights, weights)
        of_fixed = np.tensordot(self.matrices, contrast)
        of_varying = np.tensordot(self.matrices, contrast * correlations)
        by_parts = np.exp(2 * parameters[: len(_PARTS)]) * np.where(self.is_varying, of_varying, of_fixed)
        z = self.sample.x / np.exp(parameters[len(_PARTS) :])
        by_lengths = length_scale_gradient(contrast * slopes, z)
        return float(cost), np.concatenate([by_parts, by_lengths])

    def _covariance(self, parameters: Floats) -> JointCovariance:
        variances = dict(zip(_PARTS, np.exp(2 * parameters[: len(_PARTS)]), strict=True))
        fixed = self.always.copy()
        varying = np.zeros_like(fixed)
        for name, columns in self.columns.items():
            total = varying if name in _VARYING_PARTS else fixed
            total += variances[name] * columns
        return JointCovariance(
            fixed=fixed,
            varying=varying,
            scales=np.exp(parameters[len(_PARTS) :]),
            **{name: float(variances[name] * unit) for name, unit in self.units.items()},
        )

    def conditioned(self, parameters: Floats) -> Fit:
        """The posterior under these parameters, with its held-out errors in closed form."""
        sample = self.sample
        kriging = self.process.kriging
        covariance = self._covariance(parameters)
        whitening = _whitening(self._matrix(parameters)[0])
        inverse = whitening.T @ whitening
        weights = inverse @ self.target
        inflation = 1 + _INFLATION / sample.independent_rows

        # The posterior of the constant coefficient of g, whose prior variance is v.
        g = self.terms.basis[:, 1]
        v = covariance.fixed[1]
        gain = v * g @ weights
        gain_variance = max(v - v**2 * g @ inverse @ g, 0.0)
        regressor = CoKriging(
            earlier=kriging,
            input_map=self.input_map,
            covariance=covariance,
            points=sample.x,
            weights=weights,
            earlier_weights=-covariance.carried * (weights @ self.earlier_whitened) @ kriging.whitening,
            whitening=whitening,
            inflation=inflation,
            gain=float(gain / self.scale_ratio),
            gain_sigma=float(np.sqrt(inflation * gain_variance) / self.scale_ratio),
        )

        def block(rows: Integers) -> Floats:
            return inverse[np.ix_(rows, rows)]

        def held_out(values: Floats, groups: list[Integers]) -> Floats:
            return leave_groups_out(inverse @ values, inverse.diagonal(), block, groups)

        with_noise = held_out_variances(inverse.diagonal(), block, sample.groups)
        without_noise = with_noise - covariance.noise - covariance.offset - self.known_variances
        return Fit(
            regressor=regressor,
            noise=float(np.sqrt(covariance.noise + covariance.offset)),
            loo_residual=weights / inverse.diagonal(),
            loo_variance=np.maximum(without_noise, 0),
            held_out=held_out,
            choices=_CHOICES,
        )


def _positive_part(matrix: Floats) -> Floats:
    """A covariance that is a difference of large terms, without the negative eigenvalues of its rounding."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return np.asarray((eigenvectors * np.maximum(eigenvalues, 0)) @ eigenvectors.T)


def _whitening(matrix: Floats) -> Floats:
    """The inverse of the Cholesky factor. The diagonal is raised until rounding leaves one."""
    jitter = 0.0
    while True:
        factor = np.tril(matrix + jitter * np.diag(matrix.diagonal()))
        if cholesky.factor(factor):
            cholesky.invert_factor(factor)
            return factor
        jitter = max(10 * jitter, 1e-12)
