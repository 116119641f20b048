"""The `[model]` stage's own work."""

import json

import numpy as np
import pytest

import kennfeld as kf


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


COMPARING = """seed = 3
[data]
file = "bench.csv"
[model]
kind = "polynomial"
degree = 2
inputs = ["speed", "load", "spark", "cam"]
outputs = ["fuel"]
"""


def test_compared_kinds_have_the_same_folds_and_leave_the_model_alone(study):
    alone = kf.run(study(COMPARING))
    others = '{ kind = "polynomial", degree = 1 }, { kind = "polynomial", degree = 2, seed = 9 }'
    result = kf.run(study(f'{COMPARING}compare = [{others}, {{ kind = "polynomial", degree = 2 }}]'))
    errors = result.model_comparison.rmse("fuel")
    assert list(errors) == ["polynomial", "polynomial #2", "polynomial #3"]
    assert errors["polynomial"] == alone.validation["fuel"].scores.rmse
    assert errors["polynomial #3"] == pytest.approx(errors["polynomial"])  # another seed, but the same folds
    assert result.model_comparison.best("fuel") != "polynomial #2"
    assert (result.folder / "model.kfm").read_bytes() == (result.folder / "previous/model.kfm").read_bytes()
    written = result.summary["model_comparison"]["polynomial #2"]["responses"]["fuel"]["held_out"]
    assert written["rmse"] == errors["polynomial #2"]
    assert "Kinds of model compared" in (result.folder / "report.html").read_text("utf-8")

    recipes = [kf.models.Polynomial(degree=2, seed=3), kf.models.Polynomial(degree=1)]
    in_python = kf.models.compare(recipes, result.data, inputs=result.model.inputs, outputs=["fuel"])
    assert in_python.rmse("fuel")["polynomial #2"] == pytest.approx(errors["polynomial #2"])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('["polynom"]', 'compare: there is no kind "polynom"; did you mean "polynomial"'),
        ('[{ kind = "polynomial", degree = "two" }]', 'compare: degree = "two"'),
        ('[{ kind = "gp", degree = 2 }]', 'compare: unknown key "degree"'),
        ('"gp"', "should be a list"),
    ],
)
def test_a_wrong_kind_to_compare_is_named(study, entry, message):
    with pytest.raises(kf.InputError, match=message):
        kf.run(study(f"{COMPARING}compare = {entry}"))
