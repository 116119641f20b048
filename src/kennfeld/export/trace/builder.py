"""Building a graph: constants are folded, repeats are merged, and moving data costs nothing.

The elements of all nodes are numbered in one sequence, like the cells of a memory. An array that depends
on the inputs is an array of such addresses. To slice, transpose or join it is then to do the same to its
addresses, and only arithmetic adds a node.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Integers
from kennfeld.export.trace.graph import ELEMENTWISE, REDUCTIONS, Graph, GraphNode, View

MAX_RUNS = 12  # of elements from one node, in a join; beyond that the elements are sorted first

_NEUTRAL_ELEMENTS = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
_COMMUTATIVE = ("add", "multiply")


class TracedArray:
    """An array that depends on the inputs, as the addresses of its elements."""

    def __init__(self, addresses: Integers) -> None:
        self.addresses = np.asarray(addresses)
        self.shape = self.addresses.shape


Value: TypeAlias = TracedArray | NDArray[Any]


class GraphBuilder:
    """The nodes so far."""

    def __init__(self) -> None:
        self._nodes: list[GraphNode] = []
        self._starts = [0]  # the first address of each node, and then the next free one
        self._start_by_key: dict[Any, int] = {}

    def input(self, shape: tuple[int, ...]) -> TracedArray:
        """A new input."""
        return self._add(GraphNode(op="input", size=int(np.prod(shape))), shape, key=len(self._nodes))

    def addresses(self, value: Value) -> Integers:
        """Where its elements lie. A constant gets a node for that."""
        if isinstance(value, TracedArray):
            return value.addresses
        numbers = np.asarray(value, dtype=float)
        if not numbers.size:
            return np.zeros(numbers.shape, dtype=np.int64)
        numbers = _before_broadcasting(numbers)
        node = GraphNode(op="constant", size=numbers.size, values=numbers.ravel())
        stored = self._add(node, numbers.shape, key=numbers.tobytes())
        return np.broadcast_to(stored.addresses, np.shape(value))

    def value_at(self, addresses: Integers) -> Value:
        """The value at these addresses, as numbers if all are constants."""
        owners = self._owners(addresses)
        numbers = np.zeros(addresses.shape)
        for owner in np.unique(owners):
            values = self._nodes[owner].values
            if values is None:
                return TracedArray(addresses)
            is_owned = owners == owner
            numbers[is_owned] = values[addresses[is_owned] - self._starts[owner]]
        return numbers

    def elementwise(self, op: str, *operands: Value) -> Value:
        """The result of an elementwise operation. It gets a node only if it cannot be known now."""
        if not any(isinstance(operand, TracedArray) for operand in operands):
            numbers = [np.asarray(operand, dtype=float) for operand in operands]
            with np.errstate(all="ignore"):
                return np.asarray(ELEMENTWISE[op](np, *numbers))
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        unchanged = _unchanged_operand(op, operands)
        if unchanged is not None:
            return TracedArray(np.broadcast_to(self.addresses(unchanged), shape))
        if op == "where" and not isinstance(operands[0], TracedArray):
            condition, if_true, if_false = operands
            return self.value_at(np.where(condition != 0, self.addresses(if_true), self.addresses(if_false)))
        return self.operation(op, [np.broadcast_to(self.addresses(o), shape) for o in operands], shape)

    def operation(self, op: str, operands: Sequence[Integers], shape: tuple[int, ...]) -> Value:
        """A node on the elements at these addresses."""
        if 0 in shape or not all(operand.size for operand in operands):
            return np.zeros(shape)
        key: list[Any] = [op, *(operand.tobytes() for operand in operands)]
        if op == "dot" or op in REDUCTIONS:  # only these depend on how the elements are arranged
            key += [operand.shape for operand in operands]
        views = tuple(self._view(operand) for operand in operands)
        return self._add(GraphNode(op=op, size=int(np.prod(shape)), operands=views), shape, tuple(key))

    def finish(self, inputs: Sequence[TracedArray], outputs: Sequence[Value], states: int) -> Graph:
        """The graph. The first `states` outputs are the next values of the first inputs."""
        results = [self.addresses(output).ravel() for output in outputs]
        delay_lines = []
        for position in range(states):
            shift = _shift(inputs[position].addresses.ravel(), results[position])
            if shift:
                results[position] = results[position][-shift:]
                delay_lines.append(position)

        sources = tuple(self._nodes[self._owners(given.addresses).flat[0]] for given in inputs)
        views = [self._view(addresses) for addresses in results]
        for position, addresses in enumerate(results):
            # An output is never a mere view of an input, which the next state may overwrite.
            if views[position].node in sources:
                views[position] = self._view(self._joined([addresses]))
        return Graph(
            inputs=sources, nodes=self._needed_by(views), outputs=tuple(views), delay_lines=tuple(delay_lines)
        )

    def _needed_by(self, outputs: Sequence[View]) -> tuple[GraphNode, ...]:
        needed = {view.node for view in outputs}
        for node in reversed(self._nodes):
            if node in needed:
                needed.update(view.node for view in node.operands)
        return tuple(node for node in self._nodes if node in needed and node.op != "input")

    def _add(self, node: GraphNode, shape: tuple[int, ...], key: Any) -> TracedArray:
        """The node's array. Of several nodes with the same key, only the first is kept."""
        if key not in self._start_by_key:
            self._start_by_key[key] = self._starts[-1]
            self._nodes.append(node)
            self._starts.append(self._starts[-1] + node.size)
        return TracedArray(self._start_by_key[key] + np.arange(node.size).reshape(shape))

    def _owners(self, addresses: Integers) -> Integers:
        """The position of the node that holds each address."""
        return np.asarray(np.searchsorted(self._starts, addresses, side="right") - 1)

    def _view(self, addresses: Integers) -> View:
        """The elements at these addresses. Those of several nodes are first joined into one."""
        flat = addresses.ravel()
        owners = self._owners(flat)
        if (owners == owners[0]).all():
            return View(self._nodes[owners[0]], addresses - self._starts[owners[0]])
        order = np.arange(len(flat))
        if np.count_nonzero(np.diff(owners)) >= max(MAX_RUNS, len(np.unique(owners))):
            flat, order = np.unique(flat, return_inverse=True)
        runs = np.split(flat, np.flatnonzero(np.diff(self._owners(flat))) + 1)
        return self._view(self._joined(runs)[order].reshape(addresses.shape))

    def _joined(self, runs: Sequence[Integers]) -> Integers:
        """The addresses of a copy of these elements, end to end."""
        size = sum(len(run) for run in runs)
        node = GraphNode(op="join", size=size, operands=tuple(self._view(run) for run in runs))
        return self._add(node, (size,), key=("join", np.concatenate(runs).tobytes())).addresses


def _before_broadcasting(numbers: NDArray[Any]) -> NDArray[Any]:
    """The numbers with a length of one on each axis along which they do not change."""
    for axis in range(numbers.ndim):
        first = numbers.take([0], axis)
        if np.array_equal(numbers, np.broadcast_to(first, numbers.shape), equal_nan=True):
            numbers = first
    return numbers


def _unchanged_operand(op: str, operands: Sequence[Value]) -> Value | None:
    """The x of x + 0, 1 * x and the like; None for any other operation."""
    if op not in _NEUTRAL_ELEMENTS:
        return None

    def is_neutral(value: Value) -> bool:
        return not isinstance(value, TracedArray) and bool((value == _NEUTRAL_ELEMENTS[op]).all())

    left, right = operands
    if is_neutral(right):
        return left
    if op in _COMMUTATIVE and is_neutral(left):
        return right
    return None


def _shift(old: Integers, new: Integers) -> int:
    """By how many places a state moves towards its front in a step, if it is a delay line; otherwise 0."""
    shift = int(new[0] - old[0])
    if 0 < shift < len(old) and np.array_equal(new[:-shift], old[shift:]):
        return shift
    return 0
