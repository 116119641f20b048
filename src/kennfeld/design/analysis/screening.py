"""Which factors matter: level sums, range analysis and the analysis of variance of main effects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.design.plan import REFERENCE, VALIDATION, has_role

_MANY_LEVELS = 10


@dataclass(frozen=True, eq=False)
class Variation:
    """One line of an analysis of variance.

    Attributes:
        sum_of_squares: In the response's unit, squared.
        degrees_of_freedom: How many independent deviations that sum holds.

    Example:
        >>> Variation(sum_of_squares=12.0, degrees_of_freedom=3).mean_square
        4.0
    """

    sum_of_squares: float
    degrees_of_freedom: int

    @property
    def mean_square(self) -> float:
        """The sum of squares for each degree of freedom, or 0 if there are none."""
        return self.sum_of_squares / self.degrees_of_freedom if self.degrees_of_freedom else 0.0


@dataclass(frozen=True, eq=False)
class ErrorTerm(Variation):
    """What the effects are tested against, and its three parts.

    Attributes:
        empty_columns: What no factor explains, apart from repeats. It includes any interactions.
        repeats: The scatter among runs with the same settings, reference runs included.
        pooled: The factors that were declared negligible.

    Example:
        >>> runs = {"spark": [10, 10, 20, 20], "torque": [99, 101, 109, 111]}
        >>> screen(runs, ["spark"], "torque").error.repeats
        Variation(sum_of_squares=4.0, degrees_of_freedom=2)
    """

    empty_columns: Variation
    repeats: Variation
    pooled: Variation


@dataclass(frozen=True, eq=False)
class Effect(Variation):
    """The main effect of one factor. The arrays have one entry for each level.

    Attributes:
        factor: Its name and unit.
        levels: Its distinct values, rising.
        counts: Of the runs.
        sums: Of the measured response.
        sum_range: The maximum sum less the minimum. None for unbalanced runs, where it would mislead.
        means: Of the response, with the levels of each other factor weighted equally.
        margins: Half the width of each mean's 95% confidence interval.
        f_value: Its mean square over that of the error. None for a pooled factor; infinite with zero error.
        p_value: The chance of so large an F if it had no effect. None for a pooled factor.

    Example:
        >>> runs = {"spark": [10, 10, 20, 20], "torque": [99, 101, 109, 111]}
        >>> screen(runs, ["spark"], "torque").effects["spark"].sums.tolist()
        [200.0, 220.0]
    """

    factor: Channel
    levels: Floats
    counts: Integers
    sums: Floats
    sum_range: float | None
    means: Floats
    margins: Floats
    f_value: float | None
    p_value: float | None

    @property
    def mean_range(self) -> float:
        """The maximum mean less the minimum, in the unit of the response."""
        return float(np.ptp(self.means))


@dataclass(frozen=True, eq=False)
class Screening:
    """The main effects on one response.

    Attributes:
        response: Its name and unit.
        effects: By factor, in the order given.
        error: What they are tested against.
        total: The variation of `rows` about their mean.
        orthogonal: Do all levels and all pairs of levels occur equally often?
        rows: The numbers of the rows that the effects come from.
        notes: Rows that were left out, and warnings.

    Example:
        >>> runs = {"spark": [10, 10, 20, 20], "torque": [99, 101, 109, 111]}
        >>> screen(runs, ["spark"], "torque").p_value["spark"] < 0.05
        True
    """

    response: Channel
    effects: dict[str, Effect]
    error: ErrorTerm
    total: Variation
    orthogonal: bool
    rows: Integers
    notes: tuple[str, ...]

    @property
    def f_value(self) -> dict[str, float]:
        """Each tested factor's mean square over that of the error."""
        return {name: effect.f_value for name, effect in self.effects.items() if effect.f_value is not None}

    @property
    def p_value(self) -> dict[str, float]:
        """For each tested factor, the chance of so large an F if it had no effect."""
        return {name: effect.p_value for name, effect in self.effects.items() if effect.p_value is not None}

    @property
    def ranking(self) -> list[str]:
        """The factors by the range of their means, largest first."""
        return sorted(self.effects, key=lambda name: -self.effects[name].mean_range)


def screen(data: Any, factors: Sequence[str], response: str, *, pool: Sequence[str] = ()) -> Screening:
    """Test the main effect of each factor, taking each of its distinct values as a level.

    A factor's sum of squares is what the fit loses without it, with all other factors kept. For a
    complete orthogonal array that is the textbook sum, and it stays right when runs are missing.
    Where the data has a `role` column, reference runs add only their scatter to the error, and
    validation runs are set aside.

    Args:
        data: A Dataset, dict or data frame.
        factors: The channels that were varied.
        response: The channel that was measured.
        pool: Factors declared negligible. They are not tested, and their variation counts as error.

    Returns:
        Each factor's level means and F-test, and the error that it was tested against.

    Example:
        >>> runs = {"spark": [10, 10, 20, 20], "torque": [99, 101, 109, 111]}
        >>> round(screen(runs, ["spark"], "torque").f_value["spark"], 6)
        50.0
    """
    data = as_dataset(data)
    names = _checked_names(data, factors, response, pool)
    used, reference, notes = _rows(data, names, response)
    x = data.matrix(names)
    y = data.numbers(response)
    tested = [name for name in names if name not in pool]
    with located(f'{data.source}, "{response}"'):
        fit = _MainEffectsFit.of(dict(zip(names, x[used].T, strict=True)), y[used])
        error = _error_term(
            fit,
            tested,
            repeats=_pure_error(x[used], y[used]),
            reference=_pure_error(x[reference], y[reference]),
        )
        fit.require_separable()
    orthogonal = fit.is_orthogonal()
    if not orthogonal:
        notes.append(
            "the runs are not balanced, so level sums cannot be compared; "
            "means and tests are adjusted for the other factors"
        )
    if not error.sum_of_squares:
        notes.append("the error is zero, so any effect at all is significant; compare the ranges instead")
    effects = {name: _effect(fit, data.channel(name), name, tested, error, orthogonal) for name in names}
    return Screening(
        response=data.channel(response),
        effects=effects,
        error=error,
        total=fit.residual([]),
        orthogonal=orthogonal,
        rows=data.rows[used],
        notes=tuple(notes),
    )


def _checked_names(data: Dataset, factors: Sequence[str], response: str, pool: Sequence[str]) -> list[str]:
    if isinstance(factors, str) or isinstance(pool, str) or not len(factors):
        raise InputError('give factors and pool as lists of names, as in factors = ["speed", "spark"]')
    channels = [data.channel(name).name for name in (*factors, response)]
    for name in channels:
        if channels.count(name) > 1:
            raise InputError(
                f'"{name}" is named twice among the factors and the response', remedy="remove one"
            )
    for name in pool:
        if name not in factors:
            raise InputError(
                f'"{name}" is not among the factors', place="pool", remedy=suggestion(name, factors)
            )
    if set(pool) == set(factors):
        raise InputError("pool holds every factor, which leaves none to test", remedy="pool fewer")
    return list(factors)


def _rows(data: Dataset, names: list[str], response: str) -> tuple[Flags, Flags, list[str]]:
    """The rows for the effects, the reference rows, and a note on each kind of row that is left out."""
    complete = np.isfinite(data.matrix([*names, response])).all(axis=1)
    reference = complete & has_role(data, REFERENCE)
    validation = complete & has_role(data, VALIDATION)
    reasons = {
        "left out for a missing value": ~complete,
        "reference runs, used for the error only": reference,
        "validation runs, set aside": validation,
    }
    notes = [f"{reason}: row {listing(data.rows[rows])}" for reason, rows in reasons.items() if rows.any()]
    return complete & ~reference & ~validation, reference, notes


@dataclass(frozen=True, eq=False)
class _MainEffectsFit:
    """Least squares on any subset of the factors, with level effects that sum to zero.

    Attributes:
        levels: Each factor's distinct values.
        codes: For each factor, the number of its level in each run.
    """

    levels: dict[str, Floats]
    codes: dict[str, Integers]
    y: Floats

    @classmethod
    def of(cls, columns: Mapping[str, Floats], y: Floats) -> "_MainEffectsFit":
        if not len(y) or np.ptp(y) == 0:
            raise InputError(
                f"it does not vary in the {len(y)} usable rows", remedy="choose another response"
            )
        levels = {}
        codes = {}
        for name, column in columns.items():
            levels[name], codes[name] = _levels(column)
            if len(levels[name]) < 2:
                raise InputError(
                    f'"{name}" is {column[0]:g} in every usable row', remedy="remove it from the factors"
                )
            if len(levels[name]) > max(len(y) / 2, _MANY_LEVELS):
                raise InputError(
                    f'"{name}" has {len(levels[name])} different values in {len(y)} runs, which leaves no '
                    "degrees of freedom for error",
                    remedy="use its set points, or fit a model and use Sobol indices",
                )
        return cls(levels=levels, codes=codes, y=y)

    def contrasts(self, name: str) -> Floats:
        """Each level's row in the factor's columns of the model matrix."""
        free = len(self.levels[name]) - 1
        return np.vstack([np.eye(free), -np.ones(free)])

    def matrix(self, names: Sequence[str]) -> Floats:
        """The model matrix: a constant, and then the columns of each of these factors."""
        columns = [self.contrasts(name)[self.codes[name]] for name in names]
        return np.column_stack([np.ones(len(self.y)), *columns])

    def residual(self, names: Sequence[str]) -> Variation:
        """What these factors leave unexplained."""
        matrix = self.matrix(names)
        centred = self.y - self.y.mean()
        coefficients, _, rank, _ = np.linalg.lstsq(matrix, centred, rcond=1e-10)
        return Variation(
            sum_of_squares=float(np.sum((centred - matrix @ coefficients) ** 2)),
            degrees_of_freedom=len(self.y) - int(rank),
        )

    def difference(self, larger: Variation, smaller: Variation) -> Variation:
        """One less the other, with rounding error as zero: it must not pass for an effect or for noise."""
        squares = larger.sum_of_squares - smaller.sum_of_squares
        freedom = larger.degrees_of_freedom - smaller.degrees_of_freedom
        rounding_error = 1e-13 * larger.sum_of_squares + 1e-28 * len(self.y) * float(self.y @ self.y)
        if freedom == 0 or squares <= rounding_error:
            squares = 0.0
        return Variation(sum_of_squares=squares, degrees_of_freedom=freedom)

    def require_separable(self) -> None:
        """Raise unless each factor adds all its degrees of freedom to those of the others."""
        names = list(self.levels)
        with_all = self.residual(names).degrees_of_freedom
        confounded = []
        for name in names:
            without = self.residual([other for other in names if other != name]).degrees_of_freedom
            if without - with_all < len(self.levels[name]) - 1:
                confounded.append(f'"{name}"')
        if confounded:
            raise InputError(
                f"the levels of {listing(confounded)} change together, so their effects cannot be told apart",
                remedy=f'remove a factor, add runs, or give centre runs the role "{REFERENCE}"',
            )

    def is_orthogonal(self) -> bool:
        """Do all levels, and all pairs of levels, occur equally often?"""
        sizes = {name: len(levels) for name, levels in self.levels.items()}
        tallies = [np.bincount(codes) for codes in self.codes.values()]
        for first, second in combinations(sizes, 2):
            pair_codes = self.codes[first] * sizes[second] + self.codes[second]
            tallies.append(np.bincount(pair_codes, minlength=sizes[first] * sizes[second]))
        return all(np.ptp(tally) == 0 for tally in tallies)


def _levels(column: Floats) -> tuple[Floats, Integers]:
    """The distinct values and each row's number among them. Rounding error makes no new level."""
    values, codes = np.unique(column, return_inverse=True)
    starts_level = np.r_[True, np.diff(values) > 1e-12 * np.abs(values).max()]
    level_of_value = np.cumsum(starts_level) - 1
    return values[starts_level], level_of_value[codes]


def _pure_error(x: Floats, y: Floats) -> Variation:
    """The variation among runs with the same settings."""
    if not len(y):
        return Variation(sum_of_squares=0.0, degrees_of_freedom=0)
    codes = np.column_stack([_levels(column)[1] for column in x.T])
    _, first, group = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    offsets = y - y[first][group]  # so that equal readings give exactly 0
    means = np.bincount(group, offsets) / np.bincount(group)
    return Variation(
        sum_of_squares=float(np.sum((offsets - means[group]) ** 2)), degrees_of_freedom=len(y) - len(first)
    )


def _error_term(
    fit: _MainEffectsFit, tested: list[str], repeats: Variation, reference: Variation
) -> ErrorTerm:
    unexplained = fit.residual(list(fit.levels))
    empty_columns = fit.difference(unexplained, repeats)
    all_repeats = Variation(
        sum_of_squares=repeats.sum_of_squares + reference.sum_of_squares,
        degrees_of_freedom=repeats.degrees_of_freedom + reference.degrees_of_freedom,
    )
    pooled = fit.difference(fit.residual(tested), unexplained)
    parts = (empty_columns, all_repeats, pooled)
    freedom = sum(part.degrees_of_freedom for part in parts)
    if freedom == 0:
        raise InputError(
            f"the factors use up all {len(fit.y)} runs, which leaves no degrees of freedom for error",
            remedy="repeat some runs, use a larger array, or declare negligible factors in pool",
        )
    return ErrorTerm(
        sum_of_squares=sum(part.sum_of_squares for part in parts),
        degrees_of_freedom=freedom,
        empty_columns=empty_columns,
        repeats=all_repeats,
        pooled=pooled,
    )


def _effect(
    fit: _MainEffectsFit, channel: Channel, name: str, tested: list[str], error: ErrorTerm, orthogonal: bool
) -> Effect:
    from scipy.special import fdtrc, stdtrit

    others = [other for other in tested if other != name]
    variation = fit.difference(fit.residual(others), fit.residual([name, *others]))
    f_value = None
    p_value = None
    if name in tested:
        f_value = _f_ratio(variation, error)
        p_value = float(fdtrc(variation.degrees_of_freedom, error.degrees_of_freedom, f_value))

    # A level's least-squares mean is the constant plus its effect, which is `weights @ y`.
    at_levels = np.column_stack([np.ones(len(fit.levels[name])), fit.contrasts(name)])
    weights = at_levels @ np.linalg.pinv(fit.matrix([name, *others]))[: at_levels.shape[1]]
    standard_errors = np.linalg.norm(weights, axis=1) * math.sqrt(error.mean_square)
    sums = np.bincount(fit.codes[name], fit.y).astype(float)
    return Effect(
        sum_of_squares=variation.sum_of_squares,
        degrees_of_freedom=variation.degrees_of_freedom,
        factor=channel,
        levels=fit.levels[name],
        counts=np.bincount(fit.codes[name]),
        sums=sums,
        sum_range=float(np.ptp(sums)) if orthogonal else None,
        means=weights @ fit.y,
        margins=standard_errors * stdtrit(error.degrees_of_freedom, 0.975),
        f_value=f_value,
        p_value=p_value,
    )


def _f_ratio(effect: Variation, error: Variation) -> float:
    if error.mean_square:
        return effect.mean_square / error.mean_square
    return math.inf if effect.sum_of_squares else 0.0
