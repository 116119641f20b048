"""A saved model's predictions for the rows of a raw file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import refuse_overwriting
from kennfeld.core.generated import refuse_foreign, write_generated
from kennfeld.formats.reading import read
from kennfeld.formats.writing import table_bytes
from kennfeld.model_files import load
from kennfeld.models import protocol

INSIDE = protocol.INSIDE.name


def predict_file(model_file: Path, file: Path, out: Path, **options: Any) -> tuple[Dataset, list[str]]:
    """Write `<output>`, `<output>_std` and `inside`. Returns them, and what the plain file cannot say.

    `options` are arguments of `read`, and replace those of the model's study.
    """
    refuse_overwriting([out], [model_file, file])
    model = load(model_file)
    data = model.read(file, **options)
    predictions = model.predictions(data, time=options.get("time"))
    table = Dataset({Channel(channel.name): column for channel, column in predictions.table.items()})
    notes = list(predictions.notes)
    units = ", ".join(channel.header for channel in predictions.outputs if channel.unit)
    if units:
        notes.insert(0, f"The units are {units}")
    complaint = "holds something other than predictions; delete it, or choose another --out"
    refuse_foreign([out], _holds_predictions, complaint)
    for path in write_generated(out.parent, {out.name: table_bytes(out, table)}):
        notes.append(f"The earlier {out.name}, which may have been edited, is now {path}")
    return table, notes


def _holds_predictions(path: Path) -> bool:
    with suppress(InputError):
        names = read(path).names
        return INSIDE in names and any(f"{name}_std" in names for name in names)
    return False
