"""The rows that a fit may use, with an account of those it cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing

MAX_INPUTS = 60
_BLOCK_ROWS = 20
_FAR_OUT = 15  # times the range of the other values
_REPEAT_TOLERANCE = 0.002  # of each input's range: a bench never hits a set point exactly


class DataWarning(UserWarning):
    """A row could not be used, or a channel never varies."""


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows in which one response was measured.

    Attributes:
        x: Inputs coded to [-1, 1], shape (rows, inputs).
        y: The response, in its own units.
        groups: The rows of each group of more than one; a group is left out together.
    """

    channel: Channel
    x: Floats
    y: Floats
    groups: list[Integers]

    def blocks(self) -> list[Integers]:
        """Runs of consecutive rows, which a drifting bench would have shifted together; at most 50."""
        blocks = np.array_split(np.arange(len(self.y)), max(min(len(self.y), 10), len(self.y) // _BLOCK_ROWS))
        return blocks[:: -(-len(blocks) // 50)]

    def group_codes(self) -> Integers:
        """A code for each row; those of one group share theirs."""
        codes = np.arange(len(self.y))
        for rows in self.groups:
            codes[rows] = rows[0]
        return codes

    def select(self, mask: Flags) -> "Sample":
        """Only the rows where `mask` is true."""
        position = np.cumsum(mask) - 1
        groups = [position[rows[mask[rows]]] for rows in self.groups]
        return replace(self, x=self.x[mask], y=self.y[mask], groups=[g for g in groups if len(g) > 1])


@dataclass(frozen=True, eq=False)
class Training:
    """Complete input rows `x`, their responses `y` (NaN where missing), file rows and group codes."""

    source: str
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    x: Floats
    y: Floats
    rows: Integers
    groups: Integers | None
    notes: tuple[str, ...]

    @classmethod
    def collect(
        cls, data: Dataset, inputs: Sequence[str], outputs: Sequence[str], groups: str | None = None
    ) -> "Training":
        """Take the named channels from `data`, noting every row that is of no use."""
        for role, names in (("inputs", inputs), ("outputs", outputs)):
            if isinstance(names, str) or not len(names):
                raise InputError(f'{role} must be a list of channel names, as in {role} = ["name"]')
        if len(inputs) > MAX_INPUTS:
            raise InputError(
                f"{len(inputs)} inputs are more than the limit of {MAX_INPUTS}; screen them first"
            )
        channels = [data.channel(name) for name in (*inputs, *outputs)]
        if twice := [channel for channel in channels if channels.count(channel) > 1]:
            raise InputError(f'"{twice[0].name}" is listed twice among inputs and outputs; remove one')
        values = data.matrix([channel.name for channel in channels])
        usable = ~np.isnan(values[:, : len(inputs)]).any(axis=1)
        aborted = np.isnan(values[:, len(inputs) :]).all(axis=1) & (len(outputs) > 1)
        notes = [f"No response has a value in rows {listing(data.rows[aborted])}."] * bool(aborted.any())
        for position, (channel, column) in enumerate(zip(channels, values.T, strict=True)):
            if len(lost := data.rows[np.isnan(column) & ~aborted]):
                effect = "no model uses them" if position < len(inputs) else "the other responses keep them"
                notes.append(f'"{channel.name}" is missing in rows {listing(lost)}; {effect}.')
            if len(levels := np.unique(column[usable & ~np.isnan(column)])) == 1:
                notes.append(
                    f'"{channel.name}" is {levels[0]:g} in every row, so nothing is learnt about it.'
                )
        codes = None
        if groups is not None:
            if not (np.isfinite(data[groups]) if data.is_numeric(groups) else data[groups] != "")[
                usable
            ].all():
                raise InputError(f'{data.source}: "{groups}" is empty in some rows; give each row a group')
            codes = np.unique(data[groups][usable], return_inverse=True)[1]
        x, y = np.hsplit(values[usable], [len(inputs)])
        roles = tuple(channels[: len(inputs)]), tuple(channels[len(inputs) :])
        return cls(data.source, *roles, x, y, data.rows[usable], codes, tuple(notes))

    def select(self, mask: Flags) -> "Training":
        """Only the rows where `mask` is true."""
        groups = None if self.groups is None else self.groups[mask]
        return replace(self, x=self.x[mask], y=self.y[mask], rows=self.rows[mask], groups=groups)

    def require_plausible_inputs(self) -> None:
        """Raise for a value so far from all others, such as -9999, that it would squash their scale."""
        for channel, column in zip(self.inputs, self.x.T, strict=True):
            levels = np.unique(column)
            for end, rest in ((levels[0], levels[1:]), (levels[-1], levels[:-1])):
                if len(rest) > 3 and abs(rest - end).min() > _FAR_OUT * np.ptp(rest):
                    raise InputError(
                        f"{self.source}, row {listing(self.rows[column == end])}: "
                        f'"{channel.name}" is {end:g}, while all others lie from {rest[0]:g} to '
                        f"{rest[-1]:g}; correct it, exclude the row, or list the value under missing_values"
                    )

    def require_rows(self, situation: str = "") -> None:
        """Raise unless every response has enough rows to be fitted."""
        needed = max(4, len(self.inputs) + 1)
        for channel, count in zip(self.outputs, (~np.isnan(self.y)).sum(axis=0), strict=True):
            if count < needed:
                raise InputError(
                    f'{self.source}: too few rows: "{channel.name}" has {count} usable rows{situation}, and '
                    f"{len(self.inputs)} inputs need at least {needed}; measure more, or use fewer inputs"
                )

    @cached_property
    def boundary(self) -> Boundary:
        """The hull of the rows in which anything was measured."""
        return Boundary(self.x[~np.isnan(self.y).all(axis=1)])

    def samples(self) -> list[Sample]:
        """One sample for each response."""
        coded, samples = self.boundary.code(self.x), []
        for channel, column in zip(self.outputs, self.y.T, strict=True):
            known = ~np.isnan(column)
            groups = [] if self.groups is None else shared_rows(self.groups[known])
            samples.append(Sample(channel, coded[known], column[known], groups))
        return samples

    def group_codes(self) -> Integers:
        """A code for each row; rows that must be held out together share theirs."""
        return self.set_points() if self.groups is None else self.groups

    def set_points(self) -> Integers:
        """A code for each row; repeated measurements of one set point share theirs."""
        from scipy.spatial import KDTree

        coded = self.boundary.code(self.x) / 2
        tree, codes = KDTree(coded), np.arange(len(coded))
        open_rows = tree.query(coded, k=2, p=np.inf, distance_upper_bound=_REPEAT_TOLERANCE)[0][:, 1] < np.inf
        for row in np.flatnonzero(open_rows):
            if open_rows[row]:
                near = np.array(tree.query_ball_point(coded[row], _REPEAT_TOLERANCE, p=np.inf))
                codes[near[open_rows[near]]] = row
                open_rows[near] = False
        return codes


def shared_rows(codes: Integers) -> list[Integers]:
    """The positions of each code that occurs more than once."""
    order = np.argsort(codes, kind="stable")
    edges = np.r_[0, np.flatnonzero(np.diff(codes[order])) + 1, len(codes)]
    return [order[edges[at] : edges[at + 1]] for at in np.flatnonzero(np.diff(edges) > 1)]


def share_of_groups(groups: Integers, share: float, seed: int) -> Flags:
    """Random whole groups with about this share of the rows, and never all. A larger share only adds."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(sizes))
    count = int(np.searchsorted(np.cumsum(sizes[order]) - sizes[order] / 2, share * len(groups)))
    return np.isin(codes, order[: min(max(count, share > 0), len(sizes) - 1)])
