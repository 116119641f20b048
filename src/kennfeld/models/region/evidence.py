"""What the runs themselves say about where the engine was measured. It is stored with a model."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.boundary import TOLERANCE, Boundary
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.stored import stored
from kennfeld.models.base.latent import LatentProcess
from kennfeld.models.base.training import Training
from kennfeld.models.region.aborts import fit_aborts
from kennfeld.models.region.plan import PlanConstraint, planned_region
from kennfeld.models.region.voids import Voids, find_voids, spacing, spread_probes, thinned

# As shares of an input's range: how far beyond its extreme runs an input still counts as measured.
_MIN_MARGIN = 0.005
_MAX_MARGIN = 0.03


@stored("region.coverage")
@dataclass(frozen=True, eq=False)
class Coverage:
    """Where the runs that measured some of the responses lie.

    Attributes:
        responses: Their names.
        low: The least value of each input that counts as measured, and `high` the greatest.
        voids: What the runs left out between those.
        spacing: The usual distance between neighbouring runs, in coded inputs.
    """

    responses: tuple[str, ...]
    low: Floats
    high: Floats
    voids: tuple[Voids, ...]
    spacing: float


@stored("region.evidence")
@dataclass(frozen=True, eq=False)
class Evidence:
    """The measured region, but for the models' uncertainty.

    Attributes:
        coverages: One for each set of responses that were measured in the same rows.
        constraints: Those of the test plan, if it is known.
        aborts: Positive where runs abort; None if none did because of its settings.
    """

    coverages: tuple[Coverage, ...]
    constraints: tuple[PlanConstraint, ...]
    aborts: LatentProcess | None


@one_blas_thread()
def gather_evidence(training: Training) -> Evidence:
    """From all rows, the aborted ones too."""
    box = training.boundary
    known = training.covered
    completed = np.asarray(known.any(axis=1))
    plan = None
    if training.design is not None:
        plan = planned_region(training.design, training.inputs, box.points)
    constraints = plan.constraints if plan else ()
    aborts = fit_aborts(box.code(training.x), ~completed)

    # The space that the plan or the aborted runs explain is not searched for voids.
    probes = spread_probes(len(training.inputs))
    probes[:, box.high == box.low] = 0
    for constraint in constraints:
        probes = probes[constraint.beyond(box.decode(probes)) <= 0]
    tried = ~completed if aborts is not None else np.zeros_like(completed)

    by_rows: dict[bytes, list[int]] = {}
    for at, column in enumerate(known.T):
        by_rows.setdefault(column.tobytes(), []).append(at)
    coverages = []
    for outputs in by_rows.values():
        rows = known[:, outputs[0]]
        low, high = _ranges(training.x[rows], box)
        if plan:
            low = _as_planned(low, plan.low, box)
            high = _as_planned(high, plan.high, box)
        sweeps = training.group_codes()[rows | tried] if training.has_sweeps else None
        coverage = Coverage(
            responses=tuple(training.outputs[at].name for at in outputs),
            low=np.minimum(low, training.x[rows].min(axis=0)),
            high=np.maximum(high, training.x[rows].max(axis=0)),
            voids=find_voids(box.code(training.x[rows | tried]), probes, sweeps),
            spacing=float(np.median(spacing(thinned(box.code(training.x[rows]))))),
        )
        coverages.append(coverage)
    return Evidence(coverages=tuple(coverages), constraints=constraints, aborts=aborts)


def _ranges(x: Floats, box: Boundary) -> tuple[Floats, Floats]:
    """The runs' ranges, widened by the gap that scattered runs leave at an end. A level leaves none."""
    levels = np.array([len(np.unique(column)) for column in x.T])
    gaps = np.clip(2 / levels, _MIN_MARGIN, _MAX_MARGIN)
    margins = np.where(levels > min(len(x) / 2, 15), gaps, _MIN_MARGIN)
    margins = np.where(box.high > box.low, margins, TOLERANCE) * box.span
    return x.min(axis=0) - margins, x.max(axis=0) + margins


def _as_planned(ends: Floats, planned: Floats, box: Boundary) -> Floats:
    """The plan's own end of each range, unless the runs stopped well short of it or went beyond."""
    is_reached = abs(planned - ends) <= 2 * _MAX_MARGIN * box.span
    return np.where(is_reached, planned, ends)
