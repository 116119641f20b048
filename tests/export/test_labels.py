"""Calibrating compiled C through the offsets of its A2L fragment, as a2ltool reads that."""

import ctypes
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from exported import assert_follows_misra, gcc, in_c, in_fmu, in_onnx, self_test

import kennfeld as kf
from kennfeld.export import Export, Strategy, export
from kennfeld.models import Table, Tables, fitted_maps

PROJECT = """ASAP2_VERSION 1 71
/begin PROJECT P "" /begin MODULE M ""
/include "model.a2l"
/end MODULE /end PROJECT
"""
C_TYPES = {"FLOAT32_IEEE": ctypes.c_float, "FLOAT64_IEEE": ctypes.c_double}
SPEED = kf.Channel("speed", "rpm")
LOAD = kf.Channel("load", "%")
CURVE = kf.Map("KL", [1000, 3000, 5000], None, [5, 7, 6], axes=(SPEED,))
MAP = kf.Map("KF", [1000, 2000, 4000], [20, 80], [[1, 2, 3], [4, 5, 6]], axes=(SPEED, LOAD))


def through_a2ltool(folder, *options):
    """By kind and name, the words of each object as a2ltool writes it after a strict check."""
    tool = shutil.which("a2ltool", path=Path(sys.executable).parent) or shutil.which("a2ltool")
    if not tool:
        pytest.skip("a2ltool is not installed")
    (folder / "project.a2l").write_text(PROJECT)
    line = [tool, "project.a2l", "--strict", "--check", "--merge-includes", "--output", "read.a2l", *options]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stdout + done.stderr
    assert "No problems found" in done.stdout
    text = (folder / "read.a2l").read_text("utf-8-sig")
    objects = {"CHARACTERISTIC": {}, "AXIS_PTS": {}, "RECORD_LAYOUT": {}}
    for kind, found in objects.items():
        for block in re.findall(rf"/begin {kind}\s(.*?)/end {kind}\s", text, re.DOTALL):
            name, *words = shlex.split(block)
            found[name] = words
    return objects


class Ecu:
    """The compiled code, and the arrays in its memory that the fragment describes, by label."""

    def __init__(self, folder):
        gcc(folder, "-O2", "-flto", "-shared", "-fPIC", "model.c", "-o", "ecu.so")
        self.library = ctypes.CDLL(str(folder / "ecu.so"))
        self.objects = through_a2ltool(folder)
        self.labels = {}
        for name, words in self.objects["AXIS_PTS"].items():
            self.labels[name] = self._record(words, words[1], words[3], {"AXIS_PTS_X": int(words[6])})
        for name, words in self.objects["CHARACTERISTIC"].items():
            counts = [
                int(words[at + 4])
                for at, word in enumerate(words)
                if word == "AXIS_DESCR" and words[at - 1] == "/begin"
            ]
            sizes = dict(zip(["AXIS_PTS_X", "AXIS_PTS_Y"], counts, strict=False))
            sizes["FNC_VALUES"] = int(np.prod(counts))
            self.labels[name] = self._record(words, words[2], words[3], sizes)

    def _record(self, words, address, layout, sizes):
        link = words.index("SYMBOL_LINK")
        assert int(words[link + 2]) == int(address, 16)
        start = ctypes.addressof(ctypes.c_char.in_dll(self.library, words[link + 1])) + int(address, 16)
        entries = np.reshape(self.objects["RECORD_LAYOUT"][layout], (-1, 5)).tolist()
        record = {}
        for part, _, data_type, order, _ in sorted(entries, key=lambda entry: entry[1]):
            assert order in ("INDEX_INCR", "ROW_DIR")
            array = (C_TYPES[data_type] * sizes[part]).from_address(start)
            record[part] = np.ctypeslib.as_array(array)
            start += ctypes.sizeof(array)
        return record

    def __call__(self, *inputs, outputs=1, kind=np.float32):
        found = np.zeros(outputs, dtype=kind)
        self.status = self.library.model_predict(np.array(inputs, dtype=kind).ctypes, found.ctypes)
        return found.tolist()


@pytest.mark.parametrize(("precision", "kind"), [("float", np.float32), ("double", np.float64)])
def test_a_cell_and_a_breakpoint_change_through_the_stated_offsets(tmp_path, precision, kind):
    export([CURVE, MAP], Export(precision=precision)).write(tmp_path)
    ecu = Ecu(tmp_path)
    assert ecu(3000, 50, outputs=2, kind=kind) == [7, 4]
    ecu.labels["KF"]["FNC_VALUES"][1 * 3 + 2] = 10  # a quarter of the weight
    assert ecu(3000, 50, outputs=2, kind=kind) == [7, 5]
    ecu.labels["KF"]["AXIS_PTS_X"][2] = 3000
    assert ecu(3000, 50, outputs=2, kind=kind) == [7, 6.5]

    assert (ecu(3000, 140, outputs=2, kind=kind), ecu.status) == ([7, 10], 1)
    ecu.labels["KF"]["AXIS_PTS_Y"][1] = 260
    assert (ecu(3000, 140, outputs=2, kind=kind), ecu.status) == ([7, 6.5], 0)


def test_the_linker_puts_each_label_at_its_offset_also_in_flash(tmp_path):
    export([CURVE, MAP]).write(tmp_path)
    memory = '-DMODEL_CALIBRATION_MEMORY=const volatile __attribute__((section(".calibration")))'
    gcc(tmp_path, "-g", "-no-pie", memory, "model.c", "model_test.c", "-o", "ecu.elf")
    symbols = subprocess.check_output(["nm", "ecu.elf"], cwd=tmp_path, text=True)
    start = int(re.search(r"(\w+) \w model_calibration", symbols)[1], 16)
    linked = through_a2ltool(tmp_path, "--elffile", "ecu.elf", "--update", "ADDRESSES")["CHARACTERISTIC"]
    assert {name: int(words[2], 16) - start for name, words in linked.items()} == {"KL": 0, "KF": 24}


def test_any_breakpoints_give_a_value_of_the_table(tmp_path):
    export(MAP).write(tmp_path)
    ecu = Ecu(tmp_path)
    for axis in ([2000, 2000, 2000], [4000, 2000, 1000], [0, 5000, 0]):
        ecu.labels["KF"]["AXIS_PTS_X"][:] = axis
        assert all(1 <= ecu(speed, 50)[0] <= 6 for speed in (-1e30, 0, 2000, 3000, 1e30))


@pytest.mark.parametrize("count", [2, 3, 8, 13])
def test_lookups_agree_with_numpy_on_and_between_breakpoints(tmp_path, count):
    random = np.random.default_rng(count)
    axis = np.cumsum(random.uniform(0.1, 2, count))
    values = random.normal(size=count)
    export(kf.Map("KL", axis, None, values), Export(precision="double")).write(tmp_path)
    x = np.concatenate([axis, random.uniform(-1, axis[-1] + 1, 200)])
    assert in_c(tmp_path, x[:, None], 1, np.float64)[0][:, 0] == pytest.approx(np.interp(x, axis, values))


def test_a_shared_axis_is_held_once_under_its_label(tmp_path):
    blocks = ["KONSERVIERUNG_FORMAT 2.0", "STUETZSTELLENVERTEILUNG SST_N 2\n ST/X 0 10\nEND"]
    blocks.append("GRUPPENKENNLINIE A 2\n*SSTX SST_N\n ST/X 0 10\n WERT 0 1\nEND")
    blocks.append("GRUPPENKENNLINIE B 2\n*SSTX SST_N\n ST/X 0 10\n WERT 0 4\nEND")
    (tmp_path / "base.dcm").write_text("\n\n".join(blocks) + "\n")
    export(kf.read_calibration(tmp_path / "base.dcm")).write(tmp_path)
    ecu = Ecu(tmp_path)
    assert ecu(5, outputs=2) == [0.5, 2]
    ecu.labels["SST_N"]["AXIS_PTS_X"][1] = 20
    ecu.labels["B"]["FNC_VALUES"][1] = 12
    assert ecu(5, outputs=2) == [0.25, 3]


def test_the_tables_of_a_fitted_formula_can_be_calibrated(tmp_path):
    x, y = np.random.default_rng(0).uniform(0, 1, (2, 60))
    tables = {"KL_A": Table(x=(0, 0.5, 1)), "KL_B": Table(x=(0, 1), start=(1, 2), fixed=True)}
    model = Tables(formula="KL_A(x) * KL_B(y)", tables=tables).fit(
        {"x": x, "y": y, "z": (3 + x) * (1 + y)}, inputs=["x", "y"], outputs=["z"]
    )
    exported = export(model)
    exported.write(tmp_path)
    ecu = Ecu(tmp_path)
    assert exported.parts[0].labels == ("KL_A", "KL_B")
    assert ecu.labels["KL_A"]["FNC_VALUES"] == pytest.approx(fitted_maps(model)[0].values)
    assert ecu(0.5, 0.5) == pytest.approx([3.5 * 1.5], rel=1e-3)
    ecu.labels["KL_A"]["FNC_VALUES"][1] = 10
    ecu.labels["KL_B"]["AXIS_PTS_X"][1] = 2
    assert ecu(0.5, 0.5) == pytest.approx([10 * 1.25])


def test_any_labels_give_valid_files_without_collisions(tmp_path):
    kept = [
        "a.b",
        "a_b",
        "A_B",
        "a[0]",
        "a_b_x",
        "a_b_2",
        "int",
        "NAN",
        "_",
        "_1",
        "__LINE__",
        "MAP_",
        "real",
    ]
    kept += ["model_calibration", "model.CM_0", "L" * 100 + "1", "L" * 100 + "2"]
    renamed = ["MAP", "a_b", "a[0]", "L" * 2000, "L" * 2001]
    text = kf.Channel('"x" */ /end \\ ??/ ' + "ü" * 300, '°/"\n')
    maps = [
        replace(CURVE, label=label, values=CURVE.values + at, quantity=text, axes=(text,))
        for at, label in enumerate([*kept, *renamed])
    ]
    export(maps).write(tmp_path)
    assert "passed" in self_test(tmp_path).stdout
    assert_follows_misra(tmp_path, "model.c")
    ecu = Ecu(tmp_path)
    assert list(ecu.labels)[: len(kept)] == kept
    assert [record["FNC_VALUES"][0] for record in ecu.labels.values()] == [5 + at for at in range(len(maps))]
    assert "a_b_values[3]; /* a_b " in (tmp_path / "model.h").read_text()


RANGES = {"speed [rpm]": (1000, 5000), "load [%]": (20, 80)}


def test_functions_of_tables_and_parameters_can_be_calibrated(tmp_path):
    functions = {
        "spark [deg]": "min(KF(speed, load) + gain * KL(speed), MAP)",
        "nested": "KL(1000 * spark / 2.5) + KL(1000)",
        "constant": "2",
    }
    parameters = {"gain [%]": 0.5, "MAP": 100, "unused": 1}
    strategy = Strategy.parse(
        functions, inputs=RANGES, tables={"KF": MAP, "KL": CURVE}, parameters=parameters
    )
    exported = export(strategy, Export(to=["c", "onnx", "fmu"], float_only=True))
    exported.write(tmp_path)
    assert exported.parts[0].labels == ("KF", "KL", "gain", "MAP_")
    ecu = Ecu(tmp_path)
    row = [[3000, 50]]
    for found in (
        ecu(*row[0], outputs=3),
        in_onnx(tmp_path, row, np.float32)[0][0],
        in_fmu(tmp_path, row)[0][0],
    ):
        assert found == pytest.approx([4 + 0.5 * 7, 7 + 5, 2])
    ecu.labels["gain"]["FNC_VALUES"][0] = 2
    assert ecu(3000, 50, outputs=3) == [4 + 2 * 7, 6 + 5, 2]
    ecu.labels["MAP_"]["FNC_VALUES"][0] = 5
    assert ecu(3000, 50, outputs=3) == [5, 6 + 5, 2]
    assert_follows_misra(tmp_path, "model.c")


def test_a_dataset_gives_a_strategy_its_parameters(tmp_path):
    kf.formats.write_maps(tmp_path / "base.dcm", [CURVE])
    with (tmp_path / "base.dcm").open("a") as file:
        file.write("\nFESTWERT K_GAIN\n WERT 3\nEND\n")
    dataset = kf.read_calibration(tmp_path / "base.dcm")
    export(Strategy.parse({"y": "K_GAIN * KL(speed)"}, inputs=RANGES, tables=dataset)).write(tmp_path)
    assert Ecu(tmp_path)(3000, 50) == [21]


@pytest.mark.parametrize(
    ("formula", "inputs", "message"),
    [
        ("KL(sped)", RANGES, '"sped" is not an input.*speed'),
        ("KLL(speed)", RANGES, 'no table "KLL"'),
        ("KL(speed, load)", RANGES, "KL is a curve, but is looked up with 2 values"),
        ("log(-KL(speed))", RANGES, "no finite value"),
        ("KL(speed)", {"speed": (5, 1)}, "is no range"),
        ("KL(KL)", {"KL": (0, 1)}, "both a table and a value"),
    ],
)
def test_a_wrong_strategy_is_refused(formula, inputs, message):
    with pytest.raises(kf.InputError, match=message):
        export(Strategy.parse({"y": formula}, inputs=inputs, tables={"KL": CURVE}))


def test_a_fitted_parameter_can_be_calibrated(tmp_path):
    x = np.linspace(1, 2, 30)
    recipe = Tables(formula="k * x**2", parameters={"k": {"start": 1}})
    export(recipe.fit({"x": x, "y": 3 * x**2}, inputs=["x"], outputs=["y"])).write(tmp_path)
    ecu = Ecu(tmp_path)
    assert ecu(2) == pytest.approx([12], rel=1e-4)
    ecu.labels["k"]["FNC_VALUES"][0] = 5
    assert ecu(2) == [20]
    assert_follows_misra(tmp_path, "model.c")
