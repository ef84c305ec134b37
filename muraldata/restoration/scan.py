"""A scan in its own depth and colour space, into which a fill is set without touching another pixel.

The model works on 8-bit RGB, in a working space that holds all of the scan's colours: an RGB or grey scan's own values,
and Display P3 for CMYK. So only CMYK needs a profile that converts both ways.
"""

import dataclasses
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyvips

from muraldata.base.files import PathLike
from muraldata.imaging import colour
from muraldata.imaging.decoders import MM_PER_INCH
from muraldata.imaging.files import PictureError, no_data_of, opened, pixels_of
from muraldata.imaging.folders import MAX_PIXELS
from muraldata.imaging.sheets import fitted
from muraldata.imaging.tiles import Box
from muraldata.restoration.metadata import Metadata

CMYK_WORKING_PROFILE = "p3"
DISPLAY_GAMMA = 2.2
LINEAR_MID_GREY = 175  # half of white shows as 128 in sRGB, 146 in ProPhoto and 188 in linear light
PROGRAM_DPI = (MM_PER_INCH, 72, 96, 144)  # the first is what libvips gives for none at all
CAMERA_DPI = (180, 240, 300, 350)
LEAST_DPI = 3  # a resolution of 1, in any unit, is a mere aspect ratio
DPI_ROUNDING = 0.005
_BAND_FORMATS = {"uint8": "uchar", "uint16": "ushort", "float32": "float"}
_TABLE_STEP = 5  # levels between the colours of a look-up table; it divides 255
_ROW_PX = 1024  # libvips converts rectangles, so a list of colours is folded into rows


def _colour_cube(levels: np.ndarray) -> np.ndarray:
    """(N, 3): every combination of three of the levels."""
    return np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)


@dataclass(frozen=True)
class Scan:
    path: Path
    pixels: np.ndarray  # H x W x bands, upright, as stored
    white: float
    no_data: np.ndarray | None  # H x W bool, True where the scan is transparent
    header: dict[str, Any]  # interpretation and resolution
    metadata: Metadata

    @classmethod
    def read(cls, path: PathLike, max_pixels: int = MAX_PIXELS) -> "Scan":
        with opened(path, max_pixels) as image:
            if image.format not in _BAND_FORMATS.values() or image.interpretation in colour.LAB_SPACES:
                raise PictureError(
                    path, f"{image.interpretation} in {image.format} cannot be restored; save it as 8- or 16-bit RGB"
                )
            colour.usable_profile(image)  # raises for a broken one
            return cls(
                path=Path(path),
                pixels=pixels_of(image),
                white=colour.white_level(image),
                no_data=no_data_of(image),
                header={name: image.get(name) for name in ("interpretation", "xres", "yres")},
                metadata=Metadata.of(image, Path(path)),
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def pixel_area_mm2(self) -> float | None:
        """By the file's resolution. None if that is a program's or a camera's default, and so measures nothing."""
        per_mm = np.array([self.header["xres"], self.header["yres"]])
        dpi = float(per_mm.min()) * MM_PER_INCH
        defaults = PROGRAM_DPI + CAMERA_DPI if self.metadata.is_from_camera else PROGRAM_DPI
        if dpi < LEAST_DPI or any(math.isclose(dpi, default, rel_tol=DPI_ROUNDING) for default in defaults):
            return None
        return float(1 / per_mm.prod())

    def as_image(self) -> pyvips.Image:
        """A view of the pixels, with the scan's profile and metadata."""
        height, width, bands = self.pixels.shape
        band_format = _BAND_FORMATS[self.pixels.dtype.name]
        image = pyvips.Image.new_from_memory(self.pixels.data, width, height, bands, band_format)
        return self.metadata.attached_to(image.copy(**self.header))

    def srgb(self) -> np.ndarray:
        """H x W x 3 uint8, as `read_image` gives it: for showing, and for extracting lines. May be `pixels`."""
        if self._is_8_bit_rgb() and colour.usable_profile(self.as_image()) is None:
            return self.pixels
        return pixels_of(colour.to_srgb(self.as_image(), self.white))

    def sampled(self, step: int) -> "Scan":
        """Every `step`-th row and column."""
        no_data = None if self.no_data is None else self.no_data[::step, ::step]
        return dataclasses.replace(self, pixels=np.ascontiguousarray(self.pixels[::step, ::step]), no_data=no_data)

    def cropped(self, box: Box) -> "Scan":
        no_data = None if self.no_data is None else self.no_data[box]
        return dataclasses.replace(self, pixels=np.ascontiguousarray(self.pixels[box]), no_data=no_data)

    def preview(self, side_px: int) -> np.ndarray:
        """`srgb()`, scaled so that its longer side is `side_px`."""
        factor = max(1, min(max(self.shape) // side_px, *self.shape))
        small = self.as_image().shrink(factor, factor)
        return fitted(pixels_of(colour.to_srgb(small, self.white)), side_px)

    def working_rgb(self) -> np.ndarray:
        """H x W x 3 uint8 in the working space, whatever the transparency: what the model fills. May be `pixels`."""
        if self._is_8_bit_rgb():
            return self.pixels
        image = self.as_image()
        if image.interpretation == "cmyk":
            return pixels_of(colour.to_rgb(image, self.white, CMYK_WORKING_PROFILE))
        values = image[: colour.colour_bands(image)]
        if self._is_linear():
            values = (values / self.white) ** (1 / DISPLAY_GAMMA) * 255 + 0.5
        elif self.pixels.dtype != np.uint8:
            values = values * (255 / self.white) + 0.5
        values = values.cast("uchar")
        return pixels_of(values.bandjoin([values, values]) if values.bands == 1 else values)

    def hints_in_working_space(self, hints: np.ndarray) -> np.ndarray:
        """H x W x 4 uint8 from the same in sRGB. A scanner's profile converts one way only, so a table inverts it."""
        if self._is_8_bit_rgb() and colour.usable_profile(self.as_image()) is None:
            return hints
        from scipy.spatial import KDTree

        dabbed = hints[..., 3] > 0
        wanted, which = np.unique(hints[..., :3][dabbed], axis=0, return_inverse=True)  # (N, 3)
        converted = hints.copy()
        if len(wanted):
            table = _colour_cube(np.arange(0, 256, _TABLE_STEP))
            _, nearest = KDTree(self._shown(table[None])[0], balanced_tree=False).query(wanted)
            around = (table[nearest, None] + _colour_cube(np.arange(1 - _TABLE_STEP, _TABLE_STEP))).clip(0, 255)
            best = np.abs(self._shown(around).astype(int) - wanted[:, None]).sum(axis=2).argmin(axis=1)
            converted[..., :3][dabbed] = around[np.arange(len(wanted)), best][which.ravel()]
        return converted

    def _shown(self, colours: np.ndarray) -> np.ndarray:
        """The sRGB of (h, w, 3) colours in the working space."""
        blank = np.zeros((*colours.shape[:2], self.pixels.shape[2]), self.pixels.dtype)
        chart = dataclasses.replace(self, pixels=blank, no_data=None)
        return chart.with_fill(np.ones(colours.shape[:2], bool), colours.reshape(-1, 3).astype(np.uint8)).srgb()

    def with_fill(self, holes: np.ndarray, fill: np.ndarray) -> "Scan":
        """A new scan whose `holes` are opaque and have the colours `fill` (N x 3 uint8, in the working space)."""
        image = self.as_image()
        pixels = self.pixels.copy()
        values = self._as_cmyk(fill) if image.interpretation == "cmyk" else self._as_own_values(fill)
        pixels[..., : colour.colour_bands(image)][holes] = values
        if (band := colour.alpha_band(image)) is not None:
            pixels[..., band][holes] = self.white
        no_data = None if self.no_data is None else self.no_data & ~holes
        return dataclasses.replace(self, pixels=pixels, no_data=no_data)

    def _is_8_bit_rgb(self) -> bool:
        return self.pixels.dtype == np.uint8 and self.pixels.shape[2] == colour.colour_bands(self.as_image()) == 3

    def _is_linear(self) -> bool:
        """True if the values are proportional to light. At 8 bits, their shadows would be too dark and too coarse."""
        if self.pixels.dtype == np.uint8:
            return False
        mid_grey = np.full((1, 1, self.pixels.shape[2]), self.white / 2, self.pixels.dtype)
        shown = colour.to_rgb(dataclasses.replace(self, pixels=mid_grey).as_image(), self.white)
        return bool(shown.avg() > LINEAR_MID_GREY)

    def _as_own_values(self, fill: np.ndarray) -> np.ndarray:
        if colour.colour_bands(self.as_image()) == 1:
            fill = cv2.cvtColor(fill[:, None], cv2.COLOR_RGB2GRAY)  # (N, 1)
        gamma = DISPLAY_GAMMA if self._is_linear() else 1
        levels = self.white * np.linspace(0, 1, 256) ** gamma
        if self.pixels.dtype.kind != "f":
            levels = levels.round()
        return levels.astype(self.pixels.dtype)[fill]

    def _as_cmyk(self, fill: np.ndarray) -> np.ndarray:
        rows = np.resize(fill, (math.ceil(len(fill) / _ROW_PX), _ROW_PX, 3))
        image = pyvips.Image.new_from_array(rows, interpretation="srgb")
        depth = 8 if self.pixels.dtype == np.uint8 else 16
        with tempfile.TemporaryDirectory() as folder:
            target = "cmyk"  # libvips' own profile
            if profile := colour.usable_profile(self.as_image()):
                target = str(Path(folder, "scan.icc"))
                Path(target).write_bytes(profile)
            try:
                inks = image.icc_transform(
                    target, input_profile=CMYK_WORKING_PROFILE, depth=depth, **colour.ICC_OPTIONS
                )
            except pyvips.Error:
                cause = "its ICC profile cannot convert colours to CMYK; convert the scan to RGB"
                raise PictureError(self.path, cause) from None
            if self.pixels.dtype.kind == "f":
                inks = inks * (self.white / colour.WHITE["ushort"])
            return pixels_of(inks).reshape(-1, 4)[: len(fill)]
