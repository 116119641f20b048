"""The `[optimize]` section: the best settings at single operating points."""

from dataclasses import replace

from kennfeld.calibrate.points.optimiser import Optimisation, optimise_points
from kennfeld.calibrate.points.problem import check
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.verify.confirmation import Confirmation
from kennfeld.calibrate.verify.true_front import TrueFront, true_front
from kennfeld.core.formulas.scope import Scope
from kennfeld.formats.writing import write_table
from kennfeld.models.base.training import Training
from kennfeld.models.model import Model
from kennfeld.report.page import Section, Tile
from kennfeld.report.sections.optimize import optimisation_section
from kennfeld.study.folder import OPTIMUM
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.confirm import is_refuted
from kennfeld.study.stages.data import Measurements
from kennfeld.study.stages.simulate import TrueEngine


def check_optimisation(job: Job, settings: Optimize, rows: Training, measurements: Measurements) -> None:
    """Find the mistakes in the settings that show before the fit."""
    scope = Scope.of(rows.inputs, rows.x, rows.outputs, rows.y, measurements.derivations)
    with job.within("optimize"):
        check(settings, scope.with_tables(job.base), rows.boundary)


def optimise(
    job: Job, settings: Optimize, model: Model, confirmation: Confirmation | None, engine: TrueEngine | None
) -> StageOutput | None:
    """Find the optima, or take them from the cache, and write them if the limits are met."""
    if is_refuted(confirmation):
        return None
    settings = job.seeded(settings)
    truth = None
    with job.within("optimize"):
        tables = settings.called_tables(job.base)
        optimisation = job.cache.call("optimum", optimise_points, model, settings, tables)
        if not optimisation.failure:
            write_table(job.output(OPTIMUM), optimisation.table())
            is_one_front = len(optimisation.objectives) > 1 and len(optimisation.optima) == 1
            if is_one_front and engine:
                truth = true_front(optimisation, model, settings, engine, tables)
    summary = {"settings": settings, **vars(optimisation), "true_front": truth}
    entry = ReportEntry("optimisation", summary, _section(optimisation, settings, truth))
    return StageOutput(results=[optimisation, truth], entries=[entry], failure=optimisation.failure)


def _section(optimisation: Optimisation, settings: Optimize, truth: TrueFront | None) -> Section:
    if truth is None:
        return optimisation_section(optimisation, settings, None)
    section = optimisation_section(optimisation, settings, truth.best)
    tile = Tile(
        f"{truth.hypervolume_share:.1%}", "of the engine's own hypervolume is truly reached, simulated"
    )
    return replace(section, tiles=[*section.tiles, tile])
