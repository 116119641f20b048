"""Several kinds of thermal model side by side, on the same trips."""

from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

from pydantic import Field, PositiveInt, model_validator

from kennfeld.core.errors import InputError, located
from kennfeld.core.settings import Settings
from kennfeld.models.dynamic.model import DynamicModel
from kennfeld.models.dynamic.networks.convlstm import ConvLSTM
from kennfeld.models.dynamic.networks.search import Sweep
from kennfeld.models.dynamic.networks.tcn import TCN
from kennfeld.models.dynamic.recipe import Signals
from kennfeld.models.dynamic.scores import HORIZON, HOT_DEGC, WARM_DEGC, TripEvaluation
from kennfeld.models.dynamic.trips import Trips
from kennfeld.thermal.circuit import Circuit, Thermostat
from kennfeld.thermal.cooling_circuit import CoolingRoles
from kennfeld.thermal.heat_network import HeatNetwork
from kennfeld.thermal.hybrid import Hybrid
from kennfeld.thermal.strategies import StrategyOutcome, controlled, outcome

Kind: TypeAlias = Literal["physics", "tcn", "convlstm", "residual", "hybrid"]

LOGGED = "as logged"
WITH_CIRCUIT = ("physics", "residual", "hybrid")


class Search(Settings):
    """How the shapes of "tcn" and "convlstm" are searched.

    Attributes:
        scheme: "published" trains the nine TCNs or ten ConvLSTMs of a published comparison.
        population: The shapes in each generation of the genetic algorithm.
        generations: How many generations follow the first.
    """

    scheme: Literal["genetic", "published"] = "genetic"
    population: int = Field(default=4, ge=4, le=1000)
    generations: int = Field(default=1, ge=0, le=1000)


class Thermal(Signals):
    """Virtual temperature sensors, fitted to the study's drives.

    Attributes:
        inputs: The channels that a model is given at each step.
        outputs: The temperatures that it predicts.
        model: The kind that is saved. It is chosen here, and never by the test trips.
        compare: Further kinds to score beside it.
        roles: Which channel is what, in the circuit of a car.
        network: A circuit of your own, in place of that of a car.
        hybrid: The settings of the kind "hybrid".
        convlstm: The settings of the kind "convlstm".
        search: Search the shapes of "tcn" and "convlstm".
        horizon: Beside the free run, the models are scored on predictions this many steps ahead.
        warm: The temperature that ends a warm-up, in degC.
        hot: The temperature from which an underestimate counts, in degC.
        tcn: The settings of the kind "tcn", and of the network in "residual".
        strategies: Each a set of controllers, by the command or thermostat that they replace.
    """

    model: Kind = "hybrid"
    compare: tuple[Kind, ...] = ()
    roles: CoolingRoles = CoolingRoles()
    network: Circuit | None = None
    hybrid: Hybrid = Hybrid()
    tcn: TCN = TCN()
    convlstm: ConvLSTM = ConvLSTM()
    search: Search | None = None
    horizon: PositiveInt = Field(default=HORIZON, le=3600)
    warm: float = WARM_DEGC
    hot: float = HOT_DEGC
    strategies: dict[str, dict[str, Thermostat]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if {"network", "roles"} & self.hybrid.model_fields_set:
            raise InputError(
                "all kinds share one circuit", remedy="move network or roles from hybrid up into [thermal]"
            )
        if self.tcn.store or self.convlstm.store:
            raise InputError("a study keeps stopped trainings in its run folder", remedy="remove store")
        for kind in ("hybrid", "tcn", "convlstm"):
            is_fitted = kind in self.kinds or (kind == "tcn" and "residual" in self.kinds)
            if kind in self.model_fields_set and not is_fitted:
                raise InputError(f'"{kind}" has settings, but is not fitted', remedy="add it to compare")
        if self.search and not {"tcn", "convlstm"} & set(self.kinds):
            raise InputError("search has nothing to work on", remedy='add "tcn" or "convlstm" to compare')
        if (self.strategies or self.network) and "physics" not in self.kinds:
            raise InputError("strategies and network need a heat network", remedy='add "physics" to compare')
        if LOGGED in self.strategies:
            raise InputError(f'"{LOGGED}" is the run without a strategy', remedy="choose another name")
        return self

    @property
    def kinds(self) -> list[Kind]:
        """What is fitted, in order. The plain network comes first, since hybrids start from it."""
        kinds = [*self.compare, self.model]
        if any(kind in WITH_CIRCUIT for kind in kinds):
            kinds.insert(0, "physics")
        return list(dict.fromkeys(kinds))

    @property
    def physics(self) -> HeatNetwork:
        """The recipe of the plain network."""
        return HeatNetwork(network=self.network, roles=self.roles)

    def strategy_models(self, model: DynamicModel) -> dict[str, DynamicModel]:
        """The model as it is, and under each strategy."""
        models = {LOGGED: model}
        for name, controllers in self.strategies.items():
            with located(f'strategy "{name}"'):
                models[name] = controlled(model, controllers)
        return models

    def outcomes(self, model: DynamicModel, trips: Trips) -> dict[str, list[StrategyOutcome]]:
        """Each strategy on each trip."""
        if not self.strategies:
            return {}
        commands = list(dict.fromkeys(name for strategy in self.strategies.values() for name in strategy))
        outcomes = {}
        for name, variant in self.strategy_models(model).items():
            outcomes[name] = [outcome(variant, trip, commands, self.warm) for trip in trips.trips]
        return outcomes


@dataclass(frozen=True, eq=False)
class ThermalComparison:
    """Models by their kind, fitted on `training` and scored on `test`.

    Attributes:
        chosen: The kind that was saved.
        sweeps: The record of each search for a shape.
        outcomes: For each strategy, on each test trip.
    """

    training: Trips
    test: Trips
    chosen: str
    models: dict[str, DynamicModel]
    scores: dict[str, TripEvaluation]
    sweeps: dict[str, Sweep] = field(default_factory=dict)
    outcomes: dict[str, list[StrategyOutcome]] = field(default_factory=dict)


def flow_kind(models: dict[str, DynamicModel]) -> str:
    """The kind whose flows are shown and controlled."""
    return "hybrid" if "hybrid" in models else "physics"
