import openpyxl
import pytest
import xlsxwriter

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
        ([*GRID, [10, "#REF!", "#REF!", "#REF!"]], "row 4, column 2"),
        ([*GRID, [10, "=B3-1", "=C3-1", "=D3-1"]], "row 4, column 2 has a formula without a saved value"),
        ([*GRID, [10, 1, 2, 3, 4]], "row 4 has more values"),
        ([[0, 1000, 2000, 3000], *GRID[1:]], "no number in the corner"),
        ([["only words"]], "holds no map"),
    ],
)
def test_refusals(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_sheets(tmp_path, KF=rows)


@pytest.mark.parametrize(
    ("unit", "expected"), [("%", [[57, 85], [90, 95]]), ("-", [[0.57, 0.85], [0.9, 0.95]])]
)
def test_cells_that_are_shown_as_percentages_are_read_in_the_stated_unit(tmp_path, unit, expected):
    with xlsxwriter.Workbook(tmp_path / "maps.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        percent = workbook.add_format({"num_format": "0%"})
        sheet.write("A1", f"KF_VE [{unit}]")
        sheet.write_row("A2", ["load [%] \\ speed [rpm]", 1000, 2000])
        sheet.write_row("A3", [0.2, 0.57, 0.85], percent)
        sheet.write_row("A4", [0.8, 0.9, 0.95], percent)
    table = read_calibration(tmp_path / "maps.xlsx")["KF_VE"]
    assert (table.x.tolist(), table.y.tolist(), table.values.tolist()) == ([1000, 2000], [20, 80], expected)


def test_a_formula_without_a_saved_value_is_no_fault_away_from_the_map(tmp_path):
    found = read_sheets(tmp_path, KF=[*GRID, [], ["Highest", "=MAX(B2:D3)"]])
    assert found["KF"].values.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_the_zero_that_a_program_wrote_for_a_formula_is_no_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "maps.xlsx") as workbook:
        sheet = workbook.add_worksheet("KF")
        for position, row in enumerate([*GRID, [10, "=B3-1", "=C3-1", "=D3-1"]]):
            sheet.write_row(position, 0, row)
    with pytest.raises(InputError, match="formula without a saved value"):
        read_calibration(tmp_path / "maps.xlsx")
