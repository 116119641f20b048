import math

import jax
import numpy as np
import pytest
from scipy.integrate import simpson, solve_ivp

from kennfeld.engines.virtual.constants import Walls
from kennfeld.engines.virtual.equations.closed_cycle import Burn, Charge, closed_cycle
from kennfeld.physics import AIR, Cylinder, Gas, Wiebe, burnt_gas

CYLINDER = Cylinder(bore_mm=80, stroke_mm=90, rod_mm=150, compression_ratio=10)
MASS = 5e-4
FIRED = Charge(AIR.times(MASS), burnt_gas(MASS, MASS / 20, 14.5), 1e5, MASS / 20 * 43e6)
BURN = Wiebe(math.radians(-20), math.radians(60), 3.0)


def integrate(charge, wiebe, *, woschni_factor=1.0, start=-2.6, end=2.3, steps=40):
    walls = Walls(temperature_k=430, woschni_factor=woschni_factor, intake_heating=0, exhaust_cooling=0)

    def run(one):
        burn = Burn((1.0,), (Wiebe(*(value * one for value in wiebe)),))
        return closed_cycle(
            CYLINDER, walls, charge, burn, start=start * one, end=end * one, speed=40 * one, steps=steps
        )

    with jax.enable_x64(True):
        compiled = jax.jit(run, compiler_options={"xla_backend_optimization_level": 0})
        return jax.tree.map(lambda values: np.asarray(values)[..., 0], compiled(np.ones(1)))


@pytest.fixture(scope="module")
def cycles():
    return {steps: integrate(FIRED, BURN, steps=steps) for steps in (20, 40, 320)}


def test_with_losses_off_it_is_the_otto_cycle():
    perfect = Gas(287.0, 287.0 / 0.4, 0.0).times(MASS)
    instant = Wiebe(-0.005, 0.01, 3.0)
    charge = Charge(perfect, perfect, 1e5, 1000.0)
    cycle = integrate(charge, instant, woschni_factor=0, start=-math.pi, end=math.pi, steps=80)
    assert cycle.work / 1000 == pytest.approx(1 - 10**-0.4, rel=1e-4)
    assert cycle.wall_heat == 0


def test_the_energy_balance_closes_by_another_route(cycles):
    cycle = cycles[40]
    work = simpson(cycle.pressure * CYLINDER.volume_slope(cycle.angle), x=cycle.angle)
    gain = FIRED.burnt.energy(cycle.temperature[-1]) - FIRED.unburnt.energy(cycle.temperature[0])
    assert work + cycle.wall_heat + gain == pytest.approx(FIRED.heat, rel=0.005)
    assert abs(cycle.imbalance) < 1e-4 * FIRED.heat
    assert 0.1 < cycle.wall_heat / FIRED.heat < 0.3


def test_it_converges_with_the_step_at_fourth_order(cycles):
    coarse, usual = (abs(cycles[steps].work / cycles[320].work - 1) for steps in (20, 40))
    assert usual < 1e-4
    assert coarse / usual > 10


def test_it_agrees_with_an_adaptive_solver_of_the_pressure_equation():
    perfect = Gas(287.0, 287.0 / 0.3, 0.0).times(MASS)
    cycle = integrate(Charge(perfect, perfect, 1e5, 1000.0), BURN, woschni_factor=0)

    def slope(angle, pressure):
        return (300 * BURN.rate(angle) - 1.3 * pressure * CYLINDER.volume_slope(angle)) / CYLINDER.volume(
            angle
        )

    peer = solve_ivp(slope, (-2.6, 2.3), [1e5], t_eval=np.clip(cycle.angle, -2.6, 2.3), rtol=1e-9).y[0]
    assert cycle.pressure == pytest.approx(peer, rel=2e-4)
    assert cycle.slope == pytest.approx(slope(cycle.angle, peer), abs=1e-3 * cycle.slope.max())


def test_a_double_burn_is_inverted():
    burn = Burn((0.3, 0.7), (Wiebe(0.0, 0.15, 3.0), Wiebe(0.0, 1.2, 1.7)))
    shares = np.array([0.1, 0.5, 0.9])
    with jax.enable_x64(True):
        angles = np.asarray(jax.jit(burn.angle)(shares))
    assert burn.fraction(angles) == pytest.approx(shares, abs=1e-7)
