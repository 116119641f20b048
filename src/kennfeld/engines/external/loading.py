"""Loading the function that a study names, from its files as they are now."""

import inspect
import marshal
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.files import read_bytes
from kennfeld.engines.external.attempt import RunError
from kennfeld.engines.external.imports import module_files, with_imports


@dataclass(frozen=True)
class LoadedFunction:
    """A named function.

    Attributes:
        home: The folder from which it imports its neighbours.
        own: Its files in that folder.
        source: The content of its module's file, wherever that lies.
    """

    target: Callable[..., Any]
    identity: tuple[bytes, ...]
    home: Path
    own: tuple[Path, ...]
    source: bytes


def call_function(target: Callable[..., Any], point: dict[str, float]) -> object:
    """Whatever the function raises fails only this run."""
    try:
        return target(point)
    except (Exception, SystemExit) as error:
        raise RunError(f"{type(error).__name__}: {error}") from None


def load_function(reference: str, folder: Path) -> LoadedFunction:
    """From `file.py:name` or `module:name`, relative to this folder."""
    home, _, name = reference.rpartition(":")
    if not home or not name.isidentifier():
        raise InputError(f'function = "{reference}" needs the form "file.py:name" or "module:name"')
    is_file = home.endswith(".py")
    neighbours = (folder / home).parent.resolve()
    script = neighbours / Path(home).name
    own = with_imports([script] if is_file else module_files(home, neighbours), neighbours)
    identity = [reference.encode(), *map(read_bytes, own)]
    _forget_imports(own, own[1:] if is_file else own, neighbours)
    # As for a script, its neighbours can be imported while it loads.
    sys.path.insert(0, str(neighbours))
    before = set(sys.modules)
    try:
        members = runpy.run_path(str(script)) if is_file else vars(import_module(home))
    except (Exception, SystemExit) as error:
        raise InputError(f"{home} cannot be loaded ({type(error).__name__}: {error}); correct it") from None
    finally:
        sys.path.remove(str(neighbours))
        # Its own modules are part of it, and are read anew the next time.
        for module in sorted(set(sys.modules) - before) if is_file else ():
            file = getattr(sys.modules[module], "__file__", None) or ""
            if file.startswith(str(Path(neighbours, module.partition(".")[0]))):
                identity.append(read_bytes(file))
                own.append(Path(file))
                del sys.modules[module]
    if not callable(target := members.get(name)):
        known = [key for key, member in members.items() if callable(member)]
        raise InputError(f'{home} has no function "{name}"; {suggestion(name, known)}')
    if not is_file:
        # A module is imported once, so the code that runs may be older than its file.
        identity.append(marshal.dumps(getattr(target, "__code__", None), 2))
        homes = members.get("__file__"), getattr(inspect.getmodule(target), "__file__", None)
        identity += [read_bytes(file) for file in homes if file]
    module_file = members.get("__file__")
    return LoadedFunction(
        target=target,
        identity=tuple(identity),
        home=neighbours,
        own=tuple(dict.fromkeys(own)),
        source=read_bytes(module_file) if module_file else b"",
    )


def _forget_imports(own: list[Path], imported: list[Path], home: Path) -> None:
    """What runs must be what these files hold now: no earlier import of them, and no namesake elsewhere."""
    files = {str(file) for file in own}
    names = {
        file.relative_to(home).parts[0].removesuffix(".py") for file in imported if file.is_relative_to(home)
    }
    names -= {*sys.stdlib_module_names, "kennfeld"}
    for module, loaded in list(sys.modules.items()):
        if module != "__main__" and (
            module.partition(".")[0] in names or getattr(loaded, "__file__", None) in files
        ):
            del sys.modules[module]
    invalidate_caches()
