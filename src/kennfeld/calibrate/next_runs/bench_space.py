"""Where further runs may lie, in terms of a model's inputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kennfeld.calibrate.maps.cells import Cells
from kennfeld.calibrate.problem.inputs import category_levels
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.maps import round_to_step
from kennfeld.core.units import same_unit
from kennfeld.design.design import Design
from kennfeld.design.factors import Factor
from kennfeld.design.ordering import short_path
from kennfeld.design.plan import DESIGN, ROLE, RUN, last_run
from kennfeld.design.region import Region
from kennfeld.models.model import Model
from kennfeld.models.region.measured import MeasuredRegion

_POOL = 2000
_DIGITS = 3  # of its range, to which an input without a resolution is set


@dataclass(frozen=True, eq=False)
class BenchSpace:
    """A design's region or, without one, the measured region.

    Attributes:
        columns: Each factor's position among the model's inputs. The other inputs never varied.
        slow: The positions of the inputs that take long to settle.
        measured: Without a design, the runs stay within this too.
    """

    model: Model
    region: Region
    columns: list[int]
    slow: list[int]
    seed: int
    measured: MeasuredRegion | None = None

    @classmethod
    def of(
        cls, model: Model, settings: Calibrate, design: Design | None, boundary: Any, seed: int
    ) -> "BenchSpace":
        box = model.boundary
        varied = [name for name, low, high in zip(model.inputs, box.low, box.high, strict=True) if low < high]
        if design is None:
            columns = [model.inputs.index(name) for name in varied]
            factors = _measured_factors(model, settings, columns)
            return cls(
                model, region=Region(factors), columns=columns, slow=[], seed=seed, measured=model.region()
            )
        for name in sorted(set(varied) ^ set(design.factors)):
            if name not in model.inputs or name not in design.factors:
                raise InputError(
                    f'"{name}" is not both a factor of [design] and an input of [model]; '
                    "to suggest runs, give them the same names"
                )
        columns = [model.inputs.index(name) for name in design.factors]
        for at, factor in zip(columns, design.factors.values(), strict=True):
            channel = model.input_channels[at]
            if not same_unit(factor.unit, channel.unit):
                raise InputError(
                    f'"{channel.name}" is in "{factor.unit}" in [design] and in "{channel.unit}" in the '
                    "model; use one unit"
                )
        slow = [model.inputs.index(name) for name in design.slow]
        return cls(model, region=design.allowed_region(boundary), columns=columns, slow=slow, seed=seed)

    @cached_property
    def pool(self) -> Floats:
        """Allowed rows, spread uniformly."""
        points = self.region.sample(_POOL, np.random.default_rng(self.seed))[0]
        x = np.tile(self.model.boundary.low, (len(points), 1))
        x[:, self.columns] = points
        if self.measured is not None:
            # The measured region may be a small part of the box, so points between the runs are added.
            random = np.random.default_rng(self.seed)
            runs = self.model.boundary.points
            mixed = runs[random.integers(len(runs), size=(_POOL, 3))]
            between = np.einsum("pk,pki->pi", random.dirichlet(np.ones(3), _POOL), mixed)
            x = self.nearest(np.vstack([x, between]))
            x = x[self.measured.contains(x)][:_POOL]
        return self.nearest(x)

    @cached_property
    def hull(self) -> Boundary:
        """What has been measured, and what may be."""
        return Boundary(np.vstack([self.pool, self.model.boundary.points]))

    def nearest(self, x: Floats) -> Floats:
        """The rows with each input moved to the nearest value that the bench can set."""
        x = x.copy()
        for at, factor in zip(self.columns, self.region.factors.values(), strict=True):
            step = 10.0 ** (np.floor(np.log10(factor.high - factor.low)) - _DIGITS)
            x[:, at] = round_to_step(x[:, at], step)
        x[:, self.columns] = self.region.nearest(x[:, self.columns])
        return x

    def contains(self, x: Floats) -> Flags:
        """Which rows obey the ranges and constraints?"""
        points = x[:, self.columns]
        shares = self.region.scaled(points)
        allowed = ((shares >= -1e-9) & (shares <= 1 + 1e-9)).all(axis=1) & self.region.contains(points)
        if self.measured is not None:
            allowed[allowed] = self.measured.contains(x[allowed])
        return np.asarray(allowed)

    def run_sheet(self, x: Floats, earlier: Dataset | None) -> Dataset:
        """The rows in a random order, or one that spares slow inputs, numbered on from the earlier runs."""
        x = np.random.default_rng(self.seed).permutation(x)
        if self.slow:
            x = x[short_path(self.model.boundary.code(x)[:, self.slow] / 2)]
        numbers = 1 + np.arange(len(x))
        if earlier is not None:
            numbers = numbers + last_run(earlier)
        columns: dict[Channel, Any] = {self.model.input_channels[at]: x[:, at] for at in self.columns}
        return Dataset(
            {Channel(RUN): numbers, **columns, Channel(ROLE): [DESIGN] * len(x)}, source="suggested runs"
        )


def _measured_factors(model: Model, settings: Calibrate, columns: list[int]) -> dict[str, Factor]:
    """These inputs over their measured ranges. Categories, modes and maps with levels keep their values."""
    box = model.boundary
    levels = category_levels(model.derivations)
    cells = Cells(settings, model.input_channels, box, levels)
    for control, table in zip(cells.controls, cells.direct_tables, strict=True):
        if table and table.settings.levels:
            levels.setdefault(control.name, table.settings.levels)
    if cells.mode_axis is not None:
        levels.setdefault(cells.axes[cells.mode_axis].name, tuple(cells.breakpoints[cells.mode_axis]))

    factors = {}
    for column in columns:
        name = model.inputs[column]
        low = box.low[column]
        high = box.high[column]
        measured_levels = {level for level in levels.get(name, ()) if low <= level <= high}
        if len(measured_levels) > 1:
            factors[name] = Factor(levels=tuple(measured_levels))
        else:
            factors[name] = Factor(range=(low, high))
    return factors
