"""Which array library a formula runs on."""

from typing import Any

import numpy as np

from kennfeld.core.arrays import Array


def namespace(*values: Array) -> Any:
    """JAX's array module if any of the values is JAX's; otherwise NumPy, also for plain numbers."""
    for value in values:
        if hasattr(value, "__array_namespace__"):
            library = value.__array_namespace__()
            if library is not np:
                return library
    return np
