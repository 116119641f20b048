import numpy as np
import pytest

import kennfeld as kf

CHANNELS = {
    "inputs": ["speed", "fuel", "injection", "vane"],
    "outputs": ["soc", "burn_duration", "ca50", "imep"],
}


def compare(data, **settings):
    return kf.combustion.compare(kf.combustion.Combustion(epochs=15), data, **CHANNELS, **settings)


@pytest.fixture(scope="module")
def rows(diesel):
    return diesel.select(np.arange(150))


@pytest.fixture(scope="module")
def comparison(rows):
    return compare(rows, folds=2, noise=[0, 0.3], drift={"fuel": 1.5}, train_share=0.5)


def test_the_baselines_are_the_training_mean_and_the_row_before(comparison, rows):
    imep, scored = rows["imep"], comparison.in_time
    assert scored.rmse("last value", "imep") == pytest.approx(np.sqrt(np.mean(np.diff(imep)[74:] ** 2)))
    assert scored.rmse("training mean", "imep") == pytest.approx(
        np.sqrt(np.mean((imep[75:] - imep[:75].mean()) ** 2))
    )
    for trial in (comparison.folded, comparison.drift, comparison.beyond, *comparison.noise["internal"]):
        assert list(trial.predicted)[-2:] == ["training mean", "last value"]
    assert (rows["speed"][comparison.beyond.rows - 1] > np.quantile(rows["speed"], 0.8)).all()


def test_noise_acts_where_it_is_added(comparison):
    for place, moves_imep in (("internal", True), ("external", False)):
        quiet, loud = comparison.noise[place]
        assert quiet.predicted["hybrid, adaptive"] == pytest.approx(
            comparison.in_time.predicted["hybrid, adaptive"]
        )
        assert loud.rmse("hybrid", "ca50") > 1.2 * quiet.rmse("hybrid", "ca50")
        assert (loud.rmse("hybrid", "imep") > 1.01 * quiet.rmse("hybrid", "imep")) == moves_imep


def test_adapting_and_retraining_recover_from_a_drifting_sensor(comparison):
    errors = {model: row["imep"] for model, row in comparison.drift.table().items()}
    assert errors["corrected, retrained"] < errors["corrected"] / 3
    assert errors["corrected, adaptive"] < errors["corrected"] / 2


def test_no_model_or_corrector_sees_the_target_that_it_is_scored_on(rows):
    k, settings = 120, {"folds": 2, "robustness": False, "families": ["corrected"]}
    moved = rows.with_column(rows.channel("ca50"), rows["ca50"] + 0.2 * (np.arange(150) == k))
    one, two = compare(rows, **settings), compare(moved, **settings)
    for model in one.in_time.predicted:
        assert np.array_equal(one.in_time.predicted[model][: k - 89], two.in_time.predicted[model][: k - 89])
    assert np.array_equal(one.folded.predicted["corrected"][k], two.folded.predicted["corrected"][k])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"families": ["physics"]}, "needs engine"),
        ({"drift": {"fule": 1}}, 'did you mean "fuel"'),
        ({"train_share": 0.99}, "lower train_share"),
        ({"train_share": 0.01}, "too few rows"),
    ],
)
def test_a_wrong_setting_is_refused(rows, settings, message):
    with pytest.raises(kf.InputError, match=message):
        compare(rows, **settings)


def test_a_row_that_is_left_out_is_named(rows):
    gap = rows.with_column(rows.channel("vane"), np.where(np.arange(150) == 3, np.nan, rows["vane"]))
    with pytest.warns(kf.models.DataWarning, match='"vane" is missing'):
        compare(gap, families=["formula"], folds=0, robustness=False)
