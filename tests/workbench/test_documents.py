import tomllib

from analytic import MODEL_STUDY
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kennfeld.workbench.documents import Change, Document
from kennfeld.workbench.root import Root

ROWS = st.lists(st.integers(1, 9), unique=True, min_size=1)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(before=ROWS, after=ROWS, as_tables=st.booleans())
def test_a_changed_list_is_as_wanted_and_keeps_the_files_line_ends(tmp_path, before, after, as_tables):
    entries = "".join(f"[[data.exclude]]\nrows = [{row}]  # seen\n" for row in before)
    listed = "exclude = [\n" + "".join(f"  {{ rows = [{row}] }},  # seen\n" for row in before) + "]\n"
    text = MODEL_STUDY.replace("[model]", f"{entries if as_tables else listed}[model]")
    (path := tmp_path / "study.toml").write_bytes(text.replace("\n", "\r\n").encode())
    document, wanted = Document(Root(tmp_path), path), [{"rows": [row]} for row in after]
    document.change([Change(path=["data", "exclude"], value=wanted)], document.version)
    saved = path.read_bytes().decode()
    assert tomllib.loads(saved) == tomllib.loads(text) | {"data": {"file": "bench.csv", "exclude": wanted}}
    assert saved.count("\n") == saved.count("\r\n")
    assert "# seen" in saved or not set(before) & set(after)
    document.undo(document.version)
    assert path.read_text() == text
