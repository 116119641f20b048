"""The hybrid: a heat network whose flows small networks scale, trained through the simulation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.progress import Progress, silent
from kennfeld.models.dynamic.held_out import HeldOutRun
from kennfeld.models.dynamic.loops import compiled_loop
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.correction import Correction
from kennfeld.thermal.fitting import Mismatch, moved, paces
from kennfeld.thermal.heat_network import CircuitRecipe
from kennfeld.thermal.lanes import Lanes, simulate
from kennfeld.thermal.system import LONGEST_STEP_S, CircuitSystem

_SMOOTH_K = 0.5
_REFITS = 15


class Hybrid(CircuitRecipe):
    """The fitted heat network, with each flow scaled within bounds by a network of the inputs and the state.

    Scaling leaves heat flowing from hot to cold and conserved between nodes, so the model cannot run away.
    Each member of the ensemble is trained without some of the trips, and its errors on those calibrate the
    standard deviation.

    Trips differ in ways that no input shows, such as the cabin heater's setting or a filter's regeneration.
    Every other member therefore trains with factors for each trip, its habits, which are then thrown away.
    Those members cannot blame the weather for an odd trip; the others learn more where the weather is to
    blame. Their disagreement shows where the logs leave that open.

    Attributes:
        hidden: The units of each member's network.
        bound: The largest factor by which a flow is raised or lowered.
        penalty: On the squares of the weights, in kelvins of one trip's mean error. It pulls towards physics.
        trip_penalty: The same for the habits. Raise it if the logs show all that differs between trips.
    """

    kind: Literal["hybrid"] = "hybrid"
    members: int = Field(default=6, ge=2, le=32)
    hidden: int = Field(default=16, ge=1, le=256)
    bound: float = Field(default=4.0, gt=1, le=100)
    epochs: PositiveInt = 160
    learning_rate: PositiveFloat = 0.015
    penalty: NonNegativeFloat = 0.1
    trip_penalty: PositiveFloat = 0.3

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        trips.require_several()
        return self.improve(self.physics(trips, progress), trips, progress)

    def improve(self, physics: DynamicModel, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit_trips`, from the plain network that was fitted on the same trips."""
        trips.require_several()
        plain, filled = physics.system, trips.filled()
        assert isinstance(plain, CircuitSystem)
        least = dict(zip(plain.inputs, physics.low.tolist(), strict=True))
        lagged = {name: value for name, value in least.items() if name not in plain.circuit.surroundings}
        mismatch = Mismatch.of(guess := plain.with_constants(plain.circuit.guesses()), filled)
        plain = replace(plain, uncertainty={}, lagged=lagged)
        correction, names = self._untrained(plain, filled), plain.circuit.free()
        folds = min(self.members, len(trips))
        order = np.random.default_rng(self.seed).permutation(len(trips))
        unseen = order % folds == np.arange(self.members)[:, None] % folds

        # A member's constants must not have seen its held-out trips either, or its errors there say little.
        fitted = np.log([plain.constants[n] / guess.constants[n] for n in names]) / paces(names)
        mismatch = mismatch.sharpened(fitted)
        blind = np.array([mismatch.without(out).minimum(fitted, _REFITS) for out in unseen[:folds]])
        plain = plain.with_constants(
            moved(guess, names, blind[np.arange(self.members) % folds].T[:, :, None])
        )

        def build(unknowns: dict[str, Array]) -> CircuitSystem:
            weights = {name: unknowns[name] for name in correction.weights}
            constants = {name: value + np.zeros((self.members, 1)) for name, value in plain.constants.items()}
            constants |= moved(plain, names, unknowns["constants"].swapaxes(0, 1))
            return replace(plain, constants=constants, correction=replace(correction, weights=weights))

        start = correction.weights | {"constants": np.zeros((self.members, len(names), 1))}
        network = build(self._train(build, start, filled, unseen, progress))
        runs, inflation = _held_out(network, filled, unseen)
        return DynamicModel.calibrated(network, trips, runs, inflation)

    def _untrained(self, plain: CircuitSystem, trips: Trips) -> Correction:
        """Factors of one, and the ranges that the plain network's free runs cover."""
        runs = (plain.history(trip.y[0], trip.x) for trip in trips.trips)
        seen = np.hstack([[*signals.values(), *nodes.values()] for nodes, signals in runs])
        rng = np.random.default_rng(self.seed)
        flows, each = len(plain.circuit.sources) + len(plain.circuit.paths), self.members
        weights = {
            "hidden": rng.normal(0, len(seen) ** -0.5, (each, self.hidden, len(seen))),
            "hidden bias": rng.normal(0, 0.5, (each, self.hidden, 1)),
            "head": np.zeros((each, flows, self.hidden)),
            "head bias": np.zeros((each, flows, 1)),
        }
        scale = np.where(np.ptp(seen, axis=1) > 0, seen.std(axis=1), 1.0)
        return Correction(seen.min(axis=1), seen.max(axis=1), seen.mean(axis=1), scale, self.bound, weights)

    def _train(
        self,
        build: Callable[[Any], CircuitSystem],
        start: Any,
        trips: Trips,
        unseen: Flags,
        progress: Progress,
    ) -> dict[str, Floats]:
        """Adam on all members at once, in steps as long as the network allows. Each keeps its best epoch."""
        import jax
        import jax.numpy as xp
        import optax

        stride = max(int(LONGEST_STEP_S / trips.sampling.step), 1)
        lanes = Lanes.of(trips, stride)
        gains = np.array([build(start).celsius[c.name][0] for c in trips.outputs])[:, None, None]
        seen = np.isfinite(lanes.y)[:, :, None] & ~np.moveaxis(unseen[:, lanes.trip], 0, 1)[:, None]
        shares = np.float32(seen / np.maximum(seen.sum(axis=(0, 1, 3), keepdims=True), 1))
        rate = optax.warmup_cosine_decay_schedule(0, self.learning_rate, 10, self.epochs + 11)
        adam = optax.chain(optax.zero_nans(), optax.clip_by_global_norm(3.0), optax.adam(rate, b2=0.99))
        prices = {"hidden": self.penalty, "head": self.penalty, "habits": self.trip_penalty}
        prices |= {"constants": 4 * self.penalty, "head bias": 4 * self.penalty}
        has_habits = np.arange(self.members)[:, None, None] % 2 == 0

        def loss(unknowns: Any, lanes: Lanes, shares: Array) -> tuple[Array, Array]:
            network = replace(build(unknowns), seconds=stride * trips.sampling.step)
            shifts = xp.moveaxis((has_habits * unknowns["habits"])[:, :, lanes.trip], 2, 0)
            errors = (simulate(network, lanes, shifts) - xp.nan_to_num(lanes.y)[:, :, None]) * gains
            each = xp.sum(shares * xp.sqrt(errors**2 + _SMOOTH_K**2), axis=(0, 1, 3))
            each += sum(p * xp.sum(unknowns[name] ** 2, axis=(1, 2)) for name, p in prices.items()) / len(
                trips
            )
            return xp.sum(each), each

        def update(state: Any, lanes: Lanes, shares: Array) -> Any:
            unknowns, moments, best, least = state
            slopes, each = jax.grad(loss, has_aux=True)(unknowns, lanes, shares)
            change, moments = jax.vmap(adam.update)(slopes, moments)
            best = jax.tree.map(lambda a, b: xp.where((each < least)[:, None, None], a, b), unknowns, best)
            return optax.apply_updates(unknowns, change), moments, best, xp.fmin(each, least)

        habits = np.zeros((*start["head bias"].shape[:2], len(trips)))
        unknowns, advance = jax.tree.map(np.float32, start | {"habits": habits}), compiled_loop(update)
        moments = jax.tree.map(np.asarray, jax.vmap(adam.init)(unknowns))
        state = unknowns, moments, unknowns, np.full(self.members, np.inf, np.float32)
        for epoch in range(self.epochs):
            progress("Training the hybrid", epoch, self.epochs)
            state = advance(state, lanes, shares)
            np.asarray(state[3])  # waits for the epoch, so that progress is true and Ctrl-C is heard
        progress("Training the hybrid", self.epochs, self.epochs)
        return {name: np.asarray(value, dtype=float) for name, value in state[2].items()}


def _held_out(network: CircuitSystem, trips: Trips, unseen: Flags) -> tuple[list[HeldOutRun], Floats]:
    """Each trip as run by the members that did not see it; and the factor on the members' variance."""
    runs, variances = [], []
    for trip, is_out in zip(trips.trips, unseen.T, strict=True):
        members = network.readings(np.moveaxis(network.states(trip.y[0], trip.x), 0, 1), np)[..., 0]
        runs.append(HeldOutRun(trip, members[:, :, is_out].mean(axis=2).T))
        variances.append(members[:, :, ~is_out].var(axis=2))
    errors = np.concatenate([run.values - run.trip.y for run in runs]).T
    return runs, np.array(list(map(_inflation, errors, np.hstack(variances))))


def _inflation(error: Floats, variance: Floats) -> float:
    """The factor that makes the errors most likely, with a variance of constant + factor * variance."""
    squares = error[np.isfinite(error)] ** 2 + 1e-12
    variance = variance[np.isfinite(error)]
    ratios = np.r_[0, np.geomspace(0.1, 100, 25)] / max(variance.mean(), 1e-12)
    shapes = [1 + ratio * variance for ratio in ratios]
    best = int(np.argmin([np.log(np.mean(squares / shape)) + np.log(shape).mean() for shape in shapes]))
    return float(np.mean(squares / shapes[best]) * ratios[best])
