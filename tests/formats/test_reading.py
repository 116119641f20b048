import numpy as np
import pytest

import kennfeld as kf
from kennfeld import InputError
from kennfeld.report.sections.data import reading_notes

NAN = np.nan


@pytest.mark.parametrize(
    "content",
    [
        "speed [rpm],torque [Nm]\n1000,80.5\n2000,-95.25\n",
        "speed [rpm];torque [Nm];\r\n1000;80,5;\r\n2000;-95,25;\r\n",
        'speed (rpm),torque (Nm)\n1000,"80,5"\n2000,"−95,25"',
        "Bench 4, engine 7\n\nspeed\ttorque\nrpm\tNm\n1000\t80.5\n\n2000\t-95.25\n",
        "# exported today\nspeed  torque\n[rpm]  [Nm]\n 1000   80.5\n 2000  -95.25\n",
        "speed [rpm];torque [Nm]\n1.000;80,5\nspeed [rpm];torque [Nm]\n2.000;-95,25\n",
        ",speed [rpm],,torque [Nm]\n,1000,,80.5\n,,,\n,2000,,-95.25\n",
        "```csv\nspeed [rpm],torque [Nm]\n1000,80.5\n2000,-95.25\n```\n",
        "| speed [rpm] | torque [Nm] |\n|---|---:|\n| 1000 | 80.5 |\n| 2000 | -95.25 |\n",
        "speed,torque\n1000 rpm,80.5Nm\n2000 1/min,-95.25 Nm\n",
        "speed [rpm],torque [Nm]\n\uff11\uff10\uff10\uff10,\uff18\uff10\uff0e\uff15\n2000,95.25-\n",
        "sep=;\rspeed [rpm];torque [Nm]\r1\u00a0000;8,05E+01\r2 000;-95,25\r",
        'speed [rpm],torque [Nm]\n"1,000",80.5\n"2,000",-95.25\n',
        "Engine;4711\nDate;2025-02-03\nLimits;0;100\n\nspeed [rpm];torque [Nm]\n1000;80,5\n2000;-95,25\n",
        "Set,Measured\nspeed,torque\nrpm,Nm\nREAL,DOUBLE\n1000,80.5\n2000,-95.25\n",
        "# speed [rpm] torque [Nm]\n1.0e3 8.05D+01\n# 1500 0\n2.0e3 -95.25\n",
        "speed [rpm]   torque [Nm]\n-----------   -----------\n1000          80.5\n2000          -95.25\n",
        "speed [rpm]\ttorque [Nm]\n1000\t80.5\nMARK 001\n2000\t-95.25\nMean\t-7.375\nEnd of file\n",
        "speed [rpm],torque [Nm]\n1000,80.5\n\ufeffspeed [rpm],torque [Nm]\n2000,-95.25\n",
    ],
)
def test_every_dialect_gives_the_same_table(text, content):
    data = text(content)
    assert [channel.header for channel, _ in data.items()] == ["speed [rpm]", "torque [Nm]"]
    assert data.matrix(data.names).tolist() == [[1000, 80.5], [2000, -95.25]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(text, encoding):
    data = text("Öltemperatur [°C];n\n90;1\n91;2\n", encoding)
    assert (data.names[0], data.unit("öltemperatur")) == ("Öltemperatur", "°C")


def test_missing_values_and_sentinels(text):
    data = text("a,b\n1,n.a.\n2,#N/A\n3,-\n4,-9999\n5,off\n6,7\n", missing_values=[-9999, "off"])
    np.testing.assert_array_equal(data["b"], [NAN] * 5 + [7])


def test_a_word_among_numbers_is_named_when_the_column_is_used(text):
    data = text("Title\na,NOx\n1,2\n\n3,oops\n5,6\n")
    assert data.rows.tolist() == [3, 5, 6]
    with pytest.raises(InputError, match=r'bench.csv, row 5, "NOx": "oops" is not a number'):
        data.numbers("NOx")


def test_1_234_alone_is_ambiguous_and_with_0_5_beside_it_is_not(text):
    with pytest.raises(InputError, match="set decimal"):
        text("n;a\n1;1,234\n2;2,345\n").numbers("a")
    assert text("n;a\n1;1,234\n2;2,345\n", decimal=".")["a"].tolist() == [1234, 2345]
    assert text("n;a\n0,5;1,234\n2;2,345\n")["a"].tolist() == [1.234, 2.345]


def test_two_channels_of_one_name_are_both_listed_and_neither_is_picked(text):
    data = text("T_oil,T_oil\n1,2\n3,4\n")
    assert data.names == ["T_oil #1", "T_oil #2"]
    with pytest.raises(InputError, match='"T_oil #1" or "T_oil #2"'):
        data["T_oil"]


def test_a_word_in_a_single_column_starts_no_new_table(text):
    data = text("n\n1\nPaused\n2\n3\n4\n")
    assert (data.names, len(data)) == (["n"], 5)


def test_no_header(text):
    assert text("1 2\n3 4\n5 6\n")["column_2"].tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "row 3: 3 values under 2 names"),
        ("id,a\nx,2\ny,4\nTotal,6\n", 'row 4: "Total" is a summary'),
    ],
)
def test_refusals(text, content, message):
    with pytest.raises(InputError, match=message):
        text(content)


def test_a_nul_byte_is_named_by_its_row(tmp_path):
    (tmp_path / "a.csv").write_text(
        "speed [rpm],torque [Nm],note\n" + "1500,45.25,ok\n" * 9 + "2500,80\0\0\0\n"
    )
    with pytest.raises(kf.InputError, match="row 11 holds a NUL"):
        kf.read(tmp_path / "a.csv")


def test_a_nul_that_pads_a_text_is_dropped(text):
    assert text("n,note\n1,ok\0\n2,fine\n")["note"].tolist() == ["ok", "fine"]


def test_rows_that_are_not_data_are_listed(text):
    data = text("n,a,b\n1,2,3\n2,4,5\nTotal,6,8\n")
    assert (data["a"].tolist(), data.notes) == ([2, 4], ('Not read as data in bench.csv: row 4 ("Total").',))


def test_a_typo_in_the_first_row_does_not_move_the_header(text):
    data = text("a,b\noops,2\n3,4\n5,6\n")
    assert (data.names, data["b"].tolist()) == (["a", "b"], [2, 4, 6])


@pytest.mark.parametrize(
    "preamble",
    [
        "Test 4\tcold\tA\n",
        "LabVIEW Measurement\nChannels\t2\nSamples\t1\t1\nY_Unit_Label\tV\tV\nDelta_X\t0.1\t0.1\n",
        "".join(f"Description of sensor {n}: as calibrated\n" for n in range(1500)),
    ],
    ids=["title", "details", "long"],
)
def test_preambles(text, preamble):
    data = text(preamble + "T\tV\th\n" + "0.1\t1.5\t2.5\n" * 300)
    assert (data.names, len(data)) == (["T", "V", "h"], 300)


def test_inspecting_explains_a_spoilt_column_but_not_remarks_or_dates(text):
    notes = reading_notes(text("day,a,note\n2025-02-03,1,ok\n2025-02-04,oops,ok\n2025-02-05,3,hot\n"))
    assert [note.split(":")[0] for note in notes] == ['bench.csv, row 3, "a"']


def test_numbered_columns_are_a_header(text):
    assert text("angle,1,2,3\n0,5.5,5.6,5.7\n1,6.5,6.6,6.7\n")["2"].tolist() == [5.6, 6.6]


def test_names_with_spaces_in_aligned_columns(text):
    data = text("Engine speed   Oil temp   Note\n1000   80.5   cold start\n2000   90.5   ok\n")
    assert (data["oil temp"].tolist(), data["note"].tolist()) == ([80.5, 90.5], ["cold start", "ok"])


def test_an_accent_saved_as_a_separate_character_is_the_same_name_and_label(text):
    data = text("O\u0308l,mode\n1,gepru\u0308ft\n2,geprüft\n")
    assert (data.names[0], set(data["mode"])) == ("Öl", {"geprüft"})


def test_a_no_break_space_in_a_label_is_a_space(text):
    assert set(text("n,mode\n1,full\u00a0load\n2,full load\n")["mode"]) == {"full load"}


def test_text_saved_with_the_ending_of_a_workbook(text):
    assert text("a\tb\n1\t2\n3\t4\n", name="export.xls")["b"].tolist() == [2, 4]


def test_only_the_named_channels_and_the_clock_are_loaded(text):
    assert text("time,a,b\n0,1,2\n1,3,4\n", channels=["B"]).names == ["time", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n;a\n1;1.234\n2;2.345\n", "set decimal"),
        ("n;a\n1;1,5\n2;2.5\n3;3,5\n", 'row 3, "a": "2.5" has another decimal sign'),
        ("n,a\n1,2 bar\n2,300 kPa\n", '"300 kPa" is not in bar'),
        ("n,a [bar]\n1,2\n2,300 kPa\n", '"300 kPa" is not in bar'),
        ("n,a\n1,20%\n2,0.3\n", '"0.3" could be a percentage or a fraction'),
        ("n,a\n1,5\n2,(12.5)\n", "could be negative"),
        ("n;a\n1;2,5\n2;01.05.2025\n3;3,5\n", "date among numbers"),
        ("n,a\n1,5\n2,10³\n", "is not a number"),
        ("n,a\n1,5\n2,1_0\n", "is not a number"),
        ("n,a\n1,5\n2,ca. 7\n", "is not a number"),
        ("n a b\n1 2 3\n4 6\n7 8 9\n1 2 3\n", "row 3: 2 values under 3 names"),
        ("n,a,\n1,2,\n3,4,5,\n6,7,\n", "row 3: 3 values under 2 names"),
        ('n,a\n1,"2\n3,4\n5,6\n', "quotation marks"),
        ("a\n1,5\n2,5\n3,5\n", "names that do not fit"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "names that do not fit"),
        ("a,b\n1 000,2\n2 000,3\n", "names that do not fit"),
        ("id,a\nP1,err\nP2,3\nP3,4\n", 'row 2, "a": "err"'),
        ("a,b\nbar,Nm\n1,2\n3,4\na,b\nkPa,Nm\n5,6\n7,8\n", 'row 6, "a": "kPa"'),
    ],
)
def test_what_is_ambiguous_is_never_guessed(text, content, message):
    with pytest.raises(InputError, match=message):
        text(content).numbers("a")


def test_the_delimiter_settles_a_single_column(text):
    assert text("a\n1,5\n2,5\n", delimiter=";")["a"].tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    ("content", "as_point", "as_comma"),
    [
        ("a\tM\n800\t80\n1.500\t90\n", [800, 1.5], [800, 1500]),
        ("a\tM\n1.500\t80\n2.000\t90\n", [1.5, 2], [1500, 2000]),
        ("a;M\n1.050;80,5\n1.002;90,5\n", [1.05, 1.002], [1050, 1002]),
        ("a;M\n1,050;80.5\n1;90.5\n", [1050, 1], [1.05, 1]),
    ],
)
def test_three_digits_after_a_mark_need_the_setting(text, content, as_point, as_comma):
    with pytest.raises(InputError, match="set decimal"):
        text(content).numbers("a")
    for decimal, expected in ((".", as_point), (",", as_comma)):
        data = text(content, decimal=decimal)
        assert (data.numbers("a").tolist(), int(data.numbers("M")[0])) == (expected, 80)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a\tn\n1.050\t1500\n1.002\t800\n", [1.05, 1.002]),
        ("a\tT\n1.050\t80.125\n1.002\t81.250\n", [1.05, 1.002]),
        ("a;M\n800;80,5\n1.500;90,5\n", [800, 1500]),
        ("a;M\n1.200;1.080,5\n1.500;90,5\n", [1200, 1500]),
        ("a [hPa];M\n1.013;80,5\n1.002;90,5\n", [1013, 1002]),
    ],
)
def test_three_digits_after_a_mark_that_the_file_explains(text, content, expected):
    assert text(content).numbers("a").tolist() == expected


@pytest.mark.parametrize("head", ["n,M,note", "n,M,", "n,M"])
@pytest.mark.parametrize("end", ["6000,265,Total\n", "1750,85,Mean\n2000,90,Max\n"])
def test_a_summary_labelled_in_the_last_column(text, head, end):
    spare = "," * (head.count(",") - 1)
    data = text(f"{head}\n1500,80{spare}\n2000,90{spare}\n2500,95{spare}\n{end}")
    assert (data["n"].tolist(), "row 5" in data.notes[0]) == ([1500, 2000, 2500], True)


def test_a_total_in_a_later_column_of_numbers(text):
    assert text("n,T\n1500,3\n2000,4\n2500,5\n6000,Total\n")["n"].tolist() == [1500, 2000, 2500]


def test_a_short_last_row_with_a_line_break_is_listed(text):
    assert "row 4 is shorter" in text("n,M,x\n1,80,3\n2,90,4\n3,95\n").notes[0]


def test_a_label_on_every_row_is_no_summary(text):
    assert len(text("n,M,kind\n1500,80,mean\n2000,90,mean\n")) == 2


@pytest.mark.parametrize("delimiter", ",;\t ")
def test_a_last_line_that_is_cut_off(text, delimiter):
    data = text("time,speed,torque\n0,1500,80\n1,2000,90\n2,25".replace(",", delimiter))
    assert data["speed"].tolist() == [1500, 2000]
    assert data.notes == ("Not read as data in bench.csv: row 4 (cut off).",)


@pytest.mark.parametrize("rows", ["1,80,3\n2,90\n3,95", "1,80,\n2,90,\n3,95", "1,80,3\n2,90,4\n3,95,"])
def test_a_last_row_without_its_last_value_is_not_cut_off(text, rows):
    assert text("n,M,x\n" + rows)["M"].tolist() == [80, 90, 95]


def test_stacking_never_mixes_angles_before_and_after_dead_centre():
    plain, before, after = (
        kf.Dataset({f"spark [{unit}]": [value]}, source=f"{unit}.csv")
        for unit, value in (("deg", 10), ("deg BTDC", 20), ("deg ATDC", -30))
    )
    for tables in ([plain, before, after], [after, plain, before]):
        with pytest.raises(InputError, match=r'deg.csv: "spark \[deg\]" could be in deg .TDC or in'):
            kf.formats.stack(tables)
    assert kf.formats.stack([before, after])["spark"].tolist() == [20, 30]
    assert kf.formats.stack([plain, before]).numbers("spark", "deg ATDC").tolist() == [-10, -20]


def test_a_new_file_that_sorts_first_never_changes_the_unit(tmp_path):
    (tmp_path / "day2.csv").write_text("n,T_exh [K]\n1,1073.15\n2,973.15\n")
    assert kf.formats.read_many(tmp_path / "day*.csv")[0].unit("T_exh") == "K"
    (tmp_path / "day10.csv").write_text("n,T_exh [degC]\n1,800\n2,700\n")
    with pytest.raises(InputError, match=r"in degC in day10.csv and in K in day2.csv; say which"):
        kf.formats.read_many(tmp_path / "day*.csv")
    stated = kf.formats.read_many(tmp_path / "day*.csv", units={"T_exh": "K"})
    listed = kf.formats.read_many([tmp_path / "day2.csv", tmp_path / "day10.csv"])
    for table in (*stated, *listed):
        assert (table.unit("T_exh"), table["T_exh"][0]) == ("K", pytest.approx(1073.15))
    with pytest.raises(InputError, match='no channel "T_ex"'):
        kf.formats.read_many(tmp_path / "day*.csv", units={"T_ex": "K"})


def test_the_order_of_files_never_decides_what_a_condition_means(tmp_path):
    (tmp_path / "a.csv").write_text("n,T_exh [K]\n1,1173.15\n2,973.15\n")
    (tmp_path / "b.csv").write_text("n,T_exh [degC]\n3,900\n4,700\n")
    with pytest.raises(InputError, match='"T_exh < 1000" could be in either'):
        kf.formats.Source(file=tmp_path / "*.csv", keep="T_exh < 1000").load()
    kept = kf.formats.Source(file=tmp_path / "*.csv", keep="T_exh < 1000 K").load().stacked()
    assert kept["n"].tolist() == [2, 4]


def test_a_name_may_begin_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~old.csv").write_text("a,b\n1,2\n")
    assert kf.formats.read_many("~old.csv")[0]["b"].tolist() == [2]


def test_reading_no_files_is_a_mistake(tmp_path):
    with pytest.raises(InputError, match="no files to read"):
        kf.formats.read_many(tmp_path.glob("*.csv"))


def test_stacked_logs_remember_the_delays_that_were_undone():
    logs = [kf.Dataset({"time [s]": [start, start + 1], "NOx": [1, 2]}) for start in (0, 2)]
    assert kf.formats.stack([kf.formats.advance(log, {"NOx": 1}) for log in logs]).advanced == {"NOx"}
