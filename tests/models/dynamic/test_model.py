"""What holds for every kind of dynamic model."""

import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from thermal_models import INPUTS, KINDS, OUTPUTS, drive_log, tiny_model

import kennfeld as kf
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.models.dynamic.system import DynamicSystem
from kennfeld.models.dynamic.trips import Trip
from kennfeld.thermal import evaluate

every_kind = pytest.mark.parametrize("kind", KINDS)
LOG = drive_log(9, steps=120)


def changed(log, **columns):
    return log.with_columns({log.channel(name): values for name, values in columns.items()})


@every_kind
def test_a_free_run_is_a_scan_of_step_on_both_libraries(kind):
    model, x, first = tiny_model(kind), LOG.matrix(INPUTS), LOG.matrix(OUTPUTS)[0]
    x[:3, 0] = x[40:60, 2] = np.nan
    state, rows, spreads = model.start(first), [], []
    for inputs in x:
        spreads.append(model.std(state))
        state, outputs = model.step(state, inputs)
        rows.append(outputs)
    with jax.enable_x64(True):
        scanned = np.asarray(jax.jit(lambda y, x: jax.lax.scan(model.step, model.start(y), x)[1])(first, x))
    run = model.run(Trip("", LOG["time"], x, first[None]))
    np.testing.assert_allclose(rows, run.values, atol=1e-9)
    np.testing.assert_allclose(scanned, run.values, atol=1e-9)
    np.testing.assert_allclose(spreads, run.std, atol=1e-9)
    assert np.isfinite(run.values).all()
    assert not run.inside[[0, 2, 40, 59]].any()


@every_kind
def test_only_the_first_reading_of_the_target_counts(kind):
    model, first = tiny_model(kind), np.arange(len(LOG)) == 0
    blank = changed(LOG, **{name: np.where(first, LOG[name], np.nan) for name in OUTPUTS})
    free = model.predict(LOG).matrix(OUTPUTS)
    np.testing.assert_array_equal(model.predict(blank).matrix(OUTPUTS), free)
    cold, hot = (model.predict(LOG, dict.fromkeys(OUTPUTS, start))["coolant"] for start in (-10, 90))
    assert np.abs(hot - cold).max() > 0.1


@every_kind
def test_a_saved_model_takes_other_units(kind, tmp_path):
    tiny_model(kind).save(tmp_path / "m.kfm")
    kelvin = {kf.Channel(name, "K"): LOG[name] + 273.15 for name in ("coolant", "ambient")}
    other = kf.load(tmp_path / "m.kfm").predict(LOG.with_columns(kelvin))
    np.testing.assert_allclose(
        other.matrix(OUTPUTS), tiny_model(kind).predict(LOG).matrix(OUTPUTS), atol=1e-8
    )


def test_a_fresh_process_opens_every_kind(tmp_path):
    for kind in KINDS:
        tiny_model(kind).save(tmp_path / kind)
    code = "import sys, kennfeld as kf; print(*(kf.load(name).time_step for name in sys.argv[1:]))"
    done = subprocess.run([sys.executable, "-c", code, *KINDS], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["1.0"] * len(KINDS), done.stderr


def test_inputs_beyond_the_training_range_are_flagged():
    model = tiny_model("physics")
    log = changed(LOG, **dict(zip(INPUTS, model.typical, strict=True)))
    log = changed(log, speed=np.where(LOG["time"] == 50, 200, log["speed"]))
    assert np.flatnonzero(~model.inside(log)).tolist() == [50]


def test_a_log_without_a_start_temperature_is_refused():
    for log in (changed(LOG, oil=np.nan), kf.Dataset({c: v for c, v in LOG.items() if c.name != "oil"})):
        with pytest.raises(kf.InputError, match='no start value of "oil"'):
            tiny_model("physics").predict(log)


class Ramp(DynamicSystem):
    """Rises by 0.4 a step."""

    def run(self, initial, x):
        values = initial + 0.4 * np.arange(len(x))[:, None]
        return values, 0 * values


def test_scores_match_a_calculation_by_hand():
    rising = 50 + 0.5 * np.arange(101)
    log = changed(drive_log(steps=101), coolant=rising, oil=rising)
    model = replace(tiny_model("tcn"), system=Ramp(), error=np.full(2, 4.98), error_curves=())
    scores = evaluate(model, log, horizon=20)
    errors = scores.free_run["coolant"]
    assert (errors.mae, errors.mse, errors.worst) == pytest.approx((5, 33.5, 10))
    assert (errors.large, errors.large_within_2_std) == (pytest.approx(9.9), 0.5)
    assert (errors.hot_underestimate, errors.warm_up_s) == pytest.approx((10, 50 - 40))
    modes = [(ahead.steps, ahead.mae, ahead.mae_of_repeating) for ahead in scores.ahead["oil"]]
    np.testing.assert_allclose(modes, [(20, 2, 10), (1, 0.1, 0.5)])


@pytest.mark.parametrize("kind", ["physics", "hybrid", "tcn"])
def test_a_prediction_ahead_uses_no_later_reading(kind):
    trip = Trip("", LOG["time"], LOG.matrix(INPUTS), LOG.matrix(OUTPUTS))
    edited = replace(trip, y=trip.y + 5 * (trip.time >= 50)[:, None])
    change = (tiny_model(kind).ahead(edited, 10) - tiny_model(kind).ahead(trip, 10))[:, 0]
    assert np.isnan(change[:10]).all()
    assert not change[10:60].any()
    assert change[60] > 2


@every_kind
def test_a_run_begins_exactly_at_its_reading(kind):
    first = tiny_model(kind).predict(LOG, start={"coolant": 33.0, "oil": 71.0}).matrix(OUTPUTS)[0]
    assert first == pytest.approx([33, 71])


def test_a_run_stays_flagged_while_its_state_carries_a_wild_input_or_start():
    model = tiny_model("physics")
    log = changed(drive_log(9, steps=3000, start=50), **dict(zip(INPUTS, model.typical, strict=True)))
    assert model.inside(log).all()
    spiked = changed(log, fuel=np.where(log["time"] == 50, 255, log["fuel"]))
    wrong = abs(model.predict(spiked)["coolant"] - model.predict(log)["coolant"]) > 2
    assert wrong.sum() > 20 and not model.inside(spiked)[wrong].any() and model.inside(spiked)[-1]
    for start in (-40, 255, -3276.8):
        assert not model.inside(log, start={"coolant": start, "oil": 50})[:300].any()
    assert "starts at -40" in model.causes(model.trips(log, {"coolant": -40, "oil": 50}))[0]


@pytest.mark.parametrize("is_moved_already", [False, True])
def test_a_log_is_scored_with_the_delays_of_the_study_undone_once(is_moved_already):
    plain = tiny_model("physics")
    model = replace(plain, preprocessing=Preprocessing(delays={"coolant": 20}))
    log = kf.Dataset(dict(LOG.items()))
    moved = changed(log, coolant=np.r_[LOG["coolant"][20:], np.full(20, np.nan)])
    error = evaluate(plain, [moved], horizon=None).free_run["coolant"].mae
    if is_moved_already:
        log = model.preprocessing.aligned(log)
    assert evaluate(model, [log], horizon=None).free_run["coolant"].mae == pytest.approx(error)
