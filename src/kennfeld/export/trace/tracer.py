"""From a function on the array API to a graph, through JAX's tracer."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from kennfeld.core.errors import InputError
from kennfeld.export.trace.builder import Builder, Unknown, Value
from kennfeld.export.trace.graph import ELEMENTWISE, Graph

_RENAMED = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "pow": "power",
    "neg": "negative",
    "max": "maximum",
    "min": "minimum",
    "and": "multiply",
    "or": "maximum",
    "add_any": "add",
}
_REDUCED = {
    "reduce_sum": "sum",
    "reduce_max": "max",
    "reduce_or": "max",
    "reduce_min": "min",
    "reduce_and": "min",
}
_UNCHANGED = ("convert_element_type", "copy", "stop_gradient")

# These only move elements, so they can move addresses instead. JAX would compile each call.
_MOVES: dict[str, Any] = {
    "reshape": lambda p, shape, a: a.reshape(shape),
    "squeeze": lambda p, shape, a: a.reshape(shape),
    "transpose": lambda p, shape, a: a.transpose(p["permutation"]),
    "rev": lambda p, shape, a: np.flip(a, p["dimensions"]),
    "concatenate": lambda p, shape, *parts: np.concatenate(parts, p["dimension"]),
    "stack": lambda p, shape, *parts: np.stack(parts, p["axis"]),
    "slice": lambda p, shape, a: a[
        (*map(slice, p["start_indices"], p["limit_indices"], p["strides"] or [1] * a.ndim),)
    ],
    "broadcast_in_dim": lambda p, shape, a: np.broadcast_to(
        np.expand_dims(a, tuple(set(range(len(shape))) - set(p["broadcast_dimensions"]))), shape
    ),
}
# The same for the rarer ones, which JAX runs. For each, which operands are data and not indices.
_OTHER_MOVES = {
    **dict.fromkeys(("split", "unstack", "tile", "gather", "dynamic_slice"), (0,)),
    "pad": (0, 1),
    "dynamic_update_slice": (0, 1),
    "scatter": (0, 2),
}

# tanh(x) / x as a ratio of polynomials in x², fitted for the least largest error up to 9: 2e-8.
_TANH_ABOVE = (1.333777805e-08, 2.059588706e-05, 0.003494746611, 0.1338030773, 1.0)
_TANH_BELOW = (7.769345281e-07, 0.0003284285193, 0.02587374746, 0.4671362516, 1.0)


def trace(
    function: Callable[..., Sequence[Any]],
    shapes: Sequence[tuple[int, ...]],
    *,
    states: int = 0,
    quick: bool = False,
) -> Graph:
    """The graph of `function(*arrays)`.

    Args:
        states: How many of its first results are the next values of its first arguments.
        quick: Use a rational tanh, good to single precision, which a compiler can vectorise.
    """
    import jax

    tracer = _Tracer(quick)
    with jax.enable_x64(True):
        with jax.disable_jit():  # which unrolls loops
            closed = jax.make_jaxpr(function)(*(np.zeros(shape) for shape in shapes))
        inputs = [tracer.input(shape) for shape in shapes]
        return tracer.finish(inputs, tracer.run(closed, inputs), states)


class _Tracer(Builder):
    def __init__(self, quick: bool) -> None:
        super().__init__()
        self._quick = quick

    def run(self, closed: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr, constants = getattr(closed, "jaxpr", closed), map(np.asarray, getattr(closed, "consts", ()))
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(variable: Any) -> Value:
            return np.asarray(variable.val) if hasattr(variable, "val") else values[variable]

        for equation in jaxpr.eqns:
            results = self._apply(equation, [read(variable) for variable in equation.invars])
            values |= zip(equation.outvars, results if isinstance(results, list) else [results], strict=True)
        return [read(variable) for variable in jaxpr.outvars]

    def _apply(self, equation: Any, operands: list[Value]) -> Any:
        """The equation's value, or a list of them."""
        name, params, result = equation.primitive.name, equation.params, equation.outvars[0].aval
        unknown = [at for at, operand in enumerate(operands) if isinstance(operand, Unknown)]
        if inner := params.get("jaxpr") or params.get("call_jaxpr"):
            return self.run(inner, operands)
        if name in _MOVES:
            if not unknown:
                return np.asarray(_MOVES[name](params, result.shape, *operands))
            return self.settled(
                np.asarray(_MOVES[name](params, result.shape, *map(self.addresses, operands)))
            )
        is_arithmetic = result.dtype.kind in "fb"
        if is_arithmetic and (value := self._arithmetic(name, params, operands)) is not None:
            return value
        if is_arithmetic or unknown:
            if name == "dot_general":
                return self._dot(operands, params["dimension_numbers"], result.shape)
            if name in _REDUCED and unknown:
                axes = params["axes"]
                rows = np.moveaxis(self.addresses(operands[0]), axes, range(-len(axes), 0))
                rows = rows.reshape(int(np.prod(result.shape)), -1)
                return (
                    Unknown(rows.reshape(result.shape))
                    if rows.shape[1] == 1
                    else self.operation(_REDUCED[name], [rows], result.shape)
                )
        data = _OTHER_MOVES.get(name, ()) if unknown else ()
        if not set(unknown) <= set(data):
            if (value := self._arithmetic(name, params, operands)) is not None and name not in ("div", "rem"):
                return value  # a count, or a truth value as a whole number
            raise InputError(f'the model uses the operation "{name}", which cannot be exported')
        given = [
            self.addresses(operand).astype(float)
            if at in data
            else np.asarray(operand, dtype=variable.aval.dtype)
            for at, (operand, variable) in enumerate(zip(operands, equation.invars, strict=True))
        ]
        found = equation.primitive.bind(*given, **params)
        arrays = [np.asarray(array) for array in (found if equation.primitive.multiple_results else [found])]
        return [self.settled(array.astype(np.int64)) if data else array for array in arrays]

    def _arithmetic(self, name: str, params: dict[str, Any], operands: list[Value]) -> Any:
        """The value, or None if this is no elementwise operation."""
        do: Callable[..., Any] = self.elementwise
        one, first = np.ones(()), operands[0] if operands else np.zeros(())
        match name:
            case "tanh" if self._quick and isinstance(first, Unknown):
                x = do("minimum", do("maximum", first, -9 * one), 9 * one)
                square = do("multiply", x, x)
                above, below = (
                    reduce(
                        lambda sum_, c: do("add", do("multiply", sum_, square), c), [c * one for c in terms]
                    )
                    for terms in (_TANH_ABOVE, _TANH_BELOW)
                )
                return do("divide", do("multiply", x, above), below)
            case "gt" | "ge":
                return do("l" + name[1], operands[1], first)
            case "ne" | "not":
                return do("subtract", one, first if name == "not" else do("eq", *operands))
            case "is_finite":
                return do("lt", do("abs", first), np.inf * one)
            case "select_n" if len(operands) == 3:
                return do("where", first, operands[2], operands[1])
            case "clamp":
                return do("minimum", do("maximum", operands[1], first), operands[2])
            case "square":
                return do("multiply", first, first)
            case "integer_pow":
                power = reduce(
                    lambda a, b: do("multiply", a, b), [first] * abs(params["y"]), np.ones(first.shape)
                )
                return power if params["y"] >= 0 else do("divide", one, power)
            case "rsqrt":
                return do("divide", one, do("sqrt", first))
            case "logistic":
                return do("divide", one, do("add", one, do("exp", do("negative", first))))
            case "tan":
                return do("divide", do("sin", first), do("cos", first))
            case "convert_element_type" if params["new_dtype"] == np.bool_:
                return do("subtract", one, do("eq", first, 0 * one))
            case _ if name in _UNCHANGED:
                return first
        return do(op, *operands) if (op := _RENAMED.get(name, name)) in ELEMENTWISE else None

    def _dot(self, operands: list[Value], numbers: Any, shape: tuple[int, ...]) -> Value:
        def arranged(side: int) -> Any:
            """As (batch, free, summed)."""
            array: Any = operands[side].addresses if isinstance(operands[side], Unknown) else operands[side]  # type: ignore[union-attr]
            summed, batch = numbers[0][side], numbers[1][side]
            groups = batch, [axis for axis in range(array.ndim) if axis not in (*summed, *batch)], summed
            sizes = [int(np.prod([array.shape[axis] for axis in group])) for group in groups]
            return array.transpose([axis for group in groups for axis in group]).reshape(sizes)

        def placed(side: int, array: Any) -> Any:
            return (
                array if isinstance(operands[side], Unknown) else self.addresses(np.ascontiguousarray(array))
            )

        left, right = arranged(0), arranged(1)
        if not any(isinstance(operand, Unknown) for operand in operands):
            return np.asarray(left.astype(float) @ right.swapaxes(1, 2)).reshape(shape)
        # The longer side of the result runs innermost, with its constants stored that way.
        first, second = (1, 0) if left.shape[1] > right.shape[1] else (0, 1)
        rows, columns = (left, right)[first], (left, right)[second].swapaxes(1, 2)
        size = len(rows), rows.shape[1], columns.shape[2]
        product = self.addresses(self.operation("dot", [placed(first, rows), placed(second, columns)], size))
        return self.settled((product.swapaxes(1, 2) if first else product).reshape(shape))
