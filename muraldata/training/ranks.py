"""This process's place among those that torchrun started. Alone, it is rank 0 of 1."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor

from muraldata.base.devices import parse_device, pick_device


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

    @torch.no_grad()
    def broadcast(self, parameters: Iterable[Tensor]) -> None:
        """Give every rank the main one's values."""
        if self.size == 1:
            return
        for parameter in parameters:
            values = parameter.detach().contiguous()
            dist.broadcast(values, src=0)
            parameter.copy_(values)

    def average_gradients(self, parameters: Iterable[Tensor]) -> None:
        """Once, after the backward passes.

        DistributedDataParallel does this during the last of them, which a rank that ran out of memory cannot repeat.
        """
        if self.size == 1:
            return
        by_dtype = defaultdict(list)
        for parameter in parameters:
            if parameter.requires_grad:
                by_dtype[parameter.dtype].append(parameter)
        for group in by_dtype.values():
            self._average_in_one_message(group)

    def _average_in_one_message(self, parameters: list[Tensor]) -> None:
        """A parameter that no rank used keeps no gradient, so that the optimizers leave it alone."""
        gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in parameters]
        used = [one.new_full((1,), one.grad is not None) for one in parameters]
        message = self.mean(torch.cat([gradient.flatten() for gradient in gradients] + used))
        *means, used_shares = message.split([one.numel() for one in parameters] + [len(parameters)])
        for parameter, gradient, mean, used_share in zip(parameters, gradients, means, used_shares, strict=True):
            if parameter.grad is not None or used_share != 0:
                parameter.grad = gradient.copy_(mean.view(gradient.shape))


@contextmanager
def process_group(device_name: str | None) -> Iterator[Ranks]:
    device = parse_device(device_name)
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
