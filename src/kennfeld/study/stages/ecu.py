"""The `[ecu]` section: the dataset that the study starts from."""

from dataclasses import dataclass
from pathlib import Path

from kennfeld.core.settings import Settings
from kennfeld.formats.ecu.dataset import EcuDataset, read_calibration
from kennfeld.study.stage import Job, StageOutput


class EcuSection(Settings):
    """The ECU's present calibration. It is the default of `[calibrate] base`.

    Attributes:
        dataset: A DCM, CDFX or xlsx file.
    """

    dataset: str


@dataclass(frozen=True, eq=False)
class Ecu:
    """The study's dataset, for the stages that look up its tables.

    Attributes:
        path: The file that it was read from.
    """

    dataset: EcuDataset
    path: Path


def read_ecu(job: Job, section: EcuSection) -> StageOutput:
    """Read the dataset once."""
    with job.within("ecu"):
        path = job.input(section.dataset)
        return StageOutput(results=[Ecu(dataset=read_calibration(path), path=path)])
