"""One run of an outside simulator, here or on a worker of a cluster."""

import math
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from kennfeld.core.errors import InputError
from kennfeld.core.files import stamps
from kennfeld.core.units import split_header
from kennfeld.engines.external.neighbours import fingerprint


class RunError(Exception):
    """One run gave no result. The message is its cause."""


@dataclass(frozen=True)
class Outcome:
    """What came of one run.

    Attributes:
        answer: The responses by header, or the cause of the failure.
        rewritten: The watched files that changed while it lasted.
        differing: Those of which the worker has another version than the study's machine had.
    """

    answer: dict[str, float] | str
    seconds: float
    rewritten: list[str]
    differing: list[str]
    host: str


@dataclass(frozen=True)
class Attempt:
    """Calls a simulator at one point. It holds no more than a worker needs.

    Attributes:
        taken: The plan's columns, whose names no response may have.
        base: The folder from which files are named.
        watched: The fingerprint of each file beside the simulator.
        required: That of each file which a worker must have; None where the run is local.
    """

    call: Callable[[dict[str, float]], object]
    taken: Sequence[str]
    base: Path
    watched: Mapping[str, str]
    required: Mapping[Path, str] | None

    def __call__(self, point: dict[str, float]) -> Outcome:
        for path, expected in (self.required or {}).items():
            if fingerprint(path) != expected:
                raise other_files_error(socket.gethostname(), path)
        before = self._stamps()
        differing = self._differing()
        start = time.monotonic()
        answer = self._answer(point)
        seconds = time.monotonic() - start
        rewritten = [name for name, stamp in self._stamps().items() if stamp != before[name]]
        return Outcome(
            answer=answer,
            seconds=seconds,
            rewritten=rewritten,
            differing=differing,
            host=socket.gethostname(),
        )

    def _answer(self, point: dict[str, float]) -> dict[str, float] | str:
        try:
            if missing := [name for name, value in point.items() if math.isnan(value)]:
                raise RunError(f"{missing[0]} is missing; give it a value")
            return _responses(self.call(dict(point)), point, self.taken)
        except RunError as error:
            return str(error)

    def _stamps(self) -> dict[str, list[int]]:
        found = stamps(self.base / name for name in self.watched)
        return {name: found[str(self.base / name)] for name in self.watched}

    def _differing(self) -> list[str]:
        """A file that the worker lacks cannot mislead the simulator, so only another version counts."""
        if self.required is None:
            return []
        return [
            name
            for name, expected in self.watched.items()
            if fingerprint(self.base / name) not in ("", expected)
        ]


def other_files_error(host: str, path: Path | str) -> InputError:
    """For a worker that would run something else than the study names."""
    return InputError(
        f"the worker on {host} lacks {path}, or has another version of it; give every worker the study's "
        "files under the same paths, or run without a scheduler"
    )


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
