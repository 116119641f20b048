"""What the stages of one run share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from kennfeld.core.channels import Derivation
from kennfeld.core.errors import located
from kennfeld.core.files import refuse_escapes
from kennfeld.core.progress import Progress
from kennfeld.core.settings import Settings
from kennfeld.formats.prepare.combining import find_files
from kennfeld.formats.prepare.preprocessing import Preprocessing
from kennfeld.models.training import Training
from kennfeld.report.page import Section
from kennfeld.study.cache import Cache
from kennfeld.study.folder import RunFolder
from kennfeld.study.result import Result, plain

if TYPE_CHECKING:
    from kennfeld.study.schema import Study

Seeded = TypeVar("Seeded", bound=Settings)


@dataclass(eq=False)
class Job:
    """A run in progress. A stage is a function of the job: it reads `study` and adds to `result`.

    Attributes:
        path: The study file.
        notes: On rows that were left out, for the report's Data section.
        derivations: How the study's `[channels]` were made.
        preprocessing: How the files of `[data]` or `[logs]` were read and aligned.
        training: The rows to be fitted, for checks that should not wait for the fit.
    """

    study: "Study"
    path: Path
    folder: RunFolder
    progress: Progress
    result: Result
    notes: list[str] = field(default_factory=list)
    derivations: tuple[Derivation, ...] = ()
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    training: Training | None = None

    @property
    def cache(self) -> Cache:
        """Results of earlier runs into this folder."""
        return Cache(self.folder.cache)

    def input(self, name: str) -> Path:
        """A file that the study names, relative to the study. It is protected, and listed in the report."""
        path = self.path.parent / Path(refuse_escapes(name).replace("\\", "/")).expanduser()
        self.folder.protect(path)
        return path

    def inputs(self, patterns: str | Sequence[str]) -> list[Path]:
        """The same for names or patterns of several files."""
        names = [refuse_escapes(name) for name in ([patterns] if isinstance(patterns, str) else patterns)]
        for name in names:
            self.folder.confine(self.path.parent / Path(name.replace("\\", "/")).expanduser())
        for path in (paths := find_files(names, self.path.parent)):
            self.folder.protect(path)
        return paths

    def output(self, name: str) -> Path:
        """Where to write a result. It appears in the run folder when the whole run is done."""
        return self.folder.staged(name)

    def record(self, key: str, summary: Any, section: Section) -> None:
        """Add a stage's entry to `results.json` and its section to the report."""
        self.result.summary[key] = plain(summary)
        self.result.sections.append(replace(section, key=key))

    def seeded(self, settings: Seeded) -> Seeded:
        """The settings with the study's seed, unless they have their own."""
        return (
            settings
            if "seed" in settings.model_fields_set
            else settings.model_copy(update={"seed": self.study.seed})
        )

    def within(self, section: str) -> AbstractContextManager[None]:
        """A context whose errors name the study file and this section."""
        return located(f"{self.path.name}: [{section}]")
