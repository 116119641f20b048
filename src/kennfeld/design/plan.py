"""A finished test plan."""

from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Flags
from kennfeld.core.dataset import Dataset

RUN, ROLE = "run", "role"
DESIGN, REFERENCE, VALIDATION = "design", "reference", "validation"


@dataclass(frozen=True)
class Quality:
    """Figures of the design runs together with any existing ones. Distances take each range as 1.

    Attributes:
        min_distance: Between the closest two different runs; larger is better. None for a single point.
        largest_gap: The farthest that a point of the region's sample lies from a run; smaller is better.
        max_correlation: The largest absolute correlation between two factors.
        allowed_share: An estimate of how much of the factors' box the constraints leave.
        d_efficiency: Of a D-optimal design, det(X'X / runs) ** (1 / terms) with each range as -1 to 1.
        alias_resolution: Of a fractional factorial. At 3, main effects mix with interactions of two
            factors; at 4, only those interactions mix with each other; from 5, neither do.
    """

    min_distance: float | None
    largest_gap: float
    max_correlation: float
    allowed_share: float
    d_efficiency: float | None
    alias_resolution: int | None


@dataclass(frozen=True, eq=False)
class Plan:
    """A run sheet, and what is needed to judge it.

    Attributes:
        runs: In run order: `run`, the factors, and `role`, which is design, reference or validation.
        factors: The factors' names.
        existing: The factor values of the runs that were augmented, in the factors' units. May be empty.
        region: A uniform sample of the allowed points, as a backdrop for coverage plots.
        travel: For each factor, the sum of its moves from run to run, in its unit.
        notes: What the user should know, such as rows that could not be used.
    """

    kind: str
    runs: Dataset
    factors: tuple[str, ...]
    existing: Dataset
    region: Dataset
    quality: Quality
    travel: dict[str, float]
    notes: tuple[str, ...]


def has_role(data: Dataset, role: str) -> Flags:
    """Which rows have this role? None do if the data has no such column."""
    if ROLE not in data:
        return np.zeros(len(data), dtype=bool)
    return np.array([str(cell).strip().casefold() == role for cell in data[ROLE]], dtype=bool)
