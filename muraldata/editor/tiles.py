"""Tiles for the page, of the scan and of the layers, at 1 / 2**level of their size."""

import functools
import math
from collections.abc import Iterable

import cv2
import numpy as np

from muraldata.editor.cells import CELL_PX, Cell, box_of, cells_in
from muraldata.editor.fills import Fills
from muraldata.editor.layers import DAMAGE_DAB, DRAWN, SOUND_DAB, Layers
from muraldata.imaging import colour
from muraldata.imaging.files import pixels_of
from muraldata.imaging.layers import as_coverage
from muraldata.imaging.tiles import Box, extent
from muraldata.restoration.scan import Scan

KEPT_SCAN_TILES = 400
THIN_MARK_GAIN = 1.4  # reduced, a line would fade from sight
TINTS = {  # as in static/paints.js
    "waiting": (255, 84, 112),
    "damage": (255, 84, 112),
    "outline": (255, 84, 112),
    "extracted": (70, 140, 255),
    "drawn": (0, 224, 255),
    "proposal": (160, 70, 255),
    "damage-dab": (255, 84, 112),
    "sound-dab": (64, 224, 144),
}

# By name, and only if not empty: coverage for each tint, premultiplied RGBA for "hints", and int16 for "after".
Planes = dict[str, np.ndarray]


def _padded(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    return cv2.copyMakeBorder(pixels, 0, CELL_PX - height, 0, CELL_PX - width, cv2.BORDER_REPLICATE)


def encode_png(pixels: np.ndarray) -> bytes:
    order = cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA
    return cv2.imencode(".png", cv2.cvtColor(pixels, order))[1].tobytes()


class ScanTiles:
    def __init__(self, scan: Scan) -> None:
        self._scan = scan
        self._image = scan.as_image()
        self.levels = 1 + max(0, math.ceil(math.log2(max(scan.shape) / CELL_PX)))
        self.read = functools.lru_cache(KEPT_SCAN_TILES)(self._read)

    def has(self, level: int, cell: Cell) -> bool:
        if not 0 <= level < self.levels or min(cell) < 0:
            return False
        return min(extent(box_of(cell, self._scan.shape, CELL_PX << level))) > 0

    def _read(self, level: int, cell: Cell) -> np.ndarray:
        """(CELL_PX, CELL_PX, 3) uint8 in sRGB."""
        rows, columns = box = box_of(cell, self._scan.shape, CELL_PX << level)
        height, width = extent(box)
        image = self._image.crop(columns.start, rows.start, width, height)
        if level:
            image = image.shrink(2**level, 2**level, ceil=True)
        return _padded(pixels_of(colour.to_srgb(image, self._scan.white)))


class LayerTiles:
    """A pyramid that is built where it is looked at. The caller holds the layers' lock."""

    def __init__(self, layers: Layers, fills: Fills, levels: int) -> None:
        self._layers = layers
        self._fills = fills
        self._levels = levels
        self._reduced: dict[tuple[int, Cell], Planes] = {}

    def forget(self, boxes: Iterable[Box]) -> None:
        for box in boxes:
            for level in range(1, self._levels):
                for cell in cells_in(box, CELL_PX << level):
                    self._reduced.pop((level, cell), None)

    def _at_full_size(self, cell: Cell) -> Planes:
        layers = self._layers
        box = box_of(cell, layers.shape)
        if min(extent(box)) <= 0:
            return {}
        planes = {"hints": layers.painted["hints"][box]}
        marks: Planes = {}
        if (damage := layers.damage[box]).any():
            filled, change = self._fills.read(cell)
            change[filled & ~damage] = 0
            planes["after"] = change
            marks |= {"damage": damage, "waiting": damage & ~filled}
        if (guide := layers.guide[box]).any():
            drawn = layers.painted["lines"][box] == DRAWN
            marks |= {"extracted": guide & ~drawn, "drawn": drawn}
        if (dabs := layers.painted["dabs"][box]).any():
            marks |= {"damage-dab": dabs == DAMAGE_DAB, "sound-dab": dabs == SOUND_DAB}
        planes |= {name: as_coverage(bits) for name, bits in marks.items()}
        return {name: _padded(plane) for name, plane in planes.items() if plane.any()}

    def _from_children(self, level: int, cell: Cell) -> Planes:
        half = CELL_PX // 2
        planes: Planes = {}
        for row, column in np.ndindex(2, 2):
            for name, child in self.read(level - 1, (2 * cell[0] + row, 2 * cell[1] + column)).items():
                quarter = box_of((row, column), (CELL_PX, CELL_PX), half)
                plane = planes.setdefault(name, np.zeros_like(child))
                plane[quarter] = cv2.resize(child, (half, half), interpolation=cv2.INTER_AREA)
        return planes

    def read(self, level: int, cell: Cell) -> Planes:
        if level == 0:
            return self._at_full_size(cell)
        if (level, cell) not in self._reduced:
            self._reduced[level, cell] = self._from_children(level, cell)
        return self._reduced[level, cell]


def outline_of(coverage: np.ndarray) -> np.ndarray:
    """One pixel wide at any level, so that it is as fine on the screen."""
    return coverage - cv2.erode(coverage, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))


def sprite(name: str, plane: np.ndarray, scan_tile: np.ndarray) -> np.ndarray:
    """A plane as RGBA. The restored picture is opaque, or the damage would show through its reduced edges."""
    if name == "after":
        return cv2.cvtColor(cv2.add(scan_tile, plane, dtype=cv2.CV_8U), cv2.COLOR_RGB2RGBA)
    if name == "hints":
        return cv2.cvtColor(plane, cv2.COLOR_mRGBA2RGBA)
    channels = [np.full_like(plane, value) for value in TINTS[name]]
    return cv2.merge([*channels, cv2.convertScaleAbs(plane, alpha=THIN_MARK_GAIN)])
