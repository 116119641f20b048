"""Tables as a kind of model."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.core.formulas.expressions import as_operand
from kennfeld.core.maps import Map, as_label, check_label
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress
from kennfeld.core.units import same_unit
from kennfeld.ecu.settings import ParameterSettings
from kennfeld.formats.ecu.dataset import EcuDataset
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.model import Model
from kennfeld.models.recipe import Recipe, constant
from kennfeld.models.tables.lookups import FittedParameter, FittedTable, Lookups, parsed
from kennfeld.models.tables.procedure import Procedure
from kennfeld.models.tables.settings import Table
from kennfeld.models.tables.structure import Structure, formula_labels, used_part


class Tables(Recipe):
    """Curves and maps fitted by least squares, with a penalty on their curvature.

    Attributes:
        tables: The tables, by label. Without a formula, there is one for each output, over the one or two
            inputs.
        formula: The one output, such as `KF_OPT(speed, load) * KL_EFF(spark - KF_MBT(speed, load))`.
        transform: Always "none": a table holds the response itself.
        robust: Leave out spikes, such as misfires. Default: only where a table of the dataset is corrected.
        parameters: By name, the scalars in the formula that are fitted.
        relative: Minimise the errors as shares of the response, so that small values count as large ones do.
        base: In Python, the dataset that the fit starts from. A study takes that of `[ecu]`.

    Example:
        >>> data = {"speed": [1, 2, 3, 4, 5, 6, 7], "torque": [10, 20, 30, 40, 50, 60, 70]}
        >>> recipe = Tables(tables={"KL_TORQUE": Table(x=(1, 4, 7))})
        >>> model = recipe.fit(data, inputs=["speed"], outputs=["torque"])
        >>> round(float(model.predict({"speed": [2.5]})["torque"][0]))
        25
    """

    kind: Literal["tables"] = "tables"
    transform: Literal["none"] = "none"
    robust: bool | None = None  # type: ignore[assignment]
    tables: dict[str, Table] = Field(default_factory=dict)
    formula: str | None = None
    parameters: dict[str, ParameterSettings] = Field(default_factory=dict)
    relative: bool = False
    base: SkipJsonSchema[Any] = Field(default=None, exclude=True, repr=False)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for label in self.tables:
            check_label(label)
        if self.formula is not None:
            parsed(self.formula, formula_labels(self.formula))  # its labels are checked against the dataset
        elif self.parameters:
            raise InputError("parameters need a formula", remedy="add one that uses them")
        if self.base is not None:
            object.__setattr__(self, "base", used_part(self.base, self.formula, self.tables))
        return self

    def with_base(self, dataset: EcuDataset) -> Self:
        """The same recipe, which starts from this dataset."""
        return self.model_copy(update={"base": used_part(dataset, self.formula, self.tables)})

    def check(self, training: Training) -> None:
        super().check(training)
        outputs = len(training.outputs)
        if self.formula is None:
            if len(_varied(training)) not in (1, 2) or len(self.tables) not in (0, outputs):
                raise InputError("give one or two inputs and one table for each output, or a formula")
        elif outputs > 1:
            raise InputError("a formula makes one output", remedy="fit the others in another study")
        for sample in training.samples():
            self._structure(training, sample)

    def _structure(self, training: Training, sample: Sample) -> Structure:
        """That of one response. Without a formula, it is one lookup with the inputs that vary."""
        formula = self.formula
        tables = self.tables
        if formula is None:
            label = self._label_of(sample.channel.name, training)
            formula = f"{label}({', '.join(map(as_operand, _varied(training)))})"
            tables = {label: self.tables.get(label, Table())}
        structure = Structure.of(
            formula, tables=tables, parameters=self.parameters, base=self.base or {}, inputs=training.inputs
        )
        _check_result_unit(structure, sample.channel)
        return structure

    def _label_of(self, output: str, training: Training) -> str:
        """The label of the one table that holds this output and no other."""
        if not self.tables:
            return as_label(f"KF_{output}")
        outputs = [channel.name for channel in training.outputs]
        labels = [label for label, table in self.tables.items() if _holds(label, table, output, len(outputs))]
        if len(labels) != 1:
            raise InputError(
                f'it is not clear which table holds "{output}"',
                remedy=f'give one of them output = "{output}"',
            )
        (label,) = labels
        for other in outputs:
            if other != output and _holds(label, self.tables[label], other, len(outputs)):
                raise InputError(f'{label} could hold "{output}" or "{other}"', remedy="set its output")
        return label

    def _fit_all(self, training: Training, workers: int | None, progress: Progress) -> list[Candidate]:
        def fit(sample: Sample) -> Candidate:
            with located(f'"{sample.channel.name}"'):
                if not np.ptp(sample.y):
                    return constant(sample)
                structure = self._structure(training, sample)
                procedure = Procedure(
                    training=training, sample=sample, structure=structure, relative=self.relative
                )
                return procedure.fit(
                    robust=structure.corrects_a_table if self.robust is None else self.robust
                )

        return parallel_map(fit, training.samples(), workers=workers, label="Fitting", progress=progress)


def fitted_tables(model: Model) -> list[FittedTable]:
    """A model's tables, with how the data back them.

    Args:
        model: One that `Tables` fitted. Any other has no tables.

    Returns:
        Each table: its `map`, and in `hits` the number of rows nearest to each cell.

    Example:
        >>> data = {"speed": [1, 2, 3, 4, 5, 6, 7], "torque": [10, 20, 30, 40, 50, 60, 70]}
        >>> recipe = Tables(tables={"KL_TORQUE": Table(x=(1, 4, 7))})
        >>> model = recipe.fit(data, inputs=["speed"], outputs=["torque"])
        >>> fitted_tables(model)[0].hits.tolist()
        [2.0, 3.0, 2.0]
    """
    return [table for table in _tables_and_parameters(model) if not table.is_parameter]


def fitted_maps(model: Model) -> list[Map]:
    """A model's tables, ready for `write_maps`. Raises if the data do not determine them.

    Args:
        model: One that `Tables` fitted. Any other has no tables.

    Returns:
        Each curve or map, in the units of the data.

    Example:
        >>> data = {"speed": [1, 2, 3, 4, 5, 6, 7], "torque": [10, 20, 30, 40, 50, 60, 70]}
        >>> recipe = Tables(tables={"KL_TORQUE": Table(x=(1, 4, 7))})
        >>> model = recipe.fit(data, inputs=["speed"], outputs=["torque"])
        >>> fitted_maps(model)[0].values.round().tolist()
        [10.0, 40.0, 70.0]
    """
    return [table.map for table in fitted_tables(model)]


def fitted_parameters(model: Model) -> list[FittedParameter]:
    """A model's scalar parameters, with their standard errors.

    Args:
        model: One that `Tables` fitted. Any other has none.

    Raises:
        InputError: If the data do not determine them.

    Example:
        >>> data = {"speed": [1, 2, 3, 4, 5, 6], "drag": [3, 12, 27, 48, 75, 108]}
        >>> recipe = Tables(formula="k * speed**2", parameters={"k": {"start": 1}})
        >>> model = recipe.fit(data, inputs=["speed"], outputs=["drag"])
        >>> round(fitted_parameters(model)[0].value, 3)
        3.0
    """
    return [FittedParameter.of(table) for table in _tables_and_parameters(model) if table.is_parameter]


def _tables_and_parameters(model: Model) -> list[FittedTable]:
    formulas = [response.regressor for response in model.responses if isinstance(response.regressor, Lookups)]
    return [table for formula in formulas for table in formula.tables]


def _check_result_unit(structure: Structure, output: Channel) -> None:
    """A table that is the whole formula must be in the unit of the output."""
    match parsed(structure.formula, tuple(structure.tables)).tree:
        case ((str(label),), *_) if not same_unit(structure.tables[label].unit, output.unit):
            raise InputError(
                f'{label} is in "{structure.tables[label].unit}", but "{output.name}" is in "{output.unit}"',
                remedy="convert it in [channels]",
            )


def _holds(label: str, table: Table, output: str, outputs: int) -> bool:
    """Is this the table of `output`: by its setting, for want of other outputs, or by its label?"""
    if table.output is not None:
        return table.output.casefold() == output.casefold()
    return outputs == 1 or f"_{as_label(output)}_".casefold() in f"_{label}_".casefold()


def _varied(training: Training) -> list[str]:
    return [
        channel.name for channel, column in zip(training.inputs, training.x.T, strict=True) if np.ptp(column)
    ]
