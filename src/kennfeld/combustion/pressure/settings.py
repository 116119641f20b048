"""How to analyse pressure: the arguments of `analyze`, and keys of the `[pressure]` section."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings


class Analysis(Settings):
    """What is known of the engine and its sensors. Angles are degrees after firing top dead centre.

    Attributes:
        speed_rpm: The engine speed, on which the wall heat depends. Default: a guess from a mean piston speed
            of 7 m/s.
        closed_deg: An interval in which all valves are shut. Heat release is worked out over it.
        tdc_offset_deg: The recorded angle of firing top dead centre, such as -1.8 or 360.
        peg: The absolute pressure in bar at the bottom dead centre before compression, or "polytropic",
            or "none". "auto" pegs polytropically those cycles whose compression is implausible as it is.
        peg_index: The polytropic index for pegging. Default: 1.32 if premixed, else 1.35.
        cutoff_order: The cut-off of the zero-phase low-pass filter, in cycles per revolution. 0 turns the
            filter off.
        premixed: Whether fuel vapour is compressed with the air. Default: true below a compression ratio of
            13.
        charge_temp_k: The temperature of the charge at the bottom dead centre before compression, residual
            gas included. Default: 410 if premixed, else 360.
        wall_heat: Add the heat lost to the walls. If false, the burn angles are those of the apparent heat
            release, as in most indicating systems.
        wiebe: Also fit a single and a double Wiebe function to each cycle.

    Example:
        >>> Analysis(speed_rpm=2500, peg=1.2).closed_deg
        (-90.0, 115.0)
    """

    speed_rpm: float | None = Field(default=None, ge=30, le=25_000)
    closed_deg: tuple[float, float] = (-90.0, 115.0)
    tdc_offset_deg: float = Field(default=0.0, ge=-720, le=720)
    peg: Literal["auto", "polytropic", "none"] | PositiveFloat = "auto"
    peg_index: float | None = Field(default=None, ge=1.2, le=1.42)
    cutoff_order: float = Field(default=120.0, ge=0, le=180)
    premixed: bool | None = None
    charge_temp_k: float | None = Field(default=None, ge=230, le=700)
    wall_heat: bool = True
    wiebe: bool = False

    @model_validator(mode="after")
    def _plausible(self) -> Self:
        if not (-180 <= self.closed_deg[0] <= -65 and 70 <= self.closed_deg[1] <= 180):
            raise InputError(
                f"closed_deg = {list(self.closed_deg)} must start from -180 to -65 and end from 70 to 180"
            )
        if 0 < self.cutoff_order < 30:
            raise InputError(
                f"cutoff_order = {self.cutoff_order:g} would smear the combustion",
                remedy="give 30 or more, or 0",
            )
        if not isinstance(self.peg, str) and self.peg > 10:
            raise InputError(f"peg = {self.peg:g} is no intake pressure in bar", remedy="convert it")
        return self
