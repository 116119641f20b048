"""Which rows form a sweep, and which inputs it holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.design.plan import RUN, SWEEP
from kennfeld.models.base.groups import REPEAT_TOLERANCE, set_points, sweeps_along
from kennfeld.models.sweeps.curves import MIN_SETTINGS

# An input's scale is its range, but at least this share of its size. Where all sweeps share one set
# point, the range is only the scatter about it.
_MIN_SCALE = 0.2
_MAX_USUAL_MOVE = 0.02  # of its scale, within a sweep, for a column to be taken as held
_MAX_DRIFT_STEP = 0.08  # the same from row to row, within a sweep that drifts
_SAME_POINT = 0.01
_MAX_DISTANCE_TO_JOIN = 0.25  # of a stray row from the sweep in the middle of which it was measured
_MIN_SHARE_IN_RAMPS = 0.7  # of the rows, for a table to count as being in the order of its test
_MAX_REPEATS_IN_A_RAMP = 4
_MIN_CORRELATION = 0.3
_MIN_STEP_RATIO = 5  # of a column's step between two sweeps, over its usual change from row to row


def input_scale(column: Floats) -> float:
    """The size against which the moves of an input are judged."""
    known = column[~np.isnan(column)]
    if not len(known):
        return 1.0
    return float(max(np.ptp(known), _MIN_SCALE * abs(np.median(known)))) or 1.0


def group_rows(
    data: Dataset, over: str, by: Sequence[str], inputs: Sequence[str], responses: Sequence[str]
) -> list[Integers]:
    """The positions of each sweep's rows, in the order in which the sweeps begin.

    Args:
        by: The columns that tell the sweeps apart. Default: the column `sweep`; or else `inputs`; or else
            the columns that look like set points.
        inputs: Those that the sweeps hold, if they are known.
        responses: Columns that are known not to be held.
    """
    if not by and SWEEP in data:
        by = [SWEEP]
    by = by or inputs or _set_point_columns(data, over, responses)
    labels = [name for name in by if _is_label(data, name)]
    settings = [name for name in by if name not in labels]
    if any(data.channel(name).name.casefold() == SWEEP for name in labels):
        return _equal_rows(data, labels, within_files=True)

    known = {data.channel(name).name for name in (over, *by, *responses)}
    others = [name for name in data if name not in known]
    groups = []
    for rows in _equal_rows(data, labels, within_files=False):
        found = [rows]
        if settings:
            found = [rows[own] for own in _by_settings(data, rows, over, settings)]
        for sweep in found:
            for run in _split_repeats(sweep, data.numbers(over)):
                groups += _split_at_steps(data, run, over, others)
    return sorted(groups, key=lambda rows: rows[0])


def held_columns(data: Dataset, groups: Sequence[Integers], others: Sequence[str]) -> list[str]:
    """The columns of numbers, apart from the `others`, that hardly move within most sweeps."""
    held = []
    for name in _numeric_columns(data, others):
        column = data.numbers(name)
        known = [column[rows][~np.isnan(column[rows])] for rows in groups]
        moves = [np.ptp(values) for values in known if len(values) > 1]
        if moves and np.median(moves) <= _MAX_USUAL_MOVE * input_scale(column):
            held.append(name)
    return held


def _is_label(data: Dataset, name: str) -> bool:
    """Does the column name its sweeps, so that only equal values belong together?

    So does text, and so do whole numbers without a unit if each stands in one unbroken stretch of rows.
    """
    channel = data.channel(name)
    if channel.name.casefold() == SWEEP:
        return True
    if not data.is_numeric(name) and not channel.unit:
        return True
    column = data.numbers(name)  # a quantity with a mistyped cell is no text, and raises here
    if channel.unit or not np.array_equal(column, np.round(column)):
        return False
    stretches = 1 + np.count_nonzero(np.diff(column))
    return bool(stretches == len(np.unique(column)) and stretches <= len(column) / 2)


def _numeric_columns(data: Dataset, others: Sequence[str]) -> list[str]:
    excluded = {data.channel(name).name for name in (*others, RUN, SWEEP) if name in data}
    return [name for name in data if name not in excluded and data.is_numeric(name)]


def _set_point_columns(data: Dataset, over: str, responses: Sequence[str]) -> list[str]:
    """The columns that look like set points, in a table that says nothing else about its sweeps."""
    swept = data.numbers(over)
    names = _numeric_columns(data, others=[over, *responses])
    ramps = _monotonic_stretches(swept)
    if sum(map(len, ramps)) >= _MIN_SHARE_IN_RAMPS * len(data):
        return [name for name in names if _stands_still(data.numbers(name), ramps)]

    # In a shuffled table, a set point repeats its values. So does a coarsely rounded response.
    repeating = [name for name in names if len(np.unique(data[name])) <= len(data) / MIN_SETTINGS]
    found = [name for name in repeating if not _follows(data, name, swept, others=repeating)]
    if names and not any(np.ptp(data[name]) != 0 for name in found):
        raise InputError(
            f'no column shows which rows form a sweep of "{over}"',
            place=data.source,
            remedy="name the columns that tell the sweeps apart in by",
        )
    return found


def _monotonic_stretches(swept: Floats) -> list[Integers]:
    """The stretches of rows, longer than chance makes them, in which the swept input does not turn back."""
    stretches = []
    start = 0
    direction = 0.0
    for at, step in enumerate(np.sign(np.nan_to_num(np.diff(swept))), start=1):
        if step * direction < 0:
            stretches.append(np.arange(start, at))
            start = at
            direction = 0.0
        elif step:
            direction = step
    stretches.append(np.arange(start, len(swept)))
    # A table that is sorted by the swept input is one stretch too, but each value has many rows.
    return [
        rows
        for rows in stretches
        if len(np.unique(swept[rows])) > max(MIN_SETTINGS, len(rows) / _MAX_REPEATS_IN_A_RAMP)
    ]


def _stands_still(column: Floats, ramps: Sequence[Integers]) -> bool:
    """Does it hardly move within nearly all of them? Their ends may belong to a neighbouring sweep."""
    is_clock = bool((np.diff(column) > 0).all())
    inner = [column[rows[1:-1]] for rows in ramps]
    moves = [np.nanmax(values) - np.nanmin(values) for values in inner if not np.isnan(values).all()]
    if is_clock or not moves:
        return False
    return bool(np.quantile(moves, 0.8) <= _MAX_USUAL_MOVE * input_scale(column))


def _follows(data: Dataset, name: str, swept: Floats, others: Sequence[str]) -> bool:
    """Among rows that agree in the other columns, does this one rise or fall with the swept input?"""
    keys = [np.nan_to_num(data.numbers(other)) for other in others if other != name]
    codes = np.unique(np.column_stack([np.zeros(len(data)), *keys]), axis=0, return_inverse=True)[1]
    deviations = []
    for column in (np.nan_to_num(data.numbers(name)), np.nan_to_num(swept)):
        deviations.append(column - (np.bincount(codes, column) / np.bincount(codes))[codes])
    own, along = deviations
    if np.linalg.norm(own) <= 1e-9 * input_scale(data.numbers(name)):
        return False
    # With no other column, the sweeps' own windows would pass for such a trend.
    return bool(keys) and bool(
        abs(own @ along) > _MIN_CORRELATION * np.linalg.norm(own) * np.linalg.norm(along)
    )


def _equal_rows(data: Dataset, labels: Sequence[str], *, within_files: bool) -> list[Integers]:
    """The rows that agree in these columns. Each file may count its sweeps from 1 again."""
    columns = []
    for name in labels:
        is_empty = np.isnan(data[name]) if data.is_numeric(name) else data[name] == ""
        if is_empty.any():
            raise InputError(
                f'"{name}" is empty',
                place=f"{data.source}, row {listing(data.rows[is_empty])}",
                remedy="give each row its sweep, or exclude those rows",
            )
        columns.append(data[name].tolist())
    if within_files and data.files:
        columns.append([data.origin(row).file for row in data.rows])
    groups: dict[tuple[object, ...], list[int]] = {}
    for position in range(len(data)):
        groups.setdefault(tuple(column[position] for column in columns), []).append(position)
    return [np.array(rows) for rows in groups.values()]


def _by_settings(data: Dataset, rows: Integers, over: str, settings: Sequence[str]) -> list[Integers]:
    """The sweeps among some rows, as positions within those."""
    columns = data.matrix([over, *settings])
    x = (columns / [input_scale(column) for column in columns.T])[rows]
    complete = np.flatnonzero(~np.isnan(x).any(axis=1))
    owners = np.full(len(rows), -1)
    if len(complete):
        for sweep in sweeps_along(x[complete], swept=0):
            owners[complete[sweep]] = complete[sweep[0]]
    _join_strays(owners, x[:, 1:])

    # What remains are sweeps that were cut short, and single points.
    remaining = np.flatnonzero((owners < 0) & ~np.isnan(x[:, 1:]).any(axis=1))
    if len(remaining):
        owners[remaining] = remaining[set_points(x[remaining, 1:] * REPEAT_TOLERANCE / _SAME_POINT)]
    owners[owners < 0] = np.flatnonzero(owners < 0)
    _join_pieces(owners, x)
    return [np.flatnonzero(owners == owner) for owner in np.unique(owners)]


def _join_pieces(owners: Integers, x: Floats) -> None:
    """A sweep that drifts or scatters widely falls into pieces, which lie within one ramp of the table."""
    for ramp in _monotonic_stretches(x[:, 0]):
        steps = np.nan_to_num(abs(np.diff(x[ramp, 1:], axis=0))).max(axis=1)
        for rows in np.split(ramp, np.flatnonzero(steps > _MAX_DRIFT_STEP) + 1):
            names, counts = np.unique(owners[rows], return_counts=True)
            pieces = names[counts == np.bincount(owners)[names]]
            if len(pieces) > 1:
                owners[np.isin(owners, pieces)] = pieces[0]


def _join_strays(owners: Integers, held: Floats) -> None:
    """Give a row that lacks a value, or missed its set point, to the sweep next to it in the table."""
    members = np.flatnonzero(owners >= 0)
    for row in np.flatnonzero(owners < 0):
        after = int(np.searchsorted(members, row))
        neighbours = [at for at in members[max(after - 1, 0) : after + 1] if abs(at - row) <= 2]
        is_enclosed = len(neighbours) == 2 and owners[neighbours[0]] == owners[neighbours[1]]
        limit = _MAX_DISTANCE_TO_JOIN if is_enclosed else _MAX_USUAL_MOVE
        distances = [np.nan_to_num(abs(held[at] - held[row])).max() for at in neighbours]
        if distances and min(distances) <= limit:
            owners[row] = owners[neighbours[int(np.argmin(distances))]]


def _split_repeats(rows: Integers, swept: Floats) -> list[Integers]:
    """A sweep that was run again later is another sweep: the engine may have changed in between."""
    stretches = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    return stretches if _are_whole_sweeps(stretches, swept) else [rows]


def _split_at_steps(data: Dataset, rows: Integers, over: str, others: Sequence[str]) -> list[Integers]:
    """Sweeps that follow each other at the same inputs are told apart by any column that steps between them.

    That may be a fuel or a cam position that the model does not have. One curve through both would put
    its features somewhere between theirs, and claim to know them well.
    """
    swept = data.numbers(over)
    if len(rows) <= 2 * MIN_SETTINGS:
        return [rows]
    for name in others:
        stretches = np.split(rows, _steps(data[name][rows]))
        if len(stretches) > 1 and _are_whole_sweeps(stretches, swept):
            return [part for stretch in stretches for part in _split_at_steps(data, stretch, over, others)]
    return [rows]


def _steps(column: NDArray[Any]) -> Integers:
    """The positions at which a column takes a new level. There are none unless it stands still between."""
    if column.dtype.kind != "f":
        known = np.flatnonzero(column != "")
        return np.asarray(known[1:][column[known[1:]] != column[known[:-1]]])
    known = np.flatnonzero(~np.isnan(column))
    if len(known) < 2:
        return known[:0]
    changes = abs(np.diff(column[known]))
    is_step = changes > _MIN_STEP_RATIO * np.quantile(changes, 0.75, method="lower")
    if not is_step.any():
        return known[:0]
    levels = np.split(column[known], np.flatnonzero(is_step) + 1)
    # A response that follows the swept input also jumps where a sweep starts again, but no further than
    # it moves within one.
    if max(np.ptp(level) for level in levels) > changes[is_step].min() / 2:
        return known[:0]
    return np.asarray(known[1:][is_step])


def _are_whole_sweeps(stretches: Sequence[Integers], swept: Floats) -> bool:
    """Has each enough settings for a curve, and do they cover much the same range?"""
    values = [swept[stretch][~np.isnan(swept[stretch])] for stretch in stretches]
    if min(len(np.unique(own)) for own in values) <= MIN_SETTINGS:
        return False
    overlap = min(own.max() for own in values) - max(own.min() for own in values)
    return bool(overlap > np.ptp(np.concatenate(values)) / 3)
