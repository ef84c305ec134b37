"""A compact restorer: two fills that need no learning, mixed and corrected by a small U-Net that follows the lines.

Starting from the fills gives the right colours from the first step. There is no normalisation over space,
so neighbouring windows of a large scan keep one tone.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.errors import SettingError
from muraldata.base.settings import Settings, setting
from muraldata.models.fills import pyramid_fill, spread_within_lines
from muraldata.models.inpainter import Inpainter, cat_channels
from muraldata.models.registry import register_model

FAINTEST = 1e-15  # where less weight than this arrives along the lines, the pyramid fill takes over
LOG_NEARNESS_RANGE = 10  # brings the logarithm of that weight to about the range of the other inputs
DETAIL_PX = 8  # what is finer than this counts as detail


@dataclass(frozen=True, kw_only=True)
class LiteConfig(Settings):
    widths: tuple[int, ...] = setting((32, 64, 96, 128), "Channels at 1/2, 1/4, 1/8 and 1/16 size.", low=1)
    heads: int = setting(4, "Attention heads at 1/16 size.", low=1)
    colour_gain: float = setting(4.0, "Scale of the colour that the U-Net is given.")
    detail_gain: float = setting(8.0, "Scale of the small colour differences that the U-Net is given.")
    region_trust: float = setting(0.7, "Share of the fill within lines before the U-Net changes it.")
    correction_scale: float = setting(0.25, "Scale of the U-Net's own correction to the colour.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.widths) != 4 or self.widths[-1] % self.heads:
            raise SettingError(f"widths must be four numbers, and the last a multiple of heads ({self.heads}).")


def _conv3x3(in_channels: int, out_channels: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, stride=stride, padding=1)


def _upsample(x: Tensor, factor: float) -> Tensor:
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


class Residual(nn.Module):
    """A gated residual block: the product lets a line switch the flow of colour on or off."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _conv3x3(channels, channels)
        self.second = _conv3x3(channels, channels)
        self.gate = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.second(F.relu(self.first(x), inplace=True))
        return torch.addcmul(x, residual, self.gate(x).sigmoid())


class Attention(nn.Module):
    """Lets a cell borrow from cells that look like it anywhere in the window, as repeated ornament needs."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(channels)
        self.qkv = nn.Linear(channels, 3 * channels)
        self.out = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.norm(x.flatten(2).mT.float())  # (N, HW, C)
        qkv = self.qkv(tokens).unflatten(2, (3, self.heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)  # each (N, heads, HW, C / heads)
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)  # (N, HW, C)
        return x + self.out(attended).mT.reshape(x.shape)


@register_model("lite", config=LiteConfig)
class Lite(Inpainter):
    multiple_px = 16

    def __init__(self, config: LiteConfig) -> None:
        super().__init__()
        self.config = config
        w2, w4, w8, w16 = config.widths
        self.first = nn.Conv2d(8, w2, 4, stride=2, padding=1)
        self.from_regions = _conv3x3(4, w2)
        self.encoder = nn.ModuleList([
            nn.Sequential(nn.ReLU(inplace=True), _conv3x3(w2, w2)),
            nn.Sequential(_conv3x3(w2, w4, stride=2), Residual(w4)),
            nn.Sequential(_conv3x3(w4, w8, stride=2), Residual(w8)),
            nn.Sequential(_conv3x3(w8, w16, stride=2), Residual(w16), Attention(w16, config.heads), Residual(w16)),
        ])  # fmt: skip
        self.narrow = nn.ModuleList([nn.Conv2d(w16, w8, 1), nn.Conv2d(w8, w4, 1), nn.Conv2d(w4, w2, 1)])
        self.decoder = nn.ModuleList([nn.Sequential(Residual(w8), Residual(w8)), Residual(w4), Residual(w2)])
        self.last = _conv3x3(w2, 16)  # four channels for each of a cell's 2 x 2 pixels
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)

    def _unet(self, pixels: Tensor, regions: Tensor) -> Tensor:
        """(N, 4, H, W) from (N, 8, H, W) and (N, 4, H/2, W/2)."""
        x = self.first(pixels) + self.from_regions(regions)
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        skips.pop()
        for narrow, stage in zip(self.narrow, self.decoder, strict=True):
            x = stage(skips.pop() + F.interpolate(narrow(x), scale_factor=2.0))
        return F.pixel_shuffle(self.last(x), 2).float()

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        config = self.config
        with torch.autocast(image.device.type, enabled=False):
            weighted = cat_channels(image.masked_fill(mask > 0, 0), 1 - mask)
            smooth = pyramid_fill(weighted)  # (N, 3, H, W)
            # The detail is given apart from the colour, so that the network need not learn to subtract the two.
            detail = smooth - _upsample(F.avg_pool2d(smooth, DETAIL_PX), DETAIL_PX)
            spread = spread_within_lines(F.avg_pool2d(weighted, 2), F.max_pool2d(guide, 2))  # (N, 4, H/2, W/2)
            colour, weight = spread.split([3, 1], dim=1)
            nearness = weight + FAINTEST
            to_region = (colour - weight * F.avg_pool2d(smooth, 2)) / nearness  # from one fill to the other

        pixels = cat_channels(config.colour_gain * (smooth - 0.5), config.detail_gain * detail, 2 * mask - 1, 2 * guide)
        regions = cat_channels(config.detail_gain * to_region, nearness.log() / LOG_NEARNESS_RANGE)
        correction, trust = self._unet(pixels, regions).split([3, 1], dim=1)
        mixed = smooth + (config.region_trust + trust) * _upsample(to_region, 2)
        return mixed + config.correction_scale * correction
