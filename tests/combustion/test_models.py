import re
import subprocess
import sys

import jax
import numpy as np
import pytest

import kennfeld as kf
from kennfeld.combustion.correlations.charge import Conditions, EngineData, OperatingPoint
from kennfeld.combustion.correlations.equations import EQUATIONS

BURN = ["soc", "burn_duration", "ca50"]


def rmse(predicted, data, name):
    return np.sqrt(np.nanmean((predicted[name] - data[name]) ** 2))


def changed(data, header, values):
    return data.with_column(kf.Dataset({header: 0}).channel(header), values)


def test_every_family_predicts_unseen_points_with_an_honest_sigma(model, later):
    predicted, spread = model.predict(later), model.predict_std(later)
    for name, most in (("soc", 0.4), ("ca50", 1.2), ("imep", 0.1)):
        response = model.response(name)
        sigma = np.hypot(spread[name], response.noise * response.transform.scale)
        assert rmse(predicted, later, name) < most
        assert 0.75 < np.mean(abs(predicted[name] - later[name]) < 1.645 * sigma) <= 0.99


@pytest.fixture(scope="module")
def one_factor(fit):
    return fit(outputs=BURN, wiebe_factor="constant", corrector="none")


@pytest.mark.parametrize("trainer", ["bayes", "swarm"])
def test_the_corrector_removes_what_one_wiebe_factor_misses(fit, one_factor, later, trainer):
    corrected = fit(outputs=BURN, wiebe_factor="constant", corrector_trainer=trainer)
    error = rmse(corrected.predict(later), later, "ca50")
    assert error < min(0.3, rmse(one_factor.predict(later), later, "ca50") / 2)


def test_a_corrector_that_has_learnt_the_errors_of_a_failed_fold_is_switched_off(fit, later, monkeypatch):
    def failed_at_high_speed(chain, outputs):
        return chain.training.y[:, outputs] + 3.0 * (chain.x[:, :1] > 0)

    monkeypatch.setattr("kennfeld.combustion.recipe.out_of_fold", failed_at_high_speed)
    assert rmse(fit(outputs=BURN).predict(later), later, "ca50") < 0.3


@pytest.mark.parametrize(("family", "most"), [("hybrid", 0.3), ("physics", 0.45)])
def test_a_modelled_wiebe_factor_needs_no_corrector(models, later, family, most):
    model = models[family]
    error = rmse(model.predict(later), later, "ca50")
    response = model.response("ca50")
    assert error < most
    assert np.std(response.leave_one_out - response.measured) == pytest.approx(error, rel=0.3)


def test_a_wiebe_factor_that_varies_comes_back(fit):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 80))
    factor = 0.38 + 0.1 * a * b
    duration = 40 + 10 * b
    data = kf.Dataset(
        {"a": a, "b": b, "soc": 3 * a, "burn_duration": duration, "ca50": 3 * a + factor * duration}
    )
    model = fit(data, ["a", "b"], BURN, roles={}, corrector="none")
    found = model.response("ca50").regressor.factor_at(model.boundary.code(np.column_stack([a, b])))
    assert found == pytest.approx(factor, abs=0.003)


def test_ca90_needs_no_modelled_factor_where_it_ends_the_duration(fit):
    model = fit(outputs=["ca10", "ca50", "ca90"], corrector="none")
    assert model.response("ca50").regressor.local_factor is not None
    assert model.response("ca90").regressor.local_factor is None


def test_the_formula_is_short_and_its_text_gives_the_prediction(fit, later):
    model = fit(outputs=["ca50"], family="formula", max_terms=12)
    formula = model.formula("ca50")
    values = {name: later[name] for name in model.inputs}
    exec(str(formula).replace("^", "**"), values)
    assert formula.terms == len(re.split(" [+-] ", formula.lines["ca50"])) <= 12
    assert values["ca50"] == pytest.approx(model.predict(later)["ca50"], abs=2e-3)
    assert rmse(values, later, "ca50") < 0.5


def test_a_corrected_formula_has_a_covariance_for_planning_runs(fit, later):
    model = fit(outputs=["ca50"], family="formula", corrector="output")
    x = model.boundary.code(model.input_matrix(later))[:3]
    regressor = model.response("ca50").regressor
    assert (np.sum(regressor.spread(x) ** 2, axis=1) > 0).all()
    assert regressor.covariance_with(x)(x).shape == (3, 3)


def test_a_network_has_no_formula(models):
    with pytest.raises(kf.InputError, match='family = "formula"'):
        models["direct"].formula("ca50")


@pytest.mark.parametrize("family", ["physics", "corrected"])
def test_jax_runs_the_same_arithmetic_and_finds_its_slope(models, family, later):
    model = models[family]
    x, step = model.boundary.code(model.input_matrix(later))[:3], 1e-6 * np.eye(7)[2]
    for regressor in (model.response(name).regressor for name in ("ca50", "imep")):
        with jax.enable_x64(True):
            both = jax.jit(lambda x, r=regressor: (jax.grad(lambda x: r.mean(x).sum())(x), r.variance(x)))
            slope, variance = map(np.asarray, both(x))
        assert slope[:, 2] == pytest.approx(
            (regressor.mean(x + step) - regressor.mean(x - step)) / 2e-6, abs=1e-5
        )
        assert variance == pytest.approx(regressor.variance(x), rel=1e-6)
        assert (np.sum(regressor.spread(x) ** 2, axis=1) <= variance * (1 + 1e-6)).all()


def test_a_fresh_process_loads_and_predicts_without_jax(models, later, tmp_path):
    kf.formats.write_table(tmp_path / "rows.csv", later)
    for name, model in models.items():
        model.save(tmp_path / f"{name}.kfm")
    code = (
        "import sys, kennfeld as kf\n"
        f"for name in {list(models)}: print(kf.load(name + '.kfm').predict(kf.read('rows.csv'))['ca50'][0])\n"
        "assert 'jax' not in sys.modules"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    ).stdout
    assert [*map(float, printed.split())] == pytest.approx(
        [m.predict(later)["ca50"][0] for m in models.values()]
    )


def test_units_and_the_sense_of_the_injection_are_converted_at_the_edge(fit, diesel):
    other = changed(diesel, "injection [deg ATDC]", -diesel["injection"])
    other = changed(
        other, "intake_pressure [psi]", diesel["intake_pressure"] / (0.45359237 * 9.80665 / 0.0254**2 / 1000)
    )
    other = changed(other, "intake_temp [K]", diesel["intake_temp"] + 273.15)
    other = changed(other, "imep [kPa]", 100 * diesel["imep"])
    other = changed(other, "fuel [kg/h]", diesel["fuel"] * diesel["speed"] * 2 * 60e-6)
    simple = {"family": "physics", "imep_constants": "constant"}
    one = fit(diesel, **simple).predict(diesel)
    two = fit(other, roles={"injection_atdc": "injection", "fuel_flow": "fuel"}, **simple).predict(other)
    assert two["ca50"] == pytest.approx(one["ca50"], abs=1e-3)
    assert two["imep"] == pytest.approx(100 * one["imep"], rel=1e-4)


def test_the_equations_match_a_hand_calculation():
    engine = EngineData(bore_mm=100, stroke_mm=100, rod_mm=200, compression_ratio=16, cylinders=4,
                        intake_closes_deg=-180, exhaust_opens_deg=180, n_compression=1.3)  # fmt: skip
    at = Conditions(*np.array([[50.0, 2e5, 300, 2e-5, 9.8e-4, 0.3, 700]]).T)
    point = OperatingPoint(engine, at, Conditions(*np.ones((7, 1))), np.array([-5.0]), 0.0, np.array([2e4]))
    delay = np.zeros((15, 1, 1))
    delay[12:] = [[[0.5]], [[0.1]], [[-1]]]
    # Each time is 1 ms, so the three give 2/3 ms, or 12 deg at 3000 rpm; the rest adds 1 + 1 - 1.
    assert EQUATIONS["soc-corrected"].evaluate(delay, point) == pytest.approx(-5 + 1 + 12 + 1)
    assert EQUATIONS["soc-printed"].evaluate(delay, point) == pytest.approx(-5 + 1 + 1.5 + 1)
    otto = 2e-5 * 42.8e6 * (1 - 16**-0.3) / (np.pi / 4 * 1e-3)
    constants, zero = np.array([1.0, 1, 0, 0, 1])[:, None, None], np.zeros(1)
    assert EQUATIONS["imep-constant"].evaluate(constants, point, zero, zero) == pytest.approx(otto - 2e4)
    assert len(EQUATIONS["imep-regressor"].unknowns) == 76 + 1


def test_constants_that_only_act_together_are_not_identified(models):
    constants = {constant.name: constant for constant in models["physics"].constants()}
    assert not any(constants[name].identified for name in ("d1", "d11", "d5", "d6"))
    assert not constants["C1 G1"].identified
    assert constants["pumping"].value == pytest.approx(1, abs=0.5)
    assert constants["d17"].identified  # the only term that holds the vane


def test_the_wiebe_constants_come_back_from_an_exact_burn(fit):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 80))
    burn = kf.physics.Wiebe(3 * a, 50 + 10 * b, 2.5)
    angles = {f"ca{share}": burn.angle(share / 100) for share in (10, 50, 90)}
    data = kf.Dataset({"a": a, "b": b, "soc": burn.start, "burn_duration": burn.duration} | angles)
    for outputs in (data.names[2:], list(angles)):
        relation = fit(data, ["a", "b"], outputs, roles={}, corrector="none").response("ca50").regressor
        assert relation.exponent == pytest.approx(2.5, abs=0.01)
    only = fit(data, ["a", "b"], ["soc", "burn_duration", "ca50"], roles={}, corrector="none")
    relation = only.response("ca50").regressor
    assert relation.ca50_factor == pytest.approx((np.log(2) / np.log(1000)) ** 0.4, abs=1e-4)
    assert "Wiebe 1/n" not in only.adapt(data).constants


@pytest.mark.filterwarnings("ignore::kennfeld.models.DataWarning")
@pytest.mark.parametrize("family", ["physics", "hybrid"])
def test_gaps_a_constant_input_and_further_outputs_are_taken(fit, diesel, later, family):
    rows = diesel.select(np.arange(148))
    for at, name in enumerate(["soc", "ca50", "imep", "speed"]):
        rows = rows.with_column(rows.channel(name), np.where(np.arange(148) % 9 == at, np.nan, rows[name]))
    rows, later = changed(rows, "egr [%]", 0), changed(later, "egr [%]", 0)
    inputs = ["speed", "fuel", "injection", "egr", "intake_pressure", "intake_temp"]
    outputs = ["nox", "imep", "ca50", "burn_duration", "soc"]
    model = fit(rows, inputs, outputs, family=family, imep_constants="constant", corrector="output")
    for name in outputs:
        assert rmse(model.adapt(later), later, name) < 0.35 * later[name].std()


@pytest.mark.parametrize("trainer", ["bayes", "swarm"])
def test_a_corrector_is_retrained_after_a_drift_but_never_on_its_own_rows(models, diesel, later, trainer):
    drifted, model = changed(later, "ca50 [deg]", later["ca50"] + 2), models["corrected"]
    fresh = model.retrained(drifted.select(np.arange(60)), trainer=trainer)
    rest = drifted.select(np.arange(60, 212))
    assert rmse(model.predict(rest), rest, "ca50") > 1.9
    assert rmse(fresh.predict(rest), rest, "ca50") < 0.4
    with pytest.raises(kf.InputError, match="fitted on these rows"):
        model.retrained(diesel.select(np.arange(100)))


@pytest.mark.parametrize("trainer", ["bayes", "swarm"])
def test_a_corrector_cannot_learn_from_pure_noise(fit, trainer):
    rng = np.random.default_rng(0)
    data, fresh = (kf.Dataset({name: rng.normal(size=120) for name in ("a", "b", "c", "imep")}) for _ in "12")
    model = fit(data, ["a", "b", "c"], ["imep"], roles={}, corrector_trainer=trainer)
    assert rmse(model.predict(fresh), fresh, "imep") < 1.25
    assert rmse({"imep": model.response("imep").leave_one_out}, data, "imep") > 0.8


def test_the_optimiser_holds_ca50_on_the_engine_itself(fit, diesel):
    model = fit(diesel, ["speed", "fuel", "injection", "vane", "cooler"])
    fixed = {"speed": 3000, "fuel": 20, "vane": 45, "cooler": 60}
    best = kf.calibrate.optimise_points(
        model, kf.calibrate.Optimize(minimize="(ca50 - 8) ** 2", fixed=fixed)
    ).best()
    truth = kf.engines.load("diesel").run(fixed | {"injection": best["injection"]})
    assert truth["ca50"] == pytest.approx([8], abs=0.2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"roles": {}}, "needs the role injection_btdc or injection_atdc"),
        ({"roles": {"injection_atdc": "injection"}}, "does not follow the injection"),
        ({"roles": {"injection_btdc": "injektion"}}, 'did you mean "injection"'),
        ({"inputs": ["speed", "fuel", "injection", "intake_temp"]}, "needs the role intake_pressure"),
        ({"outputs": ["ca50", "imep"]}, "needs the role soc"),
        ({"outputs": ["soc", "ca50"]}, "needs the role burn_duration"),
        ({"outputs": ["nox"]}, "no output has the role"),
        ({"engine": None}, "needs engine"),
        ({"corrector_trainer": "swarm", "hidden": {"corrector": [4, 4]}}, "one hidden layer"),
        ({"change": ("intake_pressure", 1)}, "has no unit"),
        ({"change": ("intake_pressure [bar]", 1)}, "not plausible"),
        ({"change": ("intake_temp [K]", 1)}, "not plausible"),
        ({"change": ("fuel [mg]", 8)}, "lambda"),
        ({"change": ("ca50 [rad]", np.pi / 180)}, "must be in degrees"),
        ({"change": ("ca50 [deg BTDC]", -1)}, "counts the other way"),
        ({"change": ("ca50 [°KW vOT]", -1)}, "counts the other way"),
        ({"change": ("injection [°KW nOT]", -1)}, "counts the other way"),
    ],
)
def test_a_missing_role_or_a_wrong_unit_is_named(fit, diesel, settings, message):
    settings = dict(settings)
    header, factor = settings.pop("change", ("fuel [mg]", 1))
    with pytest.raises(kf.InputError, match=message):
        fit(changed(diesel, header, factor * diesel[header.split()[0]]), family="physics", **settings)
