"""Conditions on rows. Unlike a limit on a model, they are exact, and can compare text."""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, located, shortened
from kennfeld.core.formulas.expressions import MAX_LENGTH, Expression
from kennfeld.core.formulas.terms import Term
from kennfeld.core.formulas.unit_inference import compared

_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le, "≤": operator.le, ">=": operator.ge, "≥": operator.ge, "==": operator.eq,
    "!=": operator.ne, "≠": operator.ne, "<": operator.lt, ">": operator.gt, "=": operator.eq,
}  # fmt: skip
_TOKEN = re.compile(rf"""`[^`]*`|"[^"]*"|'[^']*'|({"|".join(_RELATIONS)})""")
_DIGITS = re.compile("[0-9]+")
_TEXT = re.compile(r""""([^"]*)"|'([^']*)'""")


@dataclass(frozen=True)
class Condition:
    """A comparison such as `torque > 0`, `80 <= T_oil <= 100` or `state == 'warm'`."""

    text: str
    sides: tuple[Expression | str, ...]
    relations: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """Split at the comparisons, and parse each side as a formula or as quoted text."""
        found = [match for match in _TOKEN.finditer(text[:MAX_LENGTH]) if match[1]]
        edges = [0, *(edge for match in found for edge in match.span()), len(text)]
        parts = [text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True)]
        sides = tuple(part[1:-1] if _TEXT.fullmatch(part) else Expression.parse(part) for part in parts)
        condition = cls(text, sides, tuple(match[1] for match in found))
        if not found or not condition.names:
            raise InputError(f'"{shortened(text)}" must compare a channel, as in "torque > 0"')
        is_equality = _RELATIONS[found[0][1]] in (operator.eq, operator.ne) and len(found) == 1
        if condition._labels and not (is_equality and condition.names[0] in [p.strip("`") for p in parts]):
            raise InputError(f'"{shortened(text)}": compare text with one channel, by == or !=')
        return condition

    @property
    def names(self) -> list[str]:
        """The channels that it uses."""
        return [name for side in self.sides if isinstance(side, Expression) for name in side.names]

    @property
    def _labels(self) -> list[str]:
        return [side for side in self.sides if isinstance(side, str)]

    def absent_word(self, tables: Iterable[Dataset]) -> str | None:
        """The quoted text, if none of the tables has it. One that looks misspelled is an error."""
        if not self._labels:
            return None
        name, word = self.names[0], self._labels[0].strip().casefold()
        columns = (data[name] for data in tables if not data.is_numeric(name))
        found = {cell.strip().casefold(): cell for column in columns for cell in dict.fromkeys(column)}
        if not word or word in found:
            return None
        # `mode 3` is no misspelling of `mode 1`.
        others = [cell for cell in found if cell and _DIGITS.sub("0", cell) != _DIGITS.sub("0", word)]
        begun = [cell for cell in others if len(word) > 2 and cell.startswith(word)]
        if close := get_close_matches(word, others, n=1, cutoff=0.7) or begun:
            raise InputError(
                f'"{shortened(self.text)}": "{name}" is never "{self._labels[0]}"; '
                f'did you mean "{found[close[0]]}"? Correct the condition, or remove it'
            )
        return self._labels[0]

    def judge(self, data: Dataset) -> tuple[Flags, Flags]:
        """Which rows meet it, and which lack a value to tell."""
        if self._labels:
            cells = np.array([str(cell).strip().casefold() for cell in data[self.names[0]]])
            if data.is_numeric(self.names[0]) and not np.isnan(data[self.names[0]]).all():
                raise InputError(f'"{self.text}": "{self.names[0]}" holds numbers; leave out the quotes')
            met = _RELATIONS[self.relations[0]](cells, self._labels[0].strip().casefold())
            return met, np.zeros(len(data), bool)
        columns = {name: data.numbers(name) for name in self.names}
        terms = {name: Term.of_channel(Channel(name, data.unit(name)), columns[name]) for name in columns}
        trees = [side.tree for side in self.sides if isinstance(side, Expression)]
        met = np.ones(len(data), bool)
        unknown = np.zeros(len(data), bool)
        for relation, pair in zip(self.relations, pairwise(trees), strict=True):
            with located(f'"{shortened(self.text)}"'):
                sides = compared(*pair, terms.__getitem__)
            left = Expression(self.text, sides.left.tree)(columns)
            right = Expression(self.text, sides.right.tree)(columns)
            met &= _RELATIONS[relation](left, right)
            unknown |= np.isnan(left) | np.isnan(right)
        return met & ~unknown, unknown
