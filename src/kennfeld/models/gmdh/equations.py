"""A GMDH model written out in the user's names and units."""

import re
from dataclasses import dataclass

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
    """The equations of a response that was fitted by `GMDH` without `robust`."""
    response, box = model.response(output), model.boundary
    if not isinstance(network := response.regressor, Neurons):
        raise InputError(f'"{output}" has no equations; fit it with kind = "gmdh"')
    prefix = "z"
    while any(re.fullmatch(rf"{prefix}\d+", name, re.IGNORECASE) for name in (*model.inputs, *model.outputs)):
        prefix += "z"
    ends = zip(model.inputs, ((box.low + box.high) / 2).tolist(), (box.span / 2).tolist(), strict=True)
    lines = [f"({as_operand(name)} + {-middle:.12g}) / {half:.12g}" for name, middle, half in ends]
    for pair, coefficients in zip(network.sources, network.coefficients.tolist(), strict=True):
        products = [
            "".join(
                f" * {prefix}{at + 1}" + (f"^{power}" if power > 1 else "")
                for at, power in zip(pair, powers, strict=True)
                if power
            )
            for powers in POWERS
        ]
        total = " + ".join(f"{c!r}{product}" for c, product in zip(coefficients, products, strict=False))
        lines.append(f"min(max({total}, {network.bounds[0]:.12g}), {network.bounds[1]:.12g})")
    formulas = {f"{prefix}{at}": line for at, line in enumerate(lines, 1)}
    formulas[output] = _in_units(response, f"{prefix}{len(lines)}")

    known = response.measured == response.measured
    errors, parameters = (
        response.measured[known] - model.predict(model.as_data(box.points[known]))[output],
        network.covariance_root.shape[1],
    )
    variance = errors @ errors / max(len(errors) - parameters, 1)
    tidy = {
        name: formula.replace("+ -", "- ") if "`" not in formula else formula
        for name, formula in formulas.items()
    }
    return Equations(tidy, parameters, float((variance * parameters / len(errors)) ** 0.5))


def _in_units(response: Response, signal: str) -> str:
    transform = response.transform
    raw = f"{transform.centre!r} + {transform.scale!r} * {signal}"
    formula = {
        "none": raw,
        "sqrt": f"max({raw}, 0)^2",
        "reciprocal": f"-1 / min({raw}, {-1 / (transform.shift or 1)!r})",
    }.get(transform.kind, f"exp({raw})" + (f" + {-transform.shift!r}" if transform.shift else ""))
    return f"max({formula}, 0)" if response.non_negative else formula
