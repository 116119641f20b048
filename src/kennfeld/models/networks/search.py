"""The search for a network's shape."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal, get_args

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.errors import InputError
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress
from kennfeld.models.base.regressor import Fit
from kennfeld.models.networks.contest import Contest
from kennfeld.models.networks.layers import Activation, Architecture
from kennfeld.models.networks.mlp import best_networks
from kennfeld.models.networks.network import Network, network_fits
from kennfeld.models.networks.objective import Objective, Rows
from kennfeld.models.networks.recipe import SMALL_TABLE_ROWS, NetworkRecipe
from kennfeld.models.networks.trainer import MAX_WEIGHTS, Trained, TrainingProblem
from kennfeld.solvers.genetic import Choice, Gene, Genetic, Integer, Strategy, evolve
from kennfeld.solvers.swarms import Differential, Swarm

_LAYERS, _UNITS = 5, 40
_ACTIVATIONS: tuple[Activation, ...] = get_args(Activation)
_GENES: list[Gene] = [Integer(1, _LAYERS), *[Integer(1, _UNITS)] * _LAYERS, *[Choice(4)] * _LAYERS]
_HALVINGS = 4
_USUAL_WEIGHTS = 1500
_USUAL_EPOCHS = 320
_IDLE = 1.2


class MLPSearch(NetworkRecipe):
    """Finds hidden layers, units and activations by the error on validation rows.

    Attributes:
        scheme: "halving" trains small and then large networks briefly, and gives the better half twice
            the epochs, four times over. "published" is the plain genetic search, with the epochs as a gene.
            "grow" drops the inputs that a first network can do without, then widens one hidden layer.
        strategy: What proposes the networks. "rank" and "tournament" are the genetic algorithm.
        population: Default: 12, or 50 if "published".
        generations: After the first. Default: 1 a size; if "published", 16 with "lm" and 5 with "bayes".
        restarts: The starts of each network, of which the best goes on.
        epochs: The most that one network gets. Default: 320, or 1000 if "published".
        max_weights: Default: 1,500, or fewer for few rows; no limit if "published".
        ensemble: How many of the best networks are averaged. Default: 3 for "halving", else 1.
        time_limit_s: Ends the search with the best so far. The result then depends on the machine.
        store: A folder in which a search that was stopped finds its finished networks.
    """

    spreads_itself: ClassVar[bool] = True

    kind: Literal["mlp-search"] = "mlp-search"
    scheme: Literal["halving", "published", "grow"] = "halving"
    strategy: Literal["rank", "tournament", "swarm", "differential"] = "rank"
    population: int | None = Field(default=None, ge=4, le=1000)
    generations: int | None = Field(default=None, ge=0, le=1000)
    epochs: PositiveInt | None = None
    restarts: int = Field(default=1, ge=1, le=1000)
    max_weights: int | None = Field(default=None, ge=10, le=MAX_WEIGHTS)
    ensemble: int | None = Field(default=None, ge=1, le=20)
    validation_share: float = Field(default=0.12, gt=0, le=0.5)
    time_limit_s: PositiveFloat | None = None
    store: Path | None = Field(default=None, exclude=True, repr=False)

    def _fit_rows(self, rows: Rows, groups: Integers, workers: int | None, progress: Progress) -> list[Fit]:
        if not (held := self._held(rows, groups)).any():
            raise InputError("no rows can be held out to judge the networks; give more than one group")
        course = TrainingProblem(
            rows[~held], rows[held], self.patience, time.time() + (self.time_limit_s or math.inf)
        )
        contest, columns = (
            Contest(course, self.trainer, self.seed, self.restarts, self.store, workers, progress),
            np.arange(rows.x.shape[1]),
        )
        count = self.ensemble or (3 if self.scheme == "halving" else 1)
        if self.scheme == "grow":
            contest, columns = self._grow(contest)
        elif self.scheme == "published":
            self._published(contest)
        else:
            self._halve(contest, count)
        log = contest.log("time limit" if _is_late(contest) else "budget spent")
        members = best_networks(contest.leaders(), count)
        if self.trainer == "bayes" and len(rows) <= SMALL_TABLE_ROWS and not _is_late(contest):
            # This trainer needs no validation rows, and a small table has none to spare.
            members = self._trained_on(members, Rows(rows.x[:, columns], rows.y), workers)
            held = np.zeros_like(held)
        return network_fits(members, rows, held, columns, log)

    def _refit_rows(self, like: Fit, rows: Rows, groups: Integers, workers: int | None) -> list[Fit]:
        """The shapes that were found are kept: a search in each fold would take too long."""
        network = like.regressor
        assert isinstance(network, Network)
        members = self._trained_on(network.training, Rows(rows.x[:, network.columns], rows.y), workers)
        return network_fits(members, rows, np.zeros(len(rows), dtype=bool), network.columns)

    def _trained_on(self, members: Sequence[Trained], rows: Rows, workers: int | None) -> list[Trained]:
        """Networks of the members' shapes, trained from new starts on all these rows."""
        course = TrainingProblem(rows, rows[:0], self.patience)
        shapes = [replace(member.architecture, outputs=rows.y.shape[1]) for member in members]
        starts = [Trained.start(shape, self.trainer, (self.seed,)) for shape in shapes]
        train = partial(course.train, epochs=self.epochs or _USUAL_EPOCHS)
        return best_networks(parallel_map(train, starts, workers=workers, portable=True), len(starts))

    def _halve(self, contest: Contest, finalists: int) -> None:
        epochs, population = self.epochs or _USUAL_EPOCHS, self.population or 12
        most = self.max_weights or int(np.clip(contest.course.rows.counts().sum(), 60, _USUAL_WEIGHTS))
        strategy, start = self._strategy(population, 1), None
        for size, weights in (("small", most // 4), ("large", most)):
            if not contest.entrants or not _is_late(contest):
                start = self._evolve(contest, strategy, size, weights, max(epochs >> _HALVINGS, 1), start)
        field = contest.leaders()
        for halving in range(1, _HALVINGS + 1):
            shapes = [state.architecture for state in field[: max(population >> (halving - 1), finalists)]]
            budget = max(epochs >> (_HALVINGS - halving), 1)
            contest.train(
                shapes, [budget] * len(shapes), f"Training the best {len(shapes)} for {budget} epochs"
            )
            field = [state for state in contest.leaders() if state.architecture in shapes]

    def _published(self, contest: Contest) -> None:
        strategy = self._strategy(self.population or 50, 16 if self.trainer == "lm" else 5)
        self._evolve(contest, strategy, "all", self.max_weights or MAX_WEIGHTS, None, None)

    def _evolve(
        self,
        contest: Contest,
        strategy: Strategy,
        size: str,
        weights: int,
        epochs: int | None,
        start: Floats | None,
    ) -> Floats:
        """The best genome of at most so many weights. Without `epochs`, those are a gene too."""
        rows = contest.course.rows

        def cost(genomes: Floats) -> Floats:
            shapes = [_decode(genome, rows.x.shape[1], rows.y.shape[1], weights) for genome in genomes]
            budgets = [epochs or int(genome[-1]) for genome in genomes]
            return contest.train(shapes, budgets, f"Trying {size} networks")

        genes = _GENES if epochs else [*_GENES, Integer(1, self.epochs or 1000)]
        seed = np.random.default_rng((self.seed, weights))
        found = evolve(cost, genes, strategy, seed=seed, start=start, stop=lambda: _is_late(contest))
        contest.generations += list(found.history)
        return found.x

    def _strategy(self, population: int, generations: int) -> Strategy:
        sizes = {
            "population": population,
            "generations": generations if self.generations is None else self.generations,
        }
        if self.strategy in ("swarm", "differential"):
            return (Swarm if self.strategy == "swarm" else Differential)(**sizes)
        return Genetic(selection=self.strategy, **sizes)

    def _grow(self, first: Contest) -> tuple[Contest, Integers]:
        course, epochs = first.course, self.epochs or _USUAL_EPOCHS
        inputs, outputs = course.rows.x.shape[1], course.rows.y.shape[1]
        first.train([Architecture(inputs, (10,), ("tansig",), outputs)], [epochs], "Ranking the inputs")
        (pilot,) = best_networks(first.leaders(), 1)
        rows, columns = course.rows, np.arange(inputs)
        floor = 1e-3 * rows.counts()  # of the variance: in exact data any trace would count otherwise

        def squares(x: Floats) -> Floats:
            return (
                Objective(pilot.architecture, Rows(x, rows.y), np.ones(outputs)).squares(pilot.weights)
                + floor
            )

        # An input's sensitivity is the rise of the squared error when it is held at its mean.
        base, means = squares(rows.x), rows.x.mean(axis=0)
        rises = [squares(np.where(columns == at, means, rows.x)) / base for at in columns]
        columns = np.flatnonzero(np.max(rises, axis=1) >= min(_IDLE, np.max(rises)))
        kept, judging = (Rows(part.x[:, columns], part.y) for part in (course.rows, course.validation))
        contest = replace(
            first, course=replace(course, rows=kept, validation=judging), entrants={}, generations=[]
        )
        least = math.inf
        for units in range(1, _UNITS, 4):
            shapes = [Architecture(len(columns), (units + k,), ("tansig",), outputs) for k in range(4)]
            if not (
                shapes := [
                    s for s in shapes if s.size <= (self.max_weights or MAX_WEIGHTS) or s.hidden == (1,)
                ]
            ):
                break
            contest.generations.append(
                costs := contest.train(shapes, [epochs] * len(shapes), "Growing the layer")
            )
            if costs.min() > 0.98 * least or _is_late(contest):
                break
            least = costs.min()
        return contest, columns


def _is_late(contest: Contest) -> bool:
    return time.time() > contest.course.deadline


def _decode(genome: Floats, inputs: int, outputs: int, most_weights: int) -> Architecture:
    """The genome's network, with all its layers narrowed alike until it is small enough."""
    layers = int(genome[0])
    names = tuple(_ACTIVATIONS[int(gene)] for gene in genome[1 + _LAYERS :][:layers])
    for scale in np.linspace(1, 0, _UNITS + 1):
        hidden = tuple(max(round(units * scale), 1) for units in genome[1 : 1 + layers].tolist())
        if (architecture := Architecture(inputs, hidden, names, outputs)).size <= most_weights:
            break
    return architecture
