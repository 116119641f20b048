import json
import re
from importlib import metadata
from pathlib import Path

import pytest

from kennfeld.core.extras import install_remedy

ROOT = Path(__file__).parents[2]


@pytest.fixture
def remedy(tmp_path, monkeypatch):
    """The remedy for an installation with this record of its origin."""

    def installed_from(**origin):
        if origin:
            (tmp_path / "direct_url.json").write_text(json.dumps(origin))
        monkeypatch.setattr(metadata, "distribution", lambda _: metadata.PathDistribution(tmp_path))
        return install_remedy("fmu")

    return installed_from


@pytest.mark.parametrize(("is_editable", "option"), [(False, ""), (True, "-e ")])
def test_a_checkout_is_named_by_its_path(remedy, tmp_path, is_editable, option):
    (checkout := tmp_path / "my tools").mkdir()
    found = remedy(url=checkout.as_uri(), dir_info={"editable": is_editable})
    assert found.endswith(f' -m pip install {option}"{checkout}[fmu]"')


def test_a_repository_is_named_with_its_commit(remedy):
    found = remedy(url="https://git.example/k.git", vcs_info={"vcs": "git", "commit_id": "ab12"})
    assert found.endswith('"kennfeld[fmu] @ git+https://git.example/k.git@ab12"')


def test_an_unknown_or_deleted_origin_sends_the_user_to_the_clone(remedy, tmp_path):
    for found in (remedy(), remedy(url=(tmp_path / "gone").as_uri(), dir_info={})):
        assert "in your clone" in found
        assert found.endswith('pip install ".[fmu]"')


def test_no_message_or_page_asks_an_index_for_kennfeld():
    files = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
    by_name = re.compile(r"""pip install ["']?kennfeld(?!\S* @)""")
    for file in (*files, *ROOT.glob("src/**/*.py")):
        assert not by_name.search(file.read_text("utf-8")), file
