"""The units of the objective and of the margins, against the numbers that the optimiser gives."""

import numpy as np
import pytest

from kennfeld.calibrate import Calibrate, optimise_maps
from kennfeld.calibrate.problem.units import FormulaUnits
from kennfeld.models import Polynomial

UNITS = FormulaUnits({"NOx": "g/h", "peak pressure": "bar", "boost": "kPa", "knock": "", "ca50": "deg"})


@pytest.mark.parametrize(
    ("limit", "unit"),
    [
        ("cycle_mean(nox, whtc) <= 20", "g/h"),
        ("`peak pressure` <= 100", "bar"),
        ("`peak pressure` <= 10 [MPa]", "MPa"),
        ("-5 <= ca50 <= 12", "deg"),
        ("ca50 == 8 +- 0.5", "deg"),
        ("boost == demand +- 2", "kPa"),
        ("knock <= 1", ""),
        ("boost <= `peak pressure`", ""),
        ("1000 * NOx <= 20", ""),
        ("cycle_mean(NOx) / cycle_mean(power) <= 2", ""),
    ],
)
def test_a_margin_has_a_unit_only_where_that_is_certain(limit, unit):
    assert UNITS.of_margin(limit) == unit


@pytest.mark.parametrize("unit", ["g/kWh", "g/kg", "%"])
def test_the_units_are_those_of_the_optimisers_numbers(unit):
    speed, spark = np.mgrid[1000:5001:1000, 0:41:5].reshape(2, -1)
    data = {
        "speed": speed,
        "spark": spark,
        f"fuel [{unit}]": 50 + (spark - 20) ** 2,
        "peak [bar]": 60 + spark,
    }
    model = Polynomial(degree=2).fit(data, inputs=["speed", "spark"], outputs=["fuel", "peak"])
    limit = "peak <= 10 [MPa]"
    settings = Calibrate(minimize="fuel", limits=[limit], axes={"speed": [2000, 4000]}, maps={"spark": {}})
    calibration = optimise_maps(model, settings)
    units = FormulaUnits.of(model)
    assert (calibration.audit.least_margins[limit], units.of_margin(limit)) == (
        pytest.approx(2, abs=0.01),
        "MPa",
    )
    is_in_own_unit = calibration.objective == pytest.approx(50, abs=0.01)
    assert units.of_objective("fuel") == (unit if is_in_own_unit else "")
