"""The work behind the Maps view, without a browser."""

import shlex
import shutil
from contextlib import suppress

import map_studies
import numpy as np
import pytest

import kennfeld as kf
from kennfeld.cli import main
from kennfeld.workbench.changes import Change
from kennfeld.workbench.maps import comparison, setup, variants
from kennfeld.workbench.maps.comparison import DatasetChoice
from kennfeld.workbench.maps.editing import CellStates
from kennfeld.workbench.maps.shown import shown_maps
from kennfeld.workbench.open_study import OpenStudy
from kennfeld.workbench.root import Root


@pytest.fixture
def study(finished_maps, tmp_path):
    """A study from a base and over a cycle, which has been run."""
    shutil.copytree(finished_maps, tmp_path / "work")
    return OpenStudy(Root(tmp_path / "work"), tmp_path / "work/study.toml")


def solved(folder, text):
    study = OpenStudy(Root(folder), map_studies.write_study(folder, text))
    run(study)
    return study


def run(study):
    with suppress(kf.InfeasibleError):
        kf.run(study.path)


def change(study, path, value):
    study.document.change([Change(path=path.split("."), value=value)], study.document.version)


def act(study, action, *arguments, label="KF_SPARK", **options):
    states = CellStates.of(shown_maps(study).table(label))
    getattr(states, action)(*arguments, **options)
    study.document.change(states.changes(), study.document.version)
    return shown_maps(study)


def spark_keys(study):
    return study.document.content()["calibrate"]["maps"]["spark"]


def test_an_edit_moves_the_cycle_result_by_its_share_of_the_time(study):
    shown = act(study, "enter", {0: 8}, rounding=False)
    assert shown.tables[0].layers["Time in the cycle [%]"].tolist() == [50, 10, 10, 10, 10, 10]
    [fuel] = shown.judgement.figures
    assert fuel.unit == "g/kWh"
    assert fuel.value - fuel.unedited == pytest.approx(0.5 * 2**2, abs=0.01)
    assert shown.files == []  # those on disk do not hold the edit


def test_a_caution_about_the_data_outlasts_an_edit(study):
    change(study, "data.simulated", True)
    run(study)
    shown = act(study, "enter", {0: 8}, rounding=False)
    assert "The data are simulated, not measured." in shown.judgement.cautions


def test_only_the_cell_that_breaks_a_limit_is_marked_and_no_file_is_offered(study):
    assert "maps.dcm" in shown_maps(study).files
    shown = act(study, "enter", {5: 26}, rounding=False)  # knock reaches 1 at 22 deg
    assert np.flatnonzero(shown.tables[0].broken["knock <= 1"]).tolist() == [5]
    run(study)
    assert shown_maps(study).files == []
    assert not shown_maps(study).judgement.passed


def test_both_cells_of_a_step_that_is_too_large_are_marked(tmp_path):
    rules = (
        'max_step = 6, max_slope = { load = 0.1 }, monotonic = { x = "rising" }, range = [9, 30], resolution'
    )
    study = solved(tmp_path, map_studies.MAPS.replace("resolution", rules))
    broken = act(study, "enter", {1: 8.5}, rounding=False).tables[0].broken
    assert {rule: np.flatnonzero(cells).tolist() for rule, cells in broken.items()} == {
        "max_step of KF_SPARK": [1, 2, 4],
        "max_slope of KF_SPARK along load": [1, 4],
        "KF_SPARK rising along x": [0, 1],
        "its range, steps or largest change": [1],
    }


def test_every_cell_that_has_moved_too_far_from_the_base_is_marked(tmp_path):
    study = solved(tmp_path, map_studies.FROM_BASE.replace("resolution", "max_change = 4, resolution"))
    broken = act(study, "enter", {0: 13, 1: 13, 3: 14}, rounding=False).tables[0].broken
    assert [np.flatnonzero(cells).tolist() for cells in broken.values()] == [[0, 3]]


def test_a_broken_limit_marks_no_table_of_another_mode(tmp_path):
    modes = """
modes.mode = ["normal", "heating"]
functions.spark = { normal = "KL_NORMAL(speed)", heating = "KL_HEATING(speed)" }
tables = { KL_NORMAL = { resolution = 0.25 }, KL_HEATING = { resolution = 0.25 } }
"""
    study = solved(tmp_path, map_studies.MAPS.partition("maps.spark")[0] + modes)
    shown = act(study, "enter", {2: 23}, rounding=False, label="KL_HEATING")
    assert shown.table("KL_HEATING").broken["knock <= 1"].tolist() == [False, False, True]
    assert shown.table("KL_NORMAL").broken == {}


def test_a_value_between_the_steps_is_refused_unless_rounding_is_asked_for(study):
    with pytest.raises(kf.InputError, match=r"at speed = 3000 rpm, load = 40 %.*the nearest value is 14\.25"):
        act(study, "enter", {0: 9, 1: 14.2}, rounding=False)
    assert "edits" not in spark_keys(study)
    act(study, "enter", {1: 14.2}, rounding=True)
    assert spark_keys(study)["edits"] == [{"at": [3000, 40], "value": 14.25}]
    act(study, "enter", {1: 15}, rounding=False)  # the optimiser's own value
    assert "edits" not in spark_keys(study)


def test_locked_cells_hold_through_a_solve_until_they_are_freed(study):
    act(study, "enter", {4: 14}, rounding=False)
    act(study, "lock", [4])
    run(study)
    assert act(study, "lock_at_base", [0, 1, 2]).is_stale
    run(study)
    assert shown_maps(study).tables[0].values[[0, 1, 2, 4]].tolist() == [8.1, 12, 16, 14]
    with pytest.raises(kf.InputError, match="locked; free it first"):
        act(study, "enter", {4: 13}, rounding=False)
    act(study, "free", [2, 4])
    assert spark_keys(study)["locked"] == [{"speed": [2000, 3000], "load": 40}]
    assert "pinned" not in spark_keys(study)


def test_maps_of_other_settings_are_stale_and_can_be_neither_edited_nor_downloaded(study):
    change(study, "calibrate.limits", ["knock <= 0.8"])
    shown = shown_maps(study)
    assert shown.is_stale
    assert shown.files == []
    assert shown.tables[0].values.tolist() == np.ravel(map_studies.BEST).tolist()
    with pytest.raises(kf.InputError, match="do not belong to the study"):
        shown.table("KF_SPARK")


def test_a_value_entered_in_a_fitted_table_is_kept_by_the_next_fit(tmp_path):
    study = solved(tmp_path, map_studies.FITTED)
    assert "tables.dcm" in shown_maps(study).files
    assert act(study, "enter", {1: 13}, rounding=False).is_stale
    run(study)
    assert kf.read_calibration(tmp_path / "study-run/tables.dcm")["KF_SPARK"].values[0, 1] == 13


def test_a_new_scalar_can_be_set_and_freed(tmp_path):
    function = """
functions.spark = "K_GAIN * speed / 1000 + K_OFFSET"
parameters = { K_GAIN = { start = 4, resolution = 0.5 }, K_OFFSET = { start = 0 } }
"""
    study = solved(tmp_path, map_studies.MAPS.partition("maps.spark")[0] + function)
    assert shown_maps(study).tables[0].values.tolist() == [5]
    act(study, "enter", {0: 4.5}, rounding=False, label="K_GAIN")
    run(study)
    assert shown_maps(study).tables[0].pinned == {0: 4.5}
    act(study, "free", [0], label="K_GAIN")
    run(study)
    assert shown_maps(study).tables[0].values.tolist() == [5]


def test_a_scalar_of_the_dataset_is_set_to_another_value_that_reaches_the_file(tmp_path):
    function = """
functions.spark = "K_GAIN * speed / 1000 + K_OFFSET"
parameters = { K_GAIN = { resolution = 0.25 }, K_OFFSET = { resolution = 0.25 } }
base = "values.dcm"
"""
    values = "KONSERVIERUNG_FORMAT 2.0\nFESTWERT K_GAIN\n  WERT 4\nEND\nFESTWERT K_OFFSET\n  WERT 1\nEND\n"
    (tmp_path / "values.dcm").write_text(values)
    study = solved(tmp_path, map_studies.MAPS.partition("maps.spark")[0] + function)
    act(study, "enter", {0: 4.5}, rounding=False, label="K_GAIN")
    assert study.document.content()["calibrate"]["parameters"]["K_GAIN"] == {
        "resolution": 0.25,
        "pinned": 4.5,
    }
    run(study)
    written = kf.read_calibration(tmp_path / "study-run/maps.dcm").parameters
    # The offset makes up for the gain at the middle speed: 15 - 4.5 * 3.
    assert [written[label].values.item() for label in ("K_GAIN", "K_OFFSET")] == [4.5, 1.5]
    assert shown_maps(study).table("K_GAIN").base.tolist() == [4]
    [audited] = kf.evaluate(study.path, tmp_path / "values.dcm").evaluation.datasets
    assert [scalar.value for scalar in audited.scalars] == [4, 1]

    act(study, "lock_at_base", [0], label="K_GAIN")
    assert study.document.content()["calibrate"]["parameters"]["K_GAIN"] == {
        "resolution": 0.25,
        "fixed": True,
    }


def test_a_deleted_variant_keeps_its_files_and_works_again_when_they_are_moved_back(study):
    for note in ("# first", "# second"):
        path = variants.keep_variant(study, "lean")
        path.write_text(f"{path.read_text()}{note}")
        moved = variants.delete_variant(study, "lean")
        assert variants.variant_paths(study) == {}
    kept = sorted(file.read_text().splitlines()[-1] for file in moved.parent.glob("*/study.lean.toml"))
    assert kept == ["# first", "# second"]
    assert not any("lean" in name for name in study.root.files())

    for each in moved.iterdir():
        each.rename(study.path.parent / each.name)
    assert comparison.written_maps(variants.open_variant(study, "lean")).is_file()


def test_a_variant_is_not_deleted_while_it_runs_or_while_its_maps_are_the_base(study):
    variants.keep_variant(study, "lean")
    folder = variants.open_variant(study, "lean").finished().folder
    with folder.claimed(), pytest.raises(kf.InputError, match="in use"):
        variants.delete_variant(study, "lean")
    change(study, "calibrate.base", "study.lean-run/maps.dcm")
    with pytest.raises(kf.InputError, match=r"reads maps\.dcm"):
        variants.delete_variant(study, "lean")
    assert list(variants.variant_paths(study)) == ["lean"]


def test_the_report_gives_the_objective_its_unit(study):
    assert "250 g/kWh" in (study.path.parent / "study-run/report.html").read_text("utf-8")


def test_the_command_line_reproduces_a_variant_and_its_comparison(study, monkeypatch, capsys):
    path = variants.keep_variant(study, "full spark")
    change(study, "calibrate.limits", ["knock <= 0.81"])
    run(study)
    choices = [DatasetChoice("study", comparison.CURRENT), DatasetChoice("variant", "full spark")]
    compared = comparison.audit_datasets(study, choices)
    assert compared.sections[0].verdict.headline == 'The audit fails for variant "full spark"'

    monkeypatch.chdir(study.root.folder)
    assert main(shlex.split(compared.commands[0])[1:]) == 3
    assert main(shlex.split(comparison.diff_datasets(study.root, study, choices, None).commands[0])[1:]) == 0
    assert "1 of 2 labels differ" in capsys.readouterr().out
    kf.run(path, "anew")
    assert kf.read_calibration("anew/maps.dcm")["KF_SPARK"].values.tolist() == map_studies.BEST


def test_restoring_a_variant_brings_back_its_settings_and_the_order_of_its_axes(tmp_path):
    study = solved(tmp_path, map_studies.MAPS)
    variants.keep_variant(study, "first")
    change(study, "calibrate.axes", {"load": [40, 80], "speed": [2000, 3000, 4000]})
    change(study, "calibrate.smoothness", 3)
    kept = variants.open_variant(study, "first").document.content()
    study.document.change(variants.changes_between(study.document.content(), kept), study.document.version)
    assert not shown_maps(study).is_stale
    assert list(study.document.content()["calibrate"]["axes"]) == ["speed", "load"]
    assert "# protects the pistons" in study.path.read_text()


def test_a_variant_replaces_no_file_and_holds_no_stale_maps(study):
    variants.keep_variant(study, "lean")
    for name, reason in [("LEAN", "exists already"), ("../lean", "cannot be part"), ("", "cannot be part")]:
        with pytest.raises(kf.InputError, match=reason):
            variants.keep_variant(study, name)
    act(study, "enter", {0: 9}, rounding=False)
    with pytest.raises(kf.InputError, match="has changed since its last run"):
        variants.keep_variant(study, "edited")
    assert list(variants.variant_paths(study)) == ["lean"]

    with (study.path.parent / "cycle.csv").open("a") as cycle:
        cycle.write("2500,60,1\n")
    problems = {each.choice.name: each.problem for each in comparison.candidates(study.root, study)}
    assert "have changed since its last run" in problems["lean"]
    assert problems["base.dcm"] == ""


def test_datasets_outside_the_folder_are_not_compared(study):
    shutil.copy(study.path.parent / "base.dcm", study.root.folder.parent / "private.dcm")
    choices = [DatasetChoice("file", "base.dcm"), DatasetChoice("file", "../private.dcm")]
    with pytest.raises(kf.InputError, match="outside"):
        comparison.diff_datasets(study.root, None, choices, None)


def test_the_labels_of_the_base_come_with_their_breakpoints(study):
    labels = {label.label: (label.kind, label.breakpoints) for label in setup.base_labels(study)}
    assert labels == {"KF_SPARK": ("map", [[2000, 3000, 4000], [40, 80]]), "KL_RETARD": ("curve", [[40, 80]])}


def test_an_edit_of_maps_calibrated_in_time_runs_the_cycle_again(tmp_path):
    study = OpenStudy(Root(tmp_path), map_studies.write_study_in_time(tmp_path))
    run(study)
    less_gas = dict(enumerate(shown_maps(study).tables[0].values - 1))
    shown = act(study, "enter", less_gas, rounding=False, label="KL_EGR")
    judgement = shown.judgement
    total = next(figure for figure in judgement.figures if figure.name.startswith("nox, total"))
    assert total.unit == "g"
    assert total.value - total.unedited == pytest.approx(1 / 60, rel=0.1)  # 1 g/h more, for a minute
    assert not judgement.passed


def test_a_variant_of_a_run_into_the_studys_own_folder_copies_only_the_results(tmp_path):
    study = OpenStudy(Root(tmp_path), map_studies.write_study(tmp_path, map_studies.MAPS))
    kf.run(study.path, tmp_path)
    variants.keep_variant(study, "first")
    copied = {path.name for path in (tmp_path / "study.first-run").iterdir()}
    assert not copied & {"bench.csv", "study.toml", "study.first-run"}
    kept = comparison.written_maps(variants.open_variant(study, "first"))
    assert kept == tmp_path / "study.first-run/maps.dcm"
    assert study.last_run.folder.path == tmp_path


def test_a_variant_that_differs_in_a_pinned_scalar_gives_its_value():
    own = {"calibrate": {"parameters": {"K_GAIN": {}}, "tables": {"KF": {}}}}
    cells = [{"at": [40], "value": 1}, {"at": [80], "value": 2}]
    variant = {"calibrate": {"parameters": {"K_GAIN": {"pinned": 4.5}}, "tables": {"KF": {"pinned": cells}}}}
    assert variants.differences_in_words(own, variant) == [
        "parameters K_GAIN pinned: 4.5",
        "tables KF pinned: 2 cells",
    ]


def test_a_locked_cell_of_a_fitted_table_keeps_the_value_of_the_dataset(tmp_path):
    study = solved(tmp_path, map_studies.FITTED)
    act(study, "lock_at_base", [1])
    run(study)
    [table] = shown_maps(study).tables
    assert (table.kept_at_base, table.values[1]) == ({1}, 12)


@pytest.mark.parametrize("text", ['ecu = "base.dcm"', "calibrate = 1", 'model = "a.kfm"', "ecu.dataset = 1"])
def test_a_value_of_the_wrong_type_does_not_keep_the_setup_from_opening(tmp_path, text):
    study = OpenStudy(Root(tmp_path), map_studies.write_study(tmp_path, text))
    assert setup.base_labels(study) == []
    assert setup.model_channels(study) == ([], [])
