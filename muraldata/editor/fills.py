"""The fill that is on the screen, kept as its difference from the scan, in the holes alone."""

from dataclasses import dataclass

import numpy as np

from muraldata.editor.cells import Cell, box_of, cells_in
from muraldata.imaging.tiles import Box, extent, overlap, relative


@dataclass(frozen=True)
class _Sparse:
    filled: bytes  # a bit for each pixel of the cell
    changes: bytes  # (N, 3) int16, for the filled ones


class Fills:
    def __init__(self, shape: tuple[int, int]) -> None:
        self._shape = shape
        self._cells: dict[Cell, _Sparse] = {}

    def read(self, cell: Cell) -> tuple[np.ndarray, np.ndarray]:
        """Where the cell is filled (h, w), and what that adds to the scan's sRGB (h, w, 3)."""
        height, width = extent(box_of(cell, self._shape))
        change = np.zeros((height, width, 3), np.int16)
        if cell not in self._cells:
            return np.zeros((height, width), bool), change
        kept = self._cells[cell]
        bits = np.unpackbits(np.frombuffer(kept.filled, np.uint8), count=height * width)
        filled = bits.reshape(height, width).view(bool)
        change[filled] = np.frombuffer(kept.changes, np.int16).reshape(-1, 3)
        return filled, change

    def write(self, box: Box, holes: np.ndarray, box_change: np.ndarray) -> bool:
        """Set the fill of a box. True if it differs from what was there."""
        differs = False
        for cell in cells_in(box):
            cell_box = box_of(cell, self._shape)
            shared = overlap(cell_box, box)
            assert shared is not None
            filled, change = self.read(cell)
            filled[relative(shared, cell_box)] = holes[relative(shared, box)]
            change[relative(shared, cell_box)] = box_change[relative(shared, box)]
            new = _Sparse(np.packbits(filled).tobytes(), change[filled].tobytes())
            differs |= new != self._cells.get(cell)
            self._cells[cell] = new
        return differs
