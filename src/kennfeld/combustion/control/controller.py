"""The cycle-to-cycle controller: learn from the last cycle, then invert the model for the next."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from kennfeld.combustion.adaptive.constants import max_offset
from kennfeld.combustion.adaptive.estimator import MISFIRE_SHARE
from kennfeld.combustion.control.disturbance import DisturbanceEstimator, Estimate
from kennfeld.combustion.control.inverse import Inverse, clip
from kennfeld.combustion.control.settings import DEFAULT_GAIN, DEFAULT_OUTLIER, ControlSettings
from kennfeld.combustion.model import CombustionModel
from kennfeld.core.arrays import Array, Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.models.model import Model
from kennfeld.models.protocol import ModelFunction, State

MAX_REQUEST = 10  # measured ranges beyond the measured range; a larger number could overflow
MAX_OPEN_CYCLES = 20  # after more, the exported step says so in its status
PROBE_STEPS = 15
PROBE_CYCLES = 20

Value = TypeVar("Value")


class ControlState(NamedTuple):
    """What the controller keeps from one cycle for the next. Only `Controller` makes one.

    Attributes:
        open_cycles: For how many steps in a row a target has had no usable reading. The export's status
            reads the first array of a state.
        commands: The latest, in the order of the targets that they are paired with.
        has_commands: 1 once there are any for the rate limits to start from; else 0.
        has_cycle: 1 once there has been a cycle that a reading can belong to; else 0.
        request: The conditions and then the targets: the latest valid value of each.
        modelled: The model's prediction of the sensors for those commands.
        disturbance: The estimate that was added to it, for each target.
        point: The operating point, as the estimator takes it.
        estimate: The estimator's state.
    """

    open_cycles: Array
    commands: Array
    has_commands: Array
    has_cycle: Array
    request: Array
    modelled: Array
    disturbance: Array
    point: Array
    estimate: Estimate


class Controller:
    """Holds CA50 and IMEP, or other outputs of a model, at their targets from cycle to cycle.

    Each cycle it estimates the disturbance from the earlier errors, and inverts the model for the commands
    that give the targets in spite of it. It is immutable: all that changes is in the state.

    Args:
        model: A combustion model, or any other static one. Its inputs that are no actuators are conditions.
        actuators: The inputs that the controller sets, each with its lowest and highest command.
        targets: The outputs that it holds: as many as there are actuators.
        rate_limits: By actuator, the largest change from one cycle to the next. Default: none.
        gain: The share of an error that is corrected in the next cycle, once the estimate has settled.
        outlier: A reading this many standard deviations off counts only if the next one confirms it.

    Attributes:
        model: As given.
        settings: The other arguments.
        conditions: The names of the inputs that `step` is given.
        targets: The names of the outputs that it holds.
        actuators: The names of the commands, as given.
        imep: The name of the model's IMEP, if it has one.
        inverse: The model as a function of conditions and commands, and its inverse.
        sensors: The names of the readings that it uses: the targets, and IMEP to recognise a misfire.
        pairs: For each target, the actuator that holds it. At that one's limit, the target is given up.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"injection [deg]": range(11), "ca50 [deg]": range(15, 4, -1)}
        >>> model = Polynomial(degree=1).fit(data, inputs=["injection"], outputs=["ca50"])
        >>> controller = Controller(model, actuators={"injection": (0, 10)}, targets=["ca50"])
        >>> state, measured = controller.start(), {}
        >>> for cycle in range(5):
        ...     state, commands = controller.step(state, targets={"ca50": 8}, measured=measured)
        ...     measured = {"ca50": 16 - commands["injection"]}  # the engine burns 1 deg later than the model
        >>> round(commands["injection"], 1)
        8.0
    """

    def __init__(
        self,
        model: Model,
        *,
        actuators: Mapping[str, Sequence[float]],
        targets: Sequence[str],
        rate_limits: Mapping[str, float] | None = None,
        gain: float = DEFAULT_GAIN,
        outlier: float = DEFAULT_OUTLIER,
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(
                f"a controller cannot invert a {type(model).__name__}", remedy="give a fitted static model"
            )
        given = {"actuators": actuators, "targets": targets, "gain": gain, "outlier": outlier}
        self.model = model
        self.settings = ControlSettings(**given, rate_limits=rate_limits or {})  # type: ignore[arg-type]
        self.settings.check_names(model.inputs, model.outputs)
        self.actuators = tuple(self.settings.actuators)
        self.targets = self.settings.targets

        roles = _roles(model)
        self.imep = next((name for name, role in roles.items() if role == "imep"), None)
        self.sensors = self.targets
        if self.imep and self.imep not in self.targets:
            self.sensors += (self.imep,)
        self.inverse = Inverse.of(model, self.settings, list(self.sensors))
        self.conditions = tuple(model.inputs[at] for at in self.inverse.conditions)
        paired = [model.inputs[at] for at in self.inverse.actuators]
        self.pairs = dict(zip(self.targets, paired, strict=True))
        self._low, self._high = np.array([self.settings.actuators[name] for name in paired]).T
        self._max_change = np.array([self.settings.rate_limits.get(name, np.inf) for name in paired])
        self._max_change = np.minimum(self._max_change, self._high - self._low)

        # The measured range of the conditions and the targets.
        responses = [model.response(name) for name in self.targets]
        requests = np.column_stack(
            [model.boundary.points[:, self.inverse.conditions], *(own.measured for own in responses)]
        )
        self._box = Boundary(np.stack([np.nanmin(requests, axis=0), np.nanmax(requests, axis=0)]))
        self._estimator = DisturbanceEstimator(
            size=1 + requests.shape[1],
            max_disturbance=np.array([max_offset(own, roles[own.channel.name]) for own in responses]),
            noise=np.array([own.spread(np.zeros(1), np.array([own.noise]))[0] for own in responses]),
            gain=self.settings.gain,
            outlier=self.settings.outlier,
        )

    def __repr__(self) -> str:
        return f"<Controller: {self._pairs_in_words}>"

    @property
    def _pairs_in_words(self) -> str:
        return listing(f"{target} by {name}" for target, name in self.pairs.items())

    def start(self, commands: Mapping[str, float] | None = None) -> ControlState:
        """The state for the first `step`.

        Args:
            commands: Those that the engine is running with, for the rate limits to start from. Without them,
                the first cycle has no rate limits.
        """
        first = (self._low + self._high) / 2
        if commands is not None:
            first = _values("commands", _by_name("commands", commands), list(self.pairs.values()))
            if not np.isfinite(first).all():
                raise InputError(f"{dict(commands)} are not all finite", place="commands", remedy="omit them")
        request = (self._box.low + self._box.high) / 2
        return ControlState(
            open_cycles=np.zeros(1),
            commands=first,
            has_commands=np.array([float(commands is not None)]),
            has_cycle=np.zeros(1),
            request=request,
            modelled=np.zeros(len(self.sensors)),
            disturbance=np.zeros(len(self.targets)),
            point=self._point(request),
            estimate=self._estimator.start(),
        )

    def step(
        self,
        state: ControlState,
        *,
        conditions: Mapping[str, float] | None = None,
        targets: Mapping[str, float],
        measured: Mapping[str, float | None] | None = None,
    ) -> tuple[ControlState, dict[str, float]]:
        """One engine cycle. All values are in the units of the model's channels.

        Args:
            state: From `start`, or from the step before. It is not changed.
            conditions: Of the coming cycle. One that is NaN keeps its last value.
            targets: For the coming cycle, likewise.
            measured: The readings of the cycle before. One that is lost is left out, None or NaN.

        Returns:
            The next state, and the command for each actuator, which is always within its limits.

        Example:
            See `Controller`, whose example closes the loop.
        """
        self._require_state(state)
        targets = _by_name("targets", targets)
        given = [
            _values("conditions", _by_name("conditions", conditions), self.conditions),
            _values("targets", targets, self.targets),
            self._readings(_by_name("measured", measured)),
        ]
        for name in targets:
            if name not in self.targets:
                raise InputError(
                    f'the controller does not hold "{name}"',
                    place="targets",
                    remedy=f"it holds {listing(self.targets)}",
                )
        state, commands = self._step(state, np.concatenate(given))
        return state, dict(zip(self.actuators, commands.tolist(), strict=True))

    def disturbances(self, state: ControlState) -> dict[str, float]:
        """By target, how far the engine is estimated to lie above the model in the latest cycle."""
        self._require_state(state)
        return dict(zip(self.targets, state.disturbance.tolist(), strict=True))

    def used(self, state: ControlState) -> dict[str, bool]:
        """By target, whether the latest step learnt from its reading. While it does not, the loop is open."""
        self._require_state(state)
        return dict(zip(self.targets, (state.estimate.used > 0).tolist(), strict=True))

    def limits(self, commands: Array, has_commands: Array) -> tuple[Array, Array]:
        """The lowest and the highest commands that may follow these. Both are in the order of `pairs`."""
        xp = commands.__array_namespace__()
        reach = xp.where(has_commands > 0, self._max_change, self._high - self._low)
        return clip(commands - reach, self._low, self._high), clip(commands + reach, self._low, self._high)

    def channel(self, name: str) -> Channel:
        """An input or an output of the model, with its unit."""
        if name in self.model.inputs:
            return self.model.input_channels[self.model.inputs.index(name)]
        return self.model.response(name).channel

    def functions(self) -> list[ModelFunction]:
        """What is exported: `step`, from the conditions, the targets and the readings to the commands."""

        def flatten(state: ControlState) -> State:
            return (*state[:-1], *state.estimate)

        def start(unused: Array) -> State:
            return tuple(unused.__array_namespace__().asarray(part) for part in flatten(self.start()))

        def step(flat: State, given: Array) -> tuple[State, Array]:
            own = len(ControlState._fields) - 1
            state, commands = self._step(ControlState._make([*flat[:own], Estimate(*flat[own:])]), given)
            return flatten(state), commands

        def labelled(word: str, names: Sequence[str]) -> list[Channel]:
            return [Channel(f"{word} {name}", self.channel(name).unit) for name in names]

        no_range = np.full(len(self.sensors), np.nan)
        function = ModelFunction(
            description=f"A controller that holds {self._pairs_in_words}. Step it once before each engine "
            "cycle, with the measurements of the cycle before, or NaN where there are none",
            inputs=(
                *map(self.channel, self.conditions),
                *labelled("target", self.targets),
                *labelled("measured", self.sensors),
            ),
            outputs=tuple(map(self.channel, self.actuators)),
            low=np.concatenate([self._box.low, no_range]),
            high=np.concatenate([self._box.high, no_range]),
            step=step,
            probes=self._probes(),
            start=start,
            max_extrapolation=MAX_OPEN_CYCLES,
            flagged_state=f"the loop has been open for more than {MAX_OPEN_CYCLES} cycles",
        )
        return [function]

    def sample_requests(self, count: int, rng: np.random.Generator) -> Floats:
        """Conditions and targets that can be met: random rows of the model, far from the limits."""
        rows = self.model.boundary.points
        commands = np.clip(rows[:, self.inverse.actuators], self._low, self._high)
        room = np.minimum(commands - self._low, self._high - commands) / (self._high - self._low)
        roomier_half = np.argsort(-room.min(axis=1), kind="stable")[: (len(rows) + 1) // 2]
        chosen = rng.choice(roomier_half, count, replace=count > len(roomier_half))
        conditions = rows[chosen][:, self.inverse.conditions]
        targets = self.inverse.predict(conditions, commands[chosen])[:, : len(self.targets)]
        return np.hstack([conditions, targets])

    def _step(self, state: ControlState, given: Array) -> tuple[ControlState, Array]:
        """`step` on the array API. `given` holds the conditions, the targets and the sensors' readings."""
        xp = given.__array_namespace__()
        count = len(self.targets)
        box = self._box
        request = given[: -len(self.sensors)]
        request = xp.where(xp.isfinite(request), request, state.request)
        request = clip(request, box.low - MAX_REQUEST * box.span, box.high + MAX_REQUEST * box.span)
        conditions = request[:-count]
        targets = request[-count:]

        # Learn from the last cycle.
        residuals = given[-len(self.sensors) :] - state.modelled
        is_valid = (state.has_cycle > 0) & ~self._misfired(state, given[-len(self.sensors) :])
        residuals = xp.where(is_valid, residuals[:count], xp.nan)
        estimate = self._estimator.correct(state.estimate, state.point, residuals)

        # Ask the model for the targets less the disturbance.
        disturbance = self._estimator.at(estimate, self._point(request))
        low, high = self.limits(state.commands, state.has_commands)
        wanted = targets - disturbance
        commands = self.inverse.solve(conditions, wanted, start=state.commands, low=low, high=high)

        # The coming reading belongs to where these commands lead. At a limit, that is not the target.
        modelled = self.inverse.predict(conditions[None, :], commands[None, :])[0, :]
        point = self._point(xp.concat([conditions, modelled[:count] + disturbance]))
        following = ControlState(
            open_cycles=xp.where(xp.min(estimate.used) > 0, 0.0, state.open_cycles + 1),
            commands=commands,
            has_commands=xp.ones(1, dtype=given.dtype),
            has_cycle=xp.ones(1, dtype=given.dtype),
            request=request,
            modelled=modelled,
            disturbance=disturbance,
            point=point,
            estimate=self._estimator.advance(estimate, point - state.point),
        )
        paired = list(self.pairs.values())
        return following, xp.stack([commands[paired.index(name)] for name in self.actuators])

    def _misfired(self, state: ControlState, readings: Array) -> Array:
        """Is IMEP below half of what was expected, and by more than its noise explains?"""
        if self.imep is None:
            return np.False_
        at = self.sensors.index(self.imep)
        response = self.model.response(self.imep)
        expected = state.modelled[at]
        if self.conditions:
            # A load below the model's rows is no misfire.
            xp = readings.__array_namespace__()
            beyond = self.inverse.effect_beyond_margin(state.request[: len(self.conditions)])
            expected = expected + xp.minimum(beyond[at], 0.0)
        noise_variance = (response.noise * response.transform.scale) ** 2
        if at < len(self.targets):
            expected = expected + state.disturbance[at]
            noise_variance = state.estimate.noise_variance[at]
        is_outlier = readings[at] < expected - self.settings.outlier * noise_variance**0.5
        return is_outlier & (readings[at] < MISFIRE_SHARE * expected)

    def _point(self, request: Array) -> Array:
        """A 1, and the conditions and targets coded from -1 to 1. Beyond that the disturbance stays."""
        xp = request.__array_namespace__()
        return xp.concat([xp.ones_like(request[:1]), clip(self._box.code(request), -1.0, 1.0)])

    def _readings(self, measured: Mapping[str, float | None]) -> Floats:
        """NaN for a sensor that is left out. A misspelt name would leave the loop open, so it is refused."""
        lacks_target = any(name not in measured for name in self.targets)
        absent = [name.casefold() for name in self.sensors if name not in measured]
        for name in measured:
            is_known = name in (*self.model.inputs, *self.model.outputs)
            if not is_known and (lacks_target or str(name).casefold() in absent):
                raise InputError(
                    f'the model has no output "{name}"',
                    place="measured",
                    remedy=suggestion(str(name), self.sensors),
                )
        return _values("measured", dict.fromkeys(self.sensors) | dict(measured), self.sensors)

    def _require_state(self, state: ControlState) -> None:
        shape = (len(self.targets), self._estimator.size)
        if not isinstance(state, ControlState) or state.estimate.weights.shape != shape:
            raise InputError("this is no state of this controller", remedy="begin with its start()")

    def _probes(self) -> Floats:
        """The inputs of a closed loop around the model, with a disturbance, noise and every kind of fault."""
        rng = np.random.default_rng(0)
        count = len(self.targets)
        requests = self.sample_requests(PROBE_STEPS, rng)
        requests[PROBE_STEPS // 2, -count:] = self._box.high[-count:] + self._box.span[-count:]
        sizes = np.zeros(len(self.sensors))
        sizes[:count] = self._estimator.max_disturbance
        state = self.start()
        readings = np.full(len(self.sensors), np.nan)
        rows = []
        for cycle, request in enumerate(np.repeat(requests, PROBE_CYCLES, axis=0)):
            rows.append(np.concatenate([request, readings]))
            state, _ = self._step(state, rows[-1])
            disturbance = 0.1 if cycle < 5.5 * PROBE_CYCLES else -0.05
            readings = state.modelled + sizes * (disturbance + 0.01 * rng.standard_normal(len(sizes)))
            if cycle % 7 == 6:
                readings[:] = np.nan
            if cycle % 31 == 30:  # a misfire, or else an outlier
                readings[:] = 0.0
        return np.array(rows)


def _roles(model: Model) -> dict[str, str]:
    """By output. In a model without roles, an output plays the role of its own name."""
    if isinstance(model, CombustionModel):
        return dict(zip(model.outputs, model.adaptation.roles, strict=True))
    return {name: name.casefold() for name in model.outputs}


def _by_name(place: str, given: Mapping[str, Value] | None) -> dict[str, Value]:
    """A mapping, or a row of a data frame, as a dict."""
    if given is None:
        return {}
    if not hasattr(given, "keys"):
        raise InputError(
            f"it is of the type {type(given).__name__}", place=place, remedy="give a dict of numbers by name"
        )
    return dict(given)


def _values(place: str, given: Mapping[str, float | None], names: Sequence[str]) -> Floats:
    """One number for each of the names; NaN for None."""
    values = []
    for name in names:
        if name not in given:
            raise InputError(f'"{name}" is missing', place=place, remedy=f"give {listing(names)}")
        try:
            values.append(np.asarray(given[name], dtype=float).item())
        except (TypeError, ValueError):
            raise InputError(
                f'"{name}" is {given[name]!r}', place=place, value=given[name], remedy="give one number"
            ) from None
    return np.array(values, dtype=float)
