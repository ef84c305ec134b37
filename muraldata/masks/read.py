"""The one reader of users' masks, for the mask bank and for restoration."""

import cv2
import numpy as np

from muraldata.base.files import PathLike
from muraldata.imaging.files import PictureError
from muraldata.imaging.folders import MAX_PIXELS
from muraldata.imaging.layers import BLACK_BELOW, WHITE_ABOVE, Layer, read_layer
from muraldata.imaging.marks import EDGE_PX, above, histogram, painted

MIN_CHROMA = 32  # of 255: a file with less colour than this anywhere is grey
LOSSY_FAINTEST = 16  # compression shifts whole blocks by less
JPEG_BLOCK_PX = 8  # how far from an edge its ringing reaches
BACKGROUND_SHARE = 0.05  # a rarer tone is ringing, and not the background

# What tells a mask from paint on a copy of the scan.
PLAIN_TOLERANCE = 4  # of 255
MIN_PLAIN_SHARE = 0.6  # of the unmarked pixels
FULL_STRENGTH = 0.9  # of the strongest mark
MAX_GRAINY_SHARE = 0.1  # of the pixels inside paler marks
PAINT_SPREAD = 8  # of 255: how far compression scatters the tone of a paint
PAINT_SHARE = 0.5  # of the pixels inside paler marks: so many of one tone are a paint
NEGLIGIBLE_SHARE = 0.001  # of the picture

TIE_BREAK_WEIGHT = 0.01
TIE_BREAK_SIGMA_PX = 2


def _above_background(tones: np.ndarray) -> np.ndarray:
    """The background is the darkest common tone."""
    counts = histogram(tones)
    used = np.flatnonzero(counts)
    if len(used) == 1 and used[0] > WHITE_ABOVE:  # all paint
        return tones
    darkest_quarter = used[used <= used[0] + (used[-1] - used[0]) // 4]
    common = darkest_quarter[counts[darkest_quarter] >= BACKGROUND_SHARE * tones.size]
    return above(tones, int(common[0] if len(common) else used[0]))


def _is_photograph(strength: np.ndarray, marks: np.ndarray, lossy: bool) -> bool:
    """A mask has a plain background, and its paint is flat or fades evenly. A scan has tones and grain."""
    unmarked = histogram(strength, ~marks)
    if unmarked[: PLAIN_TOLERANCE + 1].sum() < MIN_PLAIN_SHARE * unmarked.sum():
        return True
    is_pale = marks & (strength < int(FULL_STRENGTH * strength.max()))
    if not is_pale.any():
        return False
    side_px = 2 * (JPEG_BLOCK_PX if lossy else EDGE_PX) + 1
    inside = is_pale & cv2.erode(marks.view(np.uint8), np.ones((side_px, side_px), np.uint8)).view(bool)
    grainy = inside & (strength != cv2.medianBlur(strength, 3))  # a median filter leaves steps and ramps alone
    counts = histogram(strength, inside)
    near_each_tone = np.convolve(counts, np.ones(2 * PAINT_SPREAD + 1), "same")
    is_paint = near_each_tone > PAINT_SHARE * counts.sum()
    allowed = max(MAX_GRAINY_SHARE * counts.sum(), NEGLIGIBLE_SHARE * marks.size)
    return bool(histogram(strength, grainy)[~is_paint].sum() > allowed)


def _marks_in(tones: np.ndarray, layer: Layer, path: PathLike) -> np.ndarray:
    """What is lighter than the background of `tones`."""
    if (opaque := layer.opaque) is not None:
        tones = tones * opaque
    strength = _above_background(tones)
    marks = painted(strength, LOSSY_FAINTEST if layer.lossy else 1)
    if _is_photograph(strength, marks, layer.lossy):
        raise PictureError(
            path,
            "it has the tones and grain of a photograph, so it is not a mask. "
            "Save the painted layer alone, without the scan beneath it",
        )
    return marks


def _is_on_white(layer: Layer) -> bool:
    return bool(np.count_nonzero(layer.darkest > WHITE_ABOVE) > np.count_nonzero(layer.brightest < BLACK_BELOW))


def _is_flattened(layer: Layer) -> bool:
    """True for a black-and-white mask that is transparent only at its margin."""
    opaque = layer.opaque
    return opaque is not None and bool(opaque.mean() > 0.5) and layer.has_transparent_margin()


def _holes(layer: Layer, invert: bool, path: PathLike) -> tuple[np.ndarray, str]:
    if layer.alpha is not None and not _is_flattened(layer):
        marks = painted(_above_background(layer.alpha))
        return marks ^ invert, "strokes on transparency"

    is_grey = (layer.brightest - layer.darkest).max() < MIN_CHROMA
    if is_grey:  # either end may be the background, so that is the user's to say
        holes = _marks_in(~layer.darkest if invert else layer.brightest, layer, path)
        how = "white" if invert else "white or grey"
    elif _is_on_white(layer):
        holes = _marks_in(~layer.darkest, layer, path) ^ invert
        how = "colour on white"
    else:
        holes = _marks_in(layer.brightest, layer, path) ^ invert
        how = "colour on black"
    opaque = layer.opaque
    return (holes if opaque is None else holes & opaque), how


def holes_in(layer: Layer, invert: bool, path: PathLike) -> tuple[np.ndarray, str]:
    """As `read_mask`, for a file that has been read."""
    holes, how = _holes(layer, invert, path)
    return holes, f"{how} = {'intact' if invert else 'hole'}"


def read_mask(path: PathLike, invert: bool = False, max_pixels: int = MAX_PIXELS) -> tuple[np.ndarray, str]:
    """H x W bool, True in holes, and a phrase that says how the file was read.

    Whatever was painted is a hole. The background is transparency if there is any, or else black; under colour it may
    be white too. `invert` takes white for the background of a grey file, and swaps holes and background in any other.
    """
    return holes_in(read_layer(path, max_pixels), invert, path)


def resized_mask(mask: np.ndarray, size: int) -> np.ndarray:
    """A square mask with no larger a hole share: the pixels that the holes cover most."""
    if mask.shape == (size, size):
        return mask
    method = cv2.INTER_AREA if min(mask.shape) >= size else cv2.INTER_LINEAR
    coverage = cv2.resize(mask.astype(np.float32), (size, size), interpolation=method)
    coverage = coverage + TIE_BREAK_WEIGHT * cv2.GaussianBlur(coverage, (0, 0), TIE_BREAK_SIGMA_PX)  # inside first
    holes = np.zeros(size * size, bool)
    hole_share = np.count_nonzero(mask) / mask.size
    number = int(hole_share * size * size)
    if number:
        holes[np.argpartition(coverage.ravel(), -number)[-number:]] = True
    return holes.reshape(size, size)
