import os
import signal

import numpy as np
import pytest
from distributed import LocalCluster

import kennfeld as kf
from kennfeld.core.progress import silent
from kennfeld.models import MLPSearch
from kennfeld.models.base.training import Training
from kennfeld.models.networks import search_state
from kennfeld.models.networks.layers import Architecture
from kennfeld.models.networks.objective import Rows
from kennfeld.models.networks.trainer import Trained, TrainingProblem

X = np.random.default_rng(0).uniform(-1, 1, (3, 150))
DATA = kf.Dataset({"a": X[0], "b": X[1], "idle": X[2], "y": np.sin(3 * X[0]) * X[1]})
ROWS = Training.collect(DATA, ["a", "b", "idle"], ["y"])
SMALL = {"population": 4, "generations": 1, "epochs": 48, "max_weights": 80}


def predictions(model):
    return model.predict(DATA)["y"].tolist()


@pytest.fixture(scope="module")
def expected():
    return predictions(MLPSearch(**SMALL).train(ROWS, workers=1))


@pytest.fixture
def stretches(monkeypatch):
    """Each stretch of training that is run: the network, its first epoch and its last."""
    seen, advance = [], search_state._advance

    def watched(*arguments):
        state, epochs = arguments[-1]
        seen.append((state.architecture, state.epochs, epochs))
        return advance(*arguments)

    monkeypatch.setattr(search_state, "_advance", watched)
    return seen


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "tournament"},
        {"strategy": "swarm"},
        {"strategy": "differential"},
        {"scheme": "published"},
    ],
)
def test_each_way_finds_a_network_that_fits(options):
    model = MLPSearch(**SMALL, **options).train(ROWS)
    assert np.std(model.predict(DATA)["y"] - DATA["y"]) < 0.1 * DATA["y"].std()


@pytest.mark.parametrize("trainer", ["lm", "bayes"])
def test_a_genome_costs_what_its_own_epochs_reach(trainer):
    rows = Rows(ROWS.coded, ROWS.y / ROWS.y.std())
    problem = TrainingProblem(rows=rows[:120], validation=rows[120:], patience=20)
    shape = Architecture(inputs=3, hidden=(6,), activations=("tansig",), outputs=1)
    search = search_state.SearchState(
        problem=problem, trainer=trainer, seed=0, restarts=1, store=None, workers=1, progress=silent
    )
    alone = [problem.train(Trained.start(shape, trainer, (0,)), epochs).cost for epochs in (1, 30, 3)]
    together = search.train_each([shape, shape], [1, 30], "")
    later = search.train_each([shape], [3], "")
    assert [*together, *later] == pytest.approx(alone)
    assert alone[1] < alone[0] / 2


def test_the_published_search_keeps_the_epochs_that_won():
    model = MLPSearch(**SMALL, scheme="published").train(ROWS)
    network = model.response("y").regressor
    assert network.training[0].epochs <= network.search.epochs[0] < SMALL["epochs"]


def test_on_a_small_table_bayes_goes_on_from_the_weights_that_were_found():
    network = MLPSearch(**SMALL, ensemble=2).train(ROWS).response("y").regressor
    for member in network.training:
        assert (member.trainer, len(member.validation_error)) == ("bayes", 0)
        # A new start would leave over a tenth of the variance after one epoch.
        assert member.training_error[0] < 10 * network.search.errors[1] < 0.1


def test_growing_drops_the_idle_input():
    model = MLPSearch(scheme="grow", epochs=60, restarts=2, max_weights=60).train(ROWS)
    assert model.predict({"a": 0.5, "b": 0.5, "idle": [-1, 1]})["y"] == pytest.approx(
        np.sin(1.5) / 2, abs=0.01
    )
    assert model.response("y").regressor.columns.tolist() == [0, 1]


def test_no_epoch_is_run_twice_whatever_the_workers(expected, stretches):
    assert predictions(MLPSearch(**SMALL).train(ROWS, workers=3)) == expected
    assert len({stretch[:2] for stretch in stretches}) == len(stretches)


def test_a_stopped_search_resumes(expected, stretches, tmp_path):
    def stop(task, done, _):
        if "Training the best" in task and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        MLPSearch(**SMALL, store=tmp_path).train(ROWS, workers=1, progress=stop)
    stretches.clear()
    assert predictions(MLPSearch(**SMALL, store=tmp_path).train(ROWS)) == expected
    assert min(first for _, first, _ in stretches) > 0


def test_a_time_limit_ends_it_with_a_model():
    network = MLPSearch(time_limit_s=1e-6).train(ROWS).response("y").regressor
    assert (network.search.ended, network.search.epochs.max()) == ("time limit", 1)


def test_a_cluster_that_loses_a_worker_gives_the_same_result(expected):
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        victims = [cluster.workers[0].pid]

        def kill(_, done, total):
            if 0 < done < total and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        with kf.cluster(cluster.scheduler_address):
            assert predictions(MLPSearch(**SMALL).train(ROWS, progress=kill)) == expected
            recipe, channels = kf.models.Polynomial(), {"inputs": ["a", "b"], "outputs": ["y"]}
            remote = kf.models.validate(recipe, DATA, **channels)["y"].scores
            simulation = kf.engines.Simulate(function=lambda _: {"pid": os.getpid()}).run({"x": [1, 2]})
        assert not victims
        assert remote == kf.models.validate(recipe, DATA, **channels)["y"].scores
        assert os.getpid() not in simulation.data["pid"]
