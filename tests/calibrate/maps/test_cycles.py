"""Objectives and budgets over cycles, against optima that can be worked out by hand."""

from dataclasses import replace

import analytic
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

import kennfeld as kf
from kennfeld.calibrate import Calibrate, Cycle, Vehicle, confirmation_plan, optimise_maps, true_loss
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.models import GaussianProcess, Polynomial
from kennfeld.models.base.transforms import Transform


@pytest.fixture(scope="module")
def lever():
    """`n` is set over `mode`; y = n and power = 10 + 90 mode are known exactly."""
    mode, n = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 1, 6), np.linspace(0.3, 3, 8)))
    data = {"mode": mode, "n": n, "y": n, "power": 100 * mode}
    return Polynomial(degree=1).fit(data, inputs=["mode", "n"], outputs=["y", "power"])


def on_lever(**changes):
    usual = {"minimize": "2 * cycle_mean((1 + 3 * mode) / y)", "limits": ["2 * cycle_mean(y) <= 3"]}
    usual |= {"axes": {"mode": [0, 1]}, "maps": {"n": {}}, "cycle": {"mode": [0, 1], "weight": [1, 1]}}
    return Calibrate(**usual | changes)


def test_a_budget_is_spent_where_it_buys_most_and_has_its_price(lever):
    calibration = optimise_maps(lever, on_lever())
    assert calibration["n"].values == pytest.approx([1, 2], abs=2e-3)
    assert calibration.objective == pytest.approx(3, abs=2e-3)
    assert calibration.prices == {"2 * cycle_mean(y) <= 3": pytest.approx(1, abs=5e-3)}
    assert calibration["n"].values.sum() <= 3


def test_an_equal_cap_costs_more_and_has_its_price(lever):
    capped = optimise_maps(lever, on_lever(limits=["y <= 1.5"]))
    assert capped.objective == pytest.approx(10 / 3, abs=1e-4)
    assert capped.prices["y <= 1.5"] == pytest.approx(5 / 1.5**2, rel=1e-3)


def test_a_sweep_follows_the_known_trade_off(lever):
    sweep = optimise_maps(lever, on_lever(sweep={"2 * cycle_mean(y)": [4, 0.5, 2]})).sweep
    assert [(point.bound, point.passed) for point in sweep] == [(0.5, False), (2, True), (3, True), (4, True)]
    assert [point.objective for point in sweep[1:]] == pytest.approx([9 / 2, 9 / 3, 9 / 4], rel=2e-3)


def test_a_cell_that_is_never_visited_strikes_the_same_balance(lever):
    values = optimise_maps(lever, on_lever(axes={"mode": [0, 0.5, 1]}, smoothness=0))["n"].values
    assert values == pytest.approx([1, 2.5**0.5, 2], abs=5e-3)


def test_each_of_several_cycles_has_its_own_budget(lever):
    cycles = {"town": {"mode": [0], "weight": [1]}, "road": {"mode": [0, 1], "weight": [1, 3]}}
    limits = ["cycle_mean(y, town) <= 0.5", "cycle_mean(y, road) <= 2"]
    chosen = on_lever(cycle=None, cycles=cycles, minimize="cycle_mean(1 / y, road)", limits=limits)
    assert optimise_maps(lever, chosen)["n"].values == pytest.approx([0.5, 2.5], abs=5e-3)


def test_specific_emissions_are_a_ratio_of_sums_and_idle_divides_nothing(lever):
    flow = "cycle_mean(y * (60 + (mode - 0.1) * 140 / 0.9)) / cycle_mean(power)"
    chosen = on_lever(minimize=flow, limits=["y >= 1"], cycle={"mode": [0.1, 1], "time": [0, 1]})
    assert optimise_maps(lever, chosen).objective == pytest.approx(260 / 110, rel=1e-4)
    idling = chosen.model_copy(update={"cycle": Cycle(data={"mode": [0, 0.1, 1], "time": [0, 1, 2]})})
    assert optimise_maps(lever, idling).objective == pytest.approx((260 + 60 - 14 / 0.9) / 110, rel=1e-4)
    with pytest.raises(kf.InputError, match=r"no value at mode = 0.*Divide one cycle_mean by another"):
        optimise_maps(lever, idling.model_copy(update={"minimize": "cycle_mean(y / mode)"}))


@pytest.mark.parametrize(
    "cycle",
    [
        {"mode": [0, 1, -0.2, -0.1], "time": [0, 1, 2, 3]},
        {"mode": [0, 1, "m"], "weight": [1, 1, 2]},
        {"mode": [0, 1, 0.5], "motoring": [0, 0, 1], "time [min]": [0, 1, 2], "weight": [1, 1, 2]},
    ],
)
def test_motoring_takes_time_and_emits_nothing(lever, cycle):
    calibration = optimise_maps(lever, on_lever(cycle=cycle, limits=["4 * cycle_mean(y) <= 3"]))
    assert calibration["n"].values == pytest.approx([1, 2], abs=3e-3)
    assert calibration.cycles[""].motoring == 0.5


def test_a_budget_for_each_kilometre_uses_the_cycles_own_column(lever):
    cycle = {"mode": [0, 1, -1], "kph": [0, 60, 30], "time": [0, 1, 2]}
    chosen = on_lever(cycle=cycle, limits=["cycle_mean(y) / cycle_mean(kph) <= 3 / 90"])
    assert optimise_maps(lever, chosen)["n"].values == pytest.approx([1, 2], abs=3e-3)


def test_time_outside_the_measured_region_is_reported(lever):
    cycle = {"mode": [0, 1, 1.1], "weight": [4, 5, 1]}
    assert optimise_maps(lever, on_lever(cycle=cycle)).cycles[""].outside == pytest.approx(0.1)


def with_doubt(model, **fields):
    y, power = model.responses
    return replace(model, responses=(replace(y, **fields), power))


def test_a_log_response_is_summed_by_its_mean_and_not_its_median(lever):
    regressor = replace(lever.responses[0].regressor, lack_of_fit=1.0)
    model = with_doubt(lever, regressor=regressor, transform=Transform("log", scale=0.3))
    found = optimise_maps(
        model, on_lever(confidence=0.5, limits=["cycle_mean(y) <= 1"], minimize="-cycle_mean(n)")
    )
    medians = model.predict({"mode": [0, 1], "n": found["n"].values})["y"]
    assert found.means["cycle_mean(y)"] / medians.mean() == pytest.approx(1.046, abs=1e-4)
    assert found.means["cycle_mean(y)"] == pytest.approx(1, abs=2e-3)


def test_the_allowance_is_that_of_the_posteriors_correlated_errors():
    """Against scikit-learn's posterior covariance, with the same kernel."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    random = np.random.default_rng(0)
    mode, n = random.uniform(0, 1, 40), random.uniform(0.3, 3, 40)
    y = n + 0.3 * np.sin(7 * mode) + random.normal(0, 0.05, 40)
    model = GaussianProcess().fit({"mode": mode, "n": n, "y": y}, inputs=["mode", "n"], outputs=["y"])
    modes, weights = np.linspace(0.15, 0.85, 30), random.dirichlet(np.ones(30))
    chosen = on_lever(axes={"mode": [0.15, 0.5, 0.85]}, cycle={"mode": modes, "weight": weights})
    calibration = optimise_maps(model, chosen)

    fitted = model.responses[0].regressor
    kernel = kernels.Matern(fitted.covariance.scales[0], nu=2.5)
    peer = GaussianProcessRegressor(kernel, alpha=fitted.covariance.noise_share, optimizer=None)
    x = model.boundary.code(np.column_stack([modes, calibration["n"](modes)]))
    covariance = peer.fit(fitted.points, y).predict(x, return_cov=True)[1] * fitted.signal_variance * y.var()
    (budget,) = calibration.audit.budgets
    assert budget.allowance == pytest.approx(
        2 * norm.ppf(0.9) * (weights @ covariance @ weights) ** 0.5, rel=1e-4
    )
    assert 0 <= budget.margin < 0.005


def test_a_long_trace_on_rounded_maps_keeps_its_budget_near_the_true_optimum(model, settings):
    random = np.random.default_rng(0)
    speed, load = random.uniform(1500, 3800, 20_000), random.uniform(0.3, 0.7, 20_000)
    cycle = {"time": np.arange(20_000) / 10, "speed": speed, "load": load}
    limits = ["cycle_mean(knock) <= 0.68", "knock <= 1"]
    chosen = settings(minimize="cycle_mean(fuel)", limits=limits, cycle=cycle)
    maps = optimise_maps(model, chosen)
    spark, cam = maps["spark"](speed, load), maps["cam"](speed, load)
    predicted = model.predict({"speed": speed, "load": load, "spark": spark, "cam": cam})
    assert 0.67 < predicted["knock"].mean() < 0.68

    def best(price):
        sparks = np.linspace(0, 40, 401)[:, None]
        at = speed[:500], load[:500]
        fuel, knock = analytic.fuel(*at, sparks, analytic.best_cam(*at)), analytic.knock(*at, sparks)
        pick = (fuel + price * knock).argmin(axis=0), np.arange(500)
        return fuel[pick].mean(), knock[pick].mean()

    least = best(brentq(lambda price: best(price)[1] - 0.68, 0, 1000))[0]
    loss = 100 * (analytic.fuel(speed, load, spark, cam)[:500].mean() / least - 1)
    assert loss < 0.4
    judged = true_loss(maps, model, chosen, lambda points: kf.Dataset(analytic.simulate(points)))
    assert judged.percent == pytest.approx(loss, abs=0.1)
    assert judged.budgets[limits[0]] == pytest.approx(
        analytic.knock(speed, load, spark).mean() - 0.68, abs=1e-4
    )

    plan = confirmation_plan(maps, model, chosen)
    assert len(plan) == 10
    assert plan["spark"] == pytest.approx(maps["spark"](plan["speed"], plan["load"]), rel=1e-5)
    assert {'least margin of "knock <= 1"', "least certain"} < set(plan["reason"])


def test_the_smallest_relaxation_is_enough_and_hardly_more(lever, model, settings):
    missed = optimise_maps(lever, on_lever(limits=["2 * cycle_mean(y) <= 0.4"]))
    assert missed.relaxations == {"2 * cycle_mean(y) <= 0.4": pytest.approx(0.2, abs=0.01)}
    assert "is missed by 0.2" in missed.failure

    def with_knock(most):
        return optimise_maps(
            model, settings(limits=[f"knock <= {most}"], maps={"spark": {"max_step": 2}, "cam": {}})
        )

    (amount,) = with_knock(0.4).relaxations.values()
    assert with_knock(0.4 + amount).audit.passed
    assert not with_knock(0.4 + 0.93 * amount).audit.passed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cycle": {"mode": [0, 1], "weight": [1, -1]}}, 'row 2: "weight" is negative'),
        ({"cycle": {"mode": [0, 1], "weight": [0, 0]}}, "is zero"),
        ({"cycle": {"mode": [0, 1]}}, 'no column "time" or "weight"'),
        ({"cycle": {"mode": [0, 1, 0], "time": [210, 50, 250]}}, "row 2: the time does not rise"),
        ({"cycle": {"mode": [0, 1, 0, 1], "time": [0, 1, 2, 600]}}, "row 4: the time jumps"),
        ({"cycle": {"mode": [0, np.nan], "time": [0, 1]}}, 'row 2: "mode" is missing'),
        ({"cycle": {"mode": [10, 90], "time": [0, 1]}}, "100% of .* outside the measured region"),
        ({"cycle": {"mod": [0, 1], "time": [0, 1]}}, 'no channel "mode"'),
        ({"cycle": {"mode": [0, 1], "time": [0, 1], "Weights": [1, 5]}}, '"Weights" may hold weights'),
        ({"cycle": {"mode": [0, 1, -9999], "time": [0, 1, 2]}}, "row 3: it is too far below zero"),
        ({"cycle": None}, "there is no cycle"),
        ({"minimize": "y", "limits": []}, "no formula uses the cycle"),
        ({"limits": ["cycle_mean(y) <= n"]}, '"n" varies from point to point'),
        ({"limits": ["cycle_mean(y / cycle_mean(y)) <= 1"]}, "inside another"),
        ({"limits": ["cycle_mean(y, wltc) <= 1"]}, 'no cycle "wltc"'),
        ({"sweep": {"cycle_mean(n)": [1]}}, "no limit reads"),
    ],
)
def test_a_wrong_cycle_names_its_cause(lever, changes, message):
    with pytest.raises(kf.InputError, match=message):
        optimise_maps(lever, on_lever(**changes))


def test_a_vehicle_cruises_and_brakes_as_worked_out_by_hand():
    car = Vehicle(road_load=(150, 0, 0.03), gears=(3, 1), final_drive=3, wheel_radius_m=0.3, efficiency=0.9)
    cruise = car.drive(np.arange(2.0), np.full(2, 108.0))
    assert cruise.speed_rpm == pytest.approx(300 * 30 / np.pi)
    assert cruise.torque_nm == pytest.approx((150 + 0.03 * 108**2) / 10 / 0.9 + 10)
    stopping = car.drive(np.arange(8.0), np.array([50, 40, 30, 20, 10, 0, 0, 0.0]))
    assert stopping.gear.tolist() == [2, 1, 1, 1, 0, 0, 0, 0]
    assert (stopping.torque_nm[:4] < 0).all()
    assert (stopping.speed_rpm[4:].tolist(), stopping.torque_nm[4:].tolist()) == ([850] * 4, [10] * 4)


def test_a_vehicle_that_lacks_torque_shifts_down_no_further_than_the_engine_can_turn():
    """At 108 km/h the gears turn the engine at 900, 600 and 300 rad/s. Only the first has enough torque."""
    car = {"road_load": (6000, 0, 0), "gears": (3, 2, 1), "final_drive": 3, "wheel_radius_m": 0.3}
    drive = Vehicle(**car, efficiency=1, idle_torque_nm=0).drive(np.arange(2.0), np.full(2, 108.0))
    assert drive.speed_rpm == pytest.approx(600 * 30 / np.pi)
    assert drive.torque_nm == pytest.approx(6000 * 30 / 600)
    assert Vehicle(**car, max_rpm=2000).drive(np.arange(2.0), np.full(2, 108.0)).gear.tolist() == [3, 3]


def test_the_engines_work_on_the_wltc_is_the_road_loads(shared):
    trace = kf.read(shared / "data/cycles/wltc_class3b.csv")
    time, kph = trace["time_s"], trace["speed_kph"]
    drive = Vehicle(road_load=(150, 0, 0.03), efficiency=1, idle_torque_nm=0, idle_rpm=1).drive(time, kph)
    work = np.sum(drive.torque_nm * drive.speed_rpm * np.pi / 30)
    assert work == pytest.approx(np.sum((150 + 0.03 * kph**2) * kph / 3.6), rel=1e-3)


@pytest.fixture(scope="module")
def lever_at_altitude():
    """The lever, with an input that is derived from a column in feet, and has no effect."""
    grids = np.meshgrid(np.linspace(0, 1, 4), np.linspace(0.3, 3, 4), [0, 10000])
    mode, n, feet = (axis.ravel() for axis in grids)
    raw = kf.Dataset({"mode": mode, "n": n, "y": n, "ALT [ft]": feet})
    data, derivations = define_channels(raw, {"altitude": ChannelSettings(source="ALT", unit="m")})
    model = Polynomial(degree=1).fit(data, inputs=["mode", "n", "altitude"], outputs=["y"])
    return replace(model, derivations=derivations)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"altitude": [200, 2800]}, 'row 2: "altitude" is 2800 m, but it is fixed at 200; give fixed'),
        ({"altitude [km]": [2.8, 2.8]}, 'row 1: "altitude" is 2800 m'),
        ({"ALT [ft]": [200, 200]}, '"altitude" is 60.96 m'),
        ({"n": [1, 2]}, '"n" is 1, but a map sets it'),
    ],
)
def test_a_column_that_contradicts_the_settings_is_refused(lever_at_altitude, columns, message):
    chosen = on_lever(cycle={"mode": [0, 1], "weight": [1, 1]} | columns, fixed={"altitude": 200})
    with pytest.raises(kf.InputError, match=message):
        optimise_maps(lever_at_altitude, chosen)


def test_a_column_that_agrees_where_the_engine_fires_is_accepted(lever_at_altitude):
    cycle = {"mode": [0, 1, -0.1], "weight": [1, 1, 2], "altitude [km]": [0.19, 0.21, 3], "n": [1, 1.5, 0]}
    base = {"n": kf.Map("n", [0, 1], None, [1, 1.5], axes=(kf.Channel("mode"),))}
    chosen = on_lever(cycle=cycle, fixed={"altitude": 200}, base=base, limits=["4 * cycle_mean(y) <= 3"])
    assert optimise_maps(lever_at_altitude, chosen)["n"].values == pytest.approx([1, 2], abs=3e-3)


@pytest.fixture(scope="module")
def lever_with_units():
    """y is n g/s. Over both modes, the mean cap is 5.4 kg/h and the mean power 3,600 kW."""
    mode, n = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 1, 6), np.linspace(0.3, 3, 8)))
    data = {"mode": mode, "n": n, "y [g/s]": n, "cap [kg/h]": 4.4 + 2 * mode, "power [kW]": 7200 * mode}
    return Polynomial(degree=1).fit(data, inputs=["mode", "n"], outputs=["y", "cap", "power"])


@pytest.mark.parametrize(
    "limit",
    [
        "cycle_mean(y) <= 5.4 kg/h",
        "cycle_mean(y) <= cycle_mean(cap)",
        "cycle_mean(y - cap) <= 0",
        "cycle_mean(y) / cycle_mean(power) <= 1.5 g/kWh",
        "cycle_mean(y) / cycle_mean(road) <= 100 g/km",
    ],
)
def test_a_budget_is_converted(lever_with_units, limit):
    cycle = {"mode": [0, 1], "weight": [1, 1], "road [km/h]": [36, 72]}
    calibration = optimise_maps(lever_with_units, on_lever(limits=[limit], cycle=cycle))
    assert calibration["n"].values == pytest.approx([1, 2], abs=3e-3)


def test_a_sweep_and_a_price_are_in_the_unit_of_the_bound(lever_with_units):
    chosen = on_lever(limits=["cycle_mean(y) <= 5.4 kg/h"], sweep={"cycle_mean(y)": [7.2]})
    calibration = optimise_maps(lever_with_units, chosen)
    assert [point.bound for point in calibration.sweep] == [5.4, 7.2]
    assert [point.objective for point in calibration.sweep] == pytest.approx([3, 9 / 4], rel=2e-3)
    assert calibration.prices["cycle_mean(y) <= 5.4 kg/h"] == pytest.approx(2 / 3.6, rel=5e-3)


@pytest.mark.parametrize(
    "axes",
    [
        ("mode", "altitude [m]"),
        ("T_oil [degC]", "speed", "mode"),
        ("mode", "coolant"),
        ("speed", "mode", "T_air"),
        ("torque [Nm]", "T_air"),
    ],
)
def test_only_a_negative_load_is_motoring_and_not_frost_or_a_road_below_sea_level(axes):
    *columns, n = (grid.ravel() for grid in np.meshgrid(*[[0, 10, 20]] * len(axes), [1, 2, 3]))
    data = kf.Dataset(dict(zip(axes, columns, strict=True)) | {"n": n, "y": 100 * n})
    names = list(data.names)[: len(axes)]
    model = Polynomial(degree=1).fit(data, inputs=[*names, "n"], outputs=["y"])
    rows = {"mode": [5, 5, 5, -1], "torque": [5, 5, 5, -1], "speed": [5, 5, 5, 5]}
    cycle = {name: rows.get(name, [5, 5, -1, 5]) for name in names} | {"time": [0, 1, 2, 3]}
    chosen = on_lever(
        minimize="cycle_mean(y)", limits=[], axes={name: [0, 20] for name in names}, cycle=cycle
    )
    calibration = optimise_maps(model, chosen)
    assert calibration.cycles[""].motoring == 0.25
    assert calibration.objective == pytest.approx(75, abs=0.5)


@pytest.mark.parametrize("key", ["pinned", "edits"])
def test_two_values_for_one_cell_are_refused(lever, key):
    cells = [{"at": [0], "value": 1}, {"at": [1], "value": 2}, {"at": [0], "value": 0.5}]
    with pytest.raises(kf.InputError, match=rf"{key}: the cell at \[0.0\] is given both 1 and 0.5"):
        optimise_maps(lever, on_lever(maps={"n": {key: cells}}))


def test_a_cell_may_be_pinned_twice_to_one_value(lever):
    pinned = [{"at": [0], "value": 1}] * 2
    assert optimise_maps(lever, on_lever(maps={"n": {"pinned": pinned}}))["n"].values[0] == 1
