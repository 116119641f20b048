"""The report on `[combustion]`: the families of combustion models compared."""

from collections.abc import Mapping, Sequence

import numpy as np

from kennfeld.combustion import CombustionComparison, Formula, Roles
from kennfeld.combustion.comparison import LAST, MEAN, Scored
from kennfeld.combustion.model import Constant
from kennfeld.combustion.robustness import DRIFTED, RETRAINED
from kennfeld.core.errors import listing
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
    count,
    number,
    with_unit,
)
from kennfeld.report.plots.combustion import (
    constant_figure,
    input_figure,
    map_figure,
    noise_figure,
    overlay_figure,
    parity_figure,
)
from kennfeld.report.plots.maps import flagged_cells

SHARED_EQUATIONS = (
    "The virtual engine shares equations with the physics model (Wiebe burn, ideal gas, an Arrhenius delay), "
    "which favours it. Expect it to do worse on a real engine."
)


def comparison_section(comparison: CombustionComparison, roles: Roles, *, is_virtual: bool) -> Section:
    """Scores, plots and trials. CA50 and IMEP are plotted; every output is scored."""
    training = comparison.training
    in_time = comparison.in_time
    positions = roles.positions(training)
    plotted = [positions[role] for role in ("ca50", "imep") if role in positions] or [0]
    named = [(training.outputs[at].name, at) for at in plotted]
    predictions = [
        (name, [Figures([parity_figure(comparison, at)]), Figures([overlay_figure(in_time, at)])])
        for name, at in named
    ]
    blocks: list[Block] = [
        Text(
            "Every figure is the RMSE of predictions made before the measurement was seen. A static model is "
            "frozen after its fit. An adaptive one predicts a row, and only then learns from it. "
            '"corrected" is the hybrid with correctors. A shaded cell is no better than the better baseline.'
        )
    ]
    blocks += _wiebe_error_blocks(comparison, positions)
    if comparison.folded:
        blocks += [Heading("Static, by cross-validation"), _score_table(comparison.folded)]
    blocks += [
        Heading("In time order"),
        Text(
            f"The models are fitted on the first {count(int(comparison.earlier.sum()), 'row')}, "
            f"and run over the other {len(in_time.rows):,}."
        ),
        _score_table(in_time),
        Tabs(predictions),
        Heading("Adaptive constants"),
        Tabs([(family, [Figures([constant_figure(comparison, family)])]) for family in comparison.models]),
        *_constant_blocks(comparison.constants),
        *_formula_blocks(comparison, [name for name, _ in named]),
        *_noise_blocks(comparison, named),
        *_drift_blocks(comparison, named),
        *_extrapolation_blocks(comparison),
        Heading("The rows"),
        Figures([input_figure(comparison)]),
        Figures([map_figure(comparison, positions.get("speed", 0), plotted[-1])]),
    ]
    tiles = []
    cautions = []
    if is_virtual and "physics" in comparison.models:
        cautions.append(SHARED_EQUATIONS)
    for name, at in named:
        errors = {model: in_time.rmse(model, name) for model in in_time.predicted}
        best = min(errors, key=lambda model: errors[model])
        value = with_unit(errors[best], training.outputs[at].unit, 3)
        tiles.append(Tile(value, f"lowest RMSE of {name} in time order: {best}"))
        if best in (MEAN, LAST):
            cautions.append(f'No model of "{name}" beats the {best}.')
    return Section("Combustion models compared", blocks, tiles=tiles, cautions=cautions)


def _score_table(scored: Scored) -> ReportTable:
    """The RMSE of each model and output. One that is no better than both baselines is shaded."""
    models = list(scored.predicted)
    errors = np.array([list(row.values()) for row in scored.table().values()])
    is_baseline = np.isin(models, (MEAN, LAST))
    worse = (errors >= errors[is_baseline].min(axis=0)) & ~is_baseline[:, None]
    return ReportTable(
        header=["RMSE", *(channel.header for channel in scored.outputs)],
        rows=[[model, *row] for model, row in zip(models, errors.tolist(), strict=True)],
        flagged=flagged_cells(worse),
    )


def _wiebe_error_blocks(comparison: CombustionComparison, positions: dict[str, int]) -> list[Block]:
    """The error of `CA50 = SOC + k * duration` with the least-squares k, from measured angles."""
    roles = ("soc", "burn_duration", "ca50")
    if not set(roles) <= set(positions):
        return []
    angles = comparison.training.y[:, [positions[role] for role in roles]]
    complete = np.isfinite(angles).all(axis=1)
    if not complete.any():
        return []
    soc, duration, ca50 = angles[complete].T
    rise = ca50 - soc
    factor = (rise @ duration) / (duration @ duration)
    error = np.sqrt(np.mean((rise - factor * duration) ** 2))
    text = (
        "Even from the measured SOC and burn duration, the best single Wiebe factor misses CA50 by "
        f"{number(error, 2)} deg (a calibration residual). A model with one factor for all points and no "
        "corrector errs about as much."
    )
    return [Text(text)]


def _constant_blocks(constants: Sequence[Constant]) -> list[Block]:
    if not constants:
        return []
    by_equation: dict[str, list[Constant]] = {}
    for constant in constants:
        by_equation.setdefault(constant.equation, []).append(constant)
    tabs = []
    lines = []
    for title, own in by_equation.items():
        rows: list[Row] = [
            [constant.name, constant.value, constant.standard_error, "yes" if constant.identified else "no"]
            for constant in own
        ]
        tabs.append((title, [ReportTable(["Constant", "Value", "Standard error", "Identified"], rows)]))
        unidentified = [constant.name for constant in own if not constant.identified]
        line = f"{title}: {len(unidentified)} of {len(own)} are not identified"
        if unidentified:
            line += f" ({listing(unidentified)})"
        lines.append(f"{line}.")
    text = (
        "A constant is identified if it lies inside its bounds, with a standard error below 5% of their "
        "range. For any other constant, different values fit equally well, so it has no physical meaning. "
        "CA50 alone determines only the Wiebe factor k, not a and n."
    )
    return [Heading("Constants of the physics model"), Text(text), Bullets(lines), Tabs(tabs)]


def formula_section(formulas: Mapping[str, Formula]) -> Section:
    """The formulas of a study's own model."""
    return Section("Formulas", _written_formulas(formulas))


def _formula_blocks(comparison: CombustionComparison, outputs: list[str]) -> list[Block]:
    model = comparison.models.get("formula")
    if model is None:
        return []
    formulas = {name: model.formula(name) for name in outputs}
    return [Heading("The formulas, as fitted on the first rows"), *_written_formulas(formulas)]


def _written_formulas(formulas: Mapping[str, Formula]) -> list[Block]:
    text = (
        "Each input is in its own unit, and counts from the middle of its measured range. Inputs that moved "
        "together in the test can stand in for each other, so a term need not be a cause."
    )
    tabs = [
        (f"{name}, {count(formula.terms, 'term')}", [Bullets(str(formula).splitlines())])
        for name, formula in formulas.items()
    ]
    return [Text(text), Tabs(tabs)]


def _noise_blocks(comparison: CombustionComparison, named: list[tuple[str, int]]) -> list[Block]:
    tabs = []
    for place in comparison.noise:
        # External noise enters at the Wiebe relation, so it does not reach IMEP.
        affected = named[:1] if place == "external" else named
        tabs += [(f"{name}, {place}", _noise_tab(comparison, place, name, at)) for name, at in affected]
    if not tabs:
        return []
    text = (
        "Internal noise is added to every input, and external noise to the predicted SOC and burn duration "
        "before the Wiebe relation. A level is a share of each one's standard deviation in the training rows."
    )
    return [Heading("Noise"), Text(text), Tabs(tabs)]


def _noise_tab(comparison: CombustionComparison, place: str, name: str, output: int) -> list[Block]:
    trials = comparison.noise[place]
    rows: list[Row] = [
        [model, *(trial.rmse(model, name) for trial in (comparison.in_time, *trials))]
        for model in trials[0].predicted
    ]
    highest = int(np.argmax(comparison.levels))
    return [
        ReportTable([f"RMSE of {name}", "No noise", *(f"{level:g}" for level in comparison.levels)], rows),
        Figures([noise_figure(comparison, place, output)]),
        Text(f"The next plot shows each row at the level {comparison.levels[highest]:g}."),
        Figures([overlay_figure(trials[highest], output)]),
    ]


def _drift_blocks(comparison: CombustionComparison, named: list[tuple[str, int]]) -> list[Block]:
    drift = comparison.drift
    if drift is None:
        return []
    units = {
        channel.name: channel.unit for channel in comparison.training.inputs + comparison.training.outputs
    }
    shifts = listing(
        f"{name} by {with_unit(size, units[name], 3)}" for name, size in comparison.drifts.items()
    )
    text = (
        f"Over the first {DRIFTED:.0%} of the later rows, sensors drift: {shifts}. The correctors are "
        f"retrained on the rows from there to {RETRAINED:.0%}, and the rest are scored. "
        "Errors are against the readings: a model follows a drifting feedback sensor, and cannot detect it."
    )
    tabs = [(name, [Figures([overlay_figure(drift, at)])]) for name, at in named]
    return [Heading("Sensor drift"), Text(text), _score_table(drift), Tabs(tabs)]


def _extrapolation_blocks(comparison: CombustionComparison) -> list[Block]:
    if comparison.beyond is None:
        return []
    rows = count(len(comparison.beyond.rows), "row")
    text = (
        f"The models are scored on the {rows} with the highest {comparison.extrapolated}, "
        "and fitted on the others."
    )
    return [Heading("Extrapolation"), Text(text), _score_table(comparison.beyond)]
