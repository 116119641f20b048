"""A small car with an electric coolant valve and a fan, which drives speed traces."""

import math
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.settings import Settings
from kennfeld.core.timebase import even_times, seconds, time_channel
from kennfeld.core.units import convert, is_convertible
from kennfeld.physics.heat import advance, exchanger_conductance, opening
from kennfeld.physics.vehicle import Vehicle

Road = Literal["city", "highway", "mixed"]

MAX_SPEED_KPH = 250
MIN_DURATION_S = 2
MAX_DURATION_S = 200_000

_LINER, _BLOCK, _COOLANT, _RADIATOR, _OIL, _SUMP = range(6)
_CAPACITIES = (3e3, 24e3, 11e3, 7e3, 5e3, 6e3)  # J/K, of the nodes in that order
_VALVE_STROKE_DEG = 90.0
_FAN_CURRENT_A = 12.0
_VALVE_BAND_K = 8.0
_FAN_BAND_K = 3.0
_ACTUATOR_LAG_S = 6.0
_ROADS: tuple[Road, ...] = ("city", "highway", "mixed")
_SMALL_CAR = Vehicle(
    mass_kg=1100,
    drag_area_m2=0.66,
    wheel_radius_m=0.28,
    gears=(3.55, 1.9, 1.19, 0.85, 0.72),
    final_drive=4.3,
    idle_torque_nm=4,
    shift_rpm=1500,
    max_torque_nm=95,
)


class VirtualVehicle(Settings):
    """A 1.0 L petrol car. Its six masses are liner, block, coolant, radiator water, oil and sump.

    Its constants are plausible, and fitted to no real car. Cold oil raises its friction.

    Attributes:
        vehicle: Road load and gearbox.
        valve_opens: The coolant temperature at which the valve is half open, in degC.
        fan_starts: That at which the fan draws half its current.
        noise: Of the temperature sensors, in kelvin.
        seed: For that noise, and for the synthetic trips.

    Example:
        >>> log = VirtualVehicle(noise=0).drive(synthetic_trace("highway", 900), ambient=10)
        >>> round(log["coolant"][0]), bool(80 < log["coolant"][-1] < 100)
        (10, True)
    """

    vehicle: Vehicle = _SMALL_CAR
    valve_opens: PositiveFloat = 90
    fan_starts: PositiveFloat = 92
    noise: NonNegativeFloat = 0.1
    seed: int = Field(default=0, ge=0)

    def drive(self, trace: Dataset, ambient: float = 23.0, start: float | None = None) -> Dataset:
        """The log at 1 Hz of a drive.

        Args:
            trace: A table with a clock and one speed, which states its unit.
            ambient: The air's temperature in degC.
            start: That of the whole engine at the start. Default: `ambient`.
        """
        time, speed = _speed_trace(trace)
        rpm, torque, _ = self.vehicle.drive(time, speed)
        if start is None:
            start = ambient
        nodes = [start] * len(_CAPACITIES)
        valve = 0.0
        fan = 0.0
        rows = []
        for kph, engine_rpm, brake_torque in zip(speed.tolist(), rpm.tolist(), torque.tolist(), strict=True):
            coolant = nodes[_COOLANT]
            oil = nodes[_OIL]
            valve += (opening(coolant, self.valve_opens, _VALVE_BAND_K) - valve) / _ACTUATOR_LAG_S
            fan += (opening(coolant, self.fan_starts, _FAN_BAND_K) - fan) / _ACTUATOR_LAG_S
            nodes, indicated_torque = _step(
                nodes, kph=kph, rpm=engine_rpm, torque=brake_torque, valve=valve, fan=fan, ambient=ambient
            )
            load = 100 * indicated_torque / self.vehicle.max_torque_nm
            rows.append((load, valve, fan, coolant, oil))

        loads, valves, fans, coolants, oils = np.transpose(rows)
        rng = np.random.default_rng((self.seed, len(time)))
        coolant_noise, oil_noise = rng.normal(0, self.noise, (2, len(time)))
        columns = {
            "time [s]": time,
            "speed [km/h]": speed.round(2),
            "rpm [rpm]": rpm.round(),
            "load [%]": loads.round(2),
            "ambient [degC]": ambient,
            "valve [deg]": (_VALVE_STROKE_DEG * valves).round(1),
            "fan [A]": (_FAN_CURRENT_A * fans).round(2),
            "coolant [degC]": (coolants + coolant_noise).round(2),
            "oil [degC]": (oils + oil_noise).round(2),
            "origin": "simulated",
        }
        return Dataset(columns, source=trace.source)

    def synthetic_trips(self, count: int, duration: int = 1500) -> list[Dataset]:
        """Logs of city, highway and mixed trips of about `duration` seconds, from -5 to 35 degC.

        Every fourth trip starts with a warm engine.

        Args:
            count: The number of trips.
            duration: In seconds. Each trip is up to a fifth shorter or longer.

        Returns:
            A simulated log at 1 Hz for each trip, as from `drive`.

        Example:
            >>> [log.source for log in VirtualVehicle().synthetic_trips(2, duration=60)]
            ['trip 1 (city)', 'trip 2 (highway)']
        """
        rng = np.random.default_rng((self.seed, count, duration))
        ambients = -5 + 40 * ((rng.permutation(count) + 0.5) / count)
        logs = []
        for number in range(count):
            road = _ROADS[number % len(_ROADS)]
            trace = synthetic_trace(road, round(duration * rng.uniform(0.8, 1.2)), rng)
            ambient = round(ambients[number], 1)
            start = ambient
            if number % 4 == 3:
                start = ambient + rng.uniform(20, 50)
            logs.append(self.drive(Dataset(trace, source=f"trip {number + 1} ({road})"), ambient, start))
        return logs


def synthetic_trace(road: Road, duration: int, seed: int | np.random.Generator = 0) -> Dataset:
    """A made-up speed trace at 1 Hz: stretches towards a target speed, with stops between them in town.

    Args:
        road: "city" aims at 20 to 65 km/h, and "highway" at 70 to 135. "mixed" has both kinds of stretch.
        duration: In seconds.
        seed: For the random draws.

    Returns:
        The columns `time` in s and `speed` in km/h.

    Example:
        >>> trace = synthetic_trace("city", 300)
        >>> trace.names, len(trace)
        (['time', 'speed'], 300)
    """
    rng = np.random.default_rng(seed)
    speeds = [0.0] * 10
    while len(speeds) < duration:
        for target, seconds_long in _next_stretches(road, rng):
            max_change = rng.uniform(2, 5.5)  # km/h in a second
            for _ in range(round(seconds_long)):
                speed = speeds[-1]
                # The driver closes in on the target, with an acceleration that fades at speed.
                change = min(0.3 * (target - speed), max_change / (1 + speed / 45)) + rng.normal(0, 0.3)
                if target == 0 or change < -max_change:
                    change = -max_change
                speeds.append(max(speed + change, 0))
    return Dataset({"time [s]": np.arange(duration), "speed [km/h]": speeds[:duration]}, source=road)


def _next_stretches(road: Road, rng: np.random.Generator) -> list[tuple[float, float]]:
    """The target in km/h and the length in s of one stretch, and perhaps of a stop after it."""
    if road == "highway" or (road == "mixed" and rng.random() < 0.25):
        target = rng.uniform(70, 135)
        usual_length = 150
        stop_probability = 0.08
    else:
        target = rng.uniform(20, 65)
        usual_length = 45
        stop_probability = 0.7
    stretches = [(target, usual_length * rng.uniform(0.5, 1.5))]
    stop_length = rng.uniform(15, 60)
    if rng.random() < stop_probability:
        stretches.append((0.0, stop_length))
    return stretches


def _step(
    nodes: list[float], *, kph: float, rpm: float, torque: float, valve: float, fan: float, ambient: float
) -> tuple[list[float], float]:
    """The temperatures a second later, and the indicated torque. Valve and fan run from 0 to 1."""
    angular_speed = rpm * math.pi / 30
    friction_torque = (6 + rpm / 900) * (1 + 0.8 * math.exp((20 - nodes[_OIL]) / 35))
    indicated_torque = max(torque + friction_torque, 0)
    efficiency = 0.24 + 0.13 * math.tanh(indicated_torque / 35)
    fuel_power = indicated_torque * angular_speed / efficiency
    wall_heat = fuel_power * (0.17 + 0.09 * math.exp(-fuel_power / 30e3))

    heat = [0.0] * len(nodes)
    heat[_LINER] = wall_heat + 0.4 * friction_torque * angular_speed
    heat[_OIL] = 0.03 * fuel_power + 0.6 * friction_torque * angular_speed

    # The capacity rates of the streams, and the conductances below, are in W/K.
    coolant_rate = 0.9 * rpm
    air_rate = 30 + 11 * kph + 450 * fan
    links = [
        (_LINER, _COOLANT, 350 * (rpm / 2000) ** 0.7),
        (_LINER, _BLOCK, 70),
        (_BLOCK, _COOLANT, 200 * (rpm / 2000) ** 0.7),
        (_BLOCK, _OIL, 30),
        (_COOLANT, _RADIATOR, 2 + 0.2 * coolant_rate * valve**1.5),
        (_COOLANT, _OIL, exchanger_conductance(60 + nodes[_OIL] / 2, 0.15 * coolant_rate, 0.2 * rpm)),
        (_OIL, _SUMP, 40 + rpm / 40),
    ]
    losses = [
        (_RADIATOR, ambient, exchanger_conductance(40 * air_rate**0.45, 1e4, air_rate, "cross")),
        (_BLOCK, ambient, 5 + 0.25 * kph**0.8),
        (_SUMP, ambient, 2 + 0.3 * kph**0.8),
    ]
    later = advance(nodes, _CAPACITIES, heat, links, losses, seconds=1.0)
    return [float(temperature) for temperature in later], indicated_torque


def _speed_trace(trace: Dataset) -> tuple[Floats, Floats]:
    """Whole seconds from the start, and km/h at each."""
    stamps = seconds(trace)
    speed = _speed_kph(trace)
    is_possible = (speed >= 0) & (speed <= MAX_SPEED_KPH)
    if not is_possible.all():
        first = np.flatnonzero(~is_possible)[0]
        raise InputError(
            f"the speed is {speed[first]:g} km/h",
            place=f"{trace.source}, row {trace.rows[first]}",
            remedy=f"give one from 0 to {MAX_SPEED_KPH}",
        )
    duration = stamps[-1] - stamps[0]
    if not MIN_DURATION_S <= duration <= MAX_DURATION_S:
        raise InputError(
            f"{trace.source} lasts {duration:g} s",
            remedy=f"give a trace of {MIN_DURATION_S} to {MAX_DURATION_S:,} s",
        )
    time = even_times(0, duration, 1.0)
    return time, np.interp(time, stamps - stamps[0], speed)


def _speed_kph(trace: Dataset) -> Floats:
    """The one column whose unit, or whose name's ending, is that of a speed."""
    clock = time_channel(trace).name
    others = [name for name in trace if name != clock and trace.is_numeric(name)]
    units = {name: trace.unit(name) or name.rpartition("_")[2] for name in others}
    names = [name for name in others if is_convertible(units[name], "km/h")]
    if len(names) != 1:
        raise InputError(
            f"{trace.source} needs one speed with its unit, as in speed [km/h] or speed_mph, "
            f"and has {listing(names) or 'none'}"
        )
    return convert(trace[names[0]], units[names[0]], "km/h")
