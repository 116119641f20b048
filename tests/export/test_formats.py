"""Every static kind of model, and the adaptive step, in every format, against Python."""

import numpy as np
import pytest
from exported import assert_agree, assert_follows_misra, in_c, in_fmu, in_onnx, self_test
from models.test_conformance import with_an_onset
from stored_models import STATIC, STORED, predictions

import kennfeld as kf
from kennfeld.export import Export, export
from kennfeld.models.gp.onset import Onset

PRECISIONS = [("float", np.float32, 1e-4), ("double", np.float64, 1e-9)]


@pytest.fixture(scope="module", params=STATIC)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def model(kind):
    return kf.load(STORED / f"{kind}.kfm")


def rows_and_truth(model, kind):
    """New rows; the last two are out of range and missing."""
    points, random = model.boundary.points, np.random.default_rng(7)
    share = random.random((60, 1))
    x = share * random.permutation(points)[:60] + (1 - share) * random.permutation(points)[:60]
    x[-2, 0], x[-1, 1] = model.boundary.high[0] * 1.01, np.nan
    x = x.astype(kind).astype(float)
    return x, model.predict(model.as_data(x)).matrix(model.outputs)


def test_a_stored_model_opens_and_predicts_as_it_did(kind, model):
    assert predictions(model) == pytest.approx(np.loadtxt(STORED / f"{kind}.txt"), rel=1e-6)


@pytest.mark.parametrize(("precision", "type_", "share"), PRECISIONS, ids=["float", "double"])
def test_every_format_agrees_with_python(model, tmp_path, precision, type_, share):
    formats = ["c", "onnx", "fmu"][: 2 + (precision == "double")]
    export(model, Export(to=formats, precision=precision, fmi=2 + len(model.outputs) % 2)).write(tmp_path)
    x, expected = rows_and_truth(model, type_)
    assert "passed" in self_test(tmp_path).stdout
    runs = [in_c(tmp_path, x, len(model.outputs), type_), in_onnx(tmp_path, x, type_)]
    for found, status in [*runs, *([in_fmu(tmp_path, x)] if "fmu" in formats else [])]:
        assert_agree(found, expected, share)
        assert status.tolist() == [0] * 58 + [1, 2]
    if precision == "float":
        assert_follows_misra(
            tmp_path, *(path.name for path in tmp_path.glob("*.c") if "_test" not in path.name)
        )
    if not hasattr(model, "adapt"):
        return

    measured = (
        (expected + 0.02 * np.nanstd(expected, axis=0) * np.arange(60)[:, None]).astype(type_).astype(float)
    )
    measured[::5] = np.nan
    rows, name = np.hstack([x, measured]), "model_adaptive"
    track = model.adapt(dict(zip([*model.inputs, *model.outputs], rows.T, strict=True))).predicted
    assert "passed" in self_test(tmp_path, name).stdout
    runs = [
        in_c(tmp_path, rows, len(model.outputs), type_, name, []),
        in_onnx(tmp_path, rows, type_, name, []),
    ]
    for found, _ in [*runs, *([in_fmu(tmp_path, rows, name)] if "fmu" in formats else [])]:
        assert_agree(found, track.matrix(model.outputs), share)


def test_an_automatic_model_with_an_onset_agrees_in_every_format(tmp_path):
    model = with_an_onset()
    assert isinstance(model.responses[0].regressor, Onset)
    export(model, Export(to=["c", "onnx", "fmu"])).write(tmp_path)
    x, expected = rows_and_truth(model, np.float32)
    assert (expected < 0.3).sum() > 10 and (expected > 2).sum() > 10  # rows on both sides of the onset
    assert "passed" in self_test(tmp_path).stdout
    runs = [in_c(tmp_path, x, 1, np.float32), in_onnx(tmp_path, x, np.float32), in_fmu(tmp_path, x)]
    for found, status in runs:
        assert_agree(found, expected, 1e-4)
        assert status.tolist() == [0] * 58 + [1, 2]
