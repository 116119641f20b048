"""The search for a network on the simulated table of the si-network demo, scored on unseen pressure ramps."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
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
SCHEMES = ("published", "default")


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


def one_search(data, count, task):
    """The processor seconds on one thread, the unseen error, and the share within the 90% intervals."""
    scheme, seed = task
    recipe = MLPSearch(seed=seed)
    if scheme == "published":
        recipe = MLPSearch(seed=seed, scheme="published", trainer="lm")
    chosen = np.random.default_rng(seed).permutation(len(data)) < count
    start = time.process_time()
    model = recipe.train(Training.collect(data.select(chosen), **CHANNELS), workers=1)
    seconds = time.process_time() - start

    unseen = data.select(~chosen)
    measured = unseen.matrix(model.outputs)
    errors = model.predict(unseen).matrix(model.outputs) - measured
    noise = [response.noise * response.transform.scale for response in model.responses]
    scatter = np.hypot(model.predict_std(unseen).matrix(model.outputs), noise)
    return seconds, np.mean(errors**2 / measured.var(axis=0)), np.mean(abs(errors) < 1.645 * scatter)


def against_published(data, count, seeds, schemes):
    """Each seed draws its own rows. The searches run side by side, each in a process with one thread."""
    tasks = [(scheme, seed) for scheme in schemes for seed in seeds]
    results = {scheme: [] for scheme in schemes}
    line = "{:10}{:>7}{:7.1f} s  scaled MSE {:.2e}  coverage {:.0%}".format
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for (scheme, seed), result in zip(
            tasks, pool.map(partial(one_search, data, count), tasks), strict=True
        ):
            results[scheme].append(result)
            print(line(scheme, seed, *result), flush=True)
    for scheme in schemes:
        print(line(scheme, "median", *np.median(results[scheme], axis=0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="compare the ways to search on so many random rows")
    parser.add_argument("--seeds", type=int, help="with --rows: only the default and the published search")
    parser.add_argument("--schemes", nargs="+", choices=SCHEMES, default=SCHEMES, help="with --seeds")
    arguments = parser.parse_args()
    count = arguments.rows
    data = table()
    print(f"{len(data):,} rows; {', '.join(CHANNELS['outputs'])}")
    if not count:
        score(
            "default",
            MLPSearch(),
            *split(data, Training.collect(data, **CHANNELS, groups="ramp"), 0.43, 0),
            "ramp",
        )
        return
    if arguments.seeds:
        against_published(data, count, range(arguments.seeds), arguments.schemes)
        return
    chosen = np.random.default_rng(0).permutation(len(data)) < count
    recipes = {name: MLPSearch(strategy=name) for name in ("rank", "tournament", "swarm", "differential")}
    recipes |= {"grow": MLPSearch(scheme="grow"), "published": MLPSearch(scheme="published", trainer="lm")}
    for label, recipe in recipes.items():
        score(label, recipe, data.select(chosen), data.select(~chosen), None)


if __name__ == "__main__":
    main()
