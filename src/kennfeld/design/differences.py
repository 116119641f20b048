"""Difference schemes, from which the orthogonal arrays are built.

In a difference scheme over a field of q elements, the difference of any two columns holds each element
equally often. The elements of the field of p ** k are coded as k digits to the base p.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from kennfeld.core.arrays import Integers

# No formula gives this one. It is the first that a depth-first search over balanced columns finds.
_TWELVE_OVER_THREE = (
    "000000000000 000011112222 000102221112 001220120121 010221202011 012012020211 "
    "012120012102 012202111020 021020211210 021102102201 021211021002 022111200120"
)


@dataclass(frozen=True, eq=False)
class Field:
    """A finite field, as its tables of sums and products."""

    prime: int
    plus: Integers
    times: Integers


@cache
def field(size: int) -> Field | None:
    """The field with this many elements. There is one only for a power of a prime."""
    prime = next((p for p in range(2, size + 1) if size % p == 0), 0)
    degree = next((k for k in range(1, size) if prime**k == size), 0)
    if not degree:
        return None
    places = prime ** np.arange(degree)
    digits = np.arange(size)[:, None] // places % prime
    plus = (digits[:, None] + digits) % prime @ places

    def products(remainder: tuple[int, ...]) -> Integers:
        """The table of products of polynomials, when x ** degree equals `remainder`."""
        times_x = np.vstack([np.eye(degree, dtype=np.int64)[1:], remainder])
        shifted = np.array([digits @ np.linalg.matrix_power(times_x, k) for k in range(degree)])
        return np.asarray(np.einsum("ak,kbd->abd", digits, shifted) % prime @ places)

    tables = map(products, product(range(prime), repeat=degree))
    return Field(prime, plus, next(table for table in tables if table[1:, 1:].all()))


def add(a: Integers, b: Integers, levels: int) -> Integers:
    """The Kronecker sum: a copy of `b`, shifted by each entry of `a`."""
    numbers, left, right = field(levels), a[:, None, :, None], b[None, :, None, :]
    total = numbers.plus[left, right] if numbers else (left + right) % levels
    return np.reshape(total, (len(a) * len(b), -1))


@cache
def difference_scheme(rows: int, levels: int) -> Integers:
    """The widest scheme known here. Its first column is zero; at best it is square."""
    if rows % levels:
        return np.zeros((rows, 1), dtype=np.int64)
    if (small := field(levels)) is not None:
        if (large := field(rows)) is not None:
            return large.times % levels
        if levels == 2 and (scheme := _paley(rows)) is not None:
            return scheme
        if rows == 2 * levels:
            return _doubled(small)
        if (rows, levels) == (12, 3):
            return np.array([list(map(int, column)) for column in _TWELVE_OVER_THREE.split()]).T
        if rows % levels**2 == 0:
            return add(difference_scheme(rows // levels, levels), small.times, levels)
    return np.outer(np.arange(rows) % levels, [0, 1])


def _paley(rows: int) -> Integers | None:
    """A Hadamard matrix by Paley's two constructions, with 0 for + and 1 for -."""
    for size, remainder in ((rows - 1, 3), (rows // 2 - 1, 1)):
        if size % 4 != remainder or (numbers := field(size)) is None:
            continue
        character = np.where(np.isin(np.arange(size), numbers.times.diagonal()), 1, -1)
        character[0] = 0
        core = np.zeros((size + 1, size + 1), dtype=np.int64)
        core[0, 1:], core[1:, 0] = 1, -1 if remainder == 3 else 1
        core[1:, 1:] = character[numbers.plus[:, numbers.plus.argmin(axis=1)]]
        unit = np.eye(size + 1, dtype=np.int64)
        if remainder == 3:
            signs = core + unit
        else:
            signs = np.kron(core, [[1, 1], [1, -1]]) + np.kron(unit, [[1, -1], [-1, -1]])
        return np.asarray(signs * signs[:, :1] < 0, dtype=np.int64)
    return None


def _doubled(numbers: Field) -> Integers:
    """The scheme with twice as many rows as a field of odd size has elements: four blocks of quadratics."""
    plus, times, size = numbers.plus, numbers.times, len(numbers.plus)
    minus, inverse = plus.argmin(axis=1), (times == 1).argmax(axis=1)
    squares, half = times.diagonal(), inverse[plus[1, 1]]
    non_square = next(element for element in range(size) if element not in squares)
    offset = times[plus[non_square, minus[1]], half]

    def block(cross: int, of_column: int, of_row: int) -> Integers:
        quadratics = plus[times[of_column, squares], times[of_row, squares][:, None]]
        return np.asarray(plus[times[cross, times], quadratics])

    return np.block(
        [
            [block(1, 0, 0), block(1, 0, times[offset, inverse[non_square]])],
            [block(1, half, 0), block(non_square, times[non_square, half], offset)],
        ]
    )
