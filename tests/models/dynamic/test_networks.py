from dataclasses import replace

import numpy as np
import pytest
from thermal_models import INPUTS, OUTPUTS, drive_logs

from kennfeld import Channel
from kennfeld.models.dynamic.networks import search, tcn, training
from kennfeld.models.dynamic.networks.scaling import anchored
from kennfeld.models.dynamic.trips import Sampling, Trip, Trips
from kennfeld.thermal import TCN, ConvLSTM, SequenceSearch


def noise(inputs, steps=400, smooth=1):
    rng = np.random.default_rng(0)
    y = np.column_stack([np.convolve(rng.normal(size=steps + smooth - 1), np.ones(smooth), "valid")] * 2)
    trip = Trip("noise", np.arange(steps), rng.normal(size=(steps, inputs)), y)
    return Trips(
        tuple(Channel(f"u{k}") for k in range(inputs)), (Channel("a"), Channel("b")), Sampling(), (trip,)
    )


def untrained(recipe, trips):
    problem = recipe.problem(trips, trips)
    return problem.system(problem.weights)


@pytest.mark.parametrize(("row", "published"), [(0, 365826), (2, 23874), (3, 46978), (5, 19714), (8, 181118)])
def test_the_papers_tcns_with_nine_inputs_have_its_parameter_counts(row, published):
    filters, kernel, dilations = search.PUBLISHED["tcn"][row]
    assert untrained(TCN(filters=filters, kernel=kernel, dilations=dilations), noise(7)).size == published


@pytest.mark.parametrize(
    ("recipe", "field"),
    [(TCN(kernel=3, dilations=(1, 2, 4)), 29), (ConvLSTM(segments=3, length=4, pool=2, stride=2), 24)],
)
def test_each_sample_moves_exactly_the_outputs_within_the_receptive_field(recipe, field):
    trips = noise(2)
    system, x = untrained(recipe, trips), trips.x[:70] / 2
    plain = system.run(np.zeros(2), x)[0]
    for at in range(len(x)):
        moved = system.run(np.zeros(2), x + 0.3 * (np.arange(len(x)) == at)[:, None])[0]
        changed = np.flatnonzero(np.abs(moved - plain).max(axis=1) > 1e-13)
        assert changed.tolist() == list(
            range(max(at, 1), min(at + field, len(x)))
        )  # the first is the reading


def test_the_default_field_follows_the_time_scale():
    quick, slow = noise(1, 20_000, 20), noise(1, 20_000, 400)
    # A moving sum of n samples changes by its standard deviation in n / 2 steps.
    assert quick.time_scale() == pytest.approx(10, rel=0.3)
    assert slow.time_scale() == pytest.approx(200, rel=0.3)
    assert 30 <= untrained(TCN(), quick).receptive_field < 130
    assert 500 <= untrained(TCN(), slow).receptive_field < 2100


def test_packed_trips_and_chunks_do_not_leak_into_each_other(monkeypatch):
    trips = noise(2)
    system, first = untrained(TCN(dilations=(1, 8)), trips), trips.y[0]
    whole, features = system.run(first, trips.x)[0], system.scaling.features(first, trips.x)
    twice = tcn.whole_sequences(system.weights, (1, 8), np.vstack([features] * 2), np.arange(800) % 400)
    second = anchored(twice[400:], system.scaling.anchors(first, 400))
    np.testing.assert_allclose(system.scaling.values(second), whole, atol=1e-12)
    monkeypatch.setattr(tcn, "_CHUNK", 50)
    np.testing.assert_allclose(system.run(first, trips.x)[0], whole, atol=1e-12)


def test_each_batch_counts_once_however_many_share_a_call(monkeypatch):
    """With a constant gradient Adam moves a weight by the rate, so the weights count the batches."""
    monkeypatch.setattr(training, "_MAX_BATCHES_PER_CALL", 2)
    batches = [(row, np.full(1, 100, dtype=np.float32)) for row in np.eye(5, dtype=np.float32)]
    problem = training.SequenceProblem(
        weights={"shared": np.zeros(1), "own": np.zeros(5)},
        predict=lambda weights, row: weights["shared"] + weights["own"] @ row,
        batches=lambda _: batches,
        validation=[],
        system=None,
    )
    first, run_epoch = training.optimiser_of(problem)
    state = run_epoch(first, np.float32(1e-3), batches)
    *own, shared = np.asarray(state.weights)
    assert state.updates == 5
    assert shared == pytest.approx(5e-3, rel=1e-3)
    assert own == sorted(own, reverse=True)  # momentum has had longer to move the earlier ones
    assert own[-1] > 0


def test_a_stopped_training_resumes_to_the_same_model_and_learns_a_lag(tmp_path):
    rng = np.random.default_rng(0)
    logs = [{"time": np.arange(250), "u": u, "y": np.roll(u, 3)} for u in rng.normal(size=(8, 250))]
    recipe, seen = TCN(filters=8, dilations=(2, 1), epochs=90, learning_rate=0.02, dropout=0.01), []

    def stop(task, done, total):
        if done == 30:
            raise KeyboardInterrupt

    stored, names = recipe.model_copy(update={"store": tmp_path}), {"inputs": ["u"], "outputs": ["y"]}
    with pytest.raises(KeyboardInterrupt):
        stored.fit(logs, **names, progress=stop)
    resumed = stored.fit(logs, **names, progress=lambda task, done, total: seen.append(done))
    assert seen[0] == 30
    assert resumed.error == recipe.fit(logs, **names).error
    assert resumed.error < 0.3


@pytest.mark.parametrize(("scheme", "count"), [("published", 10), ("genetic", 4)])
def test_the_search_tries_each_shape_once_and_keeps_the_best(scheme, count, monkeypatch):
    from thermal_models import tiny_model

    def pretend(self, trips, progress):
        tried.append((self.filters, self.kernel, self.stride, self.activation))
        return replace(tiny_model("tcn"), error=np.full(2, self.filters + self.kernel / 100))

    tried = []
    monkeypatch.setattr(ConvLSTM, "fit_trips", pretend)
    recipe = SequenceSearch(network=ConvLSTM(), scheme=scheme, generations=0)
    sweep = recipe.sweep(Trips.collect(drive_logs(), INPUTS, OUTPUTS))
    assert len(set(tried)) == len(tried) == len(sweep.shapes) == count
    assert sweep.model.error[0] == min(filters + kernel / 100 for filters, kernel, *_ in tried)


def test_the_published_sweeps_are_the_papers(shared):
    from kennfeld import read

    for kind, rows in search.PUBLISHED.items():
        paper = read(shared / f"data/papers/thermal_{kind}_results.csv")
        assert [list(row[:2]) for row in rows] == paper.matrix(["filters", "kernel"]).tolist()
