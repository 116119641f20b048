import re
from dataclasses import replace

import pytest
from dcmReader.dcm_reader import DcmReader

from kennfeld import InputError, read_calibration

SAMPLES = ["DEMO.DCM", "test1.DCM", "Sample.dcm"]
GETTERS = [name for name in dir(DcmReader) if name.startswith("get_") and name != "get_functions"]


def by_dcm_reader(path):
    reader = DcmReader()
    reader.read(str(path))
    return {item.name: (getter, item) for getter in GETTERS for item in getattr(reader, getter)()}


def essentials(path):
    def fields(item):
        kept = {key: value or None for key, value in vars(item).items() if re.match("value|text|unit", key)}
        if isinstance(kept.get("values"), list):  # dcmReader takes each wrapped line of a block for a row
            kept["values"] = [v for row in kept["values"] for v in (row if isinstance(row, list) else [row])]
        return kept

    return {name: (kind, fields(item)) for name, (kind, item) in by_dcm_reader(path).items()}


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_are_read_as_dcm_reader_reads_them(shared, name):
    path = shared / "data/formats" / name
    ours, theirs = read_calibration(path), by_dcm_reader(path)
    assert set(ours.parameters) == set(theirs)
    assert set(ours) == {label for label, (kind, _) in theirs.items() if "characteristic" in kind}
    for label, table in ours.items():
        rows = [dict(zip(table.x, row, strict=True)) for row in table.values.reshape(-1, len(table.x))]
        expected = theirs[label][1].values
        assert (rows[0] if table.y is None else dict(zip(table.y, rows, strict=True))) == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_survive_reading_and_writing(shared, tmp_path, name):
    path = shared / "data/formats" / name
    base = read_calibration(path)
    base.write(tmp_path / "copy.dcm")
    assert (tmp_path / "copy.dcm").read_bytes() == path.read_bytes()
    base.with_maps(base.values()).write(tmp_path / "rewritten.dcm")
    assert essentials(tmp_path / "rewritten.dcm") == essentials(path)
    base.write(tmp_path / "other.cdfx")
    read_calibration(tmp_path / "other.cdfx").write(tmp_path / "converted.dcm")
    converted, original = essentials(tmp_path / "converted.dcm"), essentials(path)
    assert {label: item for label, (_, item) in converted.items()} == {
        label: item for label, (_, item) in original.items()
    }


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_numbers_of_a_replaced_map_change(base_file, tmp_path, encoding, newline):
    path = base_file(encoding=encoding, newline=newline)
    base = read_calibration(path)
    curve = base["KL_COLD"]
    assert (curve.axes[0].unit, curve.values.tolist()) == ("°C", [8, 7, 6, 5, 4, 3, 2, 1])
    base.with_maps([replace(curve, values=curve.values / 8)]).write(tmp_path / "new.dcm")
    before, after = path.read_bytes(), (tmp_path / "new.dcm").read_bytes()
    assert after.startswith(before[: before.index(b"   ST/X -30")])
    assert after.endswith(before[before.rindex(b"END", 0, before.index(b"FESTWERT MODE")) :])
    assert after.count(b"\r\n") == before.count(b"\r\n")
    assert read_calibration(tmp_path / "new.dcm")["KL_COLD"].values.tolist() == [
        n / 8 for n in range(8, 0, -1)
    ]


def test_a_shared_axis_fills_in_for_missing_breakpoints(base_file):
    table = read_calibration(base_file(("L_AXIS\n   ST/X 1000 2000 3000\n", "L_AXIS\n")))["KF_IGN"]
    assert table.x.tolist() == [1000, 2000, 3000]
    assert table.values[1, 0] == 1000.08


def test_strings_enumerated_axes_and_preambles_are_kept(base_file, tmp_path):
    more = (
        'MODULKOPF Author "a"\nVARIANTENKODIERUNG\n KRITERIUM box man auto\nEND\n'
        'TEXTSTRING ID\n TEXT "v 1.2"\nEND\n'
        'KENNLINIE KL_GEAR 2\n ST_TX/X "first gear" "second"\n WERT 3.5 2.1\nEND\nFESTWERT T_MAX'
    )
    read_calibration(base_file(("FESTWERT T_MAX", more))).write(tmp_path / "a.cdfx")
    read_calibration(tmp_path / "a.cdfx").write(tmp_path / "b.dcm")
    back = read_calibration(tmp_path / "b.dcm")
    assert back.parameters["ID"].values.item() == "v 1.2"
    assert back.parameters["KL_GEAR"].axes[0].points.tolist() == ["first gear", "second"]
    assert list(back) == ["KF_IGN", "KL_COLD"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"eco mode"\nEND\n', '"eco mode"\n', "line 41: MODE has no END, so the file is cut short"),
        ("   WERT 2 1\nEND", "   WERT 2 1", "line 33: KL_COLD has no END before the block at line 40"),
        ("   WERT 2 1", "   WERT 2", "line 33: KL_COLD has 7 values under WERT, and its size calls for 8"),
        ("ST/X 40 90", "ST/X 40 90 99", "line 33: KL_COLD has 9 values under ST/X"),
        (
            "3000.02\n   ST/Y 80\n   WERT",
            "\n   ST/Y 80\n   WERT 3000.02",
            "line 26: KF_IGN has 2 values after",
        ),
        ("KF_IGN 3 2", "KF_IGN 2 3", "line 16: KF_IGN has 3 values under ST/X"),
        ("KF_IGN 3 2", "KF_IGN 3", 'line 16: expected "GRUPPENKENNFELD label nx ny"'),
        ("KF_IGN 3 2", "KF_IGN 30000 20000", "line 16: KF_IGN has more than 1000000 cells"),
        ("130.000", "130,5", 'line 7: T_MAX: "130,5" is not a number'),
        ("130.000", "nan", 'line 7: T_MAX: "nan" is not a number'),
        ("KENNLINIE KL", "KENLINIE KL", 'line 33: "KENLINIE" begins no block; did you mean "KENNLINIE"'),
        ("WERT 8", "WRT 8", 'line 37: "WRT" is no keyword in KL_COLD'),
        ("KONSERVIERUNG_FORMAT 2.0", "", "line 4: expected"),
        ("FESTWERT MODE", "FESTWERT T_MAX", 'line 41: "T_MAX" is there already, at line 4'),
        (
            "ST/X 1000 2000 3000",
            "ST/X 1000 2500 3000",
            "line 16: the ST/X of KF_IGN differ from its shared axis",
        ),
        ('"eco mode"', '"eco mode', "line 42: MODE: words need a quotation mark"),
    ],
)
def test_a_faulty_file_gives_file_line_and_cause(base_file, old, new, message):
    with pytest.raises(InputError, match=re.escape(f"base.dcm, {message}")):
        read_calibration(base_file((old, new)))
