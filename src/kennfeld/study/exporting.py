"""The `[export]` section, and the export of a saved model or dataset."""

from pathlib import Path

from kennfeld.core.files import write_atomically
from kennfeld.core.progress import Progress
from kennfeld.export import Export, Exported, export
from kennfeld.formats.ecu.dataset import read_calibration
from kennfeld.model_files import load
from kennfeld.report.sections.export import export_section
from kennfeld.study.job import Job


def export_results(job: Job) -> None:
    """The model and, if they passed their audit, the maps."""
    settings, result = job.study.export, job.result
    if settings is None or (model := result.model or result.dynamic_model) is None or result.is_refuted:
        return
    with job.within("export"):
        exports = [export(model, settings, progress=job.progress)]
        if result.calibration and result.calibration.audit.passed:
            prefix = "maps" if settings.prefix == "model" else f"{settings.prefix}_maps"
            exports.append(
                export(result.calibration, settings.model_copy(update={"prefix": prefix, "distil": None}))
            )
    for exported in exports:
        for name, content in exported.files.items():
            write_atomically(job.output(name), content)
    summary = {
        "parts": [part for exported in exports for part in exported.parts],
        "added_error": exports[0].added,
    }
    job.record("export", summary, export_section(exports))


def is_dataset(source: Path) -> bool:
    """Does the file hold maps, and not a model?"""
    return source.suffix.lower() in (".dcm", ".cdfx", ".xlsx")


def export_file(source: Path, out: Path, settings: Export, progress: Progress) -> tuple[Exported, list[Path]]:
    """Export a `.kfm` file or the maps of a dataset. Also returns where edited files of `out` went."""
    subject = read_calibration(source) if is_dataset(source) else load(source)
    exported = export(subject, settings, progress=progress)
    return exported, exported.write_keeping_edits(out)
