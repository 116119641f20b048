"""Building a graph: constants are folded, repeats are merged, and moving data costs nothing."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Integers
from kennfeld.export.trace.graph import ELEMENTWISE, Graph, Node, View

_MOST_RUNS = 12


class Unknown:
    """An array that depends on the inputs. Every element of every node has an address of its own."""

    def __init__(self, addresses: Integers) -> None:
        self.addresses = np.asarray(addresses)
        self.shape = self.addresses.shape


Value: TypeAlias = Unknown | NDArray[Any]


class Builder:
    """The nodes so far."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._starts, self._known = [0], dict[Any, int]()

    def input(self, shape: tuple[int, ...]) -> Unknown:
        return self._add(Node("input", int(np.prod(shape))), shape, key=len(self._nodes))

    def addresses(self, value: Value) -> Integers:
        """Where its elements lie; a constant gets a node for that."""
        if isinstance(value, Unknown):
            return value.addresses
        numbers = np.asarray(value, dtype=float)
        if not numbers.size:
            return np.zeros(numbers.shape, dtype=np.int64)
        for axis in range(numbers.ndim):  # what was broadcast is stored once
            if np.array_equal(
                numbers, np.broadcast_to(first := numbers.take([0], axis), numbers.shape), True
            ):
                numbers = first
        stored = self._add(
            Node("constant", numbers.size, (), numbers.ravel()), numbers.shape, numbers.tobytes()
        )
        return np.broadcast_to(stored.addresses, np.shape(value))

    def settled(self, addresses: Integers) -> Value:
        """The value at these addresses, as numbers if all are constants."""
        owners, numbers = self._owners(addresses), np.zeros(addresses.shape)
        for at in np.unique(owners):
            if (values := self._nodes[at].values) is None:
                return Unknown(addresses)
            numbers[owners == at] = values[addresses[owners == at] - self._starts[at]]
        return numbers

    def elementwise(self, op: str, *operands: Value) -> Value:
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        if not any(isinstance(operand, Unknown) for operand in operands):
            with np.errstate(all="ignore"):
                return np.asarray(ELEMENTWISE[op](np, *(np.asarray(o, dtype=float) for o in operands)))
        neutral = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}.get(op)
        for kept, other in (
            (operands, operands[::-1])[: 1 + (op in ("add", "multiply"))] if neutral is not None else ()
        ):
            if not isinstance(other, Unknown) and (other == neutral).all():
                return Unknown(np.broadcast_to(self.addresses(kept), shape))
        if op == "where" and not isinstance(operands[0], Unknown):
            chosen = np.where(operands[0] != 0, *map(self.addresses, operands[1:]))
            return self.settled(chosen)
        return self.operation(op, [np.broadcast_to(self.addresses(o), shape) for o in operands], shape)

    def operation(self, op: str, operands: Sequence[Integers], shape: tuple[int, ...]) -> Value:
        """A node on the elements at these addresses."""
        if 0 in shape or not all(operand.size for operand in operands):
            return np.zeros(shape)
        key = (
            op,
            *(
                (operand.shape if op in ("dot", "sum", "max", "min") else (), operand.tobytes())
                for operand in operands
            ),
        )
        return self._add(Node(op, int(np.prod(shape)), tuple(map(self._view, operands))), shape, key)

    def finish(self, inputs: Sequence[Unknown], outputs: Sequence[Value], states: int) -> Graph:
        """The first `states` outputs are the next values of the first inputs."""
        flat, delays = [self.addresses(output).ravel() for output in outputs], {}
        for at, (old, new) in enumerate(
            zip((i.addresses.ravel() for i in inputs[:states]), flat, strict=False)
        ):
            if 0 < (width := int(new[0] - old[0])) < len(old) and np.array_equal(new[:-width], old[width:]):
                flat[at], delays[at] = new[-width:], at
        sources = tuple(self._nodes[self._owners(given.addresses).flat[0]] for given in inputs)
        views = [self._view(addresses) for addresses in flat]
        # An output is never a mere view of an input, which the next state may overwrite.
        views = [
            self._view(self._joined([a])) if v.node in sources else v
            for a, v in zip(flat, views, strict=True)
        ]
        needed = {view.node for view in views}
        for node in reversed(self._nodes):
            needed |= {view.node for view in node.operands if node in needed}
        return Graph(
            sources, tuple(n for n in self._nodes if n in needed and n.op != "input"), tuple(views), delays
        )

    def _add(self, node: Node, shape: tuple[int, ...], key: Any) -> Unknown:
        if key not in self._known:
            self._known[key] = self._starts[-1]
            self._nodes.append(node)
            self._starts.append(self._starts[-1] + node.size)
        return Unknown(self._known[key] + np.arange(node.size).reshape(shape))

    def _owners(self, addresses: Integers) -> Integers:
        return np.asarray(np.searchsorted(self._starts, addresses, side="right") - 1)

    def _view(self, addresses: Integers) -> View:
        """Elements of several nodes are first joined into one."""
        owners = self._owners(flat := addresses.ravel())
        if (owners == owners[0]).all():
            return View(self._nodes[owners[0]], addresses - self._starts[owners[0]])
        order = np.arange(len(flat))
        if np.count_nonzero(np.diff(owners)) >= max(_MOST_RUNS, len(np.unique(owners))):
            flat, order = np.unique(flat, return_inverse=True)
        runs = np.split(flat, np.flatnonzero(np.diff(self._owners(flat))) + 1)
        return self._view(self._joined(runs)[order].reshape(addresses.shape))

    def _joined(self, runs: Sequence[Integers]) -> Integers:
        size, key = sum(map(len, runs)), ("join", np.concatenate(runs).tobytes())
        return self._add(Node("join", size, tuple(map(self._view, runs))), (size,), key).addresses
