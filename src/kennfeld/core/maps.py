"""A calibration map or curve, and the ECU's way of reading it."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from kennfeld.core.arrays import Floats
from kennfeld.core.ascii_names import in_ascii
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError
from kennfeld.core.notebook import html_table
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
        quantity: What the values are.
        axes: What x and y are.
    """

    label: str
    x: Floats
    y: Floats | None
    values: Floats
    quantity: Channel = Channel("")  # noqa: RUF009  (frozen)
    axes: tuple[Channel, ...] = (Channel("x"), Channel("y"))

    def __post_init__(self) -> None:
        check_label(self.label)
        for name in ("x", "values") if self.y is None else ("x", "y", "values"):
            object.__setattr__(self, name, np.array(getattr(self, name), dtype=float))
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

    def _repr_html_(self) -> str:
        corner, sides = (
            " \\ ".join(axis.header for axis in self.axes[::-1]),
            [""] if self.y is None else self.y,
        )
        rows = ([side, *row] for side, row in zip(sides, np.atleast_2d(self.values), strict=True))
        return html_table(f"{self.label}: {self.quantity.header}", [corner, *self.x], rows, len(sides))

    def __call__(self, *position: ArrayLike) -> Floats:
        """Look up x (and y) as an ECU does: linear between breakpoints, constant beyond the ends."""
        coordinates = np.broadcast_arrays(*position)
        points = np.column_stack([axis.ravel() for axis in coordinates]).astype(float)
        looked_up: Floats = interpolation(self.breakpoints, points) @ self.values.ravel()
        return looked_up.reshape(coordinates[0].shape)


def interpolation(breakpoints: tuple[Floats, ...], points: Floats) -> "csr_array":
    """The matrix (points, cells) that interpolates cells stored with x running fastest."""
    from scipy.sparse import csr_array

    count = len(points)
    cells, weights, stride = np.zeros((count, 1), dtype=int), np.ones((count, 1)), 1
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


def curvature(breakpoints: tuple[Floats, ...]) -> "csr_array":
    """The matrix of second differences along each axis. They vanish on any straight line."""
    from scipy.sparse import csr_array, eye_array, kron, vstack

    def bends(axis: Floats) -> "csr_array":
        gaps = np.diff(axis)[:, None]
        slopes = np.diff(np.eye(len(axis)), axis=0) / gaps
        return csr_array(np.diff(slopes, axis=0) * 2 / (1 / gaps[1:] + 1 / gaps[:-1]))

    x, *others = breakpoints
    blocks = [kron(eye_array(len(others[0]) if others else 1), bends(x), format="csr")]
    blocks += [kron(bends(y), eye_array(len(x)), format="csr") for y in others]
    return vstack(blocks, format="csr")


def grid_points(breakpoints: tuple[Floats, ...]) -> Floats:
    """Every combination of the breakpoints, shape (cells, axes), with x running fastest."""
    return np.column_stack([axis.ravel() for axis in np.meshgrid(*breakpoints)])


def check_breakpoints(axis: ArrayLike) -> None:
    """Raise unless there are at least two breakpoints and they rise."""
    values = np.asarray(axis, dtype=float)
    if values.ndim != 1 or len(values) < 2:
        raise InputError("an axis needs a list of at least two breakpoints")
    if len(falls := np.flatnonzero(~(np.diff(values) > 0))):
        before, after = values[falls[0] : falls[0] + 2]
        raise InputError(
            f"breakpoints must rise, but {after:g} follows {before:g}; sort them and drop repeats"
        )


def check_label(label: str) -> None:
    """Raise unless calibration tools accept this label."""
    if not _LABEL.fullmatch(label):
        raise InputError(f'"{label}" cannot be a label; use letters, digits and _, as in "{as_label(label)}"')


def as_label(name: str) -> str:
    """The name itself if it can be a label, else the nearest thing that can."""
    if _LABEL.fullmatch(name):
        return name
    cleaned = re.sub(r"\W+", "_", in_ascii(name), flags=re.ASCII).strip("_")
    return cleaned if _LABEL.fullmatch(cleaned) else f"KF_{cleaned}"


def round_to_step(values: Floats, step: float) -> Floats:
    """The nearest multiples of `step`, as the decimals that a person would write."""
    multiples = np.floor(values / step + 0.5) * step
    return np.reshape([float(f"{value:.14g}") + 0.0 for value in multiples.ravel()], values.shape)
