from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kennfeld import Channel, InputError, Map, read_calibration
from kennfeld.formats import write_maps

NUMBERS = st.floats(-1e12, 1e12, allow_subnormal=False)
AXIS = st.lists(st.integers(-(10**7), 10**7), min_size=2, max_size=9, unique=True).map(
    lambda points: np.sort(points) / 100
)
UNITS = st.sampled_from(["", "°C", "1/min", "mg/stroke", "<&>", "%"])


@st.composite
def datasets(draw):
    maps = []
    labels = st.from_regex(r"[A-Za-z_][A-Za-z0-9_]{0,35}(\.[a-z]+|\[[0-9]\])?", fullmatch=True)
    for label in draw(st.lists(labels, min_size=1, max_size=3, unique=True)):
        x, y = draw(AXIS), draw(st.none() | AXIS)
        shape = (len(x),) if y is None else (len(y), len(x))
        values = np.resize(draw(st.lists(NUMBERS, min_size=1, max_size=13)), shape)
        axes = (Channel("x", draw(UNITS)), Channel("y", draw(UNITS)))
        maps.append(Map(label, x, y, values, Channel("Größe", draw(UNITS)), axes))
    return maps


@given(
    maps=datasets(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n", " \t\n", "\n* a comment\n"]),
)
def test_a_random_dcm_is_the_same_however_it_is_saved(tmp_path_factory, maps, encoding, newline):
    write_maps(path := tmp_path_factory.getbasetemp() / "saved.dcm", maps)
    lines = [line for line in path.read_text("utf-8-sig").splitlines() if "encoding=" not in line]
    path.write_bytes(newline.join(lines).encode(encoding))
    for table in maps:
        found = read_calibration(path)[table.label]
        assert (found.quantity, found.values.tolist()) == (table.quantity, table.values.tolist())


@pytest.mark.parametrize("ending", ["dcm", "cdfx", "xlsx"])
@given(maps=datasets())
def test_random_maps_read_back_equal(tmp_path_factory, ending, maps):
    path = tmp_path_factory.getbasetemp() / f"random.{ending}"
    write_maps(path, maps, title="1 2 3")
    back = read_calibration(path)
    assert list(back) == [table.label for table in maps]
    for table in maps:
        found = back[table.label]
        assert (found.quantity, found.axes) == (table.quantity, table.axes)
        assert [axis.tolist() for axis in found.breakpoints] == [axis.tolist() for axis in table.breakpoints]
        np.testing.assert_allclose(found.values, table.values, rtol=1e-15 if ending == "xlsx" else 0)


def test_it_is_a_mapping_of_the_maps(base_file):
    base = read_calibration(base_file())
    assert list(base) == ["KF_IGN", "KL_COLD"]
    assert ("T_MAX" in base, base.get("nothing"), base.parameters["T_MAX"].values) == (False, None, 130)
    assert base["KF_IGN"](2500, 50) == pytest.approx(2500.05)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("KF_IGM", '^base.dcm has no label "KF_IGM"; did you mean "KF_IGN"'),
        ("T_MAX", '^base.dcm, line 4: T_MAX: it is of the kind "value"'),
        ("KL_COLD", "^base.dcm, line 33: KL_COLD: breakpoints must rise, but 30 follows 40"),
    ],
)
def test_a_label_that_gives_no_map_says_why(base_file, label, message):
    with pytest.raises(InputError, match=message):
        read_calibration(base_file(("40 90", "40 30")))[label]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "KF_NEW"}, 'no label "KF_NEW"'),
        ({"quantity": Channel("", "rad")}, 'line 16: KF_IGN: its values are in "deg", not "rad"'),
        ({"axes": (Channel("n", "rpm"), Channel("load", "bar"))}, 'y breakpoints are in "%", not "bar"'),
        ({"x": [1000, 2100, 3000]}, "x axis is shared and cannot move"),
        ({"x": [1, 2], "values": np.eye(2)}, "has 3 x 2 cells, not 2 x 2"),
    ],
)
def test_a_map_that_the_ecu_could_not_take_is_refused(base_file, change, message):
    base = read_calibration(base_file())
    with pytest.raises(InputError, match=message):
        base.with_maps([replace(base["KF_IGN"], **change)])


def test_a_falling_axis_stays_falling_in_the_file(base_file, tmp_path):
    base = read_calibration(base_file(("ST/Y 20", "ST/Y 90")))
    assert base["KF_IGN"].values[:, 0].tolist() == [1000.08, 1000.02]
    base.with_maps([replace(base["KF_IGN"], values=[[8, 8, 8], [9, 9, 9]])]).write(tmp_path / "new.dcm")
    assert "ST/Y 90.0 WERT 9.0 9.0 9.0 ST/Y 80.0 WERT 8.0" in " ".join(
        (tmp_path / "new.dcm").read_text("utf-8").split()
    )


@pytest.mark.parametrize("ending", ["dcm", "cdfx"])
def test_variants_are_listed_and_none_is_picked(base_file, tmp_path, ending):
    twins = "".join(f"KENNLINIE KL 2\nVAR box={v}\nST/X 0 1\nWERT {len(v)} 0\nEND\n" for v in ("man", "auto"))
    read_calibration(base_file(("FESTWERT MODE", twins + "FESTWERT MODE"))).write(tmp_path / f"a.{ending}")
    base = read_calibration(tmp_path / f"a.{ending}")
    with pytest.raises(InputError, match='"KL #box=man" or "KL #box=auto"'):
        base["KL"]
    assert base["KL #box=auto"].values[0] == 4
    with pytest.raises(InputError, match="several variants"):
        base.with_maps([base["KL #box=auto"]], add=True)
    with pytest.raises(InputError, match="several variants"):
        base.with_values([replace(base.parameters["T_MAX"], label="KL")])


def test_a_single_value_must_have_the_unit_of_its_label(base_file):
    base = read_calibration(base_file())
    hotter = replace(base.parameters["T_MAX"], values=np.array(140.0))
    assert base.with_values([hotter]).parameters["T_MAX"].values == 140
    with pytest.raises(InputError, match='T_MAX: its values are in "°C", not "K"'):
        base.with_values([replace(hotter, quantity=Channel("", "K"))])


def test_a_new_label_is_appended_on_request(base_file, tmp_path):
    path = base_file()
    changed = read_calibration(path).with_maps([Map("KL_NEW", [0, 1], None, [5, 6])], add=True)
    changed.write(tmp_path / "all.dcm")
    changed.write(tmp_path / "delta.dcm", changed_only=True)
    assert (tmp_path / "all.dcm").read_bytes().startswith(path.read_bytes())
    assert list(read_calibration(tmp_path / "all.dcm")) == ["KF_IGN", "KL_COLD", "KL_NEW"]
    assert list(read_calibration(tmp_path / "delta.dcm").parameters) == ["KL_NEW"]


def test_the_base_is_never_overwritten(base_file):
    base = read_calibration(path := base_file())
    content = path.read_bytes()
    with pytest.raises(InputError, match="is an input"):
        base.with_maps(base.values()).write(path)
    assert path.read_bytes() == content
