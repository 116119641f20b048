"""Binding objectives and limits to the channels of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kennfeld.core.arrays import Floats
from kennfeld.core.channels import Derivation
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.expressions import Expression, Limit, parse_limits


@dataclass(frozen=True, eq=False)
class Scope:
    """The channels that an objective or a limit may use. It needs the measurements, but no fitted model.

    Attributes:
        measured: The values of each input and output, by name.
        derivations: The study's `[channels]`. A formula may use those that are made of inputs and outputs.
    """

    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    measured: Mapping[str, Floats]
    derivations: tuple[Derivation, ...]

    @classmethod
    def of(
        cls,
        inputs: Sequence[Channel],
        x: Floats,
        outputs: Sequence[Channel],
        y: Floats,
        derivations: Sequence[Derivation] = (),
    ) -> "Scope":
        """From the measured inputs `x` and outputs `y`, each of shape (rows, channels)."""
        names = [channel.name for channel in (*inputs, *outputs)]
        measured = dict(zip(names, (*x.T, *y.T), strict=True))
        return cls(tuple(inputs), tuple(outputs), measured, tuple(derivations))

    @property
    def input_names(self) -> list[str]:
        return [channel.name for channel in self.inputs]

    @property
    def output_names(self) -> list[str]:
        return [channel.name for channel in self.outputs]

    def objective(self, text: str, sense: str) -> Expression:
        """The formula to be minimised; negated if `sense` is "maximize"."""
        with located(sense):
            objective = self.resolve(Expression.parse(text))
            objective.require_names()
        return Expression(text, ("USub", objective.tree)) if sense == "maximize" else objective

    def limits(self, texts: Sequence[str]) -> list[Limit]:
        """The inequalities, in terms of the inputs and outputs."""
        with located("limits"):
            limits = [limit for text in dict.fromkeys(texts) for limit in parse_limits(text)]
            return [replace(limit, excess=self.resolve(limit.excess)) for limit in limits]

    def resolve(self, expression: Expression) -> Expression:
        """The formula in terms of the inputs and outputs, with derived channels written out."""
        channels = list(self.measured)
        formulas = {d.channel.name: d for d in self.derivations if d.formula}
        replacements = {}
        with located(f'"{expression.text}"'):
            for name in expression.names:
                if name in formulas and name not in channels:
                    replacements[name] = self.resolve(formulas[name].expression)
                else:
                    replacements[name] = Expression(name, match_name(name, channels, "an input or output"))
        return expression.substitute(replacements)


def match_name(name: str, known: Sequence[str], role: str) -> str:
    """The known name that this is, whatever its case."""
    matches = [name] if name in known else [other for other in known if other.casefold() == name.casefold()]
    if len(matches) != 1:
        raise InputError(f'"{name}" is not {role} of the model; {suggestion(name, known)}')
    return matches[0]
