"""The entries of `exclude`: rows and stretches of a log that a study leaves out."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Dataset, Samples
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.settings import Settings
from kennfeld.core.timebase import INSTANT_S, seconds


class Exclusion(Settings):
    """What to leave out: `rows`, or a stretch in `seconds`. A bare number is one row.

    Attributes:
        rows: Their numbers in the file. With `steady`, they are rows of the log and not points.
            Their readings are also left out of the rows to which `step` or `delay` takes them.
        seconds: The first and the last second of a stretch, on the log's clock and after `delay` has moved
            its channels. In `[logs]`, it ends a trip. For a steady point, give the seconds of its window.
        reason: Why, for the report.
        file: Whose rows they are; needed where there are several files.
    """

    rows: tuple[PositiveInt, ...] = ()
    seconds: tuple[float, float] | None = None
    reason: str = ""
    file: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, given: Any) -> Any:
        if isinstance(given, dict | Exclusion):
            return given
        return {"rows": [given]}

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if not self.rows and not self.seconds:
            raise InputError("an entry excludes nothing", remedy="give it rows or seconds")
        if self.rows and self.seconds:
            raise InputError("an entry has both rows and seconds", remedy="give each its own entry")
        if self.seconds and self.seconds[0] > self.seconds[1]:
            raise InputError(f"{self.subject} ends before it begins", remedy="put the earlier time first")
        return self

    @property
    def subject(self) -> str:
        """What is left out, in words."""
        if self.seconds:
            start, end = self.seconds
            return f"the stretch from {start:.15g} s to {end:.15g} s"
        return f"row {listing(self.rows)}"

    def rows_of(self, data: Dataset, time: str | None, samples: Iterable[Samples] = ()) -> Flags:
        """Which rows of a file it names. It may also name a row of `samples` that `step` has passed over."""
        with located("exclude"):
            if self.seconds:
                return self._stretch_of(data, time)
            unknown = np.setdiff1d(self.rows, data.rows)
            for own in samples:
                unknown = unknown[~np.isin(unknown, own.rows)]
            if len(unknown):
                raise InputError(
                    f"{data.source} has no data in row {unknown[0]}",
                    remedy=f"rows are numbered as in the file, from {data.rows[0]} to {data.rows[-1]}",
                )
        return np.isin(data.rows, self.rows)

    def contains(self, times: Floats) -> Flags:
        """Which of these times lie in its `seconds`."""
        assert self.seconds
        start, end = self.seconds
        return (times >= start - INSTANT_S) & (times <= end + INSTANT_S)

    def _stretch_of(self, log: Dataset, time: str | None) -> Flags:
        times = seconds(log, time)
        is_within = self.contains(times)
        if not is_within.any():
            raise InputError(
                f"{log.source} has no row in {self.subject}",
                remedy=f"its clock runs from {times[0]:.15g} s to {times[-1]:.15g} s",
            )
        return is_within

    def file_among(self, paths: Sequence[Path]) -> Path:
        """The one file that it belongs to."""
        name = (self.file or "").replace("\\", "/").removeprefix("./")
        matches = [path for path in paths if not name or f"/{path.as_posix()}".endswith(f"/{name}")]
        if not matches:
            remedy = suggestion(name, (path.name for path in paths))
            raise InputError(f'"{name}" is not read', place="exclude", remedy=remedy)
        if len(matches) > 1:
            example = matches[0].name
            if name:  # the file's name alone was not enough
                example = f"{matches[0].parent.name}/{example}"
            raise InputError(
                f"{self.subject} could be in any of {listing(path.name for path in matches)}",
                place="exclude",
                remedy=f'say which, as in {{ file = "{example}", rows = [...] }}',
            )
        return matches[0]
