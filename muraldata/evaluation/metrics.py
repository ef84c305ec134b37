"""Scores that need no network.

Pictures are H x W x 3 uint8. A region is H x W bool, and the score of an empty one is NaN.
"""

import math

import cv2
import numpy as np

from muraldata.imaging.morphology import dilate

MAX_LEVEL = 255
MAX_PSNR = 100.0  # of a perfect result, so that means stay finite
SSIM_WINDOW_PX = 11
SSIM_SIGMA = 1.5
SSIM_C1 = (0.01 * MAX_LEVEL) ** 2
SSIM_C2 = (0.03 * MAX_LEVEL) ** 2
MID_GREY = np.float32(128)
DETAIL_SIGMA = 1.5
DETAIL_RIM_PX = 3  # nearer to a hole's edge, the blur takes in intact paint
LEAST_DETAIL = 0.01  # in levels; below this the original is flat, and a ratio to it means nothing
LINE_TOLERANCE_PX = 1


def mse(result: np.ndarray, truth: np.ndarray, region: np.ndarray | None = None) -> float:
    """In squared levels of 0-255."""
    if region is None:
        region = np.ones(truth.shape[:2], bool)
    if not region.any():
        return math.nan
    squares = round(cv2.norm(result, truth, cv2.NORM_L2SQR, region.view(np.uint8)))  # a whole number, but for rounding
    return squares / (3 * np.count_nonzero(region))


def psnr(result: np.ndarray, truth: np.ndarray, region: np.ndarray | None = None) -> float:
    error = mse(result, truth, region)
    if error == 0:
        return MAX_PSNR
    return float(np.minimum(MAX_PSNR, 10 * math.log10(MAX_LEVEL**2 / error)))


def _local_mean(values: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(values, (SSIM_WINDOW_PX, SSIM_WINDOW_PX), SSIM_SIGMA, borderType=cv2.BORDER_REFLECT)


def ssim_map(result: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """H x W x 3: the SSIM of the window around each pixel (Wang et al. 2004, Eq. 13)."""
    x = result - MID_GREY  # centred, so that float32 holds the variances
    y = truth - MID_GREY
    mean_x = _local_mean(x)
    mean_y = _local_mean(y)
    covariance = _local_mean(x * y) - mean_x * mean_y
    variance_sum = _local_mean(x * x + y * y) - mean_x**2 - mean_y**2
    mean_x += MID_GREY
    mean_y += MID_GREY
    luminance = (2 * mean_x * mean_y + SSIM_C1) / (mean_x**2 + mean_y**2 + SSIM_C1)
    structure = (2 * covariance + SSIM_C2) / (variance_sum + SSIM_C2)
    return luminance * structure


def _region_mean(values: np.ndarray, region: np.ndarray) -> float:
    if not region.any():
        return math.nan
    return sum(cv2.mean(values, region.view(np.uint8))) / 3


def ssim(result: np.ndarray, truth: np.ndarray, hole: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    """For the valid pixels, less the rim where the window overhangs (as in scikit-image), and for the hole."""
    similarity = ssim_map(result, truth)
    rim = SSIM_WINDOW_PX // 2
    inner = np.s_[rim:-rim, rim:-rim]
    return _region_mean(similarity[inner], valid[inner]), _region_mean(similarity, hole)


def _mean_lab(picture: np.ndarray, region: np.ndarray) -> np.ndarray:
    rgb = np.array(cv2.mean(picture, region.view(np.uint8))[:3], np.float32) / MAX_LEVEL
    return cv2.cvtColor(rgb.reshape(1, 1, 3), cv2.COLOR_RGB2Lab)


def colour_bias(result: np.ndarray, truth: np.ndarray, region: np.ndarray) -> float:
    """CIE76 distance between the mean colours of the region."""
    if not region.any():
        return math.nan
    return float(np.linalg.norm(_mean_lab(result, region) - _mean_lab(truth, region)))


def _fine_contrast(picture: np.ndarray, region: np.ndarray) -> float:
    values = picture.astype(np.float32)
    blurred = cv2.GaussianBlur(values, (0, 0), DETAIL_SIGMA)
    return float(np.median(cv2.absdiff(values, blurred)[region]))


def detail(result: np.ndarray, truth: np.ndarray, hole: np.ndarray) -> float:
    """The fill's fine contrast over the original's: below 1 it is smoother, and above 1 grainier."""
    interior = ~dilate(~hole, DETAIL_RIM_PX)
    if not interior.any():
        return math.nan
    original = _fine_contrast(truth, interior)
    if original < LEAST_DETAIL:
        return math.nan
    return _fine_contrast(result, interior) / original


def missed_share(found: np.ndarray, wanted: np.ndarray) -> float:
    """SCAnet Eq. 9: the share of `wanted` pixels with no edge in `found`, and 0 if none are wanted."""
    if not wanted.any():
        return 0.0
    return float(np.count_nonzero(wanted & ~found) / np.count_nonzero(wanted))


def line_f_score(found: np.ndarray, wanted: np.ndarray, region: np.ndarray | None = None) -> float:
    """F-score of two H x W bool drawings, with a tolerance of one pixel. NaN if no line is wanted in the region."""
    if region is None:
        region = np.ones_like(wanted)
    if not (wanted & region).any():
        return math.nan
    recall = 1 - missed_share(dilate(found, LINE_TOLERANCE_PX), wanted & region)
    precision = 1 - missed_share(dilate(wanted, LINE_TOLERANCE_PX), found & region)
    if precision + recall == 0:
        return 0.0
    return 2 * precision * recall / (precision + recall)
