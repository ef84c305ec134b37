"""Sharing the cores among windows, without touching PyTorch's process-wide thread count.

PyTorch picks its kernels by thread count, and the patch search can turn one differing bit into another texture.
So the threads that a window gets depend on its own size, and never on how many others there are.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

SHARED_FROM_PIXELS = 200**2  # a smaller window is done sooner on one core, beside others
MAX_THREADS_A_WINDOW = 8  # more would wait for each other longer than they work


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Limit PyTorch in the calling thread alone, which is the scope of OpenMP's own setting."""
    torch.get_num_threads()  # a thread's first use of PyTorch sets its count, which would undo the limit
    with _openmp().limit(limits=threads):
        yield


def _map(function: Callable[[T], R], items: list[T], workers: int, threads: int) -> list[R]:
    def limited(item: T) -> R:
        with limited_to(threads):
            return function(item)

    if min(workers, len(items)) <= 1:
        return [limited(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(limited, items))


def map_windows(function: Callable[[T], R], items: Sequence[T], pixels: Sequence[int], cores: int) -> list[R]:
    """The results in the order of `items`, whose areas are `pixels`."""
    small = [k for k, area in enumerate(pixels) if area < SHARED_FROM_PIXELS]
    large = [k for k, area in enumerate(pixels) if area >= SHARED_FROM_PIXELS]
    results: dict[int, R] = {}
    for numbers, threads in ((small, 1), (large, min(cores, MAX_THREADS_A_WINDOW))):
        done = _map(function, [items[k] for k in numbers], cores // threads, threads)
        results.update(zip(numbers, done, strict=True))
    return [results[k] for k in range(len(items))]
