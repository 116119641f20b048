import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.cli import main
from kennfeld.study.demo import copy_demo
from kennfeld.study.schema import load_study

ROOT = Path(__file__).parents[3]
GEOMETRY = ["--bore", "81", "--stroke", "95.5", "--rod", "144", "--compression-ratio", "16.5"]


@pytest.fixture
def bench(tmp_path):
    """A folder of traces and their operating points, listed in another order. Returns the truth."""
    engine, rng = kf.engines.load("diesel"), np.random.default_rng(0)
    points = {"speed [rpm]": rng.uniform(1500, 4000, 10), "fuel [mg]": rng.uniform(10, 30, 10)}
    traces, numbers = engine.traces(points, step_deg=1), np.arange(10, 0, -1)
    for number, pressure in zip(numbers, traces.pressure_bar, strict=True):
        trace = kf.Dataset({"angle": traces.angle_deg, "p [kPa]": 100 * pressure})
        kf.formats.write_table(tmp_path / "traces" / f"{number:03}.csv", trace)
    kf.formats.write_table(tmp_path / "points.csv", kf.Dataset(points | {"file": numbers}))
    return engine.run(points)


def test_the_command_turns_a_folder_into_a_table_and_can_run_again(bench, tmp_path, capsys):
    folder = tmp_path / "traces"
    line = [
        "combustion",
        str(folder),
        *GEOMETRY,
        "--points",
        str(tmp_path / "points.csv"),
        "--out",
        str(folder),
    ]
    assert main(line) == main([*line, "--peg", "polytropic"]) == main(line) == 0
    table = kf.read(folder / "pressure.csv")
    assert table["imep_net"] == pytest.approx(bench["imep"], rel=2e-3)
    assert table["ca50"] == pytest.approx(bench["ca50"], abs=0.5)
    assert "Apparent heat release" in (folder / "pressure.html").read_text("utf-8")
    (folder / "pressure.csv").write_text("my,own\n1,2\n")
    assert main(line) == 2
    assert (folder / "pressure.csv").read_text() == "my,own\n1,2\n"
    (folder / "004.csv").unlink()
    assert main([*line[:-1], str(tmp_path / "out")]) == 2
    assert 'row 8: "4" names 0 traces' in capsys.readouterr().err


def test_the_command_takes_the_marker_of_a_lost_sample(bench, tmp_path):
    trace = kf.read(tmp_path / "traces/010.csv")
    lost = np.where(trace["angle"] == 90, -9999, trace["p"])
    kf.formats.write_table(tmp_path / "two.csv", trace.with_column(kf.Channel("p2", "kPa"), lost))
    line = ["combustion", str(tmp_path / "two.csv"), *GEOMETRY, "--out", str(tmp_path / "out")]
    assert main(line) == 2
    assert main([*line, "--missing-values=-9999", "--decimal", "."]) == 0
    assert kf.read(tmp_path / "out/pressure.csv")["imep_net"] == pytest.approx(bench["imep"][0], rel=2e-3)


def test_the_command_reports_the_offset_of_a_motored_file(shared, tmp_path, capsys):
    geometry = ["--bore", "86", "--stroke", "75", "--rod", "118", "--compression-ratio", "21.2"]
    motored = shared / "data/pressure/YanmarL100vMotoringv2014.txt"
    assert main(["combustion", str(motored), *geometry, "--out", str(tmp_path)]) == 0
    assert "the TDC offset is -1.8" in capsys.readouterr().out


def test_a_study_models_what_its_traces_give(bench, tmp_path):
    (tmp_path / "study.toml").write_text("""
        data.file = "points.csv"
        model = { kind = "polynomial", degree = 1, inputs = ["speed", "fuel"], outputs = ["imep_net"] }
        [pressure]
        traces = "traces"
        cylinder = { bore_mm = 81, stroke_mm = 95.5, rod_mm = 144, compression_ratio = 16.5 }
    """)
    result = kf.run(tmp_path / "study.toml")
    assert result.model.response("imep_net").measured == pytest.approx(bench["imep"], rel=2e-3)
    assert len(kf.plot(result.pressure.cycles[0]).data) == 7


def test_the_demo_compares_the_families_and_its_map_holds_ca50(tmp_path):
    (study, out), _, map_study = copy_demo("combustion", tmp_path)
    # Fewer folds and steps than the demo's, for time.
    quick = study.read_text().replace("[combustion]", "starts = 1\nepochs = 20\n[combustion]\nfolds = 0")
    study.write_text(quick + "[validation]\nfolds = 2\n")
    result = kf.run(study, out)
    errors = json.loads((out / "results.json").read_text("utf-8"))["combustion"]["rmse"]["in_time_order"]
    assert len(result.data) == 212
    assert errors["corrected, adaptive"]["ca50"] < errors["training mean"]["ca50"] / 3
    assert errors["hybrid"]["ca50"] < errors["training mean"]["ca50"] / 3
    assert errors["formula"]["ca50"] < 0.5
    assert "shares equations with the physics model" in (out / "report.html").read_text("utf-8")
    assert (
        main(["predict", str(out / "model.kfm"), str(out / "simulated.csv"), "--out", str(out / "p.csv")])
        == 0
    )
    assert kf.read(out / "p.csv")["imep"] == pytest.approx(result.data["imep"], abs=0.25)

    (table,) = kf.run(*map_study).calibration.maps
    speed, fuel = np.meshgrid(table.x, table.y)
    cells = {"speed": speed.ravel(), "fuel": fuel.ravel(), "injection": table.values.ravel()}
    assert kf.engines.load("diesel").run(cells)["ca50"] == pytest.approx(8, abs=0.3)


def test_the_hydrogen_example_predicts_measured_cycles(shared):
    example = ROOT / "examples/h2_diesel"
    cycles = runpy.run_path(example / "prepare.py")["cycles"](shared / "data/h2-diesel/Test_502_NoPress.mat")
    section = load_study(example / "study.toml").model
    train, test = cycles.select(cycles["part"] == "train"), cycles.select(cycles["part"] == "test")
    model = section.recipe.fit(train, inputs=section.inputs, outputs=["ca50", "imep"], groups="setting")
    for predicted, most in ((model.predict(test), (0.95, 12.5e3)), (model.adapt(test), (0.77, 10.5e3))):
        errors = [np.sqrt(np.mean((predicted[name] - test[name]) ** 2)) for name in model.outputs]
        assert np.all(np.array(errors) <= most)
