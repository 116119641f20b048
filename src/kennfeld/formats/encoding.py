"""From a file's bytes to text."""

import codecs

from kennfeld.core.errors import InputError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def decode(content: bytes, source: str) -> str:
    """The text in a file saved as UTF-8, UTF-16 or Windows-1252."""
    return content.decode(find_encoding(content, source))


def find_encoding(content: bytes, source: str, *, whole: bool = True) -> str:
    """The codec that reads this content, which may end within a character unless it is `whole`."""
    import chardet

    encoding = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) or 1)["encoding"]
    try:
        decoder = codecs.getincrementaldecoder(encoding or "")()
        decoder.decode(content, final=whole)
    except (LookupError, UnicodeError):
        raise InputError(f"{source} is not a text file", remedy="save it as UTF-8 text") from None
    return str(encoding)
