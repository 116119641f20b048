"""Speed of pressure analysis and of adaptation, and the analysis against the virtual engines' truth."""

import time
from functools import partial

import numpy as np
from timing import timed

import kennfeld as kf
from kennfeld.combustion import Combustion, analyze

VARIED = {
    "si": ("speed", "manifold_pressure", "intake_cam", "exhaust_cam"),
    "lpg": ("speed", "intake_length", "fuel_air_ratio"),
    "diesel": ("speed", "fuel", "injection", "egr", "vane"),
    "v12": ("speed", "injection", "altitude"),
}


def accuracy():
    """At random points over the whole range of each engine."""
    print("Points with IMEP within 0.1% and CA50 within 0.5 deg (worst error, in bar and deg)")
    titles = ("points", "IMEP", "CA50", "speed given", "and 0.05 bar noise")
    print(f"{'':8}" + "".join(f"{title:>20}" for title in titles))
    for name, varied in VARIED.items():
        engine, rng = kf.engines.load(name), np.random.default_rng(7)
        points = {n: rng.uniform(engine.inputs[n].low, engine.inputs[n].high, 250) for n in varied}
        truth, traces = engine.run(points), engine.traces(points, step_deg=0.2)
        ran = np.isfinite(truth["imep"])
        truth, clean = truth.select(ran), traces.pressure_bar[ran]
        work = partial(analyze, traces.angle_deg, cylinder=engine.constants.cylinder)
        blind = work(clean)
        errors = [(abs(blind["imep_net"] - truth["imep"]), 1e-3 * abs(truth["imep"]))]
        errors.append((abs(blind["ca50"] - truth["ca50"]), 0.5))
        for pressure in (clean, clean + rng.normal(0, 0.05, clean.shape)):
            told = [work(p, speed_rpm=n)["ca50"][0] for p, n in zip(pressure, truth["speed"], strict=True)]
            errors.append((abs(told - truth["ca50"]), 0.5))
        cells = [len(truth), *(f"{np.sum(error <= most)} ({error.max():.2g})" for error, most in errors)]
        print(f"{name:8}" + "".join(f"{cell:>20}" for cell in cells))


def analysis_speed():
    engine = kf.engines.load("diesel")
    traces = engine.traces({"speed": 2500, "fuel": 25}, step_deg=0.2)
    cycles = traces.pressure_bar + np.random.default_rng(0).normal(0, 0.05, (6000, 3600))
    start = time.process_time()
    seconds, _ = timed(partial(analyze, traces.angle_deg, cycles, engine.constants.cylinder), 5)
    on_one_core = 5 * len(cycles) / (time.process_time() - start)
    print(
        f"Analysis of 3,600 samples: {len(cycles) / seconds:,.0f} cycles/s; {on_one_core:,.0f} a CPU second"
    )


def adaptation_speed():
    ranges = {"speed": (2000, 4000), "fuel": (12, 28), "injection": (2, 14), "vane": (20, 70), "egr": (0, 50)}
    rng = np.random.default_rng(0)
    plan = {name: rng.uniform(*ends, 424) for name, ends in ranges.items()}
    data = kf.engines.Simulate(engine="diesel", noise=1).run(plan, seed=1).data
    fitted, later = data.select(np.arange(212)), data.select(np.arange(212, 424))
    inputs = [*ranges, "intake_pressure", "intake_temp", "air_flow", "exhaust_pressure", "exhaust_temp"]
    outputs = ["soc", "burn_duration", "ca10", "ca50", "ca90", "imep"]
    engine = kf.engines.load("diesel").constants.cylinder.model_dump() | {"cylinders": 4}
    for family in ("physics", "hybrid"):
        recipe = Combustion(family=family, roles={"injection_btdc": "injection"}, engine=engine)
        fitting, model = timed(partial(recipe.fit, fitted, inputs=inputs, outputs=outputs))
        first, again = (timed(partial(model.adapt, later), repeats)[0] for repeats in (1, 20))
        print(f"{family}: fit {fitting:.2f} s; 212 steps {1000 * again:.1f} ms ({first:.2f} s at first)")


if __name__ == "__main__":
    analysis_speed()
    adaptation_speed()
    accuracy()
