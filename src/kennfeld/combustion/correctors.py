"""Networks that learn a model's error, from predictions for rows that the model has not seen."""

from dataclasses import replace

import numpy as np

from kennfeld.combustion.chain import Chain
from kennfeld.combustion.regressors import Corrected, corrector_inputs
from kennfeld.combustion.settings import CombustionSettings
from kennfeld.combustion.swarm_training import fit_by_swarm
from kennfeld.core.arrays import Floats
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.base.regressor import Fit, Regressor
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.networks.network import Network

CORRECTED = ("ca50", "imep")
FOLDS = 4
_MAX_ERROR_RATIO = 1.05  # on the fitted rows, with the corrector over without it


def fold_of_rows(training: Training, folds: int, seed: int) -> Floats:
    """Each row's fold. Groups, or else repeats of a set point, stay together."""
    codes = np.unique(training.group_codes(), return_inverse=True)[1]
    shuffled = np.random.default_rng(seed).permutation(codes.max() + 1)
    return np.asarray(shuffled[codes] % folds)


def out_of_fold(chain: Chain, outputs: list[int]) -> Floats:
    """Predictions of these outputs in their units, each from a chain fitted without the row's fold."""
    fold = fold_of_rows(chain.training, FOLDS, chain.settings.seed)
    predicted = np.empty((len(fold), len(outputs)))
    for number in np.unique(fold):
        held = fold == number
        part = chain.part(~held)
        part.training.require_rows(" once a fold is held out for the corrector")
        for column, output in enumerate(outputs):
            candidate = part.candidate(output)
            predicted[held, column] = candidate.transform.inverse(candidate.fit.regressor.mean(chain.x[held]))
    return predicted


def fit_corrector(
    settings: CombustionSettings, inputs: int, base: Regressor, sample: Sample, plain: Floats
) -> Fit:
    """Fit to the errors of the `plain` predictions. They and `sample.y` are standardised."""
    errors = sample.y - plain
    gain = float(np.sqrt(np.mean(errors**2))) + 1e-12
    widened = replace(sample, x=corrector_inputs(sample.x, inputs, plain))
    network = settings.network("corrector", widened.x)
    if settings.corrector_trainer == "swarm":
        fit = fit_by_swarm(widened.x, errors / gain, units=network.hidden[0], seed=settings.seed)
    else:
        fit = network.fit_target(widened, errors / gain)
    assert isinstance(fit.regressor, Network)
    regressor = Corrected(
        base=base,
        corrector=fit.regressor,
        inputs=inputs,
        gain=gain,
        base_lack_of_fit=float(getattr(base, "lack_of_fit", 0.0)),
    )
    own = gain**2 * in_chunks(fit.regressor.variance, widened.x)
    inherited = np.maximum(in_chunks(regressor.variance, sample.x) - own, 0)
    # The corrector takes the model's own uncertainty for noise, and it must not count twice.
    apparent_variance = (gain * fit.noise) ** 2
    noise_variance = max(apparent_variance - float(inherited.mean()), apparent_variance / 4)
    return Fit(
        regressor=regressor,
        noise=noise_variance**0.5,
        loo_residual=gain * fit.loo_residual,
        loo_variance=gain**2 * fit.loo_variance + inherited,
        held_out=lambda _, groups: gain * fit.held_out(errors / gain, groups),
        choices=fit.choices,
    )


def corrected(
    settings: CombustionSettings, inputs: int, candidate: Candidate, predicted: Floats
) -> Candidate:
    """The candidate with a corrector, given its out-of-fold predictions. One that does harm is switched off.

    A fold's chain may have errors of its own, as when its training ends in a poor minimum. A corrector that
    has learnt those adds them to the final chain, which shows as a larger error on the fitted rows.
    """
    base = candidate.fit.regressor
    sample = replace(candidate.sample, y=candidate.target)
    fit = fit_corrector(settings, inputs, base, sample, candidate.transform.forward(predicted))
    error_without = np.linalg.norm(in_chunks(base.mean, sample.x) - sample.y)
    error_with = np.linalg.norm(in_chunks(fit.regressor.mean, sample.x) - sample.y)
    if error_with > _MAX_ERROR_RATIO * error_without:
        assert isinstance(fit.regressor, Corrected)
        switched_off = replace(fit.regressor, gain=0.0, base_lack_of_fit=0.0)
        fit = replace(candidate.fit, regressor=switched_off)
    return replace(candidate, fit=fit)
