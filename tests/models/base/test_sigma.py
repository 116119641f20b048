"""Sigma against the truth, where a model's own assumptions fail."""

import numpy as np
import pytest

from kennfeld import Channel
from kennfeld.models import Auto, GaussianProcess, Polynomial, validate
from kennfeld.models.base.signs import cannot_be_negative


def table(x, **responses):
    return {"a": x[:, 0], "b": x[:, 1], **responses}


def test_sound_errors_leave_sigma_alone():
    corrected = 0
    for seed in range(10):
        random = np.random.default_rng(seed)
        x = random.random((150, 2))
        data = table(x, y=np.sin(3 * x[:, 0]) + x[:, 1] + random.normal(0, 0.05, 150))
        corrected += (
            GaussianProcess().fit(data, inputs=["a", "b"], outputs=["y"]).responses[0].correction is not None
        )
    assert corrected <= 3


def test_the_intervals_hold_where_the_scatter_is_largest():
    def measure(rows, seed):
        random = np.random.default_rng(seed)
        x = random.random((rows, 2))
        return x, table(x, y=10 * x[:, 0] + random.normal(0, np.where(x[:, 0] > 0.8, 0.6, 0.1)))

    x, test = measure(3000, 1)
    rough = {name: column[x[:, 0] > 0.85] for name, column in test.items()}
    validation = validate(Polynomial(), measure(400, 0)[1], inputs=["a", "b"], outputs=["y"], test=rough)
    assert validation["y"].scores.coverage > 0.8  # one sigma for all rows would give 0.57


def test_a_local_bias_counts_as_uncertainty():
    def truth(x):
        return x[:, 1] + 0.6 * np.exp(-np.sum((x - 0.5) ** 2, axis=1) / 0.03)

    random = np.random.default_rng(0)
    x, peak = random.random((400, 2)), np.array([[0.5, 0.5]])
    data = table(x, y=truth(x) + random.normal(0, 0.02, 400))
    plane = Polynomial(degree=1).fit(data, inputs=["a", "b"], outputs=["y"])
    assert truth(peak) - plane.predict(table(peak))["y"] < 2 * plane.predict_std(table(peak))["y"]


@pytest.mark.parametrize("sweeps", [False, True])
def test_the_onset_of_a_flat_response_is_located(sweeps):
    def border(speed):
        return 0.55 + 0.15 * np.sin(4 * speed)

    random = np.random.default_rng(0)
    x = random.random((120, 2))
    if sweeps:
        x = np.column_stack([np.linspace(0, 1, 12).repeat(10), np.tile(np.linspace(0, 1, 10), 12)])
    data = table(x, y=0.2 + 8 * np.maximum(x[:, 1] - border(x[:, 0]), 0) + random.normal(0, 0.03, 120))
    model, speed = Auto().fit(data, inputs=["a", "b"], outputs=["y"]), np.linspace(0.05, 0.95, 19)
    assert model.predict({"a": speed, "b": border(speed) + 0.05})["y"] == pytest.approx(0.6, abs=0.1)
    assert model.predict({"a": speed, "b": border(speed) - 0.05})["y"] == pytest.approx(0.2, abs=0.04)


def test_gross_errors_above_a_flat_response_are_no_onset():
    random = np.random.default_rng(0)
    x = random.random((120, 2))
    y = x[:, 0] + random.normal(0, 0.01, 120) + 3.0 * (np.arange(120) % 40 == 7)
    model = Auto().fit(table(x, y=y), inputs=["a", "b"], outputs=["y"])
    assert model.predict(table(x))["y"] == pytest.approx(x[:, 0], abs=0.02)


@pytest.mark.parametrize(
    ("name", "unit", "least", "expected"),
    [
        ("NOx_raw", "", 0, True),
        ("m_air", "g/s", 3, True),
        ("be", "g/kWh", 200, True),
        ("x", "ppm", -2, True),
        ("NOx", "", -80, False),
        ("torque", "Nm", 0, False),
        ("knock_margin", "deg", 0, False),
        ("fuel_trim", "%", 1, False),
    ],
)
def test_what_cannot_be_negative(name, unit, least, expected):
    assert cannot_be_negative(Channel(name, unit), np.array([least, 500.0])) == expected
