"""Reading pictures as archives hold them, and writing PNG."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pyvips

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, write_bytes
from muraldata.imaging.folders import MAX_PIXELS

_LOADERS = ("jpeg", "png", "tiff", "webp")
ICC_OPTIONS = {"intent": "relative", "black_point_compensation": True}
pyvips.cache_set_max(0)  # libvips would keep decoded pictures in memory


class PictureError(MuralError):
    def __init__(self, path: PathLike, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class NotAPicture(PictureError):
    pass


@contextmanager
def opened(path: PathLike, max_pixels: int = MAX_PIXELS) -> Iterator[pyvips.Image]:
    """The upright picture in its own colour space and depth. Its pixels are decoded when first used."""
    try:
        with open(path, "rb") as file:
            source = pyvips.Source.new_from_descriptor(file.fileno())
            try:
                image = pyvips.Image.new_from_source(source, "", fail_on="error", memory=True)
            except pyvips.Error as error:
                if "unable to load from source" not in error.message:
                    raise
                image = None
            if image is None or not image.get("vips-loader").startswith(_LOADERS):
                empty = os.path.getsize(path) == 0
                raise NotAPicture(path, "the file is empty" if empty else "not a JPEG, PNG, TIFF or WebP picture")
            if image.width * image.height > max_pixels:
                raise PictureError(
                    path, f"{image.width} x {image.height} px is above the limit of {max_pixels:,} (--max-pixels)"
                )
            yield image.autorot()
    except pyvips.Error as error:
        detail = (error.detail or error.message).strip().splitlines()[0]
        raise PictureError(path, f"truncated, damaged or of an unsupported kind ({detail})") from None
    except OSError as error:
        if error.filename != os.fspath(path):
            raise
        raise PictureError(path, (error.strerror or "cannot be read").lower()) from None


def has_profile(image: pyvips.Image) -> bool:
    return bool(image.get_typeof("icc-profile-data"))


def pixels_of(image: pyvips.Image) -> np.ndarray:
    """H x W x bands, whatever the size."""
    return np.asarray(image.numpy()).reshape(image.height, image.width, image.bands)


def to_srgb(image: pyvips.Image) -> pyvips.Image:
    if image.interpretation == "cmyk" or (has_profile(image) and image.interpretation != "labq"):
        image = image.icc_transform("srgb", embedded=True, depth=8, **ICC_OPTIONS)
    image = image.colourspace("srgb")
    if image.bands > 3:
        image = image[:4].flatten(background=255)
    return image.cast("uchar")


def read_image(path: PathLike, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """H x W x 3 uint8, upright, sRGB. Transparent parts are white; of several pages, the first is read."""
    with opened(path, max_pixels) as image:
        return pixels_of(to_srgb(image))


def encode(rgb: np.ndarray, suffix: str = ".png", options: Iterable[int] = ()) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), list(options))[1].tobytes()


def write_image(path: Path, rgb: np.ndarray) -> None:
    write_bytes(path, encode(rgb, path.suffix))


def size_text(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} x {shape[0]} px"


def require_size(path: PathLike, layer: np.ndarray, shape: tuple[int, ...]) -> None:
    if layer.shape[:2] != tuple(shape[:2]):
        raise PictureError(path, f"it is {size_text(layer.shape)}, but its picture is {size_text(shape)}")
