"""Drawings as a painter might hand them in: missing, incomplete, a little off, or thick."""

from collections.abc import Callable

import cv2
import numpy as np

from muraldata.imaging.noise import fractal_noise

# The chance of each fault. The first three exclude each other.
NO_LINES = 0.08
NOT_COMPLETED = 0.12
PATCHY = 0.1
SHIFTED = 0.12
THICKENED = 0.12

RIM_KERNELS_PX = (1, 3, 5)
PATCH_THRESHOLD = -0.3  # lines are kept where the noise is above this
MAX_SHIFT_PX = 2
THICK_KERNELS_PX = (2, 3)

# From the generator, picture, lines and mask to the picture and lines that a model is shown, and the lines for losses.
Roughen = Callable[[np.random.Generator, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def _dilate(layer: np.ndarray, kernel_px: int) -> np.ndarray:
    return cv2.dilate(layer.view(np.uint8), np.ones((kernel_px, kernel_px), np.uint8)).view(bool)


def _drop_lines(rng: np.random.Generator, lines: np.ndarray, mask: np.ndarray) -> np.ndarray:
    draw = rng.random()
    if draw < NO_LINES:
        return np.zeros_like(lines)
    if draw < NO_LINES + NOT_COMPLETED:  # nothing in the holes, nor on their rims
        return lines & ~_dilate(mask, rng.choice(RIM_KERNELS_PX))
    if draw < NO_LINES + NOT_COMPLETED + PATCHY:
        kept = fractal_noise(rng, (8, 8), (2, 2)) > PATCH_THRESHOLD
        return lines & (cv2.resize(kept.view(np.uint8), lines.shape[::-1]) > 0)
    return lines


def _shift(rng: np.random.Generator, lines: np.ndarray) -> np.ndarray:
    offset = rng.integers(-MAX_SHIFT_PX, MAX_SHIFT_PX + 1, size=2)
    matrix = np.column_stack([np.eye(2), offset])
    return cv2.warpAffine(lines.view(np.uint8), matrix, lines.shape[::-1], flags=cv2.INTER_NEAREST).view(bool)


def roughen(rng: np.random.Generator, lines: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rough drawing, and the true lines that it still stands for. All are (H, W) bool."""
    true_lines = _drop_lines(rng, lines, mask)
    drawing = true_lines
    if rng.random() < SHIFTED:
        drawing = np.where(mask, _shift(rng, drawing), drawing)
    if rng.random() < THICKENED:
        drawing = _dilate(drawing, rng.choice(THICK_KERNELS_PX))
    return drawing, true_lines
