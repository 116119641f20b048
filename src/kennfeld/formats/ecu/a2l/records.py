"""The raw numbers of a label in a memory image, found by its address and its RECORD_LAYOUT.

A record is a sequence of items, such as the number of breakpoints, the breakpoints and the values. Each item
has a position in that sequence, and begins at the next address that its alignment allows.
"""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.errors import InputError
from kennfeld.formats.ecu.a2l.description import (
    A2lObject,
    Description,
    is_shared_axis,
    number_type,
    unsupported,
)
from kennfeld.formats.ecu.memory import Memory
from kennfeld.formats.limits import MAX_MAP_CELLS

# LITTLE_ENDIAN and BIG_ENDIAN are left out: the standard gave them the opposite of their usual meaning.
_BYTE_ORDERS = {"MSB_LAST": "<", "MSB_FIRST": ">"}
# Single numbers that the ECU uses for itself.
_SKIPPED_ITEMS = ("identification", "reserved", "rip_addr_", "src_addr_")


@dataclass(frozen=True, kw_only=True)
class Record:
    """A label's numbers as they are stored.

    Attributes:
        values: With x running fastest, so `[iy, ix]` for a map; None for a shared axis.
        breakpoints: By letter, those of the axes that the record itself holds.
    """

    values: NDArray[Any] | None
    breakpoints: dict[str, NDArray[Any]]


def read_record(a2l: Description, memory: Memory, label: A2lObject, sizes: dict[str, int]) -> Record:
    """Read a CHARACTERISTIC or an AXIS_PTS.

    Args:
        a2l: The description.
        memory: The image.
        label: What to read.
        sizes: By letter and x first, the length of each dimension. The record may state a shorter one.
    """
    layout = a2l.layout(label)
    axes = dict(zip("xy", [label] if is_shared_axis(label) else label.axis_descrs or [], strict=False))
    greatest = sizes | {letter: max(sizes[letter], axis.max_axis_points) for letter, axis in axes.items()}
    sizes = {letter: getattr(layout, f"fix_no_axis_pts_{letter}") or size for letter, size in sizes.items()}
    keeps_room = layout.static_record_layout or layout.static_address_offsets
    cursor = _Cursor(a2l=a2l, memory=memory, layout=layout, address=_address(a2l, label))
    values = None
    breakpoints = {}
    for keyword, item in _items(layout):
        letter = keyword[-1]
        if keyword.startswith(_SKIPPED_ITEMS):
            cursor.skip(item.data_size if keyword == "reserved" else item.data_type, count=1)
        elif keyword.startswith("no_axis_pts_") and letter in axes:
            if values is not None or letter in breakpoints:
                raise unsupported(f"{keyword.upper()} behind the numbers that it counts")
            sizes[letter] = _checked_size(cursor.read(item.data_type, 1, [label])[0], greatest[letter])
        elif keyword.startswith("axis_pts_") and letter in axes:
            breakpoints[letter] = _breakpoints(cursor, item, sizes[letter], [axes[letter], label])
            if keeps_room:
                cursor.skip(item.data_type, count=greatest[letter] - sizes[letter])
        elif keyword == "fnc_values":
            stored_sizes = greatest if layout.static_record_layout else sizes
            stored = _values(cursor, item, list(stored_sizes.values()), label)
            values = np.asarray(stored[tuple(slice(size) for size in reversed(sizes.values()))])
            if keeps_room:
                cursor.skip(item.data_type, count=math.prod(greatest.values()) - stored.size)
        else:
            raise unsupported(f"{keyword.upper()} in its record layout {layout.name}")

    # INDEX_DECR stores an axis from its last index to its first, and the values along it likewise.
    for dimension, letter in enumerate(sizes):
        if letter in breakpoints and getattr(layout, f"axis_pts_{letter}").index_incr == "INDEX_DECR":
            breakpoints[letter] = breakpoints[letter][::-1]
            if values is not None:
                values = np.flip(values, axis=-1 - dimension)
    return Record(values=values, breakpoints=breakpoints)


@dataclass(kw_only=True)
class _Cursor:
    """The address at which the next item of a record may begin."""

    a2l: Description
    memory: Memory
    layout: A2lObject
    address: int

    def skip(self, data_type: str, *, count: int) -> int:
        """Pass this many numbers, and return the address of the first."""
        start = self.address + -self.address % self.a2l.alignment(data_type, self.layout)
        self.address = start + count * number_type(data_type).itemsize
        return start

    def read(self, data_type: str, count: int, owners: list[A2lObject]) -> NDArray[Any]:
        """The next numbers, in the byte order of the first owner that states one."""
        if not 1 <= count <= MAX_MAP_CELLS:
            raise InputError(f"it has {count} cells, not 1 to {MAX_MAP_CELLS}", remedy="correct the A2L")
        dtype = number_type(data_type)
        byte_order = self.a2l.setting("byte_order", *owners) or "MSB_LAST"
        if dtype.itemsize > 1:
            if byte_order not in _BYTE_ORDERS:
                raise unsupported(f"BYTE_ORDER {byte_order}")
            dtype = dtype.newbyteorder(_BYTE_ORDERS[byte_order])  # type: ignore[arg-type]
        start = self.skip(data_type, count=count)
        return np.frombuffer(self.memory.read(start, self.address - start), dtype=dtype)


def _address(a2l: Description, label: A2lObject) -> int:
    if getattr(label, "virtual_characteristic", None):
        raise unsupported("a VIRTUAL_CHARACTERISTIC, which is not in memory,")
    if label.ecu_address_extension:
        raise unsupported(f"ECU_ADDRESS_EXTENSION {label.ecu_address_extension}")
    if label.name in a2l.with_variants:
        raise unsupported("a label with variants in a memory image")
    return int(label.address + (getattr(a2l.module.mod_par, "ecu_calibration_offset", None) or 0))


def _items(layout: A2lObject) -> list[tuple[str, A2lObject]]:
    """The keyword of each item and the item, by position."""
    items = [("reserved", item) for item in layout.reserveds or []]
    for field in fields(layout):
        item = getattr(layout, field.name)
        if hasattr(item, "position"):
            items.append((field.name, item))
    return sorted(items, key=lambda pair: pair[1].position)


def _checked_size(stated: float, greatest: int) -> int:
    if not 1 <= stated <= greatest:
        raise InputError(
            f"the image gives it {stated} breakpoints, and the A2L allows 1 to {greatest}",
            value=stated,
            remedy="use the A2L of this software version",
        )
    return int(stated)


def _breakpoints(cursor: _Cursor, item: A2lObject, size: int, owners: list[A2lObject]) -> NDArray[Any]:
    if item.addressing != "DIRECT":
        raise unsupported(f"the addressing {item.addressing} of its breakpoints")
    if cursor.a2l.setting("deposit", *owners) == "DIFFERENCE":
        raise unsupported("DEPOSIT DIFFERENCE")
    return cursor.read(item.data_type, size, owners)


def _values(cursor: _Cursor, item: A2lObject, sizes: list[int], label: A2lObject) -> NDArray[Any]:
    """ROW_DIR stores one row after the other, so x runs fastest. With COLUMN_DIR, y does."""
    if item.address_type != "DIRECT":
        raise unsupported(f"the addressing {item.address_type} of its values")
    if item.index_mode not in ("ROW_DIR", "COLUMN_DIR"):
        raise unsupported(f"the order {item.index_mode} of its values")
    stored = cursor.read(item.data_type, math.prod(sizes), [label])
    if item.index_mode == "COLUMN_DIR":
        return stored.reshape(sizes).T
    return stored.reshape(sizes[::-1])
