"""The role of each input in a calibration, and the rows of inputs that the model is given."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kennfeld.calibrate.maps.demands import demand_names
from kennfeld.calibrate.maps.tables import place
from kennfeld.calibrate.problem.inputs import assign_roles, require_category
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Flags, Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.models.region.measured import MeasuredRegion


class InputRows:
    """Which column of a row is an axis, a control or fixed.

    A *control* is an input that the ECU's logic sets. A row holds the model's inputs, and then the `demands`.

    Attributes:
        input_count: How many inputs the model has.
        axis_columns: The column of each axis.
        mode_axis: Which of the axes is the operating mode, if one is.
        discrete_axes: For that axis and for those with categories, the only values that they take.
        columns: The column of each control.
        is_control: For each column.
        span: Each control's measured range.
    """

    def __init__(
        self,
        settings: Calibrate,
        inputs: Sequence[Channel],
        region: MeasuredRegion,
        categories: Mapping[str, Sequence[float]],
    ) -> None:
        input_names = [channel.name for channel in inputs]
        self.input_count = len(inputs)
        self.demand_names = demand_names(settings, input_names)
        names = [*input_names, *self.demand_names]
        given: dict[str, Iterable[str]] = {"axes": settings.axes, "maps": settings.maps}
        roles = assign_roles(given | {"functions": settings.functions, "fixed": settings.fixed}, names)
        fixed_inputs = _fixed_row(settings, roles, input_names, region)
        self._fixed_row = np.append(fixed_inputs, np.zeros(len(self.demand_names)))
        for column in roles["fixed"]:
            name = names[column]
            value = self._fixed_row[column]
            require_category(f'fixed: "{name}" = {value:g}', value, categories.get(name))

        self.axis_columns = roles["axes"]
        channels = [*inputs, *map(Channel, self.demand_names)]
        self.axes = tuple(channels[column] for column in self.axis_columns)
        self.discrete_axes: dict[int, Floats] = {
            at: np.array(categories[axis.name], dtype=float)
            for at, axis in enumerate(self.axes)
            if axis.name in categories
        }
        self.mode_axis: int | None = None
        for variable in settings.modes:
            self.mode_axis = list(settings.axes).index(variable)
            self.discrete_axes[self.mode_axis] = np.array(settings.axes[variable])

        self.columns = roles["maps"] + roles["functions"]
        self.controls = tuple(inputs[column] for column in self.columns)
        self.control_count = len(self.columns)
        self.is_control: Flags = np.isin(np.arange(len(names)), self.columns)
        self.span = region.span[self.columns]
        self._held_columns = sorted(set(range(len(inputs))) - {*self.axis_columns, *self.columns})

    def inputs(self, positions: Floats, settings: Floats | float = 0.0) -> Floats:
        """Model inputs at these positions on the axes, with these settings of the controls."""
        if np.ndim(settings):
            settings = np.reshape(settings, (-1, self.control_count))
        x = np.tile(self._fixed_row, (len(positions), 1))
        x[:, self.axis_columns] = positions
        x[:, self.columns] = settings
        return x

    def model_inputs(self, x: Floats) -> Floats:
        """Such rows without the demands."""
        return x[:, : self.input_count]

    def place(self, position: Floats) -> str:
        """An operating point in words."""
        return place(self.axes, position)


def _fixed_row(
    settings: Calibrate, roles: dict[str, list[int]], names: Sequence[str], region: MeasuredRegion
) -> Floats:
    """A row of model inputs that holds the fixed values. An input that never varied needs no role."""
    assigned = {column for columns in roles.values() for column in columns}
    for column, name in enumerate(names):
        if column not in assigned and region.low[column] < region.high[column]:
            raise InputError(
                f'the input "{name}" has no role; add it to axes, to maps or to fixed, or give its function'
            )
    row = region.low.copy()
    for column, value in zip(roles["fixed"], settings.fixed.values(), strict=True):
        if not region.low[column] <= value <= region.high[column]:
            raise InputError(
                f'fixed: "{names[column]}" = {value:g} is outside its measured range, '
                f"{region.low[column]:g} to {region.high[column]:g}; choose a value within it"
            )
        row[column] = value
    return row
