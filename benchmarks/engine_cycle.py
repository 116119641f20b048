"""Throughput and peak memory of the virtual engines, each in a fresh process. Needs Linux or macOS.

Points are drawn evenly from the whole range of every input. A failed run costs as much as any other.
"""

import argparse
import resource
import subprocess
import sys
import time

import numpy as np

from kennfeld import engines


def timed(engine, plan):
    """Wall time, CPU time and the count of failed runs."""
    wall, cpu = time.perf_counter(), time.process_time()
    failed = len(engine.measure(plan).failures)
    return time.perf_counter() - wall, time.process_time() - cpu, failed


def report(name, points):
    engine, random = engines.load(name), np.random.default_rng(0)
    plan = {key: random.uniform(entry.low, entry.high, points) for key, entry in engine.inputs.items()}
    first, _, _ = timed(engine, {key: values[:1] for key, values in plan.items()})
    wall, cpu, failed = min(timed(engine, plan) for _ in range(3))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 976.6
    )
    print(f"{name:8}{first:14.1f}{points / wall:12,.0f}{points / cpu:16,.0f}{megabytes:10.0f}{failed:8}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=16_627)
    parser.add_argument("--engine", help="only this engine (a name or a TOML file), in this process")
    args = parser.parse_args()
    if args.engine:
        report(args.engine, args.points)
        return
    print(f"{args.points:,} points, best of three. The first run imports JAX and compiles.")
    print(
        f"{'engine':8}{'first run [s]':>14}{'points/s':>12}{'points/CPU s':>16}{'peak MB':>10}{'failed':>8}",
        flush=True,
    )
    for name in engines.BUNDLED:
        subprocess.run([sys.executable, __file__, "--engine", name, "--points", str(args.points)], check=True)


if __name__ == "__main__":
    main()
