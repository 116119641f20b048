"""A GMDH model written out in the user's names and units."""

import re
from dataclasses import dataclass

import numpy as np

from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import as_operand
from kennfeld.models.base.response import Response
from kennfeld.models.gmdh.neurons import POWERS, Neurons
from kennfeld.models.model import Model


@dataclass(frozen=True)
class Equations:
    """Formulas that give one response exactly as `predict` does, each using those before it.

    Attributes:
        formulas: By the name that each defines, in the syntax of `[channels]`.
        model_error: Sigma times the root of effective parameters over rows, in the response's unit. It is
            the coefficients' scatter alone: neither noise nor lack of fit falls with more rows.
    """

    formulas: dict[str, str]
    effective_parameters: int
    model_error: float

    def __str__(self) -> str:
        return "\n".join(f"{as_operand(name)} = {formula}" for name, formula in self.formulas.items())


def equations(model: Model, output: str) -> Equations:
    """The equations of a response that was fitted by `GMDH` without `robust`.

    Args:
        model: The fitted model.
        output: The response's name.

    Returns:
        The formulas: the coded inputs, each neuron, and last the response in its own unit.

    Example:
        >>> from kennfeld.models import GMDH
        >>> a, b = np.random.default_rng(0).uniform(0, 1, (2, 30))
        >>> model = GMDH().fit({"a": a, "b": b, "y": a * b}, inputs=["a", "b"], outputs=["y"])
        >>> list(equations(model, "y").formulas)
        ['z1', 'z2', 'z3', 'y']
    """
    response = model.response(output)
    network = response.regressor
    if not isinstance(network, Neurons):
        raise InputError(f'"{output}" has no equations', remedy='fit it with kind = "gmdh"')
    signals = _signal_names(model, len(model.inputs) + len(network.sources))
    formulas = dict(zip(signals, _coded_inputs(model) + _neurons(network, signals), strict=True))
    formulas[output] = _in_units(response, signals[-1])

    known = ~np.isnan(response.measured)
    predicted = model.predict(model.as_data(model.boundary.points[known]))[output]
    errors = response.measured[known] - predicted
    parameters = network.covariance_root.shape[1]
    variance = errors @ errors / max(len(errors) - parameters, 1)
    return Equations(
        formulas={name: _with_plain_signs(formula) for name, formula in formulas.items()},
        effective_parameters=parameters,
        model_error=float((variance * parameters / len(errors)) ** 0.5),
    )


def _signal_names(model: Model, count: int) -> list[str]:
    """z1, z2 and so on, with more z's if a channel has such a name."""
    prefix = "z"
    while any(re.fullmatch(rf"{prefix}\d+", name, re.IGNORECASE) for name in (*model.inputs, *model.outputs)):
        prefix += "z"
    return [f"{prefix}{number}" for number in range(1, count + 1)]


def _coded_inputs(model: Model) -> list[str]:
    box = model.boundary
    middles = (box.low + box.high) / 2
    return [
        f"({as_operand(name)} + {-middle:.12g}) / {span / 2:.12g}"
        for name, middle, span in zip(model.inputs, middles.tolist(), box.span.tolist(), strict=True)
    ]


def _neurons(network: Neurons, signals: list[str]) -> list[str]:
    low, high = network.bounds
    formulas = []
    for (one, other), coefficients in zip(network.sources, network.coefficients.tolist(), strict=True):
        terms = [
            f"{coefficient!r}{_factor(signals[one], p)}{_factor(signals[other], q)}"
            for coefficient, (p, q) in zip(coefficients, POWERS, strict=False)
        ]
        formulas.append(f"min(max({' + '.join(terms)}, {low:.12g}), {high:.12g})")
    return formulas


def _factor(signal: str, power: int) -> str:
    if power == 0:
        return ""
    if power == 1:
        return f" * {signal}"
    return f" * {signal}^{power}"


def _in_units(response: Response, signal: str) -> str:
    """`Response.value` as a formula."""
    transform = response.transform
    formula = f"{transform.centre!r} + {transform.scale!r} * {signal}"
    match transform.kind:
        case "sqrt":
            formula = f"max({formula}, 0)^2"
        case "reciprocal":
            formula = f"-1 / min({formula}, {-1 / transform.shift!r})"
        case "log" | "shifted-log":
            formula = f"exp({formula})"
            if transform.shift:
                formula += f" + {-transform.shift!r}"
    if response.non_negative:
        return f"max({formula}, 0)"
    return formula


def _with_plain_signs(formula: str) -> str:
    if "`" in formula:  # a quoted name may itself hold "+ -"
        return formula
    return formula.replace("+ -", "- ")
