"""`[model] file`: a saved model in place of a fit."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import analytic
import numpy as np
import pytest

import kennfeld as kf
from kennfeld.core.channels import ChannelSettings, define_channels

STORED = Path(__file__).parents[2] / "stored"
SAVED = '[model]\nfile = "engine.kfm"\n'
DATA = '[data]\nfile = "bench.csv"\n'
FIT = analytic.MODEL_STUDY.replace('"gp"', '"polynomial"').replace("[model]", "simulated = true\n[model]")
CHANNELS = '[channels]\nmargin = "1 - knock"\n'
CALIBRATE = """
[calibrate]
minimize = "fuel"
limits = ["margin >= 0"]
axes = { speed = [2000, 4000], load = [0.4, 0.8] }
maps = { spark = { resolution = 0.75 } }
fixed = { cam = 20 }
"""
THE_REST = """
[optimize]
minimize = "fuel"
fixed = { speed = 3000, load = 0.5 }
[confirm]
file = "later.csv"
tolerance = "20%"
[suggest]
count = 3
[export]
to = ["c"]
"""


@pytest.fixture
def saved(study, tmp_path):
    data, derivations = define_channels(
        kf.read(tmp_path / "bench.csv"), {"margin": ChannelSettings(source="1 - knock")}
    )
    model = kf.models.Polynomial(degree=1, region="hull").fit(
        data, inputs=analytic.INPUTS, outputs=analytic.OUTPUTS
    )
    replace(model, derivations=derivations).save(tmp_path / "engine.kfm")


def test_everything_after_the_fit_runs_on_a_saved_model_without_its_data(study, tmp_path):
    fitted = kf.run(study(FIT + CHANNELS + CALIBRATE), tmp_path / "fit")
    shutil.copy(fitted.folder / "model.kfm", tmp_path / "engine.kfm")
    (tmp_path / "bench.csv").unlink()
    later = {"speed": [2500, 3500], "load": [0.5, 0.6], "spark": [15, 18], "cam": [20, 22]}
    kf.formats.write_table(tmp_path / "later.csv", kf.Dataset(analytic.simulate(later)))

    result = kf.run(study(SAVED + CALIBRATE + THE_REST))
    assert np.array_equal(result.calibration["spark"].values, fitted.calibration["spark"].values)
    assert result.confirmation.passed
    names = {path.name for path in result.files}
    assert {"maps.dcm", "optimum.csv", "suggested.csv", "model.c", "model.kfm"} <= names

    assert result.validation is None
    assert "held_out" not in str(result.summary["model"])
    content = (tmp_path / "engine.kfm").read_bytes()
    assert result.summary["model"]["sha256"] == hashlib.sha256(content).hexdigest()
    assert (result.folder / "model.kfm").read_bytes() == content
    page = (result.folder / "report.html").read_text("utf-8")
    assert "The model comes from engine.kfm" in page
    assert "held-out R²" not in page
    assert result.simulated
    assert "from simulated data" in (result.folder / "maps.dcm").read_text("latin-1")


def test_rows_beside_a_saved_model_add_channels_and_are_said_to_be_unused(study, saved):
    result = kf.run(study(DATA + SAVED + CHANNELS + 'twice = "2 * knock"\n'))
    assert [each.channel.name for each in result.model.derivations] == ["margin", "twice"]
    assert "neither fitted to this study" in (result.folder / "report.html").read_text("utf-8")


def test_a_model_of_the_release_opens(study, tmp_path):
    shutil.copy(STORED / "polynomial.kfm", tmp_path / "engine.kfm")
    assert not kf.run(study(SAVED)).simulated


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SAVED + 'kind = "gp"', '"kind" cannot stand beside file'),
        (SAVED + 'compare = ["gp"]', '"compare" cannot stand beside file'),
        (SAVED + 'inputs = ["speed"]', "has the inputs speed, load, spark, cam, not speed"),
        (SAVED + 'outputs = ["NOx"]', "has the outputs fuel, knock, not NOx"),
        (SAVED + "[validation]\nfolds = 3", r"\[validation\] belongs to a fit"),
        (SAVED + CHANNELS, "a saved model brings the channels"),
        (SAVED + CALIBRATE + "[suggest]\nrounds = 2", "refit the model"),
        (DATA + SAVED + CHANNELS.replace("1 -", "2 -"), '"margin" has another formula or unit'),
        (DATA + SAVED + '[channels]\nspark = { unit = "rad" }', '"spark" has another formula or unit'),
        (SAVED.replace("engine.kfm", "bench.csv"), "bench.csv is not a usable model"),
        (SAVED.replace("engine", "study-run/model"), "copy it beside the study"),
        (SAVED.replace("engine.kfm", (STORED / "tcn.kfm").as_posix()), "holds a dynamic model"),
        ("[model]\nfile = 3", r"\[model\] file = 3: should be text"),
    ],
)
def test_mistakes_are_named(study, saved, text, message):
    with pytest.raises(kf.InputError, match=message):
        kf.run(study(text))
