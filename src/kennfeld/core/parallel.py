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
from kennfeld.core.extras import install_remedy
from kennfeld.core.progress import Progress, silent

Task = TypeVar("Task")
Result = TypeVar("Result")

# Like the built-in `map`.
Spread: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]

_CONNECT_TIMEOUT_S = 20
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
    numbered = partial(_numbered, work)
    if portable and is_on_cluster():
        arrivals = _remote(_client.get(), numbered, tasks)
    else:
        arrivals = _local(workers, numbered, tasks)
    with one_blas_thread():
        for position, result in arrivals:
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

    jobs = workers or -1  # joblib's word for one a core
    if len(tasks) < 2:
        jobs = 1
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
        raise KennfeldError(
            "a task killed each worker that tried it", remedy="give the workers more memory"
        ) from None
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

    Args:
        address: Such as "tcp://host:8786". With None, work stays on this machine.

    Example:
        >>> import kennfeld as kf
        >>> data = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 3, 5, 7, 9, 11]}
        >>> with kf.cluster(None):
        ...     kf.models.Polynomial(degree=1).fit(data, inputs=["x"], outputs=["y"])
        <Model: x -> y; 6 rows>
    """
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask", remedy=install_remedy("dask")) from None
    with ExitStack() as stack:
        try:
            client = stack.enter_context(Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False))
            client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise InputError(
                f'the scheduler "{address}" cannot be used ({error})',
                remedy="check the address, as in tcp://host:8786, and that it has workers",
            ) from None
        token = _client.set(client)
        stack.callback(_client.reset, token)
        yield


@contextmanager
def team(workers: int | None, max_threads: int) -> Iterator[Spread]:
    """An ordered map for steps of a few milliseconds, which `parallel_map` would take longer to hand out.

    It has at most `max_threads` threads, and holds one result more than it has threads.
    """
    from joblib import cpu_count

    threads = max(1, min(workers or cpu_count(), max_threads))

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


class _BlasLimit:
    """The setting is the whole process's, so the first thread in sets it and the last one out restores it."""

    lock = Lock()
    holders = 0
    stack = ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context in which NumPy's and SciPy's BLAS each use one thread."""
    with _BlasLimit.lock:
        if not _BlasLimit.holders:
            _BlasLimit.stack.enter_context(_controller().limit(limits=1, user_api="blas"))
        _BlasLimit.holders += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.holders -= 1
            if not _BlasLimit.holders:
                _BlasLimit.stack.close()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before it can be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
