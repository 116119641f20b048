"""The bookkeeping of a search: no network is trained twice, and finished work survives a crash."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress
from kennfeld.core.store import Store, content_key, fingerprint
from kennfeld.models.networks.layers import Architecture
from kennfeld.models.networks.network import SearchLog
from kennfeld.models.networks.trainer import EPOCH_LIMIT, Trained, Trainer, TrainingProblem


@dataclass(eq=False)
class Contest:
    """The networks of one search, each as far as it has been trained.

    Attributes:
        store: A folder for each finished stretch of training.
    """

    course: TrainingProblem
    trainer: Trainer
    seed: int
    restarts: int
    store: Path | None
    workers: int | None
    progress: Progress
    entrants: dict[Architecture, Trained] = field(default_factory=dict)
    generations: list[Floats] = field(default_factory=list)

    def train(self, architectures: Sequence[Architecture], epochs: Sequence[int], label: str) -> Floats:
        """Bring each network up to its number of epochs. Returns their costs."""
        wanted: dict[Architecture, int] = {}
        for architecture, count in zip(architectures, epochs, strict=True):
            wanted[architecture] = max(count, wanted.get(architecture, 0))
        tasks = []
        for architecture, count in sorted(wanted.items(), key=lambda pair: -pair[0].size):
            state = self.entrants.get(architecture) or Trained.start(architecture, self.trainer, (self.seed,))
            self.entrants[architecture] = state = self._stored(state, count) or state
            if state.stop == EPOCH_LIMIT and state.epochs < count:
                tasks.append((state, count))

        def keep(position: int, state: Trained) -> None:
            self.entrants[state.architecture] = state
            if self.store is not None and state.stop != "time limit":
                Store(self.store).put(self._key(*tasks[position]), state)

        parallel_map(
            partial(_advance, self.course, self.seed, self.restarts), tasks,
            workers=self.workers, label=label, progress=self.progress, portable=True, finished=keep,
        )  # fmt: skip
        return np.array([self.entrants[architecture].cost for architecture in architectures])

    def leaders(self) -> list[Trained]:
        """Every network, best first."""
        return sorted(self.entrants.values(), key=lambda state: (state.cost, state.architecture.size))

    def log(self, ended: str) -> SearchLog:
        """The record for the report."""
        names, epochs, errors = zip(
            *((str(s.architecture), s.epochs, s.cost) for s in self.leaders()), strict=True
        )
        return SearchLog(tuple(self.generations), names, np.array(epochs), np.array(errors), ended)

    def _stored(self, state: Trained, epochs: int) -> Trained | None:
        if self.store is None:
            return None
        later: Trained | None = Store(self.store).get(self._key(state, epochs))
        return later

    def _key(self, state: Trained, epochs: int) -> str:
        """Names the result of training from this state up to this number of epochs."""
        start = (state.architecture, state.trainer, state.epochs, state.latest)
        return content_key(self._digest, self.seed, self.restarts, start, epochs)

    @cached_property
    def _digest(self) -> bytes:
        return fingerprint((self.course.rows, self.course.validation, self.course.patience))


def _advance(course: TrainingProblem, seed: int, restarts: int, task: tuple[Trained, int]) -> Trained:
    state, epochs = task
    others = (Trained.start(state.architecture, state.trainer, (seed, k)) for k in range(1, restarts))
    starts = [state] if state.epochs else [state, *others]
    return min((course.train(start, epochs) for start in starts), key=lambda trained: trained.cost)
