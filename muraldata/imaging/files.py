"""Reading pictures as archives hold them, and writing PNG."""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import pyvips

from muraldata.base.errors import MuralError, is_out_of_memory
from muraldata.base.files import PathLike, write_bytes
from muraldata.imaging import decoders, tiff
from muraldata.imaging.colour import EXTRA_SAMPLES_FIELD, ProfileError, alpha_band, to_srgb
from muraldata.imaging.folders import FORMATS, MAX_PIXELS, RAW_SUFFIXES

NO_PIXEL_LIMIT = 2**62
_LOADERS = ("jpeg", "png", "webp", "heif")
_LOAD_OPTIONS = {"fail_on": "error", "memory": True}
_CAMERA_RAW = "it is a camera raw file; develop it to TIFF first"

pyvips.cache_set_max(0)  # libvips would keep decoded pictures in memory


class PictureError(MuralError):
    def __init__(self, path: PathLike, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class NotAPicture(PictureError):
    pass


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int]  # height and width, upright
    orientation: int = 1  # of EXIF: how the stored pixels are turned
    needs_tiff: bool = False  # whether a copy should be a TIFF, and not a PNG


def _damaged(path: PathLike, detail: str) -> PictureError:
    return PictureError(path, f"truncated, damaged or of an unsupported kind ({detail})")


def _source_of(file: BinaryIO) -> pyvips.Source:
    file.seek(0)
    return pyvips.Source.new_from_descriptor(file.fileno())


def _load_tiff(file: BinaryIO, path: PathLike) -> pyvips.Image:
    file.seek(0)
    try:
        tags = tiff.read_tags(file)
    except ValueError as error:
        raise _damaged(path, str(error)) from None
    if tags.is_camera_raw:
        raise PictureError(path, _CAMERA_RAW)
    # Without `unlimited`, no strip or tag may exceed 50 MB.
    image = pyvips.Image.tiffload_source(_source_of(file), unlimited=True, **_LOAD_OPTIONS).copy()
    kinds = [*tags.extra_samples] + [tiff.UNSPECIFIED] * image.bands  # the tag may name too few
    image.set_type(pyvips.GValue.array_int_type, EXTRA_SAMPLES_FIELD, kinds)
    return image


@contextmanager
def _decoder_errors(path: PathLike) -> Iterator[None]:
    """Pillow, OpenCV and libheif each have their own ways to say that a file is damaged."""
    try:
        yield
    except decoders.MissingDecoder as error:
        raise PictureError(path, str(error)) from None
    except (OSError, ValueError, SyntaxError, EOFError, LookupError, RuntimeError, struct.error, cv2.error) as error:
        if is_out_of_memory(error):
            raise
        raise _damaged(path, str(error).strip().partition("\n")[0]) from None


def _load(file: BinaryIO, path: PathLike) -> pyvips.Image | decoders.Undecoded:
    signature = file.read(decoders.SIGNATURE_BYTES)
    if not signature:
        raise NotAPicture(path, "the file is empty")
    if Path(path).suffix.lower() in RAW_SUFFIXES:
        raise PictureError(path, _CAMERA_RAW)
    if signature.startswith(tiff.SIGNATURES):
        return _load_tiff(file, path)
    if opener := decoders.opener_for(signature):
        file.seek(0)
        with _decoder_errors(path):
            return opener(file)
    try:
        image = pyvips.Image.new_from_source(_source_of(file), "", **_LOAD_OPTIONS)
        if image.get("vips-loader").startswith(_LOADERS):
            return image
    except pyvips.Error as error:
        if "unable to load from source" not in error.message:
            raise
    raise NotAPicture(path, f"not a {FORMATS} picture")


@contextmanager
def _loaded(path: PathLike) -> Iterator[pyvips.Image | decoders.Undecoded]:
    """The picture as stored. What goes wrong with it inside the block is raised as a PictureError."""
    try:
        with open(path, "rb", buffering=0) as file:  # unbuffered, since libvips shares the file's position
            yield _load(file, path)
    except pyvips.Error as error:
        if is_out_of_memory(error):
            raise
        raise _damaged(path, (error.detail or error.message).strip().splitlines()[0]) from None
    except ProfileError as error:
        raise PictureError(path, f"{error}; assign the right profile in an image editor, or remove it") from None
    except OSError as error:
        if error.filename is None or os.fspath(error.filename) != os.fspath(path):
            raise
        raise PictureError(path, (error.strerror or "cannot be read").lower()) from None


def require_pixels(path: PathLike, shape: tuple[int, ...], max_pixels: int) -> None:
    if shape[0] * shape[1] > max_pixels:
        raise PictureError(path, f"{size_text(shape)} is above the limit of {max_pixels:,} (--max-pixels)")


@contextmanager
def opened(path: PathLike, max_pixels: int = MAX_PIXELS) -> Iterator[pyvips.Image]:
    """The upright picture in its own colour space and depth. libvips decodes its pixels when they are first used."""
    with _loaded(path) as stored:
        require_pixels(path, (stored.height, stored.width), max_pixels)
        if isinstance(stored, decoders.Undecoded):
            with _decoder_errors(path):
                stored = stored.decode()
        yield stored.autorot() if stored.get_typeof("orientation") else stored


def header_of(path: PathLike) -> Header:
    """No pixel is decoded."""
    with _loaded(path) as stored:
        if isinstance(stored, decoders.Undecoded):
            return Header((stored.height, stored.width))
        orientation = stored.get("orientation") if stored.get_typeof("orientation") else 1
        upright = stored.autorot()
        return Header((upright.height, upright.width), orientation, is_tiff(stored) or stored.interpretation == "cmyk")


def is_tiff(image: pyvips.Image) -> bool:
    return image.get("vips-loader").startswith("tiff")


def pixels_of(image: pyvips.Image) -> np.ndarray:
    """H x W x bands, whatever the size."""
    return np.asarray(image.numpy()).reshape(image.height, image.width, image.bands)


def read_image(path: PathLike, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """Read a picture as every command does: upright, and converted to sRGB by its ICC profile.

    Transparent parts become white. Extra channels that are not transparency are left out, and so are further pages.

    Args:
        path: A JPEG, PNG, TIFF, WebP, AVIF, HEIC, JPEG 2000 or BMP file: grey, RGB, CMYK or Lab, of any depth.
        max_pixels: A larger picture is refused before it is decoded.

    Returns:
        H x W x 3 uint8 RGB.

    Raises:
        MuralError: The file is missing, too large, damaged or camera raw, or its ICC profile is broken.
    """
    with opened(path, max_pixels) as image:
        return pixels_of(to_srgb(image))


def no_data_of(image: pyvips.Image) -> np.ndarray | None:
    """H x W bool, True where the picture is more transparent than not. None if it is so nowhere."""
    band = alpha_band(image)
    if band is None:
        return None
    alpha = pixels_of(image[band])[..., 0]
    no_data = alpha < alpha.max() / 2  # relative, since a layer may be translucent as a whole
    return no_data if no_data.any() else None


def read_no_data(path: PathLike, max_pixels: int = MAX_PIXELS) -> np.ndarray | None:
    """The transparent area of a file, as `no_data_of` gives it. A file without alpha is not decoded."""
    with opened(path, max_pixels) as image:
        return no_data_of(image)


def encode(rgb: np.ndarray, suffix: str = ".png", options: Iterable[int] = ()) -> bytes:
    _, encoded = cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), list(options))
    return encoded.tobytes()


def write_image(path: Path, rgb: np.ndarray) -> None:
    write_bytes(path, encode(rgb, path.suffix))


def size_text(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} x {shape[0]} px"


def require_size(path: PathLike, layer: np.ndarray, shape: tuple[int, ...]) -> None:
    if layer.shape[:2] != tuple(shape[:2]):
        raise PictureError(path, f"it is {size_text(layer.shape)}, but its picture is {size_text(shape)}")
