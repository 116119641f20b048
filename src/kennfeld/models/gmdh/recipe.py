"""The group method of data handling: polynomial neurons, wired by their error on rows held out."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from kennfeld.core.arrays import Flags, Floats
from kennfeld.models.base.groups import share_of_groups
from kennfeld.models.base.least_squares import linearised_fit
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample
from kennfeld.models.gmdh.neurons import Neurons, normal_equations, solve, terms
from kennfeld.models.recipe import Recipe
from kennfeld.solvers.genetic import Choice, Gene, Genetic, Integer, evolve

_CHANCE = 2  # about so many held rows' worth of squared error can a layer gain by luck
_DEEPEST_STRING = 4

# An input's position, or a neuron as the pair of what feeds it.
Tree = int | tuple["Tree", "Tree"]


class GMDH(Recipe):
    """A network of two-input polynomial neurons, which can be written out as equations.

    Attributes:
        topology: "layers" grows it layer by layer. "genetic" evolves strings of up to 16 inputs.
        neuron: The degree of each.
        layers: The most that are grown.
        survivors: How many neurons of a layer may feed the next, beside the inputs.
        validation_share: Of the rows, by whole groups. They choose the wiring; all rows then fit it.
    """

    picks_terms: ClassVar[bool] = True

    kind: Literal["gmdh"] = "gmdh"
    topology: Literal["layers", "genetic"] = "layers"
    neuron: Literal["quadratic", "cubic"] = "quadratic"
    layers: int = Field(default=8, ge=1, le=20)
    survivors: int = Field(default=8, ge=1, le=50)
    validation_share: float = Field(default=0.3, gt=0, le=0.5)

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        count = 6 if self.neuron == "quadratic" else 10
        held = share_of_groups(sample.group_codes(), self.validation_share, self.seed)
        search = self._grow if self.topology == "layers" else self._evolve
        wiring = _Wiring(sample.x, target, np.zeros_like(held), count)
        with np.errstate(all="ignore"):  # a neuron may run away on the held rows, and then ranks last
            wiring.signal(search(_Wiring(sample.x, target, held, count)))
        network = Neurons(
            tuple(wiring.sources), np.array(wiring.coefficients), wiring.bounds, np.zeros(0), 0.0
        )

        def build(root: Floats, misfit: float) -> Neurons:
            return replace(network, covariance_root=root, lack_of_fit=misfit)

        fitted, jacobian = wiring.signals[-1], network.jacobian(sample.x)
        return linearised_fit(
            sample.x,
            target,
            fitted,
            jacobian,
            build,
            ridge=1e-3,
            choices=2 * len(wiring.sources),
            min_diagonal=0.25,
        )

    def _grow(self, wiring: "_Wiring") -> Tree:
        inputs: list[Tree] = list(range(wiring.x.shape[1]))
        trees, signals, held, target = inputs, wiring.x.T, wiring.held, wiring.target
        best: Tree = (0, 0)
        least = np.inf
        for layer in range(self.layers):
            pairs = np.column_stack(np.triu_indices(len(trees), k=len(trees) > 1))
            pairs = pairs[(pairs[:, 1] >= len(inputs)) | (layer == 0)]
            weights = solve(*normal_equations(signals[:, ~held], target[~held], pairs, wiring.count))
            gram, right = normal_equations(signals[:, held], target[held], pairs, wiring.count)
            squares = np.einsum("ni,nij,nj->n", weights, gram, weights) - 2 * np.sum(weights * right, axis=1)
            errors = np.nan_to_num(squares + target[held] @ target[held], nan=np.inf)
            order = np.argsort(errors, kind="stable")[: self.survivors]
            if not errors[order[0]] < np.clip(1 - _CHANCE / held.sum(), 0.6, 0.99) * least - 1e-12:
                break
            grown: list[Tree] = [(trees[one], trees[other]) for one, other in pairs[order]]
            outputs = [
                terms(u, v, wiring.count) @ w
                for (u, v), w in zip(signals[pairs[order]], weights[order], strict=True)
            ]
            trees, signals, best, least = (
                inputs + grown,
                np.vstack([wiring.x.T, np.clip(outputs, wiring.bounds[0], wiring.bounds[1])]),
                grown[0],
                errors[order[0]],
            )
        return best

    def _evolve(self, wiring: "_Wiring") -> Tree:
        depth = min(self.layers, _DEEPEST_STRING)

        def tree(genome: Floats) -> Tree:
            nodes: list[Tree] = [int(leaf) for leaf in genome[1 : 1 + 2 ** int(genome[0])]]
            while len(nodes) > 1:  # a pair of equals stands for itself, so that a signal can skip a layer
                nodes = [a if a == b else (a, b) for a, b in zip(nodes[::2], nodes[1::2], strict=True)]
            return nodes[0] if isinstance(nodes[0], tuple) else (nodes[0], nodes[0])

        def cost(genomes: Floats) -> Floats:
            if len(wiring.signals) * len(wiring.target) > 2e7:
                wiring.forget()
            outputs = np.array([wiring.signals[wiring.signal(tree(genome))] for genome in genomes])
            return np.asarray(
                (np.mean((outputs - wiring.target)[:, wiring.held] ** 2, axis=1) + 1e-9)
                * 1.01 ** genomes[:, 0]
            )

        genes: list[Gene] = [Integer(1, depth), *[Choice(wiring.x.shape[1])] * 2**depth]
        return tree(evolve(cost, genes, Genetic(), seed=self.seed, patience=15).x)


@dataclass
class _Wiring:
    """Neurons fitted to the rows that are not `held`, each once however many others it feeds."""

    x: Floats
    target: Floats
    held: Flags
    count: int

    def __post_init__(self) -> None:
        self.bounds = np.array([self.target.min(), self.target.max()]) + np.ptp(self.target) * np.array(
            [-0.25, 0.25]
        )
        self.forget()

    def forget(self) -> None:
        self.signals: list[Floats] = list(self.x.T)
        self.sources: dict[tuple[int, int], int] = {}
        self.coefficients: list[Floats] = []

    def signal(self, tree: Tree) -> int:
        """The position of this input's or neuron's output among the signals."""
        if isinstance(tree, int):
            return tree
        if (pair := (self.signal(tree[0]), self.signal(tree[1]))) not in self.sources:
            design = terms(self.signals[pair[0]], self.signals[pair[1]], self.count)
            rows = design[~self.held]
            self.coefficients.append(solve((rows.T @ rows)[None], (self.target[~self.held] @ rows)[None])[0])
            self.sources[pair] = len(self.signals)
            self.signals.append(np.clip(design @ self.coefficients[-1], self.bounds[0], self.bounds[1]))
        return self.sources[pair]
