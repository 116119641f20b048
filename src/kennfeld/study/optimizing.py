"""The `[optimize]` and `[confirm]` stages: the best settings at single points, and their bench check."""

from dataclasses import replace

from pydantic import Field

from kennfeld.calibrate.confirmation import confirm
from kennfeld.calibrate.points.optimiser import optimise_points
from kennfeld.calibrate.points.problem import check
from kennfeld.calibrate.points.truth import true_front
from kennfeld.core.formulas.scope import Scope
from kennfeld.core.store import fingerprint
from kennfeld.formats.writing import write_table
from kennfeld.report.page import Tile
from kennfeld.report.sections.confirm import confirmation_section
from kennfeld.report.sections.optimize import optimisation_section
from kennfeld.study.job import Job
from kennfeld.study.judging import true_engine
from kennfeld.study.measurements import DataFile


class ConfirmSection(DataFile):
    """New bench results to set beside the model.

    Attributes:
        tolerance: For all responses, or by name: a number in the response's unit, or a percentage.
        responses: The file's column for each response whose name differs.
    """

    tolerance: float | str | dict[str, float | str] = "6%"
    responses: dict[str, str] = Field(default_factory=dict)


def check_optimisation(job: Job) -> None:
    """Refuse settings that no fit could rescue."""
    if (settings := job.study.optimize) and (rows := job.training):
        scope = Scope.of(rows.inputs, rows.x, rows.outputs, rows.y, job.derivations)
        with job.within("optimize"):
            check(settings, scope, rows.boundary)


def optimise(job: Job) -> None:
    """Find the optima, or take them from the cache, and write them if the limits are met."""
    settings, model, result = job.study.optimize, job.result.model, job.result
    if settings is None or model is None or result.is_refuted:
        return
    settings = job.seeded(settings)
    with job.within("optimize"):
        result.optimisation = found = job.cache.get(
            "optimum",
            job.cache.key(fingerprint(model), repr(settings)),
            lambda: optimise_points(model, settings, progress=job.progress),
        )
        result.failure = found.failure
        if not found.failure:
            write_table(job.output("optimum.csv"), found.table())
            if len(found.objectives) > 1 and len(found.optima) == 1 and (engine := true_engine(job)):
                result.true_front = true_front(found, model, settings, engine)
    truth = result.true_front
    section = optimisation_section(found, settings, truth.best if truth else None)
    if truth:
        tile = Tile(
            f"{truth.hypervolume_share:.1%}", "of the engine's own hypervolume is truly reached, simulated"
        )
        section = replace(section, tiles=[*section.tiles, tile])
    job.record("optimisation", {"settings": settings, **vars(found), "true_front": truth}, section)


def confirm_at_bench(job: Job) -> None:
    """Compare the model with the new measurements. Nothing is optimised on a model that they refute."""
    if (section := job.study.confirm) and (model := job.result.model):
        with job.within("confirm"):
            bench = section.read(job, job.input(section.file))
            limits = [text for s in (job.study.optimize, job.study.calibrate) if s for text in s.limits]
            job.result.confirmation = found = confirm(
                model, bench, section.tolerance, responses=section.responses, limits=limits
            )
        job.result.failure = found.failure
        summary = {"passed": found.passed, "rows": found.points.rows, "responses": found.checks}
        summary["breaches"] = found.breaches
        job.record("confirmation", summary, confirmation_section(found))
