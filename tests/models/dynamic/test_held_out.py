"""The standard deviation of a dynamic model."""

import numpy as np
import pytest
from thermal_models import INPUTS, OUTPUTS, drive_log

import kennfeld as kf
from kennfeld.models.dynamic.held_out import ErrorCurve, HeldOutRun
from kennfeld.models.dynamic.trips import Trip

WARM_UP = np.r_[np.linspace(20, 89, 700), np.full(1300, 90.0)][:, None]


def runs(count, random):
    """Each trip is off by its own amount: by 5 K in the warm-up, and by 0.5 K under the thermostat."""
    errors = random.normal(size=(count, 1, 1)) * np.where(WARM_UP < 80, 5, 0.5)
    time = np.arange(len(WARM_UP))
    return [HeldOutRun(Trip("", time, WARM_UP, WARM_UP + error), WARM_UP) for error in errors]


def test_the_standard_deviation_follows_the_error_over_the_temperature():
    curve = ErrorCurve.fit(runs(400, np.random.default_rng(0)), 0)
    assert curve(np.array([0.0, 50.0, 90.0])) == pytest.approx([5, 5, 0.5], rel=0.15)


@pytest.mark.parametrize("trips", [5, 20])
def test_two_standard_deviations_hold_a_new_warm_up_even_from_few_trips(trips):
    random = np.random.default_rng(1)
    stds = np.array([ErrorCurve.fit(runs(trips, random), 0)(np.array([50.0])) for _ in range(60)])
    assert np.mean(abs(random.normal(0, 5, 500)) < 2 * stds) == pytest.approx(0.95, abs=0.05)


def test_missing_readings_and_a_constant_prediction_give_a_finite_curve():
    readings = np.where(np.arange(100) % 2, np.nan, 91.0)[:, None]
    run = HeldOutRun(Trip("", np.arange(100), readings, readings), np.full((100, 1), 90.0))
    assert 1 < ErrorCurve.fit([run], 0)(np.array([90.0])) < 3


def test_a_heat_networks_bands_hold_warm_ups_that_no_input_explains():
    def log_with_misread_fuel(seed):
        log = drive_log(seed, steps=600, start=20.0)
        factor = np.random.default_rng(seed).normal(1, 0.1)
        return log.with_column(log.channel("fuel"), factor * log["fuel"])

    logs = [log_with_misread_fuel(seed) for seed in range(24)]
    model = kf.thermal.HeatNetwork().fit(logs[:8], inputs=INPUTS, outputs=OUTPUTS)
    scores = kf.thermal.evaluate(model, logs[8:])
    predicted = np.concatenate([run.values[:, 0] for run in scores.runs])
    std = np.concatenate([run.std[:, 0] for run in scores.runs])
    warming = (predicted > 50) & (predicted < 80)
    assert np.mean((abs(predicted - scores.trips.y[:, 0]) < 2 * std)[warming]) > 0.85
    assert std[warming].mean() > 1.5 * std[predicted > 85].mean()
