"""Running a model over a scan of any size: overlapping windows, and coarse to fine for large holes."""

import cv2
import numpy as np

from muraldata.base.devices import map_on_cores
from muraldata.base.messages import progress
from muraldata.imaging.layers import as_coverage, resized, resized_strokes
from muraldata.imaging.tiles import Tile, grown, relative
from muraldata.models.inpainter import Inpainter
from muraldata.restoration.windows import CELL_PX, FAR_PX, hole_depth, plan_windows

FEATHER_PX = 16
DEEP_CELLS = 6  # farther than this from intact paint, a window has too little to go on
HINT_PX, HINT_PITCH_PX = 8, 48


def _feather(tile: Tile, shape: tuple[int, ...]) -> np.ndarray:
    """Weights over the core and its surroundings, which cross-fade with those of a neighbouring core."""
    ramps = []
    for core, reach, side in zip(tile.core, grown(tile.core, FEATHER_PX, shape), shape, strict=False):
        at = np.arange(reach.start, reach.stop, dtype=np.float32) + 0.5
        inside = np.minimum(at - core.start + side * (core.start == 0), core.stop - at + side * (core.stop == side))
        ramps.append(np.clip(0.5 + inside / (2 * FEATHER_PX), 0, 1))
    return np.outer(*ramps)


def _paint_deep(
    model: Inpainter, image: np.ndarray, mask: np.ndarray, guide: np.ndarray, deep: np.ndarray
) -> np.ndarray:
    """Shows the model small patches of the coarse result as if intact.

    It paints twice, with the patches in other places, so that no blurred patch is left in the result.
    """
    rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
    hints = [
        deep & ((rows + shift) % HINT_PITCH_PX < HINT_PX) & ((columns + shift) % HINT_PITCH_PX < HINT_PX)
        for shift in (0, HINT_PITCH_PX // 2)
    ]
    first, second = model.inpaint([image, image], [mask & ~hint for hint in hints], [guide, guide])
    weights = [
        np.minimum(cv2.distanceTransform(as_coverage(~hint), cv2.DIST_L2, 3), HINT_PITCH_PX) ** 2 for hint in hints
    ]
    return cv2.blendLinear(first, second, *weights)


def _fill_coarsely(
    model: Inpainter, image: np.ndarray, mask: np.ndarray, guide: np.ndarray, deep: np.ndarray, jobs: int | None
) -> None:
    """Write a half-size restoration into the holes of `image`."""
    height, width = ((side + 1) // 2 for side in mask.shape)
    small, small_mask = resized(image, height, width), resized(as_coverage(mask), height, width) > 0
    wanted = cv2.dilate(as_coverage(deep), np.ones((5, 5), np.uint8))
    fill_holes(model, small, small_mask, resized_strokes(guide, height, width), jobs, wanted)
    np.copyto(image, resized(small, *mask.shape), where=mask[..., None])


def fill_holes(
    model: Inpainter,
    image: np.ndarray,
    mask: np.ndarray,
    guide: np.ndarray,
    jobs: int | None,
    wanted: np.ndarray | None = None,
) -> None:
    """Fill the holes of `image` in place. `wanted` is a small map of the only parts whose holes matter."""
    depth = hole_depth(mask)
    if wanted is not None:
        depth[resized(wanted, *depth.shape) == 0] = -1
    deep = (depth > DEEP_CELLS) & (max(mask.shape) > 2 * FAR_PX)
    if deep.any():
        _fill_coarsely(model, image, mask, guide, deep, jobs)
    coarse = image.copy() if deep.any() else image

    def paint(tile: Tile) -> np.ndarray:
        window = tile.window
        deep_here = deep[np.ix_(*(np.arange(span.start, span.stop) // CELL_PX for span in window))]
        if deep_here.any():
            return _paint_deep(model, coarse[window], mask[window], guide[window], deep_here)
        return model.inpaint([image[window]], [mask[window]], [guide[window]])[0]  # which ignores what the holes hold

    windows, painted = plan_windows(depth, mask.shape), np.zeros(mask.shape, np.uint8)  # weight so far, in hundredths
    for tile, result in zip(
        windows, progress(map_on_cores(paint, windows, jobs), "Filling", len(windows)), strict=True
    ):
        reach = grown(tile.core, FEATHER_PX, mask.shape)
        weight, before = np.ceil(100 * _feather(tile, mask.shape)), painted[reach].astype(np.float32)
        blended = cv2.blendLinear(image[reach], result[relative(reach, tile.window)], before, weight)
        np.copyto(image[reach], blended, where=mask[reach][..., None])
        painted[reach] = np.minimum(before + weight, 255)
