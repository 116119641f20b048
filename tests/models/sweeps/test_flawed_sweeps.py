"""Sweeps as benches deliver them."""

import numpy as np
import pytest
import swept
from swept import FEATURES, INPUTS, POINTS, rows_of

import kennfeld as kf
from kennfeld.models import Sweeps

COUNT = 24
SETTINGS = Sweeps(over="spark", features=FEATURES)


def errors(table):
    return table["mbt"] - swept.mbt(table["speed"], table["load"])


def marked(fitted):
    return {at: (sweep.status, *sweep.remarks) for at, sweep in enumerate(fitted.sweeps) if sweep.remarks}


def jittered(data):
    random = np.random.default_rng(1)
    rows = len(data["speed"])
    return data | {
        "speed": data["speed"] + random.normal(0, 3, rows),
        "load": data["load"] + random.normal(0, 0.1, rows),
    }


def numbered(data):
    return data | {"sweep": np.arange(len(data["speed"])) // POINTS + 1}


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("scatters", [False, True])
@pytest.mark.parametrize("told", ["inputs", "by", "name"])
def test_sweeps_are_found_in_any_order_and_with_measured_inputs(shuffled, scatters, told):
    data = swept.sweeps()
    if scatters:
        data = jittered(data)
    data["test"] = np.repeat([f"t{at}" for at in range(COUNT)], POINTS)
    if shuffled:
        data = swept.only(data, np.random.default_rng(0).permutation(COUNT * POINTS))
    by = {"inputs": (), "by": INPUTS, "name": "test"}[told]
    fitted = Sweeps(over="spark", by=by, features=FEATURES).fit(
        data, inputs=INPUTS if told == "inputs" else ()
    )
    assert [len(set(data["test"][sweep.positions])) for sweep in fitted.sweeps] == [1] * COUNT
    assert abs(errors(fitted.table)).max() < 0.8
    assert not marked(fitted)


@pytest.mark.parametrize("flaw", ["none", "shuffled", "scatters"])
def test_sweeps_are_found_without_being_told_the_inputs(flaw):
    data = swept.sweeps() | {"time": 30.0 * np.arange(COUNT * POINTS), "coolant": np.full(COUNT * POINTS, 90)}
    data["knock"] = data["knock"].round(1) + 0.1
    data["misfires"] = (data["spark"] < 5).astype(float)
    if flaw == "shuffled":
        data = swept.only(data, np.random.default_rng(0).permutation(COUNT * POINTS))
    if flaw == "scatters":
        data = jittered(data)
    table = Sweeps(over="spark", features={"mbt": "argmax(torque)"}).fit(data).table
    assert len(table) == COUNT
    assert abs(errors(table)).max() < 0.8


def test_sweeps_on_a_grid_and_a_single_sweep_are_found():
    speed, load, spark = (
        axis.ravel() for axis in np.meshgrid([1000, 2000, 3000], [40, 60], np.arange(5, 36, 5))
    )
    data = {
        "speed": speed,
        "load": load,
        "spark": spark,
        "torque": 100 * swept.efficiency(swept.mbt(speed, load) - spark),
    }
    settings = Sweeps(over="spark", features={"mbt": "argmax(torque)"})
    assert errors(settings.fit(data).table) == pytest.approx(np.zeros(6), abs=0.05)
    single = jittered(swept.sweeps(count=1))
    assert errors(settings.fit(single, inputs=INPUTS).table) == pytest.approx([0], abs=1.5)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("left", [0, 1, 2])
@pytest.mark.parametrize("rows_remain", [False, True])
def test_a_sweep_that_was_aborted_early_is_listed_without_features(named, left, rows_remain):
    data = numbered(swept.sweeps()) if named else swept.sweeps()
    lost = np.zeros(COUNT * POINTS, dtype=bool)
    lost[3 * POINTS + left : 4 * POINTS] = True
    if rows_remain:
        data["torque"][lost] = np.nan
        data["knock"][lost] = np.nan
    elif left:
        data = swept.only(data, ~lost)
    else:
        return
    fitted = SETTINGS.fit(data, inputs=INPUTS)
    assert len(fitted.sweeps) == COUNT
    assert [(at, status) for at, (status, *_) in marked(fitted).items()] == [(3, "rejected")]
    assert not any(estimates.is_given[3] for estimates in fitted.features.values())


def test_a_sweep_of_three_points_is_doubtful():
    kept = ~np.isin(np.arange(COUNT * POINTS), [0, 1, 2, 4, 5, 7])
    fitted = SETTINGS.fit(swept.only(swept.sweeps(), kept), inputs=INPUTS)
    assert marked(fitted) == {0: ("doubtful", "torque has too few values to check its curve")}


@pytest.mark.parametrize("point", [0, 3, 7, 8])
@pytest.mark.parametrize("factor", [0.93, 1.05, -60])
def test_an_outlier_is_named_and_does_not_move_the_peak(point, factor):
    data = swept.sweeps(count=12)
    data["torque"][2 * POINTS + point] *= factor
    fitted = SETTINGS.fit(data, inputs=INPUTS)
    assert marked(fitted) == {
        2: ("doubtful", f"torque is an outlier in row {2 * POINTS + point + 1}, left out")
    }
    assert abs(errors(fitted.table)).max() < 1


@pytest.mark.parametrize("drop", [0.02, 0.04, 0.08])
def test_a_low_reading_where_a_sweep_was_stopped_does_not_make_a_peak(drop):
    data = swept.stopped_at_knock(swept.sweeps(count=40))
    sound = SETTINGS.fit(data, inputs=INPUTS)
    short = np.flatnonzero(np.isnan(sound.table["mbt"]))[::2]
    data["torque"][[sound.sweeps[at].positions[-1] for at in short]] *= 1 - drop
    table = SETTINGS.fit(data, inputs=INPUTS).table.select(short)
    assert len(table) > 4 and np.isnan(table["mbt"]).all()
    assert not (table["mbt_lower_bound"] > swept.mbt(table["speed"], table["load"])).any()


def test_an_outlier_in_knock_does_not_make_a_borderline():
    data = swept.sweeps()
    far_from_knock = int(np.argmin(data["load"])) // POINTS
    data["knock"][far_from_knock * POINTS + 4] = 3
    fitted = SETTINGS.fit(data, inputs=INPUTS)
    assert list(marked(fitted)) == [far_from_knock]
    assert np.isnan(fitted.table["borderline"][far_from_knock])


def test_a_noisy_sweep_is_marked_and_gets_a_large_standard_error():
    data = swept.sweeps()
    data["torque"][rows_of(5)] *= 1 + 0.02 * np.array([1, -1, 1, -1, 1, -1, 1, -1, 1])
    fitted = SETTINGS.fit(data, inputs=INPUTS)
    assert list(marked(fitted)) == [5]
    assert "scatters" in fitted.sweeps[5].remarks[0]
    standard_errors = fitted.table["mbt_standard_error"]
    assert standard_errors[5] > 4 * np.median(standard_errors)


def test_repeated_points_belong_to_their_sweep_and_a_later_repeat_is_another():
    data = swept.sweeps()
    again = swept.sweeps(seed=1)
    order = np.r_[np.repeat(np.arange(POINTS), 2), POINTS : COUNT * POINTS]
    joined = {name: np.r_[data[name][order], again[name][rows_of(4)]] for name in data}
    joined["torque"][-POINTS:] *= 1.03  # another day
    fitted = SETTINGS.fit(joined, inputs=INPUTS)
    assert fitted.table["points"].tolist() == [2 * POINTS] + [POINTS] * COUNT
    assert abs(errors(fitted.table)).max() < 0.8
    assert not marked(fitted)


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("drift", [3, 6, 15])
def test_a_sweep_whose_load_drifts_gives_no_features(named, drift):
    data = jittered(numbered(swept.sweeps()) if named else swept.sweeps())
    change = np.linspace(0, drift, POINTS)
    data["torque"][rows_of(7)] *= 1 + change / data["load"][rows_of(7)]
    data["load"][rows_of(7)] += change
    fitted = SETTINGS.fit(data, inputs=INPUTS)
    assert len(fitted.sweeps) == COUNT
    assert list(marked(fitted)) == [7]
    assert fitted.sweeps[7].remarks[0].startswith("load drifts by")
    assert np.isnan(fitted.table["mbt"][7])


@pytest.mark.parametrize("named", [False, True])
def test_one_row_off_its_set_point_is_left_out(named):
    data = jittered(numbered(swept.sweeps()) if named else swept.sweeps())
    data["speed"][4] += 400
    fitted = SETTINGS.fit(data, inputs=INPUTS)
    assert marked(fitted) == {0: ("doubtful", "speed is off its set point in row 5, left out")}
    assert abs(errors(fitted.table)).max() < 0.8


def test_a_load_that_is_measured_with_noise_in_proportion_does_not_count_as_drifting():
    data = swept.sweeps(count=60)
    data["load"] = data["load"] * (1 + 0.01 * np.random.default_rng(2).normal(size=60 * POINTS))
    fitted = SETTINGS.fit(data, inputs=INPUTS)
    assert fitted.table["points"].tolist() == [POINTS] * 60
    assert not marked(fitted)


def test_missing_cells_cost_only_their_own_points():
    data = jittered(swept.sweeps())
    for name, row in (("speed", 0), ("load", 13), ("spark", 22), ("torque", 30), ("load", 44)):
        data[name][row] = np.nan
    data["knock"][rows_of(6)] = np.nan
    fitted = SETTINGS.fit(data, inputs=INPUTS)
    assert fitted.table["points"].tolist() == [POINTS] * COUNT
    assert marked(fitted) == {
        2: ("doubtful", "spark is missing in row 23"),
        6: ("doubtful", "knock has too few values for a curve"),
    }
    assert abs(errors(fitted.table)).max() < 0.8


def test_a_table_without_sweeps_is_refused():
    speed, load, spark, torque = np.random.default_rng(0).uniform(1, 100, (4, 60))
    data = {"speed": speed, "load": load, "spark": spark, "torque": torque, "knock": torque}
    with pytest.raises(kf.InputError, match='no usable sweep of "spark"'):
        SETTINGS.fit(data, inputs=INPUTS)
    with pytest.raises(kf.InputError, match="no column shows which rows form a sweep"):
        SETTINGS.fit(data)


@pytest.mark.parametrize("goes_back", [False, True])
@pytest.mark.parametrize(
    "column",
    [
        np.repeat(["E10", "E85"], 7),
        np.repeat([1.0, 1.002], 7),
        np.repeat([40.0, 90.0], 7) + np.random.default_rng(0).normal(0, 0.3, 14),
    ],
)
def test_consecutive_sweeps_that_differ_only_in_an_unmodelled_column_stay_apart(column, goes_back):
    ramp = np.linspace(5, 35, 7)
    spark = np.r_[ramp, ramp[::-1] if goes_back else ramp]
    torque = 100 - 0.05 * (spark - np.repeat([16, 24], 7)) ** 2
    data = {"load": 50, "other": column, "spark": spark, "torque": torque}
    fitted = Sweeps(over="spark", features={"mbt": "argmax(torque)"}).fit(data, inputs=["load"])
    assert fitted.table["mbt"] == pytest.approx([16, 24], abs=0.1)


def test_a_sweep_that_is_run_twice_is_not_split_by_a_clock_or_a_further_response():
    spark = np.tile(np.linspace(5, 35, 7), 2)
    data = {"time": np.arange(14), "load": 50, "spark": spark, "torque": 100 - 0.05 * (spark - 20) ** 2}
    data |= {"exhaust": 800 - 4 * spark, "coolant": np.tile([89, 90], 7), "knocks": spark > 30}
    fitted = Sweeps(over="spark", features={"mbt": "argmax(torque)"}).fit(data, inputs=["load"])
    assert len(fitted.sweeps) == 1
