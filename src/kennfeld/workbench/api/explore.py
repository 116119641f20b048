"""The last run's model, along each input and over two of them."""

from fastapi import APIRouter
from pydantic import BaseModel

from kennfeld.core.errors import InputError
from kennfeld.models.model import Model
from kennfeld.report.plots.models import contour_figure
from kennfeld.report.serialised import FigureOut, figure_out
from kennfeld.study.stages.model import limits_of
from kennfeld.workbench import explore
from kennfeld.workbench.api.context import NamedStudy
from kennfeld.workbench.open_study import OpenStudy

router = APIRouter()


class Point(BaseModel):
    """A value for each of the model's inputs, by name."""

    at: dict[str, float]


class ContourRequest(Point):
    """A response over the inputs `x` and `y`, with the others at the point."""

    x: str
    y: str
    response: str


@router.get("/explore")
def frame(study: NamedStudy) -> explore.Frame:
    """The model's inputs and responses, with the limits of the study as it stands."""
    settings = study.preview.study
    limits = limits_of(settings.calibrate, settings.optimize) if settings else []
    return explore.frame(_steady_model(study), limits)


@router.post("/explore")
def intersections(study: NamedStudy, request: Point) -> explore.Intersections:
    """Each response along each input through the point."""
    model = _steady_model(study)
    return explore.intersections(model, explore.point_of(model, request.at))


@router.post("/explore/contours")
def contours(study: NamedStudy, request: ContourRequest) -> list[FigureOut]:
    """The response and its standard deviation."""
    model = _steady_model(study)
    at = explore.point_of(model, request.at)
    figures = contour_figure(model, at, request.x, request.y, request.response)
    return [figure_out(figure) for figure in figures]


@router.get("/optima")
def optima(study: NamedStudy) -> list[list[float]]:
    """The inputs of the chosen optimum at each operating point, in the order of the model's inputs."""
    return study.finished().record.optima


def _steady_model(study: OpenStudy) -> Model:
    model = study.finished().model
    if not isinstance(model, Model):
        raise InputError(
            "a dynamic model has no intersection plots", remedy="its runs in time are under Models"
        )
    return model
