"""From the settings to the run sheet: region, design runs, validation runs, order, reference runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress
from kennfeld.design.classical import classical
from kennfeld.design.filling import CANDIDATES, latin_hypercube, sequence, validation_points
from kennfeld.design.optimal import d_optimal
from kennfeld.design.ordering import short_path
from kennfeld.design.plan import DESIGN, REFERENCE, ROLE, RUN, VALIDATION, Plan, Quality
from kennfeld.design.region import Region
from kennfeld.design.spreading import nearest_distances

if TYPE_CHECKING:
    from kennfeld.design.design import Design

_SAMPLE = 2000


def make_plan(design: "Design", seed: int, existing: Any, boundary: Any, progress: Progress) -> Plan:
    """The work behind `Design.plan`."""
    names, notes = list(design.factors), list[str]()
    known, last = np.empty((0, len(names))), 0
    if existing is not None:
        existing = as_dataset(existing)
        known, last = _complete_rows(existing, design, names, notes), last_run(existing)
    # Separate streams: asking for validation runs or another order leaves the design runs as they are.
    sampling, placing, checking, ordering = np.random.default_rng(seed).spawn(4)

    with one_blas_thread():
        region = allowed_region(design, boundary, notes)
        pool, share = region.sample(max(_SAMPLE, CANDIDATES * (design.runs or 0)), sampling)
        reference = design.reference.point(region, pool) if design.reference else None
        runs, efficiency, resolution = design.runs or 0, None, None
        match design.kind:
            case "latin_hypercube":
                points = latin_hypercube(region, runs, known, pool, placing, progress)
            case "sobol" | "halton":
                points = sequence(region, runs, design.kind, placing)
            case "d_optimal":
                degree = design.degree or 2
                points, efficiency = d_optimal(region, runs, degree, known, pool, placing, progress)
            case _:
                points, resolution = classical(design, region)
        measured = np.vstack([known, points])
        quality = _quality(region, measured, pool[:_SAMPLE], share, efficiency, resolution)
        roles = np.repeat(np.array([DESIGN, VALIDATION], dtype=object), [len(points), design.validation])
        if design.validation:
            taken = measured if reference is None else np.vstack([measured, reference])
            points = np.vstack([points, validation_points(region, design.validation, taken, checking)])

    order = ordering.permutation(len(points)) if design.shuffle else np.arange(len(points))
    if design.slow:
        order = order[short_path(region.scaled(points[order])[:, [names.index(n) for n in design.slow]])]
    points, roles = points[order], roles[order]
    if design.reference and reference is not None:
        places = np.linspace(0, len(points), design.reference.repeats).round().astype(int)
        points, roles = np.insert(points, places, reference, axis=0), np.insert(roles, places, REFERENCE)

    channels = [Channel(name, factor.unit) for name, factor in design.factors.items()]

    def columns(values: Floats) -> dict[Channel, Any]:
        return dict(zip(channels, values.T, strict=True))

    numbers = last + 1 + np.arange(len(points))
    return Plan(
        kind=design.kind,
        runs=Dataset({Channel(RUN): numbers, **columns(points), Channel(ROLE): roles}, source="plan"),
        factors=tuple(names),
        existing=Dataset(columns(known), source="existing runs"),
        region=Dataset(columns(pool[:_SAMPLE]), source="allowed region"),
        quality=quality,
        travel=dict(zip(names, np.abs(np.diff(points, axis=0)).sum(axis=0).tolist(), strict=True)),
        notes=tuple(notes),
    )


def allowed_region(design: "Design", boundary: Any, notes: list[str]) -> Region:
    if boundary is None:
        return Region(design.factors, design.limits, design.full_load)
    data, names = as_dataset(boundary), design.boundary_factors or tuple(design.factors)
    for name in names:
        if name not in data:
            raise InputError(
                f'{data.source} has no channel "{name}", only {listing(data.names)}; '
                "add it, or list the factors that the boundary restricts in boundary_factors"
            )
    hull = Boundary(_complete_rows(data, design, names, notes))
    for name, low, high in zip(names, hull.low, hull.high, strict=True):
        if low == high:
            raise InputError(
                f'{data.source}: "{name}" is {low:g} in every row, which leaves it no room to vary; '
                "list only the other factors in boundary_factors"
            )
    if np.linalg.matrix_rank((hull.points - hull.points[0]) / hull.span, tol=1e-6) < len(names):
        raise InputError(
            f"{data.source}: the points enclose no volume in {listing(names)}; "
            "add points, or list fewer factors in boundary_factors"
        )
    return Region(design.factors, design.limits, design.full_load, hull, names)


def _complete_rows(data: Dataset, design: "Design", names: Sequence[str], notes: list[str]) -> Floats:
    """These factors in the design's units. Rows that lack one are noted and left out."""
    points = np.column_stack([data.numbers(name, design.factors[name].unit) for name in names])
    complete = np.isfinite(points).all(axis=1)
    if not complete.any():
        raise InputError(f"{data.source}: no row has all of {listing(names)}; fill them in")
    if not complete.all():
        notes.append(
            f"{data.source}: left out for a missing factor value: row {listing(data.rows[~complete])}"
        )
    return np.asarray(points[complete])


def last_run(existing: Dataset) -> int:
    """New runs are numbered on from here, so that both sheets can be joined."""
    if RUN in existing and existing.is_numeric(RUN):
        return int(np.nanmax(existing[RUN], initial=0))
    return len(existing)


def _quality(
    region: Region,
    points: Floats,
    pool: Floats,
    share: float,
    efficiency: float | None,
    resolution: int | None,
) -> Quality:
    scaled = region.scaled(points)
    distinct = np.unique(scaled, axis=0)
    varying = scaled[:, np.ptp(scaled, axis=0) > 0]
    correlations = np.triu(np.corrcoef(varying.T), 1) if varying.shape[1] > 1 else 0
    return Quality(
        min_distance=float(nearest_distances(distinct).min()) if len(distinct) > 1 else None,
        largest_gap=float(nearest_distances(region.scaled(pool), distinct).max()),
        max_correlation=float(np.abs(correlations).max()),
        allowed_share=share,
        d_efficiency=efficiency,
        alias_resolution=resolution,
    )
