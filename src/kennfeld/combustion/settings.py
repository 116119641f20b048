"""The settings of combustion models."""

from typing import Literal, Self, TypeAlias

from pydantic import Field, PositiveInt, model_validator

from kennfeld.combustion.correlations.charge import EngineData
from kennfeld.combustion.roles import Roles
from kennfeld.core.arrays import Floats
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.models.networks.mlp import MLP
from kennfeld.models.networks.trainer import Trainer
from kennfeld.models.recipe import Recipe

Family: TypeAlias = Literal["physics", "direct", "hybrid", "formula"]
CorrectorTrainer: TypeAlias = Literal["bayes", "swarm"]
Part: TypeAlias = Literal["soc", "burn_duration", "wiebe_factor", "ca50", "imep", "other", "corrector"]

HIDDEN_UNITS = {"soc": 5, "burn_duration": 30, "wiebe_factor": 5, "ca50": 30}
OTHER_HIDDEN_UNITS = 15
MIN_HIDDEN_UNITS = 3
MIN_ROWS_PER_WEIGHT = 3  # with fewer, even Bayesian training fits the noise


class Adapt(Settings):
    """How the constants follow measurements.

    Attributes:
        forgetting: The factor by which the weight of a measurement falls with each later one.
        outlier: A measurement this many standard deviations off is not learnt from.
        memory: For consecutive cycles: also predict from the errors of so many earlier cycles, and from
            the last change of the inputs. The training rows must then be in time order.

    Example:
        >>> Adapt(forgetting=0.95, memory=2).outlier
        4.0
    """

    forgetting: float = Field(default=0.98, ge=0.6, le=1)
    outlier: float = Field(default=4.0, ge=2, le=100)
    memory: int = Field(default=0, ge=0, le=20)


class CombustionSettings(Recipe):
    """What `Combustion` takes.

    Attributes:
        transform: Always "none", since the links of a model are added in their own units.
        robust: Always false: every row has full weight.
        roles: The channel that plays each part.
        family: "physics" fits correlations. "direct" gives each output a network. "hybrid" feeds networks
            of the start and the duration of combustion into the Wiebe relation. "formula" gives each output
            a short quadratic, which `CombustionModel.formula` writes out.
        engine: The geometry and the fuel, which the physics family needs.
        delay: The form of the chemical ignition delay. "corrected" is the inverse of the sum of the
            reactions' rates. "printed" is that sum itself, taken as degrees.
        imep_constants: "regressor" lets the cycle's four constants vary with the operating point.
        wiebe_factor: "regressor" lets the Wiebe factor of each burn angle vary with the operating point.
        max_terms: The maximum number of terms in each polynomial of the formula family, the constant
            included.
        starts: From how many starting points each correlation is fitted.
        corrector: Add networks that predict the errors of CA50 and IMEP: from the model's "output", or
            from the "inputs" as well. Default: "inputs" for the hybrid, else "none".
        corrector_trainer: "bayes" is Levenberg-Marquardt with Bayesian regularisation. "swarm" is particle
            swarm optimisation, for a corrector of one hidden layer.
        hidden: The units of each hidden layer, by network. Default: one layer, with 5 units for the SOC
            and the Wiebe factor, 30 for the burn duration and CA50, and 15 for the rest. With fewer than
            three rows for each weight, all but the Wiebe factor get fewer units, down to 3.
        trainer: How all networks but the correctors are trained.
        direct_trainer: Replaces `trainer` for the direct family.
        epochs: The maximum number of training epochs of each network.
        adapt: How the constants follow measurements in `step` and `adapt`.
        ensemble: How many networks are trained and averaged in place of each one.
    """

    transform: Literal["none"] = "none"
    robust: Literal[False] = False
    family: Family = "hybrid"
    roles: Roles = Field(default_factory=Roles)
    engine: EngineData | None = None
    delay: Literal["corrected", "printed"] = "corrected"
    imep_constants: Literal["regressor", "constant"] = "regressor"
    wiebe_factor: Literal["regressor", "constant"] = "regressor"
    max_terms: int = Field(default=15, ge=2, le=100)
    starts: int = Field(default=4, ge=1, le=1000)
    corrector: Literal["none", "output", "inputs"] | None = None
    corrector_trainer: CorrectorTrainer = "bayes"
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
                "the physics family needs engine",
                remedy="give its bore_mm, stroke_mm, rod_mm, compression_ratio and cylinders",
            )
        return self

    @model_validator(mode="after")
    def _swarm_has_one_layer(self) -> Self:
        layers = len(self.hidden.get("corrector", ()))
        if self.corrector_trainer == "swarm" and layers > 1:
            raise InputError(
                f"a swarm trains one hidden layer, and hidden.corrector has {layers}",
                remedy='give one, or use corrector_trainer = "bayes"',
            )
        return self

    @property
    def correction(self) -> str:
        """`corrector`, or its default."""
        return self.corrector or ("inputs" if self.family == "hybrid" else "none")

    def network(self, part: Part, x: Floats) -> MLP:
        """The recipe of one network, for these rows of its inputs."""
        weights_per_unit = x.shape[1] + 2  # one for each input, a bias, and one to the output
        affordable = max(len(x) // (MIN_ROWS_PER_WEIGHT * weights_per_unit), MIN_HIDDEN_UNITS)
        units = min(HIDDEN_UNITS.get(part, OTHER_HIDDEN_UNITS), affordable)
        if part == "wiebe_factor":  # it also takes up the errors of the networks before it
            units = HIDDEN_UNITS[part]
        trainer = self.trainer
        if part == "corrector":
            trainer = "bayes"
        elif self.family == "direct" and self.direct_trainer:
            trainer = self.direct_trainer
        return MLP(
            hidden=self.hidden.get(part, (units,)),
            trainer=trainer,
            epochs=self.epochs,
            ensemble=self.ensemble,
            patience=6,
            seed=self.seed,
        )
