"""Bringing a mask, a drawing or hints to the size of their picture."""

import numpy as np

from muraldata.base.files import PathLike
from muraldata.imaging.files import PictureError, size_text
from muraldata.imaging.layers import resized_strokes

# For each EXIF orientation that swaps width and height: what is reversed after the swap.
_FLIPS = {5: np.s_[:, :], 6: np.s_[:, ::-1], 7: np.s_[::-1, ::-1], 8: np.s_[::-1, :]}


def same_proportions(shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """True if the smaller is the larger, scaled and rounded to whole pixels."""
    height, width = shape[:2]
    other_height, other_width = other[:2]
    return abs(height * other_width - width * other_height) < max(height, width, other_height, other_width)


def scaling_note(path: PathLike, layer_shape: tuple[int, ...], shape: tuple[int, ...]) -> str:
    """What to tell the user of a layer that is scaled to `shape`, if anything. Raises if it would be distorted."""
    if layer_shape[:2] == shape[:2]:
        return ""
    if not same_proportions(layer_shape, shape):
        sizes = f"it is {size_text(layer_shape)}, but its picture is {size_text(shape)}"
        raise PictureError(path, f"{sizes}, which has other proportions")
    return f"scaled from {size_text(layer_shape)}"


def lies_as_stored(layer_shape: tuple[int, ...], shape: tuple[int, ...], orientation: int) -> bool:
    """True for a layer made in a program that ignored the EXIF turn of a picture whose upright size is `shape`."""
    stored_shape = (shape[1], shape[0])
    fits_upright = same_proportions(layer_shape, shape)
    return orientation in _FLIPS and not fits_upright and same_proportions(layer_shape, stored_shape)


def turned_upright(layer: np.ndarray, orientation: int) -> np.ndarray:
    return np.ascontiguousarray(layer.swapaxes(0, 1)[_FLIPS[orientation]])


def _nearest(length: int, new_length: int) -> np.ndarray:
    """For each new pixel, the old one that its centre lies in."""
    return (2 * np.arange(new_length) + 1) * length // (2 * new_length)


def _resized_axis(holes: np.ndarray, new_length: int, axis: int) -> np.ndarray:
    length = holes.shape[axis]
    if new_length >= length:
        return holes.take(_nearest(length, new_length), axis)
    starts = np.searchsorted(_nearest(new_length, length), np.arange(new_length))
    return np.logical_or.reduceat(holes, starts, axis)


def resized_holes(holes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A mask at another size, with no hole lost: a new pixel that takes in any damage is damaged."""
    if holes.shape == shape[:2]:
        return holes
    return _resized_axis(_resized_axis(holes, shape[1], axis=1), shape[0], axis=0)


def resized_drawing(lines: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A drawing at another size, with no outline opened."""
    strokes = resized_strokes(lines, *shape[:2])
    if shape[0] > len(lines):  # interpolation alone parts the pixels of a diagonal hairline
        strokes |= resized_holes(lines, shape)
    return strokes


def resized_dabs(hints: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """H x W x 4 hints at another size, with no dab lost and no two colours mixed."""
    height, width = hints.shape[:2]
    if (height, width) == shape[:2]:
        return hints
    if shape[0] >= height:
        return hints.take(_nearest(width, shape[1]), axis=1).take(_nearest(height, shape[0]), axis=0)
    rows, columns = np.nonzero(hints[..., 3])
    small = np.zeros((*shape[:2], 4), np.uint8)
    small[_nearest(shape[0], height)[rows], _nearest(shape[1], width)[columns]] = hints[rows, columns]
    return small
