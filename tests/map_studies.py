"""Tiny studies of an engine whose best spark is known: speed / 200, and knock is (spark + load / 10) / 30."""

from itertools import product

import numpy as np

import kennfeld as kf
from kennfeld.formats import write_maps, write_table

MODEL = """
[data]
file = "bench.csv"

[model]
kind = "polynomial"
degree = 2
inputs = ["speed", "load", "spark"]
outputs = ["fuel", "knock"]
"""
MAPS = f"""{MODEL}
[calibrate]
minimize = "fuel"
limits = ["knock <= 1"]  # protects the pistons
confidence = 0.5
axes = {{ speed = [2000, 3000, 4000], load = [40, 80] }}
maps.spark = {{ label = "KF_SPARK", resolution = 0.25 }}
"""
BEST = [[10, 15, 20], [10, 15, 20]]
FROM_BASE = f"""{MODEL}
[calibrate]
base = "base.dcm"
cycle = "cycle.csv"
minimize = "cycle_mean(fuel)"
limits = ["knock <= 1"]
confidence = 0.5
axes = ["speed", "load"]
maps.spark = {{ label = "KF_SPARK", resolution = 0.25 }}
"""
FITTED = """
[ecu]
dataset = "base.dcm"

[data]
file = "bench.csv"

[model]
kind = "tables"
inputs = ["speed", "load"]
outputs = ["spark"]
tables.KF_SPARK = { resolution = 0.25 }
"""
BASE = kf.Map("KF_SPARK", [2000, 3000, 4000], [40, 80], [[8.1, 12, 16], [8, 12, 16]])


def write_study(folder, text, name="study.toml"):
    """The study with its data, a base dataset and a cycle."""
    folder.mkdir(exist_ok=True)
    points = product([1000, 2000, 3000, 4000, 5000], [20, 60, 100], [0, 12, 24, 36])
    speed, load, spark = np.array(list(points), dtype=float).T
    noise = np.random.default_rng(0).normal(0, 1e-4, (2, len(speed)))
    bench = {
        "speed [rpm]": speed,
        "load [%]": load,
        "spark [deg]": spark,
        "fuel [g/kWh]": 250 + (spark - speed / 200) ** 2 + noise[0],
        "knock": (spark + load / 10) / 30 + noise[1],
    }
    write_table(folder / "bench.csv", kf.Dataset(bench))
    cycle = {
        "speed [rpm]": [2000, 3000, 4000] * 2,
        "load [%]": [40] * 3 + [80] * 3,
        "weight": [5, 1, 1, 1, 1, 1],
    }
    write_table(folder / "cycle.csv", kf.Dataset(cycle))
    write_maps(folder / "base.dcm", [BASE, kf.Map("KL_RETARD", [40, 80], None, [0, -1])])
    (folder / name).write_text(text, "utf-8")
    return folder / name
