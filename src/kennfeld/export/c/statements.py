"""A graph as C99 statements: fixed loops over local arrays, with no call but to libm.

As MISRA C:2012 asks, every block has braces and every operation has parentheses. The types `real`, of the
arithmetic, and `stored`, of the constants, are defined in model.c.jinja.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from kennfeld.export.c.text import (
    LANES,
    SUFFIXES,
    ConstantTables,
    flat_position,
    literal,
    loop,
    nested,
    offset_sum,
    position,
    strides,
    vector_loops,
)
from kennfeld.export.precision import Precision
from kennfeld.export.trace.graph import COMPARISONS, ELEMENTWISE, REDUCTIONS, Graph, GraphNode, View

MAX_NESTING = 24  # of operations in one statement

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_LIBM_NAMES = {"power": "pow", "abs": "fabs"}
# Against a constant that is not NaN, these need one test less.
_AGAINST_A_BOUND = {"maximum": "at_least", "minimum": "at_most"}
_HELPERS = (*COMPARISONS, "maximum", "minimum", "at_least", "at_most", "where", "sign")  # see model.c.jinja
_LOOP_VARIABLES = "ijklmnpqrs"


class FunctionBody:
    """The statements of one C function.

    An elementwise node that is used only once is inlined into the statement of its user. Every other node
    gets a local array, which serves a later node of the same size once it has been read for the last time.

    Args:
        real: The type of the arithmetic.
        sources: For each input, the C array that holds it in that type.
        rings: For the inputs that are ring buffers, the C expression of where their oldest element lies.

    Attributes:
        elements: How many numbers its local arrays hold.
        helpers: The small functions that it calls.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        real: Precision,
        tables: ConstantTables,
        sources: Sequence[str],
        rings: dict[int, str],
    ) -> None:
        self.elements = 0
        self.helpers: set[str] = set()
        self._graph = graph
        self._real = real
        self._tables = tables
        self._arrays = dict(zip(graph.inputs, sources, strict=True))
        self._rings = {graph.inputs[line]: oldest for line, oldest in rings.items()}
        self._inlined = _inlined_nodes(graph)
        self._declarations: list[str] = []
        self._statements: list[str] = []
        self._free_arrays: dict[int, list[str]] = {}
        self._write_nodes()

    def store(self, output: int, target: str, cast: str = "") -> None:
        """Copy an output into `target`, in which `{}` stands for the element's number."""
        view = self._graph.outputs[output]

        def assignment(subscripts: Sequence[str], flat: str) -> str:
            return f"{target.format(flat)} = {cast}{self._read(view, subscripts)};"

        self._for_each_element(view.index.shape, [view], assignment)

    def push(self, line: int) -> None:
        """Write the newest entry of a delay line over the oldest in its ring buffer."""
        ring = self._graph.inputs[line]
        oldest = self._rings[ring]
        width = self._graph.outputs[line].index.size
        self.store(line, f"{self._arrays[ring]}[wrap({oldest} + {{}}, {ring.size})]")
        self._statements.append(f"{oldest} = wrap({oldest} + {width}, {ring.size});")
        self.helpers.add("wrap")

    def text(self) -> str:
        """Declarations and statements, indented for a function's body."""
        return "\n".join(f"    {line}" for line in (*self._declarations, *self._statements))

    def _write_nodes(self) -> None:
        nodes = [node for node in self._graph.nodes if node not in self._inlined and node.values is None]
        last_reader = {view.node: node for node in nodes for view in self._reads(node)}
        outputs = {view.node for view in self._graph.outputs}
        for node in nodes:
            self._write(node)
            for operand in dict.fromkeys(view.node for view in self._reads(node)):
                is_local = bool(operand.operands)
                if is_local and last_reader[operand] is node and operand not in outputs:
                    self._free_arrays.setdefault(operand.size, []).append(self._arrays[operand])

    def _local_array(self, size: int) -> str:
        if self._free_arrays.get(size):
            return self._free_arrays[size].pop()
        name = f"t{len(self._declarations)}"
        self._declarations.append(f"real {name}[{size}];")
        self.elements += size
        return name

    def _reads(self, node: GraphNode) -> list[View]:
        """What the node's statement reads from arrays, also through inlined operands."""
        pending = list(node.operands)
        reads = []
        while pending:
            view = pending.pop()
            if view.node in self._inlined:
                pending += _operands_through(view)
            else:
                reads.append(view)
        return reads

    def _write(self, node: GraphNode) -> None:
        result = self._local_array(node.size)
        self._arrays[node] = result
        if node.op == "join":
            start = 0
            for view in node.operands:
                self._write_copy(result, start, view)
                start += view.index.size
        elif node.op == "lookup":
            self._write_lookup(result, node)
        elif node.op == "dot":
            left, right = node.operands
            self._write_dot(result, self._unwound(left), self._unwound(right))
        elif node.op in REDUCTIONS:
            self._write_reduction(result, REDUCTIONS[node.op], node.operands[0])
        else:
            self._write_elementwise(result, node)

    def _write_copy(self, result: str, start: int, view: View) -> None:
        def assignment(subscripts: Sequence[str], flat: str) -> str:
            return f"{result}[{offset_sum(start, [flat])}] = {self._read(view, subscripts)};"

        self._for_each_element(view.index.shape, [view], assignment)

    def _write_elementwise(self, result: str, node: GraphNode) -> None:
        whole = View(node, np.arange(node.size).reshape(node.operands[0].index.shape))

        def assignment(subscripts: Sequence[str], flat: str) -> str:
            return f"{result}[{flat}] = {self._formula(whole, subscripts)};"

        self._for_each_element(whole.index.shape, self._reads(node), assignment)

    def _write_lookup(self, result: str, node: GraphNode) -> None:
        """The table's values and its axes are whole members of the struct."""
        values, *others = node.operands
        arguments = [self._arrays[values.node]]
        for axis, at in zip(others[::2], others[1::2], strict=True):
            arguments += [self._arrays[axis.node], str(axis.node.size), self._read(at, ["0"])]
        function = "read_curve" if len(others) == 2 else "read_map"
        self.helpers.add(function)
        self._statements.append(f"{result}[0] = {function}({', '.join(arguments)});")

    def _write_reduction(self, result: str, op: str, operand: View) -> None:
        rows, length = operand.index.shape
        first = self._read(operand, ["i", "0"])
        combined = self._call(op, [f"{result}[i]", self._read(operand, ["i", "k"])])
        inner_loop = nested([loop("k", length, start=1)], [f"{result}[i] = {combined};"])
        self._statements += nested([loop("i", rows)], [f"{result}[i] = {first};", *inner_loop])

    def _write_dot(self, result: str, left: View, right: View) -> None:
        """result[b, m, n] = Σ left[b, m, k] · right[b, k, n], in groups of four values of k."""
        batch, rows, length = left.index.shape
        columns = right.index.shape[2]
        (b, m), outer_loops = _nested_loops("bm", (batch, rows))
        target = f"{result}[{flat_position((batch, rows, columns), [b, m, 'n'])}]"
        zero = literal(0, self._real)
        grouped = length // LANES * LANES

        def product(k: str) -> str:
            return f"({self._read(left, [b, m, k])} * {self._read(right, [b, k, 'n'])})"

        rest = [product(str(k)) for k in range(grouped, length)]
        group_loop = f"for (int32_t k = 0; k < {grouped}; k += 4)"
        if columns < LANES and grouped > LANES:
            # There are too few columns to vectorise over, so four partial sums run side by side.
            total = " + ".join(["(sums[0] + sums[1]) + (sums[2] + sums[3])", *rest])
            column = [
                f"real sums[4] = {{{', '.join([zero] * LANES)}}};",
                *nested([group_loop, loop("l", LANES)], [f"sums[l] += {product('(k + l)')};"]),
                f"{target} = {total};",
            ]
            lines = nested([loop("n", columns)], column)
        else:
            column_loops = vector_loops("n", columns)
            lines = []
            for head in column_loops:
                lines += nested([head], [f"{target} = {' + '.join(rest) or zero};"])
            if grouped:  # adding four products at a time spares three of four stores
                products = [product(k) for k in ("k", "(k + 1)", "(k + 2)", "(k + 3)")]
                group = "({} + {}) + ({} + {})".format(*products)
                for head in column_loops:
                    lines += nested([group_loop, head], [f"{target} += {group};"])
        self._statements += nested(outer_loops, lines)

    def _for_each_element(
        self, shape: tuple[int, ...], views: Sequence[View], statement: Callable[[Sequence[str], str], str]
    ) -> None:
        """Write `statement(subscripts, flat index)` in loops: one flat loop, unless a view loses by it."""
        size = int(np.prod(shape))
        if size == 1:
            self._statements.append(statement(["0"], "0"))
        elif not any(_needs_its_axes(view) for view in views):
            for head in vector_loops("i", size):
                self._statements += nested([head], [statement(["i"], "i")])
        else:
            subscripts, loops = _nested_loops(_LOOP_VARIABLES, shape)
            self._statements += nested(loops, [statement(subscripts, flat_position(shape, subscripts))])

    def _unwound(self, view: View) -> View:
        """What is read from a ring buffer many times is copied out first."""
        if view.node not in self._rings:
            return view
        copy = GraphNode(op="join", size=view.index.size, operands=(view,))
        self._write(copy)
        return View(copy, np.arange(copy.size).reshape(view.index.shape))

    def _formula(self, view: View, subscripts: Sequence[str]) -> str:
        """The C expression that computes one element of an elementwise node."""
        arguments = []
        for operand in _operands_through(view):
            if operand.node in self._inlined:
                arguments.append(self._formula(operand, subscripts))
            else:
                arguments.append(self._read(operand, subscripts))
        op = view.node.op
        if op in _AGAINST_A_BOUND:
            bound = view.node.operands[1].node.values
            if bound is not None and not np.isnan(bound).any():
                op = _AGAINST_A_BOUND[op]
        return self._call(op, arguments)

    def _call(self, op: str, arguments: Sequence[str]) -> str:
        if op in _OPERATORS:
            return f"({arguments[0]} {_OPERATORS[op]} {arguments[1]})"
        if op == "negative":
            return f"(-{arguments[0]})"
        if op in _HELPERS:
            self.helpers.add(op)
            function = op
        else:
            function = _LIBM_NAMES.get(op, op) + SUFFIXES[self._real]
        return f"{function}({', '.join(arguments)})"

    def _read(self, view: View, subscripts: Sequence[str]) -> str:
        """The C expression for one element of a view. A single subscript counts through all its axes."""
        node = view.node
        if node.values is not None and node.size == 1:
            return literal(node.values[0], self._real)
        index = view.index
        if len(subscripts) != index.ndim:
            index = index.ravel()
        place = position(index, subscripts)
        if place is None:
            place = f"{self._tables.of_indices(index.ravel())}[{flat_position(index.shape, subscripts)}]"
            if node in self._rings:  # it is added to a signed number
                place = f"(int32_t){place}"
        if node.values is not None:
            cast = "" if self._tables.stored == self._real else "(real)"
            return f"{cast}{self._tables.of_numbers(node.values)}[{place}]"
        if node in self._rings:
            self.helpers.add("wrap")
            place = f"wrap({self._rings[node]} + {place}, {node.size})"
        return f"{self._arrays[node]}[{place}]"


def _operands_through(view: View) -> list[View]:
    """The operands of an elementwise node, arranged as this view arranges its result."""
    return [View(operand.node, operand.index.ravel()[view.index]) for operand in view.node.operands]


def _needs_its_axes(view: View) -> bool:
    """Has it strides along its axes, and none when it is flattened?"""
    return strides(view.index.ravel()) is None and strides(view.index) is not None


def _nested_loops(variables: str, shape: tuple[int, ...]) -> tuple[list[str], list[str]]:
    """The subscript of each axis, and the heads of the loops. An axis of length one needs no loop."""
    subscripts = []
    heads = []
    for variable, length in zip(variables[: len(shape)], shape, strict=True):
        if length > 1:
            subscripts.append(variable)
            heads.append(loop(variable, length))
        else:
            subscripts.append("0")
    return subscripts, heads


def _inlined_nodes(graph: Graph) -> set[GraphNode]:
    """The elementwise nodes that one other elementwise node uses once, and that therefore need no array."""
    uses = Counter(view.node for node in graph.nodes for view in node.operands)
    outputs = {view.node for view in graph.outputs}
    inlined = set()
    nesting: dict[GraphNode, int] = {}
    for node in graph.nodes:
        if node.op not in ELEMENTWISE:
            continue
        deepest = 0
        for view in node.operands:
            operand = view.node
            # An operand that is broadcast would be computed again for each element.
            is_used_once = uses[operand] == 1 and operand not in outputs and view.index.size <= operand.size
            if is_used_once and operand in nesting and nesting[operand] < MAX_NESTING:
                inlined.add(operand)
                deepest = max(deepest, nesting[operand])
        nesting[node] = deepest + 1
    return inlined
