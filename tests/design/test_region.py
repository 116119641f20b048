import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from kennfeld import Dataset, InputError
from kennfeld.design import Design

FREE_KINDS = ["latin_hypercube", "sobol", "halton", "d_optimal"]
SQUARE = {"a": [0, 1], "b": [0, 1]}


@settings(max_examples=16)
@given(st.sampled_from(FREE_KINDS), st.integers(10, 30), st.sampled_from([0.1, 0.75, 3]), st.integers(0, 99))
def test_constraints_hold_after_rounding_and_the_count_is_kept(kind, runs, step, seed):
    design = Design(
        kind=kind,
        runs=runs,
        factors={
            "speed": {"range": [1020, 5990], "resolution": 50},
            "torque": {"range": [10, 200], "resolution": 5},
            "spark": {"range": [-1, 40], "resolution": step},
        },
        constraints=["spark <= 10 + speed / 200 - torque / 20"],
        full_load={"factor": "torque", "over": "speed", "points": [[1000, 90], [3000, 200], [6000, 150]]},
        validation=4,
        reference=2,
    )
    sheet = design.plan(seed).runs
    speed, torque, spark = sheet["speed"], sheet["torque"], sheet["spark"]
    assert (len(sheet), np.sum(sheet["role"] == "design")) == (runs + 6, runs)
    assert (spark <= 10 + speed / 200 - torque / 20).all()
    assert (torque <= np.minimum(90 + (speed - 1000) * 110 / 2000, 200 - (speed - 3000) / 60) + 1e-9).all()
    assert set(speed) <= set(range(1050, 5951, 50))
    assert set(spark) <= {round(k * step, 2) for k in range(-10, 401) if -1 <= round(k * step, 2) <= 40}


def test_a_region_of_one_part_in_40320():
    names = list("abcdefgh")
    plan = Design(runs=40, factors=dict.fromkeys(names, (0, 1)), constraints=["+".join(names) + "<=1"]).plan()
    assert len(plan.runs) == 40
    assert (plan.runs.matrix(names).sum(axis=1) <= 1).all()
    assert 0.3 < plan.quality.allowed_share * 40320 < 3
    assert plan.region.matrix(names).mean(axis=0) == pytest.approx([1 / 9] * 8, abs=0.03)


def test_an_equality_is_met_along_its_whole_length():
    runs = Design(runs=20, factors=SQUARE, constraints=["a + b == 1 +- 1e-5"]).plan().runs
    assert runs["a"] + runs["b"] == pytest.approx(1, abs=1.001e-5)
    assert np.ptp(runs["a"]) > 0.85


def test_points_where_a_constraint_is_undefined_are_forbidden():
    runs = Design(runs=20, factors=SQUARE, constraints=["sqrt(a - 0.9) <= 5"]).plan().runs
    assert runs["a"].min() >= 0.9


@pytest.mark.parametrize("kind", FREE_KINDS)
def test_an_empty_region_names_the_limit_and_the_shortfall(kind):
    with pytest.raises(InputError, match=r'no point obeys.*breaks "a >= 2" by 1; loosen'):
        Design(kind=kind, runs=10, factors=SQUARE, constraints=["b <= 5", "a >= 2"]).plan()


def test_a_region_that_rounding_empties():
    factors = {"a": {"range": [0, 1], "resolution": 0.5}, "b": [0, 1]}
    with pytest.raises(InputError, match="finer resolution"):
        Design(runs=5, factors=factors, constraints=["0.1 <= a <= 0.4"]).plan()


@pytest.mark.parametrize(("kind", "inputs"), [*((kind, 2) for kind in FREE_KINDS), ("latin_hypercube", 7)])
def test_runs_stay_within_a_measured_boundary(kind, inputs):
    names = list("abcdefg"[:inputs])
    measured = np.random.default_rng(1).random((25, inputs))
    design = Design(kind=kind, runs=8, factors=dict.fromkeys(names, (0, 1)))
    runs = design.plan(boundary=dict(zip(names, measured.T, strict=True))).runs.matrix(names)
    assert len(runs) == 8
    for point in runs:
        inward = point + 1e-4 * (measured.mean(axis=0) - point)
        assert linprog(np.zeros(25), A_eq=np.vstack([measured.T, np.ones(25)]), b_eq=[*inward, 1]).success


def test_a_boundary_in_other_units_for_some_factors():
    factors = {"a": [0, 1], "boost": {"range": [0, 3], "unit": "bar"}}
    boundary = Dataset({"boost [kPa]": [100, np.nan, 200]}, source="hull.csv")
    plan = Design(runs=20, factors=factors, boundary_factors=["boost"]).plan(boundary=boundary)
    assert 1 <= plan.runs["boost"].min() < 1.1 < 1.9 < plan.runs["boost"].max() <= 2
    assert plan.notes == ("hull.csv: left out for a missing factor value: row 2",)


@pytest.mark.parametrize(
    ("boundary", "message"),
    [
        ({"a": [0, 1, 0.5]}, 'no channel "b".*boundary_factors'),
        ({"a": [0, 1, 0.5], "b": [1, 1, 1]}, '"b" is 1 in every row'),
        ({"a": [0, 1, 0.5], "b": [0, 1, 0.5]}, "no volume"),
        ({"a": [2, 3, 2], "b": [0, 0, 1]}, "breaks the measured boundary"),
    ],
)
def test_useless_boundaries(boundary, message):
    with pytest.raises(InputError, match=message):
        Design(runs=5, factors=SQUARE).plan(boundary=boundary)
