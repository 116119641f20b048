"""Evaluating a function on many rows in bounded memory."""

from collections.abc import Callable

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.parallel import team

_CHUNK = 256  # rows at a time: a kernel matrix of this many stays in the processor's cache
_MIN_CHUNKS_FOR_THREADS = 6


def in_chunks(compute: Callable[[Floats], Floats], x: Floats) -> Floats:
    """`compute(x)` for a function that treats rows independently."""
    chunks = [x[start : start + _CHUNK] for start in range(0, max(len(x), 1), _CHUNK)]
    if len(chunks) < _MIN_CHUNKS_FOR_THREADS:
        return np.concatenate([compute(chunk) for chunk in chunks])
    with team(None, len(chunks)) as map_in_threads:
        return np.concatenate(list(map_in_threads(compute, chunks)))
