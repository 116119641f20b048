"""The `[torque_structure]` section: the two tables that complete the maps of a torque-based ECU."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, model_validator

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.maps import Map, check_label, round_to_step
from kennfeld.core.settings import Settings
from kennfeld.ecu.inverse import DEFAULT_BREAKPOINTS, Inverse, invert_table
from kennfeld.ecu.settings import Breakpoints, TableAxis
from kennfeld.formats.ecu.map_files import write_maps
from kennfeld.models.model import Model
from kennfeld.models.sweeps.efficiency import DEFAULT_LABEL, Efficiency, efficiency_curve
from kennfeld.models.sweeps.result import FittedSweeps
from kennfeld.report.sections.torque_structure import torque_structure_section
from kennfeld.study.folder import TORQUE_STRUCTURE_FILES
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.data import Measurements, labelled


class EfficiencySettings(Settings):
    """The spark efficiency curve: torque over the best torque, against the retard from MBT.

    Attributes:
        response: The torque: a response whose peak is a feature of `[sweeps]`.
        label: The curve's name in the calibration file.
        x: Its breakpoints. Default: 11, from the peak as far back as half of the sweeps reach.
        resolution: The ECU's step; every value is a multiple of it.
    """

    response: str
    label: str = DEFAULT_LABEL
    x: Breakpoints | None = None
    resolution: PositiveFloat | None = None


class InverseSettings(Settings):
    """The inverse of a torque map: the load for a demanded torque.

    Attributes:
        of: The label of a `derived` table of `[calibrate]`. It is inverted along its last axis.
        label: The inverse's name in the calibration file.
        demands: Its breakpoints along that axis, or how many to spread evenly.
        resolution: The ECU's step; every value is a multiple of it.
    """

    of: str
    label: str
    demands: TableAxis = DEFAULT_BREAKPOINTS
    resolution: PositiveFloat | None = None


class TorqueStructureSection(Settings):
    """Tables that follow from the sweeps and from the maps, and are written together with those.

    Attributes:
        efficiency: The spark efficiency curve, from `[sweeps]`.
        inverse: The inverse of a derived table of `[calibrate]`.
    """

    efficiency: EfficiencySettings | None = None
    inverse: InverseSettings | None = None

    @property
    def labels(self) -> list[str]:
        """Those of its own tables."""
        return [table.label for table in (self.efficiency, self.inverse) if table]

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if not self.labels:
            raise InputError("there is nothing to make", remedy="add efficiency or inverse")
        for label in self.labels:
            check_label(label)
        return self


@dataclass(frozen=True, eq=False)
class TorqueStructure:
    """What `torque_structure.dcm` holds. `structure["KF_MBT"]` is one table.

    Attributes:
        maps: Those of the calibration, then the efficiency curve and the inverse table.
    """

    maps: tuple[Map, ...]
    efficiency: Efficiency | None
    inverse: Inverse | None

    @property
    def own_maps(self) -> list[Map]:
        """The efficiency curve and the inverse table, which the calibration does not have."""
        return [table.map for table in (self.efficiency, self.inverse) if table]

    def __getitem__(self, label: str) -> Map:
        by_label = {table.label: table for table in self.maps}
        if label not in by_label:
            raise InputError(f'there is no table "{label}"', remedy=suggestion(label, by_label))
        return by_label[label]


def check_torque_structure(
    job: Job, section: TorqueStructureSection, sweeps: FittedSweeps | None, calibrate: Calibrate | None
) -> StageOutput | None:
    """Refuse mistakes before the fit. The efficiency curve needs only the sweeps, so it is made here."""
    with job.within("torque_structure"):
        taken = []
        if calibrate:
            taken = [table.label or name for name, table in calibrate.maps.items()]
            taken += [*calibrate.tables, *calibrate.parameters, *calibrate.derived]
        for label in section.labels:
            if label in taken:
                raise InputError(f'two tables are labelled "{label}"', value=label, remedy="rename one")
            if job.base is not None and label in job.base.parameters:
                raise InputError(
                    f'the dataset has "{label}" already, and its axes and units would not be kept',
                    value=label,
                    remedy="choose another label",
                )
            taken.append(label)
        derived = list(calibrate.derived) if calibrate else []
        if section.inverse and section.inverse.of not in derived:
            raise InputError(
                f'"{section.inverse.of}" is no derived table of [calibrate]',
                place="inverse",
                remedy=f'add one there, as in derived.{section.inverse.of} = "best_torque"',
            )
        if section.efficiency is None:
            return None
        with located("efficiency"):
            return StageOutput(results=[_efficiency(section.efficiency, sweeps)])


def write_torque_structure(
    job: Job,
    section: TorqueStructureSection,
    efficiency: Efficiency | None,
    calibrate: Calibrate | None,
    calibration: Calibration | None,
    measurements: Measurements | None,
    model: Model | None,
) -> StageOutput | None:
    """Invert the torque map, and write the whole set. Without maps that passed their audit, nothing is."""
    if calibrate and not (calibration and calibration.audit.passed):
        return None
    maps = list(calibration.maps) if calibration else []
    marks: dict[str, NDArray[np.str_]] = {}
    if calibration:
        marks = {table.label: calibration.marks_of(table) for table in maps}
    if efficiency:
        maps.append(efficiency.map)

    inverse = None
    if section.inverse and calibration:
        own = section.inverse
        forward = calibration[own.of]
        try:
            inverse = invert_table(forward, own.label, own.demands, own.resolution)
        except InputError as error:
            return StageOutput(refusal=f"{job.name}: [torque_structure]: inverse: {error}")
        maps.append(inverse.map)
        marks[own.label] = _inverse_marks(inverse, forward, marks[forward.label] != "")

    simulated = any(source is not None and source.simulated for source in (measurements, model))
    for name in TORQUE_STRUCTURE_FILES:
        write_maps(job.output(name), maps, title=labelled(job.title, simulated=simulated), marks=marks)
    inverse_marks = marks[inverse.map.label] if inverse else None
    report = torque_structure_section(maps, efficiency, inverse, inverse_marks)
    summary = {
        "labels": [table.label for table in maps],
        "efficiency": efficiency and {"map": efficiency.map, "spread": efficiency.spread},
        "inverse": inverse,
    }
    structure = TorqueStructure(maps=tuple(maps), efficiency=efficiency, inverse=inverse)
    return StageOutput(results=[structure], entries=[ReportEntry("torque_structure", summary, report)])


def _efficiency(settings: EfficiencySettings, sweeps: FittedSweeps | None) -> Efficiency:
    if sweeps is None:
        raise InputError("it is taken from sweeps", remedy="add [sweeps]")
    efficiency = efficiency_curve(sweeps, settings.response, settings.x, settings.label)
    if settings.resolution is None:
        return efficiency
    rounded = replace(efficiency.map, values=round_to_step(efficiency.map.values, settings.resolution))
    return replace(efficiency, map=rounded)


def _inverse_marks(inverse: Inverse, forward: Map, is_marked: NDArray[np.bool_]) -> NDArray[np.str_]:
    """A cell is extrapolated if it rests on a cell of the forward table that is."""
    table = inverse.map
    marked = replace(forward, values=is_marked.astype(float))
    positions = [table.values] if table.y is None else [table.x, table.values]
    return np.select([inverse.out_of_reach, marked(*positions) > 0], ["out of reach", "extrapolated"], "")
