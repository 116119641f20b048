import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kennfeld import Dataset, InputError
from kennfeld.engines import BUNDLED, Bench, Engine, load
from kennfeld.engines.virtual.equations import compiled
from kennfeld.physics import AIR, burnt_gas

SI = load("si")
POINT = {"speed": 2500, "manifold_pressure": 70}


def anywhere(engine, count, seed=0):
    random = np.random.default_rng(seed)
    return {name: random.uniform(entry.low, entry.high, count) for name, entry in engine.inputs.items()}


def test_a_run_keeps_the_plan_adds_units_and_says_it_is_simulated():
    data = SI.run(Dataset(POINT | {"run": [1, 2], "role": ["design", "reference"]}, rows=[7, 9]))
    assert data.names == ["speed", "manifold_pressure", "run", "role", "spark", *SI.outputs]
    assert (data.unit("speed"), data.unit("torque"), data.rows.tolist()) == ("rpm", "Nm", [7, 9])
    assert "simulated" in data.source
    assert data["power"] == pytest.approx(data["torque"] * 2500 / 9549.3, rel=1e-5)
    assert data["bsfc"] == pytest.approx(1000 * data["fuel"] / data["power"])
    assert data["bmep"] == pytest.approx(data["torque"] / 7.9482, rel=1e-4)  # 998.8 cm³
    assert data["air_flow"] == pytest.approx(14.6 * data["fuel"])


def test_units_are_converted():
    other = SI.run({"speed [1/s]": 50, "manifold_pressure [hPa]": 1020})
    assert other["torque"] == pytest.approx(SI.run({"speed": 3000, "manifold_pressure": 102})["torque"])
    assert other.unit("manifold_pressure") == "hPa"


def test_the_spark_that_the_engine_sets_gives_its_target():
    own = SI.run(POINT)
    assert own["ca50"] == pytest.approx(8)
    assert SI.run(POINT | {"spark": own["spark"]})["ca50"] == pytest.approx(8, abs=0.02)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (POINT | {"sparc": 20}, '"sparc" is not an input of si; did you mean "spark"'),
        (POINT | {"torque": 50}, '"torque" is not an input'),
        (POINT | {"intake_length": 300}, "it is fixed"),
        ({"speed": 2000}, 'needs the input "manifold_pressure" in kPa'),
        (POINT | {"spark [K]": 20}, '"K" cannot be converted to "deg"'),
        (POINT | {"spark": ["20", "early"]}, 'row 2, "spark": "early" is not a number'),
        ({"speed": [], "manifold_pressure": []}, "has no rows"),
    ],
)
def test_a_wrong_plan_is_an_error(plan, message):
    with pytest.raises(InputError, match=message):
        SI.run(plan)


def test_a_point_that_cannot_run_fails_alone_and_with_a_cause():
    cams = [20, 20, 20, 20, 50]
    plan = {"speed": [2500, -1, 2500, np.nan, 800], "manifold_pressure": [70, 70, 700, 70, 25]}
    result = SI.measure(plan | {"intake_cam": cams, "exhaust_cam": cams})
    starts = ["speed = -1 is out", "manifold_pressure = 700 is out", "speed is missing", "misfire"]
    assert [f.cause[: len(start)] for f, start in zip(result.failures, starts, strict=True)] == starts
    assert [failure.row for failure in result.failures] == [2, 3, 4, 5]
    assert np.isnan(result.data.matrix(result.responses)[1:]).all()
    assert result.data["torque"][0] == SI.run(POINT)["torque"][0]
    assert "too little air" in load("diesel").measure({"speed": 1000, "fuel": 65}).failures[0].cause


def test_a_step_too_coarse_for_the_burn_is_a_failure():
    abrupt = SI.with_constants({"flame.duration_deg": 0.01, "flame.exponent": 10})
    assert "raise `steps`" in abrupt.measure(POINT).failures[0].cause


def test_a_motored_point_has_torque_but_no_bsfc():
    data = SI.run({"speed": 6000, "manifold_pressure": 20})
    assert data["torque"][0] < 0
    assert np.isnan(data["bsfc"][0])


@given(st.sampled_from(BUNDLED), st.integers(0, 1000))
def test_any_point_is_physical_or_has_failed(name, seed):
    engine = load(name)
    result = engine.measure(anywhere(engine, 64, seed))
    data = result.data.select(np.setdiff1d(np.arange(64), [failure.index for failure in result.failures]))
    assert len(data) > 10
    assert np.isfinite(data.matrix([output for output in engine.outputs if output != "bsfc"])).all()
    assert not (data["bsfc"] < 175).any()
    assert (data["bmep"] < data["imep"]).all()
    assert (np.diff(data.matrix(["ca10", "ca50", "ca90"])) > 0).all()
    assert (data["exhaust_temp"] > 50).all()
    assert (data["nox"] >= 0).all()


def test_the_whole_diesel_closes_its_energy_balance():
    engine = load("diesel").with_constants({"walls.exhaust_cooling": 0, "walls.intake_heating": 0})
    data = engine.run({"speed": [1500, 2500, 4000], "fuel": [10, 30, 35], "vane": 60})
    air, fuel = data["air_flow"] / 3600, data["fuel_flow"] / 3600
    leaving = burnt_gas(air, fuel, 14.5).enthalpy(data.numbers("exhaust_temp", "K"))
    entering = AIR.times(air).enthalpy(data.numbers("intake_temp", "K"))
    indicated = data["imep"] * 1e5 * 1968.4e-6 * data["speed"] / 120
    assert indicated + 1000 * data["wall_heat"] + leaving - entering == pytest.approx(
        fuel * 42.8e6, rel=0.005
    )


def test_four_times_the_steps_change_little():
    plan = POINT | {"spark": np.linspace(0, 40, 9)}
    usual, fine = SI.run(plan), Engine(SI.constants.model_copy(update={"steps": 160})).run(plan)
    for name in SI.outputs:
        assert usual[name] == pytest.approx(fine[name], rel=0.01 if name in ("knock", "nox") else 0.001), name


def test_a_point_does_not_depend_on_its_batch():
    plan = Dataset(anywhere(SI, 2200))
    picked = [0, 127, 128, 2047, 2048, 2199]
    np.testing.assert_allclose(
        SI.run(plan)["torque"][picked], SI.run(plan.select(picked))["torque"], rtol=1e-12
    )


def test_other_constants_compile_nothing_and_jax_is_left_as_it_was():
    import jax

    before = SI.run(POINT)["torque"]
    compilations = compiled._compiled.cache_info().misses
    after = SI.with_constants({"friction.constant_bar": 1.5}).run(POINT)["torque"]
    load("lpg").run({"speed": 3000})
    assert before - after == pytest.approx(7.9482, rel=1e-4)  # 1 bar on 998.8 cm³
    assert compiled._compiled.cache_info().misses == compilations
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("name", "point"), [("si", POINT), ("diesel", {"speed": 2000, "fuel": 20, "egr": 30})]
)
def test_no_constant_or_input_is_ignored(name, point):
    engine = load(name)
    if name == "diesel":
        point = point | {"vane": 60}
    truth = engine.run(point).matrix(list(engine.outputs))
    for constant, value in engine.constants.numbers().items():
        changed = engine.with_constants({constant: 0.97 * value or 0.01}).run(point)
        same = np.array_equal(changed.matrix(list(engine.outputs)), truth)
        assert same == constant.startswith("full_load"), constant
    for entry in engine.inputs.values():
        changed = engine.run(point | {entry.name: 0.63 * entry.low + 0.37 * entry.high})
        assert np.nanmax(np.abs(changed.matrix(list(engine.outputs)) - truth)) > 0, entry.name


@pytest.mark.parametrize(
    ("name", "plan"),
    [
        ("si", {"speed": [1000, 3000, 6000], "manifold_pressure": [35, 70, 100], "spark": [30, 0, 25]}),
        ("diesel", {"speed": [1200, 2000, 4000], "fuel": [8, 25, 45], "injection": [8, -4, 15]}),
    ],
)
def test_traces_integrate_to_the_imep_and_reach_the_peak(name, plan):
    engine = load(name)
    data, traces, cylinder = engine.run(plan), engine.traces(plan, step_deg=0.2), engine.constants.cylinder
    assert traces.angle_deg[[0, 1800, -1]] == pytest.approx([-360, 0, 359.8])
    closed_loop = np.column_stack([traces.pressure_bar, traces.pressure_bar[:, 0]])
    work = np.trapezoid(closed_loop, cylinder.volume(np.radians([*traces.angle_deg, 360])))
    assert work / cylinder.displacement == pytest.approx(data["imep"], rel=0.001)
    assert traces.pressure_bar.max(axis=1) == pytest.approx(data["peak_pressure"], rel=0.006)
    assert np.abs(np.diff(np.log(closed_loop))).max() < 0.05
    assert "simulated" in traces.source


def test_a_failed_run_has_no_trace():
    traces = SI.traces({"speed": [2000, 0], "manifold_pressure": 70})
    assert np.isnan(traces.pressure_bar).all(axis=1).tolist() == [False, True]
    assert traces.failures[0].row == 2


def test_bench_noise_is_seeded_and_has_the_stated_size():
    plan, truth = POINT | {"spark": np.full(2000, 20)}, SI.run(POINT | {"spark": 20})
    first, again, other = (SI.measure(plan, Bench(noise=2), seed=seed).data for seed in (1, 1, 2))
    assert first.digest() == again.digest() != other.digest()
    assert first["exhaust_temp"].std() == pytest.approx(6, rel=0.05)
    assert first["fuel"].std() / truth["fuel"] == pytest.approx(0.006, rel=0.05)
    assert first["torque"].mean() == pytest.approx(truth["torque"], rel=1e-3)
    assert first["bsfc"] == pytest.approx(1000 * first["fuel"] / first["power"])


def test_drift_and_lost_runs():
    plan = POINT | {"spark": np.full(1000, 20)}
    drifting = SI.measure(plan, Bench(drift=4)).data["exhaust_temp"]
    assert np.abs(drifting - SI.run(plan)["exhaust_temp"]) == pytest.approx(np.linspace(0, 12, 1000))
    lossy = SI.measure(plan, Bench(failure_rate=0.1))
    assert 70 < len(lossy.failures) == np.isnan(lossy.data["torque"]).sum() < 130


@pytest.mark.parametrize(("name", "setting"), [("diesel", "fuel"), ("si", "manifold_pressure")])
def test_the_bench_holds_a_demanded_torque(name, setting):
    engine = load(name)
    run = engine.measure({"speed": 2000, "torque": [10, 60, 5000]})
    assert engine.run({"speed": 2000, setting: run.data[setting][:2]})["torque"] == pytest.approx(
        [10, 60], abs=0.01
    )
    assert [failure.index for failure in run.failures] == [2]


@pytest.mark.parametrize(
    ("name", "point", "angle"),
    [("si", {"manifold_pressure": 60}, "spark"), ("diesel", {"fuel": 20}, "injection")],
)
def test_an_angle_is_counted_as_its_unit_says(name, point, angle):
    def ca50(unit, value):
        return load(name).run({"speed": [2000], **point, f"{angle} [{unit}]": value})["ca50"][0]

    assert ca50("deg ATDC", -7) == ca50("°KW nOT", -7) == ca50("deg BTDC", 7) == ca50("deg", 7)
