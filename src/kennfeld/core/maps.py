"""A calibration map or curve, and the ECU's way of reading it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.core.arrays import Floats
from kennfeld.core.ascii_names import in_ascii
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.notebook import html_table
from kennfeld.core.storable import StorableValues
from kennfeld.core.stored import stored

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LABEL = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\[\d+\])*", re.ASCII)


@stored("map")
@dataclass(frozen=True, eq=False)
class Map:
    """Values over one axis (a curve: `y` is None, `values[ix]`) or two (`values[iy, ix]`).

    Attributes:
        label: Its name in the calibration file: a C identifier, with `.` and `[n]` allowed.
        x: The breakpoints of the first axis, rising.
        y: Those of the second; None for a curve.
        values: In the unit of `quantity`.
        quantity: What the values are.
        axes: What x and y are.
        storable: The values that the ECU can store in it, if an A2L file describes it.
        input_quantities: The ECU's variable on each axis, or "", if an A2L file describes it.

    Example:
        >>> spark = Map("KF_SPARK", x=[1000, 3000], y=[20, 80], values=[[20, 30], [10, 20]])
        >>> float(spark(2000, 50))
        20.0
    """

    label: str
    x: Floats
    y: Floats | None
    values: Floats
    quantity: Channel = Channel("")  # noqa: RUF009  (frozen)
    axes: tuple[Channel, ...] = (Channel("x"), Channel("y"))
    storable: StorableValues | None = None
    input_quantities: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_label(self.label)
        object.__setattr__(self, "x", np.array(self.x, dtype=float))
        if self.y is not None:
            object.__setattr__(self, "y", np.array(self.y, dtype=float))
        object.__setattr__(self, "values", np.array(self.values, dtype=float))
        object.__setattr__(self, "axes", self.axes[: len(self.breakpoints)])
        for axis in self.breakpoints:
            check_breakpoints(axis)
        shape = tuple(len(axis) for axis in reversed(self.breakpoints))
        if self.values.shape != shape or not np.isfinite(self.values).all():
            raise InputError(f"{self.label}: needs finite values of shape {shape}, got {self.values.shape}")

    @property
    def breakpoints(self) -> tuple[Floats, ...]:
        """The x axis, then the y axis if there is one."""
        return (self.x,) if self.y is None else (self.x, self.y)

    def check_operand_count(self, count: int) -> None:
        """Raise unless it is looked up with one value for each axis."""
        if count != len(self.breakpoints):
            kind = "curve" if self.y is None else "map"
            raise InputError(
                f"{self.label} is a {kind}, but is looked up with {count} values",
                value=self.label,
                remedy="give one for each axis, x first",
            )

    def check_axis_order(self, names: Sequence[str]) -> None:
        """Raise if one of these names, given x first, is the input quantity of only the other axis."""
        quantities = [_plain_name(quantity) for quantity in self.input_quantities]
        for letter, name, own in zip("xy", names, quantities, strict=False):
            if name and own != _plain_name(name) and _plain_name(name) in quantities:
                order = " and then ".join(quantity or "another" for quantity in self.input_quantities)
                raise InputError(
                    f'"{name}" is given as the {letter} axis of {self.label}, which the ECU reads by {order}',
                    value=name,
                    remedy="swap the axes",
                )

    def _repr_html_(self) -> str:
        corner = " \\ ".join(axis.header for axis in reversed(self.axes))
        sides = [""] if self.y is None else self.y
        rows = ([side, *row] for side, row in zip(sides, np.atleast_2d(self.values), strict=True))
        return html_table(f"{self.label}: {self.quantity.header}", [corner, *self.x], rows, len(sides))

    def __call__(self, x: ArrayLike, y: ArrayLike | None = None) -> Floats:
        """Look up x (and y) as an ECU does: linear between breakpoints, constant beyond the ends."""
        position = [x] if y is None else [x, y]
        self.check_operand_count(len(position))
        coordinates = np.broadcast_arrays(*position)
        points = np.column_stack([axis.ravel() for axis in coordinates]).astype(float)
        looked_up: Floats = interpolation(self.breakpoints, points) @ self.values.ravel()
        return looked_up.reshape(coordinates[0].shape)


def _plain_name(name: str) -> str:
    """A variable's name without its structure, or the device that a recording appends after a backslash."""
    return name.partition("\\")[0].rpartition(".")[2].casefold()


def interpolation(breakpoints: tuple[Floats, ...], points: Floats) -> "csr_array":
    """The matrix (points, cells) that interpolates cells stored with x running fastest.

    Each axis doubles the cells that a point touches, with the weights 1 - share and share.
    """
    from scipy.sparse import csr_array

    count = len(points)
    cells = np.zeros((count, 1), dtype=int)
    weights = np.ones((count, 1))
    stride = 1
    for axis, position in zip(breakpoints, points.T, strict=True):
        left = np.clip(np.searchsorted(axis, position, side="right") - 1, 0, len(axis) - 2)
        share = np.clip((position - axis[left]) / (axis[left + 1] - axis[left]), 0, 1)[:, None]
        cells = np.hstack([cells + stride * left[:, None], cells + stride * (left[:, None] + 1)])
        weights = np.hstack([weights * (1 - share), weights * share])
        stride *= len(axis)
    rows = np.repeat(np.arange(count), cells.shape[1])
    matrix = csr_array((weights.ravel(), (rows, cells.ravel())), shape=(count, stride))
    matrix.eliminate_zeros()
    return matrix


def curvature(breakpoints: tuple[Floats, ...], unordered: Collection[int] = ()) -> "csr_array":
    """The matrix of second differences along each axis. They vanish on any straight line.

    At a breakpoint it is the change of slope times the harmonic mean of the two gaps, which on an even
    axis is v[i - 1] - 2 v[i] + v[i + 1]. The axes in `unordered` list modes or categories, and have none.
    """
    from scipy.sparse import csr_array, eye_array, kron, vstack

    def second_differences(number: int) -> "csr_array":
        axis = breakpoints[number]
        if number in unordered:
            return csr_array((0, len(axis)))
        gaps = np.diff(axis)[:, None]
        slopes = np.diff(np.eye(len(axis)), axis=0) / gaps
        return csr_array(np.diff(slopes, axis=0) * 2 / (1 / gaps[1:] + 1 / gaps[:-1]))

    if not breakpoints:
        return csr_array((0, 1))
    x, *others = breakpoints
    row_count = len(others[0]) if others else 1
    blocks = [kron(eye_array(row_count), second_differences(0), format="csr")]
    if others:
        blocks.append(kron(second_differences(1), eye_array(len(x)), format="csr"))
    return vstack(blocks, format="csr")


def grid_points(breakpoints: tuple[Floats, ...]) -> Floats:
    """Every combination of the breakpoints, shape (cells, axes), with x running fastest."""
    if not breakpoints:
        return np.zeros((1, 0))
    slowest_first = np.meshgrid(*reversed(breakpoints), indexing="ij")
    return np.column_stack([axis.ravel() for axis in reversed(slowest_first)])


def check_breakpoints(axis: ArrayLike) -> None:
    """Raise unless there are at least two breakpoints and they rise."""
    values = np.asarray(axis, dtype=float)
    if values.ndim != 1 or len(values) < 2:
        raise InputError("an axis needs a list of at least two breakpoints")
    if np.isinf(values).any():
        raise InputError(
            "a breakpoint is infinite", remedy="end the axis earlier: values stay constant beyond"
        )
    falls = np.flatnonzero(~(np.diff(values) > 0))
    if len(falls):
        before, after = values[falls[0] : falls[0] + 2]
        raise InputError(
            f"breakpoints must rise, but {after:g} follows {before:g}", remedy="sort them and drop repeats"
        )


def check_label(label: str) -> None:
    """Raise unless calibration tools accept this label."""
    if not _LABEL.fullmatch(label):
        raise InputError(
            f'"{label}" cannot be a label', remedy=f'use letters, digits and _, as in "{as_label(label)}"'
        )


def as_label(name: str) -> str:
    """The name itself if it can be a label, else the nearest thing that can."""
    if _LABEL.fullmatch(name):
        return name
    cleaned = re.sub(r"\W+", "_", in_ascii(name), flags=re.ASCII).strip("_")
    return cleaned if _LABEL.fullmatch(cleaned) else f"KF_{cleaned}"


def round_to_step(values: Floats, step: float) -> Floats:
    """The nearest multiples of `step`, as the decimals that a person would write."""
    multiples = np.floor(values / step + 0.5) * step
    decimals = [float(f"{value:.14g}") + 0.0 for value in multiples.ravel()]  # adding 0 turns -0 into 0
    return np.reshape(decimals, values.shape)
