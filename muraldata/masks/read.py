"""The one reader of users' masks, for the mask bank and for restoration."""

import cv2
import numpy as np

from muraldata.base.files import PathLike
from muraldata.imaging.files import PictureError
from muraldata.imaging.folders import MAX_PIXELS
from muraldata.imaging.layers import Layer, read_layer

NOISE = 32  # of 255: smaller differences are compression noise, unless the file has no larger ones
MAX_LABELS = 12  # more levels than this are soft edges, not labels


def _distance_from_background(layer: Layer) -> tuple[np.ndarray, str]:
    values = layer.as_bytes()
    if values.shape[2] == 1:
        return values[..., 0], "white"
    brightest, darkest = values.max(axis=2), values.min(axis=2)
    if (brightest - darkest).max() < 2 * NOISE:
        return brightest, "white"
    if brightest.min() > NOISE and darkest.max() > 255 - NOISE:
        return 255 - darkest, "colour on white"
    return brightest, "colour on black"


def _marks(layer: Layer, path: PathLike) -> tuple[np.ndarray, str]:
    if layer.opaque is not None and not (layer.opaque.mean() > 0.5 and layer.is_black_and_white_where_opaque()):
        return layer.opaque, "strokes on transparency"
    if layer.values.dtype.kind != "f" and layer.values.max() < NOISE and not layer.lossy:
        return layer.values.max(axis=2) > 0, "labels above 0"
    level, how = _distance_from_background(layer)
    counts = cv2.calcHist([np.ascontiguousarray(level)], [0], None, [256], [0, 256]).ravel()
    used = np.flatnonzero(counts)
    low, high = int(used[0]), int(used[-1])
    if high - low < NOISE:
        return level > 127, how
    if len(used) <= MAX_LABELS and (len(used) == 2 or how != "white" or counts[used].min() > 0.002 * level.size):
        return level >= low + NOISE, how if len(used) == 2 else "every label but the background"
    if how == "colour on black" and not layer.lossy and len(used) <= 4 * MAX_LABELS:
        return level >= low + NOISE, "every label but the background"
    quarter = (high - low) // 4
    if counts[low + quarter : high - quarter].sum() > 0.3 * level.size:
        raise PictureError(path, "it has many in-between tones, so it looks like a photograph and not a mask")
    return level > (low + high) // 2, f"{how} (soft edges and noise cut at half)"


def read_mask(path: PathLike, invert: bool = False, max_pixels: int = MAX_PIXELS) -> tuple[np.ndarray, str]:
    """H x W bool, True in holes, and a phrase that says how the file was read."""
    layer = read_layer(path, max_pixels)
    marks, how = _marks(layer, path)
    holes = ~marks if invert else marks
    if layer.opaque is not None and marks is not layer.opaque:
        holes &= layer.opaque
    return holes, f"{how} = {'intact' if invert else 'hole'}"


def resized_mask(mask: np.ndarray, size: int) -> np.ndarray:
    """A square mask with no larger a hole share: the pixels that the holes cover most."""
    if mask.shape == (size, size):
        return mask
    method = cv2.INTER_AREA if min(mask.shape) >= size else cv2.INTER_LINEAR
    coverage = cv2.resize(mask.astype(np.float32), (size, size), interpolation=method)
    coverage = coverage + 0.01 * cv2.GaussianBlur(coverage, (0, 0), 2)  # breaks ties in favour of the hole's inside
    holes = np.zeros(size * size, bool)
    if number := int(np.count_nonzero(mask) / mask.size * size * size):
        holes[np.argpartition(coverage.ravel(), -number)[-number:]] = True
    return holes.reshape(size, size)
