"""The cooling circuit of a car, built from whichever signals a log has."""

from typing import Any

import numpy as np
from pydantic import field_validator

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.formulas.expressions import Expression, as_operand
from kennfeld.core.settings import Settings
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.circuit import Circuit
from kennfeld.thermal.units import to_celsius

_TEMPERATURES = ("coolant", "oil")
_SIGNALS = ("ambient", "engine_speed", "vehicle_speed", "valve", "fan", "egr", "heater")
_ALSO_CALLED = {"engine_speed": "rpm", "vehicle_speed": "speed"}
_CABIN_DEGC = 22


class Roles(Settings):
    """Which channel is what. Each defaults to the channel of its own name; a part without one drops out.

    Attributes:
        engine_speed: Default: also `rpm`.
        vehicle_speed: Default: also `speed`, if the engine's speed is another channel.
        load: What the engine's heat rises with, such as fuel flow or torque. Default: all other inputs.
        valve: The electric valve's opening. Without it the radiator has a thermostat.
        heater: The cabin blower. Without it the cabin takes more heat the colder the air is.
        block: Give the engine's metal two nodes: the liner, which the flame heats, and the block.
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
    load: tuple[str, ...] | None = None
    block: bool = True

    @field_validator("load", mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    def channels(self, inputs: list[str], outputs: list[str]) -> dict[str, str]:
        """The channel of each role that has one."""
        given = {role: name for role in (*_TEMPERATURES, *_SIGNALS) if (name := getattr(self, role))}
        for role, name in (*given.items(), *(("load", name) for name in self.load or ())):
            kind, known = ("output", outputs) if role in _TEMPERATURES else ("input", inputs)
            if name not in known:
                raise InputError(f'roles: {role} = "{name}" is no {kind}; {suggestion(name, known)}')
        for role in (*_TEMPERATURES, *_SIGNALS):
            for name in outputs if role in _TEMPERATURES else inputs:
                is_taken = name in (*given.values(), *(self.load or ()))
                if name.casefold() in (role, _ALSO_CALLED.get(role)) and not is_taken:
                    given.setdefault(role, name)
        for role in ("coolant", "ambient", "engine_speed"):
            if role not in given:
                raise InputError(f'the cooling circuit needs the role {role}; set it, as in {role} = "NAME"')
        if others := [name for name in outputs if name not in given.values()]:
            raise InputError(
                f'the output "{others[0]}" is neither coolant nor oil; set its role, or give a network'
            )
        return given


def cooling_circuit(roles: Roles, trips: Trips) -> Circuit:
    """Coolant, oil and block with their coolers. The guesses suit a small car at the trips' mean signals."""
    inputs = [channel.name for channel in trips.inputs]
    named = roles.channels(inputs, [channel.name for channel in trips.outputs])
    signals: dict[str, Floats] = dict(zip(inputs, trips.x.T, strict=True))
    coolant, oil, air = named["coolant"], named.get("oil"), named["ambient"]
    _require_running(trips, inputs.index(named["engine_speed"]))
    signals[air] = to_celsius(trips.inputs[inputs.index(air)], signals[air])
    at = [channel.name for channel in trips.outputs].index(coolant)
    warm = float(np.clip(np.nanquantile(to_celsius(trips.outputs[at], trips.y[:, at]), 0.8), 85, 110))

    def terms(*pairs: tuple[str, float]) -> dict[str, float]:
        """For formulas over the roles, the constants that give these typical values."""
        found = {}
        for pattern, value in pairs:
            if all(role in named for role in _SIGNALS if f"{{{role}}}" in pattern):
                formula = pattern.format(**{role: as_operand(name) for role, name in named.items()})
                size = np.maximum(Expression.parse(formula)(signals | {"thermostat": 1.0}), 0)
                if np.any(size > 0):
                    found[formula] = float(f"{value / np.mean(size, where=size > 0):.3g}")
        return found

    running = f"min({{engine_speed}} / {0.1 * signals[named['engine_speed']].max():.3g}, 1)"
    firing = [running, "{engine_speed}"]
    for name in [n for n in inputs if n not in named.values()] if roles.load is None else roles.load:
        # A pedal or a pressure does not read zero at no load.
        least = max(float(np.quantile(signals[name], 0.01)), 0)
        load = as_operand(name).replace("{", "{{").replace("}", "}}")
        load = f"max({load} - {least:.3g}, 0)" if least else load
        firing += [f"{load} * {running}", f"{load} * {{engine_speed}}"]

    def heat(into: str, watts: float) -> dict[str, Any]:
        return {"into": into, "watts": terms(*((formula, watts / len(firing)) for formula in firing))}

    def path(one: str, other: str, *pairs: tuple[str, float]) -> dict[str, Any]:
        return {"between": (one, other), "watts_per_kelvin": terms(*pairs)}

    def exchanger(other: str, ua: float, *flows: dict[str, float], **more: str) -> dict[str, Any]:
        return {"between": (coolant, other), "ua": ua, "flows": flows} | more

    gate = "{valve}" if "valve" in named else "thermostat"
    ram = terms(("1", 100), ("{vehicle_speed}", 1000), ("{fan}", 600))
    nodes = {coolant: {"capacity": 20e3}}
    sources = {"combustion": heat("liner" if roles.block else coolant, 7e3)}
    paths = {"bypass": path(coolant, air, ("1", 8), ("{vehicle_speed}", 8))}
    pumped = terms((f"{gate} * {{engine_speed}}", 1500))
    coolers = {"radiator": exchanger(air, 1000, pumped, ram, arrangement="cross")}
    if roles.block:
        nodes |= {"liner": {"capacity": 3e3}, "block": {"capacity": 40e3}}
        paths["wall"] = path("liner", coolant, ("1", 100), ("{engine_speed}", 100))
        paths["jacket"] = path("block", coolant, ("1", 100), ("{engine_speed}", 200))
    if oil:
        nodes[oil], sources["pistons"] = {"capacity": 15e3}, heat(oil, 1.5e3)
        paths["sump"] = path(oil, air, ("1", 4), ("{vehicle_speed}", 6))
        pump = terms(("{engine_speed}", 400))
        coolers["oil cooler"] = exchanger(oil, 150, pump, pump)
        if roles.block:
            paths["galleries"] = path("block", oil, ("1", 50))
    if "egr" in named:
        sources["egr cooler"] = {"into": coolant, "watts": terms(("{egr} * {engine_speed}", 500))}
    if "heater" in named:
        coolers["heater core"] = exchanger(air, 100, terms(("{engine_speed}", 400)), terms(("{heater}", 60)))
    else:
        paths["heater core"] = path(coolant, air, (f"({_CABIN_DEGC} - {{ambient}}) * {running}", 15))
    parts: dict[str, Any] = {
        "nodes": nodes,
        "sources": {name: part for name, part in sources.items() if part["watts"]},
        "conductances": {name: part for name, part in paths.items() if part["watts_per_kelvin"]},
        "exchangers": {name: part for name, part in coolers.items() if all(part["flows"])},
        "thermostats": {} if "valve" in named else {"thermostat": {"node": coolant, "opens": warm + 3}},
    }
    return Circuit(**parts)


def _require_running(trips: Trips, column: int) -> None:
    for trip in trips.trips:
        if not (trip.x[:, column] > 0).any():
            name = trips.inputs[column].name
            raise InputError(f'{trip.name} holds no drive: "{name}" is never above zero; leave it out')
