"""What calamine does not tell of a sheet: which cells show a percentage, and which formulas have no value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from zipfile import ZipFile

# A row counted from 1, and a column counted from 0.
Place = tuple[int, int]

BUILT_IN_PERCENT = (9, 10)
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')
_FORMULA = re.compile(rb"[<:]f[ >/]")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass
class Marks:
    """The cells that are formatted as a percentage, and those with a formula that was never calculated."""

    percent: set[Place] = field(default_factory=set)
    unsaved: set[Place] = field(default_factory=set)


def find_marks(archive: ZipFile, sheet: str, height: int, width: int) -> Marks | None:
    """The marks of an xlsx or ods sheet of this size; None for any other format."""
    if "xl/workbook.xml" in archive.namelist():
        return _of_xlsx(archive, sheet)
    return _of_ods(archive, sheet, height, width) if "content.xml" in archive.namelist() else None


def shows_percent(number_format: str) -> bool:
    """Does this format show a hundred times the value? A quoted or escaped % is only text."""
    return "%" in _LITERAL.sub("", number_format)


def sheet_member(archive: ZipFile, relationships: str, key: str) -> str:
    """The member of the archive to which a workbook's link with this key leads."""
    links = _elements(archive, relationships, "Relationship")
    target: str = {link.get("Id"): link.get("Target") for link in links}[key]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _of_xlsx(archive: ZipFile, sheet: str) -> Marks:
    sheets = _elements(archive, "xl/workbook.xml", "sheet")
    keys = [v for s in sheets if s.get("name") == sheet for k, v in s.items() if k.endswith("}id")]
    member = sheet_member(archive, "xl/_rels/workbook.xml.rels", keys[0])
    styles, marks = _percent_styles(archive), Marks()
    if not styles and not _holds(archive, member, _FORMULA):
        return marks
    number, formulas = 0, dict[Place, str | None]()
    for row in _elements(archive, member, "row"):
        number, column = int(row.get("r", number + 1)), -1
        for cell in row:
            letters = cell.get("r", "").rstrip("0123456789").upper().encode()
            column = (sum((c - 64) * 26**n for n, c in enumerate(letters[::-1])) or column + 2) - 1
            if cell.get("s", "0") in styles:
                marks.percent.add((number, column))
            if cell.find("{*}f") is not None and cell.get("t") not in ("str", "inlineStr"):
                formulas[number, column] = cell.findtext("{*}v")
    # Some programs write 0 for every formula, and ask the spreadsheet to calculate on opening.
    asked = {e.get("fullCalcOnLoad") for e in _elements(archive, "xl/workbook.xml", "calcPr")}
    is_pending = set(formulas.values()) == {"0"} and bool(asked & {"1", "true"})
    marks.unsaved = {place for place, value in formulas.items() if is_pending or not value}
    return marks


def _percent_styles(archive: ZipFile) -> set[str]:
    if (member := "xl/styles.xml") not in archive.namelist():
        return set()
    formats = {str(key): "%" for key in BUILT_IN_PERCENT}
    for own in _elements(archive, member, "numFmts"):
        formats |= {entry.get("numFmtId"): entry.get("formatCode", "") for entry in own}
    used = [style.get("numFmtId") for styles in _elements(archive, member, "cellXfs") for style in styles]
    return {str(at) for at, key in enumerate(used) if shows_percent(formats.get(key, ""))}


def _of_ods(archive: ZipFile, sheet: str, height: int, width: int) -> Marks:
    marks, number = Marks(), 1
    if not _holds(archive, "content.xml", re.compile(b"percentage|:formula=")):
        return marks
    for row in _elements(archive, "content.xml", "table-row"):
        if [table.get(f"{_TABLE}name") for table in row.iterancestors(f"{_TABLE}table")] != [sheet]:
            continue
        end, column = number + int(row.get(f"{_TABLE}number-rows-repeated", 1)), 0
        for cell in row:
            first, column = column, column + int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            kind = cell.get(f"{_OFFICE}value-type")
            if kind == "percentage" or (kind is None and cell.get(f"{_TABLE}formula")):
                rows, columns = range(number, min(end, height + 1)), range(first, min(column, width))
                (marks.percent if kind else marks.unsaved).update((r, c) for r in rows for c in columns)
        number = end
    return marks


def _holds(archive: ZipFile, member: str, pattern: re.Pattern[bytes]) -> bool:
    """Searching is far quicker than parsing, and most sheets have nothing to find."""
    with archive.open(member) as stream:
        chunk = b""
        while more := stream.read(2**20):
            if pattern.search(chunk := chunk[-16:] + more):
                return True
    return False


def _elements(archive: ZipFile, member: str, tag: str) -> Iterator[Any]:
    """Each is emptied once the next is asked for."""
    from lxml import etree

    with archive.open(member) as stream:
        for _, element in etree.iterparse(
            stream, tag="{*}" + tag, resolve_entities=False, remove_comments=True, remove_pis=True
        ):
            yield element
            element.clear()
