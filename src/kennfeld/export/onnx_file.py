"""A graph as ONNX. Every array that depends on the inputs has the shape (batch, elements)."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from kennfeld.core.errors import InputError
from kennfeld.core.version import __version__
from kennfeld.export.precision import TYPES, Precision, Program
from kennfeld.export.trace.graph import REDUCTIONS, Graph, Node, View

_OPSET, _IR_VERSION = 17, 8
_NAMES = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "maximum": "Max",
    "minimum": "Min",
    "lt": "Less",
    "le": "LessOrEqual",
    "eq": "Equal",
}


def onnx_files(program: Program, name: str) -> dict[str, bytes]:
    """`name.onnx` and, for a dynamic function, `name_init.onnx`, which makes its first state."""
    graph, interface, function = program.graph, program.interface, program.function
    writer, sizes = _Writer(program.arithmetic), [node.size for node in graph.inputs]
    inputs, states = writer.input("inputs", sizes.pop(), interface), []
    if sizes:
        state, ends = writer.input("state", sum(sizes), program.arithmetic), np.cumsum([0, *sizes])
        states = [writer.columns(state, np.arange(*ends[at : at + 2])) for at in range(len(sizes))]
    *following, outputs, status = writer.run(graph, [*states, inputs])
    writer.output("outputs", outputs, len(function.outputs), TYPES[interface])
    writer.output("status", status, 1, np.int32)
    files = {}
    if program.start:
        writer.output(
            "next_state", writer.op("Concat", *following, axis=1), sum(sizes), TYPES[program.arithmetic]
        )
        first = _Writer(program.arithmetic)
        arrays = first.run(program.start, [first.input("start", program.start.inputs[0].size, interface)])
        first.output("state", first.op("Concat", *arrays, axis=1), sum(sizes), TYPES[program.arithmetic])
        files[f"{name}_init.onnx"] = first.finish(f"{name}_init", program)
    return {f"{name}.onnx": writer.finish(name, program)} | files


class _Writer:
    def __init__(self, arithmetic: Precision) -> None:
        try:
            import onnx
        except ImportError:
            raise InputError('ONNX needs an extra; install it with: pip install "kennfeld[onnx]"') from None
        self._onnx, self._real = onnx, TYPES[arithmetic]
        self._nodes, self._inputs, self._outputs, self._constants = (
            list[Any](),
            list[Any](),
            list[Any](),
            dict[Any, Any](),
        )
        self._values: dict[Node, str] = {}

    def input(self, name: str, size: int, kind: Precision) -> str:
        self._inputs.append(
            self._onnx.helper.make_tensor_value_info(name, self._code(TYPES[kind]), ["batch", size])
        )
        return name if TYPES[kind] == self._real else self.op("Cast", name, to=self._code(self._real))

    def output(self, name: str, value: str, size: int, kind: Any) -> None:
        self._nodes.append(self._onnx.helper.make_node("Cast", [value], [name], to=self._code(kind)))
        self._outputs.append(
            self._onnx.helper.make_tensor_value_info(name, self._code(kind), ["batch", size])
        )

    def op(self, kind: str, *operands: Any, **attributes: Any) -> str:
        """Add a node. An operand is a name, or numbers."""
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        self._nodes.append(self._onnx.helper.make_node(kind, names, [f"v{len(self._nodes)}"], **attributes))
        return f"v{len(self._nodes) - 1}"

    def columns(self, value: str, index: Any) -> str:
        if np.array_equal(index, np.arange(index[0], index[0] + len(index))):
            return self.op("Slice", value, index[:1], index[-1:] + 1, [1])
        return self.op("Gather", value, index, axis=1)

    def run(self, graph: Graph, inputs: Sequence[str]) -> list[str]:
        self._values, self._any = dict(zip(graph.inputs, inputs, strict=True)), inputs[-1]
        for node in graph.nodes:
            if node.values is None:
                self._values[node] = self._compute(node)
        outputs = [self._batched(view) for view in graph.outputs]
        for at, line in graph.delays.items():
            older = self.columns(
                inputs[line], np.arange(graph.outputs[at].index.size, graph.inputs[line].size)
            )
            outputs[at] = self.op("Concat", older, outputs[at], axis=1)
        return outputs

    def finish(self, name: str, program: Program) -> bytes:
        helper, function = self._onnx.helper, program.function
        graph = helper.make_graph(
            self._nodes, name, self._inputs, self._outputs, list(self._constants.values())
        )
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION
        )
        model.producer_name, model.producer_version = "kennfeld", __version__
        model.doc_string = f"{function.description}. {program.note}".strip()
        groups = {"input": function.inputs, "output": function.outputs}
        about: dict[str, Any] = {
            f"{g}_{k}s": [getattr(c, k) for c in cs] for g, cs in groups.items() for k in ("name", "unit")
        }
        about["input_ranges"] = [
            [a, b] if np.isfinite(a) else None for a, b in zip(function.low, function.high, strict=True)
        ]
        about |= {"time_step": function.time_step} if function.time_step else {}
        helper.set_model_props(model, {key: json.dumps(value) for key, value in about.items()})
        return bytes(model.SerializeToString())

    def _compute(self, node: Node) -> str:
        op, views = self.op, node.operands
        if node.op == "join":
            return op("Concat", *map(self._batched, views), axis=1)
        if node.op == "dot":
            left, right = views
            if right.node.values is not None and left.index.shape[:2] == (1, 1):
                return op("MatMul", self._read(left), right.node.values[right.index[0]])
            return op("Flatten", op("MatMul", self._shaped(left), self._shaped(right)))
        if node.op in REDUCTIONS:
            if node.op == "sum":
                return op("ReduceSum", self._shaped(views[0]), [2], keepdims=0)
            return op(f"Reduce{node.op.title()}", self._shaped(views[0]), axes=[2], keepdims=0)
        # One operand must have the full size; single numbers broadcast against it.
        is_full = [bool(np.ptp(view.index)) and view.node.values is None for view in views]
        full = (
            is_full.index(True)
            if any(is_full)
            else next(at for at, v in enumerate(views) if v.node.values is None)
        )
        x = [
            self._read(v if at == full or np.ptp(v.index) else View(v.node, v.index.ravel()[:1]))
            for at, v in enumerate(views)
        ]
        match node.op:
            case "where":
                return op("Where", op("Cast", x[0], to=self._code(np.bool_)), *x[1:])
            case "lt" | "le" | "eq":
                return op("Cast", op(_NAMES[node.op], *x), to=self._code(self._real))
            case "cos":
                return op("Sin", op("Add", x[0], np.pi / 2))  # runtimes lack Cos in double
            case "expm1":
                return op("Mul", op("Tanh", op("Mul", x[0], 0.5)), op("Add", op("Exp", x[0]), 1.0))
            case "log1p":  # the rounding of 1 + x cancels
                whole = op("Add", x[0], 1.0)
                corrected = op("Mul", op("Log", whole), op("Div", x[0], op("Sub", whole, 1.0)))
                return op("Where", op("Equal", whole, 1.0), x[0], corrected)
        return op(_NAMES.get(node.op, node.op.title()), *x)

    def _read(self, view: View) -> Any:
        if view.node.values is not None:
            return view.node.values[view.index].reshape(1, -1)
        value = self._values[view.node]
        return value if view.is_whole else self.columns(value, view.index.ravel())

    def _shaped(self, view: View) -> Any:
        if view.node.values is not None:
            return view.node.values[view.index]
        return self.op("Reshape", self._read(view), [0, *view.index.shape])

    def _batched(self, view: View) -> str:
        if view.node.values is None:
            return str(self._read(view))
        shape = self.op("Concat", self.op("Shape", self._any, end=1), [1], axis=0)
        return self.op("Expand", self._read(view), shape)

    def _constant(self, numbers: Any) -> str:
        array = np.asarray(numbers)
        with np.errstate(over="ignore"):
            array = array.astype(self._real if array.dtype.kind == "f" else np.int64)
        if (key := (array.dtype, array.shape, array.tobytes())) not in self._constants:
            self._constants[key] = self._onnx.numpy_helper.from_array(array, f"c{len(self._constants)}")
        return str(self._constants[key].name)

    def _code(self, kind: Any) -> int:
        return int(self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(kind)))
