"""The manual's examples are valid, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter

import kennfeld as kf
from kennfeld.study.schema import Study

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def examples(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [
        pytest.param(code, id=page.stem)
        for page in PAGES
        for code in pattern.findall(page.read_text("utf-8"))
    ]


@pytest.mark.parametrize("code", examples("toml"))
def test_each_section_shown_is_accepted(code):
    study = Study.model_construct()
    for key, section in tomllib.loads(code).items():
        schema = Study.model_fields[key].annotation
        assert TypeAdapter(schema).validate_python(section) != getattr(study, key) or key == "seed"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / (target or page.name)).read_text("utf-8"), re.MULTILINE
        )
        assert anchor in ["", *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)]


@pytest.mark.parametrize(
    "name",
    [
        "models",
        "calibration",
        "optimising",
        "networks",
        "engines",
        "datasets",
        "tables",
        "next-runs",
        "export",
    ],
)
def test_the_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    speed, load, spark = np.random.default_rng(0).uniform([[1000], [20], [0]], [[5000], [100], [40]], (3, 80))
    columns = {"speed": speed, "load": load, "spark": spark}
    data = kf.Dataset(
        columns | {"torque": 2 * load - 0.04 * (spark - 25) ** 2, "knock": (spark + load / 3) / 55}
    )
    kf.formats.write_table("bench.csv", data)
    model = kf.models.Polynomial().fit(data, inputs=list(columns), outputs=["torque", "knock"])
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{name}.md").read_text("utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"kf": kf, "np": np, "data": data, "model": model})
