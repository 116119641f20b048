"""The Maps view as an engineer uses it."""

import shutil
import tempfile
from pathlib import Path

import map_studies
import numpy as np
import pytest

import kennfeld as kf
from kennfeld.cli import main
from kennfeld.formats import write_maps

expect = pytest.importorskip("playwright.sync_api").expect

BREAKPOINTS = [2000, 3000, 4000], [40, 80]
WIDE_STUDY = map_studies.MAPS.replace(
    "speed = [2000, 3000, 4000], load = [40, 80]",
    f"speed = {list(range(1200, 4400, 200))}, load = [40, 60, 80]",
)
FUNCTION = """
functions.spark = "KF_SPARK(speed, load) + KL_RETARD(load) + K_OFFSET"
tables = { KF_SPARK = { resolution = 0.25 }, KL_RETARD = { resolution = 0.25 } }
parameters.K_OFFSET = { start = 0, resolution = 0.5 }
"""


def new_folder(served):
    return Path(tempfile.mkdtemp(prefix="maps-", dir=served.folder))


@pytest.fixture
def editor(user, finished_maps):
    """The user, at maps that the command line has optimised from a base and over a cycle."""
    folder = new_folder(user.served)
    shutil.copytree(finished_maps, folder, dirs_exist_ok=True)
    user.open(folder / "study.toml", "maps")
    user.sees("The maps pass their audit")
    return user


def open_study(user, text, *, is_run=False):
    study = map_studies.write_study(new_folder(user.served), text)
    if is_run:
        kf.run(study)
    user.open(study, "maps")
    return study


def cell(user, row, column):
    return user.page.locator(".cell-grid tbody tr").nth(row).locator("td").nth(column)


def shows(user, rows):
    cells = user.page.locator(".cell-grid td:not(.pending)")
    expect(cells).to_have_count(np.size(rows))
    has_numbers = """wanted => {
        const cells = [...document.querySelectorAll(".cell-grid td")];
        return cells.every((cell, at) => Number(cell.textContent) === wanted[at]);
    }"""
    user.page.wait_for_function(has_numbers, arg=np.ravel(rows).tolist())


def keys(user, *names):
    for name in names:
        user.page.keyboard.press(name)


def paste(user, text):
    """Through the system's clipboard, which a copy in the page fills first."""
    fill = """text => addEventListener("copy", event => {
        event.clipboardData.setData("text/plain", text);
        event.preventDefault();
        event.stopPropagation();
    }, { capture: true, once: true })"""
    user.page.evaluate(fill, text)
    keys(user, "Control+c")
    # The clipboard belongs to another process. A paste reaches the page only once it has the new text.
    guard = """text => {
        window.isPasted = false;
        addEventListener("paste", function check(event) {
            const lines = each => each.replaceAll("\\r", "");
            window.isPasted = lines(event.clipboardData.getData("text/plain")) === lines(text);
            if (window.isPasted) removeEventListener("paste", check, true);
            else event.stopPropagation();
        }, true);
    }"""
    user.page.evaluate(guard, text)
    for _ in range(100):
        keys(user, "Control+v")
        if user.page.evaluate("window.isPasted"):
            return
    pytest.fail("the text did not reach the clipboard")


def solved(user):
    user.wait_until_saved()
    user.wait_for_results()
    user.sees("The maps pass their audit")


def download_button(user):
    return user.page.get_by_role("button", name="Download maps.dcm")


def test_maps_are_set_up_and_the_download_is_that_of_the_command_line(user, tmp_path):
    from dcmReader.dcm_reader import DcmReader

    study = open_study(user, map_studies.MODEL)
    user.press("Set up maps")
    user.field("New limit").wait_for()
    assert user.saved()["calibrate"]["limits"] == []  # none is made up
    user.enter("New limit", "knok <= 1")
    user.sees('did you mean "knock"')
    user.enter("Limit 1", "knock <= 1")
    user.enter("Confidence", "90")
    user.sees("such as 0.9")
    user.enter("Confidence", "0,95")
    user.enter("Breakpoints of speed", "2000, 3000 4000")
    user.enter("Breakpoints of load", "40 80")
    user.enter("Label of spark", "KF_SPARK")
    user.run()
    shows(user, map_studies.BEST)
    user.press("Go to the files")
    (tmp_path / "maps.dcm").write_bytes(user.download("Download maps.dcm"))

    reader = DcmReader()
    reader.read(str(tmp_path / "maps.dcm"))
    [table] = reader.get_characteristic_maps()
    assert table.name == "KF_SPARK"
    assert table.values == {40: {2000: 10, 3000: 15, 4000: 20}, 80: {2000: 10, 3000: 15, 4000: 20}}
    assert main(["run", str(study), "--out", str(tmp_path / "run")]) == 0
    assert (tmp_path / "maps.dcm").read_bytes() == (tmp_path / "run/maps.dcm").read_bytes()


def test_an_edit_that_breaks_a_limit_is_marked_and_no_view_offers_the_maps(editor, tmp_path):
    expect(download_button(editor)).to_have_count(1)
    cell(editor, 1, 2).click()
    editor.page.keyboard.type("26\n")
    editor.sees("The edited maps fail their audit")
    expect(editor.page.locator(".cell-grid td.broken")).to_have_text(["26"])
    editor.sees("missed by 0.133")  # (26 + 8) / 30 - 1
    editor.sees("+1.4% by the edits")  # 10% of the time, 6 deg off: 3.6 of 250
    expect(download_button(editor)).to_have_count(0)
    editor.check_accessibility()
    name = editor.study.relative_to(editor.served.folder).as_posix()
    address = f"{editor.served.origin}/api/file?study={name}&name=maps.dcm"
    assert editor.page.request.get(address, headers={"X-Token": editor.served.token}).status == 400
    assert main(["run", str(editor.study), "--out", str(tmp_path / "broken")]) == 3
    editor.view("Results")
    editor.sees("out of date")
    assert editor.page.locator(".verdict.good").count() == 0


def test_text_from_excel_is_pasted_copied_and_written_to_the_files(editor, tmp_path):
    cell(editor, 0, 1).click()
    paste(editor, "14,25\t19\r\n14,5\t19,75\r\n")
    shows(editor, [[10, 14.25, 19], [10, 14.5, 19.75]])
    paste(editor, "1,250\r\n")
    editor.sees('"1,250" is ambiguous')

    editor.page.evaluate(
        "addEventListener('paste', e => window.copied = e.clipboardData.getData('text/plain'))"
    )
    keys(editor, "Shift+ArrowDown", "Control+c", "Home", "ArrowUp", "Control+v")
    shows(editor, [[14.25, 14.25, 19], [14.5, 14.5, 19.75]])
    assert editor.page.evaluate("window.copied").split() == ["14.25", "14.5"]

    editor.press("Write the files")
    solved(editor)
    (tmp_path / "maps.dcm").write_bytes(editor.download("Download maps.dcm"))
    assert kf.read_calibration(tmp_path / "maps.dcm")["KF_SPARK"].values[1].tolist() == [14.5, 14.5, 19.75]


def test_a_refused_value_stays_and_holds_up_the_run_until_it_is_settled(editor):
    cell(editor, 0, 0).click()
    editor.page.keyboard.type("1x\n")
    editor.sees('"1x" is not a number')
    keys(editor, "Backspace")
    editor.page.keyboard.type("2.1\n")
    editor.sees("the nearest value is 12")
    assert editor.page.locator(".cell-grid td.refused").inner_text() == "12.1"
    editor.sees("It is in no audit and in no file")
    expect(download_button(editor)).to_have_count(0)
    editor.press("Run")
    editor.sees("The run waits for")
    editor.press("Take the nearest values")
    editor.sees_no("Not saved")
    assert editor.saved()["calibrate"]["maps"]["spark"]["edits"] == [{"at": [2000, 40], "value": 12}]


def test_edited_maps_lose_their_verdict_when_another_program_changes_the_data(editor):
    cell(editor, 0, 0).click()
    editor.page.keyboard.type("9\n")
    editor.page.get_by_role("button", name="Write the files").wait_for()
    with (editor.study.parent / "cycle.csv").open("a") as cycle:
        cycle.write("2500,60,1\n")
    editor.page.evaluate("dispatchEvent(new Event('focus'))")
    editor.page.wait_for_selector(".maps-verdict.stale")


def test_maps_are_not_green_on_a_model_that_the_bench_does_not_confirm(user):
    study = map_studies.write_study(new_folder(user.served), f'{map_studies.MAPS}[confirm]\nfile = "new.csv"')
    (study.parent / "new.csv").write_text("speed,load,spark,fuel\n3000,60,15,300\n")  # the model says 250
    kf.run(study)
    user.open(study, "maps")
    shows(user, map_studies.BEST)
    user.page.locator(".maps-verdict.bad", has_text="The bench does not confirm the model").wait_for()


def test_a_comparison_follows_a_dataset_that_another_program_writes_anew(editor):
    base = editor.study.parent / "base.dcm"
    proposal = Path(shutil.copy(base, base.with_name("proposal.dcm")))
    name = proposal.relative_to(editor.served.folder).as_posix()
    editor.open(editor.study, "maps", part="compare", datasets=f"file:{name}")
    editor.sees("The audit passes for")
    write_maps(proposal, [kf.Map("KF_SPARK", *BREAKPOINTS, [[8, 12, 16], [8, 12, 26]])])
    editor.page.evaluate("dispatchEvent(new Event('focus'))")
    editor.sees("The audit fails for")


def test_a_region_is_calculated_with_by_mouse_and_by_keyboard(editor):
    cell(editor, 0, 0).drag_to(cell(editor, 1, 1))
    editor.page.get_by_role("button", name="Subtract").click(click_count=2)
    shows(editor, [[9.5, 14.5, 20], [9.5, 14.5, 20]])
    editor.field("Amount").fill("0,9")
    keys(editor, "Tab", "Tab", "Tab", "Enter")  # Multiply
    shows(editor, [[8.5, 13, 20], [8.5, 13, 20]])
    editor.sees("Rounded to values that the table can hold")

    keys(editor, *["Tab"] * 8, "Control+Home", "Shift+End")  # past the tools to the table, and its first row
    editor.press("Interpolate")
    shows(editor, [[8.5, 14.25, 20], [8.5, 13, 20]])
    cell(editor, 1, 1).click()
    editor.press("Smooth")
    shows(editor, [[8.5, 14.25, 20], [8.5, 13.75, 20]])
    keys(editor, "Control+z")
    editor.choose("Show", "Change from the base")
    shows(editor, [[0.4, 2.25, 4], [0.5, 1, 4]])


def test_a_lock_takes_only_the_marked_cells_of_the_table_on_show(user):
    open_study(user, map_studies.FROM_BASE.partition("maps.spark")[0] + FUNCTION, is_run=True)
    cell(user, 1, 1).click()
    user.page.get_by_role("tab", name="KL_RETARD").click()
    expect(cell(user, 0, 0)).to_have_attribute("aria-selected", "true")
    user.press("Lock at base")
    user.page.wait_for_selector(".cell-grid td.locked")
    solved(user)
    assert user.saved()["calibrate"]["tables"] == {
        "KF_SPARK": {"resolution": 0.25},
        "KL_RETARD": {"resolution": 0.25, "locked": [{"load": 40}]},
    }
    user.page.get_by_role("tab", name="K_OFFSET").click()
    cell(user, 0, 0).click()
    user.page.keyboard.type("1.5\n")
    user.page.wait_for_selector(".cell-grid td.locked")
    shows(user, [[1.5]])


def test_a_wide_table_stays_where_it_is_scrolled_after_an_edit(user):
    user.page.set_viewport_size({"width": 1100, "height": 768})
    open_study(user, WIDE_STUDY, is_run=True)
    cell(user, 0, 15).click()
    grid = user.page.locator(".cell-grid")
    scrolled = grid.evaluate("grid => grid.scrollLeft")
    assert scrolled > 0
    user.page.keyboard.type("20\n")
    user.sees("1 cell was edited by hand")
    assert grid.evaluate("grid => grid.scrollLeft") == scrolled
    assert cell(user, 1, 15).evaluate("cell => cell === document.activeElement")


def test_the_plots_run_in_the_directions_of_the_table(editor):
    assert editor.page.locator(".cell-grid tbody th").all_inner_texts() == ["40", "80"]
    heat_map, surface = (editor.page.locator(".map-plots .figure").nth(at) for at in (0, 1))
    heat_map.scroll_into_view_if_needed()
    ticks = [
        heat_map.locator(".ytick text", has_text=text).first.bounding_box()["y"] for text in ("40", "80")
    ]
    assert ticks[0] < ticks[1]
    surface.locator("canvas").first.wait_for(state="attached")
    scene = surface.evaluate("plot => plot.layout.scene")
    # The viewer stands at the low end of the y direction, where the reversed axis has its largest values.
    assert scene["yaxis"]["autorange"] == "reversed"
    assert scene["camera"]["eye"]["y"] < -abs(scene["camera"]["eye"]["x"])


def test_moving_a_limit_solves_again_while_the_old_maps_stay_marked_as_stale(editor):
    start_of_run = editor.hold("**/api/run?*", lambda: editor.enter("Limit 1", "knock <= 0.81"))
    editor.sees("These values belong to earlier settings")
    shows(editor, map_studies.BEST)
    expect(download_button(editor)).to_have_count(0)
    start_of_run.continue_()
    editor.page.get_by_role("button", name="Lower the bound").click(click_count=2)  # during that run
    editor.page.get_by_role("button", name="Lower the bound of knock <= 0.8", exact=True).wait_for()
    solved(editor)
    assert float(cell(editor, 1, 2).inner_text()) == pytest.approx(30 * 0.8 - 8, abs=0.26)


def test_an_axis_comes_back_as_it_was_and_a_base_leaves_its_breakpoints(user):
    open_study(user, map_studies.MAPS)
    user.choose("Role of speed", "is fixed")
    expect(user.field("Role of load")).to_have_value("x")
    user.choose("Role of speed", "is the x axis")
    assert list(user.saved()["calibrate"]["axes"].items()) == [
        ("speed", [2000, 3000, 4000]),
        ("load", [40, 80]),
    ]

    open_study(user, map_studies.FROM_BASE)
    user.page.get_by_role("button", name="Pick the label of spark").wait_for()
    user.enter("Base dataset", "")
    assert tuple(user.saved()["calibrate"]["axes"].values()) == BREAKPOINTS


def test_typing_on_while_the_limits_close_up_changes_the_right_one(user):
    limits = '[\n  "knock <= 1",\n  "fuel >= 10",\n  "spark <= 35",  # protects the valves\n]'
    study = open_study(user, map_studies.MAPS.replace('["knock <= 1"]', limits))
    user.field("Limit 1").fill("")
    user.field("Limit 2").click()
    keys(user, "End")
    user.field("Limit 3").wait_for(state="detached")
    user.page.keyboard.type("0\n")
    user.page.get_by_role("button", name="Remove fuel >= 100").wait_for()
    for role in ("is fixed", "is a map"):
        user.choose("Role of spark", role)
    section = user.saved()["calibrate"]
    assert section["limits"] == ["fuel >= 100", "spark <= 35"]
    assert section["maps"]["spark"] == {"label": "KF_SPARK", "resolution": 0.25}
    assert "# protects the valves" in study.read_text()


def test_a_function_is_put_together_from_a_dataset_of_thousands_of_labels(user):
    study = map_studies.write_study(new_folder(user.served), map_studies.FROM_BASE)
    curves = [kf.Map(f"KL_OTHER_{number}", [40, 80], None, [0, 0]) for number in range(2000)]
    write_maps(study.parent / "base.dcm", [*curves, map_studies.BASE])
    user.open(study, "maps")
    user.choose("Role of spark", "is an ECU function")
    user.press("Add a label to the function of spark")
    user.sees("2,001 of 2,001 labels match")
    user.check_accessibility()
    user.page.keyboard.type("other 199")
    keys(user, "ArrowDown", "Enter")
    user.field("Optimise KL_OTHER_1199").check()
    user.wait_until_saved()
    for role in ("is fixed", "is an ECU function"):
        user.choose("Role of spark", role)
    section = user.saved()["calibrate"]
    assert section["functions"] == {"spark": "KF_SPARK(speed, load) + KL_OTHER_1199(load)"}
    assert section["tables"] == {"KF_SPARK": {"resolution": 0.25}, "KL_OTHER_1199": {}}


def test_the_a2l_file_is_named_beside_the_dataset_that_it_describes(user):
    for text, section in [(map_studies.FROM_BASE, "calibrate"), (map_studies.FITTED, "ecu")]:
        open_study(user, text)
        user.enter("A2L file", "ecu.a2l")
        assert user.saved()[section]["a2l"] == "ecu.a2l"


def test_a_variant_is_kept_compared_and_restored(editor):
    editor.page.get_by_role("tab", name="Variants").click()
    editor.enter("Name of a new variant", "full spark")
    editor.sees("study.full spark.toml")
    editor.sees("cycle_mean(fuel): 250 g/kWh, predicted")
    editor.enter("Limit 1", "knock <= 0.81")
    editor.sees("limits: knock <= 1")
    solved(editor)
    editor.check_accessibility()
    editor.press("Compare with full spark")
    editor.sees('The audit fails for variant "full spark"')
    editor.sees("kennfeld evaluate")
    editor.sees("by up to 3.75 deg")  # from 20 down to 16.25, the last step below 30 * 0.81 - 8
    editor.check_accessibility()

    editor.page.get_by_role("tab", name="Variants").click()
    editor.press("Restore full spark")
    editor.press("Restore")
    solved(editor)  # the start of that run would clear the message below
    editor.press("Delete full spark")
    editor.press("Delete")
    editor.sees(".deleted-variants/full spark")
    editor.sees_no("study.full spark.toml")
    editor.page.get_by_role("tab", name="Editor").click()
    shows(editor, map_studies.BEST)


def test_uploaded_datasets_are_compared_without_a_study(user, tmp_path):
    write_maps(tmp_path / "series.dcm", [map_studies.BASE])
    write_maps(tmp_path / "proposal.cdfx", [kf.Map("KF_SPARK", *BREAKPOINTS, [[8.1, 12, 16], [8, 12, 14.5]])])
    user.page.goto(f"{user.served.origin}/?token={user.served.token}#/compare")
    user.page.locator("input[type=file]").set_input_files(
        [tmp_path / "series.dcm", tmp_path / "proposal.cdfx"]
    )
    user.sees("The values differ in 1 of 6 cells, by up to 1.5")
    user.sees("kennfeld diff series.dcm proposal.cdfx")


def test_a_table_fitted_to_data_shows_its_hits_and_is_fitted_again_around_a_typed_cell(user):
    open_study(user, map_studies.FITTED, is_run=True)
    user.sees("have had no audit")
    cell(user, 0, 1).click()
    user.page.keyboard.type("13\n")
    user.page.wait_for_selector(".cell-grid td.locked")
    assert b"13" in user.download("Download tables.dcm")
    user.choose("Show", "Hits")
    shows(user, [[4, 4, 4], [0, 0, 0]])
