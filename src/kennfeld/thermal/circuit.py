"""A heat network as the user declares it. Its numbers are the constants' first guesses."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.formulas.expressions import Expression
from kennfeld.core.settings import Settings
from kennfeld.physics.heat import Arrangement

MAX_NODES, MAX_CONSTANTS = 12, 200

# A sum: each formula, cut off at zero, times its constant. A bare number is short for `{ "1" = number }`.
Terms = Annotated[
    dict[str, PositiveFloat],
    Field(min_length=1),
    BeforeValidator(lambda given: given if isinstance(given, dict) else {"1": given}),
]


class Node(Settings):
    """A mass of one temperature. If it is named like an output, it is that output.

    Attributes:
        capacity: In J/K.
        starts_as: For a node that is not measured, the output whose start value it takes. Default: the first.
    """

    capacity: PositiveFloat
    starts_as: str | None = None


class Source(Settings):
    """Heat into a node."""

    into: str
    watts: Terms


class Conductance(Settings):
    """A path between two nodes, or from a node to an input that is a temperature."""

    between: tuple[str, str]
    watts_per_kelvin: Terms


class Exchanger(Settings):
    """A heat exchanger by effectiveness and NTU.

    Attributes:
        ua: Its transfer coefficient times its area, in W/K.
        flows: Mass flow times specific heat on each side, in W/K.
    """

    between: tuple[str, str]
    ua: PositiveFloat
    flows: tuple[Terms, Terms]
    arrangement: Arrangement = "counter"


class Thermostat(Settings):
    """A signal that rises with a node's temperature. Named like an input, it replaces that command.

    Attributes:
        opens: The temperature at half its stroke, in degC.
        band: The kelvins from 12% to 88% of its stroke.
        lag: Its time constant, in seconds.
        full: The signal at full stroke.
    """

    node: str
    opens: PositiveFloat
    band: PositiveFloat = 5
    lag: PositiveFloat = 10
    full: PositiveFloat = 1


class Circuit(Settings):
    """Nodes and what joins them, each by its name.

    Attributes:
        fixed: The constants, or whole parts, that are not fitted. Temperatures show only the ratios of
            heat, conductance and capacity, so by default this is the first node's capacity.
    """

    nodes: dict[str, Node] = Field(min_length=1, max_length=MAX_NODES)
    sources: dict[str, Source] = Field(default_factory=dict)
    conductances: dict[str, Conductance] = Field(default_factory=dict)
    exchangers: dict[str, Exchanger] = Field(default_factory=dict)
    thermostats: dict[str, Thermostat] = Field(default_factory=dict)
    fixed: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        parts = [*self.nodes, *self.sources, *self.conductances, *self.exchangers, *self.thermostats]
        if twice := [name for name in parts if parts.count(name) > 1]:
            raise InputError(f'two parts are named "{twice[0]}"; rename one')
        needed = {name: source.into for name, source in self.sources.items()}
        needed |= {name: thermostat.node for name, thermostat in self.thermostats.items()}
        for name, (one, other) in self.paths.items():
            if one == other:
                raise InputError(f'{name} joins "{one}" to itself; name two different ends')
            needed[name] = other if other in self.nodes else one
        for name, node in needed.items():
            if node not in self.nodes:
                raise InputError(f'{name}: "{node}" is no node; {suggestion(node, self.nodes)}')
        if len(guesses := self.guesses()) > MAX_CONSTANTS:
            raise InputError(f"there are {len(guesses)} constants, and the limit is {MAX_CONSTANTS}")
        for name in self.fixed or ():
            if name not in (known := [*parts, *guesses]):
                raise InputError(f'fixed: there is no constant "{name}"; {suggestion(name, known)}')
        return self

    @property
    def paths(self) -> dict[str, tuple[str, str]]:
        """The two ends of each conductance and exchanger."""
        parts: dict[str, Any] = self.conductances | self.exchangers
        return {name: part.between for name, part in parts.items()}

    @property
    def surroundings(self) -> list[str]:
        """The inputs that are the far end of a path."""
        return list(dict.fromkeys(e for ends in self.paths.values() for e in ends if e not in self.nodes))

    @property
    def signals(self) -> set[str]:
        """The inputs and thermostats that formulas use."""
        return {name for _, terms in self.sums() for text in terms for name in Expression.parse(text).names}

    def sums(self) -> Iterator[tuple[str, dict[str, float]]]:
        """Each sum of terms, by the name that its constants begin with."""
        yield from ((f"{name}.watts", part.watts) for name, part in self.sources.items())
        yield from ((f"{n}.watts_per_kelvin", p.watts_per_kelvin) for n, p in self.conductances.items())
        for name, exchanger in self.exchangers.items():
            yield from ((f"{name}.flow{side}", terms) for side, terms in enumerate(exchanger.flows, start=1))

    def guesses(self) -> dict[str, float]:
        """Every constant by its name, such as `oil.capacity` or `radiator.flow2[fan]`."""
        found = {f"{name}.capacity": node.capacity for name, node in self.nodes.items()}
        found |= {
            f"{key}[{formula}]": value for key, terms in self.sums() for formula, value in terms.items()
        }
        found |= {f"{name}.ua": exchanger.ua for name, exchanger in self.exchangers.items()}
        for name, thermostat in self.thermostats.items():
            found |= {f"{name}.{key}": getattr(thermostat, key) for key in ("opens", "band", "lag")}
        return found

    def free(self) -> list[str]:
        """The constants that are fitted."""
        fixed = (f"{next(iter(self.nodes))}.capacity",) if self.fixed is None else self.fixed
        return [
            name for name in self.guesses() if not any(name == f or name.startswith(f"{f}.") for f in fixed)
        ]

    def check(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Raise unless the circuit can run on these inputs and give these outputs."""
        for name in outputs:
            if name not in self.nodes:
                raise InputError(f'the output "{name}" is no node; {suggestion(name, self.nodes)}')
        for name, node in self.nodes.items():
            if name in inputs:
                raise InputError(f'"{name}" is both a node and an input; rename the node')
            if node.starts_as is not None and node.starts_as not in outputs:
                raise InputError(
                    f'{name}: "{node.starts_as}" is no output; {suggestion(node.starts_as, outputs)}'
                )
        for name in self.surroundings:
            if name not in inputs:
                raise InputError(f'"{name}" is no node or input; {suggestion(name, [*self.nodes, *inputs])}')
        signals = [*inputs, *self.thermostats]
        for key, terms in self.sums():
            with located(key):
                for name in (name for formula in terms for name in Expression.parse(formula).names):
                    if name in self.nodes:
                        raise InputError(f'a formula cannot use the node "{name}"; add a thermostat on it')
                    if name not in signals:
                        raise InputError(f'"{name}" is no input or thermostat; {suggestion(name, signals)}')
