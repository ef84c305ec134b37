"""How far the fill of a region can depend on the layers. It follows the course of `Filler.fill`, and errs outwards."""

from collections.abc import Iterator

import numpy as np

from muraldata.editor.cells import union
from muraldata.imaging.tiles import Box, extent, grown
from muraldata.restoration.enlarging import ENOUGH_INTACT_SHARE, SWATCH_CANDIDATES, SWATCH_PX, coarse_box
from muraldata.restoration.filling import DEEP_FACTOR
from muraldata.restoration.hints import REACH_PX
from muraldata.restoration.levels import Level, scaled
from muraldata.restoration.windows import FEATHER_PX, THICK_CONTEXT_PX, Grid, plan_windows


def _enlarging_reads(level: Level, small_box: Box, factor: int) -> Box:
    """A window with little intact paint takes swatches from as far away as it must."""
    box = grown(scaled(small_box, factor), 0, level.shape)
    if 1 - level.holes(box).mean() >= ENOUGH_INTACT_SHARE:
        return box
    side_px = SWATCH_PX * factor
    margin_px = 2 * side_px
    while True:
        around = grown(box, margin_px, level.shape)
        height, width = extent(around)
        most_unusable_blocks = 2 * np.count_nonzero(level.holes(around)) / side_px**2
        usable_blocks = (height // side_px) * (width // side_px) - most_unusable_blocks
        if usable_blocks >= SWATCH_CANDIDATES or around == level.whole:
            return around
        margin_px *= 2


def _reads(level: Level, wanted: list[Box], reduction: int, tile_px: int) -> Iterator[Box]:
    grid = Grid(level.shape, tile_px)
    windows = plan_windows(level, grid, wanted)
    tiles = {tile for box in wanted for tile in grid.touching(grown(box, FEATHER_PX, level.shape))}
    boxes = [grown(grid.box(tile), THICK_CONTEXT_PX, level.shape) for tile in tiles]
    hints_px = REACH_PX if reduction == 1 else 0
    boxes += [grown(window.context, hints_px, level.shape) for window in windows]

    factor = reduction if reduction > 1 else DEEP_FACTOR
    coarser = level.coarser(factor)
    needed = [coarse_box(window.context, coarser, factor) for window in windows if reduction > 1 or window.deep]
    boxes += [_enlarging_reads(level, box, factor) for box in needed]
    yield scaled(union(boxes), level.factor)
    if needed:
        yield from _reads(coarser, needed, 1, tile_px)


def reach_of(image: np.ndarray, mask: np.ndarray, region: Box, reduction: int, tile_px: int) -> Box:
    """No change to the mask, the lines or the hints outside this box changes the fill in `region`."""
    return grown(union(_reads(Level(image, mask), [region], reduction, tile_px)), 0, mask.shape)
