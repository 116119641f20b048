"""Starting, following and cancelling a run."""

from fastapi import APIRouter

from kennfeld.workbench.api.context import NamedStudy, TheWorkbench
from kennfeld.workbench.api.start import Named
from kennfeld.workbench.api.study import Versioned
from kennfeld.workbench.live import LiveTestOut, live_test, set_journal_aside
from kennfeld.workbench.worker import RunStatus

router = APIRouter()


@router.get("/run")
def run_status(workbench: TheWorkbench) -> RunStatus:
    """The latest run, of whichever study and tab."""
    return workbench.worker.status


@router.post("/run")
def start_run(workbench: TheWorkbench, study: NamedStudy) -> RunStatus:
    """Start a run that drives no real bench. The answer does not wait for its end."""
    workbench.worker.start(study.root.name(study.path), study.document.version)
    return workbench.worker.status


@router.post("/run/cancel")
def cancel_run(workbench: TheWorkbench) -> RunStatus:
    """Stop the run."""
    workbench.worker.cancel()
    return workbench.worker.status


@router.get("/live")
def follow_live_test(study: NamedStudy) -> LiveTestOut:
    """The study's live test, as far as it has come."""
    return live_test(study)


@router.post("/live/anew")
def begin_anew(workbench: TheWorkbench, study: NamedStudy) -> Named:
    """Set the test's journal aside, and name the file that it now is."""
    workbench.worker.require_idle()
    return Named(name=study.root.name(set_journal_aside(study)))


@router.post("/live")
def start_live_test(workbench: TheWorkbench, study: NamedStudy, confirmed: Versioned) -> RunStatus:
    """Start a run that drives the bench, if the file is still the one that the user has confirmed."""
    study.document.require_version(confirmed.version)
    workbench.worker.start(study.root.name(study.path), confirmed.version, drives_bench=True)
    return workbench.worker.status
