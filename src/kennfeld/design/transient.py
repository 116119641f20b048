"""Transient test plans: a time table of steps, ramps and multisines for the bench.

Each part of a plan has a signal that it wants to follow. The table follows that signal as closely as the
rate limits and the constraints let it, row by row. The bench moves in a straight line from one row to the
next, so that whole line must be allowed: under a constraint that is not convex, allowed ends do not suffice.
"""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.settings import Settings
from kennfeld.core.timebase import TIME, is_time_name
from kennfeld.design.design import Design
from kennfeld.design.factors import Factor
from kennfeld.design.kinds.space_filling import low_discrepancy_sequence
from kennfeld.design.region import FullLoad, Region

Signal: TypeAlias = Literal["steps", "ramps", "multisine"]

PART = "part"
MAX_ROWS = 1_000_000

_MIN_HOLDS_IN_PART = 2
_EDGE = 0.06  # of a factor's range: a level this near its end is moved there
_MIN_SAMPLE = 1000
_TONES = 6  # of each factor's multisine
_PHASE_TRIALS = 20
# Of the amplitudes over the frequency, on logarithmic axes.
_SPECTRAL_SLOPES = (0.0, -0.25, -0.5, -0.75, -1.0)
_CHECKS_OF_A_MOVE = 64
_CONNECTION_SAMPLE = 300
_MAX_SHARE_CUT_OFF = 0.05  # a sample also misses the way into a few narrow corners
_ROUND_OFF = 1e-9


@dataclass(frozen=True, eq=False)
class TransientPlan:
    """A time table for the bench. Values change linearly from one row to the next.

    Attributes:
        parts: Each has `time` from zero and the factors. Record each in a log of its own.
        signals: The kind of each part.
        factors: The factors' names.
        step: Seconds between the rows.

    Example:
        >>> plan = TransientDesign(duration=60, parts=2, step=0.5, factors={"egr": [0, 60]}).plan()
        >>> plan.signals, len(plan.parts[0]), len(plan.table)
        (('steps', 'ramps'), 60, 120)
    """

    parts: tuple[Dataset, ...]
    signals: tuple[str, ...]
    factors: tuple[str, ...]
    step: float

    @property
    def table(self) -> Dataset:
        """All parts on one clock, with the number of each row's `part`. Each begins where the last ended."""
        channels = [self.parts[0].channel(name) for name in self.factors]
        columns = {
            channel: np.concatenate([part[channel.name] for part in self.parts]) for channel in channels
        }
        numbers = np.repeat(np.arange(1, len(self.parts) + 1), [len(part) for part in self.parts])
        time = _clock(len(numbers), self.step)
        return Dataset({TIME: time, **columns, Channel(PART): numbers}, source="transient plan")

    @property
    def largest_rates(self) -> dict[str, float]:
        """Each factor's fastest change, in its unit a second."""
        table = self.table
        return {name: float(abs(np.diff(table[name])).max() / self.step) for name in self.factors}


class TransientDesign(Settings):
    """What to vary in time, how fast, and within which limits.

    Attributes:
        duration: The length of the whole test, in seconds.
        step: Seconds between the rows of the table.
        parts: Into how many equally long parts the test is cut. Models are checked on whole parts.
        signals: The kinds of signal that the parts take in turn. "steps" go to random levels and hold them,
            "ramps" move straight from one such level to the next, and a "multisine" is a sum of sines.
        hold: The shortest and the longest time from one level to the next, in seconds. A multisine has
            periods from twice the first to six times the second.
        factors: Each factor's range or levels, by name.
        rates: By factor, its largest change in a second. Others may jump from one row to the next.
        constraints: Limits over the factors, which hold in every row and on the way to the next.
        full_load: A curve that caps one factor as a function of another.

    Example:
        >>> factors = {"speed": [1000, 3000], "egr": [0, 60]}
        >>> design = TransientDesign(duration=600, factors=factors, rates={"speed": 500})
        >>> round(design.plan(seed=0).largest_rates["speed"])
        500
    """

    duration: PositiveFloat
    step: PositiveFloat = 0.2
    parts: int = Field(default=8, ge=1, le=1000)
    signals: tuple[Signal, ...] = Field(default=("steps", "ramps"), min_length=1)
    hold: tuple[PositiveFloat, PositiveFloat] = (1.0, 10.0)
    factors: dict[str, Factor] = Field(min_length=1)
    rates: dict[str, PositiveFloat] = Field(default_factory=dict)
    constraints: tuple[str, ...] = ()
    full_load: FullLoad | None = None

    def plan(self, seed: int = 0) -> TransientPlan:
        """Work out the time table.

        Args:
            seed: The same seed gives the same plan.

        Returns:
            Its parts, in the factors' units.
        """
        if seed < 0:
            raise InputError(f"seed = {seed} is negative", remedy="use 0 or more", value=seed)
        region = self._region()
        rng = np.random.default_rng(seed)
        time = _clock(self._rows_in_part, self.step)
        signals = [self.signals[number % len(self.signals)] for number in range(self.parts)]
        switches = [self._switching_times(time[-1], rng) for _ in signals]
        counts = [len(own) for own in switches]
        levels = np.split(_levels(region, sum(counts), rng), np.cumsum(counts)[:-1])

        channels = [Channel(name, factor.unit) for name, factor in self.factors.items()]
        point = levels[0][0]
        _require_connected(region, point)
        parts = []
        for number, signal in enumerate(signals):
            if signal == "multisine":
                wanted = self._multisine(time, rng)
            elif signal == "steps":
                wanted = levels[number][np.searchsorted(switches[number], time, side="right") - 1]
            else:
                corners = np.vstack([point, levels[number][1:]])
                wanted = np.column_stack([np.interp(time, switches[number], own) for own in corners.T])
            rows = _followed(region, point, region.nearest(wanted), self._largest_moves())
            point = rows[-1]
            columns = dict(zip(channels, rows.T, strict=True))
            parts.append(Dataset({TIME: time} | columns, source=f"part {number + 1}"))
        return TransientPlan(
            parts=tuple(parts), signals=tuple(signals), factors=tuple(self.factors), step=self.step
        )

    @property
    def _rows_in_part(self) -> int:
        return math.floor(self.duration / self.parts / self.step + _ROUND_OFF)

    def _region(self) -> Region:
        """As a steady plan with these limits has it, which also checks them."""
        limits: dict[str, Any] = {"constraints": self.constraints, "full_load": self.full_load}
        return Design(runs=1, factors=self.factors, **limits).allowed_region()

    def _switching_times(self, end: float, rng: np.random.Generator) -> Floats:
        """From zero to beyond `end`. Holds are uniform in their logarithm, so all time scales are tried."""
        shortest, longest = self.hold
        holds = np.exp(rng.uniform(np.log(shortest), np.log(longest), math.ceil(end / shortest) + 1))
        times = np.r_[0, np.cumsum(holds)]
        return np.asarray(times[: np.searchsorted(times, end) + 1])

    def _largest_moves(self) -> Floats:
        """By how much each factor may change from one row to the next: a whole number of its steps."""
        moves = []
        for name, factor in self.factors.items():
            move = self.rates.get(name, math.inf) * self.step
            if factor.resolution and name in self.rates:
                move = factor.resolution * math.floor(move / factor.resolution + _ROUND_OFF)
            moves.append(move)
        return np.array(moves)

    def _multisine(self, time: Floats, rng: np.random.Generator) -> Floats:
        """Each factor has harmonics of the part's length that no other has, so none are correlated."""
        length = len(time) * self.step
        count = _TONES * len(self.factors)
        slowest = max(length / (6 * self.hold[1]), 1)
        harmonics = np.geomspace(slowest, length / (2 * self.hold[0]), count).round()
        rank = np.arange(count)
        harmonics = np.maximum.accumulate(harmonics - rank) + rank  # now they rise strictly

        largest_moves = self._largest_moves()
        columns = []
        for position, factor in enumerate(self.factors.values()):
            own = harmonics[position :: len(self.factors)]
            span = factor.high - factor.low
            wave = _sum_of_sines(own, len(time), largest_moves[position] / span, rng)
            columns.append((factor.low + factor.high) / 2 + span * wave)
        return np.column_stack(columns)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._region()
        for name in self.factors:
            if is_time_name(name) or name.strip().casefold() == PART:
                raise InputError(f'a factor cannot be named "{name}" in a time table', remedy="rename it")
        self._check_times()
        for name in self.rates:
            if name not in self.factors:
                raise InputError(
                    f'"{name}" is not a factor', place="rates", remedy=suggestion(name, self.factors)
                )
            if self.factors[name].choices:
                raise InputError(
                    f'"{name}" has levels, so it can only jump', place="rates", remedy="remove its rate"
                )
        for name, move in zip(self.factors, self._largest_moves(), strict=True):
            if not move:
                raise InputError(
                    f'at {self.rates[name]:g} a second, "{name}" moves by under its resolution in a row',
                    place="rates",
                    remedy="use a longer step or a finer resolution",
                )
        return self

    def _check_times(self) -> None:
        shortest, longest = self.hold
        if not self.step <= shortest <= longest:
            raise InputError(
                f"hold = [{shortest:g}, {longest:g}] falls, or begins below the step of {self.step:g} s",
                remedy="write [shortest, longest] in seconds",
            )
        if self.duration / self.step > MAX_ROWS:
            raise InputError(
                f"{self.duration:g} s in steps of {self.step:g} s are over {MAX_ROWS:,} rows",
                remedy="use a longer step",
            )
        if self.duration / self.parts < _MIN_HOLDS_IN_PART * longest:
            raise InputError(
                f"a part lasts {self.duration / self.parts:g} s, too little for holds of up to {longest:g} s",
                remedy="give the duration in seconds, or use fewer parts or shorter holds",
            )
        if "multisine" in self.signals and self._rows_in_part < 4 * _TONES * len(self.factors):
            raise InputError(
                f"a part has {self._rows_in_part} rows, too few for a multisine in every factor",
                remedy="use fewer parts or a shorter step",
            )


def _clock(rows: int, step: float) -> Floats:
    return np.asarray((step * np.arange(rows)).round(9))


def _sum_of_sines(harmonics: Floats, rows: int, largest_move: float, rng: np.random.Generator) -> Floats:
    """A wave within -0.5 to 0.5, which changes by at most `largest_move` from row to row.

    Of some sets of random phases, the one with the lowest peak is taken: it has the most power within the
    range. If it moves too fast, its faster tones are weakened, and only then the whole wave.
    """
    angles = 2 * np.pi * np.outer(np.arange(rows), harmonics) / rows
    phases = rng.uniform(0, 2 * np.pi, (_PHASE_TRIALS, len(harmonics)))
    for slope in _SPECTRAL_SLOPES:
        wave = min((np.sin(angles + own) @ harmonics**slope for own in phases), key=np.ptp)
        wave = (wave - wave.min()) / np.ptp(wave) - 0.5
        room = largest_move / abs(np.diff(wave)).max()
        if room >= 1:
            return np.asarray(wave)
    return np.asarray(room * wave)


def _levels(region: Region, count: int, rng: np.random.Generator) -> Floats:
    """Allowed points that fill the region, in random order.

    A signal spends its time between its levels. So levels near an end of a range are moved onto it, since
    idle and the actuators' stops would else be visited hardly at all.
    """
    try:
        points = low_discrepancy_sequence(region, count, "sobol", rng)
    except InputError:  # the region is thin, or has fewer points than that
        sample, _ = region.sample(max(count, _MIN_SAMPLE), rng)
        points = np.resize(sample, (count, len(region.factors)))
    shares = region.scaled(points)
    low, high = np.transpose([(factor.low, factor.high) for factor in region.factors.values()])
    on_edges = np.select([shares < _EDGE, shares > 1 - _EDGE], [low, high], points)
    is_allowed = region.contains(on_edges)
    return rng.permutation(np.where(is_allowed[:, None], on_edges, points))


def _are_reachable(region: Region, start: Floats, ends: Floats) -> Flags:
    """Which of the `ends` are allowed, together with the straight line to them?

    A factor with levels has no values between them. It switches on arrival.
    """
    are_allowed = region.contains(ends)
    if region.is_box:
        return are_allowed
    has_levels = [bool(factor.choices) for factor in region.factors.values()]
    moves = np.where(has_levels, 0, ends - start)
    shares = np.arange(1, _CHECKS_OF_A_MOVE) / _CHECKS_OF_A_MOVE
    on_the_way = start + shares[:, None, None] * moves
    are_clear = region.contains(on_the_way.reshape(-1, len(start))).reshape(len(shares), len(ends))
    return np.asarray(are_allowed & are_clear.all(axis=0))


def _require_connected(region: Region, start: Floats) -> None:
    """Raise if no chain of straight moves leads to some piece of the region, since a plan would omit it."""
    if region.is_box:
        return
    sample, _ = region.sample(_CONNECTION_SAMPLE, np.random.default_rng(0))
    unreached = sample
    to_visit = [start]
    while to_visit and len(unreached):
        is_reached = _are_reachable(region, to_visit.pop(), unreached)
        to_visit.extend(unreached[is_reached])
        unreached = unreached[~is_reached]
    if len(unreached) > _MAX_SHARE_CUT_OFF * len(sample):
        raise InputError(
            f"the constraints leave no way from {_in_words(region, start)} "
            f"to {_in_words(region, unreached[0])}",
            remedy="plan each piece of the region on its own, or remove the constraint that parts them",
        )


def _in_words(region: Region, point: Floats) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in zip(region.factors, point, strict=True))


def _followed(region: Region, start: Floats, wanted: Floats, largest_moves: Floats) -> Floats:
    """The rows that follow the `wanted` ones from an allowed point.

    Where a move would break a constraint, the most factors move that can. So the table slides along it.
    """
    count = len(start)
    sizes = sorted({size for size in (count - 1, count - 2, 1) if size >= 1}, reverse=True)
    subsets = np.array(
        [np.isin(np.arange(count), moving) for size in sizes for moving in combinations(range(count), size)]
    )
    rows = np.empty_like(wanted)
    point = start
    for number, target in enumerate(wanted):
        moved = np.clip(target, point - largest_moves, point + largest_moves)
        if not np.array_equal(moved, target):
            moved = region.nearest(moved[None])[0]
        if not np.array_equal(moved, point) and not _are_reachable(region, point, moved[None])[0]:
            trials = np.where(subsets, moved, point)
            trials = trials[(trials != point).any(axis=1) & _are_reachable(region, point, trials)]
            moved = trials[0] if len(trials) else point
        point = moved
        rows[number] = point
    return rows
