"""The wall's own texture for a smooth fill: patch searches offer it, and a small network decides how much to add.

That network only scales what the wall offers, by gains that vary slowly, and sharpens what the fill already holds.
So it cannot paint a lattice of its own, and a flat wall stays flat.
"""

import functools
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import rng_for
from muraldata.models.fills import upsample
from muraldata.models.inpainter import cat_channels
from muraldata.models.patch_search import Search, copy_from, find_offsets

FINE_SIGMA_PX, MIDDLE_SIGMA_PX, BROAD_SIGMA_PX = 1.5, 4.0, 10.0  # the three bands of detail end here
# One search looks for the same edges and strokes, the other for the same colour and roughness.
PATTERN_SEARCH = Search(cell_px=6, tap_px=3, coherence=0.8, reuse_cost=0.15)
GRAIN_SEARCH = Search(cell_px=16, tap_px=6, coherence=0.75, reuse_cost=0.4)
# What each compares, beside a weight of 1 for the pattern.
PATTERN_COLOUR_WEIGHT, PATTERN_LINE_WEIGHT = 0.25, 0.15
GRAIN_COLOUR_WEIGHT, GRAIN_ROUGHNESS_WEIGHT = 0.5, 0.5
CELL_PX = 4  # roughness and gains are computed at this pitch
ROUGHNESS_SIGMAS = ((1.5, 1.0), (6.0, 1e-2))  # in cells, each with its weight: the nearest intact paint counts most
WHOLE_WINDOW_WEIGHT = 1e-4
LEAST_ROUGHNESS = 5e-4
MOTTLING_LIMIT = 3.0  # it saturates at this multiple of the roughness, so strokes leave no ghosts
# Mottling is always added, since no loss on pixels rewards it and a wall looks airbrushed without. It is kept faint.
MAX_MOTTLING = 0.025
SEAM_SIGMAS_PX = (1.0, 3.0)  # smooth the cells' borders in the middle and the broad band

# Of the pattern, the marks and the grain: the most that the network may add, and the logit at which it starts.
MAX_GAINS = (1.0, 1.0, 1.4)
START_LOGITS = (-1.0, -2.0, 0.5)
LAYER_GAIN, LINE_GAIN = 12.0, 3.0  # bring the inputs to about unit range
RESIDUAL_GAIN = 3.0
NEIGHBOURHOOD_PX = 7
INPUT_CHANNELS = 16
DILATIONS = (2, 4, 1)
REACH_CELLS = 5  # of the network's layers together


@dataclass(frozen=True)
class Restraint:
    """How strong the copies may be. Whatever is copied is not the original, and so costs PSNR."""

    grain_limit: float  # as MOTTLING_LIMIT, for the grain
    mottling_rim_px: float  # the mottling fades in from the rim over this distance


def blur(layer: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(layer, (0, 0), sigma_px)


def spread_out(layer: np.ndarray, sigmas: tuple[tuple[float, float], ...], whole_weight: float) -> np.ndarray:
    """(H, W, C) in and out: blurs of the layer, each a sigma with its weight, added to its mean over the window."""
    spread = whole_weight * layer.mean(axis=(0, 1))
    for sigma, weight in sigmas:
        spread = spread + weight * blur(layer, sigma)
    return spread


def _cells(layer: np.ndarray) -> np.ndarray:
    return cv2.resize(layer, None, fx=1 / CELL_PX, fy=1 / CELL_PX, interpolation=cv2.INTER_AREA)


def _roughness(bands: list[np.ndarray], hole: np.ndarray) -> np.ndarray:
    """(H, W, 3): each band's usual strength, carried into the holes from the intact paint.

    It is a geometric mean, which a few strong edges hardly raise.
    """
    known = (~hole).astype(np.float32)
    strengths = [np.log(cv2.transform(np.abs(band), np.full((1, 3), 1 / 3)) + LEAST_ROUGHNESS) for band in bands]
    cells = _cells(cv2.merge([*(strength * known for strength in strengths), known]))
    spread = spread_out(cells, ROUGHNESS_SIGMAS, WHOLE_WINDOW_WEIGHT)
    return cv2.resize(np.exp(spread[..., :3] / (spread[..., 3:] + 1e-9)), hole.shape[::-1])


def saturated(band: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """Each pixel of (H, W, 3) keeps its hue, and its strength stays below `limit` (H, W)."""
    relative_square = cv2.transform(band * band, np.full((1, 3), 1 / 3)) / (limit * limit)
    return band / np.sqrt(1 + relative_square)[..., None]


def wall_layers(picture: np.ndarray, hole: np.ndarray, lines: np.ndarray, restraint: Restraint) -> np.ndarray:
    """What may be added to a smooth fill.

    Args:
        picture: (H, W, 3) float32 in 0-1, with the fill in its holes.
        hole: (H, W) bool.
        lines: (H, W) float32.
        restraint: The limits of the grain and the mottling.

    Returns:
        (H, W, 21), seven layers of three channels:
        the fill's own fine band, and its middle band;
        the pattern, which is those two bands at the places that look the same;
        the marks, which are the fine band at places of the same roughness, and the grain, which lacks their strokes;
        the mottling, which is the middle and broad bands there; and the roughness of each band.
    """
    rng = rng_for("texture")
    soft = blur(picture, FINE_SIGMA_PX)
    colour = blur(soft, MIDDLE_SIGMA_PX)
    wash = cv2.resize(blur(_cells(colour), BROAD_SIGMA_PX / CELL_PX), hole.shape[::-1])
    fine, middle, _ = bands = [picture - soft, soft - colour, colour - wash]

    guide = np.dstack([middle + PATTERN_COLOUR_WEIGHT * colour, PATTERN_LINE_WEIGHT * blur(lines, FINE_SIGMA_PX)])
    pattern = find_offsets(guide, hole, PATTERN_SEARCH, rng).copy_blended(fine + middle)

    roughness = _roughness(bands, hole)
    guide = np.dstack([GRAIN_COLOUR_WEIGHT * colour, GRAIN_ROUGHNESS_WEIGHT * np.sqrt(roughness[..., 0])])
    offsets = find_offsets(guide, hole, GRAIN_SEARCH, rng)
    sources = offsets.sources(hole.shape, offsets.ragged_borders(hole.shape, rng))
    marks = copy_from(fine, sources)
    grain = saturated(marks, restraint.grain_limit * roughness[..., 0])
    mottling = np.zeros_like(picture)
    for index, sigma_px in enumerate(SEAM_SIGMAS_PX, start=1):
        limit = np.minimum(MOTTLING_LIMIT * roughness[..., index], MAX_MOTTLING)
        mottling += blur(saturated(copy_from(bands[index], sources), limit), sigma_px)
    depth_px = cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3)
    mottling *= np.minimum(depth_px / restraint.mottling_rim_px, 1)[..., None]
    return np.concatenate([fine, middle, pattern, marks, grain, mottling, roughness], axis=2)


def _batch_of_layers(picture: Tensor, mask: Tensor, guide: Tensor, restraint: Restraint) -> Tensor:
    """(N, 21, H, W). The search runs on the CPU, and passes no gradient. A GPU would wait, so it uses threads."""
    pictures = picture.detach().float().clamp(0, 1).permute(0, 2, 3, 1).contiguous().cpu().numpy()
    holes = mask[:, 0].cpu().numpy() > 0
    lines = guide[:, 0].float().contiguous().cpu().numpy()
    items = list(zip(pictures, holes, lines, strict=True))
    jobs = torch.get_num_threads() if picture.is_cuda else 1
    layers = list(parallel_map(lambda item: wall_layers(*item, restraint), items, jobs, threads=True))
    return torch.from_numpy(np.stack(layers)).permute(0, 3, 1, 2).to(picture.device)


def _local_mean(x: Tensor) -> Tensor:
    """(N, 1, H, W) in and out. Adding shifted copies along each axis takes a fraction of the time of `avg_pool2d`."""
    total = F.pad(x, (NEIGHBOURHOOD_PX // 2,) * 4)
    for dim in (2, 3):
        total = functools.reduce(torch.add, (total.narrow(dim, k, x.shape[dim]) for k in range(NEIGHBOURHOOD_PX)))
    return total / NEIGHBOURHOOD_PX**2


def _around_holes(mask: Tensor) -> tuple[slice, slice]:
    """The rows and columns on which the mixer's result in the holes depends. They start and end with whole cells."""
    cells = F.max_pool2d(mask.amax(dim=0), CELL_PX)[0].cpu().numpy() > 0
    left, top, width, height = cv2.boundingRect(cells.view(np.uint8))
    rows = slice(CELL_PX * max(0, top - REACH_CELLS), CELL_PX * (top + height + REACH_CELLS))
    columns = slice(CELL_PX * max(0, left - REACH_CELLS), CELL_PX * (left + width + REACH_CELLS))
    return rows, columns


class TextureMixer(nn.Module):
    def __init__(self, width: int, feature_channels: int, restraint: Restraint) -> None:
        super().__init__()
        self.restraint = restraint
        self.first = nn.Conv2d(INPUT_CHANNELS, width, 3, padding=1)
        self.from_features = nn.Conv2d(feature_channels, width, 1)
        self.layers = nn.ModuleList(nn.Conv2d(width, width, 3, padding=d, dilation=d) for d in DILATIONS)
        self.residual = nn.Conv2d(width, 3, 3, padding=1)
        self.gains = nn.Conv2d(width, len(MAX_GAINS), 3, padding=1)
        for parameter in (self.from_features.weight, *self.residual.parameters(), *self.gains.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, picture: Tensor, mask: Tensor, guide: Tensor, line_logits: Tensor, features: Tensor) -> Tensor:
        """`picture` (N, 3, H, W) has the smooth fill in its holes. `features` are the U-Net's, at half size."""
        layers = _batch_of_layers(picture, mask, guide, self.restraint)
        rows, columns = _around_holes(mask)
        near = np.s_[..., rows, columns]
        near_at_half = np.s_[..., rows.start // 2 : rows.stop // 2, columns.start // 2 : columns.stop // 2]
        textured = picture.clone()
        textured[near] += self._texture(
            layers[near], mask[near], guide[near], line_logits[near], features[near_at_half]
        )
        return textured

    def _texture(self, layers: Tensor, mask: Tensor, guide: Tensor, line_logits: Tensor, features: Tensor) -> Tensor:
        """(N, 3, H, W), to be added to the fill."""
        fine, middle, pattern, marks, grain, mottling, roughness = layers.split(3, dim=1)
        seen = LAYER_GAIN * torch.cat([fine, middle, pattern, marks.mean(dim=1, keepdim=True), roughness[:, :2]], dim=1)
        x = cat_channels(seen, 2 * mask - 1, _local_mean(mask), guide, LINE_GAIN * line_logits.sigmoid())
        x = self.first(x) + upsample(self.from_features(features), 2)
        for layer in self.layers:
            x = x + layer(F.relu(x))
        x = F.relu(x)  # (N, width, H, W)

        own_contrast = _local_mean((fine + middle).abs().mean(dim=1, keepdim=True))
        texture = RESIDUAL_GAIN * own_contrast * self.residual(x).float()
        logits = self.gains(F.avg_pool2d(x, CELL_PX)).float()  # (N, 3, H/4, W/4)
        for index, offered in enumerate((pattern, marks, grain)):
            gain = MAX_GAINS[index] * (logits[:, index : index + 1] + START_LOGITS[index]).sigmoid()
            texture = texture + upsample(gain, CELL_PX) * offered
        return texture + mottling
