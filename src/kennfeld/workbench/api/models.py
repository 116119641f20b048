"""The last run's models: what each is, how it did on unseen data, and its residuals."""

import math
from collections.abc import Sequence

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError, suggestion
from kennfeld.models.dynamic.scores import error_unit
from kennfeld.report.model_kinds import kinds_in
from kennfeld.report.sections import dynamic, model
from kennfeld.report.serialised import BlockOut, SectionOut
from kennfeld.study.preview import Preview
from kennfeld.study.residuals import Residuals, ResponseResiduals, RowResiduals, TripResiduals
from kennfeld.study.rows import StudyRows
from kennfeld.workbench.api.context import NamedStudy

# Beside those of the topic "model".
_FURTHER_SECTIONS = ("trips", "tables")

router = APIRouter(prefix="/models")


class KindOut(BaseModel):
    name: str
    explanation: str


class ScoreOut(BaseModel):
    """The model of one response, and its errors on unseen data.

    Attributes:
        kinds: What it is made of; several for a blend.
        coverage: The share of the measurements that lie within their 90% prediction interval.
        pure_error: The scatter of repeated measurements.
        rivals: The RMSE of each kind that was scored on the same data.
        explains_little: Does the report warn of its R²?
        is_overconfident: Does the report warn of its coverage?
    """

    name: str
    unit: str
    error_unit: str
    kinds: list[KindOut]
    description: str
    rmse: float
    r2: float | None
    coverage: float
    pure_error: float | None
    rivals: dict[str, float]
    explains_little: bool
    is_overconfident: bool


class ScoresOut(BaseModel):
    method: str
    simulated: bool
    responses: list[ScoreOut]


class PointsOut(BaseModel):
    """The held-out rows of a steady-state model.

    Attributes:
        study_rows: For each, the study's rows that it stands for: itself, or all the points of its sweep.
            There are none for a row of another file, or for one that was excluded or edited since the run.
    """

    rows: list[int]
    study_rows: list[list[int]]
    measured: list[float]
    predicted: list[float]
    is_outlier: list[bool]
    are_sweeps: bool


class TripOut(BaseModel):
    """The free run of a dynamic model over one test trip.

    Attributes:
        log: The position of its file among the study's logs, if it has one.
        study_rows: For each step, the number of the study's row at that time, or 0.
    """

    name: str
    log: int | None
    seconds: list[float]
    study_rows: list[int]
    measured: list[float | None]
    predicted: list[float | None]


class ResidualsOut(BaseModel):
    points: PointsOut | None
    trips: list[TripOut]


@router.get("")
def list_scores(study: NamedStudy) -> ScoresOut | None:
    """Null if there is no run, or it fitted no model."""
    last_run = study.last_run
    if last_run is None or last_run.residuals is None:
        return None
    residuals = last_run.residuals
    return ScoresOut(
        method=residuals.method,
        simulated=residuals.simulated,
        responses=[_score_out(each) for each in residuals.responses],
    )


@router.get("/residuals")
def response_residuals(study: NamedStudy, response: str) -> ResidualsOut:
    """Every held-out prediction of one response, linked to the study's rows as they are now."""
    last_run = study.finished()
    residuals = last_run.residuals
    by_name = {each.channel.name: each for each in residuals.responses} if residuals else {}
    if residuals is None or response not in by_name:
        raise InputError(f'the last run has no model of "{response}"', remedy=suggestion(response, by_name))
    own = by_name[response]
    # In a file that was edited since the run, the same number or time may mean another row.
    preview = study.preview if last_run.record.has_same_inputs(last_run.home) else Preview()
    return ResidualsOut(
        points=_points_out(own.rows, residuals, preview) if own.rows else None,
        trips=[_trip_out(trip, preview.rows) for trip in own.trips],
    )


@router.get("/details")
def details(study: NamedStudy) -> list[SectionOut]:
    """What the report says about the models, but for what the scores and the residuals already show."""
    last_run = study.last_run
    if last_run is None:
        return []
    sections = []
    for section in last_run.report.sections:
        if section.key == "model" and last_run.residuals:
            blocks = _without_parts(section.blocks, (model.KINDS, model.HELD_OUT, model.OUTLIERS))
            sections.append(section.model_copy(update={"title": "The models in detail", "blocks": blocks}))
        elif section.topic == "model" or section.key in _FURTHER_SECTIONS:
            sections.append(section)
    return sections


def _without_parts(blocks: Sequence[BlockOut], headings: Sequence[str]) -> list[BlockOut]:
    """A part reaches from its heading to the next."""
    kept = []
    is_wanted = True
    for block in blocks:
        if block.kind == "heading":
            is_wanted = block.text not in headings
        if is_wanted:
            kept.append(block)
    return kept


def _score_out(response: ResponseResiduals) -> ScoreOut:
    kinds = kinds_in(response.description)
    min_r2 = dynamic.MIN_R2 if response.trips else model.MIN_R2
    return ScoreOut(
        name=response.channel.name,
        unit=response.channel.unit,
        error_unit=error_unit(response.channel),
        kinds=[KindOut(name=kind.name, explanation=kind.explanation) for kind in kinds],
        description=response.description,
        rmse=response.rmse,
        r2=response.r2,
        coverage=response.coverage,
        pure_error=response.pure_error,
        rivals=response.rivals,
        explains_little=response.r2 is not None and response.r2 < min_r2,
        is_overconfident=response.coverage < model.MIN_COVERAGE,
    )


def _points_out(points: RowResiduals, residuals: Residuals, preview: Preview) -> PointsOut:
    members = _members_by_scored_row(residuals, preview)
    rows = points.rows.tolist()
    return PointsOut(
        rows=rows,
        study_rows=[members.get(row, []) for row in rows],
        measured=points.measured.tolist(),
        predicted=points.predicted.tolist(),
        is_outlier=points.is_outlier.tolist(),
        are_sweeps=residuals.are_sweeps,
    )


def _members_by_scored_row(residuals: Residuals, preview: Preview) -> dict[int, list[int]]:
    """A row's number means the same as in the run only while the study has the same files."""
    rows = preview.rows
    if rows is None:
        return {}
    data = rows.data
    has_same_files = dict(residuals.files) == (data.files or {0: data.source})
    if not has_same_files:
        return {}
    if not residuals.are_sweeps:
        return {row: [row] for row in data.rows.tolist()}
    members: dict[int, list[int]] = {}
    if preview.sweeps:
        for sweep in preview.sweeps.sweeps:
            own = preview.sweeps.data.rows[sweep.positions].tolist()
            members |= dict.fromkeys(own, own)
    return members


def _trip_out(trip: TripResiduals, rows: StudyRows | None) -> TripOut:
    # The parts of a log that has excluded stretches are named after it, with their times in brackets.
    logs = rows.logs if rows else []
    positions = [
        position
        for position, log in enumerate(logs)
        if trip.log == log.data.source or trip.log.startswith(f"{log.data.source} (")
    ]
    position = None
    study_rows = np.zeros(len(trip.seconds), int)
    if len(positions) == 1:
        position = positions[0]
        log = logs[position]
        latest_rows = np.searchsorted(log.seconds, trip.seconds + 1e-6, side="right") - 1
        study_rows = log.used_as[np.maximum(latest_rows, 0)]
    return TripOut(
        name=trip.name,
        log=position,
        seconds=trip.seconds.tolist(),
        study_rows=study_rows.tolist(),
        measured=_with_nulls(trip.measured),
        predicted=_with_nulls(trip.predicted),
    )


def _with_nulls(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]
