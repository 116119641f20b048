"""Means over cycles through a dynamic model: the tables set its inputs at each step, and it runs free.

A mean is m = sum_t w_t f(x_t, y_t), where the outputs y_t depend on all inputs x_s up to t. Its gradient by
the inputs comes from one pass backwards through time (JAX's reverse mode), and that by the tables' values
from the chain rule through the lookups.

The uncertainty of a mean: the part of the model's error that outlasts some seconds is taken to have one
sign over the whole cycle. Nothing less would be safe, since an optimiser seeks out the settings at which
the model errs in its favour, in every cell alike. So the standard deviation of m by one output is

    persistence * sum_t w_t df/dy_t sigma_t.

A formula at a single step is a mean with one weight, so its gradient takes one backward pass too. Steps that
lie further apart than the model remembers depend on different inputs, and share a pass.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.problem.course import Course
from kennfeld.calibrate.problem.formulas import Mean
from kennfeld.calibrate.problem.steady_model import experience_of
from kennfeld.core.arrays import Array, Flags, Floats, Integers
from kennfeld.core.dataset import Channel
from kennfeld.core.formulas.expressions import Expression
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.loops import compiled_loop
from kennfeld.models.dynamic.model import FreeRun
from kennfeld.models.dynamic.trips import Trip

_DIFFERENCE_STEP = 1e-6  # of a channel's range
_CORRELATION_LENGTH = 0.25  # of the controls' ranges
_COMPARED_INSTANTS = 64  # of each cycle
_KEPT_RUNS = 8
_PASSES_AT_ONCE = 4  # every other count of backward passes would compile again


@dataclass(frozen=True, eq=False)
class CycleResponse:
    """One cycle with one set of tables.

    Attributes:
        x: The model's inputs and then the demands, shape (steps, inputs).
        y: The outputs, and `std` their standard deviations.
        inside: The steps at which the model does not flag itself as extrapolating.
        initial: The outputs at which the model was started.
    """

    x: Floats
    y: Floats
    std: Floats
    inside: Flags
    initial: Floats

    @property
    def channels(self) -> Floats:
        """`x` and `y` side by side."""
        return np.hstack([self.x, self.y])


@dataclass(frozen=True)
class CycleError:
    """The standardised error of one output over the cycles, as a function of the tables.

    It is the same for equal tables, and independent for tables whose settings differ by much of their range.
    """

    channel: Channel

    def covariance_with(self, points: Floats) -> Callable[[Floats], Floats]:
        """As for a response, where a point is the `fingerprint` of some tables."""

        def covariance(others: Floats) -> Floats:
            squared_distances = np.mean((others[:, None] - points) ** 2, axis=2)
            return np.asarray(np.exp(-squared_distances / (2 * _CORRELATION_LENGTH**2)))

        return covariance


class ThroughTime:
    """A dynamic model behind the ECU's tables, on the cycles that have a clock.

    Args:
        settling_steps: For how long the first row is held, so that a cycle begins in steady running.
    """

    def __init__(
        self, model: DynamicModel, grid: Grid, courses: Mapping[str, Course], *, settling_steps: int
    ) -> None:
        self.model = model
        self.experience = experience_of(model)
        self.grid = grid
        self.courses = courses
        self._settling_steps = settling_steps
        self._lookups = {name: grid.logic.lookup(course.positions) for name, course in courses.items()}
        self._input_names = [*model.inputs, *grid.demand_names]
        self._runs: dict[tuple[str, bytes], CycleResponse] = {}

    def covers(self, mean: Mean) -> bool:
        """Is this mean taken in time? One over the cells, or over weighted modes, is of steady running."""
        return mean.cycle in self.courses

    def inputs(self, cycle: str, values: Floats) -> Floats:
        """The model's inputs and the demands at each step, as the ECU would set them."""
        return self.grid.looked_up(values, self.courses[cycle].positions, self._lookups[cycle])

    def settings_jacobian(self, cycle: str, values: Floats) -> Any:
        """The sparse derivatives of the scaled settings, step after step, by the scaled values."""
        return self.grid.jacobian(values, self.courses[cycle].positions, self._lookups[cycle])

    def run(self, cycle: str, values: Floats) -> CycleResponse:
        """The model's free run. The latest few are kept, since every mean and the audit ask for the same."""
        key = (cycle, values.tobytes())
        if key not in self._runs:
            if len(self._runs) == _KEPT_RUNS:
                del self._runs[next(iter(self._runs))]
            self._runs[key] = self._free_run(cycle, self.inputs(cycle, values))
        return self._runs[key]

    def evaluate(self, expression: Expression, channels: Floats) -> Floats:
        """A formula at each step, from the inputs, the demands and the outputs side by side."""
        names = [*self._input_names, *self.model.outputs]
        with np.errstate(all="ignore"):
            return np.broadcast_to(expression(dict(zip(names, channels.T, strict=True))), len(channels))

    def mean(self, mean: Mean, values: Floats) -> tuple[float, dict[CycleError, float]]:
        """The mean, and its change for one standard deviation of each output's error."""
        assert mean.cycle is not None
        course = self.courses[mean.cycle]
        response = self.run(mean.cycle, values)
        by_step = np.where(course.running, self.evaluate(mean.expression, response.channels), 0)
        _, by_output = self._partial_derivatives(mean.expression, response)
        changes = course.weights @ (by_output * response.std) * self.experience.persistence
        errors = map(CycleError, self.model.output_channels)
        return float(course.weights @ by_step), dict(zip(errors, changes.tolist(), strict=True))

    def fingerprint(self, values: Floats) -> Floats:
        """The scaled settings at some instants of all cycles, shape (1, settings)."""
        parts = []
        for cycle, course in self.courses.items():
            instants = np.linspace(0, len(course.time) - 1, _COMPARED_INSTANTS).astype(int)
            parts.append(self.inputs(cycle, values)[instants][:, self.grid.columns] / self.grid.span)
        return np.vstack(parts).reshape(1, -1)

    def gradients(self, means: Sequence[Mean], values: Floats) -> Floats:
        """Each mean's derivatives by the scaled values, shape (means, values); zero if it is not covered."""
        grid = self.grid
        gradients = np.zeros((len(means), len(values)))
        for cycle, course in self.courses.items():
            rows = [row for row, mean in enumerate(means) if mean.cycle == cycle]
            if not rows:
                continue
            response = self.run(cycle, values)
            partials = [self._partial_derivatives(means[row].expression, response) for row in rows]
            weights = course.weights[:, None]
            by_input = np.array([grid.model_inputs(direct) * weights for direct, _ in partials])
            by_output = np.array([through_model * weights for _, through_model in partials])
            by_input += self._backwards(cycle, grid.model_inputs(response.x), by_output)
            by_setting = (by_input[..., grid.columns] * grid.span).reshape(len(rows), -1)
            gradients[rows] = by_setting @ self.settings_jacobian(cycle, values)
        return np.asarray(np.nan_to_num(gradients, posinf=0, neginf=0))

    def step_gradients(self, expression: Expression, cycle: str, steps: Integers, values: Floats) -> Any:
        """A formula's sparse derivatives at these rising steps by the scaled values; (steps, values)."""
        grid = self.grid
        response = self.run(cycle, values)
        direct, by_output = self._partial_derivatives(expression, response)
        # The settling time is twice that after which the outputs were found to stand still.
        memory = self._settling_steps // 2
        passes = _shared_passes(steps, memory)
        count = _PASSES_AT_ONCE * (passes.max() // _PASSES_AT_ONCE + 1)
        by_input = np.zeros((count, *grid.model_inputs(response.x).shape))
        by_input[passes, steps] = grid.model_inputs(direct)[steps]
        if by_output[steps].any():
            seeds = np.zeros((count, *by_output.shape))
            seeds[passes, steps] = by_output[steps]
            for first in range(0, count, _PASSES_AT_ONCE):
                batch = slice(first, first + _PASSES_AT_ONCE)
                by_input[batch] += self._backwards(cycle, grid.model_inputs(response.x), seeds[batch])

        by_setting = np.nan_to_num(by_input[..., grid.columns] * grid.span, posinf=0, neginf=0)
        jacobian = self.settings_jacobian(cycle, values)
        rows = []
        for own_pass, step in zip(passes, steps, strict=True):
            first = max(step + 1 - memory, 0)
            remembered = jacobian[first * grid.control_count : (step + 1) * grid.control_count]
            rows.append(by_setting[own_pass, first : step + 1].ravel() @ remembered)
        return sparse.csr_array(np.array(rows))

    def _start(self, cycle: str, x: Floats) -> tuple[Floats, int]:
        """The outputs at which the model starts, and for how many steps it then holds the first row of `x`.

        Where the cycle gives some start values, the other outputs start at their steady ones.
        """
        given = self.courses[cycle].start
        if not given:
            return self.model.usual_start, self._settling_steps
        held = np.repeat(x[:1], self._settling_steps, axis=0)
        steady = zip(self.model.outputs, self._run_from(self.model.usual_start, held).values[-1], strict=True)
        return np.array([given.get(name, value) for name, value in steady]), 0

    def _run_from(self, initial: Floats, inputs: Floats) -> FreeRun:
        readings = np.full((len(inputs), len(initial)), np.nan)
        readings[0] = initial
        time = self.model.time_step * np.arange(len(inputs))
        return self.model.run(Trip(name="the cycle", time=np.asarray(time), x=inputs, y=readings))

    def _free_run(self, cycle: str, x: Floats) -> CycleResponse:
        inputs = self.grid.model_inputs(x)
        initial, lead = self._start(cycle, inputs)
        run = self._run_from(initial, np.pad(inputs, ((lead, 0), (0, 0)), mode="edge"))
        # The model would hold an input without a value, and so hide a function that has none.
        y = np.where(np.isfinite(x).all(), run.values[lead:], np.nan)
        return CycleResponse(x=x, y=y, std=run.std[lead:], inside=run.inside[lead:], initial=initial)

    def _backwards(self, cycle: str, x: Floats, by_output: Floats) -> Floats:
        """From derivatives by the outputs (means, steps, outputs) to those by the inputs."""
        import jax

        initial, lead = self._start(cycle, x)
        inputs = np.pad(x, ((lead, 0), (0, 0)), mode="edge")
        padded = np.pad(by_output, ((0, 0), (lead, 0), (0, 0)))
        with jax.enable_x64(True):
            by_input = np.array(_compiled_adjoint(self.model)(initial, inputs, padded))
        by_input[:, lead] += by_input[:, :lead].sum(axis=1)
        return by_input[:, lead:]

    def _partial_derivatives(self, expression: Expression, response: CycleResponse) -> tuple[Floats, Floats]:
        """Of a formula at each step, by the inputs and by the outputs. They are central differences."""
        channels = response.channels
        derivatives = np.zeros(channels.shape)
        for column, name in enumerate([*self._input_names, *self.model.outputs]):
            if name not in expression.names:
                continue
            move = np.zeros(channels.shape[1])
            move[column] = _DIFFERENCE_STEP * (abs(channels[:, column]).max() or 1.0)
            up = self.evaluate(expression, channels + move)
            down = self.evaluate(expression, channels - move)
            with np.errstate(all="ignore"):
                derivatives[:, column] = np.nan_to_num((up - down) / (2 * move[column]), posinf=0, neginf=0)
        by_input, by_output = np.split(derivatives, [response.x.shape[1]], axis=1)
        return by_input, by_output


def _shared_passes(steps: Integers, memory: int) -> Integers:
    """For each of some rising steps, the first backward pass that has no other step within its memory."""
    latest_steps: list[int] = []
    passes = []
    for step in steps.tolist():
        free = [number for number, latest in enumerate(latest_steps) if step - latest >= memory]
        if free:
            latest_steps[free[0]] = step
            passes.append(free[0])
        else:
            passes.append(len(latest_steps))
            latest_steps.append(step)
    return np.array(passes)


@lru_cache(maxsize=2)
def _compiled_adjoint(model: DynamicModel) -> Callable[..., Any]:
    import jax

    def adjoint(initial: Array, inputs: Array, by_output: Array) -> Array:
        def free_run(x: Array) -> Array:
            return jax.lax.scan(model.step, model.start(initial), x)[1]

        _, backwards = jax.vjp(free_run, inputs)
        return jax.lax.map(lambda of_one_mean: backwards(of_one_mean)[0], by_output)

    return compiled_loop(adjoint)
