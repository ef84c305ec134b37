"""Annotated shapes, and the mask that they make at any size."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from muraldata.imaging.fitting import resized_holes
from muraldata.imaging.noise import SUBPIXEL_BITS, SUBPIXELS

BACKGROUND_LABEL = "_background_"  # LabelMe's name for a shape that is cut out of those before it
MAX_COORDINATE_PX = 2**31 // SUBPIXELS - 1


@dataclass(frozen=True)
class Shape:
    """One of: a `polygon`; a `line` through its points; a `circle`, by its centre and a point of its rim; a `png` or
    `runs` (COCO's run lengths), whose one point is the corner of its pixels."""

    kind: str
    label: str
    points: np.ndarray  # (N, 2) x and y, from the outer corner of the first pixel
    data: bytes = b""  # a PNG in base64, or int64 run lengths


def _png_patch(shape: Shape) -> tuple[int, int, np.ndarray]:
    with Image.open(io.BytesIO(base64.b64decode(shape.data)), formats=["PNG"]) as picture:
        patch = np.asarray(picture.convert("L")) > 0
    left, top = shape.points[0].astype(int)
    return top, left, patch


def _runs_patch(shape: Shape, height: int) -> tuple[int, int, np.ndarray]:
    """Runs go down the columns, and start outside the shape. Only the columns that it reaches are unpacked."""
    runs = np.frombuffer(shape.data, np.int64)
    runs = runs[: len(runs) // 2 * 2].copy()  # without the last one outside
    if not len(runs):
        return 0, 0, np.zeros((0, 0), bool)
    left, runs[0] = divmod(runs[0], height)
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    columns = np.pad(pixels, (0, -len(pixels) % height)).reshape(-1, height)
    rows = np.flatnonzero(columns.any(axis=0))
    top, bottom = (rows[0], rows[-1] + 1) if len(rows) else (0, 0)
    return top, left, columns[:, top:bottom].T


def _paste(canvas: np.ndarray, shape: Shape, own_size: tuple[int, int], value: int) -> None:
    top, left, patch = _png_patch(shape) if shape.kind == "png" else _runs_patch(shape, own_size[0])
    patch = patch[max(0, -top) :, max(0, -left) :]
    top, left = max(0, top), max(0, left)
    patch = patch[: max(0, own_size[0] - top), : max(0, own_size[1] - left)]
    if not patch.size:
        return
    scale = np.divide(canvas.shape, own_size)
    start = np.minimum(np.rint(scale * (top, left)), np.subtract(canvas.shape, 1)).astype(int)
    stop = np.rint(scale * np.add((top, left), patch.shape)).astype(int).clip(min=start + 1)
    area = canvas[start[0] : stop[0], start[1] : stop[1]]
    area[resized_holes(patch, area.shape)] = value


def _fixed_point(points: np.ndarray) -> np.ndarray:
    """OpenCV counts from the centre of the first pixel."""
    return np.floor((points - 0.5).clip(-MAX_COORDINATE_PX, MAX_COORDINATE_PX) * SUBPIXELS).astype(np.int32)


def _draw_disc(canvas: np.ndarray, centre: np.ndarray, radius_px: float, value: int) -> None:
    x, y = centre
    top, left = max(0, int(y - radius_px)), max(0, int(x - radius_px))
    area = canvas[top : max(0, int(y + radius_px) + 1), left : max(0, int(x + radius_px) + 1)]
    rows, columns = np.ogrid[top : top + area.shape[0], left : left + area.shape[1]]
    half_chords = radius_px**2 - (rows + 0.5 - y) ** 2  # squared
    area[(columns + 0.5 - x) ** 2 <= half_chords] = value


def _draw_line(canvas: np.ndarray, points: np.ndarray, width_px: float, value: int) -> None:
    """With round ends. OpenCV's own thick lines are up to two pixels wider than asked for."""
    path = _fixed_point(np.vstack([points, points[-1:]]))
    cv2.polylines(canvas, [path], False, value, shift=SUBPIXEL_BITS)  # so that no hairline breaks
    for point in points:
        _draw_disc(canvas, point, width_px / 2, value)
    reach_px = max(0, width_px - 1) / 2  # the pixels on a polygon's outline are drawn too
    for start, (dx, dy) in zip(points, np.diff(points, axis=0), strict=False):
        if length := np.hypot(dx, dy):
            across = np.array([-dy, dx]) * reach_px / length
            end = np.add(start, (dx, dy))
            corners = np.array([start + across, end + across, end - across, start - across])
            cv2.fillPoly(canvas, [_fixed_point(corners)], value, shift=SUBPIXEL_BITS)


def rasterize(
    shapes: Sequence[Shape], own_size: tuple[int, int], size: tuple[int, int], line_width_px: int
) -> np.ndarray:
    """A bool mask of `size`, from shapes that were drawn on a picture of `own_size`. Both are height and width."""
    canvas = np.zeros(size, np.uint8)
    scale = np.divide(size, own_size)[::-1]  # of x and y
    for shape in shapes:
        value = int(shape.label != BACKGROUND_LABEL)
        points = shape.points * scale
        if shape.kind == "polygon":  # one at a time, or their overlaps would be left out
            cv2.fillPoly(canvas, [_fixed_point(points)], value, shift=SUBPIXEL_BITS)
        elif shape.kind == "line":
            _draw_line(canvas, points, line_width_px * scale.mean(), value)
        elif shape.kind == "circle":
            _draw_line(canvas, points[:1], 2 * float(np.linalg.norm(points[1] - points[0])), value)
        else:
            _paste(canvas, shape, own_size, value)
    return canvas.view(bool)
