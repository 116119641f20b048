"""Running a plan point by point on a simulator that is not ours."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress
from kennfeld.core.units import convert, split_header
from kennfeld.engines.simulation import Simulation, assemble
from kennfeld.engines.store import Store


class RunError(Exception):
    """One run gave no result. The message is its cause."""


@dataclass(frozen=True)
class Simulator:
    """Something that answers one point at a time.

    Attributes:
        call: From inputs by name to responses by header. It raises RunError for a failed run.
        identity: Bytes that change whenever its answers could.
        portable: Whether a worker of a cluster can call it.
        files: Those that it reads for each run. They add to `identity`.
    """

    name: str
    call: Callable[[dict[str, float]], object]
    identity: tuple[bytes, ...]
    portable: bool = True
    files: tuple[Path, ...] = ()


def run_plan(
    simulator: Simulator,
    plan: Dataset,
    inputs: Sequence[Channel],
    *,
    required: Sequence[str],
    store: Store,
    workers: int | None,
    progress: Progress,
) -> Simulation:
    """Run what the store lacks, keeping each result as it arrives. Failed runs are tried again next time."""
    rows = plan.matrix([channel.name for channel in inputs]).tolist()
    points = [dict(zip(inputs, row, strict=True)) for row in rows]
    # Repeats of a point are runs of their own: a simulator may scatter, and that is why they were planned.
    seen: Counter[tuple[float, ...]] = Counter()
    repeats = []
    for row in rows:
        repeats.append(seen[tuple(row)])
        seen[tuple(row)] += 1

    def work(index: int) -> dict[str, float] | str:
        point = {channel.name: value for channel, value in points[index].items()}
        try:
            if missing := [name for name, value in point.items() if math.isnan(value)]:
                raise RunError(f"{missing[0]} is missing; give it a value")
            responses = _responses(simulator.call(dict(point)), point, plan.names)
        except RunError as error:
            return str(error)
        return responses

    def keep(position: int, answer: dict[str, float] | str) -> None:
        answers[index := due[position]] = answer
        if not isinstance(answer, str):
            store.keep(points[index], repeats[index], answer)

    answers: dict[int, dict[str, float] | str] = {}
    for index, (point, repeat) in enumerate(zip(points, repeats, strict=True)):
        if (found := store.find(point, repeat)) is not None:
            answers[index] = found
    reused, due = len(answers), [index for index in range(len(plan)) if index not in answers]
    parallel_map(
        work,
        due,
        workers=workers,
        label="Simulating",
        progress=progress,
        portable=simulator.portable,
        finished=keep,
    )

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
    return assemble(plan, columns, causes, simulator.name, reused)


def _responses(answer: object, point: Mapping[str, float], taken: Sequence[str]) -> dict[str, float]:
    """The answer as numbers by header. None stands for a missing response, and an echoed input is dropped."""
    if not isinstance(answer, Mapping):
        raise RunError(
            f'it answered with a {type(answer).__name__}; give responses by name, as in {{"torque [Nm]": 95}}'
        )
    responses = {}
    for header, given in answer.items():
        value = given.item() if getattr(given, "size", None) == 1 else given
        if value is not None and not isinstance(value, Real):
            raise RunError(f'"{header}" is {value!r}; give a number')
        number, name = math.nan if value is None else float(value), split_header(str(header))[0]
        if name not in taken:
            responses[str(header)] = number if math.isfinite(number) else math.nan
        elif number != point.get(name):
            raise RunError(f'the response "{name}" has the name of a column of the plan; rename one')
    if all(math.isnan(number) for number in responses.values()):
        raise RunError("it gave no finite response")
    return responses
