"""A small nonlinear state-space model, trained through its own free runs.

Each state s relaxes towards a target at a rate, and a network of the inputs u and the state gives both:

    s[k] = s[k − 1] + (1 − exp(−Δt · rate)) · (target − s[k − 1])

That is how a temperature behaves whose equilibrium and time constant depend on the flow. The first states
belong to the outputs, and start at their readings. The others are hidden, such as the temperature of a
wall, and start at a linear function of those readings. The network sees inputs and states only within
bounds, so the targets are bounded and no run can diverge.

The step is exact for any Δt while target and rate hold. So slow outputs are trained in strides of several
steps, which makes long windows cheap. The inputs pass two lags first, to be smooth at that stride.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.candidate import FoldedRecipe, FoldedTrips, mean_and_variance
from kennfeld.models.dynamic.floor import Floor
from kennfeld.models.dynamic.held_out import HeldOutFit
from kennfeld.models.dynamic.loops import compiled_loop, compiled_scan
from kennfeld.models.dynamic.networks.members import MemberTraining, random_matrix, silu, weighted_errors
from kennfeld.models.dynamic.networks.training import Weights
from kennfeld.models.dynamic.signals import (
    Standardisation,
    advanced,
    delay_line,
    delay_step,
    each_delayed,
    lag_gain,
    lagged,
)
from kennfeld.models.dynamic.system import DynamicSystem
from kennfeld.models.dynamic.timing import NO_LAG
from kennfeld.models.protocol import State

_RATE_RANGE = 3.0  # a rate lies within a factor of e to this power of its usual value
_WINDOW_STRIDES = (48, 320)
_WINDOW_OVER_TIME_CONSTANT = 6
_SLOW_WINDOW_OVER_TIME_CONSTANT = 20
_STRIDES_PER_TIME_CONSTANT = 8
_USUAL_MAX_STRIDE = 8
_WINDOWS = 16  # in a batch
_SHARE_FROM_FIRST_READING = 0.25
# The default number of updates is _EFFORT · rows ** _EFFORT_POWER over the strides of a window. The power is
# small because a short log needs nearly as many updates as a long one.
_EFFORT = 46_000
_EFFORT_POWER = 0.15
_WEIGHT_DECAY = 0.05
_HUBER_WIDTH = 0.5  # in errors of the delay and lag


def _first_states(weights: Weights, readings: Array) -> Array:
    """For rows of standardised readings."""
    xp = readings.__array_namespace__()
    hidden = readings @ weights["start"] + weights["start bias"]
    return xp.concat([readings - hidden @ weights["head"], hidden], axis=-1)


def _drive(weights: Weights, features: Array) -> Array:
    """The inputs' part of the network. It needs no state, so training computes it for all steps at once."""
    linear = features @ weights["inputs"] + weights["inputs bias"]
    return linear + silu(linear) @ weights["mixing"]


def _next_states(
    weights: Weights, floor: Floor, rates: Array, states: Array, drive: Array, steps: int
) -> Array:
    """The module's equation, for Δt of so many steps."""
    xp = drive.__array_namespace__()
    hidden = silu(drive + _bounded(states) @ weights["feedback"])
    targets = hidden @ weights["targets"] + weights["targets bias"]
    count = len(floor.zero)
    if floor.applies.any():
        targets = xp.concat(
            [floor.soft(targets[..., :count], weights["floor"]), targets[..., count:]], axis=-1
        )
    factors = xp.exp(_RATE_RANGE * xp.tanh(hidden @ weights["rates"] / _RATE_RANGE + weights["rates bias"]))
    return targets + (states - targets) * xp.exp(-steps * rates * factors)


def _bounded(states: Array) -> Array:
    return 4 * states.__array_namespace__().tanh(states / 4)


def _outputs(weights: Weights, states: Array) -> Array:
    count = weights["head"].shape[-1]
    return states[..., :count] + states[..., count:] @ weights["head"]


@stored("dynamic.state_space")
@dataclass(frozen=True, eq=False, repr=False)
class StateSpaceSystem(DynamicSystem):
    """An ensemble of such models. Their states have the shape (members, 1, states).

    Attributes:
        weights: Each with the members on its first axis.
        rates: The usual rate of each state, per step.
        input_lags: Their time constants, in steps.
        delays: The dead time of each output, in steps.
    """

    inputs: Standardisation
    outputs: Standardisation
    floor: Floor
    weights: Weights
    rates: Floats
    input_lags: Floats
    delays: tuple[int, ...]

    @property
    def is_ensemble(self) -> bool:
        return True

    def describe(self) -> str:
        size = sum(array[0].size for array in self.weights.values())
        members = len(self.weights["head"])
        return f"{members} state-space networks of {len(self.rates)} states and {size:,} weights"

    def start(self, initial: Array) -> State:
        xp = initial.__array_namespace__()
        readings = self.outputs.standardised(initial)
        is_first = xp.ones(1, dtype=initial.dtype)
        lags = xp.zeros((len(self.input_lags), len(self.inputs.centre)), dtype=initial.dtype)
        states = _first_states(self.weights, readings[None])
        return states, is_first, lags, delay_line(readings, self.delays)

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        xp = inputs.__array_namespace__()
        states, is_first, lags, line = state
        standardised = self.inputs.clipped(inputs)
        gains = xp.where(is_first > 0, 1.0, lag_gain(self.input_lags)[:, None])
        lags = lags + gains * (standardised - lags)
        drive = _drive(self.weights, xp.reshape(lags, (1, -1)))
        states = _next_states(self.weights, self.floor, self.rates, states, drive, 1)
        mean, _ = mean_and_variance(_outputs(self.weights, states)[:, 0])
        line, outputs = delay_step(line, mean, self.delays)
        return (states, xp.zeros_like(is_first), lags, line), self.outputs.values(outputs)

    def variance(self, state: State) -> Array:
        _, variance = mean_and_variance(_outputs(self.weights, state[0])[:, 0])
        return variance * self.outputs.scale**2

    def members(self, initial: Floats, x: Floats) -> Floats:
        """Each member's free run, shape (members, steps, outputs)."""
        runs = self._scan_of_members(self.start(initial), x).swapaxes(0, 1)
        readings = self.outputs.standardised(initial)
        return np.array([self.outputs.values(each_delayed(run, self.delays, readings)) for run in runs])

    @cached_property
    def _scan_of_members(self) -> Callable[[State, Floats], Floats]:
        def advance(state: State, inputs: Array) -> tuple[State, Array]:
            state, _ = self.step(state, inputs)
            return state, _outputs(self.weights, state[0])[:, 0]

        return compiled_scan(advance)


class _Table(NamedTuple):
    """All trips below each other, for windows that may begin at any row.

    Attributes:
        features: The lagged inputs, as their mean over the stride that ends at each row.
        readings: Standardised, and moved earlier by their dead times.
        last_row: For each row, the last of its trip.
        fold: Of each row.
    """

    features: Array
    readings: Array
    last_row: Array
    fold: Array


class StateSpace(FoldedRecipe):
    """An ensemble of small state-space networks, trained through their free runs. It suits temperatures.

    Attributes:
        states: The hidden states, beside one for each output.
        hidden: The units of each network.
        updates: The training steps of each network, on 16 windows each. Default: from about 700 for long
            windows to 4,000 for short ones, and a little more with more rows.
        learning_rate: The peak learning rate of Adam.

    Example:
        >>> StateSpace(states=2, hidden=8).states
        2
    """

    kind: Literal["state_space"] = "state_space"
    states: int = Field(default=6, ge=1, le=64)
    hidden: int = Field(default=32, ge=1, le=256)
    updates: PositiveInt | None = None
    learning_rate: PositiveFloat = 0.01

    def fit_folds(self, folded: FoldedTrips, progress: Progress) -> HeldOutFit:
        """The system, and its held-out free runs."""
        stride, strides = _window(folded)
        delays = tuple(max(timing.certain_delay - stride, 0) for timing in folded.timing)
        input_lags = np.array([max((stride - 1) / 2, NO_LAG), 2.0 * stride])
        of_outputs = [max(timing.time_constant, 0.2) for timing in folded.timing]
        of_hidden = np.geomspace(2 * stride, stride * strides / 2, self.states)
        rates = 1 / np.r_[of_outputs, of_hidden]
        table = _table(folded, input_lags, stride, delays)
        training = self._training(folded, table, np.float32(rates), stride, strides)
        system = StateSpaceSystem(
            inputs=folded.inputs,
            outputs=folded.outputs,
            floor=folded.floor,
            weights=training.run(folded.folds.count, self.seed, progress),
            rates=rates,
            input_lags=input_lags,
            delays=delays,
        )
        trips = enumerate(folded.trips.trips)
        values = (folded.folds.held_out(system.members(trip.y[0], trip.x), at) for at, trip in trips)
        return HeldOutFit(system=system, values=tuple(values))

    def _training(
        self, folded: FoldedTrips, table: _Table, rates: Array, stride: int, strides: int
    ) -> MemberTraining:
        """On windows that each run free from their first reading."""
        import jax
        import jax.numpy as xp

        starts = [_window_starts(table, fold, stride * strides) for fold in range(folded.folds.count)]
        widths = _HUBER_WIDTH * folded.usual_errors

        def draw_batches(member: int, rng: np.random.Generator, count: int) -> tuple[Integers, ...]:
            anywhere, first_readings = starts[member]
            shape = (count, _WINDOWS)
            is_from_first = rng.random(shape) < _SHARE_FROM_FIRST_READING
            rows = np.where(is_from_first, rng.choice(first_readings, shape), rng.choice(anywhere, shape))
            return rows.astype(np.int32), np.full(count, member, dtype=np.int32)

        def loss(weights: Weights, batch: Any, table: _Table) -> Array:
            first_rows, member = batch
            wanted = first_rows + stride * xp.arange(1, strides + 1)[:, None]
            rows = xp.minimum(wanted, table.last_row[first_rows])

            def advance(states: Array, drive: Array) -> tuple[Array, Array]:
                states = _next_states(weights, folded.floor, rates, states, drive, stride)
                return states, states

            first_states = _first_states(weights, table.readings[first_rows])
            _, states = jax.lax.scan(advance, first_states, _drive(weights, table.features[rows]))
            readings = table.readings[rows]
            counts = ((rows == wanted) & (table.fold[rows] != member))[..., None] & ~xp.isnan(readings)
            errors = counts * weighted_errors(_outputs(weights, states), readings, folded.floor)
            huber = xp.sqrt(1 + (errors / widths) ** 2) - 1
            # The logarithm makes a gain of 1% worth the same in every output.
            means = xp.sum(huber, axis=(0, 1)) / xp.maximum(xp.sum(counts, axis=(0, 1)), 1)
            return xp.sum(xp.log(means + 0.01))

        return MemberTraining(
            task="Training the state-space networks",
            first_weights=lambda rng: self._first_weights(rng, table.features.shape[1], len(widths)),
            draw_batches=draw_batches,
            loss=loss,
            data=table,
            compile=compiled_loop,
            updates=self.updates or round(_EFFORT * folded.rows**_EFFORT_POWER / strides),
            learning_rate=self.learning_rate,
            weight_decay=_WEIGHT_DECAY,
        )

    def _first_weights(self, rng: np.random.Generator, features: int, outputs: int) -> Weights:
        states = outputs + self.states
        return {
            "start": random_matrix(rng, outputs, self.states, gain=0.5),
            "start bias": np.zeros((1, self.states)),
            "inputs": random_matrix(rng, features, self.hidden),
            "inputs bias": rng.normal(0, 0.3, (1, self.hidden)),
            "mixing": random_matrix(rng, self.hidden, self.hidden),
            "feedback": random_matrix(rng, states, self.hidden, gain=0.5),
            "targets": random_matrix(rng, self.hidden, states, gain=0.5),
            "targets bias": np.zeros((1, states)),
            "rates": np.zeros((self.hidden, states)),
            "rates bias": np.zeros((1, states)),
            "head": np.zeros((self.states, outputs)),
            "floor": np.zeros((1, outputs)),
        }


def _window(folded: FoldedTrips) -> tuple[int, int]:
    """The steps in a stride, and the strides in a window.

    A stride is an eighth of the fastest output's time constant. It is at most eight steps, unless a window
    would then be too short for the slowest output. Outputs that are slow enough for strides get longer
    windows, since a temperature mostly has further, much slower parts.
    """
    time_constants = folded.time_constants.tolist()
    longest_trip = max(len(trip.x) for trip in folded.trips.trips)
    fewest, most = _WINDOW_STRIDES
    longest_stride = min(min(time_constants) / _STRIDES_PER_TIME_CONSTANT, longest_trip / (2 * fewest))
    multiple = _SLOW_WINDOW_OVER_TIME_CONSTANT if longest_stride >= 2 else _WINDOW_OVER_TIME_CONSTANT
    steps = min(multiple * max(time_constants), longest_trip / 2)
    stride = max(round(min(longest_stride, max(steps / most, _USUAL_MAX_STRIDE))), 1)
    return stride, int(np.clip(steps / stride, fewest, most))


def _table(folded: FoldedTrips, input_lags: Floats, stride: int, delays: tuple[int, ...]) -> _Table:
    from scipy.signal import lfilter

    features = []
    for trip in folded.trips.trips:
        inputs = folded.inputs.standardised(trip.x)
        lags = np.hstack([lagged(inputs, constant, inputs[0]) for constant in input_lags])
        features.append(lfilter(np.ones(stride) / stride, 1, lags, axis=0))
    lengths = [len(trip.x) for trip in folded.trips.trips]
    return _Table(
        features=np.concatenate(features, dtype=np.float32),
        readings=np.concatenate([advanced(y, delays) for y in folded.readings()], dtype=np.float32),
        last_row=np.repeat(np.cumsum(lengths) - 1, lengths).astype(np.int32),
        fold=np.concatenate(folded.folds.of_steps, dtype=np.int32),
    )


def _window_starts(table: _Table, fold: int, window: int) -> tuple[Integers, Integers]:
    """The rows outside this fold at which a window may begin, and those of them that begin a trip."""
    rows = np.arange(len(table.fold))
    is_usable = np.isfinite(table.readings).all(axis=1) & (table.fold != fold)
    begins_trip = np.r_[True, np.diff(table.last_row) > 0]
    has_room = table.last_row - rows >= window // 4
    anywhere = rows[is_usable & (has_room | begins_trip)]
    if not len(anywhere):
        raise InputError(
            "too few steps have a reading of every output", remedy="fit rarely read outputs on their own"
        )
    first_readings = rows[is_usable & begins_trip]
    # Few trips would otherwise fill a quarter of every batch with the same windows.
    others = anywhere[:: max(len(anywhere) // _WINDOWS, 1)][: max(_WINDOWS // 2 - len(first_readings), 0)]
    return anywhere, np.r_[first_readings, others]
