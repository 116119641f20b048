"""A functional mock-up unit as a simulator.

Each run gets a process of its own: an FMU is foreign code that may keep global state, hang or crash.
"""

import contextlib
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.files import read_bytes
from kennfeld.core.units import convert
from kennfeld.engines.external.command import command_simulator
from kennfeld.engines.external.simulator import Simulator


@contextlib.contextmanager
def fmu_simulator(
    path: Path, inputs: Sequence[Channel], *, stop_time_s: float | None, timeout_s: float
) -> Iterator[Simulator]:
    """Sets inputs and parameters by name, holds them until the stop time, and reads every output then."""
    fmpy = _import_fmpy()
    content = read_bytes(path)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as unpacked:
        description = _unpack(fmpy, path, unpacked)
        input_units = _input_units(description, path, inputs)
        stop_time = stop_time_s or getattr(description.defaultExperiment, "stopTime", None)
        if stop_time is None:
            raise InputError(
                f"{path} states no stop time", remedy="set stop_time_s to when its outputs have settled"
            )
        job = json.dumps({"stop_time": float(stop_time), "outputs": _output_headers(description)})
        (Path(unpacked) / "job.json").write_text(job)

        script = Path(__file__).with_name("fmu_process.py")
        with command_simulator([sys.executable, "-P", str(script)], Path(unpacked), timeout_s) as process:

            def call(point: dict[str, float]) -> object:
                converted = {}
                for channel in inputs:
                    value = np.array(point[channel.name])
                    converted[channel.name] = float(convert(value, channel.unit, input_units[channel.name]))
                return process.call(converted)

            yield Simulator(
                name=f"the FMU {path.name}", call=call, identity=(content, job.encode()), portable=False
            )


def _import_fmpy() -> Any:
    try:
        return import_module("fmpy")
    except ImportError:
        raise InputError("an FMU needs FMPy", remedy='install it with: pip install "kennfeld[fmu]"') from None


def _unpack(fmpy: Any, path: Path, folder: str) -> Any:
    """Extract the FMU into the folder, and give its model description."""
    try:
        description = fmpy.read_model_description(fmpy.extract(str(path), folder), validate=False)
    except Exception as error:  # FMPy raises bare exceptions
        raise InputError(f"{path} is not an FMU ({error})", remedy="export it again") from None
    if fmpy.platform not in fmpy.supported_platforms(folder):
        raise InputError(f"{path} has no binary for {fmpy.platform}", remedy="export it for this platform")
    return description


def _input_units(description: Any, path: Path, inputs: Sequence[Channel]) -> dict[str, str]:
    """The unit of each variable that can be set. Raises unless each of the plan's inputs suits one."""
    units = {}
    for variable in description.modelVariables:
        if variable.causality in ("input", "parameter"):
            units[variable.name] = _unit(variable)
    for channel in inputs:
        with located(f'{path}, "{channel.name}"'):
            if channel.name not in units:
                raise InputError("no such input or parameter", remedy=suggestion(channel.name, units))
            _check_convertible(channel.unit, units[channel.name])
    return units


def _check_convertible(unit: str, target: str) -> None:
    """Raise the error that converting would raise in every run."""
    convert(np.zeros(1), unit, target)


def _output_headers(description: Any) -> dict[str, str]:
    """For each output that is a number, its name with its unit."""
    headers = {}
    for variable in description.modelVariables:
        if variable.causality == "output" and variable.type not in ("String", "Binary"):
            headers[variable.name] = Channel(variable.name, _unit(variable)).header
    return headers


def _unit(variable: Any) -> str:
    return str(variable.unit or getattr(variable.declaredType, "unit", None) or "")
