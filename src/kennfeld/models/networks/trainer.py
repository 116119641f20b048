"""Training one network: Levenberg-Marquardt with early stopping, or with Bayesian regularisation.

The Bayesian trainer follows MacKay (Neural Computation 4, 1992). It minimises the errors, each output's
weighted by its precision beta, plus alpha times the squared weights, and re-estimates both as it goes.

MacKay's estimates take the network for a linear model with gamma effective weights. Its hidden units
also move towards the noise, which gamma does not count. On a small table the estimated noise then falls,
the weight decay alpha / beta falls with it, and the network ends up passing through every row. So the
decay is raised by two factors, which both tend to 1 as the number n of measured values grows:

    n / (n - gamma)                  makes the noise the error of generalised cross-validation,
                                     which does not vanish when the network interpolates;
    1 + 2 min(weights / n, 1)        allows for the moving units. The 2 is empirical.
"""

import math
import time
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.parallel import Spread
from kennfeld.core.progress import Progress, silent
from kennfeld.core.stored import stored
from kennfeld.models.networks.layers import Architecture
from kennfeld.models.networks.objective import Objective, Rows
from kennfeld.solvers.levenberg import descend
from kennfeld.solvers.normal_equations import Dual, Primal

Trainer: TypeAlias = Literal["lm", "bayes"]

MAX_WEIGHTS = 12_000
EPOCH_LIMIT = "epoch limit"

_FIRST_DECAY = 0.1  # high at first, since a network that has fitted the noise takes long to get smooth again
_SMALL_TABLE_DECAY = 2.0
_FIRST_DAMPING = 0.01  # for each row
_WARM_DAMPING = 1e-5  # the same, from weights that fit already
_EVIDENCE_EVERY = 5  # epochs; an update costs about as much as two of them
_MAX_PRECISION_RATIO = 1e3  # at most, between outputs: an exact one must not outweigh the others
_SETTLED_NATS = 0.02


@stored("network.training_state")
@dataclass(frozen=True, eq=False)
class Trained:
    """A network part-way through its training, or at the end of it. Errors are of standardised targets.

    Attributes:
        weights: Those to use: with early stopping, of the best epoch.
        latest: Those to go on from.
        training_error: The mean squared error after each epoch.
        validation_error: The same on the validation rows; empty without any.
        stop: Why the training ended.
        precisions: Each output's beta, over their geometric mean. `decay` is alpha in the same unit.
        effective_weights: How many of the weights the data determine. Bayesian only, as is `log_evidence`.
    """

    architecture: Architecture
    trainer: Trainer
    weights: Floats
    latest: Floats
    damping: float
    decay: float
    precisions: Floats
    training_error: Floats
    validation_error: Floats
    stop: str = EPOCH_LIMIT
    effective_weights: float | None = None
    log_evidence: float | None = None

    @classmethod
    def start(cls, architecture: Architecture, trainer: Trainer, seed: tuple[int, ...]) -> "Trained":
        """Before the first epoch."""
        weights = architecture.start(np.random.default_rng(seed))
        return cls(
            architecture=architecture,
            trainer=trainer,
            weights=weights,
            latest=weights,
            damping=_FIRST_DAMPING,
            decay=_FIRST_DECAY if trainer == "bayes" else 0.0,
            precisions=np.ones(architecture.outputs),
            training_error=np.zeros(0),
            validation_error=np.zeros(0),
        )

    def as_bayesian_start(self) -> "Trained":
        """These weights, before the first epoch of a Bayesian training.

        The first decay is MacKay's, with the validation error as the noise and half the weights as effective.
        """
        decay = self.cost * self.architecture.size / 2 / float(self.weights @ self.weights)
        start = Trained.start(self.architecture, "bayes", (0,))
        return replace(start, weights=self.weights, latest=self.weights, decay=decay, damping=_WARM_DAMPING)

    @property
    def epochs(self) -> int:
        """How many have been run."""
        return len(self.training_error)

    @property
    def cost(self) -> float:
        """For ranking: the validation error of `weights`, else minus the log evidence; inf if diverged."""
        if self.stop == "diverged" or not self.epochs:
            return math.inf
        if len(self.validation_error):
            errors = np.nan_to_num(self.validation_error, nan=np.inf)
            return float(errors.min() if self.trainer == "lm" else errors[-1])
        if self.log_evidence is not None:
            return -self.log_evidence
        return float(self.training_error[-1])


@dataclass(frozen=True, eq=False)
class TrainingProblem:
    """The rows that networks learn from, and those that validate them.

    Attributes:
        patience: Early stopping ends after so many epochs without a lower validation error.
        deadline: A time, as `time.time` gives it, after which no epoch begins but the first.
    """

    rows: Rows
    validation: Rows
    patience: int
    deadline: float = math.inf

    def train(
        self, state: Trained, epochs: int, spread: Spread = map, progress: Progress = silent
    ) -> Trained:
        """Go on until `state` has had this many epochs, or stops for another reason."""
        architecture = state.architecture
        objective = Objective(
            architecture, self.rows, emphasis=np.sqrt(state.precisions), decay=state.decay, spread=spread
        )
        validation = Objective(architecture, self.validation, objective.emphasis, spread=spread)
        while state.stop == EPOCH_LIMIT and state.epochs < epochs:
            if state.epochs and time.time() > self.deadline:
                return replace(state, stop="time limit")
            state = self._epoch(state, objective, validation, is_last=state.epochs + 1 == epochs)
            progress("Training", state.epochs if state.stop == EPOCH_LIMIT else epochs, epochs)
        return state

    def _epoch(
        self, state: Trained, objective: Objective, validation: Objective, *, is_last: bool
    ) -> Trained:
        is_bayes = state.trainer == "bayes"
        is_evidence_due = is_bayes and (is_last or (state.epochs + 1) % _EVIDENCE_EVERY == 0)
        objective.single = not is_evidence_due and objective.guard.allows(state.damping + state.decay)
        damping = state.damping
        if state.epochs == 0:
            damping *= len(self.rows)
        epoch = next(descend(objective, state.latest, damping))
        if epoch.stop == "diverged":
            return replace(state, stop=epoch.stop)

        counts = self.rows.counts()
        # Without a decay the loss is the sum of squares, and needs no further pass.
        squares = objective.squares(epoch.x) if is_bayes else np.array([epoch.loss])
        validation_error = state.validation_error
        is_best = True
        if len(self.validation):
            error = validation.squares(epoch.x).sum() / self.validation.counts().sum()
            is_best = is_bayes or error < validation_error.min(initial=np.inf)
            validation_error = np.append(validation_error, error)
        state = replace(
            state,
            weights=epoch.x if is_best else state.weights,
            latest=epoch.x,
            damping=epoch.damping,
            training_error=np.append(state.training_error, squares.sum() / counts.sum()),
            validation_error=validation_error,
            stop=epoch.stop or EPOCH_LIMIT,
        )

        if is_bayes and (is_evidence_due or epoch.stop):
            assert isinstance(epoch.system, Primal | Dual)
            state = _reestimated(state, epoch.system, squares, counts)
            objective.emphasis = np.sqrt(state.precisions)
            objective.decay = state.decay
        elif not is_best:
            epochs_since_best = state.epochs - 1 - np.argmin(validation_error)
            if epochs_since_best >= self.patience:
                state = replace(state, stop="validation error rising")
        return state


def _reestimated(state: Trained, system: Primal | Dual, squares: Floats, counts: Floats) -> Trained:
    """New alpha and beta. Training ends once they no longer change the evidence.

    With A = J'J + alpha I, and n_o values of the output o among n in all, MacKay's estimates are

        gamma = weights - alpha trace(inv(A))
        alpha = gamma / |w|^2
        beta_o = n_o (1 - gamma / n) / squares_o
    """
    root, decay = system.inverse_root(state.decay)
    values = counts.sum()
    squared_weights = float(state.latest @ state.latest) + 1e-12
    effective = float(np.clip(len(root) - decay * np.vdot(root, root), 1, values - 1))

    # The evidence, with the common factor of alpha and the betas at its best value.
    loss = float(squares @ state.precisions) + decay * squared_weights
    log_evidence = float(
        np.log(root.diagonal()).sum()
        + len(root) / 2 * np.log(decay)
        + counts @ np.log(state.precisions) / 2
        - values / 2 * (1 + np.log(2 * np.pi * loss / values))
    )

    betas = counts * (1 - effective / values) / (squares + 1e-14 * counts)
    betas = np.minimum(betas, _MAX_PRECISION_RATIO * betas.min())
    mean_beta = float(np.exp(np.log(betas).mean()))
    mackays_decay = effective / squared_weights / mean_beta
    weights_per_value = min(state.architecture.size / values, 1)
    new_decay = mackays_decay * values / (values - effective) * (1 + _SMALL_TABLE_DECAY * weights_per_value)
    is_settled = state.log_evidence is not None and abs(log_evidence - state.log_evidence) < _SETTLED_NATS
    return replace(
        state,
        # Early on the errors are not yet noise, and a sudden large decay would flatten the network for good.
        decay=min(float(new_decay), 10 * decay),
        precisions=betas / mean_beta,
        effective_weights=effective,
        log_evidence=log_evidence,
        stop="evidence converged" if is_settled else EPOCH_LIMIT,
    )


def require_size(architecture: Architecture) -> None:
    """Refuse a network whose J'J would be too large."""
    if architecture.size > MAX_WEIGHTS:
        raise InputError(
            f"the network {architecture} has {architecture.size:,} weights, for which Levenberg-Marquardt "
            f"would need {24 * architecture.size**2 / 1e9:,.1f} GB",
            remedy=f"the limit is {MAX_WEIGHTS:,}, so use fewer units",
        )
