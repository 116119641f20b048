"""Made-up measurements with known flaws, for the views that browse them."""

import numpy as np
from workbench_user import write_study

import kennfeld as kf
from kennfeld.formats import write_table

STEADY_STUDY = """
[data]
file = "bench.csv"
steady = { band = { speed = 30 }, duration = 10 }
[model]
kind = "polynomial"
inputs = ["speed"]
outputs = ["NOx"]
"""
SIMULATED_STUDY = """
simulate = { engine = "lpg", noise = 1, outputs = ["bmep"] }
model = { kind = "polynomial", inputs = ["speed", "intake_length"], outputs = ["bmep"] }
design.runs = 30
design.factors = { speed = [3000, 5000], intake_length = [231, 673], fuel_air_ratio = [0.06, 0.07] }
"""
SWEEP_STUDY = """
[data]
file = "bench.csv"
[sweeps]
over = "spark"
features = { mbt = "argmax(torque)", best = "max(torque)" }
[model]
kind = "polynomial"
inputs = ["speed"]
outputs = ["mbt"]
"""


def plateau_log():
    """Twelve plateaus of 20 s, from 1000 rpm in steps of 250. NOx alternates by ±30 ppm on the third."""
    time = np.arange(240)
    speed = 1000 + 250 * (time // 20)
    nox = speed / 10 + np.where(time // 20 == 2, 30, 1) * (-1) ** time
    return kf.Dataset({"time [s]": time, "speed [rpm]": speed, "NOx [ppm]": nox})


def spark_sweeps():
    """Twelve sweeps of nine points, with their peak at 16 + speed / 500. Row 24 of the file misfires."""
    speed = np.repeat(1000 + 250 * np.arange(12), 9)
    spark = np.tile(6 + 4 * np.arange(9), 12)
    torque = 150 - 0.08 * (spark - 16 - speed / 500) ** 2 + np.random.default_rng(0).normal(0, 0.05, 108)
    torque[22] -= 12
    return kf.Dataset({"speed [rpm]": speed, "spark [deg]": spark, "torque [Nm]": torque})


def study_of(served, text, data):
    """A study in a new folder of the server's, with these data as `bench.csv`."""
    study = write_study(served, text)
    write_table(study.with_name("bench.csv"), kf.Dataset(data))
    return study
