"""The command line: a thin front on `study`."""

from kennfeld.cli.commands import main

__all__ = ["main"]
