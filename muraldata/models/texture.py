"""The wall's own texture for a smooth fill: patch searches offer it, and a small network decides how much to add.

That network has no strides and adds only multiples of what the wall holds. So it cannot paint a lattice, and a flat
wall stays flat.
"""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.seeds import rng_for
from muraldata.models.inpainter import cat_channels
from muraldata.models.patch_search import Search, find_offsets

FINE_SIGMA_PX, MIDDLE_SIGMA_PX = 1.5, 5.0  # the two bands of detail end here
# One search looks for the same edges and strokes, the other for the same colour and roughness.
PATTERN_SEARCH = Search(cell_px=6, tap_px=3, coherence=0.8, reuse_cost=0.15)
GRAIN_SEARCH = Search(cell_px=12, tap_px=5, coherence=0.75, reuse_cost=0.4)
# What each compares, beside a weight of 1 for the pattern.
PATTERN_COLOUR_WEIGHT, PATTERN_LINE_WEIGHT = 0.25, 0.15
GRAIN_COLOUR_WEIGHT, GRAIN_ROUGHNESS_WEIGHT = 0.5, 0.35
ROUGHNESS_CELL_PX = 4
ROUGHNESS_SIGMAS = ((1.5, 1.0), (6.0, 1e-2))  # in cells, each with its weight: the nearest intact paint counts most
WHOLE_WINDOW_WEIGHT = 1e-4
SEAM_SIGMA_PX = 1.2
TYPICAL_GAIN, LEAST_TYPICAL = 1.2, 1e-3

# The share of each layer of `wall_layers` that an untrained network adds.
START_GAINS = (0.0, 0.0, 0.0, 0.2, 0.6, 0.2)
LAYER_GAIN, LINE_GAIN, RESIDUAL_GAIN = 12.0, 3.0, 2.0  # bring inputs and output to about unit range
DEPTH_PX = 9
DILATIONS = (2, 4, 1)


def _blur(layer: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(layer, (0, 0), sigma_px)


def _roughness(fine: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """(H, W): the mean strength of the fine detail, carried into the holes from the intact paint."""
    known = (~hole).astype(np.float32)
    weighted = np.dstack([np.abs(fine).mean(axis=2) * known, known])
    cells = cv2.resize(weighted, None, fx=1 / ROUGHNESS_CELL_PX, fy=1 / ROUGHNESS_CELL_PX, interpolation=cv2.INTER_AREA)
    spread = WHOLE_WINDOW_WEIGHT * cells.mean(axis=(0, 1))
    for sigma, weight in ROUGHNESS_SIGMAS:
        spread = spread + weight * _blur(cells, sigma)
    return cv2.resize(spread[..., 0] / (spread[..., 1] + 1e-9), hole.shape[::-1])


def wall_layers(picture: np.ndarray, hole: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """What may be added to a smooth fill.

    Args:
        picture: (H, W, 3) float32 in 0-1, with the fill in its holes.
        hole: (H, W) bool.
        lines: (H, W) float32.

    Returns:
        (H, W, 19). Six RGB layers: the fill's own fine and middle bands; both bands of the places with its pattern;
        and from the places with its roughness the fine band, that band without its strokes, and the middle band.
        Last comes the typical strength of the fine band.
    """
    rng = rng_for("texture")
    soft = _blur(picture, FINE_SIGMA_PX)
    colour = _blur(soft, MIDDLE_SIGMA_PX)
    fine = picture - soft
    middle = soft - colour

    guide = np.dstack([middle + PATTERN_COLOUR_WEIGHT * colour, PATTERN_LINE_WEIGHT * _blur(lines, FINE_SIGMA_PX)])
    pattern = find_offsets(guide, hole, PATTERN_SEARCH, rng).copy_blended(fine + middle)

    roughness = _roughness(fine, hole)
    guide = np.dstack([GRAIN_COLOUR_WEIGHT * colour, GRAIN_ROUGHNESS_WEIGHT * np.sqrt(roughness)])
    offsets = find_offsets(guide, hole, GRAIN_SEARCH, rng)
    borders = offsets.ragged_borders(hole.shape, rng)
    marks = offsets.copy(fine, borders)
    mottling = _blur(offsets.copy(middle, borders), SEAM_SIGMA_PX)
    typical = TYPICAL_GAIN * roughness[..., None] + LEAST_TYPICAL
    grain = typical * np.tanh(marks / typical)
    return np.dstack([fine, middle, pattern, marks, grain, mottling, typical])


def _batch_of_layers(picture: Tensor, mask: Tensor, guide: Tensor) -> Tensor:
    """(N, 19, H, W). The search runs on the CPU, and passes no gradient."""
    pictures = picture.detach().float().clamp(0, 1).permute(0, 2, 3, 1).contiguous().cpu().numpy()
    holes = mask[:, 0].cpu().numpy() > 0
    lines = guide[:, 0].float().contiguous().cpu().numpy()
    layers = [wall_layers(*item) for item in zip(pictures, holes, lines, strict=True)]
    return torch.from_numpy(np.stack(layers)).permute(0, 3, 1, 2).to(picture.device)


class TextureMixer(nn.Module):
    def __init__(self, width: int, feature_channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(3 * len(START_GAINS) + 6, width, 3, padding=1)
        self.from_features = nn.Conv2d(feature_channels, width, 1)
        self.layers = nn.ModuleList(nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in DILATIONS)
        self.last = nn.Conv2d(width, 3 + len(START_GAINS), 3, padding=1)
        for parameter in (self.from_features.weight, *self.last.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, picture: Tensor, mask: Tensor, guide: Tensor, line_logits: Tensor, features: Tensor) -> Tensor:
        """`picture` (N, 3, H, W) has the smooth fill in its holes. `features` are the U-Net's, at half size."""
        wall = _batch_of_layers(picture, mask, guide)
        brightness = 2 * picture.mean(dim=1, keepdim=True) - 1
        depth = F.avg_pool2d(mask, DEPTH_PX, stride=1, padding=DEPTH_PX // 2)
        x = cat_channels(LAYER_GAIN * wall, 2 * mask - 1, guide, LINE_GAIN * line_logits.sigmoid(), brightness, depth)
        x = self.first(x) + F.interpolate(self.from_features(features), scale_factor=2.0, mode="bilinear")
        for layer in self.layers:
            x = x + layer(F.relu(x))
        residual, *gains = self.last(F.relu(x)).float().split([3] + [1] * len(START_GAINS), dim=1)

        *offered, typical = wall.split(3, dim=1)
        picture = picture + RESIDUAL_GAIN * residual * typical
        for layer_of_wall, gain, start in zip(offered, gains, START_GAINS, strict=True):
            picture = picture + (start + gain) * layer_of_wall
        return picture
