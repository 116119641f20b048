"""A first guess at which channels of a bench table were set, and which were measured.

A channel's name counts first, then its unit, and then how it varies: what was set takes few levels.
"""

import re
from typing import Literal

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.timebase import could_be_a_clock
from kennfeld.core.units import is_convertible, is_unit

# A load and a mixture are inputs only if no other input determines them.
Role = Literal["input", "load", "mixture", "output", "neither", "unknown"]

_SPEED = r"speed|rpm|drehzahl|^n( ?(mot|eng)\w*)?$|\brevs\b"
_SETS_THE_LOAD = r"load|\blast\b|pedal|throttle|\btps\b|drossel|f(ü|ue)llung|quantity|menge"

# Patterns for the words of a name, in English and German. The first that matches gives the role.
_ROLES_BY_NAME: list[tuple[Role, str]] = [
    ("neither", r"^(run|no|nr|num|number|id|idx|index|point|op|cycle|test|step|row|sample)( no| nr| id)?$"),
    ("neither", r"^(date|datum|steady)\b|messpunkt|versuch|\blfd\b|unnamed|\bstd$"),
    ("neither", r"stamp|\b(run|log|test) time|(mess|lauf|uhr)zeit"),
    ("output", r"\b(nox?|no2|n2o|nh3|co|co2|[tu]?hc|ch4|o2|pm|pn|fsn)\b|\b[bi]s(nox?|co|hc)"),
    ("output", r"emission|soot|smoke|opacit|parti[ck]|\bru(ss|ß)|rauch|noise"),
    ("output", r"sfc|\bbe\b|consum|verbrauch|efficien|wirkungsgrad|\b(eta|bte)\b"),
    ("output", r"knock|klopf|\bcov\b|\b(ca|mfb|ai) ?[159]0|burn|brenn|peak|\bp ?max|delay|verzug"),
    ("output", r"turbo\w* speed|laderdrehzahl|\begt\b|abgast|(exh|abg).* temp"),
    ("input", _SPEED),
    ("input", r"load|\blast\b|pedal|throttle|\btps\b|drossel|f(ü|ue)llung"),
    ("input", r"spark|\bign|timing|advance|z(ü|ue|u)nd|\b(zw|zzp)"),
    ("input", r"\b(inj|soi|eoi|doi)|spritz|pilot|rail"),
    ("input", r"\bcam|nocken|\b(vvt|ivo|ivc|evo|evc)\b|valve|ventil|\bopen|swirl"),
    ("input", r"\b(egr|agr|vgt|vtg)|vane|wastegate|altitude|blend|ethanol|compression ratio"),
    ("input", r"\b(set|setpoint|demand|desired)\b|soll"),
    ("mixture", r"lambda|air fuel|\bafr\b|equivalence"),
    ("output", r"flow|massenstrom|durchsatz|\bmaf\b|\bimep|\bpmi\b"),
    ("load", r"torque|moment|\b(md|trq|tq)\b|bmep|\bpme\b|power|leistung"),
]
_ROLES_BY_UNIT: dict[str, Role] = {
    "rpm": "input",
    "deg": "input",
    "deg BTDC": "input",
    "mg": "input",
    "Nm": "load",
    "kW": "load",
    "ppm": "output",
    "g/kWh": "output",
    "kg/h": "output",
}


def guess_roles(data: Dataset) -> tuple[list[str], list[str]]:
    """The inputs and the outputs, at least one of each. Clocks, counters and constants are neither."""
    roles = {name: _role(data, name) for name in data}
    names = [name for name in data if roles[name] != "neither"]
    if len(names) < 2:
        raise InputError(
            f"{data.source} has fewer than two channels that vary", remedy="check it with `kennfeld inspect`"
        )
    inputs = _inputs(data, roles)
    if len(inputs) in (0, len(names)):  # tables usually end in their responses
        inputs = [name for name in names[:-1] if roles[name] not in ("output", "load")] or names[:1]
    return [name for name in names if name in inputs], [name for name in names if name not in inputs]


def _inputs(data: Dataset, roles: dict[str, Role]) -> list[str]:
    """The channels that were set. The list is empty if no name or unit shows one."""
    inputs = [name for name in roles if roles[name] == "input"]
    is_fuel_set = any(data.unit(name).startswith(("mg", "mm³", "mm3")) for name in inputs)
    if not is_fuel_set:
        inputs += [name for name in roles if roles[name] == "mixture"]
    if not inputs:
        return []
    inputs += [name for name in roles if roles[name] == "unknown" and _has_few_levels(data, name)]

    loads = [name for name in roles if roles[name] == "load"]
    has_speed = any(re.search(_SPEED, _words(name)) for name in inputs)
    is_load_set = is_fuel_set or any(re.search(_SETS_THE_LOAD, _words(name)) for name in inputs)
    if loads and has_speed and not is_load_set and "output" in roles.values():
        inputs.append(min(loads, key=lambda name: len(np.unique(data[name]))))
    return inputs


def _role(data: Dataset, name: str) -> Role:
    if not data.is_numeric(name):
        return "neither"
    values = data[name][~np.isnan(data[name])]
    steps = np.diff(values)
    unit = data.unit(name)
    is_counter = not unit and len(values) > 3 and values[0] in (0, 1) and (steps == 1).all()
    is_running_time = is_unit(unit) and is_convertible(unit, "s") and (steps > 0).all()
    is_unnamed_index = name == "column_1" and "column_2" not in data.names
    if is_unnamed_index or not steps.any() or could_be_a_clock(data.channel(name)):
        return "neither"
    if _words(name) == "no" and is_unit(unit) and unit != "-":  # nitric oxide, and no number
        return "output"
    for role, pattern in _ROLES_BY_NAME:
        if re.search(pattern, _words(name)):
            return role
    if is_counter or is_running_time:
        return "neither"
    if is_unit(unit) and unit != "%":
        for example, role in _ROLES_BY_UNIT.items():
            if is_convertible(unit, example):
                return role
    return "unknown"


def _has_few_levels(data: Dataset, name: str) -> bool:
    """Is each value repeated, as a setting is? A coarse sensor's whole degrees are too many."""
    levels = len(np.unique(data[name]))
    return levels <= min(len(data) / 3, 8)


def _words(name: str) -> str:
    """`EngineSpeed` and `engine_speed` as `engine speed`."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return re.sub(r"[\W_]+", " ", spaced).lower().strip()
