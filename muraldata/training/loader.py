"""Reading batches ahead on worker processes, which leave stopping to their parent and need no shared memory."""

import ctypes
import functools
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset


@dataclass
class _PipedBatch:
    """Unpickles as a tensor. A real one would travel through /dev/shm, of which Docker gives only 64 MB."""

    pixels: np.ndarray

    @classmethod
    def collate(cls, samples: list[Tensor]) -> "_PipedBatch":
        return cls(np.stack(samples))

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.from_numpy, (self.pixels,)


def _exit_with_parent() -> None:
    """A worker whose parent was killed would otherwise wait for ever to write its batch to the pipe."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _start_worker(is_closed: ctypes.c_bool, worker_id: int) -> None:
    """Ctrl-C and a scheduler's SIGTERM reach the workers too, while the parent needs them until it has saved."""

    def exit_if_closed(number: int, frame: object) -> None:
        if is_closed.value:  # SIGTERM is also how Python ends leftover workers at exit
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, exit_if_closed)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def load_batches(
    samples: Dataset[Tensor], positions: Iterable[Any], workers: int, pin_memory: bool
) -> Generator[Tensor, None, None]:
    """One batch for each range in `positions`. Closing the generator ends the workers."""
    if workers == 0:
        yield from DataLoader(samples, batch_sampler=positions, pin_memory=pin_memory)
        return
    is_closed = multiprocessing.RawValue(ctypes.c_bool, False)
    try:
        yield from DataLoader(
            samples,
            batch_sampler=positions,
            num_workers=workers,
            collate_fn=_PipedBatch.collate,
            pin_memory=pin_memory,
            worker_init_fn=functools.partial(_start_worker, is_closed),
        )
    finally:
        is_closed.value = True
