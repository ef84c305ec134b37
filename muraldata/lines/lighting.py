"""Evening out the light on a drawing that was photographed and not scanned."""

import cv2
import numpy as np

SAMPLE_PX = 512
PAPER_WINDOW_SHARE = 1 / 8  # of the longer side: anything narrower is on the paper, and anything wider is a shadow
MIN_PAPER_WINDOW_PX = 25
SMOOTHING_PX = 5
DEEPEST_SHADOW = 0.25  # of the brightest paper: a darker area is ink
EVEN_WITHIN = 12  # of 255
WELL_LIT_FROM = 200
GROUND_WINDOW_PX = 21


def _sample(tones: np.ndarray) -> np.ndarray:
    step = 1 + max(tones.shape) // SAMPLE_PX
    return np.ascontiguousarray(tones[step // 2 :: step, step // 2 :: step] if min(tones.shape) > step else tones)


def has_dark_marks(darkest: np.ndarray, brightest: np.ndarray) -> bool:
    """True if the marks are darker than their ground, however dim that is."""
    low, high = _sample(darkest), _sample(brightest)
    darker = cv2.subtract(cv2.medianBlur(low, GROUND_WINDOW_PX), low)
    lighter = cv2.subtract(high, cv2.medianBlur(high, GROUND_WINDOW_PX))
    return bool(darker.sum() > lighter.sum())


def _paper_tones(sample: np.ndarray) -> np.ndarray:
    """The sample with its strokes closed over. A closing keeps ramps, and the edges of shadows."""
    radius_px = max(MIN_PAPER_WINDOW_PX, int(PAPER_WINDOW_SHARE * max(sample.shape))) // 2
    padded = np.pad(cv2.medianBlur(sample, 3), radius_px, mode="edge")
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((2 * radius_px + 1, 2 * radius_px + 1), np.uint8))
    paper = cv2.blur(closed[radius_px:-radius_px, radius_px:-radius_px], (SMOOTHING_PX, SMOOTHING_PX))
    return paper.clip(min=int(DEEPEST_SHADOW * paper.max()))


def evenly_lit(grey: np.ndarray) -> np.ndarray | None:
    """Dark strokes on paper (H x W uint8), divided by the light. None if the light is even and bright already."""
    paper = _paper_tones(_sample(grey))
    if paper.min() >= max(WELL_LIT_FROM, int(paper.max()) - EVEN_WITHIN):
        return None
    return cv2.divide(grey, cv2.resize(paper, grey.shape[::-1]), scale=255)
