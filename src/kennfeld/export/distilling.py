"""A small model that imitates a large one, for a controller with little ROM."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import as_operand
from kennfeld.core.progress import Progress, silent
from kennfeld.core.settings import Settings
from kennfeld.export.c.files import c_code
from kennfeld.export.functions import between_rows, functions_of
from kennfeld.export.precision import Precision, prepare
from kennfeld.models import MLP, DataWarning, Model, Table, Tables

_ROWS, _CHECKED_ROWS = 4000, 2000
_MOST_UNITS, _MOST_BREAKPOINTS, _MOST_CELLS = 32, 24, 1000
_ATTEMPTS = 4


class Distil(Settings):
    """What to shrink a static model into.

    Attributes:
        into: One network for all outputs; or for each output a map, or a sum of maps over pairs of inputs.
        rom_bytes: The most that the constants of its C may take.
    """

    into: Literal["mlp", "tables"] = "mlp"
    rom_bytes: int = Field(default=4096, ge=64)
    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class AddedError:
    """The small model against the large one, at new points in the measured region, in the output's unit.

    Attributes:
        own_rmse: The large model's own leave-one-out error, for comparison.
    """

    rmse: float
    worst: float
    own_rmse: float


@dataclass(frozen=True, eq=False)
class Distilled:
    """The small model. Its sigma says only how well it imitates, and nothing about the engine."""

    model: Model
    errors: dict[str, AddedError]


def distil(
    model: Model, settings: Distil, *, precision: Precision = "float", progress: Progress = silent
) -> Distilled:
    """Fit the largest small model within the budget to the model's predictions."""
    if not isinstance(model, Model):
        raise InputError("only a static model can be distilled; export this as it is")
    points = model.boundary.points
    ends = np.r_[points.argmin(axis=0), points.argmax(axis=0)]
    x = np.vstack(
        [points[ends], points[:: 1 + len(points) // 1000], between_rows(points, _ROWS, settings.seed + 1)]
    )
    lesson = Dataset(dict(model.as_data(x).items()) | dict(model.predict(model.as_data(x)).items()))
    numbers = (
        settings.rom_bytes // (8 if precision == "double" else 4)
        - 4 * len(model.inputs)
        - 2 * len(model.outputs)
    )
    for _ in range(_ATTEMPTS):
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            small = (_network if settings.into == "mlp" else _tables)(
                model, lesson, numbers, settings.seed, progress
            )
        size = c_code(prepare(functions_of(small)[0], precision), "model").constant_bytes
        if size <= settings.rom_bytes:
            break
        numbers = int(0.97 * numbers * settings.rom_bytes / size)
    else:
        raise _too_small()
    unseen = model.as_data(between_rows(points, _CHECKED_ROWS, settings.seed + 2))
    gaps: Floats = (
        small.predict(unseen).matrix(model.outputs) - model.predict(unseen).matrix(model.outputs)
    ).T
    errors = {
        r.channel.name: AddedError(_rms(gap), float(abs(gap).max()), _rms(r.leave_one_out - r.measured))
        for r, gap in zip(model.responses, gaps, strict=True)
    }
    return Distilled(small, errors)


def _network(model: Model, lesson: Dataset, numbers: int, seed: int, progress: Progress) -> Model:
    def shapes() -> Iterator[tuple[int, ...]]:
        yield from ((units, units) for units in range(_MOST_UNITS, 7, -1))
        yield from ((units,) for units in range(_MOST_UNITS, 0, -1))

    transforms = {response.channel.name: response.transform.kind for response in model.responses}
    floors = tuple(response.channel.name for response in model.responses if response.non_negative)
    for hidden in shapes():
        recipe = MLP(
            hidden=hidden, trainer="lm", epochs=150, seed=seed, transform={**transforms}, non_negative=floors
        )
        if recipe.architecture(len(model.inputs), len(model.outputs)).size <= numbers:
            return recipe.fit(lesson, inputs=model.inputs, outputs=model.outputs, progress=progress)
    raise _too_small()


def _tables(model: Model, lesson: Dataset, numbers: int, seed: int, progress: Progress) -> Model:
    varied = [name for name in model.inputs if np.ptp(lesson[name])]
    groups, each = (
        list(combinations(varied, min(len(varied), 2))),
        min(numbers // len(model.outputs), _MOST_CELLS),
    )
    if 8 * len(groups) > each:
        groups = [(name,) for name in varied]
    fitting = [
        n
        for n in range(2, _MOST_BREAKPOINTS + 1)
        if len(groups) * (n ** len(groups[0]) + 2 * n * len(groups[0])) <= each
    ]
    if not fitting:
        raise _too_small()
    formula = " + ".join(f"T{at}({', '.join(map(as_operand, group))})" for at, group in enumerate(groups))
    tables = {f"T{at}": Table(x=fitting[-1], start=0 if at else None) for at in range(len(groups))}
    parts = []
    for response in model.responses:
        recipe = Tables(
            formula=formula, tables=tables, non_negative=(response.channel.name,) * response.non_negative
        )
        parts.append(
            recipe.fit(lesson, inputs=model.inputs, outputs=[response.channel.name], progress=progress)
        )
    return replace(parts[0], responses=tuple(part.responses[0] for part in parts))


def _too_small() -> InputError:
    return InputError("no model of so many channels fits into that ROM; raise rom_bytes")


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.nanmean(values**2)))
