"""The study's sweeps, each with its curves and features. They are fitted without a run."""

import math

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, NonNegativeInt

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.models.sweeps.result import FittedSweeps, Sweep
from kennfeld.workbench.api.context import NamedStudy
from kennfeld.workbench.api.data import QuantityOut

CURVE_POINTS = 60

router = APIRouter(prefix="/sweeps")


class SweepOut(BaseModel):
    """One sweep.

    Attributes:
        settings: The value of each fixed input.
        rows: The numbers of its points among the study's rows.
    """

    name: str
    status: str
    remarks: list[str]
    settings: list[float | None]
    rows: list[int]


class SweepsOut(BaseModel):
    over: QuantityOut
    fixed: list[QuantityOut]
    sweeps: list[SweepOut]


class FeatureOut(BaseModel):
    """A value with its standard error; or bounds, where the feature lies beyond the sweep.

    Attributes:
        on_curve: For a position along the swept input, the response on whose curve it lies.
    """

    name: str
    unit: str
    value: float | None
    standard_error: float | None
    lower: float | None
    upper: float | None
    on_curve: str | None


class CurveOut(BaseModel):
    """One response in one sweep: its points, and the curve through those that are used."""

    response: QuantityOut
    description: str
    rows: list[int]
    x: list[float]
    y: list[float]
    is_used: list[bool]
    curve_x: list[float]
    curve_y: list[float]


class SweepCurvesOut(BaseModel):
    curves: list[CurveOut]
    features: list[FeatureOut]


@router.get("")
def list_sweeps(study: NamedStudy) -> SweepsOut | None:
    """Null if the study has no sweeps, or a mistake keeps them from being fitted."""
    fitted = study.preview.sweeps
    if fitted is None:
        return None
    sweeps = [
        SweepOut(
            name=sweep.name,
            status=sweep.status,
            remarks=list(sweep.remarks),
            settings=[_known(value) for value in sweep.settings],
            rows=fitted.data.rows[sweep.positions].tolist(),
        )
        for sweep in fitted.sweeps
    ]
    fixed = [_quantity(channel) for channel in fitted.fixed]
    return SweepsOut(over=_quantity(fitted.over), fixed=fixed, sweeps=sweeps)


@router.get("/curves")
def sweep_curves(study: NamedStudy, position: NonNegativeInt) -> SweepCurvesOut:
    """The sweep at this position in the list."""
    fitted = study.preview.sweeps
    if fitted is None or position >= len(fitted.sweeps):
        raise InputError(f"the study has no sweep number {position + 1}")
    features = []
    for channel, estimates in fitted.features.items():
        response = fitted.positions.get(channel)
        features.append(
            FeatureOut(
                name=channel.name,
                unit=channel.unit,
                value=_known(estimates.value[position]),
                standard_error=_known(estimates.standard_error[position]),
                lower=_known(estimates.lower[position]),
                upper=_known(estimates.upper[position]),
                on_curve=response.name if response else None,
            )
        )
    curves = [_curve_out(fitted, fitted.sweeps[position], response) for response in fitted.responses]
    return SweepCurvesOut(curves=curves, features=features)


def _curve_out(fitted: FittedSweeps, sweep: Sweep, response: Channel) -> CurveOut:
    points = fitted.data.select(sweep.positions)
    points = points.select(~np.isnan(points[fitted.over.name] + points[response.name]))
    description = "too few sound points for a curve"
    is_used = np.zeros(len(points), bool)
    curve_x = np.empty(0)
    curve_y = np.empty(0)
    curve = sweep.curves.get(response.name)
    if curve is not None:
        description = curve.describe()
        is_used = np.isin(points.rows, curve.points.rows[curve.points.used])
        curve_x = np.linspace(curve.points.low, curve.points.high, CURVE_POINTS)
        curve_y = curve(curve_x)
    return CurveOut(
        response=_quantity(response),
        description=description,
        rows=points.rows.tolist(),
        x=points[fitted.over.name].tolist(),
        y=points[response.name].tolist(),
        is_used=is_used.tolist(),
        curve_x=curve_x.tolist(),
        curve_y=curve_y.tolist(),
    )


def _quantity(channel: Channel) -> QuantityOut:
    return QuantityOut(name=channel.name, unit=channel.unit)


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
