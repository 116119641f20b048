"""Units in a heat network: its temperatures are in degrees Celsius, and its formulas convert as others do."""

from collections.abc import Sequence

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.channels import channel_term
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.formulas.expressions import Expression, written
from kennfeld.core.formulas.terms import READING, Term, cancelled
from kennfeld.core.formulas.unit_inference import term_of
from kennfeld.core.units import convert, is_temperature
from kennfeld.core.units.dimensions import Unit
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.circuit import Circuit

MAX_DEGC_WITHOUT_UNIT = 180


def require_temperature(channel: Channel, values: Floats) -> None:
    """Raise unless this is a temperature. One without a unit must be plausible in degC."""
    if channel.unit and not is_temperature(channel.unit):
        raise InputError(
            f'"{channel.name}" is in {channel.unit}, but must be a temperature', remedy="correct its unit"
        )
    if not channel.unit and np.nanmax(values) > MAX_DEGC_WITHOUT_UNIT:
        raise InputError(
            f'"{channel.name}" has no unit and reaches {np.nanmax(values):g}', remedy="state degC, degF or K"
        )


def to_celsius(channel: Channel, values: Floats) -> Floats:
    """A temperature's values in degC."""
    require_temperature(channel, values)
    return convert(values, channel.unit, "degC")


def celsius_lines(channels: Sequence[Channel], columns: Floats) -> dict[str, tuple[float, float]]:
    """For each channel, the gain and the offset that take it to degC."""
    lines = {}
    for channel, column in zip(channels, columns.T, strict=True):
        require_temperature(channel, column)
        low, high = convert(np.array([300.0, 400.0]), channel.unit, "degC").tolist()
        gain = (high - low) / 100
        lines[channel.name] = (gain, low - 300 * gain)
    return lines


def converted_formulas(circuit: Circuit, trips: Trips) -> dict[str, str]:
    """For each formula of the circuit that needs conversions, the formula with them written out.

    A formula sees the surroundings in degC, and every other input in the unit of its channel.
    """
    terms = {name: Term.of_channel(Channel(name)) for name in circuit.thermostats}
    for channel, values in zip(trips.inputs, trips.x.T, strict=True):
        if channel.name in circuit.surroundings:
            terms[channel.name] = Term(channel.name, Unit.of("degC"), weights=READING)
        else:
            terms[channel.name] = channel_term(channel, values, trips.sampling.derivations)

    formulas = {}
    for key, summands in circuit.sums():
        for text in summands:
            formula = Expression.parse(text)
            if not formula.names:
                continue
            with located(f'{key}: "{text}"'):
                tree = cancelled(term_of(formula.tree, terms.__getitem__)).tree
            if tree != formula.tree:
                formulas[text] = written(tree)
    return formulas
