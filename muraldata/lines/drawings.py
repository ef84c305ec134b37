"""Drawing files: reading painters' own, and telling ours from those that a painter has edited."""

import hashlib
from pathlib import Path

import cv2
import numpy as np

from muraldata.base.files import PathLike
from muraldata.imaging.files import NO_PIXEL_LIMIT, PictureError
from muraldata.imaging.fitting import resized_drawing, scaling_note
from muraldata.imaging.folders import MAX_PIXELS
from muraldata.imaging.layers import Layer, read_layer, write_bits
from muraldata.imaging.marks import above, painted
from muraldata.lines.lighting import evenly_lit, has_dark_marks

MIN_CONTRAST = 40  # of 255: anything fainter is paper texture or JPEG noise
MIN_OPACITY = 16  # of 255: anything fainter is what an eraser left
DARK_PAPER_BELOW = 96
SAMPLE_PX = 1024  # the paper is judged on about this many rows and columns
UNEVENNESS_MARGIN = 6  # a stroke stands this many times farther from the paper than the paper's own tones do

# What tells paper from a photograph.
DARKEST_PAPER = 165
BLANK_TOLERANCE = 24
MIN_BLANK_SHARE = 0.45
MAX_HIGHLIGHT_SHARE = 0.02
WASH_PX = 7  # a tint this wide is not a stroke
MAX_WASH_SHARE = 0.05
BARE_TOLERANCE = 12
MIN_BARE_SHARE = 0.6
MAX_SOLID_SHARE = 0.02
MIN_DENSE_INK_SHARE = 0.1


def _digest(lines: np.ndarray) -> str:
    return hashlib.sha256(np.packbits(lines, axis=1).tobytes()).hexdigest()


def _as_written(layer: Layer) -> np.ndarray | None:
    """The strokes, if the file still holds exactly those that `write_drawing` put in it."""
    if not layer.note or layer.alpha is not None:
        return None
    lines = layer.brightest == 0
    is_two_tone = (lines | (layer.darkest == 255)).all()
    return lines if is_two_tone and layer.note == _digest(lines) else None


def _dark_on_light(layer: Layer) -> np.ndarray:
    """H x W uint8. Transparency becomes white, and a drawing on a dark ground is inverted."""
    darkest, brightest = layer.darkest, layer.brightest
    if (opaque := layer.opaque) is not None:
        darkest = np.where(opaque, darkest, np.uint8(255))
        brightest = np.where(opaque, brightest, np.uint8(255))
    is_dark_ground = np.count_nonzero(darkest < DARK_PAPER_BELOW) > darkest.size / 2
    return ~brightest if is_dark_ground and not has_dark_marks(darkest, brightest) else darkest


def _is_paper_with_strokes(grey: np.ndarray, paper: int, ink: int) -> bool:
    tinted = (grey < paper - MIN_CONTRAST) & (grey > ink + MIN_CONTRAST / 2)
    washes = cv2.erode(tinted.view(np.uint8), np.ones((WASH_PX, WASH_PX), np.uint8))
    blank = np.abs(grey - np.float32(paper)) < BLANK_TOLERANCE
    highlights = grey > paper + MIN_CONTRAST
    return bool(
        paper > DARKEST_PAPER
        and blank.mean() > MIN_BLANK_SHARE
        and highlights.mean() < MAX_HIGHLIGHT_SHARE
        and washes.mean() < MAX_WASH_SHARE
    )


def _faintest_stroke(grey: np.ndarray, paper: int) -> int:
    """The contrast that a stroke needs. Uneven paper, or a faded scan under the drawing, raises it."""
    unevenness = np.percentile(grey, 95) - np.median(grey[grey > paper - MIN_CONTRAST])
    return max(MIN_CONTRAST, int(UNEVENNESS_MARGIN * unevenness))


def _sample(grey: np.ndarray) -> np.ndarray:
    return grey[:: 1 + grey.shape[0] // SAMPLE_PX, :: 1 + grey.shape[1] // SAMPLE_PX]


def _in_even_light(grey: np.ndarray) -> np.ndarray:
    """Only bare paper is evened out: on a painting, that would whiten the colours and leave their edges as strokes."""
    evened = evenly_lit(grey)
    if evened is None:
        return grey
    sample = _sample(evened)
    from_paper = np.abs(sample - np.median(sample))
    solids = cv2.erode((from_paper > MIN_CONTRAST).view(np.uint8), np.ones((WASH_PX, WASH_PX), np.uint8))
    is_bare = (from_paper < BARE_TOLERANCE).mean() > MIN_BARE_SHARE and solids.mean() < MAX_SOLID_SHARE
    return evened if is_bare else grey


def _is_dense_ink_on_white(sample: np.ndarray) -> bool:
    """Strokes may cover most of a sheet, so that its usual tone is not the paper's. White still shows between them."""
    between_strokes = cv2.dilate(sample, np.ones((WASH_PX, WASH_PX), np.uint8))
    solid_share = (between_strokes < 255 - BLANK_TOLERANCE).mean()
    return bool(solid_share < MAX_SOLID_SHARE and (sample < DARK_PAPER_BELOW).mean() > MIN_DENSE_INK_SHARE)


def _strokes(layer: Layer, path: PathLike) -> np.ndarray:
    if layer.alpha is not None:
        strokes = painted(layer.alpha, MIN_OPACITY)
        if strokes.mean() < 0.5 and not layer.has_transparent_margin():
            return strokes

    grey = _dark_on_light(layer)
    if _is_dense_ink_on_white(_sample(grey)):
        return painted(~grey, MIN_CONTRAST)

    grey = _in_even_light(grey)
    sample = _sample(grey)
    paper = int(np.median(sample))
    ink = int(grey.min())
    faintest = _faintest_stroke(sample, paper)
    is_lost_in_paper = faintest > max(MIN_CONTRAST, paper - ink)
    if is_lost_in_paper or not _is_paper_with_strokes(sample, paper, ink):
        raise PictureError(path, "it has no even, plain background, so it looks like a photograph and not a drawing")
    return painted(above(~grey, 255 - paper), faintest)


def strokes_in(layer: Layer, path: PathLike) -> np.ndarray:
    """As `read_drawing`, for a file that has been read."""
    lines = _as_written(layer)
    return _strokes(layer, path) if lines is None else lines


def read_drawing(path: PathLike, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """H x W bool, True on strokes: dark on light, light on dark, or any colour on transparency, in any light."""
    return strokes_in(read_layer(path, max_pixels), path)


def read_drawing_for(path: PathLike, shape: tuple[int, ...], max_pixels: int = MAX_PIXELS) -> tuple[np.ndarray, str]:
    """As `read_drawing`, scaled to a picture of the same proportions, and a phrase that says so if it was."""
    lines = read_drawing(path, max_pixels)
    scaled = scaling_note(path, lines.shape, shape)
    return resized_drawing(lines, shape), scaled


def write_drawing(path: Path, lines: np.ndarray) -> None:
    """Black on white. The file carries a hash of its own strokes, so an edit shows without any other record."""
    write_bits(path, ~lines, _digest(lines))


def is_edited(path: Path) -> bool:
    """True if there is a file that muraldata must not replace or delete."""
    try:
        return path.exists() and _as_written(read_layer(path, NO_PIXEL_LIMIT)) is None
    except PictureError:
        return True  # perhaps a painter's work in a format that we cannot read
