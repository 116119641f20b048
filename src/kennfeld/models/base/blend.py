"""A weighted mean of fits, with the weights that give the least held-out error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Array, Floats, Integers
from kennfeld.core.stored import stored
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.regressor import Fit, Regressor

_MAX_MEMBERS = 3
_MIN_WEIGHT = 0.1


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
        members = tuple(member.smooth() for member in self.members)
        if all(smooth is own for smooth, own in zip(members, self.members, strict=True)):
            return self
        return replace(self, members=members)

    def mean_only(self) -> "Blend":
        return replace(self, members=tuple(member.mean_only() for member in self.members))

    def describe(self) -> str:
        pairs = zip(self.weights, self.members, strict=True)
        return "Mean of " + "; ".join(f"{weight:.0%} {member.describe()}" for weight, member in pairs)


def blend(candidates: Sequence[Candidate]) -> Candidate:
    """Blend fits to one target. The member with the best sigma comes first."""
    chosen, weights = _stacking_weights(candidates)
    members = [candidates[int(at)] for at in chosen]
    if len(members) == 1:
        return members[0]
    order = np.argsort([member.loo_log_loss for member in members])
    weights = weights[order]
    fits = [members[at].fit for at in order]
    lead, *others = fits

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        return np.asarray(weights @ [fit.held_out(values, groups) for fit in fits])

    regressors = (lead.regressor, *(fit.regressor.mean_only() for fit in others))
    blended = Fit(
        regressor=Blend(members=regressors, weights=weights),
        noise=lead.noise,
        loo_residual=weights @ [fit.loo_residual for fit in fits],
        loo_variance=lead.loo_variance,
        held_out=held_out,
        choices=round(weights @ [fit.choices for fit in fits]) + len(others),
    )
    return Candidate(candidates[0].sample, candidates[0].transform, blended)


def _stacking_weights(candidates: Sequence[Candidate]) -> tuple[Integers, Floats]:
    """The positions of the members, and their weights.

    With the held-out errors as the columns of E, the weights w >= 0 minimise |E w| and sum to 1.
    Non-negative least squares of |E w|^2 + (sum(w) - 1)^2 gives a multiple of them. The lightest member
    is dropped until all that remain matter.
    """
    from scipy.optimize import nnls

    errors = np.column_stack([each.residuals(each.transform) * each.optimism for each in candidates])
    errors = errors / (np.linalg.norm(errors, axis=0).min() + 1e-30)
    matrix = np.vstack([errors, np.ones(len(candidates))])
    wanted = np.r_[np.zeros(len(errors)), 1]
    chosen = np.arange(len(candidates))
    while True:
        weights = nnls(matrix[:, chosen], wanted, maxiter=1000)[0]
        weights /= weights.sum()
        if len(chosen) <= _MAX_MEMBERS and weights.min() >= _MIN_WEIGHT:
            return chosen, weights
        chosen = np.delete(chosen, weights.argmin())
