"""What a predictive cooling strategy is to achieve: the arguments in Python and the `[cooling]` section."""

from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.settings import Settings


class Actuator(Settings):
    """An input of the model that the controller commands. It must cool more at higher values.

    Attributes:
        range: Its lowest and highest command, in the input's unit. Default: its range in the training logs.
        lag: The time constant with which the input follows the command, in seconds. It is 0 if the model was
            fitted to commands and not to positions.
        cost: The cost in watts of each unit above the lowest command. For a fan's current, that is the
            voltage.

    Example:
        >>> Actuator(lag=5, cost=13.5).range is None
        True
    """

    range: tuple[float, float] | None = None
    lag: NonNegativeFloat = 0
    cost: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise InputError(f"range {list(self.range)} does not rise", remedy="give [lowest, highest]")
        return self


class ColdCost(Settings):
    """What it costs that an output is cold, such as the fuel for the friction of cold oil.

    Attributes:
        below: The temperature from which it costs nothing, in the output's unit.
        cost: The cost in watts of each degree below that.

    Example:
        >>> ColdCost(below=120, cost=12).cost
        12.0
    """

    below: float
    cost: PositiveFloat


class PredictiveCooling(Settings):
    """A cooling strategy that plans its commands ahead with a thermal model.

    Attributes:
        actuators: The inputs that it commands, by name.
        limits: The highest allowed value of outputs, by name and in their units.
        cold: The cost of cold outputs, by name.
        horizon: How far it plans ahead, in seconds: at least twice `interval` plus the longest lag.
        preview: How far ahead the other inputs are known, in seconds. From there on they are taken to
            stay as they are. Default: the whole horizon.
        interval: The seconds between two plans.
        confidence: The share of the model's short-term errors that the margin below each limit covers.
        tolerance: By how much a peak may pass its limit, in the output's unit, before a trial fails.

    Example:
        >>> PredictiveCooling(actuators={"fan": {"cost": 13.5}}, limits={"coolant": 105}).horizon
        60.0
    """

    actuators: dict[str, Actuator] = Field(min_length=1)
    limits: dict[str, float] = Field(min_length=1)
    cold: dict[str, ColdCost] = Field(default_factory=dict)
    horizon: PositiveFloat = Field(default=60.0, le=3600)
    preview: NonNegativeFloat | None = None
    interval: PositiveFloat = 2.0
    confidence: float = Field(default=0.95, ge=0.5, lt=1)
    tolerance: NonNegativeFloat = 0.5

    @model_validator(mode="after")
    def _sees_its_own_effect(self) -> Self:
        if self.horizon < 2 * self.reaction_time:
            raise InputError(
                f"horizon = {self.horizon:g} s hardly outlasts the interval and the actuators' lag",
                remedy=f"give at least {2 * self.reaction_time:g} s",
            )
        return self

    @property
    def reaction_time(self) -> float:
        """The seconds from a disturbance until the actuators have mostly responded to it."""
        return self.interval + max(actuator.lag for actuator in self.actuators.values())

    def broken_by(self, peaks: Mapping[str, float]) -> dict[str, float]:
        """Those of these peaks that pass their limit by more than the tolerance, or are NaN."""
        return {
            name: peaks[name]
            for name, limit in self.limits.items()
            if not peaks[name] <= limit + self.tolerance
        }

    def check_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Raise unless a model with these channels has every one that is named."""
        for key, names, known, role in (
            ("actuators", self.actuators, inputs, "input"),
            ("limits", self.limits, outputs, "output"),
            ("cold", self.cold, outputs, "output"),
        ):
            for name in names:
                if name not in known:
                    raise InputError(
                        f'"{name}" is no {role} of the model', place=key, remedy=suggestion(name, known)
                    )
