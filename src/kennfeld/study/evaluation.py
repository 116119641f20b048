"""`kennfeld evaluate` and `kennfeld diff`: existing ECU datasets side by side, with a study or without."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.problem.units import FormulaUnits
from kennfeld.calibrate.verify.evaluation import DatasetAudit, Evaluation, TableChange, evaluate_datasets
from kennfeld.core.errors import InputError
from kennfeld.core.files import PathLike, refuse_overwriting
from kennfeld.core.generated import digest, is_run_folder, write_generated
from kennfeld.core.progress import Progress, silent
from kennfeld.core.units import same_unit
from kennfeld.formats.ecu.comparison import Difference, compare_calibrations
from kennfeld.formats.ecu.dataset import EcuDataset, read_calibration
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model
from kennfeld.report.html import render
from kennfeld.report.page import Section
from kennfeld.report.sections.evaluate import diff_section, evaluation_section
from kennfeld.report.serialised import report_out
from kennfeld.study.file_names import distinct_name
from kennfeld.study.folder import RunFolder
from kennfeld.study.result import Result
from kennfeld.study.runner import (
    STAGES,
    UNNAMED,
    default_folder,
    make_job,
    provenance_entry,
    sections_and_summary,
    study_hash,
)
from kennfeld.study.schema import Study, load_study
from kennfeld.study.source import with_notes
from kennfeld.study.stage import Job, Pipeline, ReportEntry, StageOutput
from kennfeld.study.stages import (
    bench,
    calibrate,
    combustion,
    confirm,
    cooling,
    model,
    optimize,
    screen,
    tables,
    validation,
)

PAGE = "evaluation.html"
FIGURES = "evaluation.json"
DIFF_PAGE = "diff.html"

_DIFF_TITLE = "Differences between two datasets"
# Of the stages that lead to the model and confirm it, those that an evaluation can do without.
_SKIPPED = (
    bench.drive_bench,
    combustion.check_comparison,
    optimize.check_optimisation,
    calibrate.check_calibration,
    calibrate.check_calibration_in_time,
    cooling.check_cooling,
    cooling.try_cooling,
    screen.analyse_variance,
    model.compare_kinds,
    tables.write_tables,
    validation.draw_learning_curve,
    combustion.compare_families,
    screen.rank_inputs,
)


class _Datasets(dict[str, EcuDataset]):
    """The datasets to evaluate by name, as an input of a stage."""


def evaluate(
    study: PathLike | Study,
    datasets: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    progress: Progress = silent,
) -> Result:
    """Audit existing ECU datasets against a study's `[calibrate]`, and report them side by side.

    No maps are optimised, and the results in the study's run folder stay as they are.

    Args:
        study: The TOML file, or a `Study`. Its model is fitted, or taken from the cache or from its file.
        datasets: The files. The others are compared with the first.
        out: The folder for `evaluation.html` and `evaluation.json`. Default: `<study>-evaluation`.
        progress: Called as long stages advance, with the task, the steps done and the steps in all.

    Returns:
        The `evaluation`, the `model` and the `files`. A broken limit is no error: `failure` tells of it.

    Example:
        >>> import numpy as np
        >>> import kennfeld as kf
        >>> speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
        >>> data = {"speed": speed, "spark": spark, "fuel": 250 + (spark - 20) ** 2}
        >>> kf.models.Polynomial().fit(data, inputs=["speed", "spark"], outputs=["fuel"]).save("engine.kfm")
        >>> kf.formats.write_maps("base.dcm", [kf.Map("spark", [2000, 4000], None, [20, 30])])
        >>> task = {"minimize": "fuel", "limits": ["spark <= 25"], "axes": ["speed"], "maps": {"spark": {}}}
        >>> print(evaluate(Study(model={"file": "engine.kfm"}, calibrate=task), ["base.dcm"]).failure)
        base.dcm: "spark <= 25" is missed by 5 at speed = 4000, the worst of 2 audit points.
    """
    path = None
    if not isinstance(study, Study):
        path = Path(study)
        study = load_study(path)
    place = path or Path(UNNAMED)
    if study.calibrate is None:
        raise InputError(
            "datasets are evaluated against the limits of a calibration",
            place=place.name,
            remedy="add [calibrate]",
        )
    out = Path(out or place.with_name(f"{place.stem}-evaluation"))
    files = _by_name([datasets] if isinstance(datasets, str | os.PathLike) else datasets)
    hashes = [(name, digest(file)) for name, file in files.items()]

    # The study's own run folder has its cached model, and simulator runs that may have taken days.
    own_folder = default_folder(place)
    job = make_job(study, path, RunFolder(own_folder if is_run_folder(own_folder) else out), progress)
    a2l = job.input(str(study.calibrate.a2l)) if study.calibrate.a2l else None
    encoding = study.calibrate.encoding
    read = _Datasets(
        {name: read_calibration(file, a2l=a2l, encoding=encoding) for name, file in files.items()}
    )
    of_study = study_hash(study, path)
    pipeline = Pipeline([job, *study.sections, read])
    up_to_the_model = STAGES[: STAGES.index(confirm.confirm_at_bench) + 1]
    with job.folder.claimed():
        pipeline.run([*(stage for stage in up_to_the_model if stage not in _SKIPPED), _audit_datasets])
    if pipeline.refusal:
        raise InputError(pipeline.refusal)
    return _publish(job, study, pipeline, provenance_entry(job, of_study, hashes), out)


def write_diff(old: EcuDataset, new: EcuDataset, differences: Sequence[Difference], out: Path) -> list[Path]:
    """Write the page of these differences into `out`. Returns where an edited one was moved to."""
    paths = [old.path, new.path]
    names = (distinct_name(old.path, paths), distinct_name(new.path, paths))
    page = render(report_out(_DIFF_TITLE, "", [describe_differences(old, new, differences, names)]))
    return write_generated(out, {DIFF_PAGE: page.encode()})


def describe_differences(
    old: EcuDataset, new: EcuDataset, differences: Sequence[Difference], names: tuple[str, str]
) -> Section:
    """The report on these differences, in which the two datasets have these names."""
    changes = []
    for label in (difference.label for difference in differences):
        if label in old and label in new and _are_comparable(old, new, label):
            changes.append(TableChange.of(old[label], new[label]))
    return diff_section(names, differences, changes)


def evaluate_and_describe(
    fitted: Model | DynamicModel,
    settings: Calibrate,
    datasets: Mapping[str, EcuDataset],
    progress: Progress = silent,
) -> tuple[Evaluation, dict[str, list[Difference]], Section]:
    """The audits, each further dataset's labels that differ from the first's, and the report on both."""
    evaluation = evaluate_datasets(fitted, settings, datasets, progress=progress)
    first, *others = datasets
    differences = {name: compare_calibrations(datasets[first], datasets[name]) for name in others}
    section = evaluation_section(evaluation, settings, differences, FormulaUnits.of(fitted))
    return evaluation, differences, with_notes(section, calibrate.cycle_notes(settings))


def _are_comparable(old: EcuDataset, new: EcuDataset, label: str) -> bool:
    """Values in different units cannot be subtracted, nor a curve from a map."""
    old_channels = (old[label].quantity, *old[label].axes)
    new_channels = (new[label].quantity, *new[label].axes)
    if len(old_channels) != len(new_channels):
        return False
    return all(same_unit(a.unit, b.unit) for a, b in zip(old_channels, new_channels, strict=True))


def _by_name(datasets: Sequence[PathLike]) -> dict[str, Path]:
    paths = [Path(dataset) for dataset in datasets]
    if not paths:
        raise InputError("there is no dataset to evaluate", remedy="name at least one after the study")
    resolved = [path.resolve() for path in paths]
    for path in paths:
        if resolved.count(path.resolve()) > 1:
            raise InputError(f"{path} is named twice", value=str(path), remedy="name each dataset once")
    return {distinct_name(path.resolve(), resolved): path for path in paths}


def _audit_datasets(
    job: Job, section: Calibrate, steady: Model | None, dynamic: DynamicModel | None, datasets: _Datasets
) -> StageOutput:
    fitted = dynamic or steady
    assert fitted is not None  # [calibrate] needs [model]
    with job.within("calibrate"):
        base = section.base
        is_missing = isinstance(base, str | Path) and not job.locate(str(base)).is_file()
        if is_missing and not section.called_labels:
            base = None  # it would only tell where locks hold a cell
        settings = section.model_copy(update={"base": base}).with_paths(job.input)
        evaluation, differences, report = evaluate_and_describe(fitted, settings, datasets, job.progress)
    summary = {
        "passed": evaluation.passed,
        "settings": section,
        "datasets": [_summary(dataset, differences) for dataset in evaluation.datasets],
    }
    entry = ReportEntry("evaluation", summary, report)
    return StageOutput(results=[evaluation], entries=[entry], failure=evaluation.failure)


def _summary(dataset: DatasetAudit, differences: Mapping[str, Sequence[Difference]]) -> dict[str, Any]:
    return {
        "name": dataset.name,
        "audit": calibrate.audit_summary(dataset.audit),
        "cells_with_unmeasured_settings": dataset.cells_outside,
        "cells_not_judged": dataset.cells_unjudged,
        "missing": dataset.missing,
        "figures": dataset.figures,
        "changes": dataset.changes,
        "runs": calibrate.runs_summary(dataset.runs),
        "tables": {table.label: table for table in dataset.tables},
        "parameters": calibrate.parameters_summary(dataset.scalars),
        "marks": dataset.marks,
        "table_changes": {label: change.difference for label, change in dataset.table_changes.items()},
        "changed_labels": differences.get(dataset.name, []),
    }


def _publish(job: Job, study: Study, pipeline: Pipeline, provenance: ReportEntry, out: Path) -> Result:
    sections, summary = sections_and_summary(job, pipeline, provenance)
    contents = {
        PAGE: render(report_out(job.title, study.description, sections)).encode(),
        FIGURES: json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False).encode(),
    }
    files = [out / name for name in contents]
    refuse_overwriting(files, job.folder.inputs)
    return Result(
        title=job.title,
        folder=out,
        files=files,
        kept=write_generated(out, contents),
        sections=sections,
        summary=summary,
        failure="\n".join(pipeline.failures),
        results=tuple(pipeline.results),
    )
