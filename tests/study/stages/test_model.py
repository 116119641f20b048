"""The `[model]` stage's own work."""

import json

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.study.stages.model import limit_lines


def test_a_limit_is_drawn_in_the_unit_of_its_response():
    outputs = [kf.Channel("p", "bar"), kf.Channel("T", "degC"), kf.Channel("knock")]
    limits = ["-20 kPa <= p <= 150 kPa", "T <= 1073.15 K", "knock <= 1", "p <= 3 kg", "p <= 2 * knock"]
    lines = limit_lines(limits, outputs)
    assert lines == {"p": pytest.approx([-0.2, 1.5]), "T": pytest.approx([800]), "knock": [1]}


def test_undetermined_tables_leave_the_model_and_the_report(study, tmp_path):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 60))
    kf.formats.write_table(tmp_path / "bench.csv", kf.Dataset({"a": a, "b": b, "z": a * b}))
    path = study("""[data]
        file = "bench.csv"
        [model]
        kind = "tables"
        inputs = ["a", "b"]
        outputs = ["z"]
        formula = "A(a) * B(b)"
        tables = { A = { x = 3 }, B = { x = 3 } }
        """)
    folder = tmp_path / "run"
    with pytest.raises(kf.InputError, match=r"(?s)Pin B.*The model was kept"):
        kf.run(path, folder)
    assert kf.load(folder / "model.kfm").predict({"a": 1.5, "b": 1.5})["z"] == pytest.approx(2.25, abs=0.02)
    assert "The tables are not determined" in (folder / "report.html").read_text("utf-8")
    assert json.loads((folder / "results.json").read_text("utf-8"))["status"] == "incomplete"
    assert not list(folder.rglob("tables.*"))
