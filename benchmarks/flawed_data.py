"""Maps from flawed bench data under default settings, judged on the true engine. All data are simulated.

Arguments: the first seed, the count of seeds, and parts of the names of the cases to run.
The knock cases need ../shared.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from timing import SHARED

import kennfeld as kf
from kennfeld.calibrate import Calibrate, optimise_maps

sys.path += [str(Path(__file__).parents[1] / "tests"), str(SHARED / "cases")]
warnings.simplefilter("ignore", kf.models.DataWarning)


def own_case(bench):
    """The function from a seed to the calibration, and the one that judges it."""
    best = bench.best_efficiency()

    def judge(calibration):
        x = bench.cells(calibration)
        return bench.limited(x), bench.aborts(x), 1 - bench.efficiency(x).mean() / best

    return bench.calibrate, judge


def knock_case(case):
    import knock_engine as engine

    speed, load = (axis.ravel() for axis in np.meshgrid(*engine.AXES.values()))
    sparks = np.linspace(0, 40, 4001)[:, None]
    allowed = (engine.knock(case, speed, load, sparks) <= 1) & ~engine.aborts(case, speed, load, sparks)
    best = np.where(allowed, engine.torque(speed, load, sparks), 0).max(axis=0).mean()
    settings = Calibrate(maximize="torque", limits=["knock <= 1"], axes=engine.AXES, maps={"spark": {}})

    def calibrate(seed):
        data = engine.measure(case, seed)
        model = kf.models.Auto().fit(data, inputs=["speed", "load", "spark"], outputs=["torque", "knock"])
        return optimise_maps(model, settings)

    def judge(calibration):
        x = speed, load, calibration["spark"].values.ravel()
        return engine.knock(case, *x), engine.aborts(case, *x), 1 - engine.torque(*x).mean() / best

    return calibrate, judge


def report(name, calibrate, judge, seeds):
    found = [calibration for calibration in map(calibrate, seeds) if calibration.audit.passed]
    limited, aborted, losses = (np.array(part) for part in zip(*map(judge, found), strict=True))
    unmarked = np.array([calibration.marks.ravel() == "" for calibration in found])
    broken = (limited > 1) | aborted
    print(
        f"{name:14} maps {len(found)} of {len(seeds)}; unmarked {unmarked.mean():.0%}; "
        f"of those broken {broken[unmarked].mean():.1%}, worst {limited[unmarked].max():.2f}; "
        f"aborting {aborted.mean():.1%}; loss {losses.mean():.2%}",
        flush=True,
    )


def main(first="0", count="20", *parts):
    from flawed import BENCHES

    seeds = range(int(first), int(first) + int(count))
    for name in ("aborted", "cliff-aborted", "sweeps", "hole", "hinge", *BENCHES):
        if not parts or any(part in name for part in parts):
            report(name, *(own_case(BENCHES[name]) if name in BENCHES else knock_case(name)), seeds)


if __name__ == "__main__":
    main(*sys.argv[1:])
