import pickle

import numpy as np
import pytest

from kennfeld.core.transport import dumps

MATRIX = np.random.default_rng(0).normal(size=(40, 6))


@pytest.mark.parametrize(
    "array",
    [MATRIX, MATRIX.T, MATRIX[:, 2], MATRIX[::-2, 1:4].T, np.broadcast_to(MATRIX[0], (3, 6)), MATRIX[:0, 1]],
)
def test_an_array_arrives_aligned_and_with_its_strides(array):
    message = b"odd" + dumps(array)
    arrived = pickle.loads(memoryview(message)[3:])
    np.testing.assert_array_equal(arrived, array)
    assert arrived.flags.aligned
    assert arrived.strides == array.strides or not array.size
