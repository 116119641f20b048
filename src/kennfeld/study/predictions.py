"""A saved model's predictions for the rows of a raw file."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import refuse_overwriting
from kennfeld.core.generated import refuse_foreign, write_generated
from kennfeld.core.timebase import TIME, has_clock, seconds, time_channel
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.formats.prepare.steady import SAMPLES
from kennfeld.formats.reading import read
from kennfeld.formats.writing import table_bytes
from kennfeld.model_files import load
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model

INSIDE = "inside"


def predict_file(model_file: Path, file: Path, out: Path, **options: Any) -> tuple[Dataset, list[str]]:
    """Write `<output>`, `<output>_std` and `inside`. Returns them, and what the plain file cannot say.

    `options` are arguments of `read`, and replace those of the model's study.
    """
    refuse_overwriting([out], [model_file, file])
    model = load(model_file)
    data = model.read(file, **options)
    if isinstance(model, DynamicModel):
        table = Dataset({Channel(channel.name): column for channel, column in model.free_run(data).items()})
        notes = _unit_notes(model.output_channels)
        notes += model.causes([trip.started() for trip in model.trips(data)])
    else:
        table = _row_by_row(model, data)
        notes = _unit_notes([response.channel for response in model.responses])
        notes += _delay_notes(model.preprocessing, data)
        clock = _resampled_clock(model.preprocessing, data, options.get("time"))
        if clock:
            table = Dataset({Channel(TIME.name): seconds(data, clock)} | dict(table.items()))

    complaint = "holds something other than predictions; delete it, or choose another --out"
    refuse_foreign([out], _holds_predictions, complaint)
    for path in write_generated(out.parent, {out.name: table_bytes(out, table)}):
        notes.append(f"The earlier {out.name}, which may have been edited, is now {path}")
    return table, notes


def _row_by_row(model: Model, raw: Dataset) -> Dataset:
    data = model.as_data(model.input_matrix(raw))
    values = model.predict(data)
    deviations = model.predict_std(data)
    columns: list[tuple[str, Any]] = []
    for name in model.outputs:
        columns.append((name, values[name]))
        columns.append((f"{name}_std", deviations[name]))
    columns.append((INSIDE, model.inside(data)))
    names = [name for name, _ in columns]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f'two columns would be named "{name}"; rename that response in [channels]')
    return Dataset({Channel(name): column for name, column in columns})


def _unit_notes(outputs: Sequence[Channel]) -> list[str]:
    headers = [channel.header for channel in outputs if channel.unit]
    if not headers:
        return []
    return [f"Units: {', '.join(headers)}"]


def _holds_predictions(path: Path) -> bool:
    with suppress(InputError):
        names = read(path).names
        return INSIDE in names and any(f"{name}_std" in names for name in names)
    return False


def _delay_notes(preprocessing: Preprocessing, data: Dataset) -> list[str]:
    moved = [name for name in preprocessing.delays if name in data.advanced]
    if moved:
        return [
            f'"{name}" was moved {preprocessing.delays[name]:g} s earlier, as in the study' for name in moved
        ]
    if any(name in data for name in preprocessing.delays):
        return [f"{data.source} is no log, so its rows count as settled and the study's delay is not applied"]
    return []


def _resampled_clock(preprocessing: Preprocessing, data: Dataset, time: str | None) -> str | None:
    """The clock, if the model resampled the file: the rows are then not the file's, and need their times."""
    name = time or preprocessing.time
    if name and name not in data:
        name = None
    if preprocessing.step and has_clock(data, name) and SAMPLES.name not in data.names:
        return time_channel(data, name).name
    return None
