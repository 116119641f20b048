import json
import zipfile

import analytic
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exported import assert_agree, gcc, in_c, in_fmu, in_onnx, self_test
from hypothesis import given
from hypothesis import strategies as st
from stored_models import STORED

import kennfeld as kf
from kennfeld.cli import main
from kennfeld.export import Distil, Export, distil, export
from kennfeld.export.c.text import comment, identifiers
from kennfeld.export.trace.tracer import trace
from kennfeld.models import GaussianProcess, Polynomial

NAMES = ["int", "a b", "a_b", "A-B", 'x */ "y" <&> ??/', "Öl\\", "time"]


def test_awkward_names_give_valid_files_that_keep_them(tmp_path):
    import fmpy
    import onnx

    x = np.random.default_rng(0).random((40, 6))
    data = {
        kf.Channel(name, "*/°C<"): column for name, column in zip(NAMES, [*x.T, x.sum(axis=1)], strict=True)
    }
    model = Polynomial(degree=1).fit(data, inputs=NAMES[:-1], outputs=NAMES[-1:])
    for fmi in (2, 3):
        export(model, Export(to=["c", "onnx", "fmu"], fmi=fmi)).write(folder := tmp_path / str(fmi))
        assert in_fmu(folder, x[:2])[0][:, 0] == pytest.approx(x[:2].sum(axis=1))
        variables = fmpy.read_model_description(folder / "model.fmu").modelVariables
        assert [v.name for v in variables] == [*NAMES[:-1], "time_", "status", "time"]
    assert "passed" in self_test(folder).stdout
    about = {entry.key: json.loads(entry.value) for entry in onnx.load(folder / "model.onnx").metadata_props}
    assert (about["input_names"], about["output_units"]) == (NAMES[:-1], ["*/°C<"])


@given(st.lists(st.text(), max_size=6))
def test_any_names_give_distinct_identifiers_and_harmless_comments(names):
    words = identifiers(names * 2)
    assert len({word.upper() for word in words}) == 2 * len(names)
    assert all(word.isascii() and f"x{word}".isidentifier() for word in words)
    for text in (comment(f"*{name}/*/??{name}/") for name in names):
        assert text.isprintable()
        assert not any(part in text for part in ("*/", "/*", "??", "\\"))


def test_two_models_link_together(tmp_path):
    for name in ("gp", "mlp"):
        export(kf.load(STORED / f"{name}.kfm"), Export(prefix=name)).write(tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "gp.h"\n#include "mlp.h"\n'
        "int main(void) { float x[3] = {3000, 60, 20}, y[2];\n"
        "return gp_predict(x, y) + mlp_predict(x, y) + GP_IN_SPEED + MLP_OUT_TORQUE; }\n"
    )
    gcc(tmp_path, "main.c", "gp.c", "mlp.c", "-o", "both")
    assert (tmp_path / "both").exists()


def test_the_self_test_notices_a_wrong_constant(tmp_path):
    export(kf.load(STORED / "polynomial.kfm")).write(tmp_path)
    code = (tmp_path / "model.c").read_text()
    (tmp_path / "model.c").write_text(code.replace("x[i] = inputs[i];", "x[i] = inputs[i] * 1.001f;"))
    assert self_test(tmp_path).returncode == 1


def test_cancelling_terms_keep_their_digits_in_double(tmp_path):
    x = np.random.default_rng(0).uniform(0, 2, (30, 2))
    data = {"x1": x[:, 0], "x2": x[:, 1], "y": 1000.0004 * x[:, 0] - 1000 * x[:, 1]}
    export(
        Polynomial(degree=1).fit(data, inputs=["x1", "x2"], outputs=["y"]), Export(precision="double")
    ).write(tmp_path)
    assert in_c(tmp_path, [[1, 1]], 1, np.float64)[0] == pytest.approx(4e-4, abs=1e-10)


def test_a_gaussian_process_that_loses_its_digits_computes_in_double_inside(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (150, 2)).astype(np.float32).astype(float)
    data = {"a": x[:, 0], "b": x[:, 1], "y": x[:, 0] ** 2 + x[:, 0] * x[:, 1]}
    model = GaussianProcess().fit(data, inputs=["a", "b"], outputs=["y"])
    export(model, Export(to=["c", "onnx"])).write(tmp_path)
    assert "computes in double inside" in (tmp_path / "model.h").read_text()
    for found, _ in (in_c(tmp_path, x, 1, np.float32), in_onnx(tmp_path, x, np.float32)):
        assert_agree(found, model.predict(data).matrix(["y"]), 1e-4)


def test_an_output_that_float_cannot_hold_is_refused():
    model = Polynomial(degree=1).fit(
        {"x": np.arange(9), "y": 1e6 + np.arange(9) / 7}, inputs=["x"], outputs=["y"]
    )
    with pytest.raises(kf.InputError, match=r'"y" would differ from Python .* precision "double"'):
        export(model)


@given(st.integers(0, 10_000))
def test_a_traced_graph_computes_what_jax_does(seed):
    random = np.random.default_rng(seed)
    weights, order = random.normal(size=(3, 4)), random.permutation(12)

    def function(x):
        moved = jnp.concat([x.T[::-1], weights.T], axis=1)[:, 1::2].reshape(-1)[order].reshape(3, 4)
        mixed = jnp.where(moved > x, moved**3, jnp.minimum(x, 0.5)) @ weights.T
        return [jnp.stack([mixed.sum(axis=seed % 2), jnp.tanh(mixed).max(axis=0)]), x[1] * 1]

    graph, x = trace(function, [(3, 4)]), random.normal(size=(3, 4))
    with jax.enable_x64(True):
        results = function(jnp.asarray(x))
    for found, expected in zip(graph.evaluate([x.ravel()], np), results, strict=True):
        assert found == pytest.approx(np.ravel(expected), abs=1e-12)


def test_the_maps_of_a_dataset_are_looked_up_as_by_the_ecu(tmp_path):
    table = kf.Map("KF", [1000, 2000, 4000], [20, 80], np.add.outer([0.02, 0.08], [1000, 2000, 4000]))
    kf.formats.write_maps(tmp_path / "base.dcm", [table, kf.Map("KL", [0, 1], None, [5, 7])])
    assert (
        main(
            [
                "export",
                str(tmp_path / "base.dcm"),
                "--to",
                "c",
                "--out",
                str(tmp_path),
                "--precision",
                "double",
            ]
        )
        == 0
    )
    found, status = in_c(tmp_path, [[3000, 50, 0.5], [9000, 0, 2]], 2, np.float64, "maps")
    assert (found, status.tolist()) == (pytest.approx(np.array([[3000.05, 6], [4000.02, 7]])), [0, 1])


@pytest.mark.parametrize("into", ["mlp", "tables"])
def test_a_distilled_model_fits_its_rom_and_states_its_error(into):
    model = kf.load(STORED / "gp.kfm")
    small = distil(model, Distil(into=into, rom_bytes=1500 if into == "tables" else 400))
    assert export(small.model).parts[0].rom_bytes <= (1500 if into == "tables" else 400)
    rows = model.as_data((model.boundary.points[:35] + 3 * model.boundary.points[35:]) / 4)
    gaps = small.model.predict(rows)["torque"] - model.predict(rows)["torque"]
    assert 0.4 < gaps.std() / small.errors["torque"].rmse < 2.5
    assert gaps.std() < 0.03 * np.ptp(model.predict(rows)["torque"])


def test_without_a_compiler_the_fmu_holds_sources_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PROGRAMFILES(X86)", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    exported = export(kf.load(STORED / "gmdh.kfm"), Export(to="fmu"))
    names = zipfile.ZipFile(exported.write(tmp_path)[0]).namelist()
    assert "only sources" in exported.parts[0].note
    assert {name.split("/")[0] for name in names} == {"modelDescription.xml", "sources"}


def test_the_command_replaces_its_own_files_and_no_others(tmp_path, capsys):
    line = [
        "export",
        str(STORED / "gmdh.kfm"),
        "--to",
        "c",
        "--to",
        "onnx",
        "--to",
        "fmu",
        "--out",
        str(tmp_path),
    ]
    assert main(line) == main(line) == 0
    (tmp_path / "model.c").write_text("mine")
    assert main(line) == 2
    assert (tmp_path / "model.c").read_text() == "mine"
    (tmp_path / "cut.kfm").write_bytes((STORED / "gmdh.kfm").read_bytes()[:999])
    assert main(["export", str(tmp_path / "cut.kfm"), *line[2:]]) == 2
    assert "it is damaged" in capsys.readouterr().err


def test_a_study_exports_its_model_and_its_maps(study):
    result = kf.run(study(analytic.MAP_STUDY + '[export]\nto = ["c"]\n'))
    found, _ = in_c(result.folder, [[2500, 0.5]], 2, np.float32, "maps")
    assert found[0] == pytest.approx([float(table(2500, 0.5)) for table in result.calibration.maps], rel=1e-5)
    assert "passed" in self_test(result.folder).stdout
    report = (result.folder / "report.html").read_text("utf-8")
    assert "Deviation from Python" in report
    assert "maps.a2l describes what can be calibrated" in report
    assert (result.folder / "maps.a2l").exists()


def test_an_input_that_float_cannot_hold_is_refused():
    data = {"p": 1e6 + np.linspace(0, 10, 30), "y": np.linspace(0, 10, 30)}
    with pytest.raises(kf.InputError, match='precision "double"'):
        export(Polynomial(degree=1).fit(data, inputs=["p"], outputs=["y"]))


def test_symbols_are_spelt_out():
    assert (identifiers(["λ", "Δp", "η_vol"]), comment("kΩ ‰ °C")) == (
        ["lambda", "Deltap", "eta_vol"],
        "kOmega permille degC",
    )


def test_the_header_of_a_distilled_model_says_so():
    header = export(kf.load(STORED / "gp.kfm"), Export(distil={"into": "tables", "rom_bytes": 600})).files[
        "model.h"
    ]
    assert b"DISTILLED" in header


def test_a_process_of_a_smooth_noisy_response_exports_in_double_within_its_tolerance(tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (400, 3))
    data = dict(zip("abc", x.T, strict=True)) | {"y": (x**2).sum(axis=1) + random.normal(0, 0.02, 400)}
    model = kf.models.GaussianProcess().fit(data, inputs=list("abc"), outputs=["y"])
    exported = export(model, Export(to="c", precision="double"))
    exported.write(tmp_path)
    assert exported.parts[0].error <= 1e-9
    assert "passed" in self_test(tmp_path).stdout
    assert_agree(in_c(tmp_path, x, 1, np.float64)[0], model.predict(data).matrix(["y"]), 1e-9)


def test_a_data_frame_is_refused():
    with pytest.raises(kf.InputError, match="nothing to export"):
        export(pytest.importorskip("pandas").DataFrame({"speed": [1000, 2000]}))


def test_the_self_test_passes_where_an_output_is_infinite(tmp_path):
    export(kf.export.Strategy.parse({"period": "60 / speed"}, inputs={"speed": (0, 1)}, tables={})).write(
        tmp_path
    )
    assert "INFINITY" in (tmp_path / "model_test.c").read_text()
    assert self_test(tmp_path).returncode == 0
