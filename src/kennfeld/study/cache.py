"""Results of a run's long computations. Their keys follow from their arguments."""

import dataclasses
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from kennfeld.core.generated import digest
from kennfeld.core.progress import Progress
from kennfeld.core.store import Store, content_key

logger = logging.getLogger(__name__)

Computed = TypeVar("Computed")

MAX_ENTRIES_PER_KIND = 8


@dataclass(frozen=True)
class Cache:
    """Calls functions, unless a run into the same folder has called them with the same arguments."""

    store: Store
    progress: Progress

    def call(self, kind: str, function: Callable[..., Computed], *arguments: object) -> Computed:
        """The result of `function(*arguments, progress=...)`, which must be of stored types (`core.stored`).

        The key is made from all the arguments and the files that they name. The function must use nothing
        else, so a lambda or a local function is refused.
        """
        if "<" in function.__qualname__:
            raise TypeError(f"{function.__qualname__} is local, and could use values that are not in its key")
        files = [digest(path) for path in dict.fromkeys(_files_behind(arguments)) if path.is_file()]
        key = content_key(function.__qualname__, arguments, files)

        def compute() -> Computed:
            logger.info('The cache has no "%s" for these inputs; computing it', kind)
            return function(*arguments, progress=self.progress)

        return self.store.get_or_compute(kind, key, compute, keep=MAX_ENTRIES_PER_KIND)


def _files_behind(value: object) -> Iterator[Path]:
    """The paths within a value, and the source of its classes from other packages, such as a user's model."""
    parts: list[object] = []
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        module = type(value).__module__
        source = getattr(sys.modules.get(module), "__file__", None)
        if source and not module.startswith("kennfeld."):
            yield Path(source)
        parts = _field_values(value)
    elif isinstance(value, Mapping):
        parts = list(value.values())
    elif isinstance(value, list | tuple):
        parts = list(value)
    for part in parts:
        yield from _files_behind(part)


def _field_values(record: object) -> list[object]:
    if isinstance(record, BaseModel):
        return [value for _, value in record]
    assert dataclasses.is_dataclass(record)
    return [getattr(record, field.name, None) for field in dataclasses.fields(record)]
