"""The `[confirm]` section: set new bench results beside the model."""

import numpy as np
from pydantic import Field

from kennfeld.calibrate.maps.demands import demand_names
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.verify.confirmation import Confirmation, confirm
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import parse_limits
from kennfeld.core.formulas.parsing import further_calls
from kennfeld.core.maps import Map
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
    if calibrate:  # a bench file has no column for a demand, so a limit that uses one cannot be checked
        demands = set(demand_names(calibrate, model.inputs))
        limits = [text for text in limits if demands.isdisjoint(_names_in(text))]
    with job.within("confirm"):
        bench, notes = load_table(job, section, job.channels)
        tables = _called_tables(job, optimize, calibrate)
        confirmation = confirm(
            model, bench, section.tolerance, responses=section.responses, limits=limits, tables=tables
        )
    summary = {
        "passed": confirmation.passed,
        "rows": confirmation.points.rows,
        "responses": confirmation.checks,
        "breaches": confirmation.breaches,
    }
    entry = ReportEntry("confirmation", summary, with_notes(confirmation_section(confirmation), notes))
    return StageOutput(results=[confirmation], entries=[entry], failure=confirmation.failure)


def _names_in(limit: str) -> set[str]:
    return set(parse_limits(limit, further_calls(limit))[0].excess.names)


def _called_tables(job: Job, optimize: Optimize | None, calibrate: Calibrate | None) -> dict[str, Map]:
    """The tables that the limits look up. `[calibrate]` may have a base other than the study's dataset."""
    of_points = optimize.called_tables(job.base) if optimize else {}
    of_maps = {}
    if calibrate and calibrate.called_labels:
        of_maps = calibrate.with_paths(job.input).called_tables()
    for label in sorted(of_points.keys() & of_maps.keys()):
        first, second = ([*table.breakpoints, table.values] for table in (of_points[label], of_maps[label]))
        if not all(map(np.array_equal, first, second)):
            raise InputError(
                f"{label} differs between [ecu] dataset and [calibrate] base",
                value=label,
                remedy="use one dataset for both",
            )
    return of_points | of_maps


def is_refuted(confirmation: Confirmation | None) -> bool:
    """Did the bench break a limit that the model meets? Nothing is optimised on such a model."""
    return bool(confirmation and confirmation.failure)
