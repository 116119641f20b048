"""The cheapest arithmetic in which a function still agrees with Python.

Three types are chosen: that of the interface, which the user states; that of the arithmetic; and that of
the stored constants. The traced graph is run on the function's probes with each choice in turn, cheapest
first, and the first that agrees with the function itself is kept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.errors import InputError
from kennfeld.export.functions import calibratable_step, step_with_status
from kennfeld.export.labels import Calibratable
from kennfeld.export.trace.graph import Graph
from kennfeld.export.trace.tracer import trace
from kennfeld.models.dynamic.loops import compiled_loop
from kennfeld.models.protocol import ModelFunction

Precision = Literal["float", "double"]
_Step: TypeAlias = Callable[..., Sequence[Array]]  # as `step_with_status`

TOLERANCES = {"float": 1e-4, "double": 1e-9}  # of each output's range
TYPES = {"float": np.float32, "double": np.float64}

# For each interface, the types of the arithmetic and of the constants.
_CHOICES: dict[Precision, list[tuple[Precision, Precision]]] = {
    "float": [("float", "float"), ("double", "float"), ("double", "double")],
    "double": [("double", "double")],
}
_FLOAT_ONLY_CHOICES: list[tuple[Precision, Precision]] = [("float", "float")]
_FLOAT_ONLY_REMEDY = "turn float_only off, so that it may compute in double, or export a simpler model"
# Both are shares of an output's size. With a smaller range than the first, which is a float's last digit,
# it counts as constant. The second keeps the tolerance of a double above its own rounding.
_CONSTANT_RANGE = 1e-7
_MIN_DOUBLE_RANGE = 1e-5
_FLOAT_RESERVE = 5  # a compiler adds in another order, and users have other inputs
_REMEDIES = {
    "float": 'export with precision "double"',
    "double": "its weights cancel, so fit it again, or with fewer terms",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    """A function with the types of its interface, its arithmetic and its stored constants.

    Attributes:
        calibratable: The function in terms of its labels, if the graph was traced from that.
        graph: That of `step_with_status`; or of `calibratable_step`, whose first inputs are the labels.
        start: That of the function's `start`, if it has a state.
        float_only: Must its files, the self-test included, do without double?
        probes: The rows that it was checked on, as the interface holds them.
        expected: What Python gives there: the outputs, then the status.
        ranges: Of the outputs there.
        error: The largest deviation from Python, as a share of the output's range.
    """

    function: ModelFunction
    calibratable: Calibratable | None
    graph: Graph
    start: Graph | None
    interface: Precision
    arithmetic: Precision
    constants: Precision
    float_only: bool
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
        """Why it computes in double behind a float interface; empty if it does not."""
        if self.interface == self.arithmetic:
            return ""
        if _state_accumulates(self.function, self.graph):
            return "It computes in double inside, because float would lose small changes of its state."
        return "It computes in double inside, because float would lose too many digits."


def prepare(
    function: ModelFunction,
    interface: Precision,
    *,
    float_only: bool = False,
    calibratable: Calibratable | None = None,
) -> Program:
    """Trace the function, and run the graph in each arithmetic until one agrees with the function itself."""
    step = partial(step_with_status, function)
    traced_step = partial(calibratable_step, function, calibratable) if calibratable else step
    members = calibratable.arrays if calibratable else []
    state: list[Floats] = []
    start = None
    if function.start:
        state = [np.asarray(array) for array in function.start(function.probe_start)]
        start = trace(function.start, [function.probe_start.shape])
    shapes = [*(array.shape for array in (*members, *state)), function.probes.shape[1:]]

    probes = function.probes.astype(TYPES[interface]).astype(float)
    in_python = _runner(step, state, np.float64)
    expected = in_python(probes)
    references = [expected]
    if interface == "float":  # what the interface rounds off the inputs counts as error too
        references.append(in_python(function.probes))
    ranges = _output_ranges(expected[:, :-1], interface)

    graphs: dict[Precision, Graph] = {}
    choices = _FLOAT_ONLY_CHOICES if float_only else _CHOICES[interface]
    for arithmetic, constants in choices:
        if calibratable and not calibratable.survives(TYPES[constants]):
            if float_only:
                raise InputError(
                    "as floats, two breakpoints would be equal or a number infinite",
                    remedy=_FLOAT_ONLY_REMEDY,
                )
            continue
        if constants not in graphs:
            graphs[constants] = trace(
                traced_step, shapes, states=len(state), rational_tanh=constants == "float"
            )
        graph = graphs[constants]
        if arithmetic == "float" and _state_accumulates(function, graph):
            if float_only:
                raise InputError(
                    "each step adds to the model's state, and in float small changes would be lost",
                    remedy=_FLOAT_ONLY_REMEDY,
                )
            continue
        flat_state = [array.ravel() for array in state]
        found = _runner(partial(_evaluate, graph, constants, members), flat_state, TYPES[arithmetic])(probes)
        errors = _deviations(found, references, ranges, interface)
        allowed = TOLERANCES[interface]
        if constants == "float":
            allowed /= _FLOAT_RESERVE
        if errors.max() <= allowed:
            return Program(
                function=function,
                calibratable=calibratable,
                graph=graph,
                start=start,
                interface=interface,
                arithmetic=arithmetic,
                constants=constants,
                float_only=float_only,
                probes=probes,
                expected=expected,
                ranges=ranges,
                error=float(errors.max()),
            )
    name = function.outputs[errors[:-1].argmax()].name
    raise InputError(
        f'in {interface}, "{name}" would differ from Python by {errors.max():.1e} of its range, more '
        f"than {allowed:.0e}",
        remedy=_FLOAT_ONLY_REMEDY if float_only else _REMEDIES[interface],
    )


def _output_ranges(outputs: Floats, interface: Precision) -> Floats:
    """The range of each column's finite values.

    One that is constant but for rounding has its size instead, or else 1.
    """
    finite = np.where(np.isfinite(outputs), outputs, np.nan)
    with np.errstate(all="ignore"):
        sizes = np.fmax.reduce(abs(finite))
        ranges = np.fmax.reduce(finite) - np.fmin.reduce(finite)
    is_constant = ranges <= _CONSTANT_RANGE * sizes
    if interface == "double":
        ranges = np.maximum(ranges, _MIN_DOUBLE_RANGE * sizes)
    return np.where(sizes > 0, np.where(is_constant, sizes, ranges), 1)


def _deviations(found: Floats, references: Sequence[Floats], ranges: Floats, interface: Precision) -> Floats:
    """The largest deviation from any reference: of each output as a share of its range, then of the status.

    Equal infinities and two NaNs agree. A NaN beside a number is infinitely far from it.
    """
    expected = np.array(references)
    with np.errstate(all="ignore"):
        delivered = found.astype(TYPES[interface])
        gaps = abs(delivered - expected).max(axis=0) / np.append(ranges, 1)
    agrees = (delivered == expected).all(axis=0) | (np.isnan(delivered) & np.isnan(expected[0]))
    return np.asarray(np.where(agrees, 0, np.nan_to_num(gaps, nan=np.inf)).max(axis=0))


def _state_accumulates(function: ModelFunction, graph: Graph) -> bool:
    """Does each step add to a part of the state that the outputs rest on?"""
    if function.start is None:
        return False
    states = set(range(len(graph.inputs) - 1)) - set(graph.delay_lines)
    if function.flags_its_state:
        states.discard(0)
    return any(graph.accumulates(graph.inputs[position], graph.outputs[position]) for position in states)


def _evaluate(
    graph: Graph, constants: Precision, members: Sequence[Floats], *arrays: Array
) -> Sequence[Array]:
    labels = [member.astype(TYPES[constants]).astype(arrays[0].dtype) for member in members]
    return graph.evaluate([*labels, *arrays], arrays[0].__array_namespace__(), TYPES[constants])


def _runner(step: _Step, state: Sequence[Floats], dtype: Any) -> Callable[[Floats], Floats]:
    """A function from rows to the outputs and the status at each, computed in this type."""

    def row_by_row(rows: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.array([np.append(*step(row)) for row in rows.astype(dtype)], dtype=float)

    if not state:
        return row_by_row

    import jax
    import jax.numpy as jnp

    def advance(state: list[Array], row: Array) -> tuple[list[Array], Array]:
        *next_state, outputs, status = step(*state, row)
        return next_state, jnp.append(outputs, status)

    scan = compiled_loop(partial(jax.lax.scan, advance))

    def through_time(rows: Floats) -> Floats:
        with jax.enable_x64(True):
            _, results = scan([array.astype(dtype) for array in state], rows.astype(dtype))
            return np.asarray(results, dtype=float)

    return through_time
