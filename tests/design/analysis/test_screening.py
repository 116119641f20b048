import csv
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kennfeld import Dataset, InputError
from kennfeld.design import Design, orthogonal_array, screen

FACTORS = ["inlet_open", "exhaust_open", "fuel", "injection", "compressor"]


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def plateau(shared):
    rows = read_rows(shared / "data/papers/plateau_l25.csv")
    return Dataset({header: [row[header] for row in rows] for header in rows[0]})


def l9(seed=0, factors="abc"):
    columns = dict(zip(factors, orthogonal_array([3] * len(factors)).T.astype(float), strict=True))
    return columns | {"y": 3 * columns["a"] + np.random.default_rng(seed).normal(size=9)}


def test_every_recomputed_cell_of_the_plateau_study(shared, plateau):
    cells = read_rows(shared / "data/papers/plateau_l25_reference.csv")
    results = {name: screen(plateau, FACTORS, name) for name in {cell["response"] for cell in cells}}
    assert len(cells) == 200
    for cell in cells:
        result, name = results[cell["response"]], plateau.channel(cell["factor"]).name
        effect, squares = result.effects[name], [e.sum_of_squares for e in result.effects.values()]
        # The paper numbers the injection levels from -19.8 down to -20.2.
        sums = effect.sums[::-1] if name == "injection" else effect.sums
        ours = {f"sum{level}": value for level, value in enumerate(sums, 1)} | {
            "range": effect.sum_range,
            "ss": effect.sum_of_squares,
            "f_paper_definition": effect.sum_of_squares / np.mean(squares),
            "f": result.f_value[name],
            "p": result.p_value[name],
        }
        assert ours[cell["statistic"]] == pytest.approx(float(cell["recomputed"]), abs=5.1e-5), cell


@pytest.mark.parametrize(
    ("response", "f", "p", "error"),
    [
        ("power", [14.00, 0.57, 0.47, 14.37, 0.31], [0.013, 0.699, 0.759, 0.012, 0.856], 1471.996),
        ("heat", [1.40, 1.52, 3.92, 0.59, 2.11], [0.375, 0.348, 0.107, 0.691, 0.244], 321.479),
        ("peak_pressure", [3.50, 9.27, 21.11, 3.00, 1.38], [0.126, 0.027, 0.006, 0.157, 0.382], 23.541),
        ("exhaust_temp", [0.24, 4.22, 0.97, 2.89, 0.22], [0.903, 0.096, 0.513, 0.164, 0.913], 4249.699),
    ],
)
def test_the_corrected_f_table_of_the_plateau_study(plateau, response, f, p, error):
    result = screen(plateau, factors=FACTORS, response=response)
    assert list(result.f_value.values()) == pytest.approx(f, abs=0.0051)
    assert list(result.p_value.values()) == pytest.approx(p, abs=0.00051)
    assert result.error.empty_columns.sum_of_squares == pytest.approx(error, abs=0.00051)
    assert (result.error.degrees_of_freedom, result.orthogonal, result.notes) == (4, True, ())


def test_one_unbalanced_factor_agrees_with_scipy():
    groups = [[1.0, 2.0, 4.0], [3.0, 5.0], [6.0, 9.0, 7.0, 8.0]]
    result = screen({"a": np.repeat([0, 1, 2], [3, 2, 4]), "y": np.concatenate(groups)}, ["a"], "y")
    assert (result.f_value["a"], result.p_value["a"]) == pytest.approx(tuple(stats.f_oneway(*groups)))
    margins = stats.t.ppf(0.975, 6) * np.sqrt((14 / 3 + 2 + 5) / 6 / np.array([3, 2, 4]))
    assert result.effects["a"].margins == pytest.approx(margins)
    assert (result.error.repeats.degrees_of_freedom, result.error.empty_columns.degrees_of_freedom) == (6, 0)


def test_a_missing_response_agrees_with_yates_missing_plot_formula():
    table = np.random.default_rng(3).normal(size=(3, 4)) + 10 * np.arange(4)
    table[0, 0] = np.nan
    a, b = np.transpose(list(product(range(3), range(4))))
    result = screen({"a": a, "b": b, "y": table.ravel()}, ["a", "b"], "y")
    block = np.nansum(table[:, 0])
    table[0, 0] = (3 * np.nansum(table[0]) + 4 * block - np.nansum(table)) / (2 * 3)
    error = np.sum((table - table.mean(0) - table.mean(1)[:, None] + table.mean()) ** 2)
    squares = 4 * np.sum((table.mean(1) - table.mean()) ** 2) - (block - 2 * table[0, 0]) ** 2 / (3 * 2)
    assert result.effects["a"].means == pytest.approx(table.mean(1))
    assert result.f_value["a"] == pytest.approx((squares / 2) / (error / 5))
    assert (result.orthogonal, result.effects["a"].sum_range) == (False, None)
    assert result.notes[0] == "left out for a missing value: row 1"


def test_pooling_a_factor_is_leaving_its_column_empty():
    data = l9(factors="abcd")
    with pytest.raises(InputError, match=r"no degrees of freedom for error; repeat.*pool"):
        screen(data, list("abcd"), "y")
    pooled = screen(data, list("abcd"), "y", pool=["d"])
    assert pooled.f_value == pytest.approx(screen(data, list("abc"), "y").f_value)
    assert pooled.error.pooled.sum_of_squares == pytest.approx(pooled.effects["d"].sum_of_squares)
    assert pooled.ranking[0] == "a"


def test_reference_runs_supply_the_error_of_a_saturated_plan():
    factors = {name: [0, 1] for name in "abc"}
    runs = Design(kind="orthogonal_array", factors=factors, reference=3, validation=2).plan().runs
    y = 4 * runs["a"]
    y[runs["role"] == "reference"], y[runs["role"] == "validation"] = [49, 50, 51], 1e6
    result = screen(dict(runs.items()) | {"y": y}, list("abc"), "y")
    assert result.f_value == pytest.approx({"a": 16, "b": 0, "c": 0})
    assert (result.error.degrees_of_freedom, len(result.notes)) == (2, 2)


@given(st.integers(0, 99), st.sampled_from([1e-6, 1, 1e6]), st.sampled_from([0, 1e6]))
def test_scale_offset_and_row_order_do_not_matter(seed, scale, offset):
    data, order = l9(seed), np.random.default_rng(seed).permutation(9)
    changed = {name: column[order] for name, column in (data | {"y": (data["y"] + offset) * scale}).items()}
    result = screen(changed, list("cab"), "y")
    assert result.f_value == pytest.approx(screen(data, list("abc"), "y").f_value, rel=1e-5)
    parts = sum(effect.sum_of_squares for effect in result.effects.values()) + result.error.sum_of_squares
    assert parts == pytest.approx(9 * np.var(changed["y"]))


def test_rounding_error_is_no_effect_and_no_level():
    data = l9()
    data["y"] = 500 + 0.1 * data["a"]
    data["b"][data["b"] == 1] += [0, 2e-16, 0]
    result = screen(data, list("abc"), "y")
    assert result.p_value == {"a": 0, "b": 1, "c": 1}
    assert "error is zero" in result.notes[0]


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({"y": 1.0}, {}, "does not vary"),
        ({"y": np.nan}, {}, "0 usable rows"),
        ({"c": 2.0}, {}, '"c" is 2 in every'),
        ({"c": l9()["a"] * 2}, {}, '"a", "c" change together'),
        ({"c": np.arange(9)}, {}, "no degrees of freedom"),
        ({"y": ["n.a.", *range(8)]}, {}, "not a number"),
        ({}, {"factors": ["a", "y"]}, "named twice"),
        ({}, {"factors": "a"}, "lists of names"),
        ({}, {"pool": ["y"]}, "not among the factors"),
        ({}, {"pool": list("abc")}, "none to test"),
    ],
)
def test_refusals(change, arguments, message):
    with pytest.raises(InputError, match=message):
        screen(l9() | change, **{"factors": list("abc"), "response": "y"} | arguments)


def test_measured_values_are_not_levels():
    x = np.random.default_rng(0).random(30)
    with pytest.raises(InputError, match=r"30 different values.*set points"):
        screen({"a": x, "y": x}, ["a"], "y")
