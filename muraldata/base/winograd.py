"""3 x 3 convolution by Winograd's F(m x m, 3 x 3) (Lavin and Gray 2016): (m + 2)² multiplications in place of 9 m².

PyTorch has no such kernel for CPUs. In float32 it about halves the time of DexiNed's and VGG's wide layers.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LEAST_CHANNELS = 64  # with fewer, the transforms cost more than they save
LARGE_TILE_CHANNELS = 256  # larger tiles save more, but have larger weights, which wider layers cannot afford
LARGE_TILE = 6
SMALL_TILE = 4
TILES_AT_ONCE = 300  # few enough to stay in the cache, and enough to pay for reading the weights
_POINTS = (0, 1, -1, 0.5, -2, -0.5, 2)  # and infinity; small values lose few bits in float32


def _vandermonde(points: int, terms: int) -> Tensor:
    """(points, terms): from a polynomial's coefficients to its values at the points."""
    finite = torch.vander(torch.tensor(_POINTS[: points - 1], dtype=torch.float64), terms, increasing=True)
    at_infinity = torch.eye(terms, dtype=torch.float64)[-1:]
    return torch.cat([finite, at_infinity])


class WinogradConv(nn.Module):
    """Stands in for `conv` at float32 inference on a CPU. In the shapes, m is the tile's side and p is m + 2."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.padding = int(conv.padding[0])
        self.bias = torch.zeros(conv.out_channels) if conv.bias is None else conv.bias.detach()
        self.tile = LARGE_TILE if conv.in_channels <= LARGE_TILE_CHANNELS else SMALL_TILE
        self.points = self.tile + 2
        self.input_transform = _vandermonde(self.points, self.points).inverse().T.float().contiguous()  # (p, p)
        self.output_transform = _vandermonde(self.points, self.tile).T.float().contiguous()  # (m, p)
        along_axis = _vandermonde(self.points, 3)
        kernel_transform = torch.kron(along_axis, along_axis).float()  # (p², 9)
        taps = conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)  # (9, C_in C_out)
        self.kernels = (kernel_transform @ taps).view(-1, conv.in_channels, conv.out_channels)

    def _transformed_tiles(self, strip: Tensor) -> Tensor:
        """(m rows + 2, m columns + 2, C_in) to (columns, rows p, p, C_in). It reads views, and copies nothing."""
        _, width, channels = strip.shape
        bands = strip.flatten(1).unfold(0, self.points, self.tile).mT  # (rows, p, width C_in)
        x = (self.input_transform @ bands).view(-1, width, channels)  # (rows p, width, C_in)
        transforms = self.input_transform.expand(len(x), -1, -1)
        tiles = x.new_empty(width // self.tile, len(x), self.points, channels)
        for column, result in enumerate(tiles):
            torch.bmm(transforms, x.narrow(1, column * self.tile, self.points), out=result)
        return tiles

    def _convolve_strip(self, strip: Tensor) -> Tensor:
        """(m rows + 2, m columns + 2, C_in) to (rows, m, columns, m, C_out)."""
        tiles = self._transformed_tiles(strip)
        by_point = tiles.view(-1, self.points**2, strip.shape[2]).transpose(0, 1)  # (p², columns rows, C_in)
        products = torch.bmm(by_point, self.kernels)  # (p², columns rows, C_out)
        y = self.output_transform @ products.view(self.points, -1)
        y = self.output_transform @ y.view(self.tile, self.points, -1)
        return y.view(self.tile, self.tile, len(tiles), -1, len(self.bias)).permute(3, 0, 2, 1, 4)

    def forward(self, x: Tensor) -> Tensor:
        m = self.tile
        height = x.shape[2] + 2 * self.padding - 2
        width = x.shape[3] + 2 * self.padding - 2
        rows = math.ceil(height / m)
        columns = math.ceil(width / m)
        right = self.padding + columns * m - width
        bottom = self.padding + rows * m - height
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, self.padding, right, self.padding, bottom))  # (N, H, W, C)

        strips = math.ceil(rows * columns / TILES_AT_ONCE)
        strip_rows = math.ceil(rows / strips)
        result = x.new_empty(len(x), rows, m, columns, m, len(self.bias))
        for item in range(len(x)):
            for top in range(0, rows, strip_rows):
                tiles = self._convolve_strip(padded[item, m * top : m * (top + strip_rows) + 2])
                torch.add(tiles, self.bias, out=result[item, top : top + strip_rows])
        return result.view(len(x), m * rows, m * columns, -1)[:, :height, :width].permute(0, 3, 1, 2)


def _gains(conv: nn.Conv2d) -> bool:
    return conv.kernel_size == (3, 3) and conv.stride == conv.dilation == (1, 1) and conv.in_channels >= LEAST_CHANNELS


def use_winograd(network: nn.Module) -> None:
    """Replace each convolution that gains from it. The network can then only infer, in float32 on a CPU."""
    for block in list(network.modules()):
        for name, layer in list(block.named_children()):
            if isinstance(layer, nn.Conv2d) and _gains(layer):
                setattr(block, name, WinogradConv(layer))
