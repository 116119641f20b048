"""A run's predictions of rows and trips that its model has not seen, in a form that can be stored."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Channel
from kennfeld.core.stored import stored
from kennfeld.core.timebase import seconds
from kennfeld.dynamic.auto import selection_of
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.scores import TripEvaluation
from kennfeld.models.dynamic.trips import Trip
from kennfeld.models.validation import HeldOut, Validation
from kennfeld.models.validation.comparison import ModelComparison
from kennfeld.report.model_kinds import description_of
from kennfeld.study.stage import latest
from kennfeld.study.stages.data import Measurements
from kennfeld.study.stages.logs import Drives
from kennfeld.study.stages.sweeps import SweepRows
from kennfeld.thermal.comparison import ThermalComparison


@stored("study.row_residuals")
@dataclass(frozen=True, eq=False, kw_only=True)
class RowResiduals:
    """One response of a steady-state model, for each held-out row."""

    rows: Integers
    measured: Floats
    predicted: Floats
    is_outlier: Flags


@stored("study.trip_residuals")
@dataclass(frozen=True, eq=False, kw_only=True)
class TripResiduals:
    """One output of a dynamic model, for each step of its free run over a test trip.

    Attributes:
        log: The `source` of the trip's log.
        seconds: On that log's clock.
    """

    name: str
    log: str
    seconds: Floats
    measured: Floats
    predicted: Floats


@stored("study.response_residuals")
@dataclass(frozen=True, eq=False, kw_only=True)
class ResponseResiduals:
    """How the model of one response did.

    Attributes:
        description: Of the fitted model, as the report gives it.
        coverage: The share of the measurements that lie within their 90% prediction interval.
        pure_error: The standard deviation of repeated measurements.
        rivals: The RMSE of each kind that was scored on the same rows or trips, the study's own included.
        rows: For a steady-state model.
        trips: For a dynamic one.
    """

    channel: Channel
    description: str
    rmse: float
    r2: float | None
    coverage: float
    pure_error: float | None = None
    rivals: dict[str, float]
    rows: RowResiduals | None = None
    trips: tuple[TripResiduals, ...] = ()


@stored("study.residuals")
@dataclass(frozen=True, eq=False, kw_only=True)
class Residuals:
    """How the models of all responses did.

    Attributes:
        method: In words, what was held out.
        files: The files whose rows were scored, by what was added to the numbers of their rows.
        are_sweeps: Is each scored row a whole sweep, under the number of its first row?
    """

    method: str
    simulated: bool
    responses: tuple[ResponseResiduals, ...]
    files: tuple[tuple[int, str], ...] = ()
    are_sweeps: bool = False


def residuals_of(results: Sequence[object]) -> Residuals | None:
    """From what the stages of a run returned. None if the run fitted no model."""
    validation = latest(Validation, results)
    if validation:
        return _of_steady_model(validation, results)
    drives = latest(Drives, results)
    if drives is None:
        return None
    comparison = latest(ThermalComparison, results)
    if comparison:
        return _of_thermal_models(comparison, drives)
    model = latest(DynamicModel, results)
    scores = latest(TripEvaluation, results)
    if model and scores:
        return _of_dynamic_model(model, scores, drives)
    return None


def _of_steady_model(validation: Validation, results: Sequence[object]) -> Residuals:
    comparison = latest(ModelComparison, results)
    compared = comparison.validations if comparison else {}
    responses = []
    for held_out, response in zip(validation.responses, validation.model.responses, strict=True):
        name = held_out.channel.name
        responses.append(
            ResponseResiduals(
                channel=held_out.channel,
                description=description_of(response),
                rmse=held_out.scores.rmse,
                r2=held_out.scores.r2,
                coverage=held_out.scores.coverage,
                pure_error=held_out.pure_error,
                rivals={kind: rival[name].scores.rmse for kind, rival in compared.items()},
                rows=_row_residuals(held_out, validation.source),
            )
        )

    files = {0: validation.source}
    measurements = latest(Measurements, results)
    if measurements and measurements.data.source == validation.source:
        files = measurements.data.files or files
    sweeps = latest(SweepRows, results)
    return Residuals(
        method=validation.method,
        simulated=validation.model.simulated,
        responses=tuple(responses),
        files=tuple(files.items()),
        are_sweeps=sweeps is not None and not sweeps.has_swept_input,
    )


def _row_residuals(held_out: HeldOut, source: str) -> RowResiduals:
    outliers = [outlier.row for outlier in held_out.outliers if outlier.source == source]
    return RowResiduals(
        rows=held_out.rows,
        measured=held_out.measured,
        predicted=held_out.predicted,
        is_outlier=np.isin(held_out.rows, outliers),
    )


def _of_dynamic_model(model: DynamicModel, scores: TripEvaluation, drives: Drives) -> Residuals:
    weights = selection_of(model).weights
    responses = []
    for position in range(len(model.outputs)):
        shares = [f"{own[position]:.0%} {kind}" for kind, own in weights.items() if own[position] > 0]
        responses.append(_free_run_residuals(scores, position, drives, ", ".join(shares), rivals={}))
    return Residuals(method=_free_runs(scores), simulated=drives.simulated, responses=tuple(responses))


def _of_thermal_models(comparison: ThermalComparison, drives: Drives) -> Residuals:
    scores = comparison.scores[comparison.chosen]
    description = comparison.models[comparison.chosen].system.describe()
    responses = []
    for position, channel in enumerate(scores.trips.outputs):
        rivals = {kind: math.sqrt(own.free_run[channel.name].mse) for kind, own in comparison.scores.items()}
        responses.append(_free_run_residuals(scores, position, drives, description, rivals))
    return Residuals(method=_free_runs(scores), simulated=drives.simulated, responses=tuple(responses))


def _free_runs(scores: TripEvaluation) -> str:
    count = len(scores.trips)
    return "a free run over 1 test trip" if count == 1 else f"free runs over {count} test trips"


def _free_run_residuals(
    scores: TripEvaluation, position: int, drives: Drives, description: str, rivals: dict[str, float]
) -> ResponseResiduals:
    channel = scores.trips.outputs[position]
    errors = scores.free_run[channel.name]
    trips = []
    for trip, run in zip(scores.trips.trips, scores.runs, strict=True):
        log, start = _log_and_start(trip, drives)
        trips.append(
            TripResiduals(
                name=trip.name,
                log=log,
                seconds=start + trip.time,
                measured=trip.y[:, position],
                predicted=np.asarray(run.values[:, position]),
            )
        )
    return ResponseResiduals(
        channel=channel,
        description=description,
        rmse=math.sqrt(errors.mse),
        r2=None if math.isnan(errors.r2) else errors.r2,
        coverage=errors.within_90,
        rivals=rivals,
        trips=tuple(trips),
    )


def _log_and_start(trip: Trip, drives: Drives) -> tuple[str, float]:
    """The trip's log, and the second on its clock from which the trip counts its time.

    A trip is known only by its name, so one that could be from several logs gets none.
    """
    logs = drives.logs_of(trip)
    if len(logs) != 1:
        return "", 0.0
    return logs[0].source, float(seconds(logs[0], drives.sampling.time)[0])
