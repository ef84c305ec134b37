"""A network of your own, as a plug-in:

muraldata train --plugin examples/own_model.py --model small-unet
muraldata evaluate --plugin examples/own_model.py --checkpoint RUN
"""

import torch
from torch import nn
from torch.nn import functional as F

import muraldata


def block(in_channels, out_channels, stride=1):
    conv = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU())


@muraldata.register_model("small-unet")
class SmallUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList([block(5, 16), block(16, 32, 2), block(32, 64, 2), block(64, 64, 2)])
        self.up = nn.ModuleList([block(64 + 64, 32), block(32 + 32, 16), block(16 + 16, 16)])
        self.head = nn.Conv2d(16, 3, 1)

    def forward(self, image, mask, lines):
        x = torch.cat([image, mask, lines], dim=1)  # (N, 5, H, W) in 0-1; the holes of `image` are 0
        skips = []
        for layer in self.down:
            x = layer(x)
            skips.append(x)
        for layer, skip in zip(self.up, reversed(skips[:-1]), strict=True):
            x = layer(torch.cat([F.interpolate(x, scale_factor=2), skip], dim=1))
        return self.head(x).sigmoid()  # (N, 3, H, W); muraldata pastes the known pixels back
