"""An inverse torque table of the virtual diesel, run on the noise-free engine. All data are simulated."""

import numpy as np
from scipy.stats import qmc

import kennfeld as kf

engine = kf.engines.load("diesel")
random = np.random.default_rng(0)
speed, fuel = qmc.scale(qmc.Halton(2, seed=0).random(150), [1400, 8], [3600, 48]).T
torque = engine.run({"speed": speed, "fuel": fuel})["torque"] * random.normal(1, 0.003, len(speed))
data = {"speed": speed, "fuel": fuel, "torque": torque}
model = kf.models.GaussianProcess().fit(data, inputs=["speed", "fuel"], outputs=["torque"])

axes = {"speed": np.linspace(1600, 3400, 12).tolist(), "demand": np.linspace(60, 220, 12).tolist()}
settings = kf.calibrate.Calibrate(limits=["torque == demand +- 1"], axes=axes, maps={"fuel": {}})
calibration = kf.calibrate.optimise_maps(model, settings)

speed, demand = random.uniform([1600, 60], [3400, 220], (1000, 2)).T
given = engine.run({"speed": speed, "fuel": calibration["fuel"](speed, demand)})["torque"]
print(f"round trip through the model: {calibration.round_trip}")
print(f"largest true error at 1000 points: {abs(given / demand - 1).max():.2%}")
