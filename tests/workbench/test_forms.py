"""The forms follow the study's schema."""

import tomllib
from pathlib import Path

import pytest

import kennfeld as kf
from kennfeld.study.stages.prior import SimulatedPrior
from kennfeld.workbench.forms import hints
from kennfeld.workbench.forms.derivation import forms_of, model_form, study_forms
from kennfeld.workbench.forms.sections import SECTIONS

DEMOS = sorted((Path(kf.__file__).parent / "study" / "demos").glob("*/study*.toml"))


@pytest.fixture(scope="module")
def classes():
    """The keys of each class of settings."""
    definitions = kf.Study.model_json_schema()["$defs"]
    schemas = [
        *definitions.values(),
        *definitions["ModelSection"]["oneOf"],
        SimulatedPrior.model_json_schema(),
    ]
    return {each["title"]: each["properties"] for each in schemas if "properties" in each}


def keys_without_a_control(value, shape):
    if shape.kind == "either":
        return min((keys_without_a_control(value, form) for form in shape.forms), key=len)
    if shape.kind == "list":
        items = value if isinstance(value, list) else [value]
        return [key for item in items for key in keys_without_a_control(item, shape.item)]
    if not isinstance(value, dict):
        return [] if shape.kind != "table" or shape.shorthand else [value]
    if shape.kind == "named":
        return [key for item in value.values() for key in keys_without_a_control(item, shape.item)]
    if shape.kind != "table":
        return []  # shown as JSON
    shapes = {setting.key: setting.shape for setting in shape.settings}
    found = [key for key in value if key not in shapes]
    for key in value.keys() & shapes.keys():
        found += keys_without_a_control(value[key], shapes[key])
    return found


def test_every_key_of_every_demo_has_a_control():
    forms = study_forms()
    for demo in DEMOS:
        content = tomllib.loads(demo.read_text("utf-8"))
        shapes = {setting.key: setting.shape for setting in forms.general.settings}
        shapes |= {section.setting.key: section.setting.shape for section in forms.sections}
        shapes["model"] = forms.models[model_form(content)]
        for key, value in content.items():
            assert keys_without_a_control(value, shapes[key]) == [], demo


def test_a_new_setting_and_a_new_section_need_no_hint():
    schema = kf.Study.model_json_schema()
    new = {"type": "number", "default": 2.5, "description": "How long `[data]` waits."}
    schema["$defs"]["DataSection"]["properties"]["settling_time_s"] = new
    schema["properties"]["wear"] = {"title": "Wear", "type": "object", "properties": {"rate": new}}
    sections = {section.setting.key: section.setting for section in forms_of(schema).sections}
    setting = sections["data"].shape.settings[-1]
    assert (setting.label, setting.unit, setting.default) == ("Settling time", "s", 2.5)
    assert (setting.help, setting.tier) == ("How long “Measurements” waits.", "further")
    assert sections["wear"].shape.settings[0].tier == "everyday"


def test_the_combustion_model_offers_what_only_reproduces_a_paper_on_request():
    settings = {setting.key: setting for setting in study_forms().models["combustion"].settings}
    for_paper = {key for key, setting in settings.items() if setting.tier == "paper"}
    assert for_paper == {"delay", "wiebe_factor", "imep_constants", "corrector_trainer"}
    assert [each.value for each in settings["corrector"].shape.options if each.is_for_paper] == ["output"]


def test_descriptions_come_from_the_docstrings_of_a_class_and_its_bases(classes):
    assert classes["Factor"]["resolution"]["description"].startswith("The actuator's step")
    assert "worksheet" in classes["DataSection"]["sheet"]["description"]
    assert all("description" in key for name, key in classes["Polynomial"].items() if name != "kind")


def test_every_hint_is_for_a_setting_that_exists(classes):
    keys = {f"{owner}.{key}" for owner, properties in classes.items() for key in properties}
    keys |= {key.partition(".")[2] for key in keys}
    hinted = {f"{owner}.{key}" for owner, text in hints.EVERYDAY.items() for key in text.split()}
    hinted |= {f"{owner}.{key}" for owner, key in hints.SHORTHANDS.items()}
    for table in (hints.LABELS, hints.NAMES, hints.FILE_ENDINGS, hints.EXAMPLES, hints.PAPER_OPTIONS):
        hinted |= set(table)
    hinted |= {*hints.PAPER_KEYS, *hints.OBJECTS_IN_PYTHON, *hints.NAME_LISTS, *hints.IN_UNIT_OF_NAME}
    assert hinted - keys == set()
    assert SECTIONS.keys() <= kf.Study.model_fields.keys()
