"""The square cells in which a picture is edited, filled and sent to the page."""

import itertools
import math
from collections.abc import Iterable

import cv2
import numpy as np

from muraldata.imaging.tiles import Box, grown

CELL_PX = 256
Cell = tuple[int, int]  # row, column


def whole(shape: tuple[int, ...]) -> Box:
    return slice(0, shape[0]), slice(0, shape[1])


def cells_in(box: Box, side_px: int = CELL_PX) -> list[Cell]:
    rows, columns = (range(span.start // side_px, math.ceil(span.stop / side_px)) for span in box)
    return list(itertools.product(rows, columns))


def box_of(cell: Cell, shape: tuple[int, ...], side_px: int = CELL_PX) -> Box:
    rows, columns = (slice(k * side_px, (k + 1) * side_px) for k in cell)
    return grown((rows, columns), 0, shape)


def union(boxes: Iterable[Box]) -> Box:
    rows, columns = (
        slice(min(span.start for span in spans), max(span.stop for span in spans)) for spans in zip(*boxes, strict=True)
    )
    return rows, columns


def bounds(bits: np.ndarray, box: Box) -> Box | None:
    """The tight box around the true pixels of `bits`, which is `box` of the picture."""
    left, top, width, height = cv2.boundingRect(bits.view(np.uint8))
    if not width:
        return None
    top += box[0].start
    left += box[1].start
    return slice(top, top + height), slice(left, left + width)
