"""The search for a network on the simulated table of the si-network demo, scored on unseen pressure ramps."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from timing import timed

import kennfeld as kf
from kennfeld.models import MLPSearch, acceptance, validate
from kennfeld.models.base.training import Training
from kennfeld.models.validation.acceptance import split
from kennfeld.study.schema import load_study

STUDY = load_study(Path(kf.__file__).parent / "study/demos/si-network/study.toml")
CHANNELS = {"inputs": STUDY.model.inputs, "outputs": STUDY.model.outputs}


def table():
    data = STUDY.simulate.run(STUDY.design.plan().runs).data
    data = data.with_column(
        kf.Channel("ramp"), data.matrix(["speed", "intake_cam", "exhaust_cam"]) @ [1e4, 100, 1]
    )
    return data.select(np.isfinite(data["fuel"]))


def score(label, recipe, fitted, unseen, groups):
    seconds, found = timed(partial(validate, recipe, fitted, **CHANNELS, groups=groups, test=unseen))
    error = np.mean([1 - response.scores.r2 for response in found.responses])
    shares = [f"{each.share:.2%}" for each in acceptance(found, STUDY.validation.tolerances).values()]
    coverage = [f"{response.scores.coverage:.0%}" for response in found.responses]
    print(
        f"{label:14}{seconds:7.1f} s  scaled MSE {error:.2e}  within tolerance {shares}  coverage {coverage}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="compare the ways to search on so many random rows")
    count, data = parser.parse_args().rows, table()
    print(f"{len(data):,} rows; {', '.join(CHANNELS['outputs'])}")
    if not count:
        score(
            "default",
            MLPSearch(),
            *split(data, Training.collect(data, **CHANNELS, groups="ramp"), 0.43, 0),
            "ramp",
        )
        return
    chosen = np.random.default_rng(0).permutation(len(data)) < count
    recipes = {name: MLPSearch(strategy=name) for name in ("rank", "tournament", "swarm", "differential")}
    recipes |= {"grow": MLPSearch(scheme="grow"), "published": MLPSearch(scheme="published", trainer="lm")}
    for label, recipe in recipes.items():
        score(label, recipe, data.select(chosen), data.select(~chosen), None)


if __name__ == "__main__":
    main()
