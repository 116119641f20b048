"""One table to be fitted."""

from collections.abc import Sized
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from kennfeld.core.errors import InputError
from kennfeld.core.maps import check_breakpoints
from kennfeld.core.settings import Settings

MAX_BREAKPOINTS = 64

_Axis = (
    Annotated[int, Field(ge=2, le=MAX_BREAKPOINTS)]
    | Annotated[tuple[float, ...], Field(max_length=MAX_BREAKPOINTS)]
)
Direction = Literal["rising", "falling"]


class Table(Settings):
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
    x: _Axis = 8
    y: _Axis | None = None
    range: tuple[float, float] | None = None
    monotonic: dict[Literal["x", "y"], Direction] = Field(default_factory=dict)
    smoothness: NonNegativeFloat | None = None
    place_breakpoints: bool = False
    start: float | tuple[float, ...] | tuple[tuple[float, ...], ...] | None = None
    fixed: bool = False
    unit: str = ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for axis in (self.x, self.y):
            if isinstance(axis, tuple):
                check_breakpoints(axis)
        if self.range and self.range[0] >= self.range[1]:
            raise InputError(f"range {list(self.range)} must be [least, greatest]")
        if isinstance(self.start, tuple):
            rows: list[Sized] = [row for row in self.start if isinstance(row, tuple)]
            if rows and not (isinstance(self.y, tuple) and len(self.y) == len(rows)):
                raise InputError(
                    f"the {len(rows)} rows under start need a list of as many breakpoints under y"
                )
            if isinstance(self.x, int) or {len(row) for row in rows or [self.start]} != {len(self.x)}:
                raise InputError("a list under start needs a list of as many breakpoints under x")
        if self.fixed and (self.start is None or self.place_breakpoints):
            raise InputError("a fixed table needs its values under start, and keeps its breakpoints")
        return self
