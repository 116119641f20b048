"""How often a budget stated at 90% confidence truly holds, over repeats of the virtual diesel's test.

Each repeat has its own space-filling plan of 300 runs, and its own bench noise.
"""

import sys

import numpy as np
from virtual_tests import diesel

from kennfeld.calibrate import optimise_maps, true_loss

BUDGET = 20
test = diesel(5, limits=[f"cycle_mean(nox) <= {BUDGET}"])
drive = test.settings.cycle.table()
speed, torque, _ = test.settings.cycle.vehicle.drive(drive["time"], drive["speed_kph"])
at, least, results = {"speed": speed[torque >= 0], "torque": torque[torque >= 0]}, None, []
first, repeats = (int(word) for word in sys.argv[1:] or (0, 100))
for seed in range(first, first + repeats):
    model = test.fit(test.measure(test.design(300).plan(seed).runs, seed))
    found = optimise_maps(model, test.settings)
    true = test.engine.run(at | {table.quantity.name: table(*at.values()) for table in found.maps})
    fuel, nox = (true[name].sum() / len(speed) for name in ("fuel_flow", "nox"))
    least = least or fuel / (1 + true_loss(found, model, test.settings, test.engine.run).percent / 100)
    results.append((nox, 100 * (fuel / least - 1)))
    print(f"seed {seed}: NOx {nox:.2f} g/h, fuel {results[-1][1]:+.2f}%", flush=True)
nox, losses = np.transpose(results)
print(f"held in {(nox <= BUDGET).sum()} of {len(nox)}; median true loss in fuel {np.median(losses):.2f}%")
