"""What is known of a pixel: its colour, its position, and its context, which is the colour and texture around it.

Each feature is scaled so that a difference of 1 halves the likeness of two pixels.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.imaging.tiles import Box, grown, relative

LAB_WEIGHTS = np.array([1, 2.5, 2.5], np.float32)  # light varies across a wall more than hue does
COLOUR_WEIGHT = 0.15
BILATERAL_RADIUS_PX = 3
BILATERAL_RGB_SIGMA = 30  # of the summed differences of R, G and B

# By level of the Gaussian pyramid. Level k has one pixel in 2**k each way.
MEAN_COLOUR_WEIGHTS = {1: 0.033, 2: 0.047, 3: 0.047, 4: 0.047}
GRAIN_WEIGHTS = {2: 0.9, 3: 0.9, 4: 0.9}
CONTRAST_WEIGHTS = {3: 0.67}
GRAIN_STEP_PX = 2
GRAIN_FLOOR = 3.0  # in grey levels; below it, a logarithm would only magnify noise
POSITION_WEIGHT = 4.7  # for the length of the picture's longer side
REACH_PX = 64  # no feature depends on a pixel further away

# The columns of an example, which holds all the features of one pixel.
COLOUR = slice(0, 3)
POSITION = slice(3, 5)
PLACED_COLOUR = slice(0, 5)
PLACED_CONTEXT = slice(3, None)


def _lab(rgb: np.ndarray) -> np.ndarray:
    lab = cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab)
    return cv2.transform(lab, np.diag(LAB_WEIGHTS))


def _halved(box: Box) -> Box:
    rows, columns = (slice(span.start // 2, (span.stop + 1) // 2) for span in box)
    return rows, columns


class _Pyramid:
    """Blurs of one array, each at half its size."""

    def __init__(self, array: np.ndarray, reduction: int) -> None:
        self._levels = [array]
        self._levels_skipped = round(math.log2(reduction))

    def blurred(self, level: int) -> np.ndarray:
        """The blur of a level of the full-size picture, or the finest that a reduced picture has."""
        level = max(1, level - self._levels_skipped)
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        array = self._levels[level]
        for finer in reversed(self._levels[1:level]):
            array = cv2.pyrUp(array, dstsize=finer.shape[1::-1])
        return array


@dataclass(frozen=True)
class View:
    """Every `reduction`-th pixel of a picture, from `origin` on. Boxes count those pixels, and start at even ones."""

    image: np.ndarray
    reduction: int = 1
    origin: tuple[int, int] = (0, 0)

    def sample(self, array: np.ndarray) -> np.ndarray:
        """The same pixels of any array of the picture's size, with no copy."""
        return array[self.origin[0] :: self.reduction, self.origin[1] :: self.reduction]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sample(self.image).shape[:2]

    def colour(self, box: Box) -> np.ndarray:
        """(h, w, 3): Lab colour, smoothed but not across rims."""
        window = grown(box, BILATERAL_RADIUS_PX, self.shape)
        rgb = np.ascontiguousarray(self.sample(self.image)[window])
        smooth = cv2.bilateralFilter(rgb, 2 * BILATERAL_RADIUS_PX + 1, BILATERAL_RGB_SIGMA, BILATERAL_RADIUS_PX)
        return COLOUR_WEIGHT * _lab(smooth[relative(box, window)])

    def position(self, box: Box) -> np.ndarray:
        """(h, w, 2): row and column."""
        step = POSITION_WEIGHT * self.reduction / max(self.image.shape[:2])
        rows, columns = (step * np.arange(span.start, span.stop, dtype=np.float32) for span in box)
        return cv2.merge(np.meshgrid(rows, columns, indexing="ij"))

    def context(self, box: Box) -> np.ndarray:
        """(h / 2, w / 2, features), for every second pixel, as context changes slowly."""
        window = grown(box, REACH_PX, self.shape)
        inner = _halved(relative(box, window))
        lab = _lab(self.sample(self.image)[window])
        colours = _Pyramid(lab, self.reduction)
        grain = _Pyramid(self._grain(window), self.reduction)
        squares = _Pyramid(np.square(lab[..., 0]), self.reduction)

        means = {level: colours.blurred(level)[inner] for level in MEAN_COLOUR_WEIGHTS}
        features = [weight * means[level] for level, weight in MEAN_COLOUR_WEIGHTS.items()]
        for level, weight in GRAIN_WEIGHTS.items():
            features.append(weight * np.log(GRAIN_FLOOR + grain.blurred(level)[inner]))
        for level, weight in CONTRAST_WEIGHTS.items():
            variance = squares.blurred(level)[inner] - np.square(means[level][..., 0])
            features.append(weight * np.log1p(np.sqrt(np.maximum(variance, 0))))
        return np.dstack(features)

    def _grain(self, box: Box) -> np.ndarray:
        """How much each pixel's green differs from its neighbours' in the full-size picture, at any reduction."""
        green = self.image[..., 1]
        here = self.sample(green)[box].astype(np.float32)
        grain = np.zeros_like(here)
        for shifted in (green[GRAIN_STEP_PX:], green[:, GRAIN_STEP_PX:]):
            there = self.sample(shifted)[box]
            both = slice(there.shape[0]), slice(there.shape[1])  # the picture's last pixels have no neighbour
            grain[both] += np.abs(here[both] - there)
        return grain
