"""Where each table of the functions comes from: the dataset, or else its settings and the axes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kennfeld.calibrate.maps.uses import Functions, Role, Use, as_lookup, axis_number, with_parameters_named
from kennfeld.calibrate.problem.settings import MapSettings, OptimisedTable
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.formulas.expressions import Tree, written
from kennfeld.core.maps import Map
from kennfeld.core.units import is_convertible, same_unit
from kennfeld.ecu.functions import Lookup
from kennfeld.ecu.settings import MAX_BREAKPOINTS
from kennfeld.ecu.strategy import Scalar
from kennfeld.formats.ecu.dataset import EcuDataset

_Wanted = int | Sequence[float] | None  # breakpoints, or how many

# The long name of a table that is only a part of an input's function.
_LONG_NAMES = {
    Role.MAIN: "base value of {}",
    Role.TERM: "correction of {}",
    Role.FACTOR: "factor on a correction of {}",
    Role.GAIN: "factor on {}",
    Role.CEILING: "upper limit of {}",
    Role.FLOOR: "lower limit of {}",
    Role.INNER: "position in a table of {}",
}


@dataclass(frozen=True, eq=False)
class TableSource:
    """Makes the tables under the model's names. Nothing is converted, so what is audited is what is written.

    Attributes:
        channels: The model's inputs, by name.
        controls: The inputs that the functions set.
        measured: The least and greatest measured value of each input, by name.
        axes: The calibration's axes, with their breakpoints if it gives them.
    """

    functions: Functions
    base: Mapping[str, Map] | None
    channels: Mapping[str, Channel]
    controls: Sequence[Channel]
    measured: Mapping[str, tuple[float, float]]
    axes: Mapping[str, Sequence[float] | None]
    unit_names: Mapping[str, str]

    def has(self, label: str) -> bool:
        """Is the label in the dataset?"""
        if isinstance(self.base, EcuDataset):
            return label in self.base.labels
        return label in (self.base or ())

    def is_direct(self, use: Use) -> bool:
        """Is this lookup the whole function, and on the calibration's axes?"""
        operands = use.lookup.operands
        is_on_axes = len(set(operands) & set(self.axes)) == len(operands)
        return is_on_axes and as_lookup(self.functions.trees[use.control]) == use.lookup

    def kept(self, use: Use) -> Map:
        """A table that is not optimised."""
        if self.base is None:
            label = use.lookup.label
            raise InputError(
                f"{label} is not in tables, and there is no dataset to read it from",
                value=label,
                remedy=f'add tables.{label} = {{}} to optimise it, or base = "base.dcm"',
            )
        return self._from_base(use, [None for _ in use.lookup.operands])

    def optimised(self, use: Use, settings: OptimisedTable) -> Map:
        """With the dataset's values, or else with its `start`, or else with its neutral value."""
        label = use.lookup.label
        wanted = self._wanted_breakpoints(use, settings)
        must_exist = isinstance(settings, MapSettings) and not settings.new
        if self.base is not None and (self.has(label) or must_exist):
            table = self._from_base(use, wanted)
            if isinstance(self.base, EcuDataset) and self.base.parameters[label].is_read_only:
                raise InputError(f"the A2L marks {label} as read-only", remedy="do not optimise it")
            settings.refuse(["unit"], "a table of the dataset")
            if settings.start is not None:
                raise InputError("it starts from its values in the dataset", remedy="remove start")
            return table
        self._require_no_other_spelling(label)
        if settings.start is None and (settings.locked or settings.max_change):
            remedy = 'add base = "base.dcm"' if self.base is None else "give the new table a start"
            raise InputError("locked and max_change need a dataset", remedy=remedy)

        breakpoints = [self._breakpoints(*pair) for pair in zip(use.lookup.operands, wanted, strict=True)]
        start = self._neutral(use) if settings.start is None else settings.start
        return Map(
            label,
            x=breakpoints[0],
            y=breakpoints[1] if len(breakpoints) > 1 else None,
            values=np.broadcast_to(start, [len(points) for points in reversed(breakpoints)]),
            quantity=self._new_quantity(use, settings),
            axes=tuple(map(self._axis, use.lookup.operands)),
        )

    def parameter(self, use: Use, settings: OptimisedTable) -> Scalar:
        """With the dataset's value, or else with its `start`."""
        label = use.lookup.label
        if self.has(label):
            return self._parameter_from_base(use, settings)
        self._require_no_other_spelling(label)
        if not isinstance(settings.start, float):
            raise InputError("no dataset has a value for it", value=label, remedy="give it a start")
        unit = self._new_quantity(use, settings).unit
        return Scalar(label=label, value=settings.start, quantity=Channel(label, unit))

    def _parameter_from_base(self, use: Use, settings: OptimisedTable) -> Scalar:
        label = use.lookup.label
        if not isinstance(self.base, EcuDataset):
            raise InputError("in the base it is a table", value=label, remedy="choose another label")
        with located(self.base.place(label)):
            stored = self.base.parameters[label]
            stored.require_usable()
            if stored.kind != "value" or stored.values.dtype.kind != "f":
                raise InputError("it is not a single number", value=label, remedy="choose another label")
            if use.is_summand:
                self._require_unit("values", stored.quantity, self.controls[use.control])
        value = float(stored.values.item())
        unit = stored.quantity.unit
        if stored.is_read_only and not settings.locked:
            raise InputError(f"the A2L marks {label} as read-only", remedy="do not optimise it")
        if not same_unit(self.unit_names.get(unit, unit), settings.unit):
            raise InputError(f'the dataset has it in "{unit}", not "{settings.unit}"', remedy="remove unit")
        if settings.locked and settings.start not in (None, value):
            raise InputError(f"it is fixed at the dataset's {value:g}", remedy="remove start")
        return Scalar(label=label, value=value, quantity=Channel(label, unit), storable=stored.storable)

    def _require_no_other_spelling(self, label: str) -> None:
        for other in self.base.parameters if isinstance(self.base, EcuDataset) else self.base or ():
            if other.casefold() == label.casefold():
                raise InputError(f'the base spells it "{other}"', value=label, remedy="use that spelling")

    def _new_quantity(self, use: Use, settings: OptimisedTable) -> Channel:
        """What a label holds that the dataset lacks."""
        quantity = self._quantity(use)
        if not settings.unit:
            return quantity
        if use.is_summand and not same_unit(settings.unit, quantity.unit):
            raise InputError(
                f'its unit is "{settings.unit}", but it is added to "{quantity.unit}"', remedy="remove unit"
            )
        return Channel(quantity.name, settings.unit)

    def derived(
        self, label: str, response: Channel, cells: Mapping[str, Sequence[float]], own: Iterable[_Wanted]
    ) -> Map:
        """A table to be filled with a response. `own` breakpoints come before those of the `cells`."""
        wanted = list(own) or [None for _ in cells]
        if self.has(label):
            use = Use(lookup=Lookup(label, tuple(cells)), control=0, role=Role.TERM)
            return self._from_base(use, wanted, response)
        x, *others = (np.array(points or cells[name]) for name, points in zip(cells, wanted, strict=True))
        return Map(
            label,
            x=x,
            y=others[0] if others else None,
            values=np.zeros([len(points) for points in (*others, x)]),
            quantity=response,
            axes=tuple(map(self._axis, cells)),
        )

    def _wanted_breakpoints(self, use: Use, settings: OptimisedTable) -> list[_Wanted]:
        operands = use.lookup.operands
        if settings.y is not None and len(operands) == 1:
            raise InputError("it is looked up with one value, so it has no y", remedy="remove y")
        wanted: list[_Wanted] = [settings.x, settings.y][: len(operands)]  # type: ignore[assignment]
        if isinstance(settings, MapSettings):
            own = {axis_number(name, operands): points for name, points in (settings.axes or {}).items()}  # type: ignore[arg-type]
            for at, name in enumerate(operands):
                if own.get(at) and wanted[at]:
                    raise InputError(f'both axes and {"xy"[at]} give "{name}"', remedy="keep one")
                wanted[at] = own.get(at) or wanted[at] or self.axes[str(name)]
        return wanted

    def _breakpoints(self, operand: Tree, wanted: _Wanted) -> Floats:
        if wanted is not None and not isinstance(wanted, int):
            return np.array(wanted)
        name = operand if isinstance(operand, str) else ""
        given = self.axes.get(name)
        ends = given or self.measured.get(name)
        if wanted and ends and ends[0] < ends[-1]:
            return np.linspace(ends[0], ends[-1], wanted)
        if given:
            return np.array(given)
        remedy = "list them, or name a base"
        if self.base is not None or name not in self.axes:
            remedy = "list them under x or y or, if the table should be in a base, check its label"
        raise InputError(f'the axis "{self._axis(operand).name}" has no breakpoints', remedy=remedy)

    def _neutral(self, use: Use) -> float:
        """The value with which a new table changes nothing."""
        low, high = self.measured[self.controls[use.control].name]
        if use.role is Role.INNER:
            return float(np.mean(self.outer_axis(use)[[0, -1]]))
        main = 0.0 if self.is_direct(use) else (low + high) / 2
        return {Role.MAIN: main, Role.GAIN: 1.0, Role.CEILING: high, Role.FLOOR: low}.get(use.role, 0.0)

    def outer_axis(self, inner: Use) -> Floats:
        """The breakpoints of the axis that a nested lookup gives the position on."""
        assert inner.outer is not None
        label, axis = inner.outer
        use = next(use for use in self.functions.uses if use.lookup.label == label)
        if label in self.functions.optimised:
            return self.optimised(use, self.functions.optimised[label][1]).breakpoints[axis]
        return self.kept(use).breakpoints[axis]

    def _axis(self, operand: Tree) -> Channel:
        if isinstance(operand, str) and operand in self.channels:
            return self.channels[operand]
        return Channel(operand if isinstance(operand, str) else written(with_parameters_named(operand)))

    def _quantity(self, use: Use) -> Channel:
        control = self.controls[use.control]
        if as_lookup(self.functions.trees[use.control]) == use.lookup:
            return control
        unit = control.unit if use.is_summand or use.leads_product else ""
        return Channel(_LONG_NAMES[use.role].format(control.name), unit)

    def _from_base(self, use: Use, wanted: Sequence[_Wanted], response: Channel | None = None) -> Map:
        """The dataset's table, checked against its use. A derived table holds a `response`."""
        base = self.base
        assert base is not None
        label = use.lookup.label
        if not isinstance(base, EcuDataset) and label not in base:
            raise InputError(f'the base has no label "{label}"', value=label, remedy=suggestion(label, base))
        table = base[label]
        axes = [self._axis(operand) for operand in use.lookup.operands]
        if response is not None:
            quantity = response
        elif use.is_summand:
            quantity = self._quantity(use)
        else:  # the formula may scale it, so any unit can be right
            quantity = Channel(self._quantity(use).name)
        with located(base.place(label) if isinstance(base, EcuDataset) else label):
            if len(table.axes) != len(axes):
                raise InputError(
                    f"it is a {'curve' if table.y is None else 'map'}, but has the axes "
                    f"{[axis.name for axis in axes]}",
                    remedy="name its own under axes, or in the function",
                )
            table.check_axis_order([axis.name for axis in axes])
            served = response or self.controls[use.control]
            self._require_unit("values", table.quantity, Channel(served.name, quantity.unit))
            for letter, stored, axis in zip("xy", table.axes, axes, strict=False):
                self._require_unit(f"{letter} breakpoints", stored, axis)
            for axis, given, points in zip(axes, wanted, table.breakpoints, strict=True):
                found = len(points) if isinstance(given, int) else points
                if given is not None and not np.array_equal(given, found):
                    raise InputError(
                        f'it has other breakpoints of "{axis.name}"', remedy="give only the names of the axes"
                    )
                if len(points) > MAX_BREAKPOINTS:
                    raise InputError(
                        f"{len(points)} breakpoints are more than the limit of {MAX_BREAKPOINTS}"
                    )
        return replace(
            table,
            quantity=self._renamed(table.quantity, quantity),
            axes=tuple(map(self._renamed, table.axes, axes)),
        )

    def _require_unit(self, part: str, stored: Channel, ours: Channel) -> None:
        """Raise unless this part of a table of the dataset is in the unit of our channel."""
        if not same_unit(self.unit_names.get(stored.unit, stored.unit), ours.unit):
            remedy = f'if they are the same, add unit_names = {{ "{stored.unit}" = "{ours.unit}" }}'
            if is_convertible(stored.unit, ours.unit):
                remedy = f'add {ours.name} = {{ unit = "{stored.unit}" }} to [channels]'
            raise InputError(
                f'its {part} are in "{stored.unit}", but "{ours.name}" is in "{ours.unit}"',
                remedy=f"check the order of the axes, or {remedy}",
            )

    def _renamed(self, stored: Channel, ours: Channel) -> Channel:
        """A part of a table of the dataset, under our name."""
        is_ours = ours.name in self.channels and stored.unit not in self.unit_names
        return Channel(ours.name, ours.unit if is_ours else stored.unit or ours.unit)
