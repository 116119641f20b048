"""Virtual temperature sensors: heat networks, sequence networks, and their hybrids."""

from kennfeld.models.dynamic.networks.convlstm import ConvLSTM
from kennfeld.models.dynamic.networks.search import SequenceSearch
from kennfeld.models.dynamic.networks.tcn import TCN
from kennfeld.models.dynamic.scores import Evaluation, evaluate
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.circuit import Circuit, Thermostat
from kennfeld.thermal.cooling_circuit import Roles
from kennfeld.thermal.heat_network import HeatNetwork
from kennfeld.thermal.hybrid import Hybrid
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
