"""The character encoding of a DCM or CDFX file. Tools write the code page of their Windows."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass

from kennfeld.core.errors import InputError
from kennfeld.formats.encoding import find_encoding

CTRL_Z = "\x1a"  # ends the files of DOS programs

# In an XML declaration, or in a comment at the top of a DCM file.
_DECLARATION = re.compile(rb"""^(?:<\?xml|\*)[^\n>]*?encoding\s*=\s*["']([\w.:-]+)["']""", re.MULTILINE)
_HEAD_BYTES = 400
# Under these names, Windows writes its own larger sets of characters.
_ON_WINDOWS = {"shift_jis": "cp932", "gb2312": "gbk", "euc_kr": "cp949"}


@dataclass(frozen=True, kw_only=True)
class Decoded:
    """A file's text, its codec, and whether that is only the likeliest one."""

    text: str
    encoding: str
    is_guess: bool


def decode_dataset(content: bytes, source: str, encoding: str | None) -> Decoded:
    """Unicode that the file announces comes first, then the setting, then any other that the file declares.

    So one setting serves a study's base in a code page, and the UTF-8 files that were made from it.
    """
    declared = _declared(content)
    if declared in ("utf-8", "utf-8-sig", "utf-16"):
        with suppress(UnicodeError):
            return Decoded(text=content.decode(declared), encoding=declared, is_guess=False)
    if encoding is not None:
        stated = _codec(encoding)
        if stated is None:
            raise InputError(
                f'"{encoding}" is no known encoding',
                value=encoding,
                remedy='name one such as "cp1250", "shift_jis", "gbk" or "cp949"',
            )
        return Decoded(text=_text(content, stated, source), encoding=stated, is_guess=False)
    if declared is not None:
        with suppress(UnicodeError):
            return Decoded(text=content.decode(declared), encoding=declared, is_guess=False)
    found = "utf-8" if content.isascii() and b"\0" not in content else find_encoding(content, source)
    is_guess = not found.lower().startswith("utf")
    return Decoded(text=_text(content, found, source), encoding=found, is_guess=is_guess)


def _declared(content: bytes) -> str | None:
    if content.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    declaration = _DECLARATION.search(content[:_HEAD_BYTES])
    if declaration is None:
        return None
    codec = _codec(declaration[1].decode())
    # Some tools declare UTF-16 and write UTF-8. In real UTF-16, the declaration would not have matched.
    return None if codec is None or codec.startswith(("utf-16", "utf-32")) else codec


def _codec(name: str) -> str | None:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return None
    codec = codecs.lookup(name).name
    return _ON_WINDOWS.get(codec, codec)


def _text(content: bytes, encoding: str, source: str) -> str:
    try:
        return content.decode(encoding)
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f'it cannot be read as "{encoding}"',
            place=f"{source}, line {line}",
            remedy='name its code page in the setting encoding, such as "cp1250" or "shift_jis"',
        ) from None
