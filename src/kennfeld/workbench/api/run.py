"""Starting, following and cancelling a run."""

from fastapi import APIRouter

from kennfeld.workbench.api.context import NamedStudy, TheWorkbench
from kennfeld.workbench.worker import RunStatus

router = APIRouter()


@router.get("/run")
def run_status(workbench: TheWorkbench) -> RunStatus:
    """The latest run, of whichever study and tab."""
    return workbench.worker.status


@router.post("/run")
def start_run(workbench: TheWorkbench, study: NamedStudy) -> RunStatus:
    """Start a run. The answer does not wait for its end."""
    workbench.worker.start(study.root.name(study.path), study.path)
    return workbench.worker.status


@router.post("/run/cancel")
def cancel_run(workbench: TheWorkbench) -> RunStatus:
    """Stop the run."""
    workbench.worker.cancel()
    return workbench.worker.status
