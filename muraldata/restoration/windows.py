"""Where the network has to look: tight windows around the holes, so that its time follows the damage.

Each tile of a fixed grid is planned from its own holes alone. So one region can be redone without the others.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.imaging.tiles import Box, extent, grown, overlap, relative
from muraldata.restoration.levels import Level, any_in_block, scaled

CELL_PX = 8
TILE_PX = 288  # the longest side of a tile, unless the model was trained on larger samples
THIN_CONTEXT_PX, THICK_CONTEXT_PX = 24, 64
THICK_CELLS = 2.5  # a hole is thick if some of it is farther than this from intact paint
DEEP_CELLS = 6  # farther than this from intact paint, a window has too little to go on
MIN_SPLIT_CELLS = 12
CALL_COST_PX = 64**2  # what one more run of the network costs, as an area
STRIDE_PX = 16  # windows are rounded up to this, since real context is better than the network's padding
FEATHER_PX = 16  # a window's fill fades out over this distance on each side of its core's border
INTACT = -1.0


@dataclass(frozen=True)
class Window:
    core: Box  # the cores cover each hole exactly once
    reach: Box  # the core, and where it fades into its neighbours
    context: Box  # what the model is shown
    deep: bool  # too far from intact paint to be filled at this size alone

    @property
    def shape(self) -> tuple[int, int]:
        return extent(self.context)

    @property
    def reach_in_context(self) -> Box:
        return relative(self.reach, self.context)


class Grid:
    """Tiles of nearly equal size, which depend on the picture's shape alone."""

    def __init__(self, shape: tuple[int, int], tile_px: int) -> None:
        self.shape = shape
        self.is_single = max(shape) <= tile_px
        self._pitches = [CELL_PX * math.ceil(side / math.ceil(side / tile_px) / CELL_PX) for side in shape]

    def touching(self, box: Box) -> list[tuple[int, int]]:
        """The row and column of each tile that overlaps `box`."""
        rows, columns = (
            range(span.start // pitch, math.ceil(span.stop / pitch))
            for span, pitch in zip(box, self._pitches, strict=True)
        )
        return list(itertools.product(rows, columns))

    def box(self, tile: tuple[int, int]) -> Box:
        rows, columns = (slice(k * pitch, (k + 1) * pitch) for k, pitch in zip(tile, self._pitches, strict=True))
        return grown((rows, columns), 0, self.shape)


def _hole_depth(holes: np.ndarray) -> np.ndarray:
    """For each cell: INTACT, or 0 if it is partly hole, or else its distance in cells from any intact pixel."""
    touched = any_in_block(holes, CELL_PX)
    solid = ~any_in_block(~holes, CELL_PX)
    distance = cv2.distanceTransform(solid.view(np.uint8), cv2.DIST_L2, 3)
    return np.where(touched, distance, INTACT)


def _context_px(depth: np.ndarray) -> int:
    return THICK_CONTEXT_PX if depth.max() > THICK_CELLS else THIN_CONTEXT_PX


def _best_cut(occupied: np.ndarray) -> tuple[int, int]:
    """The width of the best gap along an axis, and where to cut: in that gap, or else in the middle."""
    filled = np.flatnonzero(occupied)
    gaps = np.diff(filled) - 1
    if not gaps.any():
        return 0, len(occupied) // 2
    smaller_part = np.minimum(filled[1:], len(occupied) - filled[:-1])
    best = int(np.argmax(gaps * smaller_part))
    return int(gaps[best]), int(filled[best + 1])


def _cover(depth: np.ndarray, cells: Box) -> tuple[list[Box], int]:
    """The cheapest boxes around the holes in `cells` that cutting in two finds, and their cost as an area."""
    left, top, width, height = cv2.boundingRect((depth[cells] != INTACT).view(np.uint8))
    if not width:
        return [], 0
    top += cells[0].start
    left += cells[1].start
    rows, columns = tight = slice(top, top + height), slice(left, left + width)
    margins = 2 * _context_px(depth[tight])
    cost = (height * CELL_PX + margins) * (width * CELL_PX + margins) + CALL_COST_PX
    if max(height, width) < MIN_SPLIT_CELLS:
        return [tight], cost

    occupied = depth[tight] != INTACT
    row_gap, row_cut = _best_cut(occupied.max(axis=1))
    column_gap, column_cut = _best_cut(occupied.max(axis=0))
    if (row_gap, height) >= (column_gap, width):
        halves = (slice(top, top + row_cut), columns), (slice(top + row_cut, rows.stop), columns)
    else:
        halves = (rows, slice(left, left + column_cut)), (rows, slice(left + column_cut, columns.stop))
    first, first_cost = _cover(depth, halves[0])
    second, second_cost = _cover(depth, halves[1])
    if first_cost + second_cost < cost:
        return first + second, first_cost + second_cost
    return [tight], cost


def _plan_tile(level: Level, tile: Box) -> list[Window]:
    around = grown(tile, THICK_CONTEXT_PX, level.shape)
    depth = _hole_depth(level.holes(around))
    rows, columns = (slice(span.start // CELL_PX, math.ceil(span.stop / CELL_PX)) for span in relative(tile, around))
    windows = []
    for cells in _cover(depth, (rows, columns))[0]:
        top, left = around[0].start, around[1].start
        rows, columns = scaled(cells, CELL_PX)
        core = slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
        core = grown(core, 0, level.shape)
        context = grown(core, _context_px(depth[cells]), level.shape)
        rows, columns = (slice(span.start, span.stop + (span.start - span.stop) % STRIDE_PX) for span in context)
        context = grown((rows, columns), 0, level.shape)
        deep = bool(depth[cells].max() > DEEP_CELLS)
        windows.append(Window(core, grown(core, FEATHER_PX, level.shape), context, deep))
    return windows


def plan_windows(level: Level, grid: Grid, wanted: Iterable[Box]) -> list[Window]:
    """The windows that paint any of the `wanted` boxes, in an order that does not depend on those."""
    if grid.is_single:  # as in the papers, the model is shown a small picture whole
        whole = level.whole
        return [Window(whole, whole, whole, deep=False)] if level.holes(whole).any() else []
    boxes_near: dict[tuple[int, int], list[Box]] = {}
    for box in wanted:
        for tile in grid.touching(grown(box, FEATHER_PX, level.shape)):
            boxes_near.setdefault(tile, []).append(box)
    windows = []
    for tile, boxes in sorted(boxes_near.items(), key=lambda item: item[0]):
        if level.holes(grid.box(tile)).any():
            planned = _plan_tile(level, grid.box(tile))
            windows += [window for window in planned if any(overlap(window.reach, box) for box in boxes)]
    return windows
