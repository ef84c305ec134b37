"""The published DexiNed (Soria et al. 2020): kornia's network, rearranged to do less work for the same logits."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Self

import torch
from kornia.models.dexined import DexiNed
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from muraldata.base.weights import load_into

MEAN_BGR = (103.939, 116.779, 123.68)
MARGIN_PX = 128


class PublishedDexiNed(nn.Module):
    """(N, 3, H, W) RGB in 0-255, with sides a multiple of 16, to (N, 1, H, W) line logits."""

    mean: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor(MEAN_BGR).view(3, 1, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        bgr = rgb.flip(1) - self.mean
        return self.network(bgr.contiguous(memory_format=torch.channels_last))


class _Uninitialised(DexiNed):
    """Drawing initial weights takes over a second, even on the meta device."""

    def apply(self, fn: Callable[[nn.Module], None]) -> Self:
        return self


def _fold_norms(block: nn.Module) -> None:
    """Merge each batch norm into the convolution before it."""
    if not getattr(block, "use_bn", True):  # such a block has a norm, but never calls it
        return
    for (conv_name, conv), (norm_name, norm) in itertools.pairwise(list(block.named_children())):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(block, conv_name, fuse_conv_bn_eval(conv, norm))
            setattr(block, norm_name, nn.Identity())


def load(tensors: dict[str, Tensor], path: Path) -> PublishedDexiNed:
    with torch.device("meta"):
        network = _Uninitialised(pretrained=False)
    load_into(network, tensors, path, "DexiNed", assign=True)
    network.float().eval().requires_grad_(False)
    for block in list(network.modules()):
        _fold_norms(block)
    return PublishedDexiNed(network)
