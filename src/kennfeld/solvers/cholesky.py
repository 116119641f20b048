"""Cholesky factors and inverses, in place and without Python's interpreter lock.

`scipy.linalg.lapack` holds the lock during a call, so fits on two threads would take turns. These
are the same routines, reached through the function pointers that SciPy publishes for Cython.

Every function works on the lower triangle of a C-ordered matrix and leaves the upper one alone.
"""

import ctypes
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.parallel import Spread

_TILE = 384


def factor(matrix: NDArray[Any]) -> bool:
    """Overwrite A with L, where A = L L'. False if A is not positive definite."""
    return _call("potrf", matrix) == 0 and bool(np.isfinite(matrix[-1, -1]))


def factor_in_tiles(matrix: NDArray[Any], spread: Spread) -> bool:
    """`factor`, shared among threads. The tiles are fixed, so the result does not depend on their number."""
    starts = range(0, len(matrix), _TILE)
    if len(starts) < 4:
        return factor(matrix)
    for start in starts:
        columns = np.s_[start : start + _TILE]
        done, corner = matrix[columns, :start], matrix[columns, columns].copy()
        corner -= np.tril(done @ done.T)
        if not factor(corner):
            return False
        matrix[columns, columns] = corner
        invert_factor(corner)
        below = [matrix[at : at + _TILE, : start + _TILE] for at in starts if at > start]
        list(spread(partial(_eliminate, done, np.tril(corner)), below))
    return True


def _eliminate(done: NDArray[Any], inverse: NDArray[Any], strip: NDArray[Any]) -> None:
    before, tile = np.hsplit(strip, [done.shape[1]])
    tile[:] = (tile - before @ done.T) @ inverse.T


def invert_factor(lower: NDArray[Any]) -> None:
    """Overwrite L with its inverse."""
    _call("trtri", lower, b"N")


def invert(lower: NDArray[Any]) -> None:
    """Overwrite L with the inverse of L L'."""
    _call("potri", lower)


def solve(lower: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """The x with L L' x = right."""
    from scipy.linalg import cho_solve

    solution: NDArray[Any] = cho_solve((lower.T, False), right, check_finite=False)
    return solution


def _call(name: str, matrix: NDArray[Any], *flags: bytes) -> int:
    if matrix.shape != (len(matrix), len(matrix)) or not matrix.flags.c_contiguous:
        raise ValueError(f"LAPACK needs a square, C-ordered matrix, not one of shape {matrix.shape}")
    routine = _routine({"float32": "s", "float64": "d"}[matrix.dtype.name] + name, 5 + len(flags))
    size, status = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    routine(
        b"U", *flags, size, matrix.ctypes.data, size, ctypes.byref(status)
    )  # Fortran's upper is C's lower
    return status.value


@cache
def _routine(name: str, arguments: int) -> Any:
    from scipy.linalg import cython_lapack

    capsule = cython_lapack.__pyx_capi__[name]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address_of(capsule, name_of(capsule)))
