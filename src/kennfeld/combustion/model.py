"""A combustion model: an ordinary model, which can also follow measurements and be corrected anew."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kennfeld.combustion.adaptive.constants import Adaptation
from kennfeld.combustion.correctors import CORRECTED, fit_corrector
from kennfeld.combustion.correlations.equations import EQUATIONS
from kennfeld.combustion.formula import Formula, write_out
from kennfeld.combustion.regressors import BurnAngle, Corrected, Correlation, Stage, uncorrected
from kennfeld.combustion.settings import CombustionSettings, CorrectorTrainer
from kennfeld.core.arrays import Array, Flags, Floats
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.on_demand import OnDemand
from kennfeld.core.stored import stored
from kennfeld.models.base.response import Response
from kennfeld.models.base.training import Sample
from kennfeld.models.model import Model
from kennfeld.models.protocol import DYNAMIC_PROBES, Ability, ModelFunction, State

MIN_RETRAINING_ROWS = 10
CHUNK_ROWS = 16_384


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
        predicted: Each output, in its unit.
        constants: The values behind each prediction.
        used: Whether each measurement was learnt from, shape (rows, outputs).
        model: The model, set to go on from where the run ended.

    See `CombustionModel` for an example.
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
    """`predict` and the optimisers use the constants as fitted. `step` and `adapt` let them move.

    Example:
        >>> from kennfeld.combustion import Combustion
        >>> injection = np.linspace(0, 10, 40)
        >>> data = {"injection [deg]": injection, "ca50 [deg]": 15 - injection + 0.1 * np.sin(9 * injection)}
        >>> model = Combustion(family="direct").fit(data, inputs=["injection"], outputs=["ca50"])
        >>> track = model.adapt({"injection": np.full(200, 4.0), "ca50": np.full(200, 11.2)})
        >>> track["ca50"][[0, -1]].round(1)
        array([11. , 11.2])

        One cycle at a time, with the injection and then the measured CA50:

        >>> state, predicted = model.step(model.start(), np.array([4.0, 11.2]))
        >>> predicted.round(1)
        array([11.])
    """

    abilities = frozenset({Ability.ROW_BY_ROW, Ability.ADAPTING})

    responses: OnDemand[tuple[Response, ...]] = OnDemand()  # noqa: RUF009  (mypy loses the inherited type)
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

        Example:
            See `CombustionModel`, whose example takes a step.
        """
        if not hasattr(given, "__array_namespace__"):
            given = np.asarray(given, dtype=float)
        inputs = len(self.input_channels)
        wanted = inputs + len(self.responses)
        if given.shape != (wanted,) or state.shape != self.adaptation.state.shape:
            raise InputError(
                f"step takes a state from start() and {wanted} values: "
                f"{listing([*self.inputs, *self.outputs])}"
            )
        x = self.boundary.code(given[None, :inputs])
        static, effects = self.adaptation.linearised(self.responses, x)
        state, result = self.adaptation.estimator.step(
            state, x=x[0, :], static=static[0, :], effects=effects[0, :, :], measured=given[inputs:]
        )
        return state, self._not_negative(result.predicted)

    def adapt(self, data: Any) -> Track:
        """`step` through rows in time order.

        Args:
            data: A Dataset, a dict of arrays or a data frame. An output that it lacks gets no feedback.

        Returns:
            The predictions, the constants behind them, and the model as the last row left it.

        Example:
            See `CombustionModel`, whose example follows a CA50 that has drifted.
        """
        data = as_dataset(data)
        return self.follow(self.boundary.code(self.input_matrix(data)), self._measured(data), self.responses)

    def follow(self, x: Floats, measured: Floats, responses: Sequence[Response]) -> Track:
        """`adapt` on coded inputs, with these stand-ins for the responses, which may read further columns."""
        adaptation = self.adaptation
        chunks = np.split(x, range(CHUNK_ROWS, len(x), CHUNK_ROWS))
        parts = [adaptation.linearised(responses, chunk) for chunk in chunks]
        static = np.concatenate([static for static, _ in parts])
        effects = np.concatenate([effects for _, effects in parts])
        inputs = x[:, : len(self.input_channels)]
        state, steps = adaptation.estimator.scan(adaptation.state, inputs, static, effects, measured)
        constants = adaptation.fitted + adaptation.units * steps.shifts
        predicted = self._not_negative(steps.predicted)
        outputs = [response.channel for response in responses]
        return Track(
            predicted=Dataset(dict(zip(outputs, predicted.T, strict=True))),
            constants=Dataset(dict(zip(adaptation.constants, constants.T, strict=True))),
            used=steps.used,
            model=replace(self, adaptation=replace(adaptation, state=state)),
        )

    def retrained(
        self, data: Any, *, seed: int = 0, trainer: CorrectorTrainer = "bayes"
    ) -> "CombustionModel":
        """With new correctors of CA50 and IMEP, fitted to rows measured since, as after a drift.

        Args:
            data: The new rows; at least ten with each output that is to be corrected.
            seed: Of the correctors' initial weights.
            trainer: "bayes" or "swarm"; see `corrector_trainer` of `Combustion`.

        Returns:
            A model in which all else stays as it is, and adaptation starts afresh.
        """
        settings = CombustionSettings(seed=seed, corrector_trainer=trainer)
        data = as_dataset(data)
        x = self.boundary.code(self.input_matrix(data))
        measured = self._measured(data)
        responses = list(self.responses)
        for at, (response, role) in enumerate(zip(self.responses, self.adaptation.roles, strict=True)):
            known = ~np.isnan(measured[:, at]) & ~np.isnan(x).any(axis=1)
            if role in CORRECTED and known.any() and response.transform.scale:
                self._require_new(response, x[known], measured[known, at])
                responses[at] = _with_new_corrector(response, x[known], measured[known, at], settings)
        if all(new is old for new, old in zip(responses, self.responses, strict=True)):
            raise InputError(
                f"{data.source} has no complete row with CA50 or IMEP", remedy="add their measurements"
            )
        adaptation = replace(self.adaptation, state=self.adaptation.estimator.start())
        return replace(self, responses=tuple(responses), adaptation=adaptation)

    def constants(self) -> list[Constant]:
        """The fitted constants of the physics equations, with their errors; none for the other families."""
        correlations: dict[str, Correlation] = {}
        for response in self.responses:
            correlations |= _correlations(response)
        constants = []
        for title, correlation in correlations.items():
            for at, unknown in enumerate(EQUATIONS[correlation.equation].unknowns):
                constant = Constant(
                    equation=title,
                    name=unknown.name,
                    value=float(correlation.constants[at]),
                    standard_error=float(correlation.errors[at]),
                    identified=bool(correlation.identified[at]),
                )
                constants.append(constant)
        return constants

    def formula(self, output: str) -> Formula:
        """One output of the formula family, written out in the channels' names and units.

        Args:
            output: Its name.

        Returns:
            The formula, which prints as lines in the syntax of `[channels]`.

        Example:
            >>> from kennfeld.combustion import Combustion
            >>> data = {"injection [deg]": range(11), "ca50 [deg]": range(15, 4, -1)}
            >>> model = Combustion(family="formula").fit(data, inputs=["injection"], outputs=["ca50"])
            >>> print(model.formula("ca50"))
            d_injection = injection - 5
            ca50 = 10 - 1 * d_injection
        """
        return write_out(self, output)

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
        if not any(response.non_negative for response in self.responses):
            return predicted
        xp = predicted.__array_namespace__()
        floors = [0.0 if response.non_negative else -np.inf for response in self.responses]
        return xp.maximum(predicted, xp.asarray(floors))

    def _measured(self, data: Dataset) -> Floats:
        """The outputs in the model's order and units; NaN for one that `data` lacks."""
        data = self.preprocessing.aligned(data)
        measured = np.full((len(data), len(self.responses)), np.nan)
        for at, channel in enumerate(response.channel for response in self.responses):
            if self._is_available(data, channel.name, len(self.derivations)):
                derived = derive(data, [channel.name], self.derivations)
                measured[:, at] = derived.numbers(channel.name, channel.unit)
        return measured

    def _is_available(self, data: Dataset, name: str, before: int) -> bool:
        """Is the channel there, or can one of the first `before` derivations compute it?"""
        return name in data or any(
            made.channel.name == name
            and all(self._is_available(data, operand.name, at) for operand in made.operands)
            for at, made in enumerate(self.derivations[:before])
        )

    def _require_new(self, response: Response, x: Floats, measured: Floats) -> None:
        name = response.channel.name
        if len(x) < MIN_RETRAINING_ROWS:
            raise InputError(
                f'a corrector of "{name}" needs {MIN_RETRAINING_ROWS} rows, not {len(x)}',
                remedy="measure more",
            )
        fitted = np.column_stack([self.boundary.code(self.boundary.points), response.measured])
        old = {row.tobytes() for row in fitted}
        repeated = sum(row.tobytes() in old for row in np.column_stack([x, measured]))
        if repeated > len(x) / 2:
            raise InputError(
                f'the model of "{name}" was fitted on these rows', remedy="give rows measured since"
            )


def _with_new_corrector(
    response: Response, x: Floats, measured: Floats, settings: CombustionSettings
) -> Response:
    base = uncorrected(response.regressor)
    inputs = response.regressor.inputs if isinstance(response.regressor, Corrected) else 0
    sample = Sample(response.channel, x, response.transform.forward(measured), [])
    fit = fit_corrector(settings, inputs, base, sample, base.mean(sample.x))
    largest = max(response.largest_loo_sigma, float(np.sqrt(fit.loo_variance.max())))
    return replace(
        response, regressor=fit.regressor, noise=fit.noise, largest_loo_sigma=largest, correction=None
    )


def _correlations(response: Response) -> dict[str, Correlation]:
    """The equations behind a response by their titles, in the order in which they are evaluated."""
    regressor = uncorrected(response.regressor)
    stages: tuple[Stage, ...] = ()
    if isinstance(regressor, BurnAngle):
        stages = (regressor.start, regressor.duration)
    elif isinstance(regressor, Correlation):
        stages = regressor.earlier
    links = [*(stage.regressor for stage in stages), regressor]
    found = {EQUATIONS[link.equation].title: link for link in links if isinstance(link, Correlation)}
    if isinstance(regressor, BurnAngle) and regressor.local_factor:
        factor = regressor.local_factor.regressor
        if isinstance(factor, Correlation):  # each burn angle has its own
            found[f"{EQUATIONS[factor.equation].title} of {response.channel.name}"] = factor
    return found
