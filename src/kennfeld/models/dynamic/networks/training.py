"""Adam for sequence networks, with early stopping on held-out trips. A stopped training resumes."""

import hashlib
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from kennfeld.core.archive import pack, unpack
from kennfeld.core.arrays import Array, Floats
from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes, write_atomically
from kennfeld.core.progress import Progress, silent
from kennfeld.core.store import fingerprint
from kennfeld.core.version import __version__
from kennfeld.models.dynamic.held_out import held_out_runs
from kennfeld.models.dynamic.loops import compiled
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.recipe import DynamicRecipe
from kennfeld.models.dynamic.system import System
from kennfeld.models.dynamic.trips import Trips

Weights: TypeAlias = dict[str, Array]

MAX_WEIGHTS = 50_000_000
_SAVE_EVERY_S = 10.0
_SMOOTH = 0.05  # standard deviations: larger errors count by their size, not by their square
_DECAY = 0.05


@dataclass(frozen=True)
class Lesson:
    """What one kind of network brings to the training.

    Attributes:
        predict: The coded outputs, from weights and a batch.
        batches: One epoch of batches with their coded targets, with dropout drawn from the generator.
        checks: The held-out trips, in the same form and without dropout.
        system: The network with these weights.
    """

    weights: Weights
    predict: Callable[[Weights, Any], Array]
    batches: Callable[[np.random.Generator], Iterable[tuple[Any, Array]]]
    checks: list[tuple[Any, Array]]
    system: Callable[[Weights], System]


class NetworkRecipe(DynamicRecipe):
    """A sequence network. It trains on a GPU if JAX has one.

    Attributes:
        epochs: The most passes over the trips.
        patience: Stop after so many epochs without a smaller error on the held-out trips.
        validation_share: The share of the trips that is held out for that.
        store: A folder in which a training that was stopped finds its last epoch.
    """

    epochs: PositiveInt = 300
    patience: PositiveInt = 100
    learning_rate: PositiveFloat = 3e-3
    dropout: float = Field(default=0.0, ge=0, lt=1)
    validation_share: float = Field(default=0.15, gt=0, le=0.5)
    store: Path | None = Field(default=None, exclude=True, repr=False)

    def fit_trips(self, trips: Trips, progress: Progress = silent) -> DynamicModel:
        kept, held_out = self.split(trips)
        lesson = self.lesson(kept, held_out)
        system = lesson.system(self._train(lesson, self._checkpoint(trips), progress))
        return DynamicModel.calibrated(system, trips, held_out_runs(system, held_out))

    def split(self, trips: Trips) -> tuple[Trips, Trips]:
        """The filled trips that are trained on, and those that are held out."""
        return trips.filled().split(self.validation_share, self.seed)

    def lesson(self, trips: Trips, held_out: Trips) -> Lesson:
        """The untrained network and its batches, for filled trips."""
        raise NotImplementedError

    def updater(self, lesson: Lesson) -> tuple[Any, Callable[..., Any]]:
        """The first state of a training, and the compiled function that advances it by one batch."""
        import jax
        import optax
        from jax.flatten_util import ravel_pytree

        # One flat vector makes Adam a handful of operations, whatever the number of layers.
        flat, unravel = ravel_pytree({k: np.float32(w) for k, w in lesson.weights.items()})
        adam = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1.0, weight_decay=_DECAY))

        def update(state: Any, rate: Array, batch: Any, targets: Array) -> Any:
            weights, average, moments, count = state
            slopes = jax.grad(lambda w: _loss(lesson.predict(w, batch), targets))(unravel(weights))
            change, moments = adam.update(ravel_pytree(slopes)[0], moments, weights)
            weights += rate * change
            # The running mean of the weights is what is judged and kept: it is steadier than the last ones.
            return weights, average + (weights - average) * (0.01 + 0.99 / (count + 1)), moments, count + 1

        return (flat, flat, adam.init(flat), np.float32(0)), compiled(update)

    def _train(self, lesson: Lesson, path: Path | None, progress: Progress) -> Weights:
        import jax
        from jax.flatten_util import ravel_pytree

        unravel: Any = ravel_pytree({k: np.float32(w) for k, w in lesson.weights.items()})[1]
        state, update = self.updater(lesson)
        predict = compiled(lambda flat, batch: lesson.predict(unravel(flat), batch))
        best, saved, errors = np.asarray(state[0]), time.monotonic(), list[float]()
        with suppress(InputError):
            if path:
                leaves, best, earlier = unpack(read_bytes(path))
                state, errors = jax.tree.unflatten(jax.tree.structure(state), leaves), list(earlier)
        try:
            while len(errors) < self.epochs and not self._is_stalled(errors):
                progress("Training", epoch := len(errors), self.epochs)
                rate = np.float32(self.learning_rate * min((epoch + 1) / 3, 1 - 0.9 * epoch / self.epochs))
                later = state
                for batch, targets in lesson.batches(np.random.default_rng((self.seed, epoch))):
                    later = update(later, rate, batch, targets)
                misses = np.concatenate([np.asarray(predict(later[1], b)) - y for b, y in lesson.checks])
                error = float(
                    np.abs(misses[np.concatenate([np.isfinite(y) for _, y in lesson.checks])]).mean()
                )
                if not np.isfinite(error):
                    raise InputError(f"the training diverged in epoch {epoch + 1}; lower learning_rate")
                best = np.asarray(later[1]) if error < min(errors, default=np.inf) else best
                state, errors = later, [*errors, error]
                if time.monotonic() - saved > _SAVE_EVERY_S:
                    saved = _save(path, state, best, errors)
        finally:
            _save(path, state, best, errors)
        progress("Training", self.epochs, self.epochs)
        return {name: np.asarray(w, dtype=float) for name, w in unravel(best).items()}

    def _is_stalled(self, errors: list[float]) -> bool:
        return bool(errors) and len(errors) - int(np.argmin(errors)) > self.patience

    def _checkpoint(self, trips: Trips) -> Path | None:
        digest = hashlib.sha256(f"{__version__}{self!r}".encode() + fingerprint(trips)).hexdigest()
        return self.store / f"{digest[:32]}.zip" if self.store else None


def _save(path: Path | None, state: Any, best: Floats, errors: list[float]) -> float:
    import jax

    if path:
        write_atomically(path, pack(([np.asarray(leaf) for leaf in jax.tree.leaves(state)], best, errors)))
    return time.monotonic()


def _loss(predicted: Array, targets: Array) -> Array:
    xp = predicted.__array_namespace__()
    known = ~xp.isnan(targets)
    errors = xp.where(known, predicted - xp.where(known, targets, 0), 0)
    return xp.sum(xp.sqrt(errors**2 + _SMOOTH**2)) / xp.maximum(xp.sum(known), 1)


def draw_weights(shapes: dict[str, tuple[int, ...]], seed: int) -> Weights:
    """Normal matrices that keep the variance of what they multiply, and zero vectors."""
    if (count := sum(int(np.prod(shape)) for shape in shapes.values())) > MAX_WEIGHTS:
        raise InputError(f"the network has {count:,} weights, and the limit is {MAX_WEIGHTS:,}; shrink it")
    rng = np.random.default_rng(seed)
    return {
        name: rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape) if len(shape) > 1 else np.zeros(shape)
        for name, shape in shapes.items()
    }


def dropout_mask(rng: np.random.Generator | None, share: float, shape: tuple[int, ...]) -> Array:
    """Factors of mean one, of which this share is zero. Without a generator, ones."""
    kept = np.ones(shape) if rng is None else (rng.random(shape) >= share) / (1 - share)
    return kept.astype(np.float32)
