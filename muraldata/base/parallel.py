"""The one parallel map: in this process, on threads, on processes or on a Dask cluster."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from muraldata.base.errors import MuralError

T = TypeVar("T")
R = TypeVar("R")

QUEUED_PER_THREAD = 16  # enough to ride out a slow item, while results cannot pile up without end
PARENT_CHECK_SECONDS = 0.1
SCHEDULER_TIMEOUT_SECONDS = 10

# In a worker thread: one event for each map that the thread works for, set once its results are no longer wanted.
_stop_events: ContextVar[tuple[threading.Event, ...]] = ContextVar("stop_events", default=())


def core_count(jobs: int | None) -> int:
    if jobs:
        return jobs
    import joblib

    return int(joblib.cpu_count())


def _unless_stopped(function: Callable[[T], R], item: T) -> R:
    """Lets a long item, which is a map itself, end early after Ctrl-C."""
    if any(event.is_set() for event in _stop_events.get()):
        raise CancelledError
    return function(item)


def _map_on_threads(function: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[R]:
    import cv2

    stop = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=_stop_events.set, initargs=((*_stop_events.get(), stop),))
    queued: deque[Future[R]] = deque()
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        for item in items:
            queued.append(pool.submit(_unless_stopped, function, item))
            if len(queued) > QUEUED_PER_THREAD * workers:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)  # and wait: a thread that is inside PyTorch at exit aborts the interpreter
        cv2.setNumThreads(opencv_threads)


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(PARENT_CHECK_SECONDS)
    os._exit(1)


def _start_worker(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it, even if that is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _on_one_core(function: Callable[[T], R], item: T) -> R:
    import cv2

    cv2.setNumThreads(1)
    return function(item)


def _map_on_processes(function: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[R]:
    import joblib

    run = joblib.Parallel(
        workers, "loky", return_as="generator", batch_size=1, initializer=_start_worker, initargs=(os.getpid(),)
    )
    try:
        yield from run(joblib.delayed(_on_one_core)(function, item) for item in items)
    except BrokenExecutor as error:
        if "SIGKILL" in str(error):
            raise MemoryError("a worker process was killed, as the system does when memory runs out") from None
        raise MuralError(f"A worker process crashed. Try --jobs 1, which uses none. {error}") from None


def _map_on_cluster(function: Callable[[T], R], items: Sequence[T], address: str) -> Iterator[R]:
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise MuralError("--scheduler needs Dask. Install muraldata with its [dask] extra.") from None
    try:
        client = Client(address, timeout=SCHEDULER_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise MuralError(f"No Dask scheduler answers at {address}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        run = joblib.Parallel(n_jobs=-1, return_as="generator", batch_size=1)
        yield from run(joblib.delayed(_on_one_core)(function, item) for item in items)


def parallel_map(
    function: Callable[[T], R],
    items: Sequence[T],
    jobs: int | None,
    *,
    scheduler: str | None = None,
    threads: bool = False,
) -> Iterator[R]:
    """Results in the order of `items`. Threads suit work that is spent inside OpenCV, libvips or PyTorch."""
    if scheduler and items:
        return _map_on_cluster(function, items, scheduler)
    workers = 1 if len(items) <= 1 else min(core_count(jobs), len(items))
    if workers == 1:
        return (_unless_stopped(function, item) for item in items)
    if threads:
        return _map_on_threads(function, items, workers)
    return _map_on_processes(function, items, workers)
