"""Fills that need no learning. Both take (N, 4, H, W) of colour x weight and weight, with weight 0 in the holes."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

EPS = 1e-6
MID_GREY = 0.5  # the fill of a picture with no known pixel
TRUSTED_WEIGHT = 0.5  # a cell that is at least this much known keeps its own colour

FAINTEST = 1e-15  # where less weight than this arrives along the lines, the pyramid fill takes over
MAX_FADE = 30


@dataclass(frozen=True)
class Spread:
    jumps: tuple[int, ...]  # in cells
    fade_per_cell: float  # of a weight, as a natural logarithm
    fade_per_line: float


LOOSE = Spread((1, 2, 4, 8, 16, 1, 2, 4, 8), 0.65, 6.0)  # near paint across a line counts as much as far paint
STRICT = Spread((1, 2, 4) * 5, 0.5, 20.0)  # follows a narrow, winding ribbon, and all but stops at a line


def upsample(x: Tensor, factor: float) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


def pyramid_fill(weighted: Tensor) -> Tensor:
    """Push-pull: each gap takes the colour of the next coarser level. Returns (N, 3, H, W)."""
    colour, weight = weighted.split([3, 1], dim=1)
    height, width = weighted.shape[-2:]
    if height == width == 1:
        return (colour + MID_GREY * EPS) / (weight + EPS)
    coarser = pyramid_fill(F.avg_pool2d(weighted, 2, ceil_mode=True))
    coarser = upsample(coarser, 2)[..., :height, :width]
    trust = (weight / TRUSTED_WEIGHT).clamp(max=1)
    return torch.lerp(coarser, colour / weight.clamp(min=EPS), trust)


def _kept_share(total_fade: Tensor, dim: int, jump: int) -> Tensor:
    """Of a weight that jumps between two cells along `dim`."""
    length = total_fade.shape[dim] - jump
    fade = total_fade.narrow(dim, jump, length) - total_fade.narrow(dim, 0, length)
    return (-fade).clamp(min=-MAX_FADE).exp()


def _exchange(weighted: Tensor, kept: Tensor, dim: int, jump: int) -> Tensor:
    """Each cell gains the `kept` share of what the two cells `jump` away along `dim` hold."""
    length = weighted.shape[dim] - jump
    result = weighted.clone()
    result.narrow(dim, 0, length).addcmul_(weighted.narrow(dim, jump, length), kept)
    result.narrow(dim, jump, length).addcmul_(weighted.narrow(dim, 0, length), kept)
    return result


def spread_within_lines(weighted: Tensor, lines: Tensor, how: Spread = LOOSE) -> Tensor:
    """Carries colour and weight along rows and columns in growing jumps. They fade with distance, and fast at a line.

    So a cell's colour comes from the intact paint of its own outlined region, and its weight tells how near that is.
    `lines` is (N, 1, H, W). Returns (N, 4, H, W).
    """
    fade = how.fade_per_cell + how.fade_per_line * lines
    total_fades = {dim: fade.cumsum(dim) - fade / 2 for dim in (2, 3)}  # from the border to each cell's centre
    moves = [(dim, jump) for jump in how.jumps for dim in total_fades if jump < lines.shape[dim]]
    kept = {(dim, jump): _kept_share(total_fades[dim], dim, jump) for dim, jump in set(moves)}
    spread = weighted.contiguous()
    for dim, jump in moves:
        spread = _exchange(spread, kept[dim, jump], dim, jump)
    return spread
