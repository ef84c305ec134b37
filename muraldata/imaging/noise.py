"""Smooth random fields and curves, shared by synthetic paintings and masks."""

import cv2
import numpy as np

SUBPIXEL_BITS = 4  # the `shift` of OpenCV's drawing functions
SUBPIXELS = 2**SUBPIXEL_BITS
POINTS_PER_KNOT = 16
FINEST_CELL_PX = 2


def fractal_noise(
    rng: np.random.Generator, shape: tuple[int, int], cell_px: tuple[float, float], roughness: float = 0.5
) -> np.ndarray:
    """Zero-mean, unit-variance noise with features from `cell_px` (rows, columns) down to two pixels."""
    height, width = shape
    field: np.ndarray = np.zeros((1, 1), np.float32)
    cell_y, cell_x = cell_px
    weight = 1.0
    while True:  # each octave is added at its own resolution, so the whole costs little more than the finest
        rows = min(height, int(height / cell_y) + 2)
        columns = min(width, int(width / cell_x) + 2)
        field = cv2.resize(field, (columns, rows), interpolation=cv2.INTER_CUBIC)
        field = field + weight * rng.standard_normal((rows, columns), dtype=np.float32)
        cell_y /= 2
        cell_x /= 2
        weight *= roughness
        if min(cell_y, cell_x) < FINEST_CELL_PX:
            break
    field = cv2.resize(field, (width, height), interpolation=cv2.INTER_CUBIC)
    return (field - field.mean()) / (field.std() + 1e-6)


def wander(
    rng: np.random.Generator, start: complex, heading: float, length: float, bend: float, knots: int = 6
) -> np.ndarray:
    """A smooth path as x + iy, whose heading strays by about `bend` radians at each knot."""
    points = POINTS_PER_KNOT * knots
    turns_at_knots = rng.normal(0, bend, (knots, 1))
    turns = cv2.resize(turns_at_knots, (1, points), interpolation=cv2.INTER_CUBIC)[:, 0]
    directions = np.exp(1j * (heading + turns))
    return start + np.cumsum(directions) * length / points


def fixed_point(path: np.ndarray) -> np.ndarray:
    """x + iy as the integer pairs that OpenCV draws with `shift=SUBPIXEL_BITS`."""
    pairs = np.stack([path.real, path.imag], axis=-1)  # (N, 2)
    return np.rint(pairs * SUBPIXELS).astype(np.int32)
