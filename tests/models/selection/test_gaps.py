"""Sigma where the runs skip a stretch of an input. The engine is a formula, so the truth is known."""

import numpy as np
import pytest

from kennfeld.models import Auto
from kennfeld.models.selection.gaps import _empty_stretches


def test_the_intervals_hold_across_a_gap_and_stay_narrow_beside_it():
    in_gap = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        phase = random.uniform(0, 2 * np.pi)

        def truth(a, b, phase=phase):
            return 0.3 * a + b + 0.1 * np.sin(3 * a + phase)

        a, b = random.uniform(-1, 1, (2, 120))
        a = 0.55 * np.sign(a) + 0.45 * a
        data = {"a": a, "b": b, "y": truth(a, b) + random.normal(0, 0.03, 120)}
        model = Auto().fit(data, inputs=["a", "b"], outputs=["y"])
        probes = {"a": random.uniform(-0.5, 0.5, 200), "b": random.uniform(-1, 1, 200)}
        errors = model.predict(probes)["y"] - truth(**probes)
        in_gap.append(np.mean(abs(errors) < 1.645 * model.predict_std(probes)["y"]))
        assert np.median(model.predict_std(data)["y"]) < 0.02  # well below the noise
    assert np.mean(in_gap) > 0.88


def test_only_a_stretch_that_neither_chance_nor_levels_explain_is_a_gap():
    random = np.random.default_rng(0)
    skipped = np.r_[np.linspace(-1, -0.2, 40), np.linspace(0.5, 1, 40)]
    assert np.array(_empty_stretches(random.permutation(skipped))) == pytest.approx(np.array([[-0.2, 0.5]]))
    assert not _empty_stretches(random.uniform(-1, 1, 40))
    for levels in ([-1, 1], [-1, 0, 1], [-1, -0.8, -0.5, 1]):
        assert not _empty_stretches(
            0.98 * np.repeat(levels, 50) + random.uniform(-0.02, 0.02, 50 * len(levels))
        )
