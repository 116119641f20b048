"""The small pieces of C: numbers, tables, indices, names and comments."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.ascii_names import in_ascii
from kennfeld.export.precision import TYPES, Precision

LANES = 4  # at -O2 a compiler vectorises only a loop whose length is a multiple of this
MAX_NAME_LENGTH = 40
BYTES = {"float": 4, "double": 8, "uint16_t": 2, "uint32_t": 4}
SUFFIXES = {"float": "f", "double": ""}  # of literals, and of the functions of libm

_NUMBERS_IN_A_LINE = 6


class ConstantTables:
    """The tables that the functions of one file share.

    Attributes:
        stored: The type of the tables of numbers.
        definitions: Each table as C.
        bytes: The size of all.
    """

    def __init__(self, stored: Precision) -> None:
        self.stored = stored
        self.definitions: list[str] = []
        self.bytes = 0
        self._names: dict[tuple[str, bytes], str] = {}

    def of_numbers(self, values: Floats) -> str:
        """The name of the table with these numbers."""
        key = (self.stored, values.tobytes())
        if key not in self._names:
            words = [literal(value, self.stored) for value in values.tolist()]
            self._names[key] = self._define("table", "stored", words)
            self.bytes += len(words) * BYTES[self.stored]
        return self._names[key]

    def of_indices(self, indices: Integers) -> str:
        """The name of the table with these indices."""
        c_type = "uint16_t" if indices.max() < 2**16 else "uint32_t"
        key = (c_type, indices.tobytes())
        if key not in self._names:
            words = [f"{index}u" for index in indices.tolist()]
            self._names[key] = self._define("index", c_type, words)
            self.bytes += len(words) * BYTES[c_type]
        return self._names[key]

    def _define(self, stem: str, c_type: str, words: Sequence[str]) -> str:
        name = f"{stem}{len(self.definitions)}"
        self.definitions.append(f"static const {c_type} {name}[{len(words)}] = {initialiser(words)};")
        return name


def initialiser(words: Sequence[str]) -> str:
    """The numbers of an array in braces, a few to a line."""
    starts = range(0, len(words), _NUMBERS_IN_A_LINE)
    lines = ",\n    ".join(", ".join(words[start : start + _NUMBERS_IN_A_LINE]) for start in starts)
    return f"{{\n    {lines}\n}}"


def literal(value: float, precision: Precision) -> str:
    """The shortest text that gives this number in that type."""
    with np.errstate(over="ignore"):
        number: Any = TYPES[precision](value)
    if np.isnan(number):
        return "NAN"
    if number == np.inf:
        return "INFINITY"
    if number == -np.inf:
        return "(-INFINITY)"
    text = str(number) + SUFFIXES[precision]
    if text.startswith("-"):
        return f"({text})"
    return text


def comment(text: str) -> str:
    """ASCII on one line that can neither end a comment nor continue it."""
    printable = re.sub(r"[^ -~]|\\", " ", in_ascii(text))
    # A space splits */ and /*, and the ?? that begins a trigraph.
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", printable)


def identifiers(names: Iterable[str], max_length: int = MAX_NAME_LENGTH) -> list[str]:
    """Letters, digits and _, different in more than case. Behind their prefix, none is a keyword."""
    by_capitals: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", comment(name)).strip("_")[:max_length] or "channel"
        word = stem
        count = 1
        while word.upper() in by_capitals:
            count += 1
            word = f"{stem}_{count}"
        by_capitals[word.upper()] = word
    return list(by_capitals.values())


def strides(index: Integers) -> list[int] | None:
    """The step along each axis, if the indices are an offset plus multiples of such steps."""
    offset = int(index.flat[0])
    steps = [0] * index.ndim
    for axis, length in enumerate(index.shape):
        if length > 1:
            steps[axis] = int(np.moveaxis(index, axis, -1).flat[1]) - offset
    regular = offset + np.tensordot(steps, np.indices(index.shape), 1)
    return steps if np.array_equal(regular, index) else None


def position(index: Integers, subscripts: Sequence[str]) -> str | None:
    """The C expression for `index[subscripts]`; None if the indices have no `strides`."""
    steps = strides(index)
    if steps is None:
        return None
    offset = int(index.flat[0])
    terms = []
    for step, subscript in zip(steps, subscripts, strict=True):
        if subscript.isdigit():
            offset += step * int(subscript)
        elif step == 1:
            terms.append(subscript)
        elif step:
            terms.append(f"({step} * {subscript})")
    return offset_sum(offset, terms)


def flat_position(shape: tuple[int, ...], subscripts: Sequence[str]) -> str:
    """The C expression for an element's number in an array of this shape."""
    place = position(np.arange(int(np.prod(shape))).reshape(shape), subscripts)
    assert place is not None
    return place


def offset_sum(offset: int, terms: Sequence[str]) -> str:
    """Their sum, without zeros."""
    return " + ".join(term for term in (*terms, str(offset)) if term != "0") or "0"


def loop(variable: str, end: int, start: int = 0) -> str:
    """The head of a loop."""
    return f"for (int32_t {variable} = {start}; {variable} < {end}; {variable}++)"


def nested(heads: Sequence[str], lines: Sequence[str]) -> list[str]:
    """The lines within a block in braces for each head, the first outermost."""
    body = list(lines)
    for head in reversed(heads):
        body = [f"{head} {{", *(f"    {line}" for line in body), "}"]
    return body


def vector_loops(variable: str, length: int) -> list[str]:
    """The head of a loop. A long one is split into a multiple of `LANES`, and the rest."""
    whole = length // LANES * LANES
    if length <= 2 * LANES or whole == length:
        return [loop(variable, length)]
    return [loop(variable, whole), loop(variable, length, start=whole)]
