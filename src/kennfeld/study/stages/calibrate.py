"""The `[calibrate]` section: optimise the maps, and write them if they pass their audit."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.calibrate.maps.audit import Audit
from kennfeld.calibrate.maps.cycle_run import CycleRun
from kennfeld.calibrate.maps.optimiser import optimise_maps_from
from kennfeld.calibrate.maps.problem import MapProblem, check
from kennfeld.calibrate.maps.result import Calibration, edited
from kennfeld.calibrate.points.optimiser import Optimisation
from kennfeld.calibrate.problem.cycles import require_clock_in_seconds
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.problem.units import FormulaUnits
from kennfeld.calibrate.verify.confirmation import Confirmation
from kennfeld.calibrate.verify.confirmation_plan import confirmation_plan
from kennfeld.calibrate.verify.true_loss import true_loss
from kennfeld.core.boundary import Boundary
from kennfeld.core.files import write_atomically
from kennfeld.core.formulas.scope import Scope
from kennfeld.ecu.strategy import Scalar
from kennfeld.engines import Engine, Simulation
from kennfeld.formats.ecu.dataset import read_calibration
from kennfeld.formats.ecu.map_files import map_endings, write_maps
from kennfeld.formats.ecu.parameters import Parameter
from kennfeld.formats.registry import DATASET_WRITERS
from kennfeld.formats.writing import write_table
from kennfeld.models.base.training import Training
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.dynamic.experience import Experience
from kennfeld.models.model import Model
from kennfeld.models.validation import Validation
from kennfeld.report.page import Section, Text
from kennfeld.report.sections.calibrate import calibration_section
from kennfeld.report.sections.model import drift_reservation
from kennfeld.report.sections.true_loss import truth_section
from kennfeld.study.folder import CONFIRMATION
from kennfeld.study.source import with_notes
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.confirm import is_refuted
from kennfeld.study.stages.data import Measurements, labelled
from kennfeld.study.stages.dynamic import DynamicModelSection
from kennfeld.study.stages.logs import Drives
from kennfeld.study.stages.simulate import TrueEngine
from kennfeld.study.stages.trips import cut_trips


@dataclass(frozen=True, eq=False)
class UneditedMaps:
    """The calibration before any cell was edited by hand."""

    calibration: Calibration


def check_calibration(job: Job, section: Calibrate, rows: Training, measurements: Measurements) -> None:
    """Find the mistakes in the settings that show before the fit."""
    with job.within("calibrate"):
        settings = section.with_paths(job.input)
        scope = Scope.of(rows.inputs, rows.x, rows.outputs, rows.y, measurements.derivations)
        check(settings, scope, rows.boundary)


def check_calibration_in_time(
    job: Job, section: Calibrate, model: DynamicModelSection, drives: Drives
) -> None:
    """The same for a study with logs."""
    trips = cut_trips(job, drives, model.inputs, model.outputs, may_cut_trips=True).training.filled()
    with job.within("calibrate"):
        scope = Scope.of(trips.inputs, trips.x, trips.outputs, trips.y, trips.sampling.derivations)
        settings = section.with_paths(job.input)
        for name, trace in check(settings, scope, Boundary(Experience.of(trips).points)).traces.items():
            if trace.is_in_time:
                require_clock_in_seconds(trace.table, settings.all_cycles[name].time)


def calibrate_maps(
    job: Job,
    section: Calibrate,
    model: Model,
    validation: Validation | None,
    confirmation: Confirmation | None,
) -> StageOutput | None:
    """Optimise and audit, or take both from the cache. Hand edits are applied afterwards, and audited."""
    if is_refuted(confirmation):
        return None
    with job.cache.keeping_predictions(model):
        return _calibrate(job, section, model, reservation=drift_reservation(validation))


def calibrate_maps_in_time(job: Job, section: Calibrate, model: DynamicModel) -> StageOutput:
    """The same through a dynamic model."""
    return _calibrate(job, section, model, reservation="")


def _calibrate(job: Job, section: Calibrate, model: Model | DynamicModel, *, reservation: str) -> StageOutput:
    settings = section.with_paths(job.input)
    unedited = settings.unedited()
    with job.within("calibrate"):
        optimised = job.cache.call_with_warm_start(
            "maps", optimise_maps_from, model, unedited, shared=(model, unedited.without_bounds())
        )
        calibration = optimised
        if unedited != settings:
            calibration = edited(optimised, MapProblem.of(model, unedited), settings)

    plan = None
    failure = ""
    if calibration.audit.passed:
        _write_maps(job, calibration, settings, labelled(job.title, simulated=model.simulated))
        plan = confirmation_plan(calibration, model, settings)
        write_table(job.output(CONFIRMATION), plan)
        for name, file in files_of_cycles(calibration.runs).items():
            write_table(job.output(file), calibration.runs[name].table)
    else:
        failure = calibration.failure
    summary = {"settings": section} | _summary(calibration)
    report = calibration_section(calibration, settings, plan, reservation, FormulaUnits.of(model))
    entry = ReportEntry("calibration", summary, with_notes(report, cycle_notes(settings)))
    return StageOutput(results=[UneditedMaps(optimised), calibration], entries=[entry], failure=failure)


def run_maps_on_engine(
    job: Job,
    section: Calibrate,
    model: Model,
    calibration: Calibration,
    simulation: Simulation,
    virtual_engine: Engine,
    engine: TrueEngine | None,
    optimisation: Optimisation | None,
) -> StageOutput | None:
    """Maps that were made from a simulation on a virtual engine are run on it, to state their true loss."""
    if not calibration.audit.passed or (optimisation and optimisation.failure):
        return None
    if engine is None:
        text = Text(
            "The maps were not run on the engine. "
            "That needs a model whose inputs are all that the plan varied, under their own names, "
            "and an objective and limits without features of sweeps."
        )
        return StageOutput(entries=[ReportEntry("", None, Section("True loss", [text]))])
    settings = section.with_paths(job.input)
    with job.within("calibrate"):
        loss = job.cache.call("truth", true_loss, calibration, model, settings, engine)
    entry = ReportEntry("true_loss", loss, truth_section(loss, calibration, settings.goal))
    return StageOutput(results=[loss], entries=[entry])


def cycle_notes(settings: Calibrate) -> list[str]:
    """What the preparation did to the rows of the cycles."""
    notes = []
    for cycle in (settings.cycle, *settings.cycles.values()):
        if cycle and cycle.has_preparation:
            prepared = cycle.load()
            notes += [*prepared.notes, *prepared.counts()]
    return notes


def files_of_cycles(names: Iterable[str]) -> dict[str, str]:
    """For each cycle, a file name of its own on every system.

    Punctuation is written as its code, as in a URL. Windows and macOS ignore case, so a name that differs
    from an earlier one only in that gets a number.
    """
    files = {}
    counts: Counter[str] = Counter()
    for name in names:
        escaped = re.sub(r"[^\w-]", _percent_encoded, name)
        stem = f"cycle-run-{escaped}" if name else "cycle-run"
        counts[stem.casefold()] += 1
        number = counts[stem.casefold()]
        files[name] = f"{stem}.csv" if number == 1 else f"{stem}~{number}.csv"
    return files


def _percent_encoded(character: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in character.group().encode())


def _write_maps(job: Job, calibration: Calibration, settings: Calibrate, title: str) -> None:
    maps = calibration.maps
    marks = {table.label: calibration.marks_of(table) for table in maps}
    values = [
        Parameter(label=scalar.label, kind="value", values=np.array(scalar.value), quantity=scalar.quantity)
        for scalar in calibration.scalars
    ]
    optimised = {*marks, *calibration.parameters}
    kept = _labels_read(calibration) - optimised
    labels = optimised | kept
    for ending in map_endings(maps):
        file_format = DATASET_WRITERS.get(ending)
        if values and file_format and file_format.write_dataset:
            content = file_format.write_dataset([*map(Parameter.from_map, maps), *values], title)
            write_atomically(job.output(f"maps{ending}"), content)
        elif maps:
            write_maps(job.output(f"maps{ending}"), maps, title=title, marks=marks)

    base = settings.base
    if isinstance(base, Path) and base.suffix.lower() in DATASET_WRITERS:
        # In the base's own format, the maps go back into the whole dataset.
        ending = base.suffix.lower()
        dataset = read_calibration(base, a2l=settings.a2l, encoding=settings.encoding)
        dataset = dataset.with_maps(maps, add=True).with_values(values)
        dataset.write(job.output(f"maps{ending}"))
        for other_ending in DATASET_WRITERS:
            if other_ending != ending:
                dataset.write(job.output(f"maps{other_ending}"), labels=labels, title=title)
        dataset.write(job.output(f"changed{ending}"), changed_only=True, title=title)
    elif isinstance(base, Path) and (settings.a2l or kept):
        # A memory image or a workbook is never written, so the calibration tool merges one of these.
        dataset = read_calibration(base, a2l=settings.a2l, encoding=settings.encoding)
        dataset = dataset.with_maps(maps, add=True).with_values(values)
        for ending in DATASET_WRITERS:
            dataset.write(job.output(f"maps{ending}"), labels=labels, title=title)
            dataset.write(job.output(f"changed{ending}"), changed_only=True, title=title)


def _labels_read(calibration: Calibration) -> set[str]:
    """The tables and single values that the functions read. Without them, a file could not be evaluated."""
    strategy = calibration.strategy
    if strategy is None:
        return set()
    return {table.label for table in strategy.tables} | {scalar.label for scalar in strategy.parameters}


def _summary(calibration: Calibration) -> dict[str, Any]:
    return {
        "audit": audit_summary(calibration.audit),
        "objective": calibration.objective,
        "unsmoothed_objective": calibration.unsmoothed_objective,
        "means": calibration.means,
        "prices": calibration.prices,
        "relaxations": calibration.relaxations,
        "sweep": calibration.sweep,
        "converged": calibration.converged,
        "warm_started": calibration.is_warm_started,
        "change_interval": calibration.change_interval,
        "obstacles": calibration.obstacles,
        "cycles": list(calibration.cycles.values()),
        "runs": runs_summary(calibration.runs),
        "round_trip": calibration.round_trip,
        "added": calibration.added,
        "unaudited": [
            {"setting": each.setting.name, "change": each.change, "place": each.place}
            for each in calibration.unaudited
        ],
        "base": _base_summary(calibration),
        "maps": _maps_summary(calibration),
        "parameters": parameters_summary(calibration.scalars if calibration.audit.passed else ()),
        "marks": calibration.marks,
        "binding": calibration.binding,
    }


def audit_summary(audit: Audit) -> dict[str, Any]:
    """An audit's entry in `results.json`."""
    return {
        "passed": audit.passed,
        "points": audit.extrapolated.size,
        "violations": audit.violations,
        "unassured": audit.unassured,
        "least_margins": audit.least_margins,
        "margins_in_time": audit.margins_in_time,
        "points_not_assured": {limit.text: (limit.caution < 1).sum() for limit in audit.limits},
    }


def runs_summary(runs: Mapping[str, CycleRun]) -> list[dict[str, Any]]:
    """The entry of cycles in time in `results.json`. Their traces are left out."""
    summaries = []
    for run in runs.values():
        cumulative = {
            name: {"unit": total.unit, "value": total.value, "low": total.low, "high": total.high}
            for name, total in run.cumulative.items()
        }
        findings = {
            "outside": run.outside,
            "too_fast": run.too_fast,
            "start_excesses": run.start_excesses,
            "motored_as_fired": run.motored_as_fired,
            "exempt_while_motored": run.exempt_while_motored,
        }
        summaries.append({"source": run.source, "cumulative": cumulative} | findings)
    return summaries


def parameters_summary(scalars: Sequence[Scalar]) -> dict[str, Any]:
    """The entry of optimised parameters in `results.json`."""
    return {scalar.label: {"value": scalar.value, "unit": scalar.quantity.unit} for scalar in scalars}


def _base_summary(calibration: Calibration) -> dict[str, Any] | None:
    base = calibration.base
    if base is None:
        return None
    return {"objective": base.objective, "means": base.means, "violations": base.audit.violations}


def _maps_summary(calibration: Calibration) -> dict[str, Any]:
    """Maps that failed their audit stand in no file."""
    if not calibration.audit.passed:
        return {}
    return {
        table.label: {
            "quantity": table.quantity,
            "axes": table.axes,
            "x": table.x,
            "y": table.y,
            "values": table.values,
        }
        for table in calibration.maps
    }
