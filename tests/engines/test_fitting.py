import csv

import numpy as np
import pytest

from kennfeld import Channel, Dataset, InputError
from kennfeld.engines import fit, load

SI = load("si")
PLAN = {"speed": [1500, 2500, 4000, 5000], "manifold_pressure": [90, 50, 70, 60], "spark": 20}
TRUTH = {"friction.linear_bar": 0.5, "flame.duration_deg": 75}
BOUNDS = {"friction.linear_bar": (0, 1), "flame.duration_deg": (40, 100)}
V12_BOUNDS = {
    "full_load.fuel_mg": (140, 240),
    "full_load.rise_per_1000rpm_less": (-0.3, 0.3),
    "full_load.cut_per_1000m": (0, 0.1),
    "full_load.cut_rise_per_1000rpm_less": (0, 0.1),
    "spray.mixing_duration_deg": (30, 120),
    "spray.density_exponent": (0, 1),
    "spray.mixture_spread": (0.05, 0.6),
    "friction.quadratic_bar": (0, 2),
}


@pytest.fixture(scope="module")
def bench():
    return SI.with_constants(TRUTH).run(PLAN)


def fitted(bench, constants=BOUNDS, **options):
    return fit(SI, bench, inputs=list(PLAN), responses=["torque", "ca50"], constants=constants, **options)


def test_known_constants_are_recovered_and_saved(bench, tmp_path):
    result = fitted(bench)
    assert result.constants == pytest.approx(TRUTH, rel=0.02)
    assert (result.converged, result.at_bounds, result.left_out) == (True, (), None)
    assert result.training.label == "training error"
    assert result.training.worst_percent < 0.2
    result.engine.save(tmp_path / "fitted.toml")
    assert load(tmp_path / "fitted.toml").run(PLAN)["torque"] == pytest.approx(
        result.training["torque"].simulated
    )


def test_a_constant_held_by_its_bound_is_named(bench):
    assert fitted(bench, BOUNDS | {"friction.linear_bar": (0, 0.4)}).at_bounds == ("friction.linear_bar",)


def test_a_left_out_point_has_no_say_in_its_own_prediction(bench):
    spoilt = bench.with_column(Channel("torque", "Nm"), bench["torque"] * [1, 1.1, 1, 1])
    before, after = (fitted(data, leave_one_out=True).left_out for data in (bench, spoilt))
    assert (before["torque"].simulated == after["torque"].simulated).tolist() == [False, True, False, False]
    assert after.label == "leave-one-out error"


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"friction.linear": (0, 1)}, r'did you mean "friction\.linear_bar"'),
        ({"friction.linear_bar": (1, 2)}, r"around its value of 0\.3"),
        ({"friction.linear_bar": (-1, 2)}, r"bounds: friction\.linear_bar = -1"),
        (["friction.linear_bar"], "needs bounds by name"),
    ],
)
def test_wrong_constants_are_refused(bench, constants, message):
    with pytest.raises(InputError, match=message):
        fitted(bench, constants)


def test_too_few_or_impossible_points_are_refused(bench):
    with pytest.raises(InputError, match="0 measured values cannot fix 2 constants"):
        fitted(bench.select([0]), leave_one_out=True)
    with pytest.raises(InputError, match="row 4: speed = 9000 is out of range"):
        fitted(bench.with_column(Channel("speed", "rpm"), [1500, 2500, 4000, 9000]))


def test_the_v12_matches_its_bench_at_both_altitudes(shared):
    with (shared / "data/papers/plateau_bench_altitude.csv").open() as stream:
        headers, *rows = csv.reader(stream)
    bench = Dataset(dict(zip(headers, np.array(rows, dtype=float).T, strict=True)))
    responses = {name: f"{name}_measured" for name in ("power", "torque", "bsfc")}
    result = fit(
        load("v12"),
        bench,
        inputs=["altitude", "speed"],
        responses=responses,
        constants=V12_BOUNDS,
        leave_one_out=True,
    )
    assert len(result.constants) <= 8
    assert result.converged
    assert result.training.worst_percent <= 6
    assert result.left_out.worst_percent <= 10
