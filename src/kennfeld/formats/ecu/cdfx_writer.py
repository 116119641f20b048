"""Writing the ASAM calibration data format (CDF 2.0). The order of child elements is prescribed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from lxml import etree
from numpy.typing import NDArray

from kennfeld.core.errors import InputError
from kennfeld.formats.ecu.cdfx_reader import CATEGORIES, STORAGES, cells, instances, parse_xml
from kennfeld.formats.ecu.parameters import Axis, Parameter, number_text

_DOCTYPE = (
    '<!DOCTYPE MSRSW PUBLIC "-//ASAM//DTD CALIBRATION DATA FORMAT:V2.0.0:LAI:IAI:XML:CDF200.XSD//EN" '
    '"cdf_v2.0.0.sl.dtd">'
)
_AXIS_CATEGORIES = {storage: category for category, storage in STORAGES.items()}


def cdfx_bytes(parameters: Sequence[Parameter], title: str = "") -> bytes:
    """A new file of these labels."""
    root = etree.Element("MSRSW")
    _add(root, "SHORT-NAME", "kennfeld")
    _add(root, "CATEGORY", "CDF20")
    system = _add(_add(root, "SW-SYSTEMS"), "SW-SYSTEM")
    _add(system, "SHORT-NAME", "kennfeld")
    tree = _add(_add(system, "SW-INSTANCE-SPEC"), "SW-INSTANCE-TREE")
    _add(tree, "SHORT-NAME", title or "dataset")
    _add(tree, "CATEGORY", "VCD" if any(parameter.variant for parameter in parameters) else "NO_VCD")
    _add_instances(tree, parameters)
    etree.indent(root)
    return bytes(etree.tostring(root, encoding="UTF-8", xml_declaration=True, doctype=_DOCTYPE))


def patch_cdfx(content: bytes, changed: Sequence[Parameter]) -> bytes:
    """The file with new numbers in these labels, and new labels at its end. All other elements stay."""
    root = parse_xml(content, "")
    by_label = {instance.label: instance for instance in instances(root)}
    for parameter in (parameter for parameter in changed if parameter.line):
        instance = by_label[parameter.label]
        container = instance.holder.find("{*}SW-VALUE-CONT")
        _overwrite(container, parameter.values)
        for element, axis in zip(instance.axes, parameter.axes, strict=True):
            if axis.storage == "own":
                _overwrite(element, axis.points)
        for caption, point in zip(container.iter("{*}LABEL"), parameter.axes[-1].points, strict=False):
            caption.text = number_text(point)
    _add_instances(root.find(".//{*}SW-INSTANCE-TREE"), [p for p in changed if not p.line])
    document = root.getroottree()
    return bytes(etree.tostring(document, encoding=document.docinfo.encoding, xml_declaration=True))


def _overwrite(container: Any, values: NDArray[Any]) -> None:
    for cell, value in zip(cells(container), values.ravel(), strict=True):
        cell.clear(keep_tail=True)
        cell.text = number_text(value)
    for stale in container.findall("{*}SW-VALUES-CODED"):
        container.remove(stale)


def _add_instances(tree: Any, parameters: Sequence[Parameter]) -> None:
    axis_labels = {parameter.label for parameter in parameters if parameter.kind == "axis"}
    variants: dict[str, list[Parameter]] = {}
    for parameter in parameters:
        variants.setdefault(parameter.label, []).append(parameter)
    for first, *others in variants.values():
        if first.kind == "other":
            raise InputError(f'"{first.label}" can only be copied with its whole file')
        instance = _add(tree, "SW-INSTANCE")
        _add(instance, "SHORT-NAME", first.label)
        _add(instance, "LONG-NAME", first.quantity.name)
        _add(instance, "CATEGORY", CATEGORIES[first.kind][0])
        if not first.variant and not others:
            _add_content(instance, first, axis_labels)
            continue
        holders = _add(instance, "SW-INSTANCE-PROPS-VARIANTS")
        for parameter in (first, *others):
            holder = _add(holders, "SW-INSTANCE-PROPS-VARIANT")
            _add_criteria(holder, parameter.variant)
            _add_content(holder, parameter, axis_labels)


def _add_criteria(holder: Any, variant: str) -> None:
    if variant:
        criteria = _add(holder, "SW-VCD-CRITERION-VALUES")
        for name, _, value in (pair.partition("=") for pair in variant.split(",")):
            criterion = _add(criteria, "SW-VCD-CRITERION-VALUE")
            _add(criterion, "SW-VCD-CRITERION-REF", name.strip())
            _add(criterion, "VT", value.strip())


def _add_content(holder: Any, parameter: Parameter, axis_labels: set[str]) -> None:
    container = _add(holder, "SW-VALUE-CONT")
    _add(container, "UNIT-DISPLAY-NAME", parameter.quantity.unit)
    if parameter.kind == "block":
        sizes = _add(container, "SW-ARRAYSIZE")
        for size in reversed(parameter.values.shape):
            _add(sizes, "V", str(size))
    physical = _add(container, "SW-VALUES-PHYS")
    for position, row in enumerate(np.atleast_2d(parameter.values)):
        group = _add(physical, "VG") if parameter.values.ndim == 2 else physical
        if parameter.kind == "map":
            _add(group, "LABEL", str(parameter.axes[1].points[position]))
        _add_cells(group, row)
    if parameter.axes:
        axes = _add(holder, "SW-AXIS-CONTS")
        for axis in parameter.axes:
            _add_axis(_add(axes, "SW-AXIS-CONT"), axis, axis_labels)


def _add_axis(element: Any, axis: Axis, axis_labels: set[str]) -> None:
    _add(element, "CATEGORY", _AXIS_CATEGORIES[axis.storage])
    _add(element, "UNIT-DISPLAY-NAME", axis.channel.unit)
    if axis.reference in axis_labels:
        _add(element, "SW-INSTANCE-REF", axis.reference)
    else:
        _add_cells(_add(element, "SW-VALUES-PHYS"), axis.points)


def _add_cells(parent: Any, values: NDArray[Any]) -> None:
    for value in values.tolist():
        _add(parent, *(("VT", value) if isinstance(value, str) else ("V", number_text(value))))


def _add(parent: Any, tag: str, text: str | None = None) -> Any:
    """A new last child, in the namespace of its parent."""
    child = etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, tag))
    child.text = text and "".join(c if c.isprintable() else " " for c in text)
    return child
