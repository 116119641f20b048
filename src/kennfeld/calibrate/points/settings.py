"""What to optimise: the arguments in Python and the `[optimize]` section."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from kennfeld.calibrate.problem.inputs import AllowedValues
from kennfeld.calibrate.problem.settings import Confidence
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.expressions import looked_up_in
from kennfeld.core.maps import Map
from kennfeld.core.settings import OneOrMoreTexts, Settings

Method = Literal["gradient", "nsga2", "epsilon", "gacmoo"]

_CROSSOVER = 0.9


class Variable(Settings):
    """What an input may be set to, in its unit. The measured range always applies too.

    Attributes:
        range: The minimum and the maximum.
        resolution: The actuator's step. Every value is a multiple of it.
        levels: The only values allowed.
    """

    range: tuple[float, float] | None = None
    resolution: PositiveFloat | None = None
    levels: tuple[float, ...] | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _one_kind_of_step(self) -> Self:
        if self.range and self.range[0] > self.range[1]:
            raise InputError(f"range {list(self.range)} must be [least, greatest]")
        if self.levels and self.resolution:
            raise InputError("levels and resolution both say which values are allowed; keep one")
        return self

    @property
    def allowed(self) -> AllowedValues:
        """Its range, resolution and levels."""
        return AllowedValues(range=self.range, resolution=self.resolution, levels=self.levels)


class Optimize(Settings):
    """An optimisation at one operating point, or at each of a list. Every input that is not held is free.

    Attributes:
        minimize: One formula or several, to be minimised.
        maximize: One formula or several, to be maximised.
        limits: Limits on the responses and the inputs, such as "knock <= 1".
        confidence: The probability with which each inequality holds; 0.5 means on the mean.
        fixed: The inputs that are held at one value.
        at: Up to 1,000 operating points, each with values for further inputs.
        variables: By free input, its range, resolution or levels.
        method: The search method. Default: "gradient" for one objective, "nsga2" for several.
        weights: By objective, its weight in the chosen compromise. Without weights, the knee of the front is
            chosen.
        points: The maximum number of points on a front, and the population of "nsga2" and "gacmoo".
        generations: The generations of "nsga2". Each cycle of "gacmoo" has a fifth of them.
        crossover: The probability that "nsga2" crosses two parents.
        mutation: The probability that "nsga2" or "gacmoo" mutates a variable. Default: for "nsga2" one
            over the number of variables, at most a half; for "gacmoo" 0.08.
        second_opinion: Check each optimum with a second model of another kind, and search again on the worse
            of both where they disagree.
        seed: The seed of the sample that the searches start from, and of the genetic methods.

    Example:
        >>> Optimize(minimize=["fuel", "NOx"], fixed={"speed": 3000}).chosen_method
        'nsga2'
    """

    minimize: OneOrMoreTexts = ()
    maximize: OneOrMoreTexts = ()
    limits: tuple[str, ...] = ()
    confidence: Confidence = 0.9
    fixed: dict[str, float] = Field(default_factory=dict)
    at: tuple[dict[str, float], ...] = Field(default=(), max_length=1000)
    variables: dict[str, Variable] = Field(default_factory=dict)
    method: Method | None = None
    weights: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    points: int = Field(default=60, ge=4, le=2000)
    generations: int = Field(default=150, ge=5, le=100_000)
    crossover: float = Field(default=_CROSSOVER, ge=0, le=1)
    mutation: float | None = Field(default=None, ge=0, le=1)
    second_opinion: bool = True
    seed: NonNegativeInt = 0

    @property
    def objectives(self) -> dict[str, str]:
        """Each formula with its sense; those to be maximised come first."""
        return dict.fromkeys(self.maximize, "maximize") | dict.fromkeys(self.minimize, "minimize")

    def called_tables(self, base: Mapping[str, Map] | None) -> dict[str, Map]:
        """The tables of a dataset that the objectives and the limits look up."""
        return looked_up_in([*self.objectives, *self.limits], base)

    @property
    def signs(self) -> list[int]:
        """For each objective, the factor from the value that is minimised to the user's own."""
        return [-1 if sense == "maximize" else 1 for sense in self.objectives.values()]

    @property
    def chosen_method(self) -> Method:
        """`method`, or its default."""
        return self.method or ("gradient" if len(self.objectives) == 1 else "nsga2")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.objectives:
            raise InputError("there is no objective; give minimize or maximize")
        if len(self.objectives) < len(self.minimize) + len(self.maximize):
            raise InputError("an objective is given twice; remove one")
        if self.method == "gradient" and len(self.objectives) > 1:
            raise InputError(
                '"gradient" takes one objective; use "nsga2" or "epsilon", or join them in one formula'
            )
        if self.crossover != _CROSSOVER and self.chosen_method != "nsga2":
            raise InputError(
                f'"{self.chosen_method}" has no crossover rate', remedy='remove it, or use "nsga2"'
            )
        if self.mutation is not None and self.chosen_method not in ("nsga2", "gacmoo"):
            raise InputError(
                f'"{self.chosen_method}" has no mutation rate', remedy='remove it, or use "nsga2"'
            )
        if self.weights and (set(self.weights) != set(self.objectives) or not any(self.weights.values())):
            raise InputError("weights needs a number for each objective, spelt as it is there, and not all 0")
        if any(set(point) != set(self.at[0]) for point in self.at):
            raise InputError("every point in at must name the same inputs")
        return self
