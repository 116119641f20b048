"""The cheapest arithmetic in which a function still agrees with Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.errors import InputError
from kennfeld.export.functions import Function
from kennfeld.export.trace.graph import Graph
from kennfeld.export.trace.tracer import trace

Precision = Literal["float", "double"]
TOLERANCES = {"float": 1e-4, "double": 1e-9}  # of each output's range
TYPES = {"float": np.float32, "double": np.float64}
_HEADROOM = 5  # a compiler adds in another order, and users have other inputs


@dataclass(frozen=True, eq=False)
class Program:
    """A function with the types of its interface, its arithmetic and its stored constants.

    Attributes:
        probes: The rows that it was checked on, as the interface holds them.
        expected: What Python gives there: the outputs, then the status.
        ranges: Of the outputs there.
        error: The largest deviation from that, as a share of the output's range.
    """

    function: Function
    graph: Graph
    start: Graph | None
    interface: Precision
    arithmetic: Precision
    constants: Precision
    probes: Floats
    expected: Floats
    ranges: Floats
    error: float

    @property
    def tolerance(self) -> float:
        """What compiled code must keep, as a share of each output's range."""
        return TOLERANCES[self.interface]

    @cached_property
    def note(self) -> str:
        """Why it computes in double behind a float interface."""
        if self.interface == self.arithmetic:
            return ""
        cause = (
            "lose small changes of its state"
            if _accumulates(self.function, self.graph)
            else "lose too many digits"
        )
        return f"It computes in double inside, because float would {cause}."


def prepare(function: Function, interface: Precision) -> Program:
    """Trace the function, and run the graph in each arithmetic until one agrees with the function itself."""
    probes = function.probes.astype(TYPES[interface]).astype(float)
    shapes = [np.shape(array) for array in function.start(function.probe_start)] if function.start else []
    start = trace(function.start, [function.probe_start.shape]) if function.start else None
    expected = _run(function, lambda arrays: function.flagged(*arrays), probes, shapes, np.float64)
    # What the interface rounds off the inputs counts as error too.
    exact = (
        _run(function, lambda arrays: function.flagged(*arrays), function.probes, shapes, np.float64)
        if interface == "float"
        else expected
    )
    with np.errstate(all="ignore"):
        values = np.where(np.isfinite(expected[:, :-1]), expected[:, :-1], np.nan)
        sizes, ranges = np.fmax.reduce(abs(values)), np.fmax.reduce(values) - np.fmin.reduce(values)
        ranges = np.where(ranges > 0, ranges, np.where(sizes > 0, sizes, 1))
    graphs: dict[bool, Graph] = {}
    choices: list[tuple[Precision, Precision]] = [
        ("float", "float"),
        ("double", "float"),
        ("double", "double"),
    ]
    for arithmetic, constants in choices[2 * (interface == "double") :]:
        if (quick := constants == "float") not in graphs:
            graphs[quick] = trace(
                function.flagged, [*shapes, probes.shape[1:]], states=len(shapes), quick=quick
            )
        if arithmetic == "float" and _accumulates(function, graphs[quick]):
            continue
        graph = graphs[quick]
        found = _run(
            function,
            _evaluator(graph, constants),
            probes,
            [(int(np.prod(s)),) for s in shapes],
            TYPES[arithmetic],
        )
        with np.errstate(all="ignore"):
            gaps = (
                abs((found := found.astype(TYPES[interface])) - [expected, exact]).max(axis=0)
                / np.r_[ranges, 1]
            )
        errors = np.where(
            ((found == expected) & (found == exact)) | (np.isnan(found) & np.isnan(expected)),
            0,
            np.nan_to_num(gaps, nan=np.inf),
        ).max(axis=0)
        allowed = TOLERANCES[interface] / (1 if constants == "double" else _HEADROOM)
        if errors.max() <= allowed:
            return Program(
                function,
                graph,
                start,
                interface,
                arithmetic,
                constants,
                probes,
                expected,
                ranges,
                float(errors.max()),
            )
    name = function.outputs[errors[:-1].argmax()].name
    remedy = (
        'export with precision "double"'
        if interface == "float"
        else "its weights cancel, so fit it again, or with fewer terms"
    )
    raise InputError(
        f'in {interface}, "{name}" would differ from Python by {errors.max():.1e} of its range, more '
        f"than {allowed:.0e}; {remedy}"
    )


def _accumulates(function: Function, graph: Graph) -> bool:
    states = range(function.has_doubt, len(graph.inputs) - 1)
    return any(
        at not in graph.delays and graph.accumulates(graph.inputs[at], graph.outputs[at]) for at in states
    )


def _evaluator(graph: Graph, constants: Precision) -> Callable[[Sequence[Array]], Sequence[Array]]:
    return lambda arrays: graph.evaluate(arrays, arrays[0].__array_namespace__(), TYPES[constants])


def _run(
    function: Function,
    step: Callable[[Sequence[Array]], Sequence[Array]],
    rows: Floats,
    shapes: Sequence[tuple[int, ...]],
    kind: Any,
) -> Floats:
    """The outputs and the status at each row."""
    if function.start is None:
        with np.errstate(all="ignore"):
            return np.array([np.append(*step([row])) for row in rows.astype(kind)], dtype=float)
    import jax
    import jax.numpy as jnp

    def scanned(state: Any, row: Array) -> tuple[Any, Array]:
        *following, outputs, status = step([*state, row])
        return following, jnp.append(outputs, status)

    first = [
        np.reshape(array, shape).astype(kind)
        for array, shape in zip(function.start(function.probe_start), shapes, strict=True)
    ]
    with jax.enable_x64(True):
        return np.asarray(jax.lax.scan(scanned, first, rows.astype(kind))[1], dtype=float)
