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
from kennfeld.design.effects import Effect, ErrorTerm, Screening, Variation
from kennfeld.design.plan import REFERENCE, VALIDATION, has_role

_MANY_LEVELS = 10


def screen(data: Any, factors: Sequence[str], response: str, *, pool: Sequence[str] = ()) -> Screening:
    """Test the main effect of each factor, taking each of its distinct values as a level.

    A factor's sum of squares is what the fit loses without it, with all other factors kept. For a
    complete orthogonal array that is the textbook sum, and it stays right when runs are missing.
    Where the data has a `role` column, reference runs add only their scatter to the error, and
    validation runs are set aside.

    Args:
        data: A Dataset, dict or data frame.
        pool: Factors declared negligible. They are not tested, and their variation counts as error.
    """
    data = as_dataset(data)
    names = _checked_names(data, factors, response, pool)
    used, reference, notes = _rows(data, names, response)
    x, y = data.matrix(names), data.numbers(response)
    with located(f'{data.source}, "{response}"'):
        fit = _Fit.of(dict(zip(names, x[used].T, strict=True)), y[used])
        kept = [name for name in names if name not in pool]
        error = _error_term(fit, kept, _scatter(x[used], y[used]), _scatter(x[reference], y[reference]))
        fit.require_separable()
    orthogonal = fit.is_orthogonal()
    if not orthogonal:
        notes.append(
            "the runs are not balanced, so level sums cannot be compared; "
            "means and tests are adjusted for the other factors"
        )
    if not error.sum_of_squares:
        notes.append("the error is zero, so any effect at all is significant; compare the ranges instead")
    effects = {name: _effect(fit, data.channel(name), name, kept, error, orthogonal) for name in names}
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
            raise InputError(f'"{name}" is named twice among the factors and the response; remove one')
    for name in pool:
        if name not in factors:
            raise InputError(f'pool: "{name}" is not among the factors; {suggestion(name, factors)}')
    if set(pool) == set(factors):
        raise InputError("pool holds every factor, which leaves none to test; pool fewer")
    return list(factors)


def _rows(data: Dataset, names: list[str], response: str) -> tuple[Flags, Flags, list[str]]:
    """The rows for the effects, the reference rows, and a note on each kind of row that is left out."""
    complete = np.isfinite(data.matrix([*names, response])).all(axis=1)
    reference, validation = complete & has_role(data, REFERENCE), complete & has_role(data, VALIDATION)
    reasons = {
        "left out for a missing value": ~complete,
        "reference runs, used for the error only": reference,
        "validation runs, set aside": validation,
    }
    notes = [f"{reason}: row {listing(data.rows[rows])}" for reason, rows in reasons.items() if rows.any()]
    return complete & ~reference & ~validation, reference, notes


@dataclass(frozen=True, eq=False)
class _Fit:
    """Least squares on any subset of the factors, with level effects that sum to zero."""

    levels: dict[str, Floats]
    codes: dict[str, Integers]
    y: Floats

    @classmethod
    def of(cls, columns: Mapping[str, Floats], y: Floats) -> "_Fit":
        if not len(y) or np.ptp(y) == 0:
            raise InputError(f"it does not vary in the {len(y)} usable rows; choose another response")
        levels, codes = {}, {}
        for name, column in columns.items():
            levels[name], codes[name] = _levels(column)
            if len(levels[name]) < 2:
                raise InputError(f'"{name}" is {column[0]:g} in every usable row; remove it from the factors')
            if len(levels[name]) > max(len(y) / 2, _MANY_LEVELS):
                raise InputError(
                    f'"{name}" has {len(levels[name])} different values in {len(y)} runs, which leaves no '
                    "degrees of freedom for error; use its set points, or fit a model and use Sobol indices"
                )
        return cls(levels, codes, y)

    def contrasts(self, name: str) -> Floats:
        """Each level's row in the factor's columns of the model matrix."""
        free = len(self.levels[name]) - 1
        return np.vstack([np.eye(free), -np.ones(free)])

    def matrix(self, names: Sequence[str]) -> Floats:
        return np.column_stack([np.ones(len(self.y)), *(self.contrasts(n)[self.codes[n]] for n in names)])

    def residual(self, names: Sequence[str]) -> Variation:
        """What these factors leave unexplained."""
        matrix, centred = self.matrix(names), self.y - self.y.mean()
        coefficients, _, rank, _ = np.linalg.lstsq(matrix, centred, rcond=1e-10)
        return Variation(float(np.sum((centred - matrix @ coefficients) ** 2)), len(self.y) - int(rank))

    def between(self, larger: Variation, smaller: Variation) -> Variation:
        """The difference, with rounding error as zero: it must not pass for an effect or for noise."""
        squares = larger.sum_of_squares - smaller.sum_of_squares
        floor = 1e-13 * larger.sum_of_squares + 1e-28 * len(self.y) * float(self.y @ self.y)
        freedom = larger.degrees_of_freedom - smaller.degrees_of_freedom
        return Variation(squares if freedom and squares > floor else 0.0, freedom)

    def require_separable(self) -> None:
        names = list(self.levels)
        full = self.residual(names).degrees_of_freedom
        confounded = [
            f'"{name}"'
            for name in names
            if self.residual([n for n in names if n != name]).degrees_of_freedom - full
            < len(self.levels[name]) - 1
        ]
        if confounded:
            raise InputError(
                f"the levels of {listing(confounded)} change together, so their effects cannot be told "
                f'apart; remove a factor, add runs, or give centre runs the role "{REFERENCE}"'
            )

    def is_orthogonal(self) -> bool:
        """Do all levels, and all pairs of levels, occur equally often?"""
        sizes = {name: len(levels) for name, levels in self.levels.items()}
        tallies = [np.bincount(codes) for codes in self.codes.values()] + [
            np.bincount(self.codes[a] * sizes[b] + self.codes[b], minlength=sizes[a] * sizes[b])
            for a, b in combinations(sizes, 2)
        ]
        return all(np.ptp(tally) == 0 for tally in tallies)


def _levels(column: Floats) -> tuple[Floats, Integers]:
    """The distinct values and each row's number among them. Rounding error makes no new level."""
    values, codes = np.unique(column, return_inverse=True)
    starts = np.r_[True, np.diff(values) > 1e-12 * np.abs(values).max()]
    return values[starts], (np.cumsum(starts) - 1)[codes]


def _scatter(x: Floats, y: Floats) -> Variation:
    """The variation among runs with the same settings."""
    if not len(y):
        return Variation(0.0, 0)
    codes = np.column_stack([_levels(column)[1] for column in x.T])
    _, first, group = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    offsets = y - y[first][group]
    means = np.bincount(group, offsets) / np.bincount(group)
    return Variation(float(np.sum((offsets - means[group]) ** 2)), len(y) - len(first))


def _error_term(fit: _Fit, kept: list[str], repeats: Variation, reference: Variation) -> ErrorTerm:
    unexplained = fit.residual(list(fit.levels))
    parts = {
        "empty_columns": fit.between(unexplained, repeats),
        "repeats": Variation(
            repeats.sum_of_squares + reference.sum_of_squares,
            repeats.degrees_of_freedom + reference.degrees_of_freedom,
        ),
        "pooled": fit.between(fit.residual(kept), unexplained),
    }
    if not (freedom := sum(part.degrees_of_freedom for part in parts.values())):
        raise InputError(
            f"the factors use up all {len(fit.y)} runs, which leaves no degrees of freedom for error; "
            "repeat some runs, use a larger array, or declare negligible factors in pool"
        )
    return ErrorTerm(sum(part.sum_of_squares for part in parts.values()), freedom, **parts)


def _effect(
    fit: _Fit, channel: Channel, name: str, kept: list[str], error: ErrorTerm, orthogonal: bool
) -> Effect:
    from scipy.special import fdtrc, stdtrit

    others = [other for other in kept if other != name]
    variation = fit.between(fit.residual(others), fit.residual([name, *others]))
    at_levels = np.column_stack([np.ones(len(fit.levels[name])), fit.contrasts(name)])
    weights = at_levels @ np.linalg.pinv(fit.matrix([name, *others]))[: at_levels.shape[1]]
    spread = np.linalg.norm(weights, axis=1) * math.sqrt(error.mean_square)
    sums = np.bincount(fit.codes[name], fit.y).astype(float)
    f_value = p_value = None
    if name in kept:
        without_error = math.inf if variation.sum_of_squares else 0.0
        f_value = variation.mean_square / error.mean_square if error.mean_square else without_error
        p_value = float(fdtrc(variation.degrees_of_freedom, error.degrees_of_freedom, f_value))
    return Effect(
        variation.sum_of_squares,
        variation.degrees_of_freedom,
        factor=channel,
        levels=fit.levels[name],
        counts=np.bincount(fit.codes[name]),
        sums=sums,
        sum_range=float(np.ptp(sums)) if orthogonal else None,
        means=weights @ fit.y,
        margins=spread * stdtrit(error.degrees_of_freedom, 0.975),
        f_value=f_value,
        p_value=p_value,
    )
