"""What an engineer expects of an engine."""

import numpy as np
import pytest

from kennfeld.engines import load

SI, LPG, DIESEL = load("si"), load("lpg"), load("diesel")
CRUISE = {"speed": 2000, "fuel": 25, "vane": 65}


def rises(values):
    return bool((np.diff(values) > 0).all())


def peak(values):
    """Position of the one maximum, which must be interior."""
    top = int(np.argmax(values))
    assert 0 < top < len(values) - 1
    assert rises(values[: top + 1])
    assert rises(-values[top:])
    return top


@pytest.mark.parametrize(("speed", "pressure"), [(1500, 90), (2000, 50), (3500, 70), (5500, 100)])
def test_torque_has_one_peak_over_spark_with_ca50_near_8(speed, pressure):
    sweep = SI.run({"speed": speed, "manifold_pressure": pressure, "spark": np.linspace(-5, 55, 121)})
    assert sweep["ca50"][peak(sweep["torque"])] == pytest.approx(8, abs=4)


def test_knock_rises_with_advance_and_load_and_falls_with_speed():
    point = {"speed": 2000, "manifold_pressure": 80, "spark": 20}
    assert rises(SI.run(point | {"spark": np.linspace(-5, 35, 20)})["knock"])
    assert rises(SI.run(point | {"manifold_pressure": np.linspace(30, 100, 20)})["knock"])
    assert rises(-SI.run(point | {"speed": np.linspace(1000, 6000, 20)})["knock"])


def test_retard_buys_less_nox_with_fuel_heat_and_stability():
    sweep = SI.run({"speed": 2500, "manifold_pressure": 70, "spark": np.linspace(0, 18, 10)})
    assert rises(sweep["nox"])
    assert all(rises(-sweep[name]) for name in ("bsfc", "exhaust_temp", "cov_imep"))


def test_the_mixture_moves_torque_nox_heat_and_hc():
    sweep = SI.run({"speed": 3000, "manifold_pressure": 80, "lambda": np.linspace(0.75, 1.3, 56)})
    assert 0.85 < sweep["lambda"][peak(sweep["torque"])] < 0.97
    assert 1.02 < sweep["lambda"][peak(sweep["nox"])] < 1.15
    assert 0.95 < sweep["lambda"][peak(sweep["exhaust_temp"])] < 1.08
    assert rises(-sweep["hc"])


@pytest.mark.parametrize("speed", [1000, 3000, 5800])
@pytest.mark.parametrize("pressure", [35, 100])
def test_the_best_cams_are_inside_their_ranges(speed, pressure):
    intake, exhaust = (axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 50, 11)] * 2))
    grid = SI.run(
        {"speed": speed, "manifold_pressure": pressure, "intake_cam": intake, "exhaust_cam": exhaust}
    )
    best = np.nanargmin(grid["bsfc"])
    assert 10 <= intake[best] <= 40
    assert 10 <= exhaust[best] <= 40


def test_overlap_at_light_load_dilutes_the_charge_until_it_is_unstable():
    cams = np.linspace(30, 50, 11)
    sweep = SI.run({"speed": 1500, "manifold_pressure": 40, "intake_cam": cams, "exhaust_cam": cams})
    assert rises(sweep["residual"])
    assert rises(-sweep["nox"])
    # Engines tolerate a residual of 20 to 30% before IMEP scatters by 3%.
    assert rises(sweep["cov_imep"])
    assert 20 < np.interp(3, sweep["cov_imep"], sweep["residual"]) < 30


def test_the_tuning_peak_moves_down_as_the_intake_grows():
    speed = np.linspace(2000, 6000, 81)
    short, long = (speed[peak(LPG.run({"speed": speed, "intake_length": mm})["bmep"])] for mm in (330, 660))
    assert short / long == pytest.approx(2**0.5, rel=0.08)  # a Helmholtz resonator


def test_lpg_trades_bmep_against_hc():
    sweep = LPG.run({"speed": 4000, "fuel_air_ratio": np.linspace(0.056, 0.066, 8)})
    assert rises(sweep["bmep"])
    assert rises(sweep["hc"])


def test_diesel_timing_trades_nox_against_fuel():
    sweep = DIESEL.run(CRUISE | {"injection": np.linspace(-8, 0, 9)})
    assert rises(sweep["nox"])
    assert rises(-sweep["bsfc"])


def test_egr_trades_nox_against_soot():
    sweep = DIESEL.run(CRUISE | {"egr": np.linspace(0, 80, 9)})
    assert rises(-sweep["nox"])
    assert rises(sweep["soot"])
    assert sweep["nox"][-1] < sweep["nox"][0] / 5


@pytest.mark.parametrize(
    ("name", "low", "high", "rising", "falling"),
    [
        ("vane", 20, 90, "intake_pressure exhaust_pressure air_flow", "soot"),
        ("rail_pressure", 500, 1900, "nox", "soot burn_duration"),
        ("exhaust_flap", 0, 60, "egr_rate", "lambda"),
        ("cooler", 10, 100, "air_flow soc", "intake_temp nox"),
        ("altitude", 0, 3000, "exhaust_temp soc", "intake_pressure lambda peak_pressure"),
        ("fuel", 10, 35, "torque wall_heat intake_pressure", "lambda"),
        ("compressor", 0.8, 1.2, "", "intake_pressure"),
    ],
)
def test_diesel_inputs_act_in_the_usual_direction(name, low, high, rising, falling):
    sweep = DIESEL.run(CRUISE | {"egr": 20, name: np.linspace(low, high, 6)})
    assert [n for n in rising.split() if not rises(sweep[n])] == []
    assert [n for n in falling.split() if not rises(-sweep[n])] == []


def test_rated_figures_are_near_the_published_ones():
    diesel = DIESEL.run({"speed": [4000, 2500], "fuel": [49, 57], "vane": [15, 50]})
    assert (diesel["power"][0], diesel["torque"][1]) == pytest.approx((103, 320), rel=0.05)
    lpg = LPG.run({"speed": 6000, "intake_length": 250, "fuel_air_ratio": 0.068})
    assert lpg["power"][0] == pytest.approx(79, rel=0.05)


@pytest.mark.parametrize(
    ("engine", "point", "name", "low", "high"),
    [
        (SI, {"speed": 2000, "manifold_pressure": 90}, "spark", -10, 45),
        (SI, {"speed": 2000, "manifold_pressure": 60, "spark": 20}, "intake_cam", 0, 50),
        (SI, {"speed": 3000, "manifold_pressure": 80, "spark": 20}, "lambda", 0.8, 1.2),
        (DIESEL, CRUISE, "injection", -8, 25),
    ],
)
def test_outputs_have_no_steps_or_kinks(engine, point, name, low, high):
    sweep = engine.run(point | {name: np.linspace(low, high, 1024)})
    for output in engine.outputs:
        # At a kink the fourth difference is at least as large as the second; on a smooth curve it vanishes.
        second, fourth = (np.abs(np.diff(sweep[output], order)).max() for order in (2, 4))
        assert fourth <= 0.1 * second + 1e-11 * np.abs(sweep[output]).max(), output
