import numpy as np
import pytest

from kennfeld import Dataset, InputError
from kennfeld.core.channels import ChannelSettings, define_channels
from kennfeld.core.units import convert, split_header


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (60, "1/min", "rpm", 60),
        (60, "U/  min", "Hz", 1),
        (60, "min⁻¹", "rad/s", 6.283185),
        (100, "ft.lb", "Nm", 135.5818),
        (100, "PS", "kW", 73.549875),
        (100, "hp", "kW", 74.569987),
        (1, "PSI", "hPa", 68.94757),
        (100, "kpa", "bar (abs)", 1),
        (1, "barg", "mbar (relative)", 1000),
        (212, "deg F", "Â°C", 100),
        (363.15, "K", "℃", 90),
        (18, "delta degF", "K", 10),
        (180, "deg CA", "rad", 3.141593),
        (12, "deg BTDC", "°KW n. OT", -12),
        (25, "mg/stroke", "mg/Hub", 25),
        (3600, "mg/h", "mg/s", 1),
        (1, "lb/hp-hr", "g/kWh", 608.2774),
        (1, "m³/h", "l/min", 16.66667),
        (1, "kJ/(kg·K)", "J/kg/K", 1000),
        (0.5, "%", "ppm", 5000),
        (3, "furlongs", "furlongs", 3),
    ],
)
def test_conversions(value, source, target, expected):
    assert convert(np.array([value], float), source, target) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "units",
    ["Nm kW", "Nm J", "deg %", "barg bar", "furlongs m", "degC Δ°C", "mPa MPa", "Nm3/h m3/h", "degBTDC s"],
)
def test_units_that_cannot_agree(units):
    with pytest.raises(InputError, match="correct the unit"):
        convert(np.ones(1), *units.split())


def test_a_difference_of_temperatures_is_not_shifted():
    data = Dataset({"dT_oil [K]": [10], "T_oil [K]": [363.15], "margin [K]": [10], "T_diff [degC]": [80]})
    assert data.numbers("dT_oil", "degC") == pytest.approx(10)
    assert data.numbers("T_oil", "degC") == pytest.approx(90)
    for name, unit in (("margin", "degC"), ("T_diff", "K")):
        with pytest.raises(InputError, match="could be a difference"):
            data.numbers(name, unit)


def test_a_derived_difference_takes_both_temperatures_on_one_scale():
    data = Dataset({"T_out [degC]": [90], "T_in [K]": [353.15], "margin [K]": [5]})
    entries = {
        "gain": ChannelSettings(source="T_out - T_in", unit="degC"),
        "limit": ChannelSettings(source="T_out - margin", unit="degC"),
    }
    data, _ = define_channels(data, entries)
    assert [data.numbers("gain", "K")[0], data.numbers("limit", "K")[0]] == pytest.approx([10, 358.15])


@pytest.mark.parametrize(
    ("header", "parts"),
    [
        ("BSFC (g/(kWh))", ("BSFC", "g/(kWh)")),
        ("T (Cyl 1) (°C)", ("T (Cyl 1)", "°C")),
        ("Port Temp (Cyl 1)", ("Port Temp (Cyl 1)", "")),
        ("p_cyl[2]", ("p_cyl[2]", "")),
    ],
)
def test_headers(header, parts):
    assert split_header(header) == parts
