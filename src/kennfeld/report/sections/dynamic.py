"""The report on `[model]` with logs: free runs over unseen trips, delays, and how the model was chosen."""

import math
from collections.abc import Sequence

import numpy as np

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import listing
from kennfeld.dynamic import selection_of
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.scores import FreeRunErrors, TripEvaluation, error_unit
from kennfeld.report.figure import unit_suffix
from kennfeld.report.page import (
    Block,
    Figures,
    Heading,
    ReportTable,
    Row,
    Section,
    Tabs,
    Text,
    Tile,
    Verdict,
    count,
    number,
    with_unit,
)
from kennfeld.report.plots.dynamic import (
    free_run_figure,
    holding_steps,
    steady_state_figure,
    step_response_figure,
)
from kennfeld.report.plots.thermal import input_figure
from kennfeld.report.sections.thermal import MAX_PLOTTED_TRIPS, MIN_COVERAGE, outside_cautions

MIN_R2 = 0.5
MAX_TILES = 8

_ERRORS = ("RMSE", "MAE", "Worst", "R²", "Cumulative error [%]", "Within the 90% band [%]", "Outside [%]")


def dynamic_section(model: DynamicModel, scores: TripEvaluation, warnings: Sequence[str]) -> Section:
    """For a model that `Auto` fitted, and its scores on the test trips."""
    blocks: list[Block] = [
        Text(
            f"This model was chosen: {model.system.describe()}. It takes a step every {model.time_step:g} s."
        ),
        *_free_run_blocks(scores),
        *_timing_blocks(model),
        *_selection_blocks(model),
        Heading("Step responses"),
        Text(
            "The model settles with every input at its training mean, and then one input jumps. "
            "The logs may hold no such step, so these show what the model has learnt, and measure nothing."
        ),
        Figures([step_response_figure(model)]),
        Heading("Steady states"),
        Text(
            f"Each input is held for {holding_steps(model) * model.time_step:,.0f} s at each of nine levels "
            "across its range, with the others at their training means. "
            "The bands are two standard deviations. Such a combination may not have been measured."
        ),
        Figures([steady_state_figure(model)]),
    ]
    tiles = []
    for channel in model.output_channels[:MAX_TILES]:
        rmse = math.sqrt(scores.free_run[channel.name].mse)
        tiles.append(Tile(with_unit(rmse, error_unit(channel), 3), f"{channel.name}: free-run RMSE"))
    cautions = [*_accuracy_cautions(scores), *warnings, *outside_cautions(model, scores)]
    return Section("Dynamic model", blocks, verdict=_verdict(scores), tiles=tiles, cautions=cautions)


def _timing_blocks(model: DynamicModel) -> list[Block]:
    """The dead times and time constants that the training logs show."""
    seconds = model.time_step
    rows: list[Row] = []
    for name, timing in zip(model.outputs, selection_of(model).timing, strict=True):
        delay: Row = ["not determined", None]
        if timing.is_determined:
            ends = (number(seconds * steps) for steps in (timing.shortest_delay, timing.longest_delay))
            delay = [seconds * timing.delay, " to ".join(dict.fromkeys(ends))]
        time_constant = number(seconds * timing.time_constant, 2) if timing.fits else "not determined"
        rows.append([name, *delay, time_constant, round(100 * timing.explained)])
    header = [
        "Output",
        "Dead time [s]",
        "Plausible dead times [s]",
        "Time constant [s]",
        "Changes explained [%]",
    ]
    text = (
        "These figures come from a static function of the inputs, followed by a dead time and one lag. The "
        "dead time is that of the engine, the sample line and the analyser together. The model includes it, "
        "and so predicts what the instrument reads."
    )
    return [Heading("Delays and lags"), Text(text), ReportTable(header, rows)]


def _selection_blocks(model: DynamicModel) -> list[Block]:
    """Each kind's held-out error, and its share in the blend."""
    selection = selection_of(model)
    rows: list[Row] = []
    for at, channel in enumerate(model.output_channels):
        cells = []
        for kind, errors in selection.errors.items():
            share = selection.weights[kind][at]
            cells.append(f"{number(errors[at], 3)} ({share:.0%})" if share else number(errors[at], 3))
        rows.append([_error_header(channel), *cells, number(selection.blend_errors[at], 3)])
    held_out = "training trips" if selection.has_whole_trips else "stretches of the training trips"
    text = (
        f"Each figure is the RMSE of free runs over held-out {held_out}, with the kind's share in the model "
        "in brackets. An ensemble is scored here by the one member that held the rows out, so it does "
        "somewhat better on new trips."
    )
    return [Heading("Choice of model"), Text(text), ReportTable(["Output", *selection.errors, "Blend"], rows)]


def _free_run_blocks(scores: TripEvaluation) -> list[Block]:
    test = scores.trips
    text = (
        "The model gets a test trip's first readings, and then only its inputs. The cumulative error is "
        "the sum of the errors over the sum of the readings, for signals that can be added up. Outside "
        "(shaded in the plots) are steps with an input that is held or beyond its training range, and the "
        "later steps that these still affect."
    )
    pooled = [_cells(channel, scores.free_run[channel.name]) for channel in test.outputs]
    tabs = []
    for at, trip in enumerate(test.trips):
        rows = [_cells(channel, scores.per_trip[channel.name][at]) for channel in test.outputs]
        own: list[Block] = [ReportTable(["Output", *_ERRORS], rows)] if len(test) > 1 else []
        if at < MAX_PLOTTED_TRIPS:
            own += [Figures([free_run_figure(scores, at)]), Figures([input_figure(test, at)])]
        tabs.append((trip.name, own))
    return [Heading("Free run"), Text(text), ReportTable(["Output", *_ERRORS], pooled), Tabs(tabs)]


def _cells(channel: Channel, errors: FreeRunErrors) -> Row:
    shares = [errors.cumulative, errors.within_90, errors.outside]
    sizes = [math.sqrt(errors.mse), errors.mae, errors.worst]
    return [_error_header(channel), *sizes, errors.r2, *(round(100 * share, 2) for share in shares)]


def _error_header(channel: Channel) -> str:
    return f"{channel.name}{unit_suffix(error_unit(channel))}"


def _verdict(scores: TripEvaluation) -> Verdict:
    """How much of each output's variance the free runs explain, and whether the bands hold."""
    trips = count(len(scores.trips), "unseen trip")
    r2 = {name: errors.r2 for name, errors in scores.free_run.items() if not np.isnan(errors.r2)}
    coverage = _span([f"{errors.within_90:.0%}" for errors in _by_coverage(scores)])
    sentence = f"The 90% bands hold {coverage} of the readings."
    if not r2:
        return Verdict("neutral", f"No output varies in the {trips}", sentence)
    ranked = sorted(r2, key=lambda name: r2[name])
    if len(ranked) > 1:
        sentence = f"The model follows {ranked[-1]} best and {ranked[0]} worst. {sentence}"
    headline = f"R² of free runs over {trips}: {_span([number(r2[name], 3) for name in ranked])}"
    return Verdict("neutral", headline, sentence)


def _by_coverage(scores: TripEvaluation) -> list[FreeRunErrors]:
    return sorted(scores.free_run.values(), key=lambda errors: errors.within_90)


def _span(ordered: Sequence[str]) -> str:
    """From the first to the last, or the one if they are the same."""
    return " to ".join(dict.fromkeys([ordered[0], ordered[-1]]))


def _accuracy_cautions(scores: TripEvaluation) -> list[str]:
    cautions = []
    poor = [name for name, errors in scores.free_run.items() if errors.r2 < MIN_R2]
    if poor:
        cautions.append(
            f"The model explains less than half the variance of {listing(poor)} in the test trips. "
            "Look for a missing input, and for spikes in the readings."
        )
    for name, errors in scores.free_run.items():
        if errors.within_90 < MIN_COVERAGE:
            cautions.append(f"Only {errors.within_90:.0%} of the readings of {name} lie within the 90% band.")
    return cautions
