"""Formulas of features, such as `min(mbt, borderline)`, with their standard errors and bounds.

The errors of the operands are taken as independent. An operand that has only a bound is tried at values
from that bound outwards. If the result stays the same, it is a value all the same: the smaller of 20 and
"at least 30" is 20. If it runs one way only, it has a bound at each end that does not run away.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.channels import ChannelSettings, Derivation, define_channels
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import Expression
from kennfeld.models.base.uncertainty import (
    ENDINGS,
    SWEEP_NUMBER,
    Estimates,
    estimated_names,
    list_of_estimated,
    names_its_sweeps,
)

_DISTANCES = np.r_[0, np.geomspace(1e-3, 1e4, 22)]  # from a bound, in units of its size
_MAX_BOUNDED_OPERANDS = 3


def evaluate_formula(
    channel: Channel, text: str, known: Mapping[Channel, Estimates], source: str
) -> tuple[Channel, Estimates]:
    """The formula in each sweep, in the channel's unit if it has one, and the channel with that unit."""
    table = Dataset({own: estimates.value for own, estimates in known.items()}, source=source)
    if isinstance(Expression.parse(text).tree, str):
        text = f"max({text}, {text})"  # a bare name would be taken as another name for that column
    entry = ChannelSettings(source=text, unit=channel.unit)
    try:
        _, (derivation,) = define_channels(table, {channel.name: entry})
    except InputError as error:  # the formula does not stand in that section
        raise InputError(str(error).removeprefix(f"[channels] {channel.name}: ")) from None
    operands = {own.name: known[table.channel(own.name)] for own in derivation.operands}
    return derivation.channel, _evaluate(derivation.expression, operands, len(table))


def with_derived_estimates(data: Dataset, derivations: Sequence[Derivation]) -> Dataset:
    """A table of features with the standard errors and bounds of the channels that are derived from them.

    A feature under another name has its own, and those of a formula are propagated. Without them, a fit
    would weight all sweeps alike and lose those that gave only a bound.
    """
    for derivation in derivations:
        channel = derivation.channel
        sources = [data.channel(operand.name) for operand in derivation.operands]
        if derivation.formula:
            data = _with_estimates_of_formula(data, derivation, sources)
        elif sources[0].name != channel.name:
            data = _with_estimates_renamed(data, sources[0], channel)
    return data


def _with_estimates_renamed(data: Dataset, source: Channel, channel: Channel) -> Dataset:
    """The columns keep their units, since `Estimates.read` converts them."""
    if Estimates.read(data, source) is None:
        return data
    columns = {
        Channel(channel.name + ending, data.unit(source.name + ending)): data[source.name + ending]
        for ending in ENDINGS
        if source.name + ending in data
    }
    return data.with_columns(columns | list_of_estimated([*estimated_names(data), channel.name], len(data)))


def _with_estimates_of_formula(data: Dataset, derivation: Derivation, sources: Sequence[Channel]) -> Dataset:
    """Other operands count as exact. If one changes within the sweeps, the result is no feature."""
    found = [Estimates.read(data, source) for source in sources]
    if derivation.is_timed or all(estimates is None for estimates in found):
        return data
    operands = {}
    for operand, source, estimates in zip(derivation.operands, sources, found, strict=True):
        if estimates is None:
            estimates = Estimates.unknown(len(data))
            estimates.value[:] = data.numbers(source.name)
            if _varies_within_sweeps(data, estimates.value):
                return data
        operands[operand.name] = estimates
    channel = derivation.channel
    columns = _evaluate(derivation.expression, operands, len(data)).columns(channel)
    return data.with_columns(columns | list_of_estimated([*estimated_names(data), channel.name], len(data)))


def _varies_within_sweeps(data: Dataset, column: Floats) -> bool:
    if not names_its_sweeps(data):
        return False
    sweeps = data.numbers(SWEEP_NUMBER)
    return any(len(np.unique(column[sweeps == sweep])) > 1 for sweep in np.unique(sweeps))


def _evaluate(expression: Expression, operands: Mapping[str, Estimates], rows: int) -> Estimates:
    """The formula in each row in which all its operands are given."""
    found = Estimates.unknown(rows)
    for at in range(rows):
        in_sweep = {name: estimates.select(np.array([at])) for name, estimates in operands.items()}
        if all(own.is_given[0] for own in in_sweep.values()):
            _evaluate_sweep(expression, in_sweep, found, at)
    return found


def _evaluate_sweep(
    expression: Expression, operands: Mapping[str, Estimates], found: Estimates, at: int
) -> None:
    """Fill one row of `found`."""
    bounded = [name for name, own in operands.items() if own.is_bounded[0]]
    if len(bounded) > _MAX_BOUNDED_OPERANDS:
        return
    trials = {name: own.value for name, own in operands.items()}
    grids = np.meshgrid(*(_possible_values(operands[name]) for name in bounded), indexing="ij")
    trials |= dict(zip(bounded, grids, strict=True))
    results = np.atleast_1d(expression(trials))
    if not np.isfinite(results).all():
        return

    if not np.ptp(results):
        found.value[at] = results.flat[0]
        values = {name: own.flat[-1] for name, own in trials.items()}
        errors = {name: own.standard_error[0] for name, own in operands.items()}
        shared_errors = {name: own.shared_error[0] for name, own in operands.items()}
        found.standard_error[at] = _propagated(expression, values, errors)
        found.shared_error[at] = _propagated(expression, values, shared_errors)
        return
    for axis in range(results.ndim):
        steps = np.diff(results, axis=axis)
        if steps.min() < 0 < steps.max():
            return
    nearer = results[(slice(-1),) * results.ndim]  # without the farthest trials
    if results.min() == nearer.min():
        found.lower[at] = results.min()
    if results.max() == nearer.max():
        found.upper[at] = results.max()


def _possible_values(operand: Estimates) -> Floats:
    """The last is far away, or repeats the one before it if the operand has both bounds."""
    lower = float(operand.lower[0])
    upper = float(operand.upper[0])
    if np.isnan(upper):
        return np.asarray(lower + (abs(lower) + 1) * _DISTANCES)
    if np.isnan(lower):
        return np.asarray(upper - (abs(upper) + 1) * _DISTANCES)
    return np.append(np.linspace(lower, upper, len(_DISTANCES) - 1), upper)


def _propagated(expression: Expression, values: Mapping[str, float], errors: Mapping[str, float]) -> float:
    """The result's error, from its change when each operand moves by its own."""
    variance = 0.0
    for name, error in errors.items():
        below, above = expression({**values, name: values[name] + np.array([-error, error])})
        variance += np.nan_to_num((above - below) / 2) ** 2
    return float(np.sqrt(variance))
