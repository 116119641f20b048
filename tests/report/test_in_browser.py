"""The report as Chromium shows it."""

import openpyxl
from analytic import MAP_STUDY

import kennfeld as kf

MARKUP = "<i>x</i></script>"


def assert_no_upload_button(page):
    titles = page.locator(".modebar-btn").evaluate_all("buttons => buttons.map(b => b.dataset.title)")
    assert any("Download" in title for title in titles)
    assert not [title for title in titles if "share" in title.lower() or "cloud" in title.lower()]


def test_a_notebooks_figure_offers_no_upload(browser, tmp_path):
    kf.plot(kf.Map("KF", [1, 2], [3, 4], [[5, 6], [7, 8]])).write_html(tmp_path / "figure.html")
    page = browser.new_context(offline=True).new_page()
    page.goto((tmp_path / "figure.html").as_uri())
    page.wait_for_selector(".modebar-btn", state="attached")
    assert_no_upload_button(page)


def test_it_draws_offline_and_shows_names_as_text(browser, study, tmp_path):
    bench = tmp_path / "bench.csv"
    bench.write_text(bench.read_text().replace("cam [deg]", f"={MARKUP} [deg]"))
    text = MAP_STUDY.replace('"cam"', f'"={MARKUP}"').replace("cam = ", f'"={MARKUP}" = ')
    folder = kf.run(study(f'title = "={MARKUP}"\n{text}')).folder

    page, faults, requests = browser.new_context(offline=True).new_page(), [], []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto((folder / "report.html").as_uri())
    for top in range(0, page.evaluate("document.body.scrollHeight"), 600):
        page.evaluate(f"scrollTo(0, {top})")
        page.wait_for_timeout(30)
    page.wait_for_selector(".js-plotly-plot .heatmaplayer image")

    assert page.inner_text("h1") == f"={MARKUP}"
    assert "The maps passed their audit" in page.inner_text("body")[:300]
    assert any(MARKUP in text for text in page.locator("svg text").all_text_contents())
    assert page.locator("i").count() == 0
    assert_no_upload_button(page)
    assert not faults
    assert [url for url in requests if not url.startswith(("file:", "data:", "blob:"))] == []

    cells = [
        cell for sheet in openpyxl.load_workbook(folder / "maps.xlsx") for row in sheet.rows for cell in row
    ]
    assert {cell.data_type for cell in cells if MARKUP in str(cell.value)} == {"s"}
