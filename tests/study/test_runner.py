"""A study from its file to its run folder."""

import json

import numpy as np
import pytest
from analytic import MAP_STUDY, MODEL_STUDY
from dcmReader.dcm_reader import DcmReader

import kennfeld as kf
from kennfeld.calibrate import Calibrate, optimise_maps


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def tasks(path):
    seen = set()
    kf.run(path, progress=lambda task, *_: seen.add(task))
    return seen


@pytest.fixture(scope="module")
def bosch(shared, tmp_path_factory):
    return kf.run(shared / "studies/bosch_maps.toml", tmp_path_factory.mktemp("bosch"))


def test_the_bosch_study_gives_audited_maps_that_dcm_reader_reads(bosch):
    summary = json.loads((bosch.folder / "results.json").read_text("utf-8"))
    assert (summary["data"]["rows"], summary["calibration"]["audit"]["violations"]) == (795, [])
    assert {"maps.dcm", "maps.xlsx", "model.kfm", "report.html"} < set(contents(bosch.folder))
    reader = DcmReader()
    reader.read(bosch.folder / "maps.dcm")
    read = {table.name: table.values for table in reader.get_characteristic_maps()}
    assert list(read) == ["KF_IVO", "KF_AFR"]
    for table in bosch.calibration.maps:
        assert [[read[table.label][y][x] for x in table.x] for y in table.y] == table.values.tolist()


def test_a_failure_on_the_bosch_data_names_the_point_and_shortfall_of_a_dense_search(bosch):
    model = bosch.model
    speeds = [-1, -0.5, 0, 0.5, 1, 1.5]
    loads = [-1.25, -0.75, -0.25, 0.25, 0.75, 1]
    settings = Calibrate(
        minimize="specific_fuel_consumption",
        limits=["NOx <= 0.1"],
        axes={"engine_speed": speeds, "engine_load": loads},
        maps={name: {"max_step": 0.5, "resolution": 0.01} for name in model.inputs[2:]},
    )
    calibration = optimise_maps(model, settings)

    def least_excess(speed, load, count):
        """Over a grid of the settings that were measured there; -inf if none was."""
        controls = np.linspace(model.boundary.low[2:], model.boundary.high[2:], count).T
        grid = np.meshgrid(speed, load, *controls)
        points = {name: values.ravel() for name, values in zip(model.inputs, grid, strict=True)}
        excess = model.predict_quantile(points, settings.confidence)["NOx"] - 0.1
        return min(excess[model.inside(points)], default=-np.inf)

    # A coarse grid can only overstate a cell's least excess, so it is enough to rule the other cells out.
    coarse = sorted((least_excess(speed, load, 11), speed, load) for speed in speeds for load in loads)
    _, speed, load = coarse[-1]
    shortfall = least_excess(speed, load, 81)
    assert shortfall > coarse[-2][0]

    [obstacle] = calibration.obstacles
    assert obstacle.place == f"engine_speed = {speed:g}, engine_load = {load:g}"
    assert obstacle.shortfalls == {"NOx <= 0.1": pytest.approx(shortfall, abs=0.01)}
    assert str(obstacle) in calibration.failure


def test_only_what_changed_is_computed_again(study, tmp_path):
    fitting, optimising = "Fitting and cross-validating", "Optimising the maps"
    assert tasks(study(MAP_STUDY)) == {fitting, optimising}
    assert tasks(study(MAP_STUDY)) == set()
    assert tasks(study(MAP_STUDY.replace("<= 1", "<= 0.9"))) == {optimising}
    with (tmp_path / "bench.csv").open("a") as file:
        file.write("3000,0.5,20,20,290,0.67\n")
    assert tasks(study(MAP_STUDY)) == {fitting, optimising}


def test_a_damaged_cache_costs_only_time(study):
    first = kf.run(study(MODEL_STUDY))
    for entry in (first.folder / ".cache").glob("*.zip"):
        entry.write_bytes(b"damaged")
    assert kf.run(study(MODEL_STUDY)).summary["model"] == first.summary["model"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bench.csv", "nowhere.csv", "nowhere.csv"),
        ('"knock"]', '"knok"]', 'no channel "knok"; did you mean "knock"'),
        ("minimize", "minimise", 'minimise.*did you mean "minimize"'),
        ("[2000, 3000", "[3000, 2000", "2000 follows 3000"),
        ('= "fuel"', '= "fuel.real"', "only numbers, channel names"),
        ("[model]", "[model", "line 4"),
        ('"gp"', '"kriging"', 'no kind "kriging"'),
        ("[model]", f"exclude = {list(range(2, 99))}\n[model]", "too few rows"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_earlier_results(study, old, new, message):
    folder = kf.run(study(MODEL_STUDY)).folder
    before = contents(folder)
    with pytest.raises(kf.InputError, match=message):
        kf.run(study(MAP_STUDY.replace(old, new)))
    assert contents(folder) == before


def test_text_in_a_number_column_is_named_by_row(study, tmp_path):
    with (tmp_path / "bench.csv").open("a") as file:
        file.write("3000,0.5,20,20,see log,0.67\n")
    with pytest.raises(kf.InputError, match=r'row 102.*fuel.*"see log"'):
        kf.run(study(MODEL_STUDY))


def test_impossible_limits_leave_no_maps_to_flash_and_keep_the_last_good_ones(study):
    folder = kf.run(study(MAP_STUDY)).folder
    good = contents(folder)["maps.dcm"]
    for _ in range(2):
        with pytest.raises(kf.InfeasibleError, match=r'"knock <= 0.1" is missed by'):
            kf.run(study(MAP_STUDY.replace("<= 1", "<= 0.1")))
    assert not list(folder.glob("maps.*"))
    assert json.loads(contents(folder)["results.json"])["status"] == "infeasible"
    assert contents(folder / "previous")["maps.dcm"] == good


def test_an_edited_result_is_never_deleted(study):
    folder = kf.run(study(MODEL_STUDY)).folder
    (folder / "report.html").write_text("my notes")
    for _ in range(3):
        kf.run(study(MODEL_STUDY))
    assert b"my notes" in contents(folder / "previous").values()


def test_a_marked_hold_out_is_scored_and_not_fitted(study, tmp_path):
    header, *lines = (tmp_path / "bench.csv").read_text().splitlines()
    marked = [f"{line},{'AB'[at >= 80]}" for at, line in enumerate(lines)]
    (tmp_path / "bench.csv").write_text("\n".join([f"{header},day", *marked]))
    result = kf.run(study(MODEL_STUDY + '[validation]\nholdout = { day = "B" }'))
    assert result.model.rows.tolist() == list(range(2, 82))
    assert result.validation["fuel"].rows.tolist() == list(range(82, 102))


def test_validating_on_the_training_file_is_refused(study):
    with pytest.raises(kf.InputError, match="training errors"):
        kf.run(study(MODEL_STUDY + '[validation]\nfile = "bench.csv"'))


def test_a_model_takes_raw_files_through_the_channels_of_its_study(study, tmp_path):
    text = MODEL_STUDY.replace('["speed"', '["n"') + '[channels]\nn = "speed / 1000"'
    model, raw = kf.load(kf.run(study(text)).folder / "model.kfm"), kf.read(tmp_path / "bench.csv")
    assert model.inputs[0] == "n"
    assert np.abs(model.predict(raw)["fuel"] / raw["fuel"] - 1).max() < 0.02


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("confirmation.csv", ""),
        ("suggested.csv", "[suggest]"),
        ("plan.csv", "[design]\nruns = 10\nfactors = { speed = [1500, 4500], load = [0.2, 1] }"),
    ],
)
def test_a_run_sheet_filled_in_within_the_run_folder_is_refused_before_the_fit(study, tmp_path, name, more):
    (tmp_path / "study-run").mkdir()
    path = study(f"{MAP_STUDY.replace('bench.csv', f'study-run/{name}')}\n{more}")
    (tmp_path / "bench.csv").rename(tmp_path / "study-run" / name)
    seen = set()
    with pytest.raises(kf.InputError, match="is an input and would be overwritten; move it"):
        kf.run(path, progress=lambda task, *_: seen.add(task))
    assert not any("Fitting" in task for task in seen)
