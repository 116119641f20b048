"""Curves without a peak: polynomials and natural cubic splines, chosen by leave-one-out error.

One kind is chosen for all sweeps of a response, since a single sweep has too few points to choose by.
A positive response may be fitted as its logarithm, which suits those that rise as knock does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.models.sweeps.curves import Curve, Points, Residuals, estimate_noise, without_outliers

_MAX_POLYNOMIAL_TERMS = 4
_MAX_SPLINE_TERMS = 8
_TIE = 1.03  # errors within this factor of the smallest count as equal, and the simplest kind wins


@dataclass(frozen=True)
class _Kind:
    terms: int
    is_spline: bool
    is_logarithmic: bool

    def for_sweep(self, points: Points) -> "_Kind":
        """With no more terms than leave a degree of freedom."""
        terms = min(self.terms, points.settings - 1)
        return replace(self, terms=terms, is_spline=self.is_spline and terms > 3)

    def basis(self, points: Points, x: Floats) -> Floats:
        """Shape (x, terms). A spline's knots lie at quantiles of the points."""
        from scipy.interpolate import CubicSpline

        if self.is_spline:
            knots = np.quantile(np.unique(points.x[points.used]), np.linspace(0, 1, self.terms))
            return np.asarray(CubicSpline(knots, np.eye(self.terms), bc_type="natural")(x))
        coded = 2 * (x - points.low) / (points.high - points.low) - 1
        return np.vander(coded, self.terms)


@dataclass(frozen=True, eq=False)
class _LeastSquares:
    """The pseudo-inverse turns the used points into the coefficients."""

    kind: _Kind
    coefficients: Floats
    pseudo_inverse: Floats
    residuals: Residuals


@dataclass(frozen=True, eq=False)
class SmoothCurve(Curve):
    """A least-squares polynomial or spline."""

    fit: _LeastSquares

    def __call__(self, x: Floats) -> Floats:
        values = self.fit.kind.basis(self.points, x) @ self.fit.coefficients
        return np.exp(values) if self.fit.kind.is_logarithmic else values

    def standard_error(self, x: Floats) -> Floats:
        influence = self.fit.kind.basis(self.points, x) @ self.fit.pseudo_inverse
        error = np.sqrt(self.noise.variance * np.sum(influence**2, axis=1))
        return np.asarray(error * self(x) if self.fit.kind.is_logarithmic else error)

    def describe(self) -> str:
        kind = self.fit.kind
        words = f"polynomial of degree {kind.terms - 1}"
        if kind.is_spline:
            words = f"spline with {kind.terms} knots"
        return f"{words}, of the logarithm" if kind.is_logarithmic else words


def fit_smooth_curves(sweeps: Sequence[Points]) -> list[SmoothCurve]:
    """A curve for each sweep of one response."""
    return without_outliers(sweeps, _fit_best_kind)


def _fit_best_kind(sweeps: Sequence[Points]) -> list[SmoothCurve]:
    fits_by_kind = [[_fit(kind, points) for points in sweeps] for kind in _kinds(sweeps)]
    errors = np.array([list(map(_held_out_error, fits, sweeps)) for fits in fits_by_kind])
    # The geometric mean lets no sweep outvote the others by its size or by an outlier.
    mean_errors = np.exp(np.log(errors).mean(axis=1))
    fits = fits_by_kind[int(np.argmax(mean_errors <= _TIE * mean_errors.min()))]
    noises = estimate_noise([fit.residuals for fit in fits])
    return [
        SmoothCurve(points=points, residuals=fit.residuals, noise=noise, fit=fit)
        for points, fit, noise in zip(sweeps, fits, noises, strict=True)
    ]


def _kinds(sweeps: Sequence[Points]) -> list[_Kind]:
    """Those that most sweeps have enough points for, the simplest first."""
    usual_settings = int(np.median([points.settings for points in sweeps]))
    max_terms = int(np.clip(usual_settings - 1, 2, _MAX_SPLINE_TERMS))
    is_positive = all(points.y[points.used].min() > 0 for points in sweeps)
    scales = (False, True) if is_positive else (False,)
    kinds = []
    for terms in range(2, max_terms + 1):
        for is_logarithmic in scales:
            if terms <= _MAX_POLYNOMIAL_TERMS:
                kinds.append(_Kind(terms=terms, is_spline=False, is_logarithmic=is_logarithmic))
            if terms >= _MAX_POLYNOMIAL_TERMS:
                kinds.append(_Kind(terms=terms, is_spline=True, is_logarithmic=is_logarithmic))
    return kinds


def _fit(kind: _Kind, points: Points) -> _LeastSquares:
    kind = kind.for_sweep(points)
    y = points.y[points.used]
    if kind.is_logarithmic:
        y = np.log(y)
    basis = kind.basis(points, points.x[points.used])
    pseudo_inverse = np.asarray(np.linalg.pinv(basis), dtype=float)
    coefficients = pseudo_inverse @ y
    fitted = basis @ coefficients
    residuals = Residuals(
        values=y - fitted,
        leverages=np.einsum("ij,ji->i", basis, pseudo_inverse),
        level=1.0 if kind.is_logarithmic else float(np.mean(abs(fitted))),
        spread=float(np.ptp(fitted)),
    )
    return _LeastSquares(
        kind=kind, coefficients=coefficients, pseudo_inverse=pseudo_inverse, residuals=residuals
    )


def _held_out_error(fit: _LeastSquares, points: Points) -> float:
    """The mean size of the leave-one-out errors, in the response's unit.

    The two ends are not counted: left out, they would be extrapolated to, which no feature does.
    """
    y = points.y[points.used]
    errors = fit.residuals.values / np.maximum(1 - fit.residuals.leverages, 1e-9)
    if fit.kind.is_logarithmic:
        errors = errors * y
    return float(np.mean(abs(errors[1:-1])) + 1e-9 * abs(y).max() + 1e-300)
