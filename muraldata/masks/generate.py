"""Free-form strokes, and three kinds of real decay. Each generator aims at a given hole share."""

from collections.abc import Callable

import cv2
import numpy as np

from muraldata.imaging.noise import fixed_point, fractal_noise, wander
from muraldata.masks.buckets import BUCKETS, bucket_of

FIELD_PX = 256  # decay is designed at this size, then enlarged before it is cut to a mask


def _worst(field: np.ndarray, size: int, hole_share: float) -> np.ndarray:
    sample = field[::3, ::3].ravel()
    rank = int((1 - hole_share) * (sample.size - 1))
    return cv2.resize(field, (size, size)) > np.partition(sample, rank)[rank]


def _spot(rng: np.random.Generator, size: int) -> complex:
    return complex(*rng.uniform(0, size, 2))


def strokes(rng: np.random.Generator, size: int, hole_share: float) -> np.ndarray:
    """Long brush strokes and runs of square dabs, like NVIDIA's irregular masks."""
    canvas = np.zeros((size, size), np.uint8)
    brush = size * rng.uniform(0.02, 0.05 + 0.14 * hole_share)
    while (missing := hole_share * size**2 - cv2.countNonZero(canvas)) > 0:
        width = max(1, round(brush * rng.uniform(0.5, 1.5)))
        length = min(size * rng.uniform(0.2, 1.2), missing / width + width)
        path = wander(rng, _spot(rng, size), rng.uniform(0, 7), length, rng.uniform(0.3, 1.5), 4)
        if rng.random() < 0.6:
            cv2.polylines(canvas, [fixed_point(path[::3])], False, (1,), width, cv2.LINE_8, 4)
        else:
            for x, y in (fixed_point(path[::4]) / 16 + rng.normal(0, width / 2, (16, 2))).astype(int).tolist():
                cv2.rectangle(canvas, (x, y), (x + width * 2 // 3, y + width), (1,), cv2.FILLED)
    return canvas.view(bool)


def cracks(rng: np.random.Generator, size: int, hole_share: float) -> np.ndarray:
    """Jagged, branching cracks, whose edges have crumbled by uneven amounts."""
    canvas, grain = np.ones((FIELD_PX, FIELD_PX), np.uint8), rng.uniform(0, np.pi)
    path = np.array([_spot(rng, FIELD_PX)])
    for _ in range(3 + int(hole_share * rng.uniform(50, 130))):
        start = complex(rng.choice(path)) if rng.random() < 0.5 else _spot(rng, FIELD_PX)
        heading = grain + np.pi / 2 * rng.integers(4) + np.cumsum(rng.normal(0, 0.13, 32)) + rng.normal(0, 0.5, 32)
        path = start + np.cumsum(np.exp(1j * heading)) * rng.uniform(2, 7)
        cv2.polylines(canvas, [fixed_point(path)], False, (0,), 1, cv2.LINE_8, 4)
    crumbling = np.exp(0.55 * fractal_noise(rng, (FIELD_PX // 2, FIELD_PX // 2), (32, 32), 0.8))
    distance = cv2.distanceTransform(canvas, cv2.DIST_L2, 3) + 0.6
    return _worst(-distance * cv2.resize(crumbling, canvas.shape[::-1]), size, hole_share)


def flaking(rng: np.random.Generator, size: int, hole_share: float) -> np.ndarray:
    """Many small flakes, in clusters, often drawn out along the grain of the plaster."""
    flake, stretch = rng.uniform(7, 18), rng.uniform(1, 2.5)
    flakes = fractal_noise(rng, (FIELD_PX, FIELD_PX), (flake, flake * stretch), 0.6)
    clusters = cv2.resize(fractal_noise(rng, (32, 32), (12, 12)), flakes.shape[::-1])
    mask = _worst(flakes + np.float32(rng.uniform(0.4, 1.1)) * clusters, size, hole_share)
    return np.ascontiguousarray(mask.T) if rng.random() < 0.5 else mask


def losses(rng: np.random.Generator, size: int, hole_share: float) -> np.ndarray:
    """A few large areas where the plaster has fallen, with ragged rims."""
    cell = rng.uniform(30, 70)
    return _worst(
        fractal_noise(rng, (FIELD_PX // 2, FIELD_PX // 2), (cell, cell), rng.uniform(0.4, 0.58)), size, hole_share
    )


Generator = Callable[[np.random.Generator, int, float], np.ndarray]
KINDS: dict[str, Generator] = {"strokes": strokes, "cracks": cracks, "flaking": flaking, "losses": losses}


def generate_mask(rng: np.random.Generator, size: int, bucket: str, kind: str) -> np.ndarray:
    while True:
        mask = KINDS[kind](rng, size, rng.uniform(*BUCKETS[bucket]))
        if bucket_of(np.count_nonzero(mask) / mask.size) == bucket:
            return mask
