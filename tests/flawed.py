"""Simulated tests with the flaws of real benches, on engines whose truth is known.

Every input runs from 0 to 1. The first two are the axes of the maps, and the others are optimised.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from kennfeld.calibrate import Calibrate, optimise_maps
from kennfeld.models import Auto

BREAKPOINTS = [0.1, 0.3, 0.5, 0.7, 0.9]


def scattered(inputs, rows, random):
    return qmc.LatinHypercube(inputs, rng=random).random(rows)


def never(x):
    return np.zeros(x.shape[:-1], dtype=bool)


@dataclass(frozen=True)
class Bench:
    """The efficiency is to be maximised, with `limited` at most 1. Functions take (..., inputs) arrays."""

    inputs: list[str]
    efficiency: Callable
    limited: Callable
    measure: Callable
    aborts: Callable = never

    def data(self, seed):
        random = np.random.default_rng(seed)
        x, errors, *shown = self.measure(self, random)
        lost = np.where(self.aborts(x), np.nan, 0)
        columns = dict(zip(self.inputs, (shown[0] if shown else x).T, strict=True))
        columns["efficiency"] = self.efficiency(x) + random.normal(0, 0.15, len(x)) + lost
        columns["limited"] = self.limited(x) + errors + lost
        return columns

    def calibrate(self, seed):
        model = Auto().fit(self.data(seed), inputs=self.inputs, outputs=["efficiency", "limited"])
        settings = Calibrate(
            maximize="efficiency",
            limits=["limited <= 1"],
            axes=dict.fromkeys(self.inputs[:2], BREAKPOINTS),
            maps={name: {} for name in self.inputs[2:]},
        )
        return optimise_maps(model, settings)

    def cells(self, calibration):
        """The inputs at each cell, shape (cells, inputs)."""
        tables = [calibration[name].values for name in self.inputs[2:]]
        return np.column_stack([part.ravel() for part in (*np.meshgrid(BREAKPOINTS, BREAKPOINTS), *tables)])

    def best_efficiency(self):
        """The mean over the cells of the best that the true limits allow, by dense sampling."""
        settings = qmc.Sobol(len(self.inputs) - 2, rng=0).random(2**15)
        best = []
        for speed in BREAKPOINTS:
            for load in BREAKPOINTS:
                x = np.column_stack([np.tile([speed, load], (len(settings), 1)), settings])
                best.append(self.efficiency(x)[(self.limited(x) <= 1) & ~self.aborts(x)].max())
        return np.mean(best)


def _diesel_efficiency(x):
    speed, load, egr, rail, timing = np.moveaxis(x, -1, 0)
    losses = (
        0.10 * (egr - 0.85) ** 2
        + 0.06 * (rail - 0.3 - 0.3 * load) ** 2
        + 0.1 * (timing - 0.3 - 0.4 * speed) ** 2
    )
    return (30 + 10 * np.sqrt(load) - 4 * speed**2) * (1 - losses)


def _smoke(x):
    speed, load, egr, rail, timing = np.moveaxis(x, -1, 0)
    lack_of_air = egr - (0.95 - 0.5 * load**2 + 0.15 * rail + 0.1 * np.cos(4 * speed) - 0.05 * timing)
    return 0.2 + 0.1 * load + 0.25 * np.logaddexp(0, 25 * lack_of_air)


def _runs_with_noise(bench, random):
    return scattered(len(bench.inputs), 240, random), random.normal(0, 0.03, 240)


def _lean_efficiency(x):
    speed, load, cam, dilution = np.moveaxis(x, -1, 0)
    losses = 0.08 * (dilution - 0.9) ** 2 + 0.08 * (cam - 0.7 + 0.4 * speed) ** 2
    return (28 + 9 * load + 2 * np.sin(3 * speed)) * (1 - losses)


def _roughness(x):
    speed, load, cam, dilution = np.moveaxis(x, -1, 0)
    return 0.25 + 0.75 * np.exp(
        4 * (dilution - 0.5 - 0.3 * np.sqrt(load) + 0.2 * (speed - 0.4) ** 2 + 0.1 * cam)
    )


def _sweeps_cut_short(bench, random):
    """Each sweep has its own offset and stops beyond the limit. The load is measured, and scatters."""
    points = scattered(3, 40, random).repeat(9, axis=0)
    x = np.column_stack([points, np.tile(np.linspace(0, 1, 9), 40)])
    errors = random.normal(0, 0.05, 40).repeat(9) + random.normal(0, 0.02, len(x))
    shown = x + random.normal(0, 0.004, x.shape) * [0, 1, 0, 0]
    kept = bench.limited(x) < 1.6
    return x[kept], errors[kept], shown[kept]


def _turbo_efficiency(x):
    speed, load, richness, boost, intake, exhaust = np.moveaxis(x, -1, 0)
    cams = (intake - 0.2 - 0.5 * speed) ** 2 + (exhaust - 0.6 + 0.3 * load) ** 2
    return (33 + 5 * load * (1.4 - load) - 3 * speed) * (
        1 - 0.09 * richness - 0.05 * (boost - load) ** 2 - 0.05 * cams
    )


def _exhaust_heat(x):
    speed, load, richness, boost, _, exhaust = np.moveaxis(x, -1, 0)
    return (
        0.6
        + 0.35 * np.tanh(2 * speed)
        + 0.3 * load**2
        - 0.4 * richness
        + 0.1 * boost * speed
        + 0.05 * exhaust
    )


def _resonance_and_typing_errors(bench, random):
    """No run lies in a resonance among the operating points, and 2% of the readings are gross errors."""
    x = scattered(6, 280, random)
    x = x[np.hypot(x[:, 0] - 0.5, x[:, 1] - 0.65) > 0.2]
    gross = (random.random(len(x)) < 0.02) * random.choice([-0.6, 0.6], len(x))
    return x, random.normal(0, 0.01 + 0.02 * x[:, 1]) + gross


def _surges(x):
    speed, load, _, boost, intake = np.moveaxis(x, -1, 0)[:5]
    return boost > 0.45 + 0.9 * speed**1.5 + 0.1 * intake - 0.1 * load


_TURBO = ["speed", "load", "richness", "boost", "intake", "exhaust"]
BENCHES = {
    "smoke": Bench(
        inputs=["speed", "load", "egr", "rail", "timing"],
        efficiency=_diesel_efficiency,
        limited=_smoke,
        measure=_runs_with_noise,
        aborts=lambda x: _smoke(x) > 1.8,
    ),
    "lean sweeps": Bench(
        ["speed", "load", "cam", "dilution"], _lean_efficiency, _roughness, _sweeps_cut_short
    ),
    "resonance": Bench(_TURBO, _turbo_efficiency, _exhaust_heat, _resonance_and_typing_errors),
    "surge": Bench(_TURBO, _turbo_efficiency, _exhaust_heat, _runs_with_noise, _surges),
}
