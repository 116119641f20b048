"""The search for a network's shape.

On a large table the error depends on a network's size and on long training. On a small one it depends
mostly on whether the shape and the start happen to suit the response, and an epoch is cheap. There the
default search tries more and smaller networks with early stopping, and averages more of them. Bayesian
training then goes on from their weights on all rows, since a new start would lose what was found.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from kennfeld.models.networks.layers import Activation, Architecture
from kennfeld.models.networks.mlp import best_networks
from kennfeld.models.networks.network import Network, network_fits
from kennfeld.models.networks.objective import Objective, Rows
from kennfeld.models.networks.recipe import SMALL_TABLE_ROWS, PerceptronRecipe
from kennfeld.models.networks.search_state import SearchState
from kennfeld.models.networks.trainer import MAX_WEIGHTS, Trained, Trainer, TrainingProblem
from kennfeld.solvers.genetic import Choice, Gene, Genetic, Integer, SearchStrategy, evolve
from kennfeld.solvers.swarms import Differential, Swarm

_MAX_LAYERS = 5
_MAX_UNITS = 40
_ACTIVATIONS: tuple[Activation, ...] = get_args(Activation)
# A genome is the number of layers, then each layer's units, then each layer's activation.
_GENES: list[Gene] = [
    Integer(1, _MAX_LAYERS),
    *[Integer(1, _MAX_UNITS)] * _MAX_LAYERS,
    *[Choice(len(_ACTIVATIONS))] * _MAX_LAYERS,
]
_DEFAULT_MAX_WEIGHTS = 1500
_WEIGHTS_PER_CHANNEL = 50
_DEFAULT_EPOCHS = 320
_MIN_ERROR_RISE = 1.2  # without an input, for it to be kept
_WIDTHS_PER_STEP = 4
_FINISHING_SHARE = 8  # a network that was stopped early gets 1/8 of the epochs on all rows
_FOLD_MEMBERS = 4  # of an ensemble are trained again in each fold


@dataclass(frozen=True, kw_only=True)
class _Halving:
    """The defaults of successive halving.

    Attributes:
        weights_per_value: The size of the largest network, over the number of measured values.
        max_weights: The most for that size, unless the table has many channels.
        max_error_ratio: A network with more validation error than so many times the best is not averaged.
    """

    population: int
    generations: int
    halvings: int
    weights_per_value: float
    max_weights: int
    ensemble: int
    max_error_ratio: float

    def largest_network(self, rows: Rows) -> int:
        """Its number of weights."""
        for_channels = _WEIGHTS_PER_CHANNEL * (rows.x.shape[1] + rows.y.shape[1])
        limit = np.clip(for_channels, self.max_weights, _DEFAULT_MAX_WEIGHTS)
        return int(np.clip(self.weights_per_value * rows.counts().sum(), 60, limit))


_LARGE_TABLE = _Halving(
    population=12,
    generations=1,
    halvings=4,
    weights_per_value=1.0,
    max_weights=_DEFAULT_MAX_WEIGHTS,
    ensemble=3,
    max_error_ratio=2,
)
# Few rows judge these networks, so the best one's error is partly luck.
_SMALL_TABLE = _Halving(
    population=24,
    generations=4,
    halvings=3,
    weights_per_value=0.75,
    max_weights=500,
    ensemble=10,
    max_error_ratio=4,
)


class MLPSearch(PerceptronRecipe):
    """Finds hidden layers, units and activations by the error on validation rows.

    Attributes:
        scheme: "halving" trains small and then large networks briefly, and gives the better half twice
            the epochs, again and again. "published" is the plain genetic search, with the epochs as a gene.
            "grow" drops the inputs that a first network can do without, then widens one hidden layer.
        strategy: What proposes the networks. "rank" and "tournament" are the genetic algorithm.
        population: The networks in a generation. Default: 12, or 24 on a small table (up to 500 rows); 50 if
            "published".
        generations: The generations after the first. Default: 1 for each size, or 4 on a small table; if
            "published", 16 with "lm" and 5 with "bayes".
        restarts: The starts of each network, of which the best goes on.
        epochs: The maximum number of epochs for one network. Default: 320, or 1000 if "published".
        max_weights: Wider networks are narrowed to this many weights. Default: the number of measured values,
            from 60 to 1,500; on a small table three quarters of it, from 60 to 500; no limit if "published".
        ensemble: How many of the best networks are averaged. Default: for "halving" 3, or 10 on a small
            table; else 1.
        time_limit_s: Ends the search with the best so far. The result then depends on the machine.
        store: A folder in which a search that was stopped finds its finished networks.
        validation_share: The share of the rows, by whole groups, on which the networks are ranked.

    Example:
        >>> x = np.linspace(0, 3, 30)
        >>> search = MLPSearch(population=4, epochs=16, max_weights=20, trainer="lm")
        >>> search.fit({"x": x, "y": np.sin(x)}, inputs=["x"], outputs=["y"])
        <Model: x -> y; 30 rows>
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
        held = self._validation_rows(rows, groups)
        if not held.any():
            raise InputError(
                "no rows can be held out to judge the networks", remedy="give more than one group"
            )
        is_small = len(rows) <= SMALL_TABLE_ROWS
        stops_early = is_small and self.scheme == "halving"
        deadline = time.time() + (self.time_limit_s or math.inf)
        search = SearchState(
            problem=TrainingProblem(
                rows=rows[~held], validation=rows[held], patience=self.patience, deadline=deadline
            ),
            trainer="lm" if stops_early else self.trainer,
            seed=self.seed,
            restarts=self.restarts,
            store=self.store,
            workers=workers,
            progress=progress,
        )
        columns = np.arange(rows.x.shape[1])
        if self.scheme == "halving":
            members = self._halve(search, _SMALL_TABLE if is_small else _LARGE_TABLE)
        else:
            if self.scheme == "grow":
                columns = self._relevant_inputs(search)
                search = _restarted_with_inputs(search, columns)
                self._grow(search)
            else:
                self._published(search)
            members = best_networks(search.ranked(), self.ensemble or 1)

        log = search.log("time limit" if search.is_late else "budget spent")
        if self.trainer == "bayes" and is_small and not search.is_late:
            # This trainer needs no validation rows, and a small table has none to spare.
            if stops_early:
                members = self._finished_on(members, rows, workers)
            else:
                members = self._trained_on(members, rows.with_inputs(columns), workers)
            held = np.zeros_like(held)
        return network_fits(members, rows, held, columns, log)

    def _refit_rows(self, like: Fit, rows: Rows, groups: Integers, workers: int | None) -> list[Fit]:
        """The shapes that were found are kept: a search in each fold would take too long.

        The weights are not, since they have seen the fold's rows.
        """
        network = like.regressor
        assert isinstance(network, Network)
        used = rows.with_inputs(network.columns)
        if self.scheme == "halving":
            members = self._stopped_early(network.training[:_FOLD_MEMBERS], used, groups, workers)
            trained = self._finished_on(members, used, workers)
        else:
            trained = self._trained_on(network.training, used, workers)
        return network_fits(trained, rows, np.zeros(len(rows), dtype=bool), network.columns)

    def _trained_on(self, members: Sequence[Trained], rows: Rows, workers: int | None) -> list[Trained]:
        """Networks of the members' shapes, trained from new starts on all these rows."""
        budgets = [self.epochs or _DEFAULT_EPOCHS] * len(members)
        if self.scheme == "published":  # the epochs are part of what the search found
            budgets = [member.epochs for member in members]
        starts = self._new_starts(members, rows, self.trainer)
        return best_networks(self._train_each(starts, budgets, rows, rows[:0], workers), len(starts))

    def _stopped_early(
        self, members: Sequence[Trained], rows: Rows, groups: Integers, workers: int | None
    ) -> list[Trained]:
        """Networks of the members' shapes, trained from new starts as the search of a small table does."""
        held = self._validation_rows(rows, groups)
        starts = self._new_starts(members, rows, "lm")
        budgets = [self.epochs or _DEFAULT_EPOCHS] * len(members)
        trained = self._train_each(starts, budgets, rows[~held], rows[held], workers)
        return best_networks(trained, len(starts), _SMALL_TABLE.max_error_ratio)

    def _finished_on(self, members: Sequence[Trained], rows: Rows, workers: int | None) -> list[Trained]:
        """The members after a Bayesian training on all these rows, with the greatest evidence first."""
        starts = [member.as_bayesian_start() for member in members]
        budgets = [self._share_of_epochs(_FINISHING_SHARE)] * len(members)
        trained = self._train_each(starts, budgets, rows, rows[:0], workers)
        # Their training errors do not tell which would spoil the mean.
        return best_networks(trained, len(starts), max_error_ratio=math.inf)

    def _new_starts(self, members: Sequence[Trained], rows: Rows, trainer: Trainer) -> list[Trained]:
        shapes = [replace(member.architecture, outputs=rows.y.shape[1]) for member in members]
        return [Trained.start(shape, trainer, (self.seed,)) for shape in shapes]

    def _train_each(
        self,
        starts: Sequence[Trained],
        budgets: Sequence[int],
        rows: Rows,
        validation: Rows,
        workers: int | None,
    ) -> list[Trained]:
        problem = TrainingProblem(rows=rows, validation=validation, patience=self.patience)
        tasks = list(zip(starts, budgets, strict=True))
        return parallel_map(partial(_train, problem), tasks, workers=workers, portable=True)

    def _share_of_epochs(self, divisor: int) -> int:
        return max((self.epochs or _DEFAULT_EPOCHS) // divisor, 1)

    def _halve(self, search: SearchState, defaults: _Halving) -> list[Trained]:
        """Successive halving: try many networks briefly, then ever fewer for longer. Returns the best."""
        population = self.population or defaults.population
        finalists = self.ensemble or defaults.ensemble
        max_weights = self.max_weights or defaults.largest_network(search.problem.rows)
        strategy = self._strategy(population, defaults.generations)
        brief = self._share_of_epochs(2**defaults.halvings)
        best_small = self._evolve(search, strategy, "small", max_weights // 4, epochs=brief)
        if not search.is_late:
            self._evolve(search, strategy, "large", max_weights, epochs=brief, start=best_small)

        remaining = search.ranked()
        for halving in range(1, defaults.halvings + 1):
            count = max(population // 2 ** (halving - 1), finalists)
            budget = self._share_of_epochs(2 ** (defaults.halvings - halving))
            shapes = [state.architecture for state in remaining[:count]]
            label = f"Training the best {len(shapes)} for {budget} epochs"
            search.train(shapes, budget, label)
            remaining = [state for state in search.ranked() if state.architecture in shapes]
        return best_networks(search.ranked(), finalists, defaults.max_error_ratio)

    def _published(self, search: SearchState) -> None:
        generations = 16 if self.trainer == "lm" else 5
        strategy = self._strategy(self.population or 50, default_generations=generations)
        self._evolve(search, strategy, "all", self.max_weights or MAX_WEIGHTS, epochs=None)

    def _evolve(
        self,
        search: SearchState,
        strategy: SearchStrategy,
        size: str,
        max_weights: int,
        *,
        epochs: int | None,
        start: Floats | None = None,
    ) -> Floats:
        """The best genome of at most so many weights. Without `epochs`, those are a last gene."""
        rows = search.problem.rows

        def cost(genomes: Floats) -> Floats:
            shapes = [_decode(genome, rows.x.shape[1], rows.y.shape[1], max_weights) for genome in genomes]
            label = f"Trying {size} networks"
            if epochs is None:
                return search.train_each(shapes, [int(genome[-1]) for genome in genomes], label)
            return search.train(shapes, epochs, label)

        genes = list(_GENES)
        if epochs is None:
            genes.append(Integer(1, self.epochs or 1000))
        seed = np.random.default_rng((self.seed, max_weights))
        found = evolve(cost, genes, strategy, seed=seed, start=start, stop=lambda: search.is_late)
        search.generations += list(found.history)
        return found.x

    def _strategy(self, population: int, default_generations: int) -> SearchStrategy:
        generations = default_generations if self.generations is None else self.generations
        if self.strategy == "swarm":
            return Swarm(population=population, generations=generations)
        if self.strategy == "differential":
            return Differential(population=population, generations=generations)
        return Genetic(selection=self.strategy, population=population, generations=generations)

    def _relevant_inputs(self, search: SearchState) -> Integers:
        """Those that a first network needs: its squared error rises when one is held at its mean."""
        rows = search.problem.rows
        inputs = rows.x.shape[1]
        outputs = rows.y.shape[1]
        shape = _one_layer(inputs, 10, outputs)
        search.train([shape], self.epochs or _DEFAULT_EPOCHS, "Ranking the inputs")
        (pilot,) = best_networks(search.ranked(), 1)
        floor = 1e-3 * rows.counts()  # of the variance: in exact data any trace would count otherwise

        def squares(x: Floats) -> Floats:
            objective = Objective(shape, Rows(x, rows.y), emphasis=np.ones(outputs))
            return objective.squares(pilot.weights) + floor

        with_all = squares(rows.x)
        means = rows.x.mean(axis=0)
        rises = np.empty(inputs)
        for column in range(inputs):
            without = np.where(np.arange(inputs) == column, means, rows.x)
            rises[column] = np.max(squares(without) / with_all)
        return np.flatnonzero(rises >= min(_MIN_ERROR_RISE, rises.max()))

    def _grow(self, search: SearchState) -> None:
        """Widen one hidden layer, a few widths at a time, until that gains less than 2%."""
        rows = search.problem.rows
        epochs = self.epochs or _DEFAULT_EPOCHS
        max_weights = self.max_weights or MAX_WEIGHTS
        best_cost = math.inf
        for first in range(1, _MAX_UNITS, _WIDTHS_PER_STEP):
            widths = range(first, first + _WIDTHS_PER_STEP)
            shapes = [_one_layer(rows.x.shape[1], units, rows.y.shape[1]) for units in widths]
            shapes = [shape for shape in shapes if shape.size <= max_weights or shape.hidden == (1,)]
            if not shapes:
                break
            costs = search.train(shapes, epochs, "Growing the layer")
            search.generations.append(costs)
            if costs.min() > 0.98 * best_cost or search.is_late:
                break
            best_cost = costs.min()


def _train(problem: TrainingProblem, task: tuple[Trained, int]) -> Trained:
    start, epochs = task
    return problem.train(start, epochs)


def _one_layer(inputs: int, units: int, outputs: int) -> Architecture:
    return Architecture(inputs=inputs, hidden=(units,), activations=("tansig",), outputs=outputs)


def _restarted_with_inputs(search: SearchState, columns: Integers) -> SearchState:
    """A search without any networks yet, on only these inputs."""
    problem = search.problem
    rows = problem.rows.with_inputs(columns)
    validation = problem.validation.with_inputs(columns)
    return replace(
        search, problem=replace(problem, rows=rows, validation=validation), networks={}, generations=[]
    )


def _decode(genome: Floats, inputs: int, outputs: int, max_weights: int) -> Architecture:
    """The genome's network, with all its layers narrowed alike until it is small enough."""
    layers = int(genome[0])
    units = genome[1:][:layers].tolist()
    activations = tuple(_ACTIVATIONS[int(gene)] for gene in genome[1 + _MAX_LAYERS :][:layers])
    for scale in np.linspace(1, 0, _MAX_UNITS + 1):
        hidden = tuple(max(round(count * scale), 1) for count in units)
        architecture = Architecture(inputs=inputs, hidden=hidden, activations=activations, outputs=outputs)
        if architecture.size <= max_weights:
            break
    return architecture
