"""Where a painter's tracing lies on its picture. Points are x and y, from the outer corner of the first pixel."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import ArrayLike

from muraldata.base.errors import MuralError
from muraldata.imaging.layers import as_coverage, strokes_from
from muraldata.imaging.tiles import Box, extent, tiles

Mapping = Callable[[np.ndarray], np.ndarray]  # (N, 2) points to (N, 2) points

MIN_SPREAD_PX = 2  # of the points from their centre
MIN_WIDTH_SHARE = 0.15  # of their length: points in a narrower band say nothing of stretch or mirroring
SPLINE_SMOOTHING = 1e-4  # in units of the points' spread; it allows for a point that is given twice
NODE_PX = 16  # a mapping is smooth, so it is computed only this often and interpolated
WINDOW_PX, MARGIN_PX = 1024, 16


def _source_span(coordinates: np.ndarray, length: int, margin_px: int) -> slice:
    start = np.clip(coordinates.min() - margin_px, 0, length)
    stop = np.clip(coordinates.max() + margin_px, 0, length)
    return slice(int(start), int(stop))


@dataclass(frozen=True)
class Placement:
    to_tracing: Mapping  # from the picture
    pins: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # the user's points, on the picture

    def after(self, shift: Mapping) -> "Placement":
        """The placement that shows at each point `p` what this one shows at `shift(p)`."""
        return Placement(lambda points: self.to_tracing(shift(points)), self.pins)

    def shrinks_by(self, box: Box) -> float:
        """Pixels of the tracing for each pixel of this part of the picture."""
        rows, columns = box
        corners = np.array([(columns.start, rows.start), (columns.stop, rows.start), (columns.start, rows.stop)], float)
        origin, right, below = self.to_tracing(corners)
        return math.sqrt(abs(np.linalg.det([right - origin, below - origin])) / math.prod(extent(box)))

    def _nodes(self, box: Box, size: tuple[int, int], factor: int) -> np.ndarray:
        """(rows, columns, 2): the tracing's point for each cell of `box`, and for one more cell all round."""
        xs, ys = (
            span.start + (np.arange(-1, math.ceil(side / NODE_PX) + 1) + 0.5) * NODE_PX * factor
            for span, side in zip(box[::-1], size[::-1], strict=True)
        )
        grid = np.stack(np.meshgrid(xs, ys), axis=-1)
        return self.to_tracing(grid.reshape(-1, 2)).reshape(grid.shape)

    def coverage(self, tracing: np.ndarray, box: Box, factor: int = 1) -> np.ndarray:
        """The ink (0-255) in a box of the picture, reduced by a whole factor. The box may reach past the picture."""
        height, width = (side // factor for side in extent(box))
        nodes = self._nodes(box, (height, width), factor)
        reduction = max(1.0, self.shrinks_by(box) * factor)
        rows = _source_span(nodes[..., 1], tracing.shape[0], MARGIN_PX)
        columns = _source_span(nodes[..., 0], tracing.shape[1], MARGIN_PX)
        part = tracing[rows, columns]
        if min(part.shape) < reduction or not part.any():
            return np.zeros((height, width), np.uint8)

        ink = as_coverage(part)
        if reduction > 1:
            ink = cv2.resize(ink, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)
        nodes = ((nodes - (columns.start, rows.start)) / reduction - 0.5).astype(np.float32)
        places = cv2.resize(nodes, None, fx=NODE_PX, fy=NODE_PX)[NODE_PX:, NODE_PX:][:height, :width]
        return cv2.remap(ink, places, None, cv2.INTER_LINEAR)

    def apply(self, tracing: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The strokes of `tracing` (bool, of any size) on a picture of `shape`, as H x W bool."""
        lines = np.zeros(shape[:2], bool)
        for tile in tiles(shape, WINDOW_PX, MARGIN_PX):
            coverage = self.coverage(tracing, tile.window)
            if coverage.any():
                lines[tile.core] = strokes_from(coverage, self.shrinks_by(tile.window))[tile.core_in_window]
        return lines


def similarity(matrix: np.ndarray) -> Mapping:
    """From a 2 x 3 matrix."""
    return lambda points: points @ matrix[:, :2].T + matrix[:, 2]


def fit_similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The 2 x 3 matrix that turns, scales and shifts `source` onto `target`, by least squares."""
    before, after = source @ (1, 1j), target @ (1, 1j)
    (turn, shift), *_ = np.linalg.lstsq(np.stack([before, np.ones_like(before)], axis=1), after)
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def _spreads(points: np.ndarray) -> np.ndarray:
    """The standard deviations along the points' main axis, and across it."""
    return np.linalg.svd(points - points.mean(axis=0), compute_uv=False) / math.sqrt(len(points))


def fit_points(tracing_points: ArrayLike, picture_points: ArrayLike) -> Placement:
    """Place a tracing by N >= 2 pairs of points, each N x 2.

    Two pairs, or more in a row, turn, scale and shift it. Three that are spread out also stretch or mirror it, and
    further ones bend it through every point, as a thin-plate spline.
    """
    on_tracing = np.asarray(tracing_points, float)
    on_picture = np.asarray(picture_points, float)
    is_paired = on_tracing.shape == on_picture.shape and on_tracing.shape[1:] == (2,)
    if not is_paired or len(on_tracing) < 2 or not np.isfinite([on_tracing, on_picture]).all():
        raise MuralError("A tracing needs at least two pairs of points: each on the tracing, and on the picture.")
    spreads = np.array([_spreads(on_tracing), _spreads(on_picture)])
    if spreads[:, 0].min() < MIN_SPREAD_PX:
        raise MuralError("The points are too close together to place the tracing. Choose some that are far apart.")
    if (spreads[:, 1] < MIN_WIDTH_SHARE * spreads[:, 0]).any():
        return Placement(similarity(fit_similarity(on_picture, on_tracing)), on_picture)

    from scipy.interpolate import RBFInterpolator

    spline = RBFInterpolator(on_picture, on_tracing, smoothing=SPLINE_SMOOTHING, epsilon=1 / spreads[1, 0])
    return Placement(spline, on_picture)
