"""The report on trips, and on the thermal models that were fitted to them."""

import math

import numpy as np

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import listing
from kennfeld.core.formulas.expressions import Expression
from kennfeld.models.dynamic.scores import LARGE_PERCENT, FreeRunErrors
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
    Heading,
    Section,
    Table,
    Tabs,
    Text,
    Tone,
    count,
    number,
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
_MOST_PLOTTED = 12
_UNDETERMINED, _ONLY_A_GUESS, _OFTEN_OUTSIDE, _USELESS = 0.7, 1.5, 0.05, 0.6


def thermal_section(comparison: ThermalComparison, settings: Thermal) -> Section:
    """Scores in all three modes, traces, and what the heat network says."""
    scores, chosen, test = comparison.scores, comparison.chosen, comparison.test
    names = [trip.name for trip in test.trips]
    pooled: list[list[str | float]] = [
        [c.header, k, *_cells(s.free_run[c.name])] for c in test.outputs for k, s in scores.items()
    ]
    per_trip: dict[str, list[list[str | float]]] = {
        kind: [
            [c.header, n, *_cells(e)]
            for c in test.outputs
            for n, e in zip(names, s.per_trip[c.name], strict=True)
        ]
        for kind, s in sorted(scores.items(), key=lambda pair: pair[0] != chosen)
    }
    traces = [
        (name, [Figures([trace_figure(scores, chosen, at)]), Figures([input_figure(test, at)])])
        for at, name in enumerate(names[:_MOST_PLOTTED])
    ]
    blocks: list[Block] = [
        Bullets(
            [f"{k}{' (saved)' * (k == chosen)}: {m.system.describe()}" for k, m in comparison.models.items()]
        ),
        Heading("Free run from the first reading"),
        Text(
            "Each model gets a test trip's first reading, and then only its inputs. "
            f"Hot is from {settings.hot:g} °C. The warm-up error is how much later the model reaches "
            f"{settings.warm:g} °C; over all trips, its mean size. Outside (shaded in the plots) are "
            "steps with an input that is held or beyond its training range, or with a command that follows "
            "its output otherwise than in training, and those that still carry one."
        ),
        Table(["Output", "Model", *_ERRORS], pooled),
        Figures([box_figure(scores)]),
        Tabs([(kind, [Table(["Output", "Trip", *_ERRORS], rows)]) for kind, rows in per_trip.items()]),
        Tabs(traces),
        *_ahead_blocks(comparison),
        *_network_blocks(comparison),
        *_strategy_blocks(comparison),
    ]
    for kind, sweep in comparison.sweeps.items():
        rows = list(zip(sweep.shapes, sweep.errors.tolist(), strict=True))
        blocks += [
            Heading(f"Search: {kind}"),
            Table(["Shape", "Validation RMSE, in standard deviations"], rows),
        ]
    own = scores[chosen].free_run
    tiles = []
    for channel in test.outputs:
        errors = own[channel.name]
        tiles.append((_size(errors.mae, channel), f"{channel.name}: free-run MAE, {chosen}"))
        tiles.append((_size(errors.worst, channel), f"{channel.name}: worst error, {chosen}"))
    return Section(
        "Thermal models", blocks, verdict=_verdict(comparison), tiles=tiles, cautions=_cautions(comparison)
    )


def _verdict(comparison: ThermalComparison) -> tuple[Tone, str, str]:
    """The saved model's worst errors, and whether its bands hold them."""
    scores, test = comparison.scores[comparison.chosen], comparison.test
    worst, sentences = [], []
    for channel in test.outputs:
        errors = scores.free_run[channel.name]
        trip = test.trips[int(np.argmax([each.worst for each in scores.per_trip[channel.name]]))]
        worst.append(f"{_size(errors.worst, channel)} in {channel.name}")
        sentences.append(
            f"For {channel.name} it is in {trip.name}, "
            f"where 2 std are {_size(2 * errors.worst_std, channel)}. "
            f"The bands of 2 std hold {errors.within_2_std:.0%} of the readings, and "
            f"{errors.large_within_2_std:.0%} of the largest {LARGE_PERCENT}% of the errors "
            f"(those over {_size(errors.large, channel)})."
        )
    headline = f"Worst error on {count(len(test), 'unseen trip')}: {', '.join(worst)}"
    return "neutral", headline, " ".join(sentences)


def _size(value: float, channel: Channel) -> str:
    return f"{number(value, 3)} {channel.unit}".strip()


def _cells(errors: FreeRunErrors) -> list[str | float]:
    sizes = [errors.mae, errors.mse, errors.worst, errors.hot_underestimate]
    shares = [errors.within_2_std, errors.large_within_2_std, errors.outside]
    return [*sizes, _seconds(errors.warm_up_s), *(100 * share for share in shares)]


def _seconds(value: float) -> str | float:
    return "never warm" if math.isinf(value) else value


def _cautions(comparison: ThermalComparison) -> list[str]:
    chosen, cautions = comparison.chosen, []
    own = comparison.scores[chosen].free_run
    for name, errors in own.items():
        best = min(comparison.scores, key=lambda kind: comparison.scores[kind].free_run[name].mae)
        if comparison.scores[best].free_run[name].mae < 0.8 * errors.mae:
            cautions.append(
                f"For {name}, {best} follows the test trips better than {chosen}, which was saved."
            )
        spread = np.nanstd(comparison.test.y[:, list(own).index(name)])
        if errors.mae > _USELESS * max(spread, np.nanstd(comparison.training.y[:, list(own).index(name)])):
            cautions.append(
                f"The model does not follow {name}: its MAE is {number(errors.mae, 3)}. "
                "Check the inputs, and a heat network's parts and guesses."
            )
        if errors.within_2_std < 0.8:
            cautions.append(f"Only {errors.within_2_std:.0%} of the readings of {name} lie within 2 std.")
    if (outside := next(iter(own.values())).outside) > _OFTEN_OUTSIDE:
        causes = "; ".join(comparison.models[chosen].causes(comparison.test.trips))
        cautions.append(f"{outside:.0%} of the test steps are outside what was trained on: {causes}.")
    model = comparison.models[chosen]
    cautions += [
        f"{model.inputs[law.command]} follows {model.outputs[law.output]} as a controller's command does, so "
        "the model is tied to that controller. Runs in which the two disagree with the training are flagged."
        for law in model.commands
    ]
    if unknown := _unidentified(comparison):
        cautions.append(f"The strategies rest on guesses: the logs say nothing of {listing(unknown)}.")
    return cautions


def _unidentified(comparison: ThermalComparison) -> list[str]:
    """The parts that a strategy commands, and of which no constant could be fitted."""
    if not comparison.outcomes:
        return []
    network, commands = network_of(comparison.models["physics"]), comparison.outcomes[LOGGED][0].commands
    errors: dict[str, float] = {}
    for key, terms in network.circuit.sums():
        if any(name in commands for formula in terms for name in Expression.parse(formula).names):
            part = key.rpartition(".")[0]
            own = [error for name, error in network.uncertainty.items() if name.startswith(f"{part}.")]
            errors[part] = min(own, default=0)
    return [part for part, error in errors.items() if error > _ONLY_A_GUESS]


def _ahead_blocks(comparison: ThermalComparison) -> list[Block]:
    rows: list[list[str | float]] = []
    for channel in comparison.test.outputs:
        for each in zip(*(score.ahead[channel.name] for score in comparison.scores.values()), strict=True):
            mode = f"{count(each[0].steps, 'step')} ahead"
            rows.append([channel.header, mode, each[0].mae_of_repeating, *(ahead.mae for ahead in each)])
    losing = {
        (r, c) for r, row in enumerate(rows) for c in range(3, len(row)) if float(row[c]) >= float(row[2])
    }
    text = (
        "Here the models are given the sensor's earlier readings, so these MAEs say nothing about a virtual "
        "sensor. A shaded cell is no better than repeating the last value."
    )
    header = ["Output", "Mode", "Repeat the last value", *comparison.scores]
    return [Heading("With readings fed back"), Text(text), Table(header, rows, frozenset(losing))]


def _network_blocks(comparison: ThermalComparison) -> list[Block]:
    if "physics" not in comparison.models:
        return []
    network, kind = network_of(comparison.models["physics"]), flow_kind(comparison.models)
    guesses, errors = network.circuit.guesses(), network.uncertainty
    rows = [
        [n, guesses[n], v, 100 * errors[n] if n in errors else "fixed"] for n, v in network.constants.items()
    ]
    loose = {(r, 3) for r, name in enumerate(network.constants) if errors.get(name, 0) > _UNDETERMINED}
    trips = comparison.test.trips[:_MOST_PLOTTED]
    return [
        Heading("Constants of the heat network"),
        Text(
            "In J/K, W, W/K, °C and s, per unit of the formula in brackets. The standard error is from "
            "leaving out whole trips. The logs do not determine a shaded constant on its own."
        ),
        Table(["Constant", "Guess", "Fitted", "Standard error [%]"], rows, frozenset(loose)),
        Heading(f"Energy flows ({kind})"),
        Text("Temperatures show only ratios: the watts are as right as the constants that were fixed."),
        Tabs([(trip.name, [Figures([energy_figure(comparison.models[kind], trip)])]) for trip in trips]),
    ]


def _strategy_blocks(comparison: ThermalComparison) -> list[Block]:
    if not comparison.outcomes:
        return []
    tabs, outputs = list[tuple[str, list[Block]]](), comparison.test.outputs
    for at, trip in enumerate(comparison.test.trips[:_MOST_PLOTTED]):
        each = {name: outcomes[at] for name, outcomes in comparison.outcomes.items()}
        header = [f"{what} {c.header}" for what in ("Peak", "Mean") for c in outputs]
        header += [f"Warm-up of {c.name} [s]" for c in outputs]
        header += [f"Mean {command}" for command in next(iter(each.values())).commands]
        rows = [
            [
                name,
                *o.peak.values(),
                *o.mean.values(),
                *map(_seconds, o.warm_up_s.values()),
                *o.commands.values(),
            ]
            for name, o in each.items()
        ]
        figure = strategy_figure(comparison.test, at, {name: o.values for name, o in each.items()})
        tabs.append((trip.name, [Table(["Strategy", *header], rows), Figures([figure])]))
    text = (
        f"Predictions of the {flow_kind(comparison.models)} model, with controllers in place of the logged "
        "commands. Nothing here was measured, and a strategy may reach temperatures that no log did."
    )
    return [Heading("Strategies"), Text(text), Tabs(tabs)]
