"""Four 24 x 24 maps on three 800-row Gaussian processes, with one budget over the 1,800 s WLTC.

The data are simulated. The time includes compiling, rounding and the audit.
"""

import resource

from timing import SHARED, timed
from virtual_tests import diesel

from kennfeld.calibrate import optimise_maps
from kennfeld.models import GaussianProcess

cycle = {"file": SHARED / "data/cycles/wltc_class3b.csv", "vehicle": {"max_torque_nm": 140}}
test = diesel(24, cycle=cycle, limits=["cycle_mean(nox) <= 22"])
data = test.measure(test.design(860).plan(0).runs, 0)
data = data.select(data["nox"] > 0).select(range(800))
model = test.fit(data, GaussianProcess(transform="log"))
seconds, found = timed(lambda: optimise_maps(model, test.settings))
print(f"{seconds:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB at the peak")
print(f"audit passed: {found.audit.passed}; converged: {found.converged}; {found.means}; {found.prices}")
