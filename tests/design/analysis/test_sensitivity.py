from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from kennfeld import InputError
from kennfeld.core.boundary import Boundary
from kennfeld.design import sobol_indices


def model(points, **formulas):
    names, boundary = list("abc")[: len(points[0])], Boundary(np.array(points, dtype=float))
    return SimpleNamespace(
        inputs=names,
        outputs=list(formulas),
        boundary=boundary,
        predict=lambda data: {name: formula(**data) for name, formula in formulas.items()},
        inside=lambda data: boundary.contains(np.column_stack([data[name] for name in names])),
    )


def test_ishigami_function_whatever_its_offset():
    def ishigami(a, b, c):
        return 1e6 + np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)

    result = sobol_indices(model(list(product([-np.pi, np.pi], repeat=3)), y=ishigami), samples=16384)
    v1, v2, v13 = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    variance, y = v1 + v2 + v13, result.outputs["y"]
    assert y.variance == pytest.approx(variance, rel=0.01)
    for name, first, total in zip("abc", [v1, v2, 0], [v1 + v13, v2, v13], strict=True):
        assert abs(y.first_order[name] - first / variance) < 2 * y.first_order_margin[name] < 0.04
        assert abs(y.total[name] - total / variance) < 2 * y.total_margin[name] < 0.04
    assert result.outside_share == 0


def test_a_triangle_leaves_half_the_box_outside():
    triangle = model([[0, 0], [1, 0], [0, 1]], y=lambda a, b: a + 2 * b, flat=lambda a, b: 0 * a + 0.1)
    result = sobol_indices(triangle, seed=3)
    assert result == sobol_indices(triangle, seed=3)
    assert result.outside_share == pytest.approx(0.5, abs=0.02)
    assert result.outputs["y"].first_order == pytest.approx({"a": 0.2, "b": 0.8}, abs=0.01)
    assert result.outputs["flat"].total == {"a": 0, "b": 0}
    narrowed = sobol_indices(triangle, ranges={"a": [0, 0.5], "b": [0.5, 0.5]})
    assert narrowed.outside_share == 0
    assert narrowed.outputs["y"].total == pytest.approx({"a": 1, "b": 0}, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": 1000}, "power of two"),
        ({"ranges": {"A": [0, 1]}}, 'did you mean "a"'),
        ({"ranges": {"a": [1, 0]}}, "no range"),
        ({"ranges": {"a": [0, 2]}}, 'no number for "y"'),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        sobol_indices(model([[0], [1]], y=lambda a: np.where(a > 1, np.nan, a)), **arguments)
