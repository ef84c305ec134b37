"""Contact sheets: rows of pictures under column headings."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from muraldata.imaging.layers import as_coverage, resized

GAP_PX = 6
HEADING_PX = 28
FONT_PX = 15
TEXT_TOP_PX = 5
PAPER = (238, 234, 226)
INK = (40, 32, 28)


def with_holes(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask[..., None], np.uint8(255), image)


def fitted(picture: np.ndarray, side_px: int) -> np.ndarray:
    """Scaled so that its longer side is `side_px`. A bool layer becomes grey."""
    pixels = as_coverage(picture) if picture.dtype == bool else np.ascontiguousarray(picture)
    scale = side_px / max(pixels.shape[:2])
    height, width = (max(1, round(side * scale)) for side in pixels.shape[:2])
    return resized(pixels, height, width)


def sheet(rows: Sequence[Sequence[np.ndarray]], headings: Sequence[str], cell_px: int = 256) -> np.ndarray:
    """Each picture is RGB, grey or bool (True is white), and is scaled to fit a square of `cell_px`."""
    cells = [[Image.fromarray(fitted(picture, cell_px)) for picture in row] for row in rows]
    pitch = max(cell.width for row in cells for cell in row) + GAP_PX
    row_heights = [max(cell.height for cell in row) + GAP_PX for row in cells]
    tops = HEADING_PX + np.cumsum([0, *row_heights])
    page = Image.new("RGB", (GAP_PX + pitch * len(headings), int(tops[-1])), PAPER)
    pen = ImageDraw.Draw(page)
    font = ImageFont.load_default(FONT_PX)
    for column, heading in enumerate(headings):
        pen.text((GAP_PX + column * pitch, TEXT_TOP_PX), heading, fill=INK, font=font)
    for top, row in zip(tops, cells, strict=False):
        for column, cell in enumerate(row):
            page.paste(cell, (GAP_PX + column * pitch, int(top)))
    return np.asarray(page)
