"""The rows that a fit may use, with an account of those it cannot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.stored import RECOMPUTED, stored
from kennfeld.design.design import Design
from kennfeld.models.base.groups import (
    Sweeps,
    declared_sweeps,
    find_sweeps,
    independent_rows,
    set_points,
    shared_rows,
    without_scatter,
)
from kennfeld.models.base.transforms import Transform
from kennfeld.models.base.uncertainty import SWEEP_NUMBER, SWEPT_INPUT, Bounds, Estimates, names_its_sweeps

MAX_INPUTS = 60
_MIN_ROWS = 4
_BLOCK_ROWS = 20
_MIN_BLOCKS = 10
_MAX_BLOCKS = 50
_FAR_OUT = 15  # times the range of the other values
_WEIGHING_KINDS = 'the kinds "auto", "gp" and "polynomial"'


class DataWarning(UserWarning):
    """A row could not be used, or a channel never varies.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", DataWarning)  # a fit in here stops at a missing value
    """


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows in which one response was measured.

    Attributes:
        x: Inputs coded to [-1, 1], shape (rows, inputs).
        y: The response, in its own units.
        groups: The rows of each group of more than one; a group is left out together.
        aborted: The coded inputs of the runs in which nothing was measured.
        standard_errors: Of `y`, where the data state them.
        known_variances: Their squares on the scale of the target that is being fitted; see `on_scale_of`.
        shared_error: The usual size of the part of them that the rows have in common.
        bounds: Further rows, in which only a bound on the response is known.
        swept: For a feature of whole sweeps, the position of the swept input, on which it cannot depend.
    """

    channel: Channel
    x: Floats
    y: Floats
    groups: list[Integers]
    aborted: Floats | None = None
    standard_errors: Floats | None = None
    known_variances: Floats | None = None
    shared_error: float = 0.0
    bounds: Bounds | None = None
    swept: tuple[int, ...] = ()

    def variances_on(self, transform: Transform) -> Floats:
        """The squared standard errors of the transformed response; zero where none are stated."""
        if self.standard_errors is None or not transform.scale:
            return np.zeros(len(self.y))
        step = 1e-3 * self.standard_errors
        errors = 1e3 * (transform.forward(self.y + step) - transform.forward(self.y))
        return np.where(np.isfinite(errors), errors, 0) ** 2

    def on_scale_of(self, transform: Transform) -> "Sample":
        """The sample as `Recipe.fit_target` gets it beside the target of this transform."""
        if self.standard_errors is None:
            return self
        return replace(self, known_variances=self.variances_on(transform))

    @property
    def weights(self) -> Floats:
        """Factors on the held-out errors by which fits are compared, so that a vague row decides little."""
        if self.standard_errors is None or not self.standard_errors.any():
            return np.ones(len(self.y))
        usual = np.quantile(self.standard_errors[self.standard_errors > 0], 0.25)
        return np.asarray(np.sqrt(2) * usual / np.hypot(self.standard_errors, usual))

    def blocks(self) -> list[Integers]:
        """Runs of consecutive rows, which a drifting bench would have shifted together."""
        rows = len(self.y)
        count = max(min(rows, _MIN_BLOCKS), rows // _BLOCK_ROWS)
        blocks = np.array_split(np.arange(rows), count)
        return blocks[:: math.ceil(count / _MAX_BLOCKS)]

    def group_codes(self) -> Integers:
        """A code for each row; those of one group share theirs."""
        codes = np.arange(len(self.y))
        for rows in self.groups:
            codes[rows] = rows[0]
        return codes

    @property
    def independent_rows(self) -> int:
        """How many rows the sample is worth for tuning and choosing a model."""
        return independent_rows(self.group_codes())

    def select(self, mask: Flags) -> "Sample":
        """Only the rows where `mask` is true."""
        position = np.cumsum(mask) - 1
        groups = [position[rows[mask[rows]]] for rows in self.groups]
        return replace(
            self,
            x=self.x[mask],
            y=self.y[mask],
            groups=[rows for rows in groups if len(rows) > 1],
            standard_errors=None if self.standard_errors is None else self.standard_errors[mask],
            known_variances=None if self.known_variances is None else self.known_variances[mask],
        )


@stored("training_estimates")
@dataclass(frozen=True, eq=False)
class EstimatedResponse:
    """A response that has standard errors or bounds.

    Attributes:
        estimates: In each row. A feature of a sweep counts in only one of the sweep's rows.
        covered: The rows that the estimates speak for: for such a feature, all those of its sweep.
        swept: The position of the input that such a sweep varies.
    """

    estimates: Estimates
    covered: Flags
    swept: tuple[int, ...]

    def select(self, mask: Flags) -> "EstimatedResponse":
        """Only the rows where `mask` is true."""
        return replace(self, estimates=self.estimates.select(mask), covered=self.covered[mask])


@stored("training_data")
@dataclass(frozen=True, eq=False)
class Training:
    """The rows whose inputs are complete.

    Attributes:
        x: The inputs, in their own units.
        settings: The same as the fits take them: an input that a sweep holds does not scatter.
        y: The responses; NaN where missing.
        rows: The number of each row in its file.
        groups: A code for each row, shared by those of one group; None if there are no groups.
        grouping: What the groups are, in words.
        design: The plan that the runs followed, if it is known.
        aborted: The inputs of the runs that `completed` has set aside.
        estimated: By name, the responses that have standard errors or bounds.
    """

    source: str
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    x: Floats
    settings: Floats
    y: Floats
    rows: Integers
    groups: Integers | None
    grouping: str
    has_sweeps: bool
    notes: tuple[str, ...]
    design: Design | None = field(default=None, metadata=RECOMPUTED)
    aborted: Floats | None = None
    estimated: dict[str, EstimatedResponse] = field(default_factory=dict)

    @classmethod
    def collect(
        cls,
        data: Dataset,
        inputs: Sequence[str],
        outputs: Sequence[str],
        groups: str | None = None,
        design: Design | None = None,
    ) -> "Training":
        """Take the named channels from `data`, noting every row that is of no use.

        Unless `groups` names a column, sweeps are recognised from the inputs.
        """
        channels = _channels(data, inputs, outputs)
        values = data.matrix([channel.name for channel in channels])
        usable = np.asarray(~np.isnan(values[:, : len(inputs)]).any(axis=1))
        x, y = np.hsplit(values[usable], [len(inputs)])
        swept = _swept_inputs(data, channels[: len(inputs)])
        sweeps = _sweeps(data, usable, x, swept)

        is_missing = np.isnan(values)
        estimated = {}
        for at, channel in enumerate(channels[len(inputs) :]):
            estimates = Estimates.read(data, channel)
            if estimates is not None:
                is_missing[:, len(inputs) + at] = ~estimates.is_given
                estimated[channel.name] = _estimated_response(data, usable, estimates, swept)
                y[:, at] = estimated[channel.name].estimates.value
        notes = _notes(data.rows, channels, values, is_missing, usable, len(inputs))

        codes = None
        grouping = ""
        if groups is not None:
            codes = _named_groups(data, groups, usable)
            grouping = f'groups of "{groups}"'
        elif sweeps:
            codes = sweeps.codes
            names = listing(f'"{channels[column].name}"' for column in sweeps.swept)
            grouping = f"sweeps of {names}" if sweeps.swept else "blocks of repeats"
        return cls(
            source=data.source,
            inputs=tuple(channels[: len(inputs)]),
            outputs=tuple(channels[len(inputs) :]),
            x=x,
            settings=without_scatter(x, sweeps) if sweeps else x,
            y=y,
            rows=data.rows[usable],
            groups=codes,
            grouping=grouping,
            has_sweeps=sweeps is not None,
            notes=tuple(notes),
            design=design,
            estimated=estimated,
        )

    def select(self, mask: Flags) -> "Training":
        """Only the rows where `mask` is true."""
        groups = None if self.groups is None else self.groups[mask]
        return replace(
            self,
            x=self.x[mask],
            settings=self.settings[mask],
            y=self.y[mask],
            rows=self.rows[mask],
            groups=groups,
            estimated={name: response.select(mask) for name, response in self.estimated.items()},
        )

    @property
    def covered(self) -> Flags:
        """Shaped like `y`: where a response was observed, if only as a bound."""
        covered = ~np.isnan(self.y)
        for at, channel in enumerate(self.outputs):
            if channel.name in self.estimated:
                covered[:, at] = self.estimated[channel.name].covered
        return np.asarray(covered)

    @property
    def standard_errors(self) -> Floats:
        """Shaped like `y`; zero where the data state none."""
        errors = np.zeros(self.y.shape)
        for at, channel in enumerate(self.outputs):
            if channel.name in self.estimated:
                errors[:, at] = np.nan_to_num(self.estimated[channel.name].estimates.standard_error)
        return errors

    def completed(self) -> "Training":
        """Only the rows in which anything was measured. The others become `aborted`."""
        is_aborted = np.asarray(~self.covered.any(axis=1))
        return replace(self.select(~is_aborted), aborted=self.x[is_aborted])

    def require_plausible_inputs(self) -> None:
        """Raise for a value so far from all others, such as -9999, that it would squash their scale."""
        for channel, column in zip(self.inputs, self.x.T, strict=True):
            levels = np.unique(column)
            for end, rest in ((levels[0], levels[1:]), (levels[-1], levels[:-1])):
                if len(rest) > 3 and abs(rest - end).min() > _FAR_OUT * np.ptp(rest):
                    raise InputError(
                        f'"{channel.name}" is {end:g}, while all others lie from {rest[0]:g} to {rest[-1]:g}',
                        place=f"{self.source}, row {listing(self.rows[column == end])}",
                        remedy="correct it, exclude the row, or list the value under missing_values",
                    )

    def unheeded(self, *, weighs_rows: bool) -> list[str]:
        """A note on what a kind of model loses if it takes neither standard errors nor bounds."""
        if weighs_rows or not self.estimated:
            return []
        names = listing(f'"{name}"' for name in self.estimated)
        return [f"This kind ignores the standard errors and bounds of {names}; {_WEIGHING_KINDS} use them."]

    def refuse_features_beside_swept_input(self) -> None:
        """For a kind of model that cannot keep one response independent of an input."""
        for name, response in self.estimated.items():
            if response.swept:
                swept = self.inputs[response.swept[0]].name
                raise InputError(
                    f'"{name}" is a feature of whole sweeps, but this kind would let it depend on "{swept}"',
                    remedy=f'remove "{swept}" from the inputs, or use one of {_WEIGHING_KINDS}',
                )

    def require_rows(self, situation: str = "") -> None:
        """Raise unless every response has enough rows to be fitted."""
        needed = max(_MIN_ROWS, len(self.inputs) + 1)
        for channel, count in zip(self.outputs, (~np.isnan(self.y)).sum(axis=0), strict=True):
            estimated = self.estimated.get(channel.name)
            if count < needed and estimated and estimated.estimates.is_bounded.any():
                raise InputError(
                    f'"{channel.name}" has {count} values{situation} beside its bounds, and '
                    f"{len(self.inputs)} inputs need at least {needed}",
                    place=self.source,
                    remedy="measure longer sweeps or more of them, or remove it from the outputs",
                )
            if count < needed:
                raise InputError(
                    f'too few rows: "{channel.name}" has {count} usable rows{situation}, and '
                    f"{len(self.inputs)} inputs need at least {needed}",
                    place=self.source,
                    remedy="measure more, or use fewer inputs",
                )

    @cached_property
    def boundary(self) -> Boundary:
        """The hull of the rows in which anything was measured."""
        return Boundary(self.x[self.covered.any(axis=1)])

    @cached_property
    def coded(self) -> Floats:
        """The `settings`, with each input's measured range as -1 to 1."""
        return self.boundary.code(self.settings)

    def samples(self) -> list[Sample]:
        """One sample for each response."""
        aborted = None if self.aborted is None else self.boundary.code(self.aborted)
        samples = []
        for channel, column in zip(self.outputs, self.y.T, strict=True):
            known = ~np.isnan(column)
            groups = [] if self.groups is None else shared_rows(self.groups[known])
            sample = Sample(
                channel=channel, x=self.coded[known], y=column[known], groups=groups, aborted=aborted
            )
            if channel.name in self.estimated:
                response = self.estimated[channel.name]
                errors = response.estimates.standard_error[known]
                shared = np.nan_to_num(response.estimates.shared_error[known])
                sample = replace(
                    sample,
                    standard_errors=None if np.isnan(errors).any() else errors,
                    shared_error=float(np.median(shared)) if known.any() else 0.0,
                    bounds=Bounds.of(response.estimates, self.coded),
                    swept=response.swept,
                )
            samples.append(sample)
        return samples

    def group_codes(self) -> Integers:
        """A code for each row; rows that must be held out together share theirs."""
        return self.set_points() if self.groups is None else self.groups

    def set_points(self) -> Integers:
        """A code for each row; repeated measurements of one set point share theirs."""
        return set_points(self.boundary.code(self.x) / 2)


def _channels(data: Dataset, inputs: Sequence[str], outputs: Sequence[str]) -> list[Channel]:
    """The inputs' channels, then the outputs'. Raises unless both are lists of distinct names."""
    for role, names in (("inputs", inputs), ("outputs", outputs)):
        if isinstance(names, str) or not len(names):
            raise InputError(f'{role} must be a list of channel names, as in {role} = ["name"]')
    if len(inputs) > MAX_INPUTS:
        raise InputError(
            f"{len(inputs)} inputs are more than the limit of {MAX_INPUTS}", remedy="screen them first"
        )
    channels = [data.channel(name) for name in (*inputs, *outputs)]
    for channel in channels:
        if channels.count(channel) > 1:
            raise InputError(
                f'"{channel.name}" is listed twice among inputs and outputs', remedy="remove one"
            )
    return channels


def _swept_inputs(data: Dataset, inputs: Sequence[Channel]) -> tuple[int, ...]:
    """The position of the swept input, if the table names its sweeps and that input is among these."""
    if not names_its_sweeps(data):
        return ()
    names = set(data[SWEPT_INPUT].tolist())
    return tuple(at for at, channel in enumerate(inputs) if channel.name in names)


def _sweeps(data: Dataset, usable: Flags, x: Floats, swept: tuple[int, ...]) -> Sweeps | None:
    """Those that the table names, or else those that the inputs show."""
    if not len(x):
        return None
    if swept:
        return declared_sweeps(_scaled(x), data.numbers(SWEEP_NUMBER)[usable], swept)
    return find_sweeps(_scaled(x))


def _estimated_response(
    data: Dataset, usable: Flags, estimates: Estimates, swept: tuple[int, ...]
) -> EstimatedResponse:
    """A feature stands in the rows of its sweep, but is one observation. The middle one counts for it."""
    estimates = estimates.select(usable)
    covered = estimates.is_given
    if not names_its_sweeps(data):
        return EstimatedResponse(estimates=estimates, covered=covered, swept=())
    counts = np.ones(len(covered), dtype=bool)
    for rows in shared_rows(np.unique(data.numbers(SWEEP_NUMBER)[usable], return_inverse=True)[1]):
        given = rows[covered[rows]]
        if not len(given):
            continue
        if len(np.unique(estimates.value[given])) > 1:  # a response of single points, and no feature
            return EstimatedResponse(estimates=estimates, covered=covered, swept=())
        counts[rows] = rows == given[len(given) // 2]
    return EstimatedResponse(estimates=estimates.only(counts), covered=covered, swept=swept)


def _notes(
    rows: Integers, channels: list[Channel], values: Floats, is_missing: Flags, usable: Flags, inputs: int
) -> list[str]:
    """Which values are missing, and which channels never vary. The first `inputs` columns are inputs."""
    notes = []
    aborted = np.zeros(len(rows), dtype=bool)
    has_several_outputs = len(channels) - inputs > 1
    if has_several_outputs:
        aborted = np.asarray(is_missing[:, inputs:].all(axis=1))
    if aborted.any():
        notes.append(f"No response has a value in rows {listing(rows[aborted])}.")
    for position, (channel, column) in enumerate(zip(channels, values.T, strict=True)):
        missing = rows[is_missing[:, position] & ~aborted]
        if len(missing):
            is_lost_to_all = position < inputs or not has_several_outputs
            effect = "no model uses them" if is_lost_to_all else "the other responses keep them"
            notes.append(f'"{channel.name}" is missing in rows {listing(missing)}; {effect}.')
        levels = np.unique(column[usable & ~np.isnan(column)])
        if len(levels) == 1:
            notes.append(f'"{channel.name}" is {levels[0]:g} in every row, so nothing is learnt about it.')
    return notes


def _named_groups(data: Dataset, column: str, usable: Flags) -> Integers:
    """A code for each usable row, by its value in this column."""
    is_given = np.isfinite(data[column]) if data.is_numeric(column) else data[column] != ""
    if not is_given[usable].all():
        raise InputError(
            f'"{column}" is empty in some rows', place=data.source, remedy="give each row a group"
        )
    return np.unique(data[column][usable], return_inverse=True)[1]


def _scaled(x: Floats) -> Floats:
    """The inputs with each range as 1."""
    return Boundary(x).code(x) / 2
