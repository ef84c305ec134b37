"""The one parallel map: in this process, on threads, on processes or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from muraldata.base.errors import MuralError

T = TypeVar("T")
R = TypeVar("R")


def core_count(jobs: int | None) -> int:
    import joblib

    return jobs or int(joblib.cpu_count())


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise MuralError("--scheduler needs Dask. Install muraldata with its [dask] extra.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise MuralError(f"No Dask scheduler answers at {address}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        yield


def _on_one_core(function: Callable[[T], R], item: T) -> R:
    import cv2

    cv2.setNumThreads(1)
    return function(item)


def parallel_map(
    function: Callable[[T], R],
    items: Sequence[T],
    jobs: int | None,
    *,
    scheduler: str | None = None,
    threads: bool = False,
) -> Iterator[R]:
    """Results in the order of `items`. Threads suit work that is spent inside OpenCV, libvips or PyTorch."""
    if not items or (scheduler is None and (jobs == 1 or len(items) == 1)):
        yield from map(function, items)
        return
    import cv2
    import joblib

    with ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        if scheduler:
            stack.enter_context(_cluster(scheduler))
            run = joblib.Parallel(-1, return_as="generator", batch_size=1)
        else:
            workers = min(core_count(jobs), len(items))
            run = joblib.Parallel(workers, "threading" if threads else "loky", return_as="generator", batch_size=1)
        yield from run(joblib.delayed(_on_one_core)(function, item) for item in items)
