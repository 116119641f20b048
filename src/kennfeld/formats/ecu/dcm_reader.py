"""Parsing the DCM exchange format (`KONSERVIERUNG_FORMAT 2.0`)."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, suggestion
from kennfeld.formats.ecu.parameters import Axis, Kind, Parameter, as_array, parse_number
from kennfeld.formats.limits import MAX_MAP_CELLS

# Each block's kind, how its axes are stored, and the sizes that follow its label.
BLOCKS: dict[str, tuple[Kind, Literal["own", "fixed", "shared"], str]] = {
    "FESTWERT": ("value", "own", ""),
    "TEXTSTRING": ("string", "own", ""),
    "FESTWERTEBLOCK": ("block", "own", "nx"),
    "STUETZSTELLENVERTEILUNG": ("axis", "own", "nx"),
    "KENNLINIE": ("curve", "own", "nx"),
    "FESTKENNLINIE": ("curve", "fixed", "nx"),
    "GRUPPENKENNLINIE": ("curve", "shared", "nx"),
    "KENNFELD": ("map", "own", "nx ny"),
    "FESTKENNFELD": ("map", "fixed", "nx ny"),
    "GRUPPENKENNFELD": ("map", "shared", "nx ny"),
}

# The keyword for words in place of each keyword for numbers.
FOR_WORDS = {"WERT": "TEXT", "ST/X": "ST_TX/X", "ST/Y": "ST_TX/Y"}

_FOR_NUMBERS = {words: numbers for numbers, words in FOR_WORDS.items()}
_ATTRIBUTES = ("LANGNAME", "DISPLAYNAME", "FUNKTION", "VAR", "EINHEIT_X", "EINHEIT_Y", "EINHEIT_W")
_PREAMBLES = {"FUNKTIONEN": "FKT", "VARIANTENKODIERUNG": "KRITERIUM"}
_SHARED_AXIS = re.compile(r"\*\s*(SST[XY])\s+(\S.*)")
_WORD = re.compile(r'"((?:\\"|[^"])*)"')


@dataclass
class _Block:
    """What stands between a block's first line and its END."""

    keyword: str
    label: str
    sizes: list[int]
    line: int
    attributes: dict[str, str] = field(default_factory=dict)
    lists: dict[str, list[float | str]] = field(default_factory=lambda: {key: [] for key in FOR_WORDS})
    # For each ST/Y, its line and how many values came before it.
    row_starts: list[tuple[int, int]] = field(default_factory=list)


class _LineError(Exception):
    """A cause, and the line to which it belongs."""


def split_lines(text: str) -> list[str]:
    """The lines as an editor numbers them, with their endings."""
    return io.StringIO(text, newline="").readlines()


def parse_dcm(text: str, source: str) -> list[Parameter]:
    """Every label of the file, in its order."""
    try:
        blocks = list(_blocks(_statements(text)))
        shared = {block.label: block for block in blocks if block.keyword == "STUETZSTELLENVERTEILUNG"}
        return [_parameter(block, shared) for block in blocks]
    except _LineError as error:
        raise InputError(f"{source}, line {error.args[1]}: {error.args[0]}") from None


def _statements(text: str) -> Iterator[tuple[int, str, str]]:
    """Line number, keyword and the rest, for all but comments."""
    for number, raw in enumerate(split_lines(text.rstrip("\x1a")), start=1):
        line = raw.strip()
        if line.startswith(("*", "!", ".")):
            if match := _SHARED_AXIS.fullmatch(line):
                yield number, f"*{match[1]}", match[2]
        elif line:
            keyword, *rest = line.split(maxsplit=1)
            yield number, keyword, "".join(rest)


def _blocks(statements: Iterator[tuple[int, str, str]]) -> Iterator[_Block]:
    line, keyword, rest = next(statements, (1, "", ""))
    if keyword != "KONSERVIERUNG_FORMAT" or not rest.startswith("2."):
        raise _LineError('expected "KONSERVIERUNG_FORMAT 2.0"; export the dataset as DCM 2.0', line)
    for line, keyword, rest in statements:
        if keyword in _PREAMBLES:
            if next((key for _, key, _ in statements if key != _PREAMBLES[keyword]), "") != "END":
                raise _LineError(f"{keyword} has no END; add it", line)
        elif keyword in BLOCKS:
            yield _fill(_open(keyword, rest, line), statements)
        elif keyword not in ("MODULKOPF", "*SSTX", "*SSTY"):
            raise _LineError(f'"{keyword[:40]}" begins no block; {suggestion(keyword[:40], BLOCKS)}', line)


def _open(keyword: str, rest: str, line: int) -> _Block:
    kind, _, expected = BLOCKS[keyword]
    label, *sizes = rest.replace("@", " ").split() or [""]
    counts = (1, 2) if kind == "block" else (len(expected.split()),)
    if (
        not label
        or len(sizes) not in counts
        or not all(re.fullmatch(r"0*[1-9][0-9]{0,17}", n) for n in sizes)
    ):
        form = f"{keyword} label {expected}".strip()
        raise _LineError(f'expected "{form}", not "{keyword} {rest[:80]}"', line)
    if math.prod(map(int, sizes)) > MAX_MAP_CELLS:
        raise _LineError(f"{label} has more than {MAX_MAP_CELLS} cells, which is the limit", line)
    return _Block(keyword, label, [int(size) for size in sizes], line)


def _fill(block: _Block, statements: Iterator[tuple[int, str, str]]) -> _Block:
    for line, keyword, rest in statements:
        if keyword == "END":
            return block
        if keyword in BLOCKS:
            raise _LineError(f"{block.label} has no END before the block at line {line}; add it", block.line)
        if (listed := _FOR_NUMBERS.get(keyword, keyword)) in block.lists:
            items = _items(rest, keyword in _FOR_NUMBERS, block.label, line)
            block.lists[listed] += items
            if listed == "ST/Y":
                block.row_starts += [(line, len(block.lists["WERT"]))] * len(items)
        elif keyword in (*_ATTRIBUTES, "*SSTX", "*SSTY"):
            block.attributes[keyword] = rest[1:-1] if rest[:1] == rest[-1:] == '"' else rest
        else:
            remedy = suggestion(keyword[:40], (*FOR_WORDS, *_FOR_NUMBERS, *_ATTRIBUTES, "END"))
            raise _LineError(f'"{keyword[:40]}" is no keyword in {block.label}; {remedy}', line)
    raise _LineError(f"{block.label} has no END, so the file is cut short; export it again", block.line)


def _items(rest: str, are_words: bool, label: str, line: int) -> list[float | str]:
    if are_words:
        if _WORD.sub("", rest).strip():
            raise _LineError(f"{label}: words need a quotation mark on each side", line)
        return [word.replace('\\"', '"') for word in _WORD.findall(rest)]
    try:
        return [parse_number(word) for word in rest.split()]
    except InputError as error:
        raise _LineError(f"{label}: {error}", line) from None


def _parameter(block: _Block, shared: dict[str, _Block]) -> Parameter:
    kind = BLOCKS[block.keyword][0]
    letters = {"curve": "X", "map": "XY"}.get(kind, "")
    content = "ST/X" if kind == "axis" else "WERT"
    for keyword, items in block.lists.items():
        if items and keyword not in (content, *(f"ST/{letter}" for letter in letters)):
            raise _LineError(f"{block.label} is a {block.keyword}, which has no {keyword}", block.line)
    axes = tuple(
        _axis(block, letter, size, shared) for letter, size in zip(letters, block.sizes, strict=False)
    )
    if block.row_starts:
        ends = [start for _, start in block.row_starts[1:]] + [len(block.lists["WERT"])]
        for (line, start), end in zip(block.row_starts, ends, strict=True):
            if end - start != block.sizes[0]:
                cause = f"{block.label} has {end - start} values after this ST/Y, not {block.sizes[0]}"
                raise _LineError(f"{cause}; correct the row", line)
    values = _counted(block, content, math.prod(block.sizes)).reshape(block.sizes[::-1])
    unit = block.attributes.get("EINHEIT_X" if kind == "axis" else "EINHEIT_W", "")
    quantity = Channel(block.attributes.get("LANGNAME", ""), unit)
    return Parameter(block.label, kind, values, quantity, axes, block.attributes.get("VAR", ""), block.line)


def _axis(block: _Block, letter: str, size: int, shared: dict[str, _Block]) -> Axis:
    storage, keyword = BLOCKS[block.keyword][1], f"ST/{letter}"
    reference, unit = (block.attributes.get(key + letter, "") for key in ("*SST", "EINHEIT_"))
    if origin := shared.get(reference):
        unit = unit or origin.attributes.get("EINHEIT_X", "")
        block.lists[keyword] = block.lists[keyword] or origin.lists["ST/X"]
    points = _counted(block, keyword, size)
    if origin and "VAR" not in origin.attributes and not _agree(points, as_array(origin.lists["ST/X"])):
        cause = (
            f"the {keyword} of {block.label} differ from its shared axis {reference} at line {origin.line}"
        )
        raise _LineError(f"{cause}; make them equal", block.line)
    storage = "shared" if reference and storage == "own" else storage
    return Axis(points, Channel(reference or letter.lower(), unit), storage, reference)


def _agree(own: NDArray[Any], shared: NDArray[Any]) -> bool:
    """Tools print the two copies with different numbers of digits, or only one as words."""
    if own.shape != shared.shape or "O" in (own.dtype.kind, shared.dtype.kind):
        return own.shape == shared.shape
    return np.allclose(own / 2, shared / 2, rtol=1e-5, atol=0)


def _counted(block: _Block, keyword: str, size: int) -> NDArray[Any]:
    if (count := len(block.lists[keyword])) != size:
        cause = f"{block.label} has {count} values under {keyword}, and its size calls for {size}"
        raise _LineError(f"{cause}; correct the size or the values", block.line)
    return as_array(block.lists[keyword])
