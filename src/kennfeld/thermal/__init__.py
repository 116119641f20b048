"""Virtual temperature sensors: heat networks, and their hybrids with neural networks."""

from kennfeld.models.sequences.convlstm import ConvLSTM
from kennfeld.models.sequences.tcn import TCN
from kennfeld.thermal.circuit import Circuit, Thermostat
from kennfeld.thermal.hybrid import Hybrid
from kennfeld.thermal.physical import HeatNetwork
from kennfeld.thermal.preset import Roles
from kennfeld.thermal.residual import ResidualTCN

__all__ = ["TCN", "Circuit", "ConvLSTM", "HeatNetwork", "Hybrid", "ResidualTCN", "Roles", "Thermostat"]
