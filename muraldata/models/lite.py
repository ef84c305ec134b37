"""A compact restorer: two fills that need no learning, mixed and corrected by a small U-Net that follows the lines.

Starting from the fills gives the right colours from the first step. There is no normalisation over space,
so neighbouring windows of a large scan keep one tone.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.models.fills import pyramid_fill, spread_within_lines
from muraldata.models.inpainter import Inpainter
from muraldata.models.settings import ModelSettings

WIDTHS = (32, 64, 96, 128)  # at 1/2, 1/4, 1/8 and 1/16 size
HEADS = 4
FAINTEST = 1e-15  # where less weight than this arrives along the lines, the pyramid fill takes over


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


class Residual(nn.Module):
    """A gated residual block: the product lets a line switch the flow of colour on or off."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), _conv(width, width)
        self.gate = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(x, self.second(F.relu(self.first(x), inplace=True)), self.gate(x).sigmoid())


class Attention(nn.Module):
    """Lets a cell borrow from cells that look like it anywhere in the window, as repeated ornament needs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        cells = x.flatten(2).mT
        q, k, v = self.qkv(self.norm(cells.float())).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return x + self.out(attended).mT.reshape(x.shape)


class Lite(Inpainter):
    multiple_px = 16

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        w2, w4, w8, w16 = WIDTHS
        self.first, self.from_regions = nn.Conv2d(8, w2, 4, 2, 1), _conv(4, w2)
        self.encoder = nn.ModuleList([
            nn.Sequential(nn.ReLU(inplace=True), _conv(w2, w2)),
            nn.Sequential(_conv(w2, w4, 2), Residual(w4)),
            nn.Sequential(_conv(w4, w8, 2), Residual(w8)),
            nn.Sequential(_conv(w8, w16, 2), Residual(w16), Attention(w16), Residual(w16)),
        ])  # fmt: skip
        self.narrow = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for wide, narrow in ((w16, w8), (w8, w4), (w4, w2)))
        self.decoder = nn.ModuleList([nn.Sequential(Residual(w8), Residual(w8)), Residual(w4), Residual(w2)])
        self.last = _conv(w2, 16)
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        known = image.masked_fill(mask > 0, 0)
        with torch.autocast(image.device.type, enabled=False):
            weighted = torch.cat([known, 1 - mask], dim=1).contiguous(memory_format=torch.channels_last)
            start = pyramid_fill(weighted)
            # The detail is given apart from the colour, so that the network need not learn to subtract the two.
            detail = start - F.interpolate(F.avg_pool2d(start, 8), scale_factor=8.0, mode="bilinear")
            spread = spread_within_lines(F.avg_pool2d(weighted, 2), F.max_pool2d(guide, 2))
            nearness = spread[:, 3:] + FAINTEST
            to_region = (spread[:, :3] - spread[:, 3:] * F.avg_pool2d(start, 2)) / nearness
        fine, coarse = (
            torch.cat(layers, dim=1).contiguous(memory_format=torch.channels_last)
            for layers in ([4 * start - 2, 8 * detail, 2 * mask - 1, 2 * guide], [8 * to_region, nearness.log() / 10])
        )
        x, features = self.first(fine) + self.from_regions(coarse), []
        for stage in self.encoder:
            features.append(x := stage(x))
        for narrow, stage, skip in zip(self.narrow, self.decoder, features[-2::-1], strict=True):
            x = stage(skip + F.interpolate(narrow(x), scale_factor=2.0))
        correction, trust = F.pixel_shuffle(self.last(x), 2).float().split([3, 1], dim=1)
        return start + (0.7 + trust) * F.interpolate(to_region, scale_factor=2.0, mode="bilinear") + 0.25 * correction
