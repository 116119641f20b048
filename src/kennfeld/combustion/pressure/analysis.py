"""`analyze`: the figures of each cycle, all cycles at once."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.combustion.pressure import level
from kennfeld.combustion.pressure.heat_release import LAST_DEG, FirstLaw, burn_angle
from kennfeld.combustion.pressure.sampling import Sampling, as_cycles
from kennfeld.combustion.pressure.settings import Analysis
from kennfeld.combustion.pressure.wiebe_fit import fit_wiebe
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.parallel import team
from kennfeld.physics import Cylinder

_CHUNK = 512  # cycles whose arrays stay in the processor's cache
_FINE = 4  # points a degree, for the peak and the rise rate
_SHARES = {"soc": 0.01, "ca10": 0.1, "ca50": 0.5, "ca90": 0.9}
_EXPANSION_DEG, _NOTED_BAR = 35, 0.005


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
    """A table with one row a cycle, and the `curves` and `notes` that go with it."""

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
        counts = {
            "cycles": np.isfinite(self["peak_pressure"]).sum(),
            "fired": np.isfinite(self["ca50"]).sum(),
        }
        means = {
            channel: float(np.nanmean(column)) if np.isfinite(column).any() else math.nan
            for channel, column in self.items()
        }
        return (
            {Channel(n): float(c) for n, c in counts.items()}
            | means
            | {Channel("cov_imep", "%"): self.cov_imep}
        )


def analyze(angle_deg: ArrayLike, pressure_bar: ArrayLike, cylinder: Cylinder, **settings: Any) -> Cycles:
    """Work, peak pressure and burn angles of each cycle of a four-stroke engine.

    Args:
        angle_deg: Rising, with 0 at firing top dead centre; any step and start.
        pressure_bar: Shape (angles,) or (cycles, angles). A record of several cycles is cut up.
        cylinder: The geometry.
        settings: Those of `Analysis`.

    Returns:
        `imep_gross`, `imep_net`, `imep_pumping`, `peak_pressure`, `peak_angle`, `peak_rise`,
        `n_compression`, `n_expansion`, `peg_shift`, `heat_apparent`, `heat`, `soc` (1% burnt), `ca10`,
        `ca50`, `ca90` and `burn_duration` (10 to 90%). A cycle that did not fire has no burn angles.
    """
    options = Analysis(**settings)
    angle, pressure = as_cycles(angle_deg, pressure_bar)
    with team(None, len(pressure) // _CHUNK) as spread:
        with np.errstate(invalid="ignore"):
            whole = np.isfinite(pressure @ np.ones(len(angle)))
        if not whole.any():
            raise InputError("every cycle has missing samples; remove those angles, or fill them in")
        sound = pressure if whole.all() else pressure[whole]
        mean = np.ones(len(sound)) @ sound / len(sound)
        some = sound[:: 1 + len(sound) // _CHUNK]
        analyser = _Analyser(Sampling(angle - options.tdc_offset_deg), cylinder, options, mean, some)
        parts = list(
            spread(analyser.figures, [sound[at : at + _CHUNK] for at in range(0, len(sound), _CHUNK)])
        )
    found = {name: _spaced(np.concatenate([part[name] for part in parts]), whole) for name in parts[0]}
    apparent, burnt, sampling = found.pop("apparent"), found.pop("burnt"), analyser.sampling
    level.require_compression(
        analyser.law, apparent, found["peak_pressure [bar]"], ~np.isnan(found["ca50 [deg]"])
    )
    cycles = Cycles(found | (_wiebe_columns(analyser.law.angle, burnt) if options.wiebe else {}))
    ordered = sampling.angle[sampling.order]
    pegged = mean[sampling.order] + np.nanmean(cycles["peg_shift"])
    volume = 1e6 * cylinder.volume(np.radians(ordered))
    cycles.curves = Curves(ordered, volume, pegged, analyser.law.angle, apparent, burnt)
    cycles.notes = _notes(cycles, whole, options, float(sampling.angle[0]))
    return cycles


class _Analyser:
    def __init__(
        self, sampling: Sampling, cylinder: Cylinder, settings: Analysis, mean: Floats, some: Floats
    ) -> None:
        """Checks the `mean` cycle, and learns from `some` cycles how to peg."""
        start, stop = math.ceil(settings.closed_deg[0]), math.floor(settings.closed_deg[1])
        if not sampling.covers(start, stop, 1.0):
            raise InputError(
                f"the trace is less than the closed part of a cycle, {start} to {stop} deg after firing top "
                "dead centre, in steps of at most 10 deg; record more, or set tdc_offset_deg or closed_deg"
            )
        level.require_phase(sampling, mean, settings.tdc_offset_deg)
        level.require_unclipped(sampling, some)
        if not isinstance(settings.peg, str) and not sampling.covers(-180, -175):
            raise InputError('pegging to a pressure needs the angle -180, which is missing; use "polytropic"')
        self.sampling, self.law = sampling, FirstLaw(cylinder, np.arange(start, stop + 1.0), settings)
        bottom = sampling.shares(-190, -170)
        loops = [sampling.mean_pressure(cylinder, *ends) for ends in ((-180, 180), (-360, 360))]
        self._sums = np.stack([*loops, bottom / (bottom.sum() or np.nan)])
        self._closed = sampling.resampler(self.law.angle, settings.cutoff_order)
        self._ripple = sampling.ripple(stop - LAST_DEG, stop)
        self._top_angle = np.arange(-45 * _FINE, 60 * _FINE + 1) / _FINE
        self._top = sampling.resampler(self._top_angle, settings.cutoff_order)
        level.require_bar(self.law, sampling, mean, self._on_grid(mean[None])[:, 0])
        self._pegging = level.Pegging.of(self.law, self._on_grid(some), some @ self._sums[2])

    def _on_grid(self, raw: Floats) -> Array:
        return self._closed[1] @ raw[:, self._closed[0]].astype(np.float32).T

    def figures(self, raw: Floats) -> dict[str, Array]:
        """By header. `apparent` and `burnt` are curves."""
        law, (gross, net, bottom) = self.law, [raw @ weights for weights in self._sums]
        closed = self._on_grid(raw)
        top = raw[:, self._top[0]].astype(np.float32) @ self._top[1].T
        shift = self._pegging.shifts(closed, bottom)
        closed += shift.astype(np.float32)
        start = level.polytrope(law, closed)[0]
        # A dead sensor, or a cycle far off its level, has no temperature to speak of.
        usable = (start > 0.02) & (closed[:20].mean(axis=0) > 0.3 * start * law.squeeze[:20].mean())
        if law.settings.peg == "none" and not usable.any():
            raise InputError('the pressure in compression is not absolute; remove peg = "none"')
        closed = np.where(usable, np.maximum(closed, (0.3 * start).astype(np.float32)), law.squeeze)
        fired = usable & level.has_fired(law, closed)
        with np.errstate(over="ignore"):
            release = law.release(
                1e5 * closed, np.mean((1e5 * raw[:, self._ripple[0]] @ self._ripple[1]) ** 2, axis=1)
            )
        angles = {name: burn_angle(law.angle, release.burnt, share) for name, share in _SHARES.items()}
        late = law.angle >= law.angle[-1] - _EXPANSION_DEG
        of_pressure = {
            "imep_gross [bar]": gross,
            "imep_net [bar]": net,
            "imep_pumping [bar]": net - gross,
            "peak_pressure [bar]": top.max(axis=1) + shift,
            "peak_angle [deg]": self._top_angle[top.argmax(axis=1)],
            "peak_rise [bar/deg]": np.diff(top).max(axis=1) * _FINE,
            "n_compression": level.compression_index(law, closed),
            "n_expansion": level.polytropic_index(law, closed, late),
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


def _spaced(values: Array, whole: Flags) -> Array:
    """With NaN in the places of the cycles that were left out."""
    if whole.all():
        return values
    spaced = np.full((len(whole), *values.shape[1:]), np.nan)
    spaced[whole] = values
    return spaced


def _wiebe_columns(angle: Floats, burnt: Array) -> dict[str, Floats]:
    stage = ("start{} [deg]", "duration{} [deg]", "exponent{}")
    headers = [f"wiebe_{name.format('')}" for name in (*stage, "rmse")]
    headers += [f"wiebe2_{name.format(number)}" for number in ("_1", "_2") for name in stage]
    table = np.full((len(burnt), len(headers) + 2), np.nan)
    for at in np.flatnonzero(np.isfinite(burnt[:, 0])):
        one, two = (fit_wiebe(angle, burnt[at], stages) for stages in (1, 2))
        first, second = two.stages
        table[at] = [*one.stages[0][:3], one.rmse, *first[:3], *second[:3], two.shares[0], two.rmse]
    return dict(zip([*headers, "wiebe2_share_1", "wiebe2_rmse"], table.T, strict=True))


def _notes(cycles: Cycles, whole: Flags, options: Analysis, first_angle: float) -> tuple[str, ...]:
    dead = whole & np.isnan(cycles["n_compression"])
    by_cycle = {
        "Samples are missing, so there are no figures for": ~whole,
        "The pressure shows no compression, so check the sensor, in": dead,
        "No combustion was found, so there are no burn angles, in": whole & ~dead & np.isnan(cycles["ca50"]),
        "The level of the pressure was implausible, and was pegged polytropically, in": (
            (abs(cycles["peg_shift"]) > _NOTED_BAR) & (options.peg == "auto")
        ),
    }
    notes = [
        f"{text} {'every cycle' if marked.all() else 'cycle ' + listing(cycles.rows[marked])}."
        for text, marked in by_cycle.items()
        if marked.any()
    ]
    if np.isnan(cycles["imep_net"]).all():
        lacking = "net or pumping " if np.isfinite(cycles["imep_gross"]).any() else ""
        notes.append(f"The trace is less than a whole cycle, so there is no {lacking}IMEP.")
    if len(cycles) > 1 and options.closed_deg[0] + 5 < first_angle < options.closed_deg[1]:
        notes.append(
            f"Each record starts at {first_angle:g} deg, with the valves shut, so it joins the end of one "
            "firing to the start of the next. The means hold, but the scatter between cycles does not."
        )
    return tuple(notes)
