"""The group method of data handling: polynomial neurons, wired by their error on rows held out."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar, Literal, cast

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import located
from kennfeld.core.parallel import one_blas_thread, parallel_map
from kennfeld.core.progress import Progress
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.groups import share_of_groups
from kennfeld.models.base.least_squares import linearised_fit
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.response import Predictor, Response
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Transform
from kennfeld.models.gmdh.neurons import TERM_COUNTS, Layer, Neurons, solve, terms
from kennfeld.models.model import PendingResponses
from kennfeld.models.recipe import Recipe
from kennfeld.solvers.genetic import Choice, Gene, Genetic, Integer, evolve

_CHANCE = 2  # about so many held rows' worth of squared error can a layer gain by luck
_MAX_GENETIC_DEPTH = 4
_DEPTH_PENALTY = 1.01  # on the error, for each layer
_MAX_CACHED_VALUES = 2e7
_OUTPUT_MARGIN = 0.25  # of the target's range: how far beyond it a neuron's output may lie

# An input's position, or a neuron as the pair of what feeds it.
Tree = int | tuple["Tree", "Tree"]


class GMDH(Recipe):
    """A network of two-input polynomial neurons, which can be written out as equations.

    Sigma and the held-out errors take far longer than the fit, and are computed when they are first used.

    Attributes:
        topology: "layers" grows it layer by layer. "genetic" evolves strings of up to 16 inputs.
        neuron: The degree of each neuron's polynomial.
        layers: The maximum number of layers.
        survivors: How many neurons of a layer may feed the next, beside the inputs.
        validation_share: The share of the rows, by whole groups, that chooses the wiring. All rows then fit
            it.

    Example:
        >>> a, b = np.random.default_rng(0).uniform(0, 1, (2, 30))
        >>> model = GMDH().fit({"a": a, "b": b, "y": a * b}, inputs=["a", "b"], outputs=["y"])
        >>> model.response("y").regressor.describe()
        'GMDH, 1 quadratic neuron'
    """

    picks_terms: ClassVar[bool] = True

    kind: Literal["gmdh"] = "gmdh"
    topology: Literal["layers", "genetic"] = "layers"
    neuron: Literal["quadratic", "cubic"] = "quadratic"
    layers: int = Field(default=8, ge=1, le=20)
    survivors: int = Field(default=8, ge=1, le=50)
    validation_share: float = Field(default=0.3, gt=0, le=0.5)

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        return _linearised(self._network(sample, target), sample.x, target)

    def _responses_now_or_later(
        self, training: Training, workers: int | None, progress: Progress
    ) -> tuple[Response, ...] | PendingResponses:
        """Only the networks are fitted now, unless the errors have a say in them.

        A genetic search is not put off either: its refits take so long that their progress should show.
        """
        if self.robust or self.topology == "genetic":
            return self._responses(training, workers, progress)
        samples = self._samples(training)
        predictors: list[Predictor] = []
        for sample in samples:
            kind = self._transform_kind(sample)
            if kind == "auto" or not np.ptp(sample.y):
                return self._responses(training, workers, progress)
            progress("Fitting", len(predictors), len(samples))
            with located(f'"{sample.channel.name}"'), one_blas_thread():
                transform = Transform.fit(kind, sample.y)
                network = self._network(sample, transform.forward(sample.y))
            predictor = Predictor(
                channel=sample.channel,
                regressor=network,
                transform=transform,
                non_negative=self._is_non_negative(sample),
            )
            predictors.append(predictor)
        progress("Fitting", len(samples), len(samples))
        finish = partial(self._with_errors, training, predictors, workers)
        return PendingResponses(predictors=tuple(predictors), finish=finish)

    def _with_errors(
        self, training: Training, predictors: list[Predictor], workers: int | None
    ) -> tuple[Response, ...]:
        """The responses of these very networks.

        The model may by now be on another machine, whose rounding could make a new search end elsewhere.
        """

        def check(task: tuple[Sample, Predictor]) -> Candidate:
            sample, predictor = task
            network = cast(Neurons, predictor.regressor)
            unweighted = replace(sample, standard_errors=None)
            with located(f'"{sample.channel.name}"'):
                fit = _linearised(network, sample.x, predictor.transform.forward(sample.y))
                return self._refine(Candidate(unweighted, predictor.transform, fit))

        tasks = list(zip(self._samples(training), predictors, strict=True))
        return self._responses_of(parallel_map(check, tasks, workers=workers), training)

    def _network(self, sample: Sample, target: Floats) -> Neurons:
        """The wiring and its coefficients, without their errors."""
        count = TERM_COUNTS[self.neuron]
        held = share_of_groups(sample.group_codes(), self.validation_share, self.seed)
        if not held.any():  # all rows are of one group
            held = share_of_groups(np.arange(len(target)), self.validation_share, self.seed)
        # With the held rows last, both parts of a signal are views.
        order = np.argsort(held, kind="stable")
        trial = _Wiring(x=sample.x[order], target=target[order], fitted_rows=int(np.sum(~held)), count=count)
        final = _Wiring(x=sample.x, target=target, fitted_rows=len(target), count=count)
        search = self._grow if self.topology == "layers" else self._evolve
        with np.errstate(all="ignore"):  # a neuron may overflow on the held rows, and then ranks last
            final.add(search(trial))
        return Neurons(
            sources=tuple(final.sources),
            coefficients=np.array(final.coefficients),
            bounds=final.bounds,
            covariance_root=np.zeros(0),
            lack_of_fit=np.nan,  # `_linearised` finds it, and the covariance
        )

    def _grow(self, wiring: "_Wiring") -> Tree:
        """Add layers while the best neuron of each improves on the held rows by more than chance."""
        inputs: list[Tree] = list(range(wiring.x.shape[1]))
        trees = inputs
        input_signals = np.ascontiguousarray(wiring.x.T)
        signals = input_signals
        held_rows = len(wiring.target[wiring.held])
        required_ratio = min(max(1 - _CHANCE / held_rows, 0.6), 0.99)
        best: Tree = (0, 0)
        best_error = np.inf
        for _ in range(self.layers):
            layer = _layer(len(inputs), len(trees), wiring.count)
            weights, errors = wiring.fit_layer(layer, signals)
            survivors = np.argsort(errors, kind="stable")[: self.survivors]
            is_better = errors[survivors[0]] < required_ratio * best_error - 1e-12
            if not is_better:
                break

            pairs = layer.pairs[survivors]
            grown: list[Tree] = [(trees[one], trees[other]) for one, other in pairs.tolist()]
            designs = terms(signals[pairs[:, 0]], signals[pairs[:, 1]], wiring.count)
            outputs = (weights[survivors, None] @ designs)[:, 0]
            trees = inputs + grown
            signals = np.concatenate([input_signals, outputs.clip(*wiring.bounds)])
            best = grown[0]
            best_error = errors[survivors[0]]
        return best

    def _evolve(self, wiring: "_Wiring") -> Tree:
        """The best tree of a genetic search. A genome is the depth, then the input at each leaf."""

        def cost(genomes: Floats) -> Floats:
            if len(wiring.signals) * len(wiring.target) > _MAX_CACHED_VALUES:
                wiring.clear()
            positions = [wiring.add(_decode(genome)) for genome in genomes]
            errors = np.array([wiring.signals[at] for at in positions]) - wiring.target
            mean_squares = np.mean(errors[:, wiring.held] ** 2, axis=1) + 1e-9
            return np.asarray(mean_squares * _DEPTH_PENALTY ** genomes[:, 0])

        depth = min(self.layers, _MAX_GENETIC_DEPTH)
        leaves = [Choice(wiring.x.shape[1])] * 2**depth
        genes: list[Gene] = [Integer(1, depth), *leaves]
        return _decode(evolve(cost, genes, Genetic(), seed=self.seed, patience=15).x)


def _linearised(network: Neurons, x: Floats, target: Floats) -> Fit:
    """The network with the covariance of its coefficients, and its leave-one-out errors."""

    def build(root: Floats, misfit: float) -> Neurons:
        return replace(network, covariance_root=root, lack_of_fit=misfit)

    return linearised_fit(
        x,
        target,
        fitted=network.mean(x),
        jacobian=network.jacobian(x),
        build=build,
        ridge=1e-3,
        choices=2 * len(network.sources),
        min_diagonal=0.25,
    )


@cache
def _layer(inputs: int, signals: int, count: int) -> Layer:
    """The neurons that have not been tried, where the first signals are the inputs."""
    pairs = np.column_stack(np.triu_indices(signals, k=1))
    if signals == 1:
        pairs = np.array([[0, 0]])
    elif signals > inputs:  # the first layer had the pairs of two inputs
        pairs = pairs[pairs[:, 1] >= inputs]
    return Layer(signals=signals, pairs=pairs, count=count)


def _decode(genome: Floats) -> Tree:
    """The genome's tree. A pair of equals stands for one of them, so that a signal can skip a layer."""
    depth = int(genome[0])
    nodes: list[Tree] = [int(leaf) for leaf in genome[1 : 1 + 2**depth]]
    while len(nodes) > 1:
        nodes = [a if a == b else (a, b) for a, b in zip(nodes[::2], nodes[1::2], strict=True)]
    (root,) = nodes
    if isinstance(root, tuple):
        return root
    return (root, root)


@dataclass
class _Wiring:
    """Neurons of `count` terms, fitted to the first `fitted_rows`; each once, however many it feeds."""

    x: Floats
    target: Floats
    fitted_rows: int
    count: int

    def __post_init__(self) -> None:
        self.fitted = slice(None, self.fitted_rows)
        self.held = slice(self.fitted_rows, None)
        margin = _OUTPUT_MARGIN * np.ptp(self.target)
        self.bounds = np.array([self.target.min() - margin, self.target.max() + margin])
        self.clear()

    def clear(self) -> None:
        """Remove all neurons."""
        self.signals: list[Floats] = list(self.x.T)
        self.sources: dict[tuple[int, int], int] = {}
        self.coefficients: list[Floats] = []

    def add(self, tree: Tree) -> int:
        """Fit the tree's neurons that are new. Returns the position of its output among the signals."""
        if isinstance(tree, int):
            return tree
        one = self.add(tree[0])
        other = self.add(tree[1])
        if (one, other) not in self.sources:
            design = terms(self.signals[one], self.signals[other], self.count, axis=0)
            seen = design[:, self.fitted]
            gram = seen @ seen.T
            right = seen @ self.target[self.fitted]
            coefficients = solve(gram, right)
            self.sources[one, other] = len(self.signals)
            self.coefficients.append(coefficients)
            self.signals.append((coefficients @ design).clip(*self.bounds))
        return self.sources[one, other]

    def fit_layer(self, layer: Layer, signals: Floats) -> tuple[Floats, Floats]:
        """Each neuron's coefficients w, and its error on the held rows: w'A'A w - 2 w'A'y + y'y."""
        powers = layer.powers(signals)
        weights = solve(*layer.normal_equations(powers[:, self.fitted], self.target[self.fitted]))
        target = self.target[self.held]
        gram, right = layer.normal_equations(powers[:, self.held], target)
        squares = np.vecdot(weights, (gram @ weights[..., None])[..., 0] - 2 * right) + target @ target
        return weights, np.where(np.isnan(squares), np.inf, squares)
