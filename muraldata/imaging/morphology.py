"""Binary morphology on H x W bool layers."""

import cv2
import numpy as np

MAX_KERNEL_RADIUS_PX = 8  # a dilation's cost grows with the disc's area, and a distance transform's does not


def dilate(mask: np.ndarray, radius_px: int) -> np.ndarray:
    """Grow the true pixels by a disc. A radius of 1 takes in all eight neighbours."""
    if radius_px == 0:
        return mask
    if radius_px > MAX_KERNEL_RADIUS_PX:
        distance = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        return distance <= radius_px
    rows, columns = np.ogrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]
    disc = rows**2 + columns**2 <= radius_px**2 + 1
    return cv2.dilate(mask.view(np.uint8), disc.view(np.uint8)).view(bool)
