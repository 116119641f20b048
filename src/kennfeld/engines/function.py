"""A Python function as a simulator."""

import inspect
import marshal
import runpy
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.files import read_bytes
from kennfeld.engines.outside import RunError, Simulator
from kennfeld.engines.scripts import module_files, with_imports


def function_simulator(function: str | Callable[..., Any], folder: Path) -> Simulator:
    """From a callable, `file.py:name` or `module:name`. Whatever the function raises fails only that run."""
    target, identity = _find(function, folder) if isinstance(function, str) else (function, ())

    def call(point: dict[str, float]) -> object:
        try:
            return target(point)
        except (Exception, SystemExit) as error:
            raise RunError(f"{type(error).__name__}: {error}") from None

    name = function if isinstance(function, str) else getattr(function, "__name__", type(function).__name__)
    return Simulator(f"the function {name}", call, identity)


def _find(reference: str, folder: Path) -> tuple[Callable[..., Any], tuple[bytes, ...]]:
    home, _, name = reference.rpartition(":")
    if not home or not name.isidentifier():
        raise InputError(f'function = "{reference}" needs the form "file.py:name" or "module:name"')
    is_file = home.endswith(".py")
    neighbours = (folder / home).parent.resolve()
    own = with_imports([folder / home] if is_file else module_files(home, neighbours), neighbours)
    identity = [reference.encode(), *map(read_bytes, own)]
    # What runs must be what these files hold now, and not an earlier import.
    for module, loaded in list(sys.modules.items()):
        if module != "__main__" and getattr(loaded, "__file__", None) in [str(file) for file in own]:
            del sys.modules[module]
    # As for a script, its neighbours can be imported while it loads.
    sys.path.insert(0, str(neighbours))
    before = set(sys.modules)
    try:
        members = runpy.run_path(str(folder / home)) if is_file else vars(import_module(home))
    except (Exception, SystemExit) as error:
        raise InputError(f"{home} cannot be loaded ({type(error).__name__}: {error}); correct it") from None
    finally:
        sys.path.remove(str(neighbours))
        # Its own modules are part of it, and are read anew the next time.
        for module in sorted(set(sys.modules) - before) if is_file else ():
            file = getattr(sys.modules[module], "__file__", None) or ""
            if file.startswith(str(Path(neighbours, module.partition(".")[0]))):
                identity.append(read_bytes(file))
                del sys.modules[module]
    if not callable(target := members.get(name)):
        known = [key for key, member in members.items() if callable(member)]
        raise InputError(f'{home} has no function "{name}"; {suggestion(name, known)}')
    if not is_file:
        # A module is imported once, so the code that runs may be older than its file.
        identity.append(marshal.dumps(getattr(target, "__code__", None), 2))
        homes = members.get("__file__"), getattr(inspect.getmodule(target), "__file__", None)
        identity += [read_bytes(file) for file in homes if file]
    return target, tuple(identity)
