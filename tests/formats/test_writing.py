import numpy as np
import openpyxl
import pytest

from kennfeld import Dataset, InputError, read
from kennfeld.formats import write_table

DATA = Dataset(
    {
        "speed [rpm]": [1000, 2000.5, 3000],
        "T oil [°C]": [0.1, np.nan, -1.25e-7],
        "=remark": ["=1+1", 'a, "b"', "@cell"],
    }
)


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_table_reads_back_equal(tmp_path, ending):
    write_table(tmp_path / f"table.{ending}", DATA)
    back = read(tmp_path / f"table.{ending}")
    assert [channel for channel, _ in back.items()] == [channel for channel, _ in DATA.items()]
    for name in DATA:
        np.testing.assert_array_equal(back[name], DATA[name])


def test_text_is_no_formula(tmp_path):
    write_table(tmp_path / "table.csv", DATA)
    assert (tmp_path / "table.csv").read_text("utf-8-sig").splitlines()[:2] == [
        "speed [rpm],T oil [°C],'=remark",
        "1000,0.1,'=1+1",
    ]
    write_table(tmp_path / "table.xlsx", DATA)
    sheet = openpyxl.load_workbook(tmp_path / "table.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["C"][:2]] == [("=remark", "s"), ("=1+1", "s")]


def test_an_unknown_ending_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.csv or \.xlsx"):
        write_table(tmp_path / "table.doc", DATA)


def test_a_table_that_is_too_long_for_a_worksheet_is_not_cut_short(tmp_path):
    with pytest.raises(InputError, match="1,048,576 rows of 1 channels do not fit"):
        write_table(tmp_path / "long.xlsx", Dataset({"n": np.zeros(2**20)}))
