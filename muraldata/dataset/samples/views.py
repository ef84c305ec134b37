"""One augmented sample: a single warp for picture and lines, then a colour change. Pure functions on arrays."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.dataset.settings import SampleSettings
from muraldata.imaging.layers import as_coverage, resized, strokes_from

LEVELS_PER_OCTAVE = 3
HUE_RADIANS_PER_COLOUR = 0.6  # pigments should stay recognisable: 7 degrees at the default
_LUMA = np.tile([0.299, 0.587, 0.114], (3, 1))
_HUE_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


@dataclass(frozen=True)
class View:
    """A square of the source, in coordinates where its pixels' edges are whole numbers."""

    centre: tuple[float, float]  # x, y
    span: float  # source pixels per sample pixel
    angle: float  # radians
    mirrored: bool


def random_view(rng: np.random.Generator, shape: tuple[int, ...], settings: SampleSettings) -> View:
    """A view that lies wholly inside the source, so that no corner is ever padded."""
    room = min(shape[:2]) / settings.size
    least = max(settings.min_span, min(1, room / math.sqrt(2)))  # magnify only to make room for rotation
    # A square turned by t needs sqrt(2) sin(t + 45 degrees) times its side.
    limit = math.asin(room / least / math.sqrt(2)) - math.pi / 4 if room / least < math.sqrt(2) - 1e-9 else math.pi
    turn, zoom, across, down, flip = rng.random(5).tolist()
    angle = (2 * turn - 1) * min(math.radians(settings.rotation), limit)
    widening = abs(math.cos(angle)) + abs(math.sin(angle))
    span = least * (min(settings.max_span, room / widening) / least) ** zoom
    side = span * widening * settings.size
    centre = (side / 2 + across * (shape[1] - side), side / 2 + down * (shape[0] - side))
    return View(centre, span, angle, settings.flip and flip < 0.5)


class Pyramid:
    """A source and its drawing, shrunk on demand in small steps, so that no warp has to shrink (and alias).

    The ink is a fourth channel: warping four takes no longer than three.
    """

    def __init__(self, image: np.ndarray, lines: np.ndarray) -> None:
        self.shape = image.shape[0], image.shape[1]
        self._levels = {0: cv2.insertChannel(as_coverage(lines), cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), 3)}

    def _level(self, level: int) -> np.ndarray:
        if level not in self._levels:
            height, width = (round(side / 2 ** (level / LEVELS_PER_OCTAVE)) for side in self.shape)
            if steps := level % LEVELS_PER_OCTAVE:  # the area filter, which this matches, is only quick at halving
                smooth = cv2.GaussianBlur(self._level(level - steps), (3, 3), 0.35 * 2 ** (steps / LEVELS_PER_OCTAVE))
                self._levels[level] = cv2.resize(smooth, (width, height))
            else:
                self._levels[level] = resized(self._level(level - LEVELS_PER_OCTAVE), height, width)
        return self._levels[level]

    def crop(self, top: int, left: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        both = self._levels[0][top : top + size, left : left + size]
        return both[..., :3].copy(), both[..., 3] > 0

    def render(self, view: View, size: int) -> tuple[np.ndarray, np.ndarray]:
        source = self._level(max(0, math.ceil(math.log2(view.span) * LEVELS_PER_OCTAVE - 0.25)))
        cos, sin, way = math.cos(view.angle), math.sin(view.angle), -1 if view.mirrored else 1
        matrix, around = [], []
        for axis, centre, (a, b) in zip((1, 0), view.centre, ((way * cos, -sin), (way * sin, cos)), strict=True):
            shrink = source.shape[axis] / self.shape[axis]
            step, middle = shrink * view.span, shrink * centre - 0.5
            reach = step * (abs(a) + abs(b)) * size / 2 + 2
            around.append(span := slice(int(max(middle - reach, 0)), int(middle + reach) + 1))
            matrix.append((step * a, step * b, middle - span.start - step * (a + b) * (size - 1) / 2))
        # A copy brings the neighbourhood into the cache twice as fast as the warp's own scattered reads would.
        both = cv2.warpAffine(
            source[around[1], around[0]].copy(), np.array(matrix), (size, size),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE,
        )  # fmt: skip
        return cv2.cvtColor(both, cv2.COLOR_RGBA2RGB), strokes_from(cv2.extractChannel(both, 3), view.span)


def recolour(rng: np.random.Generator, image: np.ndarray, amount: float) -> np.ndarray:
    """Brightness, contrast, saturation and hue, which are all linear, as one matrix."""
    if not amount:
        return image
    brightness, contrast, saturation = 1 + rng.uniform(-amount, amount, 3)
    hue = rng.uniform(-amount, amount) * HUE_RADIANS_PER_COLOUR
    turn = math.cos(hue) * np.eye(3) + math.sin(hue) * _HUE_TURN + (1 - math.cos(hue)) / 3
    matrix = brightness * contrast * turn @ (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    grey = _LUMA @ cv2.mean(image[::8])[:3]
    return cv2.transform(image, np.column_stack([matrix, brightness * (1 - contrast) * grey]))


def fixed_corners(height: int, width: int, size: int) -> list[tuple[int, int]]:
    """Top left corners of a held-out source's crops: up to two by two, evenly spaced, never overlapping."""

    def starts(side: int) -> list[int]:
        number = min(2, side // size)
        return [(side * (2 * k + 1) // number - size) // 2 for k in range(number)]

    return [(top, left) for top in starts(height) for left in starts(width)]
