"""Small convex quadratic programmes."""

import numpy as np

from kennfeld.core.arrays import Floats


def minimise_quadratic(hessian: Floats, pull: Floats, rows: Floats, least: Floats) -> Floats:
    """The x that makes `x' hessian x / 2 - pull' x` least, with `rows @ x >= least`.

    The multipliers are a non-negative least-squares problem (Lawson and Hanson's least distance). Only
    the constraints that have been broken enter it.
    """
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import nnls

    root = cholesky(hessian, lower=True)
    x = free = solve_triangular(root, solve_triangular(root, pull, lower=True), lower=True, trans="T")
    seen = np.zeros(len(least), dtype=bool)
    while (new := (rows @ x < least) & ~seen).any():
        seen |= new
        whitened, gaps = solve_triangular(root, rows[seen].T, lower=True), least[seen] - rows[seen] @ free
        lengths = np.linalg.norm(whitened, axis=0)
        size = np.max(gaps / lengths)
        matrix, target = np.vstack([whitened, gaps / size]) / lengths, np.r_[np.zeros(len(x)), 1]
        residual = matrix @ nnls(matrix, target, maxiter=30 * len(gaps))[0] - target
        x = free - size * solve_triangular(root, residual[:-1] / residual[-1], lower=True, trans="T")
    return np.asarray(x)
