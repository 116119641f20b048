"""The Results view: the verdict, the report and the downloads."""

import io
import zipfile

import analytic
import exported
import numpy as np
import pytest
from workbench_user import QUICK_MAP_STUDY, write_study

import kennfeld as kf
from kennfeld.cli import main

ROWS = [[2000, 0.4, 20, 15], [4000, 0.8, 10, 30]]


@pytest.fixture(scope="module")
def study(served):
    path = write_study(served)
    assert main(["run", str(path)]) == 0
    return path


def test_a_run_of_the_command_line_opens_with_its_maps_first(user, study):
    user.open(study, "results")
    user.sees("The maps passed their audit")
    user.sees("KF_SPARK")
    assert user.page.get_by_role("tabpanel").first.get_by_role("heading").first.inner_text() == "Maps"
    user.sees("The audited maps as DCM, to import into INCA")
    assert user.download("Download maps.dcm") == (study.parent / "study-run/maps.dcm").read_bytes()
    user.check_accessibility()
    user.page.get_by_role("tab", name="Results").press("ArrowRight")
    user.sees("Held-out predictions")


@pytest.mark.parametrize("name", ["ONNX", "FMU"])
def test_a_downloaded_model_runs_and_predicts_as_python_does(user, study, tmp_path, name):
    user.open(study, "results")
    zipfile.ZipFile(io.BytesIO(user.download(f"Download {name}"))).extractall(tmp_path)
    model = kf.load(study.parent / "study-run/model.kfm")
    expected = model.predict(model.as_data(np.array(ROWS))).matrix(analytic.OUTPUTS)
    if name == "ONNX":
        found, _ = exported.in_onnx(tmp_path, ROWS, np.float32)
    else:
        found, _ = exported.in_fmu(tmp_path, ROWS)
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("study.toml", lambda text: text.replace("knock <= 1", "knock <= 0.5")),
        ("bench.csv", lambda text: text.rsplit("\n", 2)[0]),
    ],
)
def test_a_verdict_that_is_out_of_date_is_not_green_and_gives_no_files(user, served, name, change):
    study = write_study(served, QUICK_MAP_STUDY)
    kf.run(study)
    file = study.parent / name
    file.write_text(change(file.read_text("utf-8")), "utf-8")
    user.open(study, "results")
    user.sees("nothing here has been checked")
    assert user.page.locator(".verdict.good").count() == 0
    assert user.page.get_by_role("button", name="Download maps.dcm").is_disabled()
    query = {"study": study.relative_to(served.folder).as_posix(), "name": "maps.dcm", "token": served.token}
    assert user.page.request.get(f"{served.origin}/api/file", params=query).status == 400
