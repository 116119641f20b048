import pytest

from kennfeld import read_calibration
from kennfeld.formats import Difference, compare_calibrations


@pytest.fixture
def compare(base_file):
    def with_edits(*edits, **options):
        before, after = read_calibration(base_file()), read_calibration(base_file(*edits, name="new.dcm"))
        return compare_calibrations(before, after, **options)

    return with_edits


def test_spelling_and_comments_do_not_count(compare):
    assert compare(("130.000", "1.3e2"), ("summer", "winter"), ('"°C"', '"degC"')) == []


@pytest.mark.parametrize(
    ("edits", "label", "summary"),
    [
        ([("130.000", "125")], "T_MAX", "130 -> 125 °C"),
        ([("eco", "sport")], "MODE", '"eco mode" -> "sport mode"'),
        ([('"deg"', '"rad"')], "KF_IGN", 'unit "deg" -> "rad"'),
        (
            [("1000.02", "1001.02"), ("3000.08", "2998.08")],
            "KF_IGN",
            "2 of 6 cells, by up to -2 deg at x = 3000, y = 80",
        ),
        ([("40 90", "40 65")], "KL_COLD", "1 of 8 x breakpoints; looked-up values by up to -0.5 at x = 65"),
        (
            [("KL_COLD 8", "KL_COLD 7"), ("40 90", "40"), ("WERT 2 1", "WERT 2")],
            "KL_COLD",
            "curve of 8 -> curve of 7; looked-up values by up to +1 at x = 90",
        ),
    ],
)
def test_a_change_is_located_and_sized(compare, edits, label, summary):
    assert compare(*edits) == [Difference(label, "changed", summary)]


def test_added_and_removed_labels(compare):
    assert compare(("KL_COLD", "KL_WARM")) == [
        Difference("KL_COLD", "removed", "curve of 8"),
        Difference("KL_WARM", "added", "curve of 8"),
    ]


def test_tolerance(compare):
    found = compare(("130.000", "130.05"), ("WERT 2 1", "WERT 2 1.2"), tolerance=0.1)
    assert [difference.label for difference in found] == ["KL_COLD"]
