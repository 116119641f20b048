"""A prior for a response that is flat up to a border and rises beyond it.

Where the border has moved, the two responses differ by a kink, which co-kriging cannot follow. But their
distances to the border, the latent functions of `gp.onset`, differ smoothly:

    new latent(x) = f(z) + difference(x, f(z))

Here f is the earlier latent function, and the difference is a latent Gaussian process. Since f is among its
inputs, it can also make the rise steeper or flatter.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Array, Flags, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.latent import LatentFit, Likelihood, Prior, fit_latent
from kennfeld.models.base.regressor import Regressor
from kennfeld.models.base.training import Sample
from kennfeld.models.base.transforms import Transform
from kennfeld.models.gp.onset import (
    MAX_ROWS,
    WIDENING,
    Onset,
    OnsetLikelihood,
    as_fit,
    find_floor,
    gain_over,
    with_aborted,
)
from kennfeld.models.gp.prior.matching import InputMap, SampleWithPrior

# The most probable sizes of the difference: of its trend, in standard deviations of f; and of its deviation,
# in those of the trend.
_TREND_SIZE = 0.5
_DEVIATION_RATIO = 0.1
_FLAT_LATENT = -3.0  # below this, the softplus is under 0.05
_MAX_LATENT = 1e12  # a fit that converges stays within some thousands
_MIN_FLAT_ROWS = 4
_MIN_SCATTER = 1e-3
_CHOICES = 5  # the priors leave about so many parameters free
_TIE = 2.0  # in the held-out log density


@stored("prior.moved_latent")
@dataclass(frozen=True, eq=False)
class MovedLatent(Regressor):
    """The earlier latent function plus the difference. Their errors are taken as independent.

    Attributes:
        scale: The unit in which the difference takes the earlier function as its last input.
    """

    earlier: Regressor
    input_map: InputMap
    difference: Regressor
    scale: float

    def mean(self, x: Array) -> Array:
        extended = self._extended(x)
        return self.scale * extended[:, -1] + self.difference.mean(extended)

    def variance(self, x: Array) -> Array:
        return self.earlier.variance(self.input_map(x)) + self.difference.variance(self._extended(x))

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        of_earlier = self.earlier.covariance_with(self.input_map(points))
        of_difference = self.difference.covariance_with(self._extended(points))
        return lambda x: of_earlier(self.input_map(x)) + of_difference(self._extended(x))

    def noise_factor(self, x: Floats) -> Floats:
        return np.ones(len(x))

    def smooth(self) -> "MovedLatent":
        return self

    def mean_only(self) -> "MovedLatent":
        return self

    def with_capped_length_scales(self) -> "MovedLatent":
        """The priors of both latent processes keep their length scales short already."""
        return self

    def describe(self) -> str:
        return "the prior's latent function, moved"

    def _extended(self, x: Array) -> Array:
        earlier = self.earlier.mean(self.input_map(x))
        return x.__array_namespace__().concat([x, earlier[:, None] / self.scale], axis=1)


def with_earlier_onset(rival: Candidate) -> Candidate:
    """The prior's onset, moved to suit the new rows, unless held-out rows favour the rival.

    The prior counts as related if the new rows are more probable with its latent function than without.
    A tie goes to the prior: rows that all lie on the floor fit a flat model as well, which would forget
    the border.
    """
    sample = rival.sample
    if not isinstance(sample, SampleWithPrior) or len(sample.y) > MAX_ROWS:
        return rival
    if sample.standard_errors is not None:  # an onset cannot weight rows
        return rival
    earlier = sample.earlier
    onset = earlier.response.regressor
    if not isinstance(onset, Onset):
        return rival
    at_zero, at_one = earlier.in_new_unit(earlier.response.transform.inverse(np.array([0.0, 1.0])))
    if at_one <= at_zero:  # the new unit counts the other way, so the rise would be a fall
        return rival

    transform = Transform.fit("none", sample.y)
    x, groups = with_aborted(sample)
    likelihood = _likelihood(sample, onset, transform, aborted=len(x) - len(sample.y))
    earlier_x = earlier.input_map(x)
    earlier_latent = onset.process.mean(earlier_x)
    scale = float(onset.process.mean(earlier.x).std())
    try:
        difference = fit_latent(
            np.column_stack([x, earlier_latent / scale]),
            _Offset(likelihood, earlier_latent),
            groups,
            widening=WIDENING,
            sizes=(_TREND_SIZE * scale, _DEVIATION_RATIO),
        )
        is_related = difference.log_evidence >= fit_latent(x, likelihood, groups).log_evidence
    except _DivergenceError:
        return rival
    if not is_related:
        return rival

    def held_out(groups: list[Integers]) -> tuple[Floats, Floats]:
        mean, variance = difference.held_out(groups)
        return earlier_latent + mean, variance + onset.process.variance(earlier_x)

    moved = MovedLatent(
        earlier=onset.process, input_map=earlier.input_map, difference=difference.process, scale=scale
    )
    latent = LatentFit(
        process=moved,
        parameters=difference.parameters,
        log_evidence=difference.log_evidence,
        held_out=held_out,
    )
    fit = replace(as_fit(latent, likelihood, sample), choices=min(rival.fit.choices, _CHOICES))
    candidate = Candidate(sample, transform, fit)
    gain = gain_over(rival, candidate, likelihood.held_out_log_density(latent, sample.groups))
    return candidate if gain > -_TIE else rival


class _DivergenceError(ArithmeticError):
    """No smooth border explains all high readings, so expectation propagation finds no posterior."""


@dataclass(frozen=True, eq=False)
class _MovedOnsetLikelihood(OnsetLikelihood):
    """The rise is the prior's, so that both latent functions have one unit. The new rows may all be flat."""

    rise: float
    earlier_height: float

    @property
    def height(self) -> float:
        return max(self.earlier_height, float(self.heights.max()))

    @property
    def priors(self) -> tuple[Prior, ...]:
        log_rise = float(np.log(self.rise / self.height))
        priors = list(super().priors)
        priors[len(self.plane)] = (log_rise, log_rise, log_rise, 1.0)
        return tuple(priors)

    def moments(self, mean: Floats, variance: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        if not abs(mean).max() < _MAX_LATENT:
            raise _DivergenceError
        return super().moments(mean, variance, parameters)

    def gross_density(self, errors: Floats) -> Floats:
        """A reading that is too high is never taken for a gross error.

        The earlier border leaves so little scatter that the one row in a corner where the new engine knocks
        sooner would pass for one. The model would then call that very point safe.
        """
        return np.where(errors < 0, super().gross_density(errors), 0.0)


@dataclass(frozen=True, eq=False)
class _Offset:
    """The likelihood of a latent function to which known values are added."""

    likelihood: Likelihood
    offsets: Floats

    @property
    def priors(self) -> tuple[Prior, ...]:
        return self.likelihood.priors

    def moments(self, mean: Floats, variance: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        log_integral, mean, variance = self.likelihood.moments(mean + self.offsets, variance, parameters)
        return log_integral, mean - self.offsets, variance


def _likelihood(sample: SampleWithPrior, onset: Onset, transform: Transform, aborted: int) -> OnsetLikelihood:
    """With the new rows' own floor if they show one, and else with the prior's."""
    earlier = sample.earlier

    def restandardised(values: Floats) -> Floats:
        return transform.forward(earlier.in_new_unit(earlier.response.transform.inverse(values)))

    at_zero, at_one = restandardised(np.array([0.0, 1.0]))
    unit = float(at_one - at_zero)
    target = transform.forward(sample.y)
    floor = find_floor(sample.x, target)
    if floor is None:
        input_map = earlier.input_map
        in_the_middle = at_zero + unit * (onset.floor[0] + input_map.offset @ onset.floor[1:])
        plane = np.r_[in_the_middle, unit * input_map.matrix @ onset.floor[1:]]
        was_flat = onset.process.mean(input_map(sample.x)) < _FLAT_LATENT
        floor = _levelled(plane, unit * earlier.response.noise, sample, target, was_flat)
    plane, scatter = floor
    return _MovedOnsetLikelihood(
        x=sample.x,
        target=target,
        aborted=aborted,
        plane=plane,
        scatter=scatter,
        rise=unit * onset.rise,
        earlier_height=unit * onset.rise * float(onset.process.mean(earlier.x).max()),
    )


def _levelled(
    plane: Floats, scatter: float, sample: Sample, target: Floats, was_flat: Flags
) -> tuple[Floats, float]:
    """The earlier floor and its scatter, raised to the new rows in places that were flat."""
    heights = (target - plane[0] - sample.x @ plane[1:])[was_flat]
    if len(heights) < _MIN_FLAT_ROWS:
        return plane, max(scatter, _MIN_SCATTER)
    level = float(np.median(heights))
    # Only the rows below the level count, since those above may have risen. 1.48 turns a median into a sigma.
    new_scatter = 1.48 * float(np.median(level - heights[heights <= level]))
    return np.r_[plane[0] + level, plane[1:]], max(scatter, new_scatter, _MIN_SCATTER)
