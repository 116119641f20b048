"""The Data view: channels, the table, the plots of rows, and what is left out."""

import io

import analytic
import numpy as np
import openpyxl
import pytest
from analyser_logs import bench_log
from bench_tables import STEADY_STUDY, SWEEP_STUDY, plateau_log, spark_sweeps, study_of
from chart_pointer import Chart
from workbench_user import QUICK_MODEL_STUDY

import kennfeld as kf

expect = pytest.importorskip("playwright.sync_api").expect

ONLY_DATA = '[data]\nfile = "bench.csv"\n'
MARKUP = "<img src=x><b>"


def open_data(user, text, data):
    user.open(study_of(user.served, text, data), "data")
    table(user).get_by_role("gridcell").first.wait_for()


def table(user):
    return user.page.get_by_role("grid", name="Rows")


def row_header(user, number):
    return table(user).get_by_role("rowheader", name=str(number), exact=True)


def selected_rows(user):
    return table(user).get_by_role("row", selected=True).get_by_role("rowheader")


def show(user, tab):
    user.page.get_by_role("tab", name=tab).click()


def test_a_row_is_excluded_with_its_reason_and_restored_by_keyboard(user):
    open_data(user, QUICK_MODEL_STUDY, analytic.bench(rows=40) | {MARKUP: range(40)})
    user.sees(MARKUP)
    assert user.page.locator("main img, main b").count() == 0
    user.check_accessibility()

    table(user).focus()
    for key in ("ArrowDown", "ArrowDown", "Shift+ArrowDown", "Control+End", "Space", "Tab"):
        user.page.keyboard.press(key)
    user.sees("3 rows selected: 3 to 4, 41")
    user.page.keyboard.type('a "cold" start\n')
    user.sees("bench.csv: 37 rows")
    assert user.saved()["data"]["exclude"] == [{"rows": [3, 4, 41], "reason": 'a "cold" start'}]

    user.press("Undo")
    user.sees("bench.csv: 40 rows")
    table(user).press("Control+Home")
    for row, rows_left in ((2, 39), (3, 38)):
        row_header(user, row).click()
        user.press("Exclude")
        user.sees(f"bench.csv: {rows_left} rows")
    user.page.get_by_role("button", name="Restore Row 2").dblclick()
    user.sees("bench.csv: 39 rows")
    assert user.saved()["data"]["exclude"] == [{"rows": [3]}]


def test_ctrl_z_in_typed_text_takes_no_change_of_the_study_back(user):
    open_data(user, ONLY_DATA, {"x": range(5), "y": range(5)})
    row_header(user, 2).click()
    user.press("Exclude")
    user.sees("bench.csv: 4 rows")
    user.enter("Reason to exclude", "cold", key="Control+z")
    assert user.saved()["data"]["exclude"] == [{"rows": [2]}]
    user.field("Unit of x").press("Control+z")
    user.sees("bench.csv: 5 rows")


def test_of_many_rows_and_eight_channels_the_outlier_is_drawn_and_every_channel_is_there(user):
    random = np.random.default_rng(0)
    data = {name: random.uniform(size=20_000).round(3) for name in "abcdefghi"}
    data["h"][12_345] = 100
    open_data(user, f'{ONLY_DATA}[model]\ninputs = {list("abcdefg")}\noutputs = ["h"]', data)
    user.sees("All 20,000 rows are drawn. Not plotted: i.")
    assert user.page.locator(".scatter-matrix .chart").count() == 28

    chart = Chart(user.page, "h against g")
    assert chart.painted("point")["top"] < 0.1
    chart.drag((0.01, 0.4), (0.99, 0.01))
    expect(selected_rows(user)).to_have_text(["12347"])
    assert Chart(user.page, "h against a").painted("selected")["bottom"] < 0.15


def test_a_long_table_scrolls_sorts_and_is_not_empty_after_its_rows_shrink(user):
    position = np.arange(100_000)
    open_data(user, ONLY_DATA, {"n": position, "scrambled": position * 7919 % 100_000})
    table(user).focus()
    for key in ("ArrowRight", "ArrowRight", "Enter", "Enter"):
        user.page.keyboard.press(key)
    expect(table(user).get_by_role("row").nth(1).get_by_role("gridcell").last).to_have_text("99999")
    table(user).get_by_role("columnheader", name="scrambled").click()
    table(user).evaluate("element => element.scrollTo(0, element.scrollHeight)")
    row_header(user, 100_001).wait_for()
    assert table(user).get_by_role("row").count() < 20

    user.study.write_text(f'{ONLY_DATA}keep = ["n < 3"]')
    user.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(table(user).get_by_role("rowheader")).to_have_text(["2", "3", "4"])


def test_a_word_among_numbers_is_named_and_can_be_declared_missing(user):
    data = {"x": range(20), "y": [*range(10), "broken", *range(8), "broken"], "state": ["warm"] * 20}
    open_data(user, f'{ONLY_DATA}keep = ["y >= 1"]', data)
    user.sees("Row 12 of bench.csv holds “broken”, and so does 1 more row.")
    user.sees("all the rows as they were read")
    assert user.page.get_by_role("button", name="as missing").count() == 1
    user.press("Treat “broken” in y as missing")
    user.sees("bench.csv: 16 rows")
    user.sees_no("cannot be read as numbers")
    assert user.saved()["data"]["missing_values"] == ["broken"]


def test_a_study_that_only_names_its_file_keeps_it_and_a_number_can_mean_missing(user):
    open_data(user, 'data = "bench.csv"', {"x": range(5), "y": [1, 2, -9999, 4, 5]})
    row_header(user, 2).click()
    user.press("Exclude")
    user.sees("bench.csv: 4 rows")
    user.page.get_by_role("textbox", name="Missing values").fill("-9999")
    user.page.keyboard.press("Enter")
    user.sees("2 to 5; 1 missing")
    assert user.saved()["data"]["file"] == "bench.csv"


def test_two_columns_swap_their_roles_through_an_unfinished_study(user):
    open_data(
        user, f'{ONLY_DATA}[model]\ninputs = ["x"]\noutputs = ["y"]', {"x": range(20), "y": range(20, 40)}
    )
    user.choose("Role of y", "unused")
    user.sees("Not ready to run")
    user.choose("Role of x", "response")
    user.choose("Role of y", "input")
    user.sees("Not run yet")
    assert user.saved()["model"] == {"inputs": ["y"], "outputs": ["x"]}


def test_the_key_that_enters_a_unit_does_not_answer_the_question_about_it(user):
    open_data(user, f'{ONLY_DATA}keep = ["p <= 1000"]', {"p [mbar]": [900, 950, 2000], "y": [1, 2, 3]})
    user.enter("Unit of p", "bar")
    dialog = user.page.get_by_role("dialog")
    expect(dialog).to_contain_text("p <= 1000")
    user.page.keyboard.press("Enter")
    expect(dialog).to_be_visible()
    user.page.keyboard.press("Escape")
    expect(user.field("Unit of p")).to_have_value("mbar")
    assert "channels" not in user.saved()

    user.enter("Unit of p", "bar")
    user.press("Convert")
    table(user).get_by_role("gridcell", name="0.95", exact=True).wait_for()
    assert user.saved()["channels"] == {"p": {"unit": "bar"}}


def test_long_names_cover_no_control_in_a_small_window(user):
    name = "AbgastemperaturVorTurbineZylinderbank1GefiltertMittelwert" * 2
    user.page.set_viewport_size({"width": 1280, "height": 720})
    open_data(user, ONLY_DATA, {f"{name} [degC]": range(9), "x": range(9)})
    heading = user.page.locator(".channels tbody th").first
    assert heading.evaluate("cell => cell.scrollWidth <= cell.clientWidth")
    for area in ("main", ".data-settings", ".plot-scroller"):
        assert user.page.locator(area).evaluate("area => area.scrollWidth <= area.clientWidth")
    user.field(f"Plot {name}").uncheck()
    user.sees(f"Not plotted: {name}")


def test_a_band_stays_in_view_when_its_channel_is_no_longer_an_input(user):
    open_data(user, STEADY_STUDY, plateau_log())
    user.choose("Role of speed", "unused")
    expect(user.field("Band of speed")).to_have_value("30")
    user.enter("Band of speed", "")
    user.sees("bench.csv: 240 rows")
    assert "steady" not in user.saved()["data"]


def test_steady_points_are_filtered_on_their_spread_excluded_and_downloaded(user, tmp_path):
    open_data(user, STEADY_STUDY, plateau_log())
    user.enter("Spread of NOx", "5")
    user.sees("bench.csv: 11 steady points")

    show(user, "Over time")
    user.check_accessibility()
    chart = Chart(user.page, "speed over time")
    chart.click(chart.share_across(110 / 239), 0.5)
    user.sees("1 steady point selected: 102")
    user.enter("Reason to exclude", "drift")
    user.sees("bench.csv: 10 steady points")

    speeds = [speed for speed in range(1000, 4000, 250) if speed not in (1500, 2250)]
    (tmp_path / "points.csv").write_bytes(user.download("Download CSV"))
    assert kf.read(tmp_path / "points.csv")["speed"].tolist() == speeds
    sheet = openpyxl.load_workbook(io.BytesIO(user.download("Download Excel"))).active
    assert [cell.value for cell in sheet["B"]] == ["speed [rpm]", *speeds]
    assert kf.run(user.study).data["speed"].tolist() == speeds

    user.enter("Band of speed", "")
    user.press("Remove them")
    user.sees("bench.csv: 220 rows")
    excluded = [{"seconds": [100, 119], "reason": "drift"}]
    assert user.saved()["data"] == {"file": "bench.csv", "exclude": excluded}


def test_a_stretch_of_a_drive_is_dragged_or_typed_and_excluded(user):
    study = 'logs.file = "bench.csv"\nmodel = { inputs = ["speed", "load"], outputs = ["nox"], kind = "lag" }'
    open_data(user, study, bench_log())
    chart = Chart(user.page, "nox over time")
    chart.drag((chart.share_across(0.25), 0.5), (chart.share_across(0.5), 0.5))
    expect(user.field("From, in seconds")).not_to_have_value("")
    assert float(user.field("From, in seconds").input_value()) == pytest.approx(150, abs=2)
    assert float(user.field("To, in seconds").input_value()) == pytest.approx(300, abs=2)

    user.enter("From, in seconds", "1,200")
    user.sees("“1,200” is ambiguous")
    user.enter("From, in seconds", "290,5", key="Tab")
    user.enter("To, in seconds", "300")
    user.sees("290.5 s to 300 s of bench.csv selected, with 20 rows")
    user.press("Zoom in")
    user.enter("Reason to exclude", "purge")
    user.sees("bench.csv: 1,180 rows")
    assert user.saved()["logs"]["exclude"] == [{"seconds": [290.5, 300], "reason": "purge"}]


def test_sweeps_are_browsed_with_their_features_and_one_is_excluded(user):
    open_data(user, SWEEP_STUDY, spark_sweeps())
    user.sees("1 of 12: good")
    peak = user.page.locator(".sweep-features dd").first
    assert float(peak.inner_text().split()[0]) == pytest.approx(18, abs=0.1)
    user.check_accessibility()

    row_header(user, 2).click()
    user.page.keyboard.press("End")
    user.sees("12 of 12: good")
    user.press("Next marked")
    user.sees("torque is an outlier in row 24")
    user.press("Select this sweep")
    user.enter("Reason to exclude", "misfire")
    user.sees("3 of 11: good")
    assert user.saved()["data"]["exclude"] == [{"rows": list(range(20, 29)), "reason": "misfire"}]
