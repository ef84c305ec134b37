"""Running a model over a picture of any size: windows around the holes, and coarse to fine for large holes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from muraldata.imaging.morphology import dilate
from muraldata.imaging.tiles import Box, relative
from muraldata.models.inpainter import Inpainter
from muraldata.restoration.blending import Mosaic, Piece
from muraldata.restoration.enlarging import coarse_box, enlarge
from muraldata.restoration.hints import apply_hints
from muraldata.restoration.levels import Level
from muraldata.restoration.rims import with_stained_rims
from muraldata.restoration.threads import map_windows
from muraldata.restoration.windows import Grid, Window, plan_windows

REPAINTED_RIM_PX = 32  # of a deep hole, the model paints again what is this near to intact paint
REPAINTED_LINE_PX = 5  # and this near to a line, which the coarser level drew twice as wide
COARSEST_TEXTURE = 2  # as a multiple of the working scale's factor


@dataclass(frozen=True)
class Filler:
    model: Inpainter
    tile_px: int
    cores: int
    working_factor: int  # the model is at home at 1 / this of the picture's size
    on_progress: Callable[[int, int], None]  # told of windows newly planned, and newly done

    def fill(self, level: Level, wanted: list[Box], reduction: int) -> Mosaic:
        """Fill the `wanted` boxes. The model works at 1 / `reduction` of the level's size."""
        grid = Grid(level.shape, self.tile_px)
        windows = plan_windows(level, grid, wanted)
        self.on_progress(len(windows), 0)
        factor = reduction if reduction > 1 else 2
        coarser = level.coarser(factor)
        if reduction == 1:  # hints apply once, at the working scale, so that the model cannot spread their colours
            coarser = replace(coarser, hints=None)
        enlarged = [window for window in windows if reduction > 1 or window.deep]
        needed = [coarse_box(window.context, coarser, factor) for window in enlarged]
        coarse = self.fill(coarser, needed, 1) if needed else None

        def paint(window: Window) -> Piece:
            if coarse is None or not (reduction > 1 or window.deep):
                result = self._paint(level, window)
            elif reduction > 1:
                result = enlarge(level, window.context, coarse, factor)
            else:
                result = self._paint_deep(level, window, enlarge(level, window.context, coarse, factor))
            if level.hints is not None and reduction == 1:
                result = apply_hints(level, window.context, result)
            self.on_progress(0, 1)
            return Piece.cut_from(window, result)

        # Enlarging runs no network, so each of those windows takes one core, whatever its size.
        pixels = [window.pixels if reduction == 1 else 0 for window in windows]
        return Mosaic(level, grid, map_windows(paint, windows, pixels, self.cores))

    def _is_smooth(self, level: Level) -> bool:
        """Far below the working scale, what passes for texture is ornament and faces, which must not be copied."""
        return level.factor > COARSEST_TEXTURE * self.working_factor

    def _paint(self, level: Level, window: Window) -> np.ndarray:
        picture = level.picture(window.context)
        hidden = with_stained_rims(picture, level.holes(window.context))
        return self.model.inpaint([picture], [hidden], [level.lines(window.context)], smooth=self._is_smooth(level))[0]

    def _paint_deep(self, level: Level, window: Window, enlarged: np.ndarray) -> np.ndarray:
        """Far from intact paint the enlarged fill stands, and the model is shown it as if it were intact."""
        holes = level.holes(window.context)
        lines = level.lines(window.context)
        from_intact = cv2.distanceTransform(holes.view(np.uint8), cv2.DIST_L2, 5)
        settled = (from_intact > REPAINTED_RIM_PX) & ~dilate(lines, REPAINTED_LINE_PX)
        hidden = with_stained_rims(enlarged, holes) & ~settled
        if not hidden[relative(window.reach, window.context)].any():
            return enlarged
        return self.model.inpaint([enlarged], [hidden], [lines], smooth=self._is_smooth(level))[0]
