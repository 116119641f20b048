"""Each job, from its files to its result."""

from urllib.parse import parse_qs, urlsplit

import analytic
import numpy as np
import openpyxl
import pytest
import swept
import ve_log
from analyser_logs import bench_log

import kennfeld as kf
from kennfeld.cli import main
from kennfeld.formats import write_table
from kennfeld.study.stages.pressure import MEANS

MARKUP = "<img src=x><b>"
DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, text] of Object.entries(files)) dataTransfer.items.add(new File([text], name));
  document.querySelector("h1").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def begin(user, job, *files):
    user.start()
    user.page.get_by_role("button", name=job).click()
    user.field("Upload files…").set_input_files(files)


def wait_for_study(user):
    user.page.wait_for_selector("main[data-view=setup]")
    query = parse_qs(urlsplit(user.page.url).fragment.partition("?")[2])
    user.study = user.served.folder / query["study"][0]


def create(user):
    user.press("Create the study")
    wait_for_study(user)


def results(user):
    user.press("Run the study")
    user.wait_for_results()
    return user.study.with_name(f"{user.study.stem}-run")


def test_maps_begin_with_guessed_roles_and_a_double_click_makes_one_study(user, tmp_path):
    write_table(tmp_path / "first.csv", kf.Dataset(analytic.bench(rows=40) | {MARKUP: np.arange(40) ** 2}))
    begin(user, "Maps from bench data", tmp_path / "first.csv")
    user.field("first.csv").wait_for()
    user.check_accessibility()
    user.button("Create the study").dblclick()
    wait_for_study(user)
    user.sees(MARKUP)
    assert user.page.locator("main img, main b").count() == 0
    assert [path.name for path in user.served.folder.glob("first*.toml")] == ["first.toml"]
    assert "speed" in user.saved()["model"]["inputs"]
    user.check_accessibility()


def test_every_dropped_file_is_used(user):
    user.start()
    user.sees("Try a demo")
    user.check_accessibility()
    table = "speed,torque\n1000,80\n2000,95\n3000,90\n"
    user.page.evaluate(DROP, {"monday.csv": table, "tuesday.csv": table.replace("9", "8")})
    user.field("tuesday.csv").wait_for()
    create(user)
    assert user.saved()["data"]["file"] == ["monday.csv", "tuesday.csv"]


def test_reading_shows_progress_and_refused_uploads_leave_the_folder(user, tmp_path):
    (tmp_path / "empty.csv").write_text("")
    (tmp_path / "engine.py").write_text("print(1)")
    begin(user, "Maps from bench data", tmp_path / "empty.csv", tmp_path / "engine.py")
    user.sees("engine.py is no table")
    creation = user.hold("**/api/new/study", lambda: user.press("Create the study"))
    user.sees("Reading the data")
    creation.continue_()
    user.page.get_by_role("alert").filter(has_text="empty.csv").wait_for()
    with user.page.expect_response("**/api/upload/discard"):
        user.press("Cancel")
    assert not (user.served.folder / "empty.csv").exists()
    assert not (user.served.folder / "engine.py").exists()


def test_a_workbook_with_two_sheets_lists_them(user, tmp_path):
    columns = analytic.bench(rows=20)
    workbook = openpyxl.Workbook()
    for sheet in (workbook.active, workbook.create_sheet("Warm")):
        for row in (list(columns), *np.column_stack(list(columns.values())).tolist()):
            sheet.append(row)
    workbook.save(tmp_path / "two.xlsx")
    begin(user, "Maps from bench data", tmp_path / "two.xlsx")
    user.press("Create the study")
    user.press("Warm")
    wait_for_study(user)
    assert user.saved()["data"] == {"file": "two.xlsx", "sheet": "Warm"}


def test_sweeps_give_their_features(user, tmp_path):
    write_table(tmp_path / "swept.csv", kf.Dataset(swept.sweeps(count=6)))
    begin(user, "Find MBT", tmp_path / "swept.csv")
    create(user)
    user.choose("Swept input", "spark")
    user.enter("Add to Features", "mbt")
    user.enter("Features: mbt", "argmax(torque)")
    features = kf.read(results(user) / "sweeps.csv")
    assert features["mbt"] == pytest.approx(swept.mbt(features["speed"], features["load"]), abs=1.5)


def test_a_table_is_corrected_from_a_log_and_an_uploaded_dataset(user, tmp_path):
    ve_log.write_files(tmp_path)
    begin(user, "Correct a table from a log", tmp_path / "log.csv")
    create(user)
    user.press("Browse for Dataset")
    user.field("Upload a file…").set_input_files(tmp_path / "ve.dcm")
    user.page.get_by_role("dialog").wait_for(state="detached")
    user.enter("Add to Channels", "needed")
    user.enter("Column or formula of needed", "VE(rpm, map) * lambda / LAMBDA_TARGET(rpm, map)")
    for button in ("Add map to Inputs", "Add rpm to Inputs", "Add needed to Responses"):
        user.press(button)
    user.enter("Add to Tables", "VE")

    # With the axes swapped, the run stops, and the steps stay in view.
    user.press("Run the study")
    user.sees("The run stopped at the mistake")
    user.press("Remove map from Inputs")
    user.press("Add map to Inputs")
    user.sees_no("The run stopped")
    assert "VE" in kf.read_calibration(results(user) / "tables.dcm")


def test_logs_give_a_dynamic_model_and_no_steady_state_kind(user, tmp_path):
    write_table(tmp_path / "drive.csv", bench_log())
    begin(user, "A transient model", tmp_path / "drive.csv")
    create(user)
    assert user.saved()["model"] == {"inputs": ["speed", "load"], "outputs": ["nox", "exhaust"]}
    user.page.get_by_role("navigation", name="Sections").get_by_role("link", name="Model").click()
    user.choose("Kind", "Delays and lags")
    assert "Gaussian" not in user.field("Kind").inner_text()
    user.run()
    assert kf.load(user.study.with_name("drive-run") / "model.kfm").outputs == ["nox", "exhaust"]


def test_pressure_traces_need_only_the_cylinder(user, tmp_path):
    engine = kf.engines.load("diesel")
    point = {"speed": [2000, 2000], "fuel": [20, 30]}
    traces = engine.traces(point, step_deg=0.5)
    files = [tmp_path / "light.csv", tmp_path / "heavy.csv"]
    for file, pressure in zip(files, traces.pressure_bar, strict=True):
        write_table(file, kf.Dataset({"angle [deg]": traces.angle_deg, "p [bar]": np.ravel(pressure)}))
    begin(user, "Pressure analysis", *files)
    user.field("heavy.csv").wait_for()
    create(user)
    cylinder = engine.constants.cylinder
    user.field("Bore").fill(str(cylinder.bore_mm))
    user.type_on(str(cylinder.stroke_mm), str(cylinder.rod_mm), str(cylinder.compression_ratio))
    means = kf.read(results(user) / MEANS)
    assert means["imep_net"] == pytest.approx(engine.run(point)["imep"], rel=0.01)


def test_from_an_uploaded_csv_to_the_dcm_of_the_command_line(user, tmp_path):
    write_table(tmp_path / "upload.csv", kf.Dataset(analytic.bench(rows=40)))
    begin(user, "Maps from bench data", tmp_path / "upload.csv")
    create(user)
    user.page.get_by_role("navigation", name="Sections").get_by_role("link", name="Model").click()
    user.choose("Kind", "Polynomial")
    user.view("Maps")
    user.press("Set up maps")
    user.page.get_by_role("tablist", name="Parts").wait_for()
    user.view("Setup")
    user.page.get_by_role("navigation", name="Sections").get_by_role("link", name="Maps").click()
    user.enter("Add to Limits", "knock <= 2")
    user.run()
    user.view("Results")
    dcm = user.download("Download maps.dcm")
    assert main(["run", str(user.study), "--out", str(tmp_path / "run")]) == 0
    assert dcm == (tmp_path / "run/maps.dcm").read_bytes()
