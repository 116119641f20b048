"""The errors of fitted tables, and of their predictions, from the formula linearised at the solution.

With the weighted Jacobian J and the penalty P, let N = J'J + P. If the rows' errors are independent, the
values have the covariance variance N^-1. The samples of a log, or the rows of a sweep, share part of their
error, which the "sandwich" N^-1 (sum of s s') N^-1 allows for; s is J' r over one group of rows. As in Newey
and West's estimator, the products of successive groups are added with half the weight. The sandwich is too
small for a cell that only one group visits, so each standard error is the larger of the two.
"""

from dataclasses import dataclass, replace

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.models.base.least_squares import linearised_fit
from kennfeld.models.base.regressor import Fit
from kennfeld.models.tables.fitting import Fitting, flat
from kennfeld.models.tables.lookups import Lookups


@dataclass(frozen=True, eq=False)
class Solution:
    """A problem, the tables that solve it with their hits, and the smoothness that they were given."""

    fitting: Fitting
    lookups: Lookups
    smoothness: float

    @property
    def penalty(self) -> Floats:
        """Over the free values, with the anchor."""
        return (
            self.fitting.free_part(self.fitting.penalty(self.lookups, self.smoothness))
            + self.fitting.anchor()
        )


def standard_errors(solution: Solution, groups: Integers) -> list[Floats]:
    """For each table, those of its values; NaN where given. Rows with one code in `groups` are related."""
    from scipy import sparse

    fitting = solution.fitting
    jacobian = fitting.jacobian(solution.lookups)
    residuals = fitting.residuals(solution.lookups)
    from_rows = (jacobian.T @ jacobian).toarray()
    normal = from_rows + solution.penalty
    if fitting.peaks:
        normal += fitting.level_peaks(normal)
    lengths = np.outer(np.sqrt(normal.diagonal()), np.sqrt(normal.diagonal()))
    inverse = np.linalg.inv(normal / lengths) / lengths
    freedom = max(len(residuals) - np.sum(inverse * from_rows), 1)
    independent = inverse.diagonal() * (residuals @ residuals) / freedom

    _, codes = np.unique(groups, return_inverse=True)
    by_group = sparse.csr_array((residuals, (codes, np.arange(len(codes))))) @ jacobian
    with_next = by_group[:-1].T @ by_group[1:]
    score_products = (by_group.T @ by_group + (with_next + with_next.T) / 2).toarray()
    sandwich = np.sum((inverse @ score_products) * inverse, axis=1)
    errors = np.full(len(fitting.free), np.nan)
    errors[fitting.free] = np.sqrt(np.maximum(np.maximum(independent, sandwich), 0))
    return [table.values for table in solution.lookups.with_values(errors).tables]


def fit_with_errors(
    solution: Solution, written: Lookups, x: Floats, target: Floats, *, used: Flags, spikes: Flags
) -> Fit:
    """The `written` tables as a regressor, with the held-out error of each row.

    Args:
        used: The rows that were fitted.
        spikes: Rows that count in no estimate of the noise.
    """
    fitting = solution.fitting
    lookups = solution.lookups
    # With the penalty whitened, the fit is a ridge regression. A parameter's size is arbitrary, so that is
    # divided out first.
    penalty = solution.penalty
    sizes = np.ones(len(penalty))
    if any(table.is_parameter for table in lookups.tables):
        sizes = np.sqrt(fitting.anchor().diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(penalty / np.outer(sizes, sizes))
    whitening = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-12 * eigenvalues.max())) / sizes[:, None]

    def build(root: Floats, lack_of_fit: float) -> Lookups:
        whole = np.zeros((len(fitting.free), root.shape[1]))
        whole[fitting.free] = whitening @ root
        # An empty cell is uncertain by as much as it was moved from the continued surface, too.
        whole = np.column_stack([whole, flat(written) - flat(lookups)])
        return replace(written, covariance_root=whole, lack_of_fit=lack_of_fit)

    weights = 1 / np.maximum(lookups.noise_factor(x), 1e-12)
    weights[used] = fitting.weights
    jacobian = np.zeros((len(target), len(whitening)))
    jacobian[used] = fitting.jacobian(lookups) @ whitening
    fitted = lookups.mean(x)
    sound = ~spikes
    fit = linearised_fit(
        x[sound],
        (weights * target)[sound],
        (weights * fitted)[sound],
        jacobian[sound],
        build,
        ridge=1,
        with_prior=True,
    )

    # Finishing the tables adds to each row's error, whether it is held out or not.
    added = fitted - written.mean(x)
    positions = np.cumsum(sound) - 1

    def in_all_rows(weighted: Floats, at_spikes: Floats | float) -> Floats:
        values = np.where(spikes, at_spikes, 0.0)
        values[sound] = weighted / weights[sound]
        return values

    def held_out(values: Floats, groups: list[Integers]) -> Floats:
        sound_groups = [positions[rows[sound[rows]]] for rows in groups]
        residuals = fit.held_out((weights * values)[sound], [rows for rows in sound_groups if len(rows) > 1])
        return np.asarray(in_all_rows(residuals, 0.0) + added)

    return replace(
        fit,
        loo_residual=in_all_rows(fit.loo_residual, target - fitted) + added,
        loo_variance=in_all_rows(fit.loo_variance / weights[sound], 0.0) + added**2,
        held_out=held_out,
    )
