"""Heat exchangers, and a step through time for lumped masses that exchange heat."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from kennfeld.core.arrays import Array
from kennfeld.physics.namespace import namespace

Arrangement: TypeAlias = Literal["counter", "cross"]

_MIN_CAPACITY_RATE = 1e-3  # W/K: a stream that stands still would divide by zero


def exchanger_conductance(ua: Array, one: Array, other: Array, arrangement: Arrangement = "counter") -> Array:
    """Effectiveness times the smaller capacity rate: watts per kelvin between the two inlets.

    These are the usual effectiveness-NTU relations, rearranged so that they need not know which rate is
    the smaller. With a = 1 / (2 one) and b = 1 / (2 other), the conductance G follows from

        counterflow:                    1 / G = a + b + |a - b| coth(UA |a - b|)
        crossflow, both streams mixed:  1 / G = a + b + a coth(UA a) + b coth(UA b) - 1 / UA

    Args:
        ua: The heat transfer coefficient times the area, in W/K.
        one: The capacity rate of one stream, in W/K.
        other: That of the other stream.
        arrangement: How the streams pass each other.
    """
    xp = namespace(ua, one, other)
    a = 0.5 / (one + _MIN_CAPACITY_RATE)
    b = 0.5 / (other + _MIN_CAPACITY_RATE)
    if arrangement == "cross":
        return 1 / (a + b + a / xp.tanh(ua * a) + b / xp.tanh(ua * b) - 1 / ua)
    imbalance = ua * xp.abs(a - b) + 1e-6  # equal rates would give 0 / 0
    return 1 / (a + b + imbalance / (ua * xp.tanh(imbalance)))


def opening(temperature: Array, middle: Array, band: Array) -> Array:
    """A thermostat's share of its stroke at rest: a half at `middle`, and 12% to 88% across `band`."""
    xp = namespace(temperature, middle, band)
    return 0.5 + 0.5 * xp.tanh((temperature - middle) * (2 / band))


def advance(
    temperatures: Sequence[Array],
    capacities: Sequence[Array],
    heat: Sequence[Array],
    links: Sequence[tuple[int, int, Array]],
    losses: Sequence[tuple[int, Array, Array]],
    seconds: float,
) -> list[Array]:
    """The nodes' temperatures one step later, by the theta method.

    With the capacities C, the matrix of conductances K, and the net heat flow q into each node at the
    present temperatures, the change ΔT over the step h solves

        (C / h + θ K) ΔT = q,    θ = 1 - (3 + z) / (6 + 3 z + z²),    z = h trace(K / C)

    θ is a half for short steps, which is of second order. It tends to one just fast enough that each new
    temperature is a weighted mean of old ones, plus the heat. So no step, however long, overshoots; and
    what one node gives, the other takes.

    Args:
        temperatures: Of each node, now.
        capacities: In J/K.
        heat: The watts into each node.
        links: Two nodes, and the W/K between them.
        losses: A node, the temperature of its surroundings, and the W/K between them.
        seconds: The length of the step.
    """
    net_heat = list(heat)
    total: list[Array] = [0.0] * len(temperatures)  # the diagonal of K
    between: dict[tuple[int, int], Array] = {}  # the entries above it, negated
    for a, b, conductance in links:
        flow = conductance * (temperatures[a] - temperatures[b])
        net_heat[a] = net_heat[a] - flow
        net_heat[b] = net_heat[b] + flow
        total[a] = total[a] + conductance
        total[b] = total[b] + conductance
        pair = (min(a, b), max(a, b))
        between[pair] = between.get(pair, 0.0) + conductance
    for a, surroundings, conductance in losses:
        net_heat[a] = net_heat[a] + conductance * (surroundings - temperatures[a])
        total[a] = total[a] + conductance

    nodes = list(zip(total, capacities, strict=True))
    z = sum(conductance * (seconds / capacity) for conductance, capacity in nodes)
    theta = 1 - (3 + z) / (6 + z * (3 + z))
    diagonal = [capacity / seconds + theta * conductance for conductance, capacity in nodes]
    coupling = {pair: theta * conductance for pair, conductance in between.items()}
    change = _solve_symmetric(diagonal, coupling, net_heat)
    return [temperature + change[a] for a, temperature in enumerate(temperatures)]


def _solve_symmetric(
    diagonal: list[Array], coupling: dict[tuple[int, int], Array], right: list[Array]
) -> dict[int, Array]:
    """Gaussian elimination on a small sparse matrix. It overwrites its arguments.

    The matrix is diagonally dominant, so it needs no pivoting, and the steps can be traced and exported.

    Args:
        diagonal: The matrix's diagonal.
        coupling: Its entries above the diagonal, negated, by row and column.
        right: The right-hand side.
    """
    count = len(diagonal)
    inverse_pivots = []
    for a in range(count):
        inverse_pivots.append(1 / diagonal[a])
        later = [b for b in range(a + 1, count) if (a, b) in coupling]
        for position, b in enumerate(later):
            multiplier = coupling[a, b] * inverse_pivots[a]
            diagonal[b] = diagonal[b] - multiplier * coupling[a, b]
            right[b] = right[b] + multiplier * right[a]
            for c in later[position + 1 :]:
                coupling[b, c] = coupling.get((b, c), 0.0) + multiplier * coupling[a, c]

    solution: dict[int, Array] = {}
    for a in reversed(range(count)):
        known = (coupling[a, b] * solution[b] for b in solution if (a, b) in coupling)
        solution[a] = sum(known, right[a]) * inverse_pivots[a]
    return solution
