"""A heat network reckons in degrees Celsius, whatever its channels are in."""

from collections.abc import Sequence

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.units import convert, is_temperature

_HOTTEST_WITHOUT_UNIT = 180


def to_celsius(channel: Channel, values: Floats) -> Floats:
    """A temperature's values in degC. One without a unit is taken to be in degC, if that is plausible."""
    if channel.unit and not is_temperature(channel.unit):
        raise InputError(
            f'"{channel.name}" is in {channel.unit}, but must be a temperature; correct its unit'
        )
    if not channel.unit and (hottest := np.nanmax(values)) > _HOTTEST_WITHOUT_UNIT:
        raise InputError(f'"{channel.name}" has no unit and reaches {hottest:g}; state degC, degF or K')
    return convert(values, channel.unit, "degC")


def celsius_lines(channels: Sequence[Channel], columns: Floats) -> dict[str, tuple[float, float]]:
    """For each channel, the gain and the offset that take it to degC."""
    lines = {}
    for channel, column in zip(channels, columns.T, strict=True):
        to_celsius(channel, column)
        low, high = convert(np.array([300.0, 400.0]), channel.unit, "degC").tolist()
        gain = (high - low) / 100
        lines[channel.name] = gain, low - 300 * gain
    return lines
