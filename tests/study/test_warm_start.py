"""A run that starts from the maps of the run before, beside one that starts from the beginning."""

import shutil

import numpy as np
import pytest
from analytic import MAP_STUDY

import kennfeld as kf
from kennfeld.calibrate import Calibrate, optimise_maps
from kennfeld.calibrate.maps.optimiser import optimise_maps_from
from kennfeld.core.progress import silent
from kennfeld.models import Polynomial
from kennfeld.study import cache, memory
from kennfeld.study.schema import load_study

STUDY = MAP_STUDY.replace('"gp"', '"polynomial"').replace("cam = {}", "cam = { resolution = 0.5 }")
STUDY += "warm_start = true\n"
TIGHTER = STUDY.replace("knock <= 1", "knock <= 0.9")
PIN = "resolution = 0.75, pinned = [{ at = [3000, 0.4], value = 21 }]"
TOLERANCE = 0.002  # of the objective's range over the cells


def test_after_each_change_the_maps_are_as_good_as_those_from_the_beginning(study):
    assert not kf.run(study(STUDY)).calibration.is_warm_started
    for text in (TIGHTER, STUDY.replace("<= 1", "<= 1.1"), STUDY.replace("resolution = 0.75", PIN)):
        result = kf.run(study(text))
        warm = result.calibration
        cold = optimise_maps(result.model, load_study(study(text)).calibrate)
        assert warm.is_warm_started
        assert warm.objective == pytest.approx(cold.objective, abs=TOLERANCE * np.ptp(cold.cell_objective))
        assert warm.unsmoothed_objective == pytest.approx(cold.unsmoothed_objective, rel=1e-5)
        assert warm["spark"].values == pytest.approx(cold["spark"].values, abs=0.75)
        assert warm["cam"].values == pytest.approx(cold["cam"].values, abs=0.5)
    assert warm["spark"].values[0, 1] == 21
    assert result.summary["calibration"]["warm_started"]
    assert "turn warm_start off" in (result.folder / "report.html").read_text("utf-8")


def test_only_the_same_folder_model_and_formulas_start_warm(study, tmp_path):
    def is_warm(text, out=None):
        return kf.run(study(text), out).calibration.is_warm_started

    folder = kf.run(study(STUDY)).folder
    assert not is_warm(TIGHTER, tmp_path / "other")
    assert not is_warm(STUDY.replace("knock <= 1", "spark <= 30"))
    assert not is_warm(STUDY.replace("[0.4, 0.8]", "[0.5, 0.8]"))
    assert not is_warm(TIGHTER.replace('"polynomial"', '"polynomial"\ndegree = 3'))
    shutil.rmtree(folder / ".cache")
    assert not is_warm(TIGHTER)
    [file] = folder.glob(".cache/maps_start-*")
    file.write_bytes(file.read_bytes()[:-50])
    assert not is_warm(STUDY)


def test_an_unchanged_study_keeps_its_warm_started_maps_in_a_new_process(study, monkeypatch):
    kf.run(study(STUDY))
    first = kf.run(study(TIGHTER)).calibration
    monkeypatch.setattr(cache, "_MEMORY", memory.Memory())
    again = kf.run(study(TIGHTER)).calibration
    assert again.is_warm_started
    assert again.flat_values.tolist() == first.flat_values.tolist()


def test_limits_that_cannot_be_met_fail_as_in_a_first_run(study, tmp_path):
    kf.run(study(STUDY))
    messages = []
    for out in (None, tmp_path / "other"):
        with pytest.raises(kf.InfeasibleError) as raised:
            kf.run(study(STUDY.replace("knock <= 1", "knock <= 0.2")), out)
        messages.append(str(raised.value).partition("\nSee ")[0])
    assert messages[0] == messages[1]


@pytest.mark.parametrize(("bounds", "best_cam"), [((0.5, 0.9), 0.65), ((0.9, 0.56), 0.35)])
def test_a_warm_start_is_given_up_if_a_nearby_valley_has_become_the_better_one(bounds, best_cam):
    speed, cam = np.random.default_rng(0).uniform([0, 0], [1, 1], (60, 2)).T
    data = {"speed": speed, "cam": cam, "fuel": speed + cam}
    model = Polynomial(degree=1).fit(data, inputs=["speed", "cam"], outputs=["fuel"])
    earlier = None
    for bound in bounds:
        settings = Calibrate(
            minimize="0 * fuel - exp(-((cam - 0.35) / 0.08)**2) - 1.5 * exp(-((cam - 0.65) / 0.08)**2)",
            limits=[f"cam <= {bound}"],
            axes={"speed": [0.3, 0.5, 0.7]},
            maps={"cam": {}},
            warm_start=True,
        )
        calibration, earlier = optimise_maps_from(model, settings, earlier=earlier, progress=silent)
        assert earlier is not None
    assert calibration["cam"].values == pytest.approx(best_cam, abs=0.01)


def test_runs_may_differ_in_the_numbers_of_limits_but_not_in_those_of_names():
    def shared(limit):
        return Calibrate(minimize="fuel", limits=[limit], axes={"n": [1, 2]}, maps={"a": {}}).without_bounds()

    assert shared("-2.5 <= ca50 <= 12") == shared("3 <= ca50 <= 1e1")
    assert shared("ca50 <= 12") != shared("ca90 <= 12")
    assert shared("ca50 <= 12") != shared("ca50 >= 12")
