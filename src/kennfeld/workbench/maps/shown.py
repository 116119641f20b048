"""The tables of a study's last run, with the hand edits as they stand now."""

import threading
from dataclasses import dataclass, field
from functools import lru_cache

from kennfeld.calibrate.maps.broken_cells import broken_cells
from kennfeld.calibrate.maps.problem import MapProblem
from kennfeld.calibrate.maps.result import Calibration, edited
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags
from kennfeld.core.errors import InputError, suggestion
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model
from kennfeld.models.tables.recipe import Tables
from kennfeld.study.folder import MAP_FILES, TABLE_FILES
from kennfeld.study.schema import Study
from kennfeld.study.stages.model import ModelSection
from kennfeld.workbench.last_run import LastRun
from kennfeld.workbench.maps.judgement import Judgement, judge
from kennfeld.workbench.maps.tables import ShownTable, calibrated_tables, editable_tables, tables_of_model
from kennfeld.workbench.open_study import OpenStudy

MAX_REMEMBERED_RUNS = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class ShownMaps:
    """What the Maps view shows.

    Attributes:
        is_stale: The study has changed in more than hand edits since the run. Nothing can be edited then.
        judgement: The audit with the hand edits. None for stale maps, and for fitted tables.
        files: The files with these very values. Empty unless they passed and belong to the study.
    """

    tables: list[ShownTable] = field(default_factory=list)
    is_stale: bool = False
    judgement: Judgement | None = None
    files: list[str] = field(default_factory=list)

    def table(self, label: str) -> ShownTable:
        """The table of this label, to be changed."""
        if self.is_stale:
            raise InputError("the maps do not belong to the study as it stands", remedy="run it")
        by_label = {table.label: table for table in self.tables}
        if label not in by_label:
            raise InputError(f"there is no table {label}", remedy=suggestion(label, by_label))
        return by_label[label]


def shown_maps(study: OpenStudy) -> ShownMaps:
    """The calibrated tables or, without a calibration, the fitted ones. Empty if the last run has neither."""
    last_run = study.last_run
    if last_run is None:
        return ShownMaps()
    preview = study.preview
    files = []
    if last_run.is_of(preview.study):
        files = [name for name in (*MAP_FILES, *TABLE_FILES) if name in last_run.record.hashes]

    if not last_run.record.has_maps:
        return _fitted_tables(last_run, preview.study, files)
    settings = preview.calibrate
    if settings is None or preview.problem or not last_run.is_of(preview.study, but_for_edits=True):
        return ShownMaps(tables=calibrated_tables(last_run.optimised), is_stale=True)
    auditor = _auditor(last_run)
    calibration = auditor.with_edits(settings)
    broken = auditor.broken_cells(calibration, settings)
    other_cautions = last_run.record.cautions_beside_maps
    return ShownMaps(
        tables=editable_tables(calibration, last_run.optimised, settings, broken),
        judgement=judge(calibration, last_run.optimised, settings, model_of(last_run), other_cautions),
        files=[name for name in files if name in MAP_FILES],
    )


def model_of(last_run: LastRun) -> Model | DynamicModel:
    """The model of a run that has optimised maps, which is always of one of these kinds."""
    model = last_run.model
    assert isinstance(model, Model | DynamicModel)
    return model


def _fitted_tables(last_run: LastRun, study: Study | None, files: list[str]) -> ShownMaps:
    # A run writes no tables that the data do not determine, and none are shown.
    if not any(name in last_run.record.hashes for name in TABLE_FILES):
        return ShownMaps()
    model = last_run.model
    assert isinstance(model, Model)
    is_stale = not last_run.is_of(study)
    recipe = None
    if study and not is_stale and isinstance(study.model, ModelSection):
        recipe = study.model.recipe
    tables = tables_of_model(model, recipe if isinstance(recipe, Tables) else None)
    return ShownMaps(tables=tables, is_stale=is_stale, files=files)


class _Auditor:
    """Audits hand edits of one run's maps. It keeps the bound problem, and the latest result."""

    def __init__(self, last_run: LastRun) -> None:
        self._last_run = last_run
        self._lock = threading.Lock()
        self._problem: MapProblem | None = None
        self._edits: object = None
        self._latest = last_run.optimised

    def with_edits(self, settings: Calibrate) -> Calibration:
        """The maps with the edits of these settings, which are otherwise the run's."""
        edits = [table.edits for table in settings.optimised]
        if not any(edits):
            return self._last_run.optimised
        with self._lock:
            if edits != self._edits:
                self._latest = edited(self._last_run.optimised, self._bound(settings), settings)
                self._edits = edits
            return self._latest

    def broken_cells(self, calibration: Calibration, settings: Calibrate) -> list[dict[str, Flags]]:
        """By table and rule, the cells that break it. Maps that pass need no bound problem for that."""
        if calibration.audit.passed:
            return [{} for _ in calibration.tables]
        with self._lock:
            return broken_cells(calibration, self._last_run.optimised, self._bound(settings))

    def _bound(self, settings: Calibrate) -> MapProblem:
        if self._problem is None:
            self._problem = MapProblem.of(model_of(self._last_run), settings.unedited())
        return self._problem


@lru_cache(maxsize=MAX_REMEMBERED_RUNS)
def _auditor(last_run: LastRun) -> _Auditor:
    return _Auditor(last_run)
