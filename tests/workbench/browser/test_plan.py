"""Planning a test, and running one on a bench."""

import time

import pytest

import kennfeld as kf

PLAN = """
[design]
runs = 25

[design.factors]
speed = { range = [1000, 5000], unit = "rpm" }  # of the engine
load = [10, 100]
"""
LIVE = """
[design]
runs = 6
factors = { speed = [1000, 5000], spark = [0, 50] }

[bench]
function = "adapter.py:apply"
start = { speed = 3000, spark = 10 }
protect = ["knock <= 1.2"]
max_step = { speed = 2000, spark = 20 }
"""
REHEARSAL = """
[design]
runs = 4
factors = { speed = [2000, 3000], manifold_pressure = [50, 95] }

[bench]
engine = "si"
start = { speed = 2500, manifold_pressure = 55 }
protect = ["torque <= 200"]
"""
# After three requests it waits for the file `go`. Reaching the safe settings waits for the file `safe`.
ADAPTER = """
import pathlib, time
HERE = pathlib.Path(__file__).parent

def wait_for(name):
    while not (HERE / name).exists():
        time.sleep(0.05)

def apply(settings, purpose):
    with (HERE / "requests.txt").open("a") as log:
        log.write(f"{purpose} {settings['speed']:g} {settings['spark']:g}\\n")
    if purpose == "safe":
        wait_for("safe")
    elif len((HERE / "requests.txt").read_text().splitlines()) > 3:
        wait_for("go")
    return {"knock": settings["spark"] / 100, "origin": "measured"}
"""


def test_a_plan_is_made_by_keyboard_and_gives_a_run_sheet(user, tmp_path):
    user.open_new(PLAN, "plan")
    user.enter("Add to Factors", "spark")
    user.field("Range of spark").and_(user.page.locator(":focus")).wait_for()
    user.page.keyboard.type("0 40")
    user.enter("Add to Factors", "cam")
    user.enter("Levels of cam", "0 20 50")
    user.enter("Add to Constraints", "spark <= speed / 100")
    user.run()
    (tmp_path / "plan.csv").write_bytes(user.download("Download plan.csv"))
    plan = kf.read(tmp_path / "plan.csv")
    assert len(plan) == 25
    assert (plan["spark"] <= (plan["speed"] / 100).clip(max=40)).all()
    assert set(plan["cam"]) == {0, 20, 50}
    user.check_accessibility()


def test_refused_text_stays_and_the_run_waits_for_it(user):
    study = user.open_new(PLAN, "plan")
    user.enter("Range of load", "20-80", key="Tab")
    user.sees("Part the numbers with spaces")
    assert user.focused() == "Levels of load"
    user.enter("Runs", "30")
    user.view("Setup")
    user.page.reload()
    user.press("Run")
    user.sees("The run waits for “Range of load”")
    assert user.field("Range of load").input_value() == "20-80"

    user.enter("Range of load", "20 80")
    user.sees_no("Not saved")
    user.sees_no("The run waits")
    user.enter("Add to Constraints", "load <= 40,5 + speed / 100")
    user.enter("Runs", "35")
    user.press("Run")
    user.sees("The run waits")
    assert user.page.locator("input[aria-invalid=true]").input_value() == "load <= 40,5 + speed / 100"
    assert user.saved()["design"]["factors"]["load"] == {"range": [20, 80]}
    assert not (study.parent / "study-run").exists()


def test_no_factor_is_overwritten_and_a_renamed_one_keeps_its_place_and_comment(user):
    study = user.open_new(PLAN, "plan")
    for field in ("Add to Factors", "Name of speed"):
        user.enter(field, "load")
        user.sees("There is already one named “load”")
        user.page.keyboard.press("Escape")
        user.sees_no("There is already one")
    assert study.read_text() == PLAN

    user.field("Name of speed").fill("n")
    user.type_on("800 3000\n")
    factors = user.saved()["design"]["factors"]
    assert list(factors.items()) == [("n", {"range": [800, 3000], "unit": "rpm"}), ("load", [10, 100])]
    assert "# of the engine" in study.read_text()


def test_a_slow_click_is_not_lost_when_leaving_a_field_adds_a_row(user):
    user.open_new(PLAN, "plan")
    user.field("Add to Constraints").fill("load <= 90")
    user.page.get_by_text("More settings").click(delay=300)
    user.field("Shuffle").wait_for()
    assert user.saved()["design"]["constraints"] == ["load <= 90"]


def test_rehearsing_again_tries_the_changed_limits(user):
    runs = user.open_new(REHEARSAL, "plan").parent / "study-run/bench-runs.csv"
    user.press("Rehearse the test")
    user.wait_for_results()
    assert kf.read(runs)["torque"].max() > 60
    user.enter("Protective limits 1", "torque <= 55")
    user.press("Rehearse again")
    user.wait_for_results()
    assert kf.read(runs)["torque"].max() <= 55


@pytest.fixture
def bench(user):
    """The folder of an open study whose adapter logs its requests."""
    folder = user.open_new(LIVE, "plan").parent
    (folder / "adapter.py").write_text(ADAPTER)
    yield folder
    for name in ("go", "safe"):
        (folder / name).touch()


def confirm(user):
    user.page.get_by_label("The bench is ready").check()
    user.press("Drive the bench")


def test_a_live_test_needs_a_confirmation_and_a_cancel_waits_for_the_safe_settings(user, bench):
    user.press("Run")
    user.sees("This will move the engine")
    user.page.get_by_role("dialog").get_by_role("row", name="speed 3000 1000 to 5000").wait_for()
    user.page.keyboard.press("Enter")
    user.check_accessibility()
    user.study.write_text(LIVE.replace("1.2", "1.3"))
    confirm(user)
    user.sees("was changed on disk")
    assert not (bench / "requests.txt").exists()

    user.press("Start the test…")
    user.sees("knock <= 1.3")
    confirm(user)
    user.page.get_by_role("region", name="Latest readings").wait_for()
    user.enter("Protective limits 1", "knock <= 1.1")
    user.sees("goes on with the settings and limits that it started with")
    user.press("Stop the test")
    user.sees("Returning to the safe settings")
    (bench / "go").touch()
    while "safe" not in (bench / "requests.txt").read_text():
        time.sleep(0.05)
    time.sleep(1.5)  # any other run would have been killed by now
    (bench / "safe").touch()
    user.sees("The bench has confirmed the safe settings")
    assert (bench / "requests.txt").read_text().splitlines()[-1] == "safe 3000 10"

    user.press("Resume the test…")
    confirm(user)
    user.wait_for_results()
    requests = (bench / "requests.txt").read_text()
    user.run()
    assert (bench / "requests.txt").read_text() == requests

    journal = (bench / "study-run/bench-journal.jsonl").read_bytes()
    user.press("Begin a new test…")
    user.press("Set the readings aside")
    user.sees("The test has not begun")
    assert (bench / "study-run/bench-journal-2.jsonl").read_bytes() == journal
