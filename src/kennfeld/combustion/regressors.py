"""The links of a combustion model: an equation, a network fed by others, the Wiebe relation, a corrector."""

from dataclasses import dataclass, replace

from kennfeld.combustion.correlations.charge import ChargeFlow, Intake
from kennfeld.combustion.correlations.equations import EQUATIONS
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
        # Central differences along each column of the root.
        steps = _STEP * xp.asarray(self.root)
        count = self.root.shape[1]
        sets = xp.asarray(self.constants)[:, None] + xp.concat([steps, -steps], axis=1)
        values = self._values(sets, x)
        return (values[:count] - values[count:]).T / (2 * _STEP)

    def describe(self) -> str:
        return f"{EQUATIONS[self.equation].title}, {len(self.constants)} constants"

    def _values(self, sets: Array, x: Array) -> Array:
        """The standardised response for each column of `sets`; shape (sets, rows)."""
        point = self.intake.point(x)
        earlier = [stage.value(x) for stage in self.earlier]
        values = EQUATIONS[self.equation].evaluate(sets[:, :, None], point, *earlier)
        return (values - self.centre) / self.scale


@stored("combustion.network")
@dataclass(frozen=True, eq=False)
class FedNetwork(ParametricRegressor):
    """A network that takes the first `inputs` of the model's inputs, and then the `feeds`."""

    network: Network
    inputs: int
    feeds: tuple[Stage | ChargeFlow, ...]

    def network_inputs(self, x: Array) -> Array:
        """The network's inputs."""
        return with_feeds(x, self.inputs, self.feeds)

    def mean(self, x: Array) -> Array:
        return self.network.mean(self.network_inputs(x))

    def variance(self, x: Array) -> Array:
        return self.network.variance(self.network_inputs(x))

    def spread(self, x: Array) -> Array:
        """That of the network's own weights."""
        return self.network.spread(self.network_inputs(x))

    def smooth(self) -> "FedNetwork":
        feeds = tuple(feed.smooth() if isinstance(feed, Stage) else feed for feed in self.feeds)
        return FedNetwork(self.network.smooth(), self.inputs, feeds)

    def describe(self) -> str:
        names = ["the predicted SOC" if isinstance(feed, Stage) else "charge flow" for feed in self.feeds]
        if not names:
            return self.network.describe()
        return f"{self.network.describe()}, fed {' and '.join(names)}"


def with_feeds(x: Array, inputs: int, feeds: tuple[Stage | ChargeFlow, ...]) -> Array:
    """The first `inputs` columns of `x`, and one for each feed."""
    return x.__array_namespace__().concat(
        [x[:, :inputs], *(feed.coded(x)[:, None] for feed in feeds)], axis=1
    )


@stored("combustion.burn_angle", renamed={"half": "ca50_factor", "is_shaped": "has_exponent"})
@dataclass(frozen=True, eq=False)
class BurnAngle(ParametricRegressor):
    """The Wiebe relation: `start + factor * duration + offset`, in degrees.

    Attributes:
        factor: The best constant for this burn angle, and `by_shape` its derivative by the inverse of the
            exponent.
        local_factor: A model of the factor over the operating point, which takes the constant's place.
        ca50_factor: The factor k of CA50, which is `(ln 2 / a) ** (1 / exponent)`.
        has_exponent: Whether CA10 or CA90 gave the exponent. CA50 alone cannot.
        centre: With `scale`, the response's mean and spread.
    """

    start: Stage
    duration: Stage
    factor: float
    by_shape: float
    offset: float
    ca50_factor: float
    exponent: float
    has_exponent: bool
    centre: float
    scale: float
    lack_of_fit: float = 0.0
    local_factor: Stage | None = None

    def factor_at(self, x: Array) -> Array:
        """The factor at each point, or one number for all."""
        if self.local_factor is None:
            return self.factor
        return self.local_factor.value(x)

    def mean(self, x: Array) -> Array:
        angle = self.start.value(x) + self.factor_at(x) * self.duration.value(x) + self.offset
        return (angle - self.centre) / self.scale

    def variance(self, x: Array) -> Array:
        return sum(weight**2 * part.variance(x) for weight, part in self._parts(x)) + self.lack_of_fit

    def spread(self, x: Array) -> Array:
        """That of the stages, side by side."""
        parts = [
            weight[:, None] * part.spread(x)
            for weight, part in self._parts(x)
            if isinstance(part, Correlation | FedNetwork)
        ]
        return x.__array_namespace__().concat([0 * x[:, :1], *parts], axis=1)

    def smooth(self) -> "BurnAngle":
        local_factor = self.local_factor.smooth() if self.local_factor else None
        return replace(
            self, start=self.start.smooth(), duration=self.duration.smooth(), local_factor=local_factor
        )

    def describe(self) -> str:
        source = "correlations" if isinstance(self.start.regressor, Correlation) else "networks"
        text = f"Wiebe relation on {source}, k = {self.ca50_factor:.3f}"
        if self.local_factor:
            text += " on average"
        if self.has_exponent:
            text += f", n = {self.exponent:.2f}"
        return text

    def _parts(self, x: Array) -> list[tuple[Array, Regressor]]:
        """Each stage's regressor, with the derivative of the standardised angle by its value."""
        ones = x.__array_namespace__().ones_like(x[:, 0])
        slopes = [(ones, self.start), (ones * self.factor_at(x), self.duration)]
        if self.local_factor:
            slopes.append((self.duration.value(x), self.local_factor))
        return [(slope * stage.scale / self.scale, stage.regressor) for slope, stage in slopes]


@stored("combustion.corrected", renamed={"surplus": "base_lack_of_fit"})
@dataclass(frozen=True, eq=False)
class Corrected(ParametricRegressor):
    """A model plus a network that predicts its error from its output and the first `inputs` inputs.

    The network's uncertainty is added to the model's. Its lack of fit replaces the model's, which it saw.
    """

    base: Regressor
    corrector: Network
    inputs: int
    gain: float
    base_lack_of_fit: float

    def mean(self, x: Array) -> Array:
        plain = self.base.mean(x)
        return plain + self.gain * self.corrector.mean(corrector_inputs(x, self.inputs, plain))

    def variance(self, x: Array) -> Array:
        own = self.gain**2 * self.corrector.variance(corrector_inputs(x, self.inputs, self.base.mean(x)))
        return own + x.__array_namespace__().maximum(self.base.variance(x) - self.base_lack_of_fit, 0.0)

    def spread(self, x: Array) -> Array:
        """That of the model and of the corrector, side by side."""
        own = self.gain * self.corrector.spread(corrector_inputs(x, self.inputs, self.base.mean(x)))
        assert isinstance(self.base, ParametricRegressor)
        return x.__array_namespace__().concat([self.base.spread(x), own], axis=1)

    def smooth(self) -> "Corrected":
        return replace(self, base=self.base.smooth(), corrector=self.corrector.smooth())

    def describe(self) -> str:
        if not self.gain:
            return f"{self.base.describe()}, with a corrector that did not help and is switched off"
        return f"{self.base.describe()}, with a corrector"


def corrector_inputs(x: Array, inputs: int, plain: Array) -> Array:
    """The first `inputs` columns of `x`, and the model's `plain` prediction scaled to about -1 to 1."""
    return x.__array_namespace__().concat([x[:, :inputs], plain[:, None] / 2], axis=1)


def uncorrected(regressor: Regressor) -> Regressor:
    """Without its corrector, if it has one."""
    return regressor.base if isinstance(regressor, Corrected) else regressor
