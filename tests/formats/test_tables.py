import numpy as np
import pytest

import kennfeld as kf
from kennfeld import InputError, read

NAN = np.nan


@pytest.fixture
def text(tmp_path):
    def read_text(content, encoding="utf-8", **options):
        (tmp_path / "bench.csv").write_bytes(content.encode(encoding))
        return read(tmp_path / "bench.csv", **options)

    return read_text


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
        "speed [rpm],torque [Nm],note\n" + "1500,45.25,ok\n" * 9 + "2500,80.5,o\0k\n"
    )
    with pytest.raises(kf.InputError, match="row 11 holds a NUL"):
        kf.read(tmp_path / "a.csv")
