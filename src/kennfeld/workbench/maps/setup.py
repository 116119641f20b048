"""What the page offers when maps are set up: the model's inputs, a first guess, and the dataset's labels."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.formats.ecu.dataset import EcuDataset, read_calibration
from kennfeld.formats.ecu.parameters import Parameter
from kennfeld.models.dynamic import DynamicModel
from kennfeld.study.starter import starting_breakpoints, starting_calibration
from kennfeld.workbench.open_study import OpenStudy


@dataclass(frozen=True, kw_only=True)
class ModelInput:
    """An input that needs a role.

    Attributes:
        low: With `high`, its measured range; None while there are no data.
        breakpoints: A first guess, should it become an axis; empty while there are no data.
    """

    name: str
    unit: str
    low: float | None
    high: float | None
    breakpoints: list[float]


@dataclass(frozen=True, kw_only=True)
class Label:
    """A map, curve or single value of the dataset.

    Attributes:
        axes: For each axis, the ECU's variable and its unit, as far as the dataset names them.
        breakpoints: Rising, x first.
        problem: Why it cannot be optimised, or "".
    """

    label: str
    kind: Literal["map", "curve", "value"]
    description: str
    unit: str
    axes: list[str]
    breakpoints: list[list[float]]
    problem: str


@dataclass(frozen=True, kw_only=True)
class BaseDataset:
    """The file of the dataset that a study starts from, and how it is read. Each is None if not given."""

    path: Path | None = None
    a2l: Path | None = None
    encoding: str | None = None


def model_channels(study: OpenStudy) -> tuple[list[ModelInput], list[str]]:
    """The model's inputs, and the names of its responses."""
    inputs, outputs = _names(study)
    data = _measured(study)
    described = []
    for name in inputs:
        if data is None or not _has_numbers(data, name):
            described.append(ModelInput(name=name, unit="", low=None, high=None, breakpoints=[]))
            continue
        own = ModelInput(
            name=name,
            unit=data.channel(name).unit,
            low=float(np.nanmin(data[name])),
            high=float(np.nanmax(data[name])),
            breakpoints=starting_breakpoints(data, name),
        )
        described.append(own)
    return described, outputs


def first_calibration(study: OpenStudy) -> dict[str, Any]:
    """A `[calibrate]` section to start from."""
    inputs, outputs = _names(study)
    if len(inputs) < 2 or not outputs:
        raise InputError("maps need a model with a response and at least two inputs", remedy="choose them")
    data = _measured(study)
    if data is None or not all(_has_numbers(data, name) for name in inputs):
        raise InputError("the ranges of the inputs are not known yet", remedy="run the study first")
    # The example of a limit would pass for the user's own, and the maps for audited against it.
    section: dict[str, Any] = starting_calibration(data, inputs, outputs) | {"limits": []}
    dataset = study.preview.study.ecu if study.preview.study else None
    if dataset:
        section["axes"] = list(section["axes"])  # the dataset has the breakpoints
    return section


def base_dataset(study: OpenStudy) -> BaseDataset:
    """The study's dataset, even while the rest of it is unfinished."""
    content = study.document.content()

    def text_of(key_in_calibrate: str, key_in_ecu: str) -> str | None:
        text = _table(content, "calibrate").get(key_in_calibrate) or _table(content, "ecu").get(key_in_ecu)
        return text if isinstance(text, str) else None

    def path_of(name: str | None) -> Path | None:
        return study.root.path(study.path.parent / name) if name else None

    return BaseDataset(
        path=path_of(text_of("base", "dataset")),
        a2l=path_of(text_of("a2l", "a2l")),
        encoding=text_of("encoding", "encoding"),
    )


def base_labels(study: OpenStudy) -> list[Label]:
    """Every label of the study's dataset that a function can use."""
    base = base_dataset(study)
    if base.path is None:
        return []
    dataset = read_calibration(base.path, a2l=base.a2l, encoding=base.encoding)
    labels = [_label(dataset, name, parameter) for name, parameter in dataset.parameters.items()]
    return [label for label in labels if label]


def _label(dataset: EcuDataset, name: str, parameter: Parameter) -> Label | None:
    if parameter.kind != "map" and parameter.kind != "curve" and parameter.kind != "value":
        return None
    problem = "the A2L file forbids changing it" if parameter.is_read_only else parameter.problem
    breakpoints = []
    if parameter.kind != "value":
        try:
            breakpoints = [axis.tolist() for axis in dataset[name].breakpoints]
        except InputError as error:
            problem = str(error)
    return Label(
        label=name,
        kind=parameter.kind,
        description=parameter.quantity.name,
        unit=parameter.quantity.unit,
        axes=[
            Channel(axis.input_quantity or axis.channel.name, axis.channel.unit).header
            for axis in parameter.axes
        ],
        breakpoints=breakpoints,
        problem=problem,
    )


def _names(study: OpenStudy) -> tuple[list[str], list[str]]:
    """The inputs and the outputs. A saved model knows its own."""
    section = _table(study.document.content(), "model")
    if "file" in section:
        model = _model(study)
        return (model.inputs, model.outputs) if model else ([], [])
    return _texts(section, "inputs"), _texts(section, "outputs")


def _table(content: dict[str, Any], key: str) -> dict[str, Any]:
    """Empty if the file has no table there. The page names that mistake elsewhere."""
    value = content.get(key)
    return value if isinstance(value, dict) else {}


def _texts(table: dict[str, Any], key: str) -> list[str]:
    value = table.get(key)
    return [str(item) for item in value] if isinstance(value, list) else []


def _model(study: OpenStudy) -> Any:
    with suppress(InputError):
        return study.last_run.model if study.last_run else None
    return None


def _measured(study: OpenStudy) -> Dataset | None:
    """The study's rows. Without any, the corners of the inputs' ranges in the last run's model."""
    if study.preview.data is not None:
        return study.preview.data
    model = _model(study)
    if model is None:
        return None
    box = model if isinstance(model, DynamicModel) else model.boundary
    corners = np.array([box.low, box.high])
    return Dataset(dict(zip(model.input_channels, corners.T, strict=True)))


def _has_numbers(data: Dataset, name: str) -> bool:
    return name in data and data.is_numeric(name) and bool(np.isfinite(data[name]).any())
