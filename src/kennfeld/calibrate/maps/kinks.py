"""Where the ECU's functions change their slope.

A setting can peak wherever the position in a table passes a breakpoint, or `min`, `max` or `abs` changes
sides. Each of these is a *switch*: a part of a formula that passes a level. A *crossing* is an operating
point at which it does.

Crossings are found on straight segments, by bisection between two ends that lie on opposite sides of a
level. The switches are taken innermost first, and each cuts the segments at its crossings. So a narrow peak
of an inner table cannot hide two crossings of an outer one between the same ends.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from kennfeld.calibrate.maps.uses import as_lookup
from kennfeld.calibrate.problem.inputs import midpoints
from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.formulas.expressions import Tree
from kennfeld.core.formulas.trees import evaluate, names_in
from kennfeld.core.maps import Map, grid_points

SAME_PLACE = 1e-6  # of a variable's range: kinks this close together count as one

_BISECTIONS = 44
_ON_LEVEL = 1e-9  # of the size of a switch's values: an end this near to a level is itself the crossing

# The value of a part of a formula at each of some positions.
Evaluator = Callable[[Tree, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Switch:
    """A part of a formula, and the rising values of it at which the whole has a kink.

    Attributes:
        is_position: It is the position in a table, and the levels are breakpoints.
    """

    tree: Tree
    levels: Floats
    is_position: bool = False


@dataclass(frozen=True, eq=False)
class Crossings:
    """Kinks between the points of a grid, and for each the number of the `nearest` of those points."""

    positions: Floats
    nearest: Integers


@dataclass(frozen=True, eq=False)
class _Found:
    """Crossings, and for each the number of its segment and that of its level among all switches' levels."""

    positions: Floats
    segments: Integers
    levels: Integers


def switches_in(trees: Sequence[Tree], breakpoints: Mapping[str, Sequence[Floats]]) -> list[Switch]:
    """Those of some formulas, innermost first. `breakpoints` are the tables', by label."""
    levels: dict[tuple[Tree, bool], Floats] = {}
    for tree in trees:
        for switch in _switches(tree, breakpoints):
            key = (switch.tree, switch.is_position)
            levels[key] = np.union1d(levels.get(key, []), switch.levels)
    return [Switch(tree=tree, levels=own, is_position=flag) for (tree, flag), own in levels.items()]


def _switches(tree: Tree, breakpoints: Mapping[str, Sequence[Floats]]) -> Iterator[Switch]:
    if not isinstance(tree, tuple):
        return
    operation, *operands = tree
    for operand in operands:
        yield from _switches(operand, breakpoints)
    lookup = as_lookup(tree)
    if lookup:
        for operand, points in zip(operands, breakpoints[lookup.label], strict=True):
            yield Switch(tree=operand, levels=points, is_position=True)
    elif operation in ("min", "max"):
        for first, second in combinations(operands, 2):
            yield Switch(tree=("Sub", first, second), levels=np.zeros(1))
    elif operation == "abs":
        yield Switch(tree=operands[0], levels=np.zeros(1))


def kinks_of_limits(trees: Sequence[Tree], name: str, line: Floats) -> Floats:
    """Along one variable, where limits pass a breakpoint of a table that they look up with it alone."""
    switches = [switch for tree in trees for switch in _lookups(tree) if set(names_in(switch.tree)) == {name}]
    if not switches:
        return np.zeros(0)
    return crossings_on_line(switches, lambda tree, at: evaluate(tree, {name: at[:, 0]}, np), line)


def _lookups(tree: Tree) -> Iterator[Switch]:
    if not isinstance(tree, tuple):
        return
    operation, *operands = tree
    for operand in operands:
        yield from _lookups(operand)
    if isinstance(operation, Map):
        for operand, points in zip(operands, operation.breakpoints, strict=True):
            yield Switch(tree=operand, levels=points, is_position=True)


def crossings_on_line(switches: Sequence[Switch], evaluate: Evaluator, line: Floats) -> Floats:
    """Where switches of one variable pass their levels, at or between the rising values of `line`."""
    if all(isinstance(switch.tree, str) for switch in switches):  # the variable itself needs no search
        levels = np.concatenate([line[:0], *(switch.levels for switch in switches)])
        return _without_round_off(levels[(line[0] <= levels) & (levels <= line[-1])])
    points = line[:, None]
    found = [_on_segments(switches, evaluate, points[:-1], points[1:]).positions[:, 0]]
    for switch in switches:
        values = evaluate(switch.tree, points)
        is_on_level = abs(values[:, None] - switch.levels).min(axis=1) <= _tolerance(switch, values)
        # Of a stretch that stays on a level, only the ends are kinks.
        is_within_stretch = np.r_[True, is_on_level[:-1]] & np.r_[is_on_level[1:], True]
        found.append(line[is_on_level & ~is_within_stretch])
    return _without_round_off(np.concatenate(found))


def _without_round_off(kinks: Floats) -> Floats:
    return np.unique([float(f"{kink:.12g}") for kink in kinks])


def crossings_in_grid(
    switches: Sequence[Switch], evaluate: Evaluator, axes: tuple[Floats, ...], along: Sequence[int]
) -> Crossings:
    """Those on the edges between a grid's neighbouring points, `along` these axes, and where two meet.

    Two kinks that are both oblique to the grid meet inside one of its faces. So the crossings of one level
    on the edges of a face are joined by segments, and those are searched for the other levels.
    """
    points = grid_points(axes)
    strides = np.cumprod([1, *map(len, axes)])
    first_points = {}
    on_edges = {}
    for at in along:
        first = np.flatnonzero(points[:, at] < axes[at][-1])
        on_edges[at] = _on_segments(switches, evaluate, points[first], points[first + strides[at]])
        first_points[at] = first[on_edges[at].segments]
    found = [np.zeros((0, len(axes))), *(each.positions for each in on_edges.values())]

    for pair in combinations(along, 2):
        faces = []  # each by the number of its first corner; an edge belongs to two
        sides = []
        for at, across in (pair, pair[::-1]):
            faces += [first_points[at], first_points[at] - strides[across]]
            sides += [on_edges[at], on_edges[at]]
        face = np.concatenate(faces)
        level = np.concatenate([side.levels for side in sides])
        order = np.lexsort((face, level))
        positions = np.vstack([side.positions for side in sides])[order]
        starts = positions[:-1]
        ends = positions[1:]
        is_joined = (np.diff(face[order]) == 0) & (np.diff(level[order]) == 0)
        is_joined &= np.delete(starts == ends, pair, axis=1).all(axis=1)
        found.append(_on_segments(switches, evaluate, starts[is_joined], ends[is_joined]).positions)

    positions = np.vstack(found)
    return Crossings(positions=positions, nearest=nearest_points(axes, positions))


def nearest_points(axes: tuple[Floats, ...], positions: Floats) -> Integers:
    """For each position, the number of the nearest point of a grid."""
    nearest = np.zeros(len(positions), dtype=np.int64)
    stride = 1
    for at, axis in enumerate(axes):
        nearest += stride * np.searchsorted(midpoints(axis), positions[:, at])
        stride *= len(axis)
    return nearest


def _tolerance(switch: Switch, values: Floats) -> float:
    return float(_ON_LEVEL * max(abs(switch.levels).max(), abs(values[np.isfinite(values)]).max(initial=0)))


def _on_segments(switches: Sequence[Switch], evaluate: Evaluator, starts: Floats, ends: Floats) -> _Found:
    """The crossings strictly between the ends of some segments."""
    # The cuts, in order along each segment. At first they are its two ends.
    segments = np.arange(len(starts)).repeat(2)
    shares = np.tile([0.0, 1.0], len(starts))
    levels = np.full(len(shares), -1)

    def at(segment: Integers, share: Floats) -> Floats:
        return np.asarray(starts[segment] + share[:, None] * (ends[segment] - starts[segment]))

    positions = at(segments, shares)
    if not len(starts):
        return _Found(positions=positions, segments=segments, levels=levels)
    level_count = 0
    for switch in switches:
        level_count += len(switch.levels)
        values = evaluate(switch.tree, positions)
        tolerance = _tolerance(switch, values)
        first = np.searchsorted(switch.levels, np.minimum(values[:-1], values[1:]) + tolerance, "right")
        stop = np.searchsorted(switch.levels, np.maximum(values[:-1], values[1:]) - tolerance, "left")
        counts = np.where(np.diff(segments) == 0, np.maximum(stop - first, 0), 0)
        if not counts.any():
            continue

        # One bisection for each level that lies between two neighbouring cuts.
        cuts = np.arange(len(counts)).repeat(counts)
        passed = first[cuts] + np.arange(len(cuts)) - (np.cumsum(counts) - counts)[cuts]
        starts_below = values[cuts] < switch.levels[passed]
        before = shares[cuts]
        after = shares[cuts + 1]
        for _ in range(_BISECTIONS):
            middle = (before + after) / 2
            is_below = evaluate(switch.tree, at(segments[cuts], middle)) < switch.levels[passed]
            before = np.where(is_below == starts_below, middle, before)
            after = np.where(is_below == starts_below, after, middle)

        segments = np.r_[segments, segments[cuts]]
        shares = np.r_[shares, (before + after) / 2]
        order = np.lexsort((shares, segments))
        segments = segments[order]
        shares = shares[order]
        levels = np.r_[levels, level_count - len(switch.levels) + passed][order]
        positions = at(segments, shares)
    is_crossing = levels >= 0
    return _Found(
        positions=positions[is_crossing], segments=segments[is_crossing], levels=levels[is_crossing]
    )
