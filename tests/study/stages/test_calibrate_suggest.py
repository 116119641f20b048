"""Studies that start from an ECU dataset, fit tables or ask for more runs."""

import json
from pathlib import Path

import analytic
import numpy as np
import pytest
from dcmReader.dcm_reader import DcmReader

import kennfeld as kf
from kennfeld.cli import main

BASE = """* kept
KONSERVIERUNG_FORMAT 2.0

FESTWERT N_IDLE
   WERT 850.000
END

KENNFELD KF_SPARK 3 2
   LANGNAME "Zündwinkel"
   EINHEIT_X "1/min"
   EINHEIT_W "°KW"
   ST/X 2000 3000 4000
   ST/Y 0.4
   WERT 10 11 12
   ST/Y 0.8
   WERT 7 8 9
END
"""
STUDY = f"""{analytic.MODEL_STUDY}
[calibrate]
base = "base.dcm"
cycle = "modes.csv"
minimize = "cycle_mean(fuel)"
limits = ["cycle_mean(knock) <= 0.7"]
sweep = {{ "cycle_mean(knock)" = [0.6] }}
axes = ["speed", "load"]
fixed = {{ cam = 20 }}
maps.spark = {{ label = "KF_SPARK", resolution = 0.75, locked = [{{ speed = 2000, load = 0.4 }}] }}
"""


@pytest.fixture
def path(study, tmp_path):
    (tmp_path / "base.dcm").write_bytes(BASE.encode())
    (tmp_path / "modes.csv").write_text("speed [rpm];load;weight\n2200;0,5;3\n3600;0,7;1\n")
    return study(STUDY)


def test_the_dataset_comes_back_with_only_its_map_changed(path, tmp_path, capsys):
    result = kf.run(path)
    written, spark = result.folder / "maps.dcm", result.calibration["KF_SPARK"]
    assert (tmp_path / "base.dcm").read_bytes() == BASE.encode()
    assert written.read_text("utf-8").startswith(BASE[: BASE.index("   ST/X")])
    peer = DcmReader()
    peer.read(written)
    assert [
        list(row.values()) for row in peer.get_characteristic_maps()[0].values.values()
    ] == spark.values.tolist()
    assert spark.values[0, 0] == 10
    assert list(kf.read_calibration(result.folder / "changed.dcm").parameters) == ["KF_SPARK"]
    assert main(["diff", str(tmp_path / "base.dcm"), str(written)]) == 0
    assert "changed KF_SPARK: 5 of 6 cells" in capsys.readouterr().out
    page = (result.folder / "report.html").read_text("utf-8")
    for heading in ("Against the base", "Change from the base", "What each limit costs", "The trade-off"):
        assert heading in page

    plan = kf.read(result.folder / "confirmation.csv")
    bench = plan.with_column(kf.Channel("knock"), analytic.knock(plan["speed"], plan["load"], plan["spark"]))
    assert kf.calibrate.confirm(result.model, bench, "10%").passed

    (tmp_path / "modes.csv").write_text("speed,load,weight\n2200,0.75,1\n")
    assert kf.run(path).calibration.objective != result.calibration.objective


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("base.dcm", "WERT 7 8 9", "WERT 7 8", "base.dcm, line"),
        ("base.dcm", "°KW", "%", 'base.dcm, line 8: KF_SPARK: its values are in "%"'),
        ("base.dcm", "KF_SPARK", "KF_SPARK1", 'no label "KF_SPARK"'),
        ("modes.csv", ";3", ";-3", 'modes.csv, row 2: "weight" is negative'),
    ],
)
def test_bad_files_exit_with_their_line_and_cause(path, tmp_path, capsys, file, old, new, message):
    (tmp_path / file).write_text((tmp_path / file).read_text("utf-8").replace(old, new), "utf-8")
    assert main(["run", str(path)]) == 2
    assert message in capsys.readouterr().err


def test_suggest_writes_a_run_sheet_even_if_the_limits_are_missed(study, tmp_path):
    assert main(["suggest", str(study(analytic.MAP_STUDY.replace("<= 1", "<= 0.45"))), "--count", "7"]) == 0
    sheet = kf.read(tmp_path / "study-run/suggested.csv")
    assert (sheet.names, len(sheet)) == (["run", *analytic.INPUTS, "role"], 7)
    assert not (tmp_path / "study-run/maps.dcm").exists()


def test_the_suggest_command_refuses_a_dynamic_model_as_the_section_does(study, capsys):
    text = """
    logs = { file = "bench.csv" }
    model = { inputs = ["speed", "spark"], outputs = ["fuel"] }
    calibrate = { minimize = "fuel", axes = { speed = [1000, 3000] }, maps = { spark = {} } }
    """
    assert main(["suggest", str(study(text))]) == 2
    assert "study.toml: [suggest] needs a steady-state model" in capsys.readouterr().err


@pytest.mark.parametrize("has_run_sheet", [False, True])
def test_with_a_simulator_the_loop_runs_by_itself(study, tmp_path, has_run_sheet):
    (tmp_path / "engine.py").write_text(
        "def run(p):\n    return {'fuel': (p['spark'] - 10 - p['speed'] / 500) ** 2 + p['speed'] / 50}\n"
    )
    plan = "design = { runs = 12, factors = { speed = [1000, 5000], spark = [0, 40] } }"
    if has_run_sheet:
        kf.run(study(plan), tmp_path / "planned")
        plan = 'simulate.plan = "planned/plan.csv"'
    text = """
    simulate.function = "engine.py:run"
    model = { kind = "gp", inputs = ["speed", "spark"], outputs = ["fuel"] }
    calibrate = { minimize = "fuel", axes = { speed = [1000, 3000, 5000] }, maps = { spark = {} } }
    suggest = { count = 4, rounds = 2 }
    """
    result = kf.run(study(plan + text))
    assert result.summary["suggestion"]["added_by_the_loop"] == 8
    assert kf.read(result.folder / "simulated.csv")["run"].tolist() == list(range(1, 21))
    if not has_run_sheet:  # without [design], no run reaches the outer breakpoints
        assert result.calibration["spark"].values == pytest.approx([12, 16, 20], abs=1)


def test_tables_are_fitted_to_a_production_engines_map(shared, tmp_path):
    result = kf.run(Path(__file__).parents[3] / "examples/mazda_map/study.toml", tmp_path)
    tables = kf.read_calibration(tmp_path / "tables.dcm")
    data = kf.read(shared / "data/mazda-map/steady_state.csv")
    errors = tables["KF_SPARK"](data["Speed"], data["Torque"]) - data["Spark Timing"]
    assert np.sqrt(np.nanmean(errors**2)) < np.nanstd(data["Spark Timing"]) / 3
    assert json.loads((tmp_path / "results.json").read_text("utf-8"))["tables"][0]["label"] == "KF_SPARK"
    assert result.validation.responses[0].scores.r2 > 0.7
