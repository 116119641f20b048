"""Where runs abort, learnt by a Gaussian process classifier from those that did."""

from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.base.latent import LatentProcess, Prior, fit_latent

_MAX_ROWS_OF_A_KIND = 150


def fit_aborts(coded: Floats, aborted: Flags) -> LatentProcess | None:
    """A process that is positive where a run aborts because of its settings.

    The chance of that is Phi(mean / sigma). Runs that were lost at random, whatever their settings,
    forbid no region; if all were, the result is None.
    """
    if not aborted.any() or aborted.all():
        return None
    rows = _informative_rows(coded, aborted)
    fit = fit_latent(coded[rows], _Aborts(aborted[rows]))
    rate = aborted[rows].mean()
    log_likelihood_of_chance = len(rows) * (rate * np.log(rate) + (1 - rate) * np.log1p(-rate))
    if fit.log_evidence < log_likelihood_of_chance:
        return None
    return replace(fit.process, scatter=1.0)


def chance_of_completing(aborts: LatentProcess | None, coded: Floats) -> Floats:
    """That a run at each row is not aborted because of its settings."""
    from scipy.special import ndtr

    if aborts is None:
        return np.ones(len(coded))
    return in_chunks(lambda x: ndtr(-aborts.mean(x) / np.sqrt(aborts.variance(x))), coded)


@dataclass(frozen=True, eq=False)
class _Aborts:
    """A run aborts with the chance e + (1 - e) Phi(f). The one parameter is the logarithm of e."""

    aborted: Flags
    priors: tuple[Prior, ...] = ((np.log(1e-5), np.log(0.3), np.log(1e-3), 3.0),)

    def moments(self, mean: Floats, variance: Floats, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        from scipy.special import log_ndtr

        sign = np.where(self.aborted, 1.0, -1.0)
        width = np.sqrt(1 + variance)
        z = sign * mean / width
        log_not_lost = np.log1p(-np.exp(parameters[0]))
        log_lost = np.where(self.aborted, parameters[0], -np.inf)
        log_integral = np.logaddexp(log_not_lost + log_ndtr(z), log_lost)
        # The moments follow from the derivatives of the log integral by the mean.
        ratio = np.exp(log_not_lost - z**2 / 2 - log_integral) / np.sqrt(2 * np.pi)
        shifted_mean = mean + sign * variance * ratio / width
        narrowed = variance - variance**2 * ratio * (z + ratio) / width**2
        return log_integral, shifted_mean, narrowed


def _informative_rows(coded: Floats, aborted: Flags) -> Integers:
    """All rows or, of many, some of each kind and the nearest row of the other kind to each of them."""
    from scipy.spatial import KDTree

    if len(coded) <= 4 * _MAX_ROWS_OF_A_KIND:
        return np.arange(len(coded))
    random = np.random.default_rng(0)
    chosen = []
    for kind in (aborted, ~aborted):
        own = random.permutation(np.flatnonzero(kind))[:_MAX_ROWS_OF_A_KIND]
        others = np.flatnonzero(~kind)
        chosen += [own, others[KDTree(coded[others]).query(coded[own])[1]]]
    return np.unique(np.concatenate(chosen))
