"""The report on transients: the plan, cycles through a dynamic model, and the same on the virtual engine."""

from collections.abc import Iterable, Mapping

from kennfeld.calibrate.maps.cycle_run import CycleRun
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.verify.true_cycles import TrueCycles
from kennfeld.core.errors import listing
from kennfeld.design.transient import TransientDesign, TransientPlan
from kennfeld.models.dynamic import DynamicModel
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
)
from kennfeld.report.plots.transient import (
    cumulative_curves,
    over_time_figure,
    time_table_figure,
    trace_figure,
)
from kennfeld.report.sections.design import constraints_sentence

_MAX_DRAWN_PARTS = 8
_MAX_OUTSIDE_SHARE = 0.05  # of a cycle's time beyond the training, for a good verdict


def transient_plan_section(plan: TransientPlan, design: TransientDesign) -> Section:
    """What the time table covers, how fast it moves, and its parts."""
    table = plan.table
    minutes = number(len(table) * plan.step / 60, 3)
    kinds = ", ".join(f"{plan.signals.count(kind)} of {kind}" for kind in dict.fromkeys(plan.signals))
    sentence = f"The plan has {count(len(plan.parts), 'part')} ({kinds}), with a row every {plan.step:g} s."
    sentence = f"{sentence} {constraints_sentence(design)}".rstrip()
    rows: list[Row] = [
        [table.channel(name).header, table[name].min(), table[name].max(), rate, design.rates.get(name)]
        for name, rate in plan.largest_rates.items()
    ]
    tabs = [
        (f"{part.source}: {signal}", [Figures([time_table_figure(part, plan.factors)])])
        for part, signal in zip(plan.parts[:_MAX_DRAWN_PARTS], plan.signals, strict=False)
    ]
    blocks: list[Block] = [
        Text(sentence),
        ReportTable(["Factor", "Minimum", "Maximum", "Fastest change per second", "Its limit"], rows),
        Tabs(tabs),
    ]
    verdict = Verdict("neutral", f"{minutes} minutes of transients planned", sentence)
    return Section("Transient plan", blocks, verdict=verdict, tiles=[Tile(minutes, "minutes planned")])


def saved_dynamic_model_section(model: DynamicModel, file: str) -> Section:
    """Where a dynamic model comes from, what it was trained on, and how well it did then."""
    inputs = zip(model.input_channels, model.low, model.high, strict=True)
    outputs = zip(model.output_channels, model.error, strict=True)
    blocks: list[Block] = [
        Text(
            f"The model comes from {file}, and was not fitted again: {model.system.describe()}. "
            f"It takes a step every {model.time_step:g} s."
        ),
        ReportTable(
            ["Input", "Trained from", "To"], [[channel.header, low, high] for channel, low, high in inputs]
        ),
        ReportTable(["Output", "Held-out RMSE"], [[channel.header, error] for channel, error in outputs]),
    ]
    cautions = [f"{file} was fitted to simulated logs."] if model.simulated else []
    return Section("Model", blocks, cautions=cautions)


def cycle_run_blocks(runs_by_name: Mapping[str, Mapping[str, CycleRun]], settings: Calibrate) -> list[Block]:
    """The cumulative results and the traces of each cycle, for some named sets of maps."""
    limits_in_time = [text for text in settings.limits if text not in settings.steady_only]
    blocks: list[Block] = []
    for cycle, first in next(iter(runs_by_name.values())).items():
        runs = {name: own[cycle] for name, own in runs_by_name.items()}
        blocks += [
            Heading(f"{first.source} in time"),
            Text(
                "The dynamic model runs free over the cycle, with its inputs looked up in the tables at each "
                "step. While the engine is motored, what the model predicts counts too."
            ),
        ]
        views: list[tuple[str, list[Block]]] = [("Traces", [Figures([trace_figure(runs, limits_in_time)])])]
        if first.cumulative:
            blocks.append(_cumulative_table(runs))
            curves = {name: cumulative_curves(run) for name, run in runs.items()}
            views.insert(0, ("Cumulative", [Figures([over_time_figure(first.time, curves)])]))
        blocks.append(Tabs(views))
    return blocks


def cycle_run_findings(runs: Mapping[str, CycleRun]) -> list[str]:
    """Where a cycle leaves what the model was trained on, or is exempt from a limit. Each is a clause."""
    found = []
    for run in runs.values():
        if run.outside:
            found.append(f"the dynamic model is beyond its training for {run.outside:.1%} of {run.source}")
        for name, share in run.too_fast.items():
            found.append(f'"{name}" changes faster than in training for {share:.2%} of {run.source}')
        if run.motored_as_fired:
            found.append(
                f"{run.source} is motored for {run.motored_as_fired:.1%} of its time, which counts as "
                "running at the least load, since the model was trained on none below zero"
            )
        for limit, share in run.exempt_while_motored.items():
            found.append(
                f'"{limit}" is not applied for {share:.1%} of {run.source}, where motoring breaks it '
                "whatever the maps"
            )
        for excess in run.start_excesses:
            found.append(
                f'the start values of {run.source} break "{excess.limit}", which is therefore applied only '
                f"from {excess.duration:g} s on"
            )
    return found


def qualified_by_cycles(verdict: Verdict, runs: Iterable[CycleRun]) -> Verdict:
    """The verdict of an audit that passed.

    It is not a good one if a cycle starts beyond a limit, or if much of a cycle is extrapolated.
    """
    runs = list(runs)
    broken = dict.fromkeys(f'"{excess.limit}"' for run in runs for excess in run.start_excesses)
    outside = max((run.outside for run in runs), default=0.0)
    if not broken and outside <= _MAX_OUTSIDE_SHARE:
        return verdict
    if not broken:
        return Verdict(
            tone="neutral",
            headline=f"{verdict.headline}, but a cycle leaves the model's training",
            sentence=(
                f"{verdict.sentence} For {outside:.0%} of a cycle the dynamic model extrapolates, "
                "so the stated confidence is not assured."
            ),
        )
    return Verdict(
        tone="neutral",
        headline=f"{verdict.headline}, but a cycle starts beyond a limit",
        sentence=(
            f"{verdict.sentence} The start values of a cycle break {listing(broken)}, which no map can "
            "prevent. The audit applies such a limit from the first step that meets it."
        ),
    )


def true_cycles_section(truth: TrueCycles, calibration: Calibration) -> Section:
    """The predictions beside what the virtual engine does."""
    means = [(text, calibration.means[text], value) for text, value in truth.means.items()]
    blocks: list[Block] = [
        Text(
            "The maps were run on the noise-free transient engine. All of this is simulated: a real engine "
            "has no such check, so run the cycle at the bench."
        ),
        ReportTable(["Mean", "Predicted", "True"], means),
    ]
    if truth.margins:
        blocks.append(ReportTable(["Limit", "True margin"], list(truth.margins.items())))
    for cycle, run in calibration.runs.items():
        predicted = cumulative_curves(run)
        if predicted:
            true = dict(zip(predicted, truth.cumulative[cycle].values(), strict=True))
            figure = over_time_figure(run.time, {"Predicted": predicted, "True": true})
            blocks += [Heading(run.source), Figures([figure])]
    broken = [text for text, margin in truth.margins.items() if not margin >= 0]
    tiles = []
    if truth.margins:
        held = len(truth.margins) - len(broken)
        tiles.append(Tile(f"{held} of {len(truth.margins)}", "limits truly met, simulated"))
    cautions = [f'On the virtual engine, "{text}" is violated.' for text in broken]
    return Section("True cycle results", blocks, tiles=tiles, cautions=cautions)


def _cumulative_table(runs: Mapping[str, CycleRun]) -> ReportTable:
    rows: list[Row] = []
    for output in next(iter(runs.values())).cumulative:
        for name, run in runs.items():
            total = run.cumulative[output]
            interval = f"{number(total.low)} to {number(total.high)}"
            rows.append([f"{output} [{total.unit}]", name, total.value, interval])
    return ReportTable(["Cumulative", "Maps", "Predicted", "90% interval"], rows)
