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
    """A source and its drawing, shrunk on demand in small steps, so that no warp has to shrink (and alias)."""

    def __init__(self, image: np.ndarray, lines: np.ndarray) -> None:
        self.shape = lines.shape
        self._levels = {0: (image, as_coverage(lines))}

    def _level(self, span: float) -> tuple[np.ndarray, np.ndarray]:
        level = max(0, math.ceil(math.log2(span) * LEVELS_PER_OCTAVE - 0.25))
        if level not in self._levels:
            height, width = (round(side / 2 ** (level / LEVELS_PER_OCTAVE)) for side in self.shape)
            image, coverage = self._levels[0]
            self._levels[level] = resized(image, height, width), resized(coverage, height, width)
        return self._levels[level]

    def render(self, view: View, size: int) -> tuple[np.ndarray, np.ndarray]:
        layers = self._level(view.span)
        cos, sin, way = math.cos(view.angle), math.sin(view.angle), -1 if view.mirrored else 1
        shrink = np.array([layers[1].shape[1] / self.shape[1], layers[1].shape[0] / self.shape[0]])
        linear = view.span * np.array([[way * cos, -sin], [way * sin, cos]]) * shrink[:, None]
        middle = shrink * view.centre - 0.5
        # Cut out the neighbourhood first: warpAffine holds coordinates in 16 bits or in float32.
        left, top = np.maximum(middle - size, 0).astype(int)
        matrix = np.column_stack([linear, middle - (left, top) - linear.sum(axis=1) * (size - 1) / 2])
        image, coverage = (
            cv2.warpAffine(
                layer[top : top + 2 * size + 2, left : left + 2 * size + 2], matrix, (size, size),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE,
            )
            for layer in layers
        )  # fmt: skip
        return image, strokes_from(coverage, view.span)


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
