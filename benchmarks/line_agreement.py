"""How closely two drawings agree: F of their skeletons within 1.5 px, and Dice of their ink."""

import cv2
import numpy as np
from skimage.morphology import skeletonize


def agreement(ours: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    thin = skeletonize(ours), skeletonize(reference)
    # The pixels within 1.5 px of a pixel are its 3 x 3 neighbourhood.
    near = [cv2.dilate(skeleton.view(np.uint8), np.ones((3, 3), np.uint8)) for skeleton in thin]
    precision, recall = (near[1 - k][thin[k]].sum() / max(thin[k].sum(), 1) for k in (0, 1))
    dice = 2 * (ours & reference).sum() / max(ours.sum() + reference.sum(), 1)
    return float(2 * precision * recall / max(precision + recall, 1e-9)), float(dice)
