"""A saved model's predictions for the rows of a raw file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import refuse_overwriting
from kennfeld.formats.table_files import write_table
from kennfeld.formats.tables import read
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model, load

INSIDE = "inside"


def predict_file(model_file: Path, file: Path, out: Path, **options: Any) -> tuple[Dataset, list[str]]:
    """Write `<output>`, `<output>_std` and `inside`. Returns them, and what the plain file cannot say.

    `options` go to `read`.
    """
    refuse_overwriting([out], [model_file, file])
    model = load(model_file)
    data = _read_as_fitted(model, file, options)
    if isinstance(model, DynamicModel):
        table = Dataset({Channel(c.name): column for c, column in model.free_run(data).items()})
        channels, causes = model.output_channels, model.causes([t.started() for t in model.trips(data)])
    else:
        table, causes = _row_by_row(model, data), []
        channels = tuple(response.channel for response in model.responses)
    if out.exists() and not _holds_predictions(out):
        raise InputError(f"{out} holds something other than predictions; delete it, or choose another --out")
    write_table(out, table)
    units = ", ".join(channel.header for channel in channels if channel.unit)
    return table, [f"Units: {units}"] * bool(units) + causes


def _row_by_row(model: Model, raw: Dataset) -> Dataset:
    data = model.as_data(model.input_matrix(raw))
    values, spreads = model.predict(data), model.predict_std(data)
    columns = [
        (name + ending, table[name])
        for name in model.outputs
        for ending, table in (("", values), ("_std", spreads))
    ]
    names = [name for name, _ in columns] + [INSIDE]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f'two columns would be named "{twice[0]}"; rename that response in [channels]')
    return Dataset({Channel(name): column for name, column in [*columns, (INSIDE, model.inside(data))]})


def _holds_predictions(path: Path) -> bool:
    with suppress(InputError):
        *values, last = read(path).names
        values = values[1:] if len(values) % 2 and values[0] == "time" else values
        return last == INSIDE and [f"{name}_std" for name in values[::2]] == values[1::2]
    return False


def _read_as_fitted(model: Model | DynamicModel, file: Path, options: dict[str, Any]) -> Dataset:
    """With the study's marks for missing values, and from the study's worksheet if the file has it."""
    options = options | {"missing_values": (*model.missing_values, *options.get("missing_values", ()))}
    if model.sheet and not options.get("sheet"):
        with suppress(InputError):
            there: dict[str, Any] = options | {"sheet": model.sheet}
            return read(file, **there)
    return read(file, **options)
