"""Running a study: the stages in order, then the report and `results.json`."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from kennfeld.core.errors import InfeasibleError, InputError
from kennfeld.core.files import PathLike, require_unchanged, write_atomically
from kennfeld.core.generated import digest
from kennfeld.core.parallel import cluster
from kennfeld.core.progress import Progress, silent
from kennfeld.core.version import __version__
from kennfeld.report.page import render
from kennfeld.report.sections.provenance import Provenance, provenance_section
from kennfeld.study import (
    accepting,
    calibrating,
    combustion,
    exporting,
    judging,
    measurements,
    modelling,
    optimizing,
    planning,
    pressure,
    screening,
    simulating,
    suggesting,
    thermal,
)
from kennfeld.study.folder import CONFIRMATION, INFEASIBLE, REPORT, SUGGESTED, RunFolder
from kennfeld.study.job import Job
from kennfeld.study.result import Result
from kennfeld.study.schema import Study
from kennfeld.study.study_file import load_study

# These take the data, and find mistakes before the first long wait.
CHECKS: tuple[Callable[[Job], None], ...] = (
    measurements.add_channels,
    modelling.collect_rows,
    accepting.check_tolerances,
    combustion.check_comparison,
    optimizing.check_optimisation,
    calibrating.check_calibration,
)
# Each returns at once if its section is absent.
STAGES: tuple[Callable[[Job], None], ...] = (
    planning.plan_runs,
    simulating.simulate,
    suggesting.measure_more,
    simulating.describe_simulation,
    measurements.read_data,
    pressure.analyse_pressure,
    *CHECKS,
    screening.check_drift,
    measurements.describe_data,
    screening.analyse_variance,
    modelling.fit_model,
    accepting.judge_model,
    combustion.compare_families,
    thermal.model_trips,
    screening.rank_inputs,
    optimizing.confirm_at_bench,
    optimizing.optimise,
    calibrating.calibrate_maps,
    judging.judge_maps,
    suggesting.propose,
    exporting.export_results,
)


def run(
    study: PathLike, out: PathLike | None = None, *, scheduler: str | None = None, progress: Progress = silent
) -> Result:
    """Run every stage whose section is in the study file.

    Args:
        study: The TOML file.
        out: The run folder. Default: `<study>-run`, beside the study.
        scheduler: The address of a Dask scheduler, for candidates, folds and simulator runs.
        progress: Called as long stages advance.

    Raises:
        InputError: The study or a file is wrong. The run folder's results are as they were.
        InfeasibleError: The limits cannot be met. The report is written, and says where they fail.
    """
    path = Path(study)
    result = execute(
        load_study(path), path, RunFolder(Path(out or default_folder(path))), scheduler, progress
    )
    if result.failure:
        raise InfeasibleError(f"{result.failure}\nSee {result.folder / REPORT}")
    return result


def suggest(
    study: PathLike,
    count: int | None = None,
    out: PathLike | None = None,
    *,
    rounds: int | None = None,
    progress: Progress = silent,
) -> Result:
    """`run`, with these keys in `[suggest]`. Limits that are missed are no error: more runs may help."""
    path = Path(study)
    settings = load_study(path)
    if settings.calibrate is None:
        raise InputError(f"{path.name}: runs are suggested for a calibration; add [calibrate]")
    given = {key: value for key, value in {"count": count, "rounds": rounds}.items() if value is not None}
    section = suggesting.SuggestSection(**dict(settings.suggest or ()) | given)
    folder = RunFolder(Path(out or default_folder(path)))
    return execute(settings.model_copy(update={"suggest": section}), path, folder, None, progress)


def default_folder(study: Path) -> Path:
    """Where a study's results go."""
    return study.with_name(f"{study.stem}-run")


def execute(
    settings: Study, path: Path, folder: RunFolder, scheduler: str | None, progress: Progress
) -> Result:
    """Run the stages, and publish. Limits that are missed are in the result's `failure`."""
    folder.protect(path)
    as_read = digest(path)
    job = Job(settings, path, folder, progress, Result(settings.title or path.stem, folder.path))
    with folder.claimed(), cluster(scheduler):
        _refuse_run_sheets_as_inputs(job)
        for stage in STAGES:
            stage(job)
        _publish(job, as_read)
    return job.result


def _refuse_run_sheets_as_inputs(job: Job) -> None:
    """Users fill them in where they lie. That the run would replace them must show before the fit."""
    if job.study.calibrate:
        job.folder.planned.add(CONFIRMATION)
    if job.study.suggest:
        job.folder.planned.add(SUGGESTED)
    if job.study.confirm:
        with job.within("confirm"):
            job.input(job.study.confirm.file)


def _publish(job: Job, study_digest: str) -> None:
    """The study was read once, so it may be edited during a run. Other files may be read again, so not."""
    result, others = job.result, [path for path in dict.fromkeys(job.folder.inputs) if path != job.path]
    files = ((job.path.name, study_digest), *((path.name, digest(path)) for path in others))
    require_unchanged({str(path): job.folder.stamps[str(path)] for path in others})
    provenance = Provenance(__version__, job.study.seed, f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", files)
    section = provenance_section(provenance)
    if not job.path.is_file() or digest(job.path) != study_digest:
        note = f"{job.path.name} changed during the run; these results are from before that."
        section = replace(section, cautions=[note])
    job.record("provenance", provenance, section)
    page = render(result.title, job.study.description, result.sections)
    write_atomically(job.output(REPORT), page.encode())
    result.summary = {
        "title": result.title,
        "status": INFEASIBLE if result.failure else "done",
    } | result.summary
    result.files, result.kept = job.folder.publish(result.summary)
