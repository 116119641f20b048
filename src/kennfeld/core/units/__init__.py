"""Units as engineers write them.

`spellings` says what a unit means, `conversion` converts values, and `dimensions` multiplies units.
"""

from kennfeld.core.units.conversion import (
    convert,
    could_be_a_difference,
    could_be_a_margin,
    is_convertible,
    is_difference,
    is_multiple,
    is_proportional,
    is_temperature,
    is_unit,
    same_unit,
    says_more,
    split_header,
    unscaled,
)

__all__ = [
    "convert",
    "could_be_a_difference",
    "could_be_a_margin",
    "is_convertible",
    "is_difference",
    "is_multiple",
    "is_proportional",
    "is_temperature",
    "is_unit",
    "same_unit",
    "says_more",
    "split_header",
    "unscaled",
]
