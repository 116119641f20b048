"""`analyze`: the figures of each cycle, all cycles at once."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.combustion.pressure import checks, pegging
from kennfeld.combustion.pressure.crank_angles import CrankAngles, as_cycles
from kennfeld.combustion.pressure.heat_release import FIRST_DEG, LAST_DEG, FirstLaw, burn_angle
from kennfeld.combustion.pressure.settings import Analysis
from kennfeld.combustion.pressure.wiebe_fit import fit_wiebe
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.parallel import team
from kennfeld.physics import Cylinder

CHUNK_CYCLES = 512  # whose arrays stay in the processor's cache
POINTS_PER_DEG = 4  # for the peak and the rise rate
EXPANSION_DEG = 35  # the end of the closed part, over which the index of expansion is fitted
MIN_NOTED_SHIFT_BAR = 0.005
MIN_START_BAR = 0.02  # at the bottom dead centre before compression; less is a dead sensor
MIN_LEVEL_SHARE = 0.3  # of the pressure that the cycle's own polytrope gives
_SHARES = {"soc": 0.01, "ca10": 0.1, "ca50": 0.5, "ca90": 0.9}
_DEFAULTS = Analysis()


@dataclass(frozen=True, eq=False)
class Curves:
    """Histories behind the figures.

    Attributes:
        angle_deg: The recorded angles, corrected and sorted, with `volume_cm3` at each.
        pressure_bar: The mean cycle there: pegged, not filtered.
        closed_deg: Whole degrees over the closed part.
        apparent_heat: Cumulative, in J, without wall heat; shape (cycles, closed angles).
        burnt: The share burnt, in that shape; NaN for a cycle that did not fire.
    """

    angle_deg: Floats
    volume_cm3: Floats
    pressure_bar: Floats
    closed_deg: Floats
    apparent_heat: Array
    burnt: Array


class Cycles(Dataset):
    """A table with one row a cycle, and the `curves` and `notes` that go with it.

    See `analyze` for its columns and an example.
    """

    curves: Curves
    notes: tuple[str, ...]

    @property
    def cov_imep(self) -> float:
        """The standard deviation of net IMEP (gross, if there is no net) in % of its mean; NaN if motored."""
        imep = self["imep_net" if np.isfinite(self["imep_net"]).any() else "imep_gross"]
        imep = imep[np.isfinite(imep)]
        if len(imep) < 2 or imep.mean() <= 0 or np.isnan(self["ca50"]).all():
            return math.nan
        return float(100 * imep.std(ddof=1) / imep.mean())

    def summary(self) -> dict[Channel, float]:
        """Each figure's mean over the cycles that have it, the counts of cycles, and `cov_imep`."""
        summary = {
            Channel("cycles"): float(np.isfinite(self["peak_pressure"]).sum()),
            Channel("fired"): float(np.isfinite(self["ca50"]).sum()),
        }
        for channel, column in self.items():
            summary[channel] = float(np.nanmean(column)) if np.isfinite(column).any() else math.nan
        summary[Channel("cov_imep", "%")] = self.cov_imep
        return summary


def analyze(
    angle_deg: ArrayLike,
    pressure_bar: ArrayLike,
    cylinder: Cylinder,
    *,
    speed_rpm: float | None = None,
    closed_deg: tuple[float, float] = _DEFAULTS.closed_deg,
    tdc_offset_deg: float = _DEFAULTS.tdc_offset_deg,
    peg: Literal["auto", "polytropic", "none"] | float = _DEFAULTS.peg,
    peg_index: float | None = None,
    cutoff_order: float = _DEFAULTS.cutoff_order,
    premixed: bool | None = None,
    charge_temp_k: float | None = None,
    wall_heat: bool = _DEFAULTS.wall_heat,
    wiebe: bool = _DEFAULTS.wiebe,
) -> Cycles:
    """Work, peak pressure and burn angles of each cycle of a four-stroke engine.

    Args:
        angle_deg: Rising, with 0 at firing top dead centre; any step and start.
        pressure_bar: Shape (angles,) or (cycles, angles). A record of several cycles is cut up.
        cylinder: The geometry.
        speed_rpm: Improves the estimate of wall heat. Default: a guess from the trace.
        closed_deg: An interval in which all valves are shut. Heat release is worked out over it.
        tdc_offset_deg: The recorded angle at which the piston is at the top; see `find_tdc`.
        peg: The absolute pressure in bar at the bottom dead centre before compression, or "polytropic",
            or "none". "auto" pegs polytropically those cycles whose compression is implausible as it is.
        peg_index: The polytropic index for pegging. Default: 1.32 if premixed, else 1.35.
        cutoff_order: Of the zero-phase low-pass filter, in cycles a revolution. 0 turns it off.
        premixed: Whether the fuel is in the charge during compression. Default: below a ratio of 13.
        charge_temp_k: At that bottom dead centre, with the residual gas. Default: 410 if premixed, else 360.
        wall_heat: Add the heat lost to the walls. If false, the burn angles are of the apparent release.
        wiebe: Also fit a single and a double Wiebe function to each cycle.

    Returns:
        A row for each cycle, with `imep_gross`, `imep_net`, `imep_pumping`, `peak_pressure` and
        `peg_shift` in bar; `peak_rise` in bar/deg; `n_compression` and `n_expansion`; `heat_apparent` and
        `heat` in J; and `peak_angle`, `soc` (1% burnt), `ca10`, `ca50`, `ca90` and `burn_duration` (10 to
        90%) in degrees. A cycle that did not fire has no burn angles.

    Example:
        >>> cylinder = Cylinder(bore_mm=86, stroke_mm=86, rod_mm=143, compression_ratio=10)
        >>> angle = np.arange(-180.0, 181)
        >>> motored = (cylinder.volume(np.pi) / cylinder.volume(np.radians(angle))) ** 1.32
        >>> analyze(angle, motored, cylinder)["n_compression"].round(2)
        array([1.32])
    """
    settings = Analysis(
        speed_rpm=speed_rpm,
        closed_deg=closed_deg,
        tdc_offset_deg=tdc_offset_deg,
        peg=peg,
        peg_index=peg_index,
        cutoff_order=cutoff_order,
        premixed=premixed,
        charge_temp_k=charge_temp_k,
        wall_heat=wall_heat,
        wiebe=wiebe,
    )
    return analyze_with(angle_deg, pressure_bar, cylinder, settings)


def analyze_with(
    angle_deg: ArrayLike, pressure_bar: ArrayLike, cylinder: Cylinder, settings: Analysis
) -> Cycles:
    """`analyze`, with its settings as one object."""
    angle, pressure = as_cycles(angle_deg, pressure_bar)
    angles = CrankAngles(angle - settings.tdc_offset_deg)
    with team(None, len(pressure) // CHUNK_CYCLES) as map_in_threads:
        # Products with ones are sums, and several times faster.
        with np.errstate(invalid="ignore"):
            whole = np.isfinite(pressure @ np.ones(len(angle)))
        if not whole.any():
            raise InputError("every cycle has missing samples", remedy="remove those angles, or fill them in")
        complete = pressure if whole.all() else pressure[whole]
        mean = np.ones(len(complete)) @ complete / len(complete)
        sample = complete[:: 1 + len(complete) // CHUNK_CYCLES]
        _check_record(angles, settings, mean, sample)
        analyser = _Analyser(angles, cylinder, settings, mean, sample)
        chunks = np.split(complete, range(CHUNK_CYCLES, len(complete), CHUNK_CYCLES))
        parts = list(map_in_threads(analyser.figures, chunks))

    law = analyser.law
    columns = {name: _with_gaps(np.concatenate([part[name] for part in parts]), whole) for name in parts[0]}
    apparent = columns.pop("apparent")
    burnt = columns.pop("burnt")
    fired = ~np.isnan(columns["ca50 [deg]"])
    checks.require_compression(law, apparent, columns["peak_pressure [bar]"], fired)
    if settings.wiebe:
        columns |= _wiebe_columns(law.angle, burnt)
    cycles = Cycles(columns)
    ordered = angles.angle[angles.order]
    cycles.curves = Curves(
        angle_deg=ordered,
        volume_cm3=1e6 * cylinder.volume(np.radians(ordered)),
        pressure_bar=mean[angles.order] + np.nanmean(cycles["peg_shift"]),
        closed_deg=law.angle,
        apparent_heat=apparent,
        burnt=burnt,
    )
    cycles.notes = _notes(cycles, whole, settings, float(angles.angle[0]))
    return cycles


def _closed_part(settings: Analysis) -> tuple[int, int]:
    """The first and the last whole degree with all valves shut."""
    return math.ceil(settings.closed_deg[0]), math.floor(settings.closed_deg[1])


def _check_record(angles: CrankAngles, settings: Analysis, mean: Floats, sample: Floats) -> None:
    start, stop = _closed_part(settings)
    if not angles.covers(start, stop, 1.0):
        raise InputError(
            f"the trace is less than the closed part of a cycle, {start} to {stop} deg after firing top "
            "dead centre, in steps of at most 10 deg",
            remedy="record more, or set tdc_offset_deg or closed_deg",
        )
    checks.require_phase(angles, mean, settings.tdc_offset_deg)
    checks.require_unclipped(angles, sample)
    if not isinstance(settings.peg, str) and not angles.covers(-180, -175):
        raise InputError(
            "pegging to a pressure needs the angle -180, which is missing", remedy='use "polytropic"'
        )


class _Analyser:
    """The matrices and the pegging that all cycles of a record share."""

    def __init__(
        self, angles: CrankAngles, cylinder: Cylinder, settings: Analysis, mean: Floats, sample: Floats
    ) -> None:
        """Checks the unit of the `mean` cycle, and learns from a `sample` of the cycles how to peg."""
        start, stop = _closed_part(settings)
        self.law = FirstLaw(cylinder, np.arange(start, stop + 1.0), settings)
        near_bottom = angles.shares(-190, -170)
        self._gross_weights = angles.mean_pressure(cylinder, -180, 180)
        self._net_weights = angles.mean_pressure(cylinder, -360, 360)
        self._bottom_weights = near_bottom / (near_bottom.sum() or np.nan)
        self._closed_samples, self._to_closed = angles.resampler(self.law.angle, settings.cutoff_order)
        self._ripple_samples, self._to_ripple = angles.ripple(stop - LAST_DEG, stop)
        self._top_angle = np.arange(-45 * POINTS_PER_DEG, 60 * POINTS_PER_DEG + 1) / POINTS_PER_DEG
        self._top_samples, self._to_top = angles.resampler(self._top_angle, settings.cutoff_order)
        checks.require_bar(self.law, angles, mean, self._on_grid(mean[None])[:, 0])
        self._pegging = pegging.Pegging.of(self.law, self._on_grid(sample), sample @ self._bottom_weights)

    def _on_grid(self, raw: Floats) -> Array:
        """The filtered pressure over the closed part, shape (angles, cycles)."""
        return self._to_closed @ raw[:, self._closed_samples].astype(np.float32).T

    def figures(self, raw: Floats) -> dict[str, Array]:
        """The results of these cycles, by header. `apparent` and `burnt` are curves."""
        law = self.law
        gross = raw @ self._gross_weights
        net = raw @ self._net_weights
        top = raw[:, self._top_samples].astype(np.float32) @ self._to_top.T
        closed = self._on_grid(raw)
        shift = self._pegging.shifts(closed, raw @ self._bottom_weights)
        closed += shift.astype(np.float32)

        # A dead sensor, or a cycle far off its level, gives no temperature. A plain polytrope stands in
        # for it during the arithmetic, and its results are discarded.
        start, _, _ = pegging.polytrope(law, closed)
        floor = MIN_LEVEL_SHARE * start
        is_on_level = closed[:FIRST_DEG].mean(axis=0) > floor * law.polytrope[:FIRST_DEG].mean()
        usable = (start > MIN_START_BAR) & is_on_level
        if law.settings.peg == "none" and not usable.any():
            raise InputError("the pressure in compression is not absolute", remedy='remove peg = "none"')
        closed = np.where(usable, np.maximum(closed, floor.astype(np.float32)), law.polytrope)
        fired = usable & pegging.has_fired(law, closed)
        with np.errstate(over="ignore"):
            ripple = 1e5 * raw[:, self._ripple_samples] @ self._to_ripple
            release = law.release(1e5 * closed, np.mean(ripple**2, axis=1))
        angles = {name: burn_angle(law.angle, release.burnt, share) for name, share in _SHARES.items()}
        late = law.angle >= law.angle[-1] - EXPANSION_DEG
        of_pressure = {
            "imep_gross [bar]": gross,
            "imep_net [bar]": net,
            "imep_pumping [bar]": net - gross,
            "peak_pressure [bar]": top.max(axis=1) + shift,
            "peak_angle [deg]": self._top_angle[top.argmax(axis=1)],
            "peak_rise [bar/deg]": np.diff(top).max(axis=1) * POINTS_PER_DEG,
            "n_compression": pegging.compression_index(law, closed),
            "n_expansion": pegging.polytropic_index(law, closed, late),
            "peg_shift [bar]": shift,
        }
        of_burn = {
            "heat_apparent [J]": np.max(release.apparent - np.minimum.accumulate(release.apparent), axis=0),
            "heat [J]": release.heat,
            **{f"{name} [deg]": angle for name, angle in angles.items()},
            "burn_duration [deg]": angles["ca90"] - angles["ca10"],
        }
        return {
            **{header: np.where(usable, column, np.nan) for header, column in of_pressure.items()},
            **{header: np.where(fired, column, np.nan) for header, column in of_burn.items()},
            "apparent": np.where(usable, release.apparent, np.nan).T,
            "burnt": np.where(fired, release.burnt, np.nan).T,
        }


def _with_gaps(values: Array, whole: Flags) -> Array:
    """With NaN in the places of the cycles that were left out."""
    if whole.all():
        return values
    spaced = np.full((len(whole), *values.shape[1:]), np.nan)
    spaced[whole] = values
    return spaced


def _wiebe_columns(angle: Floats, burnt: Array) -> dict[str, Floats]:
    """The single and the double Wiebe function of each fired cycle."""
    headers = [
        *("wiebe_start [deg]", "wiebe_duration [deg]", "wiebe_exponent", "wiebe_rmse"),
        *("wiebe2_start_1 [deg]", "wiebe2_duration_1 [deg]", "wiebe2_exponent_1"),
        *("wiebe2_start_2 [deg]", "wiebe2_duration_2 [deg]", "wiebe2_exponent_2"),
        *("wiebe2_share_1", "wiebe2_rmse"),
    ]
    table = np.full((len(burnt), len(headers)), np.nan)
    for at in np.flatnonzero(np.isfinite(burnt[:, 0])):
        single = fit_wiebe(angle, burnt[at], stages=1)
        double = fit_wiebe(angle, burnt[at], stages=2)
        first, second = double.stages
        table[at] = [
            *single.stages[0][:3],
            single.rmse,
            *first[:3],
            *second[:3],
            double.shares[0],
            double.rmse,
        ]
    return dict(zip(headers, table.T, strict=True))


def _notes(cycles: Cycles, whole: Flags, settings: Analysis, first_angle: float) -> tuple[str, ...]:
    dead = whole & np.isnan(cycles["n_compression"])
    by_cycle = {
        "Samples are missing, so there are no figures for": ~whole,
        "The pressure shows no compression, so check the sensor, in": dead,
        "No combustion was found, so there are no burn angles, in": whole & ~dead & np.isnan(cycles["ca50"]),
        "The level of the pressure was implausible, and was pegged polytropically, in": (
            (abs(cycles["peg_shift"]) > MIN_NOTED_SHIFT_BAR) & (settings.peg == "auto")
        ),
    }
    notes = []
    for text, marked in by_cycle.items():
        if marked.all():
            notes.append(f"{text} every cycle.")
        elif marked.any():
            notes.append(f"{text} cycle {listing(cycles.rows[marked])}.")
    if np.isnan(cycles["imep_net"]).all():
        lacking = "net or pumping " if np.isfinite(cycles["imep_gross"]).any() else ""
        notes.append(f"The trace is less than a whole cycle, so there is no {lacking}IMEP.")
    if len(cycles) > 1 and settings.closed_deg[0] + 5 < first_angle < settings.closed_deg[1]:
        notes.append(
            f"Each record starts at {first_angle:g} deg, with the valves shut, so it joins the end of one "
            "firing to the start of the next. The means hold, but the scatter between cycles does not."
        )
    return tuple(notes)
