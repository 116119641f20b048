import os
import shutil
from pathlib import Path

import analytic
import pytest
from hypothesis import settings

from kennfeld import Dataset
from kennfeld.formats.writing import write_table

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # tests leave nothing in the user's cache

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared is not here")
    return SHARED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so a skip is a test that silently did not run."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture
def study(tmp_path):
    """Writes a study file, with `bench.csv` from the analytic engine beside it."""
    write_table(tmp_path / "bench.csv", Dataset(analytic.bench(rows=100)))

    def write(text):
        (tmp_path / "study.toml").write_text(text, encoding="utf-8")
        return tmp_path / "study.toml"

    return write


@pytest.fixture(scope="module")
def browser():
    """Chromium; or the Firefox whose program the variable KENNFELD_TEST_FIREFOX names."""
    firefox = os.environ.get("KENNFELD_TEST_FIREFOX")
    program = shutil.which(firefox or "chromium")
    if not program:
        pytest.skip(f"{firefox or 'Chromium'} is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if firefox:
            # This channel drives an ordinary Firefox, over WebDriver BiDi.
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=program)
        else:
            arguments = ["--disable-background-networking", "--enable-unsafe-swiftshader"]
            yield playwright.chromium.launch(executable_path=program, args=arguments)
