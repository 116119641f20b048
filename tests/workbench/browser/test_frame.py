"""The frame around the views: navigation, runs and messages."""


def test_a_study_is_run_and_its_place_survives_a_reload(user):
    user.open_new()
    user.sees("Not run yet")
    user.run()
    user.view("Plan")
    user.page.reload()
    user.page.wait_for_selector("main[data-view=plan]")
    user.sees("Up to date")
    user.check_accessibility()
