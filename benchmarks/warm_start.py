"""Maps after a chain of changes in one process, beside maps that are solved from the beginning.

Each change moves one limit's bound by up to 10% of its first value, or pins a cell near its value. The loss
is the warm objective less the other, as a share of the other's range over the cells. The demos' data are
simulated. The Bosch study needs ../shared. `--seed N` gives other changes, and names choose the studies.
"""

import argparse
import contextlib
import re
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import REPOSITORY, SHARED

import kennfeld as kf
from kennfeld.calibrate import optimise_maps
from kennfeld.study.schema import load_study

CHANGE_COUNT = 12
BOUND = re.compile(r"(?<=[<>]= )[\d.]+")


def study_in(folder, name):
    """The study, without the stages that follow the maps and take long."""
    if name == "bosch":
        text = (SHARED / "studies/bosch_maps.toml").read_text()
        (folder / "study.toml").write_text(text.replace("../data", (SHARED / "data").as_posix()))
    else:
        shutil.copytree(REPOSITORY / "src/kennfeld/study/demos" / name, folder, dirs_exist_ok=True)
    study = load_study(folder / "study.toml")
    settings = study.calibrate.model_copy(update={"sweep": {}, "warm_start": True})
    settings = settings.with_paths(lambda file: folder / file)
    return study.model_copy(update={"calibrate": settings, "suggest": None})


def with_moved_bound(settings, first, random):
    at = random.choice([at for at, limit in enumerate(first.limits) if BOUND.search(limit)])
    factor = random.uniform(0.9, 1.1)
    limits = list(settings.limits)
    limits[at] = BOUND.sub(lambda bound: f"{float(bound.group()) * factor:.4g}", first.limits[at])
    return settings.model_copy(update={"limits": tuple(limits)})


def with_moved_pin(settings, calibration, random):
    name = random.choice(list(settings.maps))
    own = settings.maps[name]
    table = calibration[name]
    row, column = (random.integers(1, size - 1) for size in table.values.shape)
    step = own.resolution or 0.01
    towards_the_middle = 1 if table.values[row, column] < table.values.mean() else -1
    move = step * np.round(0.05 * np.ptp(table.values) / step)
    value = table.values[row, column] + towards_the_middle * move
    pin = {"at": [table.x[column], table.y[row]], "value": value}
    pinned = type(own)(**own.model_dump(exclude_unset=True) | {"pinned": [pin]})
    return settings.model_copy(update={"maps": settings.maps | {name: pinned}})


def compare(name, folder, random):
    study = study_in(folder, name)
    settings = study.calibrate
    result = kf.run(study, folder / "run")
    model = kf.load(result.folder / "model.kfm")
    for number in range(CHANGE_COUNT):
        if number % 3 == 2 and settings.maps:
            changed = with_moved_pin(settings, result.calibration, random)
        else:
            changed = with_moved_bound(settings, study.calibrate, random)
        cold = optimise_maps(model, changed)
        start = time.process_time()
        try:
            result = kf.run(study.model_copy(update={"calibrate": changed}), folder / "run")
        except kf.InfeasibleError:
            print(f"{name:14}no maps; from the beginning: {'maps' if cold.audit.passed else 'none'}")
            continue
        seconds = time.process_time() - start
        settings = changed
        warm = result.calibration
        if not cold.audit.passed:
            print(f"{name:14}maps only from the warm start")
            continue
        loss = settings.sign * (warm.objective - cold.objective) / np.ptp(cold.cell_objective)
        pairs = zip(warm.tables, cold.tables, strict=True)
        apart = np.concatenate([abs(a.values - b.values).ravel() / np.ptp(b.values) for a, b in pairs])
        print(
            f"{name:14}{'warm' if warm.is_warm_started else 'cold'}  CPU {seconds:5.2f} s  loss {loss:8.3%}  "
            f"{np.mean(apart > 1e-3):4.0%} of values differ, by up to {apart.max():4.0%} of a map's range",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["bosch", "si-maps", "altitude", "diesel-cycle"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            compare(name, Path(folder), np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
