"""What a run returns."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from kennfeld.calibrate.calibration import Calibration
from kennfeld.calibrate.confirmation import Confirmation
from kennfeld.calibrate.points.optimiser import Optimisation
from kennfeld.calibrate.points.truth import TrueFront
from kennfeld.calibrate.truth import TrueLoss
from kennfeld.combustion import Comparison as CombustionComparison
from kennfeld.combustion import TraceTable
from kennfeld.core.dataset import Dataset
from kennfeld.design import Drift, Plan, Screening, SobolIndices
from kennfeld.engines import Comparison, Engine, EngineFit, Simulation
from kennfeld.models.acceptance import Acceptance, LearningCurve
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model
from kennfeld.models.validation import Validation
from kennfeld.report.page import Section
from kennfeld.thermal.comparison import ThermalComparison


@dataclass(repr=False, eq=False)
class Result:
    """A run's results. Those of a stage that did not run are None.

    Attributes:
        files: What was written into `folder`.
        kept: Where files that no run wrote, or that were edited, were moved to make room.
        sections: The report's content.
        summary: The content of `results.json`.
        failure: Which limits cannot be met; empty if all can.
        engine: The virtual engine, as fitted if it was.
        comparison: The simulator against the bench; after a fit, by the least flattering errors there are.
        data: The rows that were used, with the study's `[channels]`.
        optimised: `calibration` before any cell was edited by hand.
        simulated: Whether they come from a simulator.
    """

    title: str
    folder: Path
    files: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    failure: str = ""
    plan: Plan | None = None
    engine: Engine | None = None
    comparison: Comparison | None = None
    engine_fit: EngineFit | None = None
    simulation: Simulation | None = None
    pressure: TraceTable | None = None
    data: Dataset | None = None
    simulated: bool = False
    screenings: dict[str, Screening] = field(default_factory=dict)
    drifts: dict[str, Drift] = field(default_factory=dict)
    sobol: SobolIndices | None = None
    validation: Validation | None = None
    acceptance: dict[str, Acceptance] = field(default_factory=dict)
    learning_curve: LearningCurve | None = None
    model: Model | None = None
    combustion: CombustionComparison | None = None
    thermal: ThermalComparison | None = None
    dynamic_model: DynamicModel | None = None
    optimisation: Optimisation | None = None
    true_front: TrueFront | None = None
    confirmation: Confirmation | None = None
    calibration: Calibration | None = None
    optimised: Calibration | None = None
    true_loss: TrueLoss | None = None
    suggested: Dataset | None = None

    @property
    def is_refuted(self) -> bool:
        """Has the bench shown that the model cannot be trusted with a limit?"""
        return bool(self.confirmation and self.confirmation.failure)

    def __repr__(self) -> str:
        return f"<Result of {self.title!r} in {self.folder}>"


def plain(tree: Any) -> Any:
    """Dataclasses, settings and arrays as strict JSON values; a number that is not finite becomes None."""
    if isinstance(tree, BaseModel):
        return plain(tree.model_dump(exclude_none=True))
    if dataclasses.is_dataclass(tree):
        return {f.name: plain(getattr(tree, f.name)) for f in dataclasses.fields(tree)}
    if isinstance(tree, Mapping):
        return {str(key): plain(value) for key, value in tree.items()}
    if isinstance(tree, np.ndarray | np.generic):
        return tree.tolist() if tree.dtype.kind == "f" and np.isfinite(tree).all() else plain(tree.tolist())
    if isinstance(tree, list | tuple):
        return [plain(item) for item in tree]
    return None if isinstance(tree, float) and not math.isfinite(tree) else tree
