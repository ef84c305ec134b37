"""3 x 3 convolution by Winograd's F(m x m, 3 x 3) (Lavin and Gray 2016): (m + 2)² multiplications in place of 9 m²."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TILES_AT_ONCE = 300  # few enough to stay in the cache, and enough to pay for reading the weights
_POINTS = (0, 1, -1, 0.5, -2, -0.5, 2)  # and infinity; small values lose few bits in float32


def _evaluation(side: int, terms: int) -> Tensor:
    """side x terms: from a polynomial's coefficients to its values at the points."""
    finite = torch.vander(torch.tensor(_POINTS[: side - 1], dtype=torch.float64), terms, increasing=True)
    return torch.cat([finite, torch.eye(terms, dtype=torch.float64)[-1:]])


class WinogradConv(nn.Module):
    """Stands in for `conv` at inference on a CPU.

    The products run on oneDNN, which takes packed weights and on AMD is up to twice as fast as `F.linear`.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        assert conv.bias is not None
        self.padding, self.bias = int(conv.padding[0]), conv.bias
        # Larger tiles save more, but their weights are larger, which the widest layers cannot afford.
        self.tile = 6 if conv.in_channels <= 256 else 4
        side = self.tile + 2
        self.for_input = _evaluation(side, side).inverse().T.float().contiguous()
        self.for_output = _evaluation(side, self.tile).T.float().contiguous()
        for_kernel, taps = torch.kron(_evaluation(side, 3), _evaluation(side, 3)).float(), conv.weight.detach()
        taps = taps.permute(3, 2, 0, 1).reshape(9, -1)
        self.kernels = [
            torch.ops.mkldnn._reorder_linear_weight(kernel.view(conv.weight.shape[:2]), TILES_AT_ONCE)
            for some in for_kernel.split(side)
            for kernel in some @ taps
        ]

    def _spread(self, x: Tensor) -> Tensor:
        """(m n + 2) x ... to n x (m + 2) x ...: the input transform along the first axis."""
        return (self.for_input @ x.flatten(1).unfold(0, self.tile + 2, self.tile).mT).unflatten(2, x.shape[1:])

    def _tiles(self, strip: Tensor) -> Tensor:
        """(m rows + 2) x (m columns + 2) x C to rows x m x columns x m x C."""
        spread = self._spread(self._spread(strip).permute(2, 1, 0, 3)).flatten(1, 2)  # columns x points x rows x C
        products = torch.stack([
            torch.ops.mkldnn._linear_pointwise(values, kernel, None, "none", [], "")
            for values, kernel in zip(spread.unbind(1), self.kernels, strict=True)
        ])  # fmt: skip
        side = self.tile + 2
        tiles = self.for_output @ (self.for_output @ products.view(side, -1)).view(self.tile, side, -1)
        return tiles.unflatten(2, products.shape[1:]).permute(3, 1, 2, 0, 4)

    def forward(self, x: Tensor) -> Tensor:
        pad, m = self.padding, self.tile
        height, width = (side + 2 * pad - 2 for side in x.shape[2:])
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, pad, pad + -width % m, pad, pad + -height % m))
        rows, columns = (side // m for side in padded.shape[1:3])
        result = x.new_empty(len(x), rows, m, columns, m, len(self.bias))
        step = math.ceil(rows / math.ceil(rows * columns / TILES_AT_ONCE))
        for item, top in itertools.product(range(len(x)), range(0, rows, step)):
            tiles = self._tiles(padded[item, m * top : m * (top + step) + 2])
            torch.add(tiles, self.bias, out=result[item, top : top + step])
        return result.view(len(x), m * rows, m * columns, -1)[:, :height, :width].permute(0, 3, 1, 2)
