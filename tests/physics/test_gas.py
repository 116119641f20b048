import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from kennfeld.physics import AIR, PRODUCTS, burnt_gas

KELVIN = np.array([300.0, 600, 1000, 1500, 2000, 2500])
# Molar heat capacities in J/(mol K), from the JANAF tables.
N2 = np.array([29.125, 30.110, 32.697, 34.843, 35.971, 36.616])
O2 = np.array([29.385, 32.090, 34.870, 36.544, 37.741, 38.856])
CO2 = np.array([37.221, 47.321, 54.308, 58.379, 60.350, 61.471])
H2O = np.array([33.596, 36.325, 41.268, 47.090, 51.180, 53.904])


def test_heat_capacities_follow_the_tables():
    air = (0.7809 * N2 + 0.2095 * O2 + 0.0096 * 20.786) / 28.965e-3
    products = (0.735 * N2 + 0.125 * CO2 + 0.14 * H2O) / 28.6e-3
    assert AIR.cp(KELVIN) == pytest.approx(air, rel=0.015)
    assert PRODUCTS.cp(KELVIN) == pytest.approx(products, rel=0.015)
    assert AIR.gamma(300.0) == pytest.approx(1.4, abs=0.001)


@given(st.floats(250, 3200), st.floats(0, 1))
def test_enthalpy_integrates_cp_and_inverts(temperature, share):
    gas = AIR.times(1 - share).plus(PRODUCTS.times(share))
    assert gas.enthalpy(temperature) == pytest.approx(quad(gas.cp, 298.15, temperature)[0], abs=0.01)
    assert gas.energy(temperature) - gas.energy(500.0) == pytest.approx(
        quad(gas.cv, 500, temperature)[0], abs=0.01
    )
    assert gas.temperature(gas.enthalpy(temperature)) == pytest.approx(temperature, abs=0.01)


def test_burnt_gas_runs_from_air_to_products():
    assert burnt_gas(1.0, 0.0, 14.6) == pytest.approx(AIR)
    assert burnt_gas(14.6, 1.0, 14.6) == pytest.approx(PRODUCTS.times(15.6))


def test_rich_octane_has_the_moles_of_its_reaction():
    # C8H18 + 10 (O2 + 3.773 N2) -> 3 CO2 + 5 CO + 9 H2O + 37.73 N2
    fuel, ratio = 0.11423, 15.13
    gas = burnt_gas(0.8 * ratio * fuel, fuel, ratio, missing_air=0.2 * ratio * fuel)
    assert gas.constant / 8.3145 == pytest.approx(54.73, rel=0.005)
