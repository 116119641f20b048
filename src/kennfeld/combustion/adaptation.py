"""Which constants of a fitted model adapt, how they act on its outputs, and how far they may move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kennfeld.combustion.equations import CYCLE, cycle_constants, cycle_terms
from kennfeld.combustion.estimator import Estimator
from kennfeld.combustion.regressors import BurnAngle, Correlation, uncorrected
from kennfeld.combustion.roles import ANGLES
from kennfeld.combustion.settings import Adapt
from kennfeld.core.arrays import Array, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.stored import stored
from kennfeld.models.base.response import Response

_MOST_ANGLE_DEG, _MOST_SHAPE, _MOST_SHARE = 10.0, 0.5, 0.3
_ROWS_A_WEIGHT = 10  # of the memory; with fewer, its ridge makes it fade


class Adjustable(NamedTuple):
    """A constant, its fitted value, its largest shift, and the output's derivative by it at each point."""

    channel: Channel
    value: Array
    bound: Array
    effect: Array


def adjustables(response: Response, role: str, x: Array, static: Array) -> list[Adjustable]:
    """The constants of one response, given its `static` predictions. Every one has an offset."""
    xp, regressor, channel = x.__array_namespace__(), uncorrected(response.regressor), response.channel
    centre, scale = response.transform.centre, response.transform.scale
    most = _MOST_ANGLE_DEG if role in ANGLES else _MOST_SHARE * abs(centre) + scale
    found = [Adjustable(Channel(f"{channel.name} offset", channel.unit), 0.0, most, 0 * static + 1)]
    if isinstance(regressor, BurnAngle):
        duration, half, shape = regressor.duration.value(x), regressor.half, 1 / regressor.exponent
        found.append(
            Adjustable(Channel("Wiebe k"), half, _MOST_SHAPE * half, duration * regressor.factor / half)
        )
        if regressor.is_shaped:
            found.append(
                Adjustable(Channel("Wiebe 1/n"), shape, _MOST_SHAPE * shape, duration * regressor.by_shape)
            )
    elif role == "imep" and isinstance(regressor, Correlation):
        point, (soc, duration) = regressor.intake.point(x), (stage.value(x) for stage in regressor.earlier)
        values = cycle_constants(xp.asarray(regressor.constants)[:, None], point)
        (c1, a0, a1, a2), (motored, fired) = values, cycle_terms(point, soc, duration)
        effects = [motored + (a0 + a1 * soc + a2 * soc**2) * fired, *(c1 * fired * soc**n for n in range(3))]
        bounds = _MOST_SHARE * c1, _MOST_SHARE * a0, 0.02, 0.001
        for unknown, value, bound, effect in zip(CYCLE, values, bounds, effects, strict=True):
            found.append(Adjustable(Channel(unknown.name), value, bound, effect * scale / regressor.scale))
    elif role == "imep":
        found.append(Adjustable(Channel(f"{channel.name} gain"), 1.0, _MOST_SHARE, static - centre))
    return found


@stored("combustion.adaptation")
@dataclass(frozen=True, eq=False)
class Adaptation:
    """What a model needs to follow measurements.

    Attributes:
        roles: Of each output; empty for one that has none.
        constants: Those that adapt. Each is `fitted + units * shift`.
        state: Where the next run starts.
    """

    roles: tuple[str, ...]
    constants: tuple[Channel, ...]
    fitted: Floats
    units: Floats
    estimator: Estimator
    state: Floats

    @classmethod
    def of(
        cls, responses: Sequence[Response], roles: tuple[str, ...], x: Floats, settings: Adapt
    ) -> "Adaptation":
        """For responses fitted at the coded inputs `x`."""
        sigma = np.array([
            np.sqrt(np.nanmean((r.measured - r.leave_one_out) ** 2)) + 1e-6 * (r.transform.scale or 1.0)
            for r in responses
        ])  # fmt: skip
        _, each = _evaluate(responses, roles, x)
        by_name = {constant.channel: constant for found in each for constant in found}
        sizes = np.zeros((len(by_name), len(responses)))
        for output, found in enumerate(each):
            for constant in found:
                sizes[list(by_name).index(constant.channel), output] = np.sqrt(np.mean(constant.effect**2))
        units = 1 / np.maximum((sizes / sigma).max(axis=1), 1e-12)
        fitted, bounds = np.array([(np.mean(c.value), np.mean(c.bound)) for c in by_name.values()]).T
        # Burn angles share the Wiebe constants, so all of theirs are forgotten together.
        shared = (sizes > 0).astype(float)
        coupled = np.minimum(shared @ shared.T @ shared @ shared.T @ shared, 1)
        outputs, is_imep = len(responses), np.array([role == "imep" for role in roles], dtype=float)
        weights = np.zeros((outputs, settings.memory * outputs)), np.zeros((outputs, x.shape[1] + outputs))
        limits = bounds / units, bounds @ sizes / sigma
        estimator = Estimator(
            sigma, *limits, coupled, is_imep, *weights, settings.forgetting, settings.outlier
        )
        adaptation = cls(roles, tuple(by_name), fitted, units, estimator, estimator.start())
        return adaptation._with_memory(responses, x, settings.memory) if settings.memory else adaptation

    def linearised(self, responses: Sequence[Response], x: Array) -> tuple[Array, Array]:
        """The `static` predictions and the `effects` of `Estimator.step`, with a row for each point."""
        xp = x.__array_namespace__()
        static, each = _evaluate(responses, self.roles, x)
        own = [{constant.channel: constant.effect for constant in found} for found in each]
        effects = [xp.stack([by.get(c, 0 * x[:, 0]) for c in self.constants], axis=1) for by in own]
        return static, xp.stack(effects, axis=1) * xp.asarray(self.units / self.estimator.sigma[:, None])

    def _with_memory(self, responses: Sequence[Response], x: Floats, memory: int) -> "Adaptation":
        """Regress the errors that adaptation leaves in the training rows on what came before each."""
        static, effects = self.linearised(responses, x)
        measured = np.column_stack([response.measured for response in responses])
        errors = self.estimator.scan(self.state, x, static, effects, measured)[1].errors
        now = np.hstack([x, static / self.estimator.sigma])
        lagged = [np.pad(errors, ((lag, 0), (0, 0)))[: len(x)] for lag in range(1, memory + 1)]
        causes = np.hstack([*lagged, np.diff(now, axis=0, prepend=now[:1])])
        ridge = np.diag(_ROWS_A_WEIGHT * np.mean(causes**2, axis=0) + 1e-9)
        weights = np.stack([
            np.linalg.solve(causes[known].T @ causes[known] + ridge, error[known] @ causes[known])
            for error, known in zip(errors.T, ~np.isnan(measured.T), strict=True)
        ])  # fmt: skip
        by_errors, by_changes = np.hsplit(weights, [memory * len(responses)])
        return replace(self, estimator=replace(self.estimator, by_errors=by_errors, by_changes=by_changes))


def _evaluate(
    responses: Sequence[Response], roles: Sequence[str], x: Array
) -> tuple[Array, list[list[Adjustable]]]:
    static = [response.value(response.regressor.mean(x)) for response in responses]
    each = [adjustables(r, role, x, value) for r, role, value in zip(responses, roles, static, strict=True)]
    return x.__array_namespace__().stack(static, axis=1), each
