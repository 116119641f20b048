"""Functions of tables and parameters as what is exported."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import written
from kennfeld.ecu.strategy import Strategy
from kennfeld.export.labels import Calibratable, Label, labels_of_maps, read_map
from kennfeld.models.protocol import STATIC_PROBES, ModelFunction, State


def function_of_strategy(strategy: Strategy, stepped: Collection[str]) -> ModelFunction:
    """With its tables and parameters as constants. The `stepped` tables are not interpolated."""
    constants: dict[str, Any] = {scalar.label: scalar.value for scalar in strategy.parameters}
    for table in strategy.tables:
        constants[table.label] = partial(read_map, table, table.label in stepped)

    def step(state: State, inputs: Array) -> tuple[State, Array]:
        return state, _outputs(strategy, constants, inputs)

    low = strategy.low
    high = strategy.high
    random_points = np.random.default_rng(0).uniform(low, high, (STATIC_PROBES, len(low)))
    probes = np.vstack([low, high, random_points])
    names = [channel.name for channel in strategy.inputs]
    modes = {names.index(name): values for name, values in strategy.modes.items()}
    for at, values in modes.items():  # every other probe is a mode, so that both statuses are checked
        probes[::2, at] = nearest_mode(probes[::2, at], values)
    has_value = np.isfinite([_outputs(strategy, constants, row) for row in probes]).any(axis=0)
    if not has_value.all():
        raise InputError(
            "it has no finite value within the ranges of the inputs",
            place=strategy.outputs[has_value.argmin()].name,
            remedy="look for a division by zero, or a root or logarithm of a negative number",
        )
    pairs = zip(strategy.outputs, strategy.formulas, strict=True)
    return ModelFunction(
        description="; ".join(f"{output.name} = {written(formula.tree)}" for output, formula in pairs),
        inputs=strategy.inputs,
        outputs=strategy.outputs,
        low=low,
        high=high,
        step=step,
        probes=probes,
        modes=modes,
    )


def calibratable_strategy(strategy: Strategy, stepped: Collection[str]) -> Calibratable | None:
    """The same in terms of its labels, if it has any."""
    labels = labels_of_maps(strategy.tables, strategy.shared_axes, stepped)
    for scalar in strategy.parameters:
        labels += (Label(name=scalar.label, values=np.array([scalar.value]), quantity=scalar.quantity),)
    if not labels:
        return None

    def outputs(readings: Mapping[Label, Any], inputs: Array) -> Array:
        return _outputs(strategy, {label.name: readings[label] for label in labels}, inputs)

    return Calibratable(labels=labels, outputs=outputs)


def nearest_mode(value: Array, modes: Sequence[float]) -> Array:
    """The nearest of these rising values; halfway between two, the lower."""
    xp = value.__array_namespace__()
    nearest = modes[0]
    for lower, upper in pairwise(modes):
        nearest = xp.where(value > (lower + upper) / 2, upper, nearest)
    return nearest


def _outputs(strategy: Strategy, by_label: Mapping[str, Any], inputs: Array) -> Array:
    xp = inputs.__array_namespace__()
    values = {**by_label, **{channel.name: inputs[at : at + 1] for at, channel in enumerate(strategy.inputs)}}
    for name, modes in strategy.modes.items():  # nothing was audited between two modes
        values[name] = nearest_mode(values[name], modes)
    return xp.concat([xp.reshape(formula(values, xp), (1,)) for formula in strategy.formulas])
