"""Virtual engines, outside simulators, and their comparison with a bench. JAX loads on the first run."""

from kennfeld.engines.bench import Bench
from kennfeld.engines.comparison import Comparison, Errors, compare
from kennfeld.engines.engine import BUNDLED, Engine, Input, Traces, load
from kennfeld.engines.fitting import EngineFit, fit
from kennfeld.engines.simulate import Simulate
from kennfeld.engines.simulation import Failure, Simulation
from kennfeld.engines.virtual_vehicle import VirtualVehicle, synthetic_trace

__all__ = [
    "BUNDLED",
    "Bench",
    "Comparison",
    "Engine",
    "EngineFit",
    "Errors",
    "Failure",
    "Input",
    "Simulate",
    "Simulation",
    "Traces",
    "VirtualVehicle",
    "compare",
    "fit",
    "load",
    "synthetic_trace",
]
