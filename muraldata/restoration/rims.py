"""The rim of a loss is often blurred or stained just outside the mask. A fill must not take its colours from there.

Hiding every rim would cost a model about 1 dB where the rim is sound, so only stained stretches are hidden.
"""

import cv2
import numpy as np

from muraldata.imaging.morphology import dilate

RIM_PX = 2
SOUND_PX = 5  # the paint from the rim out to here is what the rim is compared with
COMPARED_PX = 11  # side of the neighbourhood in which it is
MIN_STAIN = 5.0  # in levels of 255
STRETCH_PX = 65  # side of the neighbourhood over which the rim has to differ in one direction
MIN_AGREEMENT = 0.5  # net share of the rim's pixels that are all lighter, or all darker
PRIOR_PIXELS = 8  # of sound rim, so that a few pixels prove nothing


def _local_sum(layer: np.ndarray, side_px: int) -> np.ndarray:
    return cv2.boxFilter(layer, cv2.CV_32F, (side_px, side_px), normalize=False, borderType=cv2.BORDER_CONSTANT)


def with_stained_rims(picture: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """(H, W) bool: the holes, grown where their rim is consistently lighter or darker than the paint behind it."""
    edge = dilate(holes, 1) & ~holes
    if not edge.any():
        return holes
    with_rims = dilate(holes, RIM_PX)
    sound = dilate(holes, SOUND_PX) & ~with_rims
    sound_pixels = _local_sum(sound.view(np.uint8), COMPARED_PX)
    compared = edge & (sound_pixels > 0)
    sound_colour = _local_sum(picture * sound[..., None], COMPARED_PX)[compared] / sound_pixels[compared, None]

    difference = picture[compared] - sound_colour  # (pixels, 3)
    votes = np.zeros(picture.shape, np.float32)
    votes[compared] = np.sign(difference) * (np.abs(difference) > MIN_STAIN)
    voters = _local_sum(compared.view(np.uint8), STRETCH_PX) + PRIOR_PIXELS
    rim = with_rims & ~holes
    net_votes = np.abs(_local_sum(votes, STRETCH_PX)[rim]).max(axis=1)

    hidden = holes.copy()
    hidden[rim] = net_votes > MIN_AGREEMENT * voters[rim]
    return hidden
