"""A traced function as a short list of operations on flat arrays. Every format is written from it."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers

# Truth values are 0 and 1. Each entry takes the array module, then the operands.
ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{
        name: lambda xp, *operands, name=name: getattr(xp, name)(*operands)
        for name in (
            *("add", "subtract", "multiply", "divide", "power", "maximum", "minimum", "negative", "abs"),
            *("sign", "floor", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh"),
        )
    },
    **{
        name: lambda xp, a, b, name=name: getattr(operator, name)(a, b).astype(a.dtype)
        for name in ("lt", "le", "eq")
    },
    "where": lambda xp, condition, a, b: xp.where(condition != 0, a, b),
}
REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum"}


@dataclass(frozen=True, eq=False)
class Node:
    """One flat array.

    Attributes:
        op: "input"; "constant"; "join" of its operands, end to end; "dot" of (batch, m, k) and (batch, k, n);
            a reduction of (m, k) along k; or an elementwise operation on operands of one shape.
        values: Of a constant.
    """

    op: str
    size: int
    operands: tuple["View", ...] = ()
    values: Floats | None = None


@dataclass(frozen=True, eq=False)
class View:
    """The elements `index` of a node. Slicing, transposing and broadcasting cost no operation."""

    node: Node
    index: Integers

    @property
    def is_whole(self) -> bool:
        """Is it every element, in order?"""
        return np.array_equal(self.index.ravel(), np.arange(self.node.size))


@dataclass(frozen=True, eq=False)
class Graph:
    """A function of flat arrays.

    Attributes:
        nodes: Those that the outputs need, each after its operands.
        delays: For an output that is the next value of a delay line, the position of that line among the
            inputs. The output then holds only the newest entry, which pushes the oldest out at the front.
    """

    inputs: tuple[Node, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[View, ...]
    delays: dict[int, int]

    def evaluate(self, arrays: Sequence[Array], xp: Any, stored: Any = np.float64) -> list[Array]:
        """The whole outputs, in the precision of `arrays`, with constants rounded to the type `stored`."""
        found, kind = dict(zip(self.inputs, arrays, strict=True)), arrays[0].dtype

        def read(view: View) -> Array:
            whole = found[view.node]
            return xp.reshape(whole, view.index.shape) if view.is_whole else whole[view.index]

        for node in self.nodes:
            operands = [read(view) for view in node.operands]
            if node.values is not None:
                value = (node.values if node.size == 1 else node.values.astype(stored)).astype(kind)
            elif node.op == "join":
                value = xp.concat([xp.reshape(operand, -1) for operand in operands])
            elif node.op == "dot":
                value = operands[0] @ operands[1]
            elif node.op in REDUCTIONS:
                value = getattr(xp, node.op)(operands[0], axis=1)
            else:
                value = ELEMENTWISE[node.op](xp, *operands)
            found[node] = xp.reshape(xp.asarray(value), -1)
        outputs = [xp.reshape(read(view), -1) for view in self.outputs]
        for at, line in self.delays.items():
            outputs[at] = xp.concat([arrays[line][len(outputs[at]) :], outputs[at]])
        return outputs

    def accumulates(self, source: Node, result: View) -> bool:
        """Does `source` reach `result` through an addition? Small increments may then be lost to rounding."""
        reached = {source: False}
        for node in self.nodes:
            operands = node.operands[1:] if node.op == "where" else node.operands
            if added := [reached[view.node] for view in operands if view.node in reached]:
                reached[node] = any(added) or node.op in ("add", "subtract", "sum", "dot")
        return reached.get(result.node, False)
