"""Fitting a Gaussian process to 8 inputs, beside scikit-learn. The data are simulated."""

import warnings
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from timing import timed

from kennfeld.models import GaussianProcess

NAMES = list("abcdefgh")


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


def main():
    print("Median of three data sets; the error is the RMSE of unseen noisy rows")
    print(f"{'rows':>6}{'ours [s]':>10}{'peer [s]':>10}{'speed-up':>10}{'error ratio':>13}")
    for rows in (50, 250, 1000):
        results = []
        for seed in range(3):
            random = np.random.default_rng(seed)
            x = random.uniform(-1, 1, (rows + 2000, 8))
            y = truth(x) + random.normal(0, 0.05, len(x))
            runs = [timed(partial(fit, x[:rows], y[:rows]), 2 if rows < 500 else 1) for fit in (ours, peer)]
            errors = [np.sqrt(np.mean((predict(x[rows:]) - y[rows:]) ** 2)) for _, predict in runs]
            results.append([runs[0][0], runs[1][0], runs[1][0] / runs[0][0], errors[0] / errors[1]])
        print("{:6}{:10.3f}{:10.3f}{:10.1f}{:13.3f}".format(rows, *np.median(results, axis=0)))


if __name__ == "__main__":
    main()
