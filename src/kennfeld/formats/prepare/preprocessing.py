"""How a study read and aligned its files, stored in its model so that other files are treated alike."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, located
from kennfeld.core.files import PathLike, write_atomically
from kennfeld.core.stored import stored
from kennfeld.core.timebase import advance, has_clock, resample, time_channel
from kennfeld.formats.encoding import decode
from kennfeld.formats.limits import read_document
from kennfeld.formats.options import ReadOptions, as_tuple
from kennfeld.formats.prepare.steady import SAMPLES
from kennfeld.formats.reading import WrongFormatError, read
from kennfeld.formats.registry import is_workbook

# The settings of the reader that have a field of their own. All others describe a file's layout.
_OWN_FIELDS = {"missing_values", "dbc", "step", "time"}


@stored("preprocessing")
@dataclass(frozen=True)
class Preprocessing:
    """The steps between a raw file and the channels that a model was fitted on.

    Attributes:
        layout: The arguments of `read` that describe one kind of file, such as `sheet` and `decimal`.
        missing_values: What marks a missing value.
        dbc: The text of the CAN database, so that the model does not depend on its file.
        dbc_name: That file's name, for messages.
        step: Seconds between the rows to which logs are resampled.
        time: The clock, if it is not named like one.
        time_unit: The clock's unit, for a file that states none.
        delays: By how many seconds each lagging channel is moved earlier, under each of its names.
    """

    layout: Mapping[str, Any] = field(default_factory=dict)
    missing_values: tuple[float | str, ...] = ()
    dbc: str | None = None
    dbc_name: str = ""
    step: float | None = None
    time: str | None = None
    time_unit: str = ""
    delays: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, options: ReadOptions, dbc: Path | None) -> "Preprocessing":
        """The reader's settings, with the content of this DBC file."""
        layout = {}
        for name, setting in ReadOptions.model_fields.items():
            if name not in _OWN_FIELDS and getattr(options, name) != setting.default:
                layout[name] = getattr(options, name)
        settings = cls(
            layout=layout, missing_values=options.missing_values, step=options.step, time=options.time
        )
        if dbc is None:
            return settings
        return replace(settings, dbc=decode(read_document(dbc), dbc.name), dbc_name=dbc.name)

    def read(self, path: PathLike, check: Callable[[Dataset], object], **given: Any) -> Dataset:
        """Read, resample and align a file.

        The file may be of another kind than the study's: a table of points in CSV, say, for a model that was
        fitted on a CAN log. So it is read with as many of the stored settings as fit it.

        Args:
            path: The file.
            check: Raises an InputError if a table lacks the channels that are needed.
            given: Arguments of `read`. They replace the stored ones, and `missing_values` adds to them.
        """
        given = {name: value for name, value in given.items() if value not in (None, (), [])}
        given["missing_values"] = (*self.missing_values, *as_tuple(given.get("missing_values", ())))
        effective = replace(self, time=given.get("time", self.time))
        with TemporaryDirectory() as folder:
            layout = dict(self.layout)
            if self.dbc is not None:
                layout["dbc"] = Path(folder, Path(self.dbc_name).name or "model.dbc")
                write_atomically(layout["dbc"], self.dbc.encode())
            layout = {name: value for name, value in layout.items() if name not in given}
            data = effective._read_with_first_fitting_layout(Path(path), layout, given, check)
        return effective.aligned(data)

    def is_log(self, data: Dataset) -> bool:
        """Are the rows samples in time? Points without a clock, and steady points, have no lag to undo."""
        return has_clock(data, self._clock_name(data)) and SAMPLES.name not in data.names

    def aligned(self, data: Dataset) -> Dataset:
        """A log with its lagging channels moved earlier. One that has already been moved stays."""
        delays = {data.channel(name).name: delay for name, delay in self.delays.items() if name in data}
        delays = {name: delay for name, delay in delays.items() if name not in data.advanced}
        if not delays or not self.is_log(data):
            return data
        with located("the model's delay"):
            clock = time_channel(data, self._clock_name(data)).name
            if self.time_unit and not data.unit(clock):
                data = data.with_column(Channel(clock, self.time_unit), data[clock])
            return advance(data, delays, clock)

    def _clock_name(self, data: Dataset) -> str | None:
        if self.time and self.time in data:
            return self.time
        return None

    def _read_with_first_fitting_layout(
        self, path: Path, layout: dict[str, Any], given: dict[str, Any], check: Callable[[Dataset], object]
    ) -> Dataset:
        reading_errors = []
        channel_errors = []
        for settings in _layouts_to_try(path, layout, given):
            try:
                data = self._read_resampled(path, settings | given)
            except InputError as error:
                reading_errors.append(error)
                continue
            try:
                check(data)
            except InputError as error:
                channel_errors.append((len(data.names), error))
                continue
            return data
        if channel_errors:  # the reading with the most columns is the one that understood the file
            _, best_error = max(channel_errors, key=lambda entry: entry[0])
            raise best_error
        causes = [error for error in reading_errors if not isinstance(error, WrongFormatError)]
        if causes:
            raise causes[0]
        raise reading_errors[-1]

    def _read_resampled(self, path: Path, settings: dict[str, Any]) -> Dataset:
        if self.step or self.time:
            # The reader resamples a recording without first building a row for every instant in it.
            with suppress(InputError):
                timed: dict[str, Any] = {"step": self.step, "time": self.time} | settings
                data = read(path, **timed)
                if SAMPLES.name not in data.names:
                    return data
        data = read(path, **settings)
        if self.step and "step" not in settings and self.is_log(data):
            return resample(data, self.step, self._clock_name(data))
        return data


def _layouts_to_try(path: Path, layout: dict[str, Any], given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """All of the stored settings first, then ever fewer of them."""
    if layout.get("decimal") == "," and "delimiter" not in given and not is_workbook(path):
        # Where commas part the cells, 1.500 is not 1500, whatever the study's files were like.
        yield {"delimiter": ","}
    for count in range(len(layout), -1, -1):
        for names in combinations(layout, count):
            yield {name: layout[name] for name in names}


def with_preprocessing(stored: dict[str, Any]) -> dict[str, Any]:
    """The fields of a stored model. Older files hold `missing_values` and `sheet` in the model itself."""
    if "preprocessing" in stored:
        return stored
    fields = dict(stored)
    missing_values = fields.pop("missing_values", ())
    sheet = fields.pop("sheet", None)
    layout = {"sheet": sheet} if sheet else {}
    return fields | {"preprocessing": Preprocessing(layout=layout, missing_values=missing_values)}
