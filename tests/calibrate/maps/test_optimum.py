"""Maps against an engine whose optimum is known."""

import analytic
import numpy as np
import pytest

import kennfeld as kf
from kennfeld.calibrate import optimise_maps, true_loss
from kennfeld.models import Auto, GaussianProcess, Polynomial

SPEED, LOAD = np.meshgrid(*analytic.AXES.values())
BEST_FUEL = analytic.fuel(SPEED, LOAD, *analytic.optimum(SPEED, LOAD))


def test_maps_from_noisy_data_are_near_the_optimum_and_keep_the_true_limit(settings):
    losses, held = [], []
    for seed in range(30):
        model = Auto().fit(analytic.bench(seed), inputs=analytic.INPUTS, outputs=analytic.OUTPUTS)
        maps = optimise_maps(model, settings())
        spark, cam = maps["spark"].values, maps["cam"].values
        losses.append(analytic.fuel(SPEED, LOAD, spark, cam).mean() / BEST_FUEL.mean() - 1)
        binds = analytic.knock_onset(SPEED, LOAD) < analytic.best_timing(SPEED, LOAD)
        held += list(analytic.knock(SPEED, LOAD, spark)[binds] <= 1)
    assert max(losses) < 0.005
    assert np.mean(held) >= 0.85


def test_with_no_limits_each_cell_takes_its_best_timing(model, settings):
    maps = optimise_maps(model, settings(limits=[]))
    assert maps["spark"].values == pytest.approx(analytic.best_timing(SPEED, LOAD), abs=1.5)
    assert maps["cam"].values == pytest.approx(analytic.best_cam(SPEED, LOAD), abs=3)


def test_maximising_the_negative_gives_the_same_maps(model, settings):
    least, most = (
        optimise_maps(model, settings()),
        optimise_maps(model, settings(minimize=None, maximize="-fuel")),
    )
    assert most["spark"].values == pytest.approx(least["spark"].values)
    assert most.objective == pytest.approx(-least.objective)


def test_a_curve_with_inputs_held_fixed(model, settings):
    loads = np.array(analytic.AXES["load"])
    chosen = settings(axes={"load": list(loads)}, maps={"spark": {}}, fixed={"speed": 2000, "cam": 20})
    curve = optimise_maps(model, chosen)["spark"]
    assert curve.y is None
    assert curve.values == pytest.approx(analytic.optimum(2000, loads)[0], abs=1.2)


def test_an_equality_holds_on_the_mean_within_its_tolerance(model, settings):
    maps = optimise_maps(model, settings(limits=["knock == 0.8 +- 0.03"]))
    assert analytic.knock(SPEED, LOAD, maps["spark"].values) == pytest.approx(0.8, abs=0.045)


def test_the_better_of_two_valleys_is_found(settings):
    random = np.random.default_rng(0)
    speed, cam = random.uniform(0, 1, 150), random.uniform(0, 1, 150)
    fuel = speed - np.exp(-(((cam - 0.45) / 0.2) ** 2)) - 1.5 * np.exp(-(((cam - 0.88) / 0.07) ** 2))
    data = {"speed": speed, "cam": cam, "fuel": fuel}
    model = GaussianProcess().fit(data, inputs=["speed", "cam"], outputs=["fuel"])
    maps = optimise_maps(model, settings(limits=[], axes={"speed": [0.2, 0.5, 0.8]}, maps={"cam": {}}))
    assert maps["cam"].values == pytest.approx(0.88, abs=0.02)


def test_nine_inputs_and_four_maps(settings):
    names, x = list("abcdefghi"), np.random.default_rng(0).uniform(-1, 1, (600, 9))
    fuel = ((x[:, 2:6] - 0.3 * x[:, :1] + 0.2 * x[:, 1:2]) ** 2).sum(axis=1) + x[:, 6]
    model = Polynomial().fit(
        dict(zip(names, x.T, strict=True)) | {"fuel": fuel}, inputs=names, outputs=["fuel"]
    )
    axis = [-0.4, 0.0, 0.4]
    roles = {
        "axes": {"a": axis, "b": axis},
        "maps": {n: {} for n in "cdef"},
        "fixed": dict.fromkeys("ghi", 0),
    }
    a, b = np.meshgrid(axis, axis)
    for table in optimise_maps(model, settings(limits=[], **roles)).maps:
        assert table.values == pytest.approx(0.3 * a - 0.2 * b, abs=1e-3)


def test_the_true_loss_is_measured_against_the_known_optimum(model, settings):
    maps = optimise_maps(model, settings())
    loss = true_loss(maps, model, settings(), lambda points: kf.Dataset(analytic.simulate(points)))
    achieved = analytic.fuel(SPEED, LOAD, maps["spark"].values, maps["cam"].values)
    assert loss.best == pytest.approx(BEST_FUEL, rel=2e-4)
    assert loss.achieved == pytest.approx(achieved)
    assert loss.percent == pytest.approx(100 * (achieved.mean() / BEST_FUEL.mean() - 1), abs=0.005)
    assert loss.excess["knock <= 1"] == pytest.approx(analytic.knock(SPEED, LOAD, maps["spark"].values) - 1)


def test_the_true_loss_checks_both_sides_of_a_limit(model, settings):
    def knocking_less(points):
        data = analytic.simulate(points)
        return kf.Dataset(data | {"knock": data["knock"] / 2})

    chosen = settings(limits=["0.6 <= knock <= 1"])
    maps = optimise_maps(model, chosen)
    expected = 0.6 - analytic.knock(SPEED, LOAD, maps["spark"].values) / 2
    assert true_loss(maps, model, chosen, knocking_less).excess["0.6 <= knock <= 1"] == pytest.approx(
        expected
    )
