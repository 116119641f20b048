"""The hybrid: a heat network whose flows small networks scale, trained through the simulation.

Each member of the ensemble minimises, over the trips that it sees,

    mean √(e² + (0.5 K)²) + Σ penalty · |unknowns|² / number of trips

The unknowns are its network's weights, the logarithms of factors on the plain network's constants, and
for half of the members a shift of the flows in each trip. At zero they give the plain network.
"""

import logging
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.progress import Progress, silent
from kennfeld.models.dynamic.held_out import HeldOutFit, HeldOutRun
from kennfeld.models.dynamic.loops import compiled_loop
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.correction import FlowCorrection
from kennfeld.thermal.engine_state import EngineState
from kennfeld.thermal.fitting import FreeRunLoss, constants_at, unknown_scales
from kennfeld.thermal.heat_network import CircuitRecipe
from kennfeld.thermal.lanes import Lanes, simulate
from kennfeld.thermal.system import MAX_SUBSTEP_S, CircuitSystem

logger = logging.getLogger(__name__)

_SMOOTHING_K = 0.5
_REFIT_EPOCHS = 15
_WARM_UP_EPOCHS = 10
_TRIP_FACTORS = "factors of trips"
_TASK = "Training the hybrid"


@dataclass(frozen=True, eq=False, kw_only=True)
class _Members:
    """The ensemble as a function of its unknowns, each of which has the members on its first axis.

    Attributes:
        plain: The network with each member's own constants.
        untrained: Networks that give factors of one.
    """

    plain: CircuitSystem
    untrained: FlowCorrection

    def first_unknowns(self, trips: int) -> dict[str, Floats]:
        members, flows, _ = self.untrained.weights["head"].shape
        return self.untrained.weights | {
            "constants": np.zeros((members, len(self.plain.circuit.free()), 1)),
            _TRIP_FACTORS: np.zeros((members, flows, trips)),
        }

    def system(self, unknowns: dict[str, Array]) -> CircuitSystem:
        """The hybrid at these unknowns, without the factors of the trips."""
        weights = {name: unknowns[name] for name in self.untrained.weights}
        weights["hidden"] = weights["hidden"] * self._is_seen()
        zeros = np.zeros((len(weights["head"]), 1))
        constants = {name: value + zeros for name, value in self.plain.constants.items()}
        constants |= constants_at(self.plain, self.plain.circuit.free(), unknowns["constants"].swapaxes(0, 1))
        return replace(self.plain, constants=constants, correction=replace(self.untrained, weights=weights))

    def _is_seen(self) -> Flags:
        """Which features the networks see: all but the surroundings.

        The air's temperature hardly changes within a trip, so a network could tell the trips apart by it.
        The heat network accounts for it already. The inputs are the first features.
        """
        is_seen = np.ones(len(self.untrained.centre), dtype=bool)
        is_seen[[self.plain.inputs.index(name) for name in self.plain.circuit.surroundings]] = False
        return is_seen


class _AdamState(NamedTuple):
    """With each member's best unknowns so far, and its loss at those."""

    unknowns: dict[str, Array]
    moments: Any
    best: dict[str, Array]
    best_losses: Array


class Hybrid(CircuitRecipe):
    """The fitted heat network, with each flow scaled within bounds by a network of the inputs and the state.

    Scaling leaves heat flowing from hot to cold and conserved between nodes, so the model cannot run away.
    Each member of the ensemble is trained without some of the trips, and its errors on those calibrate the
    standard deviation.

    Trips differ in ways that no input shows, such as the cabin heater's setting or a filter's regeneration.
    Half of the members therefore train with extra factors for each trip, which are then discarded. They
    attribute a trip's offset to those factors, while the other half attribute it to the inputs, such as
    the weather. The members disagree where the logs cannot tell which is right.

    Attributes:
        members: The size of the ensemble.
        hidden: The units of each member's network.
        bound: The largest factor by which a flow is raised or lowered.
        epochs: The steps of Adam, each over all trips.
        learning_rate: The peak learning rate of Adam.
        penalty: The penalty on the squared weights, in kelvins of one trip's mean error. It keeps the model
            near the plain heat network.
        trip_penalty: The penalty on the extra factors of each trip. Raise it if the logs show all that
            differs between trips.

    Example:
        >>> recipe = Hybrid(members=4, roles={"coolant": "T_water"})
        >>> recipe.members, recipe.bound
        (4, 4.0)

        Its `fit` is that of `HeatNetwork`, and needs at least two trips.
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
        """`fit`, for trips that are cut already."""
        trips.require_several()
        return self.improve(self.physics(trips, progress), trips, progress)

    def improve(self, physics: DynamicModel, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit_trips`, from the plain network that was fitted on the same trips."""
        trips.require_several()
        network, runs, inflation = self._ensemble(physics, trips, progress)
        return DynamicModel.calibrated(network, trips, runs, inflation)

    def fit_held_out(self, trips: Trips, progress: Progress) -> HeldOutFit:
        """The system, and each trip as run by the members that did not see it."""
        network, runs, _ = self._ensemble(self.physics(trips, progress), trips, progress)
        return HeldOutFit(system=network, values=tuple(run.values for run in runs))

    def _ensemble(
        self, physics: DynamicModel, trips: Trips, progress: Progress
    ) -> tuple[CircuitSystem, list[HeldOutRun], Floats]:
        """The trained members, their held-out runs, and each output's factor on their variance."""
        filled = trips.filled()
        plain = physics.system
        assert isinstance(plain, CircuitSystem)
        # Before the start, each input is taken to have been at its minimum.
        minima = dict(zip(plain.inputs, physics.low.tolist(), strict=True))
        lagged = {name: value for name, value in minima.items() if name not in plain.circuit.surroundings}

        folds = min(self.members, len(trips))
        fold_of_trip = np.random.default_rng(self.seed).permutation(len(trips)) % folds
        fold_of_member = np.arange(self.members) % folds
        is_held_out = fold_of_trip == fold_of_member[:, None]  # (members, trips)
        constants = _refitted_constants(plain, filled, is_held_out[:folds], fold_of_member)

        engine_state = None if self.network else EngineState.of(self.roles, filled)
        plain = replace(plain, uncertainty={}, lagged=lagged, engine_state=engine_state)
        members = _Members(plain=plain.with_constants(constants), untrained=self._untrained(plain, filled))
        network = members.system(self._train(members, filled, is_held_out, progress))
        runs, inflation = _held_out_runs(network, filled, is_held_out)
        return network, runs, inflation

    def _untrained(self, plain: CircuitSystem, trips: Trips) -> FlowCorrection:
        """Factors of one, and the ranges that the plain network's free runs cover."""
        histories = (plain.history(trip.y[0], trip.x) for trip in trips.trips)
        features = np.hstack([[*signals.values(), *nodes.values()] for nodes, signals in histories])
        flows = len(plain.circuit.sources) + len(plain.circuit.paths)
        rng = np.random.default_rng(self.seed)
        return FlowCorrection(
            low=features.min(axis=1),
            high=features.max(axis=1),
            centre=features.mean(axis=1),
            scale=np.where(np.ptp(features, axis=1) > 0, features.std(axis=1), 1.0),
            bound=self.bound,
            weights={
                "hidden": rng.normal(0, len(features) ** -0.5, (self.members, self.hidden, len(features))),
                "hidden bias": rng.normal(0, 0.5, (self.members, self.hidden, 1)),
                "head": np.zeros((self.members, flows, self.hidden)),
                "head bias": np.zeros((self.members, flows, 1)),
            },
        )

    def _train(
        self, members: _Members, trips: Trips, is_held_out: Flags, progress: Progress
    ) -> dict[str, Floats]:
        """Adam on all members at once, in steps as long as the network allows. Each keeps its best epoch."""
        import jax
        import jax.numpy as xp
        import optax

        stride = max(int(MAX_SUBSTEP_S / trips.sampling.step), 1)
        lanes = Lanes.of(trips, stride)
        shares = _reading_shares(lanes, is_held_out)
        to_kelvins = members.plain.kelvins_per_unit[:, None, None]
        has_trip_factors = np.arange(self.members)[:, None, None] % 2 == 0
        rate = optax.warmup_cosine_decay_schedule(
            0, self.learning_rate, warmup_steps=_WARM_UP_EPOCHS, decay_steps=self.epochs + _WARM_UP_EPOCHS + 1
        )
        adam = optax.chain(optax.zero_nans(), optax.clip_by_global_norm(3.0), optax.adam(rate, b2=0.99))

        def total_loss(unknowns: dict[str, Array], lanes: Lanes, shares: Array) -> tuple[Array, Array]:
            """And each member's. They share no unknown, so one gradient of the sum serves all."""
            network = replace(members.system(unknowns), seconds=stride * trips.sampling.step)
            shifts = xp.moveaxis((has_trip_factors * unknowns[_TRIP_FACTORS])[:, :, lanes.trip], 2, 0)
            errors = (simulate(network, lanes, shifts) - xp.nan_to_num(lanes.y)[:, :, None]) * to_kelvins
            mean_errors = xp.sum(shares * xp.sqrt(errors**2 + _SMOOTHING_K**2), axis=(0, 1, 3))
            losses = mean_errors + self._penalties(unknowns, xp) / len(trips)
            return xp.sum(losses), losses

        def update(state: _AdamState, lanes: Lanes, shares: Array) -> _AdamState:
            gradients, losses = jax.grad(total_loss, has_aux=True)(state.unknowns, lanes, shares)
            change, moments = jax.vmap(adam.update)(gradients, state.moments)
            is_better = (losses < state.best_losses)[:, None, None]
            return _AdamState(
                unknowns=optax.apply_updates(state.unknowns, change),
                moments=moments,
                best={
                    name: xp.where(is_better, state.unknowns[name], old) for name, old in state.best.items()
                },
                best_losses=xp.fmin(losses, state.best_losses),
            )

        unknowns = jax.tree.map(np.float32, members.first_unknowns(len(trips)))
        state = _AdamState(
            unknowns=unknowns,
            moments=jax.tree.map(np.asarray, jax.vmap(adam.init)(unknowns)),
            best=unknowns,
            best_losses=np.full(self.members, np.inf, np.float32),
        )
        compiled_update = compiled_loop(update)
        for epoch in range(self.epochs):
            progress(_TASK, epoch, self.epochs)
            state = compiled_update(state, lanes, shares)
            # This waits for the epoch, so that progress is true and Ctrl-C is heard.
            mean_loss = np.asarray(state.best_losses).mean()
            logger.info("%s: epoch %d of %d, loss %.3f K", _TASK, epoch + 1, self.epochs, mean_loss)
        progress(_TASK, self.epochs, self.epochs)
        return {name: np.asarray(array, dtype=float) for name, array in state.best.items()}

    def _penalties(self, unknowns: dict[str, Array], xp: Any) -> Array:
        """Of each member. What scales a flow at all times costs the most."""
        prices = {
            "hidden": self.penalty,
            "head": self.penalty,
            _TRIP_FACTORS: self.trip_penalty,
            "constants": 4 * self.penalty,
            "head bias": 4 * self.penalty,
        }
        return sum(price * xp.sum(unknowns[name] ** 2, axis=(1, 2)) for name, price in prices.items())


def _refitted_constants(
    plain: CircuitSystem, trips: Trips, held_out_of_fold: Flags, fold_of_member: Array
) -> dict[str, Floats]:
    """Each member's constants, shape (members, 1), fitted without its held-out trips.

    Had its constants seen those trips, its errors there would say little.
    """
    guess = plain.with_constants(plain.circuit.guesses())
    loss = FreeRunLoss.of(guess, trips)
    ratios = [plain.constants[name] / guess.constants[name] for name in loss.names]
    x = np.log(ratios) / unknown_scales(loss.names)
    loss = loss.reweighted(x)
    x_of_fold = np.array([loss.without(held_out).minimum(x, _REFIT_EPOCHS) for held_out in held_out_of_fold])
    return constants_at(guess, loss.names, x_of_fold[fold_of_member].T[:, :, None])


def _reading_shares(lanes: Lanes, is_held_out: Flags) -> Array:
    """The share of each reading in each member's mean error, shape (steps, outputs, members, lanes)."""
    is_read = np.isfinite(lanes.y)[:, :, None]
    is_seen = ~np.moveaxis(is_held_out[:, lanes.trip], 0, 1)[:, None]
    counts = is_read & is_seen
    return np.float32(counts / np.maximum(counts.sum(axis=(0, 1, 3), keepdims=True), 1))


def _held_out_runs(
    network: CircuitSystem, trips: Trips, is_held_out: Flags
) -> tuple[list[HeldOutRun], Floats]:
    """Each trip as run by the members that did not see it; and each output's factor on their variance."""
    runs = []
    variances = []
    for trip, has_not_seen in zip(trips.trips, is_held_out.T, strict=True):
        rows = np.moveaxis(network.states(trip.y[0], trip.x), 0, 1)
        outputs = network.member_outputs(rows, np)[..., 0]  # (outputs, steps, members)
        runs.append(HeldOutRun(trip=trip, values=outputs[:, :, has_not_seen].mean(axis=2).T))
        variances.append(outputs[:, :, ~has_not_seen].var(axis=2))
    errors = np.concatenate([run.values - run.trip.y for run in runs]).T
    inflation = [_inflation(*of_output) for of_output in zip(errors, np.hstack(variances), strict=True)]
    return runs, np.array(inflation)


def _inflation(errors: Floats, variance: Floats) -> float:
    """The factor b that makes normal errors most likely, if their variance is a + b · variance.

    For a ratio r = b / a, the best a is the mean of e² / (1 + r · variance). What is left of the negative
    log-likelihood is log a plus the mean of log(1 + r · variance), and r is chosen from a grid.
    """
    is_read = np.isfinite(errors)
    squares = errors[is_read] ** 2 + 1e-12
    variance = variance[is_read]
    ratios = np.r_[0, np.geomspace(0.1, 100, 25)] / max(variance.mean(), 1e-12)
    floors = []
    costs = []
    for ratio in ratios:
        shape = 1 + ratio * variance
        floor = np.mean(squares / shape)
        floors.append(floor)
        costs.append(np.log(floor) + np.log(shape).mean())
    best = int(np.argmin(costs))
    return float(floors[best] * ratios[best])
