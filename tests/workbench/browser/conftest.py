"""The workbench in a browser. One server serves all tests, each in a folder of its own."""

import re

import pytest
from workbench_user import TIMEOUT_MS, User

# Browsers log every answer with an error status, although a refusal is no fault of the page.
REFUSAL = re.compile(r"Failed to load resource: .* status of 4\d\d")


@pytest.fixture
def user(browser, served):
    """Someone at the workbench. The test fails if the page logs an error, or speaks to another host."""
    from playwright.sync_api import expect

    expect.set_options(timeout=TIMEOUT_MS)
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(TIMEOUT_MS)
    faults = []
    requests = []
    context.on("weberror", lambda failure: faults.append(str(failure.error)))
    context.on("console", lambda message: message.type == "error" and faults.append(message.text))
    context.on("request", lambda request: requests.append(request.url))
    someone = User(context.new_page(), served)
    # The end of a run that an earlier test has left would make the page read its study again, at any moment.
    someone.wait_until_idle()
    yield someone
    context.close()
    assert [fault for fault in faults if not REFUSAL.match(fault)] == []
    assert [url for url in requests if not url.startswith((served.origin, "data:", "blob:"))] == []
