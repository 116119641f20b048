"""A study's maps: their setup, their audit, and their editing."""

from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, Field, FiniteFloat

from kennfeld.core.formulas.trees import FUNCTIONS_OF_MANY, FUNCTIONS_OF_ONE
from kennfeld.report.serialised import FigureOut, figure_out
from kennfeld.workbench.api.context import NamedStudy
from kennfeld.workbench.api.study import StudyState, Versioned, study_state
from kennfeld.workbench.changes import Change
from kennfeld.workbench.maps.editing import CellStates
from kennfeld.workbench.maps.figures import table_figures
from kennfeld.workbench.maps.judgement import Judgement
from kennfeld.workbench.maps.setup import Label, ModelInput, base_labels, first_calibration, model_channels
from kennfeld.workbench.maps.shown import ShownMaps, shown_maps
from kennfeld.workbench.maps.tables import ShownTable

router = APIRouter()


class MapTableOut(BaseModel):
    """A map, a curve or a scalar. Its cells are numbered with x running fastest.

    Attributes:
        axes: Their names with their units, x first.
        origin: In words, where its values come from.
        marks: For each cell, why measurements do not back it, or "".
        broken: By rule, the cells that break it.
        layers: By title, further numbers for each cell.
        entry: What a value that is entered does: it edits or locks its cell, or it is refused.
        step: The ECU's step, if that is even.
    """

    label: str
    quantity: str
    unit: str
    axes: list[str]
    x: list[float]
    y: list[float]
    values: list[float]
    base: list[float] | None
    origin: str
    marks: list[str]
    broken: dict[str, list[int]]
    layers: dict[str, list[float | None]]
    entry: Literal["edits", "locks", "refused"]
    step: float | None
    edited: list[int]
    pinned: list[int]
    kept_at_base: list[int]


class MapsOut(BaseModel):
    """The tables of the last run, with the hand edits as they stand.

    Attributes:
        run: Identifies the run.
        is_stale: The study has changed in more than hand edits since the run.
        judgement: None for stale maps, and for fitted tables, which have no audit.
        files: Those that hold these very values, and may be downloaded.
    """

    run: str
    is_stale: bool
    tables: list[MapTableOut]
    judgement: Judgement | None
    files: list[str]


class MapsSetupOut(BaseModel):
    """The model's channels, and the functions of formulas that are no tables."""

    inputs: list[ModelInput]
    outputs: list[str]
    built_in_functions: list[str]


class EnteredValues(BaseModel):
    """New values by cell. With `rounding`, each becomes the nearest that the table can hold."""

    kind: Literal["enter"]
    label: str
    values: dict[int, FiniteFloat]
    rounding: bool


class CellCommand(BaseModel):
    """Lock cells at their values or at the base's, or take back their edits and locks."""

    kind: Literal["lock", "lock_at_base", "free"]
    label: str
    cells: list[int]


class EditsCommand(BaseModel):
    """Lock or take back the edits of all tables."""

    kind: Literal["lock_edits", "drop_edits"]


class CellRequest(Versioned):
    """One step in the editor."""

    action: Annotated[EnteredValues | CellCommand | EditsCommand, Field(discriminator="kind")]


class EditedMapsOut(BaseModel):
    """The study and its maps after a step in the editor."""

    state: StudyState
    maps: MapsOut


@router.get("/maps")
def maps(study: NamedStudy) -> MapsOut:
    """The tables, audited with their hand edits."""
    with study.lock:
        last_run = study.last_run
        shown = shown_maps(study)
    return MapsOut(
        run=last_run.record.results if last_run else "",
        is_stale=shown.is_stale,
        tables=[_table_out(table) for table in shown.tables],
        judgement=shown.judgement,
        files=shown.files,
    )


@router.post("/maps/cells")
def change_cells(study: NamedStudy, request: CellRequest) -> EditedMapsOut:
    """Save one step in the study file, and audit the result."""
    with study.lock:
        changes = _changes_for(request.action, shown_maps(study))
        if changes:
            study.document.change(changes, request.version)
        return EditedMapsOut(state=study_state(study), maps=maps(study))


@router.get("/maps/figures")
def map_figures(study: NamedStudy, label: str, change: bool = False) -> list[FigureOut]:
    """A table's values, or their change from the base, as a heat map and a surface or as a line."""
    tables = [table for table in shown_maps(study).tables if table.label == label]
    return [figure_out(figure) for table in tables for figure in table_figures(table, as_change=change)]


@router.get("/maps/setup")
def maps_setup(study: NamedStudy) -> MapsSetupOut:
    """The inputs that need a role, and the responses that formulas can name."""
    inputs, outputs = model_channels(study)
    return MapsSetupOut(
        inputs=inputs, outputs=outputs, built_in_functions=[*FUNCTIONS_OF_ONE, *FUNCTIONS_OF_MANY]
    )


@router.get("/maps/first")
def first_maps(study: NamedStudy) -> dict[str, Any]:
    """A guess at the section `calibrate`. Nothing is saved."""
    return first_calibration(study)


@router.get("/maps/labels")
def dataset_labels(study: NamedStudy) -> list[Label]:
    """The maps, curves and single values of the study's dataset."""
    return base_labels(study)


def _changes_for(action: EnteredValues | CellCommand | EditsCommand, shown: ShownMaps) -> list[Change]:
    if isinstance(action, EditsCommand):
        changes = []
        for table in shown.tables:
            if not table.edits:
                continue
            states = CellStates.of(table)
            if action.kind == "lock_edits":
                states.lock(table.edits)
            states.edits.clear()
            changes += states.changes()
        return changes

    states = CellStates.of(shown.table(action.label))
    if isinstance(action, EnteredValues):
        states.enter(action.values, rounding=action.rounding)
    elif action.kind == "lock":
        states.lock(action.cells)
    elif action.kind == "lock_at_base":
        states.lock_at_base(action.cells)
    else:
        states.free(action.cells)
    return states.changes()


def _table_out(table: ShownTable) -> MapTableOut:
    breakpoints = [axis.tolist() for axis in table.breakpoints]
    storable = table.allowed.storable
    layers = {
        title: [value if np.isfinite(value) else None for value in values.tolist()]
        for title, values in table.layers.items()
    }
    return MapTableOut(
        label=table.label,
        quantity=table.quantity.name,
        unit=table.quantity.unit,
        axes=[axis.header for axis in table.axes],
        x=breakpoints[0] if breakpoints else [],
        y=breakpoints[1] if len(breakpoints) > 1 else [],
        values=table.values.tolist(),
        base=None if table.base is None else table.base.tolist(),
        origin=table.origin,
        marks=[""] * table.values.size if table.marks is None else table.marks.tolist(),
        broken={rule: np.flatnonzero(cells).tolist() for rule, cells in table.broken.items()},
        layers=layers,
        entry=_entry(table),
        step=table.allowed.resolution or (storable.step if storable else None),
        edited=list(table.edits),
        pinned=list(table.pinned),
        kept_at_base=sorted(table.kept_at_base),
    )


def _entry(table: ShownTable) -> Literal["edits", "locks", "refused"]:
    if not table.key:
        return "refused"
    return "locks" if table.unedited is None else "edits"
