"""Pickling for a cluster, such that a worker computes the very same numbers as this process would.

The last bits of a matrix product depend on how its operands lie in memory, because that decides which
BLAS kernel sums them, and in what order. An iterative fit amplifies those bits. Dask's own transport changes
the layout in two ways. It hands arrays over as views of a network message, at any byte offset, and NumPy
copies such unaligned arrays into another order before it calls BLAS. And pickle makes strided views
contiguous. Here every array arrives in memory of its own, with the strides that it had.
"""

import io
from typing import Any

import cloudpickle
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray


def dumps(thing: Any) -> bytes:
    """Bytes for `pickle.loads`. Closures and lambdas travel too."""
    stream = io.BytesIO()
    _LayoutPickler(stream).dump(thing)
    return stream.getvalue()


class _LayoutPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        is_numeric = type(thing) is np.ndarray and thing.dtype.kind in "fc"
        if is_numeric and not (thing.flags.c_contiguous or thing.flags.f_contiguous):
            return _with_strides, (np.ascontiguousarray(thing), thing.strides)
        return super().reducer_override(thing)


def _with_strides(values: NDArray[Any], strides: tuple[int, ...]) -> NDArray[Any]:
    """A copy of the values that has these strides, which may be zero or negative."""
    if any(stride % values.itemsize for stride in strides):
        return values
    reaches = [
        (length - 1) * stride // values.itemsize for length, stride in zip(values.shape, strides, strict=True)
    ]
    memory = np.empty(1 + sum(map(abs, reaches)), values.dtype)
    first = -sum(reach for reach in reaches if reach < 0)
    view = as_strided(memory[first:], values.shape, strides)
    view[...] = values
    return view
