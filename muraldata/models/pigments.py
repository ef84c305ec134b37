"""What the intact paint tells of a drawing's colours: the ink of its lines, and the hues of its regions."""

import torch
from torch import Tensor
from torch.nn import functional as F

from muraldata.models.fills import FAINTEST, MAX_FADE, upsample

DETAIL_PX = 8  # what is finer than this counts as detail
INK_CELLS = 7  # side of the neighbourhood, in cells of DETAIL_PX, from which a line takes its ink
INK_WINDOW_WEIGHT = 0.1  # of the whole window's lines beside those of the neighbourhood
INK_GAIN, INK_SHARE_GAIN = 16.0, 8.0
FEWEST_LINE_PIXELS = 0.002  # as a share; with fewer, the ink fades to nothing
FAINTEST_HUE = 1e-7
HUE_CELL_PX, HUE_CELLS = 4, 5  # the neighbourhood in which a drawn line counts as near
ONE_LINE_SHARE = 0.05  # of that neighbourhood
BLACK = 0.02  # a darker colour has no hue to speak of
PALETTE_CELL_PX, PALETTE_SIDE = 4, 26  # the palette is a grid of this many cells a side
PALETTE_SPREAD = 0.045  # colours this far apart count as alike
FOREIGN_FROM = 0.012  # a colour that is farther than this from all of the palette is foreign to the wall
HOLE_DISTANCE = 4.0  # farther than any two colours, so that a damaged cell is no part of the palette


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


def towards_palette(picture: Tensor, mask: Tensor) -> Tensor:
    """(N, 3, H, W): the change of hue that makes each colour one that the intact paint has, at the same brightness.

    A wall has few pigments, and the U-Net's guess for a region with no paint left is often none of them.
    """
    cells = F.avg_pool2d(picture, PALETTE_CELL_PX)
    colours = cells.flatten(2).mT  # (N, hw, 3)
    samples = F.interpolate(torch.cat([cells, F.max_pool2d(mask, PALETTE_CELL_PX)], dim=1), (PALETTE_SIDE,) * 2)
    palette, is_damaged = samples.flatten(2).mT.split([3, 1], dim=2)  # (N, P, 3) and (N, P, 1)
    squared = torch.cdist(colours, palette).square() + HOLE_DISTANCE * is_damaged.mT  # (N, hw, P)

    nearest = squared.amin(dim=2, keepdim=True)
    likeness = ((nearest - squared) / (2 * PALETTE_SPREAD**2)).clamp(min=-MAX_FADE)  # denormal numbers are slow
    shift = likeness.softmax(dim=2) @ palette - colours
    foreignness = nearest / (nearest + FOREIGN_FROM**2) * (nearest < HOLE_DISTANCE)
    change = foreignness * (shift - shift.mean(dim=2, keepdim=True))
    return upsample(change.mT.reshape(cells.shape), PALETTE_CELL_PX)
