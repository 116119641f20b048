"""`kennfeld evaluate` and `kennfeld diff`. The engine is a plane, so the expected values are sums by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

import kennfeld as kf
from kennfeld.calibrate import Calibrate, evaluate_datasets
from kennfeld.cli import main

STUDY = """
[data]
file = "bench.csv"
[model]
kind = "polynomial"
degree = 1
region = "hull"
inputs = ["speed", "load", "spark"]
outputs = ["fuel", "knock"]
[calibrate]
cycle = "modes.csv"
minimize = "cycle_mean(fuel)"
limits = ["knock <= 1", "cycle_mean(knock) <= 0.95"]
axes = { speed = [2000, 4000], load = [40, 80] }
maps.spark = { label = "KF_SPARK", resolution = 0.75 }
"""
MODES = {"speed": [2000, 3000], "load": [40, 80], "weight": [3, 1]}
AXES = ["speed", "load"]


def bench(seed=0):
    speed, load, spark = np.mgrid[1000:5001:1000, 20:101:40, 0:41:10].reshape(3, -1)
    random = np.random.default_rng(seed)
    fuel = 300 - 2 * spark + speed / 100 + random.normal(0, 1, len(speed))
    knock = spark / 40 + load / 200 + random.normal(0, 0.001, len(speed))
    return {"speed": speed, "load": load, "spark [deg]": spark, "fuel": fuel, "knock": knock}


def fit(seed=0):
    recipe = kf.models.Polynomial(degree=1, region="hull")
    return recipe.fit(bench(seed), inputs=["speed", "load", "spark"], outputs=["fuel", "knock"])


def spark_map(values, x=(2000, 4000), y=(40, 80), unit="deg"):
    return kf.Map("KF_SPARK", x, y, np.broadcast_to(values, (len(y), len(x))), kf.Channel("spark", unit))


def evaluated(model, *tables, **keys):
    keys = {"minimize": "fuel", "axes": AXES, "maps": {"spark": {"label": "KF_SPARK"}}} | keys
    datasets = {f"set {at}": {table.label: table} for at, table in enumerate(tables)}
    return evaluate_datasets(model, Calibrate(**keys), datasets)


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kf.formats.write_table("bench.csv", kf.Dataset(bench()))
    kf.formats.write_table("modes.csv", kf.Dataset(MODES))
    (tmp_path / "study.toml").write_text(STUDY)
    dwell = kf.Map("KL_DWELL", [10, 14], None, [4, 3])
    kf.formats.write_maps("old.dcm", [spark_map(10), dwell])
    peaked = spark_map([20, 28, 20], x=(2000, 3000, 4000))
    kf.formats.write_maps("peaked.cdfx", [peaked, replace(dwell, values=[4, 3.5])])
    return tmp_path


def test_a_label_that_a_dataset_lacks_is_not_called_a_difference(folder, capsys):
    kf.formats.write_maps("part.dcm", [spark_map(10)])
    assert main(["evaluate", "study.toml", "old.dcm", "part.dcm", "--out", "out"]) == 0
    printed = capsys.readouterr().out
    assert "part.dcm does not hold 1 other label of old.dcm" in printed
    assert "also differs" not in printed


def test_a_dataset_that_breaks_a_limit_between_the_other_ones_breakpoints_exits_with_3(folder, capsys):
    assert main(["evaluate", "study.toml", "old.dcm", "--out", "out"]) == 0
    assert main(["evaluate", "study.toml", "old.dcm", "peaked.cdfx", "--out", "out"]) == 3
    printed = capsys.readouterr().out
    assert 'peaked.cdfx: "knock <= 1" is missed by 0.1' in printed
    assert "at speed = 3000, load = 80" in printed
    assert "that the study does not judge: KL_DWELL" in printed

    old, peaked = json.loads((folder / "out/evaluation.json").read_text("utf-8"))["evaluation"]["datasets"]
    assert old["audit"]["least_margins"]["knock <= 1"] == pytest.approx(1 - 10 / 40 - 0.4, abs=0.002)
    assert old["figures"]["cycle_mean(fuel)"]["value"] == pytest.approx(280 + 22.5, abs=0.5)
    assert peaked["changes"]["cycle_mean(fuel)"]["value"] == pytest.approx(-2 * (7.5 + 4.5), abs=0.3)
    assert peaked["changes"]["cycle_mean(knock)"]["value"] == pytest.approx(12 / 40, abs=0.002)
    assert peaked["table_changes"]["KF_SPARK"]["values"] == [[10, 18, 10], [10, 18, 10]]
    assert "The breakpoints differ" in (folder / "out/evaluation.html").read_text("utf-8")
    assert not (folder / "study-run").exists()


def test_a_runs_own_maps_pass_with_its_figures_and_its_folder_stays_as_it_is(folder):
    (folder / "study.toml").write_text(STUDY + 'base = "old.dcm"')
    run = kf.run("study.toml")
    before = {path: path.read_bytes() for path in run.files}
    tasks = []
    result = kf.evaluate(
        "study.toml", ["old.dcm", "study-run/maps.dcm"], progress=lambda *step: tasks.append(step[0])
    )
    assert set(tasks) == {"Auditing the datasets"}  # the model came from the run's cache
    assert {path: path.read_bytes() for path in run.files} == before
    assert result.folder.name == "study-evaluation"

    new = result.evaluation["maps.dcm"]
    change = new.changes["cycle_mean(fuel)"]
    assert not result.failure
    assert new.audit.least_margins == pytest.approx(run.calibration.audit.least_margins)
    assert new.figures["cycle_mean(fuel)"].value == pytest.approx(run.calibration.objective)
    assert (change.low, change.high) == pytest.approx(run.calibration.change_interval)


def test_the_intervals_are_those_of_least_squares(model):
    data = bench()
    x = np.column_stack([np.ones(75), data["speed"], data["load"], data["spark [deg]"]])
    _, residual, *_ = np.linalg.lstsq(x, data["fuel"])
    covariance = residual[0] / (75 - 4) * np.linalg.inv(x.T @ x)
    old = np.array([1, 2250, 50, 10])
    step = np.array([0, 0, 0, 2])

    evaluation = evaluated(model, spark_map(10), spark_map(12), minimize="cycle_mean(fuel)", cycle=MODES)
    for found, row in ((evaluation[0].figures, old), (evaluation[1].changes, step)):
        estimate = found["cycle_mean(fuel)"]
        expected = norm.ppf(0.95) * np.sqrt(row @ covariance @ row)
        assert estimate.high - estimate.value == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("sense", ["minimize", "maximize"])
def test_the_same_surface_on_other_breakpoints_has_the_same_objective(model, sense):
    tables = [spark_map([10, 20]), spark_map([10, 11, 12, 20], x=(2000, 2200, 2400, 4000))]
    evaluation = evaluated(model, *tables, **{"minimize": None, sense: "fuel"})
    assert evaluation[1].figures["fuel"].value == pytest.approx(300 - 30 + 30, abs=0.5)
    assert evaluation[1].changes["fuel"].value == pytest.approx(0, abs=1e-9)
    assert not evaluation[1].table_changes["KF_SPARK"].difference.values.any()


def test_unmeasured_operating_points_and_settings_are_marked(model):
    wide = spark_map([[10, 10, 10], [10, 44, 10]], x=(2000, 4000, 7000))
    evaluation = evaluated(model, spark_map(10), wide)
    expected = [[False, False, True], [False, True, True]]
    assert (evaluation[1].marks["KF_SPARK"] == "extrapolated").tolist() == expected
    assert evaluation[1].table_changes["KF_SPARK"].extrapolated.tolist() == expected
    assert evaluation[1].cells_outside == 1


@pytest.mark.parametrize(("value", "code"), [(-1, 0), (-3, 3), (-300, 3)])
def test_a_setting_far_outside_the_measured_ones_cannot_be_judged_and_fails(folder, capsys, value, code):
    kf.formats.write_maps("late.dcm", [spark_map([[10, 10], [10, value]])])
    assert main(["evaluate", "study.toml", "late.dcm"]) == code
    named = f"cannot be judged at speed = 4000, load = 80: spark is {value} there"
    assert (named in " ".join(capsys.readouterr().out.split())) == bool(code)


def test_a_function_that_a_kept_table_drives_outside_the_measured_settings_fails(model):
    settings = Calibrate(
        minimize="fuel",
        axes=AXES,
        functions={"spark": "KF_SPARK(speed, load) + KL_TRIM(speed)"},
        tables={"KF_SPARK": {"range": [5, 15]}},
    )
    dataset = {"KF_SPARK": spark_map(10), "KL_TRIM": kf.Map("KL_TRIM", [2000, 4000], None, [0, -50])}
    assert "spark is -40 there" in evaluate_datasets(model, settings, {"trimmed": dataset}).failure


def test_the_verdict_counts_the_cells_at_unmeasured_operating_points(folder):
    kf.formats.write_maps("wide.dcm", [spark_map(10, x=(2000, 4000, 7000))])
    result = kf.evaluate("study.toml", ["old.dcm", "wide.dcm"])
    assert not result.failure
    assert "That leaves out 2 of 6 cells of wide.dcm." in result.files[0].read_text("utf-8")


@pytest.mark.parametrize("rule", ["locked = [{ speed = 4000, load = 80 }]", "max_change = 3"])
def test_a_cell_that_the_study_holds_outside_passes_as_in_its_run_but_only_there(folder, rule):
    kf.formats.write_maps("base.dcm", [spark_map([[10, 10], [10, -9]])])
    kf.formats.write_maps("further.dcm", [spark_map([[10, 10], [10, -30]])])
    (folder / "study.toml").write_text(STUDY.replace("resolution = 0.75", rule) + 'base = "base.dcm"')
    assert kf.run("study.toml").calibration["KF_SPARK"].values[1, 1] <= -6
    written, further = kf.evaluate("study.toml", ["study-run/maps.dcm", "further.dcm"]).evaluation.datasets
    assert written.audit.passed
    assert written.cells_unjudged == 1
    assert not further.audit.passed


@pytest.mark.parametrize("rule", ["locked = [{ speed = 4000, load = 80 }]", "max_change = 3"])
def test_a_wild_value_fails_even_where_the_study_holds_it(folder, rule):
    kf.formats.write_maps("base.dcm", [spark_map([[10, 10], [10, -120]])])
    (folder / "study.toml").write_text(STUDY.replace("resolution = 0.75", rule) + 'base = "base.dcm"')
    with pytest.raises(kf.InfeasibleError, match=r"the measured range of spark.* at speed = 4000"):
        kf.run("study.toml")
    assert "the measured range of spark" in kf.evaluate("study.toml", ["base.dcm"]).failure


@pytest.mark.parametrize(("max_change", "passed"), [(3, True), (9.5, True), (20, False)])
def test_the_studys_own_base_fails_where_a_calibration_could_bring_it_inside(model, max_change, passed):
    base = spark_map([[10, 10], [10, -9]])
    maps = {"spark": {"label": "KF_SPARK", "max_change": max_change}}
    assert evaluated(model, base, maps=maps, base={"KF_SPARK": base}).passed == passed


def test_a_dataset_with_no_measured_setting_fails(model):
    evaluation = evaluated(model, spark_map(41))
    assert "inside the measured region" in evaluation.failure
    assert (evaluation[0].marks["KF_SPARK"] == "extrapolated").all()


def test_ranges_and_steps_are_checked_but_not_what_only_steers_the_optimiser(model):
    rules = {"label": "KF_SPARK", "range": [5, 18], "max_step": 6, "resolution": 0.75}
    maps = {"spark": rules | {"pinned": [{"at": [2500, 40], "value": 9}], "max_change": 1}}
    evaluation = evaluated(model, spark_map(10.1), spark_map([10, 20]), maps=maps, base="absent.dcm")
    assert evaluation[0].audit.passed
    found = {violation.rule: violation.shortfall for violation in evaluation[1].audit.violations}
    assert found == {"max_step of KF_SPARK": 4, "the range of KF_SPARK": 2}


def test_files_of_one_name_are_told_apart_by_their_folders(folder):
    for name in ("a", "b"):
        (folder / name).mkdir()
        kf.formats.write_maps(f"{name}/maps.dcm", [spark_map(10)])
    evaluation = kf.evaluate("study.toml", ["a/maps.dcm", "b/maps.dcm", "old.dcm"]).evaluation
    assert [dataset.name for dataset in evaluation.datasets] == ["a/maps.dcm", "b/maps.dcm", "old.dcm"]


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ([], "there is no dataset to evaluate"),
        (["old.dcm", "./old.dcm"], "old.dcm is named twice"),
        (["absent.dcm"], "absent.dcm"),
        (["bench.csv"], "a dataset is read from"),
        (["old.dcm", "other.dcm"], 'other.dcm has no label "KF_SPARK"'),
        (["radians.dcm"], 'its values are in "rad"'),
    ],
)
def test_mistakes_are_named_and_write_no_page(folder, capsys, datasets, message):
    kf.formats.write_maps("other.dcm", [replace(spark_map(10), label="KF_SPARK_2")])
    kf.formats.write_maps("radians.dcm", [spark_map(0.2, unit="rad")])
    assert main(["evaluate", "study.toml", *datasets]) == 2
    assert message in capsys.readouterr().err
    assert not list(folder.rglob("*.html"))


def test_diff_exits_as_git_does_and_writes_its_page(folder):
    assert main(["diff", "old.dcm", "peaked.cdfx"]) == 0
    assert main(["diff", "old.dcm", "old.dcm", "--exit-code", "--out", "same"]) == 0
    assert main(["diff", "old.dcm", "peaked.cdfx", "--exit-code", "--out", "out"]) == 1
    assert main(["diff", "old.dcm", "absent.dcm", "--exit-code"]) == 2
    assert "No label differs" in (folder / "same/diff.html").read_text("utf-8")
    page = (folder / "out/diff.html").read_text("utf-8")
    assert "The values differ in 6 of 6 cells, by up to 18 deg. The breakpoints differ" in page
    assert "The values differ in 1 of 2 cells, by up to 0.5." in page


def test_diff_subtracts_no_values_in_different_units(folder):
    kf.formats.write_maps("radians.dcm", [spark_map(0.2, unit="rad")])
    assert main(["diff", "old.dcm", "radians.dcm", "--out", "out"]) == 0
    assert "radians.dcm less old.dcm" not in (folder / "out/diff.html").read_text("utf-8")


FUNCTION = """functions.spark = "KF_SPARK(speed, load) + GAIN * KL_TRIM(speed) + KL_NEW(load)"
tables = { KF_SPARK = {}, KL_NEW = { pinned = [{ at = [40], value = 0 }] } }
"""


def write_with_gain(path, gain, tables):
    kf.formats.write_maps(path, tables)
    with path.open("a") as file:
        file.write(f"\nFESTWERT GAIN\n   WERT {gain}\nEND\n")


def test_a_function_is_evaluated_with_each_datasets_own_kept_tables_and_values(folder):
    (folder / "study.toml").write_text(STUDY[: STUDY.index("maps.spark")] + FUNCTION)
    flat = kf.Map("KL_TRIM", [2000, 4000], None, [1, 1])
    spiked = kf.Map("KL_TRIM", [2000, 2200, 2230, 2260, 4000], None, [1, 1, 8, 1, 1])
    write_with_gain(folder / "a.dcm", 1, [spark_map(10), flat])
    write_with_gain(folder / "b.dcm", 2, [spark_map(10), spiked, kf.Map("KL_NEW", [40, 80], None, [0, 2])])
    result = kf.evaluate("study.toml", ["a.dcm", "b.dcm"])

    a, b = result.evaluation.datasets
    assert a.audit.least_margins["knock <= 1"] == pytest.approx(1 - 11 / 40 - 0.4, abs=0.002)
    assert b.audit.least_margins["knock <= 1"] == pytest.approx(1 - 28 / 40 - 0.4, abs=0.002)
    assert "at speed = 2230, load = 80" in result.failure
    assert b.changes["cycle_mean(fuel)"].value == pytest.approx(-2 * (1 + 2 / 4), abs=0.1)
    assert b.table_changes["KL_TRIM"].difference.values.tolist() == [0, 0, 7, 0, 0]
    cautions = next(section.cautions for section in result.sections if section.key == "evaluation")
    assert cautions == ["a.dcm: it lacks KL_NEW, so it was audited without that correction."]

    write_with_gain(folder / "c.dcm", 1, [flat])
    with pytest.raises(kf.InputError, match=r"c\.dcm: it lacks KF_SPARK"):
        kf.evaluate("study.toml", ["a.dcm", "c.dcm"])
