"""The small pieces of C: numbers, tables, indices, names and comments."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.ascii_names import in_ascii
from kennfeld.export.precision import TYPES, Precision

LANES = 4  # at -O2 a compiler vectorises only a loop whose length is a multiple of this
_LONGEST_NAME = 40


class Constants:
    """The tables that the functions of one file share."""

    def __init__(self, stored: Precision) -> None:
        self.stored, self.definitions, self.bytes = stored, list[str](), 0
        self._names: dict[tuple[str, bytes], str] = {}

    def name(self, values: Floats | Integers) -> str:
        """Of the table with these numbers, or these indices."""
        array = np.asarray(values)
        is_index = array.dtype.kind == "i"
        kind = self.stored if not is_index else "unsigned short" if array.max() < 2**16 else "unsigned long"
        if (key := (kind, array.tobytes())) not in self._names:
            self._names[key] = f"{'index' if is_index else 'table'}{len(self._names)}"
            words = [str(value) if is_index else literal(value, self.stored) for value in array.tolist()]
            lines = ",\n    ".join(", ".join(words[at : at + 6]) for at in range(0, len(words), 6))
            self.definitions.append(
                f"static const {kind} {self._names[key]}[{len(words)}] = {{\n    {lines}\n}};"
            )
            self.bytes += len(words) * {"float": 4, "unsigned short": 2}.get(kind, 8)
        return self._names[key]


def literal(value: float, kind: Precision) -> str:
    """The shortest text that gives this number in that type."""
    with np.errstate(over="ignore"):
        number: Any = TYPES[kind](value)
    if not np.isfinite(number):
        return f"({kind}){'NAN' if np.isnan(number) else 'INFINITY' if number > 0 else '-INFINITY'}"
    text = f"{number!s}{'f' * (kind == 'float')}"
    return f"({text})" if text.startswith("-") else text


def comment(text: str) -> str:
    """ASCII on one line that can neither end a comment nor continue it."""
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", re.sub(r"[^ -~]|\\", " ", in_ascii(text)))


def identifiers(names: Iterable[str]) -> list[str]:
    """Letters, digits and _, different in more than case. Behind their prefix, none is a keyword."""
    found: dict[str, str] = {}
    for name in names:
        word = stem = re.sub(r"[^A-Za-z0-9]+", "_", comment(name)).strip("_")[:_LONGEST_NAME] or "channel"
        count = 1
        while word.upper() in found:
            word = f"{stem}_{(count := count + 1)}"
        found[word.upper()] = word
    return list(found.values())


def strides(index: Integers) -> list[int] | None:
    """The offset, then the step along each axis, if the indices are that regular."""
    offset = int(index.flat[0])
    steps = [
        int(np.moveaxis(index, axis, -1).flat[1]) - offset if n > 1 else 0
        for axis, n in enumerate(index.shape)
    ]
    regular = offset + np.tensordot(steps, np.indices(index.shape), 1)
    return [offset, *steps] if np.array_equal(regular, index) else None


def position(index: Integers, at: Sequence[str]) -> str | None:
    """The C expression for `index[at]`; None if the indices are not regular."""
    if (found := strides(index)) is None:
        return None
    pairs = list(zip(found[1:], at, strict=True))
    offset = found[0] + sum(step * int(v) for step, v in pairs if v.isdigit())
    return offset_sum(
        offset, [v if step == 1 else f"{step} * {v}" for step, v in pairs if step and not v.isdigit()]
    )


def offset_sum(offset: int, terms: Sequence[str]) -> str:
    """Their sum, without zeros."""
    return " + ".join([*(term for term in terms if term != "0"), *[str(offset)] * bool(offset)]) or "0"


def loops_over(variable: str, length: int) -> list[str]:
    """A loop, or one whose length is a multiple of the lanes and one for the rest."""
    whole = length // LANES * LANES if length > 2 * LANES else 0
    spans = [(start, end) for start, end in ((0, whole), (whole, length)) if start < end]
    return [f"for (int {variable} = {start}; {variable} < {end}; {variable}++)" for start, end in spans]
