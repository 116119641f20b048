"""The `export` command."""

from pathlib import Path
from typing import Any, Literal


def export(
    model: Path,
    /,
    *,
    to: tuple[Literal["c", "onnx", "fmu"], ...],
    out: Path,
    precision: Literal["float", "double"] = "float",
    prefix: str | None = None,
    fmi: Literal[2, 3] = 2,
    distil: Literal["mlp", "tables"] | None = None,
    rom_bytes: int | None = None,
) -> None:
    """Write a saved model, or the maps of a dataset, as C, ONNX or an FMU.

    Args:
        model: A model.kfm, or a DCM, CDFX or xlsx file.
        to: The format. May be repeated.
        out: The folder.
        precision: Of the interface of C and ONNX.
        prefix: The name of the files, and the beginning of every name in the C. Default: model, or maps.
        fmi: The version of an FMU.
        distil: Export a small model that imitates this one.
        rom_bytes: The most that its constants may take. Default: 4096.
    """
    from kennfeld.cli.terminal import progress_bars, say, show_kept, show_table
    from kennfeld.export import Export
    from kennfeld.report.page import ReportTable
    from kennfeld.report.sections.export import export_section
    from kennfeld.study.exporting import export_file, is_dataset

    small: Any = {
        key: value for key, value in {"into": distil, "rom_bytes": rom_bytes}.items() if value is not None
    }
    prefix = ("maps" if is_dataset(model) else "model") if prefix is None else prefix
    settings = Export(to=to, precision=precision, prefix=prefix, fmi=fmi, distil=small or None)
    with progress_bars() as progress:
        exported, kept = export_file(model, out, settings, progress)
    section = export_section([exported])
    say(f"Wrote into {out}:", "bold")
    for block in section.blocks:
        if isinstance(block, ReportTable):
            show_table(block)
    for caution in section.cautions:
        say(f"Note: {caution}", "yellow")
    show_kept(kept)
