import pytest

from kennfeld import InputError, Map, Study
from kennfeld.ecu.functions import EcuFunction

TABLES = {
    "KF": Map("KF", [0, 10], [0, 1], [[0, 10], [20, 30]]),
    "KL": Map("KL", [0, 100], None, [0, 1]),
}


def test_nested_lookups_are_read_from_the_inside_and_held_beyond_the_ends():
    function = EcuFunction.parse("min(KF(a, KL(b)), cap) + KL(50)")
    assert function.labels == ("KL", "KF")
    assert function({"a": [5, 99], "b": [25, 999], "cap": 28}, TABLES).tolist() == [10.5, 28.5]


@pytest.mark.parametrize("text", ["KF(a, b, c)", "KF()", "KF(a) + KF(a, b)"])
def test_a_table_takes_one_value_for_each_axis(text):
    with pytest.raises(InputError, match="KF is looked up with"):
        EcuFunction.parse(text)


def test_the_dataset_of_the_ecu_is_the_default_base():
    sections = {"data": {"file": "a.csv"}, "model": {"inputs": ["a", "b"], "outputs": ["c"]}}
    sections["ecu"] = {"dataset": "ecu.dcm"}
    calibrate = {"minimize": "c", "axes": ["a"], "maps": {"b": {"max_change": 1}}}
    assert Study(**sections, calibrate=calibrate).calibrate.base == "ecu.dcm"
    assert Study(**sections, calibrate=calibrate | {"base": "own.dcm"}).calibrate.base == "own.dcm"
