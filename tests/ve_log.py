"""A simulated drive with a wrong VE table. Running this file writes the files of the demo `ve-table`."""

from pathlib import Path

import numpy as np
from scipy.interpolate import RegularGridInterpolator
from scipy.signal import lfilter

import kennfeld as kf

SPEEDS = np.array([800, 1200, 1600, 2000, 2500, 3000, 3500, 4000, 5000, 6000.0])
PRESSURES = np.array([20, 30, 40, 50, 60, 70, 80, 90, 100.0])
_SPEED, _PRESSURE = np.meshgrid(SPEEDS, PRESSURES)

# The base has the ripple of intake resonances, which a correction must not smooth away.
BASE = np.round(50 + 0.3 * _PRESSURE + 12 * np.sin(_SPEED / 2500) + 2.5 * np.sin(_SPEED / 170), 1)
_BUMP = np.exp(-(((_SPEED - 2600) / 900) ** 2) - ((_PRESSURE - 65) / 25) ** 2)
TRUE = BASE * (0.96 + 0.13 * _BUMP + 0.01 * _PRESSURE / 100)
TARGET = np.where(_PRESSURE >= 80, 0.9, 1.0)

STEP_S = 0.1


def _lagged(values, time_constant):
    pole = np.exp(-STEP_S / time_constant)
    return values[0] + lfilter([1 - pole], [1, -pole], values - values[0])


def drive(seed, rows=4800):
    """A log with a delay of 0.3 s, a slow sensor, a wall film, 1% noise and 2% lean spikes."""
    random = np.random.default_rng(seed)
    wanted = random.uniform([900, 25], [4000, 88], (rows // 40 + 1, 2)).repeat(40, axis=0)[:rows]
    speed = _lagged(wanted[:, 0], 1.5)
    pressure = _lagged(wanted[:, 1], 0.4)

    def table(values):
        return RegularGridInterpolator((PRESSURES, SPEEDS), values)((pressure, speed))

    wall_film = 1 + 0.001 * _lagged(np.diff(pressure, prepend=pressure[0]) / STEP_S, 0.2)
    burnt = table(TARGET) * table(TRUE) / table(BASE) * wall_film
    sensed = _lagged(np.r_[np.full(3, burnt[0]), burnt[:-3]], 0.12) * random.normal(1, 0.01, rows)
    sensed += (random.random(rows) < 0.02) * random.uniform(0.1, 0.5, rows)
    return kf.Dataset(
        {
            "time [s]": np.round(STEP_S * np.arange(rows), 1),
            "rpm [rpm]": np.round(speed + random.normal(0, 5, rows)),
            "map [kPa]": np.round(pressure + random.normal(0, 0.2, rows), 1),
            "lambda [-]": np.round(sensed, 3),
        }
    )


def write_files(folder, seed=0):
    axes = (kf.Channel("rpm", "rpm"), kf.Channel("map", "kPa"))
    maps = [
        kf.Map("VE", SPEEDS, PRESSURES, BASE, kf.Channel("Volumetric efficiency", "%"), axes),
        kf.Map("LAMBDA_TARGET", SPEEDS, PRESSURES, TARGET, kf.Channel("Lambda target", "-"), axes),
    ]
    kf.formats.write_maps(folder / "ve.dcm", maps, title="A simulated engine")
    kf.formats.write_table(folder / "log.csv", drive(seed))


if __name__ == "__main__":
    write_files(Path(kf.__file__).parent / "study" / "demos" / "ve-table")
