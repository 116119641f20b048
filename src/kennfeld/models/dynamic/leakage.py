"""Ways in which a free run could be handed its answer: by an input, or by a trip that it was fitted on."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.units import is_temperature

Hashes: TypeAlias = NDArray[np.uint64]

# What a linear fit to the inputs must leave unexplained of an output, in its standard deviations.
MIN_RESIDUAL = 0.0045
# A temperature has inertia, so only another reading of it comes this close: one that is rounded, a moment
# late, or hidden in a sum.
MIN_TEMPERATURE_RESIDUAL = 0.03
MIN_ROWS_PER_INPUT = 20

_SHARED_ROWS = 50


def refuse_derived_inputs(
    columns: Mapping[str, set[str]], inputs: Sequence[str], outputs: Sequence[str]
) -> None:
    """An output must rest on some column of the log that no input uses. `columns` holds each one's."""
    used_by_inputs = set().union(*(columns[name] for name in inputs))
    for output in outputs:
        if columns[output] <= used_by_inputs:
            name = max(inputs, key=lambda name: len(columns[name] & columns[output]))
            raise _leak(name, "is" if name == output else "is derived from", output)


def refuse_copies(inputs: Sequence[Channel], x: Floats, outputs: Sequence[Channel], y: Floats) -> None:
    """No input may be an output in disguise, and no sum of inputs a temperature output."""
    for output, column in zip(outputs, y.T, strict=True):
        groups = [[position] for position in range(len(inputs))]
        min_residual = MIN_RESIDUAL
        if output.unit and is_temperature(output.unit):
            groups.append(list(range(len(inputs))))
            min_residual = MIN_TEMPERATURE_RESIDUAL
        for group in groups:
            weights = _reproducing_weights(x[:, group], column, min_residual)
            if weights is not None:
                culprit = inputs[group[int(abs(weights).argmax())]]
                relation = "is a copy of" if len(group) == 1 else "adds up with other inputs to"
                raise _leak(culprit.name, relation, output.name)


def refuse_seen(test: Sequence[tuple[str, Floats]], fitted: Sequence[tuple[str, Floats]]) -> None:
    """No test trip may share a stretch of 50 changing rows with a fitted one, or be part of one.

    Each row is hashed, and then each stretch of hashes, so that trips are compared as sets.
    """
    fitted_rows = [(name, _row_hashes(table)) for name, table in fitted]

    @cache
    def fitted_stretches(length: int) -> dict[int, str]:
        """For the hash of each stretch of this length, the first trip that has it."""
        owners: dict[int, str] = {}
        for name, rows in reversed(fitted_rows):
            owners |= dict.fromkeys(_stretch_hashes(rows, length).tolist(), name)
        return owners

    for name, table in test:
        rows = _row_hashes(table)
        length = min(len(rows), _SHARED_ROWS)
        owners = fitted_stretches(length)
        for stretch in _stretch_hashes(rows, length).tolist():
            if stretch in owners:
                raise InputError(
                    f"the test trip {name} is, wholly or in part, the same as {owners[stretch]}, which is "
                    "fitted on",
                    remedy="remove one",
                )


def _reproducing_weights(x: Floats, y: Floats, min_residual: float) -> Floats | None:
    """The standardised weights of the linear fit of y to x, if it leaves less than this unexplained."""
    table = np.column_stack([x, y])
    table = table[~np.isnan(table).any(axis=1)]
    if len(table) < MIN_ROWS_PER_INPUT * x.shape[1] or not np.ptp(table[:, -1]):
        return None
    scale = np.where(np.ptp(table, axis=0), table.std(axis=0), 1)
    table = (table - table.mean(axis=0)) / scale
    weights: Floats = np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
    residual = np.std(table @ np.append(weights, -1))
    return weights if residual < min_residual else None


def _row_hashes(table: Floats) -> Hashes:
    """A hash of each row that differs from the one before."""
    # Adding zero makes -0.0 into 0.0, and every NaN becomes one pattern of bits.
    bits = np.nan_to_num(table + 0.0, nan=np.inf).view(np.uint64)
    hashes = (bits ^ (bits >> np.uint64(32))) @ _odd_multipliers(table.shape[1])
    has_changed = np.concatenate([[True], hashes[1:] != hashes[:-1]])
    return np.asarray(hashes[has_changed])


def _stretch_hashes(rows: Hashes, length: int) -> Hashes:
    """A hash of each stretch of this many rows."""
    if len(rows) < length:
        return rows[:0]
    return np.asarray(np.lib.stride_tricks.sliding_window_view(rows, length) @ _odd_multipliers(length))


def _odd_multipliers(count: int) -> Hashes:
    """A product with an odd number loses no bit, modulo 2**64."""
    return np.random.default_rng(count).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _leak(name: str, relation: str, output: str) -> InputError:
    return InputError(
        f'the input "{name}" {relation} the output "{output}", which a free run does not have',
        remedy="remove it from the inputs",
    )
