"""The frame around the views: navigation, runs and messages."""

import psutil
from workbench_user import QUICK_MODEL_STUDY, User

# Its simulator waits while the file `wait` is there.
WAITING_STUDY = """
[design]
runs = 4
factors = { x = [0, 1] }

[simulate]
function = "engine.py:run"
workers = 1
"""
WAITING_ENGINE = """
import pathlib, time

def run(inputs):
    while pathlib.Path(__file__).with_name("wait").exists():
        time.sleep(0.05)
    return {"y": inputs["x"]}
"""


def worker_of(served):
    children = psutil.Process(served.process.pid).children()
    return next(child for child in children if "worker_process" in " ".join(child.cmdline()))


def test_a_run_survives_a_double_click_shows_in_a_second_tab_and_can_be_cancelled_or_crash(user):
    study = user.open_new(WAITING_STUDY)
    (study.parent / "engine.py").write_text(WAITING_ENGINE)
    user.run()
    before = (study.parent / "study-run/simulated.csv").read_bytes()
    other = User(user.page.context.new_page(), user.served)
    other.open(study)
    user.page.bring_to_front()

    (study.parent / "wait").touch()
    study.write_text(WAITING_STUDY.replace("runs = 4", "runs = 5"))
    user.button("Run").dblclick(delay=100)
    other.page.get_by_role("progressbar", name="Progress of the run").wait_for()
    cancelled = worker_of(user.served)
    other.press("Cancel")
    user.sees("The run was cancelled")
    cancelled.wait(timeout=60)

    user.press("Run")
    user.page.get_by_role("progressbar", name="Progress of the run").wait_for()
    worker_of(user.served).kill()
    user.sees("The run crashed")
    assert (study.parent / "study-run/simulated.csv").read_bytes() == before
    user.enter("Title", "Another try")
    user.sees_no("The run crashed")


def test_the_place_survives_a_reload_and_the_browsers_back_button(user):
    user.open_new(QUICK_MODEL_STUDY)
    user.page.get_by_role("link", name="Measurements").click()
    user.view("Plan")
    user.page.reload()
    user.sees("This study has no test plan")
    user.page.go_back()
    user.field("Add to Keep rows where").wait_for()


def test_a_tab_from_an_earlier_start_says_what_to_do(user):
    user.open_new(QUICK_MODEL_STUDY)
    outdated = {"X-Token": "of an earlier start"}
    user.page.route("**/api/**", lambda route: route.continue_(headers=outdated))
    user.sees("This address is out of date")
    user.page.goto(f"{user.served.origin}/?token=earlier")
    user.page.get_by_role("main").get_by_text("Open the one that “kennfeld serve” printed").wait_for()
