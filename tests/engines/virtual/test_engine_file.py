import pytest

from kennfeld import InputError
from kennfeld.engines import BUNDLED, load


@pytest.mark.parametrize("name", BUNDLED)
def test_an_engine_survives_saving(name, tmp_path):
    changed = load(name).with_constants({"friction.constant_bar": 1 / 3})
    changed.save(tmp_path / "mine.toml")
    assert load("mine.toml", folder=tmp_path) == changed != load(name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("bore_mm", "bor_mm", 'cylinder: unknown key "bor_mm"; did you mean "bore_mm"'),
        ("rod_mm = 137", "rod_mm = 13.7", "cylinder: rod_mm = 13.7 is no longer than the crank radius"),
        ("octane = 95", "octane = -95", "flame.octane = -95: Input should be greater than 0"),
        ("octane = 95", "", "flame.octane: is missing"),
        ("octane = 95", "octane = ", "not valid TOML"),
        ('"spark-ignition"', '"spark"', 'kind = "spark" is not a kind of engine'),
        ("low = 800", "low = 8000", "inputs.speed: low = 8000 must be below high = 6000$"),
        ("high = 102", "high = 1020", "manifold_pressure: 1020 must lie in 5 to 110 kPa"),
        ("intake_length = 380", "", 'lacks "intake_length"'),
        ("intake_length = 380", "intake_lenght = 380", 'did you mean "intake_length"'),
        ("intake_length = 380", "intake_length = 380\nfuel_air_ratio = 0.06", "exactly one of lambda and"),
        ("hc = {", "bsfc = {", '"bsfc" is not a reading'),
    ],
)
def test_a_mistake_in_a_copied_file_is_named(old, new, message, tmp_path):
    path = tmp_path / "mine.toml"
    load("si").save(path)
    text = path.read_text(encoding="utf-8")
    assert text.startswith("#")
    path.write_text(text.replace(old, new), encoding="utf-8")
    with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
        load(path)


def test_unknown_engines_and_constants_get_a_suggestion(tmp_path):
    with pytest.raises(InputError, match='did you mean "diesel"'):
        load("disel")
    with pytest.raises(InputError, match="no such file"):
        load(tmp_path / "absent.toml")
    with pytest.raises(InputError, match=r'did you mean "flame\.octane"'):
        load("si").with_constants({"flame.octan": 98})
