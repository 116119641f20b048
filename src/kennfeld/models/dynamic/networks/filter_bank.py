"""Networks that read a bank of delays and low-pass filters of the inputs.

The bank holds all the memory, so the networks are static, and are trained on rows in random order. That
is many times faster than training through time. Before the first step the inputs are taken to have stood
still. The networks' mean p then passes through three stages:

1. Its error at the first step is added, and fades with the output's time constant. So a run begins at
   its reading.
2. It is mixed with three lagged copies of itself, by weights that add up to one. A sensor smooths what
   the engine emits, and a static network can only approximate that.
3. It is delayed by most of the output's dead time, so that one short bank serves a delay of any length.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.progress import Progress
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.candidate import FoldedRecipe, FoldedTrips, mean_and_variance, one_step_later
from kennfeld.models.dynamic.floor import Floor
from kennfeld.models.dynamic.held_out import HeldOutFit
from kennfeld.models.dynamic.loops import compiled
from kennfeld.models.dynamic.networks.members import MemberTraining, random_matrix, silu, weighted_errors
from kennfeld.models.dynamic.networks.training import Weights
from kennfeld.models.dynamic.signals import (
    Standardisation,
    advanced,
    delay_line,
    delay_step,
    delayed,
    each_delayed,
    lag_gain,
    lagged,
    pair_products,
)
from kennfeld.models.dynamic.system import DynamicSystem
from kennfeld.models.dynamic.timing import MAX_PAIRED_INPUTS, TIME_CONSTANTS_REMEMBERED
from kennfeld.models.protocol import State

_TAPS = (0, 1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 32)
_DELAY_WITHIN_BANK = 4  # steps: where the taps are dense
_FILTERS = 7
_FASTEST_FILTER = 4.0
_SLOWEST_OVER_OUTPUT = 10  # the slowest filter's time constant over that of the slowest output
_PRODUCT_FILTERS = (3, 5)  # the positions of the filters that the inputs' products pass too
_SMOOTHING_LAGS = (2.0, 6.0, 20.0)
_MAX_TRAINING_ROWS = 500_000
_CHUNK = 4096
_BATCH = 256
_UPDATES_PER_ROOT_ROW = 40
_WEIGHT_DECAY = 0.3
_SLOW_FEATURE_NOISE = 0.3
_HUBER_WIDTH = 1.5  # in errors of the delay and lag


@stored("dynamic.bank")
@dataclass(frozen=True, eq=False)
class Bank:
    """The features of standardised inputs: delayed, filtered, and as filtered products.

    Attributes:
        taps: The delays, in steps.
        time_constants: Those of the inputs' filters, in steps.
        product_time_constants: Those of the products' filters.
    """

    taps: tuple[int, ...]
    time_constants: Floats
    product_time_constants: Floats

    @classmethod
    def of(cls, folded: FoldedTrips) -> "Bank":
        """Filters at even ratios, of which the nearest is moved to each output's own time constant."""
        of_outputs = folded.time_constants.tolist()
        longest_trip = max(len(trip.x) for trip in folded.trips.trips)
        slowest = max(min(_SLOWEST_OVER_OUTPUT * max(of_outputs), longest_trip / 2), 2 * _TAPS[-1])
        even = np.geomspace(_FASTEST_FILTER, slowest, _FILTERS)
        time_constants = even.copy()
        for time_constant in of_outputs:
            nearest = int(np.abs(np.log(even / time_constant)).argmin())
            if 0 < nearest < _FILTERS - 1:
                time_constants[nearest] = time_constant
        positions = _PRODUCT_FILTERS if len(folded.trips.inputs) <= MAX_PAIRED_INPUTS else ()
        return cls(taps=_TAPS, time_constants=time_constants, product_time_constants=even[list(positions)])

    def start(self, inputs: Array) -> State:
        """The delay line and the filters, after these inputs have stood still."""
        xp = inputs.__array_namespace__()
        return delay_line(inputs, self.taps), xp.concat([signal for signal, _ in self._filters(inputs)])

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        """The next state, and the features."""
        xp = inputs.__array_namespace__()
        line, filtered = state
        line = xp.concat([line[1:], inputs[None]])
        filters = self._filters(inputs)
        gains = np.concatenate([np.full(len(signal), lag_gain(constant)) for signal, constant in filters])
        filtered = filtered + gains * (xp.concat([signal for signal, _ in filters]) - filtered)
        return (line, filtered), xp.concat([*(line[len(line) - 1 - tap] for tap in self.taps), filtered])

    def features(self, inputs: Floats) -> Floats:
        """Those of a whole trip, shape (steps, features)."""
        columns = [delayed(inputs, tap, inputs[0]) for tap in self.taps]
        columns += [lagged(signal, constant, signal[0]) for signal, constant in self._filters(inputs)]
        return np.hstack(columns)

    def is_slow(self, inputs: int) -> Floats:
        """For each feature, 1 if it looks further back than the taps, else 0."""
        filters = self._filters(np.zeros(inputs))
        marks = [np.full(len(signal), float(constant > self.taps[-1])) for signal, constant in filters]
        return np.concatenate([np.zeros(len(self.taps) * inputs), *marks])

    def _filters(self, inputs: Array) -> list[tuple[Array, float]]:
        """What goes into each filter, and its time constant."""
        filters = [(inputs, constant) for constant in self.time_constants.tolist()]
        if len(self.product_time_constants):
            # Rare large inputs would otherwise dominate their products.
            products = pair_products(2 * inputs.__array_namespace__().tanh(inputs / 2))
            filters += [(products, constant) for constant in self.product_time_constants.tolist()]
        return filters


def _network(weights: Weights, floor: Floor, features: Array) -> Array:
    """For rows of features. Weights with the members on a first axis give outputs with that axis."""
    hidden = silu(features @ weights["first"] + weights["first bias"])
    hidden = silu(hidden @ weights["second"] + weights["second bias"])
    return floor.soft(hidden @ weights["head"] + weights["head bias"], weights["floor"])


@stored("dynamic.filter_bank")
@dataclass(frozen=True, eq=False, repr=False)
class FilterBankSystem(DynamicSystem):
    """The bank, the networks, and the three stages of the module's docstring.

    Attributes:
        weights: Each with the members on its first axis.
        time_constants: Of each output, in steps. The first step's error fades with them.
        smoothing: The weights of the lagged copies, shape (lags, outputs).
        smoothing_lags: Their time constants, in steps.
        delays: Of each output, in steps.
    """

    inputs: Standardisation
    outputs: Standardisation
    floor: Floor
    bank: Bank
    weights: Weights
    time_constants: Floats
    smoothing: Floats
    smoothing_lags: Floats
    delays: tuple[int, ...]

    @property
    def is_ensemble(self) -> bool:
        return True

    @property
    def memory(self) -> Floats:
        return np.asarray(TIME_CONSTANTS_REMEMBERED * self.bank.time_constants.max() + np.array(self.delays))

    def describe(self) -> str:
        members, features, _ = self.weights["first"].shape
        size = sum(array[0].size for array in self.weights.values())
        return f"{members} networks of {size:,} weights on a bank of {features} delays and filters"

    def start(self, initial: Array) -> State:
        xp = initial.__array_namespace__()
        outputs = self.outputs.standardised(initial)
        is_first = xp.ones(1, dtype=initial.dtype)
        variance = xp.zeros_like(outputs)
        copies = xp.stack([outputs] * len(self.smoothing_lags))
        bank = self.bank.start(xp.zeros(len(self.inputs.centre), dtype=initial.dtype))
        # Until the first step, the offset holds the start values themselves.
        return (variance, is_first, outputs, copies, delay_line(outputs, self.delays), *bank)

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        xp = inputs.__array_namespace__()
        _, is_first, offset, copies, line, *bank = state
        standardised = self.inputs.clipped(inputs)
        pairs = zip(self.bank.start(standardised), bank, strict=True)
        bank_before = tuple(xp.where(is_first > 0, at_rest, kept) for at_rest, kept in pairs)
        next_bank, features = self.bank.step(bank_before, standardised)
        mean, variance = mean_and_variance(_network(self.weights, self.floor, features[None])[:, 0])

        offset = xp.where(is_first > 0, offset - mean, offset * np.exp(-1 / self.time_constants))
        anchored = mean + offset
        copies = copies + lag_gain(self.smoothing_lags)[:, None] * (anchored - copies)
        smoothed = anchored + xp.sum(self.smoothing * (copies - anchored), axis=0)
        line, outputs = delay_step(line, smoothed, self.delays)
        next_state = (variance, xp.zeros_like(is_first), offset, copies, line, *next_bank)
        return next_state, self.outputs.values(outputs)

    def variance(self, state: State) -> Array:
        return state[0] * self.outputs.scale**2

    def run(self, initial: Floats, x: Floats) -> tuple[Floats, Floats]:
        mean, variance = mean_and_variance(self.networks(x))
        return self.finished(mean, initial), one_step_later(variance) * self.outputs.scale**2

    def networks(self, x: Floats) -> Floats:
        """The members' standardised outputs over a trip, shape (members, steps, outputs)."""
        features = self.bank.features(self.inputs.clipped(x))
        chunks = [features[first : first + _CHUNK] for first in range(0, len(x), _CHUNK)]
        return np.concatenate([_network(self.weights, self.floor, chunk) for chunk in chunks], axis=1)

    def anchored(self, networks: Floats, initial: Floats) -> Floats:
        """The first stage, over a trip."""
        fading = np.exp(-np.arange(len(networks))[:, None] / self.time_constants)
        return np.asarray(networks + (self.outputs.standardised(initial) - networks[0]) * fading)

    def lag_differences(self, anchored: Floats) -> Floats:
        """Each lagged copy less the signal, shape (steps, lags, outputs)."""
        copies = [lagged(anchored, constant, anchored[0]) for constant in self.smoothing_lags]
        return np.stack(copies, axis=1) - anchored[:, None]

    def finished(self, networks: Floats, initial: Floats) -> Floats:
        """All three stages, over a trip, and the result in engineering units."""
        anchored = self.anchored(networks, initial)
        smoothed = anchored + np.sum(self.smoothing * self.lag_differences(anchored), axis=1)
        return np.asarray(self.outputs.values(each_delayed(smoothed, self.delays, anchored[0])))


class FilterBank(FoldedRecipe):
    """An ensemble of networks on delays and low-pass filters of the inputs. It suits emissions.

    Attributes:
        hidden: The units in each of a network's two layers.
        updates: The training steps of each network, on 256 rows each. Default: 40 times the root of the
            number of rows.
        learning_rate: The peak learning rate of Adam.

    Example:
        >>> FilterBank(hidden=32, folds=3).hidden
        32
    """

    kind: Literal["bank"] = "bank"
    hidden: int = Field(default=96, ge=1, le=1024)
    updates: PositiveInt | None = None
    learning_rate: PositiveFloat = 0.008

    def fit_folds(self, folded: FoldedTrips, progress: Progress) -> HeldOutFit:
        """The system, and its held-out free runs."""
        bank = Bank.of(folded)
        delays = tuple(max(timing.certain_delay - _DELAY_WITHIN_BANK, 0) for timing in folded.timing)
        system = FilterBankSystem(
            inputs=folded.inputs,
            outputs=folded.outputs,
            floor=folded.floor,
            bank=bank,
            weights=self._trained(folded, bank, delays, progress),
            time_constants=folded.time_constants,
            smoothing=np.zeros((len(_SMOOTHING_LAGS), len(delays))),
            smoothing_lags=np.array(_SMOOTHING_LAGS),
            delays=delays,
        )
        trips = folded.trips.trips
        held_out = [folded.folds.held_out(system.networks(trip.x), at) for at, trip in enumerate(trips)]
        system = replace(system, smoothing=_fitted_smoothing(system, folded, held_out))
        values = (
            system.finished(networks, trip.y[0]) for networks, trip in zip(held_out, trips, strict=True)
        )
        return HeldOutFit(system=system, values=tuple(values))

    def _trained(
        self, folded: FoldedTrips, bank: Bank, delays: tuple[int, ...], progress: Progress
    ) -> Weights:
        """The networks' weights, for features as the bank gives them."""
        stride = math.ceil(folded.rows / _MAX_TRAINING_ROWS)
        tables = (bank.features(folded.inputs.standardised(trip.x)) for trip in folded.trips.trips)
        features: Array = np.concatenate([np.float32(table[::stride]) for table in tables])
        scaling = Standardisation.of(features[:: math.ceil(len(features) / 50_000)])
        # A feature that hardly moves must not be magnified.
        scale = np.maximum(scaling.scale, 0.05)
        features -= scaling.centre
        features /= scale
        targets = np.concatenate([advanced(y, delays)[::stride] for y in folded.readings()], dtype=np.float32)
        fold_of_row = np.concatenate([folds[::stride] for folds in folded.folds.of_steps])
        rows_of_member = [np.flatnonzero(fold_of_row != fold) for fold in range(folded.folds.count)]
        noise = np.float32(_SLOW_FEATURE_NOISE * bank.is_slow(len(folded.trips.inputs)))
        widths = _HUBER_WIDTH * folded.usual_errors

        def draw_batches(member: int, rng: np.random.Generator, count: int) -> Array:
            return rng.choice(rows_of_member[member], (count, _BATCH)).astype(np.int32)

        def loss(weights: Weights, rows: Array, data: Any) -> Array:
            features, targets = data
            batch = features[rows]
            # Slow filters tell the trips apart, so a network could learn each trip by heart from them.
            # Another row's values, added as noise, prevent that and keep the filters' correlations.
            predicted = _network(weights, folded.floor, batch + noise * batch[::-1])
            errors = weighted_errors(predicted, targets[rows], folded.floor)
            return _loss(errors, widths)

        training = MemberTraining(
            task="Training the filter bank's networks",
            first_weights=lambda rng: self._first_weights(rng, len(scale), len(delays)),
            draw_batches=draw_batches,
            loss=loss,
            data=(features, targets),
            compile=compiled,
            updates=self.updates or round(_UPDATES_PER_ROOT_ROW * math.sqrt(folded.rows)),
            learning_rate=self.learning_rate,
            weight_decay=_WEIGHT_DECAY,
        )
        weights = training.run(folded.folds.count, self.seed, progress)
        # The first layer takes over the features' scaling.
        weights["first"] /= scale[:, None]
        weights["first bias"] -= scaling.centre[None] @ weights["first"]
        return weights

    def _first_weights(self, rng: np.random.Generator, features: int, outputs: int) -> Weights:
        return {
            "first": random_matrix(rng, features, self.hidden),
            "first bias": np.zeros((1, self.hidden)),
            "second": random_matrix(rng, self.hidden, self.hidden),
            "second bias": np.zeros((1, self.hidden)),
            "head": random_matrix(rng, self.hidden, outputs, gain=0.1),
            "head bias": np.zeros((1, outputs)),
            "floor": np.zeros((1, outputs)),
        }


def _loss(errors: Array, widths: Array) -> Array:
    """The mean over the outputs of a robust RMSE, so that a noisy output cannot drown the others.

    The pseudo-Huber loss 2w² (√(1 + (e/w)²) − 1) is e² for errors below the width w, and linear above.
    """
    xp = errors.__array_namespace__()
    squares = 2 * widths**2 * (xp.sqrt(1 + (errors / widths) ** 2) - 1)
    return xp.mean(xp.sqrt(xp.mean(squares, axis=0) + 1e-6))


def _fitted_smoothing(system: FilterBankSystem, folded: FoldedTrips, held_out: list[Floats]) -> Floats:
    """The weights of the lagged copies, by least squares on the held-out errors."""
    lags, outputs = system.smoothing.shape
    grams = np.zeros((outputs, lags, lags))
    moments = np.zeros((outputs, lags, 1))
    for trip, readings, networks in zip(folded.trips.trips, folded.readings(), held_out, strict=True):
        anchored = system.anchored(networks, trip.y[0])
        errors = (advanced(readings, system.delays) - anchored).T[:, :, None]
        differences = np.where(np.isnan(errors), 0, system.lag_differences(anchored).transpose(2, 0, 1))
        grams += differences.swapaxes(1, 2) @ differences
        moments += differences.swapaxes(1, 2) @ np.nan_to_num(errors)
    # The ridge keeps the copies from cancelling each other with large weights.
    ridges = 0.01 * grams[:, :1, :1] + 1e-9
    return np.asarray(np.linalg.solve(grams + ridges * np.eye(lags), moments)[:, :, 0].T)
