"""A scan in its own depth and colour space, into which an sRGB fill is set without touching another pixel."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from muraldata.base.errors import MuralError
from muraldata.base.files import atomic
from muraldata.base.messages import log
from muraldata.imaging.files import ICC_OPTIONS, PictureError, has_profile, opened, pixels_of, to_srgb

_COLOUR_BANDS = {"srgb": 3, "rgb16": 3, "b-w": 1, "grey16": 1, "cmyk": 4}
_KEPT = ("icc-profile-data", "resolution-unit", "xmp-data", "iptc-data", "exif-data")
_TIFF = {"compression": "deflate", "level": 1}
_JPEG = {"Q": 97, "subsample_mode": "off"}
SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"compression": 1, "filter": "up"},
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".webp": {"lossless": True, "exact": True},
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
}


def save_image(image: pyvips.Image, path: Path, **options: Any) -> None:
    with atomic(path) as partial:
        try:
            image.write_to_file(partial, **SAVE_OPTIONS[path.suffix.lower()], **options)
        except pyvips.Error as error:
            raise MuralError(f"{path} could not be written: {error.detail.strip()}") from None


@dataclass
class Scan:
    pixels: np.ndarray  # H x W x bands, upright
    header: dict[str, Any]
    metadata: dict[str, tuple[int, Any]]

    @classmethod
    def read(cls, path: Path, max_pixels: int) -> "Scan":
        with opened(path, max_pixels) as image:
            if image.format not in ("uchar", "ushort") or image.interpretation not in _COLOUR_BANDS:
                raise PictureError(
                    path, f"{image.interpretation} in {image.format} cannot be restored; save it as 8- or 16-bit RGB"
                )
            header = {name: image.get(name) for name in ("interpretation", "xres", "yres")}
            metadata = {name: (image.get_typeof(name), image.get(name)) for name in _KEPT if image.get_typeof(name)}
            return cls(pixels_of(image), header, metadata)

    def _image(self) -> pyvips.Image:
        height, width, bands = self.pixels.shape
        depth = "uchar" if self.pixels.dtype == np.uint8 else "ushort"
        image = pyvips.Image.new_from_memory(self.pixels.data, width, height, bands, depth).copy(**self.header)
        for name, (kind, value) in self.metadata.items():
            image.set_type(kind, name, value)
        image.set_type(pyvips.GValue.gint_type, "orientation", 1)  # or the kept EXIF would turn the result again
        return image

    def srgb(self) -> np.ndarray:
        return pixels_of(to_srgb(self._image()))

    def require_fit(self, path: Path) -> None:
        """Refuse a format that would have to convert the pixels."""
        suffix, space, bands = path.suffix.lower(), self.header["interpretation"], self.pixels.shape[2]
        fits = {
            ".png": space != "cmyk" and bands <= _COLOUR_BANDS[space] + 1,
            ".webp": space == "srgb" and bands <= 4 and max(self.pixels.shape) < 16384,
        }.get(suffix, suffix.startswith(".tif") or (self.pixels.dtype == np.uint8 and bands == _COLOUR_BANDS[space]))
        if not fits:
            raise MuralError(
                f"A {suffix} file cannot hold this {8 * self.pixels.itemsize}-bit {space} scan unchanged. Use .tif."
            )
        if SAVE_OPTIONS[suffix] is _JPEG:
            log.warning("JPEG alters every pixel a little. Use .png or .tif to keep the intact parts exactly.")

    def set_fill(self, srgb: np.ndarray, mask: np.ndarray) -> None:
        space = self.header["interpretation"]
        colours = srgb[mask]
        rows = np.resize(colours, (-(-len(colours) // 1024), 1024, 3))  # libvips wants a rectangle
        fill = pyvips.Image.new_from_array(rows, interpretation="srgb")
        with tempfile.TemporaryDirectory() as folder:
            if has_profile(self._image()) or space == "cmyk":
                profile = Path(folder, "scan.icc")
                profile.write_bytes(self.metadata.get("icc-profile-data", (0, b""))[1])
                target = str(profile) if profile.stat().st_size else "cmyk"
                fill = fill.icc_transform(target, input_profile="srgb", depth=8 * self.pixels.itemsize, **ICC_OPTIONS)
                if _COLOUR_BANDS[space] == 1:
                    fill = fill[0]
            else:
                fill = fill.colourspace("b-w") if _COLOUR_BANDS[space] == 1 else fill
                fill = (fill * 257).cast("ushort") if self.pixels.dtype == np.uint16 else fill
            converted = pixels_of(fill).reshape(-1, fill.bands)[: len(colours)]
        bands = _COLOUR_BANDS[space]
        self.pixels[..., :bands][mask] = converted
        self.pixels[..., bands : bands + 1][mask] = np.iinfo(self.pixels.dtype).max  # opaque, if there is alpha

    def write(self, path: Path) -> None:
        large = {"bigtiff": True} if path.suffix.lower().startswith(".tif") and self.pixels.nbytes > 2**31 else {}
        save_image(self._image(), path, **large)

    def write_fill(self, path: Path, srgb: np.ndarray, mask: np.ndarray) -> None:
        """The fill alone on transparency, in sRGB, at the scan's resolution."""
        alpha = pyvips.Image.new_from_array(mask.view(np.uint8))
        layer = alpha.ifthenelse(pyvips.Image.new_from_array(srgb).bandjoin(255), 0)
        save_image(layer.copy(**self.header | {"interpretation": "srgb"}), path)
