"""How long jobs tell a front end where they are."""

from collections.abc import Callable
from typing import TypeAlias

# Called with what is being done, the steps finished and the steps in all.
Progress: TypeAlias = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """The default: report nothing."""
