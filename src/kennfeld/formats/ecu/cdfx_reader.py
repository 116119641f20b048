"""Parsing the ASAM calibration data format (CDF 2.0, `.cdfx`)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.formats.ecu.parameters import Axis, Kind, Parameter, as_array, parse_number, size_text
from kennfeld.formats.limits import MAX_MAP_CELLS

CATEGORIES: dict[Kind, tuple[str, ...]] = {
    "value": ("VALUE", "BOOLEAN", "DEPENDENT_VALUE"),
    "string": ("ASCII",),
    "block": ("VAL_BLK", "VALUE_ARRAY"),
    "axis": ("COM_AXIS",),
    "curve": ("CURVE",),
    "map": ("MAP",),
}
STORAGES: dict[str, Literal["own", "fixed", "shared"]] = {
    "STD_AXIS": "own",
    "FIX_AXIS": "fixed",
    "COM_AXIS": "shared",
}
_DIMENSIONS = {"value": (0,), "string": (0,), "block": (1, 2), "axis": (1,), "curve": (1,), "map": (2,)}


@dataclass(frozen=True)
class Instance:
    """A label's element, and the one that holds its values: itself, or one of its variants."""

    label: str
    element: Any
    holder: Any

    @property
    def variant(self) -> str:
        """The criteria as DCM writes them: `gearbox=manual, market=EU`."""
        criteria = self.holder.iterfind("{*}SW-VCD-CRITERION-VALUES/*")
        return ", ".join(f"{_text(c, 'SW-VCD-CRITERION-REF')}={_text(c, 'VT')}" for c in criteria)

    @property
    def axes(self) -> list[Any]:
        """The elements of the x and y axes."""
        return list(self.holder.iterfind("{*}SW-AXIS-CONTS/{*}SW-AXIS-CONT"))


def parse_xml(content: bytes, source: str) -> Any:
    """The root element. No DTD is loaded and no entity is expanded."""
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{source}, line {error.lineno}: {error.msg}; export it again") from None
    if (entity := next(root.iter(etree.Entity), None)) is not None:
        raise InputError(
            f"{source}, line {entity.getparent().sourceline}: {entity.text} is an entity; write it out"
        )
    if root.find(".//{*}SW-INSTANCE-TREE") is None:
        raise InputError(f"{source} has no SW-INSTANCE-TREE; export the dataset as CDF 2.0")
    return root


def instances(root: Any) -> Iterator[Instance]:
    """Everything that has values, with the members of structures and arrays under their full names."""
    for element in root.iter("{*}SW-INSTANCE"):
        label = ""
        for part in (*reversed(list(element.iterancestors("{*}SW-INSTANCE"))), element):
            name = _text(part, "SHORT-NAME") or f"[{_text(part, 'SW-ARRAY-INDEX')}]"
            label = name if name.startswith(label) else label + ("" if name[0] == "[" else ".") + name
        for holder in element.findall("{*}SW-INSTANCE-PROPS-VARIANTS/*") or [element]:
            if holder.find("{*}SW-VALUE-CONT") is not None:
                yield Instance(label, element, holder)


def cells(container: Any) -> list[Any]:
    """The elements that hold the physical values of an SW-VALUE-CONT or SW-AXIS-CONT."""
    return [
        cell for values in container.iterfind("{*}SW-VALUES-PHYS") for cell in values.iter("{*}V", "{*}VT")
    ]


def parse_cdfx(content: bytes, source: str) -> list[Parameter]:
    """Every label of the file, in its order."""
    found = list(instances(parse_xml(content, source)))
    by_label = {(instance.label, instance.variant): instance for instance in found}
    parameters = []
    for instance in found:
        with located(f"{source}, line {instance.element.sourceline}: {instance.label}"):
            parameters.append(_parameter(instance, by_label))
    return parameters


def _parameter(instance: Instance, by_label: dict[tuple[str, str], Instance]) -> Parameter:
    container, category = instance.holder.find("{*}SW-VALUE-CONT"), _text(instance.element, "CATEGORY")
    values = _values(container)
    kind: Kind = next((kind for kind, names in CATEGORIES.items() if category in names), "other")
    axes = [
        _axis(element, name, instance, by_label)
        for element, name in zip(instance.axes, "xyzuv", strict=False)
    ]
    if values.size == 1 and not axes and kind in ("value", "string", "other"):
        kind, values = "value" if kind == "other" else kind, values.reshape(())
    usable = tuple(axis for axis in axes if axis)
    if len(usable) < len(axes):
        kind = "other"
    elif kind in ("curve", "map"):
        shape = tuple(len(axis.points) for axis in reversed(usable))
        if len(shape) not in _DIMENSIONS[kind] or values.shape not in (shape, (np.prod(shape),)):
            sizes = " x ".join(map(str, reversed(shape))) or "none"
            raise InputError(f"it has {size_text(values)} values, and its axes call for {sizes}; correct it")
        values = values.reshape(shape)
    elif axes or values.ndim not in _DIMENSIONS.get(kind, ()) or not values.size:
        kind = "other"
    quantity = Channel(_text(instance.element, "LONG-NAME"), _text(container, "UNIT-DISPLAY-NAME"))
    return Parameter(
        instance.label, kind, values, quantity, usable, instance.variant, instance.holder.sourceline
    )


def _axis(element: Any, name: str, owner: Instance, by_label: dict[tuple[str, str], Instance]) -> Axis | None:
    """None where the ECU computes the breakpoints, or the file lacks them."""
    reference = _text(element, "SW-INSTANCE-REF")
    category, unit = _text(element, "CATEGORY"), _text(element, "UNIT-DISPLAY-NAME")
    if origin := by_label.get((reference, owner.variant)) or by_label.get((reference, "")):
        category, element = _text(origin.element, "CATEGORY"), origin.holder.find("{*}SW-VALUE-CONT")
    points = _values(element)
    storage = STORAGES.get(category or "STD_AXIS")
    if storage is None or points.ndim != 1 or not points.size:
        return None
    axis = Axis(points, Channel(reference or name, unit or _text(element, "UNIT-DISPLAY-NAME")), storage)
    return replace(axis, storage="shared", reference=reference) if reference else axis


def _values(container: Any) -> NDArray[Any]:
    """The values, with one dimension for each level of VG."""
    if len(found := cells(container)) > MAX_MAP_CELLS:
        raise InputError(f"it has more than {MAX_MAP_CELLS} cells, which is the limit")
    items = [
        _content(cell) if cell.tag.endswith("VT") else parse_number(_content(cell).strip()) for cell in found
    ]
    shape, level = [], container.findall("{*}SW-VALUES-PHYS")
    while level and (groups := [group for parent in level for group in parent.iterfind("{*}VG")]):
        shape.append(len(groups) // len(level))
        level = groups
    lengths = {len(list(group.iterchildren("{*}V", "{*}VT"))) for group in level} or {0}
    if len(lengths) > 1 or np.prod([*shape, max(lengths)]) != len(items) or len(shape) > 4:
        raise InputError(f"its rows have {min(lengths)} to {max(lengths)} values; make them equally long")
    return as_array(items).reshape([*shape, max(lengths)])


def _text(parent: Any, tag: str) -> str:
    child = parent.find(f"{{*}}{tag}")
    return "" if child is None else _content(child).strip()


def _content(element: Any) -> str:
    """The text, which a comment may interrupt."""
    return (element.text or "") + "".join(child.tail or "" for child in element)
