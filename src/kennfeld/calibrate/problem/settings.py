"""What to calibrate: the arguments in Python and the `[calibrate]` section."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from kennfeld.calibrate.problem.cycles import Cycle
from kennfeld.calibrate.problem.inputs import AllowedValues
from kennfeld.core.categories import Categories
from kennfeld.core.errors import InputError, located
from kennfeld.core.formulas.expressions import (
    CYCLE_MEAN,
    Amount,
    Expression,
    looked_up_in,
    parse_limits,
    written,
)
from kennfeld.core.formulas.parsing import further_calls
from kennfeld.core.maps import Map, check_label
from kennfeld.core.settings import Settings
from kennfeld.ecu.functions import lookups_in
from kennfeld.ecu.settings import Breakpoints, Cell, ParameterSettings, TableSettings
from kennfeld.formats.ecu.dataset import read_calibration

UNNAMED_CYCLE = ""


_NUMBER = re.compile(r"(?<![\w.])-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _probability(confidence: float) -> float:
    if not 0.5 <= confidence < 1:
        raise InputError("give a probability from 0.5 to below 1, such as 0.9 for 90%")
    return confidence


def _named(axes: Any) -> Any:
    is_list = isinstance(axes, list | tuple) and all(isinstance(name, str) for name in axes)
    return dict.fromkeys(axes) if is_list else axes


Confidence = Annotated[float, AfterValidator(_probability)]
# Breakpoints by input. A list of names stands for breakpoints that are given elsewhere.
Axes = Annotated[dict[str, Breakpoints | None], BeforeValidator(_named), Field(min_length=1)]


class OptimisedTable(TableSettings):
    """A table that is optimised. A table that is its input's whole function also keeps to the measured range.

    Attributes:
        levels: For a discrete actuator or an operating mode, its values. Such a table is not interpolated.
        edits: Cells that are changed after the optimisation. The result is audited again.

    Example:
        >>> OptimisedTable(x=(0, 1500, 3000), range=(0, 1), monotonic={"altitude": "rising"}).range
        (0.0, 1.0)
    """

    levels: tuple[float, ...] | None = Field(default=None, min_length=2, max_length=16)
    edits: tuple[Cell, ...] = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.levels:
            self.refuse(("range", "max_step", "max_slope", "monotonic", "resolution"), "a map with levels")
        return self

    @property
    def allowed(self) -> AllowedValues:
        """Its range, resolution and levels."""
        return AllowedValues(range=self.range, resolution=self.resolution, levels=self.levels)


class MapSettings(OptimisedTable):
    """An input that is one map, in that input's unit. This is short for a function of one lookup.

    Attributes:
        label: Its name in the calibration file. Default: the input's name.
        axes: Its own axes, x first. Default: the first two of the calibration.
        new: Add it to the base, which does not have its label.

    Example:
        >>> MapSettings(label="KF_SPARK", resolution=0.75, max_step=3).resolution
        0.75
    """

    label: str | None = None
    axes: Annotated[Axes, Field(max_length=2)] | None = None
    new: bool = False

    @model_validator(mode="after")
    def _has_valid_label(self) -> Self:
        if self.label is not None:
            check_label(self.label)
        return self


class OptimisedParameter(ParameterSettings):
    """A scalar in a function, which is optimised with the tables.

    Attributes:
        start: The value to start from, if the dataset has none.
        resolution: The ECU's step; the value is a multiple of it.
        pinned: A value to give it, also in place of the dataset's. The tables are found around it.

    Example:
        >>> OptimisedParameter(start=0.8, range=(0, 2), resolution=0.05).as_table().range
        (0.0, 2.0)
    """

    resolution: PositiveFloat | None = None
    pinned: float | None = None

    @model_validator(mode="after")
    def _has_one_value(self) -> Self:
        if self.fixed and self.pinned is not None:
            raise InputError(f"it cannot be both fixed and pinned at {self.pinned:g}", remedy="remove one")
        return self

    def as_table(self) -> OptimisedTable:
        """The same settings, for a table without axes."""
        cells = []
        if self.pinned is not None:
            # Not validated, since a cell in a study must name a breakpoint, and this one has none.
            cells.append(Cell.model_construct(at=(), value=self.pinned))
        table = OptimisedTable(
            start=self.start, range=self.range, unit=self.unit, resolution=self.resolution, locked=self.fixed
        )
        return table.model_copy(update={"pinned": tuple(cells)})


class DerivedTable(Settings):
    """A table that is filled with a prediction at the calibrated settings. A bare name is short for it.

    Attributes:
        response: An output of the model, or a channel that is derived from its inputs and outputs.
        axes: Its axes, x first. Default: the first two of the calibration.
        at: The value of each other axis.
        resolution: The ECU's step; every value is a multiple of it.

    Example:
        >>> DerivedTable(response="torque", at={"altitude": 0}).response
        'torque'
    """

    response: str
    axes: Annotated[Axes, Field(max_length=2)] | None = None
    at: dict[str, float] = Field(default_factory=dict)
    resolution: PositiveFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"response": given} if isinstance(given, str) else given


class Calibrate(Settings):
    """A map optimisation. Each input of the model is an axis, a map, a function of tables or fixed.

    Attributes:
        minimize: A formula whose mean over the cells is minimised, or a formula of `cycle_mean`s.
        maximize: A formula to maximise, in place of `minimize`. With neither, the squared errors of the
            equalities on an axis are minimised.
        limits: The limits, such as "NOx <= 400", "5 <= ca50 <= 12", "torque == demand +- 2" or
            "cycle_mean(NOx) <= 20".
        steady_only: Those of the limits that a dynamic model need keep only in steady running, and not at
            each time step of the cycles. Write each as it stands in `limits`.
        confidence: The probability with which each inequality holds at each point, or over its cycle;
            0.5 means on the mean.
        axes: The operating variables with their breakpoints: first x, then y, then any others. With a base,
            their names are enough. The limits hold over their whole range, also where a map ends sooner. One
            that is no input, but that a limit names, makes an inverse table.
        maps: The inputs that are one map each.
        functions: For other inputs, how the ECU computes them, such as "KF(speed, load) + KL(altitude)".
            Or one such formula for each mode, by its name.
        modes: For the variable that holds the operating mode, its value in each mode, or just their names.
            It is a further axis, which has nothing between its breakpoints.
        tables: By label, the tables of those functions to optimise. The others are kept as the base has them.
        parameters: By label, the scalars of those functions to optimise with them.
        derived: By label, tables to fill with a predicted response afterwards.
        fixed: The inputs to hold at one value.
        smoothness: The weight of the curvature penalty; 0 turns it off.
        base: The dataset to start from: a DCM, CDFX or xlsx file, or maps by label.
        a2l: The A2L file that describes the base, which may then be a memory image too.
        encoding: The code page of the base, such as "cp1250"; needed only where it is not found.
        unit_names: For spellings of units in the base that are not known, the same unit as usually written.
        cycle: What `cycle_mean(x)` is taken over.
        cycles: By name, what `cycle_mean(x, name)` is taken over.
        sweep: For the left side of one limit, further bounds to solve with, in the unit of its own.
        warm_start: After a limit's bound or a pinned cell has changed, start from the last maps in the run
            folder. That is faster, and the maps are about as good, but they then depend on earlier runs.

    Example:
        >>> axes = {"speed": [1000, 3000, 5000]}
        >>> Calibrate(minimize="fuel", limits=["knock <= 1"], axes=axes, maps={"spark": {}}).goal
        'fuel'
    """

    minimize: str | None = None
    maximize: str | None = None
    limits: tuple[str, ...] = ()
    steady_only: tuple[str, ...] = ()
    confidence: Confidence = 0.9
    axes: Axes
    maps: dict[str, MapSettings] = Field(default_factory=dict)
    functions: dict[str, str | dict[str, str]] = Field(default_factory=dict)
    modes: dict[str, Categories] = Field(default_factory=dict, max_length=1)
    tables: dict[str, OptimisedTable] = Field(default_factory=dict)
    parameters: dict[str, OptimisedParameter] = Field(default_factory=dict)
    derived: dict[str, DerivedTable] = Field(default_factory=dict)
    fixed: dict[str, float] = Field(default_factory=dict)
    smoothness: NonNegativeFloat = 1.0
    base: str | Path | InstanceOf[Mapping] | None = None  # type: ignore[type-arg]
    a2l: str | Path | None = None
    encoding: str | None = None
    unit_names: dict[str, str] = Field(default_factory=dict)
    cycle: Cycle | None = None
    cycles: dict[str, Cycle] = Field(default_factory=dict)
    sweep: dict[str, Annotated[tuple[float, ...], Field(min_length=1, max_length=20)]] = Field(
        default_factory=dict, max_length=1
    )
    warm_start: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, modes in self.modes.items():
            values = tuple(sorted(modes.values()))
            if self.axes.get(name) not in (None, values):
                raise InputError(f'"{name}" is in both axes and modes', remedy="keep it in modes")
            object.__setattr__(self, "axes", self.axes | {name: values})
        if self.minimize is None and self.maximize is None:
            object.__setattr__(self, "minimize", self._squared_errors())
        if (self.minimize is None) == (self.maximize is None):
            raise InputError("give exactly one of minimize and maximize")
        if self.a2l and not isinstance(self.base, str | Path):
            raise InputError("a2l describes the file of a base", remedy="name that file as base")
        if not self.maps and not self.tables and not self.parameters:
            raise InputError("there is nothing to optimise", remedy="add maps, or functions and their tables")
        for label in (*self.tables, *self.parameters, *self.derived):
            check_label(label)
        for label in self.parameters:
            if label in self.tables or label in self.derived:
                raise InputError(f'"{label}" is both a table and a value', value=label, remedy="rename one")
        local_limits = [text for text in self.limits if CYCLE_MEAN not in further_calls(text)]
        for text in self.steady_only:
            if text not in local_limits:
                raise InputError(
                    f'"{text}" is not among the limits without {CYCLE_MEAN}',
                    place="steady_only",
                    value=text,
                    remedy="write it exactly as it stands in limits, or remove it",
                )
        return self

    def _squared_errors(self) -> str | None:
        """The objective of an inverse table: the squares of the equalities that name an axis."""
        squares = []
        for text in self.limits:
            limit = parse_limits(text, further_calls(text))[0]
            match limit.excess.tree:
                case ("Sub", difference, _) if limit.tolerance and set(limit.excess.names) & set(self.axes):
                    squares.append(f"({written(difference)}) ** 2")
        return " + ".join(squares) or None

    @property
    def names_used(self) -> set[str]:
        """The channels that the objective and the limits name."""
        with located("minimize" if self.maximize is None else "maximize"):
            names = set(Expression.parse(self.goal, further_calls(self.goal)).names)
        with located("limits"):
            for text in self.limits:
                for limit in parse_limits(text, further_calls(text)):
                    names.update(limit.excess.names)
        return names

    @property
    def goal(self) -> str:
        """The objective as it was written."""
        return self.minimize or self.maximize or ""

    @property
    def sign(self) -> int:
        """The factor from the value that is minimised to the user's own objective."""
        return 1 if self.maximize is None else -1

    @property
    def goal_is_over_cells(self) -> bool:
        """Is the objective the mean over the cells, and not a formula of cycles?"""
        return not Expression.parse(self.goal, further_calls(self.goal)).calls(CYCLE_MEAN)

    @property
    def all_cycles(self) -> dict[str, Cycle]:
        """`cycle` under the empty name, and then `cycles`."""
        if self.cycle is None:
            return dict(self.cycles)
        return {UNNAMED_CYCLE: self.cycle} | self.cycles

    @property
    def optimised(self) -> list[OptimisedTable]:
        """The settings of each table and parameter that is optimised, in the order of the result."""
        parameters = [parameter.as_table() for parameter in self.parameters.values()]
        return [*self.maps.values(), *self.tables.values(), *parameters]

    @property
    def formulas(self) -> list[tuple[str, str]]:
        """Each formula of `functions`, in every mode, after its input."""
        found = []
        for name, function in self.functions.items():
            texts = [function] if isinstance(function, str) else function.values()
            found += [(name, text) for text in texts]
        return found

    def dataset(self) -> Mapping[str, Map] | None:
        """The base, read from its file if need be."""
        if self.base is None or isinstance(self.base, Mapping):
            return self.base
        return read_calibration(self.base, a2l=self.a2l, encoding=self.encoding)

    @property
    def called_labels(self) -> set[str]:
        """The tables that the objective and the limits look up."""
        return {label for text in (self.goal, *self.limits) for label in further_calls(text)} - {CYCLE_MEAN}

    def called_tables(self) -> dict[str, Map]:
        """Those tables, from the base."""
        if not self.called_labels:
            return {}
        return looked_up_in([self.goal, *self.limits], self.dataset())

    def unedited(self) -> "Calibrate":
        """The settings that the optimiser solves."""
        maps = {name: table.model_copy(update={"edits": ()}) for name, table in self.maps.items()}
        tables = {label: table.model_copy(update={"edits": ()}) for label, table in self.tables.items()}
        return self.model_copy(update={"maps": maps, "tables": tables})

    def without_bounds(self) -> "Calibrate":
        """What two runs must share for one to start from the other: all but limits' numbers and pins."""
        limits = tuple(_NUMBER.sub("", limit) for limit in self.limits)
        maps = {name: table.model_copy(update={"pinned": ()}) for name, table in self.maps.items()}
        tables = {label: table.model_copy(update={"pinned": ()}) for label, table in self.tables.items()}
        return self.model_copy(update={"limits": limits, "maps": maps, "tables": tables})

    def check_sweep(self) -> None:
        """Raise unless `sweep` names a limit whose bound is a number."""
        for side in self.sweep:
            self._swept_limit(side)

    def swept(self) -> dict[float, "Calibrate"]:
        """The settings at each bound of the sweep, and these at their own, in rising order."""
        if not self.sweep:
            return {}
        [(side, bounds)] = self.sweep.items()
        relation, own, own_value = self._swept_limit(side)
        unit = f" [{own.tree.unit}]" if isinstance(own.tree, Amount) else ""
        others = [text for text in self.limits if text != own.text]
        variants = {}
        for bound in bounds:
            limit = f"{side} {relation} {bound!r}{unit}"
            steady_only = tuple(limit if text == own.text else text for text in self.steady_only)
            variants[bound] = self.model_copy(update={"limits": (*others, limit), "steady_only": steady_only})
        variants[own_value] = self
        return dict(sorted(variants.items()))

    def _swept_limit(self, side: str) -> tuple[str, Expression, float]:
        """Of the limit on `side`: "<=" or ">=", its bound under the limit's text, and that bound's number."""
        with located("sweep"):
            tree = Expression.parse(side, further_calls(side)).tree
        for text in self.limits:
            limit, *further_sides = parse_limits(text, further_calls(text))
            if further_sides:
                continue
            match limit.excess.tree:
                case ("Sub", smaller, larger) if smaller == tree:
                    relation = "<="
                    bound = Expression(text, larger)
                case ("Sub", smaller, larger) if larger == tree:
                    relation = ">="
                    bound = Expression(text, smaller)
                case _:
                    continue
            if bound.names or lookups_in(bound.tree):
                continue
            if isinstance(bound.tree, Amount):
                return relation, bound, bound.tree.value
            with located("sweep"):
                return relation, bound, float(bound({}))
        raise InputError(f'sweep: no limit reads "{side} <= a number" or "{side} >= a number"; add one')

    def with_paths(self, locate: Callable[[str], Path]) -> "Calibrate":
        """The same settings, with each file's name passed through `locate`."""

        def moved(cycle: Cycle) -> Cycle:
            names = {"file": cycle.file, "dbc": cycle.dbc}
            return cycle.model_copy(update={key: locate(str(name)) for key, name in names.items() if name})

        paths = {
            "base": locate(str(self.base)) if isinstance(self.base, str | Path) else self.base,
            "a2l": self.a2l and locate(str(self.a2l)),
            "cycle": self.cycle and moved(self.cycle),
            "cycles": {name: moved(cycle) for name, cycle in self.cycles.items()},
        }
        return self.model_copy(update=paths)
