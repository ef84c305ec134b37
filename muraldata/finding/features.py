"""What is known of a pixel: its colour, and the colour and contrast around it at several scales."""

import cv2
import numpy as np

from muraldata.imaging.tiles import Box, extent, grown, relative

LEVELS = 4  # of the Gaussian pyramid; level k blurs over about 2**k px
REACH_PX = 5 * 2**LEVELS  # no feature depends on a pixel further away
# The pyramid level of each feature: L, a and b of the pixel itself, then L, a, b and contrast at each level.
FEATURE_LEVELS = np.array([0] * 3 + [level for level in range(1, LEVELS + 1) for _ in range(4)])


def pixel_features(image: np.ndarray, box: Box) -> np.ndarray:
    """(features, h, w) float32 for a box of the picture."""
    window = grown(box, REACH_PX, image.shape)
    lab = cv2.cvtColor(np.ascontiguousarray(image[window]), cv2.COLOR_RGB2Lab).astype(np.float32)
    lab[..., 0] *= 100 / 255
    inner = relative(box, window)
    planes = list(cv2.split(lab[inner]))
    moments = np.dstack([lab, lab[..., 0] ** 2])
    for level in range(1, LEVELS + 1):
        moments = cv2.pyrDown(moments)
        layer = moments.copy()
        layer[..., 3] = np.sqrt(np.maximum(layer[..., 3] - layer[..., 0] ** 2, 0))
        planes += cv2.split(cv2.resize(layer, None, fx=2**level, fy=2**level)[inner])
    return np.stack(planes).reshape(-1, *extent(box))
