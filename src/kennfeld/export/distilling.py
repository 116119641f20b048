"""A small model that imitates a large one, for a controller with little ROM.

The small model is fitted to the large one's predictions in the measured region. Its size is first
estimated from the count of its numbers. If its C then takes more ROM than allowed, a smaller one is fitted.
"""

import logging
import warnings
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
from kennfeld.export.c.text import BYTES
from kennfeld.export.fitted_labels import calibratable_model
from kennfeld.export.precision import Precision, prepare
from kennfeld.models import MLP, DataWarning, Model, Table, Tables
from kennfeld.models.protocol import Ability, FittedModel
from kennfeld.models.static import between_rows

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
MAX_UNITS = 32
MIN_UNITS_OF_TWO_LAYERS = 8
MAX_BREAKPOINTS = 24
MAX_NUMBERS_OF_AN_OUTPUT = 1000
MIN_NUMBERS_OF_A_MAP = 8
MAX_MEASURED_ROWS = 1000

_RANDOM_ROWS = 4000
_CHECKED_ROWS = 2000
_SHRINK = 0.97  # so that the next attempt is not just beyond the budget again


class Distil(Settings):
    """What to shrink a static model into.

    Attributes:
        into: One network for all outputs; or for each output a map, or a sum of maps over pairs of inputs.
        rom_bytes: The most that the constants of its C may take.
        seed: The seed of the points at which it imitates the model, and of a network's first weights.

    Example:
        >>> Distil(into="tables").rom_bytes
        4096
    """

    into: Literal["mlp", "tables"] = "mlp"
    rom_bytes: int = Field(default=4096, ge=64)
    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class AddedError:
    """The small model against the large one, at new points in the measured region, in the output's unit.

    Attributes:
        rmse: The root mean square of their difference.
        worst: Its largest size.
        own_rmse: The large model's own leave-one-out error, for comparison.
    """

    rmse: float
    worst: float
    own_rmse: float


@dataclass(frozen=True, eq=False)
class Distilled:
    """The small model. Its sigma says only how well it imitates, and nothing about the engine.

    `distil` returns it, and has an example.

    Attributes:
        model: An ordinary model, with the large one's inputs and outputs.
        errors: What the imitation adds to the error of each output.
    """

    model: Model
    errors: dict[str, AddedError]


def distil(
    model: Model, settings: Distil, *, precision: Precision = "float", progress: Progress = silent
) -> Distilled:
    """Fit the largest small model within the budget to the model's predictions.

    Args:
        model: A static model.
        settings: The kind of the small model, and its budget in bytes.
        precision: That of the C whose constants must fit into the budget.
        progress: Called with the task, the steps done and their number.

    Returns:
        The small model, and how far it is from the large one in each output's unit.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"fuel [mg]": range(10, 20), "torque [Nm]": range(50, 100, 5)}
        >>> model = Polynomial(degree=1).fit(data, inputs=["fuel"], outputs=["torque"])
        >>> small = distil(model, Distil(into="tables", rom_bytes=128))
        >>> small.errors["torque"].worst < 0.1
        True
    """
    if not isinstance(model, FittedModel) or Ability.ROW_BY_ROW not in model.abilities:
        raise InputError("only a static model can be distilled", remedy="export this as it is")
    data = _training_data(model, settings.seed + 1)
    fit = _fit_network if settings.into == "mlp" else _fit_tables
    # The inputs' ranges and the scaling of the channels take some of the numbers.
    numbers = settings.rom_bytes // BYTES[precision] - 4 * len(model.inputs) - 2 * len(model.outputs)
    for _ in range(MAX_ATTEMPTS):
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            small = fit(model, data, numbers, settings.seed, progress)
        program = prepare(small.functions()[0], precision, calibratable=calibratable_model(small))
        size = c_code(program, "model").constant_bytes
        logger.info("The distilled model takes %d of %d bytes", size, settings.rom_bytes)
        if size <= settings.rom_bytes:
            return Distilled(model=small, errors=_added_errors(small, model, settings.seed + 2))
        numbers = int(_SHRINK * numbers * settings.rom_bytes / size)
    raise _too_small()


def _training_data(model: Model, seed: int) -> Dataset:
    """The predictions at the ends of each input's range, at measured rows, and between those."""
    points = model.boundary.points
    extremes = points[np.concatenate([points.argmin(axis=0), points.argmax(axis=0)])]
    measured = points[:: 1 + len(points) // MAX_MEASURED_ROWS]
    inputs = model.as_data(np.vstack([extremes, measured, between_rows(points, _RANDOM_ROWS, seed)]))
    return Dataset(dict(inputs.items()) | dict(model.predict(inputs).items()))


def _added_errors(small: Model, model: Model, seed: int) -> dict[str, AddedError]:
    unseen = model.as_data(between_rows(model.boundary.points, _CHECKED_ROWS, seed))
    differences = small.predict(unseen).matrix(model.outputs) - model.predict(unseen).matrix(model.outputs)
    errors = {}
    for response, difference in zip(model.responses, differences.T, strict=True):
        errors[response.channel.name] = AddedError(
            rmse=_rms(difference),
            worst=float(abs(difference).max()),
            own_rmse=_rms(response.leave_one_out - response.measured),
        )
    return errors


def _fit_network(model: Model, data: Dataset, numbers: int, seed: int, progress: Progress) -> Model:
    """The widest network of at most so many weights, with two layers if they need not be too narrow."""
    two_layers = [(units, units) for units in range(MAX_UNITS, MIN_UNITS_OF_TWO_LAYERS - 1, -1)]
    one_layer = [(units,) for units in range(MAX_UNITS, 0, -1)]
    for hidden in (*two_layers, *one_layer):
        recipe = MLP(
            hidden=hidden,
            trainer="lm",
            epochs=150,
            seed=seed,
            transform={response.channel.name: response.transform.kind for response in model.responses},
            non_negative=_non_negative_outputs(model),
        )
        if recipe.architecture(len(model.inputs), len(model.outputs)).size <= numbers:
            return recipe.fit(data, inputs=model.inputs, outputs=model.outputs, progress=progress)
    raise _too_small()


def _fit_tables(model: Model, data: Dataset, numbers: int, seed: int, progress: Progress) -> Model:
    """For each output a sum of maps over all pairs of inputs or, if those do not fit, of curves."""
    varied = [name for name in model.inputs if np.ptp(data[name])]
    budget = min(numbers // len(model.outputs), MAX_NUMBERS_OF_AN_OUTPUT)
    axes = list(combinations(varied, min(len(varied), 2)))
    if MIN_NUMBERS_OF_A_MAP * len(axes) > budget:
        axes = [(name,) for name in varied]
    breakpoints = _affordable_breakpoints(len(axes), len(axes[0]), budget)

    lookups = []
    tables = {}
    for position, names in enumerate(axes):
        lookups.append(f"T{position}({', '.join(as_operand(name) for name in names)})")
        # The first table carries the level, and the others start as corrections of it.
        tables[f"T{position}"] = Table(x=breakpoints, start=0 if position else None)

    parts = []
    for output in model.outputs:
        non_negative = tuple(name for name in _non_negative_outputs(model) if name == output)
        recipe = Tables(formula=" + ".join(lookups), tables=tables, non_negative=non_negative)
        parts.append(recipe.fit(data, inputs=model.inputs, outputs=[output], progress=progress))
    return replace(parts[0], responses=tuple(part.responses[0] for part in parts))


def _affordable_breakpoints(tables: int, dimensions: int, numbers: int) -> int:
    """The most breakpoints on each axis. A table stores its cells, and two numbers for each breakpoint."""
    for count in range(MAX_BREAKPOINTS, 1, -1):
        if tables * (count**dimensions + 2 * count * dimensions) <= numbers:
            return count
    raise _too_small()


def _non_negative_outputs(model: Model) -> tuple[str, ...]:
    return tuple(response.channel.name for response in model.responses if response.non_negative)


def _too_small() -> InputError:
    return InputError("no model of so many channels fits into that ROM", remedy="raise rom_bytes")


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.nanmean(values**2)))
