import numpy as np
import openpyxl
import pandas as pd
import pytest
from dcmReader.dcm_reader import DcmReader

from kennfeld import Channel, InputError, Map
from kennfeld.formats import write_maps

SPEED, LOAD = [1000.0, 2000.0, 3000.0], [20.0, 80.0]
AXES = (Channel("speed", "rpm"), Channel("load", "%"))
SUM = Map("KF_SUM", SPEED, LOAD, [[s + y / 1000 for s in SPEED] for y in LOAD], Channel("sum", "°C"), AXES)


def by_dcm_reader(path):
    reader = DcmReader()
    reader.read(str(path))
    return reader


def test_dcm_has_speed_across_and_load_down(tmp_path):
    write_maps(tmp_path / "maps.dcm", [SUM])
    (found,) = by_dcm_reader(tmp_path / "maps.dcm").get_characteristic_maps()
    assert (found.name, found.x_dimension, found.y_dimension) == ("KF_SUM", 3, 2)
    assert (found.unit_x, found.unit_y, found.unit_values) == ("rpm", "%", "°C")
    assert found.values == {y: {s: s + y / 1000 for s in SPEED} for y in LOAD}


def test_xlsx_has_speed_across_and_load_down(tmp_path):
    write_maps(tmp_path / "maps.xlsx", [SUM])
    rows = list(openpyxl.load_workbook(tmp_path / "maps.xlsx")["KF_SUM"].values)
    assert rows[3:] == [
        ("load [%] \\ speed [rpm]", 1000, 2000, 3000),
        (20, 1000.02, 2000.02, 3000.02),
        (80, 1000.08, 2000.08, 3000.08),
    ]


def test_csv_has_one_row_a_cell(tmp_path):
    marks = np.array([["", "", ""], ["", "", "extrapolated"]])
    write_maps(tmp_path / "maps.csv", [SUM], marks=marks)
    table = pd.read_csv(tmp_path / "maps.csv")
    np.testing.assert_allclose(table["KF_SUM [°C]"], table["speed [rpm]"] + table["load [%]"] / 1000)
    assert table.dropna().to_numpy()[:, :2].tolist() == [[3000, 80]]


def test_eight_values_wrap_as_six_and_two_and_keep_every_digit(tmp_path):
    values = [0.1, 1 / 3, -2.5e-9, 1e15, 7, 0, np.pi, -0.75]
    write_maps(tmp_path / "curve.dcm", [Map("KL", np.arange(8), None, values)])
    lines = [line.split() for line in (tmp_path / "curve.dcm").read_text().splitlines()]
    assert [len(line) - 1 for line in lines if line[:1] == ["WERT"]] == [6, 2]
    (found,) = by_dcm_reader(tmp_path / "curve.dcm").get_characteristic_lines()
    assert found.values == dict(enumerate(values))


def test_text_cannot_end_a_dcm_string_or_start_a_block(tmp_path):
    nasty = 'a"\nEND\nFESTWERT K 1\n WERT 1\nEND'
    table = Map("KF", SPEED, LOAD, SUM.values, Channel(nasty, nasty), AXES)
    write_maps(tmp_path / "maps.dcm", [table], title=nasty)
    reader = by_dcm_reader(tmp_path / "maps.dcm")
    assert reader.get_parameters() == []
    assert reader.get_characteristic_maps()[0].values[80][3000] == 3000.08


def test_text_is_no_formula_in_a_workbook(tmp_path):
    axes = (Channel("=1+1"), Channel("=2+2"))
    write_maps(tmp_path / "maps.xlsx", [Map("KF", SPEED, LOAD, SUM.values, axes=axes)], title="=SUM(1,2)")
    sheet = openpyxl.load_workbook(tmp_path / "maps.xlsx")["KF"]
    assert sheet["A2"].value == "=SUM(1,2)"
    assert all(cell.data_type != "f" for row in sheet for cell in row)


def test_a_marked_cell_is_shaded_and_says_why(tmp_path):
    write_maps(tmp_path / "maps.xlsx", [SUM], marks=np.array([["", "hole", ""], ["", "", ""]]))
    sheet = openpyxl.load_workbook(tmp_path / "maps.xlsx")["KF_SUM"]
    assert [cell.coordinate for row in sheet for cell in row if cell.comment] == ["C5"]
    assert sheet["C5"].fill.fgColor.rgb != sheet["B5"].fill.fgColor.rgb


def test_labels_that_excel_refuses_as_sheet_names_get_their_own_sheets(tmp_path):
    labels = ["History", "KF[1]", "K" * 40 + "a", "K" * 40 + "b"]
    write_maps(tmp_path / "maps.xlsx", [Map(label, SPEED, None, SPEED) for label in labels])
    workbook = openpyxl.load_workbook(tmp_path / "maps.xlsx")
    assert [sheet["A1"].value.partition(":")[0] for sheet in workbook] == labels


@pytest.mark.parametrize(
    ("name", "maps", "message"),
    [
        ("maps.hex", [SUM], "change the ending"),
        ("maps.csv", [SUM, Map("KL", SPEED, None, SPEED)], "share their axes"),
        ("maps.dcm", [SUM, SUM], 'two maps are labelled "KF_SUM"'),
        ("maps.csv", [], "no maps"),
    ],
)
def test_refusals_write_nothing(tmp_path, name, maps, message):
    with pytest.raises(InputError, match=message):
        write_maps(tmp_path / name, maps)
    assert not list(tmp_path.iterdir())


def test_marks_must_have_the_shape_of_the_values(tmp_path):
    table = Map("KF", [0, 1, 2], [0, 1], np.zeros((2, 3)))
    with pytest.raises(InputError, match=r"marks of KF have the shape \(3, 2\)"):
        write_maps(tmp_path / "maps.dcm", [table], marks=np.full((3, 2), "extrapolated"))
