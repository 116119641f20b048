"""A combustion model: an ordinary model, which can also follow measurements and be corrected anew."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kennfeld.combustion.adaptation import Adaptation
from kennfeld.combustion.correctors import CORRECTED, fit_corrector
from kennfeld.combustion.equations import EQUATIONS
from kennfeld.combustion.regressors import BurnAngle, Corrected, Correlation, Stage, uncorrected
from kennfeld.combustion.settings import CombustionSettings
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.stored import stored
from kennfeld.models.base.response import Response
from kennfeld.models.base.training import Sample
from kennfeld.models.model import Model
from kennfeld.models.protocol import DYNAMIC_PROBES, Ability, ModelFunction, State

_LEAST_ROWS = 10
_ROWS_AT_ONCE = 16_384


@stored("combustion.constant")
@dataclass(frozen=True)
class Constant:
    """A fitted constant of one of the physics equations. It is `identified` if the data set it."""

    equation: str
    name: str
    value: float
    standard_error: float
    identified: bool


@dataclass(frozen=True, eq=False)
class Track:
    """An adaptive run. `track["ca50"]` holds predictions, each made before its measurement was seen.

    Attributes:
        constants: The values behind each prediction.
        used: Whether each measurement was learnt from, shape (rows, outputs).
        model: The model, set to go on from where the run ended.
    """

    predicted: Dataset
    constants: Dataset
    used: Flags
    model: "CombustionModel"

    def __getitem__(self, name: str) -> Floats:
        return self.predicted[name]


@stored("combustion.model")
@dataclass(frozen=True, eq=False, repr=False)
class CombustionModel(Model):
    """`predict` and the optimisers use the constants as fitted. `step` and `adapt` let them move."""

    abilities = frozenset({Ability.ROW_BY_ROW, Ability.ADAPTING})

    adaptation: Adaptation = field(kw_only=True)

    def start(self) -> Floats:
        """The state for the first `step`: a flat vector."""
        return self.adaptation.state.copy()

    def step(self, state: Array, given: Array) -> tuple[Array, Array]:
        """Predict, then learn. A pure function on the array API, so JAX can trace it.

        Args:
            state: From `start`, or from the step before.
            given: The inputs, then this row's measurement of each output, NaN where there is none; a flat
                vector in the model's order and units.

        Returns:
            The next state, and the prediction of each output, which does not depend on the measurements.
        """
        given = given if hasattr(given, "__array_namespace__") else np.asarray(given, dtype=float)
        count, wanted = len(self.input_channels), len(self.input_channels) + len(self.responses)
        if given.shape != (wanted,) or state.shape != self.adaptation.state.shape:
            raise InputError(
                f"step takes a state from start() and {wanted} values: "
                f"{listing([*self.inputs, *self.outputs])}"
            )
        x = self.boundary.code(given[None, :count])
        static, effects = self.adaptation.linearised(self.responses, x)
        row = x[0, :], static[0, :], effects[0, :, :], given[count:]
        state, outcome = self.adaptation.estimator.step(state, *row)
        return state, self._not_negative(outcome.predicted)

    def adapt(self, data: Any) -> Track:
        """`step` through rows in time order. An output that `data` lacks gets no feedback."""
        data = as_dataset(data)
        return self.follow(self.boundary.code(self.input_matrix(data)), self._measured(data), self.responses)

    def follow(self, x: Floats, measured: Floats, responses: Sequence[Response]) -> Track:
        """`adapt` on coded inputs, with these stand-ins for the responses, which may read further columns."""
        adaptation, count = self.adaptation, len(self.input_channels)
        chunks = [x[at : at + _ROWS_AT_ONCE] for at in range(0, max(len(x), 1), _ROWS_AT_ONCE)]
        static, effects = map(
            np.concatenate, zip(*(adaptation.linearised(responses, c) for c in chunks), strict=True)
        )
        state, outcome = adaptation.estimator.scan(adaptation.state, x[:, :count], static, effects, measured)
        constants = adaptation.fitted + adaptation.units * outcome.shifts
        predicted = self._not_negative(outcome.predicted)
        return Track(
            Dataset({r.channel: column for r, column in zip(responses, predicted.T, strict=True)}),
            Dataset(dict(zip(adaptation.constants, constants.T, strict=True))),
            outcome.used,
            replace(self, adaptation=replace(adaptation, state=state)),
        )

    def retrained(self, data: Any, *, seed: int = 0) -> "CombustionModel":
        """With new correctors of CA50 and IMEP, fitted to rows measured since, as after a drift.

        All else stays as it is, and adaptation starts afresh.
        """
        data = as_dataset(data)
        x, measured, responses = (
            self.boundary.code(self.input_matrix(data)),
            self._measured(data),
            [*self.responses],
        )
        for at, (response, role) in enumerate(zip(self.responses, self.adaptation.roles, strict=True)):
            known = ~np.isnan(measured[:, at]) & ~np.isnan(x).any(axis=1)
            if role not in CORRECTED or not known.any() or not response.transform.scale:
                continue
            self._require_new(response, x[known], measured[known, at])
            base = uncorrected(response.regressor)
            inputs = response.regressor.inputs if isinstance(response.regressor, Corrected) else 0
            sample = Sample(response.channel, x[known], response.transform.forward(measured[known, at]), [])
            fit = fit_corrector(CombustionSettings(seed=seed), inputs, base, sample, base.mean(sample.x))
            largest = max(response.largest_loo_sigma, float(np.sqrt(fit.loo_variance.max())))
            responses[at] = replace(
                response, regressor=fit.regressor, noise=fit.noise, largest_loo_sigma=largest, correction=None
            )
        if all(new is old for new, old in zip(responses, self.responses, strict=True)):
            raise InputError(f"{data.source} has no complete row with CA50 or IMEP; add their measurements")
        adaptation = replace(self.adaptation, state=self.adaptation.estimator.start())
        return replace(self, responses=tuple(responses), adaptation=adaptation)

    def constants(self) -> list[Constant]:
        """Those of the physics equations; none for the other families."""
        found: dict[str, Correlation] = {}
        for regressor in (uncorrected(response.regressor) for response in self.responses):
            stages: tuple[Stage, ...] = (
                (regressor.start, regressor.duration) if isinstance(regressor, BurnAngle) else ()
            )
            stages += regressor.earlier if isinstance(regressor, Correlation) else ()
            links = [*(stage.regressor for stage in stages), regressor]
            found |= {link.equation: link for link in links if isinstance(link, Correlation)}
        return [
            Constant(EQUATIONS[name].title, unknown.name, float(value), float(error), bool(identified))
            for name, link in found.items()
            for unknown, value, error, identified in zip(
                EQUATIONS[name].unknowns, link.constants, link.errors, link.identified, strict=True
            )
        ]

    def functions(self) -> list[ModelFunction]:
        """What is exported: the prediction with the fitted constants, and the adaptive `step`."""
        (static,) = super().functions()

        def start(unused: Array) -> State:
            return (unused.__array_namespace__().asarray(self.start()),)

        def step(state: State, given: Array) -> tuple[State, Array]:
            next_state, outputs = self.step(state[0], given)
            return (next_state,), outputs

        measurements = [Channel(f"measured {channel.name}", channel.unit) for channel in static.outputs]
        no_range = np.full(len(measurements), np.nan)
        probes = np.column_stack([self.boundary.points, *(response.measured for response in self.responses)])
        probes[::7, len(static.inputs) :] = np.nan  # some cycles without a measurement
        learning = "Each step predicts, then learns from the measurements that are not NaN"
        adaptive = ModelFunction(
            description=f"{static.description}. {learning}",
            inputs=(*static.inputs, *measurements),
            outputs=static.outputs,
            low=np.concatenate([static.low, no_range]),
            high=np.concatenate([static.high, no_range]),
            step=step,
            probes=probes[:DYNAMIC_PROBES],
            suffix="_adaptive",
            start=start,
        )
        return [static, adaptive]

    def _not_negative(self, predicted: Array) -> Array:
        xp, floors = (
            predicted.__array_namespace__(),
            [0.0 if r.non_negative else -np.inf for r in self.responses],
        )
        return xp.maximum(predicted, xp.asarray(floors)) if max(floors) == 0 else predicted

    def _measured(self, data: Dataset) -> Floats:
        data = self.preprocessing.aligned(data)
        measured = np.full((len(data), len(self.responses)), np.nan)
        for at, channel in enumerate(response.channel for response in self.responses):
            if self._offers(data, channel.name, len(self.derivations)):
                measured[:, at] = derive(data, [channel.name], self.derivations).numbers(
                    channel.name, channel.unit
                )
        return measured

    def _offers(self, data: Dataset, name: str, before: int) -> bool:
        """Is the channel there, or all that one of the first derivations makes it of?"""
        return name in data or any(
            made.channel.name == name and all(self._offers(data, c.name, at) for c in made.operands)
            for at, made in enumerate(self.derivations[:before])
        )

    def _require_new(self, response: Response, x: Floats, measured: Floats) -> None:
        name = response.channel.name
        if len(x) < _LEAST_ROWS:
            raise InputError(f'a corrector of "{name}" needs {_LEAST_ROWS} rows, not {len(x)}; measure more')
        old = {
            row.tobytes()
            for row in np.column_stack([self.boundary.code(self.boundary.points), response.measured])
        }
        if 2 * sum(row.tobytes() in old for row in np.column_stack([x, measured])) > len(x):
            raise InputError(f'the model of "{name}" was fitted on these rows; give rows measured since')


# What a stored model may hold besides regressors.
