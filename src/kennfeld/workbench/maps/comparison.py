"""Datasets side by side, by the code of `kennfeld evaluate` and `kennfeld diff`.

A dataset is any file in the folder, or the maps that the study or one of its variants has written.
"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kennfeld.core.errors import InputError, located
from kennfeld.formats.ecu.comparison import compare_calibrations
from kennfeld.formats.ecu.dataset import EcuDataset, read_calibration
from kennfeld.formats.registry import DATASET_READERS, DATASET_WRITERS
from kennfeld.report.page import Section
from kennfeld.study.evaluation import describe_differences, evaluate_and_describe
from kennfeld.study.schema import load_study
from kennfeld.workbench.maps.setup import BaseDataset, base_dataset
from kennfeld.workbench.maps.shown import model_of
from kennfeld.workbench.maps.variants import open_variant, variant_paths
from kennfeld.workbench.open_study import OpenStudy
from kennfeld.workbench.root import Root

CURRENT = "this study"


@dataclass(frozen=True)
class DatasetChoice:
    """A dataset to compare: the study's own maps, a variant by its name, or a file by its relative name."""

    kind: Literal["study", "variant", "file"]
    name: str


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A dataset that the page offers.

    Attributes:
        problem: Why it cannot be compared now, or "".
        modified: When its file was last written, so that the page notices a new one of the same name.
    """

    choice: DatasetChoice
    is_base: bool = False
    problem: str = ""
    modified: float = 0


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The report, and the command lines that give the same when they are run in the workbench's folder."""

    sections: list[Section]
    commands: list[str]


def candidates(root: Root, study: OpenStudy | None) -> list[Candidate]:
    """The base, the study's maps, its variants, and the other datasets of the folder."""
    files = [name for name in root.files() if Path(name).suffix.lower() in DATASET_READERS]
    base = None
    choices = []
    if study:
        base_path = base_dataset(study).path
        if base_path:
            base = DatasetChoice("file", root.name(base_path))
            choices.append(base)
        choices.append(DatasetChoice("study", CURRENT))
        choices += [DatasetChoice("variant", name) for name in variant_paths(study)]
    choices += [DatasetChoice("file", name) for name in files]

    found = []
    for choice in dict.fromkeys(choices):
        problem = ""
        modified = 0.0
        try:
            modified = _file_of(choice, root, study).stat().st_mtime
        except InputError as error:
            problem = str(error)
        except OSError as error:
            problem = f"it cannot be read ({error.strerror})"
        found.append(Candidate(choice=choice, is_base=choice == base, problem=problem, modified=modified))
    return found


def obstacle_to_audit(study: OpenStudy | None) -> str:
    """Why datasets cannot be audited against this study's limits, or ""."""
    if study is None:
        return "Open a study with a model and limits to audit them too."
    preview = study.preview
    if preview.calibrate is None:
        return "Set up maps with their limits to audit them too."
    last_run = study.last_run
    if last_run is None or not last_run.is_of(preview.study, but_for_edits=True):
        return "Run the study to audit them too: that needs its model as it stands."
    return ""


def audit_datasets(study: OpenStudy, choices: Sequence[DatasetChoice]) -> Comparison:
    """Audit each against the study's limits, and compare it with the first."""
    obstacle = obstacle_to_audit(study)
    if obstacle:
        raise InputError(obstacle)
    settings = study.preview.calibrate
    assert settings is not None
    base = base_dataset(study)
    datasets = _read(choices, study.root, study, base.a2l, base.encoding)
    _, _, section = evaluate_and_describe(model_of(study.finished()), settings, datasets)
    files = [study.root.name(path) for path in (study.path, *(each.path for each in datasets.values()))]
    return Comparison(sections=[section], commands=[shlex.join(["kennfeld", "evaluate", *files])])


def diff_datasets(
    root: Root, study: OpenStudy | None, choices: Sequence[DatasetChoice], a2l_name: str | None
) -> Comparison:
    """The labels and cells in which each differs from the first. This needs no model."""
    if len(choices) < 2:
        raise InputError("one dataset has no differences", remedy="choose at least two")
    base = base_dataset(study) if study else BaseDataset()
    a2l = root.path(a2l_name) if a2l_name else base.a2l
    options = []
    if a2l:
        options += ["--a2l", root.name(a2l)]
    if base.encoding:
        options += ["--encoding", base.encoding]

    (first_name, first), *others = _read(choices, root, study, a2l, base.encoding).items()
    sections = []
    commands = []
    for name, other in others:
        differences = compare_calibrations(first, other)
        sections.append(describe_differences(first, other, differences, (first_name, name)))
        commands.append(
            shlex.join(["kennfeld", "diff", root.name(first.path), root.name(other.path), *options])
        )
    return Comparison(sections=sections, commands=commands)


def _read(
    choices: Sequence[DatasetChoice],
    root: Root,
    study: OpenStudy | None,
    a2l: Path | None,
    encoding: str | None,
) -> dict[str, EcuDataset]:
    datasets = {}
    for choice in choices:
        name = f'variant "{choice.name}"' if choice.kind == "variant" else choice.name
        if name in datasets:
            raise InputError(f"{name} is named twice", remedy="choose each dataset once")
        with located(name):
            path = _file_of(choice, root, study)
        datasets[name] = read_calibration(path, a2l=a2l, encoding=encoding)
    return datasets


def _file_of(choice: DatasetChoice, root: Root, study: OpenStudy | None) -> Path:
    if choice.kind == "file":
        return root.path(choice.name)
    if study is None:
        raise InputError("no study is open")
    if choice.kind == "variant":
        return written_maps(open_variant(study, choice.name))
    return written_maps(study)


def written_maps(study: OpenStudy) -> Path:
    """The file with the study's maps or fitted tables; an error if they failed, or are out of date.

    It is in the format of the base, since that file holds the whole dataset.
    """
    last_run = study.finished()
    if not last_run.is_of(load_study(study.path)):
        raise InputError("the study or its data have changed since its last run", remedy="run it")
    base = base_dataset(study).path
    ending = base.suffix.lower() if base and base.suffix.lower() in DATASET_WRITERS else ".dcm"
    name = f"maps{ending}" if last_run.record.has_maps else f"tables{ending}"
    if name not in last_run.record.hashes:
        cause = "its maps failed their audit" if last_run.record.has_maps else "it has no maps"
        raise InputError(f"{cause}, so no dataset was written")
    return last_run.unchanged_file(name)
