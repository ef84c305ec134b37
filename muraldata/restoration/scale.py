"""Choosing how far to reduce a fine scan, so that its strokes have the width that the model was trained on."""

import cv2
import numpy as np

from muraldata.restoration.levels import block_means

REDUCTIONS = (1, 2, 3, 4, 6, 8)
MIN_WORKING_SIDE_PX = 240
SAMPLE_PX, SAMPLES_A_SIDE = 480, 3
EDGE_PERCENTILE = 95
SMALL_PICTURE_PX = 640  # one that is no longer than this is never reduced
# As shares of the greatest contrast of fine edges at any reduction:
FINE_SCAN_BELOW = 0.36  # the training murals are nearly all above this
CRISP_FROM = 0.72


def _samples(image: np.ndarray) -> list[np.ndarray]:
    starts = []
    for side in image.shape[:2]:
        number = int(np.clip(side // SAMPLE_PX, 1, SAMPLES_A_SIDE))
        starts.append([max(0, (2 * k + 1) * side // (2 * number) - SAMPLE_PX // 2) for k in range(number)])
    crops = [image[top : top + SAMPLE_PX, left : left + SAMPLE_PX] for top in starts[0] for left in starts[1]]
    return [cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32) for crop in crops]


def _edge_contrast(samples: list[np.ndarray], reduction: int) -> float:
    """How strong the edges and strokes of one or two pixels are, at this reduction."""
    reduced = (block_means(sample, reduction) for sample in samples)
    fine = [np.abs(grey - cv2.GaussianBlur(grey, (0, 0), 1)).ravel() for grey in reduced]
    return float(np.percentile(np.concatenate(fine), EDGE_PERCENTILE))


def choose_reduction(image: np.ndarray) -> int:
    """The least whole factor at which the picture's edges are about as crisp as they get.

    The mask has no say, so marking more damage never changes the scale of what is already filled.
    """
    if max(image.shape[:2]) <= SMALL_PICTURE_PX:
        return 1
    samples = _samples(image)
    contrasts = {factor: _edge_contrast(samples, factor) for factor in REDUCTIONS}
    greatest = max(contrasts.values())
    if contrasts[1] >= FINE_SCAN_BELOW * greatest:
        return 1
    crisp = next(factor for factor in REDUCTIONS if contrasts[factor] >= CRISP_FROM * greatest)
    return max(1, min(crisp, min(image.shape[:2]) // MIN_WORKING_SIDE_PX))
