"""The notes on the rows that a fit cannot use."""

import numpy as np
import pytest

from kennfeld.models import DataWarning, Polynomial


@pytest.mark.parametrize(
    ("outputs", "effect"),
    [(["torque"], "no model uses them"), (["torque", "power"], "the other responses keep them")],
)
def test_a_missing_response_is_noted_with_what_becomes_of_its_rows(outputs, effect):
    speed = np.arange(1.0, 13.0)
    torque = np.where(speed == 3, np.nan, 2 * speed)
    data = {"speed": speed, "torque": torque, "power": speed**2}
    with pytest.warns(DataWarning, match=f'"torque" is missing in rows 3; {effect}'):
        Polynomial().fit(data, inputs=["speed"], outputs=outputs)
