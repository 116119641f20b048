"""Functions with kinks off the axes, or that act beyond them, on an engine whose pressure is known."""

from itertools import product

import numpy as np
import pytest

from kennfeld import InputError, Map
from kennfeld.calibrate import Calibrate, optimise_maps
from kennfeld.calibrate.maps.surroundings import _combinations
from kennfeld.calibrate.verify.evaluation import evaluate_datasets
from kennfeld.models import Polynomial

AXES = {"speed": [1000, 5000], "altitude": [0, 3000]}


@pytest.fixture(scope="module")
def model():
    levels = np.linspace([1000, 0, 0], [5000, 3000, 40], 7).T
    speed, altitude, spark = np.transpose(list(product(*levels)))
    data = {"speed": speed, "altitude": altitude, "spark": spark, "pressure": 60 + spark}
    data["fuel"] = 250 + 0.1 * (spark - 24 - altitude / 1000) ** 2
    return Polynomial(degree=2).fit(data, inputs=["speed", "altitude", "spark"], outputs=["fuel", "pressure"])


def curve(label, x, values):
    return Map(label, x, None, values)


def task(function, base, **changes):
    return Calibrate(
        **{"minimize": "fuel", "limits": ["pressure <= 80"], "axes": AXES, "tables": {"KL": {}}} | changes,
        functions={"spark": function},
        base={table.label: table for table in [curve("KL", AXES["speed"], [10, 10]), *base]},
    )


def shortfall(model, settings):
    [violation] = evaluate_datasets(model, settings, {"base": settings.base})["base"].audit.violations
    return violation.shortfall


def test_a_narrow_peak_behind_a_formula_of_an_axis_keeps_the_limit(model):
    peak = curve("PEAK", [700, 980, 995, 1010], [0, 0, 8, 0])
    found = optimise_maps(model, task("KL(speed) + PEAK(1013 - 0.1 * altitude)", [peak]))
    assert found["KL"].values == pytest.approx([12, 12], abs=0.05)
    assert found.breakpoints[1] == pytest.approx([0, 30, 180, 330, 3000])


def test_the_corner_of_a_minimum_is_audited(model):
    base = [curve("UP", [0, 3000], [0, 30]), curve("DOWN", [0, 3000], [21, 6])]
    # The two meet at 1400 m, at 14.
    assert shortfall(model, task("KL(speed) + min(UP(altitude), DOWN(altitude))", base)) == pytest.approx(4)


def test_a_peak_behind_an_optimised_table_is_audited_and_solved_for(model):
    base = [curve("INNER", AXES["speed"], [0, 100]), curve("PEAK", [0, 36, 37, 38, 100], [0, 0, 14, 0, 0])]
    tables = {"KL": {"resolution": 0.25}, "INNER": {"max_change": 2}}
    settings = task("KL(speed) + PEAK(INNER(speed))", base, tables=tables)
    assert shortfall(model, settings) == pytest.approx(4)

    found = optimise_maps(model, settings)
    speed = np.linspace(1000, 5000, 100_001)
    assert 19 < (found["KL"](speed) + base[1](found["INNER"](speed))).max() <= 20


def test_one_high_cell_between_two_oblique_axes_is_audited(model):
    hill = Map("HILL", [3400, 3500, 3600], [1200, 1300, 1400], [[0, 0, 0], [0, 14, 0], [0, 0, 0]])
    settings = task("KL(speed) + HILL(speed + altitude, speed - altitude)", [hill])
    assert shortfall(model, settings) == pytest.approx(4)


def test_a_curve_behind_a_scaled_axis_is_optimised_in_every_cell(model):
    kilometres = np.linspace(0, 3, 7)
    base = [curve("ALT", kilometres, np.full(7, 10))]
    settings = task("KL(speed) + ALT(altitude / 1000)", base, tables={"ALT": {}}, limits=[])
    assert optimise_maps(model, settings)["ALT"].values == pytest.approx(14 + kilometres, abs=0.2)


def test_values_that_no_cell_reads_are_refused(model):
    base = [curve("SUM", np.linspace(1000, 8000, 15), np.zeros(15))]
    with pytest.raises(InputError, match="give axes more breakpoints"):
        optimise_maps(model, task("KL(speed) + SUM(speed + altitude)", base, tables={"SUM": {}}))


def corrected(**changes):
    base = [curve("COR", AXES["speed"], [2, 2]), curve("FACTOR", [0, 3000], [0, 1])]
    return task("KL(speed) + COR(speed) * FACTOR(altitude)", base, **changes)


AT_200_M = {"axes": {"speed": AXES["speed"]}, "fixed": {"altitude": 200}}


@pytest.mark.parametrize("where", [AT_200_M, {"axes": AXES | {"altitude": [0, 200]}}])
def test_a_correction_with_a_small_factor_stays_at_its_base(model, where):
    found = optimise_maps(model, corrected(tables={"KL": {}, "COR": {}}, limits=[], **where))
    assert found["COR"].values == pytest.approx([2, 2], abs=0.1)
    assert found["KL"].values == pytest.approx([24, 24], abs=0.2)
    [unaudited] = found.unaudited
    assert unaudited.change == pytest.approx(14, abs=0.3)


def test_a_limit_may_move_a_correction_only_as_far_as_the_range_allows_at_its_full_factor(model):
    found = optimise_maps(model, corrected(tables={"COR": {}}, limits=["spark >= 11"], **AT_200_M))
    assert found["COR"].values == pytest.approx([15, 15], abs=0.1)
    assert "altitude = 3000" in found.unaudited[0].place

    # This needs 45, which gives a spark of 55 at 3000 m.
    assert not optimise_maps(
        model, corrected(tables={"COR": {}}, limits=["spark >= 13"], **AT_200_M)
    ).audit.passed


def test_the_main_table_leaves_room_for_a_kept_correction(model):
    base = [curve("ALT", [0, 3000], [0, 25])]
    found = optimise_maps(model, task("KL(speed) + ALT(altitude)", base, limits=[], **AT_200_M))
    assert found["KL"].values == pytest.approx([15, 15], abs=0.1)


def test_an_edit_that_leaves_the_range_beyond_the_axes_fails(model):
    tables = {"KL": {}, "COR": {"edits": [{"at": [1000], "value": 20}]}}
    [violation] = optimise_maps(model, corrected(tables=tables, limits=[], **AT_200_M)).audit.violations
    assert violation.shortfall == pytest.approx(24 + 20 - 40, abs=0.2)
    assert violation.place == "speed = 1000, altitude = 3000"


def test_many_fixed_inputs_are_continued_singly_and_to_their_joint_ends():
    points = _combinations([np.array([5.0])] * 6, [np.arange(16.0)] * 6).tolist()
    assert len(points) == 3**6 + 6 * 13
    assert [15] * 6 in points
    assert [5, 5, 9, 5, 5, 5] in points


@pytest.mark.parametrize(
    ("term", "at_3000_m", "place"),
    [
        ("1 / AIR(altitude)", 0, "speed = 1000, altitude = 3000"),
        ("sqrt(AIR(altitude))", -1, "speed = 1000, altitude = 3000"),
        ("1 / AIR(altitude)", -0.5, "a point near speed = 1000, altitude = 3000"),
        ("AIR(altitude) ** -1", -0.5, "a point near speed = 1000, altitude = 3000"),
    ],
)
def test_a_function_without_a_value_beyond_the_axes_fails_the_audit(model, term, at_3000_m, place):
    settings = task(f"KL(speed) + {term}", [curve("AIR", [0, 3000], [1, at_3000_m])], **AT_200_M)
    found = optimise_maps(model, settings)
    [violation] = found.audit.violations
    assert str(violation).startswith(f'"the function of spark" has no value at {place}')
    assert "division by zero" in found.remedy
    assert all(abs(unaudited.change) < 40 for unaudited in found.unaudited)


def test_a_divisor_that_keeps_its_sign_passes(model):
    settings = task("KL(speed) + 1 / AIR(altitude)", [curve("AIR", [0, 3000], [-1, -0.5])], **AT_200_M)
    assert optimise_maps(model, settings).audit.passed
