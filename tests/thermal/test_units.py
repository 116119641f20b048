"""Formulas of a heat network convert between the units of its inputs."""

import numpy as np
import pytest

import kennfeld as kf
from kennfeld.models.dynamic import DynamicModel
from kennfeld.thermal import HeatNetwork, Trips, energy_flows

STEPS = 60
INPUTS = ["p_exh", "p_in", "air", "T_charge", "torque"]
LOG = {
    "time [s]": np.arange(STEPS),
    "p_exh [kPa]": np.full(STEPS, 200.0),
    "p_in [bar]": np.full(STEPS, 1.6),
    "air [K]": np.full(STEPS, 293.15),
    "T_charge [K]": np.full(STEPS, 323.15),
    "torque [Nm]": 50.0 + np.arange(STEPS) % 2,
    "T [degC]": np.linspace(20, 30, STEPS),
}


def unfitted(formula):
    """A mass that is heated by 1 W times the formula, and its trip."""
    network = {
        "nodes": {"T": {"capacity": 2e4}},
        "sources": {"flame": {"into": "T", "watts": {formula: 1}}},
        "conductances": {"skin": {"between": ("air", "T"), "watts_per_kelvin": 50}},
    }
    trips = Trips.collect(LOG, INPUTS, ["T"])
    system = HeatNetwork(network=network).guess(trips)
    return DynamicModel.of(system, trips, np.zeros(1)), trips.trips[0]


@pytest.mark.parametrize(
    ("formula", "watts"),
    [
        ("p_exh - p_in", 40),
        ("p_exh / p_in", 1.25),
        ("p_in - 100 kPa", 0.6),
        ("T_charge - air", 30),
        ("22 - air", 2),
    ],
)
def test_a_formula_converts_its_inputs_also_in_a_saved_model(formula, watts, tmp_path):
    model, trip = unfitted(formula)
    model.save(tmp_path / "model.kfm")
    assert energy_flows(kf.load(tmp_path / "model.kfm"), trip)["flame"] == pytest.approx(watts)


@pytest.mark.parametrize(
    ("formula", "message"),
    [("p_exh - torque", "cannot be converted"), ("p_exh - p_in - 20", "could be in either")],
)
def test_a_formula_of_unclear_units_is_refused_with_its_place(formula, message):
    with pytest.raises(kf.InputError, match=f"flame.watts.*{message}"):
        unfitted(formula)
