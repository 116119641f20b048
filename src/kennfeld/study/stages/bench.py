"""The `[bench]` section: drive a live test, and make its runs the study's data."""

from pathlib import Path

from kennfeld.calibrate.live.procedure import run_live_test
from kennfeld.calibrate.live.result import LiveTest, open_journal
from kennfeld.calibrate.live.settings import LiveBench
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.channels import define_channels
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, located
from kennfeld.design.plan import Plan
from kennfeld.engines import Simulation
from kennfeld.formats.writing import write_table
from kennfeld.models.model import Model
from kennfeld.report.sections.bench import live_test_section
from kennfeld.study.loading import open_engine
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.data import Measurements
from kennfeld.study.stages.design import DesignSection, load_points
from kennfeld.study.stages.model import ModelSection
from kennfeld.study.stages.suggest import fit_to_runs

JOURNAL = "bench-journal.jsonl"
RUNS = "bench-runs.csv"
READINGS = "bench-readings.csv"


def drive_bench(
    job: Job,
    bench: LiveBench,
    design: DesignSection,
    plan: Plan,
    model: ModelSection | None,
    calibrate: Calibrate | None,
) -> None:
    """Run the test, or the rest of it. Every reading goes into the journal in the run folder."""
    if bench.engine is None and job.folder.root and not job.folder.may_drive_bench:
        # The workbench moves an engine only after its user has confirmed that.
        return
    fit = None
    settings = None
    if model:
        with job.within("model"):
            model = model.model_copy(update={"recipe": model.recipe_for(job)})
    if model and calibrate:
        with job.within("calibrate"):
            settings = calibrate.with_paths(job.input)

        def fit(runs: Dataset) -> Model:
            return fit_to_runs(model, runs, job.channels, dict(job.base or {}), design)

    def check_run(run: Dataset) -> None:
        """A misspelt channel is found at the first run, and not after the whole plan."""
        with located("the first run"):
            data, _ = define_channels(run, job.channels, base=job.base)
            if model:
                data.matrix([*model.inputs, *model.outputs])

    with job.within("bench"):
        if bench.engine is not None:
            open_engine(job, bench.engine)  # so that its file counts as an input of the run
        boundary, _ = load_points(job, design.boundary)
        run_live_test(
            bench,
            design,
            _journal_path(job),
            fit=fit,
            settings=settings,
            plan=plan,
            boundary=boundary,
            check_run=check_run,
            folder=job.home,
            seed=job.seed,
            progress=job.progress,
        )


def read_live_test(job: Job, bench: LiveBench, design: DesignSection) -> StageOutput:
    """Take the runs from the journal, without touching the bench."""
    with job.within("bench"):
        journal = open_journal(_journal_path(job), bench, design, job.home)
        if not journal.is_complete:
            raise InputError("the live test has not been run to its end", remedy="run it with `kennfeld run`")
        test = LiveTest.of(journal, bench, design)
        engine = bench.virtual_engine(job.home)
    write_table(job.output(RUNS), test.runs)
    write_table(job.output(READINGS), test.readings)

    results: list[object] = [test, Measurements(test.runs, simulated=not test.measured)]
    if engine:
        responses = tuple(name for name in engine.outputs if name not in design.factors)
        results += [engine, Simulation(data=test.runs, responses=responses, failures=())]
    summary = {
        "runs": test.run_count,
        "steps": test.step_count,
        "measured": test.measured,
        "reached_target": test.reached_target,
        "expected_losses": [{"runs": runs, "percent": loss} for runs, loss in test.expected_losses],
        "limits": [
            {"limit": limit.text, "exceeded": limit.exceeded, "stopped_runs": limit.stopped_runs}
            for limit in test.limits
        ],
        "faults": test.faults,
    }
    section = live_test_section(test, list(design.factors), bench.target_loss_percent)
    return StageOutput(results=results, entries=[ReportEntry("bench", summary, section)])


def _journal_path(job: Job) -> Path:
    return job.folder.confine(job.folder.path / JOURNAL)
