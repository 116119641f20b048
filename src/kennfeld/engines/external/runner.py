"""Running a plan point by point on a simulator that is not ours."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError, listing
from kennfeld.core.parallel import is_on_cluster, parallel_map
from kennfeld.core.progress import Progress
from kennfeld.core.units import convert, split_header
from kennfeld.engines.external.attempt import Attempt, Outcome, other_files_error
from kennfeld.engines.external.neighbours import fingerprint
from kennfeld.engines.external.store import Run, Store
from kennfeld.engines.simulation import Simulation, assemble


@dataclass(frozen=True)
class Simulator:
    """Something that answers one point at a time.

    Attributes:
        call: From inputs by name to responses by header. It raises RunError for a failed run.
        identity: Bytes that change whenever its answers could.
        portable: Whether a worker of a cluster can call it.
        files: Those that it reads for each run. They add to `identity`.
        modules: The Python files that it was loaded from, which are already in `identity`.
        folders: Where it may read further files.
    """

    name: str
    call: Callable[[dict[str, float]], object]
    identity: tuple[bytes, ...]
    portable: bool = True
    files: tuple[Path, ...] = ()
    modules: tuple[Path, ...] = ()
    folders: tuple[Path, ...] = ()


def run_plan(
    simulator: Simulator,
    plan: Dataset,
    inputs: Sequence[Channel],
    *,
    required: Sequence[str],
    store: Store | None,
    base: Path,
    workers: int | None,
    progress: Progress,
) -> Simulation:
    """Run what the store lacks, keeping each result as it arrives. Failed runs are tried again next time.

    Args:
        base: The study's folder, absolute.
    """
    runs = _runs(plan, inputs)
    answers: dict[int, dict[str, float] | str] = dict(store.find(runs)) if store else {}
    reused = len(answers)
    due = [index for index in range(len(plan)) if index not in answers]
    attempt = Attempt(
        call=simulator.call,
        taken=plan.names,
        base=base,
        watched=store.batch.files if store else {},
        required=_required_files(simulator, base),
    )

    def keep(position: int, outcome: Outcome) -> None:
        answers[due[position]] = outcome.answer
        if store is None:
            return
        store.note_rewritten(outcome.rewritten)
        for name in outcome.differing:
            if not store.is_output(name) and fingerprint(base / name) == store.batch.files[name]:
                raise other_files_error(outcome.host, base / name)
        if not isinstance(outcome.answer, str):
            store.keep(runs[due[position]], outcome.answer, outcome.seconds)

    try:
        parallel_map(
            attempt,
            [{channel.name: value for channel, value in runs[index].point.items()} for index in due],
            workers=workers,
            label="Simulating",
            progress=progress,
            portable=simulator.portable,
            finished=keep,
        )
    finally:
        edited = store.close(is_complete=len(answers) == len(runs)) if store else []
    if edited:
        raise InputError(
            f"{listing(edited)} changed beside the simulator while it ran. The runs are stored; list each "
            "file that it does not read under independent_of, and run the study again"
        )
    simulation = _assembled(simulator, plan, answers, required, reused)
    return replace(simulation, changed=tuple(store.changed)) if store else simulation


def _runs(plan: Dataset, inputs: Sequence[Channel]) -> list[Run]:
    """Repeats of a point are runs of their own: they were planned because a simulator may scatter."""
    seen: Counter[tuple[float, ...]] = Counter()
    runs = []
    for row in plan.matrix([channel.name for channel in inputs]).tolist():
        runs.append(Run(point=dict(zip(inputs, row, strict=True)), repeat=seen[tuple(row)]))
        seen[tuple(row)] += 1
    return runs


def _required_files(simulator: Simulator, base: Path) -> dict[Path, str] | None:
    """On a cluster, the study's files that the simulator reads. Its program may be the worker's own."""
    if not (simulator.portable and is_on_cluster()):
        return None
    return {path: fingerprint(path) for path in simulator.files if path.is_relative_to(base)}


def _assembled(
    simulator: Simulator,
    plan: Dataset,
    answers: Mapping[int, dict[str, float] | str],
    required: Sequence[str],
    reused: int,
) -> Simulation:
    causes = {index: answer for index, answer in answers.items() if isinstance(answer, str)}
    channels: dict[str, Channel] = {}
    columns: dict[Channel, Floats] = {}
    for index, answer in sorted(answers.items()):
        for header, value in () if isinstance(answer, str) else answer.items():
            name, unit = split_header(header)
            channel = channels.setdefault(name, Channel(name, unit))
            try:
                number = convert(np.array(value), unit, channel.unit)
            except InputError as error:
                causes[index], number = f'"{name}": {error}', np.array(math.nan)
            columns.setdefault(channel, np.full(len(plan), np.nan))[index] = number
    if not columns:
        columns = {Channel(name): np.full(len(plan), np.nan) for name in required}
    return replace(assemble(plan, columns, causes, simulator.name), reused=reused)
