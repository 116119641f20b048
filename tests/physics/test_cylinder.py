import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kennfeld.physics import Cylinder

CYLINDER = Cylinder(bore_mm=86, stroke_mm=75, rod_mm=118, compression_ratio=21.2)


def test_volumes_match_a_hand_calculation():
    assert CYLINDER.displacement == pytest.approx(435.660e-6, rel=1e-5)
    assert CYLINDER.volume(0.0) == pytest.approx(21.5673e-6, rel=1e-5)
    # At 90 deg the piston has travelled 37.5 + 118 - sqrt(118² - 37.5²) = 43.6173 mm.
    assert CYLINDER.volume(math.pi / 2) == pytest.approx(21.5673e-6 + 58.0880e-4 * 43.6173e-3, rel=1e-5)
    assert CYLINDER.piston_speed(3000 / 60) == pytest.approx(7.5)
    liner = math.pi * 0.086 * 0.075
    assert np.ptp(CYLINDER.wall_area(CYLINDER.volume(np.array([0, math.pi])))) == pytest.approx(liner)


@given(st.floats(30, 300), st.floats(30, 300), st.floats(0.6, 3), st.floats(2, 30), st.floats(-7, 7))
def test_any_cylinder_has_its_ratio_and_its_slope(bore, stroke, rod_share, ratio, angle):
    cylinder = Cylinder(bore_mm=bore, stroke_mm=stroke, rod_mm=rod_share * stroke, compression_ratio=ratio)
    assert cylinder.volume(math.pi) / cylinder.volume(0.0) == pytest.approx(ratio)
    difference = (cylinder.volume(angle + 1e-5) - cylinder.volume(angle - 1e-5)) / 2e-5
    assert cylinder.volume_slope(angle) == pytest.approx(difference, abs=1e-7 * cylinder.displacement)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rod_mm": 30}, "rod_mm = 30 is no longer than the crank radius of 37.5 mm"),
        ({"compression_ratio": 1}, "compression_ratio"),
        ({"bore_mm": -86}, "bore_mm"),
        ({"bore": 86}, 'did you mean "bore_mm"'),
    ],
)
def test_impossible_geometry_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        Cylinder(**CYLINDER.model_dump() | change)


def test_jax_differentiates_the_same_formula():
    import jax

    with jax.enable_x64(True):
        assert float(jax.grad(CYLINDER.volume)(0.7)) == pytest.approx(CYLINDER.volume_slope(0.7), rel=1e-12)


def test_physics_and_loading_an_engine_import_no_jax():
    program = (
        "import sys; from kennfeld import engines, physics;"
        "engines.load('si').constants.cylinder.volume(1.0);"
        "physics.Wiebe(0, 1, 3).rate(0.5); sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
