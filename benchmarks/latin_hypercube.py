"""An optimised Latin hypercube, beside SMT's `ese`. Needs `pip install smt`.

Ours is timed as a user calls it, with run order and quality figures. Both are scored here.
"""

import argparse
import time

import numpy as np
from scipy.spatial.distance import pdist
from smt.sampling_methods import LHS

from kennfeld.design import Design


def ours(runs, factors, seed):
    names = [f"x{number}" for number in range(factors)]
    return Design(runs=runs, factors=dict.fromkeys(names, (0, 1))).plan(seed).runs.matrix(names)


def peer(runs, factors, seed):
    return LHS(xlimits=np.tile([0.0, 1.0], (factors, 1)), criterion="ese", seed=seed)(runs)


def measure(make, runs, factors, seed):
    """Wall time, CPU time, least distance and largest correlation."""
    wall, cpu = time.perf_counter(), time.process_time()
    points = make(runs, factors, seed)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if not (np.sort(np.floor(points * runs), axis=0) == np.arange(runs)[:, None]).all():
        raise SystemExit(f"{make.__name__}: not a Latin hypercube")
    return wall, cpu, pdist(points).min(), np.abs(np.triu(np.corrcoef(points.T), 1)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--factors", type=int, default=8)
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    print(f"{args.runs} runs x {args.factors} factors, median of {args.seeds} seeds")
    print(f"{'':10}{'wall [s]':>10}{'CPU [s]':>10}{'least distance':>16}{'correlation':>13}")
    medians = []
    for label, make in (("kennfeld", ours), ("SMT ese", peer)):
        make(10, 2, 0)  # imports are not timed
        results = [measure(make, args.runs, args.factors, seed) for seed in range(args.seeds)]
        medians.append(np.median(results, axis=0))
        print("{:10}{:10.3f}{:10.3f}{:16.3f}{:13.3f}".format(label, *medians[-1]))
    wall, cpu = medians[1][:2] / medians[0][:2]
    print(f"speed-up: {wall:.1f}x by wall time, {cpu:.1f}x by CPU time")


if __name__ == "__main__":
    main()
