"""Whole jobs from cold, through Python, the command line and the workbench, at three sizes.

Each job is a demo, so its data are simulated. The first two times are those of a new process: a script
that calls `kf.run`, and `kennfeld run`. The workbench's runs from the request that Run sends to the report's
arrival. Arguments pick jobs by a part of their name; `--sizes 0 1` picks sizes by position.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import tomlkit
from timing import command, timed

import kennfeld as kf
from kennfeld.study.demo import copy_demo

POLL_INTERVAL_S = 0.05
TIME_TO_OPEN_THE_PAGE_S = 2


def plan_of(study, size, _folder):
    study["design"]["runs"] = size


def log_of(_study, size, folder):
    """The demo's log, cut short or repeated."""
    log = kf.read(folder / "log.csv")
    columns = {channel.header: np.resize(column, size) for channel, column in log.items()}
    columns["time [s]"] = np.arange(size) / 10
    kf.formats.write_table(folder / "log.csv", kf.Dataset(columns))


def prior_with(study, size, _folder):
    """The live test's study, with a plan in place of the bench."""
    del study["bench"]
    study["design"]["runs"] = size
    study["simulate"] = {"engine": "si", "noise": 1}


def live_test_of(study, size, _folder):
    study["bench"].update(runs=size, batch=size // 4)


def transient_test_of(study, size, _folder):
    study["transient"]["duration"] = size


def trips_of(study, size, _folder):
    study["drive"].update(trips=size, duration=600)
    study["thermal"].update(model="physics", compare=[])


# The demo, its study, the function that resizes it, and the sizes.
JOBS = {
    "ECU functions, runs": ("altitude", "study.toml", plan_of, (60, 160, 1600)),
    "A table from a log, rows": ("ve-table", "study.toml", log_of, (2400, 12_000, 120_000)),
    "Torque structure, sweeps": ("torque-structure", "study.toml", plan_of, (40, 80, 800)),
    "Maps with a prior, runs": ("live-test", "study.toml", prior_with, (40, 80, 800)),
    "Live test, runs": ("live-test", "study.toml", live_test_of, (28, 48, 480)),
    "Maps through a dynamic model, seconds": (
        "transient",
        "study.toml",
        transient_test_of,
        (900, 1800, 18_000),
    ),
    "Combustion control, runs": ("combustion", "study-control.toml", plan_of, (60, 150, 1500)),
    "Predictive cooling, trips": ("thermal", "study.toml", trips_of, (6, 10, 100)),
}


def from_python(study):
    line = [sys.executable, "-c", "import sys, kennfeld; kennfeld.run(sys.argv[1])", study]
    return timed(lambda: subprocess.run(line, check=True, capture_output=True))[0]


def from_the_command_line(study):
    return command("run", study)


def from_the_workbench(study):
    line = [sys.executable, "-m", "kennfeld", "serve", study.parent]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            origin, token = re.search(r"(http\S+)/\?token=(\S+)", server.stdout.readline()).groups()

            def call(route, body=None):
                headers = {"X-Token": token, "Content-Type": "application/json"}
                data = None if body is None else json.dumps(body).encode()
                request = urllib.request.Request(f"{origin}/api/{route}?study={study.name}", data, headers)
                with urllib.request.urlopen(request) as response:
                    return json.load(response)

            state = call("study")
            time.sleep(TIME_TO_OPEN_THE_PAGE_S)
            start = time.perf_counter()
            status = call("live" if "bench" in state["content"] else "run", {"version": state["version"]})
            while status["state"] == "running":
                time.sleep(POLL_INTERVAL_S)
                status = call("run")
            if status["state"] != "done":
                raise RuntimeError(status["message"])
            call("study")
            call("sections")
            return time.perf_counter() - start
        finally:
            server.terminate()


def seconds_of(job, size, interface):
    demo, name, resize, _ = JOBS[job]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / demo
        copy_demo(demo, folder)
        study = tomlkit.parse((folder / name).read_text("utf-8"))
        resize(study, size, folder)
        (folder / name).write_text(tomlkit.dumps(study), "utf-8")
        return interface(folder / name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--sizes", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    interfaces = (from_python, from_the_command_line, from_the_workbench)
    for job, (*_, sizes) in JOBS.items():
        if not any(word in job for word in arguments.words):
            continue
        cells = []
        for size in (sizes[position] for position in arguments.sizes):
            times = [f"{seconds_of(job, size, interface):.1f}" for interface in interfaces]
            cells.append(f"{size:,}: {', '.join(times)}")
        print(f"| {job} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
