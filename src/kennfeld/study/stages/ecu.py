"""The `[ecu]` section: the dataset that the study starts from."""

from dataclasses import replace

from kennfeld.core.settings import Settings
from kennfeld.formats.ecu.dataset import read_calibration
from kennfeld.study.stage import Job, StageOutput


class EcuSection(Settings):
    """The ECU's present calibration. It is the default of `[calibrate] base`.

    Attributes:
        dataset: A DCM, CDFX or xlsx file; or, with `a2l`, a memory image as Intel HEX or S-records.
        a2l: The ECU's description. It gives each table its range and the values that it can store.
        encoding: The code page of a DCM or CDFX file, such as "cp1250"; needed only where it is not found.
    """

    dataset: str
    a2l: str | None = None
    encoding: str | None = None


def read_ecu(job: Job, section: EcuSection) -> StageOutput:
    """Read the dataset once, and hand later stages a job whose formulas can look it up."""
    with job.within("ecu"):
        path = job.input(section.dataset)
        a2l = job.input(section.a2l) if section.a2l else None
        dataset = read_calibration(path, a2l=a2l, encoding=section.encoding)
    return StageOutput(results=[replace(job, base=dataset)])
