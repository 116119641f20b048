import numpy as np
import pytest
from thermal_models import INPUTS, drive_log, drive_logs

import kennfeld as kf
from kennfeld.models.dynamic.trips import Trips


@pytest.mark.parametrize(
    "disguise",
    [
        lambda log: np.round(log["coolant"]),
        lambda log: np.r_[log["coolant"][0], log["coolant"][:-1]],
        lambda log: 1.8 * (log["coolant"] - log["ambient"]),
    ],
    ids=["rounded", "late", "difference"],
)
def test_a_second_reading_of_the_target_is_refused(disguise):
    logs = [log.with_column(kf.Channel("twin"), disguise(log)) for log in drive_logs()]
    with pytest.raises(kf.InputError, match=r'"twin" .* the output "coolant"'):
        Trips.collect(logs, [*INPUTS, "twin"], ["coolant"])


def test_another_temperature_is_a_fair_input():
    assert len(Trips.collect(drive_logs(), [*INPUTS, "oil"], ["coolant"])) == 4


@pytest.mark.parametrize("rows", [np.arange(300), np.arange(280), np.arange(130, 190)])
def test_any_stretch_of_a_fitted_trip_is_refused_as_a_test(rows):
    fitted = Trips.collect(drive_logs(), INPUTS, ["coolant"])
    fitted.of(drive_log(7)).require_unseen(fitted)
    with pytest.raises(kf.InputError, match="the same as log 3"):
        fitted.of(drive_log(2).select(rows)).require_unseen(fitted)
