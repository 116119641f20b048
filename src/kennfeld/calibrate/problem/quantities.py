"""Objectives and limits as functions of a model's inputs."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.formulas.expressions import Expression
from kennfeld.core.formulas.scope import Scope
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.base.response import Response
from kennfeld.models.model import Model

_NODES = 7  # of the Gauss-Hermite rule


@dataclass(frozen=True, eq=False)
class Quantity:
    """A formula over a model's inputs and outputs, with its upper bound at a confidence.

    Each response in turn is moved by z of its sigmas, in whichever direction raises the formula,
    and the rises add in quadrature. For a formula of one response this is the exact quantile,
    whatever the transform; for several it takes their errors as independent.

    Attributes:
        z: The normal quantile of the confidence; None for the predicted value alone.
    """

    expression: Expression
    inputs: tuple[str, ...]
    centre: Floats
    half_span: Floats
    responses: tuple[Response, ...]
    z: float | None

    @classmethod
    def of(cls, model: Model, expression: Expression, confidence: float = 0.5) -> "Quantity":
        """Bind a formula, whose names are all inputs and outputs, to the model."""
        from scipy.special import ndtri

        responses = tuple(model.response(name).smooth() for name in expression.names if name in model.outputs)
        z = float(ndtri(confidence)) if confidence > 0.5 and responses else None
        box = model.boundary
        return cls(expression, tuple(model.inputs), (box.low + box.high) / 2, box.span / 2, responses, z)

    def __call__(self, x: Array, caution: Array = 1.0) -> Array:
        """The value at `x` (points, inputs), plus `caution` times the allowance for uncertainty."""
        xp = x.__array_namespace__()
        coded = self.coded(x)
        means, values = self._predictions(x)
        value = self.expression(values, xp)
        if self.z is None:
            return value
        rises = []
        for response, mean in zip(self.responses, means, strict=True):
            shift = self.z * response.sigma(coded)
            down, up = (
                self.expression(values | {response.channel.name: response.value(mean + sign * shift)}, xp)
                for sign in (-1, 1)
            )
            rises.append(xp.maximum(xp.maximum(down, up) - value, 0.0))
        return value + caution * (rises[0] if len(rises) == 1 else xp.sqrt(sum(r * r for r in rises) + 1e-60))

    def evaluate(self, x: Floats, caution: Floats | float = 1.0) -> Floats:
        """The same in NumPy, for any number of points. Where the formula is undefined it is infinite."""

        def chunk(rows: Floats) -> Floats:
            with np.errstate(all="ignore"):
                return np.asarray(self(rows[:, :-1], rows[:, -1]))

        values = in_chunks(chunk, np.column_stack([x, np.broadcast_to(caution, len(x))]))
        return np.where(np.isfinite(values), values, np.inf)

    def coded(self, x: Array) -> Array:
        """The inputs as the regressors take them."""
        return (x - self.centre) / self.half_span

    def moments(self, x: Floats) -> tuple[Floats, Floats]:
        """The expected value, which for a transformed response is not the prediction, and its slopes.

        The slopes are by each response's standardised error; shape (responses, points).
        """
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        weights /= weights.sum()

        def chunk(rows: Floats) -> Floats:
            means, values = self._predictions(rows)
            columns = [value := self.expression(values) + np.zeros(len(rows))]
            for response, mean in zip(self.responses, means, strict=True):
                sigma = response.sigma(self.coded(rows))
                moved = {response.channel.name: response.value(mean + nodes[:, None] * sigma)}
                changes = self.expression(values | moved) - value
                columns[0] = columns[0] + weights @ changes
                columns.append(weights * nodes @ changes / sigma)
            return np.column_stack(columns)

        with np.errstate(all="ignore"):
            found = in_chunks(chunk, x).T
        return found[0], found[1:]

    def _predictions(self, x: Array) -> tuple[list[Array], dict[str, Array]]:
        """Each response's standardised mean, and every channel's value."""
        means = [response.regressor.mean(self.coded(x)) for response in self.responses]
        values = {name: x[:, position] for position, name in enumerate(self.inputs)}
        values |= {r.channel.name: r.value(mean) for r, mean in zip(self.responses, means, strict=True)}
        return means, values


def scope_of(model: Model) -> Scope:
    """The channels that formulas over this model may use."""
    outputs = [response.channel for response in model.responses]
    measured = np.column_stack([response.measured for response in model.responses])
    return Scope.of(model.input_channels, model.boundary.points, outputs, measured, model.derivations)
