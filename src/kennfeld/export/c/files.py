"""`model.h`, `model.c` and their self-test."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np

from kennfeld.core.version import __version__
from kennfeld.export.c.statements import Body
from kennfeld.export.c.text import Constants, comment, identifiers, literal
from kennfeld.export.precision import Program

_BYTES = {"float": 4, "double": 8}
_STATIC_VECTORS, _DYNAMIC_VECTORS = 50, 300


@dataclass(frozen=True)
class CCode:
    """The files by name. The sizes leave out the machine code, which only the target's compiler knows."""

    files: dict[str, str]
    constant_bytes: int
    stack_bytes: int
    state_bytes: int


def c_code(program: Program, name: str) -> CCode:
    """The C for a program. `name` is that of the files, and the prefix of all that they declare."""
    function, graph, real = program.function, program.graph, program.arithmetic
    constants, count = Constants(program.constants), len(graph.inputs) - 1
    arrays = [f"state->s{at}" for at in range(count)]
    rings = {at: f"state->oldest{at}" for at in graph.delays}
    step = Body(graph, real, constants, [*arrays, "x"], rings)
    step.store(count, "outputs[{}]", f"({program.interface})")
    step.store(count + 1, "status[{}]")
    for at, array in enumerate(arrays):
        if at in rings:
            size, width = graph.inputs[at].size, graph.outputs[at].index.size
            step.store(at, f"{array}[wrap({rings[at]} + {{}}, {size})]")
            step.statements.append(f"{rings[at]} = wrap({rings[at]} + {width}, {size});")
            step.helpers.add("wrap")
        else:
            step.store(at, f"{array}[{{}}]")
    start = Body(program.start, real, constants, ["x"], {}) if program.start else None
    if start:
        for at, array in enumerate(arrays):
            start.store(at, f"{array}[{{}}]")

    sizes = {
        "constant_bytes": constants.bytes,
        "stack_bytes": _BYTES[real] * (step.elements + len(function.inputs) + 1),
        "state_bytes": _BYTES[real] * sum(node.size for node in graph.inputs[:count]) + 4 * len(rings),
    }
    rows = slice(_DYNAMIC_VECTORS) if start else slice(None, None, -(-len(program.probes) // _STATIC_VECTORS))
    context = {
        **sizes,
        "program": program,
        "step": step,
        "start": start,
        "tables": constants.definitions,
        "helpers": step.helpers | (start.helpers if start else set()),
        "states": [(node.size, at in rings) for at, node in enumerate(graph.inputs[:count])],
        "vectors": np.hstack([program.probes, program.expected])[rows].tolist(),
        "tolerances": (program.tolerance * program.ranges).tolist(),
    }
    kinds = {f"{name}.h": "model.h", f"{name}.c": "model.c", f"{name}_test.c": "model_test.c"}
    return CCode(
        {file: render(template, program, name, **context) for file, template in kinds.items()}, **sizes
    )


def render(template: str, of: Program, name: str, /, **context: Any) -> str:
    """A template of C or XML, filled in for this program."""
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
    usual = {"f": of.function, "name": name, "NAME": name.upper(), "io": of.interface, "version": __version__}
    return environment.from_string(text).render(usual | context)
