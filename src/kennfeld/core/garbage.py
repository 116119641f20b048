"""The garbage collector's settings, for a process that is kennfeld's own."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_rarely() -> None:
    """By default it spends 0.2 s of a run on the objects that imports make, and as much again at the exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
