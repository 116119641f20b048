"""`model.h`, `model.c`, their self-test and, if they hold labels, `model.a2l`."""

import math
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.version import __version__
from kennfeld.export.c.calibration import lay_out
from kennfeld.export.c.statements import FunctionBody
from kennfeld.export.c.text import BYTES, ConstantTables, comment, identifiers, literal
from kennfeld.export.precision import Precision, Program

MAX_STATIC_VECTORS = 50
MAX_DYNAMIC_VECTORS = 300

_INT_BYTES = 4


@dataclass(frozen=True)
class CCode:
    """The files by name. The sizes leave out the machine code, which only the target's compiler knows."""

    files: dict[str, str]
    constant_bytes: int
    stack_bytes: int
    state_bytes: int
    label_bytes: int
    labels: tuple[str, ...]


def c_code(program: Program, name: str) -> CCode:
    """The C for a program. `name` is that of the files, and the prefix of all that they declare."""
    graph = program.graph
    struct = lay_out(program.calibratable, program.constants) if program.calibratable else None
    members = [f"{name}_calibration.{member.name}" for member in struct.members] if struct else []
    states = graph.inputs[len(members) : -1]
    state_arrays = [f"state->s{position}" for position in range(len(states))]
    tables = ConstantTables(program.constants)
    step = _step_body(program, name, tables, members, state_arrays)
    start = _start_body(program, tables, state_arrays)
    helpers = set(step.helpers)
    if start:
        helpers |= start.helpers

    real_bytes = BYTES[program.arithmetic]
    # The stack also holds a copy of the inputs, and the status.
    stack_bytes = real_bytes * (step.elements + len(program.function.inputs) + 1)
    state_bytes = real_bytes * sum(node.size for node in states) + _INT_BYTES * len(graph.delay_lines)
    label_bytes = struct.bytes if struct else 0
    constant_bytes = tables.bytes + label_bytes
    context = {
        "struct": struct,
        "constant_bytes": constant_bytes,
        "stack_bytes": stack_bytes,
        "state_bytes": state_bytes,
        "step": step,
        "start": start,
        "tables": tables.definitions,
        "helpers": helpers,
        "states": [(node.size, position in graph.delay_lines) for position, node in enumerate(states)],
        "vectors": _test_vectors(program).tolist(),
        "tolerances": (program.tolerance * program.ranges).tolist(),
    }
    templates = {f"{name}.h": "model.h", f"{name}.c": "model.c", f"{name}_test.c": "model_test.c"}
    if struct:
        templates[f"{name}.a2l"] = "model.a2l"
    return CCode(
        files={file: render(template, program, name, context) for file, template in templates.items()},
        constant_bytes=constant_bytes,
        stack_bytes=stack_bytes,
        state_bytes=state_bytes,
        label_bytes=label_bytes,
        labels=tuple(entry.name for entry in struct.objects) if struct else (),
    )


def render(template: str, program: Program, name: str, context: dict[str, Any]) -> str:
    """A template of C, A2L or XML, filled in for this program."""
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=template.endswith(".xml"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"comment": comment, "literal": literal, "identifiers": identifiers}
    text = (files("kennfeld.export") / "templates" / f"{template}.jinja").read_text("utf-8")
    precisions = (program.interface, program.arithmetic, program.constants)
    shared = {
        "program": program,
        "f": program.function,
        "name": name,
        "NAME": name.upper(),
        "io": type_name(name, program.interface),
        "real": type_name(name, program.arithmetic),
        "stored": type_name(name, program.constants),
        "types": {type_name(name, precision): precision for precision in precisions},
        "version": __version__,
    }
    return environment.from_string(text).render(shared | context)


def type_name(name: str, precision: Precision) -> str:
    """A name that states the width. It has the prefix, since `float32_t` is often taken on an ECU."""
    return f"{name}_float{8 * BYTES[precision]}"


def _step_body(
    program: Program, name: str, tables: ConstantTables, members: list[str], state_arrays: list[str]
) -> FunctionBody:
    """That of `_step` or `_predict`. The graph's outputs are the next state, the outputs and the status."""
    rings = {line: f"state->oldest{line}" for line in program.graph.delay_lines}
    body = FunctionBody(
        program.graph,
        real=program.arithmetic,
        tables=tables,
        sources=[*members, *state_arrays, "x"],
        rings=rings,
    )
    body.store(len(state_arrays), "outputs[{}]", cast=f"({type_name(name, program.interface)})")
    body.store(len(state_arrays) + 1, "status[{}]")
    for position, array in enumerate(state_arrays):
        if position in rings:
            body.push(position)
        else:
            body.store(position, f"{array}[{{}}]")
    return body


def _start_body(program: Program, tables: ConstantTables, state_arrays: list[str]) -> FunctionBody | None:
    """That of `_init`, if the function has a state."""
    if program.start is None:
        return None
    body = FunctionBody(program.start, real=program.arithmetic, tables=tables, sources=["x"], rings={})
    for position, array in enumerate(state_arrays):
        body.store(position, f"{array}[{{}}]")
    return body


def _test_vectors(program: Program) -> Floats:
    """Rows of inputs, outputs and status. With a state, none can be skipped."""
    rows = np.hstack([program.probes, program.expected])
    if program.start:
        return rows[:MAX_DYNAMIC_VECTORS]
    return rows[:: math.ceil(len(rows) / MAX_STATIC_VECTORS)]
