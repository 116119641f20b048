"""Three functions of base + correction x factor on the virtual diesel, against the best of that structure.

All data are simulated. The reference is found without kennfeld's models and map optimiser: L-BFGS on an
augmented Lagrangian of the noise-free engine, with the same tables and the limits at their cells.

    python benchmarks/ecu_functions.py [breakpoints on speed and fuel] [runs]
"""

import sys
import time

import numpy as np
from scipy.optimize import minimize
from scipy.stats import qmc

import kennfeld as kf
from kennfeld.core.maps import grid_points

AXES = {"speed": (1600, 3200), "fuel": (15, 38), "altitude": (0, 3000)}
CONTROLS = {"injection": (0, 16), "rail_pressure": (600, 1700), "vane": (25, 75)}
LIMITS = {"peak_pressure": 135, "exhaust_temp": 700}
OUTPUTS = ["bsfc", *LIMITS]
LOW, HIGH = np.transpose(list(CONTROLS.values()))
ENGINE = kf.engines.load("diesel")


def engine(x):
    """The noise-free responses, a column for each."""
    return ENGINE.run(dict(zip([*AXES, *CONTROLS], x.T, strict=True))).matrix(OUTPUTS)


def fitted_model(runs):
    """The plan reaches a little beyond the tables, and some of its runs lie on its faces."""
    low, high = np.transpose([(1400, 3400), (12, 41), (0, 3400), *CONTROLS.values()])
    shares = np.clip(1.3 * qmc.Halton(6, seed=0).random(runs) - 0.15, 0, 1)
    x = low + (high - low) * shares
    y = engine(x) * (1 + np.random.default_rng(0).normal(size=(runs, 3)) * [0.003, 0.005, 0.005])
    data = dict(zip([*AXES, *CONTROLS, *OUTPUTS], np.hstack([x, y]).T, strict=True))
    return kf.models.GaussianProcess().fit(data, inputs=[*AXES, *CONTROLS], outputs=OUTPUTS)


def settings_of(count):
    axes = {name: np.linspace(*ends, count).tolist() for name, ends in AXES.items()}
    axes["altitude"] = [0, 1000, 2000, 3000]
    functions = {}
    tables = {}
    for name in CONTROLS:
        functions[name] = f"KF_{name}(speed, fuel) + KF_ALT_{name}(speed, fuel) * KL_{name}(altitude)"
        pinned = [{"at": [0], "value": 0}, {"at": [3000], "value": 1}]
        tables |= {f"KF_{name}": {}, f"KF_ALT_{name}": {}, f"KL_{name}": {"range": [0, 1], "pinned": pinned}}
    limits = [f"{name} <= {bound}" for name, bound in LIMITS.items()]
    return kf.calibrate.Calibrate(
        minimize="bsfc", limits=limits, axes=axes, functions=functions, tables=tables
    )


def flashed(calibration, positions):
    speed, fuel, altitude = positions.T
    columns = [
        calibration[f"KF_{name}"](speed, fuel)
        + calibration[f"KF_ALT_{name}"](speed, fuel) * calibration[f"KL_{name}"](altitude)
        for name in CONTROLS
    ]
    return np.column_stack([positions, *columns])


def best_of_structure(calibration):
    """The least true mean bsfc, and its largest relative excess over a limit.

    The unknowns are the settings at sea level and at the top, as shares of their ranges, and the factors.
    """
    cells = grid_points(calibration.breakpoints)
    count = len(cells) // 4
    start = ((flashed(calibration, cells)[:, 3:] - LOW) / (HIGH - LOW)).reshape(4, count, 3)
    bounds = np.array(list(LIMITS.values()))
    multipliers = np.zeros((len(cells), 2))
    weight = 200.0

    def responses(shares):
        return engine(
            np.hstack([np.tile(cells, (len(shares) // len(cells), 1)), LOW + (HIGH - LOW) * shares])
        )

    def unpacked(u):
        sea, top = u[:-6].reshape(2, count, 3)
        factors = np.vstack([np.zeros(3), u[-6:].reshape(2, 3) / count**0.5, np.ones(3)])[:, None]
        return (sea + (top - sea) * factors).reshape(-1, 3), top - sea, factors

    def lagrangian(u):
        shares, correction, factors = unpacked(u)
        steps = np.where(shares > 0.5, -1e-3, 1e-3)
        found = responses(np.vstack([shares, *(shares + steps * unit for unit in np.eye(3))]))
        found = found.reshape(4, len(cells), 3)
        broken = np.maximum(found[..., 1:] / bounds - 1 + multipliers / weight, 0)
        cost = found[..., 0] / 230 + weight / 2 * np.sum(broken**2, axis=-1)
        slopes = ((cost[1:] - cost[0]).T / steps).reshape(4, count, 3)
        by_factor = np.sum(slopes * correction, axis=1)[1:3] / count**0.5
        by_end = [np.sum(slopes * (1 - factors), axis=0), np.sum(slopes * factors, axis=0)]
        return cost[0].sum(), np.r_[np.ravel(by_end), by_factor.ravel()]

    factors = np.transpose([calibration[f"KL_{name}"].values[1:3] for name in CONTROLS])
    u = np.r_[start[[0, 3]].ravel().clip(0, 1), factors.ravel() * count**0.5]
    box = [(0, 1)] * (len(u) - 6) + [(0, count**0.5)] * 6
    for _ in range(3):
        u = minimize(lagrangian, u, jac=True, method="L-BFGS-B", bounds=box, options={"maxfun": 25}).x
        found = responses(unpacked(u)[0])
        multipliers = np.maximum(multipliers + weight * (found[:, 1:] / bounds - 1), 0)
    return found[:, 0].mean(), np.max(found[:, 1:] / bounds - 1)


def main(count=12, runs=400):
    model = fitted_model(runs)
    began = time.perf_counter()
    processor = time.process_time()
    calibration = kf.calibrate.optimise_maps(model, settings_of(count))
    print(f"{time.perf_counter() - began:.0f} s, {time.process_time() - processor:.0f} s of processor time")
    print(f"converged: {calibration.converged}; extrapolated cells: {calibration.extrapolated.sum()}")

    low, high = np.transpose(list(AXES.values()))
    between = np.random.default_rng(1).uniform(low, high, (3000, 3))
    largest = engine(flashed(calibration, between))[:, 1:].max(axis=0)
    print(f"largest true values at 3000 points between the breakpoints: {largest} of {LIMITS}", flush=True)
    achieved = engine(flashed(calibration, grid_points(calibration.breakpoints)))[:, 0].mean()
    best, excess = best_of_structure(calibration)
    print(f"true bsfc {achieved:.2f}; best {best:.2f}, within {excess:.2%} of the limits")
    print(f"loss {achieved / best - 1:.2%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
