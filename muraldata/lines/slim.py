"""The bundled member of the DexiNed family: dense blocks, side outputs and a learned fusion.

Like the published network it works at half resolution and below, which is what makes it cheap.
"""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

SIDE_CHANNELS = 16
INPUT_MEAN = 128
INPUT_STD = 64
REACH_PX = 80  # no output pixel depends on input farther away than this
FIRST_TENSOR = "stem.0.0.weight"  # tells this network's weight files from the published one's


def _conv_bn_relu(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel_size - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class DenseBlock(nn.Module):
    """Halves the resolution; then, as in DexiNed, each layer's result is averaged with the block's input."""

    def __init__(self, in_channels: int, channels: int, depth: int) -> None:
        super().__init__()
        self.down = _conv_bn_relu(in_channels, channels, stride=2)
        self.layers = nn.ModuleList(_conv_bn_relu(channels, channels) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.down(x)
        x = shortcut
        for layer in self.layers:
            x = torch.lerp(layer(x), shortcut, 0.5)
        return x


class SlimDexiNed(nn.Module):
    """(N, 3, H, W) RGB in 0-255, with sides a multiple of 8, to (N, 1, H, W) line logits."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_conv_bn_relu(3, 32, kernel_size=6, stride=2), _conv_bn_relu(32, 32))
        self.blocks = nn.ModuleList([DenseBlock(32, 48, depth=2), DenseBlock(48, 64, depth=3)])
        self.sides = nn.ModuleList(nn.Conv2d(channels, SIDE_CHANNELS, 1) for channels in (32, 48, 64))
        self.fusion = nn.Sequential(_conv_bn_relu(SIDE_CHANNELS, 32), nn.Conv2d(32, 4, 1), nn.PixelShuffle(2))

    def forward(self, rgb: Tensor) -> Tensor:
        features = [self.stem((rgb - INPUT_MEAN) / INPUT_STD)]  # at 1/2, then 1/4 and 1/8 of the size
        for block in self.blocks:
            features.append(block(features[-1]))
        side_outputs = [side(feature) for side, feature in zip(self.sides, features, strict=True)]
        fused = side_outputs.pop()
        for finer in reversed(side_outputs):
            fused = finer + F.interpolate(fused, scale_factor=2.0, mode="bilinear")
        return self.fusion(F.relu(fused))

    def fold_norms(self) -> Self:
        """For inference: merge each batch norm into the convolution before it."""
        for unit in self.eval().modules():
            if not isinstance(unit, nn.Sequential):
                continue
            conv, norm, *_ = unit
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                unit[0] = fuse_conv_bn_eval(conv, norm)
                unit[1] = nn.Identity()
        return self
