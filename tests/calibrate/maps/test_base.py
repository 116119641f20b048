"""Calibrating from a user's dataset: its axes, locks and rules, and maps that are not interpolated."""

from dataclasses import replace

import analytic
import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

import kennfeld as kf
from kennfeld.calibrate import Calibrate, optimise_maps
from kennfeld.models import Polynomial

SPEED, LOAD = kf.Channel("x", "1/min"), kf.Channel("y")
SPARK = kf.Map(
    "KF_SPARK",
    [1500, 2500, 3500, 4500],
    [0.3, 0.6, 0.9],
    np.full((3, 4), 12.1),
    kf.Channel("", "°"),
    (SPEED, LOAD),
)
CAM = kf.Map("KF_CAM", [0.3, 0.5, 0.7, 0.9], [1500, 3000, 4500], np.full((3, 4), 20.0), axes=(LOAD, SPEED))
CURVE = kf.Map("KL_CAM", [1500, 4000], None, [20, 20], axes=(SPEED,))
BASE = {table.label: table for table in (SPARK, CAM, CURVE)}


def from_base(spark=None, cam=None, **changes):
    maps = {
        "spark": {"label": "KF_SPARK", "resolution": 0.75} | (spark or {}),
        "cam": {"label": "KF_CAM", "axes": ["load", "speed"]} | (cam or {}),
    }
    usual = {
        "minimize": "fuel",
        "limits": ["knock <= 1"],
        "axes": ["speed", "load"],
        "base": BASE,
        "maps": maps,
    }
    return Calibrate(**usual | changes)


def test_maps_on_their_own_axes_are_near_the_optimum_and_beat_the_base(model):
    found = optimise_maps(model, from_base())
    load, speed = np.meshgrid(CAM.x, CAM.y)
    assert found["KF_CAM"].values == pytest.approx(analytic.best_cam(speed, load), abs=3)
    speed, load = np.meshgrid(*found.breakpoints)
    assert found.breakpoints[0].tolist() == [1500, 2500, 3000, 3500, 4500]
    assert found.base.objective == pytest.approx(analytic.fuel(speed, load, 12.1, 20).mean(), rel=2e-3)
    assert found.objective == pytest.approx(
        analytic.fuel(speed, load, *analytic.optimum(speed, load)).mean(), rel=5e-3
    )


def test_a_curve_serves_beside_a_map(model):
    curve = optimise_maps(model, from_base(cam={"label": "KL_CAM", "axes": ["speed"]}))["KL_CAM"]
    assert curve.values == pytest.approx(analytic.best_cam(np.array([1500, 4200]), 0.6), abs=2.5)


@examples(max_examples=6)
@given(change=st.floats(3, 12), slope=st.floats(0.002, 0.01), locked=st.sampled_from([1500, 2500, 4500]))
def test_locks_changes_directions_and_slopes_hold_after_rounding(model, change, slope, locked):
    spark = {
        "max_change": change,
        "max_slope": {"speed": slope},
        "monotonic": {"load": "falling"},
        "locked": [{"speed": locked, "load": [0.5, 1]}],
    }
    found = optimise_maps(model, from_base(spark, {"monotonic": {"speed": "falling"}}))
    values, is_locked = found["KF_SPARK"].values, np.outer(SPARK.y > 0.5, locked == SPARK.x)
    assert (values[is_locked] == 12.1).all()
    assert (values[~is_locked] % 0.75 == 0).all()
    assert 0 < abs(values - 12.1).max() <= change
    assert abs(np.diff(values, axis=1)).max() <= slope * 1000 + 1e-9
    assert np.diff(values, axis=0).max() <= 0
    assert np.diff(found["KF_CAM"].values, axis=0).max() <= 0
    speed, load = (a.ravel() for a in np.meshgrid(np.linspace(1500, 4500, 13), np.linspace(0.3, 0.9, 9)))
    x = {"speed": speed, "load": load, "spark": found["spark"](speed, load), "cam": found["cam"](load, speed)}
    assert model.predict_quantile(x, 0.9)["knock"].max() <= 1 + 1e-3


def test_a_locked_cell_that_breaks_a_limit_gives_no_maps(model):
    found = optimise_maps(
        model, from_base({"locked": [{"speed": 1500, "load": 0.9}]}, limits=["knock <= 0.8"])
    )
    assert "at speed = 1500 rpm, load = 0.9" in found.failure
    assert found.relaxations["knock <= 0.8"] == pytest.approx(analytic.knock(1500, 0.9, 12.1) - 0.8, abs=0.04)


def test_locks_that_contradict_a_direction_are_reported(model):
    base = BASE | {"KF_SPARK": kf.Map("KF_SPARK", SPARK.x, SPARK.y, np.tile([12.0, 9, 9, 6], (3, 1)))}
    spark = {"locked": [{"speed": 1500}, {"speed": 4500}], "monotonic": {"speed": "rising"}}
    assert (
        '"KF_SPARK rising along speed" is missed' in optimise_maps(model, from_base(spark, base=base)).failure
    )


def test_the_base_stays_where_nothing_was_measured(model):
    values = np.tile([12.0, 12, 60, 61, 62, 63, 64], (2, 1))
    base = {"KF_SPARK": kf.Map("KF_SPARK", [2000, 4000, 6000, 7000, 8000, 9000, 10_000], [0.4, 0.8], values)}
    chosen = from_base(base=base, maps={"spark": {"label": "KF_SPARK"}}, fixed={"cam": 20}, limits=[])
    found = optimise_maps(model, chosen)
    assert found["spark"].values[:, -2:] == pytest.approx(values[:, -2:], abs=0.3)
    assert found.marks_of(found["spark"])[0].tolist() == ["", "", *["extrapolated"] * 5]


@pytest.mark.parametrize("others", [True, False])
def test_each_cell_takes_its_best_mode_and_the_ecu_switches_halfway(others):
    random = np.random.default_rng(0)
    speed, spark, mode = random.uniform(0, 1, 300), random.uniform(0, 1, 300), random.integers(0, 3, 300)
    fuel = (mode - 2 * speed) ** 2 + (spark - 0.3 - 0.2 * mode) ** 2
    data = {"speed": speed, "spark": spark, "mode": mode, "fuel": fuel}
    model = Polynomial().fit(data, inputs=["speed", "spark", "mode"], outputs=["fuel"])
    roles = {"maps": {"mode": {"levels": [0, 1, 2]}} | ({"spark": {}} if others else {})}
    roles |= {} if others else {"fixed": {"spark": 0.5}}
    chosen = Calibrate(
        minimize="fuel", limits=["mode >= -5"], axes={"speed": [0.1, 0.4, 0.6, 0.9]}, smoothness=0, **roles
    )
    found = optimise_maps(model, chosen)
    assert found["mode"].values.tolist() == [0, 1, 1, 2]
    if others:
        assert found["spark"].values == pytest.approx([0.3, 0.5, 0.5, 0.7], abs=1e-3)
    at, margin = found.audit.breakpoints[0], found.audit.limits[0].margin
    assert margin - 5 == pytest.approx(np.digitize(at, [0.25, 0.75]), abs=1e-9)


@pytest.mark.parametrize(
    ("spark", "changes", "message"),
    [
        ({"label": "KF_SPRAK"}, {}, 'no label "KF_SPRAK"; did you mean "KF_SPARK"'),
        ({"label": "KL_CAM"}, {}, "it is a curve"),
        ({"locked": [{"speed": 2000}]}, {}, "no cell lies at"),
        ({"monotonic": {"sped": "rising"}}, {}, '"sped" is not an axis'),
        ({"max_slope": {"speed": 1e-4}}, {}, "less than one step"),
        ({"range": [20, 30], "max_change": 2}, {}, "raise max_change"),
        ({"locked": True}, {"base": None}, "need a dataset"),
        ({}, {"base": None}, "has no breakpoints"),
        ({}, {"axes": {"speed": [1500, 4500], "load": [0.3, 0.9]}}, "other breakpoints"),
        (
            {},
            {"base": {"KF_SPARK": kf.Map("KF_SPARK", SPARK.x, SPARK.y, SPARK.values, kf.Channel("", "%"))}},
            'in "%"',
        ),
    ],
)
def test_wrong_settings_name_their_cause(model, spark, changes, message):
    with pytest.raises(kf.InputError, match=message):
        optimise_maps(model, from_base(spark, **changes))


@pytest.fixture(scope="module")
def injection():
    speed, torque, soi = np.random.default_rng(0).choice([0, 0.3, 0.6, 1], (3, 200)) * [[4000], [250], [10]]
    data = {"speed": speed, "torque": torque, "soi": soi, "fuel": 9 + 0.01 * (soi - 12) ** 2}
    data["nox"] = 10 + 0.005 * speed + 0.2 * torque + 2 * soi
    return Polynomial().fit(data, inputs=["speed", "torque", "soi"], outputs=["fuel", "nox"])


def test_a_level_is_given_up_only_where_it_breaks_a_limit_on_the_way_to_the_next_cell(injection):
    axes, maps = {"speed": [800, 2400, 4000], "torque": [0, 125, 250]}, {"soi": {"levels": [5, 10]}}
    found = optimise_maps(injection, Calibrate(minimize="fuel", limits=["nox <= 92"], axes=axes, maps=maps))
    assert found["soi"].values.tolist() == [[10, 10, 10], [10, 10, 10], [10, 5, 5]]
    cycle = {"speed": [800, 2400, 3500], "torque": [0, 125, 250], "weight": [1, 2, 4]}
    budget = Calibrate(
        minimize="cycle_mean(fuel)", limits=["cycle_mean(nox) <= 73"], cycle=cycle, axes=axes, maps=maps
    )
    assert optimise_maps(injection, budget).audit.passed


def test_limits_hold_where_a_cycle_runs_beyond_the_breakpoints(injection):
    cycle = {"speed": [1000, 4000], "torque": [50, 250], "weight": [1, 1]}
    roles = {"axes": {"speed": [800, 2400], "torque": [0, 125]}, "maps": {"soi": {}}, "cycle": cycle}
    found = optimise_maps(injection, Calibrate(minimize="cycle_mean(fuel)", limits=["nox <= 90"], **roles))
    assert found["soi"](4000, 250) == pytest.approx(5, abs=1e-3)


def test_an_unknown_spelling_of_a_unit_can_be_named(model):
    base = BASE | {"KF_SPARK": kf.Map("KF_SPARK", SPARK.x, SPARK.y, SPARK.values, kf.Channel("", "Zw-Grad"))}
    with pytest.raises(kf.InputError, match='"Zw-Grad" = "deg"'):
        optimise_maps(model, from_base(base=base))
    assert (
        optimise_maps(model, from_base(base=base, unit_names={"Zw-Grad": "deg"}))["spark"].quantity.unit
        == "Zw-Grad"
    )


def test_a_large_change_does_not_spread_to_the_first_unmeasured_cell(model):
    """The data end at 5000 rpm, where the best spark is some 20 degrees from the base."""
    wide = kf.Map(
        "KF_SPARK", [2000, 3500, 4800, 5500, 7000], [0.4, 0.8], np.full((2, 5), 6), SPARK.quantity, SPARK.axes
    )
    settings = from_base(
        base={"KF_SPARK": wide}, maps={"spark": {"label": "KF_SPARK", "resolution": 0.25}}, fixed={"cam": 25}
    )
    values = optimise_maps(model, settings)["KF_SPARK"].values
    assert (values[:, :3] > 15).all()
    assert (values[:, 3:] == 6).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"values": SPARK.values * 100}, "values of KF_SPARK run from 1210 to 1210, wholly outside"),
        ({"values": SPARK.values - 100}, "values of KF_SPARK .* wholly outside"),
        ({"x": SPARK.x / 60}, 'x breakpoints of KF_SPARK run from 25 to 75, .* measured "speed'),
        ({"y": SPARK.y * 100}, 'y breakpoints of KF_SPARK run from 30 to 90, .* measured "load'),
    ],
)
@pytest.mark.parametrize("locked", [False, True])
def test_a_base_wholly_outside_the_measurements_is_refused(model, changes, message, locked):
    base = BASE | {"KF_SPARK": replace(SPARK, **changes)}
    with pytest.raises(kf.InputError, match=message):
        optimise_maps(model, from_base({"locked": locked}, base=base))


def test_a_base_at_the_very_end_of_the_measured_range_is_accepted(model):
    parked = replace(CAM, values=np.full((3, 4), model.boundary.low[model.inputs.index("cam")] - 0.2))
    assert optimise_maps(model, from_base(base=BASE | {"KF_CAM": parked})).audit.passed
