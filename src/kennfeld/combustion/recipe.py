"""The recipe of physical, neural and hybrid combustion models."""

from dataclasses import fields
from typing import Any, Literal

import numpy as np

from kennfeld.combustion.adaptation import Adaptation
from kennfeld.combustion.chain import Chain
from kennfeld.combustion.correctors import CORRECTED, corrected, out_of_fold
from kennfeld.combustion.model import CombustionModel
from kennfeld.combustion.settings import CombustionSettings
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.training import Training
from kennfeld.models.model import Model


class Combustion(CombustionSettings):
    """Models of CA50 and IMEP. The measured SOC and burn duration are outputs too, never inputs.

    An output with no role, such as NOx, gets a network of its own.

    Example:
        >>> recipe = Combustion(family="hybrid", roles={"ca50": "MFB50"}, corrector="output")
        >>> recipe.fit(data, inputs=inputs, outputs=["soc", "burn_duration", "MFB50"])  # doctest: +SKIP
    """

    kind: Literal["combustion"] = "combustion"

    def fit(self, data: Any, **arguments: Any) -> CombustionModel:
        """See `Recipe.fit`."""
        model = super().fit(data, **arguments)
        assert isinstance(model, CombustionModel)
        return model

    def check(self, training: Training) -> None:
        super().check(training)
        Chain(self, training, training.boundary.code(training.x))

    def train(
        self, training: Training, *, workers: int | None = None, progress: Progress = silent
    ) -> CombustionModel:
        with one_blas_thread():
            model = super().train(training, workers=workers, progress=progress)
            x = model.boundary.code(model.boundary.points)
            by_output = Chain(self, training, training.boundary.code(training.x)).roles
            roles = tuple(by_output.get(at, "") for at in range(len(model.responses)))
            adaptation = Adaptation.of(model.responses, roles, x, self.adapt)
        return CombustionModel(
            **{f.name: getattr(model, f.name) for f in fields(Model)}, adaptation=adaptation
        )

    def _fit_all(self, training: Training, workers: int | None, progress: Progress) -> list[Candidate]:
        chain, candidates = Chain(self, training, training.boundary.code(training.x)), []
        for output in range(len(training.outputs)):
            progress("Fitting", output, len(training.outputs))
            candidates.append(chain.candidate(output))
        outputs = [
            at for at, role in chain.roles.items() if role in CORRECTED and candidates[at].transform.scale
        ]
        if self.correction != "none" and outputs:
            inputs = len(training.inputs) if self.correction == "inputs" else 0
            for at, predicted in zip(outputs, out_of_fold(chain, outputs).T, strict=True):
                known = ~np.isnan(training.y[:, at])
                candidates[at] = corrected(self, inputs, candidates[at], predicted[known])
        progress("Fitting", len(candidates), len(candidates))
        return candidates
