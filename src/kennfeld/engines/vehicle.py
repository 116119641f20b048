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

_LINER, _BLOCK, _COOLANT, _RADIATOR, _OIL, _SUMP = range(6)
_CAPACITIES = (3e3, 24e3, 11e3, 7e3, 5e3, 6e3)  # J/K
_VALVE_DEG, _FAN_A, _ACTUATOR_S = 90.0, 12.0, 6.0
_FASTEST_KPH, _LONGEST_S = 250, 200_000
_SMALL_CAR = Vehicle(
    mass_kg=1100, drag_area_m2=0.66, wheel_radius_m=0.28, gears=(3.55, 1.9, 1.19, 0.85, 0.72),
    final_drive=4.3, idle_torque_nm=4, shift_rpm=1500, max_torque_nm=95,
)  # fmt: skip


class VirtualVehicle(Settings):
    """A 1.0 L petrol car. Its six masses are liner, block, coolant, radiator water, oil and sump.

    Its constants are plausible, and fitted to no real car. Cold oil raises its friction.

    Attributes:
        vehicle: Road load and gearbox.
        valve_opens: The coolant temperature at which the valve is half open, in degC.
        fan_starts: That at which the fan draws half its current.
        noise: Of the temperature sensors, in kelvin.
    """

    vehicle: Vehicle = _SMALL_CAR
    valve_opens: PositiveFloat = 90
    fan_starts: PositiveFloat = 92
    noise: NonNegativeFloat = 0.1
    seed: int = Field(default=0, ge=0)

    def drive(self, trace: Dataset, ambient: float = 23.0, start: float | None = None) -> Dataset:
        """The log at 1 Hz of a table with a clock and a speed. `start` defaults to `ambient`, in degC."""
        time, speed = _speed_trace(trace)
        rpm, torque, _ = self.vehicle.drive(time, speed)
        nodes, valve, fan, rows = [ambient if start is None else start] * 6, 0.0, 0.0, []
        for point in zip(speed.tolist(), rpm.tolist(), torque.tolist(), strict=True):
            valve += (opening(nodes[_COOLANT], self.valve_opens, 8.0) - valve) / _ACTUATOR_S
            fan += (opening(nodes[_COOLANT], self.fan_starts, 3.0) - fan) / _ACTUATOR_S
            coolant, oil = nodes[_COOLANT], nodes[_OIL]
            nodes, indicated = _step(nodes, *point, valve, fan, ambient)
            rows.append((100 * indicated / self.vehicle.max_torque_nm, valve, fan, coolant, oil))
        load, valves, fans, *measured = np.transpose(rows)
        rng = np.random.default_rng((self.seed, len(time)))
        coolants, oils = np.round(measured + rng.normal(0, self.noise, (2, len(time))), 2)
        columns = {
            "time [s]": time,
            "speed [km/h]": speed.round(2),
            "rpm [rpm]": rpm.round(),
            "load [%]": load.round(2),
            "ambient [degC]": ambient,
            "valve [deg]": (_VALVE_DEG * valves).round(1),
            "fan [A]": (_FAN_A * fans).round(2),
            "coolant [degC]": coolants,
            "oil [degC]": oils,
            "origin": "simulated",
        }
        return Dataset(columns, source=trace.source)

    def synthetic_trips(self, count: int, duration: int = 1500) -> list[Dataset]:
        """Logs of city, highway and mixed trips of about `duration` seconds, from -5 to 35 degC."""
        rng, logs = np.random.default_rng((self.seed, count, duration)), []
        roads: tuple[Road, ...] = ("city", "highway", "mixed")
        for number, share in enumerate((rng.permutation(count) + 0.5) / count):
            trace = synthetic_trace(road := roads[number % 3], round(duration * rng.uniform(0.8, 1.2)), rng)
            ambient = round(-5 + 40 * share, 1)
            start = ambient + (rng.uniform(20, 50) if number % 4 == 3 else 0)
            logs.append(self.drive(Dataset(trace, source=f"trip {number + 1} ({road})"), ambient, start))
        return logs


def synthetic_trace(road: Road, duration: int, seed: int | np.random.Generator = 0) -> Dataset:
    """A made-up speed trace at 1 Hz: stretches towards a target speed, with stops between them in town."""
    rng, speeds = np.random.default_rng(seed), [0.0] * 10
    while len(speeds) < duration:
        is_fast = road == "highway" or (road == "mixed" and rng.random() < 0.25)
        target, length = (rng.uniform(70, 135), 150) if is_fast else (rng.uniform(20, 65), 45)
        stretches = [(target, length * rng.uniform(0.5, 1.5))]
        stretches += [(0.0, rng.uniform(15, 60))] * (rng.random() < (0.08 if is_fast else 0.7))
        for aim, span in stretches:
            pace = rng.uniform(2, 5.5)
            for _ in range(round(span)):
                gain = min(0.3 * (aim - speeds[-1]), pace / (1 + speeds[-1] / 45)) + rng.normal(0, 0.3)
                speeds.append(max(speeds[-1] + (max(gain, -pace) if aim else -pace), 0))
    return Dataset({"time [s]": np.arange(duration), "speed [km/h]": speeds[:duration]}, source=road)


def _step(
    nodes: list[float], kph: float, rpm: float, torque: float, valve: float, fan: float, ambient: float
) -> tuple[list[float], float]:
    """The temperatures a second later, and the indicated torque."""
    friction = (6 + rpm / 900) * (1 + 0.8 * math.exp((20 - nodes[_OIL]) / 35))
    indicated, turning = max(torque + friction, 0), rpm * math.pi / 30
    fuel = indicated * turning / (0.24 + 0.13 * math.tanh(indicated / 35))
    walls = fuel * (0.17 + 0.09 * math.exp(-fuel / 30e3))
    pump, air = 0.9 * rpm, 30 + 11 * kph + 450 * fan
    heat = [walls + 0.4 * friction * turning, 0, 0, 0, 0.03 * fuel + 0.6 * friction * turning, 0]
    links = [
        (_LINER, _COOLANT, 350 * (rpm / 2000) ** 0.7),
        (_LINER, _BLOCK, 70),
        (_BLOCK, _COOLANT, 200 * (rpm / 2000) ** 0.7),
        (_BLOCK, _OIL, 30),
        (_COOLANT, _RADIATOR, 2 + 0.2 * pump * valve**1.5),
        (_COOLANT, _OIL, exchanger_conductance(60 + nodes[_OIL] / 2, 0.15 * pump, 0.2 * rpm)),
        (_OIL, _SUMP, 40 + rpm / 40),
    ]
    losses = [
        (_RADIATOR, ambient, exchanger_conductance(40 * air**0.45, 1e4, air, "cross")),
        (_BLOCK, ambient, 5 + 0.25 * kph**0.8),
        (_SUMP, ambient, 2 + 0.3 * kph**0.8),
    ]
    return [float(t) for t in advance(nodes, _CAPACITIES, heat, links, losses, 1.0)], indicated


def _speed_trace(trace: Dataset) -> tuple[Floats, Floats]:
    """Seconds, and km/h at each."""
    stamps, clock = seconds(trace), time_channel(trace).name
    others = [name for name in trace if name != clock and trace.is_numeric(name)]
    units = {name: trace.unit(name) or name.rpartition("_")[2] for name in others}
    if len(names := [name for name in others if is_convertible(units[name], "km/h")]) != 1:
        raise InputError(
            f"{trace.source} needs one speed with its unit, as in speed [km/h] or speed_mph, "
            f"and has {listing(names) or 'none'}"
        )
    speed = convert(trace[names[0]], units[names[0]], "km/h")
    if len(wrong := np.flatnonzero(~((speed >= 0) & (speed <= _FASTEST_KPH)))):
        raise InputError(
            f"{trace.source}, row {trace.rows[wrong[0]]}: the speed is {speed[wrong[0]]:g} km/h; "
            f"give one from 0 to {_FASTEST_KPH}"
        )
    if not 2 <= (span := stamps[-1] - stamps[0]) <= _LONGEST_S:
        raise InputError(f"{trace.source} lasts {span:g} s; give a trace of 2 to {_LONGEST_S:,} s")
    time = even_times(0, span, 1.0)
    return time, np.interp(time, stamps - stamps[0], speed)
