"""A live test as the page follows it: from its journal, without touching the bench."""

from pathlib import Path

from pydantic import BaseModel

from kennfeld.calibrate.live.journal import Fault, Reading
from kennfeld.calibrate.live.result import open_journal
from kennfeld.core.errors import InputError
from kennfeld.study.runner import default_folder
from kennfeld.study.stages.bench import JOURNAL
from kennfeld.workbench.open_study import OpenStudy

MAX_SHOWN_READINGS = 12


class LiveReading(BaseModel):
    """One request to the bench, and its reply.

    Attributes:
        remark: Why the bench aborted, or which limit kept the run from its target.
    """

    time: str
    purpose: str
    settings: list[float]
    values: dict[str, float]
    remark: str


class LiveFactor(BaseModel):
    """What the test moves, and how far.

    Attributes:
        safe: Its safe setting; None if the study lacks one, so that the test will not start.
    """

    name: str
    unit: str
    low: float
    high: float
    safe: float | None


class LiveTestOut(BaseModel):
    """What a live test will do, and how far it has come.

    Attributes:
        adapter: The program or function that drives the bench; empty for a virtual engine.
        readings: The latest, newest first.
    """

    adapter: str
    factors: list[LiveFactor]
    constraints: list[str]
    protect: list[str]
    is_complete: bool
    run_count: int
    readings: list[LiveReading]
    faults: list[str]


def live_test(study: OpenStudy) -> LiveTestOut:
    """The test of the study's `[bench]`."""
    found = study.preview
    if found.study is None or found.study.bench is None or found.study.design is None:
        raise InputError(found.problem or "the study has no live test")
    bench = found.study.bench
    design = found.study.design
    journal = open_journal(_journal_path(study), bench, design, study.path.parent)
    readings = journal.of_kind(Reading)
    return LiveTestOut(
        adapter=" ".join(bench.command) if bench.command else str(bench.function or ""),
        factors=[
            LiveFactor(
                name=name, unit=factor.unit, low=factor.low, high=factor.high, safe=bench.start.get(name)
            )
            for name, factor in design.factors.items()
        ],
        constraints=list(design.constraints),
        protect=list(bench.protect),
        is_complete=journal.is_complete,
        run_count=sum(reading.purpose == "run" for reading in readings),
        readings=[_shown(reading) for reading in reversed(readings[-MAX_SHOWN_READINGS:])],
        faults=[fault.cause for fault in journal.of_kind(Fault)],
    )


def set_journal_aside(study: OpenStudy) -> Path:
    """Give the journal another name, so that the next test begins anew. No reading is deleted."""
    journal = _journal_path(study)
    if not journal.exists():
        raise InputError("the test has not begun")
    kept = study.root.unused(journal.parent, journal.name)
    try:
        journal.rename(kept)
    except OSError as error:
        raise InputError(f"{JOURNAL} cannot be renamed ({error.strerror})") from None
    return kept


def _journal_path(study: OpenStudy) -> Path:
    return study.root.path(default_folder(study.path) / JOURNAL)


def _shown(reading: Reading) -> LiveReading:
    remark = ""
    if reading.aborted:
        remark = f"Aborted: {reading.aborted}"
    elif reading.stopped_by:
        remark = f"Stopped by {reading.stopped_by}"
    return LiveReading(
        time=reading.time,
        purpose=reading.purpose,
        settings=list(reading.settings),
        values=reading.values,
        remark=remark,
    )
