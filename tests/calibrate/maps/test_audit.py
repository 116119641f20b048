"""What the finished maps promise, checked without the optimiser's own audit."""

import analytic
import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial import Delaunay

from kennfeld import InfeasibleError, InputError
from kennfeld.calibrate import evaluate_datasets, optimise_maps
from kennfeld.core.maps import Map
from kennfeld.models import Auto, DataWarning, Polynomial


def between_breakpoints(maps):
    x, y = maps["spark"].breakpoints
    speed, load = (
        axis.ravel() for axis in np.meshgrid(np.linspace(x[0], x[-1], 17), np.linspace(y[0], y[-1], 17))
    )
    looked_up = {n: RegularGridInterpolator((y, x), maps[n].values)((load, speed)) for n in ("spark", "cam")}
    return {"speed": speed, "load": load} | looked_up


@examples(max_examples=6)
@given(
    limit=st.floats(0.75, 1.1),
    confidence=st.sampled_from([0.5, 0.9, 0.99]),
    step=st.sampled_from([0.1, 0.75, 1.5]),
    max_step=st.floats(3, 8),
)
def test_rounded_and_interpolated_maps_keep_every_rule(model, settings, limit, confidence, step, max_step):
    spark = {"resolution": step, "max_step": max_step, "range": [1, 28.3]}
    chosen = settings(limits=[f"knock <= {limit}"], confidence=confidence, maps={"spark": spark, "cam": {}})
    maps = optimise_maps(model, chosen)
    values = maps["spark"].values
    assert model.predict_quantile(between_breakpoints(maps), confidence)["knock"].max() <= limit + 1e-9
    assert values / step == pytest.approx(np.round(values / step))
    assert 1 <= values.min() <= values.max() <= 28.3
    assert max(abs(np.diff(values, axis=axis)).max() for axis in (0, 1)) <= max_step + 1e-9


def test_cells_stay_inside_the_hull_if_that_is_the_region(settings):
    model = fitted(analytic.bench(), Polynomial(degree=3, region="hull"))
    maps = optimise_maps(model, settings(minimize="spark + cam", limits=[]))
    speed, load = np.meshgrid(*analytic.AXES.values())
    cells = np.column_stack([a.ravel() for a in (speed, load, maps["spark"].values, maps["cam"].values)])
    assert (
        Delaunay(model.boundary.points / cells.max(0)).find_simplex(cells / cells.max(0), tol=1e-4) >= 0
    ).all()
    assert "boundary" in maps.binding


def test_cells_stay_behind_a_border_that_the_plan_kept(settings):
    data = analytic.bench(rows=300)
    kept = data["spark [deg]"] + data["cam [deg]"] > 10 + data["speed [rpm]"] / 200
    model = fitted({name: column[kept] for name, column in data.items()})
    maps = optimise_maps(model, settings(minimize="spark + cam", limits=[]))
    speed, load = np.meshgrid(*analytic.AXES.values())
    spark, cam = maps["spark"].values, maps["cam"].values
    assert spark + cam == pytest.approx(11 + speed / 200, abs=4)
    assert model.inside(
        {"speed": speed.ravel(), "load": load.ravel(), "spark": spark.ravel(), "cam": cam.ravel()}
    ).all()
    assert "boundary" in maps.binding


def test_the_binding_limit_is_named_where_knock_comes_before_the_best_timing(model, settings):
    binding = optimise_maps(model, settings()).binding
    speed, load = np.meshgrid(*analytic.AXES.values())
    lead = analytic.best_timing(speed, load) - analytic.knock_onset(speed, load)
    assert set(binding[lead > 2]) == {"knock <= 1"}
    assert set(binding[lead < -4]) == {""}


def test_cells_beyond_the_measurements_are_marked(settings):
    data = analytic.bench(rows=300)
    reached = data["load"] < 0.4 + data["speed [rpm]"] / 8000
    model = Auto().fit(
        {k: v[reached] for k, v in data.items()}, inputs=analytic.INPUTS, outputs=analytic.OUTPUTS
    )
    marks = optimise_maps(model, settings()).marks
    speed, load = np.meshgrid(*analytic.AXES.values())
    assert set(marks[load > 0.4 + speed / 8000]) == {"extrapolated"}
    assert "extrapolated" not in marks[load < 0.25 + speed / 8000]


def test_an_impossible_limit_is_named_with_its_shortfall_and_gives_no_maps(settings):
    n, x = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 1, 5), np.linspace(0, 1, 5)))
    model = Polynomial().fit({"n": n, "x": x, "y": x + n}, inputs=["n", "x"], outputs=["y"])
    chosen = settings(minimize="y", limits=["x >= 2", "y <= 5"], axes={"n": [0, 1]}, maps={"x": {}})
    calibration = optimise_maps(model, chosen)
    (violation,) = calibration.audit.violations
    assert (violation.rule, violation.shortfall) == ("x >= 2", pytest.approx(1, abs=1e-5))
    with pytest.raises(InfeasibleError, match='"x >= 2" is missed by 1 at n = '):
        calibration["x"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"axes": {"speed": [2000, 1500], "load": [0.3, 0.9]}}, "1500 follows 2000"),
        ({"maps": {"spark": {}}}, '"cam" has no role'),
        ({"fixed": {"cam": 20}}, "both maps and fixed"),
        ({"maps": {"spark": {}}, "fixed": {"cam": 90}}, "outside its measured range"),
        ({"maps": {"spark": {"range": [50, 60]}, "cam": {}}}, "no choice of values"),
        ({"maps": {"spark": {"label": "A"}, "cam": {"label": "A"}}}, "two maps have the label"),
        ({"limits": ["knok <= 1"]}, 'did you mean "knock"'),
        ({"limits": ["knock == 1"]}, "needs a tolerance"),
        ({"maximize": "fuel"}, "exactly one"),
        ({"minimize": "speed"}, "no map can change"),
        ({"limits": ["knock <= 0,9"]}, "decimal point"),
        ({"confidence": 90}, "such as 0.9"),
    ],
)
def test_wrong_settings_name_their_cause(model, settings, changes, message):
    with pytest.raises(InputError, match=message):
        optimise_maps(model, settings(**changes))


def fitted(data, recipe=None):
    return (recipe or Polynomial(degree=3)).fit(data, inputs=analytic.INPUTS, outputs=analytic.OUTPUTS)


def test_a_limit_is_not_certified_where_its_response_was_not_measured(settings):
    data = analytic.bench()
    data["knock"][data["load"] > 0.59] = np.nan
    with pytest.warns(DataWarning):
        model = fitted(data)
    assert optimise_maps(model, settings()).extrapolated[2:].all()
    assert not optimise_maps(model, settings(limits=[])).extrapolated.any()
    assert model.inside({"speed": 3000, "load": [0.4, 0.7], "spark": 20, "cam": 20}).tolist() == [True, False]


@pytest.mark.filterwarnings("ignore::kennfeld.models.DataWarning")
@pytest.mark.parametrize(
    ("column", "rows", "value", "message"),
    [
        ("knock", slice(None), 0, '"knock" is 0 in every row'),
        ("spark [deg]", 11, -9999, 'row 12: "spark" is -9999'),
        ("spark [deg]", 11, 500, "most of all row 12"),
        ("fuel [g/kWh]", slice(None), np.random.default_rng(0).normal(size=200), "explain under 10%"),
    ],
)
def test_a_model_that_knows_nothing_gives_no_maps(settings, column, rows, value, message):
    data = analytic.bench()
    data[column][rows] = value
    with pytest.raises(InputError, match=message):
        optimise_maps(fitted(data, Polynomial(stepwise=False)), settings())


def test_a_torque_demand_is_met_on_one_side_of_the_best_spark(settings):
    speed, spark = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 1, 9), np.linspace(0, 40, 9)))
    torque, cost = 100 - 0.05 * (spark - 20) ** 2, (speed - 0.45) * (spark - 20)
    data = {"speed": speed, "spark": spark, "torque": torque, "cost": cost}
    model = Polynomial().fit(data, inputs=["speed", "spark"], outputs=["torque", "cost"])
    roles = {"axes": {"speed": [0, 0.3, 0.6, 1]}, "maps": {"spark": {}}}
    maps = optimise_maps(model, settings(minimize="cost", limits=["torque == 95 +- 0.1"], **roles))
    assert maps["spark"].values == pytest.approx(10, abs=0.11)


def test_limits_hold_over_the_listed_axes_also_where_a_map_ends_sooner(settings):
    n, x = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 1, 5), np.linspace(0, 1, 5)))
    model = Polynomial(degree=1).fit({"n": n, "x": x, "y": x + n}, inputs=["n", "x"], outputs=["y"])
    maps = {"x": {"axes": {"n": [0, 0.5]}}}
    chosen = settings(minimize="-x", limits=["y <= 1.2"], axes={"n": [0, 1]}, maps=maps)
    # The last cell's value is held up to n = 1.
    assert optimise_maps(model, chosen)["x"].values == pytest.approx([1, 0.2], abs=1e-3)

    short = {"x": Map("x", [0, 0.5], None, [0.6, 0.6])}
    [violation] = evaluate_datasets(model, chosen, {"short": short})["short"].audit.violations
    assert (violation.place, violation.shortfall) == ("n = 1", pytest.approx(0.4, abs=1e-3))
