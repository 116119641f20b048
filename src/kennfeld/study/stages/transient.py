"""The `[transient]` section: a time table for the bench, and its run on the transient virtual engine."""

from pydantic import NonNegativeFloat

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.verify.true_cycles import true_cycles
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.design.plan import ORIGIN, SIMULATED
from kennfeld.design.transient import TransientDesign, TransientPlan
from kennfeld.engines import Bench, Dynamics, Simulation, TransientEngine
from kennfeld.formats.writing import write_table
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.trips import Sampling
from kennfeld.report.page import Section, Text
from kennfeld.report.sections.transient import transient_plan_section, true_cycles_section
from kennfeld.study.loading import open_engine
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.logs import Drives

TRANSIENT_PLAN = "transient-plan.csv"


class TransientBench(Settings):
    """The virtual engine that runs a transient plan.

    Attributes:
        engine: "diesel", or the file of a diesel, relative to the study.
        dynamics: Its inertias, and the lags and delays of its actuators and sensors.
        noise: A factor on the standard deviations in the engine's `[noise]`; 1 is a good bench.
    """

    engine: str = "diesel"
    dynamics: Dynamics = Dynamics()
    noise: NonNegativeFloat = 0.0


class TransientSection(TransientDesign):
    """A transient test plan.

    Attributes:
        simulate: Run it on a virtual engine. Its logs then take the place of `[logs]`.
    """

    simulate: TransientBench | None = None


def plan_transients(job: Job, section: TransientSection) -> StageOutput:
    """Plan the test, and write its time table."""
    with job.within("transient"):
        plan = section.plan(job.seed)
    write_table(job.output(TRANSIENT_PLAN), plan.table)
    summary = {
        "signals": plan.signals,
        "rows": len(plan.table),
        "step": plan.step,
        "rates": plan.largest_rates,
    }
    entry = ReportEntry("transient", summary, transient_plan_section(plan, section))
    return StageOutput(results=[plan], entries=[entry])


def simulate_transients(job: Job, section: TransientSection, plan: TransientPlan) -> StageOutput | None:
    """Run each part on the virtual engine, as a log of its own."""
    bench = section.simulate
    if bench is None:
        return None
    with job.within("transient.simulate"):
        engine = TransientEngine(open_engine(job, bench.engine), bench.dynamics)
        runs = []
        for number, part in enumerate(plan.parts):
            job.progress("Simulating the transient plan", number, len(plan.parts))
            runs.append(
                engine.measure(part, Bench(noise=bench.noise), seed=len(plan.parts) * job.seed + number)
            )
        job.progress("Simulating the transient plan", len(runs), len(runs))
        if all(len(run.failures) == len(run.data) for run in runs):
            raise InputError(f"the engine runs in no row of the plan: {runs[0].failures[0].cause}")
    drives = Drives(
        logs=[run.data.with_column(Channel(ORIGIN), SIMULATED) for run in runs],
        test_logs=[],
        test_share=max(1 / len(runs), 0.1),
        sampling=Sampling(step=plan.step),
        notes=_failure_notes(runs),
    )
    return StageOutput(results=[engine, drives])


def run_cycles_on_engine(
    job: Job,
    section: Calibrate,
    model: DynamicModel,
    calibration: Calibration,
    plan: TransientPlan,
    engine: TransientEngine,
) -> StageOutput | None:
    """Maps that were made from the transient engine are run on it, to state what they truly emit."""
    if not calibration.audit.passed or not calibration.runs:
        return None
    if (
        set(model.inputs) != set(plan.factors)
        or job.channels
        or calibration.runs.keys() != calibration.cycles.keys()
    ):
        text = Text(
            "The maps were not run on the engine. That needs cycles in time, and a model whose inputs are "
            "all that the plan varied, without [channels]."
        )
        return StageOutput(entries=[ReportEntry("", None, Section("True cycle results", [text]))])
    with job.within("calibrate"):
        truth = true_cycles(calibration, model, section.with_paths(job.input).unedited(), engine)
    totals = {
        cycle: {name: curve[-1] for name, curve in own.items()} for cycle, own in truth.cumulative.items()
    }
    summary = {"means": truth.means, "margins": truth.margins, "cumulative": totals}
    entry = ReportEntry("true_cycles", summary, true_cycles_section(truth, calibration))
    return StageOutput(results=[truth], entries=[entry])


def _failure_notes(runs: list[Simulation]) -> list[str]:
    kinds = [failure.kind for run in runs for failure in run.failures]
    return [f"{kinds.count(kind):,} rows have no readings: {kind}." for kind in dict.fromkeys(kinds)]
