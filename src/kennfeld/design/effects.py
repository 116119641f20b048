"""The results of screening."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel


@dataclass(frozen=True, eq=False)
class Variation:
    """One line of an analysis of variance."""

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
    """

    empty_columns: Variation
    repeats: Variation
    pooled: Variation


@dataclass(frozen=True, eq=False)
class Effect(Variation):
    """The main effect of one factor. The arrays have one entry for each level.

    Attributes:
        sums: Of the measured response.
        sum_range: The greatest sum less the least. None for unbalanced runs, where it would mislead.
        means: Of the response, with the levels of each other factor weighted equally.
        margins: Half the width of each mean's 95% confidence interval.
        f_value: None for a pooled factor, as is `p_value`. Infinite for an effect with zero error.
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
        """The greatest mean less the least, in the unit of the response."""
        return float(np.ptp(self.means))


@dataclass(frozen=True, eq=False)
class Screening:
    """The main effects on one response.

    Attributes:
        effects: By factor, in the order given.
        total: The variation of `rows` about their mean.
        orthogonal: Do all levels and all pairs of levels occur equally often?
        rows: The numbers of the rows that the effects come from.
        notes: Rows that were left out, and warnings.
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
