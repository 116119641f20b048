"""Finding the rows that belong together: sweeps, local tests at one operating point, and repeats.

The rows of a sweep share every setting but one, and with it whatever the bench got wrong while the
sweep ran. A row is therefore easy to predict from the rest of its sweep, and that says nothing about
a new operating point. Fits and scores must leave out whole groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.models.base import blocks

if TYPE_CHECKING:
    from scipy.spatial import KDTree

# As a share of each input's range. A bench never hits a set point exactly, and an input that is
# measured and not set, such as the load, moves a little during a sweep.
REPEAT_TOLERANCE = 0.002
_SWEEP_TOLERANCES = (REPEAT_TOLERANCE, 0.01, 0.025, 0.05)

_MIN_SWEEP_ROWS = 3
_MIN_GROUPS = 5  # with fewer, too little is left when one is held out
_MIN_GROUPED_SHARE = 0.15  # of all rows
_MIN_SHARE_IN_BLOCKS = 0.7  # the same where only their order joins them
_CLEARLY_MORE = 1.1  # the order of the rows decides only if it joins this many times as many
_MAX_CHANCE = 0.002
_MIN_SEPARATION = 2.5  # the distance to the next row, over a group's radius
_NEIGHBOURS = 12
_SCREENED_ROWS = 300
_CONFOUNDED = 0.9  # rank correlation between the run order and an input


@dataclass(frozen=True, eq=False)
class Sweeps:
    """The groups that were found in a table.

    Attributes:
        codes: One for each row; the rows of a group share theirs.
        swept: The positions of the inputs that vary within the groups; none for repeats.
    """

    codes: Integers
    swept: tuple[int, ...]


def find_sweeps(x: Floats) -> Sweeps | None:
    """The groups among rows of inputs that are scaled to a range of 1, or None if there are none.

    They are sought by the rows' settings, in any order, and by the order of the rows. The order
    decides only where it joins clearly more consecutive rows.
    """
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0).tolist()
    if len(varying) < 2:
        return None
    best = _of_repeats(x)
    if best is not None:
        return best
    best = _by_settings(x, varying)
    for found in _by_order(x, varying):
        if best is None or _joined_steps(found) > _CLEARLY_MORE * _joined_steps(best):
            best = found
    return best


def declared_sweeps(x: Floats, labels: Floats, swept: Sequence[int]) -> Sweeps:
    """The groups of rows with the same label. Repeats of one set point join their groups."""
    return _as_sweeps(x, shared_rows(np.unique(labels, return_inverse=True)[1]), swept)


def sweeps_along(x: Floats, swept: int) -> list[Integers]:
    """The rows of each sweep of a given input, by their settings or by their order as in `find_sweeps`."""
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0).tolist()
    if swept not in varying:
        return []
    if len(varying) == 1:
        return [np.arange(len(x))]
    by_settings = _sweeps_of(x, varying, swept)
    by_order = blocks.ramps(x[:, varying], varying.index(swept))
    return by_order if _links(by_order) > _CLEARLY_MORE * _links(by_settings) else by_settings


def without_scatter(x: Floats, sweeps: Sweeps) -> Floats:
    """The inputs, with those that a sweep holds freed of their scatter within it.

    That scatter is mostly the error of measuring the input, which the responses do not follow. Taken
    as it is, it would teach a model that the input has no effect (regression dilution). A held input
    is therefore replaced by its mean over the sweep. One that clearly moves with the swept input, as
    the torque does with the spark, is replaced by a parabola in that input.
    """
    from scipy.special import fdtrc

    if not sweeps.swept:
        return x
    spans = np.ptp(x, axis=0)
    means = x.copy()
    parabolas = x.copy()
    fitted_terms = np.zeros(x.shape[1])
    free_rows = np.zeros(x.shape[1])
    for rows in shared_rows(sweeps.codes):
        moves = np.ptp(x[rows], axis=0) / np.where(spans > 0, spans, 1)
        swept = max(sweeps.swept, key=lambda column: moves[column])
        held = np.flatnonzero((moves > 0) & (moves < min(moves[swept], 3 * _SWEEP_TOLERANCES[-1])))
        if not len(held):
            continue
        values = x[np.ix_(rows, held)]
        along = (x[rows, swept] - x[rows, swept].mean()) / spans[swept]
        terms = np.vander(along, min(3, len(rows) - 1))
        means[np.ix_(rows, held)] = values.mean(axis=0)
        parabolas[np.ix_(rows, held)] = terms @ np.linalg.lstsq(terms, values)[0]
        fitted_terms[held] += terms.shape[1] - 1
        free_rows[held] += len(rows) - terms.shape[1]

    # An F test over all sweeps: do the parabolas explain more than as many terms would of pure scatter?
    explained = np.sum((parabolas - means) ** 2, axis=0) / np.maximum(fitted_terms, 1)
    unexplained = np.sum((x - parabolas) ** 2, axis=0) / np.maximum(free_rows, 1)
    ratio = explained / (unexplained + 1e-300)
    is_systematic = (ratio > 2) & (fdtrc(fitted_terms, free_rows, ratio) < 0.01)
    return np.where(is_systematic, parabolas, means)


def set_points(x: Floats) -> Integers:
    """A code for each row of scaled inputs; repeated measurements of one set point share theirs."""
    from scipy.spatial import KDTree

    tree = KDTree(x)
    codes = np.arange(len(x))
    distances = tree.query(x, k=2, p=np.inf, distance_upper_bound=REPEAT_TOLERANCE)[0]
    unassigned = distances[:, 1] < np.inf
    for row in np.flatnonzero(unassigned):
        if unassigned[row]:
            near = np.array(tree.query_ball_point(x[row], REPEAT_TOLERANCE, p=np.inf))
            codes[near[unassigned[near]]] = row
            unassigned[near] = False
    return codes


def shared_rows(codes: Integers) -> list[Integers]:
    """The positions of each code that occurs more than once."""
    order = np.argsort(codes, kind="stable")
    edges = np.r_[0, np.flatnonzero(np.diff(codes[order])) + 1, len(codes)]
    is_shared = np.diff(edges) > 1
    starts = edges[:-1][is_shared].tolist()
    stops = edges[1:][is_shared].tolist()
    return [order[start:stop] for start, stop in zip(starts, stops, strict=True)]


def independent_rows(codes: Integers) -> int:
    """How many scattered rows these are worth. A sweep counts as its ends and its middle."""
    return int(np.minimum(np.unique(codes, return_counts=True)[1], 3).sum())


def share_of_groups(groups: Integers, share: float, seed: int) -> Flags:
    """Random whole groups with about this share of the rows, and never all. A larger share only adds."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    count = int(np.searchsorted(np.cumsum(sizes[order]) - sizes[order] / 2, share * len(groups)))
    if share > 0:
        count = max(count, 1)
    return np.isin(codes, order[: min(count, len(sizes) - 1)])


def random_folds(groups: Integers, folds: int) -> Integers:
    """Each row's fold. Whole groups are dealt out in a random order that is always the same."""
    codes = np.unique(groups, return_inverse=True)[1]
    return np.asarray(np.random.default_rng(0).permutation(codes.max() + 1)[codes] % folds)


def confounded_with_order(x: Floats, order: Floats) -> list[int]:
    """The inputs whose effect cannot be told from a drift of the bench.

    That is so where an input rises or falls with the run order, and no set point was measured again
    at least a quarter of the test later.
    """
    from scipy.stats import rankdata

    when = rankdata(order) / len(order)
    if not np.ptp(when) or any(np.ptp(when[rows]) >= 0.25 for rows in shared_rows(set_points(x))):
        return []
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0).tolist()
    return [at for at in varying if abs(np.corrcoef(when, rankdata(x[:, at]))[0, 1]) >= _CONFOUNDED]


def _are_enough(groups: Sequence[Integers], rows: int) -> bool:
    """Do the groups hold a good part of the rows, and can whole ones be held out?"""
    grouped = sum(len(group) for group in groups)
    is_good_part = grouped >= max(_MIN_GROUPED_SHARE * rows, 3 * _MIN_SWEEP_ROWS)
    return is_good_part and len(groups) + rows - grouped >= _MIN_GROUPS


def _preference(groups: Sequence[Integers]) -> tuple[int, int]:
    """In a full grid every input could be the swept one. It is the one that changes from row to row."""
    return _links(groups) + _consecutive_links(groups), -len(groups)


def _links(groups: Sequence[Integers]) -> int:
    """How many rows join an earlier row of their group."""
    return sum(len(rows) - 1 for rows in groups)


def _consecutive_links(groups: Sequence[Integers]) -> int:
    """How many rows are in the group of the row just before them."""
    return sum(int(np.sum(np.diff(rows) == 1)) for rows in groups)


def _sweeps_of(x: Floats, varying: Sequence[int], swept: int) -> list[Integers]:
    """The groups of rows that agree in all inputs but one, at ever wider tolerances."""
    from scipy.spatial import KDTree

    held = x[:, [column for column in varying if column != swept]]
    tree = KDTree(held, balanced_tree=False, compact_nodes=False)  # which is quicker to build
    owners = np.full(len(x), -1)
    for tolerance in _tolerances_worth_trying(tree):
        clusters = [rows for rows in _clusters(held, tolerance) if len(rows) >= _MIN_SWEEP_ROWS]
        low, high = _bounds(x[:, swept], clusters)
        groups = list(compress(clusters, high - low > 2 * tolerance))
        for rows in _beyond_chance(tree, groups):
            is_known = (owners[rows] == rows[0]).all()
            if not is_known and not _joins_strangers(held[rows], x[rows, swept], owners[rows]):
                owners[rows] = rows[0]
    return [rows for rows in shared_rows(owners) if owners[rows[0]] >= 0]


def _joins_strangers(held: Floats, swept: Floats, owners: Integers) -> bool:
    """Has a wider tolerance only joined a stray row, or another sweep, to a sweep that was far tighter?

    Args:
        owners: Of each row of the cluster, the sweep that it was in so far; -1 for none.
    """
    if np.count_nonzero(owners >= 0) <= len(owners) / 2:
        return False
    known = np.unique(owners[owners >= 0])
    widest = max(np.ptp(held[owners == owner], axis=0).max() for owner in known)
    if widest > np.ptp(held, axis=0).max() / 8:
        return False
    if len(known) == 1:
        return True
    # The parts of one sweep, split by a coarsely rounded input, hold different values of the swept one.
    # And they either alternate in the table, or each covers its own stretch of those values.
    share_values = len(np.unique(swept)) < 0.8 * len(swept)
    follow_each_other = np.count_nonzero(np.diff(owners[owners >= 0])) == len(known) - 1
    overlap = sum(np.ptp(swept[owners == owner]) for owner in known) > 1.5 * np.ptp(swept)
    return share_values or bool(follow_each_other and overlap)


def _tolerances_worth_trying(tree: "KDTree") -> list[float]:
    """Those at which some of a sample of the rows have enough neighbours. Most tables have none."""
    sample = tree.data[:: 1 + tree.n // _SCREENED_ROWS]
    widest = _SWEEP_TOLERANCES[-1]
    distances = tree.query(sample, k=_MIN_SWEEP_ROWS, p=np.inf, distance_upper_bound=widest)[0]
    return [
        tolerance
        for tolerance in _SWEEP_TOLERANCES
        if np.mean(distances[:, -1] <= tolerance) >= _MIN_GROUPED_SHARE / 2
    ]


def _clusters(points: Floats, tolerance: float) -> list[Integers]:
    """Single-linkage clusters in the maximum norm. A chain that is wider than three links is no cluster."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    # Nearly equal rows are merged first, so that a few neighbours reach beyond a long sweep's own rows.
    first, members = _distinct_rows(np.round(points / (tolerance / 4)))
    distinct = points[first]
    found = KDTree(distinct).query(distinct, k=_NEIGHBOURS, p=np.inf, distance_upper_bound=tolerance)[1]
    is_link = found < len(distinct)
    row_starts = np.r_[0, np.cumsum(is_link.sum(axis=1))]
    links = sparse.csr_array(
        (np.ones(row_starts[-1]), found[is_link], row_starts), shape=(len(distinct),) * 2
    )
    labels = connected_components(links, directed=False)[1][members]
    chains = shared_rows(labels)
    low, high = _bounds(points, chains)
    return list(compress(chains, (high - low).max(axis=1) <= 3 * tolerance))


def _distinct_rows(bins: Floats) -> tuple[Integers, Integers]:
    """The index and the inverse of `np.unique(bins, axis=0)` for whole numbers, many times as fast."""
    counted = bins - bins.min()
    keys = counted.astype(np.min_scalar_type(int(counted.max())))  # short integers get a radix sort
    order = np.lexsort(keys.T[::-1])
    is_first = np.r_[True, np.diff(keys[order], axis=0).any(axis=1)]
    members = np.empty_like(order)
    members[order] = np.cumsum(is_first) - 1
    return order[is_first], members


def _bounds(values: Floats, groups: Sequence[Integers]) -> tuple[Floats, Floats]:
    """The minimum and the maximum of the values over the rows of each group."""
    if not groups:
        return values[:0], values[:0]
    grouped = values[np.concatenate(groups)]
    starts = np.cumsum([0, *map(len, groups[:-1])])
    return np.minimum.reduceat(grouped, starts), np.maximum.reduceat(grouped, starts)


def _beyond_chance(tree: "KDTree", groups: list[Integers]) -> list[Integers]:
    """The groups that rows scattered at random would not have formed.

    Let a group of m rows lie within a radius r of its centre, and the next row at the distance R. Of
    scattered rows, whatever their density, each of the m - 1 nearest to a given one would lie that
    close with the chance (r / R)^k, where k inputs scatter. That is multiplied by the count of rows.
    """
    low, high = _bounds(tree.data, groups)
    centres = (low + high) / 2
    radius = (high - low).max(axis=1) / 2
    sizes = np.array([len(rows) for rows in groups])
    next_row = np.empty(len(groups))
    for size in np.unique(sizes):
        next_row[sizes == size] = tree.query(centres[sizes == size], k=[size + 1], p=np.inf)[0][:, 0]

    is_apart = next_row > _MIN_SEPARATION * radius
    ratio = np.divide(radius, next_row, out=np.ones(len(groups)), where=is_apart)
    scattering = np.maximum(np.sum(high - low > radius[:, None] / 10, axis=1), 1)
    chance = tree.n * ratio ** (scattering * (sizes - 1))
    return list(compress(groups, chance < _MAX_CHANCE))


def _by_settings(x: Floats, varying: Sequence[int]) -> Sweeps | None:
    """Rows that share all inputs but one.

    A table may hold sweeps of several inputs. The input whose sweeps hold the most rows is taken
    first, and the search is repeated on the rows that remain.
    """
    found: list[Integers] = []
    swept: list[int] = []
    remaining = np.arange(len(x))
    while len(remaining) >= _MIN_SWEEP_ROWS:
        by_input = {column: _sweeps_of(x[remaining], varying, column) for column in varying}
        best, second, *_ = sorted(by_input, key=lambda column: _preference(by_input[column]), reverse=True)
        groups = [remaining[rows] for rows in by_input[best]]
        if not groups:
            break
        if not found and (not _are_enough(groups, len(x)) or _is_shuffled_grid(groups, by_input[second])):
            break
        found += groups
        swept.append(best)
        remaining = np.setdiff1d(remaining, np.concatenate(groups))
    return _as_sweeps(x, found, swept) if found else None


def _is_shuffled_grid(groups: Sequence[Integers], rivals: Sequence[Integers]) -> bool:
    """In a factorial plan that was run in random order, the short lines along each input are no sweeps."""
    is_shuffled = _consecutive_links(groups) < _links(groups) / 2
    return is_shuffled and _links(rivals) > 0.9 * _links(groups) and max(map(len, groups)) <= 5


def _by_order(x: Floats, varying: Sequence[int]) -> list[Sweeps]:
    """The sweeps of each input, and then the local tests, where they hold most of the rows."""
    candidates = [(blocks.ramps(x[:, varying], at), [column]) for at, column in enumerate(varying)]
    tests, is_held = blocks.local_tests(x[:, varying])
    candidates.append((tests, [column for column, held in zip(varying, is_held, strict=True) if not held]))
    return [
        _as_sweeps(x, groups, swept)
        for groups, swept in candidates
        if len(groups) >= _MIN_GROUPS and sum(map(len, groups)) >= _MIN_SHARE_IN_BLOCKS * len(x)
    ]


def _of_repeats(x: Floats) -> Sweeps | None:
    """Consecutive rows at one setting, if most rows are such; or the sweeps that those blocks form."""
    # A block of several rows has a repeating step for at least every second row. Most tables end here.
    if 2 * np.count_nonzero(~blocks.moves(x)) < _MIN_SHARE_IN_BLOCKS * len(x):
        return None
    settings = blocks.repeats(x)
    repeated = [rows for rows in settings if len(rows) > 1]
    if len(repeated) < _MIN_GROUPS or sum(map(len, repeated)) < _MIN_SHARE_IN_BLOCKS * len(x):
        return None
    of_settings = find_sweeps(x[[rows[0] for rows in settings]])
    if of_settings is None:
        return _as_sweeps(x, repeated, [])
    return Sweeps(codes=of_settings.codes.repeat([len(rows) for rows in settings]), swept=of_settings.swept)


def _joined_steps(sweeps: Sweeps) -> int:
    """How many rows are in the group of the row before them, and how many join any earlier row."""
    return int(np.sum(np.diff(sweeps.codes) == 0)) + len(sweeps.codes) - len(np.unique(sweeps.codes))


def _as_sweeps(x: Floats, groups: Sequence[Integers], swept: Sequence[int]) -> Sweeps:
    codes = np.arange(len(x))
    for rows in groups:
        codes[rows] = rows[0]
    return Sweeps(codes=_merged(codes, set_points(x)), swept=tuple(dict.fromkeys(swept)))


def _merged(first: Integers, second: Integers) -> Integers:
    """Codes that rows share if they share either. Both codes are positions of rows."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    rows = np.arange(len(first))
    ends = np.r_[rows, rows], np.r_[first, second]
    links = sparse.coo_array((np.ones(2 * len(rows)), ends), shape=(len(rows), len(rows)))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)
