"""An ECU dataset: read it, put new maps into it, and write it back with all else as it was."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.files import PathLike, refuse_overwriting, write_atomically
from kennfeld.core.maps import Map
from kennfeld.formats.ecu.cdfx_reader import parse_cdfx
from kennfeld.formats.ecu.cdfx_writer import cdfx_bytes, patch_cdfx
from kennfeld.formats.ecu.dcm_reader import parse_dcm
from kennfeld.formats.ecu.dcm_writer import dcm_bytes, patch_dcm
from kennfeld.formats.ecu.excerpts import cdfx_excerpt, dcm_excerpt
from kennfeld.formats.ecu.parameters import Parameter, keyed
from kennfeld.formats.ecu.workbook import parse_workbook
from kennfeld.formats.encoding import decode, find_encoding
from kennfeld.formats.excel import workbook as workbooks
from kennfeld.formats.limits import read_document


class _NoSuchMapError(InputError, KeyError):
    """A KeyError too, as `Mapping.get` expects."""

    __str__ = BaseException.__str__


@dataclass(frozen=True, eq=False, repr=False)
class EcuDataset(Mapping[str, Map]):
    """The curves and maps of a dataset, by label. Immutable.

    A DCM or CDFX file does not say what an axis measures, so `Map.axes` are named "x" and "y", or
    after their shared axis. `Map.quantity` holds the label's long name and unit.

    Attributes:
        path: The file that it was read from.
        parameters: Every label, also single values, blocks, shared axes and enumerations.
        changed: The labels that `with_maps` has added, or whose numbers it has made differ from the file's.

    Example:
        >>> base = read_calibration("base.dcm")  # doctest: +SKIP
        >>> later = dataclasses.replace(base["KF_IGN"], values=base["KF_IGN"].values - 1.5)  # doctest: +SKIP
        >>> base.with_maps([later]).write("later.dcm")  # doctest: +SKIP
    """

    path: Path
    parameters: Mapping[str, Parameter]
    changed: frozenset[str] = frozenset()
    _content: bytes = field(default=b"")
    _as_read: Mapping[str, Parameter] = field(default_factory=dict)

    def __getitem__(self, label: str) -> Map:
        """The map. For an unknown label, or one that is no map, an InputError that says why."""
        try:
            with located(self.place(label)):
                return self.parameters[label].as_map()
        except InputError as error:
            raise _NoSuchMapError(str(error)) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)

    def __repr__(self) -> str:
        return f"<EcuDataset: {len(self.parameters)} labels of {self.path.name}, {len(self)} of them maps>"

    def place(self, label: str) -> str:
        """`base.dcm, line 40: KF_IGN`, to put in front of a message about this label."""
        if label not in self.parameters:
            raise InputError(f'{self.path.name} has no label "{label}"; {suggestion(label, self.parameters)}')
        line = self.parameters[label].line
        word = "row" if self.path.suffix.lower() in workbooks.ENDINGS else "line"
        return f"{self.path.name}{f', {word} {line}' if line else ''}: {label}"

    def with_maps(self, maps: Iterable[Map], *, add: bool = False) -> "EcuDataset":
        """A copy in which these maps replace the numbers under their labels.

        A map must have the size and the units of its label (an empty unit agrees with any), and cannot
        move a fixed or shared axis. Nothing is converted, so what was audited is what is written.

        Args:
            maps: The new maps.
            add: Append a map whose label is not in the dataset, which is otherwise an error.
        """
        parameters, changed = dict(self.parameters), set(self.changed)
        known = {parameter.label for parameter in parameters.values()}
        for table in maps:
            if table.label in known and table.label not in parameters:
                raise InputError(f"{self.path.name}: {table.label} has several variants; export only one")
            if add and table.label not in known:
                parameters[table.label] = Parameter.from_map(table)
            else:
                with located(self.place(table.label)):
                    parameters[table.label] = parameters[table.label].with_map(table)
            original = self._as_read.get(table.label)
            if original and original.has_numbers_of(parameters[table.label]):
                changed.discard(table.label)
            else:
                changed.add(table.label)
        return replace(self, parameters=parameters, changed=frozenset(changed))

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
        functions and history stay, also where only some labels are written. In the other format, each label
        keeps its values, axes and units.

        Args:
            path: The file.
            changed_only: Write only the labels in `changed`, to be merged in the calibration tool.
            labels: Write only these. A CDFX file also gets the shared axes to which they refer.
            title: Named at the top of a file that is not a whole copy.
        """
        path = Path(path)
        refuse_overwriting([path], [self.path])
        keys = set(self.parameters if labels is None else labels)
        for key in keys:
            self.place(key)  # raises for an unknown label
        if changed_only:
            keys &= self.changed
        written = [parameter for key, parameter in self.parameters.items() if key in keys]
        is_whole = labels is None and not changed_only
        with located(str(path)):
            match path.suffix.lower():
                case ".dcm":
                    content = self._as_dcm(written, is_whole, title)
                case ".cdfx":
                    content = self._as_cdfx(self._with_shared_axes(written), is_whole, title)
                case _:
                    raise InputError("a dataset is written as .dcm or .cdfx; change the ending")
        write_atomically(path, content)

    def _as_dcm(self, written: list[Parameter], is_whole: bool, title: str) -> bytes:
        if self.path.suffix.lower() != ".dcm":
            return dcm_bytes(written, title)
        encoding = "utf-8" if self._content.isascii() else find_encoding(self._content, "it")
        text = patch_dcm(self._content.decode(encoding), self._changed_parameters)
        if is_whole:
            return text.encode(encoding, "replace")
        return dcm_excerpt(text, {parameter.label for parameter in written}, title)

    def _as_cdfx(self, written: list[Parameter], is_whole: bool, title: str) -> bytes:
        if self.path.suffix.lower() != ".cdfx":
            return cdfx_bytes(written, title)
        content = patch_cdfx(self._content, self._changed_parameters)
        if is_whole:
            return content
        return cdfx_excerpt(content, {parameter.label for parameter in written}, title)

    def _with_shared_axes(self, written: list[Parameter]) -> list[Parameter]:
        """In CDFX, a map holds only the name of a shared axis, and not its breakpoints."""
        references = {axis.reference for parameter in written for axis in parameter.axes}
        chosen = set(written)
        return [p for p in self.parameters.values() if p in chosen or p.label in references]

    @property
    def _changed_parameters(self) -> list[Parameter]:
        return [parameter for key, parameter in self.parameters.items() if key in self.changed]

    @cached_property
    def _labels(self) -> list[str]:
        labels = []
        for label, parameter in self.parameters.items():
            with suppress(InputError):
                parameter.as_map()
                labels.append(label)
        return labels


def read_calibration(path: PathLike) -> EcuDataset:
    """Read an ECU dataset from a DCM or CDFX file, or the maps of a workbook.

    Example:
        >>> spark = read_calibration("base.dcm")["KF_IGN"]  # doctest: +SKIP
        >>> spark.x, spark.y, spark.values[0, 2], spark(2500, 60)  # doctest: +SKIP
    """
    path = Path(path)
    ending = path.suffix.lower()
    if ending not in (".dcm", ".cdfx", *workbooks.ENDINGS):
        raise InputError(
            f"{path.name}: a dataset is read from .dcm, .cdfx or .xlsx; export it as one of these"
        )
    content = read_document(path)
    if ending == ".dcm":
        parameters = parse_dcm(decode(content, path.name), path.name)
    else:
        parameters = (parse_cdfx if ending == ".cdfx" else parse_workbook)(content, path.name)
    by_label = keyed(parameters, path.name)
    return EcuDataset(path.resolve(), by_label, _content=content, _as_read=by_label)
