"""From picture to drawing: bilateral filter, DexiNed in overlapping tiles, threshold, clean-up."""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from muraldata.base.devices import (
    autocast,
    batches_by_shape,
    channels_last,
    fast_dtype,
    map_on_cores,
    one_pass_at_a_time,
    pick_device,
)
from muraldata.base.errors import MuralError
from muraldata.base.files import stamp_of
from muraldata.base.weights import load_into, read_tensors
from muraldata.base.winograd import use_winograd
from muraldata.imaging.layers import resized, resized_strokes
from muraldata.imaging.tiles import Tile, extent, tiles
from muraldata.lines import slim
from muraldata.lines.settings import LineSettings

CUDA_BATCH_PIXELS = 8 * 512 * 512
SIDE_MULTIPLE_PX = 16
CLEAN_UP_WINDOW_PX = 2048  # labels for a whole scan would take 4 bytes a pixel
CLEAN_UP_MARGIN_PX = 256  # the largest --min-speck
CACHED_NETWORKS = 3  # `evaluate` may alternate between the dataset's and the models'

_loading_lock = threading.Lock()
PictureTile = tuple[int, Tile]  # the index of a picture, and a tile of it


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
        bottom = -height % SIDE_MULTIPLE_PX
        right = -width % SIDE_MULTIPLE_PX
        padded = [cv2.copyMakeBorder(window, 0, bottom, 0, right, cv2.BORDER_REFLECT_101) for window in windows]
        batch = torch.from_numpy(np.stack(padded)).permute(0, 3, 1, 2)  # (N, 3, H, W)
        with one_pass_at_a_time(self.device), autocast(self.dtype, self.device):
            output = self.module(batch.to(self.device).float())
        logits = output[:, 0, :height, :width].float().cpu().numpy()
        if not np.isfinite(logits).all():
            raise self._not_finite()
        return logits

    def _not_finite(self) -> MuralError:
        message = f"The line network's output is not finite in {str(self.dtype).removeprefix('torch.')}."
        if self.dtype == torch.float16:
            return MuralError(f"{message} Its weights are too large for 16 bits, or damaged. Try --device cpu.")
        return MuralError(f"{message} Its weights are damaged. Give others with --weights.")


def _precision(device: torch.device) -> torch.dtype:
    """16 bits where the hardware has them. On a GPU that is float16, which keeps 3 more bits than bfloat16."""
    return torch.float16 if device.type == "cuda" else fast_dtype(device)


@functools.lru_cache(maxsize=CACHED_NETWORKS)
def _load(path: Path, stamp: str, device: torch.device, dtype: torch.dtype) -> LineNetwork:
    """`stamp` is only a key of the cache, so that a replaced file is read again."""
    tensors = read_tensors(path)
    if slim.FIRST_TENSOR in tensors:
        with torch.random.fork_rng(devices=[]):  # initial weights must not use up the caller's random numbers
            network = slim.SlimDexiNed()
        load_into(network, tensors, path, "the bundled DexiNed")
        return LineNetwork(channels_last(network.fold_norms(), device), device, dtype, slim.REACH_PX)

    from muraldata.lines import published  # kornia is slow to load

    module = published.load(tensors, path)
    if device.type == "cpu" and dtype == torch.float32:
        use_winograd(module)
    return LineNetwork(channels_last(module, device), device, dtype, published.MARGIN_PX)


def load_network(settings: LineSettings, device: str | None) -> LineNetwork:
    with _loading_lock:
        path = settings.weights_file()
        chosen = pick_device(device)
        return _load(path, str(stamp_of(path)), chosen, _precision(chosen))


def _batches(images: Sequence[np.ndarray], network: LineNetwork) -> list[list[PictureTile]]:
    """Tiles of one size, several at a time on a GPU and singly on a CPU."""
    parts = []
    for index, image in enumerate(images):
        parts += [(index, tile) for tile in tiles(image.shape, network.window_px, network.margin_px)]
    batch_pixels = CUDA_BATCH_PIXELS if network.device.type == "cuda" else 0
    batches = batches_by_shape([extent(tile.window) for _, tile in parts], batch_pixels)
    return [[parts[number] for number in batch] for batch in batches]


def _scaled(image: np.ndarray, scale: float) -> np.ndarray:
    height, width = image.shape[:2]
    return resized(image, max(1, round(height * scale)), max(1, round(width * scale)))


def _smoothed(window: np.ndarray, settings: LineSettings) -> np.ndarray:
    if settings.filter_diameter == 0:
        return window
    return cv2.bilateralFilter(window, settings.filter_diameter, settings.filter_sigma, settings.filter_sigma)


def _without_specks(lines: np.ndarray, least_area: int) -> np.ndarray:
    _, labels = cv2.connectedComponents(lines.view(np.uint8))
    ink_labels = labels[lines]
    is_large = np.bincount(ink_labels) >= least_area
    kept = np.zeros_like(lines)
    kept[lines] = is_large[ink_labels]
    return kept


def _cleaned(lines: np.ndarray, settings: LineSettings) -> np.ndarray:
    if settings.min_speck <= 1 and not settings.thin:
        return lines
    cleaned = np.empty_like(lines)
    for tile in tiles(lines.shape, CLEAN_UP_WINDOW_PX, CLEAN_UP_MARGIN_PX):
        part = np.ascontiguousarray(lines[tile.window])
        if settings.min_speck > 1:
            part = _without_specks(part, settings.min_speck)
        if settings.thin:
            from skimage.morphology import skeletonize

            part = skeletonize(part)
        cleaned[tile.core] = part[tile.core_in_window]
    return cleaned


def extract_lines(
    images: Sequence[np.ndarray], settings: LineSettings, network: LineNetwork, jobs: int | None = 1
) -> list[np.ndarray]:
    """One H x W bool drawing for each RGB picture, the same for any `jobs`."""
    return _extract(images, settings, network, functools.partial(map_on_cores, jobs=jobs))


def extract_lines_here(images: Sequence[np.ndarray], settings: LineSettings, network: LineNetwork) -> list[np.ndarray]:
    """As `extract_lines`, in the calling thread and with no change to PyTorch's thread count."""
    return _extract(images, settings, network, map)


def _extract(
    images: Sequence[np.ndarray], settings: LineSettings, network: LineNetwork, mapper: Callable[..., Iterator[None]]
) -> list[np.ndarray]:
    scaled = [_scaled(image, settings.scale) for image in images]
    drawings = [np.empty(image.shape[:2], bool) for image in scaled]
    least_logit = math.log(settings.threshold / (1 - settings.threshold))

    def draw(batch: list[PictureTile]) -> None:
        windows = [_smoothed(scaled[index][tile.window], settings) for index, tile in batch]
        for (index, tile), logits in zip(batch, network.logits(windows), strict=True):
            drawings[index][tile.core] = logits[tile.core_in_window] > least_logit

    list(mapper(draw, _batches(scaled, network)))
    return [
        _cleaned(resized_strokes(drawing, *image.shape[:2]), settings)
        for drawing, image in zip(drawings, images, strict=True)
    ]
