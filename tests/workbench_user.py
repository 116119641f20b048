"""What someone does at the workbench, in the words of its page."""

import tempfile
import time
import tomllib
from pathlib import Path
from urllib.parse import urlencode

import analytic
import pytest

import kennfeld as kf
from kennfeld.formats import write_table

AXE = Path(__file__).parents[1] / "src/kennfeld/workbench/web/node_modules/axe-core/axe.min.js"
TIMEOUT_MS = 90_000
# They run in a moment.
QUICK_MODEL_STUDY = analytic.MODEL_STUDY.replace('"gp"', '"polynomial"')
QUICK_MAP_STUDY = analytic.MAP_STUDY.replace('"gp"', '"polynomial"')


def write_study(served, text=QUICK_MAP_STUDY, rows=40):
    """A study in a new folder of the server's, with `bench.csv` from the analytic engine beside it."""
    folder = Path(tempfile.mkdtemp(prefix="study-", dir=served.folder))
    write_table(folder / "bench.csv", kf.Dataset(analytic.bench(rows=rows)))
    (folder / "study.toml").write_text(text, "utf-8")
    return folder / "study.toml"


class User:
    """One tab. `study` is the path of the study that was opened last."""

    def __init__(self, page, served):
        self.page = page
        self.served = served
        self.study = None

    def start(self):
        self.page.goto(f"{self.served.origin}/?token={self.served.token}#/")
        self.page.wait_for_selector("main[data-view=start]")

    def open(self, study, view="setup", **params):
        self.study = study
        query = urlencode({"study": study.relative_to(self.served.folder).as_posix(), **params})
        # If only the fragment changed, the earlier study would stay on show for a moment.
        self.page.goto("about:blank")
        self.page.goto(f"{self.served.origin}/?token={self.served.token}#/{view}?{query}")
        self.page.wait_for_selector(f"main[data-view={view}]")

    def open_new(self, text=QUICK_MAP_STUDY, view="setup", rows=40):
        self.open(write_study(self.served, text, rows), view)
        return self.study

    def view(self, title):
        self.page.get_by_role("navigation", name="Views").get_by_role("link", name=title, exact=True).click()
        self.page.wait_for_selector(f"main[data-view={title.lower()}]")

    def sees(self, text):
        self.page.get_by_text(text).filter(visible=True).first.wait_for()

    def sees_no(self, text):
        self.page.get_by_text(text).filter(visible=True).first.wait_for(state="detached")

    def press(self, name):
        self.button(name).click()

    def button(self, name):
        """The button of this name, once it takes a click or a key."""
        is_ready = self.page.locator(":not([aria-busy=true], [aria-disabled=true])")
        return self.page.get_by_role("button", name=name, exact=True).and_(is_ready)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def focused(self):
        """The label of the field that has the focus."""
        return self.page.evaluate("document.activeElement.labels[0].textContent")

    def enter(self, label, text, key="Enter"):
        self.field(label).click()
        self.page.keyboard.press("Control+A")
        self.page.keyboard.press("Delete")
        self.page.keyboard.type(text)
        self.page.keyboard.press(key)
        self.wait_until_saved()

    def type_on(self, *texts):
        """Type each text after a Tab, as fast as can be."""
        for text in texts:
            self.page.keyboard.press("Tab")
            self.page.keyboard.type(text)

    def choose(self, label, option):
        self.field(label).select_option(label=option)
        self.wait_until_saved()

    def wait_until_saved(self):
        self.page.wait_for_selector("main[aria-busy=false]")

    def saved(self):
        """The content of the study file, once all changes have reached it."""
        self.wait_until_saved()
        return tomllib.loads(self.study.read_text("utf-8"))

    def run(self):
        with self.page.expect_response(lambda response: "/api/run?" in response.url):
            self.press("Run")
        self.wait_until_idle()  # until then, the results of an earlier run may pass for its own
        self.wait_for_results()

    def wait_until_idle(self):
        """Wait for the end of the server's run, whichever tab or test started it."""
        address = f"{self.served.origin}/api/run?token={self.served.token}"
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while self.page.request.get(address).json()["state"] in ("running", "cancelling"):
            assert time.monotonic() < deadline, "the run does not end"
            self.page.wait_for_timeout(50)

    def hold(self, address, action):
        """Do something, and return the route of its request to this address, which waits to be continued."""
        held = []
        self.page.route(address, lambda route: held.append(route), times=1)
        with self.page.expect_request(address):
            action()
        while not held:
            self.page.wait_for_timeout(20)
        return held[0]

    def wait_for_results(self):
        failure = self.page.locator(".messages .banner.bad")
        self.page.locator(".standing.current").or_(failure).first.wait_for()
        assert not failure.count(), failure.all_inner_texts()

    def download(self, button):
        with self.page.expect_download() as waiting:
            self.press(button)
        return waiting.value.path().read_bytes()

    def check_accessibility(self):
        """axe finds no serious or critical violation, in the light colours or in the dark."""
        if not AXE.exists():
            pytest.skip("axe-core is not installed; run `npm ci` in src/kennfeld/workbench/web")
        self.page.evaluate(AXE.read_text("utf-8"))
        violations = self.page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
        self.page.emulate_media(color_scheme="dark")
        violations += self.page.evaluate("axe.run({ runOnly: ['color-contrast'] })")["violations"]
        self.page.emulate_media(color_scheme="light")
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        assert [(each["id"], node["html"]) for each in serious for node in each["nodes"]] == []
