"""One augmented sample: a single warp for picture, lines and damage, then a colour change. Pure functions on arrays."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.dataset.settings import SampleSettings
from muraldata.imaging.layers import as_coverage, resized, strokes_from

LEVELS_PER_OCTAVE = 3
LEVEL_TOLERANCE = 0.25  # of a level: a warp may shrink by this much without visible aliasing
ANTIALIAS_SIGMA = 0.35  # per unit of shrinking; with a linear resize, this matches the area filter
WINDOW_MARGIN_PX = 2  # for the warp's interpolation
ROWS_PER_MEAN_ROW = 8  # the mean colour is taken from every eighth row
HUE_RADIANS_PER_COLOUR = 0.6  # pigments should stay recognisable: 7 degrees at the default
_LUMA = np.tile([0.299, 0.587, 0.114], (3, 1))
_HUE_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)

Layers = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # of a sample: its picture, lines and damage


@dataclass(frozen=True)
class View:
    """A square of the source, in coordinates where its pixels' edges are whole numbers."""

    centre: tuple[float, float]  # x, y
    span: float  # source pixels per sample pixel
    angle: float  # radians
    mirrored: bool


def _largest_angle(room: float) -> float:
    """How far, in radians, a square can turn inside one whose side is `room` times its own."""
    if room >= math.sqrt(2) - 1e-9:
        return math.pi
    # A square turned by t needs sqrt(2) sin(t + 45 degrees) times its side.
    return math.asin(room / math.sqrt(2)) - math.pi / 4


def random_view(rng: np.random.Generator, shape: tuple[int, ...], settings: SampleSettings) -> View:
    """A view that lies wholly inside the source, so that no corner is ever padded."""
    height, width = shape[:2]
    turn, zoom, across, down, flip = rng.random(5).tolist()
    room = min(height, width) / settings.size  # the span of the largest upright view
    min_span = max(settings.min_span, min(1, room / math.sqrt(2)))  # magnify only to make room for rotation

    angle = (2 * turn - 1) * min(math.radians(settings.rotation), _largest_angle(room / min_span))
    widening = abs(math.cos(angle)) + abs(math.sin(angle))  # of the bounding box
    max_span = min(settings.max_span, room / widening)
    span = min_span * (max_span / min_span) ** zoom  # log-uniform

    box = span * widening * settings.size
    centre = (box / 2 + across * (width - box), box / 2 + down * (height - box))
    return View(centre, span, angle, mirrored=settings.flip and flip < 0.5)


def _axis_map(
    direction: tuple[float, float], step: float, middle: float, size: int
) -> tuple[slice, tuple[float, float, float]]:
    """Along one axis of the source: the window that a view reads, and the affine row from sample to window.

    Args:
        direction: How far this axis moves with the sample's x and y, for a step of 1.
        step: Source pixels per sample pixel.
        middle: The source coordinate of the sample's middle.
        size: The sample's side.
    """
    along_x, along_y = direction
    reach = step * (abs(along_x) + abs(along_y)) * size / 2 + WINDOW_MARGIN_PX
    window = slice(int(max(middle - reach, 0)), int(middle + reach) + 1)
    offset = middle - window.start - step * (along_x + along_y) * (size - 1) / 2
    return window, (step * along_x, step * along_y, offset)


class _Levels:
    """A picture, shrunk on demand in small steps, so that no warp has to shrink (and alias)."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.whole = pixels
        self._levels = {0: pixels}

    def level(self, level: int) -> np.ndarray:
        if level in self._levels:
            return self._levels[level]
        height, width = (round(side / 2 ** (level / LEVELS_PER_OCTAVE)) for side in self.whole.shape[:2])
        steps = level % LEVELS_PER_OCTAVE
        if steps:  # the area filter is only quick at halving
            sigma = ANTIALIAS_SIGMA * 2 ** (steps / LEVELS_PER_OCTAVE)
            smooth = cv2.GaussianBlur(self.level(level - steps), (3, 3), sigma)
            self._levels[level] = cv2.resize(smooth, (width, height))
        else:
            self._levels[level] = resized(self.level(level - LEVELS_PER_OCTAVE), height, width)
        return self._levels[level]


def _level_for(view: View) -> int:
    return max(0, math.ceil(math.log2(view.span) * LEVELS_PER_OCTAVE - LEVEL_TOLERANCE))


def _window(level: np.ndarray, shape: tuple[int, int], view: View, size: int) -> tuple[np.ndarray, np.ndarray]:
    """What a view reads of one level of a source of that `shape`, and the (2, 3) map from the sample into it."""
    scale_y = level.shape[0] / shape[0]
    scale_x = level.shape[1] / shape[1]
    centre_x, centre_y = view.centre
    cos = math.cos(view.angle)
    sin = math.sin(view.angle)
    mirror = -1 if view.mirrored else 1
    # OpenCV has pixel centres at whole numbers, hence the half pixel.
    columns, x_row = _axis_map((mirror * cos, -sin), scale_x * view.span, scale_x * centre_x - 0.5, size)
    rows, y_row = _axis_map((mirror * sin, cos), scale_y * view.span, scale_y * centre_y - 0.5, size)
    return level[rows, columns], np.array([x_row, y_row])


def _warp(window: np.ndarray, matrix: np.ndarray, size: int, interpolation: int) -> np.ndarray:
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(window, matrix, (size, size), flags=flags, borderMode=cv2.BORDER_REPLICATE)


class Pyramid:
    """A source with its drawing and its damage, from which views are rendered.

    The ink is a fourth channel: warping four takes no longer than three.
    """

    def __init__(self, image: np.ndarray, lines: np.ndarray, damage: np.ndarray | None = None) -> None:
        self.shape = (image.shape[0], image.shape[1])
        self.damage = damage
        rgba = cv2.cvtColor(image, cv2.COLOR_RGB2RGBA)
        self._picture = _Levels(cv2.insertChannel(as_coverage(lines), rgba, 3))
        self._damage = None if damage is None else _Levels(as_coverage(damage))
        self._damaged_blocks: dict[int, np.ndarray] = {}  # by level

    def crop(self, top: int, left: int, size: int) -> Layers:
        """An unchanged square: (size, size, 3) uint8, and its (size, size) bool lines and damage."""
        square = np.s_[top : top + size, left : left + size]
        both = self._picture.whole[square]
        damage = None if self.damage is None else self.damage[square].copy()
        return both[..., :3].copy(), both[..., 3] > 0, damage

    def render(self, view: View, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The view as (size, size, 3) uint8, and its (size, size) bool lines."""
        window, matrix = _window(self._picture.level(_level_for(view)), self.shape, view, size)
        # A copy brings the neighbourhood into the cache twice as fast as the warp's own scattered reads would.
        both = _warp(window.copy(), matrix, size, cv2.INTER_LINEAR)
        return cv2.cvtColor(both, cv2.COLOR_RGBA2RGB), strokes_from(cv2.extractChannel(both, 3), view.span)

    def render_damage(self, view: View, size: int) -> np.ndarray | None:
        """(size, size) bool: each pixel of the view that takes any of its colour from damage. None if none does.

        The picture's warp mixes a block of 2 x 2 pixels. Looking up whether that block has damage takes half the time
        of a second such warp.
        """
        if self._damage is None:
            return None
        level = _level_for(view)
        if level not in self._damaged_blocks:
            is_damaged = (self._damage.level(level) > 0).view(np.uint8)
            self._damaged_blocks[level] = cv2.dilate(is_damaged, np.ones((2, 2), np.uint8), anchor=(0, 0))
        window, matrix = _window(self._damaged_blocks[level], self.shape, view, size)
        if not cv2.hasNonZero(window):
            return None
        matrix[:, 2] -= 0.5  # so that the nearest pixel is the block's top left one
        return _warp(window, matrix, size, cv2.INTER_NEAREST).view(bool)


def recolour(
    rng: np.random.Generator, image: np.ndarray, amount: float, damage: np.ndarray | None = None
) -> np.ndarray:
    """Brightness, contrast, saturation and hue, which are all linear, as one matrix."""
    if not amount:
        return image
    brightness, contrast, saturation = 1 + rng.uniform(-amount, amount, 3)
    hue = rng.uniform(-amount, amount) * HUE_RADIANS_PER_COLOUR
    # Rodrigues' formula, about the grey axis.
    hue_matrix = math.cos(hue) * np.eye(3) + math.sin(hue) * _HUE_TURN + (1 - math.cos(hue)) / 3
    saturation_matrix = saturation * np.eye(3) + (1 - saturation) * _LUMA
    matrix = brightness * contrast * hue_matrix @ saturation_matrix
    valid = None if damage is None else (~damage[::ROWS_PER_MEAN_ROW]).view(np.uint8)
    mean_grey = _LUMA @ cv2.mean(image[::ROWS_PER_MEAN_ROW], valid)[:3]
    offset = brightness * (1 - contrast) * mean_grey  # contrast pivots on the mean
    return cv2.transform(image, np.column_stack([matrix, offset]))
