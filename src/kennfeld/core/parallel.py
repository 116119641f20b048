"""The one parallel map: on this machine's cores, or on a Dask cluster."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from threading import Lock
from typing import Any, TypeAlias, TypeVar

from kennfeld.core.errors import InputError, KennfeldError
from kennfeld.core.progress import Progress, silent

Task = TypeVar("Task")
Result = TypeVar("Result")

# Like the built-in `map`.
Spread: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]

_PATIENCE_S = 20
_client: ContextVar[Any] = ContextVar("client", default=None)


def parallel_map(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    workers: int | None = None,
    label: str = "",
    progress: Progress = silent,
    portable: bool = False,
    finished: Callable[[int, Result], None] | None = None,
) -> list[Result]:
    """Apply `work` to each task on `workers` threads (default: one a core); results keep the tasks' order.

    BLAS gets one thread a task: oversubscription is many times slower, and this way the numbers
    do not depend on the count of workers.

    Args:
        portable: The work can be pickled and changes nothing here, so within `cluster` it runs there.
        finished: Called in this thread with each task's position and result, as soon as that is in.
    """
    results: dict[int, Result] = {}
    progress(label, 0, len(tasks))
    client, numbered = _client.get() if portable else None, partial(_numbered, work)
    with one_blas_thread():
        for position, result in (
            _remote(client, numbered, tasks) if client else _local(workers, numbered, tasks)
        ):
            results[position] = result
            if finished:
                finished(position, result)
            progress(label, len(results), len(tasks))
    return [results[position] for position in range(len(tasks))]


def _numbered(work: Callable[[Task], Result], position: int, task: Task) -> tuple[int, Result]:
    with one_blas_thread():
        return position, work(task)


def _local(
    workers: int | None, work: Callable[[int, Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    from joblib import Parallel, delayed

    jobs = 1 if len(tasks) < 2 else workers or -1
    pool = Parallel(n_jobs=jobs, backend="threading", return_as="generator_unordered")
    yield from pool(delayed(work)(*task) for task in enumerate(tasks))


def _remote(client: Any, work: Callable[[int, Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """Nothing is scattered, so the scheduler can repeat any task whose worker dies."""
    from distributed import KilledWorker, as_completed

    from kennfeld.core.transport import dumps

    futures = [
        client.submit(_run_pickled, dumps(partial(work, *task)), pure=False) for task in enumerate(tasks)
    ]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield pickle.loads(future.result())
    except KilledWorker:
        raise KennfeldError("a task killed each worker that tried it; give the workers more memory") from None
    finally:
        client.cancel(futures)


def _run_pickled(task: bytes) -> bytes:
    """Runs on a worker. Dask sees only bytes, in both directions; `core.transport` says why."""
    from kennfeld.core.transport import dumps

    return dumps(pickle.loads(task)())


def is_on_cluster() -> bool:
    """Would portable work be sent away?"""
    return _client.get() is not None


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Within, portable work runs on the Dask scheduler at `address`, if there is one.

    Its workers need the same version of kennfeld. Dask sends code, so use only a cluster that you trust.
    """
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('a scheduler needs Dask; install it with: pip install "kennfeld[dask]"') from None
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(address, timeout=_PATIENCE_S, set_as_default=False))
            client.wait_for_workers(1, timeout=_PATIENCE_S)
        except (OSError, ValueError) as error:
            raise InputError(
                f'the scheduler "{address}" cannot be used ({error}); check the address, as in '
                "tcp://host:8786, and that it has workers"
            ) from None
        stack.callback(_client.reset, _client.set(client))
        yield


@contextmanager
def team(workers: int | None, most: int) -> Iterator[Spread]:
    """An ordered map for steps of a few milliseconds, which `parallel_map` would take longer to hand out.

    It has at most `most` threads, and holds one result more than it has threads.
    """
    from joblib import cpu_count

    threads = max(1, min(workers or cpu_count(), most))

    def spread(work: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
        pending: deque[Future[Any]] = deque()
        for task in tasks:
            pending.append(pool.submit(work, task))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        yield spread if threads > 1 else map


class _Limit:
    """The setting is the whole process's, so the first thread in sets it and the last one out restores it."""

    lock, holders, stack = Lock(), 0, ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context in which NumPy's and SciPy's BLAS each use one thread."""
    with _Limit.lock:
        if not _Limit.holders:
            _Limit.stack.enter_context(_controller().limit(limits=1, user_api="blas"))
        _Limit.holders += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.holders -= 1
            if not _Limit.holders:
                _Limit.stack.close()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before it can be found)
    from threadpoolctl import ThreadpoolController

    # Once glibc has freed a block this large, it reuses smaller ones instead of mapping each anew.
    # That makes array code with temporaries of a few megabytes up to three times as fast.
    bytes(30 << 20)
    return ThreadpoolController()
