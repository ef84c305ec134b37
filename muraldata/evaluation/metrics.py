"""Scores that need no network. Pictures are H x W x 3 uint8, and `where` is an H x W bool region."""

import math

import cv2
import numpy as np

MAX_PSNR = 100.0  # of a perfect result, so that means stay finite
SSIM_WINDOW, SSIM_SIGMA = 11, 1.5


def mse(result: np.ndarray, truth: np.ndarray, where: np.ndarray | None = None) -> float:
    """In squared levels of 0-255."""
    values = result.size if where is None else 3 * np.count_nonzero(where)
    return cv2.norm(result, truth, cv2.NORM_L2SQR, None if where is None else where.view(np.uint8)) / max(values, 1)


def psnr(result: np.ndarray, truth: np.ndarray, where: np.ndarray | None = None) -> float:
    error = mse(result, truth, where)
    return min(MAX_PSNR, 10 * math.log10(255**2 / error)) if error else MAX_PSNR


def ssim(result: np.ndarray, truth: np.ndarray, hole: np.ndarray) -> tuple[float, float]:
    """For the whole picture, without the rim where the window overhangs (as in scikit-image), and for the hole."""

    def local_mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (SSIM_WINDOW, SSIM_WINDOW), SSIM_SIGMA, borderType=cv2.BORDER_REFLECT)

    a, b = result - np.float32(128), truth - np.float32(128)  # centred, so that float32 holds the variances
    mean_a, mean_b = local_mean(a), local_mean(b)
    covariance = local_mean(a * b) - mean_a * mean_b
    variances = local_mean(a * a + b * b) - mean_a**2 - mean_b**2
    mean_a, mean_b, c1, c2 = mean_a + 128, mean_b + 128, (0.01 * 255) ** 2, (0.03 * 255) ** 2
    similarity = (2 * mean_a * mean_b + c1) * (2 * covariance + c2) / ((mean_a**2 + mean_b**2 + c1) * (variances + c2))
    rim = SSIM_WINDOW // 2
    return sum(cv2.mean(similarity[rim:-rim, rim:-rim])) / 3, sum(cv2.mean(similarity, hole.view(np.uint8))) / 3


def colour_bias(result: np.ndarray, truth: np.ndarray, where: np.ndarray) -> float:
    """CIE76 distance between the mean colours of the region."""
    means = np.array([[cv2.mean(picture, where.view(np.uint8))[:3] for picture in (result, truth)]], np.float32)
    ours, theirs = cv2.cvtColor(means / 255, cv2.COLOR_RGB2Lab)[0]
    return float(np.linalg.norm(ours - theirs))


def missed_share(found: np.ndarray, wanted: np.ndarray) -> float:
    """SCAnet Eq. 9: the share of `wanted` pixels with no edge in `found`, and 0 if none are wanted."""
    return float(np.count_nonzero(wanted & ~found) / (np.count_nonzero(wanted) or 1))


def line_agreement(found: np.ndarray, wanted: np.ndarray, where: np.ndarray) -> float:
    """F-score of two drawings in the region, with a tolerance of one pixel. NaN if no line is wanted there."""
    if not (wanted & where).any():
        return math.nan
    near_found, near_wanted = (
        cv2.dilate(x.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool) for x in (found, wanted)
    )
    recall, precision = 1 - missed_share(near_found, wanted & where), 1 - missed_share(near_wanted, found & where)
    return 2 * precision * recall / max(precision + recall, 1e-9)
