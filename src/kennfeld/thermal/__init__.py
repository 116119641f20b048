"""Virtual temperature sensors: heat networks, sequence networks, and their hybrids."""

from kennfeld.models.sequences.convlstm import ConvLSTM
from kennfeld.models.sequences.scores import Evaluation, evaluate
from kennfeld.models.sequences.search import SequenceSearch
from kennfeld.models.sequences.tcn import TCN
from kennfeld.models.sequences.trips import Trips
from kennfeld.thermal.circuit import Circuit, Thermostat
from kennfeld.thermal.hybrid import Hybrid
from kennfeld.thermal.physical import HeatNetwork
from kennfeld.thermal.preset import Roles
from kennfeld.thermal.residual import ResidualTCN
from kennfeld.thermal.strategies import controlled, energy_flows

__all__ = [
    "TCN",
    "Circuit",
    "ConvLSTM",
    "Evaluation",
    "HeatNetwork",
    "Hybrid",
    "ResidualTCN",
    "Roles",
    "SequenceSearch",
    "Thermostat",
    "Trips",
    "controlled",
    "energy_flows",
    "evaluate",
]
