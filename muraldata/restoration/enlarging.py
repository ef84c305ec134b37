"""From a fill at a coarser level to this one. The detail that enlarging lacks is copied from the wall itself."""

import math

import cv2
import numpy as np

from muraldata.base.seeds import rng_for
from muraldata.imaging.tiles import Box, extent, grown, relative
from muraldata.models.patch_search import Search, copy_from, find_offsets
from muraldata.restoration.blending import Mosaic
from muraldata.restoration.levels import Level, block_means, reduced, scaled

SEARCH = Search(cell_px=8, tap_px=2, coherence=0.7, reuse_cost=0.5)  # in pixels of the coarser level
INTERPOLATION_REACH_PX = 2
ENOUGH_INTACT_SHARE = 0.4  # a window with less than this borrows swatches from farther away
SWATCH_PX = 32  # at the coarser level
SWATCHES, SWATCH_CANDIDATES = 24, 96
COLOUR_WEIGHT = 0.25  # of the local colour in the comparison, beside the pattern's 1
GRAIN_LIMIT = 5.0  # copied detail saturates at this multiple of the typical, so that a stroke leaves no ghost


def coarse_box(box: Box, coarse: Level, factor: int) -> Box:
    """What `enlarge` reads of the coarser level."""
    return grown(reduced(box, factor), INTERPOLATION_REACH_PX, coarse.shape)


def _enlarged(small: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(small, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)


def _intact_blocks(level: Level, box: Box, side_px: int) -> list[Box]:
    """The least damaged blocks around `box`. The search widens until it has enough whole ones."""
    margin_px = 2 * side_px
    while True:
        around = grown(box, margin_px, level.shape)
        rows, columns = (side // side_px for side in extent(around))
        holes = level.holes(around)[: rows * side_px, : columns * side_px]
        damage = holes.reshape(rows, side_px, columns, side_px).mean(axis=(1, 3))
        if np.count_nonzero(damage < 0.5) >= SWATCH_CANDIDATES or around == level.whole:
            break
        margin_px *= 2
    blocks = []
    for row, column in np.argwhere(damage < 0.5).tolist():
        top, left = around[0].start + row * side_px, around[1].start + column * side_px
        blocks.append((slice(top, top + side_px), slice(left, left + side_px)))
    return blocks


def _swatches(level: Level, box: Box, colours: np.ndarray, side_px: int, rng: np.random.Generator) -> list[Box]:
    """Blocks of plain, intact wall near `box`, which are like the given `colours` (N, 3)."""
    blocks = _intact_blocks(level, box, side_px)
    blocks = [blocks[k] for k in rng.permutation(len(blocks))[:SWATCH_CANDIDATES]]
    costs = []
    for block in blocks:
        known = ~level.holes(block)
        mean, deviation = cv2.meanStdDev(level.picture(block), mask=known.view(np.uint8))
        unlike = np.linalg.norm(colours - mean.T, axis=1).min()
        costs.append((unlike + np.linalg.norm(deviation)) / known.mean() ** 4)
    return [blocks[k] for k in np.argsort(costs, kind="stable")[:SWATCHES]]


def _with_swatches(
    canvas: np.ndarray, holes: np.ndarray, level: Level, swatches: list[Box], side_px: int
) -> tuple[np.ndarray, np.ndarray]:
    """The picture and its holes, with the swatches in rows below them."""
    height, width = holes.shape
    in_a_row = max(1, width // side_px)
    padding = (0, math.ceil(len(swatches) / in_a_row) * side_px), (0, max(0, side_px - width))
    canvas = np.pad(canvas, (*padding, (0, 0)), mode="edge")
    holes = np.pad(holes, padding, constant_values=True)
    for number, swatch in enumerate(swatches):
        row, column = divmod(number, in_a_row)
        top, left = height + row * side_px, column * side_px
        place = slice(top, top + side_px), slice(left, left + side_px)
        picture, holes[place] = level.picture(swatch), level.holes(swatch)
        canvas[place] = np.where(holes[place][..., None], picture[~holes[place]].mean(axis=0), picture)
    return canvas, holes


def _copied_detail(canvas: np.ndarray, holes: np.ndarray, factor: int, rng: np.random.Generator) -> np.ndarray:
    """(H, W, 3): for the holes, what reducing by `factor` takes from the intact places that then look like them."""
    if holes.all():
        return np.zeros_like(canvas)
    small = block_means(canvas, factor)
    detail = canvas - _enlarged(small, factor)[: holes.shape[0], : holes.shape[1]]
    limit = GRAIN_LIMIT * float(np.median(np.abs(detail[~holes]))) + 0.1
    detail = limit * np.tanh(detail / limit) * ~holes[..., None]

    guide = (small - (1 - COLOUR_WEIGHT) * cv2.GaussianBlur(small, (0, 0), 2 * SEARCH.tap_px)) / 255
    small_holes = block_means(holes.astype(np.float32), factor) > 0
    offsets = find_offsets(guide, small_holes, SEARCH, rng).enlarged(factor)
    return copy_from(detail, offsets.sources(holes.shape, offsets.ragged_borders(holes.shape, rng)))


def enlarge(level: Level, box: Box, coarse: Mosaic, factor: int) -> np.ndarray:
    """(h, w, 3) uint8: `box` of the level, its holes filled from the level that is `factor` times coarser."""
    small_box = coarse_box(box, coarse.level, factor)
    large_box = grown(scaled(small_box, factor), 0, level.shape)
    height, width = extent(large_box)
    small = coarse.read(small_box).astype(np.float32)
    smooth = _enlarged(small, factor)[:height, :width]
    holes = level.holes(large_box)
    canvas = np.where(holes[..., None], smooth, level.picture(large_box))

    rng = rng_for("enlarge", level.factor, box[0].start, box[1].start)
    unusable = holes
    if 1 - holes.mean() < ENOUGH_INTACT_SHARE:
        side_px = SWATCH_PX * factor
        colours = block_means(small, SWATCH_PX).reshape(-1, 3)
        swatches = _swatches(level, large_box, colours, side_px, rng)
        canvas, unusable = _with_swatches(canvas, holes, level, swatches, side_px)

    detail = _copied_detail(canvas, unusable, factor, rng)[:height, :width]
    filled = np.rint(smooth + detail).clip(0, 255).astype(np.uint8)
    return np.where(holes[..., None], filled, level.picture(large_box))[relative(box, large_box)]
