"""`kf.plot`: the report's figures, one at a time."""

from typing import Any

from kennfeld.calibrate import Optimisation
from kennfeld.combustion import Cycles
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map
from kennfeld.models.model import Model
from kennfeld.report.plots.data import scatter_matrix
from kennfeld.report.plots.maps import map_figures
from kennfeld.report.plots.models import intersection_figure
from kennfeld.report.sections.optimize import front_figure
from kennfeld.report.sections.pressure import pressure_figure
from kennfeld.solvers.pareto.front import Front


def plot(subject: Dataset | Model | Map | Front | Optimisation) -> Any:
    """A plotly figure: a dataset's scatter matrix, a model's intersection plots, a front or a map."""
    import plotly.graph_objects

    match subject:
        case Cycles():
            figure = pressure_figure(subject)
        case Dataset():
            figure = scatter_matrix(subject, [name for name in subject if subject.is_numeric(name)])
        case Model():
            figure = intersection_figure(subject)
        case Map():
            figure = map_figures(subject)[0]
        case Front():
            columns = {f"f[{at}]": column for at, column in enumerate(subject.f.T)}
            figure = scatter_matrix(Dataset(columns), list(columns))
        case Optimisation() if len(subject.objectives) > 1 and not subject.failure:
            figure = front_figure(subject, subject.optima[0])
        case Optimisation():
            figure = scatter_matrix(subject.table(), [channel.name for channel in subject.inputs])
        case _:
            raise InputError(
                f"cannot plot a {type(subject).__name__}; give a dataset, a model, a front or a map"
            )
    return plotly.graph_objects.Figure(figure.as_dict())
