"""Targets a second in training the paper's TCN, and the memory of both sequence networks' batches.

pytorch-tcn runs in its own process: give the Python of an environment that has it, in TORCH_PYTHON.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
import tracemalloc

import numpy as np

DILATIONS, STEPS, WINDOW = (1, 2, 4, 8, 16, 32), 4096, 128


def report(name, work, targets, repeats=20):
    """Print the rates, and return that by the clock."""
    work()
    wall = time.perf_counter()
    before = resource.getrusage(resource.RUSAGE_SELF)
    for _ in range(repeats):
        work()
    rate = targets * repeats / (time.perf_counter() - wall)
    after = resource.getrusage(resource.RUSAGE_SELF)
    system = after.ru_stime - before.ru_stime
    processor = after.ru_utime - before.ru_utime + system
    print(
        f"{name}: {rate:,.0f} targets/s, {targets * repeats / processor:,.0f} for each second of CPU, "
        f"{system / processor:.0%} of it in the system",
        flush=True,
    )
    return rate


def peer(with_windows):
    """Prints its best rate last."""
    import torch
    from pytorch_tcn import TCN

    body = TCN(9, [32] * 6, 2, dilations=list(DILATIONS), dropout=0.0, use_norm=None)
    network = torch.nn.Sequential(body, torch.nn.Conv1d(32, 2, 1))
    adam = torch.optim.Adam(network.parameters())
    shapes = [(1, STEPS, STEPS), (8, 2048, 2048)]
    if with_windows:
        shapes.append((64, WINDOW, 1))
    rates = []
    for threads in sorted({1, torch.get_num_threads()}):
        torch.set_num_threads(threads)
        for batch, length, scored in shapes:
            x, y = torch.randn(batch, 9, length), torch.randn(batch, 2, scored)

            def update(x=x, y=y, scored=scored):
                adam.zero_grad()
                (network(x)[:, :, -scored:] - y).pow(2).mean().backward()
                adam.step()

            name = f"pytorch-tcn, {threads} threads, {batch} x {length}"
            rates.append(report(name, update, batch * scored))
    print(max(rates))


def random_trips(count, steps):
    from kennfeld.thermal import Trips

    rng = np.random.default_rng(0)
    logs = [
        {"time": np.arange(steps)} | {k: rng.normal(size=steps) for k in "abcdefgyz"} for _ in range(count)
    ]
    return Trips.collect(logs, list("abcdefg"), list("yz"))


def ours(name, trips, **settings):
    """The rate of whole epochs, with the packing of their batches."""
    import jax

    from kennfeld.models.dynamic.networks.training import optimiser_of
    from kennfeld.thermal import TCN

    rng = np.random.default_rng(0)
    problem = TCN(**settings).problem(trips, trips)
    first, run_epoch = optimiser_of(problem)

    def epoch():
        jax.block_until_ready(run_epoch(first, np.float32(1e-3), problem.batches(rng)))

    return report(name, epoch, len(trips.y), 10)


def packing_memory(trips):
    from kennfeld.thermal import TCN, ConvLSTM

    for steps in (128, 2048):
        dilations = tuple(2**k for k in range(int(np.log2(steps)) - 1))
        for network in (TCN(dilations=dilations), ConvLSTM(segments=8, length=16, pool=steps // 128)):
            tracemalloc.start()
            for _ in network.problem(trips, trips).batches(np.random.default_rng(0)):
                pass
            print(f"{network.kind}, {steps} steps: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
            tracemalloc.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whole-sequences", action="store_true", help="only the comparison on those")
    parser.add_argument("--peer", action="store_true", help="only pytorch-tcn, in this process")
    arguments = parser.parse_args()
    if arguments.peer:
        peer(with_windows=not arguments.whole_sequences)
        return
    trips = random_trips(8, STEPS)
    rate = ours("kennfeld", trips, filters=32, dilations=DILATIONS)
    line = [os.environ.get("TORCH_PYTHON", sys.executable), __file__, "--peer", *sys.argv[1:]]
    *lines, best = subprocess.check_output(line, text=True).splitlines()
    print(*lines, f"Speed-up over its best: {rate / float(best):.2f}", sep="\n", flush=True)
    if not arguments.whole_sequences:
        ours("kennfeld, seeing 8,191 steps", random_trips(13, 10_000), dilations=[2**k for k in range(12)])
        packing_memory(trips)


if __name__ == "__main__":
    main()
