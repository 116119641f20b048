"""Running exported files as their users would."""

import ctypes
import re
import shutil
import subprocess

import numpy as np
import pytest

STRICT = ["gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]


def gcc(folder, *arguments):
    if not shutil.which("gcc"):
        pytest.skip("there is no C compiler")
    done = subprocess.run(
        [*STRICT, *arguments, "-lm"], cwd=folder, capture_output=True, text=True, check=False
    )
    assert not done.returncode, done.stderr[:3000]


def self_test(folder, name="model"):
    """Under the address and undefined-behaviour sanitizers."""
    gcc(
        folder,
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        f"{name}.c",
        f"{name}_test.c",
        "-o",
        "test",
    )
    return subprocess.run(
        [folder / "test"], capture_output=True, text=True, check=False, env={"ASAN_OPTIONS": "detect_leaks=0"}
    )


def in_c(folder, rows, outputs, kind, name="model", start=None):
    """The outputs and the status at each row. `start` is a list, maybe empty, for a dynamic model."""
    gcc(folder, "-O2", "-shared", "-fPIC", f"{name}.c", "-o", f"{name}.so")
    library, state = ctypes.CDLL(str(folder / f"{name}.so")), ctypes.create_string_buffer(1 << 22)
    rows, found = np.ascontiguousarray(rows, dtype=kind), np.zeros((len(rows), outputs), dtype=kind)
    if start is not None:
        getattr(library, f"{name}_init")(state, np.array(start, dtype=kind).ctypes)
    call, first = (
        (getattr(library, f"{name}_predict"), ())
        if start is None
        else (getattr(library, f"{name}_step"), (state,))
    )
    return found, np.array(
        [call(*first, row.ctypes, out.ctypes) for row, out in zip(rows, found, strict=True)]
    )


def in_onnx(folder, rows, kind, name="model", start=None):
    import onnx
    import onnxruntime

    onnx.checker.check_model(folder / f"{name}.onnx", full_check=True)
    session, rows = onnxruntime.InferenceSession(folder / f"{name}.onnx"), np.asarray(rows, dtype=kind)
    if start is None:
        outputs, status = session.run(["outputs", "status"], {"inputs": rows})
        return outputs, status[:, 0]
    first = np.array([list(start) or [0]] * 2, dtype=kind)
    (state,), found = (
        onnxruntime.InferenceSession(folder / f"{name}_init.onnx").run(None, {"start": first}),
        [],
    )
    for row in rows:
        outputs, status, state = session.run(None, {"inputs": np.array([row, rows[0]]), "state": state})
        found.append([*outputs[0], status[0, 0]])
    return np.array(found)[:, :-1], np.array(found)[:, -1]


def in_fmu(folder, rows, name="model", step=1.0, **start_values):
    """The outputs and the status after each step with one row held."""
    import fmpy
    import fmpy.validation

    if not shutil.which("gcc"):
        pytest.skip("there is no C compiler")
    path = str(folder / f"{name}.fmu")
    assert fmpy.validation.validate_fmu(path) == []
    description = fmpy.read_model_description(path)
    fmu = fmpy.instantiate_fmu(
        fmpy.extract(path, folder / f"{name}-unpacked-{step}"), description, "CoSimulation"
    )
    references = {
        role: [v.valueReference for v in description.modelVariables if v.causality == role]
        for role in ("input", "output")
    }
    is_old, found = description.fmiVersion == "2.0", []
    put, get = (fmu.setReal, fmu.getReal) if is_old else (fmu.setFloat64, fmu.getFloat64)
    for variable in description.modelVariables:
        if variable.name in start_values:
            put([variable.valueReference], [start_values[variable.name]])
    if is_old:
        fmu.setupExperiment()
    fmu.enterInitializationMode()
    fmu.exitInitializationMode()
    for at, row in enumerate(rows):
        put(references["input"], list(row))
        fmu.doStep(at * step, step)
        found.append(get(references["output"]))
    fmu.terminate()
    fmu.freeInstance()
    return np.array(found)[:, :-1], np.array(found)[:, -1]


def assert_agree(found, expected, share):
    """Within this share of each output's range."""
    assert np.array_equal(np.isnan(found), np.isnan(expected))
    assert (
        np.nanmax(abs(found - expected) / (np.nanmax(expected, axis=0) - np.nanmin(expected, axis=0)))
        <= share
    )


def misra_findings(folder, *files):
    """What cppcheck and its MISRA addon report, such as "misra-c2012-15.6"."""
    if not shutil.which("cppcheck"):
        pytest.skip("cppcheck is not installed")
    line = ["cppcheck", "--quiet", "--std=c99", "--enable=style", "--addon=misra", "--template={id}", *files]
    done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=True)
    return set((done.stdout + done.stderr).split())


# The rules that the manual lists as reported.
DEVIATIONS = {"misra-c2012-2.4", "misra-c2012-2.5", "misra-c2012-8.9"}


def assert_follows_misra(folder, *files):
    """cppcheck reports only the listed deviations, and no type lacks its width."""
    for file in files:
        code = re.sub(r"/\*.*?\*/", "", (folder / file).read_text(), flags=re.DOTALL)
        assert not re.search(r"\b(int|short|long|unsigned|float|double)\b", code)
        assert misra_findings(folder, file) <= DEVIATIONS
