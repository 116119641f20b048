"""A small car with an electric coolant valve and a fan, which drives speed traces."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.core.settings import Settings
from kennfeld.core.timebase import even_times, seconds, time_channel
from kennfeld.core.units import convert, is_convertible
from kennfeld.physics.heat import advance, exchanger_conductance, opening
from kennfeld.physics.vehicle import Vehicle

Road = Literal["city", "highway", "mixed"]
# From the time in seconds and the sensors' readings to commands, both by name.
VehicleController: TypeAlias = Callable[[int, dict[str, float]], Mapping[str, float]]

STROKES = {"valve": 90.0, "fan": 12.0}  # in degrees and amperes
PREVIEWED = ("speed", "rpm", "load", "ambient", "fuel")
TEMPERATURES = ("coolant", "oil")
FAN_VOLTS = 13.5
HEATING_VALUE = 43e6  # J/kg
MAX_SPEED_KPH = 250
MIN_DURATION_S = 2
MAX_DURATION_S = 200_000

_LINER, _BLOCK, _COOLANT, _RADIATOR, _OIL, _SUMP = range(6)
_CAPACITIES = (3e3, 24e3, 11e3, 7e3, 5e3, 6e3)  # J/K, of the nodes in that order
_VALVE_OPENS_DEGC = 90.0
_FAN_STARTS_DEGC = 92.0
_VALVE_BAND_K = 8.0
_FAN_BAND_K = 3.0
_ACTUATOR_STEP = 1 / 6  # of the way to its command in a second, which is a lag of 5.5 s
_WARM_OIL_DEGC = 95.0
# The ranges from which the synthetic trips draw their controllers.
_VALVE_SET_POINTS_DEGC = (82.0, 112.0)
_FAN_OFFSETS_K = (-6.0, 12.0)  # above the valve's set point
_SETTING_HOLDS_S = (100, 300)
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


class Route(NamedTuple):
    """A speed trace, the air's temperature and the engine's at the start, as `drive` takes them."""

    trace: Dataset
    ambient: float
    start: float | None


class ThermostatSetting(NamedTuple):
    """The car's own controllers, in degC and kelvin. Arrays stand for as many cars side by side."""

    valve_opens: Array
    fan_starts: Array
    valve_band: Array = _VALVE_BAND_K

    def commands(self, coolant: Array) -> tuple[Array, Array]:
        """The valve's and the fan's, from 0 to 1."""
        valve = opening(coolant, self.valve_opens, self.valve_band)
        fan = opening(coolant, self.fan_starts, _FAN_BAND_K)
        return valve, fan

    def controller(self, second: int, readings: Mapping[str, float]) -> dict[str, float]:
        """The same as a `VehicleController`."""
        valve, fan = self.commands(readings["coolant"])
        return {"valve": STROKES["valve"] * valve, "fan": STROKES["fan"] * fan}


class ThermostatTrials(NamedTuple):
    """For each setting, the true peak of `coolant` and `oil`, and the energy of fuel and fan."""

    peaks: dict[str, Floats]
    joules: Floats


class _Second(NamedTuple):
    """One second of a drive. Valve and fan run from 0 to 1, and the temperatures are those at its start."""

    valve: Array
    fan: Array
    coolant: Array
    oil: Array
    indicated_torque: Array
    fuel_power: Array


class VirtualVehicle(Settings):
    """A 1.0 L petrol car. Its six masses are liner, block, coolant, radiator water, oil and sump.

    Its constants are plausible, and fitted to no real car. Cold oil raises its friction, and so its fuel.

    Attributes:
        vehicle: The road load and the gearbox. Default: those of a small car. A table replaces them with
            those of a 1,500 kg car, changed by its keys.
        valve_opens: The coolant temperature at which the valve is half open, in degC. Default: 90, or a
            new one every few minutes in synthetic trips that vary the valve.
        fan_starts: The coolant temperature at which the fan draws half its current, in degC. Default: 92, or
            a new one every few minutes in synthetic trips that vary the fan.
        noise: The standard deviation of the temperature sensors' noise, in kelvin.
        seed: The seed of that noise and of the synthetic trips.

    Example:
        >>> log = VirtualVehicle(noise=0).drive(synthetic_trace("highway", 900), ambient=10)
        >>> round(log["coolant"][0]), bool(80 < log["coolant"][-1] < 100)
        (10, True)
    """

    vehicle: Vehicle = _SMALL_CAR
    valve_opens: PositiveFloat | None = None
    fan_starts: PositiveFloat | None = None
    noise: NonNegativeFloat = 0.1
    seed: int = Field(default=0, ge=0)

    def drive(
        self,
        trace: Dataset,
        ambient: float = 23.0,
        start: float | None = None,
        *,
        controller: VehicleController | None = None,
        exact: bool = False,
    ) -> Dataset:
        """The log at 1 Hz of a drive.

        Args:
            trace: A table with a clock and one speed, which states its unit.
            ambient: The air's temperature in degC.
            start: That of the whole engine at the start. Default: `ambient`.
            controller: Called each second with the time and the sensors' `coolant` and `oil`. It returns
                commands for `valve` in degrees, `fan` in amperes, or both, in place of the car's own.
                Each actuator follows its command with a lag of 5.5 s, and its position is logged.
            exact: Log the true temperatures. The controller still gets the noisy ones.

        Example:
            >>> trace = synthetic_trace("highway", 900)
            >>> shut = VirtualVehicle().drive(trace, controller=lambda time, readings: {"valve": 0})
            >>> bool(shut["coolant"][-1] > 110)
            True
        """
        own = ThermostatSetting(self.valve_opens or _VALVE_OPENS_DEGC, self.fan_starts or _FAN_STARTS_DEGC)
        return self._log(trace, ambient, start, lambda _: own, controller=controller, exact=exact)

    def preview(self, trace: Dataset, ambient: float = 23.0) -> Dataset:
        """What a controller can know beforehand from the speed trace alone.

        Returns:
            `time`, `speed`, `rpm`, `load`, `ambient` and `fuel`, as in a log. Load and fuel are those
            with warm oil, so a cold engine's are higher.
        """
        time, speed = _speed_trace(trace)
        rpm, torque, _ = self.vehicle.drive(time, speed)
        indicated_torque = np.maximum(torque + _friction_torque(rpm, _WARM_OIL_DEGC), 0)
        return Dataset(
            self._operating_columns(time, speed, rpm, indicated_torque, ambient), source=trace.source
        )

    def try_thermostats(
        self, trace: Dataset, ambient: float, start: float | None, settings: ThermostatSetting
    ) -> ThermostatTrials:
        """Drive the trace under many settings of the car's own controllers at once."""
        time, speed = _speed_trace(trace)
        coolant = np.full(np.broadcast(*settings).shape, -np.inf)
        oil = coolant.copy()
        fuel_energy = np.zeros(coolant.shape)
        fan_energy = np.zeros(coolant.shape)
        for second in self._seconds(time, speed, ambient, start, lambda _, now, __: settings.commands(now)):
            coolant = np.maximum(coolant, second.coolant)
            oil = np.maximum(oil, second.oil)
            fuel_energy += second.fuel_power
            fan_energy += FAN_VOLTS * STROKES["fan"] * second.fan
        return ThermostatTrials(peaks={"coolant": coolant, "oil": oil}, joules=fuel_energy + fan_energy)

    def synthetic_trips(
        self, count: int, duration: int = 1500, *, vary: Collection[str] = ()
    ) -> list[Dataset]:
        """Logs of city, highway and mixed trips of about `duration` seconds, from -5 to 40 degC.

        Every fourth trip starts with a warm engine.

        Args:
            count: The number of trips.
            duration: In seconds. Each trip is up to a fifth shorter or longer.
            vary: The actuators, "valve" or "fan", whose set point changes every few minutes unless it is
                given. Name those that are inputs of the model: under one controller it cannot learn what
                they do. A model without them cannot follow the changes.

        Returns:
            A simulated log at 1 Hz for each trip, as from `drive`.

        Example:
            >>> [log.source for log in VirtualVehicle().synthetic_trips(2, duration=60)]
            ['trip 1 (city)', 'trip 2 (highway)']
        """
        for name in vary:
            if name not in STROKES:
                raise InputError(
                    f'the vehicle has no actuator "{name}"', place="vary", remedy='give ["valve", "fan"]'
                )
        logs = []
        for number, route in enumerate(self.synthetic_routes(count, duration)):
            rng = np.random.default_rng((self.seed, count, number, 1))
            settings = self._changing_settings(len(route.trace), vary, rng)
            logs.append(self._log(*route, settings.__getitem__))
        return logs

    def synthetic_routes(self, count: int, duration: int = 1500) -> list[Route]:
        """What `synthetic_trips` drives."""
        rng = np.random.default_rng((self.seed, count, duration))
        ambients = -5 + 45 * ((rng.permutation(count) + 0.5) / count)
        routes = []
        for number in range(count):
            road = _ROADS[number % len(_ROADS)]
            trace = synthetic_trace(road, round(duration * rng.uniform(0.8, 1.2)), rng)
            ambient = round(ambients[number], 1)
            start = ambient
            if number % 4 == 3:
                start = ambient + rng.uniform(20, 50)
            named = Dataset(trace, source=f"trip {number + 1} ({road})")
            routes.append(Route(trace=named, ambient=ambient, start=start))
        return routes

    def _changing_settings(
        self, duration: int, vary: Collection[str], rng: np.random.Generator
    ) -> list[ThermostatSetting]:
        """A setting for each second. A set point that was given stays."""
        settings: list[ThermostatSetting] = []
        while len(settings) < duration:
            valve_opens = self.valve_opens or _VALVE_OPENS_DEGC
            if "valve" in vary and self.valve_opens is None:
                valve_opens = rng.uniform(*_VALVE_SET_POINTS_DEGC)
            fan_starts = self.fan_starts or _FAN_STARTS_DEGC
            if "fan" in vary and self.fan_starts is None:
                fan_starts = valve_opens + rng.uniform(*_FAN_OFFSETS_K)
            settings += [ThermostatSetting(valve_opens, fan_starts)] * round(rng.uniform(*_SETTING_HOLDS_S))
        return settings

    def _log(
        self,
        trace: Dataset,
        ambient: float,
        start: float | None,
        setting_at: Callable[[int], ThermostatSetting],
        *,
        controller: VehicleController | None = None,
        exact: bool = False,
    ) -> Dataset:
        time, speed = _speed_trace(trace)
        rng = np.random.default_rng((self.seed, len(time)))
        coolant_noise, oil_noise = rng.normal(0, self.noise, (2, len(time)))

        def commands(second: int, coolant: float, oil: float) -> tuple[float, float]:
            valve, fan = setting_at(second).commands(coolant)
            shares = {"valve": valve, "fan": fan}
            if controller is not None:
                readings = {"coolant": coolant + coolant_noise[second], "oil": oil + oil_noise[second]}
                shares |= _shares_of_stroke(controller(second, readings), second)
            return float(shares["valve"]), float(shares["fan"])

        history = _Second(*np.transpose(list(self._seconds(time, speed, ambient, start, commands))))
        coolant = history.coolant
        oil = history.oil
        if not exact:
            coolant = (coolant + coolant_noise).round(2)
            oil = (oil + oil_noise).round(2)
        rpm = self.vehicle.drive(time, speed).speed_rpm
        columns = self._operating_columns(time, speed, rpm, history.indicated_torque, ambient) | {
            "valve [deg]": (STROKES["valve"] * history.valve).round(1),
            "fan [A]": (STROKES["fan"] * history.fan).round(2),
            "coolant [degC]": coolant,
            "oil [degC]": oil,
            "origin": "simulated",
        }
        return Dataset(columns, source=trace.source)

    def _operating_columns(
        self, time: Floats, speed: Floats, rpm: Floats, indicated_torque: Floats, ambient: float
    ) -> dict[str, Any]:
        return {
            "time [s]": time,
            "speed [km/h]": speed.round(2),
            "rpm [rpm]": rpm.round(),
            "load [%]": (100 * indicated_torque / self.vehicle.max_torque_nm).round(2),
            "ambient [degC]": ambient,
            "fuel [kg/h]": (3600 * _fuel_power(rpm, indicated_torque) / HEATING_VALUE).round(5),
        }

    def _seconds(
        self,
        time: Floats,
        speed: Floats,
        ambient: float,
        start: float | None,
        commands: Callable[[int, Array, Array], tuple[Array, Array]],
    ) -> Iterator[_Second]:
        """The drive, where `commands` gives those of valve and fan from the time, the coolant and the oil."""
        rpm, torque, _ = self.vehicle.drive(time, speed)
        if start is None:
            start = ambient
        nodes: list[Array] = [start] * len(_CAPACITIES)
        valve = 0.0
        fan = 0.0
        operating_points = zip(speed.tolist(), rpm.tolist(), torque.tolist(), strict=True)
        for second, (kph, engine_rpm, brake_torque) in enumerate(operating_points):
            coolant = nodes[_COOLANT]
            oil = nodes[_OIL]
            valve_command, fan_command = commands(second, coolant, oil)
            valve = valve + _ACTUATOR_STEP * (valve_command - valve)
            fan = fan + _ACTUATOR_STEP * (fan_command - fan)
            nodes, indicated_torque, fuel_power = _step(
                nodes, kph=kph, rpm=engine_rpm, torque=brake_torque, valve=valve, fan=fan, ambient=ambient
            )
            yield _Second(
                valve=valve,
                fan=fan,
                coolant=coolant,
                oil=oil,
                indicated_torque=indicated_torque,
                fuel_power=fuel_power,
            )


def _shares_of_stroke(commands: Mapping[str, float], second: int) -> dict[str, float]:
    """A controller's commands from 0 to 1. The actuators stop at their ends."""
    shares = {}
    for name, command in commands.items():
        if name not in STROKES:
            raise InputError(f'the vehicle has no actuator "{name}"', remedy=suggestion(name, STROKES))
        if not math.isfinite(command):
            raise InputError(f'at {second} s the command for "{name}" is {command}', remedy="give a number")
        shares[name] = min(max(command / STROKES[name], 0.0), 1.0)
    return shares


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
    if road not in _ROADS:
        raise InputError(f'there is no road "{road}"', remedy=suggestion(road, _ROADS))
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


def _friction_torque(rpm: Array, oil: Array) -> Array:
    """In Nm, with the oil at this temperature."""
    return (6 + rpm / 900) * (1 + 0.8 * np.exp((20 - oil) / 35))


def _fuel_power(rpm: Array, indicated_torque: Array) -> Array:
    """In watts."""
    efficiency = 0.24 + 0.13 * np.tanh(indicated_torque / 35)
    return indicated_torque * (rpm * math.pi / 30) / efficiency


def _step(
    nodes: list[Array], *, kph: float, rpm: float, torque: float, valve: Array, fan: Array, ambient: float
) -> tuple[list[Array], Array, Array]:
    """The temperatures a second later, the indicated torque and the fuel's power.

    Valve and fan run from 0 to 1.
    """
    angular_speed = rpm * math.pi / 30
    friction_torque = _friction_torque(rpm, nodes[_OIL])
    indicated_torque = np.maximum(torque + friction_torque, 0)
    fuel_power = _fuel_power(rpm, indicated_torque)
    wall_heat = fuel_power * (0.17 + 0.09 * np.exp(-fuel_power / 30e3))

    heat: list[Array] = [0.0] * len(nodes)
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
    return advance(nodes, _CAPACITIES, heat, links, losses, seconds=1.0), indicated_torque, fuel_power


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
