"""Keeping a scan's transparent parts, such as the border of an orthophoto, out of the fill."""

import cv2
import numpy as np

NEAR_HOLE_PX = 32
COARSE_SIDE_PX = 1024
RIM_CELLS = 2  # a hole's rim is stained, so its colours are not spread


def _square(radius: int) -> np.ndarray:
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


def unknown_pixels(holes: np.ndarray, no_data: np.ndarray | None) -> np.ndarray:
    """The mask for the model: the holes, and the transparency near them. A wide border then costs nothing."""
    if no_data is None:
        return holes
    near = cv2.dilate(holes.view(np.uint8), _square(NEAR_HOLE_PX)).view(bool)
    return holes | (no_data & near)


def cover_no_data(image: np.ndarray, holes: np.ndarray, no_data: np.ndarray | None) -> np.ndarray:
    """Give the transparent pixels of `image`, in place, the colour of intact paint nearby. Returns `image`."""
    if no_data is None:
        return image
    from scipy.ndimage import distance_transform_edt

    step = 1 + max(holes.shape) // COARSE_SIDE_PX
    unusable = (holes | no_data)[::step, ::step]
    with_rims = cv2.dilate(np.uint8(1) * unusable, _square(RIM_CELLS)).view(bool)
    if not with_rims.all():
        unusable = with_rims
    rows, columns = distance_transform_edt(unusable, return_distances=False, return_indices=True)
    nearest = image[::step, ::step][rows, columns]
    nearest = cv2.resize(nearest, holes.shape[::-1], interpolation=cv2.INTER_NEAREST)
    np.copyto(image, nearest, where=no_data[..., None])
    return image
