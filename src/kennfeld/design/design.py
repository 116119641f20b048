"""The `[design]` section, and the steps from it to a run sheet."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.formulas.expressions import Limit, parse_limits
from kennfeld.core.formulas.terms import Term
from kennfeld.core.formulas.unit_inference import converted_limit
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.core.settings import Settings
from kennfeld.design.factors import Factor
from kennfeld.design.kinds.classical import MAX_RUNS, classical_pattern, pattern_points
from kennfeld.design.kinds.d_optimal import d_optimal
from kennfeld.design.kinds.space_filling import (
    CANDIDATES_PER_RUN,
    latin_hypercube,
    low_discrepancy_sequence,
    validation_points,
)
from kennfeld.design.ordering import short_path
from kennfeld.design.plan import DESIGN, REFERENCE, ROLE, RUN, SWEEP, VALIDATION, Plan, Quality, last_run
from kennfeld.design.reference import Reference
from kennfeld.design.region import FullLoad, Region
from kennfeld.design.sweeps import DEFAULT_POINTS, MIN_POINTS, SweepPlan, SweepRoom

logger = logging.getLogger(__name__)

Kind: TypeAlias = Literal[
    "latin_hypercube",
    "sobol",
    "halton",
    "d_optimal",
    "full_factorial",
    "fractional_factorial",
    "orthogonal_array",
    "central_composite",
    "box_behnken",
]

_PATTERNS = ("full_factorial", "fractional_factorial", "orthogonal_array", "central_composite", "box_behnken")
_KINDS_BY_SETTING = {
    "degree": ("d_optimal",),
    "star": ("central_composite",),
    "center_runs": ("central_composite", "box_behnken"),
    "replicates": _PATTERNS,
    "existing": ("latin_hypercube", "d_optimal"),
}
_DEFAULT_DEGREE = 2
_DEFAULT_CENTER_RUNS = 3
_REGION_SAMPLE = 2000  # points by which a plan is judged and plotted


@dataclass(frozen=True, eq=False)
class _DesignRuns:
    """The design runs, with those figures of `Quality` that only some kinds have."""

    points: Floats
    d_efficiency: float | None = None
    alias_resolution: int | None = None


class Design(Settings):
    """What to vary, within which limits, and in what pattern.

    Attributes:
        kind: How the runs are placed.
        runs: New design runs, not counting replicates, reference and validation runs. Kinds with a fixed
            pattern work it out themselves; for a fraction or an array it picks the size.
        factors: Each factor's range or levels, by name.
        constraints: Limits over the factors, such as `"spark <= 10 + speed / 200"`.
        full_load: A curve that caps one factor as a function of another.
        boundary_factors: The factors that a measured boundary restricts. Default: all.
        reference: A point that is run again and again, to show noise and drift.
        validation: Extra runs in the gaps of the design, for scoring a model.
        slow: Factors that take long to settle, slowest first. The run order moves them little.
        shuffle: False keeps the standard order, which is safe only where nothing drifts.
        degree: The degree of the polynomial that a D-optimal design serves. Default: 2.
        star: Where a central composite design has its star points. "face", the default, puts them on the
            faces of the cube, and needs three values of each factor. "inscribed" is rotatable, and needs
            five.
        center_runs: The runs at the centre of a central composite or Box-Behnken design. Default: 3.
        replicates: How often a fixed pattern is run. Default: once.
        sweep: A factor to step through at every point. `runs` and `validation` then count sweeps.

    Example:
        >>> design = Design(runs=30, factors={"speed": [1000, 6000], "spark": [0, 40]}, reference=3)
        >>> len(design.plan(seed=0).runs)
        33
    """

    kind: Kind = "latin_hypercube"
    runs: int | None = Field(None, ge=1, le=MAX_RUNS)
    factors: dict[str, Factor] = Field(min_length=1)
    constraints: tuple[str, ...] = ()
    full_load: FullLoad | None = None
    boundary_factors: tuple[str, ...] = ()
    reference: Reference | None = None
    validation: int = Field(0, ge=0, le=MAX_RUNS)
    slow: tuple[str, ...] = ()
    shuffle: bool = True
    degree: int | None = Field(None, ge=1, le=5)
    star: Literal["face", "inscribed"] | None = None
    center_runs: int | None = Field(None, ge=1, le=1000)
    replicates: int | None = Field(None, ge=1, le=1000)
    sweep: SweepPlan | None = None

    @property
    def limits(self) -> list[Limit]:
        """The constraints, each with its sides in one unit."""
        return [limit for text in self.constraints for limit in self._parse_constraint(text)]

    def plan(
        self, seed: int = 0, existing: Any = None, boundary: Any = None, progress: Progress = silent
    ) -> Plan:
        """Work out the runs.

        Args:
            seed: The same seed gives the same plan.
            existing: Runs already measured (a Dataset, dict or data frame). The new runs complement them.
            boundary: Measured points. Every run stays within their convex hull.
            progress: Called with the task, the steps finished and the steps in all.

        Returns:
            The run sheet in the factors' units, with figures of its quality.

        Example:
            >>> plan = Design(runs=5, factors={"speed": [1000, 6000], "spark": [0, 40]}).plan(seed=1)
            >>> len(plan.runs), plan.factors
            (5, ('speed', 'spark'))
        """
        self._check_arguments(seed, existing, boundary)
        notes: list[str] = []
        existing_points = np.empty((0, len(self.factors)))
        first_number = 1
        if existing is not None:
            existing = as_dataset(existing)
            existing_points, notes = self._complete_rows(existing, list(self.factors))
            first_number = last_run(existing) + 1
        # Separate streams: asking for validation runs or another order leaves the design runs as they are.
        sample_rng, design_rng, validation_rng, order_rng = np.random.default_rng(seed).spawn(4)
        logger.info("Planning a %s design in %d factors", self.kind, len(self.factors))

        with one_blas_thread():
            whole_region = self.allowed_region(boundary)
            room = SweepRoom(self.sweep, whole_region) if self.sweep else None
            region = room.operating_region() if room else whole_region
            measured = room.operating_points(existing_points) if room else existing_points
            sample_size = max(_REGION_SAMPLE, CANDIDATES_PER_RUN * (self.runs or 0))
            sample, allowed_share = region.sample(sample_size, sample_rng)
            whole_sample = room.at_random_places(sample[:_REGION_SAMPLE], sample_rng) if room else sample
            reference = self.reference.point(whole_region, whole_sample) if self.reference else None
            design_runs = self._place_runs(region, measured, sample, design_rng, progress)
            points = design_runs.points
            taken = np.vstack([measured, points])
            quality = Quality.of(
                region.scaled(taken),
                region.scaled(sample[:_REGION_SAMPLE]),
                allowed_share=allowed_share,
                d_efficiency=design_runs.d_efficiency,
                alias_resolution=design_runs.alias_resolution,
            )
            roles = np.array([DESIGN] * len(points) + [VALIDATION] * self.validation, dtype=object)
            if self.validation:
                if reference is not None and not room:
                    taken = np.vstack([taken, reference])
                extra = validation_points(region, self.validation, taken, validation_rng)
                points = np.vstack([points, extra])

        order = self._run_order(region, points, order_rng)
        blocks = [room.runs(point) if room else point[None] for point in points[order]]
        roles = roles[order]
        if self.reference and reference is not None:
            places = np.linspace(0, len(blocks), self.reference.repeats).round().astype(int)
            roles = np.insert(roles, places, REFERENCE)
            for place in places[::-1]:
                blocks.insert(place, reference[None])
        points = np.vstack(blocks)

        logger.info("Planned %d runs", len(points))
        travel = np.abs(np.diff(points, axis=0)).sum(axis=0)
        return Plan(
            kind=self.kind,
            runs=self._run_sheet(blocks, roles, first_number),
            factors=tuple(self.factors),
            existing=Dataset(self._columns(existing_points), source="existing runs"),
            region=Dataset(self._columns(whole_sample[:_REGION_SAMPLE]), source="allowed region"),
            quality=quality,
            travel=dict(zip(self.factors, travel.tolist(), strict=True)),
            notes=(*notes, *region.notes),
        )

    def allowed_region(self, boundary: Any = None) -> Region:
        """Where runs may lie; if `boundary` holds measured points, only within their convex hull."""
        if boundary is None:
            return Region(factors=self.factors, limits=self.limits, full_load=self.full_load)
        data = as_dataset(boundary)
        names = self.boundary_factors or tuple(name for name in self.factors if name != self._swept)
        for name in names:
            if name not in data:
                raise InputError(
                    f'{data.source} has no channel "{name}", only {listing(data.names)}',
                    remedy="add it, or list the factors that the boundary restricts in boundary_factors",
                )
        points, notes = self._complete_rows(data, names)
        hull = Boundary(points)
        with located(data.source):
            _require_volume(hull, names)
        return Region(
            factors=self.factors,
            limits=self.limits,
            full_load=self.full_load,
            boundary=hull,
            boundary_factors=names,
            notes=tuple(notes),
        )

    def _place_runs(
        self, region: Region, measured: Floats, sample: Floats, rng: np.random.Generator, progress: Progress
    ) -> _DesignRuns:
        if self.kind in _PATTERNS:
            pattern = classical_pattern(
                self.kind,
                level_counts=[len(factor.choices) or 2 for factor in region.factors.values()],
                runs=self.runs,
                center_runs=self.center_runs or _DEFAULT_CENTER_RUNS,
                is_inscribed=self.star == "inscribed",
            )
            points = pattern_points(pattern, region, self.kind, self.runs)
            replicated = np.tile(points, (self.replicates or 1, 1))
            return _DesignRuns(replicated, alias_resolution=pattern.resolution)
        assert self.runs is not None
        if self.kind == "latin_hypercube":
            return _DesignRuns(latin_hypercube(region, self.runs, measured, sample, rng, progress))
        if self.kind == "d_optimal":
            degree = self.degree or _DEFAULT_DEGREE
            points, efficiency = d_optimal(region, self.runs, degree, measured, sample, rng, progress)
            return _DesignRuns(points, d_efficiency=efficiency)
        return _DesignRuns(low_discrepancy_sequence(region, self.runs, self.kind, rng))

    def _run_order(self, region: Region, points: Floats, rng: np.random.Generator) -> Integers:
        if not self.shuffle:
            return np.arange(len(points))
        order = rng.permutation(len(points))
        if not self.slow:
            return order
        columns = [list(region.factors).index(name) for name in self.slow]
        slow_values = region.scaled(points[order])[:, columns]
        return order[short_path(slow_values)]

    def _run_sheet(self, blocks: Sequence[Floats], roles: NDArray[Any], first_number: int) -> Dataset:
        """Each block is a sweep or a single run, and has one role."""
        sizes = np.array([len(block) for block in blocks])
        columns: dict[Channel, Any] = {Channel(RUN): first_number + np.arange(sizes.sum())}
        if self.sweep:
            # As text, so that no simulator takes it for an input.
            first_runs = first_number + np.cumsum(sizes) - sizes
            columns[Channel(SWEEP)] = np.repeat([f"S{run}" for run in first_runs], sizes)
        columns |= self._columns(np.vstack(blocks))
        columns[Channel(ROLE)] = np.repeat(roles, sizes)
        return Dataset(columns, source="plan")

    @property
    def _swept(self) -> str | None:
        return self.sweep.over if self.sweep else None

    def _columns(self, points: Floats) -> dict[Channel, Floats]:
        channels = [Channel(name, factor.unit) for name, factor in self.factors.items()]
        return dict(zip(channels, points.T, strict=True))

    def _complete_rows(self, data: Dataset, names: Sequence[str]) -> tuple[Floats, list[str]]:
        """These factors in the design's units, and a note on any rows that lack one and are left out."""
        points = np.column_stack([data.numbers(name, self.factors[name].unit) for name in names])
        complete = np.isfinite(points).all(axis=1)
        if not complete.any():
            raise InputError(f"no row has all of {listing(names)}", place=data.source, remedy="fill them in")
        notes = []
        if not complete.all():
            rows = listing(data.rows[~complete])
            notes.append(f"{data.source}: left out for a missing factor value: row {rows}")
        return points[complete], notes

    def _parse_constraint(self, text: str) -> list[Limit]:
        terms = {name: Term.of_channel(Channel(name, factor.unit)) for name, factor in self.factors.items()}
        limits = []
        for limit in parse_limits(text):
            with located(f'"{text}"'):
                for name in limit.excess.names:
                    self._require_factor(name)
                limits.append(converted_limit(limit, terms.__getitem__))
        return limits

    @model_validator(mode="after")
    def _check(self) -> Self:
        for setting in _KINDS_BY_SETTING:
            if getattr(self, setting, None) is not None:
                self._require_kind(setting)
        if self.runs is None and self.kind not in _PATTERNS:
            raise InputError(f"a {self.kind} design needs the number of runs", remedy="add, say, runs = 100")
        if self.slow and not self.shuffle:
            raise InputError("slow sets the run order, and so does shuffle = false", remedy="remove one")
        self._check_names()
        self._check_sweep()
        self._check_constraints()
        return self

    def _check_names(self) -> None:
        for name in self.factors:
            if name.strip().casefold() in (RUN, ROLE, ""):
                raise InputError(
                    f'a factor cannot be named "{name}" in a run sheet', remedy="rename it", value=name
                )
        names_by_setting = {"slow": self.slow, "boundary_factors": self.boundary_factors}
        if self.reference:
            names_by_setting["reference.at"] = tuple(self.reference.at)
        if self.full_load:
            names_by_setting["full_load"] = (self.full_load.factor, self.full_load.over)
        for setting, names in names_by_setting.items():
            with located(setting):
                for name in names:
                    self._require_factor(name)
                    if names.count(name) > 1:
                        raise InputError(f'"{name}" is listed twice', remedy="remove one", value=name)

    def _check_sweep(self) -> None:
        if self.sweep is None:
            return
        over = self.sweep.over
        with located("sweep"):
            self._require_factor(over)
            if len(self.factors) == 1:
                raise InputError(f'"{over}" is the only factor', remedy="add those that each sweep holds")
            for setting, names in (("slow", self.slow), ("boundary_factors", self.boundary_factors)):
                if over in names:
                    raise InputError(f'"{over}" is swept, and in {setting} too', remedy="remove it there")
            for name in self.factors:
                if name.strip().casefold() == SWEEP:
                    raise InputError(
                        f'a factor cannot be named "{name}" here', remedy="rename it", value=name
                    )
            available = self.factors[over].count
            if available < (self.sweep.points or MIN_POINTS):
                raise InputError(
                    f'"{over}" has {available:g} values, and a sweep needs {self.sweep.points or MIN_POINTS}',
                    remedy="give it more levels or a finer resolution, or lower points",
                )
            if ((self.runs or 0) + self.validation) * (self.sweep.points or DEFAULT_POINTS) > MAX_RUNS:
                raise InputError(f"the sweeps have over {MAX_RUNS:,} runs", remedy="lower runs or points")

    def _check_constraints(self) -> None:
        """Each constraint must parse, and the full-load curve must cover its factor's range."""
        for text in self.constraints:
            self._parse_constraint(text)
        curve = self.full_load
        if curve is None:
            return
        over = self.factors[curve.over]
        first = curve.points[0][0]
        last = curve.points[-1][0]
        if first > over.low or last < over.high:
            raise InputError(
                f"full_load covers {curve.over} from {first:g} to {last:g}, but the factor runs from "
                f"{over.low:g} to {over.high:g}",
                remedy="extend the curve or narrow the range",
            )

    def _check_arguments(self, seed: int, existing: Any, boundary: Any) -> None:
        if existing is not None:
            self._require_kind("existing")
        if self.boundary_factors and boundary is None:
            raise InputError(
                "boundary_factors needs a measured boundary", remedy="give one, or remove the setting"
            )
        if seed < 0:
            raise InputError(f"seed = {seed} is negative", remedy="use 0 or more", value=seed)

    def _require_factor(self, name: str) -> None:
        if name not in self.factors:
            raise InputError(f'"{name}" is not a factor', remedy=suggestion(name, self.factors), value=name)

    def _require_kind(self, setting: str) -> None:
        if self.kind not in _KINDS_BY_SETTING[setting]:
            kinds = listing(f'"{kind}"' for kind in _KINDS_BY_SETTING[setting])
            raise InputError(
                f'kind = "{self.kind}" cannot use {setting}', remedy=f"remove it, or choose from {kinds}"
            )


def _require_volume(hull: Boundary, names: Sequence[str]) -> None:
    for name, low, high in zip(names, hull.low, hull.high, strict=True):
        if low == high:
            raise InputError(
                f'"{name}" is {low:g} in every row, which leaves it no room to vary',
                remedy="list only the other factors in boundary_factors",
            )
    directions = (hull.points - hull.points[0]) / hull.span
    if np.linalg.matrix_rank(directions, tol=1e-6) < len(names):
        raise InputError(
            f"the points enclose no volume in {listing(names)}",
            remedy="add points, or list fewer factors in boundary_factors",
        )
