"""The base of every kind of model: its settings, and the steps of a fit that all kinds share."""

import warnings
from collections.abc import Sequence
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
from kennfeld.models.base.cross_check import cross_checked
from kennfeld.models.base.monomials import Monomials
from kennfeld.models.base.outliers import discounting
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.response import Response
from kennfeld.models.base.sigma import fit_correction
from kennfeld.models.base.signs import cannot_be_negative
from kennfeld.models.base.training import DataWarning, Sample, Training
from kennfeld.models.base.transforms import Kind, Transform, suits
from kennfeld.models.model import Model
from kennfeld.models.region.evidence import gather_evidence

# A transform is refitted if, with the plain fit's tuning, it is at most this much worse.
_WORTH_REFITTING = 1.05


class Recipe(Settings):
    """How to fit a model. The same class is the argument list in Python and the `[model]` section.

    Attributes:
        seed: Makes the fit reproducible.
        transform: The output transform, for all responses or by name. "auto" picks by held-out error.
        non_negative: Responses that are never predicted below zero. Default: those that their names or
            units show to be emissions, flows or consumptions, unless the measurements are negative.
        robust: Give no weight to rows that lie far from what all the others predict.
        region: What counts as measured: by the "evidence" of the runs, or their convex "hull".
    """

    # Whether one fit keeps all workers busy, so that folds should take turns.
    spreads_itself: ClassVar[bool] = False
    # Whether its closed-form errors need `cross_checked`.
    picks_terms: ClassVar[bool] = False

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
        """
        training = Training.collect(as_dataset(data), inputs, outputs, groups, design)
        for note in training.notes:
            warnings.warn(note, DataWarning, stacklevel=2)
        return self.train(training, progress=progress)

    def train(self, training: Training, *, workers: int | None = None, progress: Progress = silent) -> Model:
        """`fit`, for rows that have been collected already."""
        self.check(training)
        evidence = gather_evidence(training) if self.region == "evidence" else None
        training = training.completed()
        candidates = self._fit_all(training, workers, progress)
        responses = map(self._response, candidates, ~np.isnan(training.y.T))
        return Model(training.inputs, tuple(responses), training.boundary, training.rows, evidence=evidence)

    def check(self, training: Training) -> None:
        """Raise at once for whatever would make the fit fail."""
        training.require_rows()
        training.require_plausible_inputs()
        outputs = [channel.name for channel in training.outputs]
        by_name = self.transform if isinstance(self.transform, dict) else {}
        for setting, names in (("transform", by_name), ("non_negative", self.non_negative or ())):
            for name in names:
                if name not in outputs:
                    raise InputError(f'{setting}: "{name}" is not an output; {suggestion(name, outputs)}')

    def fit_target(self, sample: Sample, target: Floats, like: Fit | None = None) -> Fit:
        """Fit the standardised `target`. `like` is a fit to the same rows, whose tuning is a good start."""
        raise NotImplementedError

    def _fit_all(self, training: Training, workers: int | None, progress: Progress) -> list[Candidate]:
        def fit(sample: Sample) -> Candidate:
            with located(f'"{sample.channel.name}"'):
                return self._fit_sample(sample) if np.ptp(sample.y) else constant(sample)

        return parallel_map(fit, training.samples(), workers=workers, label="Fitting", progress=progress)

    def _fit_sample(self, sample: Sample) -> Candidate:
        if self.robust:
            return discounting(sample, self._first_fit, self._refine)
        return self._refine(self._first_fit(sample))

    def _first_fit(self, sample: Sample) -> Candidate:
        """A fit that is good enough to find gross errors by."""
        return best(self._try_transforms(sample))

    def _refine(self, first: Candidate) -> Candidate:
        """The final fit to the same rows."""
        return cross_checked(first, self.fit_target) if self.picks_terms else first

    def _transform_kind(self, sample: Sample) -> Kind | Literal["auto"]:
        if isinstance(self.transform, dict):
            return self.transform.get(sample.channel.name, type(self).model_fields["transform"].default)
        return self.transform

    def _try_transforms(self, sample: Sample) -> list[Candidate]:
        """The fit to the chosen transform; or to none and, where it is promising, the best of the others."""
        kind, fit = self._transform_kind(sample), self.fit_target
        first = Transform.fit("none" if kind == "auto" else kind, sample.y)
        plain = Candidate(sample, first, fit(sample, first.forward(sample.y), None))
        if kind != "auto":
            return [plain]
        others = [Transform.fit(k, sample.y) for k in get_args(Kind) if k != "none" and suits(k, sample.y)]
        other = min(others, key=plain.error_with)
        if plain.error_with(other) > _WORTH_REFITTING * plain.error_with(first):
            return [plain]
        # The plain fit's tuning underrates the logarithm of a response that spans decades.
        logs = [t for t in others if t.kind == "log" and sample.y.max() > 30 * (sample.y.min() + t.shift)]
        refits = dict.fromkeys([other, *logs])
        return [plain, *(Candidate(sample, t, fit(sample, t.forward(sample.y), plain.fit)) for t in refits)]

    def _response(self, candidate: Candidate, known: Flags) -> Response:
        sample, transform, fit = candidate.sample, candidate.transform, candidate.fit
        if self.non_negative is None:
            non_negative = cannot_be_negative(sample.channel, sample.y)
        else:
            non_negative = sample.channel.name in self.non_negative
        left_out = transform.inverse(candidate.target - candidate.left_out)
        by_row = np.full((3, len(known)), np.nan)
        by_row[0, known] = sample.y
        by_row[1, known] = np.maximum(left_out, 0) if non_negative else left_out
        gross = np.flatnonzero(known)[list(candidate.discounted)]
        by_row[1, gross] = transform.inverse(fit.regressor.mean(sample.x[list(candidate.discounted)]))
        correction = fit_correction(candidate)
        factor, added = 1.0, 0.0
        if correction is not None:
            factor, added = correction.at(sample.x, candidate.target - candidate.left_out)
        by_row[2, known] = candidate.left_out / np.sqrt(factor * candidate.variance + added)
        measured, predicted, scores = by_row
        return Response(
            channel=sample.channel,
            regressor=fit.regressor,
            transform=transform,
            non_negative=non_negative,
            noise=fit.noise,
            largest_loo_sigma=float(np.sqrt(np.max(factor * fit.loo_variance + added) + 1e-16)),
            measured=measured,
            leave_one_out=predicted,
            loo_scores=scores,
            discounted=gross,
            blocked_ratio=candidate.blocked_ratio(),
            correction=correction,
        )


def constant(sample: Sample) -> Candidate:
    """The model of a response that never varies."""
    zeros = np.zeros(len(sample.y))
    regressor = Monomials(np.zeros((1, 1), dtype=np.int64), np.zeros(1), np.zeros((1, 1)), 0.0)
    transform = Transform("none", centre=float(sample.y[0]), scale=0.0)
    return Candidate(sample, transform, Fit(regressor, 0.0, zeros, zeros, lambda *_: zeros, 0))
