"""The forms that are generated from the study's schema."""

from workbench_user import QUICK_MAP_STUDY, QUICK_MODEL_STUDY

EVERY_SHAPE = """
[data]
file = "bench.csv"
keep = "speed > 0"
exclude = [3]

[channels]
n = "speed"

[model]
kind = "polynomial"
degree = 3
inputs = ["speed", "load", "spark"]
outputs = ["fuel"]
degre = 2

[calibrate]
axes = ["speed", "load"]
cycle = "drive.csv"
"""


def section(user, title):
    user.page.get_by_role("navigation", name="Sections").get_by_role("link", name=title).click()
    user.page.locator("[aria-label=Sections] [aria-current]", has_text=title).wait_for()


def unfold(user):
    user.page.get_by_text("More settings").last.click()


def test_an_unfinished_study_is_saved_and_says_in_the_pages_words_what_it_lacks(user):
    user.open_new(QUICK_MODEL_STUDY)
    for name in ("fuel", "knock"):
        user.press(f"Remove {name} from Responses")
    user.sees("“Model” still needs its")
    assert "outputs" not in user.saved()["model"]
    user.press("Run")
    user.sees("The run waits")
    user.press("Add knock to Responses")
    user.sees_no("still needs")
    user.sees_no("The run waits")

    section(user, "Add a section")
    user.page.get_by_role("button", name="Next runs").click()
    user.sees("“Next runs” has nothing to work on; add “Maps”")
    user.press("Remove this section")
    user.sees("Not run yet")
    user.page.keyboard.press("Control+z")
    user.sees("has nothing to work on")


def test_what_a_file_says_in_short_is_kept_when_a_setting_is_added_to_it(user):
    user.open_new(EVERY_SHAPE)
    section(user, "Measurements")
    user.enter("Add to Keep rows where", "load > 0")
    user.enter("Reason", "misfire")
    section(user, "Channels")
    user.enter("Unit of n", "1/min")
    section(user, "Maps")
    user.press("Set up Vehicle")
    user.enter("Mass", "1500")
    user.press("Add spark to Fixed")
    user.enter("Fixed: spark", "20,5")
    user.check_accessibility()
    section(user, "Model")
    user.press("Remove degre")
    user.choose("Kind", "Gaussian process")
    user.sees("Removed with the former kind: degree")

    saved = user.saved()
    assert saved["data"]["keep"] == ["speed > 0", "load > 0"]
    assert saved["data"]["exclude"] == [{"rows": [3], "reason": "misfire"}]
    assert saved["channels"] == {"n": {"source": "speed", "unit": "1/min"}}
    assert saved["model"] == {"kind": "gp", "inputs": ["speed", "load", "spark"], "outputs": ["fuel"]}
    assert saved["calibrate"] == {
        "axes": ["speed", "load"],
        "cycle": {"file": "drive.csv", "vehicle": {"mass_kg": 1500}},
        "fixed": {"spark": 20.5},
    }


def test_typing_on_while_a_list_closes_up_changes_the_right_limit(user):
    limits = '[\n  "knock <= 1",\n  "fuel >= 10",\n  "spark <= 35",  # protects the pistons\n]'
    study = user.open_new(QUICK_MAP_STUDY.replace('["knock <= 1"]', limits))
    section(user, "Maps")
    user.field("Limits 1").fill("")
    user.field("Limits 2").click()
    user.page.keyboard.press("End")
    user.page.keyboard.type("0\n")
    assert user.saved()["calibrate"]["limits"] == ["fuel >= 100", "spark <= 35"]
    assert "# protects the pistons" in study.read_text()

    user.enter("Confidence", "90")
    user.sees("such as 0.9")
    user.enter("Limits 1", "fule >= 10")
    user.page.locator("main").get_by_text('did you mean "fuel"').first.wait_for()


def test_options_that_only_reproduce_a_paper_are_offered_on_request(user):
    user.open_new(QUICK_MODEL_STUDY + '[optimize]\nminimize = "fuel"')
    section(user, "Optimisation")
    unfold(user)
    user.field("Method").wait_for()
    assert "GACMOO" not in user.field("Method").inner_text()
    user.page.get_by_label("Offer what only reproduces a paper").check()
    user.choose("Method", "GACMOO")
    assert user.saved()["optimize"]["method"] == "gacmoo"


def test_a_virtual_engine_as_the_prior_is_set_up_without_json(user):
    user.open_new(QUICK_MODEL_STUDY.replace('"polynomial"', '"gp"'))
    section(user, "Model")
    unfold(user)
    user.choose("Form of Prior", "With settings")
    user.press("Set up Prior")
    user.enter("Virtual engine", "si")
    user.enter("Runs", "50")
    assert user.saved()["model"]["prior"] == {"engine": "si", "runs": 50}


def test_a_change_on_disk_is_not_overwritten_and_the_typed_text_is_kept(user):
    study = user.open_new()
    section(user, "Maps")
    user.field("Confidence").fill("0.8")
    user.wait_until_saved()  # the page is no longer reading the study
    theirs = QUICK_MAP_STUDY.replace("<= 1", "<= 0.7")
    study.write_text(theirs)
    user.page.keyboard.press("Enter")
    user.sees("was changed on disk or in another tab")
    assert study.read_text() == theirs
    user.page.keyboard.press("Enter")
    assert user.saved()["calibrate"]["confidence"] == 0.8
    assert user.saved()["calibrate"]["limits"] == ["knock <= 0.7"]


def test_a_new_unit_is_asked_about_and_enter_does_not_answer(user):
    channels = '[channels]\nspeed = { unit = "rpm" }\n[model]'
    user.open_new(QUICK_MAP_STUDY.replace("[model]", channels))
    section(user, "Channels")
    user.enter("Unit of speed", "1/s")
    user.sees("Convert speed to 1/s?")
    user.page.keyboard.press("Enter")
    user.page.keyboard.press("Escape")
    assert user.saved()["channels"] == {"speed": {"unit": "rpm"}}
