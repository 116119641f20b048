"""Every feature at a small size, the usual one and ten times that, on simulated inputs.

Each size runs in a new process, twice: the first call is cold and the second warm. Memory is that
process's peak. Arguments pick features by a part of their name.
"""

import json
import resource
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from timing import timed

import kennfeld as kf

INPUTS, OUTPUTS = ["speed", "load", "spark", "cam"], ["fuel", "knock"]
FACTORS = {"speed": [1000, 5000], "load": [0.2, 1], "spark": [0, 45], "cam": [0, 45]}


def bench(rows):
    random = np.random.default_rng(rows)
    speed, load, spark, cam = random.uniform(*np.transpose(list(FACTORS.values())), (rows, 4)).T
    fuel = (230 + 25 / load + 12 * np.sin(speed / 1500)) * (
        1 + 6e-4 * (spark - 22) ** 2 + 2e-4 * (cam - 20) ** 2
    )
    knock = np.exp(0.04 * (spark - 40 - speed / 500 + 32 * load))
    noisy = np.array([fuel, knock]) * random.normal(1, 0.005, (2, rows))
    return kf.Dataset(dict(zip(INPUTS + OUTPUTS, (speed, load, spark, cam, *noisy), strict=True)))


def fitted(rows=300, recipe=None):
    return (recipe or kf.models.GaussianProcess()).fit(bench(rows), inputs=INPUTS, outputs=OUTPUTS)


def maps(cells):
    side = round(cells**0.5)
    axes = {"speed": list(np.linspace(1300, 4700, side)), "load": list(np.linspace(0.27, 0.93, side))}
    controls = {"spark": {"resolution": 0.75}, "cam": {"resolution": 0.5}}
    return kf.calibrate.Calibrate(minimize="fuel", limits=["knock <= 1"], axes=axes, maps=controls)


def reading(ending, rows):
    kf.formats.write_table(path := Path(f"bench.{ending}"), bench(rows))
    return partial(kf.read, path)


def design(kind, runs):
    return kf.design.Design(
        kind=kind, runs=runs, factors=FACTORS, constraints=["spark <= 20 + speed / 200"]
    ).plan


def fitting(kind, rows):
    return partial(getattr(kf.models, kind)().fit, bench(rows), inputs=INPUTS, outputs=OUTPUTS)


def applying(method, rows):
    return partial(getattr(fitted(), method), bench(rows))


def saving(rows):
    model = fitted(rows)
    return lambda: (model.save("model.kfm"), kf.load("model.kfm"))


def front(points):
    settings = kf.calibrate.Optimize(minimize=OUTPUTS, fixed={"speed": 3000, "load": 0.6}, points=points)
    return partial(kf.calibrate.optimise_points, fitted(), settings)


def pressure(cycles):
    engine = kf.engines.load("diesel")
    traces = engine.traces({"speed": 2000, "fuel": 25}, step_deg=0.2)
    noisy = traces.pressure_bar + np.random.default_rng(0).normal(0, 0.02, (cycles, len(traces.angle_deg)))
    return partial(kf.combustion.analyze, traces.angle_deg, noisy, engine.constants.cylinder)


def sensor(kind, steps):
    logs = kf.engines.VirtualVehicle().synthetic_trips(max(steps // 1500, 3), min(steps // 3, 1500))
    inputs = ["rpm", "speed", "load", "ambient"]
    return partial(getattr(kf.thermal, kind)().fit, logs, inputs=inputs, outputs=["coolant"])


def exporting(to, rows):
    return partial(kf.export.export, fitted(rows), kf.export.Export(to=to))


def study(rows):
    kf.formats.write_table("bench.csv", bench(rows))
    text = (
        f'data.file = "bench.csv"\nmodel = {{ kind = "polynomial", inputs = {INPUTS}, outputs = {OUTPUTS} }}'
    )
    Path("study.toml").write_text(text)
    return partial(kf.run, "study.toml")


FEATURES = {
    "Read CSV, rows": (partial(reading, "csv"), 100, 100_000),
    "Read xlsx, rows": (partial(reading, "xlsx"), 100, 5000),
    **{
        f"Plan `{kind}`, runs": (partial(design, kind), 30, 300)
        for kind in ("latin_hypercube", "sobol", "d_optimal")
    },
    **{
        f"Fit `{kind}`, rows": (partial(fitting, kind), 50, 500)
        for kind in ("Auto", "GaussianProcess", "Polynomial", "RBF", "GMDH", "MLP")
    },
    "Validate a Gaussian process, rows": (
        lambda n: partial(
            kf.models.validate, kf.models.GaussianProcess(), bench(n), inputs=INPUTS, outputs=OUTPUTS
        ),
        50,
        500,
    ),
    **{
        f"`{name}`, rows": (partial(applying, name), 10, 10_000)
        for name in ("predict", "predict_std", "inside")
    },
    "Save and load, rows": (saving, 50, 500),
    "Front, points": (front, 10, 60),
    "Two maps and their audit, cells": (
        lambda n: partial(kf.calibrate.optimise_maps, fitted(), maps(n)),
        16,
        144,
    ),
    "Suggest, runs": (lambda n: partial(kf.calibrate.suggest, fitted(), maps(144), n), 5, 20),
    "Pressure analysis, cycles": (pressure, 10, 1000),
    **{
        f"Fit `{kind}`, steps": (partial(sensor, kind), 900, 15_000)
        for kind in ("HeatNetwork", "Hybrid", "TCN", "ConvLSTM")
    },
    **{f"Export {to}, rows": (partial(exporting, to), 50, 500) for to in ("c", "onnx", "fmu")},
    "Study with its report, rows": (study, 100, 10_000),
}


def measured(name, size):
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, Path(__file__).resolve(), "--one", name, str(size)]
        cold, warm, peak = json.loads(subprocess.check_output(line, cwd=folder))
    return f"{size:,}: {float(f'{cold:.2g}'):g} s, {float(f'{warm:.2g}'):g} s, {peak:,.0f} MB"


if sys.argv[1:2] == ["--one"]:
    warnings.simplefilter("ignore")
    work = FEATURES[sys.argv[2]][0](int(sys.argv[3]))
    print(
        json.dumps(
            [timed(work)[0], timed(work)[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]
        )
    )
else:
    for name, (_, small, usual) in FEATURES.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            print(
                f"| {name} | {' | '.join(measured(name, size) for size in (small, usual, 10 * usual))} |",
                flush=True,
            )
