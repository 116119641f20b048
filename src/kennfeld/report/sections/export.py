"""The report on `[export]`: the files, and how well they agree with the model."""

from collections.abc import Sequence

from kennfeld.export import Exported
from kennfeld.report.page import Block, Heading, ReportTable, Row, Section, Text

MAX_SHOWN_LABELS = 20


def export_section(exports: Sequence[Exported]) -> Section:
    """Each format with its size and its agreement with Python, and what distilling cost."""
    parts = [part for exported in exports for part in exported.parts]
    header = ["Files", "Interface", "Deviation from Python, of the range", "Constants, bytes", "RAM, bytes"]
    rows: list[Row] = [
        [", ".join(part.files), part.precision, part.error, part.rom_bytes, part.ram_bytes] for part in parts
    ]
    blocks: list[Block] = [ReportTable(header, rows)]
    for part in parts:
        if part.labels:
            shown = ", ".join(part.labels[:MAX_SHOWN_LABELS])
            if len(part.labels) > MAX_SHOWN_LABELS:
                shown += f" and {len(part.labels) - MAX_SHOWN_LABELS} more"
            blocks.append(
                Text(f"{part.files[-1]} describes what can be calibrated after compiling: {shown}.")
            )
    added = [
        (name, error.rmse, error.worst, error.own_rmse)
        for exported in exports
        for name, error in exported.added.items()
    ]
    if added:
        header = ["Output", "Added RMSE", "Worst added error", "The full model's leave-one-out RMSE"]
        blocks += [
            Heading("The error that distillation adds"),
            Text("The exported model is compared with the full one at new points in the measured region."),
            ReportTable(header, added),
        ]
    cautions = [f"{part.files[0]}: {part.note}" for part in parts if part.note]
    return Section("Export", blocks, cautions=cautions)
