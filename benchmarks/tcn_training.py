"""Targets a second in training the paper's TCN, and the memory of both sequence networks' batches.

`python tcn_training.py peer` times pytorch-tcn instead, in an environment that has it.
"""

import sys
import time
import tracemalloc

import numpy as np

DILATIONS, STEPS, WINDOW = (1, 2, 4, 8, 16, 32), 4096, 128


def report(name, work, targets, repeats=20):
    work()
    wall, processor = time.perf_counter(), time.process_time()
    for _ in range(repeats):
        work()
    rates = (
        targets * repeats / span for span in (time.perf_counter() - wall, time.process_time() - processor)
    )
    print("{}: {:,.0f} targets/s, {:,.0f} for each second of CPU".format(name, *rates))


def peer():
    import torch
    from pytorch_tcn import TCN

    body = TCN(9, [32] * 6, 2, dilations=list(DILATIONS), dropout=0.0, use_norm=None)
    network = torch.nn.Sequential(body, torch.nn.Conv1d(32, 2, 1))
    adam = torch.optim.Adam(network.parameters())
    for threads in sorted({1, torch.get_num_threads()}):
        torch.set_num_threads(threads)
        for batch, length, scored in ((1, STEPS, STEPS), (8, 2048, 2048), (64, WINDOW, 1)):
            x, y = torch.randn(batch, 9, length), torch.randn(batch, 2, scored)

            def update(x=x, y=y, scored=scored):
                adam.zero_grad()
                (network(x)[:, :, -scored:] - y).pow(2).mean().backward()
                adam.step()

            report(f"pytorch-tcn, {threads} threads, {batch} x {length}", update, batch * scored)


def ours():
    import jax

    from kennfeld.models.dynamic.networks.training import optimiser_of
    from kennfeld.thermal import TCN, ConvLSTM, Trips

    rng = np.random.default_rng(0)
    logs = [{"time": np.arange(STEPS)} | {k: rng.normal(size=STEPS) for k in "abcdefgyz"} for _ in range(8)]
    trips, recipe = Trips.collect(logs, list("abcdefg"), list("yz")), TCN(filters=32, dilations=DILATIONS)
    problem = recipe.problem(trips, trips)
    first, update = optimiser_of(problem)

    def epoch():
        state = first
        for batch in problem.batches(rng):
            state = update(state, np.float32(1e-3), *batch)
        jax.block_until_ready(state)

    report("kennfeld, with the packing of its batches", epoch, len(trips.y), 10)
    for steps in (128, 2048):
        dilations = tuple(2**k for k in range(int(np.log2(steps)) - 1))
        for network in (TCN(dilations=dilations), ConvLSTM(segments=8, length=16, pool=steps // 128)):
            tracemalloc.start()
            for _ in network.problem(trips, trips).batches(rng):
                pass
            print(f"{network.kind}, {steps} steps: {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
            tracemalloc.stop()


if __name__ == "__main__":
    peer() if "peer" in sys.argv else ours()
