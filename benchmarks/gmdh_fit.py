"""GMDH beside the `gmdh` package's multilayer algorithm, on public measurements. Needs ../shared.

That package needs NumPy 1, so give the Python of an environment made with `pip install gmdh "numpy<2"`,
as the argument or in GMDH_PYTHON.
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

PEER = """
import json, sys, time, gmdh, numpy as np
x, y, probes = map(np.array, json.load(sys.stdin))
times = []
for _ in range(5):
    start = time.perf_counter()
    model = gmdh.Mia().fit(x, y, k_best=6, test_size=0.3, n_jobs=-1)
    times.append(time.perf_counter() - start)
print(json.dumps([min(times), model.predict(probes).tolist()]))
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", nargs="?", default=os.environ.get("GMDH_PYTHON", "python"))
    python, known = parser.parse_args().python, protocols()
    print(f"{'':14}{'ours [s]':>10}{'peer [s]':>10}{'speed-up':>10}{'our RMSE':>10}{'its RMSE':>10}")
    for name in ("bosch", "airfoil", "power-plant"):
        data, count, (held, *_) = known[name]
        inputs, output = data.names[:count], data.names[count]
        fitted = data.select(np.random.default_rng(0).permutation(np.flatnonzero(~held)))
        seconds, model = timed(partial(GMDH().fit, fitted, inputs=inputs, outputs=[output]), 5)
        x, probes = (
            model.boundary.code(part.matrix(inputs)).tolist() for part in (fitted, data.select(held))
        )
        job = json.dumps([x, fitted[output].tolist(), probes])
        other, theirs = json.loads(subprocess.check_output([python, "-c", PEER], input=job, text=True))
        errors = [
            np.sqrt(np.mean((p - data[output][held]) ** 2))
            for p in (model.predict(data.select(held))[output], theirs)
        ]
        print(
            f"{name:14}{seconds:10.4f}{other:10.4f}{other / seconds:10.1f}{errors[0]:10.3f}{errors[1]:10.3f}"
        )


if __name__ == "__main__":
    main()
