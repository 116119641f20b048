"""GMDH beside the `gmdh` package's multilayer algorithm, on public measurements. Needs ../shared.

That package needs NumPy 1, so give the Python of an environment made with `pip install gmdh "numpy<2"`,
as the argument or in GMDH_PYTHON.

The same work is the wiring and its coefficients, with six survivors in a layer, on rows that have been
collected. The last three columns have the default of eight survivors. `fit` also looks for sweeps among the
rows, and sigma comes with refits in folds; the peer does neither.
"""

import argparse
import json
import os
import subprocess
from functools import partial

import numpy as np
from accuracy import protocols
from timing import timed

from kennfeld.models import GMDH
from kennfeld.models.base.training import Training

PEER = """
import json, sys, time, gmdh, numpy as np
x, y, probes = map(np.array, json.load(sys.stdin))
times = []
for _ in range(20):
    start = time.perf_counter()
    model = gmdh.Mia().fit(x, y, k_best=6, test_size=0.3, n_jobs=-1)
    times.append(time.perf_counter() - start)
print(json.dumps([min(times), model.predict(probes).tolist()]))
"""


def with_sigma(fitted, channels):
    return GMDH().fit(fitted, **channels).responses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", default=os.environ.get("GMDH_PYTHON", "python"))
    python = parser.parse_args().python
    known = protocols()
    titles = (
        "ours [ms]",
        "peer [ms]",
        "speed-up",
        "our RMSE",
        "its RMSE",
        "default",
        "whole fit",
        "sigma too",
    )
    print(" " * 14 + "".join(f"{title:>10}" for title in titles))
    for name in ("bosch", "airfoil", "power-plant"):
        data, count, (held, *_) = known[name]
        inputs = data.names[:count]
        output = data.names[count]
        channels = {"inputs": inputs, "outputs": [output]}
        fitted = data.select(np.random.default_rng(0).permutation(np.flatnonzero(~held)))
        unseen = data.select(held)

        training = Training.collect(fitted, **channels)
        seconds, model = timed(partial(GMDH(survivors=6).train, training), 20)
        default_seconds, _ = timed(partial(GMDH().train, training), 20)
        fit_seconds, _ = timed(partial(GMDH().fit, fitted, **channels), 3)
        sigma_seconds, _ = timed(partial(with_sigma, fitted, channels), 3)

        x, probes = (model.boundary.code(part.matrix(inputs)).tolist() for part in (fitted, unseen))
        job = json.dumps([x, fitted[output].tolist(), probes])
        other, theirs = json.loads(subprocess.check_output([python, "-c", PEER], input=job, text=True))
        errors = [
            np.sqrt(np.mean((p - unseen[output]) ** 2)) for p in (model.predict(unseen)[output], theirs)
        ]
        print(
            f"{name:14}{1e3 * seconds:10.2f}{1e3 * other:10.2f}{other / seconds:10.2f}"
            f"{errors[0]:10.3f}{errors[1]:10.3f}{1e3 * default_seconds:10.2f}"
            f"{1e3 * fit_seconds:10.1f}{1e3 * sigma_seconds:10.1f}"
        )


if __name__ == "__main__":
    main()
