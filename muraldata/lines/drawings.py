"""Drawing files: reading painters' own, and telling ours from those that a painter has edited."""

import hashlib
from pathlib import Path

import cv2
import numpy as np

from muraldata.base.files import PathLike
from muraldata.imaging.files import PictureError
from muraldata.imaging.folders import MAX_PIXELS
from muraldata.imaging.layers import Layer, read_layer, write_bits

MIN_CONTRAST = 40  # anything fainter is paper texture or JPEG noise


def _digest(lines: np.ndarray) -> str:
    return hashlib.sha256(np.packbits(lines, axis=1).tobytes()).hexdigest()


def _as_written(layer: Layer) -> np.ndarray | None:
    """The strokes, if the file still holds exactly those that `write_drawing` put in it."""
    if not layer.note or layer.opaque is not None or layer.values.shape[2] != 1:
        return None
    lines = layer.values[..., 0] == 0
    return lines if layer.note == _digest(lines) and (lines | (layer.values[..., 0] == layer.white)).all() else None


def _is_paper_with_strokes(grey: np.ndarray, paper: float, ink: float) -> bool:
    tinted = (grey < paper - MIN_CONTRAST) & (grey > ink + MIN_CONTRAST / 2)
    washes = cv2.erode(tinted.view(np.uint8), np.ones((7, 7), np.uint8))  # too wide to be strokes
    blank = np.abs(grey - np.float32(paper)) < 24
    return bool(paper > 165 and blank.mean() > 0.45 and (grey > paper + 40).mean() < 0.02 and washes.mean() < 0.05)


def _strokes(layer: Layer, path: PathLike) -> np.ndarray:
    values = layer.as_bytes()
    if layer.opaque is not None:
        if layer.opaque.mean() < 0.5 and not layer.is_black_and_white_where_opaque():
            return layer.opaque
        values = np.where(layer.opaque[..., None], values, np.uint8(255))
    # The darkest channel shows a coloured pen on white, the brightest one on black.
    grey = values.min(axis=2)
    if cv2.countNonZero(cv2.compare(grey, 96, cv2.CMP_LT)) > grey.size / 2:  # type: ignore[call-overload]
        grey = 255 - values.max(axis=2)
    sample = grey[:: 1 + grey.shape[0] // 1024, :: 1 + grey.shape[1] // 1024]
    paper, ink = float(np.median(sample)), float(grey.min())
    if not _is_paper_with_strokes(sample, paper, ink):
        raise PictureError(path, "it has no even, plain background, so it looks like a photograph and not a drawing")
    return grey < min((paper + ink) / 2, paper - MIN_CONTRAST)


def read_drawing(path: PathLike, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """H x W bool, True on strokes: dark on light, light on dark, or any colour on transparency."""
    layer = read_layer(path, max_pixels)
    lines = _as_written(layer)
    return _strokes(layer, path) if lines is None else lines


def write_drawing(path: Path, lines: np.ndarray) -> None:
    """Black on white. The file carries a hash of its own strokes, so an edit shows without any other record."""
    write_bits(path, ~lines, _digest(lines))


def is_edited(path: Path) -> bool:
    """True if there is a file that muraldata must not replace or delete."""
    try:
        return path.exists() and _as_written(read_layer(path, max_pixels=2**62)) is None
    except PictureError:
        return True  # perhaps a painter's work in a format that we cannot read
