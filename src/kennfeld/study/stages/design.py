"""The `[design]` section: make the plan, and write it as a run sheet."""

from kennfeld.core.dataset import Dataset
from kennfeld.design.design import Design
from kennfeld.formats.source import Source
from kennfeld.formats.writing import write_table
from kennfeld.report.sections.design import plan_section
from kennfeld.study.source import load_table, with_notes
from kennfeld.study.stage import Job, ReportEntry, StageOutput


class DesignSection(Design):
    """A test plan: which points to measure, and in which order.

    Attributes:
        existing: Runs already measured, which the new ones complement.
        boundary: Measured points. Every run stays within their convex hull.
    """

    existing: Source | None = None
    boundary: Source | None = None


def plan_runs(job: Job, section: DesignSection) -> StageOutput:
    """Plan the test."""
    with job.within("design"):
        existing, existing_notes = load_points(job, section.existing)
        boundary, boundary_notes = load_points(job, section.boundary)
        plan = section.plan(job.seed, existing, boundary, job.progress)
    for name in ("plan.csv", "plan.xlsx"):
        write_table(job.output(name), plan.runs)

    summary = {"kind": plan.kind, "runs": len(plan.runs), "quality": plan.quality, "notes": plan.notes}
    report = with_notes(plan_section(plan, section), [*existing_notes, *boundary_notes])
    return StageOutput(results=[plan], entries=[ReportEntry("design", summary, report)])


def load_points(job: Job, source: Source | None) -> tuple[Dataset | None, list[str]]:
    """The points of `existing` or `boundary`, if it is given, and notes on their preparation."""
    if source is None:
        return None, []
    return load_table(job, source)
