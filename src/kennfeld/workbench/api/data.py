"""The study's rows and logs: what they hold, their columns, and the entries that exclude some of them.

The page fetches whole columns as it needs them, and then sorts, selects and draws without the server.
Every request for a column names the `digest` of the rows that the page has, so it never mixes two states.
"""

from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import time_channel
from kennfeld.formats.prepare.exclusions import Exclusion
from kennfeld.formats.writing import table_bytes
from kennfeld.study.rows import Log, StudyRows
from kennfeld.workbench.api.binary import BinaryResponse
from kennfeld.workbench.api.context import NamedStudy
from kennfeld.workbench.documents import ConflictError
from kennfeld.workbench.stray_cells import looks_numeric, stray_words
from kennfeld.workbench.wording import for_page

MAX_STRAY_WORDS = 5
MAX_EXCLUDED_ROWS = 2000  # at a time, since each is a number in the study file

router = APIRouter(prefix="/data")


class StrayWordOut(BaseModel):
    """A text among numbers: where it first stands, and in how many cells."""

    text: str
    file: str
    row: int
    count: int


class ColumnOut(BaseModel):
    """A column.

    Attributes:
        words: In a column that mostly holds numbers, the first texts that keep it from being read as such.
        fault: Or what else does.
    """

    name: str
    unit: str
    is_numeric: bool
    minimum: float | None
    maximum: float | None
    missing: int
    words: list[StrayWordOut]
    fault: str


class QuantityOut(BaseModel):
    name: str
    unit: str


class LogOut(BaseModel):
    """A file with a clock.

    Attributes:
        path: As much of it as tells the file from the others.
        last_row: The highest number that one of its rows has among the study's rows.
        channels: Those that hold numbers, without the clock.
    """

    path: str
    last_row: int
    channels: list[QuantityOut]


class StepOut(BaseModel):
    """A step from the files to the rows, and how many rows it had this effect on."""

    action: str
    effect: str
    rows: int


class DataOut(BaseModel):
    """The rows that the study uses.

    Attributes:
        section: Where the study names their files; null if the study makes the rows itself.
        is_prepared: False if a filter has a mistake. The rows are then as they were read.
        features: What `[sweeps]` takes from each sweep.
    """

    digest: str
    source: str
    count: int
    section: Literal["data", "logs"] | None
    are_steady_points: bool
    is_prepared: bool
    channels: list[ColumnOut]
    features: list[QuantityOut]
    logs: list[LogOut]
    steps: list[StepOut]
    notes: list[str]


class StretchIn(BaseModel):
    """Seconds on the clock of the log at this position."""

    log: NonNegativeInt
    start: FiniteFloat
    end: FiniteFloat


class SelectionIn(BaseModel):
    """A stretch of a log or, without one, the rows of these numbers."""

    rows: list[int] = Field(default_factory=list)
    stretch: StretchIn | None = None
    reason: str = ""


class ExclusionOut(BaseModel):
    """An entry of `exclude`, with only the keys that it needs."""

    file: str | None = None
    rows: list[int] | None = None
    seconds: list[float] | None = None
    reason: str | None = None


def rows_as_seen(study: NamedStudy, digest: str) -> StudyRows:
    """The study's rows, if they are still those that the page has."""
    rows = study.preview.rows
    if rows is None or rows.digest != digest:
        raise ConflictError("the data have changed since the page read them", remedy="try again")
    return rows


SeenRows = Annotated[StudyRows, Depends(rows_as_seen)]


@router.get("")
def describe_data(study: NamedStudy) -> DataOut | None:
    """Null if the study has no rows yet, or its files cannot be read."""
    preview = study.preview
    rows = preview.rows
    if rows is None:
        return None
    features = preview.sweeps.features if preview.sweeps else {}
    return DataOut(
        digest=rows.digest,
        source=rows.data.source,
        count=len(rows.data),
        section=rows.section,
        are_steady_points=rows.are_steady_points,
        is_prepared=rows.is_prepared,
        channels=[_channel_out(rows.data, channel) for channel, _ in rows.data.items()],
        features=[QuantityOut(name=channel.name, unit=channel.unit) for channel in features],
        logs=[_log_out(log, rows) for log in rows.logs],
        steps=[StepOut(action=step.action, effect=step.effect, rows=step.rows) for step in rows.steps],
        notes=[for_page(note) for note in rows.notes],
    )


@router.get("/numbers", response_class=BinaryResponse)
def column_of_numbers(rows: SeenRows, name: str, log: NonNegativeInt | None = None) -> BinaryResponse:
    """A channel of the study's rows, or of a whole log, as little-endian doubles."""
    data = rows.data if log is None else _log_at(rows, log).data
    return _doubles(data.numbers(name))


@router.get("/texts")
def column_of_texts(rows: SeenRows, name: str) -> list[str]:
    """A channel of the study's rows that holds text."""
    return [str(cell) for cell in rows.data[name].tolist()]


@router.get("/rows", response_class=BinaryResponse)
def row_numbers(rows: SeenRows, log: NonNegativeInt | None = None) -> BinaryResponse:
    """The numbers of the study's rows. For a log, the number that each of its rows has there, or 0."""
    return _doubles(rows.data.rows if log is None else _log_at(rows, log).used_as)


@router.get("/seconds", response_class=BinaryResponse)
def log_seconds(rows: SeenRows, log: NonNegativeInt) -> BinaryResponse:
    """The time of each row of a log."""
    return _doubles(_log_at(rows, log).seconds)


@router.post("/exclusions", response_model_exclude_none=True)
def exclusions_of(rows: SeenRows, selection: SelectionIn) -> list[ExclusionOut]:
    """The entries that would leave the selection out. The page adds them as it makes any other change."""
    stretch = selection.stretch
    if stretch:
        log = _log_at(rows, stretch.log)
        return [_exclusion_out(rows.exclusion_of_stretch(log, stretch.start, stretch.end, selection.reason))]
    if len(selection.rows) > MAX_EXCLUDED_ROWS:
        raise InputError(
            f"{len(selection.rows):,} rows are too many to list one by one",
            remedy="leave them out by a condition under Filters, or as a stretch of the log",
        )
    return [_exclusion_out(entry) for entry in rows.exclusions_of_rows(selection.rows, selection.reason)]


@router.get("/table", response_class=BinaryResponse)
def download_rows(rows: SeenRows, ending: Literal["csv", "xlsx"]) -> BinaryResponse:
    """The rows that the study uses, such as its steady points, as a file."""
    return BinaryResponse(table_bytes(f"rows.{ending}", rows.data))


def _doubles(values: np.ndarray) -> BinaryResponse:
    return BinaryResponse(values.astype("<f8").tobytes())


def _log_at(rows: StudyRows, position: int) -> Log:
    if position >= len(rows.logs):
        raise InputError(f"the study has no log number {position + 1}")
    return rows.logs[position]


def _channel_out(data: Dataset, channel: Channel) -> ColumnOut:
    name = channel.name
    column = data[name]
    is_numeric = data.is_numeric(name)
    is_missing = np.isnan(column) if is_numeric else column == ""
    has_range = is_numeric and not is_missing.all()
    words = []
    fault = ""
    if looks_numeric(data, name):
        words = [
            StrayWordOut(text=word.text, file=word.first.file, row=word.first.row, count=word.count)
            for word in stray_words(data, name, MAX_STRAY_WORDS)
        ]
        if not words:
            fault = for_page(data.faults[name])
    return ColumnOut(
        name=name,
        unit=channel.unit,
        is_numeric=is_numeric,
        minimum=float(np.nanmin(column)) if has_range else None,
        maximum=float(np.nanmax(column)) if has_range else None,
        missing=int(is_missing.sum()),
        words=words,
        fault=fault,
    )


def _log_out(log: Log, rows: StudyRows) -> LogOut:
    data = log.data
    clock = time_channel(data, rows.source.time if rows.source else None)
    channels = [
        QuantityOut(name=channel.name, unit=channel.unit)
        for channel, _ in data.items()
        if data.is_numeric(channel.name) and channel.name != clock.name
    ]
    return LogOut(
        path=rows.name_of(log.file) or data.source, last_row=int(log.used_as.max()), channels=channels
    )


def _exclusion_out(entry: Exclusion) -> ExclusionOut:
    return ExclusionOut(**entry.model_dump(exclude_defaults=True))
