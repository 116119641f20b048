"""Engine physics as pure functions, which run on NumPy arrays and under JAX alike.

Units are SI unless a name says otherwise. Crank angles are radians after firing top dead centre,
and speed is in revolutions a second.
"""

from kennfeld.physics.atmosphere import standard_atmosphere
from kennfeld.physics.cylinder import Cylinder
from kennfeld.physics.gas import AIR, FUEL_VAPOUR, PRODUCTS, Gas, burnt_gas
from kennfeld.physics.ignition import autoignition_time, flame_speed, ignition_delay
from kennfeld.physics.losses import Friction, woschni
from kennfeld.physics.pollutants import hiroyasu, zeldovich
from kennfeld.physics.wiebe import Wiebe

__all__ = [
    "AIR",
    "FUEL_VAPOUR",
    "PRODUCTS",
    "Cylinder",
    "Friction",
    "Gas",
    "Wiebe",
    "autoignition_time",
    "burnt_gas",
    "flame_speed",
    "hiroyasu",
    "ignition_delay",
    "standard_atmosphere",
    "woschni",
    "zeldovich",
]
