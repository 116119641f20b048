"""Four 12 x 12 maps with slope limits and one limit on a response, beside SciPy's SLSQP.

Both solvers get the same programme, start and exact derivatives. The data are simulated.
"""

from functools import lru_cache

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import coo_array
from timing import timed

from kennfeld.calibrate import Calibrate, optimise_maps
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.solve import WorkingSet
from kennfeld.models import Polynomial
from kennfeld.solvers.nlp import minimise

CONTROLS = ["spark", "cam", "egr", "rail"]


def calibration():
    x = np.random.default_rng(0).uniform(-1, 1, (2000, 6))
    speed, load, u = x[:, 0], x[:, 1], x[:, 2:]
    best = 0.4 * np.column_stack([np.sin(2 * speed) * load, speed**2 - load, speed * load, np.cos(2 * load)])
    fuel = ((u - best) ** 2).sum(axis=1) + 0.4 * u[:, 0] * u[:, 1] + 0.3 * u[:, 2] ** 4
    nox = np.exp(0.8 * load + 0.7 * u[:, 0] - 0.6 * u[:, 2])
    inputs = ["speed", "load", *CONTROLS]
    data = dict(zip(inputs, x.T, strict=True)) | {"fuel": fuel, "nox": nox}
    axis = list(np.linspace(-0.7, 0.7, 12))
    settings = Calibrate(
        minimize="fuel",
        limits=["nox <= 1.2"],
        axes={"speed": axis, "load": axis},
        maps={name: {"max_step": 0.04} for name in CONTROLS},
    )
    return Polynomial(degree=4).fit(data, inputs=inputs, outputs=["fuel", "nox"]), settings


def slsqp(programme, start):
    """It takes no slack variables: they are held at zero, which makes its problem smaller."""
    size, (low, high) = programme.size, programme.constraint_bounds
    two_sided = np.isfinite(low)

    @lru_cache(1)
    def at(key):
        return programme.evaluate(np.r_[np.frombuffer(key), np.zeros(len(start) - size)])

    def margins(x):
        values = at(x.tobytes()).constraints
        return np.r_[high - values, (values - low)[two_sided]]

    def slopes(x):
        jacobian = coo_array((at(x.tobytes()).jacobian, programme.jacobian_pattern)).toarray()[:, :size]
        return np.vstack([-jacobian, jacobian[two_sided]])

    return minimize(
        lambda x: at(x.tobytes()).objective,
        start[:size],
        jac=lambda x: at(x.tobytes()).gradient[:size],
        bounds=np.transpose(programme.bounds)[:size],
        constraints={"type": "ineq", "fun": margins, "jac": slopes},
        method="SLSQP",
        options={"maxiter": 500},
    )


def main():
    model, settings = calibration()
    problem = MapProblem.of(model, settings)
    work = WorkingSet(problem, np.ones(1))
    flat = np.zeros(len(problem.grid.owner))
    work.active[:, problem.grid.cell_points] = True
    programme = work.solve(flat).programme
    start = programme.start(flat)
    seconds, ours = timed(lambda: minimise(programme, start, barrier=1e-2), 3)
    peer_seconds, peer = timed(lambda: slsqp(programme, start))
    print(f"kennfeld {seconds:8.3f} s, {ours.iterations:3} iterations, objective {ours.objective:.6f}")
    print(f"SLSQP    {peer_seconds:8.3f} s, {peer.nit:3} iterations, objective {peer.fun:.6f}")
    gap = abs(ours.x[: programme.size] - peer.x).max()
    print(f"speed-up {peer_seconds / seconds:.0f}x; the maps differ by at most {gap:.1e} of their range")
    whole = timed(lambda: optimise_maps(model, settings))[0]
    print(f"with the global start, the boundary and the audit: {whole:.2f} s")


if __name__ == "__main__":
    main()
