"""Storable values, against a plain search through the values of all raw numbers."""

import numpy as np
import pytest

from kennfeld.core.storable import ConvertedValues, ListedValues

RAW = np.arange(1.0, 256)
CASES = {
    "offset": (RAW * 0.75 - 35.625, {"numerator": (0.75, -35.625)}),
    "falling": (60 - RAW / 4, {"numerator": (-1, 240), "denominator": (0, 4)}),
    "reciprocal": (1000 / RAW, {"numerator": (0, 1000), "denominator": (1, 0)}),
    "listed": (np.sqrt(RAW) * 4, None),
}


@pytest.mark.parametrize("name", CASES)
def test_rounding_and_neighbours_agree_with_a_search(name):
    every, conversion = CASES[name]
    if conversion is None:
        storable = ListedValues(data_type="UBYTE", limits=(5.1, 50.2), values=every)
    else:
        storable = ConvertedValues(data_type="UBYTE", limits=(5.1, 50.2), raw_range=(1, 255), **conversion)
    allowed = np.sort(every[(every >= 5.1) & (every <= 50.2)])
    wanted = np.random.default_rng(0).uniform(-100, 100, (20, 25))

    assert storable.ends == (allowed[0], allowed[-1])
    assert np.array_equal(storable.nearest(wanted), allowed[abs(wanted[..., None] - allowed).argmin(axis=-1)])
    above = np.searchsorted(allowed, wanted)
    assert np.array_equal(storable.at_or_above(wanted), allowed[np.minimum(above, len(allowed) - 1)])
    assert np.array_equal(storable.at_or_below(wanted), allowed[np.maximum(above - 1, 0)])
    assert np.array_equal(storable.next_above(allowed), [*allowed[1:], allowed[-1]])
    assert np.array_equal(storable.next_below(allowed), [allowed[0], *allowed[:-1]])
    assert np.array_equal(storable.at_or_above(allowed + 1e-13), allowed)
    assert storable.holds(allowed).all()
    assert not storable.holds(wanted).any()
    assert storable.without_limits().ends == (every.min(), every.max())


def test_the_nearest_value_is_not_that_of_the_nearest_raw_number():
    period = ConvertedValues(data_type="UBYTE", raw_range=(1, 255), numerator=(0, 100), denominator=(1, 0))
    # 70 is the raw number 1.43, but lies nearer to 100 / 2 than to 100 / 1.
    assert period.nearest(70) == 50
    assert period.step is None
    assert period.step_at(50) == 50


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floating_point_types_round_as_numpy_does(dtype):
    largest = float(np.finfo(dtype).max)
    size = np.dtype(dtype).itemsize
    storable = ConvertedValues(data_type="FLOAT", raw_range=(-largest, largest), float_bytes=size)
    wanted = np.array([0.1, -1234.567, 0.0])
    assert np.array_equal(storable.nearest(wanted), wanted.astype(dtype))
    assert storable.holds(wanted.astype(dtype)).all()
    assert storable.next_above(1.0) == 1 + float(np.finfo(dtype).eps)
    assert storable.ends == (-largest, largest)
