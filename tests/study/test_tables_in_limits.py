"""Objectives and limits that look up a dataset's table. More spark is better, and pressure = 50 + spark."""

import numpy as np
import pytest

import kennfeld as kf

SPEED = (kf.Channel("x", "rpm"),)
LIMIT = "pressure <= KL_LIMIT(speed)"
TASK = {"maximize": "torque", "limits": [LIMIT], "axes": {"speed": [2000, 4000]}, "maps": {"spark": {}}}


def write_dataset(name, limit_in_kpa, spark=10):
    limit = kf.Map("KL_LIMIT", [2000, 4000], None, limit_in_kpa, kf.Channel("limit", "kPa"), SPEED)
    kf.formats.write_maps(name, [limit, kf.Map("spark", [2000, 4000], None, [spark, spark])])


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
    data = {"speed [rpm]": speed, "spark": spark, "torque": 100 + spark, "pressure [bar]": 50 + spark}
    model = kf.models.Polynomial(degree=1).fit(
        data, inputs=["speed", "spark"], outputs=["torque", "pressure"]
    )
    model.save("engine.kfm")
    write_dataset("base.dcm", [7000, 8000])
    return lambda **sections: kf.Study(model={"file": "engine.kfm"}, ecu={"dataset": "base.dcm"}, **sections)


def test_maps_and_points_follow_the_table_in_its_unit_and_when_it_changes(study):
    points = {"maximize": "torque", "limits": [LIMIT], "at": [{"speed": 3000}]}
    for limit, expected in [([7000, 8000], [20, 30]), ([6000, 7000], [10, 20])]:
        write_dataset("base.dcm", limit)
        result = kf.run(study(calibrate=TASK, optimize=points))
        assert result.calibration["spark"].values == pytest.approx(expected, abs=0.05)
        assert result.optimisation.best()["spark"] == pytest.approx([np.mean(expected)], abs=0.05)


@pytest.mark.parametrize(
    "keys",
    [
        {"minimize": "(pressure - KL_LIMIT(speed)) ** 2", "limits": []},
        {"limits": ["pressure == KL_LIMIT(speed) +- 0.05 bar"], "maximize": "torque"},
    ],
)
def test_a_table_can_be_a_target(study, keys):
    found = kf.run(study(calibrate=TASK | {"maximize": None} | keys)).calibration
    assert found["spark"].values == pytest.approx([20, 30], abs=0.1)


def test_an_evaluated_dataset_cannot_move_its_own_limit(study):
    write_dataset("lax.dcm", [9000, 9000], spark=25)
    assert "is missed by 5 at speed = 2000" in kf.evaluate(study(calibrate=TASK), ["lax.dcm"]).failure


def test_the_bench_is_held_to_the_table(study, tmp_path):
    (tmp_path / "check.csv").write_text("speed [rpm],spark,pressure [bar]\n2000,15,78\n4000,15,78\n")
    with pytest.raises(kf.InfeasibleError, match=r"is broken by 8 in row 2\."):
        kf.run(study(calibrate=TASK, confirm={"file": "check.csv"}))


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("pressure <= KL_LIMT(speed)", 'did you mean "KL_LIMIT"'),
        ("pressure <= KL_LIMIT(speed, spark)", "is a curve, but is looked up with 2"),
        ("torque <= spark(speed)", "which this calibration changes"),
    ],
)
def test_mistakes_are_named(study, limit, message):
    with pytest.raises(kf.InputError, match=message):
        kf.run(study(calibrate=TASK | {"limits": [limit]}))
