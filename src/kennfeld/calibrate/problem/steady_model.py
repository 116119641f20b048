"""The steady state of a dynamic model, as an ordinary model.

Limits at operating points, the search for a start and the solver's curvature all need many quick
predictions of steady running. So the dynamic model is held at rows of its training inputs until it has
settled, and a Gaussian process is fitted to where it ends. The hull of those rows is the measured region.
The uncertainty is that of the fit, plus the dynamic model's own.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.models.base.response import Response
from kennfeld.models.base.sigma import SigmaCorrection
from kennfeld.models.base.training import Training
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.experience import Experience
from kennfeld.models.dynamic.loops import compiled_loop
from kennfeld.models.gp.recipe import GaussianProcess
from kennfeld.models.model import Model

_STRETCH = 32  # steps
_MAX_STEPS = 32_768
_SETTLED = 0.005  # of an output's standard deviation, while the time doubles
_VARIANCE_LEVELS = 12


@dataclass(frozen=True, eq=False)
class SteadyModel:
    """What a dynamic model settles to.

    Attributes:
        settling_steps: After how many of its steps it has settled everywhere.
    """

    model: Model
    settling_steps: int


def experience_of(model: DynamicModel) -> Experience:
    """What the model was trained on. Raises if its file does not say."""
    if model.experience is None:
        raise InputError(
            "this dynamic model does not hold the inputs that it was trained on, so maps cannot be kept "
            "within them",
            remedy="fit it again with this version",
        )
    return model.experience


@lru_cache(maxsize=2)  # a sweep, an evaluation and the edits all bind the same model again
def steady_model(dynamic: DynamicModel) -> SteadyModel:
    """Let the model settle, and fit its steady state."""
    experience = experience_of(dynamic)
    values, std, steps = _settle(dynamic, experience)
    channels = (*dynamic.input_channels, *dynamic.output_channels)
    columns = dict(zip(channels, np.hstack([experience.points, values]).T, strict=True))
    rows = Training.collect(Dataset(columns, source="the settled model"), dynamic.inputs, dynamic.outputs)
    # Points along a ramp look like a sweep. But these values are computed, so no rows share an error.
    rows = replace(rows, settings=rows.x, groups=None, grouping="", has_sweeps=False)
    fitted = GaussianProcess(region="hull", non_negative=()).train(rows)
    persistent_std = std * experience.persistence
    responses = [
        _with_further_error(response, own_std, input_count=len(dynamic.inputs))
        for response, own_std in zip(fitted.responses, persistent_std.T, strict=True)
    ]
    model = replace(fitted, responses=tuple(responses), derivations=dynamic.sampling.derivations)
    return SteadyModel(model=model, settling_steps=steps)


def _settle(model: DynamicModel, experience: Experience) -> tuple[Floats, Floats, int]:
    """The outputs and their standard deviations at the points, and the steps that they took to settle."""
    import jax

    def hold(state: Any, inputs: Array) -> tuple[Any, Array, Array]:
        state, outputs = jax.lax.scan(lambda state, _: model.step(state, inputs), state, length=_STRETCH)
        return state, outputs[-1], model.std(state)

    points = experience.points
    spread = np.where(experience.spread > 0, experience.spread, np.inf)
    with jax.enable_x64(True):
        hold_all = compiled_loop(jax.vmap(hold))
        start = model.start(model.usual_start)
        states = tuple(np.repeat(np.asarray(part)[None], len(points), axis=0) for part in start)
        states, values, std = hold_all(states, points)
        steps = _STRETCH
        while steps < _MAX_STEPS:
            before = np.asarray(values)
            for _ in range(steps // _STRETCH):
                states, values, std = hold_all(states, points)
            drift = abs(np.asarray(values) - before).max(axis=0) / spread
            if (drift < _SETTLED).all():
                return np.asarray(values), np.asarray(std), 2 * steps
            steps *= 2
    restless = model.outputs[int(np.argmax(~(drift < _SETTLED)))]
    raise InputError(
        f'the model of "{restless}" has not settled after {steps * model.time_step:,.0f} s of steady running',
        remedy="calibrate on a model without that output",
    )


def _with_further_error(response: Response, std: Floats, *, input_count: int) -> Response:
    """Add the dynamic model's variance to the fit's, as a curve over the predicted value."""
    transform = response.transform
    if not transform.scale:
        return response
    standardised = transform.forward(response.measured)
    variances = (std / transform.scale) ** 2
    levels = np.linspace(standardised.min(), standardised.max(), _VARIANCE_LEVELS)
    inverse_width = 1 / (levels[1] - levels[0])
    closeness = np.exp(-(((levels[:, None] - standardised) * inverse_width) ** 2)) + 1e-12
    at_levels = closeness @ variances / closeness.sum(axis=1)
    own = response.correction
    along_prediction = np.eye(input_count + 1)[-1]
    correction = SigmaCorrection(
        factor=own.factor if own else 1.0,
        centres=np.outer(levels, along_prediction),
        inverse_widths=np.tile(inverse_width * along_prediction, (len(levels), 1)),
        log_factors=np.zeros(len(levels)),
        biases=at_levels,
    )
    largest = float(np.sqrt(response.largest_loo_sigma**2 + at_levels.max()))
    return replace(response, correction=correction, largest_loo_sigma=largest)
