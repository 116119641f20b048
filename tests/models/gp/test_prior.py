"""Learning from an earlier engine. The engines are formulas, so the truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from exported import assert_agree, in_c, in_fmu, in_onnx
from models import test_conformance as conformance
from scipy.stats import qmc

import kennfeld as kf
from kennfeld.export import Export, export
from kennfeld.models import Auto, GaussianProcess, Polynomial, Sweeps, compare_with_prior, validate

INPUTS = ["speed", "spark"]
NOISE = 0.3


def earlier_torque(speed, spark):
    return 120 + 12 * np.sin(speed / 450) - 0.04 * (spark - 10 - speed / 400) ** 2


def new_torque(speed, spark):
    """8% stronger, and its best spark lies 3 deg earlier."""
    return 1.08 * earlier_torque(speed, spark + 3) - 2


def earlier_knock(speed, spark):
    return np.maximum(spark - 18 - speed / 500, 0)


def new_knock(speed, spark):
    return earlier_knock(speed, spark + 2)


def points(rows, seed, speeds=(1000, 5000), sparks=(0, 40)):
    unit = qmc.LatinHypercube(2, seed=seed).random(rows)
    speed, spark = qmc.scale(unit, [speeds[0], sparks[0]], [speeds[1], sparks[1]]).T
    return {"speed": speed, "spark": spark}


def bench(function, rows, seed=0, noise=NOISE, **ranges):
    at = points(rows, seed, **ranges)
    measured = function(**at) + np.random.default_rng(seed).normal(0, noise, rows)
    return {"speed [rpm]": at["speed"], "spark [deg]": at["spark"], "torque [Nm]": measured}


def fit(recipe, data, inputs=INPUTS, outputs=("torque",)):
    return recipe.fit(data, inputs=inputs, outputs=outputs)


PROBES = points(300, seed=99, speeds=(1200, 4800), sparks=(2, 38))
NEW_ROWS = bench(new_torque, 14, seed=1)


def error(model, truth=new_torque, at=PROBES):
    return np.sqrt(np.mean((model.predict(at)["torque"] - truth(**at)) ** 2))


def share_within(model, truth, sigmas, at=PROBES):
    errors = model.predict(at)["torque"] - truth(**at)
    return np.mean(abs(errors) < sigmas * model.predict_std(at)["torque"])


@pytest.fixture(scope="module")
def prior():
    return fit(GaussianProcess(), bench(earlier_torque, 120))


@pytest.fixture(scope="module")
def joint(prior):
    return fit(Auto(prior=prior), NEW_ROWS)


@pytest.fixture(scope="module")
def onset_prior():
    return fit(Auto(), bench(earlier_knock, 80, noise=0.1))


@pytest.fixture(scope="module")
def moved_onset(onset_prior):
    return fit(Auto(prior=onset_prior), bench(new_knock, 14, seed=1, noise=0.1))


@pytest.fixture(params=["joint", "moved_onset"])
def each_model(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("kind", [Auto, GaussianProcess])
def test_with_a_prior_few_rows_come_close_to_the_noise(prior, kind):
    with_prior = error(fit(kind(prior=prior), NEW_ROWS))
    assert with_prior < 2 * NOISE
    assert with_prior < error(fit(kind(), NEW_ROWS)) / 3


def test_it_finds_the_optimum_that_has_moved(joint):
    spark = np.linspace(0, 40, 401)
    torque = joint.predict({"speed": 3200, "spark": spark})["torque"]
    assert spark[torque.argmax()] == pytest.approx(10 + 3200 / 400 - 3, abs=0.4)


def test_its_intervals_hold_the_truth_and_are_not_idle(prior):
    models = [fit(GaussianProcess(prior=prior), bench(new_torque, 20, seed)) for seed in range(1, 7)]
    assert np.mean([share_within(model, new_torque, 1.645) for model in models]) > 0.85
    assert np.mean([share_within(model, new_torque, 0.3) for model in models]) < 0.6


@pytest.mark.parametrize("kind", [Auto, GaussianProcess])
def test_an_unrelated_prior_changes_nothing(kind):
    unrelated = fit(
        GaussianProcess(), bench(lambda speed, spark: 110 + 20 * np.sin(spark / 3 + speed / 900), 80)
    )
    rows = bench(new_torque, 40, seed=1)
    model = fit(kind(prior=unrelated), rows)
    assert np.array_equal(model.predict(PROBES)["torque"], fit(kind(), rows).predict(PROBES)["torque"])
    assert compare_with_prior(model, unrelated)["torque"].weight == 0


def test_many_rows_overrule_what_the_prior_has_wrong(prior):
    def with_a_dip(speed, spark):
        return new_torque(speed, spark) - 15 * np.exp(
            -(((speed - 3000) / 500) ** 2) - ((spark - 20) / 6) ** 2
        )

    rows = bench(with_a_dip, 150, seed=1)
    without = error(fit(GaussianProcess(), rows), with_a_dip)
    assert error(fit(GaussianProcess(prior=prior), rows), with_a_dip) < 1.02 * without


def test_the_prior_may_have_other_units_order_and_case(joint):
    data = bench(earlier_torque, 120)
    converted = {
        "Spark [rad]": np.radians(data["spark [deg]"]),
        "SPEED [rad/s]": data["speed [rpm]"] * np.pi / 30,
        "Torque [kNm]": data["torque [Nm]"] / 1000,
    }
    other = fit(GaussianProcess(), converted, ["Spark", "SPEED"], ["Torque"])
    model = fit(Auto(prior=other), NEW_ROWS)
    assert model.predict(PROBES)["torque"] == pytest.approx(joint.predict(PROBES)["torque"], abs=0.05)


def test_it_learns_an_input_and_a_response_that_the_prior_lacks(prior):
    def with_cam(speed, spark, cam):
        return new_torque(speed, spark) + 0.3 * cam

    cam = np.random.default_rng(5).uniform(0, 40, 25)
    rows = bench(new_torque, 25, seed=1) | {"cam": cam, "nox": 300 + 8 * cam}
    rows["torque [Nm]"] += 0.3 * cam
    model = fit(Auto(prior=prior), rows, [*INPUTS, "cam"], ["nox", "torque"])
    probes = PROBES | {"cam": np.linspace(5, 35, 300)}
    assert error(model, with_cam, probes) < 3 * NOISE
    assert model.predict(probes)["nox"] == pytest.approx(300 + 8 * probes["cam"], rel=1e-3)
    comparison = compare_with_prior(model, prior)
    assert (comparison.new_inputs, comparison.new_responses) == (("cam",), ("nox",))
    assert comparison["torque"].trends["cam"] == pytest.approx(0.3 * np.ptp(cam), rel=0.25)


def test_an_input_that_only_the_prior_has_may_stand_anywhere(prior):
    speed = np.linspace(1000, 5000, 9)
    model = fit(GaussianProcess(prior=prior), {"speed": speed, "torque": new_torque(speed, 9)}, ["speed"])
    assert error(model, lambda speed: new_torque(speed, 9), {"speed": PROBES["speed"]}) < 1
    assert compare_with_prior(model, prior).held_inputs == {"spark": pytest.approx(20, abs=0.5)}


def test_beyond_the_region_of_the_prior_its_sigma_is_greater(prior):
    narrow = fit(GaussianProcess(), bench(earlier_torque, 80, speeds=(1000, 3000)))
    rows = bench(new_torque, 20, seed=1)
    model = fit(GaussianProcess(prior=narrow), rows)
    with_whole_prior = fit(GaussianProcess(prior=prior), rows)
    ratios = model.predict_std(PROBES)["torque"] / with_whole_prior.predict_std(PROBES)["torque"]
    assert np.mean(ratios[PROBES["speed"] > 3500]) > 1.3 * np.mean(ratios[PROBES["speed"] < 2800])
    assert share_within(model, new_torque, 3) > 0.95
    assert compare_with_prior(model, narrow).rows_beyond in (9, 10)


def test_a_prior_without_noise_leaves_the_new_noise_to_be_learnt():
    exact = fit(GaussianProcess(), bench(earlier_torque, 120, noise=0))
    model = fit(GaussianProcess(prior=exact), bench(new_torque, 40, seed=1, noise=2))
    response = model.response("torque")
    assert response.noise * response.transform.scale == pytest.approx(2, rel=0.3)
    assert error(model) < 1.5


def test_a_response_over_decades_is_carried_by_its_logarithm():
    def soot(speed, spark, factor=1.0):
        return factor * np.exp(earlier_torque(speed, spark) / 8 - 12)

    def measured(rows, seed, factor):
        data = bench(lambda speed, spark: soot(speed, spark, factor), rows, seed, noise=0)
        data["torque [Nm]"] *= np.exp(np.random.default_rng(seed).normal(0, 0.03, rows))
        return data

    earlier = fit(GaussianProcess(), measured(120, 0, factor=1))
    model = fit(Auto(prior=earlier), measured(14, 1, factor=3))
    assert np.median(abs(model.predict(PROBES)["torque"] / soot(**PROBES, factor=3) - 1)) < 0.04


def test_a_model_that_had_a_prior_passes_its_knowledge_on(joint):
    def third(speed, spark):
        return new_torque(speed, spark) + 5

    assert error(fit(Auto(prior=joint), bench(third, 12, seed=2)), third) < 3 * NOISE


def test_a_gross_error_among_the_new_rows_is_discounted(prior):
    rows = bench(new_torque, 30, seed=1)
    rows["torque [Nm]"][7] += 60
    model = fit(Auto(prior=prior), rows)
    assert model.responses[0].discounted.tolist() == [7]
    assert error(model) < 2 * NOISE


def test_the_offset_of_a_sweep_is_not_taken_for_the_engine(prior):
    speed = np.repeat(np.linspace(1000, 5000, 8), 5)
    spark = np.tile(np.linspace(0, 40, 5), 8)
    random = np.random.default_rng(0)
    torque = new_torque(speed, spark) + random.normal(0, 0.1, 40) + np.repeat(random.normal(0, 1, 8), 5)
    model = fit(Auto(prior=prior), {"speed": speed, "spark": spark, "torque": torque})
    assert error(model) < 1
    assert share_within(model, new_torque, 3) > 0.95


def test_the_border_of_an_onset_moves(moved_onset):
    assert error(moved_onset, new_knock) < 0.2
    assert share_within(moved_onset, new_knock, 3) > 0.95


def test_rows_that_stay_short_of_the_border_do_not_erase_it(onset_prior):
    rows = bench(new_knock, 14, seed=1, noise=0.1, sparks=(0, 16))
    model = fit(Auto(prior=onset_prior), rows)
    beyond = {"speed": [3000], "spark": [32]}
    assert model.predict_quantile(beyond, 0.9)["torque"][0] > earlier_knock(3000, 32) / 2


@pytest.mark.parametrize("rows", [14, 24])
def test_one_reading_of_knock_where_the_earlier_engine_had_less_is_believed(onset_prior, rows):
    data = bench(earlier_knock, rows, seed=1, noise=0.1, speeds=(1000, 4200))
    corner = {"speed [rpm]": 5000, "spark [deg]": 30, "torque [Nm]": earlier_knock(5000, 30) + 5}
    model = fit(Auto(prior=onset_prior), {name: np.append(data[name], corner[name]) for name in data})
    upper = model.predict_quantile({"speed": [5000], "spark": [30]}, 0.95)["torque"][0]
    assert upper > corner["torque [Nm]"] - 0.3


def test_an_onset_somewhere_else_changes_nothing(onset_prior):
    rows = bench(lambda speed, spark: earlier_knock(speed, 40 - spark), 50, seed=1, noise=0.1)
    assert (
        error(fit(Auto(prior=onset_prior), rows), lambda **at: fit(Auto(), rows).predict(at)["torque"]) < 0.05
    )


def test_it_keeps_the_promises_of_every_model(each_model, tmp_path):
    conformance.assert_sound_covariance(each_model)
    conformance.test_saved_and_loaded_it_gives_identical_output(each_model, tmp_path)
    conformance.test_jax_gives_the_derivatives_of_what_numpy_predicts(each_model)
    regressor = each_model.responses[0].regressor
    coded = each_model.boundary.code(each_model.input_matrix(PROBES))
    assert regressor.mean_only().mean(coded) == pytest.approx(regressor.mean(coded))
    assert each_model.responses[0].sigma(np.zeros((0, 2))).shape == (0,)


def test_it_agrees_in_every_exported_format(each_model, tmp_path):
    export(each_model, Export(to=["c", "onnx", "fmu"])).write(tmp_path)
    x = each_model.input_matrix(PROBES)[:40].astype(np.float32).astype(float)
    expected = each_model.predict(each_model.as_data(x)).matrix(["torque"])
    for found, _ in (in_c(tmp_path, x, 1, np.float32), in_onnx(tmp_path, x, np.float32), in_fmu(tmp_path, x)):
        assert_agree(found, expected, 1e-4)


def test_cross_validation_scores_the_error_of_a_new_measurement(prior):
    validation = validate(
        GaussianProcess(prior=prior), bench(new_torque, 30, seed=1), inputs=INPUTS, outputs=["torque"]
    )
    assert 0.8 * NOISE < validation["torque"].scores.rmse < 2.5 * NOISE


def test_the_comparison_states_the_true_difference(joint, prior):
    at = points(14, seed=1)
    true = new_torque(**at) - earlier_torque(**at)
    difference = compare_with_prior(joint, prior)["torque"]
    assert difference.mean == pytest.approx(true.mean(), abs=0.3)
    assert difference.largest == pytest.approx(true.max(), abs=1)
    assert difference.weight > 0.5
    with pytest.raises(kf.InputError, match="no response of both"):
        compare_with_prior(joint, prior)["nox"]


def test_a_prior_of_the_same_measurements_is_refused(prior):
    with pytest.raises(kf.InputError, match="could not be held out"):
        fit(Auto(prior=prior), bench(earlier_torque, 120))


def test_the_same_plan_on_another_engine_is_no_repeat(prior):
    assert error(fit(GaussianProcess(prior=prior), bench(new_torque, 120))) < NOISE


def test_a_constant_response_of_the_prior_is_passed_over():
    with pytest.warns(kf.models.DataWarning):
        constant = fit(Polynomial(), bench(lambda speed, spark: 5 + 0 * speed, 20, noise=0))
    assert compare_with_prior(fit(Auto(prior=constant), NEW_ROWS), constant)["torque"].weight == 0


def test_a_prior_that_cannot_apply_is_refused(prior):
    renamed = {"n": NEW_ROWS["speed [rpm]"], "m": NEW_ROWS["torque [Nm]"]} | NEW_ROWS
    with pytest.raises(kf.InputError, match="its inputs are speed, spark, and none"):
        fit(Auto(prior=prior), renamed, inputs=["n"])
    with pytest.raises(kf.InputError, match="its responses are torque, and none"):
        fit(Auto(prior=prior), renamed, outputs=["m"])
    in_bar = replace(prior.responses[0], channel=kf.Channel("torque", "bar"))
    with pytest.raises(kf.InputError, match=r'prior: "torque".*"bar" cannot be converted'):
        fit(Auto(prior=replace(prior, responses=(in_bar,))), NEW_ROWS)
    with pytest.raises(kf.InputError, match=r"kennfeld\.load"):
        fit(Auto(prior="old.kfm"), NEW_ROWS)
    with pytest.raises(kf.InputError, match="no static model"):
        Auto(prior=3)


def test_rows_with_large_standard_errors_count_little(prior):
    rows = bench(new_torque, 24, seed=1)
    errors = np.tile([NOISE, NOISE, 8], 8)
    rows["torque [Nm]"] += np.random.default_rng(3).normal(0, 1, 24) * (errors - NOISE)
    stated = {"torque_standard_error [Nm]": errors, "estimated_responses": ["torque"] * 24}
    model = fit(Auto(prior=prior), rows | stated)
    assert error(model) < 2 * NOISE < error(fit(Auto(prior=prior), rows))


def best_spark(speed, load, cam):
    return 14 + speed / 400 - 12 * load + 3 * np.sin(speed / 600) + 3 * np.sin(cam / 8 + 4 * load)


def swept(count, seed, retard):
    """Sweeps that are centred on their best spark, as a test bench would run them."""
    random = np.random.default_rng(seed)
    held = random.uniform([1000, 0.2, 0], [5000, 1, 50], (count, 3))
    speed, load, cam = np.repeat(held, 9, axis=0).T
    mbt = best_spark(speed, load, cam) - retard
    spark = np.round(mbt) + np.tile(np.linspace(-12, 12, 9), count)
    torque = 200 * load * (1 - 4e-4 * (spark - mbt) ** 2) + random.normal(0, NOISE, len(spark))
    rows = {"speed": speed, "load": load, "cam": cam, "spark": spark, "torque": torque}
    return Sweeps(over="spark", features={"mbt": "argmax(torque)"}).fit(rows, inputs=["speed", "load", "cam"])


def test_a_feature_of_sweeps_is_carried_over_whatever_their_swept_input_was():
    held = ["speed", "load", "cam"]
    earlier = fit(GaussianProcess(), swept(60, seed=0, retard=0).rows, [*held, "spark"], ["mbt"])
    new = swept(14, seed=1, retard=2)
    at = dict(
        zip(held, np.random.default_rng(2).uniform([1300, 0.3, 3], [4700, 0.95, 47], (200, 3)).T, strict=True)
    )
    from_table = fit(Auto(prior=earlier), new.table, held, ["mbt"])
    from_rows = fit(Auto(prior=earlier), new.rows, [*held, "spark"], ["mbt"])
    for model in (from_table, from_rows):
        errors = model.predict(at | {"spark": 5})["mbt"] - (best_spark(**at) - 2)
        assert np.sqrt(np.mean(errors**2)) < 0.5
    difference = compare_with_prior(from_rows, earlier)["mbt"]
    assert difference.mean == pytest.approx(-2, abs=0.3)
    assert list(difference.trends) == list(difference.largest_at) == held


def test_one_knocking_row_far_from_the_earlier_border_is_followed():
    def rows(x, knock):
        return {"speed": x[:, 0], "load": x[:, 1], "spark": x[:, 2], "knock": knock}

    def beyond_the_border(x):
        return x[:, 2] - 0.75 + 0.25 * x[:, 1] - 0.1 * x[:, 0]

    names = {"inputs": ["speed", "load", "spark"], "outputs": ["knock"]}
    random = np.random.default_rng(1)
    x = random.random((150, 3))
    knock = 0.1 + 4 * np.maximum(0, beyond_the_border(x)) + random.normal(0, 0.02, 150)
    prior = kf.models.Auto().fit(rows(x, knock), **names)

    random = np.random.default_rng(100)
    x = random.random((60, 3))
    x[0] = [0.05, 0.95, 0.5]
    sooner = 0.35 * np.exp(-(x[:, 0] ** 2 + (x[:, 1] - 1) ** 2) / 0.06)
    knock = 0.1 + 4 * np.maximum(0, beyond_the_border(x) + sooner) + random.normal(0, 0.02, 60)
    model = kf.models.Auto(prior=prior).fit(rows(x, knock), **names)
    assert model.predict(rows(x, knock))["knock"][0] == pytest.approx(knock[0], abs=0.1)


def test_sigma_grows_in_a_corner_where_two_rows_show_that_the_engines_differ(prior):
    def truth(speed, spark):
        return earlier_torque(speed, spark) + 25 * np.exp(
            -(((speed - 5000) / 600) ** 2) - ((spark - 40) / 6) ** 2
        )

    at = points(60, seed=1)
    is_far = np.hypot((at["speed"] - 5000) / 4000, (at["spark"] - 40) / 40) > 0.25
    speed = np.r_[4720, 4440, at["speed"][is_far]]
    spark = np.r_[34.4, 38.8, at["spark"][is_far]]
    torque = truth(speed, spark) + np.random.default_rng(1).normal(0, NOISE, len(speed))
    model = fit(Auto(prior=prior), {"speed [rpm]": speed, "spark [deg]": spark, "torque [Nm]": torque})
    corner = points(100, seed=2, speeds=(4400, 4800), sparks=(34, 38))
    assert share_within(model, truth, 2, at=corner) > 0.8
    assert np.median(model.predict_std(PROBES)["torque"]) < 1
