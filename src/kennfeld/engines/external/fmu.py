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
from kennfeld.engines.external.runner import Simulator


@contextlib.contextmanager
def fmu_simulator(
    path: Path, inputs: Sequence[Channel], *, stop_time_s: float | None, timeout_s: float
) -> Iterator[Simulator]:
    """Sets inputs and parameters by name, holds them until the stop time, and reads every output then."""
    try:
        fmpy = import_module("fmpy")
    except ImportError:
        raise InputError('an FMU needs FMPy; install it with: pip install "kennfeld[fmu]"') from None
    content = read_bytes(path)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as unpacked:
        try:
            description = fmpy.read_model_description(fmpy.extract(str(path), unpacked), validate=False)
        except Exception as error:  # FMPy raises bare exceptions
            raise InputError(f"{path} is not an FMU ({error}); export it again") from None
        if fmpy.platform not in fmpy.supported_platforms(unpacked):
            raise InputError(f"{path} has no binary for {fmpy.platform}; export it for this platform")
        variables = description.modelVariables
        settable = {v.name: _unit(v) for v in variables if v.causality in ("input", "parameter")}
        readable = [v for v in variables if v.causality == "output" and v.type not in ("String", "Binary")]
        outputs = {v.name: Channel(v.name, _unit(v)).header for v in readable}
        for channel in inputs:
            with located(f'{path}, "{channel.name}"'):
                if channel.name not in settable:
                    raise InputError(f"no such input or parameter; {suggestion(channel.name, settable)}")
                convert(np.zeros(1), channel.unit, settable[channel.name])
        stop_time = stop_time_s or getattr(description.defaultExperiment, "stopTime", None)
        if stop_time is None:
            raise InputError(f"{path} states no stop time; set stop_time_s to when its outputs have settled")
        job = json.dumps({"stop_time": float(stop_time), "outputs": outputs})
        (Path(unpacked) / "job.json").write_text(job)
        script = Path(__file__).with_name("fmu_process.py")
        with command_simulator([sys.executable, "-P", str(script)], Path(unpacked), timeout_s) as process:

            def call(point: dict[str, float]) -> object:
                values = {c.name: convert(np.array(point[c.name]), c.unit, settable[c.name]) for c in inputs}
                return process.call({name: float(value) for name, value in values.items()})

            yield Simulator(f"the FMU {path.name}", call, (content, job.encode()), portable=False)


def _unit(variable: Any) -> str:
    return str(variable.unit or getattr(variable.declaredType, "unit", None) or "")
