"""Two-tone layers (drawings, sketches and masks) on disk and at other sizes."""

import functools
import io
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from muraldata.base.files import PathLike, write_bytes
from muraldata.imaging.colour import LAB_SPACES, alpha_band, colour_bands, to_srgb
from muraldata.imaging.files import opened, pixels_of
from muraldata.imaging.folders import MAX_PIXELS

NOTE_KEY = "muraldata"
BLACK_BELOW = 64
WHITE_ABOVE = 191
MIN_TONE_SHARE = 0.002  # a black-and-white picture has at least this much of each
MIN_TWO_TONE_SHARE = 0.9  # and this much of the two together
RIDGE_WINDOW_PX = 5
RIDGE_CONTRAST = 1.15  # a thin stroke's ridge has this much more ink than its surroundings
HAIRLINE_COVERAGE = 50  # of 255, before shrinking: the least ink that is a stroke
HALF_COVERAGE = 128


@dataclass(frozen=True)
class Layer:
    """A mask or drawing file. Its tones are as stored, with no ICC profile applied, so that labels stay apart."""

    darkest: np.ndarray  # H x W uint8: each pixel's darkest channel, which shows a coloured pen on white
    brightest: np.ndarray  # its brightest channel, which shows one on black
    alpha: np.ndarray | None  # H x W uint8, or None if nothing is transparent
    lossy: bool
    note: str  # what `write_bits` was given

    @property
    def opaque(self) -> np.ndarray | None:
        """Relative to the most opaque pixel, since a layer may be translucent as a whole."""
        return None if self.alpha is None else self.alpha > self.alpha.max() // 2

    def has_transparent_margin(self) -> bool:
        """True for a black-and-white picture whose tones carry the marks, though some of it is transparent."""
        opaque = self.opaque
        if opaque is None:
            return False
        area = np.count_nonzero(opaque)
        black = np.count_nonzero(opaque & (self.brightest < BLACK_BELOW))
        white = np.count_nonzero(opaque & (self.darkest > WHITE_ABOVE))
        has_both = min(black, white) > MIN_TONE_SHARE * area
        has_little_else = black + white > MIN_TWO_TONE_SHARE * area
        return bool(has_both and has_little_else)


def _as_bytes(values: np.ndarray) -> np.ndarray:
    """Values of any depth as uint8. Small whole numbers, such as labels or 0 and 255 in 16 bits, are kept."""
    if values.dtype == np.uint8:
        return values
    values = np.nan_to_num(values).clip(min=0)
    peak = float(values.max())
    if values.dtype.kind == "f":
        return np.rint(values * (255 / max(peak, 1))).astype(np.uint8)
    if peak <= 255:
        return values.astype(np.uint8)
    return np.ceil(values * np.float32(255 / max(peak, 65535))).clip(max=255).astype(np.uint8)  # 1 stays above 0


def read_layer(path: PathLike, max_pixels: int = MAX_PIXELS) -> Layer:
    with opened(path, max_pixels) as image:
        lossy = image.get("vips-loader").startswith(("jpeg", "webp", "heif", "jp2k"))
        notes = [image.get(field) for field in image.get_fields() if field.endswith("-" + NOTE_KEY)]
        if image.interpretation in ("cmyk", *LAB_SPACES):
            image = to_srgb(image)
        pixels = pixels_of(image)
        colours = _as_bytes(pixels[..., : colour_bands(image)])
        band = alpha_band(image)

    alpha = None if band is None else np.ascontiguousarray(_as_bytes(pixels[..., band]))
    if alpha is not None and alpha.min() > alpha.max() // 2:
        alpha = None
    channels = np.moveaxis(colours, 2, 0)  # pairwise is many times faster than a reduction over the last axis
    return Layer(
        darkest=np.ascontiguousarray(functools.reduce(np.minimum, channels)),
        brightest=np.ascontiguousarray(functools.reduce(np.maximum, channels)),
        alpha=alpha,
        lossy=lossy,
        note=notes[0] if notes else "",
    )


def encode_bits(white: np.ndarray, note: str = "") -> bytes:
    """A 1-bit PNG."""
    text = PngInfo()
    if note:
        text.add_text(NOTE_KEY, note)
    image = Image.frombytes("1", white.shape[::-1], np.packbits(white, axis=1).tobytes())
    buffer = io.BytesIO()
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
    surroundings = cv2.blur(coverage, (RIDGE_WINDOW_PX, RIDGE_WINDOW_PX))
    ridge_level = cv2.convertScaleAbs(surroundings, alpha=RIDGE_CONTRAST, beta=0.49)  # rounded up
    faintest = int(HAIRLINE_COVERAGE / max(shrunk_by, 1)) + 1
    return coverage >= ridge_level.clip(faintest, HALF_COVERAGE)


def resized_strokes(lines: np.ndarray, height: int, width: int) -> np.ndarray:
    if lines.shape == (height, width):
        return lines
    coverage = resized(as_coverage(lines), height, width)
    if height < lines.shape[0]:
        return strokes_from(coverage, shrunk_by=lines.shape[0] / height)
    return coverage >= HALF_COVERAGE
