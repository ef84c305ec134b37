"""This process's place among those that torchrun started. Alone, it is rank 0 of 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from muraldata.base.devices import pick_device


@dataclass(frozen=True)
class Ranks:
    rank: int
    size: int
    device: torch.device

    @classmethod
    def alone(cls, device: torch.device) -> "Ranks":
        return cls(rank=0, size=1, device=device)

    @property
    def is_main(self) -> bool:
        """Only the main rank writes files."""
        return self.rank == 0

    def share_of(self, samples: range) -> range:
        count = len(samples) // self.size
        return samples[self.rank * count : (self.rank + 1) * count]

    def mean(self, values: Tensor) -> Tensor:
        """The mean over the ranks, each of which must call this."""
        if self.size == 1:
            return values
        shares = values / self.size
        dist.all_reduce(shares)
        return shares


@contextmanager
def process_group(device_name: str | None) -> Iterator[Ranks]:
    device = pick_device(device_name)
    size = int(os.environ.get("WORLD_SIZE", 1))
    if device.type == "cuda":
        index = os.environ["LOCAL_RANK"] if size > 1 else device.index
        device = pick_device(f"cuda:{index or 0}")
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if size == 1:
        yield Ranks.alone(device)
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(dist.get_rank(), size, device)
    finally:
        dist.destroy_process_group()
