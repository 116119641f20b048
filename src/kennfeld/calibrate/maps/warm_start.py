"""Starting the solver from the maps of an earlier run, after a limit's bound or a pinned cell was changed.

A local solver stays in the valley where it starts. A run from the beginning takes its valley from the
search of `start`, and a warm start takes it from the earlier maps. So the warm start is given up, and the
maps are solved from the beginning, wherever the two might differ:

- The earlier run had more than one valley to choose from, or its maps did not pass.
- The search now prefers another valley in more than a few cells.
- The maps move far, other cells count as extrapolated, the solver does not converge, or the audit fails.

The floor of one valley may still have several shallow minima, as a rough model or a region that is not
convex gives it. The two may then end in different ones: their objectives agree far within the model's
uncertainty, but some cells lie many steps apart. So a calibration says whether it was warm-started.
The audit is the same for both.
"""

from dataclasses import dataclass

from kennfeld.calibrate.maps.nlp import BoundaryCuts
from kennfeld.calibrate.maps.start import Start
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.stored import stored

DISTINCT_VALLEYS = 0.35  # of a control's range
_MAX_SHARE_IN_NEW_VALLEYS = 0.02  # of the values: so few cannot leave their neighbours in a smooth map


@stored("calibration.warm_start")
@dataclass(frozen=True, eq=False)
class WarmStart:
    """What a run leaves to the next one with the same model, maps and formulas.

    Attributes:
        searched: The best values of the search in the last run from the beginning. Warm runs pass them on
            unchanged, so that many small changes cannot add up to a large one unseen.
        smooth: The unrounded maps.
        pointwise: Each cell's own optimum.
        cuts: The faces of the measured region that lie near either.
        supported: The cells that were not extrapolated.
    """

    searched: Floats
    smooth: Floats
    pointwise: Floats
    cuts: BoundaryCuts
    supported: Flags

    def suits(self, grid: Grid, start: Start) -> bool:
        """Does the new search keep to the valleys of the earlier search, or of the earlier solutions?"""
        is_new = are_distinct(grid, start.best, self.searched)
        is_new &= are_distinct(grid, start.best, self.smooth)
        is_new &= are_distinct(grid, start.best, self.pointwise)
        return bool(is_new.mean() <= _MAX_SHARE_IN_NEW_VALLEYS)


def are_distinct(grid: Grid, values: Floats, others: Floats) -> Flags:
    """For each map value, do the two lie so far apart that they may be in different valleys?"""
    return abs(values - others) > DISTINCT_VALLEYS * grid.value_span
