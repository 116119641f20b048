"""What each kind of model is, in plain words.

A kind is recognised in the text of `describe()`, and not by its class, for two reasons. The workbench has
only that text, from the record of a run. And the text names just the parts that predict, while the objects
also hold parts of other kinds, such as the earlier engine's Gaussian process within co-kriging.
"""

import re
from dataclasses import dataclass

from kennfeld.models.base.response import Response


@dataclass(frozen=True)
class KindInWords:
    """A kind of model.

    Attributes:
        pattern: A regular expression that finds it in the description of a fitted model.
    """

    pattern: str
    name: str
    explanation: str


_TABLES = KindInWords(
    pattern="^Tables|^Formula with",
    name="ECU tables",
    explanation="The ECU's own function, with its tables and parameters fitted to the measurements.",
)

KINDS = (
    KindInWords(
        pattern="Onset",
        name="Onset model",
        explanation="Flat until something sets in, as knock does, and rising from there.",
    ),
    KindInWords(
        pattern="Co-kriging",
        name="Model on an earlier engine",
        explanation="Starts from the model of an earlier engine, and learns from the new rows what differs.",
    ),
    KindInWords(
        pattern="(?<!latent )Gaussian process",
        name="Gaussian process",
        explanation=(
            "A smooth surface of no fixed shape. It follows the nearby measurements, and grows less "
            "certain away from them."
        ),
    ),
    KindInWords(
        pattern="Polynomial",
        name="Polynomial",
        explanation="One formula for the whole range: a sum of powers and products of the inputs.",
    ),
    KindInWords(
        pattern="Constant",
        name="Constant",
        explanation="The same value everywhere: no effect of an input stood out from the noise.",
    ),
    KindInWords(
        pattern="RBF",
        name="Radial basis functions",
        explanation="A sum of bell-shaped bumps, each of which covers a part of the measured region.",
    ),
    KindInWords(
        pattern="GMDH",
        name="GMDH network",
        explanation="Layers of small polynomials, of which only those that lower the error are kept.",
    ),
    KindInWords(
        pattern=r"Network |Mean of \d+ networks",
        name="Neural network",
        explanation="Many simple S-shaped curves, weighted so that their sum follows the measurements.",
    ),
    _TABLES,
    KindInWords(
        pattern=r"^Wiebe relation|^(?!heat network)[^;]*, \d+ constants",
        name="Combustion physics",
        explanation="Equations of ignition and burning, with constants that are fitted to the engine.",
    ),
    KindInWords(
        pattern="% lag",
        name="Delay and lag",
        explanation="A steady-state function of the inputs, which the output follows late and gradually.",
    ),
    KindInWords(
        pattern="% bank",
        name="Filter bank network",
        explanation="A neural network that sees each input delayed and smoothed over several spans of time.",
    ),
    KindInWords(
        pattern="% state_space",
        name="State-space network",
        explanation="A neural network with a few inner states, which carry its memory from step to step.",
    ),
    KindInWords(
        pattern="% hybrid|heat network",
        name="Heat network",
        explanation="Masses that store heat and paths that carry it, fitted to the drives.",
    ),
    KindInWords(
        pattern=r"scaled by \d+ networks",
        name="Neural correction",
        explanation="Small networks that scale the heat flows where the physics alone is off.",
    ),
    KindInWords(
        pattern="% tcn|TCN",
        name="Temporal convolutional network",
        explanation="A neural network that predicts from a fixed window of past inputs.",
    ),
    KindInWords(
        pattern="ConvLSTM",
        name="Recurrent network (ConvLSTM)",
        explanation="A neural network that reads a window of past inputs step by step, with a memory.",
    ),
)


def description_of(response: Response) -> str:
    """The model of a response in a few words, with its transform."""
    description = response.regressor.describe()
    if response.transform.kind != "none":
        description += f"; fitted to {response.transform.describe()}"
    return description


def kinds_in(description: str) -> list[KindInWords]:
    """The kinds that a fitted model is made of, in the order in which its description names them.

    A kind from outside the package has no entry, and is known only by its own description.

    Example:
        >>> [kind.name for kind in kinds_in("Mean of 70% RBF, 9 centres; 30% Polynomial, degree 2")]
        ['Radial basis functions', 'Polynomial']
    """
    if re.search(_TABLES.pattern, description):
        return [_TABLES]  # the rest are the user's labels, which may hold any word
    positions = {}
    for kind in KINDS:
        match = re.search(kind.pattern, description)
        if match:
            positions[kind] = match.start()
    return sorted(positions, key=lambda kind: positions[kind])
