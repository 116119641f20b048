import json
import signal
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kennfeld as kf
from kennfeld.calibrate import Calibrate, LiveBench, run_live_test
from kennfeld.design import Design
from kennfeld.engines.bench import adapters

FACTORS = {"speed": [1000, 5000], "spark": [0, 50]}
START = {"speed": 3000, "spark": 10}


def knock(speed, spark):
    """It reaches 1.2 at spark = 20 + speed / 500."""
    return 1.2 * np.exp((spark - 20 - speed / 500) / 15)


class Engine:
    """A bench that notes every request. `fault` may replace the reply to one of them."""

    def __init__(self, fault=None, at=0, origin="simulated"):
        self.requests = []
        self.fault = fault
        self.at = at
        self.origin = origin
        self.random = np.random.default_rng(0)

    def __call__(self, settings, purpose):
        self.requests.append((purpose, settings))
        if self.fault and len(self.requests) == self.at:
            return self.fault()
        speed = settings["speed"]
        spark = settings["spark"]
        noise = 1 + 0.005 * self.random.standard_normal(2)
        return {
            "knock": knock(speed, spark) * noise[0],
            "fuel [g/kWh]": 250 + 0.05 * (spark - 12 - speed / 400) ** 2 + 10 * (noise[1] - 1),
            "origin": self.origin,
        }

    def applied(self):
        return np.array([[settings["speed"], settings["spark"]] for _, settings in self.requests])


def live(engine, folder, *, design=None, runs=None, calibrated=False, **keys):
    keys = {"start": START, "protect": ["knock <= 1.2"], "runs": runs} | keys
    bench = LiveBench(**keys, **({"function": engine} if engine else {}))
    chosen = {}
    if calibrated:
        recipe = kf.models.GaussianProcess()
        chosen = {
            "fit": lambda rows: recipe.fit(rows, inputs=list(FACTORS), outputs=["fuel", "knock"]),
            "settings": Calibrate(
                minimize="fuel", limits=["knock <= 1"], axes={"speed": [1500, 3000, 4500]}, maps={"spark": {}}
            ),
        }
    design = design or Design(runs=12, factors=FACTORS)
    return run_live_test(bench, design, folder / "journal.jsonl", folder=folder, **chosen)


def test_runs_beyond_the_limit_are_measured_just_within_it(tmp_path):
    engine = Engine()
    test = live(engine, tmp_path)
    assert knock(*engine.applied().T).max() <= 1.2
    stopped = test.runs.select(test.runs["stopped_by"] == "knock <= 1.2")
    assert len(stopped) >= 4
    assert np.median(knock(stopped["speed"], stopped["spark"])) > 1.05
    assert test.limits[0].stopped_runs == len(stopped)


def test_safe_runs_are_reached_exactly(tmp_path):
    design = Design(runs=12, factors=FACTORS)
    planned = design.plan(0).runs.matrix(list(FACTORS))
    reached = live(Engine(), tmp_path, design=design).runs.matrix(list(FACTORS)).tolist()
    assert all(point in reached for point in planned[knock(*planned.T) < 1].tolist())


def test_no_move_exceeds_its_step_and_the_last_request_is_for_the_safe_settings(tmp_path):
    engine = Engine()
    test = live(engine, tmp_path, max_step={"spark": 2})
    assert (abs(np.diff(engine.applied(), axis=0)) <= np.array([400, 2]) + 1e-6).all()
    assert engine.requests[-1] == ("safe", START)
    purposes = [purpose for purpose, _ in engine.requests]
    assert (test.run_count, test.step_count) == (purposes.count("run"), purposes.count("step"))


def test_every_step_keeps_the_designs_constraints_and_resolutions(tmp_path):
    engine = Engine()
    factors = FACTORS | {"spark": {"range": [0, 50], "resolution": 0.75}}
    design = Design(runs=12, factors=factors, constraints=["spark <= 8 + ((speed - 3000) / 500) ** 2 + 5"])
    live(engine, tmp_path, design=design, start={"speed": 3000, "spark": 9})
    speed, spark = engine.applied().T
    assert (spark <= 13 + ((speed - 3000) / 500) ** 2).all()
    assert (spark % 0.75 == 0).all()


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    slopes=st.tuples(st.floats(-2, 2), st.floats(-2, 2)),
    curvature=st.floats(0, 3),
    margin=st.floats(0.3, 1.5),
)
def test_a_smooth_limit_of_any_direction_is_never_exceeded_by_a_tenth(
    tmp_path_factory, slopes, curvature, margin
):
    ratios = []

    def engine(settings):
        x = np.array([settings["a"], settings["b"]])
        ratios.append(np.exp(x @ slopes + curvature * x[0] * x[1] - margin))
        return {"y": ratios[-1]}

    design = Design(runs=10, factors={"a": [-1, 1], "b": [-1, 1]})
    live(engine, tmp_path_factory.mktemp("live"), design=design, start={"a": 0, "b": 0}, protect=["y <= 1"])
    assert max(ratios) < 1.1


def test_a_limit_from_below_and_in_another_unit_is_converted(tmp_path):
    def engine(settings):
        return {"oil [kPa]": 100 + settings["speed"] / 10, "margin": 30 - settings["spark"]}

    test = live(engine, tmp_path, protect=["oil >= 3 bar", "margin >= 0"])
    assert 2000 <= test.readings["speed"].min() < 2200
    assert 27 < test.readings["spark"].max() <= 30


def test_after_a_reading_beyond_a_limit_it_steps_back_at_once(tmp_path):
    def cliff(settings):
        return {"knock": 0.3 + 0.001 * settings["spark"] + (settings["spark"] > 33)}

    test = live(cliff, tmp_path)
    beyond = np.flatnonzero(test.readings["knock"] > 1.2)
    assert 0 < len(beyond) == test.limits[0].exceeded <= 3
    assert (test.readings["spark"][beyond + 1] <= 33).all()


def test_aborted_settings_become_rows_without_responses(tmp_path):
    def misfiring(settings):
        if settings["spark"] < 6:
            return {"aborted": "misfire", "knock": 0.0}
        return {"knock": 0.5}

    runs = live(misfiring, tmp_path).runs
    aborted = runs["aborted"] == "misfire"
    assert aborted.any()
    assert np.array_equal(np.isnan(runs["knock"]), aborted)
    assert np.array_equal(runs["spark"] < 6, aborted)


def test_the_value_that_the_bench_reached_replaces_the_demand(tmp_path):
    def sagging(settings):
        return {"knock": 0.5, "speed": min(settings["speed"] - 7, 4000)}

    runs = live(sagging, tmp_path).runs
    assert runs["speed"][0] == 2993
    assert "the bench did not reach the setting of speed" in runs["aborted"].tolist()


def test_reference_runs_are_the_first_the_last_and_between(tmp_path):
    design = Design(runs=12, factors=FACTORS, reference={"repeats": 4, "at": {"speed": 2000, "spark": 5}})
    runs = live(Engine(), tmp_path, design=design).runs
    references = runs.select(runs["role"] == "reference")
    assert references["run"].tolist() == [1, 6, 11, 16]
    assert references.matrix(list(FACTORS)).tolist() == [[2000, 5]] * 4


def test_a_slow_factor_sweeps_its_range_once_in_each_batch(tmp_path):
    design = Design(runs=12, factors=FACTORS, slow=["speed"], reference=2)
    runs = live(Engine(), tmp_path, design=design, runs=24, calibrated=True, protect=["knock <= 100"]).runs
    speeds = runs["speed"][runs["role"] == "design"]
    assert (np.diff(speeds[:12]) >= 0).all()
    assert (np.diff(speeds[12:]) <= 0).all()


def test_the_test_ends_when_the_expected_loss_is_below_the_target(tmp_path):
    test = live(Engine(), tmp_path, runs=100, calibrated=True, target_loss_percent=0.05)
    assert test.reached_target
    assert test.run_count < 60
    assert test.expected_losses[-1][1] <= 0.05
    assert test.runs["role"][-1] == "reference"

    untouched = Engine()
    live(untouched, tmp_path, runs=100, calibrated=True, target_loss_percent=0.05)
    assert not untouched.requests


def test_a_finished_test_goes_on_only_with_a_larger_budget(tmp_path):
    first = live(Engine(), tmp_path, runs=18, calibrated=True)
    untouched = Engine()
    again = live(untouched, tmp_path, runs=18, calibrated=True, protect=["knock <= 1.1"])
    assert not untouched.requests
    assert again.runs.digest() == first.runs.digest()
    longer = live(Engine(), tmp_path, runs=22, calibrated=True)
    assert longer.run_count == 22
    assert np.array_equal(longer.runs["fuel"][:18], first.runs["fuel"])


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: "ok", "it replied 'ok'"),
        (lambda: {"knock": "high"}, "give a number"),
        (lambda: {"knock": float("nan"), "origin": "simulated"}, "no number for knock"),
        (lambda: {"knock": 0.5, "origin": "real"}, '"origin" is'),
        (lambda: time.sleep(1.5), "no reply within"),
    ],
)
def test_a_fault_asks_for_the_safe_settings_and_the_test_resumes(tmp_path, fault, cause):
    engine = Engine(fault, at=40)
    with pytest.raises(kf.InputError, match=cause) as error:
        live(engine, tmp_path, timeout_s=1)
    assert engine.requests[40:] == [("safe", START)]
    assert "confirmed the safe settings" in str(error.value)

    resumed = Engine()
    test = live(resumed, tmp_path)
    purposes = [purpose for purpose, _ in engine.requests[:39] + resumed.requests]
    assert purposes.count("run") == test.run_count == 15
    assert len(test.faults) == 1


def test_ctrl_c_asks_for_the_safe_settings(tmp_path):
    engine = Engine(interrupt, at=20)
    with pytest.raises(KeyboardInterrupt):
        live(engine, tmp_path)
    assert engine.requests[20:] == [("safe", START)]


@pytest.fixture
def ctrl_c_works():
    """A process that a shell starts in the background ignores it."""
    earlier_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier_handler)


@pytest.mark.usefixtures("ctrl_c_works")
def test_a_second_ctrl_c_does_not_keep_the_bench_from_the_safe_settings(tmp_path):
    def impatient_user():
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.4)
        return {"knock": 0.5}

    engine = Engine(impatient_user, at=20)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        live(engine, tmp_path)
    assert engine.requests[20:] == [("safe", START)]
    assert interrupt.value.__notes__ == ["The bench has confirmed the safe settings."]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
def test_closing_the_terminal_asks_for_the_safe_settings(tmp_path):
    def hang_up():
        assert signal.getsignal(signal.SIGHUP) != signal.SIG_DFL  # which would end pytest
        signal.raise_signal(signal.SIGHUP)
        time.sleep(0.4)

    engine = Engine(hang_up, at=20)
    earlier_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        with pytest.raises(KeyboardInterrupt):
            live(engine, tmp_path)
    finally:
        signal.signal(signal.SIGHUP, earlier_handler)
    assert engine.requests[20:] == [("safe", START)]


@pytest.mark.parametrize(
    ("reply", "cause"), [({"spark": 45}, "did not reach the setting of spark"), ({"knock": 3}, "breaks")]
)
def test_a_reply_that_contradicts_the_safe_settings_is_no_confirmation(tmp_path, reply, cause):
    def stuck(settings, purpose):
        return reply if purpose == "safe" else {"knock": 0.5}

    with pytest.raises(kf.InputError, match=f"CHECK THE ENGINE.*{cause}"):
        live(stuck, tmp_path, runs=3)


def test_an_engine_that_breaks_a_limit_everywhere_is_stopped_after_three_steps_back(tmp_path):
    purposes = []

    def damaged(settings, purpose):
        purposes.append(purpose)
        if purpose == "safe":
            return {}
        return {"knock": 0.5 if len(purposes) <= 40 else 5}

    with pytest.raises(kf.InputError, match=r"CHECK THE ENGINE.*knock <= 1\.2"):
        live(damaged, tmp_path)
    assert purposes[41:] == ["step", "step", "step", "safe"]


def test_one_aborted_run_at_the_start_does_not_end_the_test(tmp_path):
    test = live(Engine(lambda: {"aborted": "unsteady"}, at=2), tmp_path)
    assert test.run_count == 15
    assert test.runs["aborted"][0] == "unsteady"


def test_a_journal_that_cannot_be_written_does_not_hide_the_state_of_the_engine(tmp_path):
    def dead(settings):
        (tmp_path / "journal.jsonl").mkdir(exist_ok=True)
        raise OSError("no link")

    with pytest.raises(kf.InputError, match="CHECK THE ENGINE"):
        live(dead, tmp_path)


@pytest.mark.parametrize(("extra", "cause"), [({"run": 1}, "rename it"), ({"fuel [bar]": 1}, "converted")])
def test_a_reply_that_fits_no_table_stops_the_test_at_once_and_it_resumes(tmp_path, extra, cause):
    engine = Engine(lambda: {"knock": 0.5} | extra, at=20)
    with pytest.raises(kf.InputError, match=cause):
        live(engine, tmp_path)
    assert engine.requests[20:] == [("safe", START)]
    assert live(Engine(), tmp_path).run_count == 15


def test_a_limit_that_always_lies_close_by_does_not_forbid_the_first_move(tmp_path):
    def stoichiometric(settings):
        return {"air_ratio": 1 + settings["spark"] / 10_000}

    test = live(stoichiometric, tmp_path, protect=["air_ratio >= 0.95"])
    assert set(test.runs["stopped_by"]) == {""}


def test_a_level_close_to_the_start_is_a_step_toward_a_distant_one(tmp_path):
    design = Design(kind="full_factorial", factors={"spark": {"levels": [0, 1, 10]}})
    test = live(lambda _: {"knock": 0.1}, tmp_path, design=design, start={"spark": 0}, max_step={"spark": 9})
    assert sorted(test.runs["spark"][test.runs["role"] == "design"]) == [0, 1, 10]


def interrupted(folder, at, **keys):
    with pytest.raises(KeyboardInterrupt):
        live(Engine(interrupt, at=at), folder, **keys)


@pytest.mark.parametrize(
    "edit", [{"factors": FACTORS, "constraints": ["spark <= 14"]}, {"factors": FACTORS | {"spark": [0, 14]}}]
)
def test_a_design_that_is_narrowed_between_two_sittings_holds_at_every_later_step(tmp_path, edit):
    interrupted(tmp_path, at=35)
    engine = Engine()
    live(engine, tmp_path, design=Design(runs=12, **edit))
    assert engine.applied()[:, 1].max() <= 14


def test_an_edit_of_the_design_does_not_spend_the_budget_on_a_second_plan(tmp_path):
    live(Engine(), tmp_path)
    design = Design(runs=12, factors=FACTORS, constraints=["spark <= 40"])
    test = live(Engine(), tmp_path, design=design, runs=20, calibrated=True)
    assert [runs for runs, _ in test.expected_losses] == [15]


def test_a_limit_on_a_new_channel_can_be_added_between_two_sittings(tmp_path):
    interrupted(tmp_path, at=35)

    def with_thermocouple(settings):
        return {"knock": knock(**settings), "exhaust": settings["speed"] / 5, "origin": "simulated"}

    test = live(with_thermocouple, tmp_path, protect=["knock <= 1.2", "exhaust <= 900"])
    assert test.run_count == 15
    assert np.nanmax(test.limits[1].lower_side) <= 900


def test_reference_runs_at_an_earlier_start_do_not_pass_for_drift(tmp_path):
    interrupted(tmp_path, at=10)
    runs = live(Engine(), tmp_path, start={"speed": 2000, "spark": 5}).runs
    assert runs["speed"][runs["role"] == "reference"].tolist() == [2000, 2000]


def test_a_bench_that_states_no_origin_is_pointed_out_at_its_first_reading(tmp_path, caplog):
    live(lambda _: {"knock": 0.5}, tmp_path, runs=1)
    assert "count as simulated" in caplog.text


def test_a_bench_that_does_not_confirm_the_safe_settings_is_reported(tmp_path):
    def dead(settings):
        raise OSError("no link")

    with pytest.raises(kf.InputError, match="CHECK THE ENGINE"):
        live(dead, tmp_path)


def test_a_run_that_breaks_the_bench_twice_is_left_out(tmp_path):
    design = Design(kind="full_factorial", factors={"speed": [1000, 5000], "spark": [0, 20]}, shuffle=False)

    def fragile(settings):
        assert settings != {"speed": 5000, "spark": 0}
        return {"knock": 0.5}

    for _ in range(2):
        with pytest.raises(kf.InputError, match="failed at speed = 5000, spark = 0"):
            live(fragile, tmp_path, design=design)
    runs = live(fragile, tmp_path, design=design).runs
    corners = runs.select(runs["role"] == "design").matrix(list(FACTORS)).tolist()
    assert sorted(corners) == [[1000, 0], [1000, 20], [5000, 20]]


def test_each_reading_is_on_disk_before_the_next_request(tmp_path):
    counts = []

    def engine(settings):
        path = tmp_path / "journal.jsonl"
        counts.append(path.read_text().count('"event": "reading"') if path.exists() else 0)
        return {"knock": 0.5}

    live(engine, tmp_path)
    assert counts == list(range(len(counts)))


def test_a_journal_that_was_cut_in_the_middle_of_a_line_resumes(tmp_path):
    live(Engine(), tmp_path)
    path = tmp_path / "journal.jsonl"
    content = path.read_bytes()
    whole_lines = content[: content.index(b"\n", len(content) // 2) + 1]
    path.write_bytes(content[: len(whole_lines) + 30])
    assert live(Engine(), tmp_path).run_count == 15
    assert path.read_bytes().startswith(whole_lines)
    assert all(json.loads(line) for line in path.read_text().splitlines())


@pytest.mark.parametrize("content", ["speed,spark\n1,2\n", "my notes"])
def test_another_file_is_never_taken_for_the_journal(tmp_path, content):
    (tmp_path / "journal.jsonl").write_text(content)
    with pytest.raises(kf.InputError, match="line 1: this is no event"):
        live(Engine(), tmp_path)
    assert (tmp_path / "journal.jsonl").read_text() == content


def test_a_journal_of_other_factors_is_refused(tmp_path):
    live(Engine(), tmp_path)
    design = Design(runs=12, factors={"spark": [0, 50], "speed": [1000, 5000]})
    with pytest.raises(kf.InputError, match="a test of the factors speed, spark"):
        live(Engine(), tmp_path, design=design)


def test_a_rehearsal_is_not_continued_on_the_real_engine(tmp_path):
    live(Engine(), tmp_path, runs=5)
    real = Engine(origin="measured")
    with pytest.raises(kf.InputError, match='the origin "simulated"'):
        live(real, tmp_path)
    assert [settings for _, settings in real.requests] == [START, START]


@pytest.mark.parametrize(("origin", "measured"), [("measured", True), ("simulated", False), (None, False)])
def test_data_are_measured_only_if_the_bench_says_so(tmp_path, origin, measured):
    reply = {"knock": 0.5} | ({"origin": origin} if origin else {})
    test = live(lambda settings: reply, tmp_path, runs=3)
    assert test.measured == measured
    assert set(test.runs["origin"]) == {"measured" if measured else "simulated"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"start": {"speed": 3000}}, "start: it lacks spark"),
        ({"start": START | {"sprak": 1}}, 'did you mean "spark"'),
        ({"start": {"speed": 800, "spark": 10}}, "the nearest is 1000"),
        ({"start": {"speed": 3000, "spark": 40}}, 'the start breaks "knock <= 1.2"'),
        ({"protect": ["knok <= 1.2"]}, 'replied without "knok"; did you mean "knock"'),
        ({"protect": []}, "should hold at least 1"),
        ({"max_step": {"load": 1}}, '"load" is not a factor'),
        ({"runs": 99}, "more than the 15 of the plan"),
        ({"target_loss_percent": 1}, "needs maps to calibrate"),
        ({"noise": 1}, "noise has no effect"),
        (
            {"design": Design(runs=5, factors=FACTORS | {"spark": {"levels": [10, 30]}})},
            "max_step.spark = 20",
        ),
    ],
)
def test_a_mistake_is_found_before_the_engine_moves(tmp_path, keys, message):
    engine = Engine()
    with pytest.raises(kf.InputError, match=message):
        live(engine, tmp_path, **keys)
    assert all(settings == keys.get("start", START) for _, settings in engine.requests)


PROGRAM = """
import json, sys, time
for number, line in enumerate(sys.stdin, start=1):
    request = json.loads(line)
    with open("requests.txt", "a") as log:
        log.write(line)
    if number == 9:
        {fault}
    reply = {{"request": request["request"], "knock": request["spark"] / 25, "origin": "measured"}}
    print(json.dumps(reply), flush=True)
"""


def program(folder, fault):
    (folder / "adapter.py").write_text(PROGRAM.format(fault=fault))
    return [sys.executable, "-S", "adapter.py"]


def requests(folder):
    """Without their numbers."""
    lines = map(json.loads, (folder / "requests.txt").read_text().splitlines())
    return [{key: value for key, value in line.items() if key != "request"} for line in lines]


def test_one_program_serves_the_whole_test(tmp_path):
    test = live(None, tmp_path, command=program(tmp_path, "pass"))
    assert np.allclose(test.readings["knock"], test.readings["spark"] / 25)
    assert len(requests(tmp_path)) == len(test.readings) + 1
    assert requests(tmp_path)[-1] == {"purpose": "safe"} | START


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("sys.exit(3)", "ended without a reply"),
        ("print('ramping', flush=True)", '"ramping", is not JSON'),
        ("time.sleep(60)", "no reply within"),
        ("print(json.dumps(dict(knock=0.1)), flush=True)", 'lacks "request": 9'),
        ("print(json.dumps(reply), flush=True)", "in reply to request 9"),
    ],
)
def test_a_program_that_fails_is_asked_for_the_safe_settings(tmp_path, fault, cause):
    with pytest.raises(kf.InputError, match=cause) as error:
        live(None, tmp_path, command=program(tmp_path, fault), timeout_s=3)
    assert requests(tmp_path)[9:] == [{"purpose": "safe"} | START]
    assert "has confirmed the safe settings" in str(error.value)


def test_a_program_that_is_slow_to_reach_the_safe_settings_is_not_killed_on_its_way(tmp_path, monkeypatch):
    monkeypatch.setattr(adapters, "_MAX_BUSY_WAIT_S", 3)
    slow = PROGRAM.replace("number == 9", "request['purpose'] == 'safe'").format(fault="time.sleep(3.5)")
    (tmp_path / "adapter.py").write_text(slow)
    adapter = adapters.ProgramAdapter([sys.executable, "-S", "adapter.py"], tmp_path, timeout_s=60)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(adapter, "_read_line", interrupt)
        adapter.request(START, "step")
    assert adapter.close(START) == {"knock": 0.4}
    assert [request["purpose"] for request in requests(tmp_path)] == ["step", "safe"]


def test_a_test_that_meets_a_limit_before_it_knows_any_slope_leaves_it_by_way_of_the_start(tmp_path):
    factors = {name: {"range": [0, 50], "resolution": 1} for name in "abcde"}
    targets = [[40, 40, 10, 40, 45], [45, 35, 20, 5, 30], [40, 30, 40, 20, 50], [50, 35, 10, 40, 40]] * 2
    sheet = dict(zip(factors, np.transpose(targets) - np.arange(8) // 4, strict=True)) | {"role": "design"}
    design = Design(runs=8, factors=factors, reference=2)
    plan = replace(design.plan(), runs=kf.Dataset(sheet))

    def engine(settings):
        return {"knock": 0.83 * np.exp(0.05 * (settings["e"] - 20) + 0.02 * (settings["b"] - 20))}

    bench = LiveBench(function=engine, start=dict.fromkeys(factors, 20), protect=["knock <= 1.2"])
    test = run_live_test(bench, design, tmp_path / "journal.jsonl", plan=plan)
    assert test.readings["knock"].max() <= 1.2
    assert len(np.unique(test.runs.matrix(list(factors)), axis=0)) == 9
