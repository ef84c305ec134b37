"""The side-by-side figure of a paper: a row for each pair, a column for each method, and magnified insets."""

import textwrap
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.patches import Rectangle

from muraldata.base.files import atomic
from muraldata.dataset.storage.pairs import Pair
from muraldata.evaluation.outputs import MARK
from muraldata.imaging.sheets import with_holes

CELL_INCHES = 1.6
GAP_INCHES = 0.04
HEADING_POINTS = 8
HEADING_LINE_INCHES = 0.14
HEADING_CHARACTERS = 24
LEAST_CELL_PX = 512  # in a PNG file
MOST_CELL_PX = 1024
DETAIL_SHARE = 0.2  # of a picture's shorter side: the part that is magnified
INSET_SHARE = 0.45
INSET_COLOUR = "#e6194b"
LINE_WEIGHT = 4  # in choosing that part, a hidden line pixel counts as this many more hidden pixels
# Matplotlib's own font has no Chinese. These come with Linux, macOS or Windows.
FALLBACK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Micro Hei", "Arial Unicode MS", "Microsoft YaHei")
_METADATA: dict[str, dict[str, Any]] = {
    ".png": {"Software": MARK},
    ".pdf": {"Creator": MARK, "CreationDate": None},  # with no date, a rerun gives the same file
}


@dataclass(frozen=True)
class FigureRow:
    pair: Pair
    results: list[np.ndarray]


@dataclass(frozen=True)
class _Square:
    top: int
    left: int
    side: int


def plain_text() -> AbstractContextManager[Any]:
    """In figures drawn within this, a method's name appears as it is, and a $ in it starts no formula."""
    installed = [font for font in FALLBACK_FONTS if font in get_font_names()]
    return matplotlib.rc_context(
        {
            "font.family": ["DejaVu Sans", *installed],
            "text.parse_math": False,
            "text.usetex": False,
            "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        }
    )


def _most_telling_square(pair: Pair) -> _Square:
    """Where the hole hides the most drawing."""
    side = max(1, round(DETAIL_SHARE * min(pair.mask.shape)))
    interest = (pair.mask * (1 + LINE_WEIGHT * pair.lines)).astype(np.float32)
    sums = cv2.boxFilter(interest, -1, (side, side), anchor=(0, 0), normalize=False)
    height, width = pair.mask.shape
    sums = sums[: height - side + 1, : width - side + 1]
    top, left = np.unravel_index(sums.argmax(), sums.shape)
    return _Square(int(top), int(left), side)


def _show(axes: Axes, pixels: np.ndarray) -> None:
    axes.imshow(pixels, interpolation="none", aspect="auto")  # a PDF then holds the pixels as they are
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_linewidth(0.3)


def _add_inset(axes: Axes, pixels: np.ndarray, square: _Square) -> None:
    """Frame the square, and magnify it in the corner that is farthest from it."""
    height, width = pixels.shape[:2]
    corner = (square.left - 0.5, square.top - 0.5)
    axes.add_patch(Rectangle(corner, square.side, square.side, fill=False, edgecolor=INSET_COLOUR, linewidth=0.7))
    inset_width = INSET_SHARE * min(height, width) / width
    inset_height = INSET_SHARE * min(height, width) / height
    left = 1 - inset_width if 2 * square.left + square.side < width else 0
    bottom = 0 if 2 * square.top + square.side < height else 1 - inset_height
    inset = axes.inset_axes((left, bottom, inset_width, inset_height))
    _show(inset, pixels[square.top : square.top + square.side, square.left : square.left + square.side])
    inset.spines[:].set(color=INSET_COLOUR, linewidth=0.9)


def _cells(row: FigureRow) -> list[np.ndarray]:
    pair = row.pair
    drawing = with_holes(np.zeros_like(pair.image), ~pair.lines)
    return [with_holes(pair.image, pair.unknown), drawing, *row.results, pair.image]


def _wrapped(label: str) -> list[str]:
    """A condition in brackets gets a line of its own."""
    parts = label.replace(" (", "\n(").splitlines()
    return [line for part in parts for line in textwrap.wrap(part, HEADING_CHARACTERS)]


def _draw(rows: Sequence[FigureRow], labels: Sequence[str]) -> Figure:
    headings = [_wrapped(label) for label in ("Damaged", "Drawing", *labels, "Original")]
    row_heights = [CELL_INCHES * row.pair.mask.shape[0] / row.pair.mask.shape[1] for row in rows]
    heading_height = HEADING_LINE_INCHES * max(map(len, headings)) + GAP_INCHES
    width = len(headings) * (CELL_INCHES + GAP_INCHES) + GAP_INCHES
    height = heading_height + sum(row_heights) + (len(rows) + 1) * GAP_INCHES
    figure = Figure((width, height))

    bottom = height - heading_height
    for row, row_height in zip(rows, row_heights, strict=True):
        bottom -= row_height + GAP_INCHES
        square = _most_telling_square(row.pair)
        for column, pixels in enumerate(_cells(row)):
            left = GAP_INCHES + column * (CELL_INCHES + GAP_INCHES)
            axes = figure.add_axes((left / width, bottom / height, CELL_INCHES / width, row_height / height))
            _show(axes, pixels)
            _add_inset(axes, pixels, square)
            if row is rows[0]:
                axes.set_title("\n".join(headings[column]), fontsize=HEADING_POINTS, pad=3)
    return figure


def write_figure(path: Path, rows: Sequence[FigureRow], labels: Sequence[str]) -> None:
    """A PDF or PNG file, by the suffix. `labels` has a heading for each of a row's results."""
    cell_px = np.clip(max(row.pair.mask.shape[1] for row in rows), LEAST_CELL_PX, MOST_CELL_PX)
    with plain_text(), atomic(path) as partial:
        _draw(rows, labels).savefig(partial, dpi=cell_px / CELL_INCHES, metadata=_METADATA[path.suffix.lower()])
