"""MuralNet (Li et al., arXiv 2211.06649): SRN rebuilds structure, then CCN corrects colour."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.models.inpainter import Inpainter, paste, whiten_holes
from muraldata.models.settings import ModelSettings


def _norm(channels: int) -> nn.Module:
    """Instance norm. As a group norm it keeps the channels-last layout."""
    return nn.GroupNorm(channels, channels, affine=False)


def _unit(conv: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(conv, _norm(conv.out_channels), nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _unit(nn.Conv2d(channels, channels, 3, padding=2, dilation=2, padding_mode="reflect")),
            nn.Conv2d(channels, channels, 3, padding=1, padding_mode="reflect"),
            _norm(channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class NonLocal(nn.Module):
    """Eq. 2, added to its input with a learned gain that starts at 0."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query, self.key = nn.Conv2d(channels, channels // 8, 1), nn.Conv2d(channels, channels // 8, 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.gain = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (layer(x).flatten(2).mT[:, None].contiguous() for layer in (self.query, self.key, self.value))
        attended = F.scaled_dot_product_attention(q, k, v, scale=1.0)[:, 0].mT.reshape(x.shape)
        return x + self.gain.to(x.dtype) * attended


class Backbone(nn.Module):
    """Four channels in, three out, before any activation."""

    def __init__(self, skips: bool, attention: bool) -> None:
        super().__init__()
        self.skips = skips
        self.encoder = nn.ModuleList([
            _unit(nn.Conv2d(4, 32, 7, padding=3, padding_mode="reflect")),
            *(_unit(nn.Conv2d(width, 2 * width, 4, 2, 1)) for width in (32, 64, 128)),
        ])  # fmt: skip
        self.attention = NonLocal(256) if attention else nn.Identity()
        self.middle = nn.Sequential(*(ResidualBlock(256) for _ in range(4)), _unit(nn.Conv2d(256, 128, 3, padding=1)))
        self.decoder = nn.ModuleList(_unit(nn.Conv2d(w * (1 + skips), w // 2, 3, padding=1)) for w in (128, 64, 32))
        self.last = nn.Conv2d(16, 3, 7, padding=3, padding_mode="reflect")

    def forward(self, x: Tensor) -> Tensor:
        x, features = x.contiguous(memory_format=torch.channels_last), []
        for layer in self.encoder:
            features.append(x := layer(x))
        x = self.middle(self.attention(features.pop()))
        for layer in self.decoder:
            x = F.interpolate(x, scale_factor=2.0, mode="bilinear")
            x = layer(torch.cat([x, features.pop()], dim=1) if self.skips else x)
        return self.last(x).float()


class MuralNet(Inpainter):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.srn = Backbone(settings.skips, attention=False)
        self.ccn = Backbone(settings.skips, settings.attention) if settings.ccn else None
        if self.ccn:  # an untrained CCN then leaves SRN's result as it is
            for parameter in self.ccn.last.parameters():
                nn.init.zeros_(parameter)

    def structure(self, image: Tensor, mask: Tensor, lines: Tensor) -> Tensor:
        return (self.srn(torch.cat([whiten_holes(image, mask), lines], dim=1)).tanh() + 1) / 2

    def corrected(self, structure: Tensor, image: Tensor, mask: Tensor) -> Tensor:
        pasted = paste(structure, image, mask)
        return pasted + mask * self.ccn(torch.cat([pasted, mask], dim=1)).tanh() if self.ccn else pasted

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        return self.corrected(self.structure(image, mask, guide), image, mask)
