"""What to calibrate: the arguments in Python and the `[calibrate]` section."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from kennfeld.core.errors import InputError
from kennfeld.core.maps import check_breakpoints, check_label
from kennfeld.core.settings import Settings

MAX_BREAKPOINTS = 64


def _rising(axis: tuple[float, ...]) -> tuple[float, ...]:
    check_breakpoints(axis)
    if len(axis) > MAX_BREAKPOINTS:
        raise InputError(f"{len(axis)} breakpoints are more than the limit of {MAX_BREAKPOINTS}; use fewer")
    return axis


def _probability(confidence: float) -> float:
    if not 0.5 <= confidence < 1:
        raise InputError("give a probability from 0.5 to below 1, such as 0.9 for 90%")
    return confidence


Confidence = Annotated[float, AfterValidator(_probability)]


class MapSettings(Settings):
    """One map: the input that it sets, in that input's unit.

    Attributes:
        label: Its name in the calibration file. Default: the input's name.
        range: The least and greatest value allowed. The measured range always applies too.
        max_step: The largest change between neighbouring cells.
        resolution: The ECU's step; every value is a multiple of it.
    """

    label: str | None = None
    range: tuple[float, float] | None = None
    max_step: PositiveFloat | None = None
    resolution: PositiveFloat | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.label is not None:
            check_label(self.label)
        if self.range and self.range[0] >= self.range[1]:
            raise InputError(f"range {list(self.range)} must be [least, greatest]")
        if self.max_step and self.resolution and self.max_step < self.resolution:
            raise InputError(
                f"max_step {self.max_step:g} is less than one step of {self.resolution:g}; raise it"
            )
        return self


class Calibrate(Settings):
    """A map optimisation. Each input of the model is an axis, a map or fixed.

    Attributes:
        minimize: A formula whose mean over the cells is made least.
        maximize: Or one whose mean is made greatest.
        limits: Such as "NOx <= 400", "5 <= ca50 <= 12" or "torque == demand +- 2".
        confidence: The probability with which each inequality holds at each point; 0.5 means on the mean.
        axes: The breakpoints of one input (curves) or two (maps): first x, then y.
        maps: The inputs to optimise.
        fixed: The inputs to hold at one value.
        smoothness: The weight of the curvature penalty; 0 turns it off.
    """

    minimize: str | None = None
    maximize: str | None = None
    limits: tuple[str, ...] = ()
    confidence: Confidence = 0.9
    axes: dict[str, Annotated[tuple[float, ...], AfterValidator(_rising)]] = Field(min_length=1, max_length=2)
    maps: dict[str, MapSettings] = Field(min_length=1)
    fixed: dict[str, float] = Field(default_factory=dict)
    smoothness: NonNegativeFloat = 1.0

    @model_validator(mode="after")
    def _one_objective(self) -> Self:
        if (self.minimize is None) == (self.maximize is None):
            raise InputError("give exactly one of minimize and maximize")
        return self
