"""The `[confirm]` section: set new bench results beside the model."""

from pydantic import Field

from kennfeld.calibrate.maps.demands import demand_names
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.verify.confirmation import Confirmation, confirm
from kennfeld.core.formulas.expressions import CYCLE_MEAN, parse_limits
from kennfeld.formats.source import Source
from kennfeld.models.model import Model
from kennfeld.report.sections.confirm import confirmation_section
from kennfeld.study.source import load_table, with_notes
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.model import limits_of


class ConfirmSection(Source):
    """New bench results to set beside the model.

    Attributes:
        tolerance: For all responses, or by name: a number in the response's unit, or a percentage.
        responses: The file's column for each response whose name differs.
    """

    tolerance: float | str | dict[str, float | str] = "6%"
    responses: dict[str, str] = Field(default_factory=dict)


def confirm_at_bench(
    job: Job, section: ConfirmSection, model: Model, optimize: Optimize | None, calibrate: Calibrate | None
) -> StageOutput:
    """Compare the model with the new measurements."""
    limits = limits_of(optimize, calibrate)
    if calibrate:  # the bench has no demand to set its results against
        demands = set(demand_names(calibrate, model.inputs))
        limits = [
            text for text in limits if not demands & set(parse_limits(text, [CYCLE_MEAN])[0].excess.names)
        ]
    with job.within("confirm"):
        bench, notes = load_table(job, section, job.channels)
        confirmation = confirm(model, bench, section.tolerance, responses=section.responses, limits=limits)
    summary = {
        "passed": confirmation.passed,
        "rows": confirmation.points.rows,
        "responses": confirmation.checks,
        "breaches": confirmation.breaches,
    }
    entry = ReportEntry("confirmation", summary, with_notes(confirmation_section(confirmation), notes))
    return StageOutput(results=[confirmation], entries=[entry], failure=confirmation.failure)


def is_refuted(confirmation: Confirmation | None) -> bool:
    """Did the bench break a limit that the model meets? Nothing is optimised on such a model."""
    return bool(confirmation and confirmation.failure)
