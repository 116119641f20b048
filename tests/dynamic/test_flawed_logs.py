"""Dead times, lags and warnings from logs that are short or lose readings."""

import warnings

import analyser_logs
import numpy as np
import pytest
from analyser_logs import (
    EXHAUST_LAG_S,
    INPUTS,
    NOX_DELAY_S,
    OUTPUTS,
    STEP_S,
    bench_log,
    bench_logs,
    fitted,
    steady_exhaust,
)

import kennfeld as kf
from kennfeld.models import DataWarning
from kennfeld.models.dynamic.responses import steady_curves
from kennfeld.report.plots.dynamic import free_run_figure, holding_steps

LAG = kf.dynamic.Auto(candidates=["lag"])


def without(log, name, rows):
    column = log[name].copy()
    column[rows] = np.nan
    return log.with_columns({log.channel(name): column})


def timing_of(logs):
    return kf.dynamic.selection_of(fitted(LAG, logs)).timing


def test_a_long_dead_time_is_found_and_not_cut_off():
    nox, _ = timing_of([bench_log(seed, delay_s=33) for seed in range(2)])
    assert nox.is_determined
    assert nox.delay * STEP_S == 33


@pytest.mark.filterwarnings("ignore:nox takes about")
def test_a_dead_time_beyond_what_the_trips_can_show_is_not_determined():
    nox, _ = timing_of([bench_log(seed, steps=180, delay_s=31) for seed in range(12)])
    assert not nox.is_determined


def test_an_analyser_that_is_often_purged_still_shows_its_dead_time():
    is_purged = np.arange(1200) % 60 > 44
    nox, _ = timing_of([without(log, "nox", is_purged) for log in bench_logs(2)])
    assert nox.is_determined
    assert nox.delay * STEP_S == NOX_DELAY_S


def test_trips_as_short_as_a_time_constant_show_it_and_bring_a_warning():
    with pytest.warns(DataWarning, match="exhaust takes about .* the longest trip lasts 25 s"):
        _, exhaust = timing_of([bench_log(seed, steps=50, delay_s=1) for seed in range(30)])
    assert exhaust.time_constant * STEP_S == pytest.approx(EXHAUST_LAG_S, rel=0.1)


def test_a_memory_shorter_than_that_of_the_data_brings_a_warning():
    # The network sees 31 steps. NOx settles in 6 + 3 · 1.5 s, and the exhaust in 3 · 25 s.
    with pytest.warns(DataWarning, match=r"exhaust takes about 7\d s .* remembers only 16 s") as caught:
        fitted(kf.dynamic.TCN(filters=2, dilations=[1, 2, 4, 8], epochs=1))
    assert [each.filename for each in caught if each.category is DataWarning] == [analyser_logs.__file__]


def test_sound_logs_bring_no_warning():
    with warnings.catch_warnings(action="error", category=DataWarning):
        fitted(LAG)


@pytest.mark.parametrize("recipe", [LAG, kf.dynamic.DelayAndLag()])
def test_a_long_loss_of_an_input_is_not_fitted_on(recipe):
    logs = [without(log, "load", slice(400, 800)) for log in bench_logs()]
    with pytest.warns(DataWarning, match='no reading of "load" from 205 to 399.5 s'):
        model = fitted(recipe, logs)
    assert kf.dynamic.evaluate(model, [bench_log(9)], horizon=None).free_run["nox"].r2 > 0.99


def test_an_input_that_is_lost_almost_throughout_is_named():
    with pytest.raises(kf.InputError, match=r'no trip is left.*"load".*raise gap'):
        fitted(LAG, [without(bench_log(), "load", slice(20, None))])


def test_a_leaping_clock_is_refused_where_gap_does_not_cut_it():
    log = bench_log(steps=200)
    time = log["time"] + np.where(np.arange(200) < 100, 0, 1e6)
    with pytest.raises(kf.InputError, match=r"leaps from 49\.5 s to 1000050 s"):
        LAG.fit(
            log.with_columns({log.channel("time"): time}),
            inputs=INPUTS,
            outputs=OUTPUTS,
            step=STEP_S,
            gap=np.inf,
        )


def test_the_steady_states_of_a_slow_output_have_settled_at_a_fine_step():
    """The exhaust's time constant is 2,500 steps here."""
    log = bench_log(steps=600, noise=0)
    model = LAG.fit(log, inputs=INPUTS, outputs=["exhaust"], step=0.01)
    _, of_load = steady_curves(model, holding_steps(model))
    truth = steady_exhaust(log["speed"].mean(), of_load.levels)
    assert of_load.values[1:-1, 0] == pytest.approx(truth[1:-1], abs=10)


@pytest.mark.parametrize("start", [45_000, 1_700_000_000])
def test_a_run_is_plotted_on_the_clock_of_its_log_and_predicted_from_its_first_row(start):
    log = bench_log(steps=200)
    model = fitted(LAG, [bench_log()])
    later = log.with_column(log.channel("time"), start + log["time"])
    assert model.predict(later)["time"].tolist() == log["time"].tolist()
    figure = free_run_figure(kf.dynamic.evaluate(model, [later], horizon=None), 0)
    times = np.concatenate([trace["x"] for trace in figure.data])
    assert set(times.tolist()) == set(later["time"].tolist())
