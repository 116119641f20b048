"""What to tell a user whose data do not determine the tables of a formula."""

from dataclasses import replace

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.errors import listing
from kennfeld.models.tables.fitting import readable
from kennfeld.models.tables.identifiability import Identifiability
from kennfeld.models.tables.lookups import FittedTable


def pinning_advice(analysis: Identifiability, undetermined: list[str]) -> str:
    """The fault and its remedy: which tables to pin and, where the data give their shape, to what."""
    fault = (
        f"the data determine the formula's result, but not {listing(undetermined)}: "
        "other values would fit as well, so no table is written. "
    )
    pins = _pins(analysis, undetermined)
    labels = [table.label for table in pins]
    rest = [label for label in analysis.free if label not in labels]
    if rest and all(table.is_parameter for table in pins):
        return f"{fault}Give {listing(labels)} a known value under start, and set fixed = true"
    if not rest:
        return fault + "Change the formula, or measure rows in which every table has an effect"
    remedy = (
        f"Pin {listing(labels)}: list the breakpoints, give known values under start, and set fixed = true"
    )
    if any(table.is_parameter for table in pins):
        return fault + remedy
    freedoms = {table.label: _freedoms(analysis, table, rest) for table in pins}
    allowed = {table.label: _shape_changes(analysis, table, freedoms[table.label]) for table in pins}
    if not all(map(_allows_a_known_shape, freedoms.values())) or analysis.undetermined(allowed=allowed):
        return f"{fault}{remedy}. Or measure rows in which the inputs vary independently, such as sweeps"
    shapes = "; ".join(_normalised_setting(table, freedoms[table.label]) for table in pins)
    advice = f"{fault}{remedy}. The data do give the shape, so you can use {shapes}"
    cells = [_single_pin(table, freedoms[table.label]) for table in pins]
    if all(cells):
        advice += f". Or have it fitted around a single pinned cell: {'; '.join(cells)}"
    return advice


def _pins(analysis: Identifiability, undetermined: list[str]) -> list[FittedTable]:
    """Few tables that, once known, determine the others.

    Curves go before maps, outer tables before inner ones, and then the smaller or the later listed.
    """
    candidates = [table for table in reversed(analysis.lookups.tables) if table.label in undetermined]
    candidates.sort(
        key=lambda table: (
            not table.is_parameter,
            table.values.ndim,
            not analysis.moving_axes(table),
            table.values.size,
        )
    )
    for table in candidates:
        if not analysis.undetermined(pinned=[table.label]):
            return [table]
    pins: list[FittedTable] = []
    for table in candidates:
        if table.label in undetermined:
            pins.append(table)
            undetermined = analysis.undetermined(pinned=[pin.label for pin in pins])
    return pins


def _freedoms(analysis: Identifiability, table: FittedTable, others: list[str]) -> dict[str, Floats]:
    """The simple changes of a table that the others can undo, by name, each as a change of its cells."""
    cells = table.values.size
    columns = analysis.jacobian(table.label).shape[1]
    found = {}
    for name, change in (("scale", table.values.ravel()), ("offset", np.ones(cells))):
        if analysis.can_undo(others, table.label, np.pad(change, (0, columns - cells))):
            found[name] = change
    grid = np.meshgrid(*table.breakpoints)
    for count, axis in enumerate(analysis.moving_axes(table)):
        gradient = np.gradient(table.values, table.breakpoints[axis], axis=-1 - axis)
        moves = {f"shift {axis}": gradient, f"stretch {axis}": gradient * grid[axis]}
        for column, (name, change) in enumerate(moves.items(), start=cells + 2 * count):
            if analysis.can_undo(others, table.label, np.eye(1, columns, column)[0]):
                found[name] = change.ravel()
    return found


def _allows_a_known_shape(freedoms: dict[str, Floats]) -> bool:
    """May a table with these freedoms still have a shape that the data determine?

    Not if there are none. Nor if an axis can be both shifted and stretched: then the other tables alone
    decide where the rows lie on it, as in E(spark - M(speed)) without sweeps, and the shape fits the noise.
    """
    has_loose_axis = any({f"shift {axis}", f"stretch {axis}"} <= freedoms.keys() for axis in (0, 1))
    return bool(freedoms) and not has_loose_axis


def _shape_changes(analysis: Identifiability, table: FittedTable, freedoms: dict[str, Floats]) -> Floats:
    """A basis of the changes of a table's cells that leave its `freedoms` alone.

    A change c leaves the freedom f alone if their effects on the looked-up values are orthogonal:
    (B f)' (B c) = 0, where B holds the cells' shares in each row. Orthogonality of the cells, f' c = 0, is
    not enough: if all rows between two cells lie at one place, a change of those cells can have no effect.
    """
    from scipy.linalg import null_space

    cells = table.values.size
    shares = analysis.basis(table.label)[:, :cells]
    effects = shares @ np.reshape(list(freedoms.values()), (-1, cells)).T
    basis = null_space(effects.T @ shares) if freedoms else np.eye(cells)
    return np.pad(basis, ((0, analysis.jacobian(table.label).shape[1] - cells), (0, 0)))


def _normalised_setting(table: FittedTable, freedoms: dict[str, Floats]) -> str:
    """The table as a line of a study file, with each freedom settled by a stated convention."""
    conventions = []
    settled = {"offset", "scale"}
    measured = table.values[table.hits > 0]
    # Cells without hits say nothing, and must not become the reference.
    table = replace(table, values=np.clip(table.values, measured.min(), measured.max()))
    if "offset" in freedoms:
        table = replace(table, values=table.values - table.values.min())
        conventions.append("its least value 0")
    if "scale" in freedoms:
        table = replace(table, values=table.values / table.values.flat[np.abs(table.values).argmax()])
        conventions.append("its largest value 1")
    if "shift 0" in freedoms and table.values.ndim == 1:
        extremum = _extremum(table)
        if extremum is not None:
            table = replace(table, breakpoints=(table.breakpoints[0] - extremum,))
            conventions.append("its extremum at x = 0")
            settled.add("shift 0")
    if freedoms.keys() - settled:
        conventions.append("an axis that you must still shift or stretch to where it belongs")
    entries = [f"{letter} = {_rounded(axis)}" for letter, axis in zip("xy", table.breakpoints, strict=False)]
    entries += [f"start = {_rounded(table.values)}", "fixed = true"]
    convention = f" (with {' and '.join(conventions)})" if conventions else ""
    return f"{table.label} = {{ {', '.join(entries)} }}{convention}"


def _single_pin(table: FittedTable, freedoms: dict[str, Floats]) -> str:
    """The keys that settle the table's freedoms with one pinned cell; empty if one is not enough."""
    if set(freedoms) in ({"scale"}, {"offset"}):
        listed = [_rounded(axis) for axis in table.breakpoints]
        if table.base is not None:
            listed = [axis.tolist() for axis in table.breakpoints]
        cell = np.unravel_index(table.hits.argmax(), table.hits.shape)
        at = [axis[index] for axis, index in zip(listed, reversed(cell), strict=True)]
        value = 1.0 if "scale" in freedoms else 0.0
        if table.base is not None:
            value = float(table.base[cell])
        axes = ", ".join(f"{letter} = {axis}" for letter, axis in zip("xy", listed, strict=False))
        return f"in {table.label}, set {axes}, pinned = [{{ at = {at}, value = {value} }}]"

    if set(freedoms) != {"scale", "shift 0"} or table.values.ndim != 1:
        return ""
    if not table.hits.all():  # the sweeps have fewer steps than the curve has cells
        return ""
    peak = _extremum(table)
    measured = table.values[table.hits > 0]
    if peak is None or measured.min() < 0 or measured.argmax() in (0, len(measured) - 1):
        return ""
    points = table.breakpoints[0] - peak
    gap = float(readable(np.ptp(points) / (len(points) - 1), float(np.ptp(points))))
    axis = gap * np.arange(min(round(points[0] / gap), -1), max(round(points[-1] / gap), 1) + 1)
    start = np.clip(table(axis + peak), measured.min(), measured.max()) / measured.max()
    return (
        f"in {table.label}, set x = {_rounded(axis)}, start = {_rounded(start)}, range = [0, 1], "
        "pinned = [{ at = [0], value = 1 }], which puts its peak at 0"
    )


def _extremum(curve: FittedTable) -> float | None:
    """Where a curve has its peak, or else its trough, by a parabola through up to five cells with hits.

    None if both lie at its ends.
    """
    axis = curve.breakpoints[0][curve.hits > 0]
    values = curve.values[curve.hits > 0]
    for cell in (int(values.argmax()), int(values.argmin())):
        if 0 < cell < len(values) - 1:
            near = slice(max(cell - 2, 0), cell + 3)
            square, linear, _ = np.polyfit(axis[near], values[near], 2)
            return float(-linear / (2 * square))
    return None


def _rounded(values: Floats) -> list[float]:
    span = float(np.ptp(values)) or float(np.abs(values).max()) or 1.0
    return list(readable(values, span).tolist())
