import numpy as np
import pytest

from kennfeld import Channel, Dataset, InputError, Map
from kennfeld.core.channels import ChannelSettings, define_channels, derive
from kennfeld.core.dataset import RowOrigin
from kennfeld.formats.prepare.combining import stack


@pytest.mark.parametrize(
    ("header", "unit", "expected"),
    [
        ("x [bar]", "kPa", 200),
        ("x [°C]", "K", 275.15),
        ("x [1/min]", "rpm", 2),
        ("x [kg/h]", "g/s", 2 / 3.6),
        ("x [ft.lb]", "Nm", 2.7116359),
    ],
)
def test_units_are_converted(header, unit, expected):
    assert Dataset({header: [2]}).numbers("x", unit) == pytest.approx([expected])


def test_units_of_another_kind_are_refused():
    with pytest.raises(InputError, match="bar"):
        Dataset({"x [bar]": [2]}).numbers("x", "K")


def test_names_that_differ_only_in_case_are_not_guessed():
    data = Dataset({"T": [1], "t": [2], "Oil temp": [3], "OilTemp": [4]})
    assert (data["T"], data["t"]) == (1, 2)
    with pytest.raises(InputError, match="could be any of"):
        data["oiltemp"]


def test_it_does_not_share_memory_with_its_source():
    column = np.ones(3)
    data = Dataset({"x": column})
    column[0] = 9
    assert data["x"].tolist() == [1, 1, 1]
    assert not data["x"].flags.writeable


def test_derived_channels_are_made_again_from_a_file_in_other_units():
    entries = {"n": "N_ENG", "power": {"source": "n * M / 9549", "unit": "kW"}}
    entries = {name: ChannelSettings.model_validate(entry) for name, entry in entries.items()}
    data, derivations = define_channels(Dataset({"N_ENG [rpm]": [955], "M [Nm]": [100]}), entries)
    again = derive(Dataset({"N_ENG [rpm]": [955], "M [kN*m]": [0.1]}), ["power"], derivations)
    assert data["power"] == pytest.approx([10], rel=1e-3)
    assert again["power"] == pytest.approx(data["power"])


def test_a_map_interpolates_and_holds_its_ends():
    table = Map("KF", [1000, 2000, 4000], [10, 20], [[1, 2, 4], [11, 12, 14]])
    assert table([1500, 3000, 9000], [10, 15, 0]).tolist() == [1.5, 8, 4]


def test_stacked_rows_know_their_file_whatever_their_columns_say():
    tables = [
        Dataset({"x": [1, 2], "file": ["own", "own"]}, rows=[3, 14], source=f"day{day}.csv")
        for day in range(1, 13)
    ]
    data = stack(tables).select([1, 22]).with_column(Channel("y"), 0)
    assert [data.origin(row) for row in data.rows] == [RowOrigin("day1.csv", 14), RowOrigin("day12.csv", 3)]


def test_a_file_may_be_named_like_a_stack():
    data = Dataset({"x": [1]}, rows=[2014], source="a and 2 more")
    assert data.origin(2014) == RowOrigin("a and 2 more", 2014)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_pandas_gets_the_data_with_its_units(rows):
    pd = pytest.importorskip("pandas")
    columns = {"p [bar]": [1.5, np.nan, 3.0][:rows], "state": ["cold", "warm", "hot"][:rows]}
    data = Dataset(columns)
    for frame in (data.to_pandas(), pd.DataFrame(data)):
        pd.testing.assert_frame_equal(frame, pd.DataFrame(columns))
        assert Dataset(frame).digest() == data.digest()
        frame.iloc[0, 0] = 9
        assert data["p"][0] == 1.5
    assert list(data.to_pandas(units=False)) == ["p", "state"]


def test_a_table_without_rows_gives_an_empty_frame():
    pd = pytest.importorskip("pandas")
    data = Dataset({"p [bar]": [], "T": []})
    assert data.to_pandas().shape == (0, 2)
    assert pd.DataFrame(data).empty


@pytest.mark.parametrize("header", ["time", "time [s]", "time [ms]"])
def test_durations_and_dates_become_seconds(header):
    steps = np.array([0, 100, "NaT"], "timedelta64[ms]")
    for column, start in ((steps, 0), (np.datetime64("2025-02-03T01:00") + steps, 3600)):
        data = Dataset({header: column})
        assert data.unit("time") == "s"
        np.testing.assert_allclose(data["time"], [start, start + 0.1, np.nan])


def test_the_times_of_a_data_frame_become_seconds():
    pandas = pytest.importorskip("pandas")
    stamps = pandas.date_range("2025-02-03 01:00", periods=2, freq="500ms", tz="UTC")
    data = Dataset(pandas.DataFrame({"stamp": stamps, "elapsed": stamps - stamps[0]}))
    assert data.matrix(["stamp", "elapsed"]).tolist() == [[3600, 0], [3600.5, 0.5]]


def test_a_masked_value_is_missing():
    np.testing.assert_array_equal(Dataset({"a": np.ma.masked_equal([1, -9999], -9999)})["a"], [1, np.nan])
    assert Dataset({"a": np.ma.array([1, 2])})["a"].tolist() == [1, 2]


def test_no_position_selects_no_row():
    assert len(Dataset({"a": [1, 2]}).select([])) == 0


def test_a_table_needs_finite_breakpoints_and_a_value_for_each_axis():
    with pytest.raises(InputError, match="infinite"):
        Map("KL", [0, np.inf], None, [1, 2])
    with pytest.raises(InputError, match="KF is a map, but is looked up with 1 values"):
        Map("KF", [0, 1], [0, 1], [[1, 2], [3, 4]])(0.5)
