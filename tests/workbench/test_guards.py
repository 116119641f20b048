"""Each guard, through the browser's own requests to a server that the test has started."""

import http.client
import time
from urllib.parse import urlsplit

import analytic
import pytest

import kennfeld as kf
from kennfeld.formats import write_table


@pytest.fixture(scope="module")
def call(browser, served):
    requests = browser.new_context().request

    def fetch(method, route, body=None, headers=None, **query):
        headers = {"X-Token": served.token} | (headers or {})
        return requests.fetch(
            f"{served.origin}/api/{route}", method=method, params=query, headers=headers, data=body
        )

    write_table(served.folder / "bench.csv", kf.Dataset(analytic.bench(rows=40)))
    (served.folder / "link.csv").symlink_to(served.folder.parent / "private.csv")
    (served.folder / "up").symlink_to(served.folder.parent)
    (served.folder.parent / "outside.toml").write_text(analytic.MODEL_STUDY)
    return fetch


def changed(call, served, text, path, value):
    (served.folder / "study.toml").write_text(text)
    version = call("GET", "study", study="study.toml").json()["version"]
    body = {"version": version, "changes": [{"path": path, "value": value}]}
    return call("POST", "study", body, study="study.toml").json()


def outcome_of_run(call, study):
    call("POST", "run", study=study)
    while call("GET", "run").json()["state"] == "running":
        time.sleep(0.05)
    return call("GET", "run").json()["message"]


def test_only_the_token_the_host_and_the_page_itself_get_an_answer(call, served, browser):
    assert call("GET", "folder").ok
    for headers in (
        {"X-Token": ""},
        {"X-Token": "ö"},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
        {"Host": "example.test"},
    ):
        assert call("GET", "folder", headers=headers).status == 403
    assert browser.new_page().goto(served.origin).status == 403


@pytest.mark.parametrize("name", ["../outside.toml", "up/outside.toml", "/outside.toml"])
def test_a_study_outside_the_folder_does_not_open(call, name):
    assert "outside the folder" in call("GET", "study", study=name).json()["message"]


@pytest.mark.parametrize(
    "name", ["../private.csv", "link.csv", "up/private.csv", "up/*.csv", "li*.csv", "~/private.csv"]
)
def test_data_outside_the_folder_are_neither_shown_nor_run(call, served, name):
    assert call("POST", "new/study", {"job": "maps", "files": [name], "options": {}}).status == 400
    answer = changed(call, served, analytic.MODEL_STUDY, ["data", "file"], name)
    assert "outside the folder" in (answer.get("message") or answer["problem"])
    (served.folder / "study.toml").write_text(f'[data]\nfile = "{name}"')
    assert "outside the folder" in call("GET", "study", study="study.toml").json()["problem"]
    assert "outside the folder" in outcome_of_run(call, "study.toml")


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["simulate", "function"], "other.py:run"),
        (["simulate"], {"command": ["true"]}),
        (["simulate"], {"fmu": "model.fmu"}),
        (["simulate", "depends_on"], ["bench.csv"]),
        (["model"], {"inputs": ["a"], "outputs": ["b"], "prior": {"command": ["true"]}}),
        (["model"], {"compare": [{"kind": "gp", "prior": {"function": "engine.py:run"}}]}),
        (["transient"], {"simulate": {"function": "engine.py:run"}}),
        (["bench"], {"function": "engine.py:run"}),
        (["simulate"], None),
    ],
)
def test_the_page_cannot_change_what_is_run(call, served, path, value):
    text = '[design]\nruns = 5\nfactors = { a = [0, 1] }\n[simulate]\nfunction = "engine.py:run"\n'
    assert "cannot change a command" in changed(call, served, text, path, value)["message"]
    assert (served.folder / "study.toml").read_text() == text
    assert changed(call, served, text, ["design", "runs"], 6)["content"]["design"]["runs"] == 6


@pytest.mark.parametrize(("path", "new_name"), [(["simulate"], "bench"), (["spare"], "bench")])
def test_no_program_is_made_by_renaming(call, served, path, new_name):
    text = '[simulate]\nfunction = "engine.py:run"\n[spare]\ncommand = ["true"]\n'
    (served.folder / "study.toml").write_text(text)
    version = call("GET", "study", study="study.toml").json()["version"]
    body = {"version": version, "changes": [{"path": path, "new_name": new_name}]}
    assert "cannot change a command" in call("POST", "study", body, study="study.toml").json()["message"]


@pytest.mark.parametrize("traces", ['["bench.csv", "link.csv"]', '"."', '["up"]'])
def test_pressure_traces_outside_the_folder_are_not_read(call, served, traces):
    cylinder = "{ bore_mm = 80, stroke_mm = 90, rod_mm = 140, compression_ratio = 10 }"
    (served.folder / "study.toml").write_text(f"[pressure]\ntraces = {traces}\ncylinder = {cylinder}")
    assert "outside the folder" in outcome_of_run(call, "study.toml")


def test_neither_a_dbc_file_nor_an_uploads_study_may_lie_outside(call):
    new_study = {"job": "maps", "files": ["bench.csv"], "options": {"dbc": "up/private.csv"}}
    assert "outside the folder" in call("POST", "new/study", new_study).json()["message"]
    upload = call("PUT", "upload", b"a\n1", name="a.csv", study="up/outside.toml")
    assert "outside the folder" in upload.json()["message"]


def test_a_setting_of_the_reader_that_a_pressure_study_would_lose_is_refused(call):
    new_study = {"job": "pressure", "files": ["bench.csv"], "options": {"header_row": "1"}}
    assert "only the sheet" in call("POST", "new/study", new_study).json()["message"]


def test_an_upload_stays_in_the_folder_and_replaces_nothing(call, served):
    before = (served.folder / "bench.csv").read_bytes()
    names = [
        call("PUT", "upload", b"a\n1", name=name).json().get("name")
        for name in ("bench.csv", "../x.csv", "link.csv", "a.toml", "a.fmu")
    ]
    assert names == ["bench-2.csv", "x.csv", "link-2.csv", None, None]
    assert (served.folder / "bench.csv").read_bytes() == before


def test_only_an_upload_that_no_study_uses_can_be_discarded(call, served):
    table = b"speed,torque\n1000,80\n2000,95\n"
    names = [call("PUT", "upload", table, name=name).json()["name"] for name in ("used.csv", "unused.csv")]
    assert call("POST", "new/study", {"job": "maps", "files": ["used.csv"], "options": {}}).ok
    call("POST", "upload/discard", {"files": [*names, "bench.csv"]})
    assert [(served.folder / name).exists() for name in (*names, "bench.csv")] == [True, False, True]


def test_a_bench_is_not_driven_without_a_confirmation(call, served):
    (served.folder / "adapter.py").write_text("raise SystemExit")
    (served.folder / "live.toml").write_text(
        "design = { runs = 5, factors = { a = [0, 1] } }\n"
        'bench = { function = "adapter.py:apply", start = { a = 0 }, protect = ["y <= 1"] }'
    )
    assert call("POST", "live", {"version": "another"}, study="live.toml").status == 409
    assert "has not been run to its end; start it under Plan" in outcome_of_run(call, "live.toml")


def test_an_oversized_upload_is_refused_before_it_is_read(served):
    connection = http.client.HTTPConnection(urlsplit(served.origin).netloc, timeout=30)
    connection.request(
        "PUT", "/api/upload?name=big.csv", headers={"X-Token": served.token, "Content-Length": 2**31}
    )
    assert connection.getresponse().status == 413
