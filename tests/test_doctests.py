"""Every example in a docstring runs, and shows what it gives."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import kennfeld

SOURCE = Path(kennfeld.__file__).parent


def module_name(path):
    parts = path.relative_to(SOURCE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


WITH_EXAMPLES = [module_name(path) for path in sorted(SOURCE.rglob("*.py")) if b">>> " in path.read_bytes()]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_give_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # an example may write files
    results = doctest.testmod(import_module(name), verbose=False, optionflags=doctest.ELLIPSIS)
    assert results.attempted > 0, "no example ran"
    assert results.failed == 0, "see the captured output"
