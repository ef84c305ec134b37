"""MuralNet (Li et al., arXiv 2211.06649): SRN rebuilds structure, then CCN corrects colour."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.errors import SettingError
from muraldata.base.settings import Settings, setting
from muraldata.models.inpainter import Inpainter, cat_channels, paste, whiten_holes
from muraldata.models.norm import InstanceNorm
from muraldata.models.registry import register_model


@dataclass(frozen=True, kw_only=True)
class MuralNetConfig(Settings):
    ccn: bool = setting(True, "Use the second network, which corrects colour.")
    attention: bool = setting(True, "Use non-local attention in that network.")
    skips: bool = setting(True, "Use skip connections.")
    residual_blocks: int = setting(4, "Residual blocks in the middle of each network.", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.ccn and not self.attention:
            raise SettingError("attention has no effect without ccn, of which it is a part. Leave it out.")


def _conv_norm_relu(conv: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(conv, InstanceNorm(), nn.ReLU(inplace=True))


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _conv_norm_relu(nn.Conv2d(channels, channels, 3, padding=2, dilation=2, padding_mode="reflect")),
            nn.Conv2d(channels, channels, 3, padding=1, padding_mode="reflect"),
            InstanceNorm(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


def _tokens(x: Tensor) -> Tensor:
    """(N, C, H, W) as one attention head: (N, 1, HW, C)."""
    return x.flatten(2).mT[:, None].contiguous()


class NonLocal(nn.Module):
    """Eq. 2, added to its input with a learned gain that starts at 0."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = nn.Conv2d(channels, channels // 8, 1)
        self.key = nn.Conv2d(channels, channels // 8, 1)
        self.value = nn.Conv2d(channels, channels, 1)
        self.gain = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        query = _tokens(self.query(x))
        key = _tokens(self.key(x))
        value = _tokens(self.value(x))
        attended = F.scaled_dot_product_attention(query, key, value, scale=1.0)  # (N, 1, HW, C)
        return x + self.gain.to(x.dtype) * attended[:, 0].mT.reshape(x.shape)


class Backbone(nn.Module):
    """(N, 4, H, W) to (N, 3, H, W), before any activation."""

    def __init__(self, config: MuralNetConfig, attention: bool) -> None:
        super().__init__()
        self.skips = config.skips
        self.encoder = nn.ModuleList([
            _conv_norm_relu(nn.Conv2d(4, 32, 7, padding=3, padding_mode="reflect")),
            _conv_norm_relu(nn.Conv2d(32, 64, 4, stride=2, padding=1)),
            _conv_norm_relu(nn.Conv2d(64, 128, 4, stride=2, padding=1)),
            _conv_norm_relu(nn.Conv2d(128, 256, 4, stride=2, padding=1)),
        ])  # fmt: skip
        self.attention = NonLocal(256) if attention else nn.Identity()
        self.middle = nn.Sequential(
            *(ResidualBlock(256) for _ in range(config.residual_blocks)),
            _conv_norm_relu(nn.Conv2d(256, 128, 3, padding=1)),
        )
        joined = 2 if config.skips else 1  # a skip doubles a decoder layer's input
        self.decoder = nn.ModuleList([
            _conv_norm_relu(nn.Conv2d(joined * 128, 64, 3, padding=1)),
            _conv_norm_relu(nn.Conv2d(joined * 64, 32, 3, padding=1)),
            _conv_norm_relu(nn.Conv2d(joined * 32, 16, 3, padding=1)),
        ])  # fmt: skip
        self.last = nn.Conv2d(16, 3, 7, padding=3, padding_mode="reflect")

    def forward(self, x: Tensor) -> Tensor:
        features = []
        for layer in self.encoder:
            x = layer(x)
            features.append(x)
        x = self.middle(self.attention(features.pop()))  # (N, 128, H/8, W/8)
        for layer in self.decoder:
            x = F.interpolate(x, scale_factor=2.0, mode="bilinear")
            if self.skips:
                x = torch.cat([x, features.pop()], dim=1)
            x = layer(x)
        return self.last(x).float()


@register_model("muralnet", config=MuralNetConfig)
class MuralNet(Inpainter):
    def __init__(self, config: MuralNetConfig) -> None:
        super().__init__()
        self.srn = Backbone(config, attention=False)
        self.ccn = Backbone(config, attention=config.attention) if config.ccn else None
        if self.ccn is not None:  # an untrained CCN then leaves SRN's result as it is
            for parameter in self.ccn.last.parameters():
                nn.init.zeros_(parameter)

    def structure(self, image: Tensor, mask: Tensor, lines: Tensor) -> Tensor:
        """SRN's whole picture, in 0-1."""
        output = self.srn(cat_channels(whiten_holes(image, mask), lines))
        return (output.tanh() + 1) / 2

    def corrected(self, structure: Tensor, image: Tensor, mask: Tensor) -> Tensor:
        """`structure` pasted into the holes, plus CCN's signed residual there."""
        pasted = paste(structure, image, mask)
        if self.ccn is None:
            return pasted
        residual = self.ccn(cat_channels(pasted, mask)).tanh()
        return pasted + mask * residual

    def fill(self, image: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
        return self.corrected(self.structure(image, mask, guide), image, mask)
