"""Plots of cylinder pressure and heat release."""

import numpy as np

from kennfeld.combustion import Cycles, WiebeFit, fit_wiebe
from kennfeld.core.arrays import Flags
from kennfeld.report.figure import BLUE, GREEN, GREY, ORANGE, Figure, subsample

MAX_SAMPLES = 1500
_ANGLE = "Crank angle [deg after TDC]"
_WIEBE_COLOURS = {"Single": ORANGE, "Double": GREEN}

# Without listed ticks, Plotly labels 20 and 50 as "2" and "5".
_LOGARITHMIC_AXIS = {
    "type": "log",
    "tickvals": [digit * 10.0**power for power in range(-2, 6) for digit in (1, 2, 5)],
}


def pressure_figure(cycles: Cycles) -> Figure:
    """The mean cycle: pressure by angle, p-V, log p-V, heat release, and the burn with its Wiebe fits."""
    curves = cycles.curves
    shown = slice(None, None, 1 + len(curves.angle_deg) // MAX_SAMPLES)
    pressure = curves.pressure_bar[shown]
    angle = curves.closed_deg
    figure = Figure(height=680, rows=2, columns=3, gaps=(0.08, 0.14))
    figure.panel(0, 0, _ANGLE, "Pressure [bar]").line(curves.angle_deg[shown], pressure)
    for column, is_logarithmic in ((1, False), (2, True)):
        panel = figure.panel(0, column, "Volume [cm³]", "Pressure [bar]")
        panel.line(curves.volume_cm3[shown], pressure)
        if is_logarithmic:
            panel.axis("x").update(_LOGARITHMIC_AXIS)
            panel.axis("y").update(_LOGARITHMIC_AXIS)

    usable = np.isfinite(curves.apparent_heat[:, 0])
    if usable.any():
        rate = np.gradient(curves.apparent_heat[usable].mean(axis=0))
        figure.panel(1, 0, _ANGLE, "Apparent heat release [J/deg]").line(angle, rate)

    fired = _fired(cycles)
    if fired.any():
        panel = figure.panel(1, 1, _ANGLE, "Mass fraction burnt")
        panel.line(angle, curves.burnt[fired].mean(axis=0), name="Mass fraction burnt")
        for name, fit in wiebe_fits(cycles).items():
            panel.line(angle, fit.fraction(angle), _WIEBE_COLOURS[name], "dash", name=f"{name} Wiebe")
        figure.legend()

    if len(cycles) > 1:
        name = "imep_net" if np.isfinite(cycles["imep_net"]).any() else "peak_pressure"
        rows = subsample(len(cycles))
        colours = np.where(fired[rows], BLUE, GREY).tolist()
        panel = figure.panel(1, 2, "Cycle", cycles.channel(name).header)
        panel.points(cycles.rows[rows], cycles[name][rows], marker={"color": colours})
    return figure


def wiebe_fits(cycles: Cycles) -> dict[str, WiebeFit]:
    """The "Single" and the "Double" Wiebe function of the mean fired cycle; empty if none fired."""
    fired = _fired(cycles)
    if not fired.any():
        return {}
    angle = cycles.curves.closed_deg
    burnt = cycles.curves.burnt[fired].mean(axis=0)
    return {"Single": fit_wiebe(angle, burnt, stages=1), "Double": fit_wiebe(angle, burnt, stages=2)}


def _fired(cycles: Cycles) -> Flags:
    return np.asarray(np.isfinite(cycles.curves.burnt[:, 0]))
