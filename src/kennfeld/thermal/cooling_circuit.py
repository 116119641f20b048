"""The cooling circuit of a car, built from whichever signals a log has."""

from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.formulas.expressions import Expression, as_operand
from kennfeld.core.settings import OneOrMoreTexts, Settings
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.circuit import Circuit
from kennfeld.thermal.units import to_celsius

_OUTPUT_ROLES = ("coolant", "oil")
_INPUT_ROLES = ("ambient", "engine_speed", "vehicle_speed", "valve", "fan", "egr", "heater")
_REQUIRED_ROLES = ("coolant", "ambient", "engine_speed")
_ALSO_CALLED = {"engine_speed": "rpm", "vehicle_speed": "speed"}
_CABIN_DEGC = 22


class CoolingRoles(Settings):
    """Which channel is what. Each defaults to the channel of its own name; a part without one drops out.

    Attributes:
        coolant: The output that is the coolant's temperature.
        oil: The output that is the oil's temperature.
        ambient: The air's temperature.
        engine_speed: The engine's speed. A channel named `rpm` is found too.
        vehicle_speed: The vehicle's speed. A channel named `speed` is found too, if the engine's speed is
            another channel.
        valve: The electric valve's opening. Without it the radiator has a thermostat.
        fan: The command of the radiator's fan.
        egr: The recirculated exhaust, whose cooler heats the coolant.
        heater: The cabin blower. Without it the cabin takes more heat the colder the air is.
        load: What the engine's heat rises with, such as fuel flow or torque. Default: all other inputs.
        block: Give the engine's metal two nodes: the liner, which the flame heats, and the block.

    Example:
        >>> CoolingRoles(coolant="T_water").channels(inputs=["rpm", "ambient", "fuel"], outputs=["T_water"])
        {'coolant': 'T_water', 'ambient': 'ambient', 'engine_speed': 'rpm'}
    """

    coolant: str | None = None
    oil: str | None = None
    ambient: str | None = None
    engine_speed: str | None = None
    vehicle_speed: str | None = None
    valve: str | None = None
    fan: str | None = None
    egr: str | None = None
    heater: str | None = None
    load: OneOrMoreTexts | None = None
    block: bool = True

    def channels(self, inputs: list[str], outputs: list[str]) -> dict[str, str]:
        """The channel of each role that has one, among these names."""
        candidates = dict.fromkeys(_OUTPUT_ROLES, outputs) | dict.fromkeys(_INPUT_ROLES, inputs)
        channels = {role: getattr(self, role) for role in candidates if getattr(self, role)}
        loads = self.load or ()
        for role, name in channels.items():
            _require_among(candidates[role], role, name)
        for name in loads:
            _require_among(inputs, "load", name)

        for role, names in candidates.items():
            for name in names:
                is_taken = name in channels.values() or name in loads
                if name.casefold() in (role, _ALSO_CALLED.get(role)) and not is_taken:
                    channels.setdefault(role, name)
        for role in _REQUIRED_ROLES:
            if role not in channels:
                raise InputError(
                    f"the cooling circuit needs the role {role}", remedy=f'set it, as in {role} = "NAME"'
                )
        for name in outputs:
            if name not in channels.values():
                raise InputError(
                    f'the output "{name}" is neither coolant nor oil',
                    remedy="set its role, or give a network",
                )
        return channels


def cooling_circuit(roles: CoolingRoles, trips: Trips) -> Circuit:
    """Coolant, oil and block with their coolers. The guesses suit a small car at the trips' mean signals."""
    builder = _CircuitBuilder(roles, trips)
    builder.add_coolant()
    if roles.block:
        builder.add_block()
    if "oil" in builder.channels:
        builder.add_oil()
    builder.add_egr_cooler()
    builder.add_heater_core()
    return builder.circuit()


class _CircuitBuilder:
    """Collects the parts of the circuit.

    A flow is given as formulas over the roles, such as "{fan}", each with its typical watts or W/K. A
    formula drops out if a role in it has no channel, or if it is never positive. A part drops out with
    its last formula.
    """

    def __init__(self, roles: CoolingRoles, trips: Trips) -> None:
        inputs = [channel.name for channel in trips.inputs]
        self.channels = roles.channels(inputs, [channel.name for channel in trips.outputs])
        self._has_block = roles.block
        self._trips = trips
        self._coolant = self.channels["coolant"]
        self._air = self.channels["ambient"]
        engine_speed = self.channels["engine_speed"]
        _require_running(trips, inputs.index(engine_speed))

        self._signals: dict[str, Floats] = dict(zip(inputs, trips.x.T, strict=True))
        self._signals[self._air] = to_celsius(trips.inputs[inputs.index(self._air)], self._signals[self._air])
        # This is 1 while the engine runs.
        self._running = f"min({{engine_speed}} / {0.1 * self._signals[engine_speed].max():.3g}, 1)"
        self._loads = roles.load
        if self._loads is None:
            self._loads = tuple(name for name in inputs if name not in self.channels.values())

        self._nodes: dict[str, Any] = {}
        self._sources: dict[str, Any] = {}
        self._conductances: dict[str, Any] = {}
        self._exchangers: dict[str, Any] = {}
        self._thermostats: dict[str, Any] = {}

    def circuit(self) -> Circuit:
        return Circuit(
            nodes=self._nodes,
            sources=self._sources,
            conductances=self._conductances,
            exchangers=self._exchangers,
            thermostats=self._thermostats,
        )

    def add_coolant(self) -> None:
        self._nodes[self._coolant] = {"capacity": 20e3}
        self._add_source("combustion", "liner" if self._has_block else self._coolant, self._engine_heat(7e3))
        self._add_conductance("bypass", (self._coolant, self._air), {"1": 8, "{vehicle_speed}": 8})
        if "valve" in self.channels:
            pumped = "{valve} * {engine_speed}"
        else:
            pumped = "thermostat * {engine_speed}"
            self._thermostats["thermostat"] = {"node": self._coolant, "opens": self._warm_coolant() + 3}
        air_flow: dict[str, float] = {"1": 100, "{vehicle_speed}": 1000, "{fan}": 600}
        self._add_exchanger("radiator", self._air, 1000, [{pumped: 1500}, air_flow], arrangement="cross")

    def add_block(self) -> None:
        self._nodes["liner"] = {"capacity": 3e3}
        self._nodes["block"] = {"capacity": 40e3}
        self._add_conductance("wall", ("liner", self._coolant), {"1": 100, "{engine_speed}": 100})
        self._add_conductance("jacket", ("block", self._coolant), {"1": 100, "{engine_speed}": 200})

    def add_oil(self) -> None:
        oil = self.channels["oil"]
        self._nodes[oil] = {"capacity": 15e3}
        self._add_source("pistons", oil, self._engine_heat(1.5e3))
        self._add_conductance("sump", (oil, self._air), {"1": 4, "{vehicle_speed}": 6})
        self._add_exchanger("oil cooler", oil, 150, [{"{engine_speed}": 400}, {"{engine_speed}": 400}])
        if self._has_block:
            self._add_conductance("galleries", ("block", oil), {"1": 50})

    def add_egr_cooler(self) -> None:
        self._add_source("egr cooler", self._coolant, {"{egr} * {engine_speed}": 500})

    def add_heater_core(self) -> None:
        if "heater" in self.channels:
            self._add_exchanger("heater core", self._air, 100, [{"{engine_speed}": 400}, {"{heater}": 60}])
        else:
            demand = f"({_CABIN_DEGC} - {{ambient}}) * {self._running}"
            self._add_conductance("heater core", (self._coolant, self._air), {demand: 15})

    def _engine_heat(self, watts: float) -> dict[str, float]:
        """Equal shares for idling, for speed, and for each load alone and times speed."""
        formulas = [self._running, "{engine_speed}"]
        for name in self._loads or ():
            load = as_operand(name).replace("{", "{{").replace("}", "}}")
            no_load = float(np.quantile(self._signals[name], 0.01))
            if no_load > 0:  # a pedal or a pressure does not read zero at no load
                load = f"max({load} - {no_load:.3g}, 0)"
            formulas += [f"{load} * {self._running}", f"{load} * {{engine_speed}}"]
        return dict.fromkeys(formulas, watts / len(formulas))

    def _warm_coolant(self) -> float:
        """The temperature that the coolant is held at, in degC."""
        column = [channel.name for channel in self._trips.outputs].index(self._coolant)
        coolant = to_celsius(self._trips.outputs[column], self._trips.y[:, column])
        return float(np.clip(np.nanquantile(coolant, 0.8), 85, 110))

    def _add_source(self, name: str, into: str, watts: dict[str, float]) -> None:
        terms = self._terms(watts)
        if terms:
            self._sources[name] = {"into": into, "watts": terms}

    def _add_conductance(self, name: str, ends: tuple[str, str], watts_per_kelvin: dict[str, float]) -> None:
        terms = self._terms(watts_per_kelvin)
        if terms:
            self._conductances[name] = {"between": ends, "watts_per_kelvin": terms}

    def _add_exchanger(
        self, name: str, other: str, ua: float, flows: list[dict[str, float]], arrangement: str = "counter"
    ) -> None:
        """One between the coolant and `other`, with the flows in that order."""
        terms = [self._terms(flow) for flow in flows]
        if all(terms):
            ends = (self._coolant, other)
            self._exchangers[name] = {"between": ends, "ua": ua, "flows": terms, "arrangement": arrangement}

    def _terms(self, typical_values: dict[str, float]) -> dict[str, float]:
        """The formulas over the channels, each with the constant that gives its typical value."""
        operands = {role: as_operand(name) for role, name in self.channels.items()}
        absent = [f"{{{role}}}" for role in _INPUT_ROLES if role not in self.channels]
        terms = {}
        for pattern, typical in typical_values.items():
            if any(role in pattern for role in absent):
                continue
            formula = pattern.format(**operands)
            values = np.maximum(Expression.parse(formula)(self._signals | {"thermostat": 1.0}), 0)
            if np.any(values > 0):
                terms[formula] = float(f"{typical / np.mean(values, where=values > 0):.3g}")
        return terms


def _require_among(names: list[str], role: str, name: str) -> None:
    if name not in names:
        kind = "output" if role in _OUTPUT_ROLES else "input"
        raise InputError(f'{role} = "{name}" is no {kind}', place="roles", remedy=suggestion(name, names))


def _require_running(trips: Trips, column: int) -> None:
    for trip in trips.trips:
        if not (trip.x[:, column] > 0).any():
            name = trips.inputs[column].name
            raise InputError(
                f'{trip.name} holds no drive: "{name}" is never above zero', remedy="leave it out"
            )
