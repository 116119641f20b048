"""The report on `[thermal]`: the dynamic models compared, the heat network and the strategies."""

import math

import numpy as np

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import listing
from kennfeld.core.formulas.expressions import Expression
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.memory import memory_warnings
from kennfeld.models.dynamic.scores import LARGE_PERCENT, FreeRunErrors, TripEvaluation
from kennfeld.models.dynamic.timing import estimate_timing
from kennfeld.report.page import (
    Block,
    Bullets,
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
from kennfeld.report.plots.thermal import (
    box_figure,
    energy_figure,
    input_figure,
    strategy_figure,
    trace_figure,
)
from kennfeld.thermal.comparison import LOGGED, Thermal, ThermalComparison, flow_kind
from kennfeld.thermal.strategies import network_of

_ERRORS = (
    "MAE",
    "MSE",
    "Worst",
    "Worst too low when hot",
    "Warm-up error [s]",
    "Within 2 std [%]",
    f"Largest {LARGE_PERCENT}% within 2 std [%]",
    "Outside [%]",
)
MAX_PLOTTED_TRIPS = 12
MAX_DETERMINED_ERROR = 0.7  # a constant's relative standard error; beyond it the constant is shaded
MAX_INFORMED_ERROR = 1.5  # beyond this one, the constant is no more than its guess
MAX_OUTSIDE_SHARE = 0.05  # of the test steps
MAX_RELATIVE_MAE = 0.6  # of the output's standard deviation
MIN_COVERAGE = 0.8  # of the bands of two standard deviations
CLEARLY_BETTER = 0.8  # another model's MAE over that of the saved one


def thermal_section(comparison: ThermalComparison, settings: Thermal) -> Section:
    """Scores in all three modes, traces, and the heat network's constants and flows."""
    chosen = comparison.chosen
    descriptions = []
    for kind, model in comparison.models.items():
        name = f"{kind} (saved)" if kind == chosen else kind
        descriptions.append(f"{name}: {model.system.describe()}")
    blocks: list[Block] = [
        Bullets(descriptions),
        *_free_run_blocks(comparison, settings),
        *_ahead_blocks(comparison),
        *_network_blocks(comparison),
        *_strategy_blocks(comparison),
    ]
    for kind, sweep in comparison.sweeps.items():
        rows = list(zip(sweep.shapes, sweep.errors.tolist(), strict=True))
        blocks.append(Heading(f"Search: {kind}"))
        blocks.append(ReportTable(["Shape", "Validation RMSE, in standard deviations"], rows))
    tiles = []
    for channel in comparison.test.outputs:
        errors = comparison.scores[chosen].free_run[channel.name]
        tiles.append(Tile(_size(errors.mae, channel), f"{channel.name}: free-run MAE, {chosen}"))
        tiles.append(Tile(_size(errors.worst, channel), f"{channel.name}: worst error, {chosen}"))
    cautions = _accuracy_cautions(comparison) + _validity_cautions(comparison)
    return Section("Thermal models", blocks, verdict=_verdict(comparison), tiles=tiles, cautions=cautions)


def _free_run_blocks(comparison: ThermalComparison, settings: Thermal) -> list[Block]:
    scores = comparison.scores
    test = comparison.test
    text = (
        "Each model gets a test trip's first reading, and then only its inputs. "
        f"Readings from {settings.hot:g} °C count as hot. The warm-up error is how much later the model "
        f"reaches {settings.warm:g} °C. For all trips together, it is the mean absolute value. "
        "Outside (shaded in the plots) are "
        "steps with an input that is held or beyond its training range, or with a command that follows "
        "its output otherwise than in training, and the later steps that these still affect."
    )
    pooled: list[Row] = [
        [channel.header, kind, *_cells(score.free_run[channel.name])]
        for channel in test.outputs
        for kind, score in scores.items()
    ]
    per_trip = []
    for kind in sorted(scores, key=lambda kind: kind != comparison.chosen):
        rows: list[Row] = [
            [channel.header, trip.name, *_cells(errors)]
            for channel in test.outputs
            for trip, errors in zip(test.trips, scores[kind].per_trip[channel.name], strict=True)
        ]
        per_trip.append((kind, [ReportTable(["Output", "Trip", *_ERRORS], rows)]))
    traces = [
        (
            trip.name,
            [Figures([trace_figure(scores, comparison.chosen, at)]), Figures([input_figure(test, at)])],
        )
        for at, trip in enumerate(test.trips[:MAX_PLOTTED_TRIPS])
    ]
    return [
        Heading("Free run from the first reading"),
        Text(text),
        ReportTable(["Output", "Model", *_ERRORS], pooled),
        Figures([box_figure(scores)]),
        Tabs(per_trip),
        Tabs(traces),
    ]


def _verdict(comparison: ThermalComparison) -> Verdict:
    """The saved model's worst errors, and whether its bands hold them."""
    scores = comparison.scores[comparison.chosen]
    test = comparison.test
    worst = []
    sentences = []
    for channel in test.outputs:
        errors = scores.free_run[channel.name]
        trip = test.trips[int(np.argmax([each.worst for each in scores.per_trip[channel.name]]))]
        worst.append(f"{_size(errors.worst, channel)} in {channel.name}")
        sentences.append(
            f"For {channel.name} the worst error is in {trip.name}, "
            f"where 2 std are {_size(2 * errors.worst_std, channel)}. "
            f"The bands of 2 std hold {errors.within_2_std:.0%} of the readings, and "
            f"{errors.large_within_2_std:.0%} of the largest {LARGE_PERCENT}% of the errors "
            f"(those over {_size(errors.large, channel)})."
        )
    headline = f"Worst error on {count(len(test), 'unseen trip')}: {', '.join(worst)}"
    return Verdict("neutral", headline, " ".join(sentences))


def _size(value: float, channel: Channel) -> str:
    return with_unit(value, channel.unit, 3)


def _cells(errors: FreeRunErrors) -> list[str | float]:
    sizes = [errors.mae, errors.mse, errors.worst, errors.hot_underestimate]
    shares = [errors.within_2_std, errors.large_within_2_std, errors.outside]
    return [*sizes, _seconds(errors.warm_up_s), *(100 * share for share in shares)]


def _seconds(value: float) -> str | float:
    return "never warm" if math.isinf(value) else value


def _accuracy_cautions(comparison: ThermalComparison) -> list[str]:
    chosen = comparison.chosen
    cautions = []
    for at, (name, errors) in enumerate(comparison.scores[chosen].free_run.items()):
        mae = {kind: score.free_run[name].mae for kind, score in comparison.scores.items()}
        best = min(mae, key=lambda kind: mae[kind])
        if mae[best] < CLEARLY_BETTER * errors.mae:
            cautions.append(
                f"For {name}, {best} follows the test trips better than {chosen}, which was saved."
            )
        spread = max(np.nanstd(comparison.test.y[:, at]), np.nanstd(comparison.training.y[:, at]))
        if errors.mae > MAX_RELATIVE_MAE * spread:
            cautions.append(
                f"The model does not follow {name}: its MAE is {number(errors.mae, 3)}. "
                "Check the inputs, and a heat network's parts and guesses."
            )
        if errors.within_2_std < MIN_COVERAGE:
            cautions.append(f"Only {errors.within_2_std:.0%} of the readings of {name} lie within 2 std.")
    return cautions


def outside_cautions(model: DynamicModel, scores: TripEvaluation) -> list[str]:
    """Where the test trips go beyond what the model was trained on, and what ties it to a controller."""
    cautions = []
    outside = scores.free_run[model.outputs[0]].outside
    if outside > MAX_OUTSIDE_SHARE:
        causes = "; ".join(model.causes(scores.trips.trips))
        cautions.append(f"{outside:.0%} of the test steps are outside what was trained on: {causes}.")
    cautions += [
        f"{model.inputs[law.command]} follows {model.outputs[law.output]} as a controller's command does, so "
        "the model is tied to that controller. Runs in which the two disagree with the training are flagged."
        for law in model.commands
    ]
    return cautions


def _validity_cautions(comparison: ThermalComparison) -> list[str]:
    """Where the saved model, or a strategy, goes beyond what the logs show."""
    model = comparison.models[comparison.chosen]
    cautions = outside_cautions(model, comparison.scores[comparison.chosen])
    if np.isfinite(model.system.memory).any():
        training = comparison.training
        cautions += memory_warnings(model, estimate_timing(training.filled()), training)
    parts = _unidentified(comparison)
    if parts:
        cautions.append(f"The strategies rest on guesses: the logs say nothing of {listing(parts)}.")
    return cautions


def _unidentified(comparison: ThermalComparison) -> list[str]:
    """The parts that a strategy commands, and of which no constant could be fitted."""
    if not comparison.outcomes:
        return []
    network = network_of(comparison.models["physics"])
    commands = comparison.outcomes[LOGGED][0].commands
    errors: dict[str, float] = {}
    for key, terms in network.circuit.sums():
        if any(name in commands for formula in terms for name in Expression.parse(formula).names):
            part = key.rpartition(".")[0]
            own = [error for name, error in network.uncertainty.items() if name.startswith(f"{part}.")]
            errors[part] = min(own, default=0)
    return [part for part, error in errors.items() if error > MAX_INFORMED_ERROR]


def _ahead_blocks(comparison: ThermalComparison) -> list[Block]:
    header = ["Output", "Mode", "Repeat the last value"]
    rows: list[Row] = []
    flagged = set()
    for channel in comparison.test.outputs:
        by_model = [score.ahead[channel.name] for score in comparison.scores.values()]
        for horizon in zip(*by_model, strict=True):
            baseline = horizon[0].mae_of_repeating
            for column, ahead in enumerate(horizon, len(header)):
                if ahead.mae >= baseline:
                    flagged.add((len(rows), column))
            mode = f"{count(horizon[0].steps, 'step')} ahead"
            rows.append([channel.header, mode, baseline, *(ahead.mae for ahead in horizon)])
    text = (
        "Here the models are given the sensor's earlier readings, so these MAEs say nothing about a virtual "
        "sensor. A shaded cell is no better than repeating the last value."
    )
    table = ReportTable([*header, *comparison.scores], rows, frozenset(flagged))
    return [Heading("With readings fed back"), Text(text), table]


def _network_blocks(comparison: ThermalComparison) -> list[Block]:
    if "physics" not in comparison.models:
        return []
    network = network_of(comparison.models["physics"])
    guesses = network.circuit.guesses()
    rows: list[Row] = []
    flagged = set()
    for at, (name, value) in enumerate(network.constants.items()):
        error = network.uncertainty.get(name)
        rows.append([name, guesses[name], value, "fixed" if error is None else 100 * error])
        if error is not None and error > MAX_DETERMINED_ERROR:
            flagged.add((at, 3))
    kind = flow_kind(comparison.models)
    trips = comparison.test.trips[:MAX_PLOTTED_TRIPS]
    return [
        Heading("Constants of the heat network"),
        Text(
            "The constants are in J/K, W, W/K, °C and s, per unit of the formula in brackets. The standard "
            "error is from leaving out whole trips. "
            "The logs do not determine a shaded constant on its own."
        ),
        ReportTable(["Constant", "Guess", "Fitted", "Standard error [%]"], rows, frozenset(flagged)),
        Heading(f"Energy flows ({kind})"),
        Text("Temperatures determine only ratios: the flows are only as accurate as the fixed constants."),
        Tabs([(trip.name, [Figures([energy_figure(comparison.models[kind], trip)])]) for trip in trips]),
    ]


def _strategy_blocks(comparison: ThermalComparison) -> list[Block]:
    if not comparison.outcomes:
        return []
    trips = comparison.test.trips[:MAX_PLOTTED_TRIPS]
    tabs = [(trip.name, _strategy_tab(comparison, at)) for at, trip in enumerate(trips)]
    text = (
        f"These are predictions of the {flow_kind(comparison.models)} model, with controllers in place of "
        "the logged commands. "
        "Nothing here was measured, and a strategy may reach temperatures that no log did."
    )
    return [Heading("Strategies"), Text(text), Tabs(tabs)]


def _strategy_tab(comparison: ThermalComparison, trip: int) -> list[Block]:
    outputs = comparison.test.outputs
    outcomes = {name: by_trip[trip] for name, by_trip in comparison.outcomes.items()}
    header = ["Strategy"]
    header += [f"Peak {channel.header}" for channel in outputs]
    header += [f"Mean {channel.header}" for channel in outputs]
    header += [f"Warm-up of {channel.name} [s]" for channel in outputs]
    header += [f"Mean {command}" for command in outcomes[LOGGED].commands]
    rows: list[Row] = []
    for name, outcome in outcomes.items():
        temperatures = [*outcome.peak.values(), *outcome.mean.values()]
        warm_up = [_seconds(time) for time in outcome.warm_up_s.values()]
        rows.append([name, *temperatures, *warm_up, *outcome.commands.values()])
    runs = {name: outcome.values for name, outcome in outcomes.items()}
    return [ReportTable(header, rows), Figures([strategy_figure(comparison.test, trip, runs)])]
