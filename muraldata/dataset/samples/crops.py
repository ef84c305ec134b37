"""Where in a source its samples lie. Places that are mostly damage are avoided."""

import math

import cv2
import numpy as np

from muraldata.dataset.samples.views import Pyramid, View, random_view
from muraldata.dataset.settings import SampleSettings
from muraldata.dataset.storage.damage import MAX_DAMAGE_SHARE, share_of

MAX_CROPS_A_SIDE = 2
VIEW_TRIES = 16
SEARCH_STEPS_A_CROP = 8  # the search for intact paint moves by an eighth of a crop

Corner = tuple[int, int]  # top, left


def _is_usable(damage: np.ndarray, corner: Corner, size: int) -> bool:
    top, left = corner
    return share_of(damage[top : top + size, left : left + size]) <= MAX_DAMAGE_SHARE


def _starts(side: int, size: int) -> np.ndarray:
    return np.linspace(0, side - size, math.ceil(SEARCH_STEPS_A_CROP * (side - size) / size) + 1).round().astype(int)


def least_damaged_corner(damage: np.ndarray, size: int) -> Corner:
    tops = _starts(damage.shape[0], size)
    lefts = _starts(damage.shape[1], size)
    counts = np.empty((len(tops), len(lefts)), np.int64)
    for row, top in enumerate(tops):  # a band at a time, since the integral of a whole scan would take gigabytes
        up_to = cv2.integral(damage[top : top + size].view(np.uint8), sdepth=cv2.CV_32S)[-1]
        counts[row] = up_to[lefts + size] - up_to[lefts]
    best_row, best_column = divmod(int(counts.argmin()), len(lefts))
    return int(tops[best_row]), int(lefts[best_column])


def fixed_corners(shape: tuple[int, int], size: int, damage: np.ndarray | None = None) -> list[Corner]:
    """A held-out source's crops: up to two by two, evenly spaced, never overlapping.

    If damage spoils all of those, the least damaged place stands in. If it spoils that too, there is none.
    """

    def starts(side: int) -> list[int]:
        number = min(MAX_CROPS_A_SIDE, side // size)
        return [(side * (2 * k + 1) // number - size) // 2 for k in range(number)]

    corners = [(top, left) for top in starts(shape[0]) for left in starts(shape[1])]
    if damage is None:
        return corners
    if usable := [corner for corner in corners if _is_usable(damage, corner, size)]:
        return usable
    best = least_damaged_corner(damage, size)
    return [best] if _is_usable(damage, best, size) else []


class ViewChooser:
    """Random views of one source."""

    def __init__(self, pyramid: Pyramid, settings: SampleSettings) -> None:
        self.pyramid = pyramid
        self.settings = settings
        self._refuge: Corner | None = None

    def __call__(self, rng: np.random.Generator) -> tuple[View, np.ndarray | None]:
        """A view and its damage. Where little paint is left, that is the least damaged upright crop."""
        size = self.settings.size
        for _ in range(VIEW_TRIES):
            view = random_view(rng, self.pyramid.shape, self.settings)
            damage = self.pyramid.render_damage(view, size)
            if share_of(damage) <= MAX_DAMAGE_SHARE:
                return view, damage
        assert self.pyramid.damage is not None
        self._refuge = self._refuge or least_damaged_corner(self.pyramid.damage, size)
        top, left = self._refuge
        view = View((left + size / 2, top + size / 2), span=1, angle=0, mirrored=view.mirrored)
        return view, self.pyramid.render_damage(view, size)
