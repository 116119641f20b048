"""A Levenberg-Marquardt epoch, beside torch-levenberg-marquardt, which must be installed with torch.

Both start from the same weights, on the same simulated rows. The losses are training errors.
"""

import argparse
import resource
import subprocess
import sys
from functools import partial

import numpy as np
from timing import timed

from kennfeld.core.parallel import team
from kennfeld.models.networks.layers import Architecture
from kennfeld.models.networks.objective import Rows
from kennfeld.models.networks.trainer import Trained, TrainingProblem

PUBLISHED = (33, 32, 39, 38, 30)


def problem(hidden, outputs, count=7150, noise=0.01):
    x = np.random.default_rng(0).uniform(-1, 1, (count, 4))
    a, b, c, d = x.T
    y = np.column_stack(
        [np.sin(3 * a) * b + c * d, np.tanh(4 * (a + c)) + d**2, a * b * c, np.cos(3 * b + d)]
    )
    shape = Architecture(4, hidden, ("tansig",) * len(hidden), outputs)
    return Rows(
        x, y[:, :outputs] + np.random.default_rng(1).normal(0, noise, (count, outputs))
    ), Trained.start(shape, "lm", (0,))


def ours(rows, start, epochs):
    with team(None, len(rows.chunks())) as spread:
        return TrainingProblem(rows, rows[:0], epochs).train(start, epochs, spread).training_error[-1]


def peer(rows, start, epochs):
    import torch
    import torch_levenberg_marquardt as tlm

    layers = []
    for matrix in start.architecture.layers(start.weights):
        layers += [linear := torch.nn.Linear(len(matrix) - 1, matrix.shape[1]), torch.nn.Tanh()]
        linear.weight.data, linear.bias.data = (
            torch.tensor(part).float() for part in (matrix[:-1].T.copy(), matrix[-1])
        )
    model, (x, y) = (
        torch.nn.Sequential(*layers[:-1]),
        (torch.tensor(part).float() for part in (rows.x, rows.y)),
    )
    module = tlm.training.LevenbergMarquardtModule(
        model, tlm.loss.MSELoss(), learning_rate=1.0, solve_method="cholesky"
    )
    for _ in range(epochs):
        module.training_step(x, y)
    return float(((model(x) - y) ** 2).mean().detach())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory-at", type=int, help="only train the large network on so many rows")
    parser.add_argument("--one-output", action="store_true", help="only the networks with one output")
    arguments = parser.parse_args()
    count = arguments.memory_at
    if count:
        ours(*problem(PUBLISHED, 4, count), 3)
        print(
            f"{count:,} rows ({count * 64 / 1e6:.1f} MB): peak {resource.getrusage(0).ru_maxrss / 1e3:.0f} MB"
        )
        return
    cases = [((20, 20), 1, noise, 30) for noise in (0.01, 0)]
    if not arguments.one_output:
        cases += [((20, 20), 4, noise, 30) for noise in (0.01, 0)]
        cases.append((PUBLISHED, 4, 0.01, 6))
        for count in (7150, 71_500):
            subprocess.run([sys.executable, __file__, "--memory-at", str(count)], check=True)
    print("network, noise, epochs; seconds an epoch (ours, its), speed-up; loss (ours, its)")
    for train in (ours, peer):
        train(*problem((3,), 1), 2)  # imports are not timed
    for hidden, outputs, noise, epochs in cases:
        case, repeats = (*problem(hidden, outputs, noise=noise), epochs), 1 if hidden == PUBLISHED else 3
        (mine, loss), (other, its) = (timed(partial(train, *case), repeats) for train in (ours, peer))
        times = f"{mine / epochs:9.3f}{other / epochs:9.3f}{other / mine:7.2f}"
        print(f"{case[1].architecture!s:28}{noise:5}{epochs:4}{times}{loss:11.3e}{its:11.3e}", flush=True)


if __name__ == "__main__":
    main()
