"""The report on `[cooling]`: the predictive strategy beside others, on each test trip."""

from kennfeld.core.errors import listing
from kennfeld.engines.vehicle import ThermostatSetting
from kennfeld.report.page import (
    Block,
    Bullets,
    Figures,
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
from kennfeld.report.plots.cooling import cooling_figure
from kennfeld.thermal.predictive.trials import (
    BEST_SET_POINTS,
    BEST_THERMOSTAT,
    FAN_NEVER_DEGC,
    FULL_COOLING,
    CoolingTrial,
    CoolingTrials,
)

MAX_TABS = 12
_NOTABLE_OUTSIDE_SHARE = 0.05

_ON_VEHICLE = (
    "Simulated: the virtual vehicle stands for the car, and all temperatures are its true ones. The "
    "controller reads noisy sensors. The best thermostats read the true temperature, and are tuned with "
    "hindsight on each trip to just keep the limits."
)
_ON_MODEL = (
    "The controller's own model stands for the engine, so its predictions are exact. Nothing here was "
    "measured, and a real engine will do worse."
)


def cooling_section(found: CoolingTrials) -> Section:
    """The peaks and the energies, and each trip's traces."""
    controller = found.controller
    settings = controller.settings
    units = {channel.name: channel.unit for channel in controller.model.output_channels}
    margins = [f"{name} {number(margin, 2)}" for name, margin in controller.margins.items()]
    method = (
        f"Every {settings.interval:g} s the controller plans {listing(settings.actuators)} for the next "
        f"{settings.horizon:g} s. Its margins below the limits, from the model's errors on the training "
        f"trips, are {listing(margins)}."
    )
    plant = _ON_VEHICLE if found.on_vehicle else _ON_MODEL
    tabs = [(trial.name, _trial_blocks(found, trial)) for trial in found.trials[:MAX_TABS]]
    blocks: list[Block] = [Text(method), Text(plant), Tabs(tabs)]

    origin = "simulated" if found.on_vehicle else "predicted"
    tiles = []
    for name, limit in settings.limits.items():
        peak = max(trial.predictive.peaks[name] for trial in found.trials)
        tiles.append(
            Tile(with_unit(peak, units[name], 5), f"peak of {name}, whose limit is {limit:g}, {origin}")
        )
    for strategy in (BEST_SET_POINTS, BEST_THERMOSTAT):
        if all(strategy in trial.runs for trial in found.trials):
            saving = sum(trial.saving(strategy) for trial in found.trials) / len(found.trials)
            tiles.append(
                Tile(f"{saving:.3%}", f"of fuel and fan energy saved over the {strategy}, simulated")
            )

    broken = broken_limits(found)
    if broken:
        blocks.insert(0, Bullets(broken))
        verdict = Verdict("bad", "Predictive cooling breaks a limit", broken[0])
    else:
        headline = (
            f"Predictive cooling keeps its limits on {count(len(found.trials), 'unseen trip')}, {origin}"
        )
        sentence = f"No peak is more than {settings.tolerance:g} above its limit."
        verdict = Verdict("good" if found.on_vehicle else "neutral", headline, sentence)
    return Section("Predictive cooling", blocks, verdict=verdict, tiles=tiles, cautions=_cautions(found))


def broken_limits(found: CoolingTrials) -> list[str]:
    """A sentence for each limit that is broken on a trip."""
    limits = found.controller.settings.limits
    return [
        f'On {trial.name}, "{name}" reaches {peak:.5g} against its limit of {limits[name]:g}. '
        f"{_cause_and_remedy(trial, name)}"
        for trial in found.trials
        for name, peak in trial.broken.items()
    ]


def _cause_and_remedy(trial: CoolingTrial, name: str) -> str:
    """Other settings help only where full cooling would have kept the limit."""
    full_cooling = trial.runs[FULL_COOLING]
    start = full_cooling.table[name][0]
    peak = full_cooling.peaks[name]
    if name not in trial.settings.broken_by(full_cooling.peaks):
        return "Full cooling would keep it, so raise the confidence, the preview or the horizon."
    if start > trial.settings.limits[name]:
        return f"It starts at {start:.5g}; raise the limit, or use a trip that starts cooler."
    return (
        f"Even with full cooling from the start it reaches {peak:.5g}, so no plan can keep the limit; "
        "raise it, or give the actuators more range."
    )


def _cautions(found: CoolingTrials) -> list[str]:
    cautions = []
    for trial in found.trials:
        if trial.full_cooling_s:
            cautions.append(
                f"On {trial.name} the controller cooled fully for {trial.full_cooling_s:g} s, because a "
                "reading was well above its limit or lost, or no plan was found."
            )
        if trial.outside_share > _NOTABLE_OUTSIDE_SHARE:
            cautions.append(
                f"On {trial.name} the controller's model is beyond its training in "
                f"{trial.outside_share:.0%} of the steps."
            )
    return cautions


def _trial_blocks(found: CoolingTrials, trial: CoolingTrial) -> list[Block]:
    outputs = found.controller.model.output_channels
    header = ["Strategy", *(f"Peak {channel.header}" for channel in outputs), "Mean cost [W]"]
    if found.on_vehicle:
        header += ["Fuel [kJ]", "Fan [kJ]", "Predictive saves", "Setting"]
    rows: list[Row] = []
    for strategy, run in trial.runs.items():
        row = [strategy, *(number(peak, 5) for peak in run.peaks.values()), number(run.watts)]
        if run.fuel_j is not None and run.fan_j is not None:
            saving = "" if run is trial.predictive else f"{trial.saving(strategy):.3%}"
            row += [
                f"{run.fuel_j / 1e3:.1f}",
                f"{run.fan_j / 1e3:.1f}",
                saving,
                _setting_text(run.thermostat),
            ]
        rows.append(row)
    return [ReportTable(header, rows), Figures([cooling_figure(trial)])]


def _setting_text(setting: ThermostatSetting | None) -> str:
    if setting is None:
        return ""
    fan = "no fan" if setting.fan_starts == FAN_NEVER_DEGC else f"fan at {setting.fan_starts:g} degC"
    return f"valve at {setting.valve_opens:.1f} degC over {setting.valve_band:g} K, {fan}"
