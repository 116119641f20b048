"""The `[pressure]` section: from files of cylinder pressure to a table and plots."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from kennfeld.combustion import TopDeadCentre, TraceFiles, TraceTable, find_tdc, trace_files
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.progress import Progress
from kennfeld.formats.writing import write_table
from kennfeld.report.sections.pressure import pressure_section
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.data import Measurements

MEANS = "pressure.csv"
CYCLES = "pressure-cycles.csv"

_TDC_ASSUMED = (
    "Top dead centre is taken to be at the recorded 0 deg. One degree of error can move IMEP by 10% "
    "at low load; give a motored trace, or the offset."
)


class PressureSection(TraceFiles):
    """Traces to analyse. With `[data]`, their figures join its rows by its column `file`.

    Attributes:
        traces: A file or a folder, or a list of them, relative to the study.
        motored: A file of motored cycles, which gives `tdc_offset_deg`.
    """

    traces: str | Annotated[tuple[str, ...], Field(min_length=1)]
    motored: str | None = None

    @model_validator(mode="after")
    def _one_offset(self) -> Self:
        if self.motored and self.tdc_offset_deg:
            raise InputError("motored and tdc_offset_deg both set top dead centre", remedy="keep one")
        return self

    @property
    def trace_names(self) -> tuple[str, ...]:
        """The files and folders of `traces`."""
        return (self.traces,) if isinstance(self.traces, str) else self.traces

    def table(
        self, files: list[Path], motored: Path | None, points: Dataset | None, progress: Progress
    ) -> tuple[TraceTable, TopDeadCentre | None]:
        """The figures, and the offset that the motored file gave."""
        if motored:
            tdc = self.find_tdc(motored)
            corrected = self.model_copy(update={"tdc_offset_deg": tdc.offset_deg})
            return corrected.tabulate(files, points, progress), tdc
        traces = self.tabulate(files, points, progress)
        if self.tdc_offset_deg:
            return traces, None
        notes = _offset_notes(traces, self.loss_angle_deg)
        if not notes and "tdc_offset_deg" not in self.model_fields_set:
            notes = [_TDC_ASSUMED]
        return replace(traces, notes=(*notes, *traces.notes)), None


def analyse_pressure(job: Job, section: PressureSection, measurements: Measurements | None) -> StageOutput:
    """Make the traces' table the study's data, or add it to them."""
    points = measurements.data if measurements else None
    with job.within("pressure"):
        motored = job.input(section.motored) if section.motored else None
        traces, tdc = section.table(_find_traces(job, section), motored, points, job.progress)
    write_table(job.output(MEANS), traces.table)
    write_table(job.output(CYCLES), traces.each_cycle())
    extended = replace(measurements, data=traces.table) if measurements else Measurements(traces.table)
    summary = {"files": [cycles.source for cycles in traces.cycles], "tdc": tdc, "notes": traces.notes}
    entry = ReportEntry("pressure", summary, pressure_section(traces, tdc))
    return StageOutput(results=[traces, extended], entries=[entry])


def _find_traces(job: Job, section: PressureSection) -> list[Path]:
    """A file that is named twice, or beside its folder, counts once."""
    files = []
    for name in section.trace_names:
        files += trace_files(job.locate(name), job.folder.inputs)
    for file in files:
        job.folder.protect(file)
    return list(dict.fromkeys(files))


def _offset_notes(traces: TraceTable, loss_angle_deg: float) -> list[str]:
    """A motored file among the traces shows the encoder's offset, which nobody has given."""
    notes = []
    for cycles, fired in zip(traces.cycles, traces.table["fired"], strict=True):
        if fired:
            continue
        with suppress(InputError):
            tdc = find_tdc(cycles.curves.angle_deg, cycles.curves.pressure_bar, loss_angle_deg=loss_angle_deg)
            notes.append(
                f"{cycles.source} peaks at {tdc.peak_deg:.2f} deg. If it is motored, the TDC offset is "
                f"{tdc.offset_deg:.2f} deg; name it as the motored file to correct the angles."
            )
    return notes
