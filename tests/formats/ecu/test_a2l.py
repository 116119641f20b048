"""Datasets read through an A2L file. The expected values are worked out from the bytes."""

import pickle
import struct
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from ecu_files import a2l_text, block, intel_hex, s_records, write_ecu

from kennfeld import InputError, Map, read_calibration
from kennfeld.cli.commands import main
from kennfeld.core.dataset import Channel
from kennfeld.ecu.functions import EcuFunction
from kennfeld.ecu.strategy import Strategy
from kennfeld.formats import compare_calibrations, write_maps

CONVERSIONS = (
    block("COMPU_METHOD", 'ANGLE "" LINEAR "%5.2" "deg" COEFFS_LINEAR 0.75 -35.625')
    + block("COMPU_METHOD", 'SPEED "" RAT_FUNC "%5.0" "rpm" COEFFS 0 4 0 0 0 1')
    + block("COMPU_METHOD", 'LOAD "" LINEAR "%5.1" "%" COEFFS_LINEAR 0.5 0')
)
X_AXIS = block("AXIS_DESCR", "STD_AXIS nmot SPEED 4 0 8000")
Y_AXIS = block("AXIS_DESCR", "STD_AXIS rl LOAD 3 0 100")
LAYOUT = (
    "NO_AXIS_PTS_X 1 UBYTE NO_AXIS_PTS_Y 2 UBYTE AXIS_PTS_Y 3 UBYTE INDEX_INCR DIRECT "
    "AXIS_PTS_X 4 UWORD INDEX_INCR DIRECT FNC_VALUES 5 UBYTE ROW_DIR DIRECT"
)
SPARK = (
    CONVERSIONS
    + block("RECORD_LAYOUT", f"RL {LAYOUT}")
    + block("CHARACTERISTIC", f'KF_SPARK "Zündwinkel" MAP 0x1000 RL 0 ANGLE -10 60 {X_AXIS} {Y_AXIS}')
)
# 3 x 2 cells; loads of 40 and 160 halves; speeds of 4000, 8000 and 12000 quarters; the raw angles.
SPARK_BYTES = bytes.fromhex("03 02  28 a0  a00f 401f e02e  3c 3d 3e 46 47 48")
ANGLES = [[9.375, 10.125, 10.875], [16.875, 17.625, 18.375]]


@pytest.fixture
def read(tmp_path):
    def read(body=SPARK, data=SPARK_BYTES, **common):
        image, a2l = write_ecu(tmp_path, body, data, **common)
        return read_calibration(image, a2l=a2l)

    return read


def curve(data_type="UBYTE", method='IDENTICAL "" ""', limits="-1e9 1e9", extra=""):
    """A curve KL on the fixed breakpoints 10, 14 and 18."""
    axis = block("AXIS_DESCR", "FIX_AXIS u NO_COMPU_METHOD 3 0 99 FIX_AXIS_PAR 10 2 3")
    return (
        block("COMPU_METHOD", f'CM "" {method}')
        + block("RECORD_LAYOUT", f"RL_KL FNC_VALUES 1 {data_type} COLUMN_DIR DIRECT")
        + block("CHARACTERISTIC", f'KL "" CURVE 0x1000 RL_KL 0 CM {limits} {extra} {axis}')
    )


def test_a_map_has_the_names_units_and_values_of_its_description(read):
    spark = read()["KF_SPARK"]
    assert spark.x.tolist() == [1000, 2000, 3000]
    assert spark.y.tolist() == [20, 80]
    assert spark.values.tolist() == ANGLES
    assert spark.quantity == Channel("Zündwinkel", "deg")
    assert spark.axes == (Channel("nmot", "rpm"), Channel("rl", "%"))
    assert spark.storable.ends == (-9.375, 59.625)
    assert spark.storable.step == 0.75


def test_s_records_a_dos_ending_and_a_windows_encoding_are_read(tmp_path):
    (tmp_path / "ecu.s19").write_text(s_records(SPARK_BYTES, 0x80001000) + "\x1a")
    (tmp_path / "ecu.a2l").write_bytes(a2l_text(SPARK.replace("0x1000", "0x80001000")).encode("cp1252"))
    dataset = pickle.loads(pickle.dumps(read_calibration(tmp_path / "ecu.s19", a2l=tmp_path / "ecu.a2l")))
    assert dataset["KF_SPARK"].values.tolist() == ANGLES
    assert dataset["KF_SPARK"].quantity.name == "Zündwinkel"


@pytest.mark.parametrize(
    ("old", "new", "data"),
    [
        ("ROW_DIR", "COLUMN_DIR", "03 02  28 a0  a00f 401f e02e  3c 46 3d 47 3e 48"),
        ("UWORD INDEX_INCR", "UWORD INDEX_DECR", "03 02  28 a0  e02e 401f a00f  3e 3d 3c 48 47 46"),
        ("-10 60", "-10 60 BYTE_ORDER MSB_FIRST", "03 02  28 a0  0fa0 1f40 2ee0  3c 3d 3e 46 47 48"),
        ("RL NO", "RL RESERVED 0 BYTE NO", "ff 03 02  28 a0 ff  a00f 401f e02e  3c 3d 3e 46 47 48"),
        ("RL NO", "RL RESERVED 0 BYTE ALIGNMENT_WORD 1 NO", "ff 03 02 28 a0 a00f 401f e02e 3c3d3e 464748"),
        ("RL NO", "RL STATIC_ADDRESS_OFFSETS NO", "03 02 28a0ff ff a00f 401f e02e ffff 3c3d3e 464748"),
        ("RL NO", "RL STATIC_RECORD_LAYOUT NO", "0302 28a0ff ff a00f401fe02effff 3c3d3eff 464748ff ffffffff"),
        ("NO_AXIS_PTS_X 1 UBYTE", "FIX_NO_AXIS_PTS_X 3", "02  28 a0 ff  a00f 401f e02e  3c 3d 3e 46 47 48"),
    ],
)
def test_every_layout_of_the_same_map_reads_alike(read, old, new, data):
    spark = read(SPARK.replace(old, new), bytes.fromhex(data))["KF_SPARK"]
    assert (spark.x.tolist(), spark.y.tolist()) == ([1000, 2000, 3000], [20, 80])
    assert spark.values.tolist() == ANGLES


@pytest.mark.parametrize(
    ("data_type", "code", "values"),
    [
        ("SBYTE", "b", [-128, -1, 127]),
        ("SWORD", "h", [-300, 2, 30000]),
        ("ULONG", "I", [1, 70000, 4_000_000_000]),
        ("A_INT64", "q", [-(2**40), 0, 5]),
        ("FLOAT32_IEEE", "f", [-1.5, 0.15625, 1e6]),
        ("FLOAT64_IEEE", "d", [-0.1, 0.2, 1e-9]),
    ],
)
def test_data_types_in_the_common_byte_order(read, data_type, code, values):
    table = read(curve(data_type), struct.pack(f">3{code}", *values), common="BYTE_ORDER MSB_FIRST")["KL"]
    assert table.x.tolist() == [10, 14, 18]
    assert table.values.tolist() == values


TABLES = block("COMPU_TAB", 'T "" TAB_INTP 3 0 100 4 60 20 -20') + block(
    "COMPU_TAB", 'N "" TAB_NOINTP 4 1 7 4 9.5 16 11 20 50'
)


@pytest.mark.parametrize(
    ("method", "values", "wanted", "nearest"),
    [
        ('LINEAR "" "" COEFFS_LINEAR 0.1 0.2', [0.3, 0.6, 1.8], 0.74, 0.7),
        ('RAT_FUNC "" "" COEFFS 0 2 -10 0 0 5', [7.5, 15, 45], 11, 10),  # raw = (2 p - 10) / 5
        ('RAT_FUNC "" "" COEFFS 0 0 80 0 1 0', [80, 20, 5], 58, 40),  # raw = 80 / p
        ('RAT_FUNC "" "" COEFFS 1 0 0 0 0 1', [1, 2, 4], 2.98, 3),  # raw = p^2
        ('TAB_INTP "" "" COMPU_TAB_REF T', [90, 60, 0], 64, 60),
        ('TAB_NOINTP "" "" COMPU_TAB_REF N', [7, 9.5, 11], 31, 50),
        ('FORM "" "" ' + block("FORMULA", '"X1 * X1 / 4 + sqrt(X1)"'), [1.25, 6, 68], 22, 23.25),
    ],
)
def test_conversions_give_the_values_and_what_can_be_stored(read, method, values, wanted, nearest):
    table = read(curve(method=method, limits="0 100") + TABLES, bytes([1, 4, 16]))["KL"]
    assert table.values.tolist() == values
    assert table.storable.nearest(wanted) == nearest
    assert table.storable.holds(values).all()


def test_a_bit_mask_narrows_the_values_and_their_range(read):
    table = read(curve(extra="BIT_MASK 0x3C"), bytes([0b11000111, 0b00111100, 0b00010000]))["KL"]
    assert table.values.tolist() == [1, 15, 4]
    assert table.storable.ends == (0, 15)


OTHER_KINDS = (
    CONVERSIONS
    + block("RECORD_LAYOUT", "BYTES FNC_VALUES 1 UBYTE ROW_DIR DIRECT")
    + block("RECORD_LAYOUT", "AXIS NO_AXIS_PTS_X 1 UWORD AXIS_PTS_X 2 UWORD INDEX_INCR DIRECT")
    + block("COMPU_METHOD", 'MODES "" TAB_VERB "" "" COMPU_TAB_REF MODES')
    + block("COMPU_VTAB", 'MODES "" TAB_VERB 2 0 "eco" 1 "sport"')
    + block("AXIS_PTS", 'N_AXIS "" 0x1000 nmot AXIS 0 SPEED 8 0 8000')
    + block(
        "CHARACTERISTIC",
        'KL "" CURVE 0x1006 BYTES 0 LOAD 0 100 '
        + block("AXIS_DESCR", "COM_AXIS NO_INPUT_QUANTITY SPEED 8 0 8000 AXIS_PTS_REF N_AXIS"),
    )
    + block("CHARACTERISTIC", 'MODE "" VALUE 0x1008 BYTES 0 MODES 0 1')
    + block("CHARACTERISTIC", 'NAME "" ASCII 0x1009 BYTES 0 NO_COMPU_METHOD 0 255 NUMBER 4')
    + block("CHARACTERISTIC", 'BLOCK "" VAL_BLK 0x1006 BYTES 0 LOAD 0 100 MATRIX_DIM 3 2 1')
    + block("CHARACTERISTIC", 'CUBE "" CUBOID 0x1000 BYTES 0 LOAD 0 100')
)
OTHER_BYTES = bytes.fromhex("0200 a00f 401f  0a 15  01") + b"V8\0x"


@pytest.mark.parametrize("ending", [".dcm", ".cdfx"])
def test_an_image_is_written_as_a_dataset_without_what_cannot_be_read(read, tmp_path, ending):
    image = read(OTHER_KINDS, OTHER_BYTES)
    assert image.unread == ["CUBE"]
    image.write(tmp_path / f"copy{ending}")
    copy = read_calibration(tmp_path / f"copy{ending}")
    assert {label: parameter.values.tolist() for label, parameter in copy.parameters.items()} == {
        "N_AXIS": [1000, 2000],
        "KL": [5, 10.5],
        "MODE": "sport",
        "NAME": "V8",
        "BLOCK": [[5, 10.5, 0.5], [43, 28, 0]],
    }
    assert image["KL"].input_quantities == ("nmot",)
    assert compare_calibrations(image, copy) == []
    with pytest.raises(InputError, match="CUBE: its type CUBOID is not supported"):
        image.write(tmp_path / f"cube{ending}", labels=["CUBE"])
    with pytest.raises(InputError, match=r"written as \.dcm or \.cdfx"):
        image.write(tmp_path / "copy.hex")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ROW_DIR", "ALTERNATE_WITH_X", "order ALTERNATE_WITH_X of its values is not supported"),
        ("ROW_DIR DIRECT", "ROW_DIR PLONG", "addressing PLONG"),
        ("STD_AXIS rl", "RES_AXIS rl", "y axis of the type RES_AXIS"),
        ("0 8000", "0 8000 DEPOSIT DIFFERENCE", "DEPOSIT DIFFERENCE"),
        ("-10 60", "-10 60 BYTE_ORDER BIG_ENDIAN", "BYTE_ORDER BIG_ENDIAN"),
        ("-10 60", "-10 60 BIT_MASK 0x55", "BIT_MASK 0x55"),
        ("-10 60", "-10 60 ECU_ADDRESS_EXTENSION 2", "ECU_ADDRESS_EXTENSION 2"),
        ("RL NO", "RL OFFSET_X 9 UBYTE NO", "OFFSET_X in its record layout"),
        ("-10 60", "60 -10", "lower limit 60 is not below its upper limit -10"),
        ("0 ANGLE", "0 ANGEL", 'COMPU_METHOD "ANGEL" is missing'),
        ("0.75 -35.625", "0 1", "no distinct values"),
        ("LOAD 3 0 100", "LOAD three 0 100", "MAP with 1 valid AXIS_DESCR"),
        ("SPEED 4", "SPEED 2", "gives it 3 breakpoints, and the A2L allows 1 to 2"),
        ("MAP 0x1000", "MAP 0x2000", "0x2000 to 0x2000 are not all in the image"),
        ("FNC_VALUES 5 UBYTE", "FNC_VALUES 5 UWORD", "0x100a to 0x1015 are not all in the image"),
        ('LINEAR "%5.2" "deg"', 'FORM "" "" ' + block("FORMULA", '"X1^2"'), r'formula "X1\^2"'),
    ],
)
def test_what_cannot_be_read_is_an_error_only_for_its_own_label(read, capsys, old, new, message):
    dataset = read(SPARK.replace(old, new) + curve())
    assert list(dataset) == ["KL"]
    with pytest.raises(InputError, match=f"ecu.hex: KF_SPARK: .*{message}"):
        dataset["KF_SPARK"]
    assert capsys.readouterr().out == ""


def test_any_wrong_word_in_a_description_is_read_or_refused(read, tmp_path):
    rng = np.random.default_rng(0)
    bodies = [SPARK, OTHER_KINDS, curve(method='TAB_INTP "" "" COMPU_TAB_REF T') + TABLES]
    mistakes = ["", "0", "-1", "1e30", "nan", "inf", "X", "UWORD", "FLOAT32_IEEE", "0xFFFFFFFFFFFFFFFFFF"]
    for body, data in zip(bodies, [SPARK_BYTES, OTHER_BYTES, bytes([1, 4, 16])], strict=True):
        for _ in range(100):
            words = body.split()
            words[rng.integers(len(words))] = rng.choice(mistakes)
            with suppress(InputError):
                dataset = read(" ".join(words), data)
                dataset.with_maps(dataset.values()).write(tmp_path / "copy.dcm")
                compare_calibrations(
                    dataset, read_calibration(tmp_path / "copy.dcm", a2l=tmp_path / "ecu.a2l")
                )


def test_erased_memory_is_no_value(read):
    with pytest.raises(InputError, match="raw number nan"):
        read(curve("FLOAT32_IEEE"), b"\xff" * 12)["KL"]


def test_an_image_of_other_software_is_refused(read):
    version = block("MOD_PAR", '"" ADDR_EPK 0x1010 EPK "SW_12"')
    assert "KF_SPARK" in read(SPARK + version, SPARK_BYTES + b"SW_12")
    assert "KF_SPARK" in read(SPARK + version, SPARK_BYTES)
    with pytest.raises(InputError, match=r"its software is 'SW_11', but ecu\.a2l describes 'SW_12'"):
        read(SPARK + version, SPARK_BYTES + b"SW_11")


GOOD_HEX = intel_hex(SPARK_BYTES)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("ecu.hex", GOOD_HEX.replace("3C3D", "3C3E"), "damaged"),
        ("ecu.hex", GOOD_HEX.replace("3C3D", "3CZZ"), "damaged"),
        ("ecu.hex", GOOD_HEX.replace(":00000001FF", ""), "cut short"),
        ("ecu.hex", GOOD_HEX + GOOD_HEX, "an address twice"),
        ("ecu.hex", "", "neither Intel HEX nor S-records"),
        ("ecu.a2l", a2l_text(SPARK)[:400], "cut short"),
        ("ecu.a2l", a2l_text(SPARK.replace("/end CHARACTERISTIC", "")), "malformed"),
        ("ecu.a2l", a2l_text(SPARK, "ALIGNMENT_WORD two"), "MOD_COMMON is malformed"),
        ("ecu.a2l", a2l_text('/include "layouts.a2l"\n' + SPARK), 'includes "layouts.a2l"'),
    ],
    ids=range(9),
)
def test_a_damaged_file_is_refused(tmp_path, name, content, message):
    image, a2l = write_ecu(tmp_path, SPARK, SPARK_BYTES)
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_calibration(image, a2l=a2l)


def test_an_image_needs_its_description(tmp_path):
    image, _ = write_ecu(tmp_path, SPARK, SPARK_BYTES)
    with pytest.raises(InputError, match="name the ECU's A2L file"):
        read_calibration(image)


@pytest.mark.parametrize("value", [10.0, 60.375])
def test_only_values_that_the_ecu_can_store_are_taken(read, value):
    dataset = read()
    spark = dataset["KF_SPARK"]
    with pytest.raises(InputError, match=f"cannot store the value {value:g} in a UBYTE"):
        dataset.with_maps([replace(spark, values=np.full((2, 3), value))])
    with pytest.raises(InputError, match=r"cannot store the x breakpoint 1000\.1"):
        dataset.with_maps([replace(spark, x=spark.x + 0.1)])
    later = dataset.with_maps([replace(spark, values=spark.values + 0.75 + 1e-12)])
    assert np.array_equal(later["KF_SPARK"].values, np.add(ANGLES, 0.75))


def test_a_read_only_label_cannot_change(read):
    dataset = read(curve(extra="READ_ONLY"), bytes([1, 2, 3]))
    assert not dataset.with_maps([dataset["KL"]]).changed
    with pytest.raises(InputError, match="read-only"):
        dataset.with_maps([replace(dataset["KL"], values=[1, 2, 4])])


def test_swapped_input_quantities_are_refused(read):
    dataset = read()
    point = {"nmot": [2000], "RL": [20], "speed": [2000]}
    assert EcuFunction.parse("KF_SPARK(speed, RL)")(point, dataset).tolist() == [10.125]
    with pytest.raises(InputError, match=r'"RL" is given as the x axis of KF_SPARK.*nmot and then rl'):
        EcuFunction.parse("KF_SPARK(RL, speed)")(point, dataset)


@pytest.mark.parametrize(
    ("functions", "load"),
    [
        ({"y": "KF_SPARK(rl, speed)"}, "rl"),
        ({"rl": "100 * share", "y": "KF_SPARK(rl, speed)"}, "share"),
        ({"load": "rl", "y": "KF_SPARK(load, speed)"}, "rl"),
    ],
)
def test_a_strategy_with_swapped_input_quantities_is_refused(read, functions, load):
    inputs = {"speed": (1000, 3000), load: (0, 1)}
    with pytest.raises(InputError, match=r'y: "rl" is given as the x axis of KF_SPARK'):
        Strategy.parse(functions, inputs=inputs, tables=read())
    assert Strategy.parse({"y": f"KF_SPARK(speed, {load})"}, inputs=inputs, tables=read()).tables


def test_a_strategy_takes_no_single_value_that_disagrees_with_its_description(tmp_path):
    offset = block("CHARACTERISTIC", 'K_OFFSET "" VALUE 0x1000 RL 0 SPEED 0 60')
    layout = block("RECORD_LAYOUT", "RL FNC_VALUES 1 UBYTE ROW_DIR DIRECT")
    _, a2l = write_ecu(tmp_path, CONVERSIONS + layout + offset, b"\0")
    (tmp_path / "base.dcm").write_text(
        'KONSERVIERUNG_FORMAT 2.0\nFESTWERT K_OFFSET\n EINHEIT_W "rad/s"\n WERT 3\nEND\n'
    )
    given = {"inputs": {"nmot": (1000, 3000)}, "tables": read_calibration(tmp_path / "base.dcm", a2l=a2l)}
    with pytest.raises(InputError, match=r'K_OFFSET: its values are in "rad/s", but in "rpm"'):
        Strategy.parse({"y": "nmot + K_OFFSET"}, **given)
    assert not Strategy.parse({"y": "2 * nmot"}, **given).parameters
    replaced = Strategy.parse({"y": "nmot + K_OFFSET"}, parameters={"K_OFFSET [rpm]": 30}, **given)
    assert replaced.parameters[0].value == 30


def printed_dataset(tmp_path, ending, **changes):
    """The map with two decimals, as a calibration tool prints it, beside a label that the A2L lacks."""
    spark = Map("KF_SPARK", [1000, 2000, 3000.01], [20, 80], np.round(ANGLES, 2))
    write_maps(tmp_path / f"base{ending}", [replace(spark, **changes), Map("KL_NEW", [0, 1], None, [1, 2])])
    return read_calibration(tmp_path / f"base{ending}", a2l=write_ecu(tmp_path, SPARK, SPARK_BYTES)[1])


@pytest.mark.parametrize("ending", [".dcm", ".cdfx"])
def test_a_dataset_takes_the_values_that_the_ecu_would_hold(read, tmp_path, ending):
    dataset = printed_dataset(tmp_path, ending)
    assert dataset["KF_SPARK"].values.tolist() == ANGLES
    assert dataset["KF_SPARK"].axes == (Channel("nmot", "rpm"), Channel("rl", "%"))
    assert dataset["KL_NEW"].storable is None
    assert [difference.label for difference in compare_calibrations(read(), dataset)] == ["KL_NEW"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"values": np.full((2, 3), 200)}, r"holds 200, but its data type UBYTE runs from -35\.625"),
        ({"quantity": Channel("", "rad")}, r'values are in "rad", but in "deg" in ecu\.a2l'),
        ({"axes": (Channel("x", "%"), Channel("y", "rpm"))}, 'x breakpoints are in "%"'),
        ({"y": None, "values": [1, 2, 3]}, r"is a curve, but a map in ecu\.a2l"),
        ({"y": [1, 2, 3, 4], "values": np.ones((4, 3))}, r"4 y breakpoints, and ecu\.a2l allows 3"),
    ],
)
def test_a_label_that_contradicts_its_description_is_refused(tmp_path, changes, message):
    dataset = printed_dataset(tmp_path, ".dcm", **changes)
    assert list(dataset) == ["KL_NEW"]
    with pytest.raises(InputError, match=message):
        dataset["KF_SPARK"]


def test_the_description_of_another_ecu_is_refused(tmp_path):
    with pytest.raises(InputError, match="describes none of its labels"):
        printed_dataset(tmp_path, ".dcm", label="KF_OTHER")


@pytest.mark.parametrize("ending", [".dcm", ".cdfx"])
def test_a_label_is_added_to_an_image(read, tmp_path, ending):
    later = read().with_maps([Map("KL_NEW", [0, 1], None, [0.1, 2])], add=True)
    later.write(tmp_path / f"changed{ending}", changed_only=True)
    changed = read_calibration(tmp_path / f"changed{ending}")
    assert {label: table.values.tolist() for label, table in changed.items()} == {"KL_NEW": [0.1, 2]}


def test_diff_and_export_take_a_description(tmp_path, capsys):
    image, a2l = write_ecu(tmp_path, OTHER_KINDS, OTHER_BYTES)
    later = tmp_path / "later.s37"
    later.write_text(s_records(OTHER_BYTES.replace(b"\x01V8", b"\x00V8")))
    main(["diff", str(image), str(later), "--a2l", str(a2l)])
    printed = " ".join(capsys.readouterr().out.split())
    assert 'MODE: "sport" -> "eco"' in printed
    assert "not compared: CUBE" in printed
    main(["export", str(image), "--a2l", str(a2l), "--to", "c", "--out", str(tmp_path / "c")])
    assert "10.5" in (tmp_path / "c" / "maps.c").read_text()


def test_the_standards_demo_ecu_agrees_with_its_dataset(shared):
    demo = shared / "data" / "a2l" / "CDF20demo"
    image = read_calibration(demo.with_suffix(".hex"), a2l=demo.with_suffix(".a2l"))
    dataset = read_calibration(demo.with_suffix(".cdfx"))
    curves = [*dataset, "CDF20.axis.X_CU_AXIS_xU16_wU8", "CDF20.axis.Y_CU_AXIS_xU16_wU8"]
    assert len(curves) == 5
    for label in curves:
        stated = dataset.parameters[label]
        np.testing.assert_allclose(image[label].values, stated.values, rtol=1e-10)
        if label != "CDF20.curve.GKL_xCOM_wU16":
            assert np.array_equal(image[label].x, stated.axes[0].points)
    # At 0x810120 the image holds 0500 3400 3700 3800 4000 4200, and the A2L's conversion is the identity.
    # The dataset's breakpoints are 50 less, as if they had the conversion of the temperature axes.
    assert image["CDF20.curve.GKL_xCOM_wU16"].x.tolist() == [0x34, 0x37, 0x38, 0x40, 0x42]
    assert dataset["CDF20.curve.GKL_xCOM_wU16"].x.tolist() == [2, 5, 6, 14, 16]
