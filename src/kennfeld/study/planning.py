"""The `[design]` section: make the plan, and write it as a run sheet."""

from kennfeld.core.dataset import Dataset
from kennfeld.design.design import Design
from kennfeld.formats.reading import read
from kennfeld.formats.writing import write_table
from kennfeld.report.sections.design import plan_section
from kennfeld.study.job import Job


class DesignSection(Design):
    """A design, with its measured points named by file, relative to the study.

    Attributes:
        existing: Runs already measured, which the new ones complement.
        boundary: Measured points. Every run stays within their convex hull.
    """

    existing: str | None = None
    boundary: str | None = None


def plan_runs(job: Job) -> None:
    """Plan the test."""
    if (section := job.study.design) is None:
        return

    def table(name: str | None) -> Dataset | None:
        return None if name is None else read(job.input(name))

    with job.within("design"):
        plan = section.plan(job.study.seed, table(section.existing), table(section.boundary), job.progress)
    for name in ("plan.csv", "plan.xlsx"):
        write_table(job.output(name), plan.runs)
    job.result.plan = plan
    summary = {"kind": plan.kind, "runs": len(plan.runs), "quality": plan.quality, "notes": plan.notes}
    curve = section.full_load
    rules = [
        *section.constraints,
        *([f"{curve.factor} below its full-load curve over {curve.over}"] if curve else []),
    ]
    job.record("design", summary, plan_section(plan, rules))
