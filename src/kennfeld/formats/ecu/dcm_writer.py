"""Writing the DCM exchange format. Every number reads back to the same float."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.errors import InputError
from kennfeld.core.maps import check_label
from kennfeld.core.version import __version__
from kennfeld.formats.ecu.dcm_reader import BLOCKS, FOR_WORDS, split_lines
from kennfeld.formats.ecu.parameters import Parameter, number_text

_VALUES_PER_LINE = 6
_KEYWORDS: dict[tuple[str, str], str] = {
    (kind, storage): keyword for keyword, (kind, storage, _) in BLOCKS.items()
}


def dcm_bytes(parameters: Sequence[Parameter], title: str = "", remarks: Sequence[str] = ()) -> bytes:
    """A new file of these labels, with the remarks as comments."""
    lines = dcm_head(title, remarks)
    for parameter in parameters:
        lines += _block(parameter)
    return "\r\n".join(lines).encode()


def dcm_head(title: str, remarks: Sequence[str] = ()) -> list[str]:
    """The lines with which a new file in UTF-8 begins."""
    lines = ['* encoding="UTF-8"', f"* Created by kennfeld {__version__}"]
    if title:
        lines.append(f"* Study: {_text(title)}")
    lines += [f"* {_text(remark)}" for remark in remarks]
    return [*lines, "", "KONSERVIERUNG_FORMAT 2.0", ""]


def patch_dcm(text: str, changed: Sequence[Parameter]) -> str:
    """The file with new numbers in these labels, and new labels at its end. All other lines stay."""
    lines = split_lines(text.rstrip("\x1a"))
    ending = lines[0][len(lines[0].rstrip("\r\n")) :] or "\r\n"
    for parameter in sorted((p for p in changed if p.line), key=lambda p: -p.line):
        end = next(at for at in range(parameter.line, len(lines)) if lines[at].split()[:1] == ["END"])
        kept = [line for line in lines[parameter.line : end] if "".join(line.split()[:1]) not in FOR_WORDS]
        lines[parameter.line : end] = kept + [line + ending for line in _content(parameter)]
    lines += [ending + line for parameter in changed if not parameter.line for line in _block(parameter)]
    return "".join(lines)


def _block(parameter: Parameter) -> Iterator[str]:
    if parameter.kind == "other":
        raise InputError(f'DCM has no block for a label like "{parameter.label}"; write .cdfx')
    check_label(parameter.label)
    storages = {axis.storage for axis in parameter.axes}
    storage = "shared" if "shared" in storages else "fixed" if storages == {"fixed"} else "own"
    sizes = (" @ " if parameter.kind == "block" else " ").join(map(str, reversed(parameter.values.shape)))
    yield f"{_KEYWORDS[parameter.kind, storage]} {parameter.label} {sizes}".rstrip()
    if parameter.kind == "axis":
        yield "*SST"
    yield f'   LANGNAME "{_text(parameter.quantity.name)}"'
    if parameter.variant:
        yield f"   VAR {_text(parameter.variant)}"
    for letter, axis in zip("XY", parameter.axes, strict=False):
        yield f'   EINHEIT_{letter} "{_text(axis.channel.unit)}"'
    if parameter.kind != "string":
        yield f'   EINHEIT_{"X" if parameter.kind == "axis" else "W"} "{_text(parameter.quantity.unit)}"'
    for letter, axis in zip("XY", parameter.axes, strict=False):
        if axis.reference:
            yield f"*SST{letter} {_text(axis.reference)}"
    yield from _content(parameter)
    yield from ("END", "")


def _content(parameter: Parameter) -> Iterator[str]:
    if parameter.axes:
        yield from _list("ST/X", parameter.axes[0].points)
    for position, row in enumerate(np.atleast_2d(parameter.values)):
        if parameter.kind == "map":
            yield from _list("ST/Y", parameter.axes[1].points[position : position + 1])
        # Some parsers take each line of a block for one of its rows.
        width = len(row) if parameter.kind == "block" else _VALUES_PER_LINE
        yield from _list("ST/X" if parameter.kind == "axis" else "WERT", row, width)


def _list(keyword: str, values: NDArray[Any], width: int = _VALUES_PER_LINE) -> Iterator[str]:
    for are_words, run in groupby(values.tolist(), key=lambda value: isinstance(value, str)):
        items = [f'"{_text(value)}"' if are_words else number_text(value) for value in run]
        for start in range(0, len(items), width):
            yield "   ".join(
                ["", FOR_WORDS[keyword] if are_words else keyword, *items[start : start + width]]
            )


def _text(text: str) -> str:
    """Tools disagree on escapes, so whatever could end a string or a line is replaced."""
    return "".join(c if c.isprintable() else " " for c in text).replace('"', "'").replace("\\", "/")
