"""Reading a table as an ECU does, on the array API."""

from typing import Any

from kennfeld.core.arrays import Array, Floats


def look_up(breakpoints: tuple[Floats, ...], values: Floats, *position: Array) -> Array:
    """A curve's or map's values at these positions."""
    xp = position[0].__array_namespace__()
    across = hats(breakpoints[0], position[0]) @ xp.asarray(values).T
    if len(position) == 1:
        return across
    return xp.sum(across * hats(breakpoints[1], position[1]), axis=-1)


def look_up_anywhere(breakpoints: tuple[Floats, ...], values: Floats, xp: Any, *position: Array) -> Array:
    """`look_up` on the array module `xp`, for positions of any shapes that broadcast."""
    columns = xp.broadcast_arrays(*position)
    flat = [xp.reshape(column, (-1,)) for column in columns]
    return xp.reshape(look_up(breakpoints, values, *flat), columns[0].shape)


def hats(axis: Floats, position: Array) -> Array:
    """Each breakpoint's weight in linear interpolation that is constant beyond the ends."""
    xp = position.__array_namespace__()
    axis = xp.asarray(axis)
    one = xp.ones_like(position)[:, None]
    # Each ramp rises from 0 to 1 across one gap. A weight is the ramp before it less the ramp after it.
    ramps = (position[:, None] - axis[:-1]) / (axis[1:] - axis[:-1])
    ramps = xp.where(ramps < 0, 0.0, xp.where(ramps >= 1, 1.0, ramps))
    return xp.concat([one, ramps], axis=1) - xp.concat([ramps, 0 * one], axis=1)
