"""Functions of tables, on an engine whose best spark is known and has their form."""

import ctypes
import shutil
import subprocess
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import kennfeld as kf
from kennfeld import InputError, Map
from kennfeld.calibrate import Calibrate, optimise_maps
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.solve import WorkingSet
from kennfeld.calibrate.verify.evaluation import evaluate_datasets
from kennfeld.core.storable import ConvertedValues
from kennfeld.ecu.functions import EcuFunction
from kennfeld.formats import write_maps
from kennfeld.models import Polynomial

INPUTS = ["speed", "load", "altitude", "spark"]
AXES = {"speed": [1000, 3000, 5000], "load": [0.2, 0.6, 1.0], "altitude": [0, 1500, 3000]}
CORRECTED = {"spark": "KF(speed, load) + KF_ALT(speed, load) * KL_ALT(altitude)"}
FACTOR = {"pinned": [{"at": [0], "value": 0}, {"at": [3000], "value": 1}]}
SPEED, LOAD = np.meshgrid(AXES["speed"], AXES["load"])
BETWEEN = np.random.default_rng(0).uniform([1000, 0.2, 0], [5000, 1, 3000], (500, 3)).T


def best_spark(speed, load, altitude):
    return 12 + speed / 500 + 6 * load * altitude / 3000


def bench():
    levels = np.linspace([1000, 0.2, 0, 0], [5000, 1, 3000, 40], 5).T
    speed, load, altitude, spark = np.transpose(list(product(*levels)))
    columns = {"speed [rpm]": speed, "load": load, "altitude [m]": altitude, "spark [deg]": spark}
    return columns | {
        "fuel": 250 + 0.1 * (spark - best_spark(speed, load, altitude)) ** 2,
        "pressure": 60 + 20 * load + spark,
        "torque [Nm]": 150 * load + 50 * load**2 - speed / 200,
    }


@pytest.fixture(scope="module")
def model():
    return Polynomial(degree=4).fit(bench(), inputs=INPUTS, outputs=["fuel", "pressure", "torque"])


def task(**changes):
    tables = {"KF": {}, "KF_ALT": {}, "KL_ALT": FACTOR}
    return Calibrate(**{"minimize": "fuel", "axes": AXES, "functions": CORRECTED, "tables": tables} | changes)


def spark_of(found, speed, load, altitude):
    return found["KF"](speed, load) + found["KF_ALT"](speed, load) * found["KL_ALT"](altitude)


def flat(label, value):
    return Map(label, AXES["speed"], AXES["load"], np.full((3, 3), value))


@pytest.mark.parametrize("factor", [FACTOR, {}])
def test_base_correction_and_factor_give_the_known_optimum(model, factor):
    found = optimise_maps(model, task(tables={"KF": {}, "KF_ALT": {}, "KL_ALT": factor}))
    assert found.converged
    assert spark_of(found, *BETWEEN) == pytest.approx(best_spark(*BETWEEN), abs=0.15)


def test_rounded_tables_keep_limits_and_rules_between_the_breakpoints_of_all_axes(model):
    tables = {
        "KF": {"resolution": 0.5, "max_step": 3},
        "KF_ALT": {"resolution": 0.25, "range": [0, 4]},
        "KL_ALT": FACTOR | {"resolution": 0.125, "monotonic": {"x": "rising"}},
    }
    found = optimise_maps(model, task(tables=tables, limits=["pressure <= 100"]))
    pressure = 60 + 20 * BETWEEN[1] + spark_of(found, *BETWEEN)
    assert 99 < pressure.max() <= 100
    assert abs(np.diff(found["KF"].values)).max() <= 3
    assert set(found["KF_ALT"].values.ravel()) <= set(np.arange(0, 4.1, 0.25))
    assert found.prices["pressure <= 100"] > 0


def test_maps_and_functions_give_the_same_tables(model):
    rules = {"resolution": 0.25, "max_step": 3}
    common = {"minimize": "fuel", "limits": ["pressure <= 100"], "axes": AXES}
    short = optimise_maps(model, Calibrate(**common, maps={"spark": {"label": "KF"} | rules}))
    long = Calibrate(**common, functions={"spark": "KF(speed, load)"}, tables={"KF": rules})
    assert optimise_maps(model, long)["KF"].values.tolist() == short["KF"].values.tolist()


@pytest.mark.parametrize("start", [None, 2.0])
def test_a_correction_that_is_not_needed_stays_at_its_base_or_zero(model, start):
    settings = task(
        axes={"speed": AXES["speed"], "load": AXES["load"]},
        fixed={"altitude": 0},
        functions={"spark": "KL_LOAD(load) + KF(speed, load)"},
        tables={"KF": {}, "KL_LOAD": {"start": start}},
    )
    found = optimise_maps(model, settings)
    assert found["KL_LOAD"].values == pytest.approx(start or 0, abs=0.02)
    assert found["KF"].values == pytest.approx(best_spark(SPEED, LOAD, 0) - (start or 0), abs=0.05)


@pytest.mark.parametrize(
    ("function", "tables", "expected"),
    [
        ("min(KF(speed, load), CAP(altitude))", {"KF": {}}, lambda s, _: np.minimum(12 + s / 500, 30)),
        ("KF(speed, load) * KL(altitude)", {"KF": {}, "KL": {}}, lambda s, _: 12 + s / 500),
        ("OUTER(KL(speed))", {"KL": {}}, lambda s, _: 12 + s / 500),
    ],
)
def test_minima_gains_and_nested_lookups_reach_the_optimum(model, function, tables, expected):
    base = {"CAP": Map("CAP", [0, 3000], None, [30, 30]), "OUTER": Map("OUTER", [0, 9], None, [0, 36])}
    axes = AXES | {"altitude": [0, 1]}
    found = optimise_maps(model, task(axes=axes, functions={"spark": function}, tables=tables, base=base))
    at = {"speed": SPEED, "load": LOAD, "altitude": 0}
    spark = EcuFunction.parse(function)(at, base | {t.label: t for t in found.maps})
    assert spark == pytest.approx(expected(SPEED, LOAD), abs=0.1)


def test_a_cycle_may_vary_the_altitude_and_has_its_budget_kept(model):
    cycle = {"speed": [2000, 4000], "load": [0.4, 0.9], "altitude": [300, 2700], "weight": [1, 3]}
    settings = task(cycle=cycle, minimize="cycle_mean(fuel)", limits=["cycle_mean(pressure) <= 94"])
    spark = spark_of(optimise_maps(model, settings), cycle["speed"], cycle["load"], cycle["altitude"])
    assert 93.9 < np.average(60 + 20 * np.array(cycle["load"]) + spark, weights=[1, 3]) <= 94


def test_values_are_those_that_the_ecu_can_store(model):
    uneven = ConvertedValues(data_type="UBYTE", raw_range=(50, 255), numerator=(0, 2000), denominator=(1, 0))
    offset = ConvertedValues(data_type="UBYTE", raw_range=(0, 6), numerator=(0.75, -0.125))
    base = {
        "KF": replace(flat("KF", 10), storable=uneven),
        "KF_ALT": replace(flat("KF_ALT", 0.625), storable=offset),
    }
    tables = {"KF": {"max_step": 3}, "KF_ALT": {"max_step": 1}, "KL_ALT": FACTOR}
    found = optimise_maps(model, task(base=base, tables=tables, limits=["pressure <= 100"]))
    for raw in (2000 / found["KF"].values, (found["KF_ALT"].values + 0.125) / 0.75):
        assert raw == pytest.approx(raw.round(), abs=1e-9)
    assert found["KF_ALT"].values.max() <= 4.375
    with pytest.raises(InputError, match="remove resolution"):
        optimise_maps(model, task(base=base, tables=tables | {"KF_ALT": {"resolution": 0.75}}))


def test_the_programme_has_the_derivatives_of_its_values(model):
    problem = MapProblem.of(model, task(limits=["pressure <= 100"]))
    random = np.random.default_rng(0)
    work = WorkingSet(problem, np.array([5.0]))
    work.activate(random.random(work.active.shape) < 0.05)
    values = work.solve(np.clip(problem.grid.anchor + 0.5, problem.grid.low, problem.grid.high))
    programme = values.programme
    x = values.solution.x
    multipliers = random.random(len(programme.source))
    direction = random.normal(size=len(x))

    def lagrangian(step):
        at = programme.evaluate(x + step * direction)
        return at.objective + multipliers @ at.constraints

    at = programme.evaluate(x)
    rows, columns = programme.jacobian_pattern
    slope = at.gradient @ direction + np.sum(multipliers[rows] * at.jacobian * direction[columns])
    rows, columns = programme.hessian_pattern
    bend = np.sum(at.hessian(1, multipliers) * direction[rows] * direction[columns] * (1 + (rows != columns)))
    assert slope == pytest.approx((lagrangian(1e-5) - lagrangian(-1e-5)) / 2e-5, rel=1e-4)
    assert bend == pytest.approx((lagrangian(1e-4) - 2 * lagrangian(0) + lagrangian(-1e-4)) / 1e-8, rel=1e-2)


def test_a_study_adds_new_labels_to_its_dataset_and_keeps_the_others(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("engine.kfm")
    write_maps("base.dcm", [replace(flat("KF", 0), values=best_spark(SPEED, LOAD, 0))])
    calibrate = task(tables={"KF_ALT": {}, "KL_ALT": FACTOR}, limits=["pressure <= 120"])
    result = kf.run(kf.Study(model={"file": "engine.kfm"}, ecu={"dataset": "base.dcm"}, calibrate=calibrate))
    written = kf.read_calibration("study-run/maps.dcm")
    assert written["KF"].values.tolist() == best_spark(SPEED, LOAD, 0).tolist()
    assert written["KF_ALT"].values == pytest.approx(6 * LOAD, abs=0.15)
    assert written["KF_ALT"].quantity.name == "correction of spark"
    assert written["KL_ALT"].quantity.name == "factor on a correction of spark"
    assert result.calibration.added == ("KF_ALT", "KL_ALT")
    assert "added to the base" in (tmp_path / "study-run/report.html").read_text()

    both = evaluate_datasets(model, calibrate, {"old": "base.dcm", "new": written})
    missed = np.mean([(6 * LOAD * share) ** 2 for share in (0, 0.5, 1)])
    assert both["new"].changes["fuel"].value == pytest.approx(-0.1 * missed, rel=0.01)


def test_limits_that_cannot_be_met_name_the_operating_point(model):
    found = optimise_maps(model, task(limits=["pressure <= 78"]))
    assert "is missed by 2" in found.failure
    assert "load = 1," in found.failure


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"functions": {"spark": "KF(sped, load)"}}, 'functions.spark: "sped" is not an axis.*"speed"'),
        ({"tables": {"KF": {}}}, "KF_ALT is not in tables, and there is no dataset"),
        ({"tables": {"KF_AT": {}}}, 'tables.KF_AT: no function looks it up; did you mean "KF_ALT"'),
        ({"functions": {"spark": "KF(speed, spark)"}, "tables": {"KF": {}}}, "loop: spark needs spark"),
        ({"functions": {"spark": "KF(speed / 2)"}, "tables": {"KF": {}}}, "list them under x or y"),
        (
            {"derived": {"KT": {"response": "torque", "at": {"altitude": 9000}}}},
            'derived.KT.*"altitude" = 9000 is outside its measured range, 0 to 3000',
        ),
        ({"maps": {"spark": {}}}, "in both maps and functions"),
        ({"tables": {"KF": {"levels": [1, 2]}, "KF_ALT": {}, "KL_ALT": {}}}, "only a part of a function"),
        ({"base": {"kf": flat("kf", 20)}}, 'the base spells it "kf"'),
        ({"base": {"KF": replace(flat("KF", 0.3), quantity=kf.Channel("", "rad"))}}, 'values are in "rad"'),
    ],
)
def test_mistakes_are_named(model, changes, message):
    with pytest.raises(InputError, match=message):
        optimise_maps(model, task(**changes))


def test_an_inverse_table_gives_its_demand_and_other_tables_can_follow_it(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("engine.kfm")
    calibrate = {
        "minimize": "fuel + (torque - demand) ** 2",
        "limits": ["torque == demand +- 0.5"],
        "axes": {"speed": [1000, 5000], "demand": [40, 70, 100, 130, 160]},
        "fixed": {"altitude": 3000},
        "functions": {"load": "KF_LOAD(speed, demand)", "spark": "KF(speed, load)"},
        "tables": {"KF_LOAD": {}, "KF": {"y": [0.2, 1]}},
        "derived": {"KF_PRESSURE": {"response": "pressure", "resolution": 0.1}},
    }
    found = kf.run(kf.Study(model={"file": "engine.kfm"}, calibrate=calibrate)).calibration
    speed, demand = np.meshgrid(np.linspace(1000, 5000, 9), np.linspace(40, 160, 33))
    load = found["KF_LOAD"](speed, demand)
    errors = abs(150 * load + 50 * load**2 - speed / 200 - demand)
    assert found.round_trip["torque == demand +- 0.5"] == pytest.approx(errors.max(), abs=0.02)
    assert errors.max() <= 0.5
    spark = found["KF"](speed, load)
    assert spark == pytest.approx(best_spark(speed, load, 3000), abs=0.1)
    written = kf.read_calibration("study-run/maps.dcm")["KF_PRESSURE"]
    assert written.values == pytest.approx((60 + 20 * load + spark)[::8, ::8], abs=0.051)
    assert "The round trip" in (tmp_path / "study-run/report.html").read_text()


def test_an_inverse_table_needs_no_objective_and_fails_where_the_demand_is_out_of_reach(model):
    axes = {"speed": [1000, 5000], "demand": [100, 140, 180]}
    fixed = {"altitude": 0, "spark": 20}
    found = optimise_maps(
        model, Calibrate(limits=["torque == demand +- 1"], axes=axes, maps={"load": {}}, fixed=fixed)
    )
    assert "is missed by 4 at speed = 5000 rpm, demand = 180" in found.failure


MODES = {
    "axes": {"speed": [1000, 5000]},
    "modes": {"mode": ["eco", "sport"]},
    "fixed": {"altitude": 0, "load": 0.5},
    "functions": {"spark": {"eco": "KL_ECO(speed)", "sport": "KL_SPORT(speed)"}},
    "tables": {"KL_ECO": {}, "KL_SPORT": {}},
    "minimize": "cycle_mean(fuel * (1 + mode))",
    "limits": ["cycle_mean(pressure) <= 85"],
    "cycle": {"speed": [1000, 5000] * 2, "mode": ["eco", "eco", "Sport", "sport"], "weight": [1] * 4},
}


def test_modes_with_their_own_tables_share_one_budget(model):
    # The mean spark must fall by 3. Sport's fuel counts twice, so eco gives way by 4 and sport by 2.
    found = optimise_maps(model, Calibrate(**MODES))
    assert found["KL_ECO"].values == pytest.approx([10, 18], abs=0.05)
    assert found["KL_SPORT"].values == pytest.approx([12, 20], abs=0.05)
    assert found.audit.breakpoints[1].tolist() == [0, 1]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_exported_code_takes_the_nearest_mode_and_flags_a_value_that_is_none(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("engine.kfm")
    kf.run(kf.Study(model={"file": "engine.kfm"}, calibrate=MODES, export={"to": ["c"]}))
    subprocess.run(["cc", "-shared", "-fPIC", "study-run/maps.c", "-o", "maps.so", "-lm"], check=True)
    predict = ctypes.CDLL(str(tmp_path / "maps.so")).maps_predict
    spark = (ctypes.c_float * 1)()
    for mode, expected in {0: 10, 1: 12, -1: 10, 0.4: 10, 0.5: 10, 0.6: 12, 2: 12}.items():
        status = predict((ctypes.c_float * 2)(1000, mode), spark)
        assert spark[0] == pytest.approx(expected, abs=0.05)
        assert status == (mode not in (0, 1))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"modes": {"mode": ["eco", "sport", "snow"]}}, 'no formula for the mode "snow"'),
        ({"cycle": MODES["cycle"] | {"mode": [0, 0, 0.5, 1]}}, 'row 3: "0.5" is not a mode'),
        ({"derived": {"KT": {"response": "torque", "axes": ["speed"], "at": {"mode": 0.5}}}}, "not a mode"),
        ({"modes": {}}, "there are no modes"),
    ],
)
def test_mistakes_in_modes_are_named(model, changes, message):
    with pytest.raises(InputError, match=message):
        optimise_maps(model, Calibrate(**MODES | changes))


def test_an_input_of_words_is_a_category_from_the_bench_to_the_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    best = {"sport": 25, "eco": 15}
    rows = [
        f"{speed},{mode},{spark},{250 + (spark - best[mode]) ** 2}"
        for speed, mode, spark in product([1000, 3000, 5000], best, range(0, 41, 5))
    ]
    (tmp_path / "bench.csv").write_text("\n".join(["speed,mode,spark,fuel", *rows]))
    calibrate = {key: MODES[key] for key in ("axes", "modes", "functions", "tables")} | {"minimize": "fuel"}
    fit = {"kind": "polynomial", "degree": 2, "inputs": ["speed", "mode", "spark"], "outputs": ["fuel"]}
    result = kf.run(kf.Study(data={"file": "bench.csv"}, model=fit, calibrate=calibrate, export={}))
    assert result.calibration["KL_ECO"].values == pytest.approx(15, abs=0.05)
    assert result.calibration["KL_SPORT"].values == pytest.approx(25, abs=0.05)

    saved = kf.load("study-run/model.kfm")
    at = {"speed": [3000, 3000], "spark": [15, 15]}
    assert saved.predict(at | {"mode": ["Eco", "sport"]})["fuel"] == pytest.approx([250, 350], abs=0.1)
    with pytest.raises(InputError, match=r'row 2, "mode": "sprot" is not one of its categories; did you'):
        saved.predict(at | {"mode": ["eco", "sprot"]})
    with pytest.raises(InputError, match='"sport" is 0 here, but 1 in the model'):
        optimise_maps(saved, Calibrate(**calibrate | {"modes": {"mode": ["sport", "eco"]}}))


def test_unmeasured_cells_are_marked_along_the_right_axis_and_keep_their_base(model):
    axes = {"speed": [1000, 3000, 5000, 9000], "load": AXES["load"], "altitude": [0, 3000]}
    base = {"KF": Map("KF", axes["speed"], axes["load"], [[15, 20, 20, 50]] * 3)}
    found = optimise_maps(model, task(axes=axes, base=base, limits=["pressure <= 140"]))
    assert found.extrapolated.tolist() == [[[False, False, False, True]] * 3] * 2
    assert found["KF"].values[:, -1].tolist() == [50] * 3
    margin = found.audit.limits[0].margin
    assert margin[-1, -1, 0] == pytest.approx(140 - 80 - spark_of(found, 1000, 1, 3000), abs=0.01)


def test_a_base_that_a_minimum_hides_still_moves_below_it(model):
    base = {"CAP": Map("CAP", [0, 3000], None, [18, 18]), "KF": flat("KF", 30)}
    settings = task(functions={"spark": "min(KF(speed, load), CAP(altitude))"}, tables={"KF": {}}, base=base)
    expected = best_spark(1000, np.array(AXES["load"]), 1500)
    assert optimise_maps(model, settings)["KF"].values[:, 0] == pytest.approx(expected, abs=0.1)
