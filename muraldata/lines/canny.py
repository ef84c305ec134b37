"""SCAnet's sketches."""

import cv2
import numpy as np


def sketch_of(image: np.ndarray, thresholds: tuple[float, float]) -> np.ndarray:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.Canny(cv2.GaussianBlur(grey, (3, 3), 0), *thresholds) > 0
