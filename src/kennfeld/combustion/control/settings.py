"""The settings of the controller, and of its trial on a virtual engine."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.core.settings import Settings, join_dotted_keys

DEFAULT_GAIN = 0.15
DEFAULT_OUTLIER = 4.0
DEFAULT_STEPS = 12
MAX_CYCLES = 100_000


class ControlSettings(Settings):
    """What `Controller` takes beside its model.

    Attributes:
        actuators: The model's inputs that the controller sets, each with its lowest and highest command.
        targets: The model's outputs that it holds: as many as there are actuators.
        rate_limits: By actuator, the largest change from one cycle to the next. Default: none.
        gain: The share of an error that is corrected in the next cycle, once the estimate has settled. A
            higher gain follows drift faster, and passes on `gain / (2 - gain)` of the noise's variance.
        outlier: A reading this many standard deviations off counts only if the next one confirms it.
    """

    actuators: dict[str, tuple[float, float]] = Field(min_length=1)
    targets: tuple[str, ...] = Field(min_length=1)
    rate_limits: dict[str, PositiveFloat] = Field(default_factory=dict)
    gain: float = Field(default=DEFAULT_GAIN, gt=0, le=0.9)
    outlier: float = Field(default=DEFAULT_OUTLIER, ge=2, le=100)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, (low, high) in self.actuators.items():
            if low >= high:
                raise InputError(
                    f"the limits {low:g} and {high:g} leave no range",
                    place=f"actuators.{name}",
                    remedy="give the lower one first",
                )
        for name in self.rate_limits:
            if name not in self.actuators:
                raise InputError(
                    f'"{name}" is no actuator', place="rate_limits", remedy=suggestion(name, self.actuators)
                )
        for name in self.targets:
            if self.targets.count(name) > 1:
                raise InputError(f'"{name}" is listed twice', place="targets", remedy="keep one")
        if len(self.targets) != len(self.actuators):
            raise InputError(
                f"the actuators are {listing(self.actuators)}, and the targets {listing(self.targets)}",
                remedy="give one actuator for each target",
            )
        return self

    def check_names(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Raise unless a model with these channels has the actuators and the targets."""
        for name in self.actuators:
            if name not in inputs:
                raise InputError(
                    f'the model has no input "{name}"', place="actuators", remedy=suggestion(name, inputs)
                )
        for name in self.targets:
            if name not in outputs:
                raise InputError(
                    f'the model has no output "{name}"', place="targets", remedy=suggestion(name, outputs)
                )


class Scenario(Settings):
    """What a controller is tried against.

    Attributes:
        changes: New values for constants of the engine, such as `spray.cetane`. The model is not told.
        steps: By condition or target, its value in each step, or one value for all. One that is not listed
            takes the values of rows that the model was fitted on. Further inputs of the engine may be listed.
        cycles: How many each step lasts.
        noise: A factor on the standard deviations in the engine's `[noise]`; 1 is a good bench.
        lost: The share of the cycles whose readings are lost.
        misfires: The share of the cycles that misfire: IMEP reads zero, and the other readings are random.
        seed: The seed of the noise, the faults and the rows that are drawn.

    Example:
        >>> Scenario(changes={"spray.cetane": 42}, steps={"speed": [2000, 3000], "ca50": 8}).step_count
        2
    """

    changes: Annotated[dict[str, float], BeforeValidator(join_dotted_keys)] = Field(default_factory=dict)
    steps: dict[str, float | Annotated[tuple[float, ...], Field(min_length=1)]] = Field(default_factory=dict)
    cycles: int = Field(default=40, ge=1)
    noise: NonNegativeFloat = 1.0
    lost: float = Field(default=0.0, ge=0, lt=1)
    misfires: float = Field(default=0.0, ge=0, le=0.5)
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _steps_agree(self) -> Self:
        for name, values in self.steps.items():
            if isinstance(values, tuple) and len(values) != self.step_count:
                raise InputError(
                    f"it has {len(values)} values, and another list has {self.step_count}",
                    place=f"steps.{name}",
                    remedy="give a value for each step, or one number for all",
                )
        if self.step_count * self.cycles > MAX_CYCLES:
            raise InputError(
                f"{self.step_count} steps of {self.cycles:,} cycles are more than {MAX_CYCLES:,}",
                remedy="lower cycles",
            )
        return self

    @property
    def step_count(self) -> int:
        """The length of the lists in `steps`, or 12 if there are none."""
        lengths = [len(values) for values in self.steps.values() if isinstance(values, tuple)]
        return max(lengths, default=DEFAULT_STEPS)
