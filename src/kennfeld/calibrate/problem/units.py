"""The units in which a calibration's objective, cycle means and margins are stated.

A unit is given only where it is certain: for a channel, for its mean over a cycle, and for a limit that
compares those with numbers or with each other. Any other formula may hold a conversion by hand.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kennfeld.core.dataset import Channel
from kennfeld.core.formulas.expressions import CYCLE_MEAN, Amount, Expression, Limit, Tree, parse_limits
from kennfeld.core.formulas.parsing import further_calls
from kennfeld.core.formulas.terms import Term, cancelled
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model


@dataclass(frozen=True)
class FormulaUnits:
    """The units of formulas. Each is "" where it is not certain.

    Example:
        >>> units = FormulaUnits({"nox": "g/h"})
        >>> units.of_margin("cycle_mean(nox) <= 20"), units.of_margin("nox <= 5 [mg/s]")
        ('g/h', 'mg/s')
    """

    by_channel: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model | DynamicModel) -> "FormulaUnits":
        """For a model's inputs and outputs, and the channels that are derived from them."""
        if isinstance(model, DynamicModel):
            outputs = model.output_channels
            derivations = model.sampling.derivations
        else:
            outputs = tuple(response.channel for response in model.responses)
            derivations = model.derivations
        derived = [derivation.channel for derivation in derivations if derivation.formula]
        channels = (*derived, *model.input_channels, *outputs)
        # A pure number has the unit "-", which would read as a sign behind a value.
        return cls({channel.name: "" if channel.unit == "-" else channel.unit for channel in channels})

    def of_figure(self, text: str) -> str:
        """Of a channel, or of its `cycle_mean`."""
        name = _channel_in(Expression.parse(text, further_calls(text)).tree)
        if name is None:
            return ""
        return self._of_channel(name) or ""

    def of_objective(self, text: str) -> str:
        """The same, but an objective in a ratio of like units, such as g/kg, is made a pure number."""
        unit = self.of_figure(text)
        term = Term.of_channel(Channel("objective", unit))
        return unit if cancelled(term).tree == term.tree else ""

    def of_margin(self, text: str) -> str:
        """Of a limit's margin. A number with a unit sets it, and otherwise the channels do."""
        operands = [tree for limit in parse_limits(text, further_calls(text)) for tree in _operands(limit)]
        of_numbers = set()
        of_channels = set()
        for tree in operands:
            name = _channel_in(tree)
            unit = self._of_channel(name) if name else None
            # A bare number has the unit of the other side. So has a demand: a name that the model lacks.
            if unit is not None:
                of_channels.add(unit)
            elif isinstance(tree, Amount):
                of_numbers.add(tree.unit)
            elif not isinstance(tree, float | str):
                return ""
        units = of_numbers or of_channels
        return units.pop() if len(units) == 1 else ""

    def _of_channel(self, name: str) -> str | None:
        """A formula may write a name in another case."""
        folded = {known.casefold(): unit for known, unit in self.by_channel.items()}
        return self.by_channel.get(name, folded.get(name.casefold()))


NO_UNITS = FormulaUnits()


def _channel_in(tree: Tree) -> str | None:
    """The name, if the formula is a channel or its mean over a cycle."""
    if isinstance(tree, tuple) and tree[0] == (CYCLE_MEAN,):
        tree = tree[1]
    return tree if isinstance(tree, str) else None


def _operands(limit: Limit) -> list[Tree]:
    """The two sides, and any tolerance. A minus sign before one changes no unit, and is dropped."""
    excess: Any = limit.excess.tree
    _, left, right = excess
    operands = [left, right]
    if limit.tolerance:  # the excess is (one side - the other) - tolerance
        operands = [*left[1:], right]
    return [tree[1] if isinstance(tree, tuple) and tree[0] == "USub" else tree for tree in operands]
