from typing import get_args

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kennfeld import Dataset, InputError
from kennfeld.design import Design
from kennfeld.design.design import Kind
from kennfeld.report.sections.design import _summary

FACTORS = {"speed": {"range": [1000, 6000], "unit": "rpm", "resolution": 50}, "spark": [0, 40]}


def test_the_run_sheet():
    design = Design(runs=20, factors=FACTORS, validation=4, reference={"repeats": 4, "at": {"speed": 2000}})
    plan = design.plan()
    runs, role = plan.runs, plan.runs["role"]
    assert (runs.names, runs.unit("speed")) == (["run", "speed", "spark", "role"], "rpm")
    assert runs["run"].tolist() == list(range(1, 29))
    assert runs["run"][role == "reference"].tolist() == [1, 10, 19, 28]
    x = runs.matrix(plan.factors)
    assert x[role == "reference"].tolist() == [[2000, 20]] * 4
    assert cdist(x[role == "validation"], x[role != "validation"]).min() > 0
    assert plan.travel["speed"] == np.abs(np.diff(runs["speed"])).sum()


@pytest.mark.parametrize("kind", ["latin_hypercube", "sobol", "halton", "d_optimal"])
def test_seeds_reproduce(kind):
    design = Design(kind=kind, runs=8, factors=FACTORS, constraints=["spark <= speed / 100"], validation=2)
    first, again, other = (design.plan(seed).runs.digest() for seed in (1, 1, 2))
    assert first == again != other


def test_extras_leave_the_design_runs_alone():
    def design_runs(**extras):
        runs = Design(runs=12, factors=FACTORS, **extras).plan().runs
        return sorted(runs.matrix(list(FACTORS))[runs["role"] == "design"].tolist())

    assert design_runs() == design_runs(validation=3, reference=3, slow=["spark"])


def test_the_default_order_is_random():
    speed = Design(kind="full_factorial", factors={"speed": {"range": [1, 50], "levels": 50}}).plan().runs
    assert abs(np.corrcoef(speed["run"], speed["speed"])[0, 1]) < 0.45


def test_one_slow_factor_is_swept_once():
    runs = Design(runs=30, factors=FACTORS, slow=["spark"], validation=5).plan().runs
    assert (np.diff(runs["spark"]) >= 0).all()


def test_two_slow_factors_on_a_grid_go_back_and_forth():
    factors = {name: {"levels": [0, 1, 2]} for name in "abc"}
    plan = Design(kind="full_factorial", factors=factors, slow=["c", "a"]).plan()
    assert (plan.travel["c"], plan.travel["a"]) == (2, 6)


def test_two_continuous_slow_factors_both_move_little():
    plan = Design(runs=100, factors={"a": [0, 1], "b": [0, 1]}, slow=["a", "b"]).plan()
    assert plan.travel["a"] < plan.travel["b"] < 100 / 3 / 2  # a random order moves a third at each step


def test_the_default_reference_moves_into_the_region():
    runs = Design(runs=5, factors=FACTORS, constraints=["spark <= 10"], reference=2).plan().runs
    assert runs["spark"][0] == pytest.approx(5, abs=1.5)


def test_existing_runs_are_converted_and_counted_on():
    existing = Dataset({"run": [7, 8, 9], "speed [1/s]": [20, 50, np.nan], "spark": [5, 6, 7]})
    plan = Design(runs=3, factors=FACTORS).plan(existing=existing)
    assert plan.runs["run"].tolist() == [10, 11, 12]
    assert plan.existing["speed"] == pytest.approx([1200, 3000])
    assert "row 3" in plan.notes[0]


def test_progress_reaches_its_end():
    calls = []
    Design(runs=10, factors=FACTORS).plan(progress=lambda *call: calls.append(call))
    assert calls[-1][1] == calls[-1][2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rnus": 3}, 'did you mean "runs"'),
        ({"runs": None}, "needs the number of runs"),
        ({"degree": 2}, 'cannot use degree.*"d_optimal"'),
        ({"star": "face"}, "cannot use star"),
        ({"center_runs": 2}, "cannot use center_runs"),
        ({"replicates": 2}, "cannot use replicates"),
        ({"slow": ["spark"], "shuffle": False}, "remove one"),
        ({"slow": ["sped"]}, 'slow: "sped" is not a factor; did you mean "speed"'),
        ({"slow": ["speed", "speed"]}, "listed twice"),
        ({"constraints": ["sprak <= 3"]}, 'did you mean "spark"'),
        ({"constraints": ["spark + 3"]}, "a limit needs"),
        ({"boundary_factors": ["spark"]}, "needs a measured boundary"),
        ({"reference": {"repeats": 3, "at": {"speed": 2020}}}, "cannot be set to 2020; the nearest is 2000"),
        ({"reference": {"repeats": 3, "at": {"spark": 41}}}, "cannot be set to 41"),
        ({"reference": {"repeats": 3, "at": {"spark": 30}}, "constraints": ["spark <= 25"]}, "by 5"),
        ({"full_load": {"factor": "spark", "over": "speed", "points": [[1000, 5], [5000, 9]]}}, "extend"),
        ({"full_load": {"factor": "spark", "over": "speed", "points": [[6000, 5], [1000, 9]]}}, "must rise"),
        ({"factors": {"Run": [0, 1]}}, 'cannot be named "Run"'),
        ({"factors": {"a": [1, 0]}}, "must rise"),
        ({"factors": {"a": [1, 2, 3]}}, r"levels = \[1, 2, 3\]"),
        ({"factors": {"a": {"unit": "K"}}}, "either range"),
        ({"factors": {"a": {"range": [0, 1], "levels": [0, 1]}}}, "either range"),
        ({"factors": {"a": {"levels": [1, 1]}}}, "different values"),
        ({"factors": {"a": {"levels": [0, 1], "resolution": 0.75}}}, "1 is no multiple"),
        ({"factors": {"a": {"range": [0.1, 0.9], "resolution": 1}}}, "fewer than 2 multiples"),
        ({"factors": {"a": {"range": [0, 2], "levels": 4, "resolution": 1}}}, "fewer than 4 multiples"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        Design(**{"runs": 5, "factors": FACTORS} | settings).plan()


@pytest.mark.parametrize("kind", ["sobol", "halton", "full_factorial"])
def test_kinds_that_cannot_augment_say_so(kind):
    with pytest.raises(InputError, match=r'cannot use existing.*"latin_hypercube"'):
        Design(kind=kind, runs=4, factors=FACTORS).plan(existing={"speed": [1000], "spark": [0]})


def test_a_design_survives_being_written_as_json():
    design = Design(
        runs=20,
        factors=FACTORS | {"coolant": {"levels": [40, 65, 90]}},
        constraints=["spark <= 25 + speed / 200"],
        reference={"repeats": 4, "at": {"speed": 2000}},
        full_load={"factor": "spark", "over": "speed", "points": [[1000, 30], [6000, 40]]},
    )
    assert Design.model_validate_json(design.model_dump_json()) == design


@pytest.mark.parametrize("kind", get_args(Kind))
def test_the_report_names_each_kind_in_plain_words(kind):
    runs = 10 if kind in ("latin_hypercube", "sobol", "halton", "d_optimal") else None
    plan = Design(kind=kind, runs=runs, factors=dict.fromkeys("abc", (0, 1))).plan()
    sentence = _summary(plan)
    assert "_" not in sentence
    assert kind.replace("_", " ") in sentence.casefold().replace("-", " ")
