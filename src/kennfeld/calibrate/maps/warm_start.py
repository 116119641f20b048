"""Starting the solver from the maps of an earlier run, after a limit's bound or a pinned cell was changed.

A local solver stays in the valley where it starts. A run from the beginning takes its valley from the
search of `start`, and a warm start takes it from the earlier maps. So the warm start is given up, and the
maps are solved from the beginning, wherever the two might differ:

- The earlier run had more than one valley to choose from, or its maps did not pass.
- The search now finds better settings than the warm start reaches.
- The maps move far, other cells count as extrapolated, the solver does not converge, or the audit fails.

The floor of one valley may still have several shallow minima, as a rough model or a region that is not
convex gives it. The two may then end in different ones: their objectives nearly agree, but some cells lie
many steps apart. So a calibration says whether it was warm-started. The audit is the same for both.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.maps.nlp import BoundaryCuts
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.stored import stored

_MAX_NEW_GAIN = 0.005  # of the objective's scale, in the mean over the searched cells
# A few cells cannot leave their neighbours' valley in a smooth map, however much they would gain.
_SHARE_OF_LONE_CELLS = 0.02


@stored("calibration.warm_start")
@dataclass(frozen=True, eq=False)
class WarmStart:
    """What a run leaves to the next one with the same model, maps and formulas.

    Attributes:
        smooth: The unrounded maps.
        pointwise: Each cell's own optimum.
        cuts: The faces of the measured region that lie near either.
        supported: The cells that were not extrapolated.
        search_gains: The search's `gains_over` the cells' own optima, in the last run from the beginning.
            They need not be zero: a cell's best setting may lie too far from its neighbours', or be one
            that no function can give. Warm runs pass them on, so that small changes cannot add up unseen.
    """

    smooth: Floats
    pointwise: Floats
    cuts: BoundaryCuts
    supported: Flags
    search_gains: Floats

    def misses_a_valley(self, search_gains: Floats, *, is_smooth: bool) -> bool:
        """Does the search gain more over the warm start's optima than it did over those of the first run?"""
        if len(search_gains) != len(self.search_gains):  # a pin has moved a cell out of the region
            return True
        new_gains = np.maximum(search_gains - self.search_gains, 0)
        if is_smooth:
            lone_count = int(_SHARE_OF_LONE_CELLS * len(new_gains))
            new_gains = np.sort(new_gains)[: len(new_gains) - lone_count]
        return not new_gains.mean() <= _MAX_NEW_GAIN  # or is not a number
