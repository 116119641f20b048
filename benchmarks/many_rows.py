"""A Gaussian process on 100,000 simulated rows of 8 inputs."""

import resource

import numpy as np
from gaussian_process import ours, truth
from timing import timed


def main():
    random = np.random.default_rng(0)
    x, probes = random.uniform(-1, 1, (100_000, 8)), random.uniform(-1, 1, (2000, 8))
    y = truth(x) + random.normal(0, 0.05, len(x))
    seconds, predict = timed(lambda: ours(x, y))
    error = np.sqrt(np.mean((predict(probes) - truth(probes)) ** 2))
    print(
        f"{seconds:.0f} s, peak {resource.getrusage(0).ru_maxrss / 1e6:.1f} GB; RMSE {error:.4f} under "
        f"noise of 0.05"
    )


if __name__ == "__main__":
    main()
