"""This process's place among those that torchrun started. Alone, it is rank 0 of 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

from muraldata.base.devices import pick_device


@dataclass(frozen=True)
class Ranks:
    rank: int
    size: int
    device: torch.device

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def mean(self, values: torch.Tensor) -> list[float]:
        """The same list on every rank. This waits for the device, so the loop calls it sparingly."""
        if self.size > 1:
            dist.all_reduce(values)
        return (values / self.size).tolist()


@contextmanager
def joined(device_name: str | None) -> Iterator[Ranks]:
    device, size = pick_device(device_name), int(os.environ.get("WORLD_SIZE", 1))
    if device.type == "cuda":
        device = pick_device(f"cuda:{os.environ['LOCAL_RANK'] if size > 1 else device.index or 0}")
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if size > 1:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(dist.get_rank() if size > 1 else 0, size, device)
    finally:
        if size > 1:
            dist.destroy_process_group()
