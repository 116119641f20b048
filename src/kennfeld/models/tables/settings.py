"""One table to be fitted."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from kennfeld.core.errors import InputError
from kennfeld.ecu.settings import Direction, TableAxis, TableSettings

_NOT_FITTED = ("max_step", "max_slope", "resolution", "max_change", "locked", "pinned")


class Table(TableSettings):
    """A curve or a map.

    Attributes:
        output: Without a formula, what it holds. Default: the only output, or the one in its label.
        x: The breakpoints, or how many to spread over the data.
        y: The same for a map's second axis.
        range: The minimum and the maximum of its values.
        monotonic: For "x" or "y", the direction in which the values must run.
        smoothness: The weight of its curvature. Default: chosen by cross-validation.
        place_breakpoints: Move the inner breakpoints to where they lower the error most.
        start: The values to start from, which cells without hits keep: one, a list along x, or such a
            list for each y.
        fixed: Keep `start`, as for a curve that is known.
        unit: Of its values.

    Example:
        >>> Table(x=(1000, 2000, 4000), y=6, range=(0, 1), monotonic={"y": "rising"}).x
        (1000.0, 2000.0, 4000.0)
    """

    output: str | None = None
    x: TableAxis = 8
    monotonic: dict[Literal["x", "y"], Direction] = Field(default_factory=dict)  # type: ignore[assignment]
    smoothness: NonNegativeFloat | None = None
    place_breakpoints: bool = False
    fixed: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.refuse(_NOT_FITTED, "a fitted table")
        if self.fixed and (self.start is None or self.place_breakpoints):
            raise InputError("a fixed table needs its values under start, and keeps its breakpoints")
        return self
