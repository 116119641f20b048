"""The `[design]` section."""

from typing import Any, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.formulas.expressions import Limit, parse_limits
from kennfeld.core.formulas.terms import Term
from kennfeld.core.formulas.unit_inference import converted_limit
from kennfeld.core.progress import Progress, silent
from kennfeld.core.settings import Settings
from kennfeld.design.classical import MOST_RUNS
from kennfeld.design.factors import Factor
from kennfeld.design.plan import ROLE, RUN, Plan
from kennfeld.design.planning import make_plan
from kennfeld.design.reference import Reference
from kennfeld.design.region import FullLoad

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
_ONLY_FOR = {
    "degree": ("d_optimal",),
    "star": ("central_composite",),
    "center_runs": ("central_composite", "box_behnken"),
    "replicates": _PATTERNS,
    "existing": ("latin_hypercube", "d_optimal"),
}


class Design(Settings):
    """What to vary, within which limits, and in what pattern.

    Attributes:
        runs: New design runs, not counting replicates, reference and validation runs. Kinds with a fixed
            pattern work it out themselves; for a fraction or an array it picks the size.
        constraints: Limits over the factors, such as `"spark <= 10 + speed / 200"`.
        boundary_factors: The factors that a measured boundary restricts. Default: all.
        validation: Extra runs in the gaps of the design, for scoring a model.
        slow: Factors that take long to settle, slowest first. The run order moves them little.
        shuffle: False keeps the standard order, which is safe only where nothing drifts.
        degree: Of the polynomial that a D-optimal design serves. Default: 2.
        star: Of a central composite design: on the faces of the cube (the default), or rotatable with
            the cube shrunk, so that the star stays within the ranges.
        center_runs: Of a central composite or Box-Behnken design. Default: 3.
        replicates: How often a fixed pattern is run. Default: once.

    Example:
        >>> design = Design(runs=30, factors={"speed": [1000, 6000], "spark": [0, 40]}, reference=3)
        >>> len(design.plan(seed=0).runs)
        33
    """

    kind: Kind = "latin_hypercube"
    runs: int | None = Field(None, ge=1, le=MOST_RUNS)
    factors: dict[str, Factor] = Field(min_length=1)
    constraints: tuple[str, ...] = ()
    full_load: FullLoad | None = None
    boundary_factors: tuple[str, ...] = ()
    reference: Reference | None = None
    validation: int = Field(0, ge=0, le=MOST_RUNS)
    slow: tuple[str, ...] = ()
    shuffle: bool = True
    degree: int | None = Field(None, ge=1, le=5)
    star: Literal["face", "inscribed"] | None = None
    center_runs: int | None = Field(None, ge=1, le=1000)
    replicates: int | None = Field(None, ge=1, le=1000)

    @property
    def limits(self) -> list[Limit]:
        """The constraints, each with its sides in one unit."""
        terms = {name: Term.of_channel(Channel(name, factor.unit)) for name, factor in self.factors.items()}
        limits = []
        for text in self.constraints:
            for limit in parse_limits(text):
                with located(f'"{text}"'):
                    for name in limit.excess.names:
                        if name not in terms:
                            raise InputError(f'"{name}" is not a factor; {suggestion(name, terms)}')
                    limits.append(converted_limit(limit, terms.__getitem__))
        return limits

    def plan(
        self, seed: int = 0, existing: Any = None, boundary: Any = None, progress: Progress = silent
    ) -> Plan:
        """Work out the runs. The same seed gives the same plan.

        Args:
            existing: Runs already measured (a Dataset, dict or data frame). The new runs complement them.
            boundary: Measured points. Every run stays within their convex hull.
        """
        if existing is not None:
            self._require_kind("existing")
        if self.boundary_factors and boundary is None:
            raise InputError("boundary_factors needs a measured boundary; give one, or remove the setting")
        if seed < 0:
            raise InputError(f"seed = {seed} is negative; use 0 or more")
        return make_plan(self, seed, existing, boundary, progress)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for setting in _ONLY_FOR:
            if getattr(self, setting, None) is not None:
                self._require_kind(setting)
        if self.runs is None and self.kind not in _PATTERNS:
            raise InputError(f"a {self.kind} design needs the number of runs; add, say, runs = 100")
        if self.slow and not self.shuffle:
            raise InputError("slow sets the run order, and so does shuffle = false; remove one")
        for name in self.factors:
            if name.strip().casefold() in (RUN, ROLE, ""):
                raise InputError(f'a factor cannot be named "{name}" in a run sheet; rename it')
        self._check_names()
        _ = self.limits
        if curve := self.full_load:
            over, first, last = self.factors[curve.over], curve.points[0][0], curve.points[-1][0]
            if first > over.low or last < over.high:
                raise InputError(
                    f"full_load covers {curve.over} from {first:g} to {last:g}, but the factor runs from "
                    f"{over.low:g} to {over.high:g}; extend the curve or narrow the range"
                )
        return self

    def _check_names(self) -> None:
        uses = {
            "slow": self.slow,
            "boundary_factors": self.boundary_factors,
            "reference.at": tuple(self.reference.at) if self.reference else (),
            "full_load": (self.full_load.factor, self.full_load.over) if self.full_load else (),
        }
        for place, names in uses.items():
            for name in names:
                if name not in self.factors:
                    raise InputError(f'{place}: "{name}" is not a factor; {suggestion(name, self.factors)}')
                if names.count(name) > 1:
                    raise InputError(f'{place}: "{name}" is listed twice; remove one')

    def _require_kind(self, setting: str) -> None:
        if self.kind not in _ONLY_FOR[setting]:
            kinds = listing(f'"{kind}"' for kind in _ONLY_FOR[setting])
            raise InputError(f'kind = "{self.kind}" cannot use {setting}; remove it, or choose from {kinds}')
