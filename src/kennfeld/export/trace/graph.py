"""A traced function as a short list of operations on flat arrays. Every format is written from it."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers

_BINARY = ("add", "subtract", "multiply", "divide", "power", "maximum", "minimum")
_UNARY = ("negative", "abs", "sign", "floor", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh")
COMPARISONS = ("lt", "le", "eq")


def _array_function(name: str, xp: Any, *operands: Array) -> Array:
    return getattr(xp, name)(*operands)


def _comparison(name: str, xp: Any, left: Array, right: Array) -> Array:
    return getattr(operator, name)(left, right).astype(left.dtype)


def _where(xp: Any, condition: Array, if_true: Array, if_false: Array) -> Array:
    return xp.where(condition != 0, if_true, if_false)


# Truth values are 0 and 1. Each entry takes the array module, then the operands.
ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{name: partial(_array_function, name) for name in (*_BINARY, *_UNARY)},
    **{name: partial(_comparison, name) for name in COMPARISONS},
    "where": _where,
}
# For each reduction, the elementwise operation that it repeats.
REDUCTIONS = {"sum": "add", "max": "maximum", "min": "minimum"}


@dataclass(frozen=True, eq=False)
class GraphNode:
    """One flat array.

    Attributes:
        op: "input"; "constant"; "join" of its operands, end to end; "dot" of (batch, m, k) and (batch, k, n);
            a reduction of (m, k) along k; an elementwise operation on operands of one shape; or "lookup"
            of a table's values, with the breakpoints and the one position along each of its axes.
        size: The number of its elements.
        values: Those of a constant.
    """

    op: str
    size: int
    operands: tuple["View", ...] = ()
    values: Floats | None = None


@dataclass(frozen=True, eq=False)
class View:
    """The elements `index` of a node. Slicing, transposing and broadcasting cost no operation."""

    node: GraphNode
    index: Integers

    @property
    def is_whole(self) -> bool:
        """Is it every element, in order?"""
        return np.array_equal(self.index.ravel(), np.arange(self.node.size))


@dataclass(frozen=True, eq=False)
class Graph:
    """A function of flat arrays. If it has a state, output k is the next value of input k.

    Attributes:
        nodes: Those that the outputs need, each after its operands.
        delay_lines: The positions of the states that are delay lines. The output at such a position holds
            only the newest entry, which pushes the oldest out at the front.
    """

    inputs: tuple[GraphNode, ...]
    nodes: tuple[GraphNode, ...]
    outputs: tuple[View, ...]
    delay_lines: tuple[int, ...]

    def evaluate(self, arrays: Sequence[Array], xp: Any, stored: Any = np.float64) -> list[Array]:
        """The whole outputs, in the precision of `arrays`, with constants rounded to the type `stored`."""
        values = dict(zip(self.inputs, arrays, strict=True))
        dtype = arrays[0].dtype

        def read(view: View) -> Array:
            whole = values[view.node]
            if view.is_whole:
                return xp.reshape(whole, view.index.shape)
            return whole[view.index]

        for node in self.nodes:
            if node.values is None:
                value = _computed(node.op, [read(view) for view in node.operands], xp)
            elif node.size == 1:  # a single number stands in the code, and not in a table
                value = node.values.astype(dtype)
            else:
                value = node.values.astype(stored).astype(dtype)
            values[node] = xp.reshape(xp.asarray(value), -1)

        outputs = [xp.reshape(read(view), -1) for view in self.outputs]
        for line in self.delay_lines:
            newest = outputs[line]
            outputs[line] = xp.concat([arrays[line][len(newest) :], newest])
        return outputs

    def accumulates(self, source: GraphNode, result: View) -> bool:
        """Does `source` reach `result` through an addition? Small increments may then be lost to rounding."""
        # For each node that depends on the source: is there an addition on the way?
        was_added = {source: False}
        for node in self.nodes:
            operands = node.operands
            if node.op == "where":  # no digit of its condition reaches the result
                operands = operands[1:]
            paths = [was_added[view.node] for view in operands if view.node in was_added]
            if paths:
                was_added[node] = any(paths) or node.op in ("add", "subtract", "sum", "dot")
        return was_added.get(result.node, False)


def _looked_up(values: Floats, axes: Sequence[Floats], position: Sequence[Floats]) -> Floats:
    """With the same operations as the C, along x and then along y. Only NumPy evaluates such a graph."""
    for axis, at in zip(axes, position, strict=True):
        left = np.clip(np.searchsorted(axis, at[0], side="right") - 1, 0, len(axis) - 2)
        share = np.clip((at - axis[left]) / (axis[left + 1] - axis[left]), 0, 1)
        rows = values.reshape(-1, len(axis))
        values = (1 - share) * rows[:, left] + share * rows[:, left + 1]
    return values


def _computed(op: str, operands: Sequence[Array], xp: Any) -> Array:
    if op == "join":
        return xp.concat([xp.reshape(operand, -1) for operand in operands])
    if op == "lookup":
        return _looked_up(operands[0], axes=operands[1::2], position=operands[2::2])
    if op == "dot":
        return operands[0] @ operands[1]
    if op in REDUCTIONS:
        return getattr(xp, op)(operands[0], axis=1)
    return ELEMENTWISE[op](xp, *operands)
