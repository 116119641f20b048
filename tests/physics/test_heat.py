import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from kennfeld.physics.heat import advance, exchanger_conductance

sizes = st.floats(1e-2, 1e5)
four = st.lists(st.floats(-40, 150), min_size=4, max_size=4)
PAIRS = [(0, 1), (0, 2), (3, 0), (1, 2), (2, 3)]


@given(st.floats(10, 3000), st.floats(50, 2000), st.floats(0.05, 0.95))
def test_exchangers_follow_the_textbook_relations(ua, least, ratio):
    ntu = ua / least
    e = np.exp(-ntu * (1 - ratio))
    counter = (1 - e) / (1 - ratio * e)
    cross = 1 / (1 / (1 - np.exp(-ntu)) + ratio / (1 - np.exp(-ratio * ntu)) - 1 / ntu)
    for flows in ((least, least / ratio), (least / ratio, least)):
        assert exchanger_conductance(ua, *flows) == pytest.approx(counter * least, rel=1e-4)
        assert exchanger_conductance(ua, *flows, "cross") == pytest.approx(cross * least, rel=1e-4)


def test_balanced_and_standing_streams():
    assert exchanger_conductance(300.0, 100.0, 100.0) == pytest.approx(100 * 3 / (1 + 3), rel=1e-4)
    assert 0 <= exchanger_conductance(300.0, 0.0, 100.0, "cross") < 0.01


@given(four, st.lists(sizes, min_size=9, max_size=9), st.floats(1e-2, 1e4))
def test_any_step_conserves_energy_and_never_overshoots(start, numbers, seconds):
    capacities, links = (
        100 * np.array(numbers[:4]),
        [(*p, g) for p, g in zip(PAIRS, numbers[4:], strict=True)],
    )
    later = np.array(advance(start, capacities, [0] * 4, links, [], seconds))
    assert np.average(later, weights=capacities) == pytest.approx(
        np.average(start, weights=capacities), abs=1e-4
    )
    assert min(start) - 1e-4 <= later.min() <= later.max() <= max(start) + 1e-4


def test_the_step_converges_on_the_matrix_exponential_with_second_order():
    capacities, links = (
        np.array([2e4, 1e4, 3e4, 5e3]),
        [(*pair, 40.0 + 20 * k) for k, pair in enumerate(PAIRS)],
    )
    rates = np.diag([-30.0, 0, 0, 0])
    for a, b, g in links:
        rates[[a, b, a, b], [a, b, b, a]] += [-g, -g, g, g]
    settled = np.linalg.solve(-rates, [30 * 10, 2000, 0, 0])
    exact = settled + expm(200 * rates / capacities[:, None]) @ (20 - settled)
    errors = []
    for seconds in (1, 0.5):
        nodes = [20.0] * 4
        for _ in range(round(200 / seconds)):
            nodes = advance(nodes, capacities, [0, 2000, 0, 0], links, [(0, 10, 30)], seconds)
        errors.append(np.abs(nodes - exact).max())
    assert errors[0] < 1e-3
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.1)
