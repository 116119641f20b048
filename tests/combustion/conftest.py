import numpy as np
import pytest

import kennfeld as kf

INPUTS = ["speed", "fuel", "injection", "vane", "intake_pressure", "intake_temp", "exhaust_pressure"]
OUTPUTS = ["soc", "burn_duration", "ca10", "ca50", "ca90", "imep"]
SETTINGS = {
    "roles": {"injection_btdc": "injection"},
    "engine": {"bore_mm": 81, "stroke_mm": 95.5, "rod_mm": 144, "compression_ratio": 16.5, "cylinders": 4},
    "starts": 2,
    "epochs": 40,
}


@pytest.fixture(scope="session")
def diesel():
    """360 noisy points of the virtual diesel."""
    ranges = {
        "speed": (2000, 4000),
        "fuel": (12, 28),
        "injection": (2, 14),
        "vane": (20, 70),
        "cooler": (20, 95),
    }
    rng = np.random.default_rng(0)
    plan = {name: rng.uniform(*ends, 360) for name, ends in ranges.items()}
    return kf.engines.Simulate(engine="diesel", noise=1).run(plan, seed=1).data


@pytest.fixture(scope="session")
def later(diesel):
    return diesel.select(np.arange(148, 360))


@pytest.fixture(scope="session")
def fit(diesel):
    """Fits to the first 148 points, or to `data`."""

    def fitted(data=None, inputs=INPUTS, outputs=OUTPUTS, **settings):
        rows = diesel.select(np.arange(148)) if data is None else data
        return kf.combustion.Combustion(**SETTINGS | settings).fit(rows, inputs=inputs, outputs=outputs)

    return fitted


@pytest.fixture(scope="session")
def models(fit):
    return {
        "physics": fit(family="physics"),
        "direct": fit(family="direct", adapt={"memory": 2}),
        "hybrid": fit(corrector="none"),
        "corrected": fit(),
    }


@pytest.fixture(params=["physics", "direct", "hybrid", "corrected"])
def model(request, models):
    return models[request.param]
