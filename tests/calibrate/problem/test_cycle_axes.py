"""A cycle's axes other than the engine's speed and load."""

import numpy as np
import pytest

from kennfeld import InputError
from kennfeld.calibrate import Cycle, Vehicle
from kennfeld.calibrate.problem.course import Course
from kennfeld.calibrate.problem.cycles import Trace
from kennfeld.core.dataset import Channel

SPEED = Channel("speed", "rpm")
TORQUE = Channel("torque", "Nm")
COOLANT = Channel("coolant", "degC")
LEAST = np.array([800.0, 0, 20])
GREATEST = np.array([4000.0, 200, 90])


def trace_of(cycle, axes):
    return Trace.of(cycle, axes, (LEAST, GREATEST))


def steps_of(speed, torque, coolant, load=TORQUE):
    """The positions at which a dynamic model runs these three rows."""
    axes = [SPEED, load, COOLANT]
    cycle = Cycle(data={"time [s]": [0, 1, 2], "speed": speed, load.name: torque, "coolant": coolant})
    trace = trace_of(cycle, axes)
    course = Course.of(cycle, trace, axes=axes, least=LEAST, discrete_axes=[], step=1, outputs=[])
    return course.positions.tolist()


@pytest.mark.parametrize("load", [TORQUE, Channel("pedal", "%")])
def test_a_motored_step_raises_only_the_load(load):
    steps = steps_of([900, 700, 900], [50, -30, 50], [5, 6, 7], load)
    assert steps == [[900, 50, 5], [700, 0, 6], [900, 50, 7]]


@pytest.mark.parametrize("load", [Channel("P", "kW"), Channel("pedal", "%")])
@pytest.mark.parametrize("other", [Channel("soot_load", "g"), Channel("gear")])
def test_only_the_engines_load_marks_motoring(load, other):
    data = {"speed": [2000] * 3, other.name: [30, 30, -1], load.name: [50, -30, 50], "weight": [1] * 3}
    trace = Trace.of(Cycle(data=data), [SPEED, other, load], (LEAST, GREATEST))
    assert trace.fired.tolist() == [True, False, True]


def test_an_engine_that_stands_is_modelled_at_the_least_speed_and_its_own_temperature():
    assert steps_of([900, 0, 900], [50, 0, 50], [5, 6, 7])[1] == [800, 0, 6]


def test_a_motored_row_without_a_reading_keeps_the_one_before():
    assert steps_of([2000, np.nan, 900], [50, -30, 50], [80, np.nan, 82])[1] == [2000, 0, 80]


def test_an_absurd_temperature_is_not_called_motoring():
    with pytest.raises(InputError, match=r'row 2: "coolant" is far below its measured range'):
        steps_of([900] * 3, [50] * 3, [80, -9999, 80])


def cruise(**columns):
    """At 108 km/h, the wheels turn at 100 rad/s, and the engine three times as fast."""
    car = Vehicle(road_load=(150, 0, 0), gears=(1,), final_drive=3, wheel_radius_m=0.3, efficiency=1)
    return Cycle(data={"time [s]": [0, 1], "speed_kph": [108, 108], **columns}, vehicle=car)


@pytest.mark.parametrize("axis", [COOLANT, Channel("turbo_speed", "rpm"), Channel("wind_speed")])
def test_a_vehicles_trace_gives_any_further_axis(axis):
    positions = trace_of(cruise(**{axis.header: [30, 40]}), [SPEED, TORQUE, axis]).positions
    assert positions == pytest.approx(np.array([[9000 / np.pi, 25, 30], [9000 / np.pi, 25, 40]]))
    with pytest.raises(InputError, match=f'add a column "{axis.name}"'):
        trace_of(cruise(), [SPEED, TORQUE, axis])


def test_the_road_speed_is_not_taken_for_an_engine_speed_in_an_unknown_unit():
    with pytest.raises(InputError, match="is neither"):
        trace_of(cruise(speed=[108, 108], coolant=[30, 40]), [Channel("speed", "revs"), TORQUE, COOLANT])
