"""Some labels of a dataset, cut from its own text, so that they keep every attribute and comment."""

from collections.abc import Collection, Sequence
from typing import Any

from lxml import etree

from kennfeld.formats.ecu.cdfx_reader import instances, parse_xml
from kennfeld.formats.ecu.dcm_reader import BLOCKS, split_lines
from kennfeld.formats.ecu.dcm_writer import dcm_head


def dcm_excerpt(text: str, labels: Collection[str], title: str) -> bytes:
    """The blocks of these labels, after the declarations of their functions and variants.

    A block on shared axes names them and holds a copy of their breakpoints, so the axes' own are left out.
    """
    blocks = _dcm_blocks(text)
    chosen = [line for block in blocks if _is_label_among(block, labels) for line in (*block, "")]
    functions = {name for line in chosen if _keyword(line) == "FUNKTION" for name in _words(line)[1:]}
    has_variants = any(_keyword(line) == "VAR" for line in chosen)
    declarations = []
    for block in blocks:
        if _keyword(block[0]) == "FUNKTIONEN":
            needed = [
                line for line in block if _keyword(line) == "FKT" and set(_words(line)[1:2]) & functions
            ]
            if needed:
                declarations += [block[0], *needed, block[-1], ""]
        elif _keyword(block[0]) == "VARIANTENKODIERUNG" and has_variants:
            declarations += [*block, ""]
    return "\r\n".join([*dcm_head(title), *declarations, *chosen]).encode()


def _dcm_blocks(text: str) -> list[list[str]]:
    """The lines of each block, from its keyword to its END."""
    blocks: list[list[str]] = []
    is_open = False
    for line in split_lines(text):
        if not is_open and _keyword(line) in (*BLOCKS, "FUNKTIONEN", "VARIANTENKODIERUNG"):
            blocks.append([])
            is_open = True
        if is_open:
            blocks[-1].append(line.rstrip("\r\n"))
            is_open = _keyword(line) != "END"
    return blocks


def _is_label_among(block: Sequence[str], labels: Collection[str]) -> bool:
    return _keyword(block[0]) in BLOCKS and _words(block[0].replace("@", " "))[1] in labels


def _words(line: str) -> list[str]:
    return line.replace('"', " ").replace(",", " ").split()


def _keyword(line: str) -> str:
    return "".join(line.split(maxsplit=1)[:1])


def cdfx_excerpt(content: bytes, labels: Collection[str], title: str) -> bytes:
    """The file without any other label, and without the collections of other functions.

    The structures that hold one of the labels stay, with only those members.
    """
    root = parse_xml(content, "")
    needed = set()
    for instance in instances(root):
        if instance.label in labels:
            needed |= {instance.element, *instance.element.iterancestors()}
    for element in list(root.iter("{*}SW-INSTANCE")):
        if element not in needed:
            _remove(element)
    functions = {ref.text for ref in root.iterfind(".//{*}SW-INSTANCE/{*}SW-FEATURE-REF")}
    for collection in list(root.iter("{*}SW-CS-COLLECTION")):
        function = collection.findtext("{*}SW-FEATURE-REF")
        if function is not None and function not in functions:
            _remove(collection)
    for collections in list(root.iter("{*}SW-CS-COLLECTIONS")):
        if collections.find("{*}SW-CS-COLLECTION") is None:
            _remove(collections)
    if title:
        printable = "".join(c if c.isprintable() else " " for c in title)
        root.addprevious(etree.Comment(f" Study: {printable.replace('--', '- ')} "))
    return bytes(etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True))


def _remove(element: Any) -> None:
    element.getparent().remove(element)
