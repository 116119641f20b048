"""Explore and Optimise: dragging inputs, contours, and sending a point of a front."""

import re

import analytic
import pytest
from workbench_user import QUICK_MODEL_STUDY, write_study

import kennfeld as kf

FRONT_STUDY = f"""{QUICK_MODEL_STUDY.replace('"knock"]', '"knock", "margin"]')}
[channels]
margin = "-knock - 5"
[optimize]
minimize = ["fuel", "knock"]
limits = ["margin >= -5.8"]
fixed = {{ speed = 2500, load = 0.6 }}
points = 8
"""
# The share of a canvas's pixels that have the colour of limits.
LIMIT_PIXELS = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let count = 0;
    for (let at = 0; at < data.length; at += 4) count += data[at] === 0xb0 && data[at + 1] === 0x4a;
    return count / canvas.width;
}"""


@pytest.fixture(scope="module")
def study(served):
    """Run from Python, as the command line would: the page has never seen it."""
    path = write_study(served, FRONT_STUDY)
    kf.run(path)
    return path


def point_shown(user):
    plots = user.page.locator(".explore")
    boxes = {name: plots.get_by_role("textbox", name=name) for name in analytic.INPUTS}
    return {name: float(box.input_value()) for name, box in boxes.items()}


def assert_shows_the_prediction(user, study):
    expected = kf.load(study.parent / "study-run/model.kfm").predict(point_shown(user))
    shown = [float(text) for text in user.page.locator(".explore-response strong").all_inner_texts()]
    assert shown == pytest.approx(expected.matrix(["fuel", "knock", "margin"])[0], rel=1e-3)


def test_a_drag_moves_every_response_as_the_model_says_and_survives_a_reload(user, study):
    user.open(study, "explore")
    user.page.wait_for_url("**at=*")
    box = user.page.get_by_role("img", name="fuel along spark").bounding_box()
    before = user.page.url
    user.page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 20)
    user.page.mouse.down()
    user.page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 20, steps=5)
    user.page.mouse.up()
    user.page.wait_for_url(lambda url: url != before)  # it changes once the last prediction is on show
    dragged = point_shown(user)
    assert dragged["spark"] == pytest.approx(36, abs=2)
    assert_shows_the_prediction(user, study)
    user.page.reload()
    assert point_shown(user) == dragged


def test_inputs_move_by_keyboard_and_a_far_value_is_marked(user, study):
    user.open(study, "explore")
    before = point_shown(user)
    user.field("speed slider").press("ArrowRight")
    assert point_shown(user)["speed"] > before["speed"]
    user.enter("speed [rpm]", "fast")
    user.sees("“fast” is not a number")
    user.enter("speed [rpm]", "9000")
    user.sees("Outside the measured region")
    user.sees_no("is not a number")
    user.check_accessibility()


def test_a_negative_limit_has_its_line(user, study):
    user.open(study, "explore")
    plot = user.page.get_by_role("img", name="margin along spark").element_handle()
    user.page.wait_for_function(f"canvas => ({LIMIT_PIXELS})(canvas) > 0.5", arg=plot)
    assert user.page.get_by_role("img", name="fuel along spark").evaluate(LIMIT_PIXELS) == 0


def test_the_unmeasured_region_is_veiled_above_the_contours(user, study):
    user.open(study, "explore", at='{"cam": 60}')
    user.page.locator(".explore-contours .holder").scroll_into_view_if_needed()
    layers = user.page.locator(".explore-contours .figure").first.locator(".contourlayer > .contour")
    # Later elements of an SVG are painted over earlier ones.
    veil = layers.nth(1).locator(".contourfill path").last
    veil.wait_for(state="attached")
    assert "255, 255, 255" in veil.evaluate("path => path.style.fill")
    assert veil.evaluate("path => path.getBBox().width") > 300


def test_a_point_of_the_front_goes_to_explore_and_stays_there(user, study):
    user.open(study, "optimise")
    point = user.page.locator(".scatterlayer .point").first
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    user.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    user.page.wait_for_selector(".hovertext", state="attached")
    user.page.mouse.down()
    user.page.mouse.up()
    user.press("Send to Explore")
    user.page.wait_for_selector(".explore")
    user.page.reload()
    sent = point_shown(user)
    front = kf.read(study.parent / "study-run/optimum.csv").matrix(analytic.INPUTS)
    assert any(list(sent.values()) == pytest.approx(row, rel=1e-5) for row in front)


def test_the_chosen_point_can_be_sent_without_a_mouse(user, study):
    user.open(study, "optimise")
    user.button("Show the chosen point").press("Enter")
    user.sees("speed [rpm]")
    user.check_accessibility()
    user.button("Send to Explore").press("Enter")
    assert point_shown(user)["speed"] == 2500


def test_any_point_of_the_front_can_be_sent_without_a_mouse(user, study):
    front = kf.read(study.parent / "study-run/optimum.csv")
    user.open(study, "optimise")
    choice = user.field("Point of the front")
    choice.press("ArrowDown")
    choice.press("ArrowDown")
    labels = choice.locator("option").all_inner_texts()
    assert len(labels) == len(front)
    fuel, knock = re.fullmatch(r"fuel \[g/kWh\] (\S+), knock.* (\S+)", labels[2]).groups()
    assert [float(fuel), float(knock)] == pytest.approx(front.matrix(["fuel", "knock"])[2], rel=1e-4)
    user.check_accessibility()
    user.page.keyboard.press("Tab")
    user.page.keyboard.press("Enter")
    user.button("Send to Explore").press("Enter")
    assert list(point_shown(user).values()) == pytest.approx(front.matrix(analytic.INPUTS)[2], rel=1e-5)


def test_values_stay_with_their_inputs_when_the_order_changes(user, served):
    study = write_study(served, QUICK_MODEL_STUDY)
    kf.run(study)
    user.open(study, "explore", at='{"speed": 2500, "load": 0.6, "spark": 11, "cam": 33}')
    before = point_shown(user)
    study.write_text(QUICK_MODEL_STUDY.replace('"spark", "cam"', '"cam", "spark"'))
    kf.run(study)
    user.page.reload()
    assert point_shown(user) == before == {"speed": 2500, "load": 0.6, "spark": 11, "cam": 33}
    assert user.page.locator(".explore-input label").all_inner_texts()[2:] == ["cam [deg]", "spark [deg]"]


def test_the_optimum_of_each_operating_point_can_be_sent(user, served):
    problem = 'optimize = { minimize = "fuel", fixed.load = 0.6, at = [{ speed = 2000 }, { speed = 3000 }] }'
    study = write_study(served, f"{problem}\n{QUICK_MODEL_STUDY}")
    kf.run(study)
    user.open(study, "optimise")
    user.choose("Operating point", "2")
    user.press("Show the chosen point")
    user.press("Send to Explore")
    assert point_shown(user)["speed"] == 3000


def test_the_verdict_gives_an_objective_with_its_unit(user, study):
    user.open(study, "results")
    tile = user.page.get_by_text("fuel at the chosen point").locator("..")
    assert " g/kWh" in tile.inner_text()
