"""Stages get the inputs that they declare, and cached work follows its arguments."""

import logging
from dataclasses import FrozenInstanceError, dataclass

import pytest
from analytic import MODEL_STUDY

import kennfeld as kf
from kennfeld.cli import main
from kennfeld.core.progress import silent
from kennfeld.core.store import Store
from kennfeld.study.cache import Cache
from kennfeld.study.stage import Pipeline, StageOutput

QUICK_STUDY = MODEL_STUDY.replace('"gp"', '"polynomial"')


@dataclass
class Speed:
    rpm: float


@dataclass
class Torque:
    newton_metres: float


def double_speed(speed: Speed) -> StageOutput:
    return StageOutput(results=[Speed(2 * speed.rpm)])


def needs_torque(speed: Speed, torque: Torque) -> StageOutput:
    return StageOutput(failure="it ran")


def may_use_torque(speed: Speed, torque: Torque | None) -> StageOutput:
    return StageOutput(results=[(speed, torque)])


def refuse() -> StageOutput:
    return StageOutput(refusal="no")


def test_a_stage_gets_the_latest_of_each_input_and_runs_only_if_the_required_ones_exist():
    pipeline = Pipeline([Speed(1000)])
    pipeline.run([double_speed, double_speed, needs_torque, may_use_torque])
    assert pipeline.results[-1] == (Speed(4000), None)
    assert pipeline.failures == []


def test_no_stage_runs_after_a_refusal():
    pipeline = Pipeline([Speed(1000)])
    pipeline.run([refuse, double_speed])
    assert (pipeline.refusal, pipeline.results) == ("no", [])


def repeated(files, count, *, progress):
    progress("Repeating", 0, 1)
    return files["cycle"].read_text() * count


def test_work_is_repeated_only_if_an_argument_or_its_file_has_changed(tmp_path):
    calls = []
    cache = Cache(Store(tmp_path / "cache"), lambda *_: calls.append(1))
    files = {"cycle": tmp_path / "cycle.csv"}
    files["cycle"].write_text("a")
    assert [cache.call("text", repeated, files, count) for count in (2, 2, 3)] == ["aa", "aa", "aaa"]
    assert len(calls) == 2
    files["cycle"].write_text("b")
    assert cache.call("text", repeated, files, 2) == "bb"


def test_a_function_that_could_use_more_than_its_arguments_is_not_cached(tmp_path):
    with pytest.raises(TypeError, match="not in its key"):
        Cache(Store(tmp_path), silent).call("text", lambda progress: tmp_path.name)


def test_a_new_channel_refits_nothing_and_results_are_read_only(study):
    kf.run(study(QUICK_STUDY))
    tasks = []
    extended = study(QUICK_STUDY + '[channels]\ntwice = "2 * knock"')
    result = kf.run(extended, progress=lambda task, *_: tasks.append(task))
    assert tasks == []
    assert "twice" in result.data
    with pytest.raises(FrozenInstanceError):
        result.model = None


def test_verbose_shows_the_stages_and_leaves_logging_as_it_was(study, capsys):
    assert main(["run", str(study(QUICK_STUDY)), "--verbose"]) == 0
    assert "Stage fit_model begins" in capsys.readouterr().err
    assert not logging.getLogger("kennfeld").isEnabledFor(logging.INFO)
