"""The links of a combustion model: an equation, a network fed by others, the Wiebe relation, a corrector."""

from dataclasses import dataclass, replace

from kennfeld.combustion.charge import ChargeFlow, Intake
from kennfeld.combustion.equations import EQUATIONS
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.stored import stored
from kennfeld.models.base.regressor import ParametricRegressor, Regressor
from kennfeld.models.networks.network import Network

_STEP = 1e-2  # of a standard deviation of the constants


@stored("combustion.stage")
@dataclass(frozen=True, eq=False)
class Stage:
    """An earlier link of the chain, with the way back to its units."""

    regressor: Regressor
    centre: float
    scale: float

    def value(self, x: Array) -> Array:
        """In its units."""
        return self.centre + self.scale * self.regressor.mean(x)

    def coded(self, x: Array) -> Array:
        """From about -1 to 1."""
        return self.regressor.mean(x) / 2

    def smooth(self) -> "Stage":
        """See `Regressor.smooth`."""
        return replace(self, regressor=self.regressor.smooth())


@stored("combustion.correlation")
@dataclass(frozen=True, eq=False)
class Correlation(ParametricRegressor):
    """One of `EQUATIONS` with fitted constants.

    Attributes:
        errors: The standard error of each constant. Its bounds keep it finite.
        identified: Whether the data, rather than its bounds, set each constant.
        centre: With `scale`, the response's mean and spread in the equation's unit.
        root: R, where R R' is the covariance of the constants.
    """

    equation: str
    constants: Floats
    errors: Floats
    identified: Flags
    intake: Intake
    earlier: tuple[Stage, ...]
    centre: float
    scale: float
    root: Floats
    lack_of_fit: float

    def mean(self, x: Array) -> Array:
        return self._values(x.__array_namespace__().asarray(self.constants)[:, None], x)[0]

    def variance(self, x: Array) -> Array:
        spread = self.spread(x)
        return x.__array_namespace__().sum(spread * spread, axis=1) + self.lack_of_fit

    def spread(self, x: Array) -> Array:
        """S, where S S' is the covariance of the predictions that comes from the constants."""
        xp = x.__array_namespace__()
        steps, count = _STEP * xp.asarray(self.root), self.root.shape[1]
        values = self._values(xp.asarray(self.constants)[:, None] + xp.concat([steps, -steps], axis=1), x)
        return (values[:count] - values[count:]).T / (2 * _STEP)

    def describe(self) -> str:
        return f"{EQUATIONS[self.equation].title}, {len(self.constants)} constants"

    def _values(self, sets: Array, x: Array) -> Array:
        given = self.intake.point(x), *(stage.value(x) for stage in self.earlier)
        return (EQUATIONS[self.equation].evaluate(sets[:, :, None], *given) - self.centre) / self.scale


@stored("combustion.network")
@dataclass(frozen=True, eq=False)
class FedNetwork(ParametricRegressor):
    """A network that takes the first `inputs` of the model's inputs, and then the `feeds`."""

    network: Network
    inputs: int
    feeds: tuple[Stage | ChargeFlow, ...]

    def fed(self, x: Array) -> Array:
        """The network's inputs."""
        return fed(x, self.inputs, self.feeds)

    def mean(self, x: Array) -> Array:
        return self.network.mean(self.fed(x))

    def variance(self, x: Array) -> Array:
        return self.network.variance(self.fed(x))

    def spread(self, x: Array) -> Array:
        """That of the network's own weights."""
        return self.network.spread(self.fed(x))

    def smooth(self) -> "FedNetwork":
        feeds = tuple(feed.smooth() if isinstance(feed, Stage) else feed for feed in self.feeds)
        return FedNetwork(self.network.smooth(), self.inputs, feeds)

    def describe(self) -> str:
        names = ["the predicted SOC" if isinstance(feed, Stage) else "charge flow" for feed in self.feeds]
        return self.network.describe() + (f", fed {' and '.join(names)}" if names else "")


def fed(x: Array, inputs: int, feeds: tuple[Stage | ChargeFlow, ...]) -> Array:
    """The first `inputs` columns of `x`, and one for each feed."""
    return x.__array_namespace__().concat(
        [x[:, :inputs], *(feed.coded(x)[:, None] for feed in feeds)], axis=1
    )


@stored("combustion.burn_angle")
@dataclass(frozen=True, eq=False)
class BurnAngle(ParametricRegressor):
    """The Wiebe relation: `start + factor * duration + offset`, in degrees.

    Attributes:
        factor: For this burn angle, and `by_shape` its derivative by the inverse of the exponent.
        half: The factor k of CA50, which is `(ln 2 / a) ** (1 / exponent)`.
        is_shaped: Whether CA10 or CA90 gave the exponent. CA50 alone cannot.
        centre: With `scale`, the response's mean and spread.
    """

    start: Stage
    duration: Stage
    factor: float
    by_shape: float
    offset: float
    half: float
    exponent: float
    is_shaped: bool
    centre: float
    scale: float
    lack_of_fit: float = 0.0

    def mean(self, x: Array) -> Array:
        angle = self.start.value(x) + self.factor * self.duration.value(x) + self.offset
        return (angle - self.centre) / self.scale

    def variance(self, x: Array) -> Array:
        return sum(weight**2 * part.variance(x) for weight, part in self._parts()) + self.lack_of_fit

    def spread(self, x: Array) -> Array:
        """That of both stages, side by side."""
        parts = [
            w * part.spread(x) for w, part in self._parts() if isinstance(part, Correlation | FedNetwork)
        ]
        return x.__array_namespace__().concat([0 * x[:, :1], *parts], axis=1)

    def smooth(self) -> "BurnAngle":
        return replace(self, start=self.start.smooth(), duration=self.duration.smooth())

    def describe(self) -> str:
        source = "correlations" if isinstance(self.start.regressor, Correlation) else "networks"
        return (
            f"Wiebe relation on {source}, k = {self.half:.3f}" + f", n = {self.exponent:.2f}" * self.is_shaped
        )

    def _parts(self) -> list[tuple[float, Regressor]]:
        weights = self.start.scale / self.scale, self.factor * self.duration.scale / self.scale
        return list(zip(weights, (self.start.regressor, self.duration.regressor), strict=True))


@stored("combustion.corrected")
@dataclass(frozen=True, eq=False)
class Corrected(ParametricRegressor):
    """A model plus a network that predicts its error from its output and the first `inputs` inputs.

    The network's uncertainty is added to the model's. Its lack of fit replaces the model's, which it saw.
    """

    base: Regressor
    corrector: Network
    inputs: int
    gain: float
    surplus: float

    def mean(self, x: Array) -> Array:
        plain = self.base.mean(x)
        return plain + self.gain * self.corrector.mean(seen(x, self.inputs, plain))

    def variance(self, x: Array) -> Array:
        own = self.gain**2 * self.corrector.variance(seen(x, self.inputs, self.base.mean(x)))
        return own + x.__array_namespace__().maximum(self.base.variance(x) - self.surplus, 0.0)

    def spread(self, x: Array) -> Array:
        """That of the model and of the corrector, side by side."""
        own = self.gain * self.corrector.spread(seen(x, self.inputs, self.base.mean(x)))
        assert isinstance(self.base, Correlation | FedNetwork | BurnAngle)
        return x.__array_namespace__().concat([self.base.spread(x), own], axis=1)

    def smooth(self) -> "Corrected":
        return replace(self, base=self.base.smooth(), corrector=self.corrector.smooth())

    def describe(self) -> str:
        return f"{self.base.describe()}, with a corrector"


def seen(x: Array, inputs: int, plain: Array) -> Array:
    """A corrector's inputs."""
    return x.__array_namespace__().concat([x[:, :inputs], plain[:, None] / 2], axis=1)


def uncorrected(regressor: Regressor) -> Regressor:
    """Without its corrector, if it has one."""
    return regressor.base if isinstance(regressor, Corrected) else regressor
