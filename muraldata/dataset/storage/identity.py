"""What makes a picture the same picture: its pixels, whatever its name, file format or encoder."""

import hashlib
from pathlib import Path

import numpy as np

from muraldata.imaging.files import NO_PIXEL_LIMIT, PictureError, read_image


def hash_pixels(image: np.ndarray) -> str:
    """The SHA-256 of the text "<width>x<height>" followed by the (H, W, 3) uint8 sRGB values."""
    height, width = image.shape[:2]
    digest = hashlib.sha256(f"{width}x{height}".encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()


def hash_pixels_in(path: Path) -> str:
    """`hash_pixels` of a picture file, or "" if it is missing or unreadable."""
    try:
        return hash_pixels(read_image(path, NO_PIXEL_LIMIT))
    except PictureError:
        return ""
