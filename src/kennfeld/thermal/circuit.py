"""A heat network as the user declares it. Its numbers are the constants' first guesses."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.formulas.expressions import Expression
from kennfeld.core.settings import Settings
from kennfeld.physics.heat import Arrangement

MAX_NODES = 12
MAX_CONSTANTS = 200


def _as_terms(given: Any) -> Any:
    """A bare number is short for `{ "1" = number }`."""
    return given if isinstance(given, dict) else {"1": given}


# A sum: each formula, cut off at zero, times its constant.
Terms = Annotated[dict[str, PositiveFloat], Field(min_length=1), BeforeValidator(_as_terms)]


class Node(Settings):
    """A mass of one temperature. If it is named like an output, it is that output.

    Attributes:
        capacity: The heat capacity, in J/K.
        starts_as: For a node that is not measured, the output whose start value it takes. Default: the first.
    """

    capacity: PositiveFloat
    starts_as: str | None = None


class HeatSource(Settings):
    """Heat into a node.

    Attributes:
        into: The node's name.
        watts: A sum of formulas, each with the constant that multiplies it.
    """

    into: str
    watts: Terms


class Conductance(Settings):
    """A path between two nodes, or from a node to an input that is a temperature.

    Attributes:
        between: The names of its two ends.
        watts_per_kelvin: A sum of formulas, each with the constant that multiplies it.
    """

    between: tuple[str, str]
    watts_per_kelvin: Terms


class Exchanger(Settings):
    """A heat exchanger by effectiveness and NTU.

    Attributes:
        between: The names of its two sides: nodes, or a node and an input that is a temperature.
        ua: Its transfer coefficient times its area, in W/K.
        flows: Mass flow times specific heat on each side, in W/K.
        arrangement: Counter flow, or cross flow with both streams mixed.
    """

    between: tuple[str, str]
    ua: PositiveFloat
    flows: tuple[Terms, Terms]
    arrangement: Arrangement = "counter"


class Thermostat(Settings):
    """A signal that rises with a node's temperature. Named like an input, it replaces that command.

    Attributes:
        node: The node whose temperature it follows.
        opens: The temperature at half its stroke, in degC.
        band: The kelvins from 12% to 88% of its stroke.
        lag: Its time constant, in seconds.
        full: The signal at full stroke.

    Example:
        >>> Thermostat(node="coolant", opens=90, band=8).constants("valve")
        {'valve.opens': 90.0, 'valve.band': 8.0, 'valve.lag': 10}
    """

    node: str
    opens: PositiveFloat
    band: PositiveFloat = 5
    lag: PositiveFloat = 10
    full: PositiveFloat = 1

    def constants(self, name: str) -> dict[str, float]:
        """Those that can be fitted, for a thermostat of this name."""
        return {f"{name}.opens": self.opens, f"{name}.band": self.band, f"{name}.lag": self.lag}


class Circuit(Settings):
    """Nodes and what joins them, each by its name.

    Attributes:
        nodes: The masses.
        sources: Heat into them.
        conductances: Paths whose heat flow is proportional to the difference of two temperatures.
        exchangers: Paths through a heat exchanger.
        thermostats: Signals that formulas can use.
        fixed: The constants, or whole parts, that are not fitted. Temperatures show only the ratios of
            heat, conductance and capacity, so by default this is the first node's capacity.

    Example:
        >>> circuit = Circuit(
        ...     nodes={"oil": {"capacity": 12e3}},
        ...     sources={"friction": {"into": "oil", "watts": {"rpm": 0.4}}},
        ...     conductances={"sump": {"between": ["oil", "ambient"], "watts_per_kelvin": 8}},
        ... )
        >>> circuit.free()
        ['friction.watts[rpm]', 'sump.watts_per_kelvin[1]']
    """

    nodes: dict[str, Node] = Field(min_length=1, max_length=MAX_NODES)
    sources: dict[str, HeatSource] = Field(default_factory=dict)
    conductances: dict[str, Conductance] = Field(default_factory=dict)
    exchangers: dict[str, Exchanger] = Field(default_factory=dict)
    thermostats: dict[str, Thermostat] = Field(default_factory=dict)
    fixed: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        parts = [*self.nodes, *self.sources, *self.conductances, *self.exchangers, *self.thermostats]
        for name in parts:
            if parts.count(name) > 1:
                raise InputError(f'two parts are named "{name}"', remedy="rename one")
        self._require_attached_parts()
        constants = list(self.guesses())
        if len(constants) > MAX_CONSTANTS:
            raise InputError(f"there are {len(constants)} constants, and the limit is {MAX_CONSTANTS}")
        known = [*parts, *constants]
        for name in self.fixed or ():
            if name not in known:
                raise InputError(
                    f'there is no constant "{name}"', place="fixed", remedy=suggestion(name, known)
                )
        return self

    @property
    def paths(self) -> dict[str, tuple[str, str]]:
        """The two ends of each conductance and exchanger."""
        parts: dict[str, Any] = self.conductances | self.exchangers
        return {name: part.between for name, part in parts.items()}

    @property
    def surroundings(self) -> list[str]:
        """The inputs that are the far end of a path."""
        ends = dict.fromkeys(end for pair in self.paths.values() for end in pair)
        return [end for end in ends if end not in self.nodes]

    @property
    def signals(self) -> set[str]:
        """The inputs and thermostats that formulas use."""
        return {name for _, terms in self.sums() for name in _names_in(terms)}

    def sums(self) -> Iterator[tuple[str, dict[str, float]]]:
        """Each sum of terms, by the name that its constants begin with."""
        for name, source in self.sources.items():
            yield f"{name}.watts", source.watts
        for name, conductance in self.conductances.items():
            yield f"{name}.watts_per_kelvin", conductance.watts_per_kelvin
        for name, exchanger in self.exchangers.items():
            yield f"{name}.flow1", exchanger.flows[0]
            yield f"{name}.flow2", exchanger.flows[1]

    def guesses(self) -> dict[str, float]:
        """Every constant by its name, such as `oil.capacity` or `radiator.flow2[fan]`."""
        constants = {f"{name}.capacity": node.capacity for name, node in self.nodes.items()}
        for key, terms in self.sums():
            constants |= {f"{key}[{formula}]": value for formula, value in terms.items()}
        for name, exchanger in self.exchangers.items():
            constants[f"{name}.ua"] = exchanger.ua
        for name, thermostat in self.thermostats.items():
            constants |= thermostat.constants(name)
        return constants

    def free(self) -> list[str]:
        """The constants that are fitted."""
        fixed = self.fixed
        if fixed is None:
            first_node = next(iter(self.nodes))
            fixed = (f"{first_node}.capacity",)
        of_fixed_parts = tuple(f"{name}." for name in fixed)
        return [name for name in self.guesses() if name not in fixed and not name.startswith(of_fixed_parts)]

    def check(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        """Raise unless the circuit can run on these inputs and give these outputs."""
        for name in outputs:
            if name not in self.nodes:
                raise InputError(f'the output "{name}" is no node', remedy=suggestion(name, self.nodes))
        for name, node in self.nodes.items():
            if name in inputs:
                raise InputError(f'"{name}" is both a node and an input', remedy="rename the node")
            if node.starts_as is not None and node.starts_as not in outputs:
                raise InputError(
                    f'{name}: "{node.starts_as}" is no output', remedy=suggestion(node.starts_as, outputs)
                )
        for name in self.surroundings:
            if name not in inputs:
                raise InputError(
                    f'"{name}" is no node or input', remedy=suggestion(name, [*self.nodes, *inputs])
                )
        signals = [*inputs, *self.thermostats]
        for key, terms in self.sums():
            with located(key):
                for name in _names_in(terms):
                    if name in self.nodes:
                        raise InputError(
                            f'a formula cannot use the node "{name}"', remedy="add a thermostat on it"
                        )
                    if name not in signals:
                        raise InputError(
                            f'"{name}" is no input or thermostat', remedy=suggestion(name, signals)
                        )

    def _require_attached_parts(self) -> None:
        """Each source and thermostat must be on a node, and so must one end of each path."""
        attached_to = {name: source.into for name, source in self.sources.items()}
        attached_to |= {name: thermostat.node for name, thermostat in self.thermostats.items()}
        for name, (one, other) in self.paths.items():
            if one == other:
                raise InputError(f'{name} joins "{one}" to itself', remedy="name two different ends")
            attached_to[name] = other if other in self.nodes else one
        for name, node in attached_to.items():
            if node not in self.nodes:
                raise InputError(f'{name}: "{node}" is no node', remedy=suggestion(node, self.nodes))


def _names_in(terms: dict[str, float]) -> list[str]:
    return [name for formula in terms for name in Expression.parse(formula).names]
