"""One run of the FMU that is unpacked in the current folder. `fmu.py` starts this file as a command."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path


def main() -> None:
    """Read the point from standard input, and write the outputs at the stop time to standard output."""
    fmpy = import_module("fmpy")
    job = json.loads(Path("job.json").read_text())
    point = json.load(sys.stdin)
    # The FMU's own messages are buffered in C, and could otherwise land after the answer.
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    folder = str(Path.cwd())
    description = fmpy.read_model_description(folder, validate=False)
    for variable in description.modelVariables:
        if variable.name in point and not variable.type.startswith(("Real", "Float")):
            if not point[variable.name].is_integer():
                sys.exit(f"{variable.name} = {point[variable.name]:g} must be a whole number")
            point[variable.name] = int(point[variable.name])
    stop_time = job["stop_time"]
    samples = fmpy.simulate_fmu(
        folder,
        model_description=description,
        start_values=point,
        stop_time=stop_time,
        output=list(job["outputs"]),
    )
    last = samples[-1]
    if last["time"] < stop_time * (1 - 1e-6):
        sys.exit(f"the FMU stopped at {last['time']:g} s of {stop_time:g} s")
    with answer:
        json.dump({header: float(last[name]) for name, header in job["outputs"].items()}, answer)


if __name__ == "__main__":
    main()
