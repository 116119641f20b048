"""The formats of ECU datasets and maps."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from kennfeld.core.maps import Map
from kennfeld.formats.ecu import cdfx, cell_list, dcm, workbook
from kennfeld.formats.ecu.memory import Memory, read_memory
from kennfeld.formats.ecu.parameters import CellMarks, Parameter
from kennfeld.formats.excel.workbook import WORKBOOK_ENDINGS

_Rewrite = Callable[[bytes, Sequence[Parameter], Collection[str] | None, str, str | None], bytes]


@dataclass(frozen=True, kw_only=True)
class EcuFormat:
    """A format of ECU datasets or maps. A function that is None is something that the format cannot do.

    Attributes:
        endings: In lower case, with the dot. All are read, and the first is written.
        parse: From a file's content, its name and the setting `encoding` to its labels.
        read_memory: From a file's content and name to a memory image, whose labels an A2L file describes.
        write_dataset: From labels of any kind and a title to a new file.
        write_maps: From maps, a title and the marks of their cells to a new file. Without it, maps are
            written by `write_dataset`, without their marks.
        rewrite: From a file's content, the changed labels, the labels to keep (None for all), a title
            and the setting `encoding` to that file with all else as it was. Without it, `write_dataset`
            makes a new file.
        refers_to_shared_axes: A map holds only the name of a shared axis, so the axis is written with it.
        has_one_grid: All maps in a file must have the same axes.
        line_word: What messages call a line of the file.
    """

    endings: tuple[str, ...]
    parse: Callable[[bytes, str, str | None], list[Parameter]] | None = None
    read_memory: Callable[[bytes, str], Memory] | None = None
    write_dataset: Callable[[Sequence[Parameter], str], bytes] | None = None
    write_maps: Callable[[Sequence[Map], str, CellMarks], bytes] | None = None
    rewrite: _Rewrite | None = None
    refers_to_shared_axes: bool = False
    has_one_grid: bool = False
    line_word: str = "line"

    @property
    def ending(self) -> str:
        """The ending of the files that are written."""
        return self.endings[0]


ECU_FORMATS = (
    EcuFormat(
        endings=(".dcm",),
        parse=dcm.parse,
        write_dataset=dcm.write_dataset,
        write_maps=dcm.write_maps,
        rewrite=dcm.rewrite,
    ),
    EcuFormat(
        endings=(".cdfx",),
        parse=cdfx.parse,
        write_dataset=cdfx.write_dataset,
        rewrite=cdfx.rewrite,
        refers_to_shared_axes=True,
    ),
    EcuFormat(
        endings=WORKBOOK_ENDINGS, parse=workbook.parse, write_maps=workbook.write_maps, line_word="row"
    ),
    EcuFormat(endings=(".csv",), write_maps=cell_list.write_maps, has_one_grid=True),
    EcuFormat(endings=(".hex", ".ihex"), read_memory=read_memory),
    EcuFormat(endings=(".s19", ".s28", ".s37", ".srec", ".mot"), read_memory=read_memory),
)

# By ending, the formats that `read_calibration` reads, `EcuDataset.write` writes and `write_maps` writes.
DATASET_READERS = {
    ending: entry for entry in ECU_FORMATS if entry.parse or entry.read_memory for ending in entry.endings
}
DATASET_WRITERS = {entry.ending: entry for entry in ECU_FORMATS if entry.write_dataset}
MAP_WRITERS = {entry.ending: entry for entry in ECU_FORMATS if entry.write_maps or entry.write_dataset}


def endings_in_words(formats: Collection[EcuFormat]) -> str:
    """Such as `.dcm, .cdfx or .xlsx`, for messages."""
    *others, last = dict.fromkeys(entry.ending for entry in formats)
    return f"{', '.join(others)} or {last}"
