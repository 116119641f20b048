import pytest

import kennfeld as kf
from kennfeld.formats import registry
from kennfeld.formats.ecu.map_files import map_endings

SPARK = kf.Map("KF_SPARK", [1000, 3000], [20, 80], [[18, 30], [9, 21]])


@pytest.mark.parametrize("ending", [e for e in registry.MAP_WRITERS if e in registry.DATASET_READERS])
def test_every_ecu_format_gives_back_the_maps_written_to_it(tmp_path, ending):
    kf.formats.write_maps(tmp_path / f"maps{ending}", [SPARK])
    found = kf.read_calibration(tmp_path / f"maps{ending}")["KF_SPARK"]
    assert found.x.tolist() == [1000, 3000]
    assert found.y.tolist() == [20, 80]
    assert found.values.tolist() == [[18, 30], [9, 21]]


def test_csv_is_offered_only_for_maps_on_one_grid():
    dwell = kf.Map("KL_DWELL", [10, 14], None, [4.5, 3])
    assert ".csv" in map_endings([SPARK])
    assert set(map_endings([SPARK])) - set(map_endings([SPARK, dwell])) == {".csv"}


@pytest.mark.parametrize(
    ("start", "ending", "expected"),
    [
        (b"MDF     3.00", ".dat", ".mf4"),
        (b"speed\ttorque", ".xls", ".csv"),
        (b"PK\x03\x04", ".csv", ".xlsx"),
        (b"date Mon Jan 6\nbase hex", ".asc", ".blf"),
        (b"angle;pressure", ".asc", ".csv"),
        (b"damaged", ".tdms", ".tdms"),
    ],
)
def test_the_first_bytes_count_for_more_than_the_ending(start, ending, expected):
    assert expected in registry.measurement_format(start, ending).endings


def test_the_released_name_of_the_dataset_class_still_works():
    assert kf.formats.Calibration is kf.formats.EcuDataset
