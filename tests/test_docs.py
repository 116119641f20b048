"""The manual's examples run, its reference is complete, and its links lead somewhere."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import tomlkit
from pydantic import TypeAdapter

import kennfeld as kf
from kennfeld.cli import main
from kennfeld.engines.virtual import constants as engine_constants
from kennfeld.study.demo import copy_demo
from kennfeld.study.schema import Study

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("**/*.md"), *ROOT.glob("examples/**/*.md")])
GUIDES = [DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md"))]

# From here on, a guide leaves its demo.
OWN_ENGINE = "## On your own engine"


def page_id(page):
    return page.relative_to(ROOT).as_posix()


def text_of(page):
    return page.read_text("utf-8")


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def toml_examples():
    """All but the excerpts from a guide's demo, which are compared with that demo."""
    examples = []
    for page in PAGES:
        text = text_of(page).partition(OWN_ENGINE)[2] if page in GUIDES else text_of(page)
        examples += [pytest.param(code, id=page_id(page)) for code in blocks(text, "toml")]
    return examples


@pytest.mark.parametrize("code", toml_examples())
def test_each_section_shown_is_accepted(code):
    study = Study.model_construct()
    for key, section in tomllib.loads(code).items():
        schema = Study.model_fields[key].annotation
        assert TypeAdapter(schema).validate_python(section) != getattr(study, key) or key == "seed"


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text_of(page)):
        text = (page.parent / (target or page.name)).read_text("utf-8", "replace")
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)]


@pytest.mark.parametrize("contents", [ROOT / "zensical.toml", DOCS / "index.md"], ids=page_id)
def test_the_contents_list_every_page(contents):
    pages = {page.relative_to(DOCS).as_posix() for page in DOCS.glob("**/*.md")} - {"index.md"}
    assert pages <= set(re.findall(r"[\w/-]+\.md", text_of(contents)))


# The reference


@pytest.fixture(scope="module")
def generated_pages():
    return runpy.run_path(DOCS / "make_reference.py")["pages"]()


def test_the_reference_is_that_of_this_source(generated_pages):
    for page, text in generated_pages.items():
        assert text_of(page) == text, "run docs/make_reference.py"


def test_every_key_option_and_name_is_described(generated_pages):
    rows = [line for text in generated_pages.values() for line in text.splitlines() if line.startswith("| `")]
    undescribed = [row for row in rows if re.search(r"\| (Default:[^|]*)? \|$", row)]
    assert rows
    assert not undescribed, "describe it in the docstring, and run docs/make_reference.py"


def test_the_reference_lists_every_key_of_the_json_schema(generated_pages):
    page = generated_pages[DOCS / "reference/study-file.md"]
    schema = Study.model_json_schema()
    # These describe an engine that is given as a Python object. A study file names an engine file.
    engine_tables = {"Engine", *vars(engine_constants)}
    tables = [schema, *(table for name, table in schema["$defs"].items() if name not in engine_tables)]
    keys = {key for table in tables for key in table.get("properties", ())}
    assert keys <= set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))


# The guides


def is_excerpt(part, whole):
    """Does the whole have every key of the part, with the same value?"""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(key in whole and is_excerpt(value, whole[key]) for key, value in part.items())
    return part == whole


@pytest.mark.parametrize("guide", GUIDES, ids=page_id)
def test_a_guide_shows_the_study_of_its_demo(guide, tmp_path):
    """So a test that runs the demo also runs what the guide prints."""
    text = text_of(guide).partition(OWN_ENGINE)[0]
    demo = re.search(r"^kennfeld demo (\S+)", text, re.MULTILINE)[1]
    studies = [tomllib.loads(text_of(study)) for study, _ in copy_demo(demo, tmp_path)]
    for code in blocks(text, "toml"):
        assert any(is_excerpt(tomllib.loads(code), study) for study in studies), code


def test_the_script_makes_just_the_pictures_that_are_shown():
    shown = {name for page in PAGES for name in re.findall(r"pictures/([\w-]+)\.png", text_of(page))}
    assert shown == set(runpy.run_path(DOCS / "make_pictures.py")["MAKERS"])
    assert all("pictures/" in text_of(guide) for guide in GUIDES)


def follow(guide, start):
    """Run a guide's commands from the folder `start`. A demo whose folder exists is not run again."""
    os.chdir(start)
    for line in "".join(blocks(text_of(DOCS / guide), "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        expected_code = 3 if "# exits with 3" in line else 0
        if program == "cd":
            os.chdir(arguments[0])
        elif program != "kennfeld":
            subprocess.run([program, *arguments], check=True)
        elif arguments[0] != "demo" or not Path("kennfeld-demo", arguments[1]).exists():
            assert main(arguments) == expected_code, line


def own_engine_example(guide):
    """The TOML that a guide shows for the reader's own engine."""
    return blocks(text_of(DOCS / guide).partition(OWN_ENGINE)[2], "toml")[0]


@pytest.fixture
def start(tmp_path, monkeypatch):
    """An empty working folder. The earlier one is restored afterwards."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_tutorial_and_the_guides_on_its_demo_run_as_printed(start, capsys):
    follow("tutorial.md", start)
    spark = kf.read_calibration("study-run/maps.dcm")["KF_SPARK"]
    cells = [(speed, load) for speed in spark.x for load in spark.y]
    speed, load = zip(*cells, strict=True)
    points = {"speed": speed, "manifold_pressure": load, "spark": spark(speed, load)}
    assert 0.9 < kf.engines.load("si").run(points)["knock"].max() < 1.03

    follow("guides/compare-datasets.md", start)
    assert "The audit fails for proposal.dcm\n" in capsys.readouterr().out

    shutil.copy("model.kfm", "engine.kfm")
    Path("signed-off.toml").write_text(own_engine_example("guides/compare-datasets.md"), "utf-8")
    assert main(["evaluate", "signed-off.toml", "series.dcm", "proposal.dcm"]) == 3
    assert "The audit fails for proposal.dcm\n" in capsys.readouterr().out

    if not shutil.which("gcc"):
        pytest.skip("gcc is not installed")
    follow("guides/export.md", start)
    header, calls = blocks(text_of(DOCS / "guides/export.md"), "c")[0].split("\n\n", 1)
    Path("caller.c").write_text(f"{header}\nvoid use(float value);\nvoid call(void) {{\n{calls}}}\n")
    subprocess.run(["gcc", "-Wall", "-Werror", "-Igenerated", "-c", "caller.c"], check=True)


def test_the_log_guide_corrects_the_table_from_a_loggers_file(start):
    [(path, _)] = copy_demo("ve-table", start)
    rows = text_of(start / "log.csv").splitlines()[1:]
    lines = ["Time\tRPM\tMAP\tLambda\tCLT", "s\trpm\tkPa\t\tdegC"]
    lines += [row.replace(",", "\t") + "\t88" for row in rows]
    Path("logs").mkdir()
    Path("logs/drive.msl").write_text("\n".join(lines) + "\n", "utf-8")
    study = tomllib.loads(text_of(path)) | tomllib.loads(own_engine_example("guides/table-from-log.md"))
    path.write_text(tomlkit.dumps(study), "utf-8")

    assert main(["run", "study.toml"]) == 0
    before = kf.read_calibration("ve.dcm")["VE"].values
    after = kf.read_calibration("study-run/tables.dcm")["VE"].values
    # The demo's engine breathes up to 10% differently from its table.
    assert 0.05 < abs(after / before - 1).max() < 0.15


def test_the_pressure_guide_recovers_the_engines_imep_and_ca50(start):
    follow("guides/pressure-analysis.md", start)
    found = kf.read("pressure.csv")
    true = kf.engines.load("diesel").run({name: found[name] for name in ("speed", "fuel", "injection")})
    assert found["imep_net"] == pytest.approx(true["imep"], rel=0.02)  # the cycles' fuel scatters by 1%
    assert found["ca50"] == pytest.approx(true["ca50"], abs=0.5)


def test_the_earlier_engine_lowers_the_error_of_its_variant(tmp_path):
    _, variant = [kf.run(study, out) for study, out in copy_demo("earlier-engine", tmp_path)]
    for response in ("bsfc", "exhaust_temp"):
        errors = variant.model_comparison.rmse(response)
        with_prior, without = errors["gp with the prior"], errors["gp"]
        assert with_prior < without


def run_smaller(demo, study_name, changes):
    """Run a demo's study where `kennfeld demo` would. `changes` has new keys by section; None drops one."""
    studies = {study.stem: (study, out) for study, out in copy_demo(demo, Path("kennfeld-demo", demo))}
    path, out = studies[study_name]
    study = tomllib.loads(text_of(path))
    for section, keys in changes.items():
        if keys is None:
            del study[section]
        else:
            study[section] = study.get(section, {}) | keys
    path.write_text(tomlkit.dumps(study), "utf-8")
    return kf.run(path, out)


def test_the_sensor_guide_runs_on_its_demo_made_smaller(start):
    changes = {
        "drive": {"trips": 4, "duration": 600},
        "thermal": {"model": "physics", "compare": []},
        "cooling": None,
    }
    run_smaller("thermal", "study", changes)
    follow("guides/virtual-sensor.md", start)
    assert {"coolant", "oil_std", "inside"} <= set(kf.read("free-run.csv").names)


def test_the_live_demo_made_smaller_keeps_its_protective_limits(start):
    changes = {
        "design": {"runs": 12},
        "bench": {"runs": 15},
        "model": {"warp": False, "prior": {"engine": "si", "runs": 60}},
        "validation": {"folds": 2},
        "calibrate": None,
    }
    result = run_smaller("live-test", "study", changes)
    assert len(result.data) == 15
    assert not any(limit.exceeded for limit in result.live_test.limits)


def test_the_control_demo_made_smaller_beats_the_open_loop(start):
    changes = {
        "design": {"runs": 80},
        "model": {"epochs": 20, "corrector": "none"},
        "validation": {"folds": 2},
        "export": None,
    }
    trial = run_smaller("combustion", "study-control", changes).control_trial
    assert trial.rms("controller", "ca50") < trial.rms("map", "ca50") / 3


def test_the_transient_demo_made_smaller_predicts_an_unseen_part(start):
    changes = {"transient": {"duration": 400, "parts": 4}, "model": {"kind": "lag"}, "calibrate": None}
    result = run_smaller("transient", "study", changes)
    assert list(result.dynamic_model.outputs) == ["fuel_flow", "nox", "soot"]


# Python

INTRODUCTION, *PYTHON_SECTIONS = text_of(DOCS / "reference/python.md").split("\n## ")


@pytest.mark.parametrize("section", PYTHON_SECTIONS, ids=lambda section: section.partition("\n")[0])
def test_the_python_examples_run(section, start):
    copy_demo("spark-map", start)
    exec("\n".join(blocks(INTRODUCTION + section, "python")), {})


def test_no_other_page_has_python_examples_that_would_go_untested():
    with_examples = [page.name for page in PAGES if blocks(text_of(page), "python")]
    assert with_examples == ["python.md"]
