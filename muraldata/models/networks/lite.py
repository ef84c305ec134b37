"""A compact restorer. A small U-Net decides structure and colour, and the texture is copied from the wall itself.

The U-Net mixes and corrects fills that need no learning, which gives the right colours from the first step. There is
no normalisation over space, so neighbouring windows of a large scan keep one tone.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.errors import SettingError
from muraldata.base.settings import Settings, setting
from muraldata.models.fills import STRICT, pyramid_fill, spread_within_lines
from muraldata.models.inpainter import Inpainter, cat_channels, paste
from muraldata.models.registry import register_model
from muraldata.models.texture import Restraint, TextureMixer

Layer = TypeVar("Layer", bound=nn.Module)

FAINTEST = 1e-15  # where less weight than this arrives along the lines, the pyramid fill takes over
LOG_NEARNESS_RANGE = 10  # brings the logarithm of that weight to about the range of the other inputs
DETAIL_PX = 8  # what is finer than this counts as detail
FAINTEST_STRICT = 1e-6  # where less weight than this arrives without crossing a line, the region has no paint left
INK_CELLS = 7  # side of the neighbourhood, in cells of DETAIL_PX, from which a line takes its ink
INK_WINDOW_WEIGHT = 0.1  # of the whole window's lines beside those of the neighbourhood
INK_GAIN, INK_SHARE_GAIN = 16.0, 8.0
FEWEST_LINE_PIXELS = 0.002  # as a share; with fewer, the ink fades to nothing
FAINTEST_HUE = 1e-7
HUE_CELL_PX, HUE_CELLS = 4, 5  # the neighbourhood in which a drawn line counts as near
ONE_LINE_SHARE = 0.05  # of that neighbourhood
BLACK = 0.02  # a darker colour has no hue to speak of
LINE_PRIOR_LOGIT = -2.5  # lines cover about 8 % of a mural


@dataclass(frozen=True, kw_only=True)
class LiteConfig(Settings):
    widths: tuple[int, ...] = setting((32, 64, 96, 128), "Channels at 1/2, 1/4, 1/8 and 1/16 size.", low=1)
    heads: int = setting(4, "Attention heads at 1/16 size.", low=1)
    colour_gain: float = setting(4.0, "Scale of the colour that the U-Net is given.")
    detail_gain: float = setting(8.0, "Scale of the small colour differences that the U-Net is given.")
    region_trust: float = setting(0.7, "Share of the fill within lines before the U-Net changes it.")
    correction_scale: float = setting(0.25, "Scale of the U-Net's own correction to the colour.")
    least_contrast: float = setting(0.002, "Where a window has less contrast, the U-Net's correction fades.", low=0)
    line_cues: bool = setting(True, "Give the U-Net a fill that never crosses a line, and the ink of nearby lines.")
    hue_trust: float = setting(0.85, "Share of a drawn region's hue that is its own intact paint's.", low=0, high=1)
    context_blocks: int = setting(1, "Further pairs of attention and residual block at 1/16 size.", low=0)
    draws_lines: bool = setting(True, "Also guess where lines run in the holes, as a cue for the texture.")
    texture_width: int = setting(16, "Channels of the network that adds the wall's texture; 0 adds none.", low=0)
    grain_limit: float = setting(4.0, "Copied grain saturates at this multiple of the wall's roughness.", low=0.1)
    mottling_rim_px: float = setting(6.0, "Copied mottling fades in over this distance from the rim.", low=1)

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


@dataclass(frozen=True)
class Draft:
    """What the U-Net decides, before any texture."""

    picture: Tensor  # (N, 3, H, W)
    line_logits: Tensor  # (N, 1, H, W)
    features: Tensor  # (N, C, H/2, W/2)
    enclosed: Tensor | None = None  # (N, 4, H/2, W/2): colour x weight, and weight, of the fill that crosses no line


def _zeroed(layer: Layer) -> Layer:
    """A new branch then starts by changing nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _ink(detail: Tensor, known: Tensor, lines: Tensor) -> Tensor:
    """(N, 4, H/2, W/2), on the lines alone: how nearby intact lines differ from their ground, and their share."""
    on_lines = torch.cat([detail, torch.ones_like(known)], dim=1) * (lines * known)
    cells = F.avg_pool2d(on_lines, DETAIL_PX)
    padded = F.pad(cells, (INK_CELLS // 2,) * 4)
    nearby = F.avg_pool2d(padded, INK_CELLS, stride=1) + INK_WINDOW_WEIGHT * cells.mean(dim=(2, 3), keepdim=True)
    difference, share = nearby.split([3, 1], dim=1)
    ink = torch.cat([INK_GAIN * difference, INK_SHARE_GAIN * share**2], dim=1) / (share + FEWEST_LINE_PIXELS)
    return _upsample(ink, DETAIL_PX / 2) * F.avg_pool2d(lines, 2)


def _with_own_hue(picture: Tensor, enclosed: Tensor, drawn: Tensor, trust: float) -> Tensor:
    """Near `drawn` lines, keep the picture's brightness but take the hue of the intact paint in the same outline.

    A pixel loss teaches the U-Net to hedge with the colours around, which turns a red ribbon on green olive.
    So this is no part of what it trains on.
    """
    colour, weight = enclosed.split([3, 1], dim=1)
    paint = _upsample(colour / (weight + FAINTEST), 2)
    has_paint = _upsample(weight / (weight + FAINTEST_HUE), 2)
    line_share = F.avg_pool2d(F.avg_pool2d(drawn, HUE_CELL_PX), HUE_CELLS, stride=1, padding=HUE_CELLS // 2)
    near_lines = (_upsample(line_share, HUE_CELL_PX) / ONE_LINE_SHARE).clamp(max=1)

    brightness = picture.clamp(0, 1).mean(dim=1, keepdim=True)
    paint_brightness = paint.mean(dim=1, keepdim=True)
    shaded = paint * ((brightness + BLACK) / (paint_brightness + BLACK)).clamp(max=1)
    tinted = shaded + (brightness - paint_brightness).clamp(min=0)
    return torch.lerp(picture, tinted, trust * has_paint * near_lines)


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
        # Each head has its channels four times, for a cell's 2 x 2 pixels.
        self.last = _zeroed(_conv3x3(w2, 4 * 4))
        self.context = nn.Sequential()
        for _ in range(config.context_blocks):
            attention, residual = Attention(w16, config.heads), Residual(w16)
            _zeroed(attention.out)
            _zeroed(residual.second)
            self.context.extend([attention, residual])
        if config.line_cues:
            self.from_cues = _zeroed(_conv3x3(8, w2))
            self.strictness = _zeroed(nn.Conv2d(w2, 1, 1))
        if config.draws_lines:
            self.line_head = _zeroed(nn.Conv2d(w2, 4, 1))
        restraint = Restraint(config.grain_limit, config.mottling_rim_px)
        self.texture = TextureMixer(config.texture_width, w2, restraint) if config.texture_width else None

    def detail_layers(self) -> nn.Module:
        """Those of the U-Net at 1/2 and 1/4 size."""
        layers = [self.first, self.from_regions, *self.encoder[:2], self.narrow[-1], *self.decoder[1:], self.last]
        if self.config.line_cues:
            layers += [self.from_cues, self.strictness]
        return nn.ModuleList(layers)

    def _unet(self, x: Tensor) -> Tensor:
        """(N, C, H/2, W/2) in and out."""
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        x = self.context(skips.pop())
        for narrow, stage in zip(self.narrow, self.decoder, strict=True):
            x = stage(skips.pop() + F.interpolate(narrow(x), scale_factor=2.0))
        return x

    def draft(self, image: Tensor, mask: Tensor, guide: Tensor) -> Draft:
        """Structure, colour and lines, for sides that are a multiple of `multiple_px`."""
        config = self.config
        with torch.autocast(image.device.type, enabled=False):
            weighted = cat_channels(image.masked_fill(mask > 0, 0), 1 - mask)
            smooth = pyramid_fill(weighted)  # (N, 3, H, W)
            # The detail is given apart from the colour, so that the network need not learn to subtract the two.
            detail = smooth - _upsample(F.avg_pool2d(smooth, DETAIL_PX), DETAIL_PX)
            small_smooth = F.avg_pool2d(smooth, 2)
            small_lines = F.max_pool2d(guide, 2)
            colour, weight = spread_within_lines(F.avg_pool2d(weighted, 2), small_lines).split([3, 1], dim=1)
            nearness = weight + FAINTEST
            to_region = (colour - weight * small_smooth) / nearness  # from one fill to the other, (N, 3, H/2, W/2)

        pixels = cat_channels(config.colour_gain * (smooth - 0.5), config.detail_gain * detail, 2 * mask - 1, 2 * guide)
        regions = cat_channels(config.detail_gain * to_region, nearness.log() / LOG_NEARNESS_RANGE)
        x = self.first(pixels) + self.from_regions(regions)
        if config.line_cues:
            with torch.autocast(image.device.type, enabled=False):
                off_lines = F.avg_pool2d(weighted * (1 - guide), 2)
                enclosed = spread_within_lines(off_lines, small_lines, STRICT)
                colour, weight = enclosed.split([3, 1], dim=1)
                nearness = weight + FAINTEST_STRICT
                to_strict = (colour - weight * (small_smooth + to_region)) / nearness
                ink = _ink(detail, 1 - mask, guide)
            cues = cat_channels(ink, config.detail_gain * to_strict, nearness.log() / LOG_NEARNESS_RANGE)
            features = self._unet(x + self.from_cues(cues))
            to_region = to_region + self.strictness(features).float().sigmoid() * to_strict
        else:
            features = self._unet(x)
            enclosed = None

        correction, trust = F.pixel_shuffle(self.last(features), 2).float().split([3, 1], dim=1)
        if config.least_contrast:  # a flat wall gives nothing to go by, so any correction would be the U-Net's bias
            contrast = (detail.abs() + guide).mean(dim=(1, 2, 3), keepdim=True)
            correction = correction * contrast**2 / (contrast**2 + config.least_contrast**2)
        mixed = smooth + (config.region_trust + trust) * _upsample(to_region, 2)
        line_logits = torch.full_like(mask, LINE_PRIOR_LOGIT)
        if config.draws_lines:
            line_logits = line_logits + F.pixel_shuffle(self.line_head(features), 2).float()
        return Draft(mixed + config.correction_scale * correction, line_logits, features, enclosed)

    def textured(self, draft: Draft, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        if self.texture is None:
            return draft.picture
        return self.texture(paste(draft.picture, image, mask), mask, guide, draft.line_logits, draft.features)

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        draft = self.draft(image, mask, guide)
        if draft.enclosed is not None and (drawn := guide * mask).any():
            picture = _with_own_hue(draft.picture, draft.enclosed, drawn, self.config.hue_trust)
            draft = replace(draft, picture=picture)
        return self.textured(draft, image, mask, guide)

    def predict_smooth(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        return self._at_any_size(lambda *layers: self.draft(*layers).picture, image, mask, guide)
