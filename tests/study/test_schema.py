"""A study as a Python object: its JSON schema, and kinds of model from outside the package."""

import json
import re
import subprocess
import sys

from analytic import MODEL_STUDY

import kennfeld as kf

CHANNELS = {"inputs": ["speed", "load", "spark", "cam"], "outputs": ["fuel", "knock"]}

OWN_KIND = """
from typing import Literal
import kennfeld as kf

class Plane(kf.models.Recipe):
    kind: Literal["plane"] = "plane"
    label: str = ""

    def fit_target(self, sample, target, like=None):
        return kf.models.Polynomial(degree=1).fit_target(sample, target)

result = kf.run("study.toml")
print(result.summary["model"]["recipe"]["label"], "'plane'" in str(kf.Study.model_json_schema()))
"""


def test_the_json_schema_has_every_section_and_each_kind_with_its_own_keys():
    schema = kf.Study.model_json_schema()
    assert {"data", "model", "calibrate", "thermal"} < schema["properties"].keys()
    forms = schema["$defs"]["ModelSection"]["oneOf"]
    kinds = {form["properties"]["kind"]["const"]: form for form in forms}
    assert {"auto", "gp", "polynomial", "tables", "combustion"} < kinds.keys()
    assert "degree" in kinds["polynomial"]["properties"]
    assert "degree" not in kinds["auto"]["properties"]
    assert kinds["auto"]["required"] == ["inputs", "outputs"]
    assert set(re.findall(r'"#/\$defs/([^"]+)"', json.dumps(schema))) <= schema["$defs"].keys()


def test_a_study_object_gives_the_model_of_its_file(study, tmp_path, monkeypatch):
    from_file = kf.run(study(MODEL_STUDY.replace('"gp"', '"polynomial"')), tmp_path / "from-file")
    monkeypatch.chdir(tmp_path)
    result = kf.run(kf.Study(data="bench.csv", model=CHANNELS | {"recipe": kf.models.Polynomial()}))
    assert (tmp_path / "study-run/model.kfm").read_bytes() == (from_file.folder / "model.kfm").read_bytes()
    assert [name for name, _ in result.summary["provenance"]["inputs"]] == ["study", "bench.csv"]


def test_a_kind_from_outside_the_package_can_be_named(study, tmp_path):
    study(MODEL_STUDY.replace('"gp"', '"plane"\nlabel = "mine"'))
    done = subprocess.run([sys.executable, "-c", OWN_KIND], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["mine", "True"], done.stderr
