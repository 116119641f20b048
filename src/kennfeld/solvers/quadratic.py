"""Small convex quadratic programmes, as least-distance problems (Lawson and Hanson, chapter 23).

To minimise x' H x / 2 - b' x subject to A x >= c, let H = L L', and let x0 be the unconstrained minimum.
With z = L' (x - x0), the problem is to find the shortest z with

    G z >= h,    G = A L'^-1,    h = c - A x0

Its dual is a non-negative least-squares problem: minimise |E u - e| over u >= 0, where E stacks G' on h',
and e is the last unit vector. With the residual r = E u - e, the solution is z = -r[:-1] / r[-1].
"""

import numpy as np

from kennfeld.core.arrays import Floats


def minimise_quadratic(hessian: Floats, linear: Floats, rows: Floats, lower: Floats) -> Floats:
    """The x that minimises `x' hessian x / 2 - linear' x`, subject to `rows @ x >= lower`.

    Only the constraints that have been violated enter the dual problem, which is solved again until no
    further one is.
    """
    from scipy.linalg import cholesky, solve_triangular

    root = cholesky(hessian, lower=True)
    unconstrained = solve_triangular(root, solve_triangular(root, linear, lower=True), lower=True, trans="T")
    x = unconstrained
    included = np.zeros(len(lower), dtype=bool)
    while True:
        newly_violated = (rows @ x < lower) & ~included
        if not newly_violated.any():
            return np.asarray(x)
        included |= newly_violated
        normals = solve_triangular(root, rows[included].T, lower=True)
        gaps = lower[included] - rows[included] @ unconstrained
        scale, scaled_z = _shortest_vector(normals, gaps)
        x = unconstrained + scale * solve_triangular(root, scaled_z, lower=True, trans="T")


def _shortest_vector(normals: Floats, gaps: Floats) -> tuple[float, Floats]:
    """The shortest z with `normals' z >= gaps`, as a scale and z over that scale.

    The scale is the distance to the farthest constraint, so that the problem is solved near unit size.
    """
    from scipy.optimize import nnls

    lengths = np.linalg.norm(normals, axis=0)
    scale = np.max(gaps / lengths)
    matrix = np.vstack([normals, gaps / scale]) / lengths
    target = np.r_[np.zeros(len(normals)), 1]
    multipliers, _ = nnls(matrix, target, maxiter=30 * len(gaps))
    residual = matrix @ multipliers - target
    return scale, -residual[:-1] / residual[-1]
