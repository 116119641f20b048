"""Ways in which a free run could be handed its answer: by an input, or by a trip that it was fitted on."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.units import is_temperature

# What a straight line leaves unexplained, in standard deviations. A temperature has inertia, so only
# another reading of it comes this close: one that is rounded, a moment late, or hidden in a sum.
_A_COPY, _SAME_TEMPERATURE = 0.0045, 0.03
_STRETCH = 50


def refuse_targets(columns: Mapping[str, set[str]], inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """An output must rest on some of the log's `columns` that no input uses."""
    for output in outputs:
        if columns[output] <= set().union(*(columns[name] for name in inputs)):
            name = max(inputs, key=lambda name: len(columns[name] & columns[output]))
            raise InputError(_leak(name, "is" if name == output else "is derived from", output))


def refuse_copies(inputs: Sequence[Channel], x: Floats, outputs: Sequence[Channel], y: Floats) -> None:
    """No input may be an output in disguise."""
    for output, column in zip(outputs, y.T, strict=True):
        groups, closest = [[at] for at in range(len(inputs))], _A_COPY
        if output.unit and is_temperature(output.unit):
            groups, closest = [*groups, list(range(len(inputs)))], _SAME_TEMPERATURE
        for group in groups:
            table = np.column_stack([x[:, group], column])
            table = table[~np.isnan(table).any(axis=1)]
            if len(table) < 20 * len(group) or not np.ptp(table[:, -1]):
                continue
            table = (table - table.mean(axis=0)) / np.where(np.ptp(table, axis=0), table.std(axis=0), 1)
            weights = np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
            if np.std(table @ np.r_[weights, -1]) < closest:
                relation = "is a copy of" if len(group) == 1 else "adds up with other inputs to"
                raise InputError(_leak(inputs[group[int(abs(weights).argmax())]].name, relation, output.name))


def refuse_seen(test: Sequence[tuple[str, Floats]], fitted: Sequence[tuple[str, Floats]]) -> None:
    """No test trip may share a stretch of 50 changing rows with a fitted one, or be part of one."""
    rows = [_distinct_rows(table) for _, table in fitted]
    stretches = cache(lambda length: [_stretches(each, length) for each in rows])
    known = cache(lambda length: set(np.concatenate(stretches(length)).tolist()))
    for name, table in test:
        length = min(len(own := _distinct_rows(table)), _STRETCH)
        if shared := known(length).intersection(_stretches(own, length).tolist()):
            key = np.uint64(shared.pop())
            other = next(n for (n, _), each in zip(fitted, stretches(length), strict=True) if key in each)
            raise InputError(
                f"the test trip {name} is, wholly or in part, the same as {other}, which is fitted on; "
                "remove one"
            )


def _distinct_rows(table: Floats) -> NDArray[Any]:
    """A hash of each row that differs from the one before."""
    bits = np.nan_to_num(table + 0.0, nan=np.inf).view(np.uint64)
    hashes = (bits ^ (bits >> np.uint64(32))) @ _odd_numbers(table.shape[1])
    return np.asarray(hashes[np.r_[True, hashes[1:] != hashes[:-1]]])


def _stretches(rows: NDArray[Any], length: int) -> NDArray[Any]:
    if len(rows) < length:
        return rows[:0]
    return np.asarray(np.lib.stride_tricks.sliding_window_view(rows, length) @ _odd_numbers(length))


def _odd_numbers(count: int) -> NDArray[Any]:
    return np.random.default_rng(count).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _leak(name: str, relation: str, output: str) -> str:
    return (
        f'the input "{name}" {relation} the output "{output}", which a free run does not have; '
        "remove it from the inputs"
    )
