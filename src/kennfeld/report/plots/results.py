"""`kf.plot`: the main figure of any result."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from kennfeld import calibrate, combustion, design, engines, export, formats, thermal
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.maps import Map
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model
from kennfeld.models.sweeps.result import FittedSweeps
from kennfeld.models.validation import Validation
from kennfeld.models.validation.acceptance import LearningCurve
from kennfeld.report.figure import GREY, RED, Figure, label
from kennfeld.report.page import Block, Figures, Overview, Section, Tabs
from kennfeld.report.plots.bench import limit_figure
from kennfeld.report.plots.combustion import overlay_figure
from kennfeld.report.plots.control import tracking_figure
from kennfeld.report.plots.cooling import cooling_figure
from kennfeld.report.plots.data import scatter_matrix
from kennfeld.report.plots.design import coverage_figure
from kennfeld.report.plots.dynamic import model_figure
from kennfeld.report.plots.maps import map_figures, overview_figure
from kennfeld.report.plots.models import intersection_figure, residual_figure
from kennfeld.report.plots.optima import front_figure
from kennfeld.report.plots.pressure import pressure_figure
from kennfeld.report.plots.screening import drift_figure, main_effect_figure, sobol_figure
from kennfeld.report.plots.simulation import comparison_figure
from kennfeld.report.plots.sweeps import SWEEPS_PER_FIGURE, sweeps_figure
from kennfeld.report.plots.thermal import box_figure, input_figure
from kennfeld.report.plots.transient import time_table_figure
from kennfeld.report.plots.validation import learning_figure
from kennfeld.solvers import Front
from kennfeld.thermal.comparison import ThermalComparison
from kennfeld.thermal.predictive.trials import CoolingTrial, CoolingTrials

MAX_MAPS = 12
MAX_TRACES = 50


@runtime_checkable
class HasReport(Protocol):
    """What `kf.run` returns. Its class lies in a higher layer."""

    @property
    def sections(self) -> Sequence[Section]: ...


def plot(subject: object) -> Any:
    """The main figure of a result, as the report would draw it.

    Args:
        subject: One of these, with what its figure shows.

            - A dataset or a simulation: the scatter matrix of its first channels.
            - Fitted sweeps: the first 30, with the curves of their first response.
            - A plan: its runs over each pair of factors.
            - A live test: the readings of its first `protect` limit.
            - A screening, Sobol indices or a drift: main effects, indices, or the reference runs.
            - A static or combustion model: its intersection plots.
            - A dynamic model: its step responses if `Auto` fitted it, else its run at the mean inputs.
            - A validation, a confirmation, an engine's fit or its comparison: predicted against measured.
            - A learning curve, a comparison of models or an evaluation on logs: the errors.
            - An optimisation or a front: the objectives against each other, or the optimal inputs.
            - A map, a calibration or an ECU dataset: the maps.
            - Pressure traces or their analysis, trips or an adaptive run: their curves.
            - The trial of a combustion or cooling controller: its curves.
            - The result of `run`: the first figure of the section that gives the report's verdict.

    Returns:
        A `plotly.graph_objects.Figure`.

    Raises:
        InputError: For anything else.

    Example:
        >>> ignition = Map("KF_IGN", [1000, 2000], [0.2, 0.8], [[20, 25], [10, 14]])
        >>> plot(ignition).data[0].type
        'heatmap'
    """
    import plotly.graph_objects

    return plotly.graph_objects.Figure(_main_figure(subject).as_dict())


def _main_figure(subject: object) -> Figure:
    match subject:
        # Data. `Cycles` is a dataset too, so it comes first.
        case combustion.Cycles():
            return pressure_figure(subject)
        case combustion.TraceTable():
            return _trace_table_figure(subject)
        case Dataset():
            return _dataset_figure(subject)
        case engines.Simulation():
            return _dataset_figure(subject.data)
        case engines.Traces():
            return _traces_figure(subject)
        case calibrate.LiveTest():
            return limit_figure(subject, subject.limits[0])
        case thermal.Trips():
            return input_figure(subject, 0)
        case FittedSweeps():
            return sweeps_figure(
                subject, subject.responses[0], range(len(subject.sweeps))[:SWEEPS_PER_FIGURE]
            )
        # Plans and screening.
        case design.Plan():
            return coverage_figure(subject)
        case design.TransientPlan():
            return time_table_figure(subject.table, subject.factors)
        case design.Screening():
            return main_effect_figure(subject)
        case design.SobolIndices():
            return sobol_figure(subject.outputs)
        case design.OutputSensitivity():
            return sobol_figure({"the response": subject})
        case design.Drift():
            return drift_figure(subject)
        # Models and their scores.
        case Model():
            return intersection_figure(subject)
        case export.Distilled():
            return intersection_figure(subject.model)
        case DynamicModel():
            return model_figure(subject)
        case Validation():
            return residual_figure(subject.responses, subject.source)
        case LearningCurve():
            return learning_figure(subject)
        case combustion.CombustionComparison():
            return overlay_figure(subject.in_time, _main_output(subject))
        case combustion.Track():
            return _track_figure(subject)
        case combustion.ControlTrial():
            return tracking_figure(subject, 0)
        case ThermalComparison():
            return box_figure(subject.scores)
        case thermal.TripEvaluation():
            return box_figure({"free run": subject})
        case CoolingTrials():
            return cooling_figure(subject.trials[0])
        case CoolingTrial():
            return cooling_figure(subject)
        case engines.Comparison():
            return comparison_figure([subject], list(subject.responses))
        case engines.EngineFit():
            scored = [errors for errors in (subject.left_out, subject.training) if errors]
            return comparison_figure(scored, list(subject.training.responses))
        case calibrate.Confirmation():
            return _confirmation_figure(subject)
        # Optima and maps.
        case Front():
            return _dataset_figure(Dataset({f"f[{at}]": column for at, column in enumerate(subject.f.T)}))
        case calibrate.Optimisation():
            return _optimisation_figure(subject)
        case Map():
            return map_figures(subject)[0]
        case calibrate.Calibration():
            if subject.failure:
                raise InputError(f"there are no maps to plot. {subject.failure}")
            if not subject.tables:
                raise InputError("there are no maps to plot", remedy="read its parameters")
            return overview_figure(subject.tables)
        case formats.Calibration():
            return _ecu_figure(subject)
        case HasReport():
            return _leading_figure(subject.sections)
    raise InputError(
        f"cannot plot a {type(subject).__name__}",
        remedy="give a Dataset, a model or a result, as help(kennfeld.plot) lists them",
    )


def _dataset_figure(data: Dataset) -> Figure:
    names = [name for name in data if data.is_numeric(name)]
    if not names:
        raise InputError(f"{data.source} has no channel of numbers to plot", remedy="check how it was read")
    return scatter_matrix(data, names)


def _trace_table_figure(traces: combustion.TraceTable) -> Figure:
    if len(traces.cycles) == 1:
        return pressure_figure(traces.cycles[0])
    return scatter_matrix(traces.table, ["imep_gross", "peak_pressure", "ca50", "burn_duration"])


def _traces_figure(traces: engines.Traces) -> Figure:
    figure = Figure()
    panel = figure.panel(x="Crank angle [deg after TDC]", y="Pressure [bar]")
    for pressure in traces.pressure_bar[:MAX_TRACES]:
        panel.line(traces.angle_deg, pressure)
    return figure


def _main_output(comparison: combustion.CombustionComparison) -> int:
    """The position of CA50, or else of the first output."""
    roles = next(iter(comparison.models.values())).adaptation.roles
    return roles.index("ca50") if "ca50" in roles else 0


def _track_figure(track: combustion.Track) -> Figure:
    rows = len(track.predicted.names)
    figure = Figure(height=130 * rows + 70, rows=rows, gaps=(0, 0.03))
    for row, (channel, values) in enumerate(track.predicted.items()):
        panel = figure.outer_panel(row, 0, x="Row", y=label(channel.header, 16))
        panel.line(track.predicted.rows, values)
    return figure


def _confirmation_figure(confirmation: calibrate.Confirmation) -> Figure:
    figure = Figure(columns=len(confirmation.checks))
    for column, check in enumerate(confirmation.checks.values()):
        header = check.channel.header
        panel = figure.panel(0, column, label(f"Measured {header}"), label(f"Predicted {header}"))
        ends = [np.nanmin(check.measured), np.nanmax(check.measured)]
        missed = check.missed
        panel.line(ends, ends, GREY, "dash", hoverinfo="skip")
        panel.points(check.measured[~missed], check.predicted[~missed], size=8)
        name = "Beyond the tolerance"
        panel.points(
            check.measured[missed], check.predicted[missed], RED, 8, name=name, showlegend=column == 0
        )
    figure.legend()
    return figure


def _optimisation_figure(found: calibrate.Optimisation) -> Figure:
    if len(found.objectives) > 1 and not found.failure:
        return front_figure(found, found.optima[0])
    return scatter_matrix(found.table(), [channel.name for channel in found.inputs])


def _ecu_figure(dataset: formats.Calibration) -> Figure:
    if not 0 < len(dataset) <= MAX_MAPS:
        raise InputError(
            f"{dataset.path.name} has {len(dataset)} curves and maps, and a figure holds 1 to {MAX_MAPS}",
            remedy='plot one, as in plot(dataset["LABEL"])',
        )
    return overview_figure(list(dataset.values()))


def _leading_figure(sections: Sequence[Section]) -> Figure:
    """The first figure of the section that gives the verdict; failing that, of the latest that has one."""
    verdict = Overview.of(sections).verdict

    def rank(section: Section) -> tuple[bool, bool]:
        return section.verdict is not verdict, section.verdict is None

    latest_first = sections[::-1]
    for section in sorted(latest_first, key=rank):
        for figure in _figures(section.blocks):
            return figure
    raise InputError("this run's report has no figure", remedy="plot one of its results, such as result.data")


def _figures(blocks: Sequence[Block]) -> Iterator[Figure]:
    for block in blocks:
        if isinstance(block, Figures):
            yield from block.figures
        elif isinstance(block, Tabs):
            for _, inner in block.tabs:
                yield from _figures(inner)
