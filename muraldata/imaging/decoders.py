"""The formats that the wheel of libvips lacks: BMP, JPEG 2000 and HEIC. Each is decoded whole, and upright."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import cv2
import numpy as np
import pyvips

from muraldata.imaging.colour import ICC_FIELD

SIGNATURE_BYTES = 32
MM_PER_INCH = 25.4

_BMP_HEADER_LENGTHS = (12, 40, 52, 56, 64, 108, 124)
_JP2_SIGNATURE = b"\0\0\0\x0cjP  \r\n\x87\n"
_JP2_ICC_METHODS = (2, 3)  # of the colour specification box
_HEVC_BRANDS = (b"heic", b"heix", b"hevc", b"hevx")


class MissingDecoder(Exception):
    """The message says what to install."""


@dataclass(frozen=True)
class Undecoded:
    loader: str  # as libvips would name it
    width: int
    height: int
    pixels: Callable[[], np.ndarray]  # H x W, or H x W x bands
    blobs: dict[str, bytes | None]  # libvips' metadata fields
    dpi: tuple[float, float] | None = None

    def decode(self) -> pyvips.Image:
        pixels = self.pixels()
        is_grey = pixels.ndim == 2 or pixels.shape[2] < 3
        spaces = ("b-w", "srgb") if pixels.dtype == np.uint8 else ("grey16", "rgb16")
        image = pyvips.Image.new_from_array(pixels, interpretation=spaces[0] if is_grey else spaces[1])
        if self.dpi and min(self.dpi) > 0:
            image = image.copy(xres=self.dpi[0] / MM_PER_INCH, yres=self.dpi[1] / MM_PER_INCH)
        image.set_type(pyvips.GValue.gstr_type, "vips-loader", self.loader)
        for name, blob in self.blobs.items():
            if blob:
                image.set_type(pyvips.GValue.blob_type, name, blob)
        image = image.copy()  # libvips reads the EXIF on a copy, and would turn the picture a second time
        image.set_type(pyvips.GValue.gint_type, "orientation", 1)
        return image


def _bmp(file: BinaryIO) -> Undecoded:
    from PIL.BmpImagePlugin import BmpImageFile

    picture = BmpImageFile(file)  # `Image.open` would apply Pillow's own limit on pixels
    mode = {"1": "L", "P": "RGB"}.get(picture.mode, picture.mode)
    return Undecoded("bmpload", *picture.size, lambda: np.asarray(picture.convert(mode)), {}, picture.info.get("dpi"))


def _boxes(data: memoryview) -> dict[bytes, memoryview]:
    """The content of the first JP2 box of each type."""
    boxes: dict[bytes, memoryview] = {}
    while data:
        length, kind = struct.unpack_from(">I4s", data)
        if length < 8:  # the codestream, to the end of the file
            break
        boxes.setdefault(kind, data[8:length])
        data = data[length:]
    return boxes


def _jpeg_2000(file: BinaryIO) -> Undecoded:
    """OpenCV decodes it, since Pillow cuts colour to 8 bits. Neither gives the ICC profile."""
    from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

    picture = Jpeg2KImageFile(file)
    file.seek(0)
    data = file.read()
    header = _boxes(_boxes(memoryview(data))[b"jp2h"])
    bits = (header[b"ihdr"][10] & 0x7F) + 1
    colour = header[b"colr"]
    profile = bytes(colour[3:]) if colour[0] in _JP2_ICC_METHODS else None

    def pixels() -> np.ndarray:
        values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if values is None:
            raise ValueError("its JPEG 2000 data cannot be decoded")
        if values.ndim == 3:
            values = cv2.cvtColor(values, cv2.COLOR_BGR2RGB if values.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)
        return values * 2 ** max(0, 8 * values.itemsize - bits)  # such as 12 bits in 16

    return Undecoded("jp2kload", *picture.size, pixels, {ICC_FIELD: profile}, picture.info.get("dpi"))


def _heic(file: BinaryIO) -> Undecoded:
    try:
        import pillow_heif
    except ImportError:
        raise MissingDecoder(
            "it is a HEIC picture; install muraldata with its [heic] extra, or save it as TIFF"
        ) from None

    picture = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
    info: dict[str, Any] = picture.info
    blobs = {ICC_FIELD: info.get("icc_profile"), "exif-data": info.get("exif"), "xmp-data": info.get("xmp")}
    width, height = picture.size
    return Undecoded("heifload", width, height, lambda: np.array(picture), blobs)


def opener_for(signature: bytes) -> Callable[[BinaryIO], Undecoded] | None:
    """By a file's first bytes. None for any other format."""
    if signature.startswith(b"BM") and int.from_bytes(signature[14:18], "little") in _BMP_HEADER_LENGTHS:
        return _bmp
    if signature.startswith(_JP2_SIGNATURE):
        return _jpeg_2000
    if signature[4:8] == b"ftyp" and any(brand in signature for brand in _HEVC_BRANDS):
        return _heic
    return None
