"""Whether two pictures show the same paint.

One homography must align them, and their pixels must then agree, which repeated ornament and watermarks do not pass.
"""

import cv2
import numpy as np

from muraldata.dataset.sources.fingerprints import MIRRORED, Fingerprint

LOWE_RATIO_SQUARED = 0.72
MIN_INLIERS = 8
RANSAC_ITERATIONS = 300
AFFINE_TOLERANCE_PX = 4
HOMOGRAPHY_TOLERANCE_PX = 3
MAX_AREA_ZOOM = 100
ANTIALIAS_SIGMA = 0.45  # in pixels of the coarser picture
MIN_OVERLAP_PX = 400
MIN_OVERLAP_SHARE = 0.04
MIN_OVERLAP_CORRELATION = 0.6
MIN_COPY_CORRELATION = 0.9
NOISE_SIGMA_PX = 1.2
SHADING_WINDOW_PX = 15


def _matched_points(a: Fingerprint, b: Fingerprint, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """(M, 2) points in each picture: mutual nearest neighbours that pass Lowe's ratio test."""
    theirs = b.unit_descriptors()
    if mirrored:
        theirs = theirs[:, MIRRORED]
    similarity = a.unit_descriptors() @ theirs.T  # (Na, Nb); 1 - similarity is half the squared distance
    rows = np.arange(len(similarity))
    nearest = similarity.argmax(axis=1)
    best = similarity[rows, nearest]
    mutual = similarity.max(axis=0)[nearest] == best
    similarity[rows, nearest] = 0
    second_best = similarity.max(axis=1)
    matched = mutual & (1 - best < LOWE_RATIO_SQUARED * (1 - second_best))
    return a.points[matched, :2], b.points[nearest[matched], :2]


def _homography(a: Fingerprint, b: Fingerprint, mirrored: bool) -> np.ndarray | None:
    """The map from a's pixels to b's, if enough features agree on one."""
    here, there = _matched_points(a, b, mirrored)
    if len(here) < MIN_INLIERS:
        return None
    # An affine map first, as it is quick to fail; then a homography, for views taken at an angle.
    affine, affine_inliers = cv2.estimateAffine2D(
        here, there, ransacReprojThreshold=AFFINE_TOLERANCE_PX, maxIters=RANSAC_ITERATIONS
    )
    if affine is None or affine_inliers.sum() < MIN_INLIERS:
        return None
    homography, inliers = cv2.findHomography(
        here, there, cv2.RANSAC, HOMOGRAPHY_TOLERANCE_PX, maxIters=RANSAC_ITERATIONS
    )
    if homography is not None and inliers.sum() > affine_inliers.sum():
        return homography
    return np.vstack([affine, (0, 0, 1)])


def _band_pass(grey: np.ndarray) -> np.ndarray:
    pixels = grey.astype(np.float32)
    return cv2.GaussianBlur(pixels, (0, 0), NOISE_SIGMA_PX) - cv2.blur(pixels, (SHADING_WINDOW_PX, SHADING_WINDOW_PX))


def _correlate(ours: np.ndarray, theirs: np.ndarray, least: float) -> bool:
    return bool(np.vdot(ours, theirs) > least * np.linalg.norm(ours) * np.linalg.norm(theirs))


def is_copy(grey: np.ndarray, other: np.ndarray) -> bool:
    """True if two grey pictures of one size agree pixel for pixel, but for compression and tone."""
    return _correlate(_band_pass(grey), _band_pass(other), MIN_COPY_CORRELATION)


def overlap(a: Fingerprint, b: Fingerprint, mirrored: bool) -> bool:
    """True if part of `a`, mirrored or not, is part of `b`."""
    homography = _homography(a, b, mirrored)
    if homography is None:
        return False
    area_zoom = abs(np.linalg.det(homography[:2, :2]))
    if not 1 / MAX_AREA_ZOOM < area_zoom < MAX_AREA_ZOOM:
        return False
    if area_zoom > 1:  # compare at the coarser of the two scales
        a, b = b, a
        homography = np.linalg.inv(homography)
        area_zoom = 1 / area_zoom

    size = b.grey.shape[::-1]
    shared = cv2.warpPerspective(np.ones_like(a.grey), homography, size, flags=cv2.INTER_NEAREST) > 0
    smaller_area = min(b.grey.size, a.grey.size * area_zoom)
    if shared.sum() < max(MIN_OVERLAP_PX, MIN_OVERLAP_SHARE * smaller_area):
        return False
    smooth = cv2.GaussianBlur(a.grey, (0, 0), ANTIALIAS_SIGMA / area_zoom**0.5)
    warped = cv2.warpPerspective(smooth, homography, size, borderMode=cv2.BORDER_REPLICATE)
    return _correlate(_band_pass(warped)[shared], _band_pass(b.grey)[shared], MIN_OVERLAP_CORRELATION)
