"""Each correlation against its published form, worked in the published units."""

import math

import numpy as np
import pytest

from kennfeld import physics


def test_standard_atmosphere():
    pressure, temperature = physics.standard_atmosphere(np.array([0.0, 1000, 5000]))
    assert pressure == pytest.approx([101_325, 89_875, 54_020], abs=2)
    assert temperature == pytest.approx([288.15, 281.65, 255.65])


def test_woschni():
    expected = 3.26 * 0.08**-0.2 * 5000**0.8 * 2000**-0.55 * (2.28 * 10 + 3.24e-3 * 3000) ** 0.8
    assert physics.woschni(0.08, 50e5, 2000.0, 10.0, 3000.0) == pytest.approx(expected)


def test_friction():
    friction = physics.Friction(
        constant_bar=0.4, peak_pressure_share=0.005, linear_bar=0.3, quadratic_bar=0.1
    )
    assert friction.mean_pressure(100e5, 20.0) == pytest.approx((0.4 + 0.5 + 0.6 + 0.4) * 1e5)


@pytest.mark.parametrize("equivalence", [0.9, 1.0, 1.2, 1.4])
@pytest.mark.parametrize("dilution", [0, 0.1, 0.2])
def test_flame_speed_follows_the_measured_fit(equivalence, dilution):
    published = (0.305 - 0.549 * (equivalence - 1.21) ** 2) * (1 - 2.06 * dilution**0.77)
    assert physics.flame_speed(101_325.0, 298.0, equivalence, dilution) == pytest.approx(published, rel=0.04)


def test_autoignition_time():
    milliseconds = 17.68 * 0.95**3.402 * 40**-1.7 * math.exp(3800 / 850)
    assert physics.autoignition_time(40 * 101_325.0, 850.0, 95.0) == pytest.approx(milliseconds / 1000)


def test_ignition_delay():
    # 2.12 x exp(8251.2 x (1 / 7066.9 - 1 / 17190) + (21.2 / 27.6) ** 0.63) = 9.83 deg
    assert math.degrees(physics.ignition_delay(40e5, 850.0, 8.0, 50.0)) == pytest.approx(9.83, abs=0.01)
    assert np.isnan(physics.ignition_delay(10e5, 850.0, 8.0, 50.0))


def test_zeldovich_starts_at_the_textbook_rate():
    total = 50e5 / (8.314 * 2500) / 1e6  # mol/cm³
    initial = 6e16 / 50 * math.exp(-69_090 / 2500) * math.sqrt(0.02 * total) * 0.74 * total
    equilibrium, rate = physics.zeldovich(50e5, 2500.0, 0.02)
    assert equilibrium * rate * total == pytest.approx(initial)
    # JANAF: log10 Kp of NO at 2500 K is -1.227.
    assert equilibrium == pytest.approx(10**-1.227 * math.sqrt(0.02 * 0.74), rel=0.01)


def test_hiroyasu():
    assert physics.hiroyasu(100e5, 2000.0, 0.1) == pytest.approx((1, 1))
    assert physics.hiroyasu(200e5, 2000.0, 0.05) == pytest.approx((2**0.5, 2**1.8 / 2))
    chill = (1 / 2000 - 1 / 1800) / 1.987  # activation energies are published in cal/mol
    expected = math.exp(12_500 * chill), math.exp(14_000 * chill)
    assert physics.hiroyasu(100e5, 1800.0, 0.1) == pytest.approx(expected, rel=1e-3)
