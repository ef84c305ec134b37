"""Joining the windows' fills without seams: colour cross-fades, while grain and strokes keep their full contrast."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.imaging.tiles import Box, extent, overlap, relative
from muraldata.restoration.levels import Level
from muraldata.restoration.windows import FEATHER_PX, Grid, Window

GRAIN_SIGMA_PX = 2.0  # what is finer than this comes from one window alone


@dataclass(frozen=True)
class Piece:
    """One window's result, over its reach."""

    window: Window
    pixels: np.ndarray  # (h, w, 3) uint8
    smooth: np.ndarray  # the same without its grain

    @classmethod
    def cut_from(cls, window: Window, result: np.ndarray) -> "Piece":
        kept = window.reach_in_context
        smooth = cv2.GaussianBlur(result, (0, 0), GRAIN_SIGMA_PX)
        return cls(window, result[kept].copy(), smooth[kept].copy())

    def weights(self, box: Box) -> np.ndarray:
        """(h, w, 1): a half at the core's border, rising inwards and falling outwards."""
        ramps = []
        for span, core in zip(box, self.window.core, strict=True):
            centres = np.arange(span.start, span.stop, dtype=np.float32) + 0.5
            inside_px = np.minimum(centres - core.start, core.stop - centres)
            ramps.append(np.minimum(0.5 + inside_px / (2 * FEATHER_PX), 1))
        return np.outer(ramps[0], ramps[1])[..., None]


class Mosaic:
    """The filled parts of one level. A pixel's value does not depend on the box in which it is read."""

    def __init__(self, level: Level, grid: Grid, pieces: Iterable[Piece]) -> None:
        self.level = level
        self._grid = grid
        self.pieces = list(pieces)
        self._in_tile = defaultdict[tuple[int, int], list[int]](list)
        for number, piece in enumerate(self.pieces):
            for tile in grid.touching(piece.window.reach):
                self._in_tile[tile].append(number)

    def read(self, box: Box) -> np.ndarray:
        """(h, w, 3) uint8: the level's picture with its holes filled."""
        height, width = extent(box)
        smooth = np.zeros((height, width, 3), np.float32)
        grain = np.zeros_like(smooth)
        total_weight = np.zeros((height, width, 1), np.float32)
        numbers = {number for tile in self._grid.touching(box) for number in self._in_tile.get(tile, ())}
        for piece in (self.pieces[number] for number in sorted(numbers)):
            reach = piece.window.reach
            if shared := overlap(reach, box):
                weights = piece.weights(shared)
                smooth[relative(shared, box)] += weights * piece.smooth[relative(shared, reach)]
                total_weight[relative(shared, box)] += weights
            if owned := overlap(piece.window.core, box):
                in_piece = relative(owned, reach)
                grain[relative(owned, box)] = piece.pixels[in_piece].astype(np.float32) - piece.smooth[in_piece]
        filled = np.rint(smooth / np.maximum(total_weight, 1e-6) + grain).clip(0, 255).astype(np.uint8)
        return np.where(self.level.holes(box)[..., None], filled, self.level.picture(box))
