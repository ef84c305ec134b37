"""Writing a scan in a format that holds it unchanged."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from PIL.PngImagePlugin import putchunk

from muraldata.base.errors import MuralError, SettingError
from muraldata.base.messages import log
from muraldata.imaging import colour, tiff
from muraldata.restoration.scan import Scan
from muraldata.restoration.xmp import EMPTY_PACKET, marked_as_ai_edited

MAX_WEBP_SIDE_PX = 16383
MAX_JPEG_XMP_BYTES = 60_000  # libvips leaves out a larger packet
PNG_HEADER_BYTES = 33  # the signature and IHDR
PNG_XMP_PREFIX = b"XML:com.adobe.xmp\0\0\0\0\0"  # the keyword; not compressed, and in no language
BIGTIFF_BYTES = 2**31
_FORMATS = {".png": "png", ".tif": "tiff", ".tiff": "tiff", ".webp": "webp", ".jpg": "jpeg", ".jpeg": "jpeg"}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"compression": 1, "filter": "up"},
    "tiff": {"compression": "deflate", "level": 1},
    "webp": {"lossless": True, "exact": True},
    "jpeg": {"Q": 97, "subsample_mode": "off"},
}


def format_of(path: Path) -> str:
    if path.suffix.lower() not in _FORMATS:
        raise SettingError(f"The output must end in .png, .tif or .webp (or .jpg, which is lossy), not {path.name!r}.")
    return _FORMATS[path.suffix.lower()]


def _holds(file_format: str, image: pyvips.Image) -> bool:
    if file_format == "tiff":
        return True
    extras = colour.extra_samples(image)
    if file_format == "jpeg":
        return image.format == "uchar" and not extras
    if extras not in ((), (tiff.ALPHA,)):
        return False
    if file_format == "png":
        return image.format != "float" and image.interpretation != "cmyk"
    is_8_bit_rgb = image.format == "uchar" and colour.colour_bands(image) == 3
    return is_8_bit_rgb and max(image.width, image.height) <= MAX_WEBP_SIDE_PX


def require_fit(scan: Scan, path: Path) -> None:
    """Refuse a format that would have to convert the pixels."""
    image = scan.as_image()
    if not _holds(format_of(path), image):
        kind = f"{8 * scan.pixels.itemsize}-bit {image.interpretation} scan"
        if colour.extra_samples(image):
            kind += " and its extra channel"
        raise MuralError(f"A {path.suffix.lower()} file cannot hold this {kind} unchanged. Use .tif.")


def _save(image: pyvips.Image, path: Path, **options: Any) -> None:
    file_format = format_of(path)
    try:  # by the saver's name, since `write_to_file` would take brackets in a file's name for options
        getattr(image, f"{file_format}save")(str(path), **_SAVE_OPTIONS[file_format], **options)
    except pyvips.Error as error:
        raise MuralError(f"{path.name} could not be written: {error.detail.strip()}") from None


def _write_tiff(scan: Scan, path: Path) -> None:
    image = scan.as_image()
    predictor = "none" if image.format == "float" else "horizontal"  # which is defined for integers
    _save(image, path, predictor=predictor, bigtiff=scan.pixels.nbytes > BIGTIFF_BYTES)
    extras = colour.extra_samples(image)
    if extras or scan.metadata.texts:  # libvips calls an extra channel alpha, and writes no credits
        untagged = path.rename(path.with_suffix(".untagged"))
        tiff.copy_with_tags(untagged, path, extras, scan.metadata.texts)
        untagged.unlink()


def _write_png(scan: Scan, xmp: bytes, path: Path) -> None:
    """XMP belongs in an iTXt chunk, which libvips does not write."""
    image = scan.as_image()
    image.remove("xmp-data")
    _save(image, path)
    untagged = path.rename(path.with_suffix(".untagged"))
    with untagged.open("rb") as source, path.open("wb") as target:
        target.write(source.read(PNG_HEADER_BYTES))
        putchunk(target, b"iTXt", PNG_XMP_PREFIX + xmp)
        shutil.copyfileobj(source, target)
    untagged.unlink()


def _marked_xmp(scan: Scan, path: Path) -> bytes:
    try:
        packet = marked_as_ai_edited(scan.metadata.xmp or EMPTY_PACKET)
    except ValueError:
        log.warning("The XMP of %s is damaged, so the result does not keep it.", scan.path)
        return marked_as_ai_edited()
    if format_of(path) == "jpeg" and len(packet) > MAX_JPEG_XMP_BYTES:
        log.warning("The XMP of %s is too large for a JPEG file. Use .png or .tif to keep it.", scan.path)
        return marked_as_ai_edited()
    return packet


def write_scan(scan: Scan, path: Path) -> None:
    """Write a restored scan, marked as edited by a model."""
    xmp = _marked_xmp(scan, path)
    scan = replace(scan, metadata=scan.metadata.with_xmp(xmp))
    if format_of(path) == "jpeg":
        log.warning("JPEG alters every pixel a little. Use .png or .tif to keep the intact parts exactly.")
    if format_of(path) == "tiff":
        _write_tiff(scan, path)
    elif format_of(path) == "png":
        _write_png(scan, xmp, path)
    else:
        _save(scan.as_image(), path)


def write_fill(restored: Scan, holes: np.ndarray, path: Path) -> None:
    """The fill alone on transparency, in sRGB, at the scan's resolution."""
    height, width = holes.shape
    selection = pyvips.Image.new_from_memory(holes.view(np.uint8).data, width, height, 1, "uchar")
    srgb = colour.to_srgb(restored.as_image(), restored.white)
    layer = selection.ifthenelse(srgb.bandjoin(255), 0)  # lazy: strips without holes are never converted
    _save(layer.copy(**restored.header | {"interpretation": "srgb"}), path, keep="none")
