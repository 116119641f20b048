"""Which responses cannot be negative, judged by their units and names."""

import re

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.units import is_convertible

# Flows, specific emissions and consumptions, masses and concentrations.
_UNITS = ("kg/h", "m^3/h", "g/kWh", "g/km", "mg/m^3", "mg", "g/kg")
_SPELLINGS = {"ppm", "ppb", "fsn"}
_WORDS = {
    *("nox", "no", "no2", "n2o", "nh3", "co", "co2", "hc", "thc", "uhc", "nmhc", "ch4", "o2"),
    *("soot", "smoke", "opacity", "fsn", "pm", "pn", "particles", "particulates", "russ", "ruß"),
    *("emission", "emissions", "flow", "massflow", "consumption", "fuel", "verbrauch", "durchfluss"),
    *("bsfc", "isfc", "sfc", "bsnox", "bshc", "bsco", "isnox", "cov"),
}
_SIGNED_WORDS = {
    *("margin", "reserve", "delta", "d", "diff", "difference", "change", "rate", "net", "trim", "log"),
    *("error", "deviation", "dev", "offset", "residual", "correction", "corr", "gain", "saving"),
}
_ZERO_DRIFT = 0.01  # an analyser may read below zero by this share of its greatest value


def cannot_be_negative(channel: Channel, measured: Floats) -> bool:
    """Is this an emission, a flow or the like, and do the measurements agree that it has one sign?"""
    words = set(re.findall(r"[^\W_]+", channel.name.casefold()))
    if measured.min() < -_ZERO_DRIFT * measured.max() or words & _SIGNED_WORDS:
        return False
    if words & _WORDS or channel.unit.casefold() in _SPELLINGS:
        return True
    return bool(channel.unit) and any(is_convertible(channel.unit, unit) for unit in _UNITS)
