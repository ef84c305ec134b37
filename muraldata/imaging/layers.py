"""Two-tone layers (drawings, sketches and masks) on disk and at other sizes."""

import io
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from muraldata.base.files import PathLike, write_bytes
from muraldata.imaging.files import opened, pixels_of, to_srgb
from muraldata.imaging.folders import MAX_PIXELS

NOTE_KEY = "muraldata"


@dataclass(frozen=True)
class Layer:
    values: np.ndarray  # H x W x (1 or 3) as stored, so that labels 0 and 1 stay apart at any depth
    white: float
    opaque: np.ndarray | None  # H x W bool, or None if nothing is transparent
    lossy: bool
    note: str  # what `write_bits` was given

    def as_bytes(self) -> np.ndarray:
        if self.values.dtype == np.uint8:
            return self.values
        return cv2.convertScaleAbs(self.values.astype(np.float32), alpha=255 / self.white).reshape(self.values.shape)

    def is_black_and_white_where_opaque(self) -> bool:
        """True where the colours carry the marks and the transparency is only a margin."""
        values = self.as_bytes()[self.opaque]
        dark, light = (values.max(1) < 64).sum(), (values.min(1) > 191).sum()
        return bool(min(dark, light) > 0.002 * len(values) and dark + light > 0.9 * len(values))


def read_layer(path: PathLike, max_pixels: int = MAX_PIXELS) -> Layer:
    with opened(path, max_pixels) as image:
        lossy = image.get("vips-loader").startswith(("jpeg", "webp"))
        note = next((image.get(field) for field in image.get_fields() if field.endswith("-" + NOTE_KEY)), "")
        if image.interpretation in ("cmyk", "lab", "labq", "labs"):
            image = to_srgb(image)
        pixels = pixels_of(image)
    colours = 1 if pixels.shape[2] < 3 else 3
    white = {"uint8": 255, "uint16": 65535}.get(pixels.dtype.name, max(1.0, float(pixels.max())))
    opaque = None
    if pixels.shape[2] > colours and pixels[..., colours].min() < (peak := pixels[..., colours].max()) / 2 + 1e-9:
        opaque = pixels[..., colours] > peak / 2  # relative, since a layer may be half transparent as a whole
    return Layer(np.ascontiguousarray(pixels[..., :colours]), white, opaque, lossy, note)


def encode_bits(white: np.ndarray, note: str = "") -> bytes:
    text, buffer = PngInfo(), io.BytesIO()
    if note:
        text.add_text(NOTE_KEY, note)
    image = Image.frombytes("1", white.shape[::-1], np.packbits(white, axis=1).tobytes())
    image.save(buffer, "PNG", pnginfo=text, compress_level=1)
    return buffer.getvalue()


def write_bits(path: Path, white: np.ndarray, note: str = "") -> None:
    write_bytes(path, encode_bits(white, note))


def write_grey(path: Path, grey: np.ndarray) -> None:
    """8 bits a pixel, for tools that would read a 1-bit PNG as 0 and 1."""
    write_bytes(path, cv2.imencode(".png", grey)[1].tobytes())


def as_coverage(bits: np.ndarray) -> np.ndarray:
    return bits.view(np.uint8) * np.uint8(255)


def resized(image: np.ndarray, height: int, width: int) -> np.ndarray:
    """Without aliasing when it shrinks."""
    if image.shape[:2] == (height, width):
        return image
    shrinking = height * width < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def strokes_from(coverage: np.ndarray, shrunk_by: float) -> np.ndarray:
    """Strokes from resampled ink coverage (0-255): pixels half covered, and the ridges of thinner strokes.

    A plain threshold either breaks hairlines or fattens every other stroke.
    """
    above_surroundings = cv2.convertScaleAbs(cv2.blur(coverage, (5, 5)), alpha=1.15, beta=0.49)  # rounded up
    return coverage >= above_surroundings.clip(int(50 / max(shrunk_by, 1)) + 1, 128)


def resized_strokes(lines: np.ndarray, height: int, width: int) -> np.ndarray:
    if lines.shape == (height, width):
        return lines
    coverage = resized(as_coverage(lines), height, width)
    return strokes_from(coverage, lines.shape[0] / height) if height < lines.shape[0] else coverage > 127
