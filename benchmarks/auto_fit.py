"""`Auto` beside the last release: its time, its error on unseen rows, and its intervals. Needs ../shared.

Each version fits the same tables in a process of its own. The simulated tables are scored on 2,000 further
noisy rows. The Bosch table is cross-validated as in a study, so its time is that of six fits of five
responses. Ratios of errors are geometric means over seeds and responses, and the coverage is that of the 90%
intervals. It takes about four minutes. Arguments pick tables by a part of their name, such as "200 rows".
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from timing import SHARED, release_environment

import kennfeld as kf
from kennfeld.models import Auto, validate

TEST_ROWS = 2000
SEEDS = {200: 10, 2000: 2, 20_000: 1}  # for each count of rows
BOSCH_INPUTS = ["engine_speed", "engine_load", "intake_valve_opening", "air_fuel_ratio"]
BOSCH_OUTPUTS = [
    "specific_fuel_consumption",
    "temperature_exhaust_manifold",
    "engine_roughness_s",
    "HC",
    "NOx",
]


def smooth(rows, seed):
    """Eight inputs with weak interactions, and even noise."""
    from gaussian_process import NAMES, truth

    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (rows, len(NAMES)))
    return dict(zip(NAMES, x.T, strict=True)) | {"y": truth(x) + random.normal(0, 0.05, rows)}


def emission(rows, seed):
    """Five inputs. The response spans two decades and has a narrow resonance, and noise grows with it."""
    random = np.random.default_rng(seed)
    x = random.uniform(0, 1, (5, rows))
    speed, load, timing, egr, rail = x
    trend = 2.5 * np.sqrt(load) + timing * (1.5 - speed) - 2 * egr**2 + 0.4 * rail * load
    resonance = 0.4 * np.exp(-(((speed - 0.6) / 0.08) ** 2)) * np.cos(4 * load)
    y = np.exp(trend + resonance + random.normal(0, 0.03, rows))
    return dict(zip("abcde", x, strict=True)) | {"y": y}


def simulated_job(simulate, rows, seed):
    """The arguments of `validate`."""
    columns = simulate(rows + TEST_ROWS, seed)
    return {
        "data": {name: column[:rows] for name, column in columns.items()},
        "test": {name: column[rows:] for name, column in columns.items()},
        "inputs": list(columns)[:-1],
        "outputs": ["y"],
    }


def tables():
    """The jobs for each line of the report."""
    bosch = kf.read(SHARED / "data/bosch-si/engine1_normalized.xlsx", sheet="data")
    data = {name: bosch[name] for name in BOSCH_INPUTS + BOSCH_OUTPUTS}
    found = {"Bosch, five folds": [{"data": data, "inputs": BOSCH_INPUTS, "outputs": BOSCH_OUTPUTS}]}
    for rows, seeds in SEEDS.items():
        for simulate in (smooth, emission):
            jobs = [simulated_job(simulate, rows, seed) for seed in range(seeds)]
            found[f"{simulate.__name__}, {rows:,} rows"] = jobs
    return found


def work():
    """Validate the jobs on standard input with whichever version this process has imported."""
    warnings.simplefilter("ignore")
    jobs = pickle.load(sys.stdin.buffer)
    validate(Auto(), **simulated_job(emission, rows=60, seed=0))  # so that no import is timed
    wall = time.perf_counter()
    cpu = time.process_time()
    scores = [response.scores for job in jobs for response in validate(Auto(), **job).responses]
    result = {
        "wall": (time.perf_counter() - wall) / len(jobs),
        "cpu": (time.process_time() - cpu) / len(jobs),
        "errors": np.array([each.rmse for each in scores]),
        "coverage": np.mean([each.coverage for each in scores]),
    }
    pickle.dump(result, sys.stdout.buffer)


def measured(jobs, environment):
    line = [sys.executable, __file__, "--work"]
    done = subprocess.run(line, input=pickle.dumps(jobs), stdout=subprocess.PIPE, env=environment, check=True)
    return pickle.loads(done.stdout)


def main(parts):
    print(
        f"{'':22}{'ours [s]':>9}{'release':>9}{'speed-up':>10}{'in CPU':>8}{'error':>8}{'worst':>7}  coverage"
    )
    with tempfile.TemporaryDirectory() as folder:
        release = release_environment(folder)
        for name, jobs in tables().items():
            if parts and not any(part in name for part in parts):
                continue
            new = measured(jobs, os.environ)
            old = measured(jobs, release)
            ratios = new["errors"] / old["errors"]
            print(
                f"{name:22}{new['wall']:9.2f}{old['wall']:9.2f}{old['wall'] / new['wall']:10.1f}"
                f"{old['cpu'] / new['cpu']:8.1f}{np.exp(np.log(ratios).mean()):8.3f}{ratios.max():7.3f}"
                f"  {new['coverage']:.1%}, was {old['coverage']:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:] == ["--work"]:
        work()
    else:
        main(sys.argv[1:])
