"""An ECU dataset: read it, put new maps into it, and write it back with all else as it was."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.files import PathLike, refuse_overwriting, write_atomically
from kennfeld.core.maps import Map
from kennfeld.formats.ecu.a2l.description import read_description
from kennfeld.formats.ecu.a2l.labels import described_labels, labels_in_image
from kennfeld.formats.ecu.parameters import Parameter, by_label
from kennfeld.formats.ecu.registry import DATASET_READERS, DATASET_WRITERS, EcuFormat, endings_in_words
from kennfeld.formats.limits import read_document


class _NoSuchMapError(InputError, KeyError):
    """A KeyError too, as `Mapping.get` expects."""

    __str__ = BaseException.__str__


@dataclass(frozen=True, eq=False, repr=False)
class EcuDataset(Mapping[str, Map]):
    """The curves and maps of an ECU dataset, by label. Immutable.

    A DCM or CDFX file does not say what an axis measures, so `Map.axes` are named "x" and "y", or
    after their shared axis. `Map.quantity` holds the label's long name and unit. With an A2L file, the
    axes are named after their input quantities, and `Map.storable` says which values the ECU can store.

    Attributes:
        path: The file that it was read from.
        parameters: Every label, also single values, blocks, shared axes and enumerations.
        changed: The labels that were added, or whose numbers differ from the file's.

    Example:
        >>> from kennfeld.formats import write_maps
        >>> write_maps("base.dcm", [Map("KF_IGN", [1000, 3000], [20, 80], [[18, 30], [9, 21]])])
        >>> base = read_calibration("base.dcm")
        >>> retarded = replace(base["KF_IGN"], values=base["KF_IGN"].values - 1.5)
        >>> later = base.with_maps([retarded])
        >>> later.changed
        frozenset({'KF_IGN'})
        >>> later.write("later.dcm")
    """

    path: Path
    parameters: Mapping[str, Parameter]
    changed: frozenset[str] = frozenset()
    _content: bytes = b""
    _encoding: str | None = None
    _as_read: Mapping[str, Parameter] = field(default_factory=dict)

    def __getitem__(self, label: str) -> Map:
        """The map. For an unknown label, or one that is no map, an InputError that says why."""
        try:
            with located(self.place(label)):
                return self.parameters[label].as_map()
        except InputError as error:
            raise _NoSuchMapError(str(error)) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._map_labels)

    def __len__(self) -> int:
        return len(self._map_labels)

    def __repr__(self) -> str:
        return f"<EcuDataset: {len(self.parameters)} labels of {self.path.name}, {len(self)} of them maps>"

    @cached_property
    def labels(self) -> frozenset[str]:
        """The name of every label of any kind, without its variant."""
        return frozenset(key.partition(" #")[0] for key in self.parameters)

    @cached_property
    def unread(self) -> list[str]:
        """The labels that cannot be read. Looking one up raises an error that says why."""
        return [label for label, parameter in self.parameters.items() if parameter.is_unread]

    @cached_property
    def unusable(self) -> list[str]:
        """The curves and maps that cannot be given as a `Map`, and the unread labels, which may be such."""
        usable = set(self._map_labels)
        labels = []
        for label, parameter in self.parameters.items():
            if label not in usable and (parameter.is_unread or parameter.kind in ("curve", "map")):
                labels.append(label)
        return labels

    def place(self, label: str) -> str:
        """`base.dcm, line 40: KF_IGN`, to put in front of a message about this label."""
        self._require_label(label)
        parameter = self.parameters[label]
        if parameter.is_new:
            return f"{self.path.name}: {label}"
        line_word = self._format.line_word if self._format else "line"
        return f"{self.path.name}, {line_word} {parameter.problem_line or parameter.line}: {label}"

    def with_maps(self, maps: Iterable[Map], *, add: bool = False) -> "EcuDataset":
        """A copy in which these maps replace the numbers under their labels.

        A map must have the size and the units of its label (an empty unit agrees with any), and cannot
        move a fixed or shared axis. Nothing is converted, so what was audited is what is written.
        With an A2L file, every changed number must be one that the ECU can store, within its limits.

        Args:
            maps: The new maps.
            add: Append a map whose label is not in the dataset, which is otherwise an error.
        """
        parameters = self._editable_parameters()
        labels = []
        for table in maps:
            self._require_one_variant(table.label)
            if add and table.label not in self.labels:
                parameters[table.label] = Parameter.from_map(table)
            else:
                with located(self.place(table.label)):
                    parameters[table.label] = parameters[table.label].with_map(table)
            labels.append(table.label)
        return self._with_edits(parameters, labels)

    def with_values(self, values: Iterable[Parameter]) -> "EcuDataset":
        """A copy with the numbers of these single values. One whose label is not in the dataset is added.

        As in `with_maps`, a value must have the unit of its label, and the ECU must be able to store it.
        """
        parameters = self._editable_parameters()
        labels = []
        for new in values:
            self._require_one_variant(new.label)
            if new.label not in self.labels:
                parameters[new.label] = new
            else:
                with located(self.place(new.label)):
                    old = parameters[new.label]
                    parameters[new.label] = old.with_value(new.values.item(), new.quantity.unit)
            labels.append(new.label)
        return self._with_edits(parameters, labels)

    def write(
        self,
        path: PathLike,
        *,
        changed_only: bool = False,
        labels: Iterable[str] | None = None,
        title: str = "",
    ) -> None:
        """Write the dataset as `.dcm` or `.cdfx`, but never over the file that it was read from.

        In the format that it came in, it is that file with only the changed numbers rewritten: comments,
        functions and history stay, also where only some labels are written. So do the labels that cannot be
        read. In the other format, each label keeps its values, axes and units, and one that cannot be read
        is an error. Those of a memory image are left out.

        Args:
            path: The file.
            changed_only: Write only the labels in `changed`, to be merged in the calibration tool.
            labels: Write only these. A CDFX file also gets the shared axes to which they refer.
            title: Named at the top of a file that is not a whole copy.
        """
        path = Path(path)
        refuse_overwriting([path], [self.path])
        is_whole = labels is None and not changed_only
        is_copy = is_whole and DATASET_WRITERS.get(path.suffix.lower()) is self._format
        if labels is not None:
            keys = set(labels)
        elif changed_only:
            keys = set(self.changed)
        elif is_copy or (self._format and self._format.read_memory):
            keys = self.parameters.keys() - self.unread
        else:
            keys = set(self.parameters)
        for key in sorted(keys):
            self._require_label(key)
            if self.parameters[key].is_unread:
                with located(self.place(key)):
                    self.parameters[key].require_usable()
        if changed_only:
            keys &= self.changed
        with located(str(path)):
            content = self._file_content(path.suffix.lower(), self._select(keys), title, is_whole=is_whole)
        write_atomically(path, content)

    def _file_content(self, ending: str, written: list[Parameter], title: str, *, is_whole: bool) -> bytes:
        target = DATASET_WRITERS.get(ending)
        if target is None or target.write_dataset is None:
            endings = endings_in_words(DATASET_WRITERS.values())
            raise InputError(f"a dataset is written as {endings}", remedy="change the ending")
        if target.refers_to_shared_axes:
            written = self._with_shared_axes(written)
        if target is not self._format or target.rewrite is None:
            return target.write_dataset(written, title)
        kept = None if is_whole else {parameter.label for parameter in written}
        return target.rewrite(self._content, self._select(self.changed), kept, title, self._encoding)

    def _require_label(self, label: str) -> None:
        if label not in self.parameters:
            raise InputError(
                f'{self.path.name} has no label "{label}"', remedy=suggestion(label, self.parameters)
            )

    def _require_one_variant(self, label: str) -> None:
        if label in self.labels and label not in self.parameters:
            raise InputError(f"{label} has several variants", place=self.path.name, remedy="export only one")

    def _with_edits(self, parameters: Mapping[str, Parameter], edited: Iterable[str]) -> "EcuDataset":
        """A copy with these parameters. An edited label counts as changed if it differs from the file's."""
        changed = set(self.changed)
        for label in edited:
            original = self._as_read.get(label)
            if original and original.has_numbers_of(parameters[label]):
                changed.discard(label)
            else:
                changed.add(label)
        return replace(self, parameters=parameters, changed=frozenset(changed))

    def _select(self, keys: set[str] | frozenset[str]) -> list[Parameter]:
        """These labels, in the order of the file."""
        return [self.parameters[key] for key in self.parameters if key in keys]

    def _with_shared_axes(self, written: list[Parameter]) -> list[Parameter]:
        references = {axis.reference for parameter in written for axis in parameter.axes}
        labels = references | {parameter.label for parameter in written}
        candidates = self._select({key for key in self.parameters if key.partition(" #")[0] in labels})
        chosen = set(written)
        return [p for p in candidates if p in chosen or (p.label in references and not p.is_unread)]

    def _editable_parameters(self) -> ChainMap[str, Parameter]:
        """A copy that takes changes, made without reading every label of a memory image."""
        if isinstance(self.parameters, ChainMap):
            return self.parameters.copy()
        return ChainMap({}, self.parameters)  # type: ignore[arg-type]

    @property
    def _format(self) -> EcuFormat | None:
        """None if the file was read through a link, and itself has no known ending."""
        return DATASET_READERS.get(self.path.suffix.lower())

    @cached_property
    def _map_labels(self) -> list[str]:
        """The labels that can be given as a `Map`."""
        labels = []
        for label, parameter in self.parameters.items():
            with suppress(InputError):
                parameter.as_map()
                labels.append(label)
        return labels


def read_calibration(
    path: PathLike, *, a2l: PathLike | None = None, encoding: str | None = None
) -> EcuDataset:
    """Read an ECU dataset from a DCM or CDFX file, from a memory image, or the maps of a workbook.

    Args:
        path: The file. Its ending says which format it has.
        a2l: The ECU's description, which an Intel HEX or S-record image needs. It gives each label its units,
            its input quantities and the values that it can store, to which those of the file are rounded.
        encoding: The code page of a DCM or CDFX file, such as "cp1250"; needed only where it is not found.

    Returns:
        The curves and maps by label, in the units of the file and with rising breakpoints. A label that
        cannot be read is an error only where it is used.

    Example:
        >>> from kennfeld.formats import write_maps
        >>> write_maps("base.dcm", [Map("KF_IGN", [1000, 3000], [20, 80], [[18, 30], [9, 21]])])
        >>> spark = read_calibration("base.dcm")["KF_IGN"]
        >>> float(spark(2000, 20))
        24.0
    """
    path = Path(path)
    file_format = DATASET_READERS.get(path.suffix.lower())
    if file_format is None:
        endings = endings_in_words(DATASET_READERS.values())
        raise InputError(
            f"a dataset is read from {endings}", place=f"{path.name}", remedy="export it as one of these"
        )
    content = read_document(path)
    parameters = _labels(file_format, content, path.name, a2l, encoding)
    return EcuDataset(
        path=path.resolve(), parameters=parameters, _content=content, _encoding=encoding, _as_read=parameters
    )


def _labels(
    file_format: EcuFormat, content: bytes, source: str, a2l: PathLike | None, encoding: str | None
) -> Mapping[str, Parameter]:
    if file_format.parse:
        parameters = by_label(file_format.parse(content, source, encoding))
        if a2l is None:
            return parameters
        return described_labels(read_description(Path(a2l)), parameters, source)
    if a2l is None or file_format.read_memory is None:
        raise InputError(
            "a memory image does not say where its labels are",
            place=source,
            remedy="name the ECU's A2L file too, as a2l",
        )
    return labels_in_image(read_description(Path(a2l)), file_format.read_memory(content, source))
