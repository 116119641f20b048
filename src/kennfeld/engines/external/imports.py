"""The Python files that a script's answers depend on, found without running it."""

import ast
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kennfeld.core.files import read_bytes


def module_files(name: str, home: Path) -> list[Path]:
    """The files in `home` that importing this dotted name runs."""
    parts = name.split(".")
    files = []
    for depth, part in enumerate(parts, start=1):
        if part.isidentifier():
            stem = home.joinpath(*parts[:depth])
            files += [file for file in (stem.with_suffix(".py"), stem / "__init__.py") if file.is_file()]
    return files


def with_imports(scripts: Iterable[Path], home: Path) -> list[Path]:
    """The scripts, and every module in `home` that they import, directly or not."""
    found = list(scripts)
    for script in found:  # the list grows as imports are found
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(read_bytes(script))):
                found += [file for file in _imported(node, script, home) if file not in found]
    return found


def _imported(node: ast.AST, script: Path, home: Path) -> list[Path]:
    if isinstance(node, ast.Import):
        return [file for alias in node.names for file in module_files(alias.name, home)]
    if isinstance(node, ast.ImportFrom):
        start = home
        if node.level > 0:  # a relative import, which goes up one folder for each dot after the first
            start = (script.parent / ("../" * (node.level - 1))).resolve()
        names = (f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names)
        return [file for name in names for file in module_files(name, start)]
    return []
