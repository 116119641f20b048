"""A Python function as a simulator."""

import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from kennfeld.core.files import read_bytes
from kennfeld.core.parallel import is_on_cluster
from kennfeld.engines.external.loading import call_function, load_function
from kennfeld.engines.external.runner import Simulator
from kennfeld.engines.external.sent_function import SentFunction


def function_simulator(function: str | Callable[..., Any], folder: Path) -> Simulator:
    """From a callable, `file.py:name` or `module:name`. Whatever the function raises fails only that run."""
    if not isinstance(function, str):
        name = getattr(function, "__name__", type(function).__name__)
        return Simulator(f"the function {name}", partial(call_function, function), identity=())
    loaded = load_function(function, folder)
    call: Callable[[dict[str, float]], object] = partial(call_function, loaded.target)
    if is_on_cluster():
        call = SentFunction(
            reference=function,
            folder=folder,
            home=loaded.home,
            files=tuple((path, read_bytes(path)) for path in loaded.own),
            source=loaded.source,
            current_folder=Path.cwd(),
            token=uuid.uuid4().hex,
        )
    return Simulator(
        f"the function {function}", call, loaded.identity, modules=loaded.own, folders=(folder, loaded.home)
    )
