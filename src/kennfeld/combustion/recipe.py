"""The recipe of physical, neural and hybrid combustion models."""

import logging
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Literal

import numpy as np

from kennfeld.combustion.adaptive.constants import Adaptation
from kennfeld.combustion.chain import Chain
from kennfeld.combustion.correctors import CORRECTED, corrected, out_of_fold
from kennfeld.combustion.model import CombustionModel
from kennfeld.combustion.settings import CombustionSettings
from kennfeld.core.parallel import one_blas_thread
from kennfeld.core.progress import Progress, silent
from kennfeld.design import Design
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.training import Training
from kennfeld.models.model import Model

logger = logging.getLogger(__name__)


class Combustion(CombustionSettings):
    """Models of CA50 and IMEP. The measured SOC and burn duration are outputs too, never inputs.

    An output with no role, such as NOx, gets a network of its own.

    Attributes:
        kind: Selects this recipe in `[model]`.

    Example:
        >>> import numpy as np
        >>> injection = np.linspace(0, 10, 40)
        >>> data = {"injection [deg]": injection, "ca50 [deg]": 15 - injection + 0.1 * np.sin(9 * injection)}
        >>> model = Combustion(family="direct").fit(data, inputs=["injection"], outputs=["ca50"])
        >>> model.predict({"injection": [4]})["ca50"].round()
        array([11.])
    """

    kind: Literal["combustion"] = "combustion"

    def fit(
        self,
        data: Any,
        *,
        inputs: Sequence[str],
        outputs: Sequence[str],
        groups: str | None = None,
        design: Design | None = None,
        progress: Progress = silent,
    ) -> CombustionModel:
        """Fit the model. Rows that cannot be used are named in a `DataWarning`.

        Args:
            data: A Dataset, a dict of arrays or a data frame. Channels with a role need their units.
            inputs: Names of the input channels.
            outputs: Names of the responses, with the measured SOC and burn duration.
            groups: A column whose equal values mark related rows, which are held out together.
            design: The plan that the runs followed. Its ranges and constraints bound the measured region.
            progress: Called as the responses are finished.

        Returns:
            A model that predicts as any other does, and can also follow measurements.

        Example:
            See `Combustion`, whose example fits a model and predicts with it.
        """
        model = super().fit(
            data, inputs=inputs, outputs=outputs, groups=groups, design=design, progress=progress
        )
        assert isinstance(model, CombustionModel)
        return model

    def check(self, training: Training) -> None:
        super().check(training)
        Chain.checked(self, training, training.coded)

    def train(
        self, training: Training, *, workers: int | None = None, progress: Progress = silent
    ) -> CombustionModel:
        with one_blas_thread():
            model = super().train(training, workers=workers, progress=progress)
            x = model.boundary.code(model.boundary.points)
            by_output = Chain(self, training, training.coded).roles
            roles = tuple(by_output.get(at, "") for at in range(len(model.responses)))
            adaptation = Adaptation.of(model.responses, roles, x, self.adapt)
        static = {field.name: getattr(model, field.name) for field in fields(Model)}
        return CombustionModel(**static, adaptation=adaptation)

    def _fit_all(self, training: Training, workers: int | None, progress: Progress) -> list[Candidate]:
        chain = Chain.checked(self, training, training.coded)
        candidates = []
        for output, channel in enumerate(training.outputs):
            logger.info("Fitting the %s model of %s", self.family, channel.name)
            progress("Fitting", output, len(training.outputs))
            candidates.append(chain.candidate(output))
        # A constant response has no scale, and no error to correct.
        outputs = [
            at for at, role in chain.roles.items() if role in CORRECTED and candidates[at].transform.scale
        ]
        if self.correction != "none" and outputs:
            logger.info("Fitting the correctors")
            inputs = len(training.inputs) if self.correction == "inputs" else 0
            for at, predicted in zip(outputs, out_of_fold(chain, outputs).T, strict=True):
                known = ~np.isnan(training.y[:, at])
                candidates[at] = corrected(self, inputs, candidates[at], predicted[known])
        progress("Fitting", len(candidates), len(candidates))
        return candidates
