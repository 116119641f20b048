"""Is it worth calling LAPACK through ctypes? Cholesky factors and inverses beside SciPy's and NumPy's.

Each way works through the same matrices on one thread and on two, with one BLAS thread each, as fits do.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.linalg import lapack
from timing import timed

from kennfeld.core.parallel import one_blas_thread
from kennfeld.solvers import cholesky


def with_ctypes(inverse, matrix):
    lower = matrix.copy()
    cholesky.factor(lower)
    if inverse:
        cholesky.invert(lower)


def with_scipy(inverse, matrix):
    upper, _ = lapack.dpotrf(matrix.copy().T, clean=False, overwrite_a=True)
    if inverse:
        lapack.dpotri(upper, overwrite_c=True)


def with_numpy(inverse, matrix):
    np.linalg.cholesky(matrix)
    if inverse:
        np.linalg.inv(matrix)  # NumPy has no inverse from a factor


def milliseconds(work, matrices, threads):
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        seconds, _ = timed(lambda: list(pool.map(work, matrices)), 3)
    return 1e3 * seconds / len(matrices)


def main():
    print(f"{'ms a matrix':32}{'ctypes':>8}{'SciPy':>8}{'NumPy':>8}")
    for size, count in ((300, 40), (1000, 4)):
        root = np.random.default_rng(0).normal(size=(size, size))
        matrices = [root @ root.T + np.eye(size)] * count
        for inverse in (False, True):
            for threads in (1, 2):
                times = [
                    milliseconds(partial(way, inverse), matrices, threads)
                    for way in (with_ctypes, with_scipy, with_numpy)
                ]
                label = f"{size} rows, {'inverse' if inverse else 'factor'}, {threads} threads"
                print(f"{label:32}" + "".join(f"{time:8.2f}" for time in times))


if __name__ == "__main__":
    main()
