from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import kennfeld as kf
from kennfeld.formats.prepare.preprocessing import Preprocessing


def edited(data, **columns):
    for name, values in columns.items():
        data = data.with_column(data.channel(name), values)
    return data


def table(track):
    return track.predicted.matrix(track.predicted.names)


@pytest.mark.parametrize("k", [0, 57, 210])
def test_changing_a_target_moves_no_prediction_up_to_its_own(model, later, k):
    nudge = np.arange(len(later)) == k
    before = table(model.adapt(later))
    after = table(model.adapt(edited(later, **{n: later[n] + 0.02 * nudge for n in model.outputs})))
    assert np.array_equal(after[: k + 1], before[: k + 1])
    assert (after[k + 1] != before[k + 1]).all()


@pytest.mark.parametrize("family", ["physics", "direct", "corrected"])
def test_the_step_is_the_same_in_numpy_in_a_run_and_traced_from_a_file(models, family, later, tmp_path):
    model = models[family]
    rows = later.matrix(model.inputs + model.outputs)[:30]
    state, stepped = model.start(), []
    for row in rows:
        state, predicted = model.step(state, row)
        stepped.append(predicted)
    assert np.array(stepped) == pytest.approx(table(model.adapt(later))[:30], abs=1e-9)
    model.adapt(later.select(np.arange(10))).model.save(tmp_path / "model.kfm")
    loaded = kf.load(tmp_path / "model.kfm")
    with jax.enable_x64(True):
        traced = np.asarray(jax.lax.scan(loaded.step, loaded.start(), rows[10:])[1])
    assert traced == pytest.approx(np.array(stepped[10:]), abs=1e-9)


def test_without_forgetting_the_step_is_ridge_regression(models, later):
    model = models["hybrid"]
    estimator = replace(model.adaptation.estimator, forgetting=1.0, outlier=100.0)
    x, measured = model.boundary.code(model.input_matrix(later)), later.matrix(model.outputs)
    static, effects = model.adaptation.linearised(model.responses, x)
    design, errors = effects.reshape(-1, effects.shape[2]), ((measured - static) / estimator.sigma).ravel()
    expected = np.linalg.solve(design.T @ design + 20 * np.eye(design.shape[1]), errors @ design)
    state, _ = estimator.scan(estimator.start(), x, static, effects, measured)
    assert estimator.split(state).shifts == pytest.approx(expected, abs=1e-8)


def test_a_lasting_change_is_followed(model, later):
    aged = edited(later, ca50=later["ca50"] + 3, imep=0.92 * later["imep"])
    static, track = model.predict(later), model.adapt(aged)
    assert np.mean(track["ca50"][-40:] - static["ca50"][-40:]) == pytest.approx(3, abs=0.4)
    assert np.mean(track["imep"][-40:] / static["imep"][-40:]) == pytest.approx(0.92, abs=0.008)


def test_a_slower_burn_moves_the_wiebe_factor_and_a_flatter_one_the_exponent(fit):
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 1500))

    def engine(exponent, completeness):
        burn = kf.physics.Wiebe(3 * a, 50 + 30 * b, exponent, completeness)
        angles = {f"ca{share}": burn.angle(share / 100) for share in (10, 50, 90)}
        noise = np.random.default_rng(1).normal(0, 0.1, (5, len(a)))
        true = {"soc": burn.start, "burn_duration": burn.duration} | angles
        return kf.Dataset(
            {"a": a, "b": b} | {n: v + e for (n, v), e in zip(true.items(), noise, strict=True)}
        )

    new = engine(2.5, 6.9)
    model = fit(new.select(np.arange(100)), ["a", "b"], new.names[2:], roles={}, corrector="none")
    constants = model.adapt(engine(2.3, 5.5)).constants
    assert constants["Wiebe k"][-1] == pytest.approx((np.log(2) / 5.5) ** (1 / 2.3), abs=0.003)
    assert constants["Wiebe 1/n"][-1] == pytest.approx(1 / 2.3, abs=0.005)


def test_without_feedback_it_is_the_static_model(models, later):
    blind = kf.Dataset({later.channel(name): later[name] for name in models["physics"].inputs})
    assert models["physics"].adapt(blind)["imep"] == pytest.approx(models["physics"].predict(later)["imep"])


def test_misfires_outliers_and_gaps_are_as_if_unmeasured(models, later):
    model, row = models["corrected"], np.arange(len(later))
    misfire, spike, lost = (row >= 40) & (row < 70), row == 90, row == 120
    faulty = edited(
        later,
        imep=np.where(misfire, -0.3, later["imep"]),
        ca50=np.where(row > 200, -9999, later["ca50"] + 0.3 * misfire + 6 * spike),
        speed=np.where(lost, np.nan, later["speed"]),
    )
    blanked = {name: np.where(misfire | lost, np.nan, later[name]) for name in model.outputs}
    blanked["ca50"][spike | (row > 200)] = np.nan
    track, expected = model.adapt(faulty), model.adapt(edited(later, **blanked))
    assert not track.used[misfire | lost].any()
    assert np.isnan(table(track)[lost]).all()
    assert table(track)[~lost] == pytest.approx(table(expected)[~lost], abs=0.02)


def test_hours_at_one_point_do_not_wind_it_up(models, later):
    model = models["physics"]
    idle = later.select(np.zeros(20_000, dtype=int))
    noise = np.random.default_rng(0).normal(0, 0.02, len(idle))
    rested = model.adapt(edited(idle, imep=model.predict(idle.select([0]))["imep"] + noise)).model
    assert np.linalg.eigvalsh(rested.adaptation.estimator.split(rested.start()).covariance).max() < 1 + 1e-9
    assert np.std(rested.adapt(later)["imep"] - later["imep"]) < 0.1
    shifted = rested.adapt(
        edited(idle, imep=rested.adapt(idle.select([0]))["imep"] + 0.1 + noise).select(range(300))
    )
    assert shifted["imep"][-1] - shifted["imep"][0] == pytest.approx(0.1, abs=0.02)


@settings(max_examples=15)
@given(st.lists(st.floats() | st.floats(-30, 30), min_size=6, max_size=6))
def test_no_feedback_takes_the_constants_past_their_bounds(models, later, stuck):
    model = models["physics"]
    track = model.adapt(edited(later, **dict(zip(model.outputs, stuck, strict=True))))
    assert np.isfinite(table(track)).all()
    assert abs(track.constants["Wiebe k"] / track.constants["Wiebe k"][0] - 1).max() <= 0.5 + 1e-9
    assert abs(track.constants["ca50 offset"]).max() <= 10 + 1e-9


def test_memory_learns_how_one_cycle_echoes_the_last(fit):
    rng = np.random.default_rng(0)
    load, echo = rng.uniform(2, 10, 3000), lfilter([1], [1, 0.7], rng.normal(0, 0.1, 3000))
    data = kf.Dataset({"load": load, "imep": load + echo})
    model = fit(
        data.select(np.arange(2000)), ["load"], ["imep"], roles={}, family="direct", adapt={"memory": 1}
    )
    rest = data.select(np.arange(2000, 3000))
    assert np.std(model.adapt(rest)["imep"] - rest["imep"]) == pytest.approx(0.1, rel=0.08)
    assert np.std(model.predict(rest)["imep"] - rest["imep"]) > 0.13


def test_lagging_inputs_and_measurements_of_a_log_are_aligned_before_adapting(models, later):
    lagging = {later.channel(name): np.roll(later[name], 2) for name in ("fuel", "ca50")}
    log = later.with_columns(lagging | {kf.Channel("time", "s"): np.arange(len(later))})
    model = replace(models["physics"], preprocessing=Preprocessing(delays={"fuel": 2, "ca50": 2}))
    expected = models["physics"].adapt(later)["ca50"]
    np.testing.assert_allclose(model.adapt(log)["ca50"][:-2], expected[:-2])
