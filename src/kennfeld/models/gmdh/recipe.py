"""The group method of data handling: polynomial neurons, wired by their error on rows held out."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.models.base.groups import share_of_groups
from kennfeld.models.base.least_squares import linearised_fit
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample
from kennfeld.models.gmdh.neurons import TERM_COUNTS, Neurons, normal_equations, solve, terms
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
        count = TERM_COUNTS[self.neuron]
        held = share_of_groups(sample.group_codes(), self.validation_share, self.seed)
        trial = _Wiring(x=sample.x, target=target, held=held, count=count)
        final = _Wiring(x=sample.x, target=target, held=np.zeros_like(held), count=count)
        search = self._grow if self.topology == "layers" else self._evolve
        with np.errstate(all="ignore"):  # a neuron may overflow on the held rows, and then ranks last
            final.add(search(trial))
        network = Neurons(
            sources=tuple(final.sources),
            coefficients=np.array(final.coefficients),
            bounds=final.bounds,
            covariance_root=np.zeros(0),
            lack_of_fit=0.0,
        )

        def build(root: Floats, misfit: float) -> Neurons:
            return replace(network, covariance_root=root, lack_of_fit=misfit)

        return linearised_fit(
            sample.x,
            target,
            fitted=final.signals[-1],
            jacobian=network.jacobian(sample.x),
            build=build,
            ridge=1e-3,
            choices=2 * len(final.sources),
            min_diagonal=0.25,
        )

    def _grow(self, wiring: "_Wiring") -> Tree:
        """Add layers while the best neuron of each improves on the held rows by more than chance."""
        inputs: list[Tree] = list(range(wiring.x.shape[1]))
        trees = inputs
        signals = wiring.x.T
        best: Tree = (0, 0)
        best_error = np.inf
        for layer in range(self.layers):
            pairs = _pairs(len(trees))
            if layer > 0:  # pairs of two inputs have been tried
                pairs = pairs[pairs[:, 1] >= len(inputs)]
            weights, errors = wiring.fit_pairs(signals, pairs)
            survivors = np.argsort(errors, kind="stable")[: self.survivors]
            required_ratio = np.clip(1 - _CHANCE / wiring.held.sum(), 0.6, 0.99)
            is_better = errors[survivors[0]] < required_ratio * best_error - 1e-12
            if not is_better:
                break

            grown: list[Tree] = []
            outputs = []
            for at in survivors:
                one, other = pairs[at]
                grown.append((trees[one], trees[other]))
                outputs.append(terms(signals[one], signals[other], wiring.count) @ weights[at])
            trees = inputs + grown
            signals = np.vstack([wiring.x.T, np.clip(outputs, wiring.bounds[0], wiring.bounds[1])])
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


def _pairs(signals: int) -> Integers:
    """Every pair of different signals. A single signal is paired with itself."""
    if signals == 1:
        return np.array([[0, 0]])
    return np.column_stack(np.triu_indices(signals, k=1))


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
    """Neurons of `count` terms, fitted to the rows that are not `held`; each once, however many it feeds."""

    x: Floats
    target: Floats
    held: Flags
    count: int

    def __post_init__(self) -> None:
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
            design = terms(self.signals[one], self.signals[other], self.count)
            seen = design[~self.held]
            gram = seen.T @ seen
            right = self.target[~self.held] @ seen
            coefficients = solve(gram[None], right[None])[0]
            self.sources[one, other] = len(self.signals)
            self.coefficients.append(coefficients)
            self.signals.append(np.clip(design @ coefficients, self.bounds[0], self.bounds[1]))
        return self.sources[one, other]

    def fit_pairs(self, signals: Floats, pairs: Integers) -> tuple[Floats, Floats]:
        """Each pair's coefficients w, and its error on the held rows: w'A'A w - 2 w'A'y + y'y."""
        held = self.held
        weights = solve(*normal_equations(signals[:, ~held], self.target[~held], pairs, self.count))
        gram, right = normal_equations(signals[:, held], self.target[held], pairs, self.count)
        squares = np.einsum("ni,nij,nj->n", weights, gram, weights) - 2 * np.sum(weights * right, axis=1)
        return weights, np.nan_to_num(squares + self.target[held] @ self.target[held], nan=np.inf)
