"""Cholesky factors and inverses, in place and without Python's interpreter lock.

`scipy.linalg.lapack` holds the lock during a call, so fits on two threads would take turns. These
are the same routines, reached through the function pointers that SciPy publishes for Cython.
`benchmarks/bypasses.py` measures the gain.

Every function works on the lower triangle of a C-ordered matrix and leaves the upper one alone.
"""

import ctypes
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.parallel import Spread

_TILE = 384
_MIN_TILES = 4  # along the diagonal; a smaller matrix is factored in one piece
_PREFIXES = {"float32": "s", "float64": "d"}  # of LAPACK's routines


def factor(matrix: NDArray[Any]) -> bool:
    """Overwrite A with L, where A = L L'. False if A is not positive definite."""
    return _call("potrf", matrix) == 0 and bool(np.isfinite(matrix[-1, -1]))


def factor_in_tiles(matrix: NDArray[Any], spread: Spread) -> bool:
    """`factor`, shared among threads. The tiles are fixed, so the result does not depend on their number.

    It is the left-looking block algorithm. For each column j of tiles, with k over the columns before it,

        L_jj = chol(A_jj - Σ L_jk L_jk'),    L_ij = (A_ij - Σ L_ik L_jk') L_jj'^-1

    and the tiles i below the diagonal are independent of each other.
    """
    starts = range(0, len(matrix), _TILE)
    if len(starts) < _MIN_TILES:
        return factor(matrix)
    for start in starts:
        block = slice(start, start + _TILE)
        finished = matrix[block, :start]
        diagonal_tile = matrix[block, block].copy()
        diagonal_tile -= np.tril(finished @ finished.T)
        if not factor(diagonal_tile):
            return False
        matrix[block, block] = diagonal_tile
        invert_factor(diagonal_tile)
        strips = [matrix[row : row + _TILE, : start + _TILE] for row in starts if row > start]
        list(spread(partial(_finish_tile, finished, np.tril(diagonal_tile)), strips))
    return True


def _finish_tile(finished: NDArray[Any], inverse: NDArray[Any], strip: NDArray[Any]) -> None:
    """Overwrite A_ij, the last tile of this strip of rows, with L_ij."""
    before, tile = np.hsplit(strip, [finished.shape[1]])
    tile[:] = (tile - before @ finished.T) @ inverse.T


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
    routine = _routine(_PREFIXES[matrix.dtype.name] + name, arguments=5 + len(flags))
    triangle = b"U"  # Fortran's upper triangle is C's lower one
    size = ctypes.byref(ctypes.c_int(len(matrix)))
    status = ctypes.c_int()
    routine(triangle, *flags, size, matrix.ctypes.data, size, ctypes.byref(status))
    return status.value


@cache
def _routine(name: str, arguments: int) -> Any:
    """A LAPACK routine that takes so many pointers. ctypes releases the lock while it runs."""
    from scipy.linalg import cython_lapack

    get_name_type = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer_type = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_name = get_name_type(("PyCapsule_GetName", ctypes.pythonapi))
    get_pointer = get_pointer_type(("PyCapsule_GetPointer", ctypes.pythonapi))

    capsule = cython_lapack.__pyx_capi__[name]
    address = get_pointer(capsule, get_name(capsule))
    routine_type = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)
    return routine_type(address)
