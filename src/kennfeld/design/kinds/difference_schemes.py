"""Difference schemes, from which the orthogonal arrays are built.

In a difference scheme over a field of q elements, the difference of any two columns holds each element
equally often. The elements of the field of p ** k are polynomials modulo p, coded as k digits to the base p.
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
class FiniteField:
    """A finite field, as its tables of sums and products."""

    plus: Integers
    times: Integers

    @property
    def negatives(self) -> Integers:
        """For each element, the one that adds to 0 with it."""
        return np.asarray(self.plus.argmin(axis=1))

    @property
    def inverses(self) -> Integers:
        """For each element but 0, the one that multiplies to 1 with it."""
        return np.asarray((self.times == 1).argmax(axis=1))

    @property
    def squares(self) -> Integers:
        """The square of each element."""
        return self.times.diagonal()


@cache
def finite_field(size: int) -> FiniteField | None:
    """The field with this many elements. There is one only for a power of a prime."""
    prime = next((divisor for divisor in range(2, size + 1) if size % divisor == 0), 0)
    degree = next((power for power in range(1, size) if prime**power == size), None)
    if degree is None:
        return None
    places = prime ** np.arange(degree)
    digits = np.arange(size)[:, None] // places % prime
    plus = (digits[:, None] + digits) % prime @ places

    def products(remainder: tuple[int, ...]) -> Integers:
        """The table of products of polynomials, when x ** degree equals `remainder`."""
        times_x = np.vstack([np.eye(degree, dtype=np.int64)[1:], remainder])
        shifted = np.array([digits @ np.linalg.matrix_power(times_x, power) for power in range(degree)])
        return np.asarray(np.einsum("ak,kbd->abd", digits, shifted) % prime @ places)

    # The table is that of a field if no product of non-zero elements is zero.
    tables = map(products, product(range(prime), repeat=degree))
    times = next(table for table in tables if table[1:, 1:].all())
    return FiniteField(plus=plus, times=times)


def kronecker_sum(a: Integers, b: Integers, levels: int) -> Integers:
    """A copy of `b`, shifted by each entry of `a`: in the field of `levels` elements, or else modulo that."""
    field = finite_field(levels)
    left = a[:, None, :, None]
    right = b[None, :, None, :]
    total = field.plus[left, right] if field else (left + right) % levels
    return np.reshape(total, (len(a) * len(b), -1))


@cache
def difference_scheme(rows: int, levels: int) -> Integers:
    """The widest scheme known here. Its first column is zero; at best it is square."""
    if rows % levels:
        return np.zeros((rows, 1), dtype=np.int64)
    two_columns = np.outer(np.arange(rows) % levels, [0, 1])
    field = finite_field(levels)
    if field is None:
        return two_columns
    large_field = finite_field(rows)
    if large_field is not None:
        return large_field.times % levels
    if levels == 2:
        hadamard = _paley_hadamard(rows)
        if hadamard is not None:
            return hadamard
    if rows == 2 * levels:
        return _doubled_scheme(field)
    if rows == 12 and levels == 3:
        return np.array([list(map(int, column)) for column in _TWELVE_OVER_THREE.split()]).T
    if rows % levels**2 == 0:
        return kronecker_sum(difference_scheme(rows // levels, levels), field.times, levels)
    return two_columns


def _paley_hadamard(rows: int) -> Integers | None:
    """A Hadamard matrix by one of Paley's two constructions, with 0 for + and 1 for -."""
    field = finite_field(rows - 1)
    if field is not None and (rows - 1) % 4 == 3:
        signs = _conference_matrix(field, first_column=-1) + np.eye(rows, dtype=np.int64)
        return _normalised(signs)
    half = rows // 2
    field = finite_field(half - 1)
    if field is not None and (half - 1) % 4 == 1:
        off_diagonal = np.kron(_conference_matrix(field, first_column=1), [[1, 1], [1, -1]])
        diagonal = np.kron(np.eye(half, dtype=np.int64), [[1, -1], [-1, -1]])
        return _normalised(off_diagonal + diagonal)
    return None


def _conference_matrix(field: FiniteField, first_column: int) -> Integers:
    """Within a border, the entry (a, b) is 1 if a - b is a square, -1 if it is not, and 0 if a = b."""
    size = len(field.plus)
    character = np.where(np.isin(np.arange(size), field.squares), 1, -1)
    character[0] = 0
    matrix = np.zeros((size + 1, size + 1), dtype=np.int64)
    matrix[0, 1:] = 1
    matrix[1:, 0] = first_column
    matrix[1:, 1:] = character[field.plus[:, field.negatives]]
    return matrix


def _normalised(signs: Integers) -> Integers:
    """Signs as 0 and 1, with each row turned so that it starts with 0."""
    return np.asarray(signs * signs[:, :1] < 0, dtype=np.int64)


def _doubled_scheme(field: FiniteField) -> Integers:
    """The scheme with twice as many rows as a field of odd size has elements: four blocks of quadratics."""
    plus = field.plus
    times = field.times
    squares = field.squares
    half = field.inverses[plus[1, 1]]
    non_square = next(element for element in range(len(plus)) if element not in squares)
    offset = times[plus[non_square, field.negatives[1]], half]  # (non_square - 1) / 2

    def block(cross: int, of_column: int, of_row: int) -> Integers:
        """The entry (r, c) is cross * r * c + of_column * c^2 + of_row * r^2."""
        quadratics = plus[times[of_column, squares], times[of_row, squares][:, None]]
        return np.asarray(plus[times[cross, times], quadratics])

    return np.block(
        [
            [block(1, 0, 0), block(1, 0, times[offset, field.inverses[non_square]])],
            [block(1, half, 0), block(non_square, times[non_square, half], offset)],
        ]
    )
