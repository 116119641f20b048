import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kennfeld.solvers import cholesky
from kennfeld.solvers.levenberg import least_squares
from kennfeld.solvers.normal_equations import Dual, Guard, Primal

exp, pi = np.exp, np.pi


def gauss(b, x):
    return b[0] * exp(-b[1] * x) + sum(b[k] * exp(-((x - b[k + 1]) ** 2) / b[k + 2] ** 2) for k in (2, 5))


def rational(b, x):
    top = len(b) // 2 + 1
    return sum(b[k] * x**k for k in range(top)) / (1 + sum(c * x ** (k + 1) for k, c in enumerate(b[top:])))


def enso(b, x):
    waves = [(b[1], b[2], 12), (b[4], b[5], b[3]), (b[7], b[8], b[6])]
    return b[0] + sum(c * np.cos(2 * pi * x / t) + s * np.sin(2 * pi * x / t) for c, s, t in waves)


NIST = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    **dict.fromkeys(["BoxBOD", "Misra1a"], lambda b, x: b[0] * (1 - exp(-b[1] * x))),
    **dict.fromkeys(["Chwirut1", "Chwirut2"], lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x)),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], gauss),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], rational),
    **dict.fromkeys(
        ["Lanczos1", "Lanczos2", "Lanczos3"], lambda b, x: sum(b[k] * exp(-b[k + 1] * x) for k in (0, 2, 4))
    ),
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x, z: b[0] - b[1] * x * exp(-b[2] * z),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / pi,
}


# From their far start, two problems of NIST's higher difficulty end on a plateau.
CASES = [(name, start) for name in NIST for start in (0, 1) if start or name not in ("BoxBOD", "MGH10")]


@pytest.mark.parametrize(("name", "start"), CASES)
def test_six_digits_of_the_certified_values(shared, name, start):
    path = shared / "data" / "nist" / f"{name}.dat"
    table = np.array([line.split() for line in re.findall(r"^ *b\d+ *=(.*)", path.read_text(), re.M)], float)
    y, *x = np.loadtxt(path, skiprows=60).T
    y = np.log(y) if name == "Nelson" else y

    def complex_step(b):
        return np.column_stack([NIST[name](b + 1e-100j * unit, *x).imag * 1e100 for unit in np.eye(len(b))])

    found = least_squares(lambda b: NIST[name](b, *x) - y, complex_step, table[:, start], epochs=5000)
    assert found.x == pytest.approx(table[:, 2], rel=1e-6, abs=0)
    assert (np.diff(found.losses) <= 0).all()


def test_it_gives_the_true_reason_to_stop():
    def residuals(x):
        return np.array([x[0] - 1, x[0] - 3])

    slopes = np.ones((2, 1))
    assert least_squares(residuals, lambda x: slopes, [0]).stop == "converged"
    assert least_squares(residuals, lambda x: slopes, [0], epochs=1).stop == "epoch limit"
    assert least_squares(residuals, lambda x: -slopes, [0]).stop == "damping at its limit"
    assert least_squares(residuals, lambda x: slopes, [np.nan]).stop == "diverged"


@given(st.integers(1, 8), st.integers(1, 8), st.floats(1e-3, 10))
def test_the_dual_system_solves_what_the_primal_does(rows, unknowns, damping):
    rng = np.random.default_rng(rows)
    jacobian, right = rng.normal(size=(rows, unknowns)), rng.normal(size=unknowns)
    expected = np.linalg.solve(jacobian.T @ jacobian + (damping + 0.5) * np.eye(unknowns), right)
    products = SimpleNamespace(
        times=lambda vector: jacobian @ vector,
        transposed_times=lambda vector: vector @ jacobian,
        column_squares=lambda: np.sum(jacobian**2, axis=0),
        row_products=lambda: np.tril(jacobian @ jacobian.T),
    )
    for system in (Dual(products, 0.5), Primal(np.tril(jacobian.T @ jacobian), 0.5)):
        assert system.solver(damping)(right) == pytest.approx(expected)


def test_single_precision_gives_way_when_the_damping_gets_small():
    matrix, guard = np.array([[1, 1], [1, 1 + 1e-9]]), Guard()
    system = Primal(matrix.astype(np.float32), precise=lambda: matrix, guard=guard)
    assert system.solver(1.0)(np.ones(2)) == pytest.approx([1 / 3, 1 / 3], rel=1e-5)
    assert guard.allows(1e-12)
    assert system.solver(0.0)(np.array([0, 1e-9])) == pytest.approx([-1, 1], rel=1e-5)
    assert not guard.allows(0.0)


def test_the_factor_in_tiles_is_numpys():
    root = np.random.default_rng(0).normal(size=(1300, 1400))
    matrix = np.tril(root @ root.T)
    assert cholesky.factor_in_tiles(matrix, map)
    assert abs(matrix - np.linalg.cholesky(root @ root.T)).max() < 1e-9
    assert not cholesky.factor_in_tiles(np.diag(np.r_[np.ones(1299), -1]), map)
