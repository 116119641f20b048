"""What a result was made from."""

from dataclasses import dataclass

from kennfeld.report.page import ReportTable, Section, Text


@dataclass(frozen=True)
class Provenance:
    """Enough to repeat a run.

    Attributes:
        inputs: The name and SHA-256 of each file that was read.
    """

    version: str
    seed: int
    finished: str
    inputs: tuple[tuple[str, str], ...]


def provenance_section(provenance: Provenance) -> Section:
    """The report's last section."""
    made = f"kennfeld {provenance.version} made this with seed {provenance.seed}, on {provenance.finished}."
    return Section("Provenance", [Text(made), ReportTable(["File", "SHA-256"], provenance.inputs)])
