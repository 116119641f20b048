"""The link to a live bench: a function, a long-lived program, or a virtual engine.

Each takes the settings and the purpose of a request, and replies with readings by name.
"""

import inspect
import json
import math
import queue
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import shortened
from kennfeld.engines.bench.faults import Bench
from kennfeld.engines.external.processes import kill_process_tree
from kennfeld.engines.external.runner import as_number
from kennfeld.engines.external.simulator import RunError
from kennfeld.engines.virtual.engine import Engine

Purpose: TypeAlias = Literal["step", "run", "safe"]
Origin: TypeAlias = Literal["measured", "simulated", "unstated"]

REQUEST = "request"  # the key of the number by which a program's reply is matched to its request

# How long a request that is still being served may delay the one for the safe settings.
_MAX_BUSY_WAIT_S = 10.0


@dataclass(frozen=True)
class Reply:
    """What the bench answered.

    Attributes:
        values: The readings by header, such as "torque [Nm]". One that is missing is left out.
        aborted: Why the bench could not hold the settings; empty if it could.
        origin: Where the bench says that its readings come from.
    """

    values: Mapping[str, float]
    aborted: str
    origin: Origin

    @classmethod
    def of(cls, answer: object) -> "Reply":
        """Check an answer. Raises RunError for one that is not a table of numbers."""
        if not isinstance(answer, Mapping):
            raise RunError(f'it replied {shortened(repr(answer))}, and not readings as in {{"knock": 0.4}}')
        entries = dict(answer)
        entries.pop("purpose", None)  # an adapter may repeat the request
        aborted = entries.pop("aborted", None) or ""
        origin = entries.pop("origin", "unstated")
        if origin not in ("measured", "simulated", "unstated"):
            raise RunError(f'"origin" is {shortened(repr(origin))}, and not "measured" or "simulated"')
        numbers = {str(header): as_number(header, value) for header, value in entries.items()}
        values = {header: number for header, number in numbers.items() if math.isfinite(number)}
        return cls(values=values, aborted=str(aborted), origin=origin)


class Adapter(Protocol):
    """An open link to a bench. Both methods raise RunError if the bench fails."""

    def request(self, settings: Mapping[str, float], purpose: Purpose) -> Reply:
        """Apply the settings, and wait for the readings."""

    def close(self, safe_settings: Mapping[str, float]) -> Mapping[str, float]:
        """Ask for the safe settings, even while an earlier request is unanswered, and end the link.

        Returns any readings in the reply.
        """


class FunctionAdapter:
    """Calls `function(settings)`. A function with a parameter `purpose` gets that too."""

    def __init__(self, function: Callable[..., Any], timeout_s: float) -> None:
        self._function = function
        self._takes_purpose = "purpose" in inspect.signature(function).parameters
        self._timeout_s = timeout_s
        self._latest_call: threading.Thread | None = None

    def request(self, settings: Mapping[str, float], purpose: Purpose) -> Reply:
        return Reply.of(self._call(settings, purpose))

    def close(self, safe_settings: Mapping[str, float]) -> Mapping[str, float]:
        earlier_call = self._latest_call
        if earlier_call:
            earlier_call.join(min(self._timeout_s, _MAX_BUSY_WAIT_S))
        was_busy = earlier_call is not None and earlier_call.is_alive()
        readings = _confirmed_readings(self._call(safe_settings, "safe"))
        if was_busy:
            raise RunError("it took them while an earlier call was still running, which may yet undo them")
        return readings

    def _call(self, settings: Mapping[str, float], purpose: Purpose) -> object:
        """In a thread of its own, since a function that hangs cannot be interrupted."""
        outcomes: queue.Queue[object] = queue.Queue()
        keywords = {"purpose": purpose} if self._takes_purpose else {}

        def call() -> None:
            try:
                outcomes.put(self._function(dict(settings), **keywords))
            except KeyboardInterrupt as interrupt:
                outcomes.put(interrupt)
            except BaseException as error:
                outcomes.put(RunError(f"{type(error).__name__}: {error}"))

        self._latest_call = threading.Thread(target=call, daemon=True)
        self._latest_call.start()
        outcome = _next_within(outcomes, self._timeout_s)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


class ProgramAdapter:
    """Writes a line of JSON to a program for each request, and reads a line of JSON back.

    Each request has a number, which its reply must repeat. Otherwise one stray line of readings could be
    taken for the next reply, and every later reading would stand beside the wrong settings.
    """

    def __init__(self, arguments: Sequence[str], folder: Path, timeout_s: float) -> None:
        self._arguments = list(arguments)
        self._folder = folder
        self._timeout_s = timeout_s
        self._is_busy = False
        self._request_number = 0
        self._start()

    def request(self, settings: Mapping[str, float], purpose: Purpose) -> Reply:
        if not self._lines.empty():
            line = self._read_line()
            raise RunError(f'it printed "{shortened(line)}" unasked, which belongs on its standard error')
        self._is_busy = True
        self._send(settings, purpose)
        line = self._read_line()
        self._is_busy = False
        return Reply.of(self._answer_in(line))

    def close(self, safe_settings: Mapping[str, float]) -> Mapping[str, float]:
        try:
            answer = self._send_last_request(safe_settings)
        except RunError:
            # The program has crashed or hangs, so a new one is asked.
            self._start()
            answer = self._send_last_request(safe_settings)
        return _confirmed_readings(answer)

    def _start(self) -> None:
        try:
            # In a process group of its own, it is spared the Ctrl-C that is meant for kennfeld.
            self._process = subprocess.Popen(
                self._arguments,
                cwd=self._folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            raise RunError(f"{self._arguments[0]} cannot be started ({error.strerror})") from None
        self._lines: queue.Queue[str | None] = queue.Queue()
        threading.Thread(target=_copy_lines, args=(self._process, self._lines), daemon=True).start()

    def _send(self, settings: Mapping[str, float], purpose: Purpose) -> None:
        assert self._process.stdin is not None
        self._request_number += 1
        request = {REQUEST: self._request_number, "purpose": purpose, **settings}
        with suppress(OSError):  # the program has ended, which reading its reply will show
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()

    def _read_line(self) -> str:
        line: str | None = _next_within(self._lines, self._timeout_s)
        if line is None:
            raise RunError("the program ended without a reply")
        return line

    def _answer_in(self, line: str) -> object:
        """What a line says in reply to the latest request, without that request's number."""
        answer = _parsed(line)
        if not isinstance(answer, dict):
            return answer
        if REQUEST not in answer:
            raise RunError(
                f'its reply, "{shortened(line)}", lacks "{REQUEST}": {self._request_number}; repeat that '
                "number of each request in its reply, and print all else on the standard error"
            )
        if answer.pop(REQUEST) != self._request_number:
            raise RunError(
                f'it printed "{shortened(line)}" in reply to request {self._request_number}; print one '
                "line for each request, and all else on the standard error"
            )
        return answer

    def _send_last_request(self, safe_settings: Mapping[str, float]) -> object:
        """Earlier replies may still be on their way, so the one that counts is the program's last line."""
        assert self._process.stdin is not None
        try:
            if self._process.poll() is not None:
                raise RunError("the program has ended")
            self._send(safe_settings, "safe")
            with suppress(OSError):
                self._process.stdin.close()
            if self._is_busy:
                # Only the earlier request gets the short wait. The way to the safe settings may take long.
                earlier_reply = _next_within(self._lines, min(self._timeout_s, _MAX_BUSY_WAIT_S))
                if earlier_reply is None:
                    raise RunError("the program ended without a reply")
            exit_code = self._process.wait(self._timeout_s)
            if exit_code != 0:
                raise RunError(f"the program ended with the exit code {exit_code}")
            lines = list(iter(lambda: _next_within(self._lines, self._timeout_s), None))
            if not lines:
                raise RunError("the program ended without a reply")
            return self._answer_in(lines[-1])
        except subprocess.TimeoutExpired:
            raise RunError(
                f"the program did not end within {self._timeout_s:g} s of the end of its input"
            ) from None
        finally:
            self._is_busy = False
            kill_process_tree(self._process)
            with suppress(OSError):
                self._process.stdin.close()


class EngineAdapter:
    """A virtual engine as the bench. It settles at once."""

    def __init__(self, engine: Engine, channels: Sequence[Channel], noise: float, seed: int) -> None:
        self._engine = engine
        self._channels = channels
        self._bench = Bench(noise=noise)
        self._next_seed = seed

    def request(self, settings: Mapping[str, float], purpose: Purpose) -> Reply:
        point = Dataset({channel: [settings[channel.name]] for channel in self._channels}, source="the bench")
        simulation = self._engine.measure(point, self._bench, seed=self._next_seed)
        self._next_seed += 1
        if simulation.failures:
            return Reply(values={}, aborted=simulation.failures[0].cause, origin="simulated")
        data = simulation.data
        readings = {data.channel(name).header: data[name][0] for name in simulation.responses}
        return Reply.of(readings | {"origin": "simulated"})

    def close(self, safe_settings: Mapping[str, float]) -> Mapping[str, float]:
        """A virtual engine does not run between requests."""
        return {}


def _copy_lines(process: "subprocess.Popen[bytes]", lines: "queue.Queue[str | None]") -> None:
    """Queue each line that the program prints, and None at the end."""
    assert process.stdout is not None
    with process.stdout:
        for line in process.stdout:
            if line.strip():
                lines.put(line.decode("utf-8-sig", errors="replace").strip())
    lines.put(None)


def _next_within(items: "queue.Queue[Any]", timeout_s: float) -> Any:
    """The next item. It waits in slices, since on Windows Ctrl-C does not interrupt a wait."""
    slices = math.ceil(timeout_s / 0.2)
    for _ in range(slices):
        with suppress(queue.Empty):
            return items.get(timeout=timeout_s / slices)
    raise RunError(f"no reply within timeout_s = {timeout_s:g}")


def _parsed(line: str) -> object:
    try:
        return json.loads(line)
    except ValueError:
        raise RunError(f'its reply, "{shortened(line)}", is not JSON') from None


def _confirmed_readings(answer: object) -> dict[str, float]:
    """The numbers in the reply to a request for the safe settings. It needs none, but must not be aborted."""
    if not isinstance(answer, Mapping):
        return {}
    if answer.get("aborted"):
        raise RunError(str(answer["aborted"]))
    return {
        str(header): float(value)
        for header, value in answer.items()
        if header != "aborted" and isinstance(value, Real) and math.isfinite(value)
    }
