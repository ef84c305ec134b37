"""The one rule for what was painted on a mask or a drawing.

It works on `strength`: H x W uint8, how far each pixel is from the background. Whatever differs from the background
counts, however pale, except noise and the outer half of a mark's soft edge.
"""

import cv2
import numpy as np

EDGE_PX = 2  # how far antialiasing and resampling spread an edge
NOISE_SHARE = 0.2  # of the strongest mark: the ringing of JPEG and of resampling stays below it
MAX_LABELS = 16  # a file with more tones has soft edges or noise
FAINTEST_BRUSH = 8  # of 255: in such a file, a fainter patch is noise and not a label
PAINT_SHARE = 0.25  # of a tone's pixels: if so many are a mark's own, the tone is a paint and not an edge


def histogram(tones: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    """The number of pixels of each of the 256 tones."""
    selection = None if where is None else where.view(np.uint8)
    return cv2.calcHist([tones], [0], selection, [256], [0, 256]).ravel()


def above(tones: np.ndarray, background: int) -> np.ndarray:
    """How far each tone is above the background; 0 for those below it."""
    return np.maximum(tones, background) - np.uint8(background) if background else tones


def painted(strength: np.ndarray, faintest: int = 1) -> np.ndarray:
    """H x W bool, True on marks. Nothing weaker than `faintest` counts."""
    counts = histogram(strength)
    tones = np.flatnonzero(counts)
    if len(tones) <= 2:  # the common case, with neither edges nor noise
        return strength >= faintest

    neighbourhood = np.ones((2 * EDGE_PX + 1, 2 * EDGE_PX + 1), np.uint8)
    local_peak = cv2.dilate(strength, neighbourhood)
    local_floor = cv2.erode(strength, neighbourhood)
    noise = max(faintest - 1, int(NOISE_SHARE * tones[-1]))
    is_clear = strength > noise
    is_soft_edge = (local_floor <= noise) & (strength <= local_peak // 2)

    # A paint counts even where it touches a stronger one. A faint paint, such as label 1, shows by being flat.
    is_own_tone = (strength == local_peak) & (is_clear | (strength == local_floor))
    is_paint = histogram(strength, is_own_tone) > PAINT_SHARE * counts
    is_paint[:faintest] = False
    if len(tones) > MAX_LABELS:
        is_paint[:FAINTEST_BRUSH] = False
    else:
        is_paint[noise + 1 :] = True
    return (is_clear & ~is_soft_edge) | cv2.LUT(strength, is_paint.view(np.uint8)).view(bool)
