"""The report on exported files."""

from collections.abc import Sequence

from kennfeld.export import Exported
from kennfeld.report.page import Block, Heading, Section, Table, Text


def export_section(exports: Sequence[Exported]) -> Section:
    """Each format with its size and its agreement with Python, and what distilling cost."""
    parts = [part for exported in exports for part in exported.parts]
    header = ["Files", "Interface", "Deviation from Python, of the range", "Constants, bytes", "RAM, bytes"]
    blocks: list[Block] = [
        Table(header, [[", ".join(p.files), p.precision, p.error, p.rom_bytes, p.ram_bytes] for p in parts])
    ]
    if added := [
        (name, e.rmse, e.worst, e.own_rmse) for exported in exports for name, e in exported.added.items()
    ]:
        blocks += [
            Heading("What distilling adds"),
            Text("The exported model against the full one, at new points in the measured region."),
            Table(
                ["Output", "Added RMSE", "Worst added error", "The full model's leave-one-out RMSE"], added
            ),
        ]
    return Section(
        "Export", blocks, cautions=[f"{part.files[0]}: {part.note}" for part in parts if part.note]
    )
