"""Named variants of a study.

The variant "lean" of `engine.toml` is the study file `engine.lean.toml` beside it. Its file names therefore
mean the same, and `kennfeld run engine.lean.toml` reproduces it. It starts with a copy of the study's
results, so that nothing is fitted, simulated or measured again.
"""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any

from kennfeld.calibrate.problem.units import FormulaUnits
from kennfeld.core import generated
from kennfeld.core.errors import InputError, shortened
from kennfeld.core.files import read_bytes, write_atomically
from kennfeld.report.page import count, with_unit
from kennfeld.study.folder import RunFolder
from kennfeld.study.record import RECORD
from kennfeld.study.runner import default_folder
from kennfeld.study.stages.bench import JOURNAL
from kennfeld.workbench.changes import Change
from kennfeld.workbench.last_run import LastRun
from kennfeld.workbench.maps.shown import model_of
from kennfeld.workbench.open_study import OpenStudy

MAX_NAME_LENGTH = 40
DELETED = ".deleted-variants"  # with a dot, so that the workbench lists nothing in it
_NAME = re.compile(r"\w(?:[\w +-]*\w)?")


def variant_paths(study: OpenStudy) -> dict[str, Path]:
    """By name, the study's variants, from the oldest to the newest."""
    prefix = f"{study.path.stem}."
    found = {}
    for path in study.path.parent.iterdir():
        name = path.stem.removeprefix(prefix)
        is_variant = path.suffix == ".toml" and path.stem.startswith(prefix) and _NAME.fullmatch(name)
        if is_variant and path.is_file() and not path.is_symlink():
            found[name] = path
    return dict(sorted(found.items(), key=lambda item: (item[1].stat().st_mtime_ns, item[0])))


def open_variant(study: OpenStudy, name: str) -> OpenStudy:
    """The variant of this name, as a study of its own."""
    paths = variant_paths(study)
    if name not in paths:
        raise InputError(f'there is no variant "{name}"', remedy="its file may have been moved or deleted")
    return OpenStudy(study.root, study.root.path(paths[name]))


def keep_variant(study: OpenStudy, name: str) -> Path:
    """Keep the study as it stands, with its results, under this name. No file is replaced."""
    if not _NAME.fullmatch(name) or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f'"{name}" cannot be part of a file name',
            value=name,
            remedy=f"use up to {MAX_NAME_LENGTH} letters, digits, spaces and hyphens",
        )
    path = study.root.path(study.path.with_name(f"{study.path.stem}.{name}.toml"))
    folder = default_folder(path)
    # Windows and macOS do not tell names apart by their case.
    taken = {other.name.casefold() for other in path.parent.iterdir()}
    for new in (path, folder):
        if new.name.casefold() in taken:
            raise InputError(f"{new.name} exists already", value=name, remedy="choose another name")

    # While the folder is claimed, no run replaces the results that are being copied.
    with study.lock, study.finished().folder.claimed():
        last_run = study.current_run()
        try:
            _copy_results(last_run, path)
        except OSError as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise InputError(f"{folder.name} cannot be written ({error})", remedy="check the disk") from None
        write_atomically(path, read_bytes(study.path))
    return path


def _copy_results(last_run: LastRun, variant: Path) -> None:
    """Only what the run has written: its folder may be the study's own, with the data and other studies."""
    source = last_run.folder
    target = RunFolder(default_folder(variant))
    target.path.mkdir()
    for name in (*last_run.record.hashes, generated.RECORD, JOURNAL):
        file = source.confine(source.path / Path(name).name)
        if file.is_file():
            shutil.copy2(file, target.path)
    shutil.copytree(source.cache, target.cache, symlinks=True, ignore=shutil.ignore_patterns("lock"))
    if source.runs.is_dir():
        shutil.copytree(source.runs, target.runs, symlinks=True)
    record = last_run.record.model_copy(update={"study": os.path.relpath(variant, target.path)})
    write_atomically(target.cache / RECORD, record.model_dump_json().encode())


def delete_variant(study: OpenStudy, name: str) -> Path:
    """Move the variant's file and its results into a new folder under `DELETED`, and return that.

    Nothing is erased: the file may have been written by hand, and the results may hold measurements.
    """
    path = open_variant(study, name).path
    results = default_folder(path)
    for source in study.preview.inputs:
        if source.resolve().is_relative_to(results.resolve()):
            raise InputError(
                f'this study reads {source.name} from the results of "{name}"',
                remedy="choose another file there first",
            )
    if results.is_dir():
        with RunFolder(results, root=study.root.folder).claimed():
            pass  # the claim is refused while the variant is being run

    target = study.root.unused(path.parent / DELETED, name)
    try:
        target.mkdir(parents=True)
        # The folder goes first. If a program holds one of its files open, the variant then stays whole.
        if results.is_dir():
            results.rename(target / results.name)
        path.rename(target / path.name)
    except OSError as error:
        raise InputError(
            f'"{name}" cannot be moved ({error.strerror})', remedy="close the programs that use its files"
        ) from None
    return target


def changes_between(old: dict[str, Any], new: dict[str, Any], path: tuple[str, ...] = ()) -> list[Change]:
    """The fewest keys to change so that one study's content becomes another's.

    Example:
        >>> old = {"calibrate": {"limits": ["knock <= 1"], "smoothness": 2}}
        >>> new = {"calibrate": {"limits": ["knock <= 0.8"]}}
        >>> [(change.path, change.value) for change in changes_between(old, new)]
        [(['calibrate', 'smoothness'], None), (['calibrate', 'limits'], ['knock <= 0.8'])]
    """
    changes = [Change(path=[*path, key]) for key in old if key not in new]
    for key, value in new.items():
        before = old.get(key)
        if isinstance(before, dict) and isinstance(value, dict) and _keeps_order(before, value, (*path, key)):
            changes += changes_between(before, value, (*path, key))
        elif isinstance(value, dict) or before != value:
            changes.append(Change(path=[*path, key], value=value))
    return changes


def _keeps_order(old: dict[str, Any], new: dict[str, Any], path: tuple[str, ...]) -> bool:
    """Would changing single keys give the new order? It counts where keys are names, as x and y of `axes`."""
    has_named_keys = path[-1] in ("axes", "maps", "tables", "parameters", "functions", "factors", "channels")
    patched = [key for key in old if key in new] + [key for key in new if key not in old]
    return not has_named_keys or patched == list(new)


def differences_in_words(own: dict[str, Any], variant: dict[str, Any]) -> list[str]:
    """The variant's settings that are not the study's own.

    Example:
        >>> own = {"calibrate": {"limits": ["knock <= 1", "NOx <= 400"], "smoothness": 2}}
        >>> differences_in_words(own, {"calibrate": {"limits": ["knock <= 0.8", "NOx <= 400"]}})
        ['smoothness: not set', 'limits: knock <= 0.8; not knock <= 1']
    """
    lines = []
    for change in changes_between(own, variant):
        if change.value is None:
            text = "not set"
        elif change.path == ["calibrate", "limits"] and isinstance(change.value, list):
            limits = own["calibrate"].get("limits", [])
            added = [limit for limit in change.value if limit not in limits]
            dropped = [f"not {limit}" for limit in limits if limit not in change.value]
            text = "; ".join(map(str, added + dropped)) or "in another order"
        elif change.path[-1] in ("edits", "pinned") and isinstance(change.value, list):
            text = count(len(change.value), "cell")
        else:
            text = shortened(json.dumps(change.value, ensure_ascii=False, default=str))
        place = " ".join(str(key) for key in change.path if key != "calibrate") or "maps"
        lines.append(f"{place}: {text}")
    return lines


def result_in_words(variant: OpenStudy) -> list[str]:
    """The verdict of the variant's last run and, if it has optimised maps, their objective."""
    last_run = variant.finished()
    verdict = last_run.record.overview.verdict
    lines = [verdict.headline] if verdict else []
    calibration = json.loads(read_bytes(last_run.unchanged_file(generated.RESULTS))).get("calibration")
    if calibration:
        section = variant.document.content()["calibrate"]
        goal = section.get("minimize") or section.get("maximize") or "objective"
        unit = FormulaUnits.of(model_of(last_run)).of_objective(goal)
        lines.append(f"{goal}: {with_unit(calibration['objective'], unit, 5)}, predicted")
    return lines
