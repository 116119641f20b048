"""The struct that holds a function's labels, as the header, the source and the A2L fragment describe it.

All its members are arrays of one type, so a compiler has no reason to pad it. A table's own axes lie
directly before its values, which is the record layout that the fragment states.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from kennfeld.core.dataset import Channel
from kennfeld.core.maps import as_label
from kennfeld.export.c.a2l_keywords import A2L_KEYWORDS
from kennfeld.export.c.text import BYTES, comment, identifiers, initialiser, literal
from kennfeld.export.labels import Calibratable, Label, LabelAxis
from kennfeld.export.precision import Precision

MAX_STEM_LENGTH = 50  # with a number and an ending, a member is within the 63 characters that C99 tells apart
MAX_A2L_NAME_LENGTH = 120  # with a number, within the 128 of a name without dots
MAX_A2L_TEXT_LENGTH = 255

_KINDS = ("VALUE", "CURVE", "MAP")  # by the number of axes


@dataclass(frozen=True, kw_only=True)
class Member:
    """One array of the struct. `offset` is in bytes."""

    name: str
    offset: int
    size: int
    initialiser: str
    description: str


@dataclass(frozen=True, kw_only=True)
class A2lAxis:
    """An axis of a characteristic. `shared` names its AXIS_PTS, unless it lies in the same record."""

    size: int
    unit: str
    shared: str


@dataclass(frozen=True, kw_only=True)
class A2lObject:
    """A CHARACTERISTIC, or the AXIS_PTS of a shared axis, whose `kind` is "AXIS".

    Attributes:
        offset: Of its record in the struct, in bytes.
        own_axes: The letters of the axes that lie in its record, before the values.
    """

    name: str
    kind: str
    description: str
    unit: str
    offset: int
    size: int
    own_axes: str = ""
    axes: tuple[A2lAxis, ...] = ()


@dataclass(frozen=True)
class Struct:
    """The members in order, the same numbers as objects of an A2L, and the size of all."""

    members: list[Member]
    objects: list[A2lObject]
    bytes: int

    @property
    def units(self) -> list[str]:
        """Each needs a conversion in the A2L."""
        units = [entry.unit for entry in self.objects]
        units += [axis.unit for entry in self.objects for axis in entry.axes]
        return list(dict.fromkeys(units))


def lay_out(calibratable: Calibratable, stored: Precision) -> Struct:
    """The struct, with numbers of the type `stored`."""
    texts: dict[LabelAxis | Label, str] = {}  # of all that has a label
    for member in calibratable.members:
        text = member.name if isinstance(member, Label) else member.shared_label
        if text:
            texts[member] = text
    # A label that is valid as it stands has the first claim to its name.
    claims = sorted(texts, key=lambda member: not re.fullmatch(r"[A-Za-z]\w*", texts[member], re.ASCII))
    stems = dict(zip(claims, _member_stems(texts[member] for member in claims), strict=True))
    a2l_names = dict(zip(claims, _a2l_names([texts[member] for member in claims]), strict=True))

    named = _names_and_descriptions(calibratable, stems)
    members: dict[LabelAxis | Label, Member] = {}
    offset = 0
    for member, array in zip(calibratable.members, calibratable.arrays, strict=True):
        name, description = named[member]
        members[member] = Member(
            name=name,
            offset=offset,
            size=array.size,
            initialiser=initialiser([literal(number, stored) for number in array.tolist()]),
            description=comment(description),
        )
        offset += array.size * BYTES[stored]
    objects = [_a2l_object(member, members, a2l_names) for member in texts]
    return Struct(members=list(members.values()), objects=objects, bytes=offset)


def _member_stems(labels: Iterable[str]) -> list[str]:
    """The beginnings of the members' names. None begins with a digit, as the label `_1` would."""
    lettered = [re.sub(r"^[\W_]*(?=\d)", "n", comment(label)) for label in labels]
    return identifiers(lettered, MAX_STEM_LENGTH)


def _names_and_descriptions(
    calibratable: Calibratable, stems: dict[LabelAxis | Label, str]
) -> dict[LabelAxis | Label, tuple[str, str]]:
    """Of each member. With its ending, no name is a keyword of C or a macro of the standard library."""
    named: dict[LabelAxis | Label, tuple[str, str]] = {}
    for label in calibratable.labels:
        for letter, axis in zip("xy", label.axes, strict=False):
            if axis.shared_label:
                named[axis] = (f"{stems[axis]}_points", Channel(axis.shared_label, axis.channel.unit).header)
            else:
                named[axis] = (f"{stems[label]}_{letter}", f"{label.name}: {axis.channel.header}")
        description = Channel(label.name, label.quantity.unit).header
        if label.axes:
            description += f" over {' and '.join(named[axis][0] for axis in label.axes)}"
        if label.is_stepped:
            description += ", not interpolated"
        named[label] = (f"{stems[label]}_values", description)
    return named


def _a2l_names(labels: list[str]) -> list[str]:
    """The labels themselves, except that a keyword gets an underscore, and a repeated one a number."""
    reserved = set(labels)
    names: dict[str, None] = {}
    for label in labels:
        stem = as_label(label)
        if len(stem) > MAX_A2L_NAME_LENGTH:
            stem = re.sub(r"\W", "_", stem[:MAX_A2L_NAME_LENGTH])
        if stem in A2L_KEYWORDS:
            stem += "_"
        name = stem
        count = 1
        while name in names or (name != label and name in reserved):
            count += 1
            name = f"{stem}[{count}]" if stem.endswith("]") else f"{stem}_{count}"
        names[name] = None
    return list(names)


def _a2l_object(
    member: LabelAxis | Label, members: dict[LabelAxis | Label, Member], names: dict[LabelAxis | Label, str]
) -> A2lObject:
    if isinstance(member, LabelAxis):
        return A2lObject(
            name=names[member],
            kind="AXIS",
            description=_a2l_text(member.channel.name),
            unit=_a2l_text(member.channel.unit),
            offset=members[member].offset,
            size=member.points.size,
        )
    own = {letter: axis for letter, axis in zip("XY", member.axes, strict=False) if not axis.shared_label}
    record: list[LabelAxis | Label] = [*own.values(), member]
    axes = [
        A2lAxis(size=axis.points.size, unit=_a2l_text(axis.channel.unit), shared=names.get(axis, ""))
        for axis in member.axes
    ]
    return A2lObject(
        name=names[member],
        kind=_KINDS[len(axes)],
        description=_a2l_text(member.quantity.name),
        unit=_a2l_text(member.quantity.unit),
        offset=members[record[0]].offset,
        size=member.values.size,
        own_axes="".join(own),
        axes=tuple(axes),
    )


def _a2l_text(text: str) -> str:
    """ASCII that cannot end its string."""
    return comment(text).replace('"', "'")[:MAX_A2L_TEXT_LENGTH]
