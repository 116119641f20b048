"""The delay and lag on slow outputs and on flawed readings. The engine is a formula."""

import numpy as np
import pytest
from scipy.signal import lfilter

import kennfeld as kf
from kennfeld.models.dynamic.spikes import without_spikes
from kennfeld.models.dynamic.trips import Sampling, Trips

RECIPE = kf.dynamic.Auto(candidates=["lag"])
NAMES = {"inputs": ["load", "speed"], "outputs": ["oil"]}


def trip(random, offset=0.0, steps=600):
    """A temperature with a time constant of 150 s, and an offset that no input shows."""
    load, speed = 0.6 * random.random((2, steps // 10)).repeat(10, axis=1) + 0.4 * random.random((2, 1))
    decay = np.exp(-1 / 150)
    settled = 60 + 60 * load + 20 * load * speed + offset
    oil = lfilter([1 - decay], [1, -decay], settled, zi=[decay * 70])[0] + random.normal(0, 0.1, steps)
    return {"time [s]": np.arange(steps), "load": load, "speed": speed, "oil": oil}


def test_the_bands_of_a_slow_output_allow_for_the_differences_between_few_trips():
    random = np.random.default_rng(0)
    shares = []
    for _ in range(4):
        model = RECIPE.fit([trip(random, random.normal(0, 3)) for _ in range(4)], **NAMES)
        for _ in range(8):
            log = trip(random, random.normal(0, 3))
            run = model.free_run(log)
            shares.append(np.mean(abs(run["oil"] - log["oil"]) < 1.645 * run["oil_std"]))
    assert np.mean(shares) > 0.75


@pytest.mark.parametrize("value", [999, -40])
def test_spikes_in_a_training_output_are_left_out_and_named(value):
    random = np.random.default_rng(0)
    logs = [trip(random) for _ in range(5)]
    for log, rows in zip(logs, ([0], [50, 51], [333], [599], [120, 400]), strict=True):
        log["oil"][rows] = value
    with pytest.warns(kf.models.DataWarning, match='Spikes of "oil" .* left out, at 0 s'):
        model = RECIPE.fit(logs, **NAMES)
    unseen = trip(random)
    assert abs(model.predict(unseen)["oil"] - unseen["oil"]).max() < 1.5


@pytest.mark.parametrize("shape", [[1.0], [0.2, 1.0, 0.3]])
def test_peaks_that_follow_an_input_or_have_flanks_are_kept(shape):
    random = np.random.default_rng(0)
    log = trip(random, steps=2000)
    # The sharp ones come 4 s after a load step, and those with flanks at any time.
    times = 10 * random.choice(np.arange(1, 190), 12, replace=False) + 4
    if len(shape) > 1:
        times += random.integers(0, 5, len(times))
    pulses = np.isin(np.arange(2000), times)
    log["soot"] = log["load"] + 20 * np.convolve(pulses, shape, "same") + random.normal(0, 0.01, 2000)
    trips = Trips.collect([log], ["load", "speed"], ["soot"], Sampling(step=1))
    assert without_spikes(trips) is trips


@pytest.mark.parametrize(("count", "code_count"), [(2, 0), (12, 0), (4, 10)])
def test_sharp_peaks_after_the_largest_load_steps_are_kept_though_few_and_unevenly_delayed(count, code_count):
    random = np.random.default_rng(0)
    log = trip(random, steps=2000)
    tip_ins = np.argsort(-np.diff(log["load"], prepend=log["load"][0]))[:count]
    log["soot"] = log["load"] + random.normal(0, 0.01, 2000)
    log["soot"][tip_ins + 1 + np.arange(count) % 3] += random.uniform(2, 6, count)
    real = log["soot"].copy()
    codes = 105 + 151 * np.arange(code_count)  # at every phase of the steps of the load
    log["soot"][codes] = 999
    real[codes] = np.nan
    trips = Trips.collect([log], ["load", "speed"], ["soot"], Sampling(step=1))
    kept = without_spikes(without_spikes(trips))
    assert kept.trips[0].y[:, 0] == pytest.approx(real, nan_ok=True)
    assert 'follow large changes of "load"' in kept.notes[0]
    assert len(set(kept.notes)) == len(kept.notes)


def sooty_trip(heights):
    """Sharp peaks of these heights, each 4 s after a load step. The load steps every 10 s."""
    random = np.random.default_rng(0)
    log = trip(random, steps=2000)
    log["soot"] = log["load"] + random.normal(0, 0.01, 2000)
    log["soot"][104 + 150 * np.arange(len(heights))] += heights
    return log


def usable_soot(log):
    kept = without_spikes(Trips.collect([log], ["load", "speed"], ["soot"], Sampling(step=1)))
    return kept.trips[0].y[:, 0], " ".join(kept.notes)


@pytest.mark.parametrize(
    "faults",
    [
        {529: 999},
        {529: 60},
        {529: -15},
        {524: 999},  # by chance 4 s after a load step
        {524: 30, 679: 30, 831: 30, 987: 30},  # an error code as high as the real peaks
    ],
)
def test_spikes_among_peaks_that_follow_an_input_are_left_out_and_named(faults):
    log = sooty_trip(np.linspace(10, 20, 12))
    real = log["soot"].copy()
    log["soot"][list(faults)] = list(faults.values())
    real[list(faults)] = np.nan
    soot, notes = usable_soot(log)
    assert soot == pytest.approx(real, nan_ok=True)
    assert f"left out, at {min(faults)} s of log 1" in notes


def test_a_peak_that_misses_the_delay_but_resembles_the_others_is_kept_and_named():
    log = sooty_trip(np.linspace(10, 20, 12))
    log["soot"][525] += 15
    soot, notes = usable_soot(log)
    assert soot == pytest.approx(log["soot"])
    assert "resemble peaks that do, at 525 s of log 1." in notes


def test_peaks_that_saturate_the_sensor_are_no_error_code():
    log = sooty_trip(np.full(12, 20))
    log["soot"][[525, 675]] += 20
    log["soot"] = np.minimum(log["soot"], 10)
    assert usable_soot(log)[0] == pytest.approx(log["soot"])


def test_a_single_spike_among_peaks_after_the_largest_load_steps_is_left_out():
    log = sooty_trip([])
    tip_ins = np.argsort(-np.diff(log["load"], prepend=log["load"][0]))[:6]
    log["soot"][tip_ins + 1 + np.arange(6) % 3] += np.linspace(2, 6, 6)
    real = log["soot"].copy()
    log["soot"][529] = 999
    real[529] = np.nan
    assert usable_soot(log)[0] == pytest.approx(real, nan_ok=True)
