"""Fitting a Gaussian process to 8 inputs, beside scikit-learn and libKriging. The data are simulated.

All three fit a Matérn 5/2 kernel with a length scale for each input, and the noise. For libKriging give the
Python of an environment made with `pip install pylibkriging`, as the argument or in LIBKRIGING_PYTHON.
Speed-ups are medians over the seeds, and ratios of errors are geometric means. The error is the RMSE at 2,000
other points: of their noisy measurements, and of their true values. It takes about 90 seconds.
"""

import argparse
import json
import os
import subprocess
import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from timing import timed

from kennfeld.models import GaussianProcess

NAMES = list("abcdefgh")
PROBES = 2000

LIBKRIGING = """
import json, sys, time, numpy as np, pylibkriging
x, y, probes = (np.asfortranarray(part) for part in json.load(sys.stdin))
times = []
for _ in range(2 if len(y) < 500 else 1):
    start = time.perf_counter()
    model = pylibkriging.Kriging(y, x, "matern5_2", noise="nugget")
    times.append(time.perf_counter() - start)
print(json.dumps([min(times), model.predict(probes, False, False, False)[0].ravel().tolist()]))
"""


def truth(x):
    a, b, c, d, e, f, g, h = x.T
    return np.sin(2 * a + b) + c * d + 0.5 * np.exp(e) + 0.4 * f**2 + 0.2 * g + 0.1 * h * a


def ours(x, y):
    model = GaussianProcess().fit(dict(zip(NAMES, x.T, strict=True)) | {"y": y}, inputs=NAMES, outputs=["y"])
    return lambda probes: model.predict(dict(zip(NAMES, probes.T, strict=True)))["y"]


def peer(x, y):
    kernel = ConstantKernel() * Matern(np.ones(x.shape[1]), nu=2.5) + WhiteKernel()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y).predict


def in_this_process(fit, x, y, probes):
    """The seconds that the fit takes, and its predictions."""
    seconds, predict = timed(partial(fit, x, y), repeats=2 if len(y) < 500 else 1)
    return seconds, predict(probes)


def libkriging(python, x, y, probes):
    """The same for libKriging, in its own environment."""
    given = json.dumps([x.tolist(), y.tolist(), probes.tolist()])
    done = subprocess.run(
        [python, "-I", "-c", LIBKRIGING], input=given, stdout=subprocess.PIPE, text=True, check=True
    )
    seconds, predicted = json.loads(done.stdout.splitlines()[-1])
    return seconds, np.array(predicted)


def compare(name, run_peer, rows, seeds):
    times = []
    error_ratios = []
    for seed in range(seeds):
        random = np.random.default_rng(seed)
        x = random.uniform(-1, 1, (rows + PROBES, len(NAMES)))
        y = truth(x) + random.normal(0, 0.05, len(x))
        our_seconds, our_values = in_this_process(ours, x[:rows], y[:rows], x[rows:])
        peer_seconds, peer_values = run_peer(x[:rows], y[:rows], x[rows:])
        times.append([our_seconds, peer_seconds, peer_seconds / our_seconds])
        wanted = np.array([y[rows:], truth(x[rows:])])
        our_errors = np.linalg.norm(our_values - wanted, axis=1)
        error_ratios.append(our_errors / np.linalg.norm(peer_values - wanted, axis=1))
    figures = [*np.median(times, axis=0), *np.exp(np.log(error_ratios).mean(axis=0))]
    print(
        f"{name:13}{rows:6}{seeds:7}" + "{:10.3f}{:10.3f}{:10.1f}{:9.3f}{:10.3f}".format(*figures), flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", default=os.environ.get("LIBKRIGING_PYTHON"))
    python = parser.parse_args().python
    print("Peer           rows  seeds  ours [s]  peer [s]  speed-up    error  of truth")
    if python:
        for rows in (250, 1000):
            compare("libKriging", partial(libkriging, python), rows, seeds=10)
    for rows in (50, 250, 1000):
        compare("scikit-learn", partial(in_this_process, peer), rows, seeds=3)
    if not python:
        parser.error("libKriging was left out, since no Python with pylibkriging was given")


if __name__ == "__main__":
    main()
