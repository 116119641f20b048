import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kennfeld import InputError
from kennfeld.solvers.genetic import Choice, GeneSpace, Genetic, Integer, Real, evolve
from kennfeld.solvers.swarms import Differential, Swarm

GENES = [Real(-2, 3), Real(0, 1), Integer(1, 40), Choice(4)]
STRATEGIES = [Genetic(), Genetic(selection="tournament"), Swarm(), Differential()]


def mixed(x):
    return (x[:, 0] - 0.7) ** 2 - x[:, 1] + 0.1 * abs(x[:, 2] - 7) + (x[:, 3] != 2)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_finds_a_mixed_optimum_with_one_gene_on_its_bound(strategy):
    found = evolve(mixed, GENES, strategy, seed=1)
    assert found.x == pytest.approx([0.7, 1, 7, 2], abs=1e-4)
    assert found.cost == found.history.min()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from(STRATEGIES), st.integers(0, 1000))
def test_every_genome_is_valid_and_costed_once_and_a_seed_repeats(strategy, seed):
    asked = []
    short = strategy.model_copy(update={"population": 8, "generations": 6})
    found = evolve(lambda x: asked.append(x) or mixed(x), GENES, short, seed=seed)
    asked = np.concatenate(asked)
    assert len(np.unique(asked, axis=0)) == len(asked) == found.evaluations
    assert (asked >= [-2, 0, 1, 0]).all() and (asked <= [3, 1, 40, 3]).all()
    assert (asked[:, 2:] % 1 == 0).all()
    assert np.array_equal(found.history, evolve(mixed, GENES, short, seed=seed).history)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_cost_that_is_not_finite_ranks_last(strategy):
    def cost(x):
        return np.select([x[:, 0] < 3, x[:, 0] > 8], [np.nan, -np.inf], x[:, 0])

    assert evolve(cost, [Integer(0, 10)], strategy).x == [3]
    assert evolve(lambda x: x[:, 0] * np.nan, [Integer(0, 10)], strategy).cost == np.inf


def test_rank_selection_gives_the_best_of_four_two_fifths():
    rng, strategy = np.random.default_rng(0), Genetic(population=4)
    drawn = np.concatenate([strategy.parents(rng).ravel() for _ in range(2000)])
    assert np.bincount(drawn) / len(drawn) == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.012)


def test_the_start_gives_every_whole_value_an_equal_share():
    first = GeneSpace([Choice(4), Integer(1, 3)]).halton(48, np.random.default_rng(0)).astype(int)
    assert np.bincount(first[:, 0]).tolist() == [12] * 4
    assert np.bincount(first[:, 1]).tolist() == [0, 16, 16, 16]


def test_a_given_start_is_kept_and_patience_ends_the_search():
    found = evolve(mixed, GENES, start=np.array([0.7, 1, 7, 2]), patience=3)
    assert found.cost == -1
    assert found.history.shape == (4, 50)
    assert len(evolve(mixed, GENES, stop=lambda: True).history) == 1


@pytest.mark.parametrize("genes", [[], [Real(1, 0)], [Choice(0)], [Real(0, np.inf)]])
def test_genes_without_values_are_refused(genes):
    with pytest.raises(InputError):
        evolve(mixed, genes)
