"""The Models view: the model of each response, its error, and its residuals."""

import analytic
import pytest
from analyser_logs import bench_log
from bench_tables import SIMULATED_STUDY, SWEEP_STUDY, spark_sweeps, study_of
from chart_pointer import Chart
from workbench_user import QUICK_MODEL_STUDY

import kennfeld as kf

expect = pytest.importorskip("playwright.sync_api").expect


def open_after_run(user, text, data):
    study = study_of(user.served, text, data)
    result = kf.run(study)
    user.open(study, "models")
    user.sees("Nothing is selected")  # the rows have arrived
    return result


def score_of(user, response):
    return user.page.locator(".scores tbody tr", has=user.page.get_by_role("rowheader", name=response))


def test_the_model_leads_and_an_outlier_among_its_residuals_is_found_in_the_table_and_excluded(user):
    data = analytic.bench(rows=60)
    data["fuel [g/kWh]"][17] *= 1.6
    result = open_after_run(user, QUICK_MODEL_STUDY, data)
    expect(score_of(user, "fuel")).to_contain_text("One formula for the whole range")
    expect(score_of(user, "fuel")).to_contain_text(f"{result.validation['fuel'].scores.rmse:.3g} g/kWh")
    user.sees("How the responses depend on each input")
    assert user.page.get_by_text("[data]").count() == 0
    user.check_accessibility()

    Chart(user.page, "Measured − predicted against Row").drag((0.01, 0.25), (0.99, 0.01))
    user.sees("1 row selected: 19")
    user.view("Data")
    expect(user.page.get_by_role("row", selected=True).get_by_role("rowheader")).to_have_text(["19"])
    user.press("Clear the selection")

    user.view("Models")
    user.page.get_by_role("checkbox", name="Row 19 outlier?").press("Space")
    user.enter("Reason to exclude", "typing error")
    expect(user.page.locator(".card-head", has_text="Residuals")).to_contain_text("Out of date")
    user.sees("1 of these points cannot be selected")
    assert user.saved()["data"]["exclude"] == [{"rows": [19], "reason": "typing error"}]

    user.choose("Kind", "Gaussian process")
    user.run()
    expect(score_of(user, "fuel")).to_contain_text("A smooth surface")
    user.sees_no("Out of date")
    assert 19 not in kf.load(user.study.parent / "study-run/model.kfm").rows


def test_the_residual_of_a_feature_selects_its_whole_sweep(user):
    open_after_run(user, SWEEP_STUDY, spark_sweeps())
    chart = Chart(user.page, "Measured − predicted against Row")
    chart.drag((chart.share_across(0), 0.01), (chart.share_across(0.08), 0.99))
    user.sees("9 rows selected: 2 to 10")


def test_a_row_of_a_test_file_is_not_taken_for_the_row_of_that_number_in_the_data(user):
    study = study_of(
        user.served, f'{QUICK_MODEL_STUDY}[validation]\nfile = "test.csv"', analytic.bench(rows=40)
    )
    kf.formats.write_table(study.with_name("test.csv"), kf.Dataset(analytic.bench(seed=1, rows=10)))
    kf.run(study)
    user.open(study, "models")
    user.sees("10 of these points cannot be selected")


def test_a_dynamic_model_shows_its_free_run_in_which_a_stretch_of_the_log_is_selected(user):
    study = 'logs.file = "bench.csv"\nmodel = { inputs = ["speed", "load"], outputs = ["nox"], kind = "lag" }'
    open_after_run(user, study, bench_log())
    expect(score_of(user, "nox")).to_contain_text("Delay and lag")
    expect(score_of(user, "nox")).to_contain_text(" ppm")
    user.sees("Delays and lags")
    expect(user.field("Kind")).not_to_contain_text("Polynomial")
    user.check_accessibility()

    user.field("From, in seconds").wait_for()
    chart = Chart(user.page, "Error of nox over time")
    chart.drag((chart.share_across(-0.01), 0.5), (0.9999, 0.5))
    user.sees("450 s to 598 s of bench.csv selected, with 297 rows")


def test_a_residual_of_simulated_rows_is_found_in_the_table_which_says_when_it_is_stale(user):
    open_after_run(user, SIMULATED_STUDY, spark_sweeps())
    largest = user.page.locator(".largest-errors label").first
    row = largest.inner_text().split()[1]
    largest.get_by_role("checkbox").check()
    user.sees(f"1 row selected: {row}")
    user.view("Data")
    expect(user.page.get_by_role("row", selected=True).get_by_role("rowheader")).to_have_text([row])

    user.sees_no("the study has changed since")
    user.study.write_text(SIMULATED_STUDY.replace("runs = 30", "runs = 40"))
    user.page.reload()
    user.sees("The last run made these rows, and the study has changed since.")
