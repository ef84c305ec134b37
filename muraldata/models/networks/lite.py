"""A compact restorer. A small U-Net decides structure and colour, and the texture is copied from the wall itself.

The U-Net mixes and corrects fills that need no learning, which gives the right colours from the first step. There is
no normalisation over space, so neighbouring windows of a large scan keep one tone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.errors import SettingError
from muraldata.base.settings import Settings, setting
from muraldata.models.fills import FAINTEST, STRICT, pyramid_fill, spread_within_lines, upsample
from muraldata.models.inpainter import Inpainter, cat_channels, paste
from muraldata.models.pigments import DETAIL_PX, ink_of_lines, towards_palette, with_own_hue
from muraldata.models.registry import register_model
from muraldata.models.texture import Restraint, TextureMixer

Layer = TypeVar("Layer", bound=nn.Module)

LOG_NEARNESS_RANGE = 10  # brings the logarithm of a spread weight to about the range of the other inputs
FAINTEST_STRICT = 1e-6  # where less weight than this arrives without crossing a line, the region has no paint left
LEAST_POOLED_SHARE = 0.005  # of a window; a mean over less of it fades to nothing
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
    palette_trust: float = setting(0.0, "How far a drawn fill keeps to the hues of the intact paint.", low=0, high=1)
    context_blocks: int = setting(1, "Further pairs of attention and residual block at 1/16 size.", low=0)
    style_width: int = setting(0, "Channels that tell the decoder the style of the intact paint; 0 is none.", low=0)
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


class Style(nn.Module):
    """Sums up the window's intact paint and intact lines, so that a fill gets their light, ink and sharpness."""

    def __init__(self, seen_channels: Sequence[int], styled_channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.traits = nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in seen_channels)
        pooled = 2 * width * len(seen_channels)
        self.summary = nn.Sequential(nn.LayerNorm(pooled), nn.Linear(pooled, 2 * width), nn.SiLU())
        self.heads = nn.ModuleList(_zeroed(nn.Linear(2 * width, 2 * channels)) for channels in styled_channels)

    def forward(self, seen: Sequence[Tensor], known: Tensor, lines: Tensor) -> list[Tensor]:
        """For each styled layer its (N, 2 C, 1, 1) scales and shifts. `known` and `lines` are (N, 1, H, W)."""
        areas = torch.cat([known, known * lines], dim=1)
        means = []
        for layer, features in zip(self.traits, seen, strict=True):
            weights = F.avg_pool2d(areas, areas.shape[2] // features.shape[2]).flatten(2)  # (N, 2, hw)
            total = weights.sum(dim=2, keepdim=True) + LEAST_POOLED_SHARE * weights.shape[2]
            means.append((weights / total) @ F.relu(layer(features)).flatten(2).mT)  # (N, 2, width)
        summary = self.summary(torch.cat(means, dim=1).flatten(1).float())
        return [head(summary)[..., None, None] for head in self.heads]


def _styled(x: Tensor, style: Tensor) -> Tensor:
    scale, shift = style.chunk(2, dim=1)
    return torch.addcmul(shift, x, 1 + scale)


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
        self.style = Style((w2, w4), (w8, w4, w2), config.style_width) if config.style_width else None
        restraint = Restraint(config.grain_limit, config.mottling_rim_px)
        self.texture = TextureMixer(config.texture_width, w2, restraint) if config.texture_width else None
        self.copies_texture = self.texture is not None

    def detail_layers(self) -> nn.Module:
        """Those of the U-Net at 1/2 and 1/4 size."""
        layers = [self.first, self.from_regions, *self.encoder[:2], self.narrow[-1], *self.decoder[1:], self.last]
        if self.config.line_cues:
            layers += [self.from_cues, self.strictness]
        return nn.ModuleList(layers)

    def _unet(self, x: Tensor, known: Tensor, guide: Tensor) -> Tensor:
        """(N, C, H/2, W/2) in and out."""
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        styles = self.style(skips[:2], known, guide) if self.style else None
        x = self.context(skips.pop())
        for level, (narrow, stage) in enumerate(zip(self.narrow, self.decoder, strict=True)):
            x = skips.pop() + F.interpolate(narrow(x), scale_factor=2.0)
            x = stage(_styled(x, styles[level]) if styles else x)
        return x

    def draft(self, image: Tensor, mask: Tensor, guide: Tensor) -> Draft:
        """Structure, colour and lines, for sides that are a multiple of `multiple_px`."""
        config = self.config
        with torch.autocast(image.device.type, enabled=False):
            weighted = cat_channels(image.masked_fill(mask > 0, 0), 1 - mask)
            smooth = pyramid_fill(weighted)  # (N, 3, H, W)
            # The detail is given apart from the colour, so that the network need not learn to subtract the two.
            detail = smooth - upsample(F.avg_pool2d(smooth, DETAIL_PX), DETAIL_PX)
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
                ink = ink_of_lines(detail, 1 - mask, guide)
            cues = cat_channels(ink, config.detail_gain * to_strict, nearness.log() / LOG_NEARNESS_RANGE)
            features = self._unet(x + self.from_cues(cues), 1 - mask, guide)
            to_region = to_region + self.strictness(features).float().sigmoid() * to_strict
        else:
            features = self._unet(x, 1 - mask, guide)
            enclosed = None

        correction, trust = F.pixel_shuffle(self.last(features), 2).float().split([3, 1], dim=1)
        if config.least_contrast:  # a flat wall gives nothing to go by, so any correction would be the U-Net's bias
            contrast = (detail.abs() + guide).mean(dim=(1, 2, 3), keepdim=True)
            correction = correction * contrast**2 / (contrast**2 + config.least_contrast**2)
        mixed = smooth + (config.region_trust + trust) * upsample(to_region, 2)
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
            picture = with_own_hue(draft.picture, draft.enclosed, drawn, self.config.hue_trust)
            if self.config.palette_trust:
                is_drawn = drawn.amax(dim=(2, 3), keepdim=True)
                with torch.autocast(image.device.type, enabled=False):
                    change = towards_palette(paste(picture, image, mask), mask)
                picture = picture + self.config.palette_trust * is_drawn * change
            draft = replace(draft, picture=picture)
        return self.textured(draft, image, mask, guide)

    def predict_smooth(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        return self._at_any_size(lambda *layers: self.draft(*layers).picture, image, mask, guide)
