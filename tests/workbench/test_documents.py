import tomllib

import pytest
from analytic import MODEL_STUDY
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kennfeld import InputError
from kennfeld.workbench.changes import Change
from kennfeld.workbench.documents import Document
from kennfeld.workbench.root import Root

ROWS = st.lists(st.integers(1, 9), unique=True, min_size=1)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(before=ROWS, after=ROWS, as_tables=st.booleans())
def test_a_changed_list_is_as_wanted_and_keeps_the_files_line_ends(tmp_path, before, after, as_tables):
    entries = "".join(f"[[data.exclude]]\nrows = [{row}]  # seen\n" for row in before)
    listed = "exclude = [\n" + "".join(f"  {{ rows = [{row}] }},  # seen\n" for row in before) + "]\n"
    text = MODEL_STUDY.replace("[model]", f"{entries if as_tables else listed}[model]")
    path = tmp_path / "study.toml"
    path.write_bytes(text.replace("\n", "\r\n").encode())
    document = Document(Root(tmp_path), path)
    wanted = [{"rows": [row]} for row in after]
    document.change([Change(path=["data", "exclude"], value=wanted)], document.version)
    saved = path.read_bytes().decode()
    assert tomllib.loads(saved) == tomllib.loads(text) | {"data": {"file": "bench.csv", "exclude": wanted}}
    assert saved.count("\n") == saved.count("\r\n")
    assert "# seen" in saved or not set(before) & set(after)
    document.undo(document.version)
    assert path.read_text() == text


def edited(tmp_path, text, **change):
    path = tmp_path / "study.toml"
    path.write_text(text)
    document = Document(Root(tmp_path), path)
    document.change([Change(**change)], document.version)
    return path.read_text()


@pytest.mark.parametrize(
    "factors",
    [
        "factors = { a = [0, 1], b = [0, 2], c = [0, 3] }  # kept",
        "factors.a = [0, 1]\nfactors.b = [0, 2]  # kept\nfactors.c = [0, 3]",
        "[design.factors]\na = [0, 1]\nb = [0, 2]  # kept\nc = [0, 3]",
        "[design.factors.a]\nrange = [0, 1]\n[design.factors.b]\nrange = [0, 2]  # kept\n"
        "[design.factors.c]\nrange = [0, 3]",
    ],
)
def test_a_renamed_key_keeps_its_place_and_overwrites_no_other(tmp_path, factors):
    text = f"[design]\nruns = 9\n{factors}\n[screen]\n"
    a, b, c = tomllib.loads(text)["design"]["factors"].values()
    saved = edited(tmp_path, text, path=["design", "factors", "b"], new_name="air flow")
    assert list(tomllib.loads(saved)["design"]["factors"].items()) == [("a", a), ("air flow", b), ("c", c)]
    assert "# kept" in saved
    with pytest.raises(InputError, match='already one named "c"'):
        edited(tmp_path, text, path=["design", "factors", "b"], new_name="c")


@pytest.mark.parametrize(
    ("path", "value"), [(["model", "outputs"], []), (["model", "outputs"], None), (["calibrate"], {})]
)
def test_an_unfinished_state_is_saved(tmp_path, path, value):
    assert edited(tmp_path, MODEL_STUDY, path=path, value=value) != MODEL_STUDY


def test_a_value_that_its_key_cannot_take_is_refused_but_another_mistake_is_no_obstacle(tmp_path):
    text = "seed = -1\n[design]\nruns = 5\n"
    with pytest.raises(InputError, match="runs"):
        edited(tmp_path, text, path=["design", "runs"], value="many")
    assert "runs = 6" in edited(tmp_path, text, path=["design", "runs"], value=6)


def test_an_item_of_a_list_is_changed_by_its_position(tmp_path):
    text = '[data]\nfile = "a.csv"\nexclude = [{ rows = [1] }, { rows = [2] }]\n'
    saved = edited(tmp_path, text, path=["data", "exclude", 1, "reason"], value="cold")
    saved = edited(tmp_path, saved, path=["data", "exclude", 0], value=None)
    assert tomllib.loads(saved)["data"]["exclude"] == [{"rows": [2], "reason": "cold"}]


def test_a_text_that_starts_with_a_tilde_need_not_name_a_home_folder(tmp_path):
    saved = edited(tmp_path, MODEL_STUDY, path=["data", "missing_values"], value=["~none~"])
    assert tomllib.loads(saved)["data"]["missing_values"] == ["~none~"]
