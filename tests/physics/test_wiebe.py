import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import weibull_min

from kennfeld.physics import Wiebe


@given(st.floats(-40, 20), st.floats(5, 120), st.floats(1.1, 6), st.floats(2, 8))
def test_the_burn_is_a_weibull_distribution(start, duration, exponent, completeness):
    wiebe = Wiebe(start, duration, exponent, completeness)
    peer = weibull_min(exponent, loc=start, scale=duration * completeness ** (-1 / exponent))
    angles, shares = np.linspace(-60, 140, 41), np.array([0.1, 0.5, 0.9])
    assert wiebe.fraction(angles) == pytest.approx(peer.cdf(angles), abs=1e-12)
    assert wiebe.rate(angles) == pytest.approx(peer.pdf(angles), abs=1e-12)
    assert wiebe.angle(shares) == pytest.approx(peer.ppf(shares))


def test_the_default_duration_burns_all_but_a_thousandth():
    assert Wiebe(-10, 50, 3).fraction(40.0) == pytest.approx(0.999)


def test_derivatives_are_finite_before_the_start():
    import jax

    assert jax.grad(lambda start: Wiebe(start, 50.0, 1.5).rate(-20.0))(0.0) == 0
