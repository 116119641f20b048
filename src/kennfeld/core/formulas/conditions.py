"""Conditions on rows. Unlike a limit on a model, they are exact, and can compare text."""

import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, located, shortened
from kennfeld.core.formulas.expressions import MAX_LENGTH, Expression
from kennfeld.core.formulas.parsing import TIME_FUNCTIONS
from kennfeld.core.formulas.terms import Term
from kennfeld.core.formulas.time_functions import time_functions
from kennfeld.core.formulas.unit_inference import compared
from kennfeld.core.maps import Map

_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    "≤": operator.le,
    ">=": operator.ge,
    "≥": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "≠": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
# Quoted parts are matched too, so that a sign within one does not count.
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
    def parse(
        cls, text: str, base: Mapping[str, Map] | None = None, calls: Collection[str] = ()
    ) -> "Condition":
        """Split at the comparisons, and parse each side as a formula or as quoted text.

        Args:
            base: The tables of a dataset, which a side may look up.
            calls: Further functions, for a condition that is only inspected.
        """
        signs = [match for match in _TOKEN.finditer(text[:MAX_LENGTH]) if match[1]]
        starts = [0, *(sign.end() for sign in signs)]
        ends = [*(sign.start() for sign in signs), len(text)]
        parts = [text[start:end].strip() for start, end in zip(starts, ends, strict=True)]
        sides = tuple(_side(part, base, calls) for part in parts)
        condition = cls(text=text, sides=sides, relations=tuple(sign[1] for sign in signs))
        if not signs or not condition.names:
            raise InputError(f'"{shortened(text)}" must compare a channel, as in "torque > 0"', value=text)
        if condition._labels:
            is_equality = len(signs) == 1 and _RELATIONS[signs[0][1]] in (operator.eq, operator.ne)
            is_plain_channel = condition.names[0] in [part.strip("`") for part in parts]
            if not (is_equality and is_plain_channel):
                raise InputError(
                    "compare text with one channel, by == or !=", place=f'"{shortened(text)}"', value=text
                )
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
        name = self.names[0]
        label = self._labels[0]
        word = _folded(label)
        columns = (data[name] for data in tables if not data.is_numeric(name))
        cells = {_folded(cell): cell for column in columns for cell in dict.fromkeys(column)}
        if not word or word in cells:
            return None
        meant = _likely_meant(word, cells)
        if meant:
            raise InputError(
                f'"{name}" is never "{label}"',
                place=f'"{shortened(self.text)}"',
                remedy=f'did you mean "{cells[meant]}"? Correct the condition, or remove it',
                value=label,
            )
        return label

    def judge(self, data: Dataset, time: str | None = None) -> tuple[Flags, Flags]:
        """Which rows meet it, and which lack a value to tell. `time` is the clock of a log."""
        if self._labels:
            return self._compare_text(data), np.zeros(len(data), bool)
        return self._compare_numbers(data, time)

    def _compare_text(self, data: Dataset) -> Flags:
        name = self.names[0]
        if data.is_numeric(name) and not np.isnan(data[name]).all():
            raise InputError(f'"{name}" holds numbers', place=f'"{self.text}"', remedy="leave out the quotes")
        cells = np.array([_folded(str(cell)) for cell in data[name]])
        met: Flags = _RELATIONS[self.relations[0]](cells, _folded(self._labels[0]))
        return met

    def _compare_numbers(self, data: Dataset, time: str | None) -> tuple[Flags, Flags]:
        columns = {name: data.numbers(name) for name in self.names}
        terms = {name: Term.of_channel(Channel(name, data.unit(name)), columns[name]) for name in columns}
        trees = [side.tree for side in self.sides if isinstance(side, Expression)]
        functions = time_functions(data, time)
        met = np.ones(len(data), bool)
        unknown = np.zeros(len(data), bool)
        for relation, pair in zip(self.relations, pairwise(trees), strict=True):
            with located(f'"{shortened(self.text)}"'):
                sides = compared(*pair, terms.__getitem__)
                left = Expression(self.text, sides.left.tree)(columns, functions=functions)
                right = Expression(self.text, sides.right.tree)(columns, functions=functions)
            met &= _RELATIONS[relation](left, right)
            unknown |= np.isnan(left) | np.isnan(right)
        return met & ~unknown, unknown


def _side(text: str, base: Mapping[str, Map] | None, calls: Collection[str]) -> Expression | str:
    if _TEXT.fullmatch(text):
        return text[1:-1]
    return Expression.parse(text, [*TIME_FUNCTIONS, *calls], base=base)


def _folded(text: str) -> str:
    return text.strip().casefold()


def _likely_meant(word: str, cells: Iterable[str]) -> str | None:
    """The cell that the word misspells or abbreviates. `mode 3` is no misspelling of `mode 1`."""
    others = [cell for cell in cells if cell and _DIGITS.sub("0", cell) != _DIGITS.sub("0", word)]
    close = get_close_matches(word, others, n=1, cutoff=0.7)
    if close:
        return close[0]
    if len(word) <= 2:
        return None
    return next((cell for cell in others if cell.startswith(word)), None)
