"""How large a file may be. Each limit is far above real use, and is checked before memory is spent."""

import io
import zipfile
from pathlib import Path

from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes

MAX_FILE_BYTES = 8 * 2**30
MAX_DOCUMENT_BYTES = 256 * 2**20  # workbooks and calibration files, which are parsed whole
MAX_UNPACKED_BYTES = 2**30
MAX_COLUMNS = 20_000
MAX_VALUES = 2**30
MAX_MAP_CELLS = 1_000_000


def check_size(path: Path, limit: int) -> None:
    """Raise unless this is a readable file of at most `limit` bytes."""
    try:
        with path.open("rb") as stream:
            size = stream.seek(0, io.SEEK_END)
    except OSError:
        size = len(read_bytes(path))  # raises, with the cause and the nearest name
    if size > limit:
        raise InputError(f"{path.name} has {size >> 20} MiB, and the limit is {limit >> 20} MiB; split it")


def read_document(path: Path) -> bytes:
    """The content of a file that is parsed whole."""
    check_size(path, MAX_DOCUMENT_BYTES)
    return read_bytes(path)


def check_unpacked_size(archive: zipfile.ZipFile, source: str) -> None:
    """Raise if a zipped workbook would unpack to too much."""
    if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{source} unpacks to {size >> 20} MiB, and the limit is {MAX_UNPACKED_BYTES >> 20} MiB; "
            "save the sheet as CSV"
        )


def check_table(rows: int, columns: int, source: str) -> None:
    """Raise if a table of this shape is too large."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{source} has {columns} columns, and the limit is {MAX_COLUMNS}; export fewer")
    if rows * columns > MAX_VALUES:
        raise InputError(
            f"{source} has {rows} rows of {columns} channels, and the limit is {MAX_VALUES} values; "
            "name those that you need in the setting channels"
        )
