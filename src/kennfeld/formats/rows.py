"""From a file's bytes to numbered rows of cells, through the format's library."""

import csv
import io
from typing import TypeAlias

from kennfeld.core.errors import InputError

Cell: TypeAlias = str | float

# A row's number in its file, and its cells.
Row: TypeAlias = tuple[int, list[Cell]]

_SNIFFED_LINES = 100


def text_rows(content: bytes, source: str) -> list[Row]:
    """The rows of a delimited text file."""
    import clevercsv

    text = decode(content, source)
    if (at := text.find("\0")) >= 0:
        row = text.count("\n", 0, at) + 1
        raise InputError(
            f"{source}, row {row} holds a NUL byte, as a file cut off by a crash does; remove it"
        )
    lines = [line for line in text[:1_000_000].splitlines()[: 2 * _SNIFFED_LINES] if line.strip()]
    # Title and header lines follow no dialect, so the sample is from below them.
    sample = "\n".join(line.strip(" ") for line in lines[len(lines) // 3 :][:_SNIFFED_LINES])
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|", " "]) if sample else None
    delimiter = (dialect and dialect.delimiter) or "\t"
    stream = (line.strip(" \r\n") + "\n" for line in io.StringIO(text, newline=""))
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: list[Row] = []
    try:
        for cells in reader:
            rows.append((len(rows) + 1, [cell.strip() for cell in cells]))
    except csv.Error as error:
        raise InputError(f"{source}, row {len(rows) + 1}: {error}; check its quotation marks") from None
    return rows


def decode(content: bytes, source: str) -> str:
    """The text in a file saved as UTF-8, UTF-16 or Windows-1252."""
    return content.decode(find_encoding(content, source))


def find_encoding(content: bytes, source: str) -> str:
    """The codec that reads this content."""
    import chardet

    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    encoding = chardet.detect(content, include_encodings=encodings, max_bytes=len(content) or 1)["encoding"]
    try:
        content.decode(encoding or "")
    except (LookupError, UnicodeError):
        raise InputError(f"{source} is not a text file; save it as UTF-8 text") from None
    return str(encoding)
