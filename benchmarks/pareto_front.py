"""NSGA-II at 200 x 500 beside pymoo and pygmo. Needs `pip install pymoo pygmo`.

Each solver runs with its defaults. kennfeld and pymoo call the same array functions; pygmo calls its
own compiled problems, and has no limits. Times are CPU seconds, the median over the seeds.
"""

import argparse
import time

import moocore
import numpy as np
import pygmo
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.optimize import minimize

import kennfeld as kf

POPULATION, GENERATIONS = 200, 500


def zdt(number):
    def f(x):
        first, rest = x[:, 0], x[:, 1:]
        if number == 4:
            g = 91 + (rest**2 - 10 * np.cos(4 * np.pi * rest)).sum(axis=1)
        elif number == 6:
            first, g = (
                1 - np.exp(-4 * first) * np.sin(6 * np.pi * first) ** 6,
                1 + 9 * rest.mean(axis=1) ** 0.25,
            )
        else:
            g = 1 + rest.sum(axis=1) * (9 / 29)
        ratio = first / g
        h = 1 - (ratio**2 if number in (2, 6) else np.sqrt(ratio))
        return np.column_stack([first, g * (h - ratio * np.sin(10 * np.pi * first) if number == 3 else h)])

    bounds = {4: [(0, 1)] + [(-5, 5)] * 9, 6: [(0, 1)] * 10}.get(number, [(0, 1)] * 30)
    return f, None, bounds, (1.1, 1.1), pygmo.zdt(number, len(bounds))


def dtlz2(x):
    radius, (a, b) = 1 + ((x[:, 2:] - 0.5) ** 2).sum(axis=1), x[:, :2].T * (np.pi / 2)
    return radius[:, None] * np.column_stack([np.cos(a) * np.cos(b), np.cos(a) * np.sin(b), np.sin(a)])


def bnh(x):
    return np.column_stack([4 * (x**2).sum(axis=1), ((x - 5) ** 2).sum(axis=1)])


def bnh_limits(x):
    a, b = x.T
    return np.column_stack([((a - 5) ** 2 + b**2) / 25 - 1, 1 - ((a - 8) ** 2 + (b + 3) ** 2) / 7.7])


def osy(x):
    return np.column_stack([-((x[:, :5] - [2, 2, 1, 4, 1]) ** 2 @ [25, 1, 1, 1, 1]), (x**2).sum(axis=1)])


def osy_limits(x):
    a, b, c, d, e, f = x.T
    linear = [1 - (a + b) / 2, (a + b) / 6 - 1, (b - a) / 2 - 1, (a - 3 * b) / 2 - 1]
    return np.column_stack([*linear, ((c - 3) ** 2 + d) / 4 - 1, 1 - ((e - 3) ** 2 + f) / 4])


def tnk_limits(x):
    a, b = x.T
    wave = 1 + 0.1 * np.cos(16 * np.arctan2(a, b))
    return np.column_stack([wave - a**2 - b**2, 2 * ((a - 0.5) ** 2 + (b - 0.5) ** 2) - 1])


PROBLEMS = {f"ZDT{number}": zdt(number) for number in (1, 2, 3, 4, 6)} | {
    "DTLZ2": (dtlz2, None, [(0, 1)] * 12, (1.1, 1.1, 1.1), pygmo.dtlz(2, 12, 3)),
    "BNH": (bnh, bnh_limits, [(0, 5), (0, 3)], (150, 55), None),
    "OSY": (osy, osy_limits, [(0, 10), (0, 10), (1, 5), (0, 6), (1, 5), (0, 10)], (-20, 84), None),
    "TNK": (lambda x: x, tnk_limits, [(0, np.pi)] * 2, (1.15, 1.15), None),
}


def ours(f, limits, bounds, _, seed, generations=GENERATIONS):
    return kf.solvers.nsga2(
        f, bounds, limits=limits, population=POPULATION, generations=generations, seed=seed
    ).f


def with_pymoo(f, limits, bounds, _, seed, generations=GENERATIONS):
    low, high = np.array(bounds, dtype=float).T

    class Wrapped(Problem):
        def _evaluate(self, x, out):
            out["F"] = f(x)
            if limits:
                out["G"] = limits(x)

    count = limits(high[None]).shape[1] if limits else 0
    problem = Wrapped(n_var=len(low), n_obj=f(high[None]).shape[1], n_ieq_constr=count, xl=low, xu=high)
    return minimize(problem, NSGA2(pop_size=POPULATION), ("n_gen", generations + 1), seed=seed).F


def with_pygmo(_f, _limits, _bounds, compiled, seed, generations=GENERATIONS):
    first = pygmo.population(compiled, POPULATION, seed=seed)
    return pygmo.algorithm(pygmo.nsga2(gen=generations, seed=seed)).evolve(first).get_f()


def measure(solve, name, seeds):
    """The median CPU time and hypervolume."""
    f, limits, bounds, reference, compiled = PROBLEMS[name]
    if solve is with_pygmo and compiled is None:
        return np.nan, np.nan
    solve(f, limits, bounds, compiled, 0, 2)  # imports are not timed
    results = []
    for seed in range(1, seeds + 1):
        started = time.process_time()
        front = solve(f, limits, bounds, compiled, seed)
        results.append((time.process_time() - started, moocore.hypervolume(front, ref=reference)))
    return np.median(results, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=11)
    args = parser.parse_args()
    print(f"{POPULATION} x {GENERATIONS}, median of {args.seeds} seeds")
    titles = ["ours [s]", "pygmo [s]", "pymoo [s]", "x pygmo", "x pymoo", "HV ours", "HV pymoo", "ratio"]
    print(f"{'':7}" + "".join(f"{title:>11}" for title in titles))
    for name in args.problems:
        (own, volume), (second, _), (third, peer) = (
            measure(solve, name, args.seeds) for solve in (ours, with_pygmo, with_pymoo)
        )
        times = f"{own:11.3f}{second:11.3f}{third:11.3f}{second / own:11.1f}{third / own:11.1f}"
        print(f"{name:7}{times}{volume:11.6g}{peer:11.6g}{volume / peer:11.5f}", flush=True)


if __name__ == "__main__":
    main()
