"""Which channel is which. Units and the sense of angles are converted here, and nowhere else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.settings import Settings
from kennfeld.core.stored import stored
from kennfeld.core.units import convert, same_unit, says_more
from kennfeld.models.base.training import Training

ANGLES = ("soc", "burn_duration", "ca10", "ca50", "ca90")
MEASURED = (*ANGLES, "imep")

_ALTERNATIVES = (("injection_btdc", "injection_atdc"), ("fuel", "fuel_flow"))

# The unit inside, one that a user would write, and the range of a plausible median in the unit inside.
_QUANTITIES = {
    "speed": ("1/s", "rpm", 0.5, 400),
    "fuel": ("kg", "mg", 1e-7, 0.1),
    "fuel_flow": ("kg/s", "kg/h", 1e-6, 5),
    "charge_flow": ("kg/s", "kg/h", 1e-4, 200),
    "air_flow": ("kg/s", "kg/h", 1e-4, 200),
    "intake_pressure": ("Pa", "kPa", 0.15e5, 10e5),
    "exhaust_pressure": ("Pa", "kPa", 0.45e5, 12e5),
    "intake_temp": ("K", "degC", 220, 550),
    "exhaust_temp": ("K", "degC", 320, 1400),
    "imep": ("Pa", "bar", 0.2e5, 50e5),
}


class Roles(Settings):
    """The channel that plays each part. A role that is not given takes the channel of its own name.

    Attributes:
        speed: The engine speed.
        injection_btdc: The start of injection, in degrees before top dead centre.
        injection_atdc: The start of injection in degrees after top dead centre, in place of `injection_btdc`.
        fuel: The mass of fuel for one cylinder and cycle.
        fuel_flow: The fuel's mass flow into the whole engine, in place of `fuel`.
        intake_pressure: The absolute pressure in the intake manifold.
        intake_temp: The temperature in the intake manifold.
        exhaust_pressure: The absolute pressure in the exhaust manifold. Default: the intake pressure.
        exhaust_temp: The temperature in the exhaust manifold.
        charge_flow: The mass flow of air and recirculated gas. Default: from speed and density.
        air_flow: The mass flow of fresh air.
        excess_air: Lambda. Default: from `air_flow`, or else from the charge flow.
        vane: The position of the turbine's vanes.
        egr: The position of the EGR valve.
        exhaust_flap: The position of the exhaust flap.
        soc: The start of combustion; like `ca10`, `ca50` and `ca90`, in degrees after top dead centre.
        burn_duration: The burn duration in degrees. Default: from `ca10` to `ca90`.
        ca10: Where 10% has burnt. It stands in for `soc` if there is none.
        ca50: Where 50% has burnt.
        ca90: Where 90% has burnt.
        imep: The indicated mean effective pressure.

    Example:
        >>> Roles(ca50="MFB50", injection_btdc="SOI").ca50
        'MFB50'
    """

    speed: str | None = None
    injection_btdc: str | None = None
    injection_atdc: str | None = None
    fuel: str | None = None
    fuel_flow: str | None = None
    intake_pressure: str | None = None
    intake_temp: str | None = None
    exhaust_pressure: str | None = None
    exhaust_temp: str | None = None
    charge_flow: str | None = None
    air_flow: str | None = None
    excess_air: str | None = None
    vane: str | None = None
    egr: str | None = None
    exhaust_flap: str | None = None
    soc: str | None = None
    burn_duration: str | None = None
    ca10: str | None = None
    ca50: str | None = None
    ca90: str | None = None
    imep: str | None = None

    @model_validator(mode="after")
    def _unambiguous(self) -> Self:
        for one, other in _ALTERNATIVES:
            if getattr(self, one) and getattr(self, other):
                raise InputError(f"{one} and {other} are the same role", remedy="keep one")
        names = [name.casefold() for name in self.model_dump(exclude_none=True).values()]
        twice = [name for name in names if names.count(name) > 1]
        if twice:
            raise InputError(f'"{twice[0]}" has two roles', remedy="keep one")
        return self

    def positions(self, training: Training) -> dict[str, int]:
        """For each role that is filled, its place among the inputs or, if it is measured, the outputs."""
        found = {}
        given = self.model_dump()
        taken = {name.casefold() for name in given.values() if name}
        for role, name in given.items():
            side = "outputs" if role in MEASURED else "inputs"
            names = [channel.name for channel in getattr(training, side)]
            wanted = name or role
            alike = [at for at, own in enumerate(names) if own.casefold() == wanted.casefold()]
            if name and not alike:
                raise InputError(
                    f'"{name}" is not among the {side}', place=f"roles.{role}", remedy=suggestion(name, names)
                )
            # A channel that was given another role does not also take the role of its own name.
            if alike and (name or role not in taken):
                found[role] = names.index(wanted) if wanted in names else alike[0]
        # Of two roles for one quantity, the one that was given wins over a channel's own name.
        for one, other in _ALTERNATIVES:
            if given[other]:
                found.pop(one, None)
        return found


@stored("combustion.sensors")
@dataclass(frozen=True, eq=False)
class Sensors:
    """From coded inputs to SI values by role. `injection` is in degrees after top dead centre."""

    roles: tuple[str, ...]
    columns: tuple[int, ...]
    gains: Floats
    offsets: Floats

    @classmethod
    def of(cls, training: Training, positions: dict[str, int], roles: Sequence[str]) -> "Sensors":
        """For those of `roles` that are filled."""
        filled = [role for role in roles if role in positions]
        columns = [positions[role] for role in filled]
        lines = [
            unit_line(role, training.inputs[at], training.x[:, at])
            for role, at in zip(filled, columns, strict=True)
        ]
        gains, offsets = np.array(lines).T
        box = training.boundary
        middle = (box.low + box.high)[columns] / 2
        half_range = box.span[columns] / 2
        return cls(
            roles=tuple("injection" if role.startswith("injection") else role for role in filled),
            columns=tuple(columns),
            gains=gains * half_range,
            offsets=gains * middle + offsets,
        )

    def read(self, x: Array) -> dict[str, Array]:
        """Each role's values at coded inputs."""
        return {
            role: x[:, column] * self.gains[at] + self.offsets[at]
            for at, (role, column) in enumerate(zip(self.roles, self.columns, strict=True))
        }


def unit_line(role: str, channel: Channel, values: Floats) -> tuple[float, float]:
    """The gain and offset from the channel's unit to the one inside."""
    with located(f'roles.{role}, "{channel.name}"'):
        if role.startswith("injection") or role in ANGLES:
            return _angle_gain(role, channel.unit), 0.0
        if role not in _QUANTITIES:
            return 1.0, 0.0
        inside, usual, low, high = _QUANTITIES[role]
        if not channel.unit:
            raise InputError(
                "it has no unit", remedy=f'state it in the header or in [channels], such as "{usual}"'
            )
        zero, one = convert(np.array([0.0, 1.0]), channel.unit, inside).tolist()
        median = float(np.nanmedian(values))
        if not low <= zero + (one - zero) * median <= high:
            remedy = "check the unit"
            if role.endswith("pressure"):
                remedy += ", and that it is absolute"
            raise InputError(f"its median of {median:.4g} {channel.unit} is not plausible", remedy=remedy)
        return one - zero, zero


def _angle_gain(role: str, unit: str) -> float:
    """The factor to degrees after top dead centre."""
    folded = unit.casefold().replace(" ", "")
    is_before = role == "injection_btdc"
    opposite = "atdc" if is_before else "btdc"
    if opposite in folded or (says_more(unit, "deg") and same_unit(unit, f"deg {opposite}")):
        remedy = "use the other injection role" if role.startswith("injection") else "negate it in [channels]"
        raise InputError(f'its unit "{unit}" counts the other way from top dead centre', remedy=remedy)
    is_degrees = folded.startswith(("deg", "°", "ca", "atdc", "btdc"))
    gain = 1.0 if is_degrees else float(convert(np.ones(1), unit, "deg")[0])
    return -gain if is_before else gain
