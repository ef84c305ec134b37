"""Sharing the cores or a GPU among windows, without touching PyTorch's process-wide thread count.

PyTorch picks its kernels by thread count, and the patch search can turn one differing bit into another texture.
So the threads that a window gets depend on its own size, and never on how many others there are.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from muraldata.base.devices import batches_by_shape

T = TypeVar("T")
R = TypeVar("R")

SHARED_FROM_PIXELS = 200**2  # a smaller batch is done sooner on one core, beside others
MAX_THREADS_A_WINDOW = 8  # more would wait for each other longer than they work
CUDA_BATCH_PIXELS = 8 * 256**2


@functools.cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Limit PyTorch in the calling thread alone, which is the scope of OpenMP's own setting."""
    torch.get_num_threads()  # a thread's first use of PyTorch sets its count, which would undo the limit
    with _openmp().limit(limits=threads):
        yield


def _map(function: Callable[[T], R], items: Sequence[T], workers: int, threads: int) -> list[R]:
    def limited(item: T) -> R:
        with limited_to(threads):
            return function(item)

    if min(workers, len(items)) <= 1:
        return [limited(item) for item in items]
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(limited, items))


@dataclass(frozen=True)
class Workers:
    cores: int
    batch_pixels: int = 0  # on a CPU a batch gains nothing, and a window's result would depend on the others in it

    @classmethod
    def for_device(cls, device: torch.device, cores: int) -> "Workers":
        return cls(cores, CUDA_BATCH_PIXELS if device.type == "cuda" else 0)

    def each_on_one_core(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """For work that runs no network."""
        return _map(function, items, self.cores, threads=1)

    def in_batches(
        self, function: Callable[[list[T]], list[R]], items: Sequence[T], shapes: Sequence[tuple[int, int]]
    ) -> list[R]:
        """`function` gets windows of one shape. The results are in the order of `items`."""
        batches = batches_by_shape(shapes, self.batch_pixels)
        small = [batch for batch in batches if len(batch) * math.prod(shapes[batch[0]]) < SHARED_FROM_PIXELS]
        large = [batch for batch in batches if len(batch) * math.prod(shapes[batch[0]]) >= SHARED_FROM_PIXELS]
        results: dict[int, R] = {}
        for group, threads in ((small, 1), (large, min(self.cores, MAX_THREADS_A_WINDOW))):
            work = [[items[index] for index in batch] for batch in group]
            for batch, done in zip(group, _map(function, work, self.cores // threads, threads), strict=True):
                results.update(zip(batch, done, strict=True))
        return [results[index] for index in range(len(items))]
