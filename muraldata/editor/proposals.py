"""Marks that wait for the user to accept them. Until then, no layer has them and nothing is filled."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from muraldata.editor.cells import CELL_PX, Cell
from muraldata.imaging.layers import as_coverage, resized
from muraldata.imaging.tiles import Box, extent, overlap, relative
from muraldata.restoration.levels import reduced


@dataclass(frozen=True)
class Proposal:
    source: Literal["found", "mask", "drawing"]
    box: Box
    pixels: np.ndarray  # bool, at 1 / `reduction` of the box's size
    reduction: int = 1

    def tile(self, level: int, cell: Cell) -> np.ndarray:
        """(CELL_PX, CELL_PX) uint8 coverage. It is cut out directly, since each dab changes all of a proposal."""
        coverage = np.zeros((CELL_PX, CELL_PX), np.uint8)
        side_px = CELL_PX << level
        rows, columns = (slice(k * side_px, (k + 1) * side_px) for k in cell)
        if shared := overlap((rows, columns), self.box):
            part = self.pixels[reduced(relative(shared, self.box), self.reduction)]
            place = reduced(relative(shared, (rows, columns)), 2**level)
            coverage[place] = resized(as_coverage(part), *extent(place))
        return coverage
