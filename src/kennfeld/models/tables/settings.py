"""One table to be fitted."""

from typing import Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from kennfeld.core.errors import InputError
from kennfeld.ecu.settings import TableAxis, TableSettings


class Table(TableSettings):
    """A curve or a map. An axis is named "x" or "y", or by the input that it is looked up with.

    Attributes:
        x: The breakpoints, or how many to spread over the data; at most 64. Those of the dataset come first.
        start: The values to start from: one, a list along x, or such a list for each y. Unless the dataset
            has the table, they are its base, which cells without hits keep.
        output: Without a formula, what it holds. Default: the only output, or the one in its label.
        smoothness: The weight of its curvature; for a table of the dataset, of that of its change.
            Default: chosen by cross-validation.
        place_breakpoints: Move the inner breakpoints to where they lower the error most.
        fixed: Keep the base in every cell, as for a curve that is known.
        min_hits: A cell with fewer rows is treated as one without any.

    Example:
        >>> Table(x=(1000, 2000, 4000), y=6, range=(0, 1), monotonic={"y": "rising"}).x
        (1000.0, 2000.0, 4000.0)
    """

    x: TableAxis = 8
    output: str | None = None
    smoothness: NonNegativeFloat | None = None
    place_breakpoints: bool = False
    fixed: bool = False
    min_hits: PositiveInt = 1

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.is_kept:
            self.refuse(("place_breakpoints", "pinned"), "a fixed table")
        if self.place_breakpoints:
            self.refuse(("max_slope", "max_change", "locked", "pinned"), "a table whose breakpoints move")
        if len({cell.at for cell in self.pinned}) < len(self.pinned):
            raise InputError("a cell is pinned twice", remedy="remove one")
        return self

    @property
    def is_kept(self) -> bool:
        """Does every cell keep its base?"""
        return self.fixed or self.locked is True
