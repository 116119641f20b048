"""`[sweeps]` and `[torque_structure]` in a study."""

import numpy as np
import pytest
import swept

import kennfeld as kf
from kennfeld.models.base.uncertainty import Estimates
from kennfeld.study.demo import copy_demo
from kennfeld.study.preview import preview

SWEEPS = """[data]
file = "spark.csv"
[sweeps]
over = "spark"
features = { mbt = "argmax(torque)", best = "max(torque)", borderline = "cross(knock, 1)" }
"""
SECOND_STAGE = """[model]
kind = "polynomial"
inputs = ["speed", "load"]
outputs = ["mbt", "best"]
"""
CALIBRATION = """[model]
kind = "polynomial"
degree = 4
transform = { knock = "log" }
inputs = ["speed", "load", "spark"]
outputs = ["torque", "knock", "mbt", "best"]
[calibrate]
maximize = "torque"
limits = ["knock <= LIMIT"]
axes = { speed = [2000, 3000, 4000], load = [45, 65, 85] }
maps.spark = { label = "KF_SPARK" }
derived = { KF_MBT = "mbt", KF_BEST = "best" }
[torque_structure]
efficiency = { response = "torque", x = [0, 5, 10, 15], resolution = 0.001 }
inverse = { of = "KF_BEST", label = "KF_LOAD", demands = [100, 140, 170, 200] }
"""


@pytest.fixture(autouse=True)
def spark_csv(tmp_path):
    data = swept.sweeps(count=30)
    data["torque"][4] *= 0.9
    data["sweep"] = np.repeat(["<b>first</b>", *(f"n{at}" for at in range(29))], swept.POINTS)
    kf.formats.write_table(tmp_path / "spark.csv", kf.Dataset(swept.stopped_at_knock(data)))


def test_sweeps_alone_give_their_table_and_their_page(study):
    result = kf.run(study(SWEEPS))
    table = kf.read(result.folder / "sweeps.csv")
    assert len(table) == 30
    assert np.nanmax(abs(table["mbt"] - swept.mbt(table["speed"], table["load"]))) < 1.5
    assert result.summary["sweeps"]["marked"][0]["remarks"] == ["torque is an outlier in row 6, left out"]
    page = (result.folder / "report.html").read_text("utf-8")
    assert "Marked sweeps" in page and "&lt;b&gt;first" in page and "<b>first" not in page


def test_features_are_modelled_and_the_written_table_gives_the_same_model(study, tmp_path):
    path = study(SWEEPS + SECOND_STAGE)
    assert not preview(path, tmp_path).problem and not (tmp_path / "study-run").exists()
    result = kf.run(path)
    points = {"speed": np.array([1500, 4000]), "load": np.array([95, 40])}
    predicted = result.model.predict(points)
    assert predicted["mbt"] == pytest.approx(swept.mbt(**points), abs=0.5)
    assert predicted["best"] == pytest.approx(swept.best_torque(**points), rel=0.003)
    assert result.validation["mbt"].scores.rmse < 0.5
    again = kf.run(study('[data]\nfile = "study-run/sweeps.csv"\n' + SECOND_STAGE), tmp_path / "again")
    assert again.model.predict(points)["mbt"] == pytest.approx(predicted["mbt"])


def test_a_test_file_of_sweeps_is_reduced_to_features_too(study, tmp_path):
    kf.formats.write_table(tmp_path / "test.csv", kf.Dataset(swept.sweeps(count=6, seed=5)))
    scores = kf.run(study(SWEEPS + SECOND_STAGE + '[validation]\nfile = "test.csv"')).validation["mbt"].scores
    assert scores.rows == 6 and scores.rmse < 0.7


def test_one_study_gives_the_whole_torque_structure_or_none_of_it(study):
    result = kf.run(study(SWEEPS + CALIBRATION.replace("LIMIT", "1") + "[export]"))
    described = (result.folder / "torque_structure.a2l").read_text()
    assert "KL_EFFICIENCY" in described and "KF_LOAD" in described and "KF_SPARK" not in described
    dataset = kf.read_calibration(result.folder / "torque_structure.dcm")
    assert set(dataset) == {"KF_SPARK", "KF_MBT", "KF_BEST", "KL_EFFICIENCY", "KF_LOAD"}
    speed, load = np.meshgrid([2000, 3000, 4000], [45, 65, 85])
    assert dataset["KF_MBT"].values == pytest.approx(swept.mbt(speed, load), abs=0.5)
    assert (dataset["KF_SPARK"].values <= swept.borderline(speed, load) + 0.1).all()
    assert dataset["KL_EFFICIENCY"].values == pytest.approx([1, 0.99, 0.96, 0.91], abs=0.003)
    assert swept.best_torque(2500, dataset["KF_LOAD"](2500, 150)) == pytest.approx(150, rel=0.003)

    with pytest.raises(kf.InfeasibleError):
        kf.run(study(SWEEPS + CALIBRATION.replace("LIMIT", "0.01")))
    assert not list(result.folder.glob("torque_structure.*"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SECOND_STAGE.replace('"best"', '"torque"'), '"torque" changes within the sweeps'),
        (SECOND_STAGE.replace('"best"', '"bets"'), 'neither a channel nor a feature.*"best"'),
        (SECOND_STAGE.replace('"load"', '"lod"'), 'no channel "lod"'),
        (CALIBRATION.replace('of = "KF_BEST"', 'of = "KF_SPARK"'), "no derived table"),
        (CALIBRATION.replace('"KF_LOAD"', '"KF_MBT"'), 'two tables are labelled "KF_MBT"'),
        (CALIBRATION.replace("10, 15]", "10, 45]"), "efficiency: hardly any sweep reaches"),
        (SECOND_STAGE.replace('"load"', '"borderline"'), '"borderline" is a feature .* cannot be an input'),
        (CALIBRATION + "[suggest]", '"mbt" needs whole sweeps'),
    ],
)
def test_a_mistake_is_found_before_the_fit(study, text, message):
    with pytest.raises(kf.InputError, match=message):
        kf.run(study(SWEEPS + text.replace("LIMIT", "1")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sweep = "spark"', "cannot keep the sweeps of .design. together"),
        (SWEEPS[SWEEPS.index("[sweeps]") :], "needs whole sweeps, but .bench. measures single points"),
    ],
)
def test_a_live_test_of_sweeps_is_refused_before_the_engine_moves(study, tmp_path, text, message):
    live_test = """[bench]
engine = "si"
start = { speed = 2000, spark = 10 }
protect = ["knock <= 1.2"]
[design]
runs = 5
factors = { speed = [1500, 4000], spark = [0, 40] }
"""
    with pytest.raises(kf.InputError, match=message):
        kf.run(study(live_test + text))
    assert not list(tmp_path.rglob("bench-journal.jsonl"))


def test_the_demo_made_smaller_gives_the_gasoline_set_of_the_true_engine(tmp_path):
    [(path, folder)] = copy_demo("torque-structure", tmp_path)
    text = path.read_text().replace("runs = 80", "runs = 45\nreference = 3")
    path.write_text(text.replace("[model]\n", '[model]\nkind = "gp"\ntransform = "auto"\n'))
    result = kf.run(path, folder)
    structure = result.torque_structure
    assert len(structure.maps) == 7 and "torque" in result.drifts
    assert result.true_loss.excess["knock <= 1"].max() < 0.02

    mbt = structure["KF_MBT"]
    speed, load = (axis.ravel() for axis in np.meshgrid(mbt.x, mbt.y))
    points = {"speed": speed, "manifold_pressure": load}
    points |= {
        "intake_cam": structure["KF_CAM_IN"](speed, load),
        "exhaust_cam": structure["KF_CAM_EX"](speed, load),
    }
    below, at, above = (
        result.engine.run(points | {"spark": mbt.values.ravel() + step})["torque"] for step in (-2, 0, 2)
    )
    distances = (above - below) / (2 * at - above - below)  # to the peak of the parabola through the three
    assert np.sqrt(np.mean(distances**2)) < 1
    assert structure["KF_TORQUE_OPT"].values.ravel() == pytest.approx(at, rel=0.04)


@pytest.mark.parametrize(
    ("entry", "factor"), [('"mbt"', 1), ('{ source = "mbt", unit = "rad" }', np.pi / 180), ('"2 * mbt"', 2)]
)
def test_a_feature_under_another_name_keeps_its_standard_errors_and_bounds(study, tmp_path, entry, factor):
    table = {
        "load": [10, 20, 30, 40],
        "mbt [deg]": [30, 28, np.nan, 20],
        "mbt_standard_error [deg]": [0.1, 3, np.nan, 0.2],
        "mbt_lower_bound [deg]": [np.nan, np.nan, 21, np.nan],
        "estimated_responses": ["mbt"] * 4,
    }
    kf.formats.write_table(tmp_path / "features.csv", kf.Dataset(table))
    result = kf.run(study(f'[data]\nfile = "features.csv"\n[channels]\nbest = {entry}\n'))
    estimates = Estimates.read(result.data, result.data.channel("best"))
    assert estimates.value[[0, 1, 3]] == pytest.approx(factor * np.array([30, 28, 20]))
    assert estimates.standard_error[[0, 1, 3]] == pytest.approx(factor * np.array([0.1, 3, 0.2]))
    assert estimates.lower[2] == pytest.approx(factor * 21)
