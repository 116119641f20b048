"""Maps calibrated through a dynamic model whose equations are known, against a plain loop and SciPy."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
from scipy.optimize import minimize

import kennfeld as kf
from kennfeld.calibrate import Calibrate, evaluate_datasets, optimise_maps
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.problem.steady_model import steady_model
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.experience import persistence
from kennfeld.models.dynamic.system import DynamicSystem
from kennfeld.models.dynamic.trips import Sampling, Trips
from kennfeld.report.page import Verdict
from kennfeld.report.sections.calibrate import calibration_section
from kennfeld.report.sections.evaluate import evaluation_section
from kennfeld.report.sections.transient import qualified_by_cycles

STEP = 0.5
FILLING = 0.2  # the share of its gap that the recirculated gas closes in a step
LOADS = [10, 40, 70, 90]
ERRORS = np.array([0.1, 0.5])
# Short bursts from a low load, which end before the recirculated gas has followed.
TIME = np.arange(120.0)
LOAD = np.tile([10, 10, 10, 10, 10, 40, 90, 90, 70, 40, 10, 10], 10).astype(float)


@dataclass(frozen=True, eq=False, repr=False)
class LaggedEgr(DynamicSystem):
    def start(self, initial):
        return (initial[:1] * 0,)

    def step(self, state, inputs):
        xp = inputs.__array_namespace__()
        load, egr = inputs[0], inputs[1]
        gas = state[0] + FILLING * (egr - state[0])
        return (gas,), xp.concat([1 + load * (1 + 0.3 * gas**2), load * xp.exp(-3 * gas)])

    def describe(self):
        return "a lag"


def simulated(load, egr):
    """Fuel and NOx from steady running at the first step, by the same equations written out again."""
    gas = egr[0]
    rows = []
    for own_load, own_egr in zip(load, egr, strict=True):
        gas += FILLING * (own_egr - gas)
        rows.append([1 + own_load * (1 + 0.3 * gas**2), own_load * np.exp(-3 * gas)])
    return np.array(rows)


def on_cycle(cells):
    load = np.interp(np.arange(0, 120, STEP), TIME, LOAD)
    return simulated(load, np.interp(load, LOADS, cells))


@cache
def model(egr_rate=10.0, least_load=0):
    rng = np.random.default_rng(0)
    load, wanted = (rng.uniform(-0.2, 1.2, (150, 2)).clip(0, 1) * [100, 1]).repeat(14, axis=0).T
    load = least_load + load * (1 - least_load / 100)
    egr = [wanted[0]]
    for target in wanted[1:]:
        egr.append(egr[-1] + np.clip(target - egr[-1], -egr_rate * STEP, egr_rate * STEP))
    fuel, nox = simulated(load, egr).T
    log = {"time [s]": STEP * np.arange(len(load)), "load [%]": load, "egr": egr}
    log |= {"fuel [kg/h]": fuel, "nox [g/h]": nox}
    trips = Trips.collect([log], ["load", "egr"], ["fuel", "nox"], Sampling(step=STEP))
    return DynamicModel.of(LaggedEgr(), trips, ERRORS)


def task(**changes):
    settings = {
        "cycle": {"time [s]": TIME, "load": LOAD},
        "minimize": "cycle_mean(fuel)",
        "limits": ["cycle_mean(nox) <= 8"],
        "axes": {"load": LOADS},
        "maps": {"egr": {}},
        "smoothness": 0,
        "confidence": 0.5,
    }
    return Calibrate(**settings | changes)


def dataset(cells):
    return {"egr": kf.Map("egr", LOADS, None, cells)}


def test_the_steady_state_is_that_of_the_equations():
    load, egr = np.random.default_rng(1).uniform([10, 0], [90, 1], (200, 2)).T
    predicted = steady_model(model()).model.predict({"load": load, "egr": egr})
    assert predicted["nox"] == pytest.approx(load * np.exp(-3 * egr), abs=0.2)


def test_the_maps_reach_the_optimum_that_scipy_finds_through_the_true_equations():
    budget = {"type": "ineq", "fun": lambda cells: 8 - on_cycle(cells)[:, 1].mean()}
    best = minimize(
        lambda cells: on_cycle(cells)[:, 0].mean(), [0.5] * 4, bounds=[(0, 1)] * 4, constraints=budget
    )
    fuel, nox = on_cycle(optimise_maps(model(), task())["egr"].values).mean(axis=0)
    assert nox <= 8
    assert fuel == pytest.approx(best.fun, rel=2e-4)


def test_a_budget_keeps_an_allowance_for_the_error_that_persists_after_rounding_too():
    calibration = optimise_maps(model(), task(confidence=0.9, maps={"egr": {"resolution": 0.01}}))
    cells = calibration["egr"].values
    assert cells == pytest.approx(cells.round(2))
    assert calibration.audit.budgets[0].allowance == pytest.approx(1.2816 * ERRORS[1], rel=1e-3)
    assert 7.1 < on_cycle(cells)[:, 1].mean() <= 8 - 1.2816 * ERRORS[1]


def test_the_gradient_through_time_and_through_a_function_is_that_of_differences():
    settings = task(
        maps={},
        functions={"egr": "KF(load) * gain"},
        tables={"KF": {"start": 0.5, "range": [0, 1]}},
        parameters={"gain": {"start": 0.9, "range": [0.5, 1]}},
        minimize="cycle_mean(nox * fuel + egr)",
        limits=[],
    )

    def by_hand(values):
        load = np.interp(np.arange(0, 120, STEP), TIME, LOAD)
        egr = np.interp(load, LOADS, values[:4]) * values[4]
        return np.mean(simulated(load, egr).prod(axis=1) + egr)

    problem = MapProblem.of(model(), settings)
    values = np.array([0.7, 0.2, 0.4, 0.5, 0.9])
    expected = [(by_hand(values + move) - by_hand(values - move)) / 2e-6 for move in 1e-6 * np.eye(5)]
    gradient = problem.dynamics.gradients(problem.formulas.means, values)[0] / problem.grid.value_span
    assert gradient == pytest.approx(expected, rel=1e-4)


def test_the_maps_move_no_actuator_faster_than_the_training_did():
    # This limit asks for a steep map: the valve would have to close within one tip-in.
    settings = task(limits=["egr <= 1.5 - load / 70", "cycle_mean(nox) <= 13"])
    load = np.interp(np.arange(0, 120, STEP), TIME, LOAD)

    def fastest(calibration):
        return abs(np.diff(calibration["egr"](load))).max() / STEP

    unbounded = optimise_maps(model(), settings)
    assert fastest(unbounded) > 0.25
    assert fastest(optimise_maps(model(0.2), settings)) <= 0.2
    judged = evaluate_datasets(model(0.2), settings, {"steep": {"egr": unbounded["egr"]}})
    assert "the fastest change of egr in training" in judged.failure


def test_an_evaluation_gives_cumulative_results_and_no_change_between_equal_datasets():
    datasets = {
        "a": dataset([0.6, 0.5, 0.3, 0.2]),
        "b": dataset([0.6, 0.5, 0.3, 0.2]),
        "c": dataset([0.1] * 4),
    }
    evaluation = evaluate_datasets(model(), task(), datasets)
    fuel_kg, nox_g = on_cycle([0.6, 0.5, 0.3, 0.2]).sum(axis=0) * STEP / 3600
    cumulative = evaluation["a"].runs[""].cumulative
    assert (cumulative["nox"].unit, cumulative["nox"].value) == ("g", pytest.approx(nox_g, rel=1e-4))
    assert cumulative["fuel"].value == pytest.approx(1000 * fuel_kg, rel=1e-4)
    assert cumulative["nox"].high - nox_g == pytest.approx(1.645 * ERRORS[1] * 120 / 3600, rel=1e-2)
    assert evaluation["b"].changes["cycle_mean(nox)"].high == pytest.approx(0, abs=1e-6)
    change = evaluation["c"].changes["cycle_mean(nox)"]
    assert change.low > 0
    assert change.high - change.value > ERRORS[1]


def test_an_evaluation_fails_where_a_tip_in_breaks_a_limit_that_holds_in_steady_running():
    cells = [0, 0.4, 0.6, 0.7]
    settings = task(limits=["nox <= 20"], confidence=0.9)
    evaluation = evaluate_datasets(model(), settings, {"a": dataset(cells)})
    audit = evaluation["a"].audit
    [violation] = audit.violations
    nox = on_cycle(cells)[:, 1]
    assert audit.limits[0].margin.min() > 0
    assert violation.shortfall == pytest.approx(nox.max() + 1.2816 * ERRORS[1] - 20, rel=1e-4)
    assert violation.place.startswith(f"{STEP * nox.argmax():g} s of the cycle")
    assert audit.least_margins["nox <= 20"] == -violation.shortfall
    assert evaluation_section(evaluation, settings, {}).verdict.tone == "bad"


def test_a_limit_holds_at_every_step_at_the_optimum_that_scipy_finds():
    loads = np.linspace(10, 90, 81)
    in_time = {"type": "ineq", "fun": lambda cells: 20 - on_cycle(cells)[:, 1]}
    steady = {"type": "ineq", "fun": lambda cells: 20 - loads * np.exp(-3 * np.interp(loads, LOADS, cells))}
    best = minimize(
        lambda cells: on_cycle(cells)[:, 0].mean(),
        [0.6] * 4,
        bounds=[(0, 1)] * 4,
        constraints=[in_time, steady],
    )
    settings = task(limits=["nox <= 20"])
    calibration = optimise_maps(model(), settings)
    fuel, nox = on_cycle(calibration["egr"].values).T
    assert nox.max() <= 20
    # The background weight keeps the cell at 40, which the cycle only passes, from the cycle's own optimum.
    assert fuel.mean() == pytest.approx(best.fun, rel=1e-3)
    plan = kf.calibrate.confirmation_plan(calibration, model(), settings)
    verdict = calibration_section(calibration, settings, plan).verdict
    assert verdict.tone == "good"
    assert "1 limit at every time step and in steady running" in verdict.sentence


def test_a_limit_in_time_keeps_its_allowance_after_rounding_and_beside_a_budget():
    limits = ["nox <= 20", "cycle_mean(nox) <= 8"]
    calibration = optimise_maps(
        model(), task(limits=limits, confidence=0.9, maps={"egr": {"resolution": 0.01}})
    )
    nox = on_cycle(calibration["egr"].values)[:, 1]
    assert 18.5 < nox.max() <= 20 - 1.2816 * ERRORS[1]
    assert nox.mean() <= 8 - 1.2816 * ERRORS[1]


def test_a_limit_that_only_steady_running_can_meet_gives_no_maps_and_says_how_far_to_relax_it():
    # The least NOx comes with the most recirculated gas that each load allows.
    calibration = optimise_maps(
        model(), task(limits=["nox <= 10"], maps={"egr": {"pinned": [{"at": [10], "value": 0}]}})
    )
    least_peak = on_cycle([0, 1, 1, 1])[:, 1].max()
    assert not calibration.audit.passed
    assert "s of the cycle" in calibration.failure
    assert calibration.relaxations["nox <= 10"] == pytest.approx(least_peak - 10, rel=0.03)


def test_the_gradients_at_single_steps_are_those_of_differences():
    problem = MapProblem.of(model(), task(limits=["nox + 3 * egr <= 20"]))
    cells = np.array([0.7, 0.2, 0.4, 0.5])
    steps = np.array([0, 11, 12, 13, 14, 15, 108, 109, 230])
    load = np.interp(STEP * steps, TIME, LOAD)

    def by_hand(cells):
        return on_cycle(cells)[steps, 1] + 3 * np.interp(load, LOADS, cells)

    expected = [(by_hand(cells + move) - by_hand(cells - move)) / 2e-6 for move in 1e-6 * np.eye(4)]
    found = problem.dynamics.step_gradients(problem.formulas.limits[0].excess, "", steps, cells)
    assert found.toarray() / problem.grid.value_span == pytest.approx(np.transpose(expected), abs=0.05)


@pytest.mark.parametrize(("start", "passed"), [(80, True), (25, False), (5, False)])
def test_a_limit_that_the_start_values_break_applies_once_it_is_met(start, passed):
    # This model starts without recirculated gas, so its NOx falls from 90 exp(-0.6) = 49 whatever the start.
    cycle = {"data": {"time [s]": np.arange(20), "load": np.full(20, 90)}, "start": {"nox": start}}
    settings = task(cycle=cycle, limits=["nox <= 20"])
    evaluation = evaluate_datasets(model(), settings, {"a": dataset([1] * 4)})
    assert evaluation.passed == passed
    if passed:
        nox = 90 * np.exp(-3 * (1 - (1 - FILLING) ** np.arange(1, 10)))
        [excess] = evaluation["a"].runs[""].start_excesses
        assert excess.duration == STEP * np.sum(nox > 20)
        verdict = evaluation_section(evaluation, settings, {}).verdict
        assert verdict.tone == "neutral"
        assert 'start values of a cycle break "nox <= 20"' in verdict.sentence


def test_a_start_excuses_no_later_peak_and_no_limit_that_is_never_met():
    bursts = {"data": {"time [s]": TIME, "load": LOAD}, "start": {"nox": 80}}
    assert not evaluate_datasets(
        model(), task(cycle=bursts, limits=["nox <= 20"]), {"a": dataset([0, 0.4, 0.6, 0.7])}
    ).passed
    short = {"data": {"time [s]": [0, 0.5], "load": [90, 90]}, "start": {"nox": 80}}
    assert not evaluate_datasets(
        model(), task(cycle=short, limits=["nox <= 20"]), {"a": dataset([1] * 4)}
    ).passed


def test_a_limit_that_motoring_itself_breaks_is_not_applied_there():
    cycle = {"time [s]": np.arange(6), "load": [50, 50, 0, 0, 50, 50], "motoring": [0, 0, 1, 1, 0, 0]}
    # The ramp out of overrun belongs to the last motored row, and that into it passes a load of 25.
    judged = evaluate_datasets(model(), task(cycle=cycle, limits=["fuel >= 5"]), {"a": dataset([0.5] * 4)})
    assert judged["a"].audit.margins_in_time["fuel >= 5"] == pytest.approx(1 + 25 * 1.075 - 5)


def test_the_report_says_for_how_long_motoring_is_exempt_from_a_limit():
    cycle = {"time [s]": np.arange(6), "load": [50, 50, 0, 0, 50, 50], "motoring": [0, 0, 1, 1, 0, 0]}
    settings = task(cycle=cycle, limits=["fuel >= 5"])
    evaluation = evaluate_datasets(model(), settings, {"a": dataset([0.5] * 4)})
    # The load is zero at 2, 2.5 and 3 s, which are three of twelve steps.
    assert '"fuel >= 5" is not applied for 25.0%' in " ".join(
        evaluation_section(evaluation, settings, {}).cautions
    )


def test_maps_that_break_a_limit_in_overrun_are_not_thereby_exempt_from_it():
    cycle = {"time [s]": np.arange(6), "load": [50, 50, 0, 0, 50, 50], "motoring": [0, 0, 1, 1, 0, 0]}
    settings = task(cycle=cycle, limits=["egr <= 0.5 + load / 100", "cycle_mean(nox) <= 4"])
    overrun = model(least_load=-20)
    [violation] = evaluate_datasets(overrun, settings, {"a": dataset([0.5, 0.8, 1, 1])})["a"].audit.violations
    assert violation.shortfall == pytest.approx(0.2)
    assert "(load = -20 %), the worst of 3 time steps" in str(violation)
    assert optimise_maps(overrun, settings)["egr"].values[0] <= 0.3


def test_a_limit_that_is_never_met_fails_also_if_the_cycle_ends_with_exempt_steps():
    # The prediction stays between the start value and the limit until the engine is motored.
    data = {"time [s]": np.arange(4), "load": [10, 10, 0, 0], "motoring": [0, 0, 1, 1]}
    settings = task(cycle={"data": data, "start": {"fuel": 0}}, limits=["fuel >= 12.5"])
    audit = evaluate_datasets(model(), settings, {"a": dataset([1] * 4)})["a"].audit
    assert audit.limits[0].margin.min() > 0
    assert not audit.passed


def test_a_limit_that_only_the_lags_break_can_be_kept_to_steady_running():
    limits = ["nox <= 10", "nox <= 40"]
    maps = {"egr": {"pinned": [{"at": [10], "value": 0.1}]}}
    failure = optimise_maps(model(), task(limits=limits, maps=maps)).failure
    assert 'Only the cycles break "nox <= 10". ' in failure
    assert "steady_only" in failure

    settings = task(limits=limits, steady_only=["nox <= 10"], maps=maps)
    calibration = optimise_maps(model(), settings)
    cells = calibration["egr"].values
    assert (LOADS * np.exp(-3 * cells) < 10.1).all()
    assert 15 < on_cycle(cells)[:, 1].max() <= 40
    plan = kf.calibrate.confirmation_plan(calibration, model(), settings)
    sentence = calibration_section(calibration, settings, plan).verdict.sentence
    assert "1 limit in steady running only and 1 limit at every time step" in sentence
    evaluation = evaluate_datasets(model(), settings, {"a": dataset(cells)})
    assert 'steady running only: "nox <= 10"' in evaluation_section(evaluation, settings, {}).verdict.sentence


def test_levels_that_break_a_limit_in_time_come_with_a_remedy_that_works():
    maps = {"egr": {"levels": [0, 0.3, 0.6, 0.9]}}
    failure = optimise_maps(model(), task(limits=["nox <= 20"], maps=maps)).failure
    assert "The levels of egr are chosen for steady running" in failure
    tighter = task(limits=["nox <= 20", "nox <= 12"], steady_only=["nox <= 12"], maps=maps)
    assert on_cycle(optimise_maps(model(), tighter)["egr"].values)[:, 1].max() <= 20


def test_steady_only_names_a_local_limit_and_follows_its_sweep():
    for text in ("nox <= 11", "cycle_mean(nox) <= 8"):
        with pytest.raises(kf.InputError, match="is not among the limits without cycle_mean"):
            task(limits=["nox <= 10", "cycle_mean(nox) <= 8"], steady_only=[text])
    swept = task(limits=["nox <= 10"], steady_only=["nox <= 10"], sweep={"nox": [12]}).swept()[12]
    assert swept.steady_only == swept.limits == ("nox <= 12.0",)


def test_weighted_modes_are_steady_running():
    modes = {"load": [10, 90], "weight": [1, 1]}
    judged = evaluate_datasets(model(), task(cycle=modes), {"a": dataset([0.5] * 4)})["a"]
    assert not judged.runs
    assert judged.figures["cycle_mean(nox)"].value == pytest.approx(50 * np.exp(-1.5), rel=0.02)


@pytest.mark.parametrize("motored", [-30, "m"])
def test_a_motored_row_runs_at_the_lowest_load_of_the_training(motored):
    cycle = {"time [s]": np.arange(6), "load": np.array([50, 50, motored, motored, 50, 50], dtype=object)}
    cycle["load"] = cycle["load"].astype(type(motored))
    run = evaluate_datasets(model(), task(cycle=cycle), {"a": dataset([0.5] * 4)})["a"].runs[""]
    assert run.inputs["load"][4:7].tolist() == [0, 0, 0]
    assert run.table["predicted_fuel"][5] == pytest.approx(1)


def test_a_row_that_is_marked_as_motored_at_zero_load_runs_in_overrun():
    cycle = {"time [s]": np.arange(6), "load": [50, 50, 0, 0, 50, 50], "motoring": [0, 0, 1, 1, 0, 0]}
    judged = evaluate_datasets(model(least_load=-20), task(cycle=cycle), {"a": dataset([0.5] * 4)})
    run = judged["a"].runs[""]
    assert run.inputs["load"][4:7].tolist() == [-20, -20, -20]
    assert not run.motored_as_fired


def test_the_report_warns_of_motoring_that_the_training_lacked():
    settings = task(cycle={"time [s]": np.arange(5), "load": [50, 50, -30, 50, 50]})
    evaluation = evaluate_datasets(model(), settings, {"a": dataset([0.5] * 4)})
    assert "motored for 20.0% of its time" in " ".join(evaluation_section(evaluation, settings, {}).cautions)


def test_a_cycle_with_a_start_does_not_settle_first():
    cycle = {"data": {"time [s]": TIME, "load": LOAD}, "start": {"nox": 5}}
    run = evaluate_datasets(model(), task(cycle=cycle), {"a": dataset([0.5] * 4)})["a"].runs[""]
    assert run.table["predicted_nox"][0] == pytest.approx(10 * np.exp(-3 * FILLING * 0.5))


def test_a_budget_that_no_maps_can_meet_gives_none():
    calibration = optimise_maps(model(), task(limits=["cycle_mean(nox) <= 1"]))
    with pytest.raises(kf.InfeasibleError, match="cannot be met"):
        _ = calibration.maps


def test_a_model_or_a_start_that_cannot_serve_is_refused():
    with pytest.raises(kf.InputError, match='explains under 10% of the variance of "nox"'):
        optimise_maps(replace(model(), error=np.array([0.1, 50])), task())
    with pytest.raises(kf.InputError, match="fit it again"):
        optimise_maps(replace(model(), experience=None), task())
    with pytest.raises(kf.InputError, match='"NOX2" is not an output'):
        optimise_maps(model(), task(cycle={"data": {"time [s]": TIME, "load": LOAD}, "start": {"NOX2": 1}}))
    with pytest.raises(kf.InputError, match="start needs a dynamic model, and a cycle in time"):
        optimise_maps(model(), task(cycle={"data": {"load": [10], "weight": [1]}, "start": {"nox": 1}}))


def test_noise_averages_out_of_the_persistent_error_and_a_bias_does_not():
    errors = np.column_stack([np.random.default_rng(0).standard_normal(20_000), np.ones(20_000)])
    errors[::50] = np.nan
    shares = persistence([errors], [np.ones(errors.shape)], step=0.5)
    assert shares == pytest.approx([10**-0.5, 1], rel=0.05)


def test_a_function_of_tables_meets_budgets_on_two_cycles_within_the_rates():
    gentle = 50 + 20 * np.sin(TIME / 5)
    settings = task(
        cycle=None,
        cycles={"bursts": {"time [s]": TIME, "load": LOAD}, "gentle": {"time [s]": TIME, "load": gentle}},
        minimize="cycle_mean(fuel, bursts) + cycle_mean(fuel, gentle)",
        limits=["cycle_mean(nox, bursts) <= 8", "cycle_mean(nox, gentle) <= 9"],
        maps={},
        functions={"egr": "KF(load) ** 2"},
        tables={"KF": {"start": 0.7, "range": [0.1, 1], "resolution": 0.005}},
    )
    table = optimise_maps(model(0.2), settings)["KF"]
    for trace, budget in ((LOAD, 8), (gentle, 9)):
        load = np.interp(np.arange(0, 120, STEP), TIME, trace)
        egr = table(load) ** 2
        assert 0.97 * budget < simulated(load, egr)[:, 1].mean() <= budget
        assert abs(np.diff(egr)).max() <= 0.2 * STEP


def test_an_edit_by_hand_is_run_through_time_again():
    edit = {"at": [10], "value": 0}
    calibration = optimise_maps(model(), task(maps={"egr": {"edits": [edit]}}))
    nox = on_cycle(calibration.tables[0].values)[:, 1].mean()
    assert calibration.runs[""].table["predicted_nox"].mean() == pytest.approx(nox, rel=1e-4)
    assert calibration.audit.violations[0].shortfall == pytest.approx(nox - 8, rel=1e-3)


@pytest.mark.parametrize(("outside", "tone"), [(0.02, "good"), (0.3, "neutral")])
def test_the_verdict_is_not_good_if_much_of_a_cycle_is_extrapolated(outside, tone):
    evaluation = evaluate_datasets(model(), task(), {"a": dataset([0.6, 0.5, 0.3, 0.2])})
    run = replace(evaluation["a"].runs[""], outside=outside)
    verdict = qualified_by_cycles(Verdict("good", "The audit passes", "All is met."), [run])
    assert verdict.tone == tone
    assert ("For 30% of a cycle" in verdict.sentence) == (tone == "neutral")


@pytest.mark.parametrize(
    ("time", "other"),
    [
        (1000 * TIME, "milliseconds"),
        (10 * TIME, "milliseconds"),
        ((TIME / 60).round(3), "minutes"),
        (TIME / 3600, "hours"),
    ],
)
def test_a_clock_without_a_unit_that_may_not_count_seconds_is_refused(time, other):
    with pytest.raises(kf.InputError, match=f'"time" has no unit .* could be seconds or {other}'):
        evaluate_datasets(model(), task(cycle={"time": time, "load": LOAD}), {"a": dataset([0.5] * 4)})


@pytest.mark.parametrize(("name", "ticks"), [("time", 1), ("time [ms]", 1000), ("time_min", 1 / 60)])
def test_a_cycle_runs_alike_in_every_unit_of_time(name, ticks):
    cells = [0.6, 0.5, 0.3, 0.2]
    judged = evaluate_datasets(model(), task(cycle={name: ticks * TIME, "load": LOAD}), {"a": dataset(cells)})
    assert judged["a"].figures["cycle_mean(nox)"].value == pytest.approx(
        on_cycle(cells)[:, 1].mean(), rel=1e-4
    )
