"""Whether a model is good enough, and how many bench points that took."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Dataset, as_dataset
from kennfeld.core.errors import InputError, located
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored
from kennfeld.models.base.groups import share_of_groups
from kennfeld.models.base.training import Training
from kennfeld.models.recipe import Recipe
from kennfeld.models.validation.held_out import Validation, validate

_log = logging.getLogger(__name__)

FRACTIONS = (0.2, 0.4, 0.6, 0.8, 1.0)  # of a tolerance
_LEARNING_SHARES = (0.125, 0.25, 0.5, 0.75, 1.0)  # of the rows


@dataclass(frozen=True)
class Tolerance:
    """The largest error that is accepted: in the response's unit, or in per cent of the measured value."""

    size: float
    is_relative: bool

    @classmethod
    def parse(cls, given: float | str) -> "Tolerance":
        """From a number such as 1.25, or text such as "5%"."""
        match = re.fullmatch(r"\s*(\d*\.?\d+(?:e[-+]?\d+)?)\s*(%?)\s*", str(given))
        if not match or not float(match[1]):
            raise InputError(
                f"{given!r} is no tolerance", remedy='give a positive number, or a percentage such as "5%"'
            )
        return cls(size=float(match[1]), is_relative=bool(match[2]))

    def errors(self, measured: Floats, predicted: Floats) -> Floats:
        """Predicted less measured, in the tolerance's unit. Any miss of a measured zero is infinite."""
        error = predicted - measured
        if not self.is_relative:
            return error
        with np.errstate(all="ignore"):
            return np.where(error == 0, 0.0, 100 * error / abs(measured))


@dataclass(frozen=True)
class Acceptance:
    """How one response's held-out rows meet its tolerance.

    Attributes:
        shares: The share of those rows within each of five `thresholds`; the last is the tolerance.
    """

    tolerance: Tolerance
    thresholds: tuple[float, ...]
    shares: tuple[float, ...]

    @property
    def share(self) -> float:
        """Of the held-out rows within the tolerance."""
        return self.shares[-1]


def acceptance(validation: Validation, tolerances: Mapping[str, float | str]) -> dict[str, Acceptance]:
    """Score the held-out predictions against tolerances.

    Args:
        validation: The result of `validate`.
        tolerances: By response, the largest accepted error: a number in the response's unit, or a
            percentage of the measured value, as in `{"spark": 1.25, "fuel": "5%"}`.

    Returns:
        For each of those responses, the share of the held-out rows within its tolerance.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> x = np.linspace(0, 10, 40)
        >>> data = {"x": x, "y": 5 + 2 * x + np.random.default_rng(0).normal(0, 0.1, 40)}
        >>> validation = validate(Polynomial(), data, inputs=["x"], outputs=["y"])
        >>> acceptance(validation, {"y": "10%"})["y"].share
        1.0
    """
    found = {}
    for name, given in tolerances.items():
        with located(f"tolerances.{name}"):
            held_out = validation[name]
            tolerance = Tolerance.parse(given)
        sizes = abs(tolerance.errors(held_out.measured, held_out.predicted))
        thresholds = tuple(float(f"{fraction * tolerance.size:.12g}") for fraction in FRACTIONS)
        shares = tuple(float(np.mean(sizes <= threshold)) for threshold in thresholds)
        found[name] = Acceptance(tolerance=tolerance, thresholds=thresholds, shares=shares)
    return found


@stored("validation.learning_curve")
@dataclass(frozen=True, eq=False)
class LearningCurve:
    """The error on one set of unseen rows as the fit gets more of the others.

    Attributes:
        rows: How many each fit had.
        rmse: By response, for each fit.
        accepted: The same for the share of rows within the tolerance, where one was given.
    """

    rows: Integers
    unseen: int
    rmse: dict[str, Floats]
    accepted: dict[str, Floats]

    def needed(self, name: str, required_share: float = 0.95) -> int | None:
        """The fewest rows from which on the response is good enough; None if it never was.

        That is within its tolerance or, without one, within 10% of the RMSE that all rows give.
        """
        if name in self.accepted:
            is_good = self.accepted[name] >= required_share
        else:
            is_good = self.rmse[name] <= 1.1 * self.rmse[name][-1]
        stays_good = np.logical_and.accumulate(is_good[::-1])[::-1]
        if not stays_good.any():
            return None
        return int(self.rows[stays_good.argmax()])


def learning_curve(
    recipe: Recipe,
    data: Any,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    groups: str | None = None,
    test: Any = None,
    tolerances: Mapping[str, float | str] | None = None,
    progress: Progress = silent,
) -> LearningCurve:
    """Fit to an eighth, a quarter, half, three quarters and all of the rows, taking whole groups.

    Args:
        recipe: How to fit.
        data: A Dataset, a dict of arrays or a data frame.
        inputs: Names of the input channels.
        outputs: Names of the responses.
        groups: A column; rows with the same value in it are taken or left together.
        test: The rows to score on. Default: a fifth of `data`, which is held out first.
        tolerances: As for `acceptance`.
        progress: Called as the fits are finished.

    Returns:
        Each fit's RMSE in the responses' units, and its share of rows within each tolerance.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> x = np.linspace(0, 10, 40)
        >>> data = {"x": x, "y": 5 + 2 * x + np.random.default_rng(0).normal(0, 0.1, 40)}
        >>> curve = learning_curve(Polynomial(degree=1), data, inputs=["x"], outputs=["y"])
        >>> curve.rows.tolist(), curve.unseen
        ([4, 8, 16, 24, 32], 8)
    """
    data = as_dataset(data)
    if test is None:
        data, test = split(data, Training.collect(data, inputs, outputs, groups), 0.8, recipe.seed)
    rows = Training.collect(data, inputs, outputs, groups)
    fits = []
    for done, share in enumerate(_LEARNING_SHARES):
        progress("Learning curve", done, len(_LEARNING_SHARES))
        _log.info("Learning curve: fitting to %.0f%% of the rows", 100 * share)
        part = data if share == 1 else split(data, rows, share, recipe.seed)[0]
        try:
            fits.append(validate(recipe, part, inputs=inputs, outputs=outputs, groups=groups, test=test))
        except InputError:
            if share == 1:  # a smaller part may simply have too few rows
                raise
    progress("Learning curve", len(_LEARNING_SHARES), len(_LEARNING_SHARES))
    accepted = [acceptance(fit, tolerances or {}) for fit in fits]
    return LearningCurve(
        rows=np.array([len(fit.model.rows) for fit in fits]),
        unseen=len(fits[-1].rows),
        rmse={name: np.array([fit[name].scores.rmse for fit in fits]) for name in fits[-1].model.outputs},
        accepted={name: np.array([each[name].share for each in accepted]) for name in accepted[-1]},
    )


def split(data: Dataset, rows: Training, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """About this share of `data`, at random, and the rest. Groups and repeated set points stay whole.

    Args:
        rows: As collected from `data`.
    """
    chosen = share_of_groups(rows.group_codes(), share, seed)
    if not chosen.any():
        raise InputError(
            "all rows are in one group or at one set point, so none can be held out", remedy="add others"
        )
    taken = np.isin(data.rows, rows.rows[chosen])
    return data.select(taken), data.select(~taken)
