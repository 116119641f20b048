"""Each output's dead time and time constant, estimated from the logs.

The output is taken to be a static function of the inputs, followed by a delay of d steps and a first-order
lag of τ steps. With the function written as Φ(x) · w for a fixed basis Φ, and a = exp(−1/τ),

    y[k + d] − aᵏ⁺¹ · y[0] = lag(Φ(x))[k] · w

is linear in w. So every pair (d, τ) of a grid is scored by its least-squares residual, and no local
minimum can mislead the search. All delays share one matrix, since d only shifts the left side.

A delay shows in the edges of a signal, while slow errors of the static function would hide it. The delays
are therefore scored on the changes of both sides over a few steps. Those within 2% of the best score are
plausible. Among them, the levels choose d and τ. If the longest delay of the grid is the best, the true one
may lie beyond it, and a wider grid is tried.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Array, Flags, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.signals import Standardisation, lagged, pair_products
from kennfeld.models.dynamic.trips import Trips

MAX_DELAY_S = 30.0
MAX_PAIRED_INPUTS = 10  # more inputs have too many products
TIME_CONSTANTS_REMEMBERED = 3
NO_LAG = 0.1  # in steps: a time constant so short that it does not smooth

_SLOW_STEPS = 30
_SIGMOIDS = 48
_ROWS_PER_TERM = 40
_SEARCHED_STEPS = 80_000
_SCORED_ROWS = 12_000
_MIN_SCORED_ROWS = 20
_CHANGE_STEPS = 3
_PLAUSIBLE = 1.02
_DENSE_DELAYS = 64  # beyond this many steps, the grid's delays are 2% apart
_TIME_CONSTANT_RATIO = 1.5
_RIDGE = 1e-5
_MIN_EXPLAINED_SHARE = 0.2
_MAX_ERROR = 0.8  # in standard deviations: a delay and lag that miss by more say nothing of the memory
_WIDER_GRID = 4  # times the usual delays
_LONGEST_TIME_CONSTANT = 5  # in lengths of a trip: the drift from different starts still shows it
_MIN_COMPLETE_SHARE = 0.25  # of the rows with a reading: those that have one at every delay
_ROWS_PER_DELAY = 1500  # where each delay needs a fit of its own


@stored("dynamic.static_basis")
@dataclass(frozen=True, eq=False)
class StaticBasis:
    """Φ: a constant, the standardised inputs, their products, and sigmoids along random directions."""

    directions: Floats
    offsets: Floats
    has_products: bool

    @classmethod
    def of(cls, trips: Trips) -> "StaticBasis":
        """As many terms as the trips have rows for."""
        inputs = len(trips.inputs)
        affordable = sum(len(trip.x) for trip in trips.trips) // _ROWS_PER_TERM
        sigmoids = int(np.clip(affordable // 2, 1, _SIGMOIDS))
        rng = np.random.default_rng(0)
        return cls(
            directions=rng.normal(0, inputs**-0.5, (inputs, sigmoids)),
            offsets=rng.normal(0, 0.7, sigmoids),
            has_products=inputs <= MAX_PAIRED_INPUTS and inputs**2 <= affordable,
        )

    def __call__(self, standardised: Array) -> Array:
        """The terms, on the last axis."""
        xp = standardised.__array_namespace__()
        terms = [xp.ones_like(standardised[..., :1]), standardised]
        if self.has_products:
            terms.append(pair_products(standardised))
        terms.append(xp.tanh(standardised @ self.directions + self.offsets))
        return xp.concat(terms, axis=-1)


@stored("dynamic.timing")
@dataclass(frozen=True)
class Timing:
    """How one output follows the inputs. Times are in steps.

    Attributes:
        delay: The dead time, such as that of an analyser's sample line.
        shortest_delay: With `longest_delay`, the range of dead times that fit about as well.
        time_constant: Of the lag that follows.
        explained: The share of the variance of the output's changes that this description explains.
        error: The RMS of what it misses of the levels, in the output's standard deviations.
        is_at_limit: Is the dead time the longest that was tried?
    """

    delay: int
    shortest_delay: int
    longest_delay: int
    time_constant: float
    explained: float
    error: float
    is_at_limit: bool = False

    @property
    def fits(self) -> bool:
        """Does this description follow the output at all? If not, its time constant means nothing."""
        return self.error <= _MAX_ERROR

    @property
    def is_determined(self) -> bool:
        """Do the logs show the dead time?"""
        is_narrow = self.longest_delay - self.shortest_delay <= max(4, self.delay)
        return is_narrow and self.explained >= _MIN_EXPLAINED_SHARE and not self.is_at_limit

    @property
    def is_slow(self) -> bool:
        """Is its time constant long, as that of a temperature is?"""
        return self.time_constant > _SLOW_STEPS

    @property
    def certain_delay(self) -> int:
        """The steps within which the inputs surely do not reach the output."""
        return self.shortest_delay if self.is_determined else 0

    @property
    def memory(self) -> float:
        """The steps after which 95% of a change has arrived."""
        return self.certain_delay + TIME_CONSTANTS_REMEMBERED * self.time_constant


def estimate_timing(trips: Trips) -> tuple[Timing, ...]:
    """That of each output, from filled trips."""
    usual_steps = round(MAX_DELAY_S / trips.sampling.step)
    timings = list(_best_timings(_Search(trips, max_delay=usual_steps, max_trip_share=1 / 8)))
    at_limit = [position for position, timing in enumerate(timings) if timing.is_at_limit]
    if at_limit:
        wider = _Search(
            trips.with_outputs(at_limit), max_delay=_WIDER_GRID * usual_steps, max_trip_share=1 / 3
        )
        for position, timing in zip(at_limit, _best_timings(wider), strict=True):
            if timing.is_determined:
                timings[position] = timing
    return tuple(timings)


def _best_timings(search: "_Search") -> tuple[Timing, ...]:
    longest_trip = max(len(terms) for terms in search.terms)
    count = int(np.log(_LONGEST_TIME_CONSTANT * longest_trip) / np.log(_TIME_CONSTANT_RATIO)) + 2
    time_constants = np.r_[NO_LAG, 0.5, _TIME_CONSTANT_RATIO ** np.arange(count)]
    # Both have the shape (outputs, time constants, delays).
    of_levels, of_changes = np.stack([search.scores(constant) for constant in time_constants], axis=2)

    timings = []
    for levels, changes in zip(of_levels, of_changes, strict=True):
        by_delay = changes.min(axis=0)
        is_plausible = by_delay <= _PLAUSIBLE * by_delay.min()
        best_lag, best_delay = np.unravel_index(np.where(is_plausible, levels, np.inf).argmin(), levels.shape)
        timing = Timing(
            delay=int(search.delays[best_delay]),
            shortest_delay=int(search.delays[is_plausible].min()),
            longest_delay=int(search.delays[is_plausible].max()),
            time_constant=_refined(time_constants, levels[:, best_delay], int(best_lag)),
            explained=float(1 - by_delay.min()),
            error=float(np.sqrt(levels[best_lag, best_delay])),
            is_at_limit=bool(best_delay == len(search.delays) - 1),
        )
        timings.append(timing)
    return tuple(timings)


def ridge_solution(gram: Floats, moments: Floats) -> Floats:
    """The least-squares weights from ΦᵀΦ and Φᵀy. The ridge only keeps similar terms apart."""
    ridge = _RIDGE * np.trace(gram) / len(gram) + 1e-12
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), moments)


class _Search:
    """A sample of rows, with each output's readings at every delay after each of them."""

    def __init__(self, trips: Trips, *, max_delay: int, max_trip_share: float) -> None:
        basis = StaticBasis.of(trips)
        inputs = Standardisation.of(trips.x)
        outputs = Standardisation.of(trips.y)
        # Where the logs are long, the first part of each trip is enough.
        share = min(_SEARCHED_STEPS / sum(len(trip.x) for trip in trips.trips), 1)
        lengths = [max(round(share * len(trip.x)), min(len(trip.x), 2000)) for trip in trips.trips]
        pairs = list(zip(trips.trips, lengths, strict=True))
        self.terms = [basis(inputs.standardised(trip.x[:length])) for trip, length in pairs]
        self.delays = _delay_grid(min(max_delay, int(max_trip_share * max(lengths))))

        stride = max(sum(lengths) // _SCORED_ROWS, 1)
        self._rows = [np.arange(_CHANGE_STEPS, length - self.delays[-1], stride) for length in lengths]
        self._age = np.concatenate(self._rows)
        readings = [outputs.standardised(trip.y[:length]) for trip, length in pairs]
        first_readings = np.array([y[0] for y in readings])
        self._starts = np.repeat(first_readings, [len(rows) for rows in self._rows], axis=0).T
        self._levels = self._readings_after(readings, 0)
        self._changes = self._levels - self._readings_after(readings, -_CHANGE_STEPS)
        self._groups = [_scored_groups(np.isfinite(changes)) for changes in self._changes]

    def scores(self, time_constant: float) -> Floats:
        """The mean squared residuals of the levels and of the changes, shape (2, outputs, delays).

        Those of the changes are shares of the changes' own mean square.
        """
        now = []
        earlier = []
        for terms, rows in zip(self.terms, self._rows, strict=True):
            through_lag = lagged(terms, time_constant, 0.0)
            now.append(through_lag[rows])
            earlier.append(through_lag[rows - _CHANGE_STEPS])
        level_terms = np.concatenate(now)
        change_terms = level_terms - np.concatenate(earlier)
        fading = np.exp(-(self._age + 1) / time_constant)
        fading_change = fading - np.exp(-(self._age + 1 - _CHANGE_STEPS) / time_constant)

        scores = np.ones((2, len(self._levels), len(self.delays)))
        for output, start in enumerate(self._starts):
            for rows, delays in self._groups[output]:
                changes = self._changes[output, :, delays][rows]
                total = np.mean(changes**2, axis=0)
                if not total.all():  # the output stands still
                    continue
                levels = self._levels[output, :, delays][rows] - (start * fading)[rows, None]
                scores[0, output, delays] = _mean_squared_residuals(level_terms[rows], levels)
                changes = changes - (start * fading_change)[rows, None]
                scores[1, output, delays] = _mean_squared_residuals(change_terms[rows], changes) / total
        return scores

    def _readings_after(self, readings: list[Floats], shift: int) -> Floats:
        """Shape (outputs, rows, delays)."""
        pairs = zip(readings, self._rows, strict=True)
        tables = [y.T[:, rows[:, None] + self.delays + shift] for y, rows in pairs]
        return np.ascontiguousarray(np.concatenate(tables, axis=1))


def _scored_groups(is_read: Flags) -> list[tuple[Integers, slice]]:
    """Rows, each with the delays that are scored on them. `is_read` has the shape (rows, delays).

    As a rule, all delays share the rows that have a reading at each of them. If readings are often lost,
    as when an analyser is purged, few such rows remain, and each delay gets rows of its own.
    """
    complete = np.flatnonzero(is_read.all(axis=1))
    if len(complete) >= max(_MIN_COMPLETE_SHARE * is_read[:, 0].sum(), _MIN_SCORED_ROWS):
        return [(complete, slice(None))]
    groups = []
    for position, column in enumerate(is_read.T):
        rows = np.flatnonzero(column)
        if len(rows) >= _MIN_SCORED_ROWS:
            stride = max(len(rows) // _ROWS_PER_DELAY, 1)
            groups.append((rows[::stride], slice(position, position + 1)))
    return groups


def _delay_grid(longest: int) -> Integers:
    delays = [0]
    while delays[-1] < longest:
        delays.append(delays[-1] + 1 + delays[-1] // _DENSE_DELAYS)
    return np.array(delays)


def _mean_squared_residuals(terms: Floats, targets: Floats) -> Floats:
    """Of the least-squares fit to each column of `targets`."""
    moments = terms.T @ targets
    explained = np.sum(ridge_solution(terms.T @ terms, moments) * moments, axis=0)
    return np.asarray(np.maximum(np.einsum("ij,ij->j", targets, targets) - explained, 0) / len(terms))


def _refined(time_constants: Floats, scores: Floats, best: int) -> float:
    """The vertex of the parabola through the best score and its neighbours, over log τ."""
    if best in (0, len(scores) - 1):
        return float(time_constants[best])
    near = slice(best - 1, best + 2)
    curvature, slope, _ = np.polyfit(np.log(time_constants[near]), scores[near], 2)
    if curvature <= 0:
        return float(time_constants[best])
    return float(np.exp(np.clip(-slope / (2 * curvature), *np.log(time_constants[[best - 1, best + 1]]))))
