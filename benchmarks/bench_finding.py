"""How well damage is found from a few dabs. Print the table in docs/finding.md: python benchmarks/bench_finding.py DATA

A simulated user dabs the middle of the largest loss, then of the largest intact area, then ten times the middle of
the largest connected error that is left. A dab is a disc with a radius of 1.5 % of the picture's longer side (8 px at
512 px), or less where that would cross the true rim.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

import muraldata
from muraldata.base.seeds import rng_for

DABS = 12
DAB_RADIUS_SHARE = 0.015
PLASTERED_SIDE_PX = 512
PLASTER_COLOURS = [(222, 214, 198), (188, 164, 132), (150, 122, 96), (200, 196, 190)]  # lime, clay, mud and filler

Finder = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
Case = tuple[np.ndarray, np.ndarray]  # a picture and its true damage


def iou(found: np.ndarray, truth: np.ndarray) -> float:
    return float((found & truth).sum() / (found | truth).sum())


def _depth(area: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the outside of the area, or of the picture."""
    return cv2.distanceTransform(np.pad(area, 1).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]


def _largest_part(area: np.ndarray) -> np.ndarray:
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(area.view(np.uint8))
    if count == 1:
        return area
    return labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()


def dab_on(error: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """A disc on the innermost pixel of the error, inside what is allowed."""
    row, column = np.unravel_index(_depth(error).argmax(), error.shape)
    radius = min(DAB_RADIUS_SHARE * max(error.shape), _depth(allowed)[row, column] - 1)
    disc = cv2.circle(np.zeros(error.shape, np.uint8), (int(column), int(row)), round(radius), 1, cv2.FILLED)
    return disc.view(bool) & allowed


def proposals(find: Finder, image: np.ndarray, truth: np.ndarray) -> Iterator[np.ndarray]:
    """What is found after 2, 3, ... `DABS` dabs."""
    damaged = dab_on(_largest_part(truth), truth)
    intact = dab_on(_largest_part(~truth), ~truth)
    for _ in range(2, DABS + 1):
        found = find(image, damaged, intact)
        yield found
        missed = _largest_part(truth & ~found)
        false = _largest_part(found & ~truth)
        if missed.sum() > false.sum():
            damaged = damaged | dab_on(missed, truth)
        elif false.any():
            intact = intact | dab_on(false, ~truth)


def frescoes(data: Path) -> Iterator[Case]:
    """Real damage. Each photograph is followed, by name, by its mask, in which holes are black."""
    files = sorted((data / "damaged/frescoes").iterdir())
    for photograph, mask in zip(files[::2], files[1::2], strict=True):
        yield muraldata.read_image(photograph), muraldata.read_image(mask)[..., 1] < 128


def _plaster(number: int) -> np.ndarray:
    """A plaster surface with stains, grain and noise."""
    rng = rng_for("plaster", number)
    size = (PLASTERED_SIDE_PX, PLASTERED_SIDE_PX)
    surface = np.full((*size, 3), PLASTER_COLOURS[number % len(PLASTER_COLOURS)], np.float32)
    for cells, strength in ((6, 8), (64, 4), (PLASTERED_SIDE_PX, 4)):
        noise = rng.normal(size=(cells, cells, 1)) + 0.25 * rng.normal(size=(cells, cells, 3))
        surface += strength * cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)
    return surface


def plastered(murals: list[Path], masks: list[Path]) -> Iterator[Case]:
    """Real shapes of damage, painted as plaster on murals, with rims as soft as a lens makes them."""
    size = (PLASTERED_SIDE_PX, PLASTERED_SIDE_PX)
    for number, (mural, mask) in enumerate(zip(murals, masks, strict=False)):
        image = cv2.resize(muraldata.read_image(mural), size, interpolation=cv2.INTER_AREA)
        truth = cv2.resize(muraldata.read_image(mask)[..., 1], size, interpolation=cv2.INTER_AREA) > 127
        opacity = cv2.GaussianBlur(truth.astype(np.float32), (0, 0), 0.6)[..., None]
        yield np.clip(image + opacity * (_plaster(number) - image), 0, 255).astype(np.uint8), truth
