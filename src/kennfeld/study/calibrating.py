"""The `[calibrate]` stage: optimise the maps, and write them if they pass their audit."""

from typing import Any

from kennfeld.calibrate.audit import Audit, LimitAudit, Violation
from kennfeld.calibrate.optimiser import Calibration, optimise_maps
from kennfeld.calibrate.problem import check
from kennfeld.calibrate.settings import Calibrate
from kennfeld.core.archive import pack
from kennfeld.core.dataset import Channel
from kennfeld.core.maps import Map
from kennfeld.formats.map_files import write_maps
from kennfeld.report.maps import calibration_section
from kennfeld.study.job import Job

_CLASSES = (Calibration, Map, Channel, Audit, LimitAudit, Violation)


def check_calibration(job: Job) -> None:
    """Refuse settings that no fit could rescue."""
    if (settings := job.study.calibrate) and (rows := job.training):
        with job.within("calibrate"):
            check(settings, rows.inputs, [c.name for c in rows.outputs], rows.boundary, job.derivations)


def calibrate_maps(job: Job) -> None:
    """Optimise and audit, or take both from the cache."""
    settings, model = job.study.calibrate, job.result.model
    if settings is None or model is None:
        return
    with job.within("calibrate"):
        calibration = job.cache.get(
            "maps",
            job.cache.key(pack(model), repr(settings)),
            _CLASSES,
            lambda: optimise_maps(model, settings, progress=job.progress),
        )
    job.result.calibration = calibration
    if calibration.audit.passed:
        title = job.result.title + (" (from simulated data)" if job.result.simulated else "")
        for name in ("maps.dcm", "maps.xlsx", "maps.csv"):
            write_maps(job.output(name), calibration.maps, title=title, marks=calibration.marks)
    else:
        job.result.failure = f"{job.result.failure}\n{calibration.failure}".strip()
    job.record("calibration", _summary(calibration, settings), calibration_section(calibration, settings))


def _summary(calibration: Calibration, settings: Calibrate) -> dict[str, Any]:
    audit = calibration.audit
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
    return {
        "settings": settings,
        "audit": {
            "passed": audit.passed,
            "points": audit.extrapolated.size,
            "violations": audit.violations,
            "least_margins": {limit.text: limit.margin.min() for limit in audit.limits},
            "points_not_assured": {limit.text: (limit.caution < 1).sum() for limit in audit.limits},
        },
        "objective": calibration.objective,
        "unsmoothed_objective": calibration.unsmoothed_objective,
        "converged": calibration.converged,
        "maps": maps,
        "marks": calibration.marks,
        "binding": calibration.binding,
    }
