"""Checks of the arrays that callers pass."""

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.imaging.tiles import Box


def checked_picture(name: str, picture: np.ndarray, channels: int) -> np.ndarray:
    picture = np.asarray(picture)
    if picture.ndim != 3 or picture.shape[2] != channels or picture.dtype != np.uint8 or not picture.size:
        raise MuralError(f"{name} must be an H x W x {channels} uint8 array, not {picture.shape} {picture.dtype}.")
    return picture


def checked_layer(name: str, layer: np.ndarray, image: np.ndarray) -> np.ndarray:
    layer = np.asarray(layer)
    if layer.shape != image.shape[:2] or layer.dtype.kind not in "biu":
        raise MuralError(
            f"{name} must be a bool or integer array of shape {image.shape[:2]}, not {layer.shape} {layer.dtype}."
        )
    return layer


def checked_region(region: Box, image: np.ndarray) -> Box:
    spans = [range(*span.indices(side)) for span, side in zip(region, image.shape, strict=False)]
    if len(region) != 2 or any(span.step != 1 or not span for span in spans):
        raise MuralError(f"region must be two slices, of rows and of columns, that overlap the picture, not {region}.")
    rows, columns = spans
    return slice(rows.start, rows.stop), slice(columns.start, columns.stop)
