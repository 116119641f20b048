"""The `[pressure]` section and `kennfeld combustion`: from files of traces to a table and plots."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from kennfeld.combustion import TopDeadCentre, TraceFiles, TraceTable, find_tdc, trace_files
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes, refuse_overwriting
from kennfeld.core.generated import refuse_foreign, write_generated
from kennfeld.core.progress import Progress
from kennfeld.formats.reading import read
from kennfeld.formats.writing import table_bytes, write_table
from kennfeld.report.page import render
from kennfeld.report.sections.pressure import pressure_section
from kennfeld.study.job import Job
from kennfeld.study.result import Result

MEANS, CYCLES, PAGE = "pressure.csv", "pressure-cycles.csv", "pressure.html"
_HEAD_BYTES = 4096  # a user may have put notes above the header
_TITLE = "Cylinder pressure"
_TDC_ASSUMED = (
    "Top dead centre is taken to be at the recorded 0 deg. One degree of error can move IMEP by 10% "
    "at low load; give a motored trace, or the offset."
)


class PressureSection(TraceFiles):
    """Traces to analyse. With `[data]`, their figures join its rows by its column `file`.

    Attributes:
        traces: A file or a folder, relative to the study.
        motored: A file of motored cycles, which gives `tdc_offset_deg`.
    """

    traces: str
    motored: str | None = None

    @model_validator(mode="after")
    def _one_offset(self) -> Self:
        if self.motored and self.tdc_offset_deg:
            raise InputError("motored and tdc_offset_deg both set top dead centre; keep one")
        return self

    def table(
        self, files: list[Path], motored: Path | None, points: Dataset | None, progress: Progress
    ) -> tuple[TraceTable, TopDeadCentre | None]:
        """The figures, and the offset by which their angles were corrected."""
        tdc = self.find_tdc(motored) if motored else None
        settings = self.model_copy(update={"tdc_offset_deg": tdc.offset_deg}) if tdc else self
        traces = settings.tabulate(files, points, progress)
        if not self.tdc_offset_deg and not tdc:
            notes = _offset_notes(traces, self.loss_angle_deg)
            if not notes and "tdc_offset_deg" not in self.model_fields_set:
                notes = [_TDC_ASSUMED]
            traces = replace(traces, notes=(*notes, *traces.notes))
        return traces, tdc


def analyse_pressure(job: Job) -> None:
    """Make the traces' table the study's data, or add it to them."""
    if (section := job.study.pressure) is None:
        return
    with job.within("pressure"):
        motored = job.input(section.motored) if section.motored else None
        place = job.folder.confine(job.path.parent / Path(section.traces.replace("\\", "/")).expanduser())
        files = trace_files(place, job.folder.inputs) if place.is_dir() else [job.input(section.traces)]
        for file in files:
            job.folder.protect(file)
        traces, tdc = section.table(files, motored, job.result.data, job.progress)
    job.result.data, job.result.pressure = traces.table, traces
    write_table(job.output(MEANS), traces.table)
    write_table(job.output(CYCLES), traces.each_cycle())
    summary = {"files": [cycles.source for cycles in traces.cycles], "tdc": tdc, "notes": traces.notes}
    job.record("pressure", summary, pressure_section(traces, tdc))


def analyse_files(traces: Path, out: Path, points: Path | None, progress: Progress, **given: Any) -> Result:
    """Write the table of means, that of cycles and a page into `out`. `given` are keys of the section."""
    section = PressureSection(traces=str(traces), **given)
    motored, written = (
        Path(section.motored) if section.motored else None,
        [out / n for n in (MEANS, CYCLES, PAGE)],
    )
    named = [path for path in (motored, points) if path]
    earlier = [path for path in written if _is_ours(path)]
    files = trace_files(traces, [*named, *earlier])
    refuse_overwriting(written, [*files, *named])
    refuse_foreign(written, _is_ours, "holds something other than results; move it, or choose another --out")
    table, tdc = section.table(files, motored, read(points) if points else None, progress)
    result = Result(
        _TITLE, out, written, sections=[pressure_section(table, tdc)], data=table.table, pressure=table
    )
    contents = {
        MEANS: table_bytes(MEANS, table.table),
        CYCLES: table_bytes(CYCLES, table.each_cycle()),
        PAGE: render(_TITLE, "", result.sections).encode(),
    }
    result.kept = write_generated(out, contents)
    return result


def _is_ours(path: Path) -> bool:
    with suppress(InputError):
        content = read_bytes(path)
        if path.name == PAGE:
            return f"<title>{_TITLE}".encode() in content
        return b"peg_shift [bar]" in content[:_HEAD_BYTES]
    return False


def _offset_notes(traces: TraceTable, loss_angle_deg: float) -> list[str]:
    """A motored file among the traces shows the encoder's offset, which nobody has given."""
    notes = []
    for cycles, fired in zip(traces.cycles, traces.table["fired"], strict=True):
        with suppress(InputError):
            if not fired:
                tdc = find_tdc(
                    cycles.curves.angle_deg, cycles.curves.pressure_bar, loss_angle_deg=loss_angle_deg
                )
                notes.append(
                    f"{cycles.source} peaks at {tdc.peak_deg:.2f} deg. If it is motored, the TDC offset is "
                    f"{tdc.offset_deg:.2f} deg; name it as the motored file to correct the angles."
                )
    return notes
