"""From picture to drawing: bilateral filter, DexiNed in overlapping tiles, threshold, clean-up."""

import functools
import itertools
import math
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from muraldata.base.devices import autocast, channels_last, fast_dtype, map_on_cores, pick_device
from muraldata.base.files import stamp_of
from muraldata.base.weights import load_into, read_tensors
from muraldata.imaging.layers import resized, resized_strokes
from muraldata.imaging.tiles import Tile, extent, tiles
from muraldata.lines import slim
from muraldata.lines.settings import LineSettings

CUDA_BATCH_PIXELS = 8 * 512 * 512
_loading, _on_gpu = threading.Lock(), threading.Lock()


@dataclass(frozen=True)
class LineNetwork:
    module: torch.nn.Module  # RGB in 0-255 to logits
    device: torch.device
    dtype: torch.dtype
    margin_px: int
    window_px: int = 1024

    @torch.inference_mode()
    def logits(self, windows: Sequence[np.ndarray]) -> np.ndarray:
        """N x H x W for N windows of one size."""
        height, width = windows[0].shape[:2]
        padded = [cv2.copyMakeBorder(w, 0, -height % 16, 0, -width % 16, cv2.BORDER_REFLECT_101) for w in windows]
        batch = torch.from_numpy(np.stack(padded)).permute(0, 3, 1, 2)
        # One batch at a time holds GPU memory, while the other threads decode and write.
        with _on_gpu if self.device.type == "cuda" else nullcontext(), autocast(self.dtype, self.device):
            logits = self.module(batch.to(self.device).float())[:, 0, :height, :width]
        return logits.float().cpu().numpy()


@functools.lru_cache(maxsize=1)
def _load(path: Path, stamp: str, device: torch.device) -> LineNetwork:
    tensors = read_tensors(path)
    module: torch.nn.Module
    if "stem.0.0.weight" in tensors:
        load_into(network := slim.SlimDexiNed(), tensors, path, "the bundled DexiNed")
        module, dtype, margin_px = network.fold_norms(), fast_dtype(device), slim.REACH_PX
    else:
        from muraldata.lines import published

        module, dtype, margin_px = published.load(tensors, path, device), torch.float32, published.MARGIN_PX
    return LineNetwork(
        channels_last(module, device), device, torch.float16 if device.type == "cuda" else dtype, margin_px
    )


def load_network(settings: LineSettings, device: str | None) -> LineNetwork:
    with _loading:
        path = settings.weights_file()
        return _load(path, str(stamp_of(path)), pick_device(device))


def _batches(images: Sequence[np.ndarray], network: LineNetwork) -> list[list[tuple[int, Tile]]]:
    work = [(k, t) for k, image in enumerate(images) for t in tiles(image.shape, network.window_px, network.margin_px)]
    work.sort(key=lambda item: extent(item[1].window))
    batches = []
    for size, group in itertools.groupby(work, key=lambda item: extent(item[1].window)):
        items = list(group)
        step = max(1, CUDA_BATCH_PIXELS // math.prod(size)) if network.device.type == "cuda" else 1
        batches += [items[start : start + step] for start in range(0, len(items), step)]
    return batches


def _tidy(lines: np.ndarray, settings: LineSettings) -> np.ndarray:
    if settings.min_speck <= 1 and not settings.thin:
        return lines
    tidy = np.empty_like(lines)
    for tile in tiles(lines.shape, 2048, 256):  # labels for a whole scan would take 4 bytes a pixel
        part = np.ascontiguousarray(lines[tile.window])
        if settings.min_speck > 1:
            labels = cv2.connectedComponents(part.view(np.uint8))[1][part]
            part = part.copy()
            part[part] = (np.bincount(labels) >= settings.min_speck)[labels]
        if settings.thin:
            from skimage.morphology import skeletonize

            part = skeletonize(part)
        tidy[tile.core] = part[tile.core_in_window]
    return tidy


def extract_lines(
    images: Sequence[np.ndarray], settings: LineSettings, network: LineNetwork, jobs: int | None = 1
) -> list[np.ndarray]:
    """One H x W bool drawing for each RGB picture."""
    scaled = [resized(i, *(max(1, round(side * settings.scale)) for side in i.shape[:2])) for i in images]
    drawings = [np.empty(image.shape[:2], bool) for image in scaled]
    least_logit = math.log(settings.threshold / (1 - settings.threshold))

    def smooth(window: np.ndarray) -> np.ndarray:
        diameter, sigma = settings.filter_diameter, settings.filter_sigma
        return cv2.bilateralFilter(window, diameter, sigma, sigma) if diameter else window

    def draw(batch: list[tuple[int, Tile]]) -> None:
        logits = network.logits([smooth(scaled[k][tile.window]) for k, tile in batch])
        for (k, tile), window in zip(batch, logits, strict=True):
            drawings[k][tile.core] = window[tile.core_in_window] > least_logit

    list(map_on_cores(draw, _batches(scaled, network), jobs))
    return [_tidy(resized_strokes(d, *i.shape[:2]), settings) for d, i in zip(drawings, images, strict=True)]
