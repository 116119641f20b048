"""A gross error must leave the fit as it would be without that row."""

import numpy as np
import pytest

from kennfeld.models import Polynomial


def test_a_gross_error_in_a_sweep_leaves_the_held_out_errors_of_the_other_rows_as_they_are():
    random = np.random.default_rng(2)
    a, b = random.random((10, 2)).repeat(6, axis=0).T
    c = np.tile(np.linspace(0, 1, 6), 10)
    data = {"a": a, "b": b, "c": c, "y": np.sin(3 * a) + b * c + c**2 + random.normal(0, 0.02, 60)}
    data["y"][7] += 10
    names = {"inputs": ["a", "b", "c"], "outputs": ["y"]}
    robust = Polynomial(robust=True).fit(data, **names)
    without = Polynomial().fit({name: np.delete(column, 7) for name, column in data.items()}, **names)
    assert np.delete(robust.response("y").leave_one_out, 7) == pytest.approx(
        without.response("y").leave_one_out
    )
