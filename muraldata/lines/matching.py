"""Comparing a drawing with a photograph by the direction of their lines.

A painter draws one stroke for a painted line and for an edge between colours alike, so tones cannot be compared, but
directions can. A direction is a vector at twice the gradient's angle, which is the same on both sides of a stroke.
Two such fields multiply to 1 where lines run together, to -1 where they cross, and to about 0 for flakes and grain.
"""

import cv2
import numpy as np

from muraldata.imaging.tiles import Box, extent

GRADIENT_SIGMA_PX = 0.8
POOLING_SIGMA_PX = 1.3  # joins the two sides of a stroke
CONTRAST_WINDOW_PX = 15  # a faded line counts as much as a strong one, unless it lies this near to it
FAINTEST_GRADIENT = 2.0  # levels a pixel; anything much fainter is grain
SAMPLES_A_PIXEL = 3  # of a large scan, along each side of a reduced pixel
TINY = 1e-4


def _blurred(layer: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(layer, (0, 0), sigma_px)


def _directions(channels: list[np.ndarray], weight: np.ndarray | float) -> np.ndarray:
    """(H, W, 2), from smooth float32 channels."""
    dx = np.stack([cv2.Sobel(channel, -1, 1, 0, scale=1 / 8) for channel in channels])  # (C, H, W)
    dy = np.stack([cv2.Sobel(channel, -1, 0, 1, scale=1 / 8) for channel in channels])
    xx, yy, xy = ((product.mean(axis=0) * weight) for product in (dx * dx, dy * dy, dx * dy))
    energy = _blurred(xx + yy, POOLING_SIGMA_PX)
    contrast = energy + cv2.blur(energy, (CONTRAST_WINDOW_PX, CONTRAST_WINDOW_PX)) + FAINTEST_GRADIENT**2
    return _blurred(np.dstack([xx - yy, 2 * xy]), POOLING_SIGMA_PX) / contrast[..., None]


def drawing_directions(coverage: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
    """(H, W, 2), from ink of 0-255."""
    return _directions([_blurred(coverage.astype(np.float32), GRADIENT_SIGMA_PX)], weight)


def _sampled(layer: np.ndarray, box: Box, factor: int) -> np.ndarray:
    """Evenly spread pixels of `box`, the same number for each reduced one. Beyond the picture they are 0."""
    samples = min(factor, SAMPLES_A_PIXEL)
    offsets = (2 * np.arange(samples) + 1) * factor // (2 * samples)
    rows, columns = (
        (span.start + factor * np.arange(side // factor)[:, None] + offsets).ravel()
        for span, side in zip(box, extent(box), strict=True)
    )
    nearest_rows = rows.clip(0, layer.shape[0] - 1)
    nearest_columns = columns.clip(0, layer.shape[1] - 1)
    left, right = nearest_columns[[0, -1]]
    part = layer[nearest_rows, left : right + 1].take(nearest_columns - left, axis=1)
    part[rows != nearest_rows] = 0
    part[:, columns != nearest_columns] = 0
    return part


def picture_directions(image: np.ndarray, intact: np.ndarray, box: Box, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """In a box of the picture, reduced by a whole factor: (H, W, 2) directions, and (H, W) how far each is known.

    Only the pixels that are true in `intact` have a say, and the rim of a hole is no line.
    """
    height, width = (side // factor for side in extent(box))

    def reduced(layer: np.ndarray) -> np.ndarray:
        small = cv2.resize(layer.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
        return _blurred(small, GRADIENT_SIGMA_PX)

    known = _sampled(intact.view(np.uint8), box, factor)
    share = reduced(known)
    channels = [reduced(channel * known) / (share + TINY) for channel in cv2.split(_sampled(image, box, factor))]
    weight = cv2.erode(share, np.ones((3, 3), np.uint8)) ** 2
    return _directions(channels, weight), weight


def agreement(picture: np.ndarray, drawing: np.ndarray) -> np.ndarray:
    """How well the directions agree, summed, for each place of the smaller `drawing` within `picture`."""
    return cv2.matchTemplate(picture, drawing, cv2.TM_CCORR)


def peak_of(scores: np.ndarray) -> np.ndarray:
    """The x and y of the best score, from the centre and to a fraction of a pixel."""
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    place = np.array([column, row], float)
    for axis, (profile, index) in enumerate([(scores[row], column), (scores[:, column], row)]):
        if 0 < index < len(profile) - 1:
            before, best, after = profile[index - 1 : index + 2]
            place[axis] += (after - before) / (2 * (2 * best - before - after) + TINY)  # the vertex of a parabola
    return place - (len(scores) - 1) / 2
