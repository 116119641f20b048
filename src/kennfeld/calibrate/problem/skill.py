"""Whether a model can tell where a limit is broken.

A confidence rests on the model's sigma. A model that takes a cliff for noise has a small sigma and a
safe mean, and would certify any setting. So its held-out predictions are set against the rows in which
the bench measured the limit as broken.
"""

from dataclasses import dataclass

import numpy as np

from kennfeld.calibrate.problem.quantities import Quantity
from kennfeld.core.arrays import Floats
from kennfeld.core.errors import listing
from kennfeld.core.stored import stored
from kennfeld.models.model import Model
from kennfeld.models.region.measured import MeasuredRegion

_MIN_BROKEN_ROWS = 3
_MAX_FORESEEN = 1 / 3  # of the broken rows: a model that foresees more has some skill
_NEAREST_ROWS = 3
_MAX_ROWS = 5000
_SIGNIFICANCE = 0.1


@stored("calibration.no_skill")
@dataclass(frozen=True)
class NoSkill:
    """A limit that the bench broke in `broken` rows, of which the model calls those in `rows` safe."""

    limit: str
    broken: int
    rows: tuple[int, ...]

    def __str__(self) -> str:
        return (
            f'"{self.limit}" cannot be assured: it is broken in {self.broken} measured rows, and the model '
            f"takes {len(self.rows)} of them for safe (row {listing(self.rows)}). Check those rows, add the "
            "input that explains them, or measure more around them."
        )


def lack_of_skill(
    model: Model, limit: Quantity, text: str, region: MeasuredRegion, x: Floats
) -> NoSkill | None:
    """Is the model blind to a limit, at the settings `x` that an optimiser chose or in the whole region?

    It is if it foresees few of the rows that break the limit, and more of the rows that it calls safe
    are broken than the limit's confidence allows.
    """
    from scipy.spatial import KDTree
    from scipy.special import bdtrc, ndtr

    if not limit.responses or not len(x):
        return None
    rows = np.flatnonzero(np.all([~np.isnan(r.measured) for r in limit.responses], axis=0))
    rows = rows[:: 1 + len(rows) // _MAX_ROWS]
    runs = model.boundary.points[rows]
    inputs = dict(zip(model.inputs, runs.T, strict=True))
    broken = limit.expression(inputs | {r.channel.name: r.measured[rows] for r in limit.responses}) > 0
    if broken.sum() < _MIN_BROKEN_ROWS:
        return None

    held_out = limit.expression(inputs | {r.channel.name: r.leave_one_out[rows] for r in limit.responses})
    allowance = limit.evaluate(runs) - limit.evaluate(runs, 0.0)
    called_safe = (held_out + allowance <= 0) & region.contains(runs)
    missed = broken & called_safe
    if missed.sum() < max(_MIN_BROKEN_ROWS, (1 - _MAX_FORESEEN) * broken.sum()):
        return None

    nearest = KDTree(limit.coded(runs)).query(limit.coded(x), k=min(_NEAREST_ROWS, len(rows)))[1]
    allowed_share = float(ndtr(-(limit.z or 0.0)))
    for judged in (called_safe, called_safe & np.isin(np.arange(len(rows)), nearest)):
        failures = int(np.sum(broken & judged))
        if failures and bdtrc(failures - 1, int(judged.sum()), allowed_share) < _SIGNIFICANCE:
            return NoSkill(
                limit=text, broken=int(broken.sum()), rows=tuple(model.rows[rows[missed]].tolist())
            )
    return None
