"""The bundled member of the DexiNed family: dense blocks, side outputs and a learned fusion.

Like the published network it works at half resolution and below, which is what makes it cheap.
"""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

SIDE_CHANNELS = 16
REACH_PX = 80  # no output pixel depends on input farther away than this


def _unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class DenseBlock(nn.Module):
    """Halves the resolution; then, as in DexiNed, each layer's result is averaged with the block's input."""

    def __init__(self, inputs: int, width: int, layers: int) -> None:
        super().__init__()
        self.down = _unit(inputs, width, stride=2)
        self.layers = nn.ModuleList(_unit(width, width) for _ in range(layers))

    def forward(self, x: Tensor) -> Tensor:
        x = entry = self.down(x)
        for layer in self.layers:
            x = torch.lerp(layer(x), entry, 0.5)
        return x


class SlimDexiNed(nn.Module):
    """RGB in 0-255 with sides a multiple of 8 in, line logits out."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_unit(3, 32, kernel=6, stride=2), _unit(32, 32))
        self.blocks = nn.ModuleList([DenseBlock(32, 48, 2), DenseBlock(48, 64, 3)])
        self.sides = nn.ModuleList(nn.Conv2d(width, SIDE_CHANNELS, 1) for width in (32, 48, 64))
        self.fusion = nn.Sequential(_unit(SIDE_CHANNELS, 32), nn.Conv2d(32, 4, 1), nn.PixelShuffle(2))

    def forward(self, rgb: Tensor) -> Tensor:
        features = [self.stem(rgb / 64 - 2)]
        for block in self.blocks:
            features.append(block(features[-1]))
        *finer, fused = (side(feature) for side, feature in zip(self.sides, features, strict=True))
        for side in reversed(finer):
            fused = side + F.interpolate(fused, scale_factor=2.0, mode="bilinear")
        return self.fusion(F.relu(fused))

    def fold_norms(self) -> Self:
        """For inference: merge each batch norm into the convolution before it."""
        for unit in self.eval().modules():
            if isinstance(unit, nn.Sequential):
                conv, norm = unit[0], unit[1]
                if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    unit[0], unit[1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
        return self
