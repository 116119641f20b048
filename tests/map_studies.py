"""Tiny studies of an engine whose best spark is known: speed / 200, and knock is (spark + load / 10) / 30."""

from itertools import product

import numpy as np
from scipy.signal import lfilter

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


IN_TIME = """
[logs]
file = "log.csv"

[model]
kind = "lag"
inputs = ["load", "egr"]
outputs = ["fuel", "nox"]

[calibrate]
cycle = "drive.csv"
minimize = "cycle_mean(fuel)"
limits = ["cycle_mean(nox) <= 40"]
axes = { load = [20, 50, 80] }
maps.egr = { label = "KL_EGR", resolution = 0.5 }
"""


def write_study_in_time(folder):
    """An engine whose recirculated gas follows the valve with a lag. It costs fuel, and lowers NOx."""
    random = np.random.default_rng(0)
    load, egr = random.uniform(0, [100, 40], (60, 2)).repeat(10, axis=0).T
    gas = lfilter([0.4], [1, -0.6], egr - egr[0]) + egr[0]
    log = {
        "time [s]": np.arange(600.0),
        "load [%]": load,
        "egr [%]": egr,
        "fuel [kg/h]": 1 + 0.1 * load + 0.02 * gas + random.normal(0, 0.01, 600),
        "nox [g/h]": 40 + 0.4 * load - gas + random.normal(0, 0.1, 600),
    }
    write_table(folder / "log.csv", kf.Dataset(log))
    drive = {"time [s]": np.arange(60.0), "load [%]": np.tile([20.0, 50, 80, 50], 3).repeat(5)}
    write_table(folder / "drive.csv", kf.Dataset(drive))
    (folder / "study.toml").write_text(IN_TIME, "utf-8")
    return folder / "study.toml"
