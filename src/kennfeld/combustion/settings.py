"""The settings of combustion models."""

from typing import Literal, Self, TypeAlias

from pydantic import Field, PositiveInt, model_validator

from kennfeld.combustion.charge import EngineData
from kennfeld.combustion.roles import Roles
from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.models.networks.mlp import MLP
from kennfeld.models.networks.trainer import Trainer
from kennfeld.models.recipe import Recipe

Family: TypeAlias = Literal["physics", "direct", "hybrid"]
Part: TypeAlias = Literal["soc", "burn_duration", "ca50", "imep", "other", "corrector"]

_UNITS, _OTHER_UNITS, _FEWEST_UNITS = {"soc": 5, "burn_duration": 30, "ca50": 30}, 15, 3
_ROWS_A_WEIGHT = 3  # with fewer, even Bayesian training fits the noise


class Adapt(Settings):
    """How the constants follow measurements.

    Attributes:
        forgetting: What a measurement's weight is multiplied by at each later one.
        outlier: A measurement this many standard deviations off is not learnt from.
        memory: For consecutive cycles: also predict from the errors of so many earlier cycles, and from
            the last change of the inputs. The training rows must then be in time order.
    """

    forgetting: float = Field(default=0.98, ge=0.6, le=1)
    outlier: float = Field(default=4.0, ge=2, le=100)
    memory: int = Field(default=0, ge=0, le=20)


class CombustionSettings(Recipe):
    """What `Combustion` takes.

    Attributes:
        family: "physics" fits correlations. "direct" gives each output a network. "hybrid" feeds networks
            of the start and the duration of combustion into the Wiebe relation.
        engine: For the physics family.
        delay: The form of the ignition delay.
        imep_constants: "regressor" lets the cycle's four constants vary with the operating point.
        starts: Of the fit of each correlation.
        corrector: Add networks that predict the errors of CA50 and IMEP: from the model's "output", or
            from the "inputs" as well. Default: "inputs" for the hybrid, else "none".
        hidden: The units of each hidden layer, by network. Default: 5 for the SOC, 30 for the burn duration
            and CA50, 15 for the rest; but at most a weight for every three rows.
        trainer: Of all networks but the correctors, which are Bayesian; `direct_trainer` overrides it.
        ensemble: How many networks are averaged for each.
    """

    transform: Literal["none"] = "none"
    robust: Literal[False] = False
    family: Family = "hybrid"
    roles: Roles = Field(default_factory=Roles)
    engine: EngineData | None = None
    delay: Literal["corrected", "printed"] = "corrected"
    imep_constants: Literal["regressor", "constant"] = "regressor"
    starts: int = Field(default=4, ge=1, le=1000)
    corrector: Literal["none", "output", "inputs"] | None = None
    hidden: dict[Part, tuple[PositiveInt, ...]] = Field(default_factory=dict)
    trainer: Trainer = "bayes"
    direct_trainer: Trainer | None = None
    epochs: PositiveInt = 100
    ensemble: int = Field(default=1, ge=1, le=100)
    adapt: Adapt = Field(default_factory=Adapt)

    @model_validator(mode="after")
    def _has_an_engine(self) -> Self:
        if self.family == "physics" and self.engine is None:
            raise InputError(
                "the physics family needs engine; give its bore_mm, stroke_mm, rod_mm, compression_ratio "
                "and cylinders"
            )
        return self

    @property
    def correction(self) -> str:
        """`corrector`, or its default."""
        return self.corrector or ("inputs" if self.family == "hybrid" else "none")

    def network(self, part: Part, x: Floats) -> MLP:
        """The recipe of one network, for these rows of its inputs."""
        affordable = max(len(x) // (_ROWS_A_WEIGHT * (x.shape[1] + 2)), _FEWEST_UNITS)
        trainer = self.direct_trainer if self.family == "direct" and self.direct_trainer else self.trainer
        return MLP(
            hidden=self.hidden.get(part, (min(_UNITS.get(part, _OTHER_UNITS), affordable),)),
            trainer="bayes" if part == "corrector" else trainer,
            epochs=self.epochs,
            ensemble=self.ensemble,
            patience=6,
            seed=self.seed,
        )
