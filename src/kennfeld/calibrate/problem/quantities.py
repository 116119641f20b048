"""Objectives and limits as functions of a model's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.formulas.expressions import Expression, Limit
from kennfeld.core.formulas.scope import Scope
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.base.latent import LatentProcess
from kennfeld.models.base.response import Response
from kennfeld.models.base.transforms import Transform
from kennfeld.models.model import Model

CLEAR_OF_ABORTS = "clear of aborted runs"

_NODES = 7  # of the Gauss-Hermite rule
_SCALING_ROWS = 256
_ABORT_CHANCE_RATIO = 1.5  # over the chance with which a limit may be broken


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
    def of(
        cls, model: Model, expression: Expression, confidence: float = 0.5, *, demands: Sequence[str] = ()
    ) -> "Quantity":
        """Bind a formula, whose names are inputs, outputs or `demands`, which follow the inputs in a row."""
        from scipy.special import ndtri

        responses = tuple(model.response(name).smooth() for name in expression.names if name in model.outputs)
        z = None
        if confidence > 0.5 and responses:
            z = float(ndtri(confidence))
        box = model.boundary
        return cls(
            expression=expression,
            inputs=(*model.inputs, *demands),
            centre=(box.low + box.high) / 2,
            half_span=box.span / 2,
            responses=responses,
            z=z,
        )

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
        if len(rises) == 1:
            return value + caution * rises[0]
        # The tiny term keeps the root's derivative finite.
        return value + caution * xp.sqrt(sum(rise * rise for rise in rises) + 1e-60)

    def evaluate(self, x: Floats, caution: Floats | float = 1.0) -> Floats:
        """The same in NumPy, for any number of points. Where the formula is undefined it is infinite."""

        def chunk(rows: Floats) -> Floats:
            with np.errstate(all="ignore"):
                return np.asarray(self(rows[:, :-1], rows[:, -1]))

        values = in_chunks(chunk, np.column_stack([x, np.broadcast_to(caution, len(x))]))
        return np.where(np.isfinite(values), values, np.inf)

    def coded(self, x: Array) -> Array:
        """The inputs as the regressors take them."""
        return (x[:, : self.centre.shape[0]] - self.centre) / self.half_span

    def moments(self, x: Floats) -> tuple[Floats, Floats]:
        """The expected value, which for a transformed response is not the prediction, and its slopes.

        With one response at mean + sigma * e, and e standard normal, Gauss-Hermite quadrature gives E[f] and
        the regression slope E[f e] / sigma. The responses' shifts of the expected value add up.

        Returns:
            Shapes (points,) and (responses, points).
        """
        nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES)
        weights /= weights.sum()

        def chunk(rows: Floats) -> Floats:
            means, values = self._predictions(rows)
            predicted = self.expression(values) + np.zeros(len(rows))
            expected = predicted
            slopes = []
            for response, mean in zip(self.responses, means, strict=True):
                sigma = response.sigma(self.coded(rows))
                moved = {response.channel.name: response.value(mean + nodes[:, None] * sigma)}
                changes = self.expression(values | moved) - predicted
                expected = expected + weights @ changes
                slopes.append(weights * nodes @ changes / sigma)
            return np.column_stack([expected, *slopes])

        with np.errstate(all="ignore"):
            found = in_chunks(chunk, x).T
        return found[0], found[1:]

    def _predictions(self, x: Array) -> tuple[list[Array], dict[str, Array]]:
        """Each response's standardised mean, and every channel's value."""
        means = [response.regressor.mean(self.coded(x)) for response in self.responses]
        values = {name: x[:, position] for position, name in enumerate(self.inputs[: x.shape[1]])}
        values |= {r.channel.name: r.value(mean) for r, mean in zip(self.responses, means, strict=True)}
        return means, values


def scope_of(model: Model) -> Scope:
    """The channels that formulas over this model may use."""
    outputs = [response.channel for response in model.responses]
    measured = np.column_stack([response.measured for response in model.responses])
    return Scope.of(model.input_channels, model.boundary.points, outputs, measured, model.derivations)


@dataclass(frozen=True, eq=False)
class Constraint:
    """A limit on a model, met where `excess` is at most zero.

    Attributes:
        scale: The spread of the excess over the measured points, which makes limits comparable.
    """

    limit: Limit
    excess: Quantity
    scale: float

    @classmethod
    def of(
        cls, model: Model, limit: Limit, confidence: float, *, demands: Mapping[str, float] | None = None
    ) -> "Constraint":
        """`demands` holds a typical value of each axis that is no input."""
        names = list(demands or ())
        if limit.tolerance:  # an equality holds on the mean
            confidence = 0.5
        rows = model.boundary.points[:: 1 + len(model.rows) // _SCALING_ROWS]
        rows = np.hstack([rows, np.tile(list((demands or {}).values()), (len(rows), 1))])
        values = Quantity.of(model, limit.excess, demands=names).evaluate(rows)
        values = values[np.isfinite(values)]
        spread = 0.0
        if len(values):
            low, high = np.percentile(values, [16, 84])
            spread = float(high - low) / 2
        return cls(
            limit=limit,
            excess=Quantity.of(model, limit.excess, confidence, demands=names),
            scale=spread or 1.0,
        )

    @classmethod
    def against_aborts(cls, model: Model, aborts: LatentProcess, confidence: float) -> "Constraint":
        """Runs must be completed between the breakpoints too, so the classifier is a limit as well.

        The cells themselves lie in the measured region, which is stricter. A straight line between two
        of them touches this limit only in places, so it allows a somewhat larger chance.
        """
        from scipy.special import ndtri

        chance = _ABORT_CHANCE_RATIO * (1 - max(confidence, 0.9))
        none = np.zeros(0)
        response = Response(
            channel=Channel(CLEAR_OF_ABORTS),
            regressor=aborts,
            transform=Transform("none"),
            non_negative=False,
            noise=0.0,
            largest_loo_sigma=np.inf,
            measured=none,
            leave_one_out=none,
            loo_scores=none,
            discounted=none.astype(np.int64),
            blocked_ratio=1.0,
        )
        latent = Expression(CLEAR_OF_ABORTS, CLEAR_OF_ABORTS)
        excess = replace(Quantity.of(model, latent), responses=(response,), z=float(ndtri(1 - chance)))
        scale = float(aborts.mean(aborts.points).std())
        return cls(limit=Limit(CLEAR_OF_ABORTS, latent), excess=excess, scale=scale)

    @property
    def is_against_aborts(self) -> bool:
        """Is this the limit that kennfeld adds, and not one of the user's?"""
        return self.limit.text == CLEAR_OF_ABORTS
