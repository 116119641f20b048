import io
import json
import subprocess
import sys
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.core.archive import FORMAT_1_TAGS, pack, unpack
from kennfeld.core.store import fingerprint
from kennfeld.models.base.regressor import ParametricRegressor

RELEASED = Path(__file__).parents[1] / "stored"


def without_colour(fields):
    return {name: value for name, value in fields.items() if name != "colour"}


@kf.stored("tests.plane", renamed={"gains": "slopes"}, upgrade=without_colour)
@dataclass(frozen=True, eq=False)
class Plane(ParametricRegressor):
    slopes: np.ndarray

    def mean(self, x):
        return x @ self.slopes

    def variance(self, x):
        return 0 * x[:, 0]

    def spread(self, x):
        return x[:, :0]

    def describe(self):
        return "a plane"


def archive(content, format=2):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as written:
        written.writestr("manifest.json", json.dumps({"format": format, "kennfeld": "9", "content": content}))
    return stream.getvalue()


def model_with(regressor):
    data = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 3, 5, 7, 9, 11]}
    model = kf.models.Polynomial(degree=1).fit(data, inputs=["x"], outputs=["y"])
    return replace(model, responses=(replace(model.responses[0], regressor=regressor),))


def test_a_file_names_tags_and_no_classes():
    with zipfile.ZipFile(io.BytesIO(pack(kf.Channel("torque", "Nm")))) as written:
        manifest = json.loads(written.read("manifest.json"))
    assert manifest["format"] == 2
    assert manifest["content"] == {"tag": "channel", "fields": {"name": "torque", "unit": "Nm"}}


def test_format_1_is_migrated_at_every_depth():
    channel = {"type": "Channel", "fields": {"name": "torque", "unit": "Nm"}}
    content = {"entries": {"type": [channel, 1.5]}}
    assert unpack(archive(content, format=1)) == {"type": (kf.Channel("torque", "Nm"), 1.5)}


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.kfm")), ids=lambda path: path.stem)
def test_a_released_model_is_the_same_after_saving_it_anew(path, tmp_path):
    model = kf.load(path)
    model.save(tmp_path / "again.kfm")
    assert fingerprint(kf.load(tmp_path / "again.kfm")) == fingerprint(model)


def test_a_fresh_process_knows_every_built_in_type_once_it_can_load():
    program = f"""
import sys
import kennfeld as kf
assert "kennfeld.models" not in sys.modules
kf.load
from kennfeld.core.stored import stored_type
for tag in {list(FORMAT_1_TAGS.values())}:
    stored_type(tag)
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_kind_from_outside_the_package_saves_and_loads(tmp_path):
    model = model_with(Plane(slopes=np.array([0.5])))
    model.save(tmp_path / "own.kfm")
    loaded = kf.load(tmp_path / "own.kfm")
    assert isinstance(loaded.responses[0].regressor, Plane)
    assert loaded.predict({"x": [1.5]})["y"] == model.predict({"x": [1.5]})["y"]


def test_a_subclass_without_a_tag_of_its_own_is_not_saved(tmp_path):
    class Tilted(Plane):
        pass

    with pytest.raises(kf.InputError, match=r"Tilted cannot be saved.*@kennfeld\.stored"):
        model_with(Tilted(slopes=np.ones(1))).save(tmp_path / "own.kfm")
    assert not list(tmp_path.iterdir())


def test_an_unknown_tag_is_explained_and_imports_nothing(tmp_path):
    (tmp_path / "other.kfm").write_bytes(archive({"tag": "colorsys.Thing", "fields": {}}))
    kf.load(RELEASED / "polynomial.kfm")
    modules = set(sys.modules)
    with pytest.raises(kf.InputError, match=r'other.kfm.*"colorsys.Thing".*import the module'):
        kf.load(tmp_path / "other.kfm")
    assert set(sys.modules) == modules


def test_renamed_and_removed_fields_are_upgraded():
    plane = unpack(archive({"tag": "tests.plane", "fields": {"gains": [2], "colour": "red"}}))
    assert plane.slopes == (2,)


def test_a_field_or_a_format_of_a_later_version_asks_for_an_upgrade():
    with pytest.raises(kf.InputError, match=r'"offset".*upgrade'):
        unpack(archive({"tag": "tests.plane", "fields": {"slopes": [2], "offset": 1}}))
    with pytest.raises(kf.InputError, match="kennfeld 9; upgrade"):
        unpack(archive(None, format=3))


def test_a_tag_belongs_to_one_class():
    @dataclass
    class Other:
        name: str

    with pytest.raises(ValueError, match=r'"channel".*belongs to'):
        kf.stored("channel")(Other)


def test_a_class_may_be_defined_again_as_in_a_notebook():
    def define():
        @kf.stored("tests.again")
        @dataclass
        class Again:
            count: int

        return Again

    first = define()
    second = define()
    assert unpack(pack(first(count=3))) == second(count=3)
