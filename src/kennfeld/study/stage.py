"""What a stage is.

A stage is a function. Its parameters declare its inputs by their types:

    def optimise(job: Job, settings: Optimize, model: Model, engine: TrueEngine | None) -> StageOutput

Each type is the `Job`, a section of the study, or a result of an earlier stage. The stage runs only if all
of its inputs exist, apart from those that may be None. It changes none of them, and returns what it made.
Where several stages return the same type, the latest result counts.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType
from typing import Any, TypeAlias, TypeVar, get_args, get_type_hints

from kennfeld.core.channels import ChannelSettings
from kennfeld.core.errors import located
from kennfeld.core.files import refuse_escapes, typed_path
from kennfeld.core.generated import CACHE
from kennfeld.core.progress import Progress
from kennfeld.core.settings import Settings
from kennfeld.core.store import Store
from kennfeld.formats.ecu.dataset import EcuDataset
from kennfeld.formats.prepare.combining import find_files
from kennfeld.report.page import Section
from kennfeld.study.cache import Cache
from kennfeld.study.demo import demo_results_folder
from kennfeld.study.folder import RunFolder

logger = logging.getLogger(__name__)

Seeded = TypeVar("Seeded", bound=Settings)
Wanted = TypeVar("Wanted")


@dataclass(frozen=True, eq=False)
class Job:
    """What every stage of a run may use: the files, the cache, and the settings that belong to no stage.

    Attributes:
        name: Of the study, for messages.
        home: The folder to which the study's file names are relative.
        path: The study file, unless the study was made in Python.
        channels: The study's `[channels]`.
        settings: The whole study, for checks of all its formulas. A stage declares the sections that it uses.
        base: The dataset of `[ecu]`, whose tables formulas may look up. The stage that reads it sets this.
    """

    name: str
    home: Path
    path: Path | None
    title: str
    seed: int
    channels: Mapping[str, ChannelSettings]
    settings: Settings
    folder: RunFolder
    progress: Progress
    base: EcuDataset | None = None

    @property
    def cache(self) -> Cache:
        """Results of earlier runs into this folder, and of `kennfeld demo` if it has run this study."""
        return Cache(Store(self.folder.cache), self.progress, fallback=self._demo_cache())

    def _demo_cache(self) -> Path | None:
        if self.path is None:
            return None
        folder = demo_results_folder(self.path) / CACHE
        return self.folder.confine(folder) if folder.is_dir() else None

    def locate(self, name: str) -> Path:
        """The place that a name in the study stands for, if the run may touch it."""
        return self.folder.confine(self._place(name))

    def _place(self, name: str) -> Path:
        return self.home / typed_path(refuse_escapes(name))

    def input(self, name: str) -> Path:
        """A file that the study names. It is protected from overwriting, and listed in the report."""
        path = self.locate(name)
        self.folder.protect(path)
        return path

    def inputs(self, patterns: Sequence[str]) -> list[Path]:
        """The same for names or patterns of several files."""
        for pattern in patterns:
            self.folder.confine(self._place(pattern))
        paths = find_files(patterns, self.home)
        self.folder.patterns.extend(patterns)
        for path in paths:
            self.folder.protect(path)
        return paths

    def output(self, name: str) -> Path:
        """Where to write a result. It appears in the run folder when the whole run is done."""
        return self.folder.staged(name)

    def seeded(self, settings: Seeded) -> Seeded:
        """The settings with the study's seed, unless they have their own."""
        if "seed" in settings.model_fields_set:
            return settings
        return settings.model_copy(update={"seed": self.seed})

    def within(self, section: str) -> AbstractContextManager[None]:
        """A context whose errors name the study and this section."""
        return located(f"{self.name}: [{section}]")


@dataclass(frozen=True, eq=False)
class ReportEntry:
    """A section of the report, and the same figures for `results.json`.

    Attributes:
        key: The name of the figures in `results.json`. Without one, the file gets no entry.
    """

    key: str
    summary: Any
    section: Section


@dataclass(frozen=True, eq=False)
class StageOutput:
    """What a stage returns. One that only checks its inputs returns None.

    Attributes:
        results: For later stages, and for the caller of `run`. Each is found by its type.
        failure: Which limits cannot be met. The run goes on, and ends as infeasible.
        refusal: A mistake that shows only now. The run ends here, but keeps what it has made.
    """

    results: Sequence[object] = ()
    entries: Sequence[ReportEntry] = ()
    failure: str = ""
    refusal: str = ""


Stage: TypeAlias = Callable[..., StageOutput | None]


def latest(kind: type[Wanted], values: Sequence[object]) -> Wanted | None:
    """The last of the values that is of this type."""
    for value in reversed(values):
        if isinstance(value, kind):
            return value
    return None


@dataclass(eq=False)
class Pipeline:
    """Runs stages, and collects what they return.

    Attributes:
        given: The job, and the sections of the study.
    """

    given: Sequence[object]
    results: list[object] = field(default_factory=list)
    entries: list[ReportEntry] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    refusal: str = ""

    def run(self, stages: Iterable[Stage]) -> None:
        """Run each stage whose inputs exist, until one refuses."""
        for stage in stages:
            arguments = self._arguments(stage)
            if arguments is None:
                continue
            logger.info("Stage %s begins", stage.__name__)
            start = time.perf_counter()
            output = stage(**arguments) or StageOutput()
            logger.info("Stage %s took %.1f s", stage.__name__, time.perf_counter() - start)
            self.results += output.results
            self.entries += output.entries
            if output.failure:
                self.failures.append(output.failure)
            if output.refusal:
                self.refusal = output.refusal
                return

    def _arguments(self, stage: Stage) -> dict[str, object] | None:
        """The inputs that the stage declares; None if a required one does not exist."""
        available = [*self.given, *self.results]
        arguments: dict[str, object] = {}
        for name, annotation in get_type_hints(stage).items():
            if name == "return":
                continue
            kinds = get_args(annotation) or (annotation,)  # `X | None` gives X and NoneType
            arguments[name] = latest(kinds[0], available)
            if arguments[name] is None and NoneType not in kinds:
                return None
        return arguments
