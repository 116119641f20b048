import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from pydantic import Field

from kennfeld import Channel, Dataset
from kennfeld.core.settings import Settings
from kennfeld.core.store import JSON, Store, content_key


class Search(Settings):
    depth: int = 1
    folder: Path | None = Field(default=None, repr=False)


@dataclass
class Unregistered:
    values: np.ndarray


def test_a_result_is_computed_once(tmp_path):
    calls = []

    def compute():
        calls.append(1)
        return Channel("torque", "Nm")

    for _ in range(2):
        assert Store(tmp_path / "new").get_or_compute("stage", "a", compute) == Channel("torque", "Nm")
    assert len(calls) == 1


def test_a_damaged_entry_is_computed_again(tmp_path):
    store = Store(tmp_path)
    store.put("stage-a", 1)
    store.path("stage-a").write_bytes(store.path("stage-a").read_bytes()[:40])
    assert store.get_or_compute("stage", "a", lambda: 2) == 2
    assert store.get("stage-a") == 2


def test_only_the_least_recently_used_of_the_same_kind_are_deleted(tmp_path):
    store = Store(tmp_path)
    for age, name in enumerate(["fit-other-a", "fit-a", "fit-b"]):
        store.put(name, 1)
        os.utime(store.path(name), (age, age))
    store.get_or_compute("fit", "a", lambda: 2, keep=2)
    store.get_or_compute("fit", "c", lambda: 2, keep=2)
    assert store.names() == ["fit-a", "fit-c", "fit-other-a"]


def test_json_entries_are_plain_files(tmp_path):
    store = Store(tmp_path, JSON)
    (tmp_path / "run.json").write_text('{"torque": 95}')
    (tmp_path / "cut.json").write_text('{"torq')
    assert store.get("run") == {"torque": 95}
    assert store.get("cut") is None
    assert store.get("absent") is None


def test_different_inputs_have_different_keys():
    long = np.zeros(5000)
    changed = long.copy()
    changed[2500] = 1
    inputs = [
        ("ab", "c"),
        ("a", "bc"),
        (("a",), "bc"),
        1,
        "1",
        b"1",
        None,
        long,
        long.reshape(2, -1),
        Unregistered(long),
        Unregistered(changed),
        Search(),
        Search(depth=2),
        Dataset({"p [bar]": [1]}),
        Dataset({"p [kPa]": [1]}),
        Dataset({"p [kPa]": [1]}, source="other.csv"),
        Dataset({"p [kPa]": [1]}, advanced=["p"]),
    ]
    assert len({content_key(each) for each in inputs}) == len(inputs)


def test_a_hidden_setting_is_no_part_of_a_key():
    assert content_key(Search(folder=Path("here"))) == content_key(Search())


def test_an_object_without_known_content_is_refused_as_a_key():
    with pytest.raises(TypeError, match="function"):
        content_key(lambda: 1)
