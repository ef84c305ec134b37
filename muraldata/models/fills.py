"""Fills that need no learning. Both take N x 4 x H x W of (colour x weight, weight), with weight 0 in the holes."""

import torch
from torch import Tensor
from torch.nn import functional as F

JUMPS = (1, 2, 4, 8, 16, 1, 2, 4, 8)
FADE_PER_CELL, FADE_PER_LINE = 0.65, 6.0  # as natural logarithms


def pyramid_fill(weighted: Tensor) -> Tensor:
    """Push-pull: each gap takes the colour of the next coarser level."""
    colour, weight = weighted[:, :3], weighted[:, 3:]
    if max(weighted.shape[-2:]) == 1:
        return (colour + 0.5e-6) / (weight + 1e-6)
    coarser = pyramid_fill(F.avg_pool2d(weighted, 2, ceil_mode=True))
    coarser = F.interpolate(coarser, scale_factor=2.0, mode="bilinear")[..., : weight.shape[2], : weight.shape[3]]
    trust = (2 * weight).clamp(max=1)
    return torch.lerp(coarser, colour / weight.clamp(min=1e-6), trust)


def spread_within_lines(weighted: Tensor, lines: Tensor) -> Tensor:
    """Carries colour and weight along rows and columns in growing jumps. They fade with distance, and fast at a line.

    So a cell's colour comes from the intact paint of its own outlined region, and its weight tells how near that is.
    """
    cost = FADE_PER_CELL + FADE_PER_LINE * lines
    walked = {axis: cost.cumsum(axis) - cost / 2 for axis in (2, 3)}
    spread = weighted.contiguous()
    for jump in JUMPS:
        for axis, so_far in walked.items():
            if (rest := so_far.shape[axis] - jump) > 0:
                kept = (so_far.narrow(axis, 0, rest) - so_far.narrow(axis, jump, rest)).clamp(min=-30).exp()
                before, spread = spread, spread.clone()
                spread.narrow(axis, 0, rest).addcmul_(before.narrow(axis, jump, rest), kept)
                spread.narrow(axis, jump, rest).addcmul_(before.narrow(axis, 0, rest), kept)
    return spread
