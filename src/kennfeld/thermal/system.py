"""A heat network in motion: its flows and its step."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from kennfeld.core.arrays import Array, Floats
from kennfeld.core.formulas.expressions import Expression
from kennfeld.core.stored import stored
from kennfeld.models.dynamic.loops import scan
from kennfeld.models.dynamic.system import State, System, padded, scanner, through_time
from kennfeld.physics.heat import advance, exchanger_conductance, opening
from kennfeld.thermal.circuit import Circuit
from kennfeld.thermal.correction import LAGS_S, Correction, remember

LONGEST_STEP_S = 2.0  # a thermostat that is looked at less often hunts
_MOST_SUBSTEPS, _ORIGINS = 1000, 1024
_LARGEST_TERM = 1e15  # a formula that divides by zero must not give an infinite flow

_parsed = cache(Expression.parse)
_declared = cache(Circuit.model_validate_json)


@stored("thermal.circuit")
@dataclass(frozen=True, eq=False, repr=False)
class CircuitSystem(System):
    """A circuit with its constants. Its state is one array: the nodes in degC, thermostats, then lags.

    In a hybrid each constant has the shape (members, 1), and so has each row of the state.

    Attributes:
        declaration: The `Circuit`, as JSON.
        celsius: For the outputs and the surroundings, the gain and the offset that take each to degC.
        uncertainty: The relative standard error of each fitted constant.
        lagged: The inputs whose history a hybrid sees, each with its value before the start.
        conversions: For each formula that needs conversions of units, the formula with them written out.
    """

    declaration: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    celsius: dict[str, tuple[float, float]]
    seconds: float
    constants: dict[str, Array]
    uncertainty: dict[str, float] = field(default_factory=dict)
    correction: Correction | None = None
    lagged: dict[str, float] = field(default_factory=dict)
    conversions: dict[str, str] = field(default_factory=dict)

    @property
    def circuit(self) -> Circuit:
        """The declaration, parsed."""
        return _declared(self.declaration)

    def describe(self) -> str:
        text = f"heat network of {len(self.circuit.nodes)} nodes and {len(self.constants)} constants"
        if self.correction is None:
            return text
        weights = self.correction.weights
        members, each = len(weights["head"]), sum(w[0].size for w in weights.values())
        return f"{text}, scaled by {members} networks of {each} weights"

    def start(self, initial: Array) -> State:
        xp = initial.__array_namespace__()
        return (xp.stack(self._first_rows(initial, xp)),)

    def step(self, state: State, inputs: Array) -> tuple[State, Array]:
        xp = inputs.__array_namespace__()
        return (self.later(state[0], inputs),), self._pooled(self.readings(state[0], xp), xp)

    def later(self, rows: Array, inputs: Array) -> Array:
        """The state one step later."""
        xp = inputs.__array_namespace__()

        def substep(rows: Array, _: Any = None) -> tuple[Array, Array]:
            rows = xp.stack(self._later_rows([rows[k] for k in range(len(rows))], inputs, xp))
            return rows, rows[0]

        return substep(rows)[0] if self._substeps == 1 else scan(substep, rows, xp.zeros(self._substeps))[0]

    def variance(self, state: State) -> Array:
        if self.correction is None:
            return 0.0
        xp = state[0].__array_namespace__()
        members = self.readings(state[0], xp)
        return self._pooled((members - self._pooled(members, xp)[:, None, None]) ** 2, xp)

    def ahead(self, x: Floats, y: Floats, steps: int) -> Floats:
        """The measured nodes take each reading as it comes, and the whole state runs on from there."""
        import jax

        states = through_time(self._observe, self.start(y[0]), np.hstack([x, y]))
        states, parts = states[:-steps], []
        with jax.enable_x64(True):
            for first in range(0, len(states), _ORIGINS):
                state = (padded(states[first : first + _ORIGINS], _ORIGINS),)
                for k in range(first, first + steps + 1):
                    state, outputs = self._side_by_side(state, padded(x[k : k + _ORIGINS], _ORIGINS))
                parts.append(np.asarray(outputs))
        return np.concatenate(parts)[: len(states)]

    def _first_rows(self, initial: Array, xp: Any) -> list[Array]:
        """The rows of the first state. Thermostats start at rest."""
        read = {name: self._in_celsius(name, initial[k]) for k, name in enumerate(self.outputs)}
        c, circuit = self._constants(xp), self.circuit
        members = xp.zeros_like(c[f"{self.outputs[0]}.capacity"] * initial[0])
        nodes = {
            name: members + read[name if name in read else node.starts_as or self.outputs[0]]
            for name, node in circuit.nodes.items()
        }
        strokes = [
            opening(nodes[t.node], c[f"{n}.opens"], c[f"{n}.band"]) for n, t in circuit.thermostats.items()
        ]
        return [*nodes.values(), *strokes, *(members + v for v in self.lagged.values() for _ in LAGS_S)]

    def _later_rows(self, rows: Sequence[Array], inputs: Array, xp: Any) -> list[Array]:
        """The rows of the state one substep later. Thermostats move first, which centres them in time."""
        c, circuit, seconds = self._constants(xp), self.circuit, self.seconds / self._substeps
        nodes, strokes = dict(zip(circuit.nodes, rows, strict=False)), []
        for (name, thermostat), stroke in zip(circuit.thermostats.items(), rows[len(nodes) :], strict=False):
            aim = opening(nodes[thermostat.node], c[f"{name}.opens"], c[f"{name}.band"])
            strokes.append(aim + (stroke - aim) * xp.exp(-seconds / c[f"{name}.lag"]))
        signals, lags = self._signals(inputs, [*strokes, *rows[len(nodes) + len(strokes) :]])
        sizes, place = self.sizes(nodes, signals, xp), {name: k for k, name in enumerate(nodes)}
        heat = [sum(sizes[name] for name, s in circuit.sources.items() if s.into == node) for node in nodes]
        links, losses = [], []
        for name, ends in circuit.paths.items():
            near, far = ends if ends[0] in nodes else ends[::-1]
            if far in nodes:
                links.append((place[near], place[far], sizes[name]))
            else:
                losses.append((place[near], signals[far], sizes[name]))
        capacities = [c[f"{name}.capacity"] for name in nodes]
        return [*advance(list(nodes.values()), capacities, heat, links, losses, seconds), *strokes, *lags]

    def _signals(self, inputs: Array, rows: Sequence[Array]) -> tuple[dict[str, Array], list[Array]]:
        """What formulas and networks see, with the surroundings in degC; and the lags one substep later."""
        found = {name: self._in_celsius(name, inputs[k]) for k, name in enumerate(self.inputs)}
        thermostats = self.circuit.thermostats
        found |= {name: t.full * stroke for (name, t), stroke in zip(thermostats.items(), rows, strict=False)}
        lagged = {name: found[name] for name in self.lagged}
        features, lags = remember(lagged, rows[len(thermostats) :], self.seconds / self._substeps)
        return found | features, lags

    def sizes(self, nodes: Mapping[str, Array], signals: Mapping[str, Array], xp: Any) -> dict[str, Array]:
        """The watts of each source, and the W/K of each path. None is negative."""
        c, circuit = self._constants(xp), self.circuit

        def term(formula: str) -> Array:
            formula = self.conversions.get(formula, formula)
            value = _parsed(formula)(signals, xp)
            if not _parsed(formula).names:
                return max(float(_parsed(formula)({})), 0.0)
            return xp.where(value > 0, xp.minimum(value, _LARGEST_TERM), 0)

        sums = {key: sum(c[f"{key}[{f}]"] * term(f) for f in terms) for key, terms in circuit.sums()}
        sizes = {name: sums[f"{name}.watts"] for name in circuit.sources}
        sizes |= {name: sums[f"{name}.watts_per_kelvin"] for name in circuit.conductances}
        for name, exchanger in circuit.exchangers.items():
            flows = sums[f"{name}.flow1"], sums[f"{name}.flow2"]
            sizes[name] = exchanger_conductance(c[f"{name}.ua"], *flows, exchanger.arrangement)
        if self.correction is None:
            return sizes
        zeros = xp.zeros_like(next(iter(nodes.values())))
        factors = self.correction.factors([*(zeros + s for s in signals.values()), *nodes.values()], xp)
        return {name: size * factors[:, k] for k, (name, size) in enumerate(sizes.items())}

    def readings(self, rows: Array, xp: Any) -> Array:
        """The outputs in their own units, of each member."""
        nodes, lines = list(self.circuit.nodes), self.celsius
        return xp.stack(
            [(rows[nodes.index(name)] - lines[name][1]) / lines[name][0] for name in self.outputs]
        )

    def states(self, initial: Floats, x: Floats) -> Floats:
        """The state at each instant of a free run."""
        blind = np.full((len(x), len(initial)), np.nan)
        return through_time(self._observe, self.start(initial), np.hstack([x, blind]))

    def history(self, initial: Floats, x: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The nodes and the signals of a free run, with time on the last axis."""
        states, nodes = self.states(initial, x), self.circuit.nodes
        rows = list(np.moveaxis(states if states.ndim == 2 else states[..., 0], 0, -1))
        return dict(zip(nodes, rows, strict=False)), self._signals(x.T, rows[len(nodes) :])[0]

    def with_constants(self, constants: Mapping[str, Array]) -> "CircuitSystem":
        """A copy in which these constants have other values."""
        return replace(self, constants=self.constants | dict(constants))

    @property
    def _substeps(self) -> int:
        is_linear = not self.circuit.thermostats and self.correction is None
        return 1 if is_linear else min(math.ceil(self.seconds / LONGEST_STEP_S - 1e-9), _MOST_SUBSTEPS)

    def _constants(self, xp: Any) -> dict[str, Array]:
        return {name: xp.asarray(value) for name, value in self.constants.items()}

    def _in_celsius(self, name: str, value: Array) -> Array:
        gain, offset = self.celsius.get(name, (1, 0))
        return value if (gain, offset) == (1, 0) else gain * value + offset

    def _pooled(self, members: Array, xp: Any) -> Array:
        return members if members.ndim == 1 else xp.sum(members[:, :, 0], axis=1) / members.shape[1]

    @cached_property
    def _side_by_side(self) -> Callable[..., Any]:
        import jax

        return jax.jit(jax.vmap(self.step))

    @cached_property
    def _observe(self) -> Callable[..., Any]:
        def observe(state: State, row: Array) -> tuple[State, Array]:
            xp, rows = row.__array_namespace__(), list(state[0])
            for name, reading in zip(self.outputs, row[len(self.inputs) :], strict=True):
                k = list(self.circuit.nodes).index(name)
                rows[k] = xp.where(xp.isnan(reading), rows[k], self._in_celsius(name, reading))
            return self.step((xp.stack(rows),), row[: len(self.inputs)])[0], xp.stack(rows)

        return scanner(observe)
