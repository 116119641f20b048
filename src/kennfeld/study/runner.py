"""Running a study: the stages in order, then the report and `results.json`."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kennfeld.core.errors import InfeasibleError, InputError, located
from kennfeld.core.files import PathLike, require_unchanged, write_atomically
from kennfeld.core.generated import RESULTS, digest
from kennfeld.core.parallel import cluster
from kennfeld.core.progress import Progress, silent
from kennfeld.core.version import __version__
from kennfeld.report.html import render
from kennfeld.report.page import Section
from kennfeld.report.sections.provenance import Provenance, provenance_section
from kennfeld.report.serialised import report_out
from kennfeld.study.folder import CONFIRMATION, DONE, INCOMPLETE, INFEASIBLE, REPORT, SUGGESTED, RunFolder
from kennfeld.study.purposes import with_purposes
from kennfeld.study.record import write_record
from kennfeld.study.result import Result, plain
from kennfeld.study.schema import Study, load_study, validated_study
from kennfeld.study.stage import Job, Pipeline, ReportEntry, Stage
from kennfeld.study.stages import (
    bench,
    calibrate,
    combustion,
    confirm,
    control,
    cooling,
    data,
    design,
    drive,
    dynamic,
    ecu,
    export,
    logs,
    model,
    optimize,
    pressure,
    saved_model,
    screen,
    simulate,
    suggest,
    sweeps,
    tables,
    thermal,
    torque_structure,
    transient,
    validation,
)

# The name of a study that has no file.
UNNAMED = "study"

# These take the data, and find mistakes before the first long wait.
CHECKS: tuple[Stage, ...] = (
    data.add_channels,
    saved_model.load_model,
    sweeps.fit_sweeps,
    torque_structure.check_torque_structure,
    validation.split_rows,
    validation.check_tolerances,
    model.check_compared_kinds,
    combustion.check_comparison,
    control.check_control,
    optimize.check_optimisation,
    calibrate.check_calibration,
    cooling.check_cooling,
    calibrate.check_calibration_in_time,
)
# Each runs if its inputs exist (see `stage`).
STAGES: tuple[Stage, ...] = (
    ecu.read_ecu,
    design.plan_runs,
    simulate.load_engine,
    simulate.compare_with_bench,
    simulate.simulate_plan,
    suggest.check_rounds,
    sweeps.check_suggestions,
    suggest.simulate_rounds,
    simulate.describe_simulation,
    bench.drive_bench,
    bench.read_live_test,
    data.read_data,
    pressure.analyse_pressure,
    logs.read_logs,
    drive.drive_vehicle,
    transient.plan_transients,
    transient.simulate_transients,
    *CHECKS,
    screen.check_drift,
    data.describe_data,
    sweeps.describe_sweeps,
    screen.analyse_variance,
    model.resolve_prior,
    model.fit_model,
    model.describe_prior,
    saved_model.describe_saved_model,
    saved_model.describe_saved_dynamic_model,
    model.compare_kinds,
    model.describe_equations,
    combustion.describe_formulas,
    tables.write_tables,
    model.describe_network,
    validation.count_accepted_rows,
    validation.draw_learning_curve,
    combustion.compare_families,
    thermal.model_trips,
    dynamic.fit_dynamic_model,
    cooling.try_cooling,
    screen.rank_inputs,
    confirm.confirm_at_bench,
    simulate.find_true_engine,
    control.build_controller,
    optimize.optimise,
    calibrate.calibrate_maps,
    torque_structure.write_torque_structure,
    calibrate.run_maps_on_engine,
    calibrate.calibrate_maps_in_time,
    transient.run_cycles_on_engine,
    suggest.suggest_runs,
    export.export_results,
)


def run(
    study: PathLike | Study,
    out: PathLike | None = None,
    *,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Result:
    """Run every stage whose section is in the study.

    Args:
        study: The TOML file, or a `Study`. The file names in a `Study` are relative to the working folder.
        out: The run folder. Default: `<study>-run` beside the file, or `study-run` in the working folder.
        scheduler: The address of a Dask scheduler, for candidates, folds and simulator runs.
        progress: Called as long stages advance, with the task, the steps done and the steps in all.

    Returns:
        What the stages made, such as `plan`, `model` and `calibration`, and the `files` in the run folder.

    Raises:
        InputError: The study or a file is wrong. The run folder's results are as they were, unless the
            message says that the model was kept.
        InfeasibleError: The limits cannot be met. The report is written, and says where they fail.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> study = Study(design={"runs": 8, "factors": {"speed": {"range": [1000, 5000]}}})
        >>> with TemporaryDirectory() as folder:
        ...     result = run(study, folder)
        >>> len(result.plan.runs), result.files[0].name
        (8, 'plan.csv')
    """
    if isinstance(study, Study):
        folder = RunFolder(Path(out or default_folder(Path(UNNAMED))))
        result = execute(study, None, folder, scheduler, progress)
    else:
        path = Path(study)
        folder = RunFolder(Path(out or default_folder(path)))
        result = execute(load_study(path), path, folder, scheduler, progress)
    if result.failure:
        raise InfeasibleError(f"{result.failure}\nSee {result.folder / REPORT}")
    return result


def run_and_suggest(
    path: Path, out: Path | None, *, count: int | None, rounds: int | None, progress: Progress = silent
) -> Result:
    """`run`, with these keys in `[suggest]`. Limits that are missed are no error: more runs may help."""
    study = load_study(path)
    if study.calibrate is None:
        raise InputError("runs are suggested for a calibration", place=path.name, remedy="add [calibrate]")
    section = dict(study.suggest or suggest.SuggestSection())
    if count is not None:
        section["count"] = count
    if rounds is not None:
        section["rounds"] = rounds
    with located(path.name):
        study = validated_study(dict(study) | {"suggest": section})
    return execute(study, path, RunFolder(out or default_folder(path)), None, progress)


def default_folder(study: Path) -> Path:
    """Where a study's results go."""
    return study.with_name(f"{study.stem}-run")


def make_job(study: Study, path: Path | None, folder: RunFolder, progress: Progress) -> Job:
    """The job of a study that was read from `path`, or made in Python."""
    place = path or Path(UNNAMED)
    return Job(
        name=place.name,
        home=place.parent,
        path=path,
        title=study.title or place.stem,
        seed=study.seed,
        channels=study.channels,
        settings=study,
        folder=folder,
        progress=progress,
    )


def execute(
    study: Study, path: Path | None, folder: RunFolder, scheduler: str | None, progress: Progress
) -> Result:
    """Run the stages, and publish. Limits that are missed are in the result's `failure`."""
    job = make_job(study, path, folder, progress)
    if path:
        folder.protect(path)
    study_digest = study_hash(study, path)
    pipeline = Pipeline([job, *study.sections])
    with folder.claimed(), cluster(scheduler):
        _refuse_run_sheets_as_inputs(job, study)
        pipeline.run(STAGES)
        result = _publish(job, study, pipeline, provenance_entry(job, study_digest))
    if pipeline.refusal:
        raise InputError(f"{pipeline.refusal}\nThe model was kept; see {result.folder / REPORT}")
    return result


def _refuse_run_sheets_as_inputs(job: Job, study: Study) -> None:
    """Users fill in a run sheet inside the run folder. Refuse before the fit if the run would replace it."""
    if study.calibrate:
        job.folder.planned.add(CONFIRMATION)
    if study.suggest:
        job.folder.planned.add(SUGGESTED)
    if study.confirm:
        with job.within("confirm"):
            job.inputs(study.confirm.patterns)


def study_hash(study: Study, path: Path | None) -> str:
    """The SHA-256 of the study's file, or of its settings if it has none."""
    if path:
        return digest(path)
    return hashlib.sha256(repr(study).encode()).hexdigest()


def provenance_entry(job: Job, study_digest: str, further: Sequence[tuple[str, str]] = ()) -> ReportEntry:
    """The names and hashes of the files that the study names, and of `further` ones.

    The study is read only once, so it may be edited during a run. Other files may be read again, so a
    change to one of them is an error.
    """
    inputs = [path for path in dict.fromkeys(job.folder.inputs) if path != job.path]
    digests = [(path.name, digest(path)) for path in inputs]
    require_unchanged({str(path): job.folder.stamps[str(path)] for path in inputs})
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    provenance = Provenance(__version__, job.seed, now, ((job.name, study_digest), *digests, *further))
    section = provenance_section(provenance)
    if job.path and (not job.path.is_file() or digest(job.path) != study_digest):
        caution = f"{job.name} changed during the run; these results are from before that."
        section = replace(section, cautions=[caution])
    return ReportEntry("provenance", provenance, section)


def sections_and_summary(
    job: Job, pipeline: Pipeline, provenance: ReportEntry
) -> tuple[list[Section], dict[str, Any]]:
    """What the stages reported: the sections of the page, and the figures as JSON values."""
    entries = [*pipeline.entries, provenance]
    sections = [replace(entry.section, key=entry.key) for entry in entries]
    summary = {"title": job.title, "status": _status(pipeline)}
    summary |= {entry.key: plain(entry.summary) for entry in entries if entry.key}
    return sections, summary


def _publish(job: Job, study: Study, pipeline: Pipeline, provenance: ReportEntry) -> Result:
    sections, summary = sections_and_summary(job, pipeline, provenance)
    listed = with_purposes([*job.folder.staged_names(), REPORT, RESULTS])
    report = report_out(job.title, study.description, sections, listed)
    write_atomically(job.output(REPORT), render(report).encode())
    files, kept = job.folder.publish(summary)
    result = Result(
        title=job.title,
        folder=job.folder.path,
        files=files,
        kept=kept,
        sections=sections,
        summary=summary,
        failure="\n".join(pipeline.failures),
        results=tuple(pipeline.results),
    )
    if job.path:
        write_record(job, study, result, report)
    return result


def _status(pipeline: Pipeline) -> str:
    if pipeline.refusal:
        return INCOMPLETE
    if pipeline.failures:
        return INFEASIBLE
    return DONE
