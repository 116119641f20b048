"""A real FMU, built here: torque lags gain x pressure by 1 s, and a negative pressure crashes it."""

import math
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from kennfeld import InputError
from kennfeld.engines import Simulate

SOURCE = r"""
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
static double value[3] = {0, 1, 0}; /* global on purpose: runs must not share it */
const char *fmi2GetVersion(void) { return "2.0"; }
const char *fmi2GetTypesPlatform(void) { return "default"; }
void *fmi2Instantiate(void) { printf("chatter from the FMU\n"); return value; }
void fmi2FreeInstance(void) {}
int fmi2SetupExperiment(void) { return 0; }
int fmi2EnterInitializationMode(void) { return 0; }
int fmi2ExitInitializationMode(void) { return 0; }
int fmi2Terminate(void) { return 0; }
int fmi2SetReal(void *self, const unsigned *at, size_t count, const double *given) {
    while (count--) value[at[count]] = given[count];
    return 0;
}
int fmi2GetReal(void *self, const unsigned *at, size_t count, double *wanted) {
    while (count--) wanted[count] = value[at[count]];
    return 0;
}
int fmi2DoStep(void *self, double time, double step, int keep) {
    if (value[0] < 0) _Exit(9);
    value[2] += (value[0] * value[1] - value[2]) * -expm1(-step);
    return 0;
}
"""
# FMPy looks up every function of the standard when it loads the library.
UNUSED = """SetDebugLogging Reset GetInteger GetBoolean GetString SetInteger SetBoolean SetString GetFMUstate
SetFMUstate FreeFMUstate SerializedFMUstateSize SerializeFMUstate DeSerializeFMUstate GetDirectionalDerivative
SetRealInputDerivatives GetRealOutputDerivatives CancelStep GetStatus GetRealStatus GetIntegerStatus
GetBooleanStatus GetStringStatus"""
SOURCE += "".join(f"int fmi2{name}(void) {{ return 3; }}\n" for name in UNUSED.split())
DESCRIPTION = """<?xml version="1.0"?>
<fmiModelDescription fmiVersion="2.0" modelName="lag" guid="1">
  <CoSimulation modelIdentifier="lag" canHandleVariableCommunicationStepSize="true"/>
  <UnitDefinitions><Unit name="Pa"/><Unit name="N.m"/></UnitDefinitions>
  <DefaultExperiment stopTime="1"/>
  <ModelVariables>
    <ScalarVariable name="pressure" valueReference="0" causality="input">
      <Real start="0" unit="Pa"/>
    </ScalarVariable>
    <ScalarVariable name="gain" valueReference="1" causality="parameter" variability="fixed">
      <Real start="1"/>
    </ScalarVariable>
    <ScalarVariable name="torque" valueReference="2" causality="output"><Real unit="N.m"/></ScalarVariable>
  </ModelVariables>
  <ModelStructure><Outputs><Unknown index="3"/></Outputs></ModelStructure>
</fmiModelDescription>
"""


@pytest.fixture(scope="module")
def fmu(tmp_path_factory):
    fmpy = pytest.importorskip("fmpy")
    if sys.platform == "win32" or not (compiler := shutil.which("cc")):
        pytest.skip("building the FMU needs a C compiler named cc")
    folder = tmp_path_factory.mktemp("fmu")
    (folder / "lag.c").write_text(SOURCE)
    subprocess.run([compiler, "-shared", "-fPIC", "lag.c", "-o", "lag", "-lm"], cwd=folder, check=True)
    with zipfile.ZipFile(folder / "lag.fmu", "w") as archive:
        archive.writestr("modelDescription.xml", DESCRIPTION)
        archive.write(folder / "lag", f"binaries/{fmpy.platform}/lag{fmpy.sharedLibraryExtension}")
    return folder / "lag.fmu"


def test_an_fmu_runs_in_its_own_units_and_a_crash_costs_one_run(fmu, tmp_path):
    plan = {"pressure [kPa]": [0.1, -1, 0.2], "gain": [1, 1, 3]}
    result = Simulate(fmu="lag.fmu").run(plan, folder=fmu.parent, store=tmp_path)
    np.testing.assert_allclose(
        result.data.numbers("torque", "Nm"), np.array([100, np.nan, 600]) * (1 - 1 / math.e)
    )
    assert [(failure.row, failure.cause[:11]) for failure in result.failures] == [(2, "exit code 9")]
    assert result.data.source == "simulated by the FMU lag.fmu"

    first = {"pressure [kPa]": 0.1, "gain": 1}
    assert Simulate(fmu=fmu).run(first, store=tmp_path).reused == 1
    assert Simulate(fmu=fmu, stop_time_s=20).run(first, store=tmp_path).data["torque"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("plan", "message"),
    [({"presure": 1}, 'did you mean "pressure"'), ({"pressure [K]": 1}, "cannot be converted")],
)
def test_a_wrong_input_is_refused_before_any_run(fmu, plan, message):
    with pytest.raises(InputError, match=message):
        Simulate(fmu=fmu).run(plan)


def test_without_fmpy_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "fmpy", None)
    with pytest.raises(InputError, match=r'pip install "kennfeld\[fmu\]"'):
        Simulate(fmu="lag.fmu").run({"pressure": 1})
