"""What a run returns."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from kennfeld.calibrate.live.result import LiveTest
from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.points.optimiser import Optimisation
from kennfeld.calibrate.verify.confirmation import Confirmation
from kennfeld.calibrate.verify.evaluation import Evaluation
from kennfeld.calibrate.verify.true_front import TrueFront
from kennfeld.calibrate.verify.true_loss import TrueLoss
from kennfeld.combustion import CombustionComparison, Controller, ControlTrial, TraceTable
from kennfeld.core.dataset import Dataset
from kennfeld.design import Drift, Plan, Screening, SobolIndices
from kennfeld.engines import Comparison, Engine, EngineFit, Simulation
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.gp.prior.differences import PriorComparison
from kennfeld.models.model import Model
from kennfeld.models.sweeps.result import FittedSweeps
from kennfeld.models.validation import Validation
from kennfeld.models.validation.acceptance import Acceptance, LearningCurve
from kennfeld.models.validation.comparison import ModelComparison
from kennfeld.report.page import Section
from kennfeld.study.stage import latest
from kennfeld.study.stages.calibrate import UneditedMaps
from kennfeld.study.stages.data import Measurements
from kennfeld.study.stages.logs import Drives
from kennfeld.study.stages.screen import Drifts, Screenings
from kennfeld.study.stages.suggest import SuggestedRuns
from kennfeld.study.stages.torque_structure import TorqueStructure
from kennfeld.study.stages.validation import Acceptances
from kennfeld.thermal.comparison import ThermalComparison
from kennfeld.thermal.predictive.trials import CoolingTrials

Wanted = TypeVar("Wanted")


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """A run's results. Those of a stage that did not run are None, or empty.

    Attributes:
        title: That of the study, or the name of its file.
        folder: The run folder.
        files: What was written into it.
        kept: Where files that no run wrote, or that were edited, were moved to make room.
        sections: The report's content.
        summary: The content of `results.json`.
        failure: Which limits cannot be met; empty if all can.
        results: All that the stages returned. `find` and the properties pick from it.
    """

    title: str
    folder: Path
    files: list[Path]
    kept: list[Path]
    sections: list[Section]
    summary: dict[str, Any] = field(default_factory=dict)
    failure: str = ""
    results: Sequence[object] = ()

    def __repr__(self) -> str:
        return f"<Result of {self.title!r} in {self.folder}>"

    def find(self, kind: type[Wanted]) -> Wanted | None:
        """The latest result of this type, if a stage returned one."""
        return latest(kind, self.results)

    @property
    def plan(self) -> Plan | None:
        """The test plan of `[design]`."""
        return self.find(Plan)

    @property
    def engine(self) -> Engine | None:
        """The virtual engine, as fitted if it was."""
        return self.find(Engine)

    @property
    def comparison(self) -> Comparison | None:
        """The simulator against the bench; after a fit, by its left-out errors if it has any."""
        return self.find(Comparison)

    @property
    def engine_fit(self) -> EngineFit | None:
        """The fit of the virtual engine to the bench."""
        return self.find(EngineFit)

    @property
    def simulation(self) -> Simulation | None:
        """The simulated runs, and those that failed."""
        return self.find(Simulation)

    @property
    def live_test(self) -> LiveTest | None:
        """The runs and readings of `[bench]`."""
        return self.find(LiveTest)

    @property
    def pressure(self) -> TraceTable | None:
        """The analysis of `[pressure]`."""
        return self.find(TraceTable)

    @property
    def data(self) -> Dataset | None:
        """The rows that were used, with the study's `[channels]`."""
        measurements = self.find(Measurements)
        return measurements.data if measurements else None

    @property
    def simulated(self) -> bool:
        """Do the rows or drives come from a simulator?"""
        sources = (self.find(Measurements), self.find(Drives), self.model, self.dynamic_model)
        return any(source is not None and source.simulated for source in sources)

    @property
    def sweeps(self) -> FittedSweeps | None:
        """The sweeps with their curves and features."""
        return self.find(FittedSweeps)

    @property
    def torque_structure(self) -> TorqueStructure | None:
        """The maps with the efficiency curve and the inverse table."""
        return self.find(TorqueStructure)

    @property
    def screenings(self) -> dict[str, Screening]:
        """The analysis of variance, by response."""
        screenings = self.find(Screenings)
        return screenings.responses if screenings else {}

    @property
    def drifts(self) -> dict[str, Drift]:
        """The drift of the reference point, by response."""
        drifts = self.find(Drifts)
        return drifts.responses if drifts else {}

    @property
    def sobol(self) -> SobolIndices | None:
        """The share of each input in the model's variance."""
        return self.find(SobolIndices)

    @property
    def model(self) -> Model | None:
        """The fitted or saved model, as in `model.kfm`."""
        return self.find(Model)

    @property
    def validation(self) -> Validation | None:
        """Its scores on unseen rows. A saved model has none."""
        return self.find(Validation)

    @property
    def prior(self) -> PriorComparison | None:
        """How far the model follows its prior, and where the two differ."""
        return self.find(PriorComparison)

    @property
    def model_comparison(self) -> ModelComparison | None:
        """The scores of the kinds under `compare`, after those of the study's own."""
        return self.find(ModelComparison)

    @property
    def acceptance(self) -> dict[str, Acceptance]:
        """The unseen rows within the tolerances, by response."""
        acceptances = self.find(Acceptances)
        return acceptances.responses if acceptances else {}

    @property
    def learning_curve(self) -> LearningCurve | None:
        """The model's errors over the number of fitted rows."""
        return self.find(LearningCurve)

    @property
    def combustion(self) -> CombustionComparison | None:
        """The comparison of `[combustion]`."""
        return self.find(CombustionComparison)

    @property
    def controller(self) -> Controller | None:
        """The controller of `[control]`."""
        return self.find(Controller)

    @property
    def control_trial(self) -> ControlTrial | None:
        """Its trial on the virtual engine."""
        return self.find(ControlTrial)

    @property
    def thermal(self) -> ThermalComparison | None:
        """The comparison of `[thermal]`."""
        return self.find(ThermalComparison)

    @property
    def dynamic_model(self) -> DynamicModel | None:
        """The model of `[thermal]`, or of `[model]` with logs, that was saved."""
        return self.find(DynamicModel)

    @property
    def cooling(self) -> CoolingTrials | None:
        """The controller of `[cooling]`, and its trials."""
        return self.find(CoolingTrials)

    @property
    def confirmation(self) -> Confirmation | None:
        """The model beside the bench results of `[confirm]`."""
        return self.find(Confirmation)

    @property
    def optimisation(self) -> Optimisation | None:
        """The optima or fronts of `[optimize]`."""
        return self.find(Optimisation)

    @property
    def true_front(self) -> TrueFront | None:
        """The front, run on the virtual engine."""
        return self.find(TrueFront)

    @property
    def calibration(self) -> Calibration | None:
        """The maps and their audit."""
        return self.find(Calibration)

    @property
    def optimised(self) -> Calibration | None:
        """The same, before any cell was edited by hand."""
        unedited = self.find(UneditedMaps)
        return unedited.calibration if unedited else None

    @property
    def evaluation(self) -> Evaluation | None:
        """The datasets that `evaluate` audited."""
        return self.find(Evaluation)

    @property
    def true_loss(self) -> TrueLoss | None:
        """The maps, run on the virtual engine."""
        return self.find(TrueLoss)

    @property
    def suggested(self) -> Dataset | None:
        """The runs to measure next."""
        suggested = self.find(SuggestedRuns)
        return suggested.runs if suggested else None


def plain(tree: Any) -> Any:
    """Dataclasses, settings and arrays as strict JSON values; a number that is not finite becomes None."""
    if isinstance(tree, BaseModel):
        return plain(tree.model_dump(exclude_none=True))
    if dataclasses.is_dataclass(tree):
        return {each.name: plain(getattr(tree, each.name)) for each in dataclasses.fields(tree)}
    if isinstance(tree, Mapping):
        return {str(key): plain(value) for key, value in tree.items()}
    if isinstance(tree, np.ndarray | np.generic):
        if tree.dtype.kind == "f" and np.isfinite(tree).all():
            return tree.tolist()  # much faster than a visit to each number
        return plain(tree.tolist())
    if isinstance(tree, list | tuple):
        return [plain(item) for item in tree]
    if isinstance(tree, Path):
        return str(tree)
    if isinstance(tree, float) and not math.isfinite(tree):
        return None
    return tree
