"""From the points of a brush stroke or a lasso to pixels."""

import itertools
import math

import cv2
import numpy as np

from muraldata.editor.requests import Stroke
from muraldata.imaging.tiles import Box, extent, grown

SHIFT = 4  # OpenCV draws at positions with this many bits after the point
LEAST_STEP = 0.05  # of the brush's size: a point nearer than this to the last one adds nothing


def _fixed(values: np.ndarray) -> np.ndarray:
    return np.rint(values * 2**SHIFT).astype(np.int32)


def _thinned(points: np.ndarray) -> list[np.ndarray]:
    kept = [points[0]]
    for point in points[1:-1]:
        if math.dist(point, kept[-1]) >= LEAST_STEP * point[2]:
            kept.append(point)
    return [*kept, points[-1]]


def _draw_brush(canvas: np.ndarray, points: np.ndarray) -> None:
    """A disc at each point, joined by bands. OpenCV paints a shape's border too, which adds a pixel to its width."""
    discs = [(point[:2], max(point[2] - 1, 0) / 2) for point in _thinned(points)]
    for centre, radius in discs:
        cv2.circle(canvas, _fixed(centre).tolist(), round(radius * 2**SHIFT), 1, cv2.FILLED, shift=SHIFT)
    for (start, start_radius), (end, end_radius) in itertools.pairwise(discs):
        if length := math.dist(start, end):
            normal = (end - start)[::-1] * (1, -1) / length
            left_side = start + start_radius * normal, end + end_radius * normal
            right_side = end - end_radius * normal, start - start_radius * normal
            cv2.fillConvexPoly(canvas, _fixed(np.array([*left_side, *right_side])), 1, shift=SHIFT)


def rasterize(stroke: Stroke, shape: tuple[int, int]) -> tuple[Box, np.ndarray] | None:
    """The box around the stroke, and its pixels in that box. None if it misses the picture."""
    points = np.array(stroke.points)  # (N, 3): x, y, diameter
    left, top = np.floor(points[:, :2].min(axis=0)).astype(int).tolist()
    right, bottom = np.ceil(points[:, :2].max(axis=0)).astype(int).tolist()
    box = grown((slice(top, bottom), slice(left, right)), math.ceil(points[:, 2].max() / 2) + 1, shape)
    if min(extent(box)) <= 0:
        return None
    points[:, :2] -= (box[1].start + 0.5, box[0].start + 0.5)  # OpenCV counts from a pixel's centre
    canvas = np.zeros(extent(box), np.uint8)
    if stroke.shape == "lasso":
        cv2.fillPoly(canvas, [_fixed(points[:, :2])], 1, shift=SHIFT)
    else:
        _draw_brush(canvas, points)
    return box, canvas.view(bool)
