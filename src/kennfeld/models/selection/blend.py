"""A weighted mean of fits, with the weights that give the least held-out error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.regressor import Fit, Regressor

_MOST_MEMBERS, _LEAST_WEIGHT = 3, 0.1


@stored("blend")
@dataclass(frozen=True, eq=False)
class Blend(Regressor):
    """The first member alone gives the uncertainty."""

    members: tuple[Regressor, ...]
    weights: Floats

    def mean(self, x: Array) -> Array:
        return sum(self.weights[at] * member.mean(x) for at, member in enumerate(self.members))

    def variance(self, x: Array) -> Array:
        return self.members[0].variance(x)

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        return self.members[0].covariance_with(points)

    def with_capped_length_scales(self) -> Regressor:
        return self.members[0].with_capped_length_scales()

    def noise_factor(self, x: Floats) -> Floats:
        return self.members[0].noise_factor(x)

    def smooth(self) -> "Blend":
        return replace(self, members=tuple(member.smooth() for member in self.members))

    def mean_only(self) -> "Blend":
        return replace(self, members=tuple(member.mean_only() for member in self.members))

    def describe(self) -> str:
        pairs = zip(self.weights, self.members, strict=True)
        return "Mean of " + "; ".join(f"{weight:.0%} {member.describe()}" for weight, member in pairs)


def blend(candidates: Sequence[Candidate]) -> Candidate:
    """Blend fits to one target. Each one's errors are first raised for what it tuned."""
    from scipy.optimize import nnls

    sample, target = candidates[0].sample, candidates[0].target
    errors = np.column_stack([c.residuals(c.transform) * c.optimism for c in candidates])
    errors = np.vstack([errors / (np.linalg.norm(errors, axis=0).min() + 1e-30), np.ones(len(candidates))])
    chosen = np.arange(len(candidates))
    while True:
        weights = nnls(errors[:, chosen], np.r_[np.zeros(len(target)), 1], maxiter=1000)[0]
        weights /= weights.sum()
        if len(chosen) <= _MOST_MEMBERS and weights.min() >= _LEAST_WEIGHT:
            break
        chosen = np.delete(chosen, weights.argmin())
    if len(chosen) == 1:
        return candidates[int(chosen[0])]
    order = np.argsort([candidates[at].surprise for at in chosen.tolist()])
    (lead, *others), weights = [candidates[at].fit for at in chosen[order]], weights[order]
    fits = [lead, *others]

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        return np.asarray(weights @ [fit.held_out(values, groups) for fit in fits])

    regressor = Blend((lead.regressor, *(fit.regressor.mean_only() for fit in others)), weights)
    residual, choices = (
        weights @ [fit.loo_residual for fit in fits],
        round(weights @ [f.choices for f in fits]),
    )
    fit = Fit(regressor, lead.noise, residual, lead.loo_variance, held_out, choices + len(others))
    return Candidate(sample, candidates[0].transform, fit)
