"""An engine made of formulas, so that its best maps are known exactly."""

import numpy as np
from scipy.stats import qmc

INPUTS, OUTPUTS = ["speed", "load", "spark", "cam"], ["fuel", "knock"]
AXES = {"speed": [1500, 2250, 3000, 3750, 4500], "load": [0.3, 0.45, 0.6, 0.75, 0.9]}


def best_timing(speed, load):
    return 16 + speed / 250 - 8 * load


def knock_onset(speed, load):
    return 40 + speed / 500 - 32 * load


def best_cam(speed, load):
    return 10 + speed / 400 + 8 * load


def fuel(speed, load, spark, cam):
    waste = 6e-4 * (spark - best_timing(speed, load)) ** 2 + 2e-4 * (cam - best_cam(speed, load)) ** 2
    return (230 + 25 / load + 12 * np.sin(speed / 1500)) * (1 + waste)


def knock(speed, load, spark):
    return np.exp(0.04 * (spark - knock_onset(speed, load)))


def optimum(speed, load):
    """The spark and cam of least fuel with knock at most 1."""
    return np.minimum(best_timing(speed, load), knock_onset(speed, load)), best_cam(speed, load)


def simulate(points):
    speed, load, spark, cam = (np.asarray(points[name]) for name in INPUTS)
    inputs = {"speed [rpm]": speed, "load": load, "spark [deg]": spark, "cam [deg]": cam}
    return inputs | {"fuel [g/kWh]": fuel(speed, load, spark, cam), "knock": knock(speed, load, spark)}


def bench(seed=0, rows=200):
    """A space-filling test with 0.5% noise on fuel and 2% on knock."""
    x = qmc.scale(qmc.Halton(4, seed=seed).random(rows), [1000, 0.2, 0, 0], [5000, 1.0, 45, 45])
    data, random = simulate(dict(zip(INPUTS, x.T, strict=True))), np.random.default_rng(seed)
    data["fuel [g/kWh]"] *= 1 + random.normal(0, 0.005, rows)
    data["knock"] *= 1 + random.normal(0, 0.02, rows)
    return data


MODEL_STUDY = """
[data]
file = "bench.csv"
[model]
kind = "gp"
inputs = ["speed", "load", "spark", "cam"]
outputs = ["fuel", "knock"]
"""
MAP_STUDY = f"""{MODEL_STUDY}
[calibrate]
minimize = "fuel"
limits = ["knock <= 1"]
axes = {{ speed = [2000, 3000, 4000], load = [0.4, 0.8] }}
maps = {{ spark = {{ label = "KF_SPARK", resolution = 0.75 }}, cam = {{}} }}
"""
