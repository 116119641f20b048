"""The `[bench]` section: the bench, its safe settings, its limits and the budget of a live test."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, InstanceOf, PositiveFloat, model_validator

from kennfeld.calibrate.next_runs.suggestion import MAX_COUNT
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.formulas.expressions import parse_limits
from kennfeld.core.settings import Settings
from kennfeld.design.design import Design
from kennfeld.design.factors import Factor
from kennfeld.design.region import Region
from kennfeld.engines.bench.adapters import REQUEST, Adapter, EngineAdapter, FunctionAdapter, ProgramAdapter
from kennfeld.engines.external.command import with_program_found
from kennfeld.engines.external.function import load_function
from kennfeld.engines.virtual.engine import Engine, load

_BENCHES = ("function", "command", "engine")
_DEFAULT_STEP = 0.1  # of a factor's range


class LiveBench(Settings):
    """A bench that kennfeld drives. Give exactly one of `function`, `command` and `engine`.

    Attributes:
        function: `file.py:name`, `module:name` or a callable, from a dict of settings to a dict of readings.
        command: A program and its arguments. It answers each line of JSON with a line of JSON.
        engine: A virtual engine, to rehearse the test: a bundled engine's name, a TOML file, or an Engine.
        noise: For a virtual engine, a factor on its standard deviations. 1 is a good bench.
        start: A value for every factor at which the engine is known to be safe.
        protect: Limits that no setting of the test should break, such as `"knock <= 1.2"`. They may be
            formulas of the bench's readings and the factors, but cannot use `[channels]`. A bare number is in
            the unit of the bench's reply.
        max_step: By factor, the largest move between two readings. Default: a tenth of its range.
        runs: The budget, reference runs included. Default: the plan's runs, and 60 more if there are maps
            to calibrate.
        batch: After the plan, the runs that are chosen at a time. The models are refitted after each batch.
        target_loss_percent: The test ends early once the maps' expected loss is below this share of the
            objective, and 99% of their operating points, by weight, are measured.
        timeout_s: The longest that one reply may take.

    Example:
        >>> start = {"speed": 2000, "manifold_pressure": 50, "spark": 20}
        >>> LiveBench(engine="si", start=start, protect=["knock <= 1.2"]).batch
        10
    """

    function: str | Callable[..., Any] | None = None
    command: tuple[str, ...] | None = Field(default=None, min_length=1)
    engine: str | Path | InstanceOf[Engine] | None = None
    noise: float = Field(default=0.0, ge=0)
    start: dict[str, float]
    protect: tuple[str, ...] = Field(min_length=1)
    max_step: dict[str, PositiveFloat] = Field(default_factory=dict)
    runs: int | None = Field(default=None, ge=1, le=5000)
    batch: int = Field(default=10, ge=1, le=MAX_COUNT)
    target_loss_percent: PositiveFloat | None = None
    timeout_s: float = Field(default=600.0, gt=0, le=86_400)

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [name for name in _BENCHES if getattr(self, name) is not None]
        if len(given) != 1:
            raise InputError(f"give exactly one of {listing(_BENCHES)}, not {' and '.join(given) or 'none'}")
        if self.noise and self.engine is None:
            raise InputError("noise has no effect without a virtual engine", remedy="remove it")
        with located("protect"):
            for text in self.protect:
                parse_limits(text)
        return self

    def start_point(self, region: Region) -> Floats:
        """`start`, in the order of the factors."""
        with located("start"):
            _require_factors(self.start, region)
            missing = [name for name in region.factors if name not in self.start]
            if missing:
                raise InputError(f"it lacks {listing(missing)}", remedy="give a safe value for every factor")
            point = np.array([self.start[name] for name in region.factors])
            nearest = region.nearest(point[None])[0]
            for (name, factor), wanted, possible in zip(region.factors.items(), point, nearest, strict=True):
                if abs(possible - wanted) > 1e-9 * (factor.high - factor.low):
                    raise InputError(
                        f"the design cannot set {name} to {wanted:g}", remedy=f"the nearest is {possible:g}"
                    )
            if not region.contains(point[None])[0]:
                raise InputError(region.describe_violation(point), remedy="move it into the design's region")
        return np.asarray(nearest)

    def step_limits(self, region: Region) -> Floats:
        """The largest move of each factor."""
        with located("max_step"):
            _require_factors(self.max_step, region)
            return np.array([self._step_limit(name, factor) for name, factor in region.factors.items()])

    def virtual_engine(self, folder: Path) -> Engine | None:
        """The engine that `engine` names, if any."""
        if isinstance(self.engine, str | Path):
            return load(self.engine, folder=folder)
        return self.engine

    def identity(self, folder: Path) -> str:
        """A text that changes with a virtual engine. It is empty for an adapter, which may be repaired."""
        engine = self.virtual_engine(folder)
        if engine is None:
            return ""
        return hashlib.sha256(f"{engine.constants.model_dump()} {self.noise}".encode()).hexdigest()

    def connect(self, channels: Sequence[Channel], folder: Path, seed: int) -> Adapter:
        """Open the link. `seed` is for a virtual engine's noise."""
        engine = self.virtual_engine(folder)
        if engine is not None:
            return EngineAdapter(engine, channels, self.noise, seed)
        if isinstance(self.function, str):
            return FunctionAdapter(load_function(self.function, folder).target, self.timeout_s)
        if self.function is not None:
            return FunctionAdapter(self.function, self.timeout_s)
        assert self.command is not None
        for channel in channels:
            if channel.name in (REQUEST, "purpose"):
                raise InputError(
                    f'a factor cannot be named "{channel.name}", which is a key of every request',
                    remedy="rename it",
                )
        return ProgramAdapter(with_program_found(self.command, folder), folder, self.timeout_s)

    def _step_limit(self, name: str, factor: Factor) -> float:
        limit = self.max_step.get(name, _DEFAULT_STEP * (factor.high - factor.low))
        gap = factor.resolution or 0.0
        if factor.choices:
            gap = float(np.diff(factor.choices).max())
        if gap > limit * (1 + 1e-9):
            raise InputError(
                f"{name} may move by {limit:g} at a time, but its values lie up to {gap:g} apart",
                remedy=f"give it finer values or, if that jump is safe, set max_step.{name} = {gap:g}",
            )
        if factor.resolution and not factor.choices:
            return float(np.floor(limit / gap + 1e-9) * gap)
        return limit


def require_single_points(design: Design) -> None:
    """A live test may reorder its runs, or stop short of one in any factor, which would break up a sweep."""
    if design.sweep:
        raise InputError(
            "[bench] drives to single points, and cannot keep the sweeps of [design] together",
            remedy="remove sweep. Or remove [bench], measure plan.csv, and name the results in [data]",
        )


def _require_factors(names: dict[str, float], region: Region) -> None:
    for name in names:
        if name not in region.factors:
            raise InputError(f'"{name}" is not a factor', remedy=suggestion(name, region.factors), value=name)
