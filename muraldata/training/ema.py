"""The exponential moving average of a model's weights."""

import copy
from collections import defaultdict

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from muraldata.models.inpainter import Inpainter

WARMUP_STEPS = 10


class Ema:
    """Averages the parameters, and copies the buffers, such as BatchNorm's statistics.

    PyTorch's `AveragedModel` copies its counter to the device in each update, which makes the host wait for a GPU.
    """

    def __init__(self, model: Inpainter, decay: float) -> None:
        self.module = copy.deepcopy(model)
        self.decay = decay
        self.updates = 0

    def _current_decay(self) -> float:
        """The first update copies the weights, and a young average forgets quickly."""
        if self.updates == 0:
            return 0
        return min(self.decay, (self.updates + 1) / (self.updates + WARMUP_STEPS))

    @torch.no_grad()
    def update(self, model: Inpainter) -> None:
        by_dtype: dict[torch.dtype, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for averaged, current in zip(self.module.parameters(), model.parameters(), strict=True):
            by_dtype[averaged.dtype].append((averaged, current))
        average = get_ema_multi_avg_fn(self._current_decay())
        for pairs in by_dtype.values():
            average(*zip(*pairs, strict=True), self.updates)
        for kept, buffer in zip(self.module.buffers(), model.buffers(), strict=True):
            kept.copy_(buffer)
        self.updates += 1
