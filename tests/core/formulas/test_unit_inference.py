"""Units in formulas, limits and conditions. Every expected value is worked out by hand."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kennfeld import Channel, Dataset, InputError
from kennfeld.core.channels import ChannelSettings, Derivation, define_channels, derive
from kennfeld.core.formulas.conditions import Condition
from kennfeld.core.formulas.expressions import Expression, parse_limits
from kennfeld.core.formulas.scope import Scope

ROW = {
    "p_in [bar]": 1.5,
    "p_exh [kPa]": 120,
    "p_amb [hPa]": 1000,
    "boost [barg]": 0.5,
    "T_exh [K]": 1000,
    "T_oil [degC]": 90,
    "T_air [degF]": 68,
    "dT [K]": 9,
    "margin [K]": 5,
    "T_rise [degC]": 10,
    "torque [Nm]": 100,
    "demand [kNm]": 0.101,
    "speed [rpm]": 3000,
    "power [kW]": 40,
    "nox [g/h]": 100,
    "fuel [kg/h]": 9,
    "air [g/s]": 50,
    "egr [%]": 20,
    "share [-]": 0.25,
    "hc [ppm]": 500,
    "soot [FSN]": 2,
    "spark [deg BTDC]": 20,
    "ca50 [deg ATDC]": 8,
    "cam [deg]": 30,
    "x": 2,
}
DATA = Dataset(ROW)
VALUES = {name: DATA[name] for name in DATA}


def scope(derivations=(), data=DATA):
    channels = tuple(channel for channel, _ in data.items())
    return Scope(channels, (), {name: data[name] for name in data}, tuple(derivations))


def excess(text, derivations=()):
    return max(float(limit.excess(VALUES)[0]) for limit in scope(derivations).limits([text]))


def channel(source, unit=""):
    data, _ = define_channels(DATA, {"new": ChannelSettings(source=source, unit=unit)})
    return data["new"][0], data.unit("new")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p_in <= p_exh", 0.3),
        ("p_in <= 0.9 * p_exh", 1.5 - 1.08),
        ("p_in <= 90 % * p_exh", 1.5 - 1.08),
        ("p_in + 0.1 <= p_exh", 0.4),
        ("p_in / p_exh <= 1", 0.25),
        ("p_in / p_exh * power <= 45", 5),
        ("(p_in / p_exh) ** 2 <= 1", 0.5625),
        ("(p_in - p_exh) / p_in <= 0.1", 0.1),
        ("p_in - p_exh <= 0", 0.3),
        ("max(p_exh, p_amb, p_in) <= 140 kPa", 10),
        ("(p_in + p_exh) / 2 <= 130 kPa", 5),
        ("0.2 * p_in + 0.3 * p_exh + 0.5 * p_amb <= 100 kPa", 16),
        ("air / fuel <= 15", 5),
        ("egr <= share", -5),
        ("T_oil <= T_air", 70),
        ("T_oil + dT <= T_air", 79),
        ("T_oil - margin <= 80", 5),
        ("T_exh - T_oil <= 600", 36.85),
        ("ca50 <= spark", 28),
        ("boost + p_amb <= p_exh", 0.3),
        ("sin(cam) <= 0", 0.5),
        ("torque * speed <= power", (10 * math.pi - 40) * 60000 / (2 * math.pi)),
    ],
)
def test_channels_in_different_units_are_converted(text, expected):
    assert excess(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p_in <= 140 kPa", 10),
        ("p_in<=140kPa", 10),
        ("p_in * 1.1 <= 0.16 MPa", 0.005),
        ("0.16 MPa <= p_in * 1.1", -0.005),
        ("p_in / 2 + 0.1 MPa <= 2 bar", -0.25),
        ("100 kPa <= p_in <= 2 bar", -0.5),
        ("p_in - p_exh <= 20 kPa", 10),
        ("p_in + 5 kPa <= 1.5", 0.05),
        ("p_in <= 14 [10 kPa]", 1),
        ("boost <= 40 kPag", 10),
        ("T_exh <= 700 degC", 26.85),
        ("T_exh <= 700 °C", 26.85),
        ("T_oil <= 350 K", 13.15),
        ("T_air >= -40 degC", -60),
        ("T_oil + 9 degF <= 90", 5),
        ("T_oil - 10 K <= 75", 5),
        ("T_exh - 10 delta degC <= 900", 90),
        ("dT <= 9 degF", 7.2),
        ("T_exh - T_oil <= 600 degC", 36.85),
        ("abs(T_air - 25) <= 20 K", 43 / 1.8 - 20),
        ("nox / power <= 2 g/kWh", 0.5),
        ("fuel / power <= 200 g/kWh", 25),
        ("nox / fuel <= 10 g/kg", 100 / 9 - 10),
        ("nox / fuel <= 0.01 [-]", 1 / 90 - 0.01),
        ("nox <= 2 g/kWh * power", 20),
        ("power <= 100 kW/x", -10),
        ("42 MJ/kg * fuel <= 100 kW", 5),
        ("torque * speed <= 30 kW", 10 * math.pi - 30),
        ("torque * speed / 9549 <= 30 kW", 300000 / 9549 - 30),
        ("speed <= 2500 1/min", 500),
        ("share <= 20 %", 5),
        ("hc <= 0.01 %", 0.04),
        ("soot <= 1.5 FSN", 0.5),
        ("spark <= 5 deg ATDC", -25),
        ("spark <= 15 deg", 5),
        ("spark <= 5 deg + speed / 300", 5),
        ("torque == demand +- 2 Nm", -1),
        ("demand == torque ± 2 Nm", -1),
        ("p_in == 140 kPa +- 2", 8),
        ("T_oil == 190 degF +- 1 K", 4 / 1.8 - 1),
        ("T_oil == 85 +- 1.8 degF", 9 - 1.8),
    ],
)
def test_a_number_may_have_a_unit_and_the_excess_is_in_it(text, expected):
    assert excess(text) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text",
    [
        "nox / power <= 3",
        "fuel * 1000 / power <= 230",
        "torque * speed / 9549 <= power",
        "torque * speed * 2 * 3.1416 / 60 / 1000 <= power",
        "p_in * 100 <= p_exh",
        "p_in <= 0.9 * p_exh / 100",
        "p_exh / 100 - p_in <= 0.2",
        "100 * p_in / p_exh <= 1.2",
        "air * 3.6 / fuel / 14.7 <= 1",
        "nox / (fuel * 11.9) <= 3",
        "fuel * (1 + egr / 100) <= air * 3.6",
        "egr / 100 <= share",
        "T_exh - 273.15 <= T_oil",
        "T_oil - T_exh + 273.15 <= 0",
        "T_oil * 1.8 + 32 <= T_air",
        "boost + 1.013 <= p_in",
        "ca50 + spark <= 30",
        "ca50 >= -spark",
        "sin(cam * 3.1416 / 180) <= 1",
        "spark <= 25 + speed / 200 - torque / 10",
        "spark <= 40 - 2 * p_in - 0.5 * p_exh",
        "spark <= 40 - 0.1 * T_oil - 0.01 * T_exh",
        "spark <= 40 - 0.001 * T_oil * T_exh",
        "x <= p_in + x * x",
        "log(nox) + fuel <= 3",
        "soot == 2 +- 0.1",
    ],
)
def test_what_is_right_as_written_stays_as_written(text):
    assert [limit.excess.tree for limit in scope().limits([text])] == [
        limit.excess.tree for limit in parse_limits(text)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("torque <= power", '"Nm" cannot be converted to "kW"|"kW" cannot be converted to "Nm"'),
        ("2 * torque <= 50 kW", "cannot be converted"),
        ("min(p_in, T_oil) <= 1", "cannot be converted"),
        ("soot <= hc", "cannot be converted"),
        ("torque == demand +- 2 %", "cannot be converted"),
        ("x <= 150 kPa", '"x" has no unit'),
        ("x * p_in <= p_exh", '"x" has no unit'),
        ("p_exh - p_in <= 20", "mixes kPa and bar"),
        ("max(T_oil, T_exh) <= 900", "mixes degC and K"),
        ("torque == demand +- 2", "mixes"),
        ("cam <= 0.1 * (p_exh - p_in)", "mixes"),
        ("air / fuel / 14.7 <= 1", "write the conversion, 3.6, as a factor"),
        ("p_in <= 0.011 * p_exh", "not clear whether"),
        ("torque * speed / 9549 <= 50 PS", "not clear whether"),
        ("p_in * 0.3 <= 0.5 MPa", "not clear whether"),
        ("power * 1.3 <= 50 PS", "not clear whether"),
        ("egr / 100 <= 20 %", "may change the unit"),
        ("nox / fuel <= 30", 'write "30 g/kg"'),
        ("boost <= p_in", "gauge"),
        ("boost <= 150 kPa", "gauge"),
        ("T_oil <= 100 K", "temperature with a difference"),
        ("dT <= T_oil", "temperature with a difference"),
        ("T_exh - 20 degC <= 900", "temperature or a difference"),
        ("T_exh - T_rise <= 900", "temperature or a difference"),
        ("T_oil / T_exh <= 1", "divides temperatures"),
        ("p_in * (1 + 10 %) <= 2", "give both a unit"),
        ("p_in <= 2 p_exh", "not a known unit"),
        ("p_in ** 2 bar <= 2", "exponent"),
    ],
)
def test_what_is_wrong_or_unclear_is_refused(text, message):
    with pytest.raises(InputError, match=message) as refusal:
        excess(text)
    assert text in str(refusal.value)


@pytest.mark.parametrize(
    ("source", "unit", "value", "shown"),
    [
        ("p_exh - p_in", "", -30, "kPa"),
        ("p_exh - p_in", "hPa", -300, "hPa"),
        ("(p_exh - p_in) / 2", "bar", -0.15, "bar"),
        ("(p_in + p_exh + p_amb + p_amb + p_amb) / 5", "kPa", 114, "kPa"),
        ("p_in / p_exh", "", 1.25, ""),
        ("p_in / p_exh", "%", 125, "%"),
        ("torque * speed", "kW", 10 * math.pi, "kW"),
        ("fuel / power", "g/kWh", 225, "g/kWh"),
        ("nox / fuel", "", 100 / 9, "g/kg"),
        ("T_exh - T_oil", "", 636.85, "ΔK"),
        ("(T_oil + T_air) / 2", "K", 328.15, "K"),
        ("T_oil + 10 K", "degF", 212, "degF"),
        ("T_oil * (1 - share) + T_oil * share", "degC", 90, "degC"),
        ("spark + 2", "deg ATDC", -22, "deg ATDC"),
        ("p_in - p_amb", "barg", 0.5, "barg"),
        # Bare numbers that make the stated unit.
        ("torque * speed / 9549", "kW", 300000 / 9549, "kW"),
        ("air / speed * 30000", "mg/stroke", 500, "mg/stroke"),
        ("hc * fuel * 0.001587", "g/h", 7.1415, "g/h"),
        ("100 * p_exh / p_amb * 10", "%", 120, "%"),
        ("hc * (20.9 - 18) / (20.9 - egr)", "ppm", 500 * 2.9 / 0.9, "ppm"),
        ("hc / egr * fuel * 0.33", "g/h", 74.25, "g/h"),
        ("share * 0.5", "%", 0.125, "%"),
        ("T_oil + 273.15", "K", 363.15, "K"),
        ("x * p_in", "kPa", 3, "kPa"),
        ("-spark", "deg ATDC", -20, "deg ATDC"),
        ("speed * 10000 + cam * 100 + cam", "", 30003030, "deg"),
    ],
)
def test_a_derived_channel_has_its_unit(source, unit, value, shown):
    assert channel(source, unit) == (pytest.approx(value), shown)


@pytest.mark.parametrize(
    ("source", "unit"), [("p_in - p_exh", "Nm"), ("air / fuel / 14.7", "-"), ("T_exh - 20", "degC")]
)
def test_a_derived_channel_in_a_doubtful_unit_is_refused(source, unit):
    with pytest.raises(InputError, match=r"\[channels\] new"):
        channel(source, unit)


def test_a_limit_knows_the_unit_of_a_derived_channel_that_states_none():
    formulas = {"bsfc": "fuel / power", "dp": "p_exh - p_in", "ratio": "dp / p_in"}
    _, derivations = define_channels(DATA, {n: ChannelSettings(source=f) for n, f in formulas.items()})
    assert excess("bsfc <= 200 g/kWh", derivations) == pytest.approx(25)
    assert excess("dp <= -40", derivations) == pytest.approx(10)
    assert excess("ratio <= -30 %", derivations) == pytest.approx(10)


def test_a_derived_channel_reads_its_operands_in_the_units_that_it_was_written_for():
    entries = {"twice": ChannelSettings(source="2 * p_in"), "p_in": ChannelSettings(unit="kPa")}
    data, derivations = define_channels(DATA, entries)
    modelled = Dataset({"p_in [kPa]": data["p_in"]})
    (limit,) = scope(derivations, modelled).limits(["twice <= 2"])
    assert limit.excess({"p_in": 150}) == pytest.approx(1)


def test_a_stored_derivation_is_evaluated_as_it_was_stored():
    stored = Derivation(Channel("gap"), "p_exh - p_in", (Channel("p_exh", "kPa"), Channel("p_in", "bar")))
    assert derive(DATA, ["gap"], [stored])["gap"] == pytest.approx(118.5)
    assert excess("gap <= 100", [stored]) == pytest.approx(18.5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("p_in - p_exh", 0.3), ("p_in / p_exh", 1.25), ("fuel + nox", 9.1), ("fuel + 2 * nox", 209)],
)
def test_an_objective_is_converted_but_keeps_its_weights(text, expected):
    assert scope().objective(text, "minimize")(VALUES) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "met"),
    [
        ("p_in > p_exh", True),
        ("p_in == 150 kPa", True),
        ("363.15 K <= T_oil <= 194 degF", True),
        ("T_exh > 800 degC", False),
    ],
)
def test_a_condition_converts_and_stays_exact(text, met):
    assert Condition.parse(text).judge(DATA)[0].tolist() == [met]


def test_a_unit_is_never_dropped_where_formulas_know_none():
    with pytest.raises(InputError, match="cannot have a unit here"):
        Expression.parse("a + 5 kPa")({"a": 1})


PRESSURES = {"bar": 1, "kPa": 100, "hPa": 1000, "psi": 14.503773773}
SCALES = {"degC": (1, 0), "K": (1, 273.15), "degF": (1.8, 32)}


@given(st.lists(st.sampled_from(list(PRESSURES)), min_size=3, max_size=3), st.permutations(list(SCALES)))
def test_the_units_of_the_file_do_not_change_a_result(pressures, scales):
    columns = {f"p{i} [{unit}]": (i + 1) * PRESSURES[unit] for i, unit in enumerate(pressures)}
    columns |= {f"T{i} [{u}]": 40 * i * SCALES[u][0] + SCALES[u][1] for i, u in enumerate(scales)}
    expected = {
        ("max(p0, p1) - p2 + 50 kPa", "bar"): -0.5,
        ("(p2 - p0) / p1", "-"): 1,
        ("(T0 + T1) / 2 + 10 K", "degC"): 30,
        ("abs(T0 - min(T1, T2)) / (T2 - T0)", "%"): 50,
    }
    for (source, unit), value in expected.items():
        data, _ = define_channels(Dataset(columns), {"new": ChannelSettings(source=source, unit=unit)})
        assert data["new"] == pytest.approx(value)


LEAVES = st.sampled_from([*DATA.names, "0", "2", "273.15", "1e300", "1e-300", "5 kPa", "20 degC", "10 %"])
FORMULAS = st.recursive(
    LEAVES,
    lambda parts: (
        st.builds("({} {} {})".format, parts, st.sampled_from(["+", "-", "*", "/", "**"]), parts)
        | st.builds("{}({})".format, st.sampled_from(["-", "abs", "sqrt", "log", "sin"]), parts)
        | st.builds("max({}, {}, {})".format, parts, parts, parts)
    ),
    max_leaves=6,
)


@given(FORMULAS, FORMULAS, st.sampled_from(["", "kPa", "degC", "%"]))
def test_any_formula_gives_a_value_or_a_message(left, right, unit):
    for attempt in (lambda: excess(f"{left} <= {right}"), lambda: channel(left, unit)[0]):
        try:
            assert isinstance(attempt(), float | np.floating)
        except InputError as error:
            assert str(error)
