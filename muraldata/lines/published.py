"""The published DexiNed (Soria et al. 2020): kornia's network, rearranged to do less work for the same logits."""

import itertools
from pathlib import Path

import torch
from kornia.models.dexined import DexiNed
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from muraldata.base.weights import load_into
from muraldata.lines.winograd import WinogradConv

MEAN_BGR = (103.939, 116.779, 123.68)
MARGIN_PX = 128
WINOGRAD_FROM_CHANNELS = 128  # with fewer, the transforms cost more than they save


class Published(nn.Module):
    """RGB in 0-255 with sides a multiple of 16 in, line logits out."""

    mean: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("mean", torch.tensor(MEAN_BGR).view(3, 1, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        return self.network((rgb.flip(1) - self.mean).contiguous(memory_format=torch.channels_last))


def _fold_norms(block: nn.Module) -> None:
    for (name, conv), (next_name, norm) in itertools.pairwise(list(block.named_children())):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d) and getattr(block, "use_bn", True):
            setattr(block, name, fuse_conv_bn_eval(conv, norm))
            setattr(block, next_name, nn.Identity())


def _use_winograd(block: nn.Module) -> None:
    for name, conv in list(block.named_children()):
        if isinstance(conv, nn.Conv2d) and conv.kernel_size == (3, 3) and conv.in_channels >= WINOGRAD_FROM_CHANNELS:
            setattr(block, name, WinogradConv(conv))


def load(tensors: dict[str, Tensor], path: Path, device: torch.device) -> Published:
    with torch.device("meta"):  # random initial weights would take a second to draw
        network = DexiNed(pretrained=False)
    network = network.to_empty(device="cpu").eval().requires_grad_(False)
    load_into(network, tensors, path, "DexiNed")
    for block in list(network.modules()):
        _fold_norms(block)
        if device.type == "cpu" and torch.backends.mkldnn.is_available():
            _use_winograd(block)
    return Published(network)
