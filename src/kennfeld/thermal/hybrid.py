"""The hybrid: a heat network whose flows small networks scale, trained through the simulation."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.progress import Progress, silent
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.sequences.loops import compiled_loop
from kennfeld.models.sequences.trips import Trips
from kennfeld.thermal.lanes import Lanes, simulate
from kennfeld.thermal.network import LONGEST_STEP_S, Correction, Network
from kennfeld.thermal.physical import CircuitRecipe, moved

_SMOOTH_K = 0.5
_MOST_PHASES = 8


class Hybrid(CircuitRecipe):
    """The fitted heat network, with each flow scaled within bounds by a network of the inputs and the state.

    Scaling leaves heat flowing from hot to cold and conserved between nodes, so the model cannot run away.
    Each member of the ensemble is trained without some of the trips. Its errors on those choose the epoch
    that is kept, and calibrate the standard deviation.

    Attributes:
        hidden: The units of each member's network.
        bound: The largest factor by which a flow is raised or lowered.
        penalty: On the squares of the weights, in kelvins of mean error. It pulls towards plain physics.
    """

    kind: Literal["hybrid"] = "hybrid"
    members: int = Field(default=6, ge=2, le=32)
    hidden: int = Field(default=16, ge=1, le=256)
    bound: float = Field(default=4.0, gt=1, le=100)
    epochs: PositiveInt = 400
    learning_rate: PositiveFloat = 0.02
    penalty: NonNegativeFloat = 2e-3

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        trips.require_several()
        return self.improve(self.physics(trips, progress), trips, progress)

    def improve(self, physics: DynamicModel, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit_trips`, from the plain network that was fitted on the same trips."""
        trips.require_several()
        plain, filled = physics.system, trips.filled()
        assert isinstance(plain, Network)
        plain = replace(plain, uncertainty={})
        correction, names = self._untrained(plain, filled), plain.circuit.free()
        folds = min(self.members, len(trips))
        order = np.random.default_rng(self.seed).permutation(len(trips))
        unseen = order % folds == np.arange(self.members)[:, None] % folds

        def build(unknowns: dict[str, Array]) -> Network:
            weights = {name: unknowns[name] for name in correction.weights}
            zeros = 0 * unknowns["head bias"][:, 0]
            constants = {n: zeros + v for n, v in plain.constants.items()} | moved(
                plain, names, unknowns["constants"]
            )
            return replace(plain, constants=constants, correction=replace(correction, weights=weights))

        start = correction.weights | {"constants": np.zeros((len(names), self.members, 1))}
        network = build(self._train(build, start, filled, unseen, progress))
        return DynamicModel.of(network, trips, *_calibration(network, filled, unseen))

    def _untrained(self, plain: Network, trips: Trips) -> Correction:
        """Factors of one, and the ranges that the plain network's free runs cover."""
        states = np.concatenate([plain.states(trip.y[0], trip.x) for trip in trips.trips]).T
        nodes, rng = len(plain.circuit.nodes), np.random.default_rng(self.seed)
        seen = np.array([*plain.signals(trips.x.T, list(states[nodes:])).values(), *states[:nodes]])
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
        self, build: Callable[[Any], Network], start: Any, trips: Trips, unseen: Flags, progress: Progress
    ) -> dict[str, Floats]:
        """Adam on all members at once, in long steps. Each epoch samples the inputs at another phase."""
        import jax
        import jax.numpy as xp
        import optax

        stride = max(int(LONGEST_STEP_S / trips.sampling.step), 1)
        phases = np.unique(np.linspace(0, stride - 1, _MOST_PHASES).round().astype(int))
        views = [Lanes.of(trips, stride, phase) for phase in phases]
        gains = np.array([build(start).celsius[c.name][0] for c in trips.outputs])[:, None, None]
        read, out = np.isfinite(views[0].y)[:, :, None], np.moveaxis(unseen[:, views[0].trip], 0, 1)[:, None]
        shares = [
            np.float32(m / np.maximum(m.sum(axis=(0, 1, 3), keepdims=True), 1))
            for m in (read & ~out, read & out)
        ]
        adam = optax.adam(
            optax.warmup_cosine_decay_schedule(0, self.learning_rate, 10, self.epochs + 11), b2=0.99
        )

        def loss(unknowns: Any, lanes: Lanes, shares: Any) -> tuple[Array, Array]:
            network = replace(build(unknowns), seconds=stride * trips.sampling.step)
            errors = (simulate(network, lanes, recompute=True) - xp.nan_to_num(lanes.y)[:, :, None]) * gains
            sizes = xp.sqrt(errors**2 + _SMOOTH_K**2)
            squares = sum(xp.sum(unknowns[name] ** 2) for name in ("hidden", "head", "constants"))
            return xp.sum(shares[0] * sizes) + self.penalty * squares, xp.sum(shares[1] * xp.abs(errors))

        def update(unknowns: Any, moments: Any, lanes: Lanes, shares: Any) -> tuple[Any, Any, Array]:
            slopes, held_out = jax.grad(loss, has_aux=True)(unknowns, lanes, shares)
            change, moments = adam.update(
                jax.tree.map(lambda g: xp.clip(xp.nan_to_num(g), -3, 3), slopes), moments
            )
            return optax.apply_updates(unknowns, change), moments, held_out

        unknowns = best = jax.tree.map(np.float32, start)
        moments, least, advance = adam.init(unknowns), np.inf, compiled_loop(update)
        for epoch in range(self.epochs):
            progress("Training the hybrid", epoch, self.epochs)
            later, moments, held_out = advance(unknowns, moments, views[epoch % len(views)], shares)
            if float(held_out) < least:
                best, least = unknowns, float(held_out)
            unknowns = later
        progress("Training the hybrid", self.epochs, self.epochs)
        return {name: np.asarray(value, dtype=float) for name, value in best.items()}


def _calibration(network: Network, trips: Trips, unseen: Flags) -> tuple[Floats, Floats]:
    """The floor and the factor on the members' variance that make held-out errors most likely."""
    errors, variances = [], []
    for trip, is_out in zip(trips.trips, unseen.T, strict=True):
        runs = network.readings(np.moveaxis(network.states(trip.y[0], trip.x), 0, 1), np)[..., 0]
        errors.append(runs[:, :, is_out].mean(axis=2) - trip.y.T)
        variances.append(runs[:, :, ~is_out].var(axis=2))
    found = []
    for error, variance in zip(np.hstack(errors), np.hstack(variances), strict=True):
        squares, variance = error[np.isfinite(error)] ** 2 + 1e-12, variance[np.isfinite(error)]
        ratios = np.r_[0, np.geomspace(0.1, 100, 25)] / max(variance.mean(), 1e-12)
        shapes = [1 + ratio * variance for ratio in ratios]
        at = int(np.argmin([np.log(np.mean(squares / shape)) + np.log(shape).mean() for shape in shapes]))
        floor = np.mean(squares / shapes[at])
        found.append((np.sqrt(floor), floor * ratios[at]))
    floors, factors = np.transpose(found)
    return floors, factors
