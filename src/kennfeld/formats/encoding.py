"""Cells and rows, and from a file's bytes to text."""

import codecs
from typing import TypeAlias

from kennfeld.core.errors import InputError

Cell: TypeAlias = str | float

# A row's number in its file, and its cells.
Row: TypeAlias = tuple[int, list[Cell]]


def decode(content: bytes, source: str) -> str:
    """The text in a file saved as UTF-8, UTF-16 or Windows-1252."""
    return content.decode(find_encoding(content, source))


def find_encoding(content: bytes, source: str, *, whole: bool = True) -> str:
    """The codec that reads this content, which may end within a character unless it is `whole`."""
    import chardet

    encodings = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]
    encoding = chardet.detect(content, include_encodings=encodings, max_bytes=len(content) or 1)["encoding"]
    try:
        codecs.getincrementaldecoder(encoding or "")().decode(content, final=whole)
    except (LookupError, UnicodeError):
        raise InputError(f"{source} is not a text file; save it as UTF-8 text") from None
    return str(encoding)
