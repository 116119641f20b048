"""`kennfeld combustion`: the analysis of `[pressure]`, without a study."""

from contextlib import suppress
from pathlib import Path

from kennfeld.combustion import trace_files
from kennfeld.core.errors import InputError
from kennfeld.core.files import read_bytes, refuse_overwriting
from kennfeld.core.generated import refuse_foreign, write_generated
from kennfeld.core.progress import Progress
from kennfeld.formats.reading import read
from kennfeld.formats.writing import table_bytes
from kennfeld.report.html import render
from kennfeld.report.sections.pressure import pressure_section
from kennfeld.report.serialised import report_out
from kennfeld.study.result import Result
from kennfeld.study.stages.data import Measurements
from kennfeld.study.stages.pressure import CYCLES, MEANS, PressureSection

PAGE = "pressure.html"

_TITLE = "Cylinder pressure"
_HEAD_BYTES = 4096  # a user may have put notes above the header


def analyse_traces(section: PressureSection, points: Path | None, out: Path, progress: Progress) -> Result:
    """Write the table of means, that of cycles and a page into `out`."""
    motored = Path(section.motored) if section.motored else None
    outputs = [out / name for name in (MEANS, CYCLES, PAGE)]
    other_inputs = [path for path in (motored, points) if path]
    earlier_outputs = [path for path in outputs if _is_ours(path)]
    not_traces = [*other_inputs, *earlier_outputs]
    files = [file for name in section.trace_names for file in trace_files(name, not_traces)]
    refuse_overwriting(outputs, [*files, *other_inputs])
    refuse_foreign(outputs, _is_ours, "holds something other than results; move it, or choose another --out")

    traces, tdc = section.table(files, motored, read(points) if points else None, progress)
    sections = [pressure_section(traces, tdc)]
    contents = {
        MEANS: table_bytes(MEANS, traces.table),
        CYCLES: table_bytes(CYCLES, traces.each_cycle()),
        PAGE: render(report_out(_TITLE, "", sections)).encode(),
    }
    kept = write_generated(out, contents)
    return Result(
        title=_TITLE,
        folder=out,
        files=outputs,
        kept=kept,
        sections=sections,
        results=[traces, Measurements(traces.table)],
    )


def _is_ours(path: Path) -> bool:
    with suppress(InputError):
        content = read_bytes(path)
        if path.name == PAGE:
            return f"<title>{_TITLE}".encode() in content
        return b"peg_shift [bar]" in content[:_HEAD_BYTES]
    return False
