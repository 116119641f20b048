"""Every table that a study names is read and prepared with the same keys."""

import pytest
from analytic import MODEL_STUDY, bench

import kennfeld as kf
from kennfeld.formats.writing import write_table

QUICK_STUDY = MODEL_STUDY.replace('"gp"', '"polynomial"')


def cautions(result):
    return " ".join(caution for section in result.sections for caution in section.cautions)


def test_a_boundary_is_filtered_and_the_report_says_so(study, tmp_path):
    (tmp_path / "hull.csv").write_text("a;b\n0;0\n0,5;0\n0;0,5\n0,5;0,5\n1;1\n-9;1\n")
    result = kf.run(
        study("""[design]
        runs = 8
        factors = { a = { range = [0, 1] }, b = { range = [0, 1] } }
        boundary = { file = "hull.csv", missing_values = [-9], keep = "a < 0.9" }
        """)
    )
    assert result.plan.runs.matrix(["a", "b"]).max() <= 0.5 + 1e-9
    assert "Not a < 0.9: 1 left out" in cautions(result)


def test_a_validation_file_takes_keys_of_its_own_and_confirm_excludes_rows(study, tmp_path):
    check = kf.Dataset(bench(seed=1, rows=12))
    write_table(tmp_path / "check.csv", check)
    result = kf.run(
        study(f"""{QUICK_STUDY}
        [validation]
        file = "check.csv"
        keep = "speed < 3000"
        [confirm]
        file = "check.csv"
        exclude = [{{ rows = [2, 3], reason = "cold" }}]
        """)
    )
    assert f"{(check['speed'] >= 3000).sum()} left out" in " ".join(result.summary["data"]["notes"])
    assert result.summary["confirmation"]["rows"] == list(range(4, 14))
    assert "cold" in cautions(result)


def test_a_cycle_is_prepared():
    cycle = kf.calibrate.Cycle(data={"speed": [800, 2000, 3000], "weight": [1, 2, 3]}, keep="speed > 900")
    assert cycle.table()["weight"].tolist() == [2, 3]


def test_a_run_sheet_is_filtered(study, tmp_path):
    (tmp_path / "runs.csv").write_text("x\n1\n2\n3\n")
    (tmp_path / "rig.py").write_text("def run(point):\n    return {'y': 2 * point['x']}\n")
    text = '[simulate]\nfunction = "rig.py:run"\nplan = { file = "runs.csv", exclude = [3] }'
    assert kf.run(study(text)).data["y"].tolist() == [2, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (QUICK_STUDY + '[validation]\nkeep = "speed > 0"', "keep belongs to a file"),
        ('[logs]\nfile = "bench.csv"\nsteady = { band = { speed = 1 } }', "remove the transients"),
    ],
)
def test_a_key_that_could_have_no_effect_is_refused(study, text, message):
    with pytest.raises(kf.InputError, match=message):
        kf.run(study(text))
