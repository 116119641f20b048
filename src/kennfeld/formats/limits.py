"""How large a file may be. Each limit is far above real use, and is checked before memory is spent."""

import io
import zipfile
from pathlib import Path

from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes

MAX_FILE_BYTES = 8 * 2**30
MAX_DOCUMENT_BYTES = 256 * 2**20  # workbooks and calibration files, which are parsed whole
MAX_STUDY_BYTES = 2**22
MAX_UNPACKED_BYTES = 2**30
MAX_COLUMNS = 20_000
MAX_VALUES = 2**30
MAX_LINE_LENGTH = 2**20
MAX_SHEET_CELLS = 2**25  # the rectangle from A1 to the last value, which is held whole
MAX_MAP_CELLS = 1_000_000

_MIB = 2**20


def check_size(path: Path, limit: int) -> None:
    """Raise unless this is a readable file of at most `limit` bytes."""
    try:
        with path.open("rb") as stream:
            size = stream.seek(0, io.SEEK_END)
    except OSError:
        size = len(read_bytes(path))  # raises, with the cause and the nearest name
    if size > limit:
        raise InputError(
            f"{path.name} has {size // _MIB} MiB, and the limit is {limit // _MIB} MiB", remedy="split it"
        )


def read_document(path: Path) -> bytes:
    """The content of a file that is parsed whole."""
    check_size(path, MAX_DOCUMENT_BYTES)
    return read_bytes(path)


def check_unpacked_size(archive: zipfile.ZipFile, source: str) -> None:
    """Raise if a zipped workbook would unpack to too much."""
    size = sum(member.file_size for member in archive.infolist())
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{source} unpacks to {size // _MIB} MiB, and the limit is {MAX_UNPACKED_BYTES // _MIB} MiB",
            remedy="save the sheet as CSV",
        )


def check_table(rows: int, columns: int, source: str) -> None:
    """Raise if a table of this shape is too large."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{source} has {columns} columns, and the limit is {MAX_COLUMNS}", remedy="export fewer"
        )
    if rows * columns > MAX_VALUES:
        raise InputError(
            f"{source} has {rows * columns} values, and the limit is {MAX_VALUES}",
            remedy="name those that you need in the setting channels, or thin a log out with step",
        )
