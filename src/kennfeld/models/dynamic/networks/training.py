"""AdamW for sequence networks, with early stopping on held-out trips. A stopped training resumes.

The loss is the mean of √(e² + s²) over the readings, where e is the error in standard deviations: the
absolute error, rounded off near zero. What is judged and kept is a running mean of the weights, which is
steadier than the last ones. Each epoch draws from a generator of its own, so that a resumed training ends
with the same weights as an unbroken one.
"""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from kennfeld.core.arrays import Array
from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress, silent
from kennfeld.core.settings import Settings
from kennfeld.core.store import Store, content_key
from kennfeld.models.dynamic.held_out import HeldOutFit, held_out_runs
from kennfeld.models.dynamic.loops import compiled, padded
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.recipe import DynamicRecipe
from kennfeld.models.dynamic.system import DynamicSystem
from kennfeld.models.dynamic.trips import Trips

logger = logging.getLogger(__name__)

Weights: TypeAlias = dict[str, Array]
Batch: TypeAlias = tuple[Any, Array]  # what a network reads, and the standardised targets

MAX_WEIGHTS = 50_000_000
MAX_STEPS_SEEN = 2**17

_MAX_BATCHES_PER_CALL = 16
_SAVE_EVERY_S = 10.0
_SMOOTHING = 0.05  # the s of the loss
_WEIGHT_DECAY = 0.05
_WARM_UP_EPOCHS = 3


@dataclass(frozen=True, kw_only=True)
class SequenceProblem:
    """What one kind of network brings to the training.

    Attributes:
        weights: Those to start from.
        predict: The standardised outputs, from weights and the first part of a batch.
        batches: One epoch of batches, with their order and dropout drawn from the generator.
        validation: The held-out trips, as batches without dropout.
        system: The network with these weights.
    """

    weights: Weights
    predict: Callable[[Weights, Any], Array]
    batches: Callable[[np.random.Generator], Iterable[Batch]]
    validation: list[Batch]
    system: Callable[[Weights], DynamicSystem]


class OptimiserState(NamedTuple):
    """All weights are one flat vector, which makes Adam a handful of operations for any network."""

    weights: Array
    mean_weights: Array
    moments: Any
    updates: Array


class _Checkpoint(NamedTuple):
    """A training after a whole number of epochs, with the validation error of each."""

    optimiser: OptimiserState
    best_weights: Array
    errors: tuple[float, ...]

    def after_epoch(self, optimiser: OptimiserState, error: float) -> "_Checkpoint":
        best_weights = self.best_weights
        if error < min(self.errors, default=np.inf):
            best_weights = np.asarray(optimiser.mean_weights)
        return _Checkpoint(optimiser=optimiser, best_weights=best_weights, errors=(*self.errors, error))


class _CheckpointFile:
    """Where a training is kept. Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None, recipe: Settings, trips: Trips) -> None:
        self._store = Store(folder) if folder else None
        self._name = content_key(recipe, trips) if folder else ""
        self._saved_at = time.monotonic()

    def load(self, untrained: _Checkpoint) -> _Checkpoint:
        import jax

        entry = self._store.get(self._name) if self._store else None
        if entry is None:
            return untrained
        arrays, best_weights, errors = entry
        logger.info("Resuming a training after epoch %d", len(errors))
        optimiser = jax.tree.unflatten(jax.tree.structure(untrained.optimiser), arrays)
        return _Checkpoint(optimiser=optimiser, best_weights=best_weights, errors=errors)

    def save(self, checkpoint: _Checkpoint) -> None:
        import jax

        if self._store:
            arrays = [np.asarray(array) for array in jax.tree.leaves(checkpoint.optimiser)]
            self._store.put(self._name, (arrays, checkpoint.best_weights, checkpoint.errors))
        self._saved_at = time.monotonic()

    def save_if_due(self, checkpoint: _Checkpoint) -> None:
        if time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self.save(checkpoint)


class SequenceRecipe(DynamicRecipe):
    """A sequence network. It trains on a GPU if JAX has one.

    Attributes:
        epochs: The maximum number of passes over the trips.
        patience: Stop after so many epochs without a smaller error on the held-out trips.
        learning_rate: The peak learning rate of Adam. It rises over three epochs, and falls linearly to a
            tenth.
        dropout: The share of the units that is switched off in each batch.
        validation_share: The share of the trips that is held out.
        store: A folder in which a training that was stopped finds its last epoch.
    """

    epochs: PositiveInt = 300
    patience: PositiveInt = 100
    learning_rate: PositiveFloat = 3e-3
    dropout: float = Field(default=0.0, ge=0, lt=1)
    validation_share: float = Field(default=0.15, gt=0, le=0.5)
    store: Path | None = Field(default=None, exclude=True, repr=False)

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        """`fit`, for trips that are cut already."""
        fit = self.fit_held_out(trips, progress)
        return DynamicModel.calibrated(fit.system, trips, fit.runs(trips.filled()))

    def fit_held_out(self, trips: Trips, progress: Progress) -> HeldOutFit:
        """The system, and its free runs over the validation trips."""
        kept, held_out = self.split(trips)
        problem = self.problem(kept, held_out)
        system = problem.system(self._train(problem, _CheckpointFile(self.store, self, trips), progress))
        values = [np.full(trip.y.shape, np.nan) for trip in trips.trips]
        positions = np.flatnonzero(trips.drawn(self.validation_share, self.seed))
        for position, run in zip(positions, held_out_runs(system, held_out), strict=True):
            values[position] = run.values
        return HeldOutFit(system=system, values=tuple(values))

    def split(self, trips: Trips) -> tuple[Trips, Trips]:
        """The filled trips that are trained on, and those that are held out."""
        return trips.filled().split(self.validation_share, self.seed)

    def problem(self, trips: Trips, held_out: Trips) -> SequenceProblem:
        """The untrained network and its batches, for filled trips."""
        raise NotImplementedError

    def _train(self, problem: SequenceProblem, file: _CheckpointFile, progress: Progress) -> Weights:
        """The weights of the epoch with the smallest validation error."""
        first, run_epoch = optimiser_of(problem)
        _, unflatten = _flattened(problem.weights)
        predict = compiled(lambda weights, features: problem.predict(unflatten(weights), features))
        checkpoint = file.load(
            _Checkpoint(optimiser=first, best_weights=np.asarray(first.weights), errors=())
        )
        try:
            for epoch in range(len(checkpoint.errors), self.epochs):
                if self._has_stalled(checkpoint.errors):
                    break
                progress("Training", epoch, self.epochs)
                batches = problem.batches(np.random.default_rng((self.seed, epoch)))
                state = run_epoch(checkpoint.optimiser, self._learning_rate(epoch), batches)
                error = _validation_error(predict, state.mean_weights, problem.validation)
                if not np.isfinite(error):
                    raise InputError(
                        f"the training diverged in epoch {epoch + 1}", remedy="lower learning_rate"
                    )
                logger.info("Epoch %d of %d: validation error %.4g", epoch + 1, self.epochs, error)
                checkpoint = checkpoint.after_epoch(state, error)
                file.save_if_due(checkpoint)
        finally:
            file.save(checkpoint)
        progress("Training", self.epochs, self.epochs)
        best = unflatten(checkpoint.best_weights)
        return {name: np.asarray(array, dtype=float) for name, array in best.items()}

    def _learning_rate(self, epoch: int) -> np.float32:
        warm_up = (epoch + 1) / _WARM_UP_EPOCHS
        decay = 1 - 0.9 * epoch / self.epochs
        return np.float32(self.learning_rate * min(warm_up, decay))

    def _has_stalled(self, errors: tuple[float, ...]) -> bool:
        return bool(errors) and len(errors) - int(np.argmin(errors)) > self.patience


def optimiser_of(problem: SequenceProblem) -> tuple[OptimiserState, Callable[..., OptimiserState]]:
    """The first state of a training, and the function `(state, rate, batches)` that advances it.

    One compiled call takes several batches. XLA allocates its working memory anew for each call, and
    for long sequences the system takes longer to supply those pages than one batch takes to compute.
    """
    import jax
    import optax
    from jax.flatten_util import ravel_pytree

    first_weights, unflatten = _flattened(problem.weights)
    adam = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1.0, weight_decay=_WEIGHT_DECAY))

    def update(state: OptimiserState, rate: Array, features: Any, targets: Array) -> OptimiserState:
        def loss(weights: Weights) -> Array:
            return _loss(problem.predict(weights, features), targets)

        gradient, _ = ravel_pytree(jax.grad(loss)(unflatten(state.weights)))
        change, moments = adam.update(gradient, state.moments, state.weights)
        weights = state.weights + rate * change
        # At first this is the mean of all updates so far, and later that of about the last hundred.
        share = 0.01 + 0.99 / (state.updates + 1)
        return OptimiserState(
            weights=weights,
            mean_weights=state.mean_weights + (weights - state.mean_weights) * share,
            moments=moments,
            updates=state.updates + 1,
        )

    @compiled
    def update_with_each(state: OptimiserState, rate: Array, stacked: Batch, count: Array) -> OptimiserState:
        def step(position: Array, state: OptimiserState) -> OptimiserState:
            return update(state, rate, *jax.tree.map(lambda array: array[position], stacked))

        last: OptimiserState = jax.lax.fori_loop(0, count, step, state)
        return last

    some_epoch = problem.batches(np.random.default_rng(0))
    per_call = len(list(islice(some_epoch, _MAX_BATCHES_PER_CALL)))

    def run_epoch(state: OptimiserState, rate: Array, batches: Iterable[Batch]) -> OptimiserState:
        remaining = iter(batches)
        for group in iter(lambda: list(islice(remaining, per_call)), []):
            # A short group is padded, since another shape would be compiled again.
            stacked = jax.tree.map(lambda *arrays: padded(np.stack(arrays), per_call), *group)
            state = update_with_each(state, rate, stacked, len(group))
        return state

    first = OptimiserState(
        weights=first_weights,
        mean_weights=first_weights,
        moments=adam.init(first_weights),
        updates=np.float32(0),
    )
    return first, run_epoch


def draw_weights(shapes: dict[str, tuple[int, ...]], seed: int) -> Weights:
    """Normal matrices that keep the variance of what they multiply, and zero vectors."""
    count = sum(int(np.prod(shape)) for shape in shapes.values())
    if count > MAX_WEIGHTS:
        raise InputError(
            f"the network has {count:,} weights, and the limit is {MAX_WEIGHTS:,}", remedy="shrink it"
        )
    rng = np.random.default_rng(seed)
    weights = {}
    for name, shape in shapes.items():
        if len(shape) == 1:
            weights[name] = np.zeros(shape)
        else:
            weights[name] = rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape)
    return weights


def dropout_mask(rng: np.random.Generator | None, share: float, shape: tuple[int, ...]) -> Array:
    """Factors of mean one, of which this share is zero. Without a generator, ones."""
    if rng is None:
        return np.ones(shape, dtype=np.float32)
    return ((rng.random(shape) >= share) / (1 - share)).astype(np.float32)


def _flattened(weights: Weights) -> tuple[Array, Callable[[Array], Weights]]:
    """The weights as one vector in single precision, and the function that undoes that."""
    from jax.flatten_util import ravel_pytree

    return ravel_pytree({name: np.float32(array) for name, array in weights.items()})


def _loss(predicted: Array, targets: Array) -> Array:
    xp = predicted.__array_namespace__()
    is_read = ~xp.isnan(targets)
    # The inner `where` keeps NaN out of the gradient.
    errors = xp.where(is_read, predicted - xp.where(is_read, targets, 0), 0)
    return xp.sum(xp.sqrt(errors**2 + _SMOOTHING**2)) / xp.maximum(xp.sum(is_read), 1)


def _validation_error(predict: Callable[..., Array], weights: Array, batches: list[Batch]) -> float:
    """The mean absolute error, in standard deviations of the outputs."""
    predicted = np.concatenate([np.asarray(predict(weights, features)) for features, _ in batches])
    targets = np.concatenate([targets for _, targets in batches])
    return float(np.abs(predicted - targets)[np.isfinite(targets)].mean())
