"""A trained network, or the mean of several, as the model of one of its outputs.

Sigma has three parts: the Laplace approximation of the first member, the scatter of the members, and
the lack of fit. In a large network the approximation covers only the last layers. Their weights have the
covariance inv(J' diag(beta) J + alpha I), with each output's precision beta and the weight decay alpha.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Array, Flags, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.base.least_squares import lack_of_fit, leave_groups_out, neighbours
from kennfeld.models.base.regressor import Fit, ParametricRegressor
from kennfeld.models.networks.layers import Architecture, Signals
from kennfeld.models.networks.objective import Objective, Rows
from kennfeld.models.networks.trainer import Trained
from kennfeld.solvers.normal_equations import Primal

_MAX_LAPLACE_WEIGHTS = 800
_MAX_NAMED_SHAPES = 3


@stored("network.search_log")
@dataclass(frozen=True, eq=False)
class SearchLog:
    """What a search tried.

    Attributes:
        generations: The validation error of each proposal in each generation.
        networks: Each network that was trained, best first, with its `epochs` and validation `errors`.
        ended: Why the search ended.
    """

    generations: tuple[Floats, ...]
    networks: tuple[str, ...]
    epochs: Integers
    errors: Floats
    ended: str


@stored("network")
@dataclass(frozen=True, eq=False)
class Network(ParametricRegressor):
    """One output of networks that all the responses of a model share.

    Attributes:
        members: Each one's architecture and weights.
        columns: The inputs that they take.
        root: R, where R R' is the covariance of the first member's last weights.
        training: How each member's training went.
    """

    members: tuple[tuple[Architecture, Floats], ...]
    columns: Integers
    output: int
    root: Floats
    lack_of_fit: float
    training: tuple[Trained, ...] = ()
    search: SearchLog | None = None

    def mean(self, x: Array) -> Array:
        return sum(signals.outputs[self.output] for signals in self._passes(x)) / len(self.members)

    def variance(self, x: Array) -> Array:
        xp = x.__array_namespace__()
        passes = self._passes(x)
        spread = self.spread(x, passes[0])
        variance = xp.sum(spread * spread, axis=1) + self.lack_of_fit
        if len(passes) > 1:
            outputs = xp.stack([signals.outputs[self.output] for signals in passes])
            variance = variance + xp.var(outputs, axis=0, correction=1) / len(passes)
        return variance

    def spread(self, x: Array, signals: Signals | None = None) -> Array:
        """S, where S S' is the Laplace covariance of the predictions at `x`."""
        xp = x.__array_namespace__()
        if signals is None:
            signals = self._passes(x)[0]
        architecture, _ = self.members[0]
        first = _first_uncertain(architecture)
        tail = Signals(signals.layers[first:], architecture.activations[first:], signals.inputs[first])
        seed = xp.eye(architecture.outputs)[self.output][:, None] * xp.ones(x.shape[0])
        return tail.jacobian(seed).T @ xp.asarray(self.root)

    def smooth(self) -> "Network":
        return replace(self, training=(), search=None)

    def describe(self) -> str:
        names = dict.fromkeys(str(architecture) for architecture, _ in self.members)
        if len(names) > _MAX_NAMED_SHAPES:
            sizes = [architecture.size for architecture, _ in self.members]
            return f"Mean of {len(sizes)} networks of up to {max(sizes):,} weights"
        shapes = ", ".join(names)
        if len(self.members) == 1:
            return f"Network {shapes}"
        return f"Mean of {len(self.members)} networks {shapes}"

    def _passes(self, x: Array) -> list[Signals]:
        xp = x.__array_namespace__()
        fed = xp.take(x, xp.asarray(self.columns), axis=1).T
        return [Signals(shape.layers(xp.asarray(w)), shape.activations, fed) for shape, w in self.members]


def network_fits(
    members: Sequence[Trained], rows: Rows, held: Flags, columns: Integers, search: SearchLog | None = None
) -> list[Fit]:
    """One fit for each output, over the rows in which it is known. The `held` rows were not trained on."""
    root, precisions, share = _laplace(members[0], rows.with_inputs(columns)[~held])
    weights = tuple((member.architecture, member.weights) for member in members)
    fits = []
    for output, target in enumerate(rows.y.T):
        known = ~np.isnan(target)
        network = Network(
            members=weights,
            columns=columns,
            output=output,
            root=root,
            lack_of_fit=0.0,
            training=tuple(members),
            search=search,
        )
        fits.append(_fit(network, rows.x[known], target[known], held[known], precisions[output], share))
    return fits


def _first_uncertain(architecture: Architecture) -> int:
    """The first layer of those that the Laplace approximation covers."""
    for layer, span in enumerate(architecture.spans):
        if architecture.size - span.start <= _MAX_LAPLACE_WEIGHTS:
            return layer
    return len(architecture.hidden)  # the output layer is always covered


def _laplace(member: Trained, rows: Rows) -> tuple[Floats, Floats, float]:
    """The root of the last weights' covariance, each precision, and the residuals' share of the noise."""
    whole = member.architecture
    first = _first_uncertain(whole)
    tail = Architecture(
        inputs=whole.shapes[first][0] - 1,
        hidden=whole.hidden[first:],
        activations=whole.activations[first:],
        outputs=whole.outputs,
    )
    tail_weights = member.weights[-tail.size :]
    objective = Objective(whole, rows, emphasis=np.ones(whole.outputs))
    counts = rows.counts()
    effective = member.effective_weights or min(whole.size, counts.sum()) / 2
    noise_share = float(1 - effective / counts.sum())
    precisions = counts * noise_share / (objective.squares(member.weights) + 1e-12 * counts)
    alpha = effective / float(member.weights @ member.weights + 1e-12)

    def curvature_of(chunk: Rows) -> Floats:
        fed = Rows(objective.signals(member.weights, chunk).inputs[first].T, chunk.y)
        return Objective(tail, fed, emphasis=np.sqrt(precisions)).curvature(tail_weights, np.float64)

    curvature = sum(objective.each(curvature_of), np.zeros((tail.size, tail.size)))
    root, _ = Primal(curvature).inverse_root(alpha)
    return root.T, precisions, noise_share


def _fit(
    network: Network, x: Floats, target: Floats, held: Flags, precision: float, noise_share: float
) -> Fit:
    """Leave-one-out figures of the linearised network; a row that was held out counts as it is.

    A row's leverage H_ii is the precision times its Laplace variance. `diagonal` is that of I - H.
    """
    residual = target - in_chunks(network.mean, x)
    laplace = in_chunks(lambda part: np.sum(network.spread(part) ** 2, axis=1), x)
    diagonal = np.where(held, 1.0, np.maximum(1 - precision * laplace, 0.05))
    loo_variance = laplace / diagonal

    # The errors' variance is the largest of three estimates.
    from_loo = np.mean((residual / diagonal) ** 2 - loo_variance)
    from_training = np.mean(residual[~held] ** 2) / noise_share
    from_held = 0.0
    if held.any():  # these rows alone show whether the linearisation is optimistic
        allowance = 1 + 2 * np.sqrt(2 / held.sum())  # two standard errors of their mean square
        from_held = np.mean(residual[held] ** 2 / allowance - laplace[held])
    variance = max(float(from_loo), float(from_held), float(from_training))
    if len(network.members) > 1:  # the members' scatter explains part of the residuals, and is added apart
        scatter = float(np.mean(in_chunks(network.variance, x) - laplace))
        variance = max(variance - scatter, variance / 2)
    anticorrelation = variance * (1 - diagonal).mean() / 2
    misfit = lack_of_fit(residual / np.sqrt(diagonal), neighbours(x), variance, anticorrelation)

    def block(rows: Integers) -> Floats:
        spread = network.spread(x[rows])
        spread[held[rows]] = 0  # a row that was not trained on has no leverage
        hat: Floats = precision * spread @ spread.T
        return np.asarray(np.diag(diagonal[rows] + hat.diagonal()) - hat)

    def held_out(_: Floats, groups: list[Integers]) -> Floats:
        return leave_groups_out(residual, diagonal, block, groups)

    return Fit(
        regressor=replace(network, lack_of_fit=misfit),
        noise=(variance - misfit) ** 0.5,
        loo_residual=residual / diagonal,
        loo_variance=loo_variance + misfit,
        held_out=held_out,
        choices=round((1 - diagonal).sum() / 2),
    )
