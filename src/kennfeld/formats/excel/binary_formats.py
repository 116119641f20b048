"""Which cells show a percentage, in Excel's two binary formats.

xls is read by xlrd. No library tells the formats of xlsb's cells, so its records are walked here, as
[MS-XLSB] describes them: a type and a length, each seven bits to a byte, and then the content.
"""

import io
import struct
from collections.abc import Iterator
from zipfile import ZipFile

from kennfeld.formats.excel.cell_formats import (
    BUILT_IN_PERCENT_FORMATS,
    CellFormats,
    linked_member,
    shows_percent,
)

XLSB_WORKBOOK = "xl/workbook.bin"

_XLSB_STYLES = "xl/styles.bin"

# The types of xlsb's records.
_ROW = 0
_NUMBER_FORMAT = 44
_STYLE = 47
_SHEET = 156
_BEGIN_CELL_STYLES = 617
_END_CELL_STYLES = 618
_NUMBER_CELLS = (2, 5, 9)  # packed, double, and a formula's


def xls_formats(content: bytes, sheet: str) -> CellFormats | None:
    """None if the formats cannot be read, although the values could."""
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=content,
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            ignore_workbook_corruption=True,
            logfile=io.StringIO(),
        )
        percent_formats = {
            key for key, entry in book.format_map.items() if shows_percent(entry.format_str or "")
        }
        styles = {at for at, style in enumerate(book.xf_list) if style.format_key in percent_formats}
        formats = CellFormats()
        if styles:
            cells = book.sheet_by_name(sheet)
            for row in range(cells.nrows):
                for column in range(cells.row_len(row)):
                    if cells.cell_xf_index(row, column) in styles:
                        formats.percent.add((row + 1, column))
    except Exception:  # xlrd raises anything at all on an unusual file
        return None
    return formats


def xlsb_formats(archive: ZipFile, sheet: str) -> CellFormats | None:
    """None if the formats cannot be read, although the values could."""
    formats = CellFormats()
    try:
        styles = _percent_styles(archive)
        if not styles:
            return formats
        row = 0
        for kind, content in _records(archive, _member_of(archive, sheet)):
            if kind == _ROW:
                (row,) = struct.unpack_from("<I", content)
            elif kind in _NUMBER_CELLS:
                column, style_and_flags = struct.unpack_from("<II", content)
                style = style_and_flags & 0xFFFFFF
                if style in styles:
                    formats.percent.add((row + 1, column))
    except (struct.error, LookupError, UnicodeDecodeError):
        return None
    return formats


def _member_of(archive: ZipFile, sheet: str) -> str:
    links = {}
    for kind, content in _records(archive, XLSB_WORKBOOK):
        if kind == _SHEET:
            link, end = _text(content, 8)
            name, _ = _text(content, end)
            links[name] = link
    return linked_member(archive, "xl/_rels/workbook.bin.rels", links[sheet])


def _percent_styles(archive: ZipFile) -> set[int]:
    if _XLSB_STYLES not in archive.namelist():
        return set()
    is_percent = dict.fromkeys(BUILT_IN_PERCENT_FORMATS, True)
    format_of_style = []
    is_among_cell_styles = False
    for kind, content in _records(archive, _XLSB_STYLES):
        if kind == _NUMBER_FORMAT:
            (key,) = struct.unpack_from("<H", content)
            number_format, _ = _text(content, 2)
            is_percent[key] = shows_percent(number_format)
        elif kind in (_BEGIN_CELL_STYLES, _END_CELL_STYLES):
            is_among_cell_styles = kind == _BEGIN_CELL_STYLES
        elif kind == _STYLE and is_among_cell_styles:
            format_of_style.append(struct.unpack_from("<H", content, 2)[0])
    return {at for at, key in enumerate(format_of_style) if is_percent.get(key)}


def _records(archive: ZipFile, member: str) -> Iterator[tuple[int, bytes]]:
    content = archive.read(member)
    position = 0
    while position < len(content):
        kind, position = _variable_integer(content, position)
        length, position = _variable_integer(content, position)
        yield kind, content[position : position + length]
        position += length


def _variable_integer(content: bytes, position: int) -> tuple[int, int]:
    """Its value, and where it ends. The high bit of a byte says that another follows."""
    value = 0
    for count in range(4):
        byte = content[position + count]
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            break
    return value, position + count + 1


def _text(content: bytes, position: int) -> tuple[str, int]:
    """A count of UTF-16 characters, then those. Also returns where they end."""
    (count,) = struct.unpack_from("<I", content, position)
    if count == 0xFFFFFFFF:  # no text
        count = 0
    end = position + 4 + 2 * count
    return content[position + 4 : end].decode("utf-16-le"), end
