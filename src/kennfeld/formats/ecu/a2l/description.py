"""The objects of an A2L file, as the library xba2l parses them.

Only the whole file is checked here. A label is checked when it is first used, so that one that is not
supported is no obstacle to the others.
"""

import gc
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kennfeld.core.errors import InputError
from kennfeld.formats.encoding import decode
from kennfeld.formats.limits import read_document

# An object of xba2l, whose attributes are the standard's keywords in lower case.
A2lObject: TypeAlias = Any

# The NumPy type of each data type, and the keyword that states its alignment.
_DATA_TYPES = {
    "UBYTE": ("u1", "alignment_byte"),
    "SBYTE": ("i1", "alignment_byte"),
    "UWORD": ("u2", "alignment_word"),
    "SWORD": ("i2", "alignment_word"),
    "ULONG": ("u4", "alignment_long"),
    "SLONG": ("i4", "alignment_long"),
    "A_UINT64": ("u8", "alignment_int64"),
    "A_INT64": ("i8", "alignment_int64"),
    "FLOAT16_IEEE": ("f2", "alignment_float16_ieee"),
    "FLOAT32_IEEE": ("f4", "alignment_float32_ieee"),
    "FLOAT64_IEEE": ("f8", "alignment_float64_ieee"),
    # The sizes of RESERVED.
    "BYTE": ("u1", "alignment_byte"),
    "WORD": ("u2", "alignment_word"),
    "LONG": ("u4", "alignment_long"),
}

_INCLUDE = re.compile(r'\n[ \t]*/include\s+"?([^"\r\n]+?)"?[ \t]*(?=[\r\n]|/[*/])')
# What xba2l prints when it leaves out a block. Without one of these, every label could be misread.
_ESSENTIAL_BLOCK_FAILED = re.compile(r"read node fail.*key: (module|mod_common|mod_par|variant_coding),")


def unsupported(what: str) -> InputError:
    """The error for something in an A2L file that is valid, but cannot be used."""
    return InputError(
        f"{what} is not supported", remedy="export the label as DCM or CDFX, and use that without the A2L"
    )


def number_type(data_type: str) -> np.dtype[Any]:
    """The NumPy type of a data type such as "UWORD"."""
    if data_type not in _DATA_TYPES:
        raise unsupported(f"its data type {data_type}")
    return np.dtype(_DATA_TYPES[data_type][0])


@dataclass(frozen=True, eq=False, kw_only=True)
class Description:
    """An A2L file.

    Attributes:
        source: The file's name.
        module: Its MODULE.
        labels: Every AXIS_PTS and CHARACTERISTIC, by name.
        instances: The labels among them that an INSTANCE of a type defines.
        repeated: The labels that are defined more than once.
        with_variants: The labels that VARIANT_CODING gives several addresses.
        listings: For `conversions`, which lists the values of each conversion and data type only once.
    """

    source: str
    module: A2lObject
    labels: Mapping[str, A2lObject]
    instances: frozenset[str]
    repeated: frozenset[str]
    with_variants: frozenset[str]
    listings: dict[Any, Any] = field(default_factory=dict)

    def label(self, name: str) -> A2lObject:
        """The CHARACTERISTIC or AXIS_PTS of this name."""
        if name in self.instances:
            raise unsupported("an INSTANCE of a TYPEDEF")
        if name in self.repeated:
            raise InputError(f"{self.source} defines {name} more than once", remedy="delete all but one")
        return self.labels[name]

    def layout(self, label: A2lObject) -> A2lObject:
        """A label's RECORD_LAYOUT."""
        return self.find("RECORD_LAYOUT", label.record_layout, self.module.record_layout_dict)

    def find(self, keyword: str, name: str, objects: Mapping[str, A2lObject]) -> A2lObject:
        """An object to which a label refers."""
        if name not in objects:
            raise InputError(
                f'its {keyword} "{name}" is missing or malformed in {self.source}',
                value=name,
                remedy="correct the A2L",
            )
        return objects[name]

    def setting(self, keyword: str, *owners: A2lObject) -> Any:
        """A keyword's value in the first of these objects that states it, else in MOD_COMMON, else None."""
        for owner in (*owners, self.module.mod_common):
            value = getattr(owner, keyword, None)
            if value is not None:
                return value
        return None

    def alignment(self, data_type: str, layout: A2lObject) -> int:
        """Numbers of this type begin at multiples of this many bytes. The default is their size."""
        size = number_type(data_type).itemsize
        return int(self.setting(_DATA_TYPES[data_type][1], layout) or size)


def is_shared_axis(label: A2lObject) -> bool:
    """Is it an AXIS_PTS, and not a CHARACTERISTIC?"""
    return hasattr(label, "max_axis_points")


def read_description(path: Path) -> Description:
    """Parse an A2L file. The last one is remembered by its content, as several stages of a study read it."""
    return _parse(read_document(path), path.name)


@lru_cache(maxsize=1)
def _parse(content: bytes, source: str) -> Description:
    module = _only_module(_text(content, source), source)
    names: set[str] = set()
    repeated = set()
    for label in (*module.axis_ptses, *module.characteristics):
        if label.name in names:
            repeated.add(label.name)
        names.add(label.name)
    labels = module.axis_pts_dict | module.characteristic_dict
    with_variants = getattr(module.variant_coding, "var_characteristics", None) or []
    return Description(
        source=source,
        module=module,
        labels=labels,
        instances=frozenset(labels.keys() - names),
        repeated=frozenset(repeated),
        with_variants=frozenset(label.name for label in with_variants),
    )


def _text(content: bytes, source: str) -> str:
    """Guessing the encoding of a large file is slow, so the usual ones are tried first."""
    if b"\0" in content[:100]:
        return decode(content, source)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """The collector would search the parser's millions of new objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _only_module(text: str, source: str) -> A2lObject:
    from xba2l.a2l_util import parse_a2l

    for included in _INCLUDE.findall(text):
        if not included.lower().endswith(".aml"):  # those describe only the interface to the ECU
            raise InputError(
                f'it includes "{included}"', place=source, value=included, remedy="merge them into one file"
            )
    if not re.search(r"/end\s+PROJECT", text):
        raise InputError(
            'it has no "/end PROJECT", so it is cut short, a fragment or no A2L file',
            place=source,
            remedy="use the ECU's whole A2L file",
        )
    # The library prints what it cannot read, and carries on without it.
    with redirect_stdout(io.StringIO()) as printed, _without_garbage_collection():
        error, root, _ = parse_a2l(text.encode(), encoding="utf-8")
    failed = _ESSENTIAL_BLOCK_FAILED.search(printed.getvalue())
    if failed:
        raise InputError(f"its {failed[1].upper()} is malformed", place=source, remedy="export it again")
    if error is not None:
        cause = str(error).removeprefix("E03: grammar error, ").partition(", opts:")[0]
        raise InputError(f"it is malformed ({cause[:200]})", place=source, remedy="export it again")
    modules = root.project.modules
    if len(modules) > 1:
        raise InputError(
            f"it describes {len(modules)} modules", place=source, remedy="export only that of this ECU"
        )
    return modules[0]
