import analytic
import pytest

from kennfeld.calibrate import Calibrate
from kennfeld.models import Auto


@pytest.fixture(scope="session")
def model():
    return Auto().fit(analytic.bench(), inputs=analytic.INPUTS, outputs=analytic.OUTPUTS)


@pytest.fixture(scope="session")
def settings():
    def make(**changes):
        maps = {"spark": {"resolution": 0.75}, "cam": {"resolution": 0.5}}
        usual = {"minimize": "fuel", "limits": ["knock <= 1"], "axes": analytic.AXES, "maps": maps}
        return Calibrate(**usual | changes)

    return make
