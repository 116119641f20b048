"""The report on the comparison of combustion models."""

from collections.abc import Sequence

import numpy as np

from kennfeld.combustion import Comparison, Roles
from kennfeld.combustion.comparison import LAST, MEAN, Scored
from kennfeld.combustion.model import Constant
from kennfeld.combustion.robustness import DRIFTED, RETRAINED
from kennfeld.core.errors import listing
from kennfeld.report.page import Block, Bullets, Figures, Heading, Section, Table, Tabs, Text, count, number
from kennfeld.report.plots.combustion import (
    constant_figure,
    input_figure,
    map_figure,
    noise_figure,
    overlay_figure,
    parity_figure,
)

FLATTERED = (
    "The virtual engine shares equations with the physics model (Wiebe burn, ideal gas, an Arrhenius delay), "
    "which flatters physics. Expect it to do worse on a real engine."
)


def comparison_section(comparison: Comparison, roles: Roles, *, is_virtual: bool) -> Section:
    """Scores, plots and trials. CA50 and IMEP are plotted; every output is scored."""
    training, in_time, positions = (
        comparison.training,
        comparison.in_time,
        roles.positions(comparison.training),
    )
    main = [positions[role] for role in ("ca50", "imep") if role in positions] or [0]
    named = [(training.outputs[at].name, at) for at in main]
    blocks: list[Block] = [
        Text(
            "Every figure is the RMSE of predictions made before the measurement was seen. A static model is "
            "frozen after its fit. An adaptive one predicts a row, and only then learns from it. "
            '"corrected" is the hybrid with correctors. A shaded cell is no better than the better baseline.'
        )
    ]
    blocks += _wiebe_floor(comparison, positions)
    if comparison.folded:
        blocks += [Heading("Static, by cross-validation"), score_table(comparison.folded)]
    blocks += [
        Heading("In time order"),
        Text(
            f"Fitted on the first {count(int(comparison.earlier.sum()), 'row')}, "
            f"and run over the other {len(in_time.rows):,}."
        ),
        score_table(in_time),
        Tabs(
            [
                (n, [Figures([parity_figure(comparison, at)]), Figures([overlay_figure(in_time, at)])])
                for n, at in named
            ]
        ),
        Heading("Adaptive constants"),
        Tabs([(family, [Figures([constant_figure(comparison, family)])]) for family in comparison.models]),
        *_constant_blocks(comparison.constants),
        *_noise_blocks(comparison, named),
        *_shift_blocks(comparison, named),
        Heading("The rows"),
        Figures([input_figure(comparison)]),
        Figures([map_figure(comparison, positions.get("speed", 0), main[-1])]),
    ]
    tiles, cautions = [], [FLATTERED] if is_virtual and "physics" in comparison.models else []
    for name, at in named:
        errors = {model: in_time.rmse(model, name) for model in in_time.predicted}
        best = min(errors, key=lambda model: errors[model])
        value = f"{number(errors[best], 3)} {training.outputs[at].unit}".strip()
        tiles.append((value, f"least RMSE of {name} in time order: {best}"))
        cautions += [f'No model of "{name}" beats the {best}.'] if best in (MEAN, LAST) else []
    return Section("Combustion models compared", blocks, tiles=tiles, cautions=cautions)


def score_table(scored: Scored) -> Table:
    """The RMSE of each model and output."""
    errors, models = np.array([list(row.values()) for row in scored.table().values()]), list(scored.predicted)
    baseline = errors[[models.index(MEAN), models.index(LAST)]].min(axis=0)
    worse = (errors >= baseline) & ~np.isin(models, (MEAN, LAST))[:, None]
    rows = [[model, *row] for model, row in zip(models, errors.tolist(), strict=True)]
    flagged = frozenset((int(row), int(column) + 1) for row, column in np.argwhere(worse))
    return Table(["RMSE", *(channel.header for channel in scored.outputs)], rows, flagged)


def _wiebe_floor(comparison: Comparison, positions: dict[str, int]) -> list[Block]:
    """What one Wiebe factor costs, however good the start and the duration are."""
    if not {"soc", "burn_duration", "ca50"} <= set(positions):
        return []
    soc, duration, ca50 = comparison.training.y[:, [positions[r] for r in ("soc", "burn_duration", "ca50")]].T
    if not (known := np.isfinite(soc + duration + ca50)).any():
        return []
    rise, duration = (ca50 - soc)[known], duration[known]
    error = np.sqrt(np.mean((rise - (rise @ duration) / (duration @ duration) * duration) ** 2))
    text = (
        f"Even from the measured SOC and burn duration, the best single Wiebe factor misses CA50 by "
        f"{number(error, 2)} deg (a calibration residual). Without a corrector, expect about as much."
    )
    return [Text(text)]


def _constant_blocks(constants: Sequence[Constant]) -> list[Block]:
    if not constants:
        return []
    equations = {c.equation: [o for o in constants if o.equation == c.equation] for c in constants}
    header = ["Constant", "Value", "Standard error", "Identified"]
    tabs = [
        (
            title,
            [
                Table(
                    header,
                    [[c.name, c.value, c.standard_error, "yes" if c.identified else "no"] for c in own],
                )
            ],
        )
        for title, own in equations.items()
    ]
    lines = []
    for title, own in equations.items():
        loose = [c.name for c in own if not c.identified]
        lines.append(
            f"{title}: {len(loose)} of {len(own)} are not identified"
            + f" ({listing(loose)})" * bool(loose)
            + "."
        )
    return [
        Heading("Constants of the physics model"),
        Text(
            "A constant is identified if it lies inside its bounds, with a standard error below 5% of "
            "their range. Other values of the rest fit as well, so read no physics into them. "
            "CA50 alone fixes only the Wiebe factor k, not a and n."
        ),
        Bullets(lines),
        Tabs(tabs),
    ]


def _noise_blocks(comparison: Comparison, named: list[tuple[str, int]]) -> list[Block]:
    tabs: list[tuple[str, list[Block]]] = []
    for place, trials in comparison.noise.items():
        for name, at in named[: 1 if place == "external" else None]:
            models, worst = list(trials[0].predicted), int(np.argmax(comparison.levels))
            rows: list[list[str | float]] = [
                [m, comparison.in_time.rmse(m, name), *(t.rmse(m, name) for t in trials)] for m in models
            ]
            table = Table(
                [f"RMSE of {name}", "No noise", *(f"{level:g}" for level in comparison.levels)], rows
            )
            caption = Text(f"Row by row at the level {comparison.levels[worst]:g}:")
            plots = (
                Figures([noise_figure(comparison, place, at)]),
                Figures([overlay_figure(trials[worst], at)]),
            )
            tabs.append((f"{name}, {place}", [table, plots[0], caption, plots[1]]))
    text = (
        "Internal noise is added to every input, and external noise to the predicted SOC and burn duration "
        "before the Wiebe relation. A level is a share of each one's standard deviation in the training rows."
    )
    return [Heading("Noise"), Text(text), Tabs(tabs)] if tabs else []


def _shift_blocks(comparison: Comparison, named: list[tuple[str, int]]) -> list[Block]:
    blocks: list[Block] = []
    if drift := comparison.drift:
        units = {c.name: c.unit for c in comparison.training.inputs + comparison.training.outputs}
        shifts = listing(
            f"{name} by {number(size, 3)} {units[name]}".strip() for name, size in comparison.drifts.items()
        )
        text = (
            f"Over the first {DRIFTED:.0%} of the later rows, sensors drift: {shifts}. The correctors are "
            f"retrained on the rows from there to {RETRAINED:.0%}, and the rest are scored. "
            "Errors are against the readings: a model follows a drifting feedback sensor, and cannot see it."
        )
        plots = Tabs([(name, [Figures([overlay_figure(drift, at)])]) for name, at in named])
        blocks += [Heading("Sensor drift"), Text(text), score_table(drift), plots]
    if beyond := comparison.beyond:
        rows = count(len(beyond.rows), "row")
        text = f"Scored on the {rows} with the highest {comparison.extrapolated}, and fitted on the others."
        blocks += [Heading("Extrapolation"), Text(text), score_table(beyond)]
    return blocks
