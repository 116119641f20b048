"""Heat exchangers, and a step through time for lumped masses that exchange heat."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from kennfeld.core.arrays import Array
from kennfeld.physics.namespace import namespace

Arrangement: TypeAlias = Literal["counter", "cross"]

_TRICKLE = 1e-3  # W/K: a stream that stands still would divide by zero


def exchanger_conductance(ua: Array, one: Array, other: Array, arrangement: Arrangement = "counter") -> Array:
    """Effectiveness times the smaller capacity rate: watts per kelvin between the two inlets.

    These are the usual effectiveness-NTU relations, for counterflow and for crossflow with both streams
    mixed, rearranged so that they need not know which of the rates `one` and `other`, in W/K, is smaller.
    """
    xp = namespace(ua, one, other)
    a, b = 0.5 / (one + _TRICKLE), 0.5 / (other + _TRICKLE)
    if arrangement == "cross":
        return 1 / (a + b + a / xp.tanh(ua * a) + b / xp.tanh(ua * b) - 1 / ua)
    imbalance = ua * xp.abs(a - b) + 1e-6
    return 1 / (a + b + imbalance / (ua * xp.tanh(imbalance)))


def opening(temperature: Array, middle: Array, band: Array) -> Array:
    """A thermostat's share of its stroke at rest: a half at `middle`, and 12% to 88% across `band`."""
    return 0.5 + 0.5 * namespace(temperature, middle, band).tanh((temperature - middle) * (2 / band))


def advance(
    temperatures: Sequence[Array],
    capacities: Sequence[Array],
    heat: Sequence[Array],
    links: Sequence[tuple[int, int, Array]],
    losses: Sequence[tuple[int, Array, Array]],
    seconds: float,
) -> list[Array]:
    """The nodes' temperatures one step later.

    The step is the theta method. Theta is a half for short steps, which is of second order, and tends to
    one just fast enough that each new temperature is a weighted mean of old ones, plus the heat. So no
    step, however long, overshoots; and what one node gives, the other takes.

    Args:
        capacities: In J/K.
        heat: The watts into each node.
        links: Two nodes, and the W/K between them.
        losses: A node, the temperature of its surroundings, and the W/K between them.
    """
    count, net = len(temperatures), list(heat)
    total: list[Array] = [0.0] * count
    between: dict[tuple[int, int], Array] = {}
    for a, b, conductance in links:
        flow, pair = conductance * (temperatures[a] - temperatures[b]), (min(a, b), max(a, b))
        net[a], net[b] = net[a] - flow, net[b] + flow
        total[a], total[b] = total[a] + conductance, total[b] + conductance
        between[pair] = between.get(pair, 0.0) + conductance
    for a, surroundings, conductance in losses:
        net[a], total[a] = net[a] + conductance * (surroundings - temperatures[a]), total[a] + conductance
    z = sum(
        conductance * (seconds / capacity) for conductance, capacity in zip(total, capacities, strict=True)
    )
    theta = 1 - (3 + z) / (6 + z * (3 + z))
    diagonal = [capacity / seconds + theta * own for capacity, own in zip(capacities, total, strict=True)]
    coupling = {pair: theta * conductance for pair, conductance in between.items()}
    # Gaussian elimination, written out: the matrix is small, symmetric and diagonally dominant.
    inverse = []
    for a in range(count):
        inverse.append(1 / diagonal[a])
        later = [b for b in range(a + 1, count) if (a, b) in coupling]
        for b in later:
            share = coupling[a, b] * inverse[a]
            diagonal[b], net[b] = diagonal[b] - share * coupling[a, b], net[b] + share * net[a]
            for c in (c for c in later if c > b):
                coupling[b, c] = coupling.get((b, c), 0.0) + share * coupling[a, c]
    change: dict[int, Array] = {}
    for a in reversed(range(count)):
        change[a] = (
            sum((coupling[a, b] * change[b] for b in change if (a, b) in coupling), net[a]) * inverse[a]
        )
    return [temperature + change[a] for a, temperature in enumerate(temperatures)]
