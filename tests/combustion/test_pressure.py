import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kennfeld as kf
from kennfeld.combustion import TraceFiles, analyze, find_tdc, fit_wiebe
from kennfeld.physics import Cylinder, Wiebe

CYLINDER = Cylinder(bore_mm=81, stroke_mm=95.5, rod_mm=144, compression_ratio=16.5)
ANGLE = np.arange(-360, 360, 0.5)
POINTS = {
    "si": {"speed": [1500, 2500, 4000], "manifold_pressure": [50, 95, 70]},
    "lpg": {"speed": [2000, 3500, 5000]},
    "diesel": {"speed": [2000, 3000, 4000], "fuel": [12, 28, 45]},
    "v12": {"speed": [1400, 1700, 2000]},
}


def ideal(angle=ANGLE, rise=1.0):
    """Polytropes, with a smooth rise in pV^n after top dead centre; 1.5 bar in and 2 bar out."""
    turned = (angle + 360) % 720 - 360
    closed = 1.5 * (CYLINDER.volume(np.pi) / CYLINDER.volume(np.radians(turned))) ** 1.35
    fired = closed * (1 + rise * Wiebe(-3, 45, 2).fraction(turned))
    return np.where(turned < -180, 1.5, np.where(turned > 180, 2.0, fired))


@pytest.mark.parametrize("name", POINTS)
def test_the_virtual_engines_own_figures_come_back(name):
    engine = kf.engines.load(name)
    truth, traces = engine.run(POINTS[name]), engine.traces(POINTS[name], step_deg=0.2)
    cycles = analyze(traces.angle_deg, traces.pressure_bar, engine.constants.cylinder)
    assert cycles["imep_net"] == pytest.approx(truth["imep"], rel=1e-3)
    assert cycles["peak_pressure"] == pytest.approx(truth["peak_pressure"], rel=5e-3)
    assert cycles["ca50"] == pytest.approx(truth["ca50"], abs=0.5)
    assert cycles["ca10"] == pytest.approx(truth["ca10"], abs=0.5)
    assert not cycles.notes


def test_measured_traces_give_the_known_imep_and_the_encoders_offset(shared):
    folder = shared / "data/pressure"
    large = Cylinder(bore_mm=95.8, stroke_mm=104, rod_mm=158, compression_ratio=14.6)
    single = TraceFiles(cylinder=large, sheet="Data").analyze(folder / "Report2_datasheet_79.xlsx")
    assert single["imep_net"] == pytest.approx([5.68], abs=0.03)
    assert single["peak_pressure"] == pytest.approx([69.6], abs=0.4)
    yanmar = TraceFiles(cylinder=Cylinder(bore_mm=86, stroke_mm=75, rod_mm=118, compression_ratio=21.2))
    fired = yanmar.read(folder / "18.0NM_DME_ULSD_18ESRRaw.txt")
    cycles = analyze(*fired, yanmar.cylinder)
    assert len(cycles) == 60
    assert cycles["imep_net"].mean() == pytest.approx(4.77, abs=0.03)
    assert cycles["ca50"].std() < 0.5
    motored = yanmar.read(folder / "YanmarL100vMotoringv2014.txt")
    assert find_tdc(*motored).peak_deg == pytest.approx(-2.6, abs=0.15)
    assert np.isnan(analyze(*motored, yanmar.cylinder)["ca50"]).all()
    with pytest.raises(kf.InputError, match="not motored"):
        find_tdc(*fired)


def test_noise_does_not_pass_for_wall_heat():
    engine, point = kf.engines.load("diesel"), {"speed": 2000, "fuel": 16}
    noise = np.random.default_rng(0).normal(size=(50, len(ANGLE)))
    for size in (0.02, 0.3):
        found = analyze(ANGLE, engine.traces(point).pressure_bar + size * noise, CYLINDER, speed_rpm=2000)[
            "ca50"
        ]
        assert found.std() < 0.01 + size / 2
        assert found.mean() == pytest.approx(engine.run(point)["ca50"][0], abs=0.5)


def test_an_ideal_cycle_gives_its_pumping_loop_indices_and_rise_rate():
    cycles, fine = analyze(ANGLE, ideal(), CYLINDER), np.arange(-180, 180.001, 0.01)
    gross = np.trapezoid(ideal(fine), CYLINDER.volume(np.radians(fine))) / CYLINDER.displacement
    assert cycles["imep_gross"] == pytest.approx([gross], rel=1e-4)
    assert cycles["imep_pumping"] == pytest.approx([-0.5], abs=1e-4)
    assert cycles.matrix(["n_compression", "n_expansion"]) == pytest.approx(1.35, abs=1e-3)
    assert cycles["peak_rise"] == pytest.approx([np.diff(ideal(fine)).max() / 0.01], rel=0.01)


@settings(max_examples=15)
@given(st.floats(-900, 900), st.sampled_from([0.05, 0.1, 0.35, 1, 2]), st.floats(-30, 30))
def test_start_step_and_sensor_offset_do_not_matter(start, step, offset):
    angle, expected = start + np.arange(0, 720, step), analyze(ANGLE, ideal(), CYLINDER)
    cycles = analyze(angle, ideal(angle) + offset * (abs(offset) > 1), CYLINDER)
    assert cycles["imep_net"] == pytest.approx(expected["imep_net"], rel=1e-3)
    assert cycles["ca50"] == pytest.approx(expected["ca50"], abs=0.1)
    assert cycles["peak_pressure"] == pytest.approx(expected["peak_pressure"], rel=4e-3)


def test_uneven_steps_and_a_long_record():
    expected = analyze(ANGLE, ideal(), CYLINDER).matrix(["imep_net", "ca50"])
    uneven = np.r_[np.arange(-360, -30), np.arange(-30, 60, 0.1), np.arange(60, 361)]
    long = np.arange(-360, 3 * 720, 0.5)
    for angle, count in ((uneven, 1), (long, 3)):
        found = analyze(angle, ideal(angle), CYLINDER).matrix(["imep_net", "ca50"])
        assert found == pytest.approx(expected.repeat(count, axis=0), rel=1e-3)


def test_the_closed_part_alone_gives_burn_angles_but_no_imep():
    kept = (ANGLE >= -90) & (ANGLE <= 115)
    cycles = analyze(ANGLE[kept], ideal()[kept], CYLINDER)
    assert cycles["ca50"] == pytest.approx(analyze(ANGLE, ideal(), CYLINDER)["ca50"], abs=0.02)
    assert np.isnan(cycles["imep_gross"]).all()
    assert "no IMEP" in cycles.notes[0]


def test_each_way_of_pegging_finds_the_level():
    drifting = ideal() + np.array([[-3.0], [0.4], [7.0]])
    for peg, tolerance in (("auto", 1e-3), ("polytropic", 1e-3), (1.5, 0.01)):
        assert analyze(ANGLE, drifting, CYLINDER, peg=peg)["peg_shift"] == pytest.approx(
            [3, -0.4, -7], abs=tolerance
        )
    with pytest.raises(kf.InputError, match="not absolute"):
        analyze(ANGLE, drifting[0], CYLINDER, peg="none")


def test_the_filter_removes_ringing_and_shifts_nothing():
    angle = np.arange(-360, 360, 0.1)
    clean = analyze(angle, ideal(angle), CYLINDER, cutoff_order=0, wall_heat=False)
    ringing = ideal(angle) + 2 * np.sin(2 * np.pi * angle / 1.3)
    names = ["peak_pressure", "peak_angle", "ca50"]
    assert analyze(angle, ringing, CYLINDER, wall_heat=False).matrix(names) == pytest.approx(
        clean.matrix(names), abs=0.05
    )
    assert analyze(angle, ringing, CYLINDER, cutoff_order=0)["peak_rise"] > 2 * clean["peak_rise"]


def test_a_misfire_a_gap_and_a_dead_sensor_cost_only_their_cycles():
    rises = np.array([1.0, 0, 1.1, 1, 0.9, 1])
    pressure = np.stack([ideal(rise=rise) for rise in rises])
    pressure[3, 100], pressure[5] = np.nan, 0.0
    cycles = analyze(ANGLE, pressure, CYLINDER)
    assert np.isnan(cycles["ca50"]).tolist() == [False, True, False, True, False, True]
    assert cycles["imep_gross"][1] == pytest.approx(0, abs=1e-6)
    assert np.isnan(cycles["imep_net"][[3, 5]]).all()
    assert [note.rsplit(" ", 1)[1] for note in cycles.notes] == ["4.", "6.", "2."]
    imep = cycles["imep_net"][[0, 1, 2, 4]]
    assert cycles.cov_imep == pytest.approx(100 * imep.std(ddof=1) / imep.mean())


def test_a_motored_trace_gives_the_offset_that_puts_things_right():
    noisy = ideal(ANGLE + 1.7, rise=0) + np.random.default_rng(0).normal(0, 0.1, (30, len(ANGLE)))
    tdc = find_tdc(ANGLE, noisy, loss_angle_deg=0)
    assert tdc.offset_deg == pytest.approx(-1.7, abs=0.05)
    corrected = analyze(ANGLE, ideal(ANGLE + 1.7), CYLINDER, tdc_offset_deg=tdc.offset_deg)
    assert corrected["imep_net"] == pytest.approx(analyze(ANGLE, ideal(), CYLINDER)["imep_net"], abs=0.03)


def test_wiebe_fits_find_the_stages_that_made_the_burn():
    angle, fast, slow = np.arange(-90.0, 116), Wiebe(-4, 12, 3), Wiebe(-4, 70, 1.7)
    assert fit_wiebe(angle, slow.fraction(angle)).stages[0] == pytest.approx(slow, abs=1e-3)
    double = fit_wiebe(angle, 0.3 * fast.fraction(angle) + 0.7 * slow.fraction(angle), 2)
    assert double.shares == pytest.approx((0.3, 0.7), abs=0.01)
    assert np.array(double.stages) == pytest.approx(np.array([fast, slow]), abs=0.1)
    engine, point = kf.engines.load("diesel"), {"speed": 3000, "fuel": 20}
    fired = engine.traces(point).pressure_bar[0]
    cycles = analyze(ANGLE, [fired, ideal(rise=0)], CYLINDER, wiebe=True, speed_rpm=3000)
    assert cycles["wiebe2_rmse"][0] < min(0.002, cycles["wiebe_rmse"][0] / 5)
    assert cycles["wiebe2_duration_1"][0] == pytest.approx(
        engine.constant("spray.premixed_duration_deg"), abs=1
    )
    assert cycles["wiebe2_start_1"][0] == pytest.approx(engine.run(point)["soc"][0], abs=1)
    assert np.isnan(cycles["wiebe_start"][1])


@pytest.mark.parametrize(
    ("angle", "pressure", "message"),
    [
        (np.radians(ANGLE), ideal(), "radians"),
        (ANGLE[::-1], ideal(), "not rising"),
        (np.where(ANGLE == 5, np.nan, ANGLE), ideal(), "not rising"),
        (ANGLE[660:800], ideal()[660:800], "less than the closed part"),
        (ANGLE, 1e5 * ideal(), "perhaps Pa"),
        (ANGLE, 100 * ideal(), "kPa"),
        (ANGLE, 14.5 * ideal(), "psi"),
        (ANGLE, 0.1 * ideal(), "MPa"),
        (ANGLE + 360, ideal(), "tdc_offset_deg, probably 360"),
        (ANGLE, np.stack([ideal()] * 3).T, "shape"),
        (ANGLE, 0 * ANGLE, "throughout"),
        (ANGLE, np.nan * ANGLE, "missing samples"),
    ],
)
def test_bad_input_is_named(angle, pressure, message):
    with pytest.raises(kf.InputError, match=message):
        analyze(angle, pressure, CYLINDER)


def test_files_in_other_units_and_layouts_give_the_same(tmp_path):
    rises, reader = (0.8, 1.2), TraceFiles(cylinder=CYLINDER)
    wide = {"angle [rad]": np.radians(ANGLE), "needle [V]": 0} | {
        f"p{r} [kPa]": 100 * ideal(rise=r) for r in rises
    }
    long = {"CA [deg ATDC]": np.tile(ANGLE, 2), "p": np.concatenate([ideal(rise=r) for r in rises])}
    expected = analyze(ANGLE, [ideal(rise=r) for r in rises], CYLINDER).matrix(["imep_net", "ca50"])
    for name, columns in (("wide.csv", wide), ("long.csv", long)):
        kf.formats.write_table(tmp_path / name, kf.Dataset(columns))
        assert reader.analyze(tmp_path / name).matrix(["imep_net", "ca50"]) == pytest.approx(
            expected, rel=1e-4
        )


def test_a_clipped_peak_an_early_encoder_and_metres_are_refused(shared):
    measured = np.loadtxt(shared / "data/pressure/18.0NM_DME_ULSD_18ESRRaw.txt")
    yanmar = Cylinder(bore_mm=86, stroke_mm=75, rod_mm=118, compression_ratio=21.2)
    with pytest.raises(kf.InputError, match="its peak is clipped"):
        analyze(ANGLE, np.minimum(ideal(), 0.85 * ideal().max()), CYLINDER)
    with pytest.raises(kf.InputError, match="far below what compression gives"):
        analyze(measured[:, 0] - 8, measured[:, 1:].T, yanmar)
    with pytest.raises(kf.InputError, match="bore_mm"):
        Cylinder(bore_mm=0.086, stroke_mm=0.075, rod_mm=0.118, compression_ratio=21.2)


@pytest.mark.parametrize(("start", "lowest"), [(-180, -180), (180, -180), (0, 0), (360, 0)])
def test_angles_that_start_again_with_each_revolution(tmp_path, start, lowest):
    angle = np.arange(start, start + 1440, 0.5)
    wrapped = (angle - lowest) % 360 + lowest
    kf.formats.write_table(tmp_path / "a.csv", kf.Dataset({"angle": wrapped, "p": ideal(angle)}))
    expected = analyze(ANGLE, ideal(), CYLINDER)["imep_net"][0]
    found = TraceFiles(cylinder=CYLINDER).analyze(tmp_path / "a.csv")["imep_net"]
    assert found == pytest.approx([expected] * 2, rel=1e-3)


def test_closed_parts_that_follow_each_other_are_not_paired(tmp_path):
    angle = np.arange(-180, 180, 0.5)
    columns = {"angle": np.tile(angle, 2), "p": np.r_[ideal(angle), ideal(angle, rise=0)]}
    kf.formats.write_table(tmp_path / "a.csv", kf.Dataset(columns))
    assert TraceFiles(cylinder=CYLINDER).read(tmp_path / "a.csv")[1].shape == (2, 720)


@pytest.mark.parametrize(("header", "factor"), [("Pressure[kPa]_Cyl01", 100), ("p", 1)])
def test_a_clock_beside_the_pressure_is_no_cycle(tmp_path, header, factor):
    columns = np.c_[ANGLE, np.arange(len(ANGLE)) / 18_000, factor * ideal()]
    np.savetxt(tmp_path / "a.csv", columns, delimiter=",", header=f"CA[deg],Time_[s],{header}", comments="")
    _, pressure = TraceFiles(cylinder=CYLINDER).read(tmp_path / "a.csv")
    np.testing.assert_allclose(pressure, [ideal()])


def test_a_pressure_is_not_taken_for_bar_against_its_name(tmp_path):
    kf.formats.write_table(tmp_path / "a.csv", kf.Dataset({"angle": ANGLE, "p_MPa": ideal() / 10}))
    with pytest.raises(kf.InputError, match="suggests MPa rather than bar"):
        TraceFiles(cylinder=CYLINDER).read(tmp_path / "a.csv")


def test_angles_before_tdc_are_turned_round(tmp_path):
    kf.formats.write_table(tmp_path / "a.csv", kf.Dataset({"angle [deg BTDC]": -ANGLE, "p": ideal()}))
    assert TraceFiles(cylinder=CYLINDER).read(tmp_path / "a.csv")[0] == pytest.approx(ANGLE)
    sorted_rows = kf.Dataset({"angle [°KW vOT]": -ANGLE[::-1], "p": ideal()[::-1]})
    kf.formats.write_table(tmp_path / "b.csv", sorted_rows)
    with pytest.raises(kf.InputError, match="not rising"):
        TraceFiles(cylinder=CYLINDER).analyze(tmp_path / "b.csv")


@pytest.mark.parametrize("marker", [-9999, -999, 9999])
def test_the_marker_of_a_lost_sample_is_refused_until_it_is_declared(tmp_path, marker):
    columns = {"angle": ANGLE, "p1": ideal(), "p2": np.where(ANGLE == 290, marker, ideal())}
    kf.formats.write_table(tmp_path / "a.csv", kf.Dataset(columns))
    with pytest.raises(kf.InputError, match=f'row 1302, "p2": {marker} lies far.*missing_values'):
        TraceFiles(cylinder=CYLINDER).analyze(tmp_path / "a.csv")
    cycles = TraceFiles(cylinder=CYLINDER, missing_values=[marker]).analyze(tmp_path / "a.csv")
    assert np.isnan(cycles["imep_net"]).tolist() == [False, True]


def test_the_settings_and_the_notes_of_the_reader_pass_through(tmp_path):
    rows = [f"{angle};{ideal(angle):.3f}".replace(".", ",") for angle in range(-360, 360)]
    (tmp_path / "a.csv").write_text("\n".join(["angle;p", *rows, "Mean;5"]))
    with pytest.raises(kf.InputError, match="set decimal"):
        TraceFiles(cylinder=CYLINDER).analyze(tmp_path / "a.csv")
    cycles = TraceFiles(cylinder=CYLINDER, decimal=",", channels=["p"]).analyze(tmp_path / "a.csv")
    assert cycles["peak_pressure"] == pytest.approx([ideal().max()], rel=1e-3)
    assert '"Mean"' in cycles.notes[0]


def test_a_folder_gives_every_table_that_can_be_read_and_numbers_name_them(tmp_path):
    for name, rise in (("000.csv", 0.5), ("001.ascii", 1)):
        np.savetxt(tmp_path / name, np.c_[ANGLE, ideal(rise=rise)], delimiter=",", header="a,p", comments="")
    files = kf.combustion.trace_files(tmp_path)
    traces = TraceFiles(cylinder=CYLINDER).tabulate(files, kf.Dataset({"file": [1, 0]}))
    assert traces.table["peak_pressure"] == pytest.approx([ideal().max(), ideal(rise=0.5).max()], rel=1e-3)
    with pytest.raises(kf.InputError, match="no traces"):
        TraceFiles(cylinder=CYLINDER).tabulate([])


@pytest.mark.parametrize("level", [-250, 500])
@pytest.mark.parametrize("is_one_column", [False, True])
def test_a_cycle_stuck_at_the_end_of_the_sensors_range_costs_only_that_cycle(tmp_path, level, is_one_column):
    cycles = [ideal(), np.full(len(ANGLE), level), ideal()]
    columns = {"angle": ANGLE} | {f"p{number}": cycle for number, cycle in enumerate(cycles)}
    if is_one_column:
        columns = {"angle": np.tile(ANGLE, 3), "p": np.concatenate(cycles)}
    kf.formats.write_table(tmp_path / "a.csv", kf.Dataset(columns))
    found = TraceFiles(cylinder=CYLINDER).analyze(tmp_path / "a.csv")
    assert np.isnan(found["imep_net"]).tolist() == [False, True, False]
    assert any("check the sensor, in cycle 2" in note for note in found.notes)


def test_a_marker_is_found_in_its_row_where_cycles_follow_each_other(tmp_path):
    angle = np.tile(ANGLE, 3)[:-5]
    pressure = np.tile(ideal(), 3)[:-5]
    pressure[2000] = -9999
    kf.formats.write_table(tmp_path / "a.csv", kf.Dataset({"angle": angle, "p": pressure, "q": pressure * 0}))
    with pytest.raises(kf.InputError, match='row 2002, "p": -9999 lies far'):
        TraceFiles(cylinder=CYLINDER, channels=["q", "p"]).read(tmp_path / "a.csv")


def test_the_benchs_logs_beside_the_traces_are_no_traces(tmp_path):
    (tmp_path / "point_1.mf4").touch()
    assert kf.combustion.trace_files(tmp_path) == [tmp_path / "point_1.mf4"]
    (tmp_path / "point_1.csv").touch()
    assert kf.combustion.trace_files(tmp_path) == [tmp_path / "point_1.csv"]
