"""A response that is flat up to a border and rises beyond it, as knock, smoke and misfire do.

A stationary Gaussian process cannot follow such a bend: it takes the misfit for noise, and is then too
sure just where a limit binds. But the distance to the border is a smooth function f of the inputs, so

    y = floor(x) + rise * softplus(f(x)) + noise,

with a plane as the floor and a latent Gaussian process as f. A flat row says that f is low there, a
raised row says what f is, and an aborted run says that f lies above the level at which runs abort.

A few rows may be gross errors. One that is too high could also be the only row in a corner where the border
comes sooner. So the mean ignores it, but the uncertainty of f around it grows until sigma has its size.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.latent import LatentFit, Prior, fit_latent
from kennfeld.models.base.outliers import OutlierInflated
from kennfeld.models.base.regressor import Fit, Regressor
from kennfeld.models.base.training import Sample
from kennfeld.models.base.transforms import Transform

MAX_ROWS = 800  # with more, a Gaussian process resolves the bend, and this fit would be slow
_ROWS = range(30, MAX_ROWS + 1)
_CURVED_FLOOR_RATIO = 0.6  # on a flat floor it is 1 or more, since no model predicts noise
# With few rows near the border, an onset often has the better sigma even where the floor is a little curved.
_FEW_ROWS = 250
_CURVED_FLOOR_RATIO_OF_FEW = 0.23
_MIN_FLAT_SHARE = 0.35
_MIN_HEIGHT = 12  # of the highest row above the floor, in the floor's scatter
_MIN_RAISED_ROWS = 2
_GROSS_SHARE = 0.002  # of the rows, that may hold any value
_SUSPECT_CHANCE = 0.1  # of being a gross error, from which on the mean no longer follows a row in full
_MIN_GAIN = 2.0  # in the held-out log density, over the other kinds of model
_MAX_ERROR_RATIO = 1.25  # of its held-out error to theirs
# Few rows lie near the border, so its bends may well be larger than their most probable size.
WIDENING = 1.6
_ENOUGH_RAISED_ROWS = 12

_RAISED = 3.0  # times the floor's scatter
_GAPS = 5  # between the highest rows, whose mean is taken
_GAPS_TO_ABORT = 2.3  # the 90% quantile of an exponential distribution, in its means
_MIN_LOG_ABORT_HEIGHT = -1.0
_MAX_LEAST_LOG_ABORT_HEIGHT = 1.5

# The posterior of y is skewed. Its sigma is set so that this many of them reach the true quantile.
_MATCHED_SIGMAS = 2.5
_NODES = np.linspace(-5, 5, 31)


@stored("gp.onset")
@dataclass(frozen=True, eq=False)
class Onset(Regressor):
    """A plane, plus the softplus of a latent process.

    Attributes:
        floor: The plane's value in the middle, then its slopes.
        floor_variance: Its uncertainty.
    """

    process: Regressor
    floor: Floats
    floor_variance: float
    rise: float

    def mean(self, x: Array) -> Array:
        floor = x.__array_namespace__().asarray(self.floor)
        return floor[0] + x @ floor[1:] + self.rise * _softplus(self.process.mean(x))

    def variance(self, x: Array) -> Array:
        return self.spread_of(self.process.mean(x), self.process.variance(x)) ** 2 + self.floor_variance

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        """The errors are correlated as those of the latent process are."""
        latent = self.process.covariance_with(points)

        def slope(x: Floats) -> Floats:
            variance = self.process.variance(x) + 1e-12
            return np.asarray(self.spread_of(self.process.mean(x), variance) / np.sqrt(variance))

        slope_at_points = slope(points)
        return lambda x: slope(x)[:, None] * latent(x) * slope_at_points + self.floor_variance

    def noise_factor(self, x: Floats) -> Floats:
        return np.ones(len(x))

    def smooth(self) -> "Onset":
        return self

    def mean_only(self) -> "Onset":
        return self

    def with_capped_length_scales(self) -> "Onset":
        return replace(self, process=self.process.with_capped_length_scales())

    def describe(self) -> str:
        return f"Onset: flat, then rising with {self.process.describe()}"

    def spread_of(self, latent_mean: Array, latent_variance: Array) -> Array:
        """The sigma that the latent process gives the response."""
        xp = latent_mean.__array_namespace__()
        upper = latent_mean + _MATCHED_SIGMAS * xp.sqrt(latent_variance + 1e-12)
        return self.rise * (_softplus(upper) - _softplus(latent_mean)) / _MATCHED_SIGMAS


def with_onset(rival: Candidate) -> Candidate:
    """The model of an onset if the response has one and held-out rows favour it; else the rival."""
    sample = rival.sample
    if len(sample.y) not in _ROWS or sample.standard_errors is not None:  # it cannot weight rows
        return rival
    transform = Transform.fit("none", sample.y)
    target = transform.forward(sample.y)
    x, groups = with_aborted(sample)
    floor = find_floor(sample.x, target, runs_abort=len(x) > len(target))
    if floor is None or _floor_is_curved(rival, target, *floor):
        return rival
    plane, scatter = floor
    likelihood = OnsetLikelihood(
        x=sample.x, target=target, aborted=len(x) - len(target), plane=plane, scatter=scatter
    )
    latent = fit_latent(x, likelihood, groups, widening=_widening(likelihood))
    candidate = Candidate(sample, transform, as_fit(latent, likelihood, sample))

    gain = gain_over(rival, candidate, likelihood.held_out_log_density(latent, sample.groups))
    is_accurate = _error(candidate) <= _MAX_ERROR_RATIO * _error(rival)
    if gain <= _MIN_GAIN or not is_accurate:
        return rival
    return _with_gross_errors(candidate, likelihood.chance_of_gross_error(latent))


def _widening(likelihood: "OnsetLikelihood") -> float:
    """Only the raised rows show how the border bends. With few, the factor grows as a standard error does."""
    raised_rows = np.sum(likelihood.heights > _RAISED * likelihood.scatter)
    return WIDENING * float(np.sqrt(max(_ENOUGH_RAISED_ROWS / raised_rows, 1)))


def _with_gross_errors(candidate: Candidate, chances: Floats) -> Candidate:
    """Name the rows that were taken for gross errors, and widen sigma around those that are too high.

    The variance is added to the latent function, so that the response's upper bound keeps rising beyond such
    a row, as it would behind a border.
    """
    from scipy.spatial import KDTree

    onset = candidate.fit.regressor
    assert isinstance(onset, Onset)
    x = candidate.sample.x
    candidate = replace(candidate, discounted=tuple(np.flatnonzero(chances > 0.5).tolist()))
    residuals = candidate.target - onset.mean(x)
    is_suspect = (chances > _SUSPECT_CHANCE) & (residuals > 0)
    if not is_suspect.any():
        return candidate

    # This inverts `Onset.spread_of`, for a sigma of the size of the residual.
    latent_mean = onset.process.mean(x[is_suspect])
    upper = _inverse_softplus(_softplus(latent_mean) + _MATCHED_SIGMAS * residuals[is_suspect] / onset.rise)
    distances = KDTree(x[~is_suspect]).query(x[is_suspect])[0]
    process = OutlierInflated(
        regressor=onset.process,
        points=x[is_suspect],
        squared_radii=distances**2 + 1e-8,
        added_variances=((upper - latent_mean) / _MATCHED_SIGMAS) ** 2,
    )
    return replace(candidate, fit=replace(candidate.fit, regressor=replace(onset, process=process)))


def with_aborted(sample: Sample) -> tuple[Floats, Integers | None]:
    """The inputs of the measured rows and then of the aborted runs, and a group code for each."""
    aborted = sample.x[:0] if sample.aborted is None else sample.aborted[:: 1 + len(sample.aborted) // 300]
    own_groups = len(sample.y) + np.arange(len(aborted))
    groups = np.r_[sample.group_codes(), own_groups] if sample.groups else None
    return np.vstack([sample.x, aborted]), groups


def gain_over(rival: Candidate, onset: Candidate, log_densities: Floats) -> float:
    """By how much the onset makes the held-out rows more probable, given its standardised log densities."""
    in_own_units = log_densities - np.log(onset.transform.scale)
    return float(in_own_units.sum() - onset.fit.choices - _log_density(rival))


def _error(candidate: Candidate) -> float:
    """Of the held-out predictions, over all rows."""
    predicted = candidate.transform.inverse(candidate.target - candidate.left_out)
    return float(np.linalg.norm(predicted - candidate.sample.y))


def _log_density(candidate: Candidate) -> float:
    """Of the held-out rows in the response's units, with the same allowance for gross errors."""
    gross = np.log(_GROSS_SHARE / np.ptp(candidate.sample.y))
    return float(np.logaddexp(candidate.log_densities, gross).sum() - candidate.fit.choices)


def _floor_is_curved(rival: Candidate, target: Floats, plane: Floats, scatter: float) -> bool:
    """Does the rival predict the rows on the floor far better than the plane does?

    Their scatter is then no noise but the slow start of a smooth rise, which an onset cannot fit better.
    """
    sample = rival.sample
    heights = abs(target - plane[0] - sample.x @ plane[1:])
    flat = heights < 3 * scatter
    errors = abs(rival.transform.inverse(rival.target - rival.left_out) - sample.y) / sample.y.std()
    ratio = _CURVED_FLOOR_RATIO if len(target) > _FEW_ROWS else _CURVED_FLOOR_RATIO_OF_FEW
    return bool(np.median(errors[flat]) < ratio * np.median(heights[flat]))


def find_floor(x: Floats, target: Floats, *, runs_abort: bool = False) -> tuple[Floats, float] | None:
    """The plane that many rows lie on and hardly any below, and their scatter; None if there is none.

    Args:
        runs_abort: The rows may then show only the foot of the rise, so its height does not matter.
    """
    terms = np.column_stack([np.ones(len(x)), x])
    # If there is a floor, it holds at least this share of the rows, so the lowest ones are a first guess.
    flat = target <= np.quantile(target, _MIN_FLAT_SHARE)
    # Plane and flat rows are refined in turn. The rounds are counted, since a row may go in and out for ever.
    for _ in range(12):
        # With under two rows for each coefficient, the plane follows the noise and hides the scatter.
        if flat.sum() < 2 * terms.shape[1]:
            return None
        plane = np.asarray(np.linalg.lstsq(terms[flat], target[flat])[0], dtype=float)
        heights = target - terms @ plane
        # 1.48 turns a median deviation into the sigma of normal noise. The least scatter, a thousandth of
        # the standardised response, serves a floor without noise, such as a count that is exactly 0.
        scatter = max(1.48 * float(np.median(abs(heights[flat]))), 1e-3)
        # Three sigmas keep 99.7% of the rows that do lie on the floor.
        flat = abs(heights) < 3 * scatter
    # Noise does not reach five sigmas below a floor. 2% allows for gross errors; more means a curved surface.
    has_floor = flat.mean() >= _MIN_FLAT_SHARE and np.mean(heights < -5 * scatter) < 0.02
    # The rise must dwarf the noise, or an ordinary model can follow it.
    is_high = runs_abort or heights.max() > _MIN_HEIGHT * scatter
    # Noise passes four sigmas in one row of 30,000, but a single raised row could still be a gross error.
    has_rise = is_high and np.sum(heights > 4 * scatter) >= _MIN_RAISED_ROWS
    return (plane, scatter) if has_floor and has_rise else None


def as_fit(latent: LatentFit[Regressor], likelihood: "OnsetLikelihood", sample: Sample) -> Fit:
    """The `Onset` of a fitted latent process, with its held-out errors."""
    link = likelihood.link(latent.parameters)
    rows, inputs = sample.x.shape
    # That of a least-squares plane through the flat rows. A group counts as one row.
    floor_variance = link.noise**2 * (inputs + 1) / (_MIN_FLAT_SHARE * rows)
    if sample.groups:
        floor_variance *= rows / len(np.unique(sample.group_codes()))
    onset = Onset(process=latent.process, floor=link.floor, floor_variance=floor_variance, rise=link.rise)

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        mean = latent.held_out(groups)[0][:rows]
        predicted = likelihood.terms @ link.floor + link.rise * _softplus(mean)
        if likelihood.aborted:
            # A held-out row may be predicted far up the cliff, where no run has a reading. That one error,
            # on the safe side, would outweigh all others, and hand the choice to a model that takes the
            # highest rows for gross errors. So it counts only as far as completed runs reach.
            predicted = np.minimum(predicted, likelihood.target.max())
        return np.asarray(values - predicted)

    mean, variance = latent.held_out(sample.groups)
    return Fit(
        regressor=onset,
        noise=link.noise,
        loo_residual=held_out(likelihood.target, []),
        loo_variance=onset.spread_of(mean[:rows], variance[:rows]) ** 2 + floor_variance,
        held_out=held_out,
        choices=2 * inputs + 5,
    )


@dataclass(frozen=True, eq=False)
class _Link:
    """The parameters between the latent function and the observations.

    Attributes:
        abort_level: The latent value above which runs abort.
        lost_share: Of the runs, that abort for another reason.
    """

    floor: Floats
    rise: float
    noise: float
    abort_level: float
    lost_share: float


@dataclass(frozen=True, eq=False)
class OnsetLikelihood:
    """The measured rows come first, then the `aborted` ones. `plane` and `scatter` are first guesses."""

    x: Floats
    target: Floats
    aborted: int
    plane: Floats
    scatter: float

    @cached_property
    def terms(self) -> Floats:
        return np.column_stack([np.ones(len(self.x)), self.x])

    @cached_property
    def heights(self) -> Floats:
        """Of each measured row above the first guess of the floor."""
        return np.asarray(self.target - self.terms @ self.plane)

    @cached_property
    def height(self) -> float:
        """Of the highest row above the floor."""
        return float(self.heights.max())

    @cached_property
    def least_log_abort_height(self) -> float:
        """How far above the highest row runs abort at least, as the logarithm of a ratio of heights.

        The likelihood alone always puts that level just above the highest row, as it does the end of any
        range. That is too low if few rows are raised, and an aborted run then seems to lie barely beyond
        the border, however far beyond it lies. So the level is set higher by some multiple of the mean gap
        between the highest rows, which estimates the gap from the highest to the end.
        """
        heights = np.sort(self.heights)[::-1]
        lowest_raised = _RAISED * self.scatter
        if heights[0] <= lowest_raised:
            return _MIN_LOG_ABORT_HEIGHT
        # With fewer raised rows, the last gap reaches down to the noise of the floor.
        highest = np.r_[heights[heights > lowest_raised], lowest_raised][: _GAPS + 1]
        mean_gap = np.log(highest[0] / highest[-1]) / (len(highest) - 1)
        least = np.log(highest[0] / self.height) + _GAPS_TO_ABORT * mean_gap
        return float(np.clip(least, _MIN_LOG_ABORT_HEIGHT, _MAX_LEAST_LOG_ABORT_HEIGHT))

    @property
    def priors(self) -> tuple[Prior, ...]:
        floor = [(-30.0, 30.0, 0.0, 10.0)] * len(self.plane)  # in about a standard error of each term
        log_rise = (-6.0, 2.0, -2.0, 2.0)  # over the height
        log_noise = (-1.5, 2.5, 0.0, 1.0)  # over the scatter
        least = self.least_log_abort_height
        log_abort_height = (least, 3.0, max(least, 0.1), 0.5)
        log_lost_share = (np.log(1e-5), np.log(0.6), np.log(1e-3), 3.0)
        if self.aborted:
            return (*floor, log_rise, log_noise, log_abort_height, log_lost_share)
        return (*floor, log_rise, log_noise)

    def link(self, parameters: Floats) -> _Link:
        shifts, logarithms = np.split(parameters, [len(self.plane)])
        rise = self.height * float(np.exp(logarithms[0]))
        abort_height = np.inf
        lost_share = 0.0
        if self.aborted:
            abort_height, lost_share = np.exp(logarithms[2:])
        return _Link(
            floor=self.plane + shifts * self.scatter / 4,
            rise=rise,
            noise=self.scatter * float(np.exp(logarithms[1])),
            abort_level=float(_inverse_softplus(np.array(abort_height * self.height / rise))),
            lost_share=float(lost_share),
        )

    def gross_density(self, errors: Floats) -> Floats:
        """Of a reading that is a gross error, for each of these errors."""
        return np.full(errors.shape, _GROSS_SHARE / np.ptp(self.target))

    def moments(self, mean: Floats, variance: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """By the trapezoidal rule. Its nodes cover the Gaussian, and the far narrower likelihood too."""
        from scipy.special import ndtr

        link = self.link(parameters)
        heights = self.target - self.terms @ link.floor
        sigma = np.sqrt(variance)[:, None]
        width = link.noise / link.rise
        if self.aborted:
            width += 0.02 * abs(link.abort_level)
        about_heights = (np.maximum(heights, 0)[:, None] + link.noise * _NODES) / link.rise
        own_nodes = _inverse_softplus(np.maximum(about_heights, width * np.exp(_NODES - 2)))
        about_aborts = np.tile(link.abort_level + width * _NODES, (self.aborted, 1))
        nodes = np.hstack([mean[:, None] + sigma * _NODES, np.vstack([own_nodes, about_aborts])])
        nodes.sort(axis=1)

        measured = slice(len(heights))
        chance = link.lost_share + (1 - link.lost_share) * ndtr((nodes - link.abort_level) / width)
        errors = (heights[:, None] - link.rise * _softplus(nodes[measured])) / link.noise
        density = _normal(errors) / link.noise + self.gross_density(errors)
        chance[measured] = (1 - chance[measured] + 1e-6) * density

        # A row may lie so many sigmas from the Gaussian that every weight underflows. So they are scaled.
        with np.errstate(divide="ignore"):
            log_weights = np.log(chance * np.gradient(nodes, axis=1) / (sigma * np.sqrt(2 * np.pi)))
        log_weights -= ((nodes - mean[:, None]) / sigma) ** 2 / 2
        log_scale = log_weights.max(axis=1)
        weights = np.exp(log_weights - log_scale[:, None])
        integral = weights.sum(axis=1)
        shifted_mean = np.sum(weights * nodes, axis=1) / integral
        narrowed = np.sum(weights * (nodes - shifted_mean[:, None]) ** 2, axis=1) / integral
        return log_scale + np.log(integral), shifted_mean, np.maximum(narrowed, 1e-8)

    def chance_of_gross_error(self, latent: LatentFit[Regressor]) -> Floats:
        """For each measured row: the share of its density, given all other rows, that gross errors supply."""
        densities = np.exp(self.held_out_log_density(latent, []))
        return np.minimum(_GROSS_SHARE / np.ptp(self.target) / np.maximum(densities, 1e-300), 1.0)

    def held_out_log_density(self, latent: LatentFit[Regressor], groups: list[Integers]) -> Floats:
        """Of each measured row, given that its run was completed."""
        from scipy.special import ndtr

        link = self.link(latent.parameters)
        measured = slice(len(self.target))
        mean, variance = latent.held_out(groups)
        completed = (1 - link.lost_share) * ndtr((link.abort_level - mean) / np.sqrt(variance))
        log_integral = self.moments(mean, variance, latent.parameters)[0]
        return np.asarray((log_integral - np.log(np.maximum(completed, 0.05)))[measured])


def _normal(z: Floats) -> Floats:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


def _softplus(f: Array) -> Array:
    """log(1 + exp(f)), without overflow."""
    xp = f.__array_namespace__()
    return xp.maximum(f, 0.0) + xp.log1p(xp.exp(-xp.abs(f)))


def _inverse_softplus(y: Floats) -> Floats:
    return np.asarray(y + np.log(-np.expm1(-y)))
