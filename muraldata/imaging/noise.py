"""Smooth random fields and curves, shared by synthetic paintings and masks."""

import cv2
import numpy as np


def fractal_noise(
    rng: np.random.Generator, shape: tuple[int, int], cell_px: tuple[float, float], roughness: float = 0.5
) -> np.ndarray:
    """Zero-mean, unit-variance noise with features from `cell_px` (rows, columns) down to two pixels."""
    height, width = shape
    field: np.ndarray = np.zeros((1, 1), np.float32)
    weight, (cell_y, cell_x) = 1.0, cell_px
    while True:  # each octave is added at its own resolution, so the whole costs little more than the finest
        rows, columns = min(height, int(height / cell_y) + 2), min(width, int(width / cell_x) + 2)
        field = cv2.resize(field, (columns, rows), interpolation=cv2.INTER_CUBIC)
        field = field + weight * rng.standard_normal((rows, columns), dtype=np.float32)
        cell_y, cell_x, weight = cell_y / 2, cell_x / 2, weight * roughness
        if min(cell_y, cell_x) < 2:
            break
    field = cv2.resize(field, (width, height), interpolation=cv2.INTER_CUBIC)
    return (field - field.mean()) / (field.std() + 1e-6)


def wander(
    rng: np.random.Generator, start: complex, heading: float, length: float, bend: float, knots: int = 6
) -> np.ndarray:
    """A smooth path as x + iy, whose heading strays by about `bend` radians at each knot."""
    points = 16 * knots
    turns = cv2.resize(rng.normal(0, bend, (knots, 1)), (1, points), interpolation=cv2.INTER_CUBIC)[:, 0]
    return start + np.cumsum(np.exp(1j * (heading + turns))) * length / points


def fixed_point(path: np.ndarray) -> np.ndarray:
    """x + iy as the integer pairs that OpenCV draws with `shift=4`."""
    return np.rint((path * 16).view(float).reshape(*path.shape, 2)).astype(np.int32)
