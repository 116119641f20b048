"""From a function on the array API to a graph, through JAX's tracer.

JAX records the function as a list of equations, each of one primitive. A primitive is one of three kinds:
it computes, and becomes nodes of the graph; it only moves elements, and is applied to their addresses; or
all its operands are constants, and it is evaluated now.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.errors import InputError
from kennfeld.export.trace.builder import GraphBuilder, TracedArray, Value
from kennfeld.export.trace.graph import ELEMENTWISE, Graph
from kennfeld.export.trace.primitives import LOOKUP, SNAPSHOT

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
_OWN_PRIMITIVES = {LOOKUP: "lookup", SNAPSHOT: "join"}
_UNCHANGED = ("convert_element_type", "copy", "stop_gradient")

# The usual moves are made by NumPy, since JAX would compile each call.
_NUMPY_MOVES = ("reshape", "squeeze", "transpose", "rev", "concatenate", "stack", "slice", "broadcast_in_dim")
# The rarer ones are made by JAX. For each, which operands are data and not indices.
_JAX_MOVES = {
    "split": (0,),
    "unstack": (0,),
    "tile": (0,),
    "gather": (0,),
    "dynamic_slice": (0,),
    "pad": (0, 1),
    "dynamic_update_slice": (0, 1),
    "scatter": (0, 2),
}

# tanh(x) / x as a ratio of polynomials in x², with the highest power first. The coefficients minimise the
# maximum error up to the limit, which is 2e-8.
_TANH_NUMERATOR = (1.333777805e-08, 2.059588706e-05, 0.003494746611, 0.1338030773, 1.0)
_TANH_DENOMINATOR = (7.769345281e-07, 0.0003284285193, 0.02587374746, 0.4671362516, 1.0)
_TANH_LIMIT = 9.0


def trace(
    function: Callable[..., Sequence[Any]],
    shapes: Sequence[tuple[int, ...]],
    *,
    states: int = 0,
    rational_tanh: bool = False,
) -> Graph:
    """The graph of `function(*arrays)`.

    Args:
        shapes: Those of its arguments.
        states: How many of its first results are the next values of its first arguments.
        rational_tanh: Use a tanh that is good to single precision, and that a compiler can vectorise.
    """
    import jax

    tracer = _Tracer(rational_tanh)
    with jax.enable_x64(True):
        with jax.disable_jit():  # which unrolls loops
            recording = jax.make_jaxpr(function)(*(np.zeros(shape) for shape in shapes))
        inputs = [tracer.input(shape) for shape in shapes]
        return tracer.finish(inputs, tracer.run(recording, inputs), states)


class _Tracer(GraphBuilder):
    def __init__(self, rational_tanh: bool) -> None:
        super().__init__()
        self._has_rational_tanh = rational_tanh

    def run(self, recording: Any, arguments: Sequence[Value]) -> list[Value]:
        """The results of a jaxpr, with or without constants of its own."""
        jaxpr = getattr(recording, "jaxpr", recording)
        constants = [np.asarray(constant) for constant in getattr(recording, "consts", ())]
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

        def read(variable: Any) -> Value:
            if hasattr(variable, "val"):  # a literal
                return np.asarray(variable.val)
            return values[variable]

        for equation in jaxpr.eqns:
            results = self._apply(equation, [read(variable) for variable in equation.invars])
            values.update(zip(equation.outvars, results, strict=True))
        return [read(variable) for variable in jaxpr.outvars]

    def _apply(self, equation: Any, operands: list[Value]) -> list[Value]:
        """The equation's results."""
        name = equation.primitive.name
        params = equation.params
        result = equation.outvars[0].aval
        traced = {position for position, operand in enumerate(operands) if isinstance(operand, TracedArray)}

        inner = params.get("jaxpr") or params.get("call_jaxpr")
        if inner:
            return self.run(inner, operands)
        if name in _OWN_PRIMITIVES:
            addresses = [self.addresses(operand) for operand in operands]
            return [self.operation(_OWN_PRIMITIVES[name], addresses, result.shape)]
        if name in _NUMPY_MOVES:
            if not traced:
                return [np.asarray(_moved(name, params, result.shape, operands))]
            addresses = [self.addresses(operand) for operand in operands]
            return [self.value_at(np.asarray(_moved(name, params, result.shape, addresses)))]

        is_real = result.dtype.kind in "fb"  # the graph holds truth values as real numbers
        if is_real:
            value = self._arithmetic(name, params, operands)
            if value is not None:
                return [value]
        if name == "dot_general" and (is_real or traced):
            return [self._dot(operands, params["dimension_numbers"], result.shape)]
        if not traced:
            return self._by_jax(equation, operands, data=())
        if name in _REDUCED:
            return [self._reduction(_REDUCED[name], operands[0], params["axes"], result.shape)]
        if traced <= set(_JAX_MOVES.get(name, ())):
            return self._by_jax(equation, operands, data=_JAX_MOVES[name])

        # What is left gives whole numbers: a count, or a truth value. Only their division differs.
        value = self._arithmetic(name, params, operands)
        if value is None or name in ("div", "rem"):
            raise InputError(f'the model uses the operation "{name}", which cannot be exported')
        return [value]

    def _by_jax(self, equation: Any, operands: list[Value], data: tuple[int, ...]) -> list[Value]:
        """Let JAX evaluate the equation. For the operands at the positions `data`, it moves addresses."""
        arguments = []
        for position, (operand, variable) in enumerate(zip(operands, equation.invars, strict=True)):
            if position in data:
                arguments.append(self.addresses(operand).astype(float))
            else:
                arguments.append(np.asarray(operand, dtype=variable.aval.dtype))
        results = equation.primitive.bind(*arguments, **equation.params)
        if not equation.primitive.multiple_results:
            results = [results]
        if not data:
            return [np.asarray(array) for array in results]
        return [self.value_at(np.asarray(array).astype(np.int64)) for array in results]

    def _arithmetic(self, name: str, params: dict[str, Any], operands: list[Value]) -> Value | None:
        """An elementwise primitive in the graph's operations; None for any other primitive."""
        if not operands:
            return None
        apply = self.elementwise
        first = operands[0]
        one = np.ones(())
        match name:
            case "tanh" if self._has_rational_tanh and isinstance(first, TracedArray):
                return self._rational_tanh(first)
            case "gt":
                return apply("lt", operands[1], first)
            case "ge":
                return apply("le", operands[1], first)
            case "not":
                return apply("subtract", one, first)
            case "ne":
                return apply("subtract", one, apply("eq", *operands))
            case "is_finite":
                return apply("lt", apply("abs", first), np.array(np.inf))
            case "select_n" if len(operands) == 3:
                return apply("where", first, operands[2], operands[1])
            case "clamp":
                return apply("minimum", apply("maximum", operands[1], first), operands[2])
            case "square":
                return apply("multiply", first, first)
            case "integer_pow":
                return self._integer_power(first, params["y"])
            case "rsqrt":
                return apply("divide", one, apply("sqrt", first))
            case "logistic":
                return apply("divide", one, apply("add", one, apply("exp", apply("negative", first))))
            case "tan":
                return apply("divide", apply("sin", first), apply("cos", first))
            case "convert_element_type" if params["new_dtype"] == np.bool_:
                return apply("subtract", one, apply("eq", first, np.zeros(())))
        if name in _UNCHANGED:
            return first
        op = _RENAMED.get(name, name)
        if op in ELEMENTWISE:
            return apply(op, *operands)
        return None

    def _integer_power(self, base: Value, exponent: int) -> Value:
        power: Value = np.ones(base.shape)
        for _ in range(abs(exponent)):
            power = self.elementwise("multiply", power, base)
        if exponent < 0:
            return self.elementwise("divide", np.ones(()), power)
        return power

    def _rational_tanh(self, x: Value) -> Value:
        x = self.elementwise("maximum", x, np.array(-_TANH_LIMIT))
        x = self.elementwise("minimum", x, np.array(_TANH_LIMIT))
        square = self.elementwise("multiply", x, x)
        numerator = self._polynomial(_TANH_NUMERATOR, square)
        denominator = self._polynomial(_TANH_DENOMINATOR, square)
        return self.elementwise("divide", self.elementwise("multiply", x, numerator), denominator)

    def _polynomial(self, coefficients: Sequence[float], x: Value) -> Value:
        """By Horner's rule."""
        total: Value = np.array(coefficients[0])
        for coefficient in coefficients[1:]:
            total = self.elementwise("add", self.elementwise("multiply", total, x), np.array(coefficient))
        return total

    def _reduction(self, op: str, operand: Value, axes: Sequence[int], shape: tuple[int, ...]) -> Value:
        rows = np.moveaxis(self.addresses(operand), axes, range(-len(axes), 0))
        rows = rows.reshape(int(np.prod(shape)), -1)
        if rows.shape[1] == 1:
            return TracedArray(rows.reshape(shape))
        return self.operation(op, [rows], shape)

    def _dot(self, operands: list[Value], dimensions: Any, shape: tuple[int, ...]) -> Value:
        """Any contraction of two arrays, as a batch of matrix products."""
        summed_axes, batch_axes = dimensions
        left = _as_matrices(operands[0], batch_axes[0], summed_axes[0])
        right = _as_matrices(operands[1], batch_axes[1], summed_axes[1])
        if not isinstance(left, TracedArray) and not isinstance(right, TracedArray):
            return np.asarray(left.astype(float) @ right.swapaxes(1, 2)).reshape(shape)
        # The longer side of the result runs innermost, with its constants stored that way.
        if left.shape[1] > right.shape[1]:
            product = self._times_transpose(right, left).swapaxes(1, 2)
        else:
            product = self._times_transpose(left, right)
        return self.value_at(product.reshape(shape))

    def _times_transpose(self, left: Value, right: Value) -> NDArray[Any]:
        """The addresses of left · rightᵀ, for shapes (batch, m, k) and (batch, n, k)."""
        rows = self.addresses(left)
        if isinstance(right, TracedArray):
            columns = right.addresses.swapaxes(1, 2)
        else:
            columns = self.addresses(np.ascontiguousarray(right.swapaxes(1, 2)))
        shape = (len(rows), rows.shape[1], columns.shape[2])
        return self.addresses(self.operation("dot", [rows, columns], shape))


def _as_matrices(value: Value, batch: Sequence[int], summed: Sequence[int]) -> Value:
    """An operand of a contraction with three axes: those of the batch, the free ones, and the summed ones."""
    free = [axis for axis in range(len(value.shape)) if axis not in (*summed, *batch)]
    order = [*batch, *free, *summed]
    sizes = [int(np.prod([value.shape[axis] for axis in group])) for group in (batch, free, summed)]
    if isinstance(value, TracedArray):
        return TracedArray(value.addresses.transpose(order).reshape(sizes))
    return value.transpose(order).reshape(sizes)


def _moved(name: str, params: dict[str, Any], shape: tuple[int, ...], arrays: Sequence[Any]) -> Any:
    """One of `_NUMPY_MOVES`, on numbers or on addresses. `shape` is that of the result."""
    array = arrays[0]
    match name:
        case "transpose":
            return array.transpose(params["permutation"])
        case "rev":
            return np.flip(array, params["dimensions"])
        case "concatenate":
            return np.concatenate(arrays, params["dimension"])
        case "stack":
            return np.stack(arrays, params["axis"])
        case "slice":
            strides = params["strides"] or [1] * array.ndim
            return array[tuple(map(slice, params["start_indices"], params["limit_indices"], strides))]
        case "broadcast_in_dim":
            new_axes = set(range(len(shape))) - set(params["broadcast_dimensions"])
            return np.broadcast_to(np.expand_dims(array, tuple(new_axes)), shape)
    return array.reshape(shape)
