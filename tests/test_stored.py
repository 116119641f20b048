"""What each release stored opens whole, and predicts what that release predicted."""

import json
import shutil
import tomllib
import zipfile

import numpy as np
import pandas as pd
import pytest
from stored_models import STORED, every_kind, short_live_test

import kennfeld as kf
from kennfeld.core.stored import _TYPES_BY_TAG

MODELS = sorted(STORED.glob("*/*.kfm"))
# The types of these modules go into the cache, which forgets them, and never into a model's file.
ONLY_CACHED = (
    "calibrate",
    "design",
    "ecu",
    "study",
    "models.validation",
    "combustion.control",
    "combustion.comparison",
)
ONLY_CACHED_TAGS = {
    "combustion.constant",
    "dynamic.search",
    "estimates",
    "training_data",
    "training_estimates",
}


def release_and_name(path):
    return f"{path.parent.name}-{path.stem}"


def assert_same_numbers(table, path):
    expected = pd.read_csv(path).select_dtypes("number").dropna(axis="columns", how="all")
    assert expected.size
    for header, values in expected.items():
        name = header.partition(" [")[0]
        assert table.channel(name).header == header
        np.testing.assert_allclose(table[name], values, rtol=1e-5, atol=1e-9, err_msg=header)


@pytest.mark.parametrize("path", MODELS, ids=release_and_name)
def test_a_stored_model_predicts_as_it_did(path):
    model = kf.load(path)
    predicted = model.predictions(model.read(path.with_suffix(".in.csv"))).table
    assert_same_numbers(predicted, path.with_suffix(".out.csv"))


@pytest.mark.parametrize("path", sorted(STORED.glob("*/journal.jsonl")), ids=lambda path: path.parent.name)
def test_a_stored_journal_gives_its_runs_without_the_bench(path, tmp_path):
    requests = []
    journal = shutil.copy(path, tmp_path / path.name)
    runs = short_live_test(journal, lambda settings, purpose: requests.append(settings)).runs
    assert not requests
    assert_same_numbers(runs, path.with_suffix(".out.csv"))


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*.toml")), ids=release_and_name)
def test_a_stored_study_file_keeps_every_section(path):
    sections = tomllib.loads(path.read_text("utf-8"))
    assert kf.Study.model_validate(sections).model_fields_set == set(sections)


def tags_in(value):
    if isinstance(value, dict):
        yield value.get("tag")
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from tags_in(part)


def test_every_type_that_a_model_can_hold_is_in_a_stored_one():
    found = set()
    for path in MODELS:
        with zipfile.ZipFile(path) as archive:
            found.update(tags_in(json.loads(archive.read("manifest.json"))))
    modules = {tag: entry.python_class.__module__ for tag, entry in _TYPES_BY_TAG.items()}
    cached = tuple(f"kennfeld.{module}" for module in ONLY_CACHED)
    ours = {tag for tag, module in modules.items() if module.startswith("kennfeld.")}
    needed = {tag for tag in ours if not modules[tag].startswith(cached)} - ONLY_CACHED_TAGS
    needed.discard("example.line")  # a docstring's example registers it
    assert needed - found == set(), "add a model to tests/stored_models.py, and run that file"
    assert set(every_kind()) <= {path.stem for path in MODELS}
