"""A graph as C99 statements: fixed loops over local arrays, with no call but to libm."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from kennfeld.export.c.text import LANES, Constants, literal, loops_over, offset_sum, position, strides
from kennfeld.export.precision import Precision
from kennfeld.export.trace.graph import ELEMENTWISE, REDUCTIONS, Graph, Node, View

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "=="}
_LIBM = {"power": "pow", "abs": "fabs"}
_DEEPEST = 24  # of nested operations in one statement
_VARIABLES = "ijklmnpqrs"


class Body:
    """The statements of one function.

    Args:
        sources: For each input, the C array that holds it in the type `real`.
        rings: For the inputs that are ring buffers, the C expression of where their oldest element lies.

    Attributes:
        elements: How many numbers its local arrays hold.
        helpers: The small functions that it calls.
    """

    def __init__(
        self,
        graph: Graph,
        real: Precision,
        constants: Constants,
        sources: Sequence[str],
        rings: dict[int, str],
    ) -> None:
        self._real, self._constants, self._graph = real, constants, graph
        self._names = dict(zip(graph.inputs, sources, strict=True))
        self._rings = {graph.inputs[at]: head for at, head in rings.items()}
        self._declared: list[str] = []
        self._spare: dict[int, list[str]] = {}
        self.statements, self.elements, self.helpers = list[str](), 0, set[str]()
        self._inlined = _inlined(graph)
        kept = [node for node in graph.nodes if node not in self._inlined and node.values is None]
        last = {view.node: node for node in kept for view in self._leaves(node)}
        last |= {view.node: graph.inputs[0] for view in graph.outputs}
        for node in kept:
            self._names[node] = self._array(node.size)
            self._compute(node)
            for used in {view.node: None for view in self._leaves(node)}:
                if last[used] is node and used.operands:
                    self._spare.setdefault(used.size, []).append(self._names[used])

    def store(self, output: int, target: str, cast: str = "") -> None:
        """Copy an output into `target`, in which `{}` stands for the element's number."""
        view = self._graph.outputs[output]
        self._loops(
            view.index.shape,
            [view],
            lambda at, flat: f"{target.format(flat)} = {cast}{self._read(view, at)};",
        )

    def text(self) -> str:
        """Declarations and statements, indented for a function's body."""
        return "\n".join(f"    {line}" for line in (*self._declared, *self.statements))

    def _array(self, size: int) -> str:
        if self._spare.get(size):
            return self._spare[size].pop()
        self._declared.append(f"real t{len(self._declared)}[{size}];")
        self.elements += size
        return f"t{len(self._declared) - 1}"

    def _expanded(self, view: View) -> list[View]:
        """The operands of an inlined node, as its user sees them."""
        return [View(operand.node, operand.index.ravel()[view.index]) for operand in view.node.operands]

    def _leaves(self, node: Node) -> list[View]:
        pending, leaves = list(node.operands), []
        while pending:
            if (view := pending.pop()).node in self._inlined:
                pending += self._expanded(view)
            else:
                leaves.append(view)
        return leaves

    def _compute(self, node: Node) -> None:
        out, operands = self._names[node], node.operands
        if node.op == "join":
            for view, start in zip(
                operands, np.cumsum([0, *(view.index.size for view in operands)]), strict=False
            ):
                self._loops(
                    view.index.shape,
                    [view],
                    lambda at, flat, v=view, s=start: (
                        f"{out}[{offset_sum(int(s), [flat])}] = {self._read(v, at)};"
                    ),
                )
        elif node.op == "dot":
            self._dot(out, *(self._unwound(view) for view in operands))
        elif node.op in REDUCTIONS:
            (rows, length), op = operands[0].index.shape, REDUCTIONS[node.op]
            first, later = (self._read(operands[0], ["i", k]) for k in ("0", "k"))
            combined = self._operation(op, [f"{out}[i]", later])
            self.statements += [
                f"for (int i = 0; i < {rows}; i++) {{",
                f"    {out}[i] = {first};",
                f"    for (int k = 1; k < {length}; k++) {out}[i] = {combined};",
                "}",
            ]
        else:
            whole = View(node, np.arange(node.size).reshape(operands[0].index.shape))
            self._loops(
                whole.index.shape,
                self._leaves(node),
                lambda at, flat: f"{out}[{flat}] = {self._formula(whole, at)};",
            )

    def _loops(self, shape: tuple[int, ...], views: Sequence[View], statement: Callable[..., str]) -> None:
        """`statement(variables, flat index)` for each element; in one flat loop if no stride is lost."""
        size = int(np.prod(shape))
        if size == 1:
            self.statements.append(statement(["0"], "0"))
        elif all(strides(view.index.ravel()) or not strides(view.index) for view in views):
            self.statements += [f"{loop} {statement(['i'], 'i')}" for loop in loops_over("i", size)]
        else:
            variables = [name if length > 1 else "0" for name, length in zip(_VARIABLES, shape, strict=False)]
            loops = " ".join(
                f"for (int {v} = 0; {v} < {n}; {v}++)" for v, n in zip(variables, shape, strict=True) if n > 1
            )
            self.statements.append(
                f"{loops} {statement(variables, position(np.arange(size).reshape(shape), variables) or '0')}"
            )

    def _dot(self, out: str, left: View, right: View) -> None:
        (batch, rows, length), columns = left.index.shape, right.index.shape[2]
        b, m = "b" if batch > 1 else "0", "m" if rows > 1 else "0"
        outer = "".join(f"for (int {v} = 0; {v} < {n}; {v}++) " for v, n in ((b, batch), (m, rows)) if n > 1)
        target = (
            f"{out}[{position(np.arange(batch * rows * columns).reshape(batch, rows, columns), [b, m, 'n'])}]"
        )
        zero, whole = literal(0, self._real), length // LANES * LANES

        def terms(*ks: str) -> str:
            products = [f"{self._read(left, [b, m, k])} * {self._read(right, [b, k, 'n'])}" for k in ks]
            return " + ".join(products) if len(ks) < LANES else "({} + {}) + ({} + {})".format(*products)

        rest = [terms(*map(str, range(whole, length)))] * (whole < length)
        if columns < LANES and whole > LANES:  # partial sums side by side
            lines = [
                f"for (int n = 0; n < {columns}; n++) {{",
                f"    real sums[4] = {{{zero}}};",
                f"    for (int k = 0; k < {whole}; k += 4)",
                f"        for (int l = 0; l < 4; l++) sums[l] += {terms('(k + l)')};",
                f"    {target} = {' + '.join(['(sums[0] + sums[1]) + (sums[2] + sums[3])', *rest])};",
                "}",
            ]
        else:  # four rows at a time, which spares three of four stores
            lines = [f"{loop} {target} = {(*rest, zero)[0]};" for loop in loops_over("n", columns)]
            four = terms("k", "(k + 1)", "(k + 2)", "(k + 3)") if whole else ""
            lines += [
                f"for (int k = 0; k < {whole}; k += 4) {loop} {target} += {four};"
                for loop in loops_over("n", columns)
                if whole
            ]
        self.statements += [f"{outer}{{", *(f"    {line}" for line in lines), "}"] if outer else lines

    def _unwound(self, view: View) -> View:
        """What is read from a ring buffer many times is copied out first."""
        if view.node not in self._rings:
            return view
        copy = Node("join", view.index.size, (view,))
        self._names[copy] = self._array(copy.size)
        self._compute(copy)
        return View(copy, np.arange(copy.size).reshape(view.index.shape))

    def _formula(self, view: View, at: Sequence[str]) -> str:
        operands = [
            self._formula(o, at) if o.node in self._inlined else self._read(o, at)
            for o in self._expanded(view)
        ]
        return self._operation(view.node.op, operands, [operand.node for operand in view.node.operands])

    def _operation(self, op: str, operands: Sequence[str], nodes: Sequence[Node] = ()) -> str:
        if op in _OPERATORS:
            return f"({operands[0]} {_OPERATORS[op]} {operands[1]})"
        if op in _COMPARISONS:
            self.helpers.add(op)
            return f"{op}({', '.join(operands)})"
        if op == "negative":
            return f"(-{operands[0]})"
        if (
            op in ("maximum", "minimum")
            and nodes
            and nodes[1].values is not None
            and not np.isnan(nodes[1].values).any()
        ):
            op = "at_least" if op == "maximum" else "at_most"
        if op in ("maximum", "minimum", "at_least", "at_most", "where", "sign"):
            self.helpers.add(op)
            return f"{op}({', '.join(operands)})"
        return f"{_LIBM.get(op, op)}{'f' * (self._real == 'float')}({', '.join(operands)})"

    def _read(self, view: View, at: Sequence[str]) -> str:
        index, node = view.index if len(at) == view.index.ndim else view.index.ravel(), view.node
        if node.values is not None and node.size == 1:
            return literal(node.values[0], self._real)
        if (place := position(index, at)) is None:
            flat = position(np.arange(index.size).reshape(index.shape), at)
            place = f"{self._constants.name(index.ravel())}[{flat}]"
        if node.values is not None:
            cast = "" if self._constants.stored == self._real else "(real)"
            return f"{cast}{self._constants.name(node.values)}[{place}]"
        if node in self._rings:
            self.helpers.add("wrap")
            place = f"wrap({self._rings[node]} + {place}, {node.size})"
        return f"{self._names[node]}[{place}]"


def _inlined(graph: Graph) -> set[Node]:
    """The elementwise nodes that one other uses once, and that therefore need no array."""
    uses = Counter(view.node for node in graph.nodes for view in node.operands)
    uses.update(2 * [view.node for view in graph.outputs])
    inlined, depths = set(), dict[Node, int]()
    for node in (node for node in graph.nodes if node.op in ELEMENTWISE):
        for view in node.operands:
            is_single = uses[view.node] == 1 and view.index.size <= view.node.size
            if is_single and depths.get(view.node, _DEEPEST) < _DEEPEST:
                inlined.add(view.node)
        depths[node] = 1 + max(depths[view.node] if view.node in inlined else 0 for view in node.operands)
    return inlined
