"""The one description of a table and of a scalar parameter. Sections add the keys that only they need."""

from collections.abc import Iterable, Sized
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from kennfeld.core.errors import InputError
from kennfeld.core.maps import check_breakpoints
from kennfeld.core.settings import Settings

MAX_BREAKPOINTS = 64


def _rising(axis: tuple[float, ...]) -> tuple[float, ...]:
    check_breakpoints(axis)
    if len(axis) > MAX_BREAKPOINTS:
        raise InputError(
            f"{len(axis)} breakpoints are more than the limit of {MAX_BREAKPOINTS}", remedy="use fewer"
        )
    return axis


def _check_range(ends: tuple[float, float] | None) -> None:
    if ends and ends[0] >= ends[1]:
        raise InputError(f"range {list(ends)} must be [least, greatest]")


Breakpoints = Annotated[tuple[float, ...], AfterValidator(_rising)]
# The breakpoints, or how many to spread evenly.
TableAxis = Annotated[int, Field(ge=2, le=MAX_BREAKPOINTS)] | Breakpoints
Direction = Literal["rising", "falling"]


class Cell(Settings):
    """A value for one cell of a table.

    Attributes:
        at: The cell's breakpoints, x first.
        value: In the unit of the table's values.
    """

    at: tuple[float, ...] = Field(min_length=1, max_length=2)
    value: float


class TableSettings(Settings):
    """A curve or a map. An axis is named "x" or "y", or by the channel that it is looked up with.

    Attributes:
        x: The breakpoints, or how many to spread evenly. A table that is in the dataset keeps its own.
        y: The same for a map's second axis.
        unit: The unit of its values.
        start: The values to start from: one, a list along x, or such a list for each y.
        range: The minimum and the maximum of its values.
        max_step: The largest change between neighbouring cells.
        max_slope: By axis, the largest change per unit of that axis.
        monotonic: By axis, the direction in which the values must run.
        resolution: The ECU's step; every value is a multiple of it.
        max_change: The largest change from the base.
        locked: True for all cells; or blocks of cells that keep the base's values, each given by a
            breakpoint or a `[from, to]` on one axis or both.
        pinned: Cells that keep a given value, while the others are found around them.

    Example:
        >>> TableSettings(x=(0, 1500, 3000), range=(0, 1), pinned=[{"at": [0], "value": 0}]).x
        (0.0, 1500.0, 3000.0)
    """

    x: TableAxis | None = None
    y: TableAxis | None = None
    unit: str = ""
    start: float | tuple[float, ...] | tuple[tuple[float, ...], ...] | None = None
    range: tuple[float, float] | None = None
    max_step: PositiveFloat | None = None
    max_slope: dict[str, PositiveFloat] = Field(default_factory=dict)
    monotonic: dict[str, Direction] = Field(default_factory=dict)
    resolution: PositiveFloat | None = None
    max_change: PositiveFloat | None = None
    locked: bool | tuple[dict[str, float | tuple[float, float]], ...] = False
    pinned: tuple[Cell, ...] = ()

    @model_validator(mode="after")
    def _consistent_table(self) -> Self:
        _check_range(self.range)
        if self.max_step and self.resolution and self.max_step < self.resolution:
            raise InputError(
                f"max_step {self.max_step:g} is less than one step of {self.resolution:g}", remedy="raise it"
            )
        if isinstance(self.start, tuple):
            rows: list[Sized] = [row for row in self.start if isinstance(row, tuple)]
            if rows and not (isinstance(self.y, tuple) and len(self.y) == len(rows)):
                raise InputError(
                    f"the {len(rows)} rows under start need a list of as many breakpoints under y"
                )
            if not isinstance(self.x, tuple) or {len(row) for row in rows or [self.start]} != {len(self.x)}:
                raise InputError("a list under start needs a list of as many breakpoints under x")
        return self

    def refuse(self, keys: Iterable[str], what: str) -> None:
        """Raise if one of these keys is set. `what` is the kind of table that cannot honour it."""
        for key in keys:
            if getattr(self, key):
                raise InputError(f"{what} cannot have a {key} setting", remedy="remove one")


class ParameterSettings(Settings):
    """A scalar in a formula.

    Attributes:
        start: The value to start from. Default: the dataset's.
        range: The minimum and the maximum of its value.
        unit: The unit of its value.
        fixed: Keep the value that it starts from.

    Example:
        >>> ParameterSettings(start=0.8, range=(0, 2)).start
        0.8
    """

    start: float | None = None
    range: tuple[float, float] | None = None
    unit: str = ""
    fixed: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        _check_range(self.range)
        if self.range and self.start is not None and not self.range[0] <= self.start <= self.range[1]:
            raise InputError(
                f"start {self.start:g} is outside the range {list(self.range)}",
                value=self.start,
                remedy="change one",
            )
        return self
