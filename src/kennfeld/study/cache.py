"""Results of a run's long computations. Their keys follow from their arguments."""

import dataclasses
import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from pydantic import BaseModel

from kennfeld.core.files import require_unchanged, stamps
from kennfeld.core.generated import digest
from kennfeld.core.progress import Progress
from kennfeld.core.store import Store, content_key, entry_name
from kennfeld.models.base.response import Response
from kennfeld.models.model import Model
from kennfeld.models.prediction_cache import add_predictions, cached_predictions, prediction_count
from kennfeld.study.memory import Memory

logger = logging.getLogger(__name__)

Computed = TypeVar("Computed")

MAX_ENTRIES_PER_KIND = 8

_GROWTH_WORTH_SAVING = 1.5

# The state of this process.
_MEMORY = Memory()
_RESPONSES_WITH_PREDICTIONS: WeakSet[Response] = WeakSet()


@dataclass(frozen=True)
class Cache:
    """Calls functions, unless they have been called with the same arguments before.

    The key is made from all the arguments and the files that they name. A function must use nothing else,
    so a lambda or a local function is refused.

    Attributes:
        fallback: The folder of another cache, which is only read. A result found there is copied.
    """

    store: Store
    progress: Progress
    fallback: Path | None = None

    def call(self, kind: str, function: Callable[..., Computed], *arguments: object) -> Computed:
        """The result of `function(*arguments, progress=...)`, which must be of stored types (`core.stored`).

        It is kept in the run folder.
        """
        result: Computed = self._stored(kind, _Call.of(function, arguments))
        return result

    def call_with_warm_start(
        self, kind: str, function: Callable[..., tuple[Computed, Any]], *arguments: object, shared: object
    ) -> Computed:
        """`call` for a function that returns its result and a warm start, which it takes back as `earlier`.

        It gets the last one from a call with the same `shared` inputs. The warm start is no part of the
        result's key, so the same arguments keep their result.
        """
        name = entry_name(f"{kind}_start", _Call.of(function, (shared,)).key)
        result: Computed
        result, warm_start = self._stored(kind, _Call.of(function, arguments), earlier=self.store.get(name))
        if warm_start is not None:
            self.store.put(name, warm_start)
            self.store.delete_oldest(f"{kind}_start", keep=MAX_ENTRIES_PER_KIND)
        return result

    def _stored(self, kind: str, call: "_Call", **keywords: object) -> Any:
        store = self.store
        if not call.has_foreign_classes:
            store = replace(store, entry_format=_MEMORY.archive_format())

        def compute() -> Any:
            if self.fallback:
                found = replace(store, folder=self.fallback).get(entry_name(kind, call.key))
                if found is not None:
                    return found
            logger.info('The cache has no "%s" for these inputs; computing it', kind)
            return call.result(progress=self.progress, **keywords)

        return store.get_or_compute(kind, call.key, compute, keep=MAX_ENTRIES_PER_KIND)

    def call_in_memory(self, function: Callable[..., Computed], *arguments: object) -> Computed:
        """The result of `function(*arguments)`, for a step that is too short to be worth a file."""
        call = _Call.of(function, arguments)
        result: Computed | None = _MEMORY.get(call.key)
        if result is not None:
            return result
        computed: Computed = call.result()
        _MEMORY.put(call.key, computed)
        return computed

    @contextmanager
    def keeping_predictions(self, model: Model) -> Iterator[None]:
        """Within, the model has the cached predictions of an earlier process, and leaves its own to the next.

        Only a model's first run in a process reads and writes them. From then on they are in memory.
        """
        if model.responses[0] in _RESPONSES_WITH_PREDICTIONS:
            yield
            return
        call = _Call.of(cached_predictions, (model,))
        name = entry_name("predictions", call.key)
        earlier = None if call.has_foreign_classes else self.store.get(name)
        if earlier is not None:
            add_predictions(model, earlier)
        count_before = prediction_count(model)
        yield
        _RESPONSES_WITH_PREDICTIONS.add(model.responses[0])
        if prediction_count(model) > _GROWTH_WORTH_SAVING * count_before and not call.has_foreign_classes:
            self.store.put(name, call.result())
            self.store.delete_oldest("predictions", keep=2)


@dataclass(frozen=True)
class _Call:
    """A function with its arguments.

    Attributes:
        file_stamps: Of the files that the key was made from.
        has_foreign_classes: Whether an argument is of a class from another package. A notebook may define
            that anew, and a result in memory would keep the old code.
    """

    function: Callable[..., Any]
    arguments: tuple[object, ...]
    key: str
    file_stamps: dict[str, list[int]]
    has_foreign_classes: bool

    @classmethod
    def of(cls, function: Callable[..., Any], arguments: tuple[object, ...]) -> "_Call":
        if "<" in function.__qualname__:
            raise TypeError(f"{function.__qualname__} is local, and could use values that are not in its key")
        paths: list[Path] = []
        foreign_modules: list[str] = []
        _collect(arguments, paths, foreign_modules)
        for module in foreign_modules:
            source = getattr(sys.modules.get(module), "__file__", None)
            if source:
                paths.append(Path(source))
        files = [path for path in dict.fromkeys(paths) if path.is_file()]
        file_stamps = stamps(files)
        return cls(
            function=function,
            arguments=arguments,
            key=content_key(function.__qualname__, arguments, [digest(path) for path in files]),
            file_stamps=file_stamps,
            has_foreign_classes=bool(foreign_modules),
        )

    def result(self, **keywords: object) -> Any:
        """Call it. If a file has changed meanwhile, the result does not belong to the key."""
        result = self.function(*self.arguments, **keywords)
        require_unchanged(self.file_stamps)
        return result


def _collect(value: object, paths: list[Path], foreign_modules: list[str]) -> None:
    """Add the paths within a value, and the modules of its classes from other packages."""
    parts: Sequence[object] = ()
    if isinstance(value, Path):
        paths.append(value)
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        module = type(value).__module__
        if not module.startswith("kennfeld."):
            foreign_modules.append(module)
        parts = _field_values(value)
    elif isinstance(value, Mapping):
        parts = list(value.values())
    for part in parts:
        _collect(part, paths, foreign_modules)


def _field_values(record: object) -> list[object]:
    if isinstance(record, BaseModel):
        return [value for _, value in record]
    assert dataclasses.is_dataclass(record)
    return [getattr(record, field.name, None) for field in dataclasses.fields(record)]
