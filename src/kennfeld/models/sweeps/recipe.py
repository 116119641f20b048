"""The `[sweeps]` section, and the steps from rows to features."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from kennfeld.core.arrays import Integers
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing, located
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.settings import OneOrMoreTexts, Settings
from kennfeld.design.plan import REFERENCE, SWEEP, has_role
from kennfeld.models.base.uncertainty import ENDINGS, ESTIMATED, SWEEP_NUMBER, SWEPT_INPUT, Estimates
from kennfeld.models.sweeps.checks import CheckedSweep, check_sweeps
from kennfeld.models.sweeps.curves import MIN_SETTINGS, Curve, Points
from kennfeld.models.sweeps.features import (
    Feature,
    advance_sign,
    crossings,
    means,
    peak_positions,
    peak_values,
    values_at,
)
from kennfeld.models.sweeps.formulas import evaluate_formula
from kennfeld.models.sweeps.grouping import group_rows, held_columns
from kennfeld.models.sweeps.lack_of_fit import require_peak_shape
from kennfeld.models.sweeps.peaks import PeakCurve, fit_peak_curves
from kennfeld.models.sweeps.result import (
    DOUBTFUL,
    GOOD,
    POINTS,
    REJECTED,
    REMARKS,
    STATUS,
    FittedSweeps,
    Sweep,
)
from kennfeld.models.sweeps.smooth import fit_smooth_curves


class Sweeps(Settings):
    """The first stage of a two-stage model: a curve through each sweep, and its features.

    Attributes:
        over: The swept input.
        by: The columns that tell the sweeps apart: a sweep's name, or the inputs that it holds. Default: the
            column `sweep`; or else the model's other inputs; or else the columns that look like set points.
        features: By name, what to take from each sweep: `argmax(y)`, `max(y)`, `argmin(y)`, `min(y)`,
            `cross(y, level)`, `at(y, position)`, `mean(y)`, or a formula of earlier features.

    Example:
        >>> data = {"load": 50, "spark": [10, 15, 20, 25, 30], "torque": [90, 97.5, 100, 97.5, 90]}
        >>> fitted = Sweeps(over="spark", features={"mbt": "argmax(torque)"}).fit(data)
        >>> fitted.table["mbt"].round(2).tolist()
        [20.0]
    """

    over: str
    by: OneOrMoreTexts = ()
    features: dict[str, str] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.over in self.by:
            raise InputError(f'"{self.over}" is both swept and held', remedy="remove it from by")
        if not any(feature.function for feature in self._parsed().values()):
            raise InputError(
                "no feature is taken from a curve", remedy='add one such as mbt = "argmax(torque)"'
            )
        return self

    def fit(self, data: Any, *, inputs: Sequence[str] = ()) -> FittedSweeps:
        """Find the sweeps, fit their curves and take the features.

        Args:
            data: A Dataset, a dict of arrays or a data frame, with a row for each point, in any order.
            inputs: The inputs that each sweep holds. Default: the columns that hardly move within one.

        Returns:
            The sweeps, and in `table` a row for each with its fixed inputs and its features.

        Example:
            >>> data = {"load": 50, "spark": [0, 5, 10, 15], "torque": [55, 68.75, 80, 88.75]}
            >>> fitted = Sweeps(over="spark", features={"mbt": "argmax(torque)"}).fit(data)
            >>> fitted.table["mbt"].tolist(), fitted.table["mbt_lower_bound"].tolist()
            ([nan], [15.0])
        """
        data = as_dataset(data)
        over = data.channel(self.over)
        features = self._parsed()
        self._check_names(data)
        signs = _peak_signs(data, over, features)
        responses = [channel.name for channel in signs]
        inputs = [data.channel(name).name for name in inputs if data.channel(name) != over]
        by = [data.channel(name).name for name in self.by]
        if not len(data):
            raise InputError("there are no rows", place=data.source, remedy="give the points of some sweeps")

        groups, notes = _without_reference_points(
            data, over, group_rows(data, over.name, by, inputs, responses)
        )
        stated = list(dict.fromkeys([*inputs, *(name for name in by if _is_setting(data, name))]))
        fixed = stated
        if not inputs:
            fixed = list(dict.fromkeys([*stated, *held_columns(data, groups, [over.name, *responses])]))
        checked = check_sweeps(data, groups, over.name, fixed, checked=stated or fixed)
        _require_a_sound_sweep(data, over, checked)

        with one_blas_thread():
            curves = {
                channel.name: _fit_curves(data, over, channel, sign, checked)
                for channel, sign in signs.items()
            }
        fixed_channels = tuple(data.channel(name) for name in fixed)
        return FittedSweeps(
            data=data,
            over=over,
            fixed=fixed_channels,
            responses=tuple(signs),
            sweeps=tuple(_sweep(data, at, sweep, curves) for at, sweep in enumerate(checked)),
            features=_take_features(
                data, over, features, curves, _as_estimates(fixed_channels, checked), len(checked)
            ),
            positions={
                Channel(name, over.unit): data.channel(feature.response)
                for name, feature in features.items()
                if feature.is_position
            },
            notes=notes,
        )

    def _parsed(self) -> dict[str, Feature]:
        parsed = {}
        for name, text in self.features.items():
            with located(f"features.{name}"):
                parsed[name] = Feature.parse(text)
        return parsed

    def _check_names(self, data: Dataset) -> None:
        """No column of a feature may replace another, or be mistaken for one of the data."""
        taken = [SWEEP, POINTS, STATUS, REMARKS, ESTIMATED, SWEEP_NUMBER, SWEPT_INPUT]
        for name in self.features:
            with located(f"features.{name}"):
                if "," in name:
                    raise InputError("a name cannot have a comma", value=name, remedy="remove it")
                for column in (name, *(name + ending for ending in ENDINGS)):
                    if column in data or column.casefold() in taken:
                        raise InputError(
                            f'there is a column "{column}" already',
                            value=name,
                            remedy="give the feature another name",
                        )
                    taken.append(column.casefold())


def _peak_signs(data: Dataset, over: Channel, features: Mapping[str, Feature]) -> dict[Channel, int]:
    """The responses that need curves, each with 1 for a peak, -1 for a trough and 0 for neither."""
    signs: dict[Channel, int] = {}
    for name, feature in features.items():
        if not feature.response:
            continue
        with located(f"features.{name}"):
            channel = data.channel(feature.response)
            if channel == over:
                raise InputError(f'"{over.name}" is the swept input', remedy="name a response")
            if signs.get(channel, 0) * feature.peak_sign < 0:
                raise InputError(
                    f'"{channel.name}" cannot have both a peak and a trough',
                    remedy="for its value at one end of the sweeps, use at",
                )
        signs[channel] = signs.get(channel, 0) or feature.peak_sign
    return signs


def _is_setting(data: Dataset, name: str) -> bool:
    """Could this column of `by` be an input? A name that is a number does no harm as one."""
    return name.casefold() != SWEEP and data.is_numeric(name)


def _without_reference_points(
    data: Dataset, over: Channel, groups: Sequence[Integers]
) -> tuple[list[Integers], tuple[str, ...]]:
    """A plan's reference point is no sweep that failed."""
    is_reference = has_role(data, REFERENCE)
    sweeps = []
    points: list[int] = []
    for rows in groups:
        if is_reference[rows].all() and len(np.unique(data[over.name][rows])) < MIN_SETTINGS:
            points.extend(data.rows[rows])
        else:
            sweeps.append(rows)
    if not points:
        return sweeps, ()
    return sweeps, (f"The reference runs in rows {listing(sorted(points))} belong to no sweep.",)


def _require_a_sound_sweep(data: Dataset, over: Channel, checked: Sequence[CheckedSweep]) -> None:
    if any(not sweep.rejection for sweep in checked):
        return
    problem = f'there is no usable sweep of "{over.name}"'
    if checked:
        longest = max(checked, key=lambda sweep: len(sweep.positions))
        problem += f" (from row {data.rows[longest.positions[0]]}: {longest.rejection})"
    raise InputError(problem, place=data.source, remedy="name the columns that tell the sweeps apart in by")


def _fit_curves(
    data: Dataset, over: Channel, response: Channel, sign: int, checked: Sequence[CheckedSweep]
) -> dict[int, Curve]:
    """The curves of one response, by the position of their sweep."""
    x = data.numbers(over.name)
    y = data.numbers(response.name)
    sweeps = {}
    for at, sweep in enumerate(checked):
        rows = sweep.sound[~np.isnan(y[sweep.sound])]
        rows = rows[np.argsort(x[rows], kind="stable")]
        points = Points(x=x[rows], y=y[rows], rows=data.rows[rows], used=np.ones(len(rows), dtype=bool))
        if not sweep.rejection and points.settings >= MIN_SETTINGS:
            sweeps[at] = points
    if not sweeps:
        raise InputError(
            f'"{response.name}" has fewer than {MIN_SETTINGS} values in every sweep',
            place=data.source,
            remedy="remove its features",
        )
    curves: Sequence[Curve]
    if sign:
        curves = fit_peak_curves(list(sweeps.values()), sign)
        require_peak_shape(curves, response, over)
    else:
        curves = fit_smooth_curves(list(sweeps.values()))
    return dict(zip(sweeps, curves, strict=True))


def _sweep(data: Dataset, at: int, checked: CheckedSweep, curves: Mapping[str, Mapping[int, Curve]]) -> Sweep:
    """One sweep with its curves, and with all that is wrong with them."""
    own = {response: by_sweep[at] for response, by_sweep in curves.items() if at in by_sweep}
    remarks = list(checked.remarks)
    if checked.rejection:
        remarks.insert(0, checked.rejection)
    else:
        for response in curves:
            remarks += _remarks_on_curve(response, own.get(response))
    status = DOUBTFUL if remarks else GOOD
    if not own:
        status = REJECTED
    name = str(at + 1)
    if SWEEP in data:
        label = data[SWEEP][checked.positions[0]]
        name = label if isinstance(label, str) else f"{label:.15g}"
    return Sweep(
        name=name,
        positions=checked.positions,
        sound=checked.sound,
        settings=checked.settings,
        curves=own,
        status=status,
        remarks=tuple(remarks),
    )


def _remarks_on_curve(response: str, curve: Curve | None) -> list[str]:
    if curve is None:
        return [f"{response} has too few values for a curve"]
    remarks = []
    points = curve.points
    if not points.used.all():
        remarks.append(
            f"{response} is an outlier in row {listing(sorted(points.rows[~points.used]))}, left out"
        )
    if curve.noise.is_poor:
        ratio = np.sqrt(curve.noise.variance / curve.noise.pooled)
        remarks.append(f"{response} scatters {ratio:.0f} times as much as in the other sweeps")
    if isinstance(curve, PeakCurve) and curve.is_too_sharp:
        remarks.append(f"{response} turns more sharply than in the other sweeps, so its peak is only a bound")
    if curve.residuals.freedom < 0.5:
        remarks.append(f"{response} has too few values to check its curve")
    return remarks


def _as_estimates(fixed: Sequence[Channel], checked: Sequence[CheckedSweep]) -> dict[Channel, Estimates]:
    """The fixed inputs, as formulas of features take them."""
    known = {}
    for at, channel in enumerate(fixed):
        known[channel] = Estimates.unknown(len(checked))
        known[channel].value[:] = [np.nan if sweep.rejection else sweep.settings[at] for sweep in checked]
    return known


def _take_features(
    data: Dataset,
    over: Channel,
    features: Mapping[str, Feature],
    curves: Mapping[str, Mapping[int, Curve]],
    inputs: Mapping[Channel, Estimates],
    sweeps: int,
) -> dict[Channel, Estimates]:
    """Each feature in turn. A formula may name the fixed inputs and the features before it."""
    source = "the table of fixed inputs and earlier features"
    taken: dict[Channel, Estimates] = {}
    for name, feature in features.items():
        known = {Channel(SWEEP): Estimates.unknown(sweeps), **inputs, **taken}
        with located(f"features.{name}"):
            if not feature.function:
                channel, estimates = evaluate_formula(Channel(name), feature.formula, known, source)
                taken[channel] = estimates
                continue
            response = data.channel(feature.response)
            own = curves[response.name]
            match feature.function:
                case "argmax" | "argmin":
                    estimates = peak_positions(own, sweeps)
                case "max" | "min":
                    estimates = peak_values(own, sweeps)
                case "cross":
                    estimates = crossings(own, sweeps, feature.level(response), advance_sign(over))
                case "at":
                    _, positions = evaluate_formula(Channel(name, over.unit), feature.formula, known, source)
                    estimates = values_at(own, positions)
                case _:
                    estimates = means(own, sweeps)
        taken[Channel(name, over.unit if feature.is_position else response.unit)] = estimates
    return taken
