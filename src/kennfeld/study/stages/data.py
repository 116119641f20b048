"""The `[data]` and `[channels]` sections: from files to the rows that a study uses."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kennfeld.core.channels import Derivation, define_channels
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import located
from kennfeld.design.plan import ORIGIN, SIMULATED
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.formats.source import PreparationStep, PreparedTables, Source
from kennfeld.models.base.training import Training
from kennfeld.models.sweeps.formulas import with_derived_estimates
from kennfeld.report.sections.data import data_section
from kennfeld.study.source import preprocessing_of, read_tables, with_paths
from kennfeld.study.stage import Job, ReportEntry, StageOutput


class DataSection(Source):
    """The measurements that the models are fitted to.

    Attributes:
        simulated: Label the report and the maps as based on simulated data.
    """

    simulated: bool = False


@dataclass(frozen=True, eq=False)
class Measurements:
    """The study's rows: from `[data]`, `[simulate]` or `[pressure]`.

    Attributes:
        notes: On rows that were left out, for the report's Data section.
        steps: From the files to these rows.
        derivations: How the study's `[channels]` were made.
        preprocessing: How the files were read and aligned.
    """

    data: Dataset
    simulated: bool = False
    notes: Sequence[str] = ()
    steps: Sequence[PreparationStep] = ()
    derivations: tuple[Derivation, ...] = ()
    preprocessing: Preprocessing = field(default_factory=Preprocessing)

    def with_notes(self, notes: Sequence[str]) -> "Measurements":
        """The same rows, with further notes."""
        return replace(self, notes=[*self.notes, *notes])


def labelled(title: str, *, simulated: bool) -> str:
    """The title for a file that is made from measured rows, or from simulated ones."""
    if simulated:
        return f"{title} (from simulated data)"
    return title


def read_data(job: Job, section: DataSection) -> StageOutput:
    """Read the files, and reduce them to the rows that the study uses."""
    measurements, _ = measurements_of(job, section)
    return StageOutput(results=[measurements])


def measurements_of(job: Job, section: DataSection) -> tuple[Measurements, PreparedTables]:
    """The study's rows, and the whole files behind them, which a run need not keep in memory."""
    with job.within("data"):
        source = with_paths(job, section)
        tables = read_tables(job, source)
        prepared = source.prepare(tables, job.channels, base=job.base)
        data = prepared.stacked()
        preprocessing = preprocessing_of(source, prepared)
    measurements = Measurements(
        data=data,
        simulated=section.simulated or any(_is_labelled_simulated(table) for table in tables),
        notes=[*prepared.notes, *data.notes],
        steps=prepared.steps,
        preprocessing=preprocessing,
    )
    return measurements, prepared


def add_channels(job: Job, measurements: Measurements) -> StageOutput:
    """Add the study's short names and derived channels."""
    with located(job.name):
        data, derivations = define_channels(
            measurements.data, job.channels, time=measurements.preprocessing.time, base=job.base
        )
        data = with_derived_estimates(data, derivations)
    preprocessing = with_delays_of_short_names(measurements.preprocessing, data, derivations)
    extended = replace(measurements, data=data, derivations=derivations, preprocessing=preprocessing)
    return StageOutput(results=[extended])


def describe_data(measurements: Measurements, training: Training | None) -> StageOutput:
    """Report what was read, and what could not be used."""
    data = measurements.data
    notes = list(measurements.notes)
    inputs = []
    if training:
        inputs = [channel.name for channel in training.inputs]
        notes += training.notes
    summary = {
        "source": data.source,
        "rows": len(data),
        "simulated": measurements.simulated,
        "sha256": data.digest(),
        "notes": notes,
        "steps": measurements.steps,
    }
    section = data_section(data, inputs, notes, measurements.steps, simulated=measurements.simulated)
    return StageOutput(entries=[ReportEntry("data", summary, section)])


def with_delays_of_short_names(
    preprocessing: Preprocessing, data: Dataset, derivations: Sequence[Derivation]
) -> Preprocessing:
    """Another log may hold a lagging channel under its short name."""
    delays = dict(preprocessing.delays)
    for derivation in derivations:
        if derivation.formula:
            continue
        original = data.channel(derivation.operands[0].name).name
        if original in delays:
            delays[derivation.channel.name] = delays[original]
    return replace(preprocessing, delays=delays)


def _is_labelled_simulated(data: Dataset) -> bool:
    return ORIGIN in data.names and SIMULATED in data[ORIGIN].tolist()
