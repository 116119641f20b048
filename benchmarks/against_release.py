"""Whole studies beside the last release: from cold, after one change, and the demo. Needs ../shared.

Each change is made on top of the one before, as an engineer would. They are timed once from the command line
and once in a running process, with other changes, so that no result is in a cache. Both versions run from
compiled bytecode, and each starts without any of JAX's compiled code. It takes about four minutes.

With `--quick` the models are polynomials and the demo is left out, which only shows that the script works.
"""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import REPOSITORY, SHARED, release_environment

IS_QUICK = "--quick" in sys.argv
LIMIT = "one limit changed"
PIN = "one cell pinned"


class Time(NamedTuple):
    wall: float
    cpu: float


def pin(after, at, value):
    """The change that pins one cell of the map whose label is `after`."""
    return PIN, f'label = "{after}"', f'pinned = [{{ at = {at}, value = {value} }}]\nlabel = "{after}"'


def changes(results):
    """For the command line and for the running process: the kind of each, the old text and the new."""

    def moved(label, column, row, by):
        table = results["calibration"]["maps"][label]
        return pin(label, [table["x"][column], table["y"][row]], round(table["values"][row][column] + by, 2))

    for_commands = [(LIMIT, "NOx <= 1.0", "NOx <= 0.85"), moved("KF_IVO", 6, 3, by=0.3)]
    in_process = [
        (LIMIT, "engine_roughness_s <= 1.5", "engine_roughness_s <= 1.7"),
        moved("KF_AFR", 3, 5, by=0.15),
        (LIMIT, "NOx <= 1.0", "NOx <= 1.15"),
        moved("KF_IVO", 7, 6, by=0.2),
    ]
    return for_commands, in_process


def versions_of(text, edits):
    """The study's text after each of the edits."""
    texts = []
    for _, old, new in edits:
        assert old in text, old
        text = text.replace(old, new)
        texts.append(text)
    return texts


class Version:
    """One version of kennfeld, with a folder of its own."""

    def __init__(self, folder, *, is_release=False, is_warm=False):
        self.folder = folder
        self.is_warm = is_warm
        if is_release:
            release_environment(folder)
        else:
            shutil.copytree(REPOSITORY / "src", folder / "src", ignore=shutil.ignore_patterns("web"))
        compileall.compile_dir(folder / "src", quiet=1)
        own = {"PYTHONPATH": str(folder / "src"), "JAX_COMPILATION_CACHE_DIR": str(folder / "jax")}
        self.environment = os.environ | own
        self.study = folder / "bosch.toml"

    def python(self, *arguments, stdin=None):
        line = [sys.executable, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, env=self.environment, input=stdin, check=False)
        if done.returncode:
            sys.exit(f"{self.folder.name} failed:\n{done.stderr.decode()}")
        return done.stdout

    def command(self, *arguments):
        before = os.times()
        self.python("-m", "kennfeld", *arguments)
        after = os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        return Time(wall=after.elapsed - before.elapsed, cpu=cpu)

    def results(self, name="bosch-run"):
        return json.loads((self.folder / name / "results.json").read_text("utf-8"))

    def own(self, text):
        return text.replace("[calibrate]\n", "[calibrate]\nwarm_start = true\n") if self.is_warm else text

    def run(self, text):
        """The time of `kennfeld run`, and the objective."""
        self.study.write_text(self.own(text))
        return self.command("run", self.study), self.results()["calibration"]["objective"]

    def run_in_one_process(self, texts):
        """The same for each text in turn, by `kf.run`."""
        texts = [self.own(text) for text in texts]
        printed = self.python(__file__, "--serve", self.study, stdin=json.dumps(texts).encode())
        return [(Time(wall, cpu), objective) for wall, cpu, objective in json.loads(printed)]


def serve(study):
    import kennfeld as kf

    found = []
    for text in json.load(sys.stdin):
        study.write_text(text)
        wall = time.perf_counter()
        cpu = time.process_time()
        objective = kf.run(study).calibration.objective
        found.append([time.perf_counter() - wall, time.process_time() - cpu, objective])
    print(json.dumps(found))


def show(label, release, ours, warm=None):
    """Each is a time and a figure of merit, of which less is better."""
    (before, merit_before), (now, merit_now) = release, ours
    print(
        f"{label:38}{before.wall:7.2f} s {now.wall:6.2f} s {before.wall / now.wall:5.1f}x"
        f"   CPU {before.cpu:6.2f} s {now.cpu:6.2f} s {before.cpu / now.cpu:5.1f}x"
        f"   {merit_before:8.5f} {merit_now:8.5f}",
        flush=True,
    )
    if warm:
        show("  with warm_start", release, warm)


def show_error_ratios(release, ours):
    before, now = (version.results()["model"]["responses"] for version in (release, ours))
    ratios = {name: now[name]["held_out"]["rmse"] / before[name]["held_out"]["rmse"] for name in before}
    mean = np.exp(np.mean(np.log(list(ratios.values()))))
    each = ", ".join(f"{name} {ratio:.3f}" for name, ratio in ratios.items())
    print(f"  held-out RMSE over the release's: geometric mean {mean:.3f}; {each}")


def show_changes(text, versions):
    for_commands, in_process = changes(versions[0].results())
    for (kind, _, _), changed in zip(for_commands, versions_of(text, for_commands), strict=True):
        show(f"command line, {kind}", *(version.run(changed) for version in versions))

    # The first run of a process is not timed. It has solved the study once, as the workbench has.
    for version in versions:
        for cached in (version.folder / "bosch-run").rglob("maps*.zip"):
            cached.unlink()
    texts = [text, *versions_of(text, in_process)]
    runs = [version.run_in_one_process(texts)[1:] for version in versions]
    for (kind, _, _), *times in zip(in_process, *runs, strict=True):
        show(f"running process, {kind}", *times)


def run_demo(version):
    shutil.rmtree(version.folder / "jax", ignore_errors=True)
    seconds = version.command("demo", "--out", version.folder / "demo")
    return seconds, version.results("demo")["true_loss"]["percent"]


def main():
    text = (SHARED / "studies/bosch_maps.toml").read_text().replace("../data", (SHARED / "data").as_posix())
    if IS_QUICK:
        text = text.replace('kind = "auto"', 'kind = "polynomial"')
        # A polynomial cannot keep this limit beside the pins.
        text = text.replace("NOx <= 1.0", "NOx <= 1.0 + 2")
    with tempfile.TemporaryDirectory() as name:
        both = [Version(Path(name, "release"), is_release=True), Version(Path(name, "now"))]
        versions = [*both, Version(Path(name, "warm"), is_warm=True)]
        print("The release first, then this version. Last is the objective, by each one's own models.")
        show("Bosch study from cold", *(version.run(text) for version in versions))
        show_error_ratios(*both)

        show_changes(text, versions)
        if not IS_QUICK:
            show("demo from cold (simulated; % loss)", *map(run_demo, both))


if __name__ == "__main__":
    if "--serve" in sys.argv:
        serve(Path(sys.argv[-1]))
    else:
        main()
