"""The base of every kind of model: its settings, and the steps of a fit that all kinds share."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from pydantic import NonNegativeInt

from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import as_dataset
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress, silent
from kennfeld.core.settings import Settings
from kennfeld.design.design import Design
from kennfeld.models.base.candidate import Candidate, best
from kennfeld.models.base.censoring import fit_estimates
from kennfeld.models.base.cross_check import cross_checked
from kennfeld.models.base.monomials import Monomials
from kennfeld.models.base.outliers import robust_fit
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.response import Response
from kennfeld.models.base.sigma import fit_correction
from kennfeld.models.base.signs import cannot_be_negative
from kennfeld.models.base.training import DataWarning, Sample, Training
from kennfeld.models.base.transforms import Kind, Transform, suits
from kennfeld.models.model import Model, PendingResponses
from kennfeld.models.region.evidence import gather_evidence

_log = logging.getLogger(__name__)

# A transform is refitted if, with the plain fit's tuning, it is at most this much worse.
_MAX_REFIT_ERROR_RATIO = 1.05
_WIDE_RANGE = 30  # from the smallest value to the largest: the logarithm is then always tried


class Recipe(Settings):
    """How to fit a model. The same class is the argument list in Python and the `[model]` section.

    A kind of model is a subclass with a field `kind` and the method `fit_target`.

    Attributes:
        seed: Makes the fit reproducible.
        transform: The output transform, for all responses or by name. "auto" picks by held-out error.
        non_negative: Responses that are never predicted below zero. Default: those that their names or
            units show to be emissions, flows or consumptions, unless the measurements are negative.
        robust: Give no weight to rows that lie far from what all the others predict.
        region: What counts as measured: by the "evidence" of the runs, or their convex "hull".

    Example:
        >>> from kennfeld.models import Polynomial
        >>> isinstance(Polynomial(seed=1, transform="log"), Recipe)
        True
    """

    # Whether one fit keeps all workers busy, so that folds should take turns.
    spreads_itself: ClassVar[bool] = False
    # Whether its closed-form errors need `cross_checked`.
    picks_terms: ClassVar[bool] = False
    # Whether `fit_target` heeds the sample's `known_variances`.
    weighs_rows: ClassVar[bool] = False

    seed: NonNegativeInt = 0
    transform: Kind | Literal["auto"] | dict[str, Kind | Literal["auto"]] = "none"
    non_negative: tuple[str, ...] | None = None
    robust: bool = False
    region: Literal["evidence", "hull"] = "evidence"

    def fit(
        self,
        data: Any,
        *,
        inputs: Sequence[str],
        outputs: Sequence[str],
        groups: str | None = None,
        design: Design | None = None,
        progress: Progress = silent,
    ) -> Model:
        """Fit one model for each output. Rows that cannot be used are named in a `DataWarning`.

        Args:
            data: A Dataset, a dict of arrays or a data frame.
            inputs: Names of the input channels.
            outputs: Names of the responses.
            groups: A column whose equal values mark related rows. Choices are then judged on whole groups.
                Without it, sweeps are recognised from the inputs.
            design: The plan that the runs followed. Its ranges and constraints bound the measured region.
            progress: Called as the responses are finished.

        Returns:
            The model. It predicts in the units of the data.

        Example:
            >>> from kennfeld.models import Polynomial
            >>> data = {"spark [deg]": [0, 5, 10, 15, 20], "torque [Nm]": [90, 95, 100, 105, 110]}
            >>> Polynomial(degree=1).fit(data, inputs=["spark"], outputs=["torque"])
            <Model: spark -> torque; 5 rows>
        """
        training = Training.collect(as_dataset(data), inputs, outputs, groups, design)
        for note in (*training.notes, *training.unheeded(weighs_rows=self.weighs_rows)):
            warnings.warn(note, DataWarning, stacklevel=2)
        return self.train(training, progress=progress)

    def train(self, training: Training, *, workers: int | None = None, progress: Progress = silent) -> Model:
        """`fit`, for rows that have been collected already."""
        self.check(training)
        evidence = partial(gather_evidence, training) if self.region == "evidence" else None
        training = training.completed()
        _log.info("Fitting %s to %d rows", type(self).__name__, len(training.x))
        return Model(
            input_channels=training.inputs,
            responses=self._responses_now_or_later(training, workers, progress),
            boundary=training.boundary,
            rows=training.rows,
            evidence=evidence,
        )

    def check(self, training: Training) -> None:
        """Raise at once for whatever would make the fit fail."""
        training.require_rows()
        training.require_plausible_inputs()
        if not self.weighs_rows:
            training.refuse_features_beside_swept_input()
        outputs = [channel.name for channel in training.outputs]
        by_name = self.transform if isinstance(self.transform, dict) else {}
        for setting, names in (("transform", by_name), ("non_negative", self.non_negative or ())):
            for name in names:
                if name not in outputs:
                    raise InputError(
                        f'{setting}: "{name}" is not an output', remedy=suggestion(name, outputs)
                    )

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        """Fit one response. This is the step that a kind of model supplies.

        Args:
            sample: The rows, with their inputs coded to [-1, 1].
            target: The transformed and standardised response in those rows.
            like: A fit to the same rows, whose tuning is a good start.
        """
        raise NotImplementedError(
            f"{type(self).__name__} has no fit_target; use one of the kinds, or write it"
        )

    def _responses_now_or_later(
        self, training: Training, workers: int | None, progress: Progress
    ) -> tuple[Response, ...] | PendingResponses:
        """A kind whose errors take far longer than its fit may put them off."""
        return self._responses(training, workers, progress)

    def _responses(self, training: Training, workers: int | None, progress: Progress) -> tuple[Response, ...]:
        return self._responses_of(self._fit_all(training, workers, progress), training)

    def _responses_of(self, candidates: list[Candidate], training: Training) -> tuple[Response, ...]:
        return tuple(map(self._response, candidates, ~np.isnan(training.y.T)))

    def _fit_all(self, training: Training, workers: int | None, progress: Progress) -> list[Candidate]:
        def fit(sample: Sample) -> Candidate:
            with located(f'"{sample.channel.name}"'):
                if not np.ptp(sample.y):
                    return constant(sample)
                if self.weighs_rows:
                    return fit_estimates(sample, self._first_fit, self._fit_sample)
                return self._fit_sample(replace(sample, standard_errors=None))

        return parallel_map(fit, self._samples(training), workers=workers, label="Fitting", progress=progress)

    def _samples(self, training: Training) -> list[Sample]:
        """What each response is fitted to."""
        return training.samples()

    def _fit_sample(self, sample: Sample) -> Candidate:
        if self.robust:
            return robust_fit(sample, self._first_fit, self._refine)
        return self._refine(self._first_fit(sample))

    def _first_fit(self, sample: Sample) -> Candidate:
        """A fit that is good enough to find gross errors by."""
        return best(self._try_transforms(sample))

    def _refine(self, first: Candidate) -> Candidate:
        """The final fit to the same rows."""
        if self.picks_terms:
            return cross_checked(first, self.fit_target)
        return first

    def _transform_kind(self, sample: Sample) -> Kind | Literal["auto"]:
        if isinstance(self.transform, dict):
            return self.transform.get(sample.channel.name, type(self).model_fields["transform"].default)
        return self.transform

    def _try_transforms(self, sample: Sample) -> list[Candidate]:
        """The fit to the chosen transform; or to none and, where it is promising, the best of the others."""

        def fitted(transform: Transform, like: Fit | None) -> Candidate:
            scaled = sample.on_scale_of(transform)
            return Candidate(scaled, transform, self.fit_target(scaled, transform.forward(sample.y), like))

        chosen = self._transform_kind(sample)
        if chosen != "auto":
            return [fitted(Transform.fit(chosen, sample.y), None)]

        plain = fitted(Transform.fit("none", sample.y), None)
        kinds = [kind for kind in get_args(Kind) if kind != "none" and suits(kind, sample.y)]
        transforms = [Transform.fit(kind, sample.y) for kind in kinds]
        promising = min(transforms, key=plain.error_with)
        if plain.error_with(promising) > _MAX_REFIT_ERROR_RATIO * plain.error_with(plain.transform):
            return [plain]

        candidates = [plain, fitted(promising, plain.fit)]
        # The plain fit's tuning underrates the logarithm of a response that spans decades.
        for transform in transforms:
            spans_decades = sample.y.max() > _WIDE_RANGE * (sample.y.min() + transform.shift)
            if transform.kind == "log" and spans_decades and transform != promising:
                candidates.append(fitted(transform, plain.fit))
        return candidates

    def _is_non_negative(self, sample: Sample) -> bool:
        if self.non_negative is None:
            return cannot_be_negative(sample.channel, sample.y)
        return sample.channel.name in self.non_negative

    def _response(self, candidate: Candidate, known: Flags) -> Response:
        """The finished response. `known` marks the candidate's rows among those of the model."""
        sample = candidate.sample
        transform = candidate.transform
        fit = candidate.fit
        non_negative = self._is_non_negative(sample)
        discounted = list(candidate.discounted)

        loo_mean = candidate.target - candidate.left_out
        predicted = transform.inverse(loo_mean)
        if non_negative:
            predicted = np.maximum(predicted, 0)
        predicted[discounted] = transform.inverse(fit.regressor.mean(sample.x[discounted]))

        correction = fit_correction(candidate)
        factor = 1.0
        added = 0.0
        if correction is not None:
            factor, added = correction.at(sample.x, loo_mean)
        scores = candidate.left_out / np.sqrt(factor * candidate.variance + added)

        return Response(
            channel=sample.channel,
            regressor=fit.regressor,
            transform=transform,
            non_negative=non_negative,
            noise=fit.noise,
            largest_loo_sigma=float(np.sqrt(np.max(factor * fit.loo_variance + added) + 1e-16)),
            measured=_in_all_rows(sample.y, known),
            leave_one_out=_in_all_rows(predicted, known),
            loo_scores=_in_all_rows(scores, known),
            discounted=np.flatnonzero(known)[discounted],
            blocked_ratio=candidate.blocked_ratio(),
            correction=correction,
        )


def constant(sample: Sample) -> Candidate:
    """The model of a response that never varies."""
    zeros = np.zeros(len(sample.y))
    regressor = Monomials(
        factors=np.zeros((1, 1), dtype=np.int64),
        coefficients=np.zeros(1),
        covariance_root=np.zeros((1, 1)),
        lack_of_fit=0.0,
    )
    fit = Fit(
        regressor=regressor,
        noise=0.0,
        loo_residual=zeros,
        loo_variance=zeros,
        held_out=lambda *_: zeros,
        choices=0,
    )
    return Candidate(sample, Transform("none", centre=float(sample.y[0]), scale=0.0), fit)


def _in_all_rows(values: Floats, known: Flags) -> Floats:
    """The values of the `known` rows, with NaN in the others."""
    filled = np.full(len(known), np.nan)
    filled[known] = values
    return filled
