"""The steps that a prior adds to a fit.

Where the new rows show that the prior is related to them, the joint model of `cokriging` is the first fit, by
which gross errors are found. It then competes, and is blended, with the fit to the new rows alone. Where
they do not show it, the fit is the very same as without a prior.
"""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from kennfeld.core.errors import InputError
from kennfeld.models.base.blend import blend
from kennfeld.models.base.candidate import Candidate, best
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Kind, Transform, suits
from kennfeld.models.gp.prior.cokriging import CoKriging
from kennfeld.models.gp.prior.joint_fit import fit_joint
from kennfeld.models.gp.prior.local_differences import with_local_differences
from kennfeld.models.gp.prior.matching import (
    EarlierResponse,
    SampleWithPrior,
    match_responses,
    refuse_shared_rows,
)
from kennfeld.models.model import Model
from kennfeld.models.recipe import Recipe

# If the joint model's error is below this share of a plain fit's, no other kind of model will catch up.
_CLEAR_LEAD = 0.6
# With n rows, a fit to them alone is charged this over n further tuned choices, which raises its error by
# exp(600 / n^2): 4.5 times at 20 rows, 1.45 times at 40, and 1.06 times at 100.
_PENALTY = 600


def _checked_prior(given: Any) -> Any:
    if given is None or isinstance(given, Model | dict) or (isinstance(given, str) and given):
        return given
    raise InputError(
        "it is no static model",
        remedy='give a fitted model; in a study "old.kfm", a virtual engine, or a table with a simulator',
    )


def _shown(prior: Any) -> Any:
    return repr(prior) if isinstance(prior, Model) else prior


Prior = Annotated[
    Model | str | dict[str, Any] | None,
    PlainValidator(_checked_prior),
    PlainSerializer(_shown),
    WithJsonSchema({"type": ["string", "object"]}),
]


class RecipeWithPrior(Recipe):
    """A recipe that can learn from an earlier engine.

    Attributes:
        prior: The model of an earlier engine. In a study: its `.kfm` file, a virtual engine, or a table with
            the keys of `[simulate]`. Each response follows it as far as the new rows bear it out.
    """

    prior: Prior = None

    def check(self, training: Training) -> None:
        super().check(training)
        if isinstance(self.prior, Model):
            self._earlier_responses(training)
            refuse_shared_rows(self.prior, training)

    def _earlier_responses(self, training: Training) -> dict[str, EarlierResponse]:
        if self.prior is None:
            return {}
        if not isinstance(self.prior, Model):
            raise InputError(
                "only a study opens a file or runs a simulator",
                place=f"prior = {self.prior!r}",
                remedy='in Python give a model, as in prior=kennfeld.load("old.kfm")',
            )
        return match_responses(self.prior, training.inputs, training.outputs, training.boundary)

    def _samples(self, training: Training) -> list[Sample]:
        earlier = self._earlier_responses(training)
        samples = training.samples()
        for at, sample in enumerate(samples):
            if sample.channel.name in earlier:
                samples[at] = SampleWithPrior(**vars(sample), earlier=earlier[sample.channel.name])
        return samples

    def _first_fit(self, sample: Sample) -> Candidate:
        if isinstance(sample, SampleWithPrior):
            fits = [fit_joint(sample, transform) for transform in self._joint_transforms(sample)]
            related = [joint for joint in fits if joint is not None]
            if related:
                return min(related, key=lambda joint: joint.loo_log_loss)
        return super()._first_fit(sample)

    def _joint_transforms(self, sample: SampleWithPrior) -> list[Transform]:
        """The prior's own, which more rows have chosen; and the logarithm, as engines differ by factors."""
        chosen = self._transform_kind(sample)
        if chosen != "auto":
            return [_shared_transform(chosen, sample) or Transform.fit(chosen, sample.y)]
        kinds: tuple[Kind, ...] = (sample.earlier.response.transform.kind, "log")
        transforms = [_shared_transform(kind, sample) for kind in dict.fromkeys(kinds)]
        return [transform for transform in transforms if transform] or [Transform.fit("none", sample.y)]

    def _refine(self, first: Candidate) -> Candidate:
        if not isinstance(first.fit.regressor, CoKriging):
            return self._refine_without_prior(first)
        return with_local_differences(self._best_with_prior(first))

    def _best_with_prior(self, first: Candidate) -> Candidate:
        """The joint model, the fit to the new rows alone, or their blend."""
        sample = first.sample
        assert isinstance(sample, SampleWithPrior)
        plain = super()._first_fit(sample)
        if first.error < _CLEAR_LEAD * _penalised(plain).error:
            return first
        own = _penalised(self._refine_without_prior(plain))
        joint = first if own.transform == first.transform else fit_joint(sample, own.transform)
        if joint is None:
            return best([first, own])
        return best([first, own, blend([own, joint])])

    def _refine_without_prior(self, first: Candidate) -> Candidate:
        """The final fit to the new rows alone."""
        return super()._refine(first)


def _penalised(candidate: Candidate) -> Candidate:
    """A fit to the new rows alone, as it competes with the joint model.

    It is the best of many that were tuned freely, so with few rows its held-out errors flatter it more.
    """
    further_choices = round(_PENALTY / candidate.sample.independent_rows)
    return replace(candidate, fit=replace(candidate.fit, choices=candidate.fit.choices + further_choices))


def _shared_transform(kind: Kind, sample: SampleWithPrior) -> Transform | None:
    """The transform with the shift that the earlier rows give it; None unless it takes all values."""
    _, earlier_y = sample.earlier.rows()
    if not suits(kind, earlier_y) or not np.ptp(earlier_y):
        return None
    shift = Transform.fit(kind, earlier_y).shift
    if kind == "reciprocal":
        shift = max(shift, 100 * float(sample.y.max()))
    unscaled = Transform(kind=kind, shift=shift)
    values = unscaled.forward(sample.y)
    if not np.isfinite(values).all():
        return None
    return replace(unscaled, centre=float(values.mean()), scale=float(values.std()))
