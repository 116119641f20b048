"""`kf.plot` on each kind of result."""

import analytic
import numpy as np
import pytest
from stored_models import STORED

import kennfeld as kf
from kennfeld.models.gp.posterior import Kriging
from kennfeld.report.plots.cross_sections import centre, cross_sections


def titles(figure):
    layout = figure.to_dict()["layout"]
    return {axis["title"]["text"] for name, axis in layout.items() if "axis" in name}


def test_a_run_and_its_results_are_plotted(study):
    result = kf.run(study(analytic.MAP_STUDY))
    spark, cam = (table.values for table in result.calibration.tables)

    assert np.array_equal(kf.plot(result).data[0].z, spark)
    assert np.array_equal([trace.z for trace in kf.plot(result.calibration).data], [spark, cam])
    assert {"Measured fuel [g/kWh]", "Measured knock"} <= titles(kf.plot(result.validation))
    assert len(kf.plot(kf.read_calibration(result.folder / "maps.dcm")).data) == 2


def test_a_plan_and_its_analyses_are_plotted(study, tmp_path):
    (tmp_path / "line.py").write_text("def run(x):\n    return {'y': 2 * x['a'] + x['b'] ** 2}\n")
    text = """
        [design]
        kind = "full_factorial"
        factors = { a = { levels = [0, 1, 2] }, b = { levels = [0, 1, 2, 3] } }
        [simulate]
        function = "line.py:run"
        workers = 1
        [screen]
        methods = ["anova", "sobol"]
        [model]
        kind = "polynomial"
        inputs = ["a", "b"]
        outputs = ["y"]
    """
    result = kf.run(study(text))

    assert sum(len(trace.x) for trace in kf.plot(result.plan).data) == 12
    assert {"a", "b", "y"} <= titles(kf.plot(result.simulation))
    assert kf.plot(result.screenings["y"]).data[0].y == pytest.approx([3.5, 5.5, 7.5])
    assert list(kf.plot(result.sobol).data[0].x) == ["a", "b"]


@pytest.mark.parametrize("kind", ["physics", "tcn"])
def test_a_dynamic_model_is_plotted_from_its_usual_start(kind):
    model = kf.load(STORED / f"{kind}.kfm")
    trace = kf.plot(model).data[0]
    assert np.isfinite(trace.y).all()
    assert trace.x[1] == model.time_step


def test_a_combustion_model_and_its_adaptive_run_are_plotted():
    model = kf.load(STORED / "combustion-physics.kfm")
    track = model.adapt(model.as_data(model.boundary.points[:5]))
    assert kf.plot(model).data
    assert np.array_equal(kf.plot(track).data[0].y, track[model.outputs[0]])


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        ([1, 2], "cannot plot a list; give a Dataset, a model or a result"),
        (kf.models.Polynomial(), "cannot plot a Polynomial"),
        (kf.Dataset({"name": np.array(["a", "b"], dtype=object)}), "no channel of numbers"),
    ],
)
def test_anything_else_is_refused(subject, message):
    with pytest.raises(kf.InputError, match=message):
        kf.plot(subject)


def test_cross_sections_compute_each_sigma_once(monkeypatch):
    model = kf.load(STORED / "gp.kfm")
    asked = []
    variance = Kriging.variance

    def recorded(regressor, x):
        asked.extend((id(regressor), point) for point in set(map(tuple, x.tolist())))
        return variance(regressor, x)

    monkeypatch.setattr(Kriging, "variance", recorded)
    cross_sections(model, model.boundary.low, points=30)
    assert len(asked) == len(set(asked)) > 0


def test_cross_sections_are_the_models_quantiles():
    model = kf.load(STORED / "gp.kfm")
    at = centre(model)
    sections = cross_sections(model, at, points=7)
    along_last = dict(zip(model.inputs, at, strict=True)) | {model.inputs[-1]: sections.x[-1]}

    for probability, curves in zip((0.05, 0.5, 0.95), sections.curves[0], strict=True):
        assert curves[-1] == pytest.approx(model.predict_quantile(along_last, probability)[model.outputs[0]])
    assert np.array_equal(sections.inside[-1], model.inside(along_last))
