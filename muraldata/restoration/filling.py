"""Running a model over a picture of any size: windows around the holes, and coarse to fine for large holes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from muraldata.imaging.morphology import dilate
from muraldata.imaging.tiles import Box
from muraldata.models.inpainter import Inpainter
from muraldata.restoration.blending import Mosaic, Piece
from muraldata.restoration.enlarging import coarse_box, enlarge
from muraldata.restoration.hints import apply_hints
from muraldata.restoration.levels import Level
from muraldata.restoration.rims import with_stained_rims
from muraldata.restoration.threads import Workers
from muraldata.restoration.weathering import weathered
from muraldata.restoration.windows import Grid, Window, plan_windows

REPAINTED_RIM_PX = 32  # of a deep hole, the model paints again what is this near to intact paint
REPAINTED_LINE_PX = 5  # and this near to a line, which the coarser level drew twice as wide
DEEP_FACTOR = 2  # a deep hole is first filled at 1 / this of the size
COARSEST_TEXTURE = 2  # as a multiple of the working scale's factor


@dataclass(frozen=True)
class _Canvas:
    """What the model is shown of one window."""

    picture: np.ndarray  # (h, w, 3) uint8
    hidden: np.ndarray  # (h, w) bool
    lines: np.ndarray  # (h, w) bool


def _canvas(level: Level, window: Window, coarse: Mosaic | None) -> _Canvas:
    """Far from intact paint the coarser fill stands, and the model is shown it as if it were intact."""
    holes = level.holes(window.context)
    lines = level.lines(window.context)
    if coarse is None or not window.deep:
        picture = level.picture(window.context)
        return _Canvas(picture, with_stained_rims(picture, holes), lines)
    enlarged = enlarge(level, window.context, coarse, DEEP_FACTOR)
    from_intact = cv2.distanceTransform(holes.view(np.uint8), cv2.DIST_L2, 5)
    settled = (from_intact > REPAINTED_RIM_PX) & ~dilate(lines, REPAINTED_LINE_PX)
    return _Canvas(enlarged, with_stained_rims(enlarged, holes) & ~settled, lines)


@dataclass(frozen=True)
class Filler:
    model: Inpainter
    tile_px: int
    workers: Workers
    reduction: int  # the model is at home at 1 / this of the picture's size
    on_progress: Callable[[int, int], None]  # told of windows newly planned, and newly done

    def fill(self, level: Level, wanted: list[Box]) -> Mosaic:
        """Fill the `wanted` boxes of a level that is at full size."""
        if self.reduction == 1:
            return self._painted(level, wanted)
        grid, windows = self._plan(level, wanted)
        coarse = self._coarser_fill(level.coarser(self.reduction), windows, self.reduction)

        def enlarged(window: Window) -> Piece:
            assert coarse is not None
            piece = Piece.cut_from(window, enlarge(level, window.context, coarse, self.reduction))
            self.on_progress(0, 1)
            return piece

        return Mosaic(level, grid, self.workers.each_on_one_core(enlarged, windows))

    def _plan(self, level: Level, wanted: list[Box]) -> tuple[Grid, list[Window]]:
        grid = Grid(level.shape, self.tile_px)
        windows = plan_windows(level, grid, wanted)
        self.on_progress(len(windows), 0)
        return grid, windows

    def _coarser_fill(self, coarser: Level, windows: list[Window], factor: int) -> Mosaic | None:
        needed = [coarse_box(window.context, coarser, factor) for window in windows]
        return self._painted(coarser, needed) if needed else None

    def _painted(self, level: Level, wanted: list[Box]) -> Mosaic:
        """The model's fill at the level's own size."""
        grid, windows = self._plan(level, wanted)
        # Hints apply once, at the working scale, so that the model cannot spread their colours.
        coarser = replace(level.coarser(DEEP_FACTOR), hints=None)
        coarse = self._coarser_fill(coarser, [window for window in windows if window.deep], DEEP_FACTOR)
        paint = functools.partial(self._paint, level, coarse)
        return Mosaic(level, grid, self.workers.in_batches(paint, windows, [window.shape for window in windows]))

    def _has_texture(self, level: Level) -> bool:
        """Far below the working scale, what passes for texture is ornament and faces, which must not be copied."""
        return level.factor <= COARSEST_TEXTURE * self.reduction

    def _inpaint(self, level: Level, canvases: list[_Canvas]) -> np.ndarray:
        return self.model.inpaint(
            [canvas.picture for canvas in canvases],
            [canvas.hidden for canvas in canvases],
            [canvas.lines for canvas in canvases],
            smooth=not self._has_texture(level),
        )

    def _finished(self, level: Level, window: Window, filled: np.ndarray) -> Piece:
        if window.deep and self.model.copies_texture and self._has_texture(level):
            filled = weathered(filled, level.holes(window.context), level.lines(window.context))
        if level.hints is not None:
            filled = apply_hints(level, window.context, filled)
        return Piece.cut_from(window, filled)

    def _paint(self, level: Level, coarse: Mosaic | None, windows: list[Window]) -> list[Piece]:
        """One batch."""
        canvases = [_canvas(level, window, coarse) for window in windows]
        results = [canvas.picture for canvas in canvases]
        unsettled = [k for k, window in enumerate(windows) if canvases[k].hidden[window.reach_in_context].any()]
        if unsettled:
            fills = self._inpaint(level, [canvases[k] for k in unsettled])
            for index, fill in zip(unsettled, fills, strict=True):
                results[index] = fill
        pieces = [self._finished(level, window, result) for window, result in zip(windows, results, strict=True)]
        self.on_progress(0, len(windows))
        return pieces
