"""What the intact paint tells of a drawing's colours: the ink of its lines, and the hue of its regions."""

import torch
from torch import Tensor
from torch.nn import functional as F

from muraldata.models.fills import FAINTEST, upsample

DETAIL_PX = 8  # what is finer than this counts as detail
INK_CELLS = 7  # side of the neighbourhood, in cells of DETAIL_PX, from which a line takes its ink
INK_WINDOW_WEIGHT = 0.1  # of the whole window's lines beside those of the neighbourhood
INK_GAIN, INK_SHARE_GAIN = 16.0, 8.0
FEWEST_LINE_PIXELS = 0.002  # as a share; with fewer, the ink fades to nothing
FAINTEST_HUE = 1e-7
HUE_CELL_PX, HUE_CELLS = 4, 5  # the neighbourhood in which a drawn line counts as near
ONE_LINE_SHARE = 0.05  # of that neighbourhood
BLACK = 0.02  # a darker colour has no hue to speak of


def ink_of_lines(detail: Tensor, known: Tensor, lines: Tensor) -> Tensor:
    """(N, 4, H/2, W/2), on the lines alone: how nearby intact lines differ from their ground, and their share."""
    on_lines = torch.cat([detail, torch.ones_like(known)], dim=1) * (lines * known)
    cells = F.avg_pool2d(on_lines, DETAIL_PX)
    padded = F.pad(cells, (INK_CELLS // 2,) * 4)
    nearby = F.avg_pool2d(padded, INK_CELLS, stride=1) + INK_WINDOW_WEIGHT * cells.mean(dim=(2, 3), keepdim=True)
    difference, share = nearby.split([3, 1], dim=1)
    ink = torch.cat([INK_GAIN * difference, INK_SHARE_GAIN * share**2], dim=1) / (share + FEWEST_LINE_PIXELS)
    return upsample(ink, DETAIL_PX / 2) * F.avg_pool2d(lines, 2)


def with_own_hue(picture: Tensor, enclosed: Tensor, drawn: Tensor, trust: float) -> Tensor:
    """Near `drawn` lines, keep the picture's brightness but take the hue of the intact paint in the same outline.

    A pixel loss teaches the U-Net to hedge with the colours around, which turns a red ribbon on green olive.
    So this is no part of what it trains on.
    """
    colour, weight = enclosed.split([3, 1], dim=1)
    paint = upsample(colour / (weight + FAINTEST), 2)
    has_paint = upsample(weight / (weight + FAINTEST_HUE), 2)
    line_share = F.avg_pool2d(F.avg_pool2d(drawn, HUE_CELL_PX), HUE_CELLS, stride=1, padding=HUE_CELLS // 2)
    near_lines = (upsample(line_share, HUE_CELL_PX) / ONE_LINE_SHARE).clamp(max=1)

    brightness = picture.clamp(0, 1).mean(dim=1, keepdim=True)
    paint_brightness = paint.mean(dim=1, keepdim=True)
    shaded = paint * ((brightness + BLACK) / (paint_brightness + BLACK)).clamp(max=1)
    tinted = shaded + (brightness - paint_brightness).clamp(min=0)
    return torch.lerp(picture, tinted, trust * has_paint * near_lines)
