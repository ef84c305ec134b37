"""Examples of damage and of intact paint, taken from the dabs on one picture."""

from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.parallel import parallel_map
from muraldata.finding.features import View
from muraldata.imaging.tiles import STRIDE_PX, Box, tiles

TILE_PX = 512
EXAMPLES_PER_DAB = 96  # whatever its size, so that a touch on a crack counts as much as a broad stroke
MAX_DABS_PER_TILE = 32


def reject_overlap(damaged: np.ndarray, intact: np.ndarray, box: Box) -> None:
    """The dabs are those in a box of the picture, whose slices may have steps."""
    both = np.logical_and(damaged, intact)
    if both.any():
        y, x = (span.start + index * (span.step or 1) for span, index in zip(box, np.argwhere(both)[0], strict=True))
        raise MuralError(
            f"A dab on damage overlaps a dab on intact paint, at x = {x}, y = {y}. Erase one of them there."
        )


@dataclass(frozen=True, eq=False)
class Lesson:
    """N dabbed pixels of one picture."""

    shape: tuple[int, ...]
    pixels: np.ndarray  # (N, 2): row and column
    rgb: np.ndarray  # (N, 3)
    examples: np.ndarray  # (N, features)
    is_damage: np.ndarray  # (N,)

    def is_from(self, image: np.ndarray) -> bool:
        return image.shape == self.shape and np.array_equal(image[tuple(self.pixels.T)], self.rgb)


def evenly(items: np.ndarray, count: int) -> np.ndarray:
    """`count` evenly spaced items, with repeats if there are too few."""
    return items[((np.arange(count) + 0.5) * len(items) / count).astype(int)]


def _pixels_of(dabs: np.ndarray) -> np.ndarray:
    """(N, 2): the same number of pixels from each connected dab."""
    count, labels = cv2.connectedComponents(dabs.view(np.uint8))
    chosen = evenly(np.arange(1, count), min(count - 1, MAX_DABS_PER_TILE))
    indices = [evenly(np.flatnonzero(labels == label), EXAMPLES_PER_DAB) for label in chosen]
    return np.column_stack(np.unravel_index(np.array(indices, int).ravel(), dabs.shape))


def _lesson_of_tile(image: np.ndarray, damaged: np.ndarray, intact: np.ndarray, tile: Box) -> Lesson:
    corner = np.array([tile[0].start, tile[1].start])
    on_damage = damaged[tile] != 0
    on_paint = intact[tile] != 0
    reject_overlap(on_damage, on_paint, tile)
    damage_pixels = _pixels_of(on_damage)
    pixels = corner + np.vstack([damage_pixels, _pixels_of(on_paint)])

    top, left = pixels.min(axis=0) // STRIDE_PX * STRIDE_PX  # meet the pyramid in the same phase as `find` does
    bottom, right = pixels.max(axis=0) + 1
    box = slice(top, bottom), slice(left, right)
    rows, columns = (pixels - (top, left)).T
    view = View(image)
    colour = view.colour(box)[rows, columns]
    position = view.position(box)[rows, columns]
    context = view.context(box)[rows // 2, columns // 2]
    examples = np.hstack([colour, position, context])
    is_damage = np.arange(len(pixels)) < len(damage_pixels)
    return Lesson(image.shape, pixels, image[tuple(pixels.T)], examples, is_damage)


def take_lesson(image: np.ndarray, damaged: np.ndarray, intact: np.ndarray, jobs: int | None) -> Lesson | None:
    """Reads the picture only around the dabs. None if there are no dabs."""
    cores = [tile.core for tile in tiles(image.shape, TILE_PX, 0)]
    dabbed = [core for core in cores if damaged[core].any() or intact[core].any()]
    if not dabbed:
        return None
    parts = list(parallel_map(lambda core: _lesson_of_tile(image, damaged, intact, core), dabbed, jobs, threads=True))
    return Lesson(
        image.shape,
        pixels=np.concatenate([part.pixels for part in parts]),
        rgb=np.concatenate([part.rgb for part in parts]),
        examples=np.concatenate([part.examples for part in parts]),
        is_damage=np.concatenate([part.is_damage for part in parts]),
    )
