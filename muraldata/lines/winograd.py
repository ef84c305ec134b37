"""3 x 3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray 2016): 36 multiplications where the plain one has 144."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TILES_AT_ONCE = 300  # few enough to stay in the cache, and enough to pay for reading the weights
_POINTS = (0, 1, -1, 0.5, -2)  # and infinity; these lose the fewest bits in float32


def _evaluation(terms: int) -> Tensor:
    """6 x terms: from a polynomial's coefficients to its values at the points."""
    finite = torch.vander(torch.tensor(_POINTS, dtype=torch.float64), terms, increasing=True)
    return torch.cat([finite, torch.eye(terms, dtype=torch.float64)[-1:]])


def _in_two_dimensions(matrix: Tensor) -> Tensor:
    return torch.kron(matrix, matrix).float()


_FOR_INPUT = _evaluation(6).inverse().T.float().contiguous()
_FOR_KERNEL, _FOR_OUTPUT = _in_two_dimensions(_evaluation(3)), _in_two_dimensions(_evaluation(4)).T.contiguous()


def _spread_rows(x: Tensor) -> Tensor:
    """(4 n + 2) x ... to n x 6 x ...: the input transform along the first axis."""
    return (_FOR_INPUT @ x.flatten(1).unfold(0, 6, 4).mT).unflatten(2, x.shape[1:])


def _times_transposed(x: Tensor, weight: Tensor) -> Tensor:
    """oneDNN, which the plain convolution uses, is twice as fast on AMD as the MKL behind `F.linear`."""
    if torch.backends.mkldnn.is_available():
        return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")
    return F.linear(x, weight)


class WinogradConv(nn.Module):
    """Stands in for `conv` at inference on a CPU."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        assert conv.bias is not None
        self.padding, self.bias = int(conv.padding[0]), conv.bias
        self.kernels = (_FOR_KERNEL @ conv.weight.detach().mT.reshape(-1, 9).T).view(36, *conv.weight.shape[:2])

    def _tiles(self, strip: Tensor) -> Tensor:
        """(4 rows + 2) x (4 columns + 2) x C to rows x 4 x columns x 4 x C."""
        spread = _spread_rows(_spread_rows(strip).permute(2, 1, 0, 3))  # columns x 6 x 6 x rows x C
        products = torch.stack([_times_transposed(spread[:, k // 6, k % 6], self.kernels[k]) for k in range(36)])
        tiles = _times_transposed(_FOR_OUTPUT, products.flatten(1).T)
        return tiles.view(4, 4, *products.shape[1:]).permute(3, 1, 2, 0, 4)

    def forward(self, x: Tensor) -> Tensor:
        pad = self.padding
        height, width = (side + 2 * pad - 2 for side in x.shape[2:])
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, pad, pad + -width % 4, pad, pad + -height % 4))
        rows, columns = (side // 4 for side in padded.shape[1:3])
        result = x.new_empty(len(x), rows, 4, columns, 4, len(self.bias))
        step = math.ceil(rows / math.ceil(rows * columns / TILES_AT_ONCE))
        for item, top in itertools.product(range(len(x)), range(0, rows, step)):
            tiles = self._tiles(padded[item, 4 * top : 4 * (top + step) + 2])
            torch.add(tiles, self.bias, out=result[item, top : top + step])
        return result.view(len(x), 4 * rows, 4 * columns, -1)[:, :height, :width].permute(0, 3, 1, 2)
