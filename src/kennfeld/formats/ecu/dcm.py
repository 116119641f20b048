"""The DCM exchange format (`KONSERVIERUNG_FORMAT 2.0`): reading, writing, and rewriting a file in place.

A file is a sequence of blocks, one for each label. Every number that is written reads back to the same float.

    KENNFELD KF_IGN 2 2
       EINHEIT_W "deg"
       ST/X   1000   3000
       ST/Y   20
       WERT   18     30
       ST/Y   80
       WERT   9      21
    END
"""

import io
import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.maps import Map, check_label, grid_points
from kennfeld.core.version import __version__
from kennfeld.formats.ecu.encodings import CTRL_Z, decode_dataset
from kennfeld.formats.ecu.parameters import (
    Axis,
    CellMarks,
    Kind,
    Parameter,
    Storage,
    as_array,
    has_words,
    number_text,
    parse_number,
    printable,
)
from kennfeld.formats.limits import MAX_MAP_CELLS


class _BlockType(NamedTuple):
    """What a block holds, how its axes are stored, and the sizes that follow its label."""

    kind: Kind
    storage: Storage
    sizes: str


_BLOCK_TYPES = {
    "FESTWERT": _BlockType("value", "own", ""),
    "TEXTSTRING": _BlockType("string", "own", ""),
    "FESTWERTEBLOCK": _BlockType("block", "own", "nx"),
    "STUETZSTELLENVERTEILUNG": _BlockType("axis", "own", "nx"),
    "KENNLINIE": _BlockType("curve", "own", "nx"),
    "FESTKENNLINIE": _BlockType("curve", "fixed", "nx"),
    "GRUPPENKENNLINIE": _BlockType("curve", "shared", "nx"),
    "KENNFELD": _BlockType("map", "own", "nx ny"),
    "FESTKENNFELD": _BlockType("map", "fixed", "nx ny"),
    "GRUPPENKENNFELD": _BlockType("map", "shared", "nx ny"),
}
_BLOCK_KEYWORDS = {(entry.kind, entry.storage): keyword for keyword, entry in _BLOCK_TYPES.items()}

# Each keyword for numbers has a counterpart for the words of an enumeration.
_FOR_WORDS = {"WERT": "TEXT", "ST/X": "ST_TX/X", "ST/Y": "ST_TX/Y"}
_FOR_NUMBERS = {words: numbers for numbers, words in _FOR_WORDS.items()}

_ATTRIBUTES = ("LANGNAME", "DISPLAYNAME", "FUNKTION", "VAR", "EINHEIT_X", "EINHEIT_Y", "EINHEIT_W")
_INNER_KEYWORDS = (*_FOR_WORDS, *_FOR_NUMBERS, *_ATTRIBUTES, "END")
_AXIS_REFERENCES = ("*SSTX", "*SSTY")
# The blocks that declare functions and variants.
_DECLARATIONS = ("FUNKTIONEN", "VARIANTENKODIERUNG")

_AXIS_REFERENCE = re.compile(r"\*\s*(SST[XY])\s+(\S.*)")
_QUOTED_WORD = re.compile(r'"((?:\\"|[^"])*)"')
_SIZE = re.compile(r"0*[1-9][0-9]{0,17}")
_VALUES_PER_LINE = 6
_UTF8_LINE = '* encoding="UTF-8"'


def _split_lines(text: str) -> list[str]:
    """The lines as an editor numbers them, with their endings."""
    return io.StringIO(text, newline="").readlines()


def _keyword(line: str) -> str:
    """The line's first word, or "" if it is empty."""
    return "".join(line.split(maxsplit=1)[:1])


def _content_keywords(kind: Kind) -> tuple[str, str]:
    """The keywords of a block's values and of their unit. The values of a shared axis are breakpoints."""
    if kind == "axis":
        return "ST/X", "EINHEIT_X"
    return "WERT", "EINHEIT_W"


# Reading


class _Statement(NamedTuple):
    """A line that is no comment: its number, its first word and the rest."""

    line: int
    keyword: str
    rest: str


class _LineError(InputError):
    """An error, and the line to which it belongs."""

    def __init__(self, problem: str, line: int, *, remedy: str = "") -> None:
        super().__init__(problem, remedy=remedy)
        self.line = line


@dataclass(kw_only=True)
class _DcmBlock:
    """What stands between a block's first line and its END.

    Attributes:
        lists: The items after each keyword for numbers, or after its counterpart for words.
        row_starts: For each ST/Y, its line and how many values came before it.
        fault: The first in it. It makes only this label unreadable.
    """

    keyword: str
    label: str
    line: int
    sizes: list[int] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)
    lists: dict[str, list[float | str]] = field(default_factory=lambda: {key: [] for key in _FOR_WORDS})
    row_starts: list[tuple[int, int]] = field(default_factory=list)
    fault: _LineError | None = None


def parse(content: bytes, source: str, encoding: str | None = None) -> list[Parameter]:
    """Every label of the file, in its order. Only a fault that hides where blocks begin and end is raised."""
    text = decode_dataset(content, source, encoding).text
    try:
        blocks = list(_read_blocks(_statements(text)))
    except _LineError as error:
        raise InputError(error.problem, place=f"{source}, line {error.line}", remedy=error.remedy) from None
    axis_blocks = [block for block in blocks if block.keyword == "STUETZSTELLENVERTEILUNG"]
    shared_axes = {block.label: block for block in axis_blocks if not _label(block, {}).is_unread}
    return [_label(block, shared_axes) for block in blocks]


def _statements(text: str) -> Iterator[_Statement]:
    """The references to shared axes are among them, although they are written as comments."""
    for number, raw in enumerate(_split_lines(text.rstrip(CTRL_Z)), start=1):
        line = raw.strip()
        if line.startswith(("*", "!", ".")):
            reference = _AXIS_REFERENCE.fullmatch(line)
            if reference:
                yield _Statement(number, f"*{reference[1]}", reference[2])
        elif line:
            keyword, *rest = line.split(maxsplit=1)
            yield _Statement(number, keyword, "".join(rest))


def _read_blocks(statements: Iterator[_Statement]) -> Iterator[_DcmBlock]:
    first = next(statements, _Statement(1, "", ""))
    if first.keyword != "KONSERVIERUNG_FORMAT" or not first.rest.startswith("2."):
        raise _LineError(
            'expected "KONSERVIERUNG_FORMAT 2.0"', first.line, remedy="export the dataset as DCM 2.0"
        )
    for statement in statements:
        if statement.keyword in _DECLARATIONS:
            _body(statement, statement.keyword, statements)
        elif statement.keyword not in ("MODULKOPF", *_AXIS_REFERENCES):
            yield _read_block(statement, statements)


def _body(head: _Statement, name: str, statements: Iterator[_Statement]) -> list[_Statement]:
    """Take the statements up to the END."""
    body: list[_Statement] = []
    for statement in statements:
        if statement.keyword == "END":
            return body
        if statement.keyword in _BLOCK_TYPES:
            raise _LineError(
                f"{name} has no END before the block at line {statement.line}", head.line, remedy="add it"
            )
        body.append(statement)
    raise _LineError(f"{name} has no END, so the file is cut short", head.line, remedy="export it again")


def _read_block(head: _Statement, statements: Iterator[_Statement]) -> _DcmBlock:
    label, *sizes = head.rest.replace("@", " ").split() or [""]
    block = _DcmBlock(keyword=head.keyword, label=label, line=head.line)
    if head.keyword not in _BLOCK_TYPES:
        return _unknown_block(block, head, statements)
    if not label:
        raise _LineError(f"{head.keyword} has no label", head.line, remedy="add it")
    body = _body(head, label, statements)
    variants = [statement.rest for statement in body if statement.keyword == "VAR"]
    if variants:
        block.attributes["VAR"] = ", ".join(map(_unquoted, variants))
    try:
        block.sizes = _sizes(head, sizes)
        for statement in body:
            _add_statement(block, statement)
    except _LineError as error:
        block.fault = error
    return block


def _unknown_block(block: _DcmBlock, head: _Statement, statements: Iterator[_Statement]) -> _DcmBlock:
    """A block of another type than the standard's can be copied, if it has a label and an END."""
    shown = head.keyword[:40]
    block.fault = _LineError(f'"{shown}" begins no block', head.line, remedy=suggestion(shown, _BLOCK_TYPES))
    if not block.label or head.keyword in _INNER_KEYWORDS:
        raise block.fault
    try:
        _body(head, block.label, statements)
    except _LineError:
        raise block.fault from None
    return block


def _sizes(head: _Statement, sizes: list[str]) -> list[int]:
    block_type = _BLOCK_TYPES[head.keyword]
    if block_type.kind == "block":
        has_its_sizes = len(sizes) in (1, 2)
    else:
        has_its_sizes = len(sizes) == len(block_type.sizes.split())
    if not has_its_sizes or not all(map(_SIZE.fullmatch, sizes)):
        expected = f"{head.keyword} label {block_type.sizes}".strip()
        raise _LineError(f'expected "{expected}", not "{head.keyword} {head.rest[:80]}"', head.line)
    if math.prod(map(int, sizes)) > MAX_MAP_CELLS:
        raise _LineError(f"it has more than {MAX_MAP_CELLS} cells, which is the limit", head.line)
    return [int(size) for size in sizes]


def _add_statement(block: _DcmBlock, statement: _Statement) -> None:
    line, keyword, rest = statement
    list_keyword = _FOR_NUMBERS.get(keyword, keyword)
    if list_keyword in block.lists:
        items = _items(rest, line, are_words=keyword in _FOR_NUMBERS)
        block.lists[list_keyword] += items
        if list_keyword == "ST/Y":
            block.row_starts += [(line, len(block.lists["WERT"])) for _ in items]
    elif keyword not in (*_ATTRIBUTES, *_AXIS_REFERENCES):
        remedy = suggestion(keyword[:40], _INNER_KEYWORDS)
        raise _LineError(f'"{keyword[:40]}" is no keyword', line, remedy=remedy)
    elif keyword != "VAR":
        block.attributes[keyword] = _unquoted(rest)


def _unquoted(text: str) -> str:
    if text.startswith('"') and text.endswith('"'):
        return text[1:-1]
    return text


def _items(rest: str, line: int, *, are_words: bool) -> list[float | str]:
    if are_words:
        if _QUOTED_WORD.sub("", rest).strip():
            raise _LineError("words need a quotation mark on each side", line)
        return [word.replace('\\"', '"') for word in _QUOTED_WORD.findall(rest)]
    try:
        return [parse_number(word) for word in rest.split()]
    except InputError as error:
        raise _LineError(error.problem, line, remedy=error.remedy) from None


def _label(block: _DcmBlock, shared_axes: dict[str, _DcmBlock]) -> Parameter:
    fault = block.fault
    if fault is None:
        try:
            return _parameter(block, shared_axes)
        except _LineError as error:
            fault = error
    variant = block.attributes.get("VAR", "")
    return Parameter.unreadable(block.label, fault, variant=variant, line=block.line, problem_line=fault.line)


def _parameter(block: _DcmBlock, shared_axes: dict[str, _DcmBlock]) -> Parameter:
    kind = _BLOCK_TYPES[block.keyword].kind
    letters = {"curve": "X", "map": "XY"}.get(kind, "")
    value_keyword, unit_keyword = _content_keywords(kind)
    allowed = [value_keyword, *(f"ST/{letter}" for letter in letters)]
    for keyword, items in block.lists.items():
        if items and keyword not in allowed:
            raise _LineError(f"it is a {block.keyword}, which has no {keyword}", block.line)
    axes = [
        _axis(block, letter, size, shared_axes) for letter, size in zip(letters, block.sizes, strict=False)
    ]
    _check_row_lengths(block)
    values = _checked_array(block, value_keyword, math.prod(block.sizes))
    return Parameter(
        label=block.label,
        kind=kind,
        values=values.reshape(block.sizes[::-1]),
        quantity=Channel(block.attributes.get("LANGNAME", ""), block.attributes.get(unit_keyword, "")),
        axes=tuple(axes),
        variant=block.attributes.get("VAR", ""),
        line=block.line,
    )


def _check_row_lengths(block: _DcmBlock) -> None:
    if not block.row_starts:
        return
    ends = [start for _, start in block.row_starts[1:]] + [len(block.lists["WERT"])]
    for (line, start), end in zip(block.row_starts, ends, strict=True):
        if end - start != block.sizes[0]:
            cause = f"it has {end - start} values after this ST/Y, not {block.sizes[0]}"
            raise _LineError(cause, line, remedy="correct the row")


def _axis(block: _DcmBlock, letter: str, size: int, shared_axes: dict[str, _DcmBlock]) -> Axis:
    keyword = f"ST/{letter}"
    reference = block.attributes.get(f"*SST{letter}", "")
    unit = block.attributes.get(f"EINHEIT_{letter}", "")
    shared = shared_axes.get(reference)
    if shared:
        unit = unit or shared.attributes.get("EINHEIT_X", "")
        block.lists[keyword] = block.lists[keyword] or shared.lists["ST/X"]
    points = _checked_array(block, keyword, size)
    if shared and "VAR" not in shared.attributes and not _agree(points, as_array(shared.lists["ST/X"])):
        raise _LineError(
            f"its {keyword} differ from its shared axis {reference} at line {shared.line}",
            block.line,
            remedy="make them equal",
        )
    storage = _BLOCK_TYPES[block.keyword].storage
    if reference and storage == "own":
        storage = "shared"
    channel = Channel(reference or letter.lower(), unit)
    return Axis(points=points, channel=channel, storage=storage, reference=reference)


def _agree(own: NDArray[Any], shared: NDArray[Any]) -> bool:
    """Tools print the two copies with different numbers of digits, or only one as words."""
    if own.shape != shared.shape:
        return False
    if has_words(own) or has_words(shared):
        return True
    # Halved, so that no difference overflows.
    return np.allclose(own / 2, shared / 2, rtol=1e-5, atol=0, equal_nan=True)


def _checked_array(block: _DcmBlock, keyword: str, size: int) -> NDArray[Any]:
    items = block.lists[keyword]
    if len(items) != size:
        cause = f"it has {len(items)} values under {keyword}, and its size calls for {size}"
        raise _LineError(cause, block.line, remedy="correct the size or the values")
    return as_array(items)


# Writing a new file


def write_dataset(parameters: Sequence[Parameter], title: str, remarks: Sequence[str] = ()) -> bytes:
    """A new file of these labels, with the remarks as comments."""
    lines = [_UTF8_LINE, *_head_lines(title, remarks)]
    lines += _variant_coding([parameter.variant for parameter in parameters])
    for parameter in parameters:
        lines += _block_lines(parameter)
    return "\r\n".join(lines).encode()


def write_maps(maps: Sequence[Map], title: str, marks: CellMarks) -> bytes:
    """A new file of these maps, with a comment for each marked cell."""
    remarks = []
    for table in maps:
        if table.label not in marks:
            continue
        for point, mark in zip(grid_points(table.breakpoints), marks[table.label].ravel(), strict=False):
            if mark:
                place = ", ".join(f"{coordinate:g}" for coordinate in point)
                remarks.append(f"{table.label} at {place}: {mark}")
    return write_dataset([Parameter.from_map(table) for table in maps], title, remarks)


def _head_lines(title: str, remarks: Sequence[str] = ()) -> list[str]:
    lines = [f"* Created by kennfeld {__version__}"]
    if title:
        lines.append(f"* Study: {_safe(title)}")
    lines += [f"* {_safe(remark)}" for remark in remarks]
    return [*lines, "", "KONSERVIERUNG_FORMAT 2.0", ""]


def _variant_coding(variants: Sequence[str]) -> list[str]:
    """The block that declares each criterion of these variants with its values; nothing if there is none."""
    criteria: dict[str, dict[str, None]] = {}
    for variant in filter(None, variants):
        for pair in _safe(variant).split(","):
            name, _, value = pair.partition("=")
            criteria.setdefault(name.strip(), {})[value.strip()] = None
    if not criteria:
        return []
    entries = [f"   KRITERIUM {name} {' '.join(values)}" for name, values in criteria.items()]
    return ["VARIANTENKODIERUNG", *entries, "END", ""]


def _block_lines(parameter: Parameter) -> Iterator[str]:
    if parameter.kind == "other":
        raise InputError(f'DCM has no block for a label like "{parameter.label}"', remedy="write .cdfx")
    check_label(parameter.label)
    keyword = _BLOCK_KEYWORDS[parameter.kind, _block_storage(parameter.axes)]
    separator = " @ " if parameter.kind == "block" else " "
    sizes = separator.join(map(str, reversed(parameter.values.shape)))
    yield f"{keyword} {parameter.label} {sizes}".rstrip()
    if parameter.kind == "axis":
        yield "*SST"
    yield f'   LANGNAME "{_safe(parameter.quantity.name)}"'
    if parameter.variant:
        yield f"   VAR {_safe(parameter.variant)}"
    for letter, axis in zip("XY", parameter.axes, strict=False):
        yield f'   EINHEIT_{letter} "{_safe(axis.channel.unit)}"'
    if parameter.kind != "string":
        _, unit_keyword = _content_keywords(parameter.kind)
        yield f'   {unit_keyword} "{_safe(parameter.quantity.unit)}"'
    for letter, axis in zip("XY", parameter.axes, strict=False):
        if axis.reference:
            yield f"*SST{letter} {_safe(axis.reference)}"
    yield from _content_lines(parameter)
    yield "END"
    yield ""


def _block_storage(axes: Sequence[Axis]) -> Storage:
    """A block's keyword states one kind of storage for all its axes."""
    storages = {axis.storage for axis in axes}
    if "shared" in storages:
        return "shared"
    if storages == {"fixed"}:
        return "fixed"
    return "own"


def _content_lines(parameter: Parameter) -> Iterator[str]:
    """The breakpoints and the values."""
    value_keyword, _ = _content_keywords(parameter.kind)
    if parameter.axes:
        yield from _list_lines("ST/X", parameter.axes[0].points)
    for position, row in enumerate(np.atleast_2d(parameter.values)):
        if parameter.kind == "map":
            yield from _list_lines("ST/Y", parameter.axes[1].points[position : position + 1])
        if parameter.kind == "block":
            # Some parsers take each line of a block for one of its rows.
            yield from _list_lines(value_keyword, row, per_line=len(row))
        else:
            yield from _list_lines(value_keyword, row)


def _list_lines(keyword: str, values: NDArray[Any], per_line: int = _VALUES_PER_LINE) -> Iterator[str]:
    for are_words, run in groupby(values.tolist(), key=lambda value: isinstance(value, str)):
        if are_words:
            line_keyword = _FOR_WORDS[keyword]
            items = [f'"{_safe(word)}"' for word in run]
        else:
            line_keyword = keyword
            items = [number_text(number) for number in run]
        for start in range(0, len(items), per_line):
            yield "   ".join(["", line_keyword, *items[start : start + per_line]])


def _safe(text: str) -> str:
    """Tools disagree on escapes, so whatever could end a string or a line is replaced."""
    return printable(text).replace('"', "'").replace("\\", "/")


# Rewriting a file, so that its comments and attributes stay


def rewrite(
    content: bytes,
    changed: Sequence[Parameter],
    labels: Collection[str] | None,
    title: str,
    encoding: str | None = None,
) -> bytes:
    """The file with new numbers in the changed labels. If `labels` are given, all others are left out."""
    original = decode_dataset(content, "the dataset", encoding)
    text = _patch(original.text, changed)
    if labels is None:
        return text.encode(original.encoding, "replace")
    excerpt = "\r\n".join(_excerpt(text, labels))
    head = "\r\n".join([*_head_lines(title), ""])
    if original.is_guess and _depends_on_code_page(excerpt, original.encoding):
        # A wrong guess would be there for good in UTF-8. The file's own bytes are right whatever they mean.
        return (head + excerpt).encode(original.encoding, "replace")
    return f"{_UTF8_LINE}\r\n{head}{excerpt}".encode()


def _depends_on_code_page(text: str, encoding: str) -> bool:
    """ASCII, and signs such as ° and ü, are the same bytes in Western and in Central Europe."""
    content = text.encode(encoding, "replace")
    return any(content.decode(code_page, "replace") != text for code_page in ("cp1252", "cp1250"))


def _patch(text: str, changed: Sequence[Parameter]) -> str:
    """The text with new numbers in these labels, and new labels at its end. All other lines stay."""
    lines = _split_lines(text.rstrip(CTRL_Z))
    line_ending = lines[0].removeprefix(lines[0].rstrip("\r\n")) or "\r\n"
    existing = [parameter for parameter in changed if not parameter.is_new]
    # From the bottom up, so that the blocks still to be patched keep their line numbers.
    for parameter in sorted(existing, key=lambda parameter: -parameter.line):
        start = parameter.line
        end = next(at for at in range(start, len(lines)) if _keyword(lines[at]) == "END")
        kept = [line for line in lines[start:end] if _keyword(line) not in _FOR_WORDS]
        lines[start:end] = kept + [line + line_ending for line in _content_lines(parameter)]
    for parameter in changed:
        if parameter.is_new:
            lines += [line_ending + line for line in _block_lines(parameter)]
    return "".join(lines)


def _excerpt(text: str, labels: Collection[str]) -> list[str]:
    """The blocks of these labels, after the declarations of their functions and variants.

    A block on shared axes names them and holds a copy of their breakpoints, so the axes' own are left out.
    """
    blocks = _lines_by_block(text)
    chosen = []
    for block in blocks:
        if _keyword(block[0]) in _BLOCK_TYPES and _words(block[0].replace("@", " "))[1] in labels:
            chosen += [*block, ""]
    return [*_declarations_for(chosen, blocks), *chosen]


def _declarations_for(chosen: list[str], blocks: list[list[str]]) -> list[str]:
    """The lines that declare the functions and variants to which the chosen lines refer."""
    functions = {name for line in chosen if _keyword(line) == "FUNKTION" for name in _words(line)[1:]}
    variants = [
        _unquoted(line.strip().removeprefix("VAR").strip()) for line in chosen if _keyword(line) == "VAR"
    ]
    variant_coding = _variant_coding(variants)  # for a file that lacks its own
    declarations = []
    for block in blocks:
        if _keyword(block[0]) == "FUNKTIONEN":
            entries = [line for line in block if _keyword(line) == "FKT"]
            needed = [line for line in entries if functions.intersection(_words(line)[1:2])]
            if needed:
                declarations += [block[0], *needed, block[-1], ""]
        elif _keyword(block[0]) == "VARIANTENKODIERUNG" and variants:
            variant_coding = [*block, ""]
    return declarations + variant_coding


def _lines_by_block(text: str) -> list[list[str]]:
    """The lines of each block, from its keyword to its END."""
    blocks: list[list[str]] = []
    is_open = False
    for line in _split_lines(text):
        keyword = _keyword(line)
        if not is_open and (keyword in _BLOCK_TYPES or keyword in _DECLARATIONS):
            blocks.append([])
            is_open = True
        if is_open:
            blocks[-1].append(line.rstrip("\r\n"))
            is_open = keyword != "END"
    return blocks


def _words(line: str) -> list[str]:
    return line.replace('"', " ").replace(",", " ").split()
