"""The `[calibrate]` stage: optimise the maps, and write them if they pass their audit."""

from pathlib import Path
from typing import Any

from kennfeld.calibrate.calibration import Calibration
from kennfeld.calibrate.checklist import confirmation_plan
from kennfeld.calibrate.editing import edited
from kennfeld.calibrate.optimiser import optimise_maps
from kennfeld.calibrate.problem import Problem, check
from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.formulas.scope import Scope
from kennfeld.core.generated import digest
from kennfeld.core.store import fingerprint
from kennfeld.formats.ecu.dataset import read_calibration
from kennfeld.formats.ecu.map_files import write_maps
from kennfeld.formats.writing import write_table
from kennfeld.report.sections.calibrate import calibration_section
from kennfeld.report.sections.model import drift_reservation
from kennfeld.study.folder import CONFIRMATION
from kennfeld.study.job import Job


def map_settings(job: Job) -> Calibrate | None:
    """The section, with its files found beside the study."""
    return job.study.calibrate and job.study.calibrate.with_paths(job.input)


def settings_key(settings: Calibrate) -> str:
    """Everything in the settings and their files that a result depends on."""
    cycles = [cycle for cycle in (settings.cycle, *settings.cycles.values()) if cycle]
    base = [digest(settings.base)] if isinstance(settings.base, Path) else []
    return repr([settings, *base, *(cycle.table().digest() for cycle in cycles)])


def check_calibration(job: Job) -> None:
    """Refuse settings that no fit could rescue."""
    with job.within("calibrate"):
        if (settings := map_settings(job)) and (rows := job.training):
            scope = Scope.of(rows.inputs, rows.x, rows.outputs, rows.y, job.derivations)
            check(settings, scope, rows.boundary)


def calibrate_maps(job: Job) -> None:
    """Optimise and audit, or take both from the cache."""
    settings, model, plan = map_settings(job), job.result.model, None
    if settings is None or model is None or job.result.is_refuted:
        return
    with job.within("calibrate"):
        job.result.optimised = calibration = job.cache.get(
            "maps",
            job.cache.key(fingerprint(model), settings_key(plain := settings.unedited())),
            lambda: optimise_maps(model, plain, progress=job.progress),
        )
        if plain != settings:
            calibration = edited(calibration, Problem.of(model, plain), settings)
    job.result.calibration = calibration
    if calibration.audit.passed:
        _write(job, calibration, settings)
        write_table(job.output(CONFIRMATION), plan := confirmation_plan(calibration, model, settings))
    else:
        job.result.failure = f"{job.result.failure}\n{calibration.failure}".strip()
    summary = {"settings": job.study.calibrate} | _summary(calibration)
    reservation = drift_reservation(job.result.validation) if job.result.validation else ""
    job.record("calibration", summary, calibration_section(calibration, settings, plan, reservation))


def _write(job: Job, calibration: Calibration, settings: Calibrate) -> None:
    title = job.result.title + (" (from simulated data)" if job.result.simulated else "")
    maps, names = calibration.maps, ["maps.dcm", "maps.cdfx", "maps.xlsx"]
    if len({(table.axes, *(axis.tobytes() for axis in table.breakpoints)) for table in maps}) == 1:
        names.append("maps.csv")
    for name in names:
        write_maps(
            job.output(name), maps, title=title, marks={t.label: calibration.marks_of(t) for t in maps}
        )
    if isinstance(settings.base, Path) and (ending := settings.base.suffix.lower()) in (".dcm", ".cdfx"):
        dataset = read_calibration(settings.base).with_maps(maps)
        other_ending = ".cdfx" if ending == ".dcm" else ".dcm"
        dataset.write(job.output(f"maps{ending}"))
        dataset.write(job.output(f"maps{other_ending}"), labels=[table.label for table in maps], title=title)
        dataset.write(job.output(f"changed{ending}"), changed_only=True, title=title)


def _summary(calibration: Calibration) -> dict[str, Any]:
    audit, base = calibration.audit, calibration.base
    maps = {
        table.label: {
            "quantity": table.quantity,
            "axes": table.axes,
            "x": table.x,
            "y": table.y,
            "values": table.values,
        }
        for table in (calibration.maps if audit.passed else ())
    }
    margins = {limit.text: limit.margin.min() for limit in audit.limits}
    figures: tuple[str, ...] = (
        "objective",
        "unsmoothed_objective",
        "means",
        "prices",
        "relaxations",
        "sweep",
        "converged",
    )
    figures += ("change_interval", "obstacles")
    return {
        "audit": {
            "passed": audit.passed,
            "points": audit.extrapolated.size,
            "violations": audit.violations,
            "unassured": audit.unassured,
            "least_margins": margins | {budget.text: budget.margin for budget in audit.budgets},
            "points_not_assured": {limit.text: (limit.caution < 1).sum() for limit in audit.limits},
        },
        **{name: getattr(calibration, name) for name in figures},
        "cycles": list(calibration.cycles.values()),
        "base": base
        and {"objective": base.objective, "means": base.means, "violations": base.audit.violations},
        "maps": maps,
        "marks": calibration.marks,
        "binding": calibration.binding,
    }
