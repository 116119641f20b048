"""The simulated tests that the calibration benchmarks share: the demos' designs and limits."""

import warnings
from importlib.resources import files

import numpy as np

import kennfeld as kf
from kennfeld.calibrate import Calibrate
from kennfeld.study.schema import load_study

DEMOS = files("kennfeld.study") / "demos"
warnings.simplefilter("ignore", kf.models.DataWarning)


class VirtualTest:
    def __init__(self, demo):
        self.study = load_study(DEMOS / demo / "study.toml")
        self.engine = kf.engines.load(self.study.simulate.engine)
        self.settings = self.study.calibrate.with_paths(lambda name: DEMOS / demo / name)

    def design(self, runs):
        return self.study.design.model_copy(update={"runs": runs, "validation": 0, "reference": None})

    def measure(self, plan, seed):
        return self.study.simulate.run(plan, seed=seed).data

    def fit(self, data, recipe=None):
        section = self.study.model
        return (recipe or section.recipe).fit(data, inputs=section.inputs, outputs=section.outputs)


def diesel(cells, **changes):
    """The diesel demo's test, for new maps of `cells` x `cells` with no base."""
    test = VirtualTest("diesel-cycle")
    axes = {"speed": list(np.linspace(850, 2650, cells)), "torque": list(np.linspace(5, 140, cells))}
    maps = {name: {"resolution": table.resolution} for name, table in test.settings.maps.items()}
    kept = {name: getattr(test.settings, name) for name in ("minimize", "limits", "cycle")}
    test.settings = Calibrate(**kept | {"axes": axes, "maps": maps} | changes)
    return test
