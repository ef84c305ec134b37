"""Free-form strokes, and three kinds of real decay. Each generator aims at a given hole share."""

from collections.abc import Callable

import cv2
import numpy as np

from muraldata.imaging.noise import SUBPIXEL_BITS, SUBPIXELS, fixed_point, fractal_noise, wander
from muraldata.masks.buckets import BUCKETS, bucket_of

FIELD_PX = 256  # decay is designed at this size, then enlarged before it is cut to a mask
COARSE_FIELD = (FIELD_PX // 2, FIELD_PX // 2)
BRUSH_SHARE = 0.6  # of the strokes; the others are runs of dabs
CRACK_STEPS = 32
CRACK_DRIFT_RAD = 0.13  # adds up from step to step
CRACK_JITTER_RAD = 0.5
BRANCH_SHARE = 0.5  # of the cracks start on the one before
CRACK_HALF_WIDTH_PX = 0.6
CRUMBLING = 0.55  # standard deviation of the log of a crack's width


def _highest_share(field: np.ndarray, size: int, hole_share: float) -> np.ndarray:
    """A mask of the pixels where `field` is highest."""
    sample = field[::3, ::3].ravel()
    rank = int((1 - hole_share) * (sample.size - 1))
    threshold = np.partition(sample, rank)[rank]
    return cv2.resize(field, (size, size)) > threshold


def _spot(rng: np.random.Generator, size: int) -> complex:
    return complex(*rng.uniform(0, size, 2))


def _dab_along(canvas: np.ndarray, path: np.ndarray, width: int, rng: np.random.Generator) -> None:
    corners = fixed_point(path) / SUBPIXELS  # (N, 2)
    corners += rng.normal(0, width / 2, corners.shape)
    for x, y in corners.astype(int).tolist():
        cv2.rectangle(canvas, (x, y), (x + width * 2 // 3, y + width), (1,), cv2.FILLED)


def strokes(rng: np.random.Generator, size: int, hole_share: float) -> np.ndarray:
    """Long brush strokes and runs of square dabs, like NVIDIA's irregular masks."""
    canvas = np.zeros((size, size), np.uint8)
    brush = size * rng.uniform(0.02, 0.05 + 0.14 * hole_share)
    while (missing := hole_share * size**2 - cv2.countNonZero(canvas)) > 0:
        width = max(1, round(brush * rng.uniform(0.5, 1.5)))
        length = min(size * rng.uniform(0.2, 1.2), missing / width + width)
        path = wander(
            rng, _spot(rng, size), heading=rng.uniform(0, 7), length=length, bend=rng.uniform(0.3, 1.5), knots=4
        )
        if rng.random() < BRUSH_SHARE:
            cv2.polylines(canvas, [fixed_point(path[::3])], False, (1,), width, cv2.LINE_8, SUBPIXEL_BITS)
        else:
            _dab_along(canvas, path[::4], width, rng)
    return canvas.view(bool)


def cracks(rng: np.random.Generator, size: int, hole_share: float) -> np.ndarray:
    """Jagged, branching cracks, whose edges have crumbled by uneven amounts."""
    canvas = np.ones((FIELD_PX, FIELD_PX), np.uint8)
    grain = rng.uniform(0, np.pi)  # cracks run along the plaster's grain, or across it
    path = np.array([_spot(rng, FIELD_PX)])
    for _ in range(3 + int(hole_share * rng.uniform(50, 130))):
        start = complex(rng.choice(path)) if rng.random() < BRANCH_SHARE else _spot(rng, FIELD_PX)
        heading = grain + np.pi / 2 * rng.integers(4)
        drift = np.cumsum(rng.normal(0, CRACK_DRIFT_RAD, CRACK_STEPS))
        jitter = rng.normal(0, CRACK_JITTER_RAD, CRACK_STEPS)
        step_px = rng.uniform(2, 7)
        path = start + np.cumsum(np.exp(1j * (heading + drift + jitter))) * step_px
        cv2.polylines(canvas, [fixed_point(path)], False, (0,), 1, cv2.LINE_8, SUBPIXEL_BITS)
    crumbling = np.exp(CRUMBLING * fractal_noise(rng, COARSE_FIELD, cell_px=(32, 32), roughness=0.8))
    distance = cv2.distanceTransform(canvas, cv2.DIST_L2, 3) + CRACK_HALF_WIDTH_PX
    return _highest_share(-distance * cv2.resize(crumbling, canvas.shape[::-1]), size, hole_share)


def flaking(rng: np.random.Generator, size: int, hole_share: float) -> np.ndarray:
    """Many small flakes, in clusters, often drawn out along the grain of the plaster."""
    flake_px = rng.uniform(7, 18)
    stretch = rng.uniform(1, 2.5)
    flakes = fractal_noise(rng, (FIELD_PX, FIELD_PX), cell_px=(flake_px, flake_px * stretch), roughness=0.6)
    clusters = cv2.resize(fractal_noise(rng, (32, 32), cell_px=(12, 12)), flakes.shape[::-1])
    clustering = np.float32(rng.uniform(0.4, 1.1))
    mask = _highest_share(flakes + clustering * clusters, size, hole_share)
    return np.ascontiguousarray(mask.T) if rng.random() < 0.5 else mask


def losses(rng: np.random.Generator, size: int, hole_share: float) -> np.ndarray:
    """A few large areas where the plaster has fallen, with ragged rims."""
    loss_px = rng.uniform(30, 70)
    field = fractal_noise(rng, COARSE_FIELD, cell_px=(loss_px, loss_px), roughness=rng.uniform(0.4, 0.58))
    return _highest_share(field, size, hole_share)


Generator = Callable[[np.random.Generator, int, float], np.ndarray]
KINDS: dict[str, Generator] = {"strokes": strokes, "cracks": cracks, "flaking": flaking, "losses": losses}


def generate_mask(rng: np.random.Generator, size: int, bucket: str, kind: str) -> np.ndarray:
    """A `size` x `size` bool mask whose measured hole share lies in `bucket`."""
    while True:
        mask = KINDS[kind](rng, size, rng.uniform(*BUCKETS[bucket]))
        if bucket_of(np.count_nonzero(mask) / mask.size) == bucket:
            return mask
