"""The `[data]` section, and study files as editors save them."""

import json

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.study.predictions import predict_file
from kennfeld.study.schema import load_study


@pytest.fixture
def run(tmp_path):
    def run_study(study, **files):
        for name, content in files.items():
            (tmp_path / f"{name}.csv").write_text(content, "utf-8")
        (tmp_path / "study.toml").write_text(study, "utf-8")
        return kf.run(tmp_path / "study.toml", tmp_path / "run")

    return run_study


def steps(result):
    found = json.loads((result.folder / "results.json").read_text("utf-8"))["data"]["steps"]
    return {step["action"]: step["rows"] for step in found}


def test_filters_and_exclusions_are_counted(run):
    result = run(
        """[data]
        file = "a.csv"
        exclude = [{ rows = [2], reason = "<b>misfire" }]
        keep = ["load > 0", "state != 'Cold'", "mode == 2"]
        [channels]
        load = "Brake torque"
        """,
        a="Brake torque,state,mode\n5,warm,2\n0,warm,2\n,warm,2\n6,cold,2\n7,warm,1\n8,warm,2\n",
    )
    assert result.data["load"].tolist() == [8]
    assert list(steps(result).values()) == [6, 1, 1, 1, 1, 1]
    report = (result.folder / "report.html").read_text("utf-8")
    assert "No value for load &gt; 0" in report
    assert "Excluded: &lt;b&gt;misfire" in report


def test_a_log_with_a_slow_analyser_becomes_steady_points(run):
    speeds = [1000] * 20 + [2000] * 20 + [3000] * 3
    lines = [f"08:00:{t:02},{speed},{speeds[max(t - 3, 0)] / 10}\n" for t, speed in enumerate(speeds)]
    result = run(
        """[data]
        file = "a.csv"
        delay = { NOx = 3 }
        steady = { band = { n = 10 }, duration = 15 }
        [channels]
        n = "speed"
        scatter = "NOx_std / NOx"
        """,
        a="Time,speed,NOx\n" + "".join(lines),
    )
    assert result.data.matrix(["n", "NOx", "scatter"]).tolist() == [[1000, 100, 0], [2000, 200, 0]]
    counts = {"Files": 43, "NOx moved 3 s earlier": 3, "Not settled": 3, "Settled": 40, "Steady points": 2}
    assert steps(result) == counts


def test_files_in_different_units_are_converted(run):
    study = '[data]\nfile = "day*.csv"\nexclude = [{ file = "day2.csv", rows = [2] }]\nkeep = "p < 2.5 bar"'
    result = run(study, day1="p [bar],n\n1,5\n3,6\n", day2="P [kPa];m\n100;1\n200;2\n")
    np.testing.assert_array_equal(result.data.matrix(["p", "n"]), [[1, 5], [2, np.nan]])
    assert (result.data.rows.tolist(), result.data["file"].tolist()) == (
        [1002, 2003],
        ["day1.csv", "day2.csv"],
    )
    assert '"P" of day2.csv is converted from kPa to bar.' in result.summary["data"]["notes"]
    with pytest.raises(kf.InputError, match=r'day3.csv, "p": "Nm" cannot be converted to "bar"'):
        run(study, day3="p [Nm],n\n1,5\n3,6\n")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('file = "x*.csv"', "no file matches"),
        ('file = ["a.csv", "b.csv"]\nexclude = [2]', "could be in any of a.csv, b.csv"),
        ('file = "a.csv"\nkeep = ["n > 9"]', "leave no row"),
        ('file = "a.csv"\nkeep = ["n"]', "must compare a channel"),
        ('file = "a.csv"\ndelay = { n = 1 }', "setting time"),
        ('file = "C:\\Users\\a.csv"', "single quotes"),
        ('file = "data\\new.csv"', "single quotes"),
    ],
)
def test_mistakes(run, settings, message):
    with pytest.raises(kf.InputError, match=message):
        run(f"[data]\n{settings}", a="n,m\n1,2\n3,4\n", b="n,m\n1,2\n3,4\n")


@pytest.mark.parametrize(
    ("encoding", "newline", "frame"),
    [
        ("utf-8-sig", "\r\n", "{}"),
        ("utf-16", "\r\n", "{}"),
        ("cp1252", "\r", "{}"),
        ("utf-8", "\n", "```toml\n{}```"),
    ],
)
def test_study_files_as_they_are_saved(tmp_path, encoding, newline, frame):
    (tmp_path / "Prüfstand [4]").mkdir()
    (tmp_path / "Prüfstand [4]/Öl 1.csv").write_text("n,m\n1,2\n3,4\n")
    content = frame.format("title\u00a0= \"Öl\u00a0#1\"\n[data]\nfile = 'Prüfstand [4]\\Öl *.csv'\n")
    (tmp_path / "study.toml").write_bytes(content.replace("\n", newline).encode(encoding))
    assert load_study(tmp_path / "study.toml").title == "Öl\u00a0#1"
    assert kf.run(tmp_path / "study.toml").data["m"].tolist() == [2, 4]


def test_predict_converts_a_file_to_the_units_of_the_model(run, tmp_path):
    rows = "".join(f"{t},{2 * t}\n" for t in range(0, 120, 10))
    study = '[data]\nfile = "a.csv"\n[model]\nkind = "polynomial"\ninputs = ["T"]\noutputs = ["y"]'
    run(study, a="T [°C],y\n" + rows, b="T (deg F),n\n212,1\n122,2\n")
    predicted = predict_file(tmp_path / "run/model.kfm", tmp_path / "b.csv", tmp_path / "out.csv")[0]
    assert predicted["y"] == pytest.approx([200, 100], abs=1e-3)


def test_a_validation_file_gets_the_filters_of_the_data(run):
    study = """
        data = { file = "a.csv", keep = "y > 0" }
        model = { kind = "polynomial", inputs = ["x"], outputs = ["y"] }
        validation = { file = "b.csv" }
        """
    rows = "".join(f"{x},{2 * x}\n" for x in range(1, 13))
    result = run(study, a="x,y\n" + rows, b="x,y\n1.5,3\n2.5,-1\n3.5,7\n4.5,9\n")
    assert "Rows of b.csv. Not y > 0: 1 left out." in result.summary["data"]["notes"]


def test_a_misspelled_word_in_keep_is_refused_but_one_file_may_lack_a_word(run):
    study = """[data]\nfile = "?.csv"\nkeep = ["mode != '{}'"]"""
    files = {"a": "n,mode\n1,run\n2,run\n", "b": "n,mode\n3,Purge\n4,run\n5,purged\n"}
    with pytest.raises(kf.InputError, match=r'is never "purg"; did you mean "Purge"'):
        run(study.format("purg"), **files)
    assert run(study.format("purge")).data["n"].tolist() == [1, 2, 4, 5]
    assert 'No row has "fault"' in run(study.format("fault")).summary["data"]["notes"][0]


def test_channels_gives_a_clock_its_unit(run):
    study = '[data]\nfile = "a.csv"\ndelay = { NOx = 0.1 }\n'
    with pytest.raises(kf.InputError, match="seconds or milliseconds"):
        run(study, a="timestamp,NOx\n0,1\n100,2\n200,3\n")
    result = run(study + '[channels]\ntimestamp = { unit = "ms" }')
    np.testing.assert_array_equal(result.data["NOx"], [2, 3, np.nan])


KELVIN = "T_exh [K],n\n1000,1\n1100,2\n"
CELSIUS = "T_exh [degC],n\n700,3\n850,4\n"
DAYS = '[data]\nfile = "day*.csv"\n'
MODEL = '[model]\nkind = "polynomial"\ndegree = 1\ninputs = ["{}"]\noutputs = ["{}"]\n'


@pytest.mark.parametrize(
    "rest",
    [
        'keep = "T_exh <= 1073"',
        'keep = "T_exh > 0"',
        'keep = "hot <= 1073"\n[channels]\nhot = "T_exh"',
        '[channels]\nroom = { source = "1073 - T_exh", unit = "K" }\nT_exh = { unit = "K" }',
        MODEL.format("n", "T_exh") + '[optimize]\nmaximize = "n"\nlimits = ["T_exh <= 1073"]',
        MODEL.format("T_exh", "n") + '[optimize]\nmaximize = "n"\nvariables.T_exh = { range = [900, 1073] }',
        MODEL.format("n", "T_exh") + '[confirm]\nfile = "day2.csv"\ntolerance = 5',
    ],
)
def test_the_order_of_files_does_not_decide_what_a_number_means(run, rest):
    with pytest.raises(kf.InputError, match=r"in degC in day10.csv and in K in day2.csv.*state their unit"):
        run(DAYS + rest, day2=KELVIN, day10=CELSIUS)


@pytest.mark.parametrize(
    "rest",
    [
        'keep = "T_exh <= 1073 K"',
        'keep = "T_exh <= 1073"\n[channels]\nT_exh = { unit = "K" }',
        'keep = "hot <= 1073"\n[channels]\nhot = { source = "T_exh", unit = "K" }',
    ],
)
def test_a_stated_unit_holds_whatever_file_comes_first(run, rest):
    assert run(DAYS + rest, day2=KELVIN, day10=CELSIUS).data["n"].tolist() == [3, 1]


def test_zero_needs_no_unit_where_the_units_share_their_zero(run):
    result = run(DAYS + 'keep = "p > 0"', day1="p [bar],n\n1,1\n-1,2\n", day2="p [kPa],n\n50,3\n-50,4\n")
    assert result.data["n"].tolist() == [1, 3]


def test_a_new_file_does_not_relabel_one_without_a_unit(run):
    with pytest.raises(
        kf.InputError, match=r'day2.csv: "T_exh" has no unit, and could be in K .* or in degC'
    ):
        run(DAYS + '[channels]\nT_exh = { unit = "K" }', day2=KELVIN.replace(" [K]", ""), day10=CELSIUS)
