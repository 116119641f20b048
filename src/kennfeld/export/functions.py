"""What is exported: a model or maps as a pure function of flat arrays, with its channels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kennfeld.combustion.model import CombustionModel
from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map
from kennfeld.models.dynamic.model import MOST_DOUBT, DynamicModel
from kennfeld.models.model import Model
from kennfeld.models.tables.lookups import look_up

OUT_OF_RANGE, NOT_FINITE = 1, 2
_SLACK = 1e-6  # of each range, and of its size: a float cannot hold its ends exactly
_PROBES, _STEPS, _HELD = 400, 1500, 15

State = tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class Function:
    """`step(state, inputs) -> (state, outputs)`. A static one has no `start`, and an empty state.

    Attributes:
        ending: Of its files' names and its prefix, where a model has several functions.
        low: With `high`, each input's valid range; NaN for one that may be anything, or missing.
        probes: Rows of inputs on which an export is checked; in time order for a dynamic function.
        start: From the `start_channels`' values, such as `probe_start`, to the first state.
        time_step: In seconds; None where a step is an event, such as an engine cycle.
        start_range: The least and the largest valid start values.
        has_doubt: Is the state's first array a `DynamicModel`'s doubt, which counts in the status?
    """

    description: str
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    low: Floats
    high: Floats
    step: Callable[[State, Array], tuple[State, Array]]
    probes: Floats
    ending: str = ""
    start: Callable[[Array], State] | None = None
    start_channels: tuple[Channel, ...] = ()
    probe_start: Floats = field(default_factory=lambda: np.zeros(1))
    time_step: float | None = None
    start_range: Floats | None = None
    has_doubt: bool = False

    def flagged(self, *arrays: Array) -> tuple[Array, ...]:
        """From the state's arrays and the inputs to the next state's arrays, the outputs and the status."""
        *state, inputs = arrays
        xp, ranged = inputs.__array_namespace__(), int(np.isfinite(self.low).sum())
        low, high, checked = self.low[:ranged], self.high[:ranged], inputs[:ranged]
        slack = _SLACK * (high - low + np.maximum(abs(low), abs(high)))
        broken = xp.any(~xp.isfinite(checked))
        outside = xp.any((checked < low - slack) | (checked > high + slack))
        if self.has_doubt:
            broken, outside = broken | ~xp.isfinite(state[0][0]), outside | (state[0][0] > MOST_DOUBT)
        following, outputs = self.step(tuple(state), inputs)
        outputs = outputs if state else xp.where(broken, xp.nan, outputs)
        return (
            *following,
            outputs,
            xp.where(broken, float(NOT_FINITE), xp.where(outside, float(OUT_OF_RANGE), 0.0)),
        )


def functions_of(subject: Any) -> list[Function]:
    """Those of a model, or of maps."""
    if isinstance(subject, CombustionModel):
        return [_static(subject), _adaptive(subject)]
    if isinstance(subject, DynamicModel):
        return [_dynamic(subject)]
    if isinstance(subject, Model):
        return [_static(subject)]
    maps = [subject] if isinstance(subject, Map) else getattr(subject, "maps", subject)
    maps = list(maps.values()) if hasattr(maps, "values") else maps
    if isinstance(maps, Sequence) and maps and all(isinstance(table, Map) for table in maps):
        return [_of_maps(maps)]
    raise InputError(f"there is nothing to export in this {type(subject).__name__}; give a model or maps")


def between_rows(points: Floats, count: int, seed: int = 0) -> Floats:
    """Random points within the hull of the rows: each a mixture of three, mostly near one or two of them."""
    random = np.random.default_rng(seed)
    shares = random.dirichlet(np.full(3, 0.4), count)
    return np.asarray(np.einsum("pk,pki->pi", shares, points[random.integers(len(points), size=(count, 3))]))


def _static(model: Model) -> Function:
    box = model.boundary

    def step(state: State, inputs: Array) -> tuple[State, Array]:
        coded = box.code(inputs[None])
        return state, inputs.__array_namespace__().concat(
            [r.value(r.regressor.mean(coded)) for r in model.responses]
        )

    kinds = "; ".join(dict.fromkeys(response.regressor.describe() for response in model.responses))
    probes = np.vstack(
        [box.points[:: 1 + 2 * len(box.points) // _PROBES], between_rows(box.points, _PROBES // 2)]
    )
    outputs = tuple(response.channel for response in model.responses)
    return Function(kinds, model.input_channels, outputs, box.low, box.high, step, probes)


def _adaptive(model: CombustionModel) -> Function:
    static, missing = _static(model), np.full(len(model.responses), np.nan)

    def step(state: State, inputs: Array) -> tuple[State, Array]:
        following, outputs = model.step(state[0], inputs)
        return (following,), outputs

    feedback = tuple(Channel(f"measured {channel.name}", channel.unit) for channel in static.outputs)
    rows = np.column_stack([model.boundary.points, *(response.measured for response in model.responses)])[
        :_STEPS
    ]
    rows[::7, len(static.inputs) :] = np.nan
    return Function(
        f"{static.description}. Each step predicts, then learns from the measurements that are not NaN",
        (*static.inputs, *feedback), static.outputs, np.r_[static.low, missing], np.r_[static.high, missing],
        step, rows, "_adaptive", lambda given: (given.__array_namespace__().asarray(model.start()),),
    )  # fmt: skip


def _dynamic(model: DynamicModel) -> Function:
    """Its probes are a made-up drive: every input wanders about its mean, and one reading is lost."""
    random, shape = np.random.default_rng(0), (_STEPS // _HELD, len(model.inputs))
    shares = random.uniform(-1, 1, shape).repeat(_HELD, axis=0) ** 3
    probes = model.typical + shares * np.where(
        shares > 0, model.high - model.typical, model.typical - model.low
    )
    probes[_HELD, 0] = np.nan
    return Function(
        f"{model.system.describe()}. A step gives the outputs at the instant at which its inputs were read",
        model.input_channels, model.output_channels, model.low, model.high, model.step, probes,
        "", model.start, model.output_channels, model.usual_start, model.time_step, model.start_range, True,
    )  # fmt: skip


def _of_maps(maps: Sequence[Map]) -> Function:
    """Axes of one name are one input. A dataset's unnamed "x" and "y" belong to their map alone."""
    axes: dict[Channel, list[Floats]] = {}
    columns = []
    for table in maps:
        named = [
            Channel(f"{table.label} {a.name}", a.unit) if a.name in ("x", "y") else a for a in table.axes
        ]
        for axis, points in zip(named, table.breakpoints, strict=True):
            axes.setdefault(axis, []).append(points)
        columns.append([list(axes).index(axis) for axis in named])

    def step(state: State, inputs: Array) -> tuple[State, Array]:
        pairs = zip(maps, columns, strict=True)
        values = [look_up(t.breakpoints, t.values, *(inputs[at : at + 1] for at in own)) for t, own in pairs]
        return state, inputs.__array_namespace__().concat(values)

    low, high = np.array(
        [(np.concatenate(each).min(), np.concatenate(each).max()) for each in axes.values()]
    ).T
    probes = np.vstack([low, high, np.random.default_rng(0).uniform(low, high, (_PROBES, len(low)))])
    outputs = tuple(Channel(table.label, table.quantity.unit) for table in maps)
    return Function(
        "Maps, linear between breakpoints and constant beyond them",
        tuple(axes),
        outputs,
        low,
        high,
        step,
        probes,
    )
