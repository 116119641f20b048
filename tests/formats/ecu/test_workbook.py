import openpyxl
import pytest

from kennfeld import InputError, read_calibration

GRID = [["load [%] \\ speed [rpm]", 1000, 2000, 3000], [80, 4, 5, 6], [20, 1, 2, 3]]


def read_sheets(tmp_path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "maps.xlsx")
    return read_calibration(tmp_path / "maps.xlsx")


def test_a_sheet_names_its_only_map_and_a_falling_axis_is_turned(tmp_path):
    found = read_sheets(
        tmp_path, Notes=[["Revision", 3]], KF_IGN=[["Draft"], [], *([None, *r] for r in GRID)]
    )
    assert list(found) == ["KF_IGN"]
    table = found["KF_IGN"]
    assert (table.y.tolist(), table.values.tolist()) == ([20, 80], [[1, 2, 3], [4, 5, 6]])
    assert [axis.header for axis in table.axes] == ["speed [rpm]", "load [%]"]


def test_headings_name_several_grids_on_one_sheet(tmp_path):
    found = read_sheets(
        tmp_path, All=[["KF_A [deg]"], *GRID, [], ["KL_B"], ["T [K]", 300, 400], ["", 1, 0.5]]
    )
    assert (found["KF_A"].quantity.unit, found["KF_A"](3000, 80), found["KL_B"](350)) == ("deg", 6, 0.75)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*GRID, [10, 1, None, 3]], "row 4, column 3"),
        ([*GRID, [10, 1, 2, 3, 4]], "row 4 has more values"),
        ([[0, 1000, 2000, 3000], *GRID[1:]], "no number in the corner"),
        ([["only words"]], "holds no map"),
    ],
)
def test_refusals(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_sheets(tmp_path, KF=rows)
