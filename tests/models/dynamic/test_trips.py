import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kennfeld import Dataset, InputError
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.models.dynamic.lost_inputs import without_lost_inputs
from kennfeld.models.dynamic.spikes import without_spikes
from kennfeld.models.dynamic.trips import Sampling, Trips, forward_filled


def log(time=None, source="a.csv", **changes):
    time = np.arange(200.0) if time is None else np.asarray(time, float)
    columns = {"time": time, "u": np.sin(time), "T": 20 + time / 10} | changes
    return Dataset({name: column for name, column in columns.items() if column is not None}, source=source)


def trips(*logs, inputs=("u",), **sampling):
    return Trips.collect(list(logs), inputs, ["T"], Sampling(**sampling))


def test_a_late_channel_is_missing_until_it_starts_and_the_native_rate_changes_nothing():
    time = np.arange(4000) * 0.05
    late = np.where(time >= 100, np.cos(time), np.nan)
    (trip,) = trips(log(time, B=late), inputs=("u", "B"), step=0.05).trips
    np.testing.assert_array_equal(trip.x, np.c_[np.sin(time), late])


def test_of_two_channels_with_one_name_neither_is_picked(tmp_path):
    from kennfeld import read

    (tmp_path / "a.csv").write_text(
        "time,u,T_oil,T_oil\n" + "".join(f"{t},{t % 7},{t},1\n" for t in range(99))
    )
    with pytest.raises(InputError, match=r'a.csv.*"T_oil #1" or "T_oil #2"'):
        Trips.collect(read(tmp_path / "a.csv"), ["u"], ["T_oil"])


@given(st.integers(0, 1000))
def test_resampling_takes_the_latest_reading_and_never_a_later_one(seed):
    time = np.r_[0, np.cumsum(np.random.default_rng(seed).uniform(0.2, 0.4, 400))]
    (trip,) = trips(log(time, u=time, T=np.cos(time))).trips
    assert trip.x[:, 0].tolist() == [time[time <= at + 1e-6].max() for at in trip.time]


def test_gaps_split_a_log_and_scraps_are_noted():
    found = trips(log(np.r_[0:100, 700:900, 2000:2005]))
    assert [(trip.name, len(trip.x), trip.y[0, 0]) for trip in found.trips] == [
        ("a.csv from 0 s", 100, 20),
        ("a.csv from 700 s", 200, 90),
    ]
    assert "a.csv from 2000 s holds no drive" in found.notes[0]


@pytest.mark.parametrize("start", [0, -250, 45_296.5, 1_700_000_000.25])
def test_names_and_notes_give_times_on_the_clock_of_the_log(start):
    time = np.r_[0:300, 700:900]
    lost = np.where((time >= 100) & (time < 200), np.nan, np.cos(time))
    spiked = np.where(time == 750, 999, 20 + time / 10)
    found = trips(log(start + time, u=np.sin(time), B=lost, T=spiked), inputs=("u", "B"))
    assert [trip.name for trip in found.trips] == [f"a.csv from {start} s", f"a.csv from {start + 700} s"]
    assert found.trips[1].clock.tolist() == (start + time[300:]).tolist()
    assert found.trips[1].time.tolist() == time[300:].tolist()
    assert found.split_in_time(0.25)[1].trips[1].name.endswith(f" from {start + 850} s")

    usable = without_spikes(without_lost_inputs(found))
    assert usable.trips[1].name.endswith(f" from {start + 200} s")
    assert f"from {start + 110} to {start + 199} s" in usable.notes[0]  # a reading stands for ten periods
    assert f"at {start + 750} s of" in usable.notes[1]


def test_a_leap_is_named_on_the_clock_of_the_log():
    with pytest.raises(InputError, match="leaps from 5099 s to 9000000 s"):
        trips(log(np.r_[5000:5100, 9_000_000:9_000_100]), gap=np.inf)


def test_a_formula_joins_channels_that_never_share_a_row():
    time, odd = np.arange(800) / 4, np.arange(800) % 2 == 1
    raw = log(time, a=np.where(odd, 3, np.nan), b=np.where(odd, np.nan, np.floor(time) % 5))
    derivations = define_channels(raw, {"p": ChannelSettings(source="a * b")})[1]
    (trip,) = trips(raw, inputs=["p"], derivations=derivations).trips
    assert trip.x[1:5, 0].tolist() == [3, 6, 9, 12]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (log(np.r_[0:100, 50:150], "b.csv"), "b.csv, row 101.*steps back"),
        (log(source="b.csv", u=None), 'b.csv has no channel "u"'),
        (log(source="b.csv", T=np.nan), 'b.csv has no start value of "T"'),
        (log(source="b.csv", u=0), "b.csv holds no drive"),
    ],
)
def test_a_bad_log_is_named_with_its_cause(bad, message):
    with pytest.raises(InputError, match=message):
        trips(log(), bad)


@pytest.mark.parametrize("name", ["T", "t", "alias", "rise", "twice removed", "fahrenheit"])
def test_the_target_is_no_input_in_any_disguise(name):
    raw = log(fahrenheit=32 + 1.8 * log()["T"])
    formulas = {"alias": "T", "rise": "T - u", "twice removed": "sin(rise)"}
    derivations = define_channels(raw, {n: ChannelSettings(source=f) for n, f in formulas.items()})[1]
    with pytest.raises(InputError, match="which a free run does not have"):
        trips(raw, inputs=["u", name], derivations=derivations)


def test_splits_are_by_whole_trip_and_need_two():
    kept, out = trips(*(log(np.arange(100 + n), f"{n}") for n in range(8))).split(0.25, seed=1)
    assert len(out) == 2
    assert sorted(len(trip.x) for trip in (*kept.trips, *out.trips)) == list(range(100, 108))
    with pytest.raises(InputError, match=r"a\.csv is the only trip"):
        trips(log()).split(0.25, seed=1)


def test_gaps_hold_the_latest_value():
    x = np.array([[np.nan, 1], [2, np.nan], [np.inf, 3]])
    assert forward_filled(x, np.array([7, 8])).tolist() == [[7, 1], [2, 1], [2, 3]]


def test_a_coarse_sensor_that_flickers_by_one_step_has_no_spikes():
    time = np.arange(1000.0)
    coolant = np.where(time < 500, 88.0, 89.0)
    coolant[25:500:50] = 89
    coolant[700] = 215
    log = {"time [s]": time, "fuel": time // 30 % 3, "coolant [degC]": coolant}
    cleaned = without_spikes(Trips.collect([log], ["fuel"], ["coolant"]))
    assert np.flatnonzero(np.isnan(cleaned.y)).tolist() == [700]
