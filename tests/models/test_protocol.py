"""What static, dynamic and combustion models have in common."""

import numpy as np
import pytest
from stored_models import STORED
from thermal_models import drive_log

import kennfeld as kf
from kennfeld.models.protocol import Ability, FittedModel

ABILITIES = {
    "polynomial": {Ability.ROW_BY_ROW},
    "combustion-physics": {Ability.ROW_BY_ROW, Ability.ADAPTING},
    "tcn": {Ability.FREE_RUNNING},
}


@pytest.mark.parametrize("kind", ABILITIES)
def test_a_models_first_function_gives_its_predictions(kind):
    model = kf.load(STORED / f"{kind}.kfm")
    assert model.abilities == ABILITIES[kind]
    function = model.functions()[0]
    if Ability.FREE_RUNNING in model.abilities:
        data = drive_log(steps=60)
        state = function.start(data.matrix(model.outputs)[0])
    else:
        data = model.as_data(model.boundary.points[:5])
        state = ()
    rows = []
    for inputs in data.matrix(model.inputs):
        state, outputs = function.step(state, inputs)
        rows.append(outputs)

    table = model.predictions(data).table
    np.testing.assert_allclose(rows, table.matrix(model.outputs), rtol=1e-9)
    assert table["inside"].tolist() == model.inside(data).tolist()
    for name in model.outputs:
        np.testing.assert_allclose(table[f"{name}_std"], model.predict_std(data)[name])


def test_a_kind_of_model_must_declare_its_abilities():
    with pytest.raises(TypeError, match="must declare its abilities"):
        type("Silent", (FittedModel,), {})


def test_a_kind_of_model_cannot_declare_what_it_lacks():
    with pytest.raises(TypeError, match="declares ADAPTING, but lacks start, step, adapt"):
        type("Boastful", (FittedModel,), {"abilities": frozenset({Ability.ADAPTING})})


def test_a_model_with_a_memory_is_not_distilled():
    with pytest.raises(kf.InputError, match="only a static model"):
        kf.export.distil(kf.load(STORED / "tcn.kfm"), kf.export.Distil())
