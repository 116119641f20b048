"""`[model] prior`: a saved model, a virtual engine or a simulator."""

import shutil
from pathlib import Path

import analytic
import numpy as np
import pytest

import kennfeld as kf
from kennfeld.core.progress import silent
from kennfeld.formats.writing import write_table
from kennfeld.study.folder import RunFolder
from kennfeld.study.preview import preview
from kennfeld.study.runner import make_job

STORED = Path(__file__).parents[2] / "stored"
FIT = analytic.MODEL_STUDY + "PRIOR\n[validation]\nfolds = 2\n"
FORMULAS = """
import math, pathlib

def run(point):
    pathlib.Path(__file__).with_name("ran.log").write_text("ran")
    x, z = point["x"], point["z"]
    return {"y": 10 + math.sin(3 * x) + z * z}
"""
SIMULATOR = '{ function = "old.py:run", runs = 40, workers = 1 }'


def save_prior(folder, factor):
    data = analytic.bench(seed=7, rows=100)
    data["fuel [g/kWh]"] *= factor
    recipe = kf.models.GaussianProcess(region="hull")
    recipe.fit(data, inputs=analytic.INPUTS, outputs=["fuel"]).save(folder / "old.kfm")


@pytest.fixture
def with_prior(study, tmp_path):
    write_table(tmp_path / "bench.csv", kf.Dataset(analytic.bench(rows=24)))
    return lambda prior, text=FIT: study(text.replace("PRIOR", f"prior = {prior}"))


def test_a_saved_prior_is_used_reported_and_read_again_when_it_changes(with_prior, tmp_path):
    save_prior(tmp_path, factor=1.1)
    path = with_prior('"old.kfm"')
    first = kf.run(path)
    fuel = first.summary["prior"]["responses"]["fuel"]
    assert fuel["mean"] == pytest.approx(-0.1 * analytic.bench(rows=24)["fuel [g/kWh]"].mean(), rel=0.05)
    assert fuel["gain"] == pytest.approx(1 / 1.1, abs=0.05)
    assert first.prior.new_responses == ("knock",)
    assert "old.kfm" in str(first.summary["provenance"])
    assert "Where the new engine differs" in (first.folder / "report.html").read_text("utf-8")

    save_prior(tmp_path, factor=0.8)
    assert kf.run(path).prior["fuel"].gain == pytest.approx(1 / 0.8, abs=0.07)
    (tmp_path / "old.kfm").unlink()
    probes = analytic.bench(seed=3, rows=50)
    errors = kf.load(first.folder / "model.kfm").predict(probes)["fuel"] / probes["fuel [g/kWh]"] - 1
    assert np.sqrt(np.mean(errors**2)) < 0.015


def test_maps_are_calibrated_and_runs_suggested(with_prior, tmp_path):
    save_prior(tmp_path, factor=1.1)
    text = analytic.MAP_STUDY.replace("[calibrate]", "PRIOR\n[validation]\nfolds = 2\n[calibrate]")
    result = kf.run(with_prior('"old.kfm"', text + "[suggest]\ncount = 3\n"))
    assert result.prior["fuel"].weight > 0
    assert len(result.suggested) == 3
    speed, load = np.meshgrid([2000, 3000, 4000], [0.4, 0.8])
    spark, cam = (table(speed, load) for table in result.calibration.maps)
    best = analytic.fuel(speed, load, *analytic.optimum(speed, load))
    assert np.mean(analytic.fuel(speed, load, spark, cam) / best) < 1.01


@pytest.fixture
def with_simulator(study, tmp_path):
    x, z = np.random.default_rng(0).uniform(0, 3, (2, 12))
    write_table(tmp_path / "bench.csv", kf.Dataset({"x": x, "z": z, "y": 11 + np.sin(3 * x) + z * z}))
    (tmp_path / "old.py").write_text(FORMULAS)
    return study(
        '[data]\nfile = "bench.csv"\n[channels]\ntwice = "2 * y"\n[model]\nkind = "gp"\n'
        f'inputs = ["x", "z"]\noutputs = ["twice"]\nprior = {SIMULATOR}\n'
    )


def test_a_simulator_runs_over_the_ranges_of_the_rows(with_simulator):
    result = kf.run(with_simulator)
    assert result.prior["twice"].mean == pytest.approx(2, abs=0.1)
    assert result.summary["prior"]["source"] == "the simulator old.py:run"
    assert result.summary["prior"]["simulated"]
    assert not result.model.simulated


def test_a_design_with_few_levels_is_simulated_at_each(with_simulator, tmp_path):
    levels = "{ levels = [0, 1, 2, 3] }"
    design = f"[design]\nkind = 'full_factorial'\nfactors = {{ x = {levels}, z = {levels} }}\n"
    with_simulator.write_text(with_simulator.read_text() + design)
    assert kf.run(with_simulator).summary["prior"]["rows"] == 16


def test_a_preview_runs_no_simulator(with_simulator, tmp_path):
    assert preview(with_simulator, tmp_path).problem == ""
    assert not (tmp_path / "ran.log").exists()


def test_a_virtual_engine_runs_over_the_design(tmp_path):
    changed = kf.engines.load("si").with_constants({"cylinder.compression_ratio": 12})
    factors = {"speed": [1500, 4500], "manifold_pressure": [50, 90], "spark": [10, 40]}
    study = kf.Study(
        design={"runs": 12, "factors": factors},
        simulate={"engine": changed, "outputs": ["torque"]},
        model={"inputs": list(factors), "outputs": ["torque"], "prior": {"engine": "si", "runs": 60}},
        validation={"folds": 2},
    )
    result = kf.run(study, tmp_path)
    job = make_job(study, None, RunFolder(tmp_path), silent)
    assert len(study.model.recipe_for(job).prior.rows) == 60
    at = {"speed": [2000, 4000], "manifold_pressure": [60, 80], "spark": [30, 20]}
    assert result.model.predict(at)["torque"] == pytest.approx(changed.run(at)["torque"], rel=0.01)


def test_a_simulator_cannot_be_the_prior_of_features_alone(study, tmp_path):
    speed = np.repeat(np.linspace(1500, 4500, 8), 7)
    spark = np.tile(np.linspace(5, 35, 7), 8)
    torque = 100 - 0.04 * (spark - 14 - speed / 500) ** 2 + np.random.default_rng(0).normal(0, 0.1, 56)
    write_table(tmp_path / "bench.csv", kf.Dataset({"speed": speed, "spark": spark, "torque": torque}))
    path = study(
        '[data]\nfile = "bench.csv"\n[sweeps]\nover = "spark"\nfeatures.mbt = "argmax(torque)"\n'
        '[model]\ninputs = ["speed"]\noutputs = ["mbt"]\nprior = "si"\n'
    )
    with pytest.raises(kf.InputError, match=r"no feature of sweeps such as mbt.*study of their own"):
        kf.run(path)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ('"none.kfm"', r"\[model\]: prior: .*none.kfm"),
        ('"bench.csv"', "not a usable model"),
        ('"sii"', "no file and no bundled engine"),
        ('"study-run/model.kfm"', "what this run would replace"),
        ('"tcn.kfm"', "holds a dynamic model"),
        ('{ engin = "si" }', r'prior.*unknown key "engin"'),
        ('{ engine = "si", runs = 2 }', "runs = 2"),
        ("true", "no static model"),
    ],
)
def test_a_wrong_prior_is_named(with_prior, tmp_path, prior, message):
    shutil.copy(STORED / "tcn.kfm", tmp_path)
    with pytest.raises(kf.InputError, match=message):
        kf.run(with_prior(prior))


def test_a_kind_without_priors_says_which_have_them(with_prior):
    with pytest.raises(kf.InputError, match='it belongs to kind = "auto", "gp"'):
        kf.run(with_prior('"old.kfm"', FIT.replace('"gp"', '"polynomial"')))
