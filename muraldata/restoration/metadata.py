"""What a scan's file says about it (profile, credits, catalogue entry), kept for the result."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyvips
from PIL import Image

from muraldata.imaging import tiff
from muraldata.imaging.colour import EXTRA_SAMPLES_FIELD, ICC_FIELD
from muraldata.imaging.files import is_tiff

_KEPT_FIELDS = (ICC_FIELD, EXTRA_SAMPLES_FIELD, "resolution-unit", "xmp-data", "iptc-data")
_KEPT_EXIF = ("exif-data", "exif-ifd0-", "exif-ifd2-", "exif-ifd3-")  # picture, camera and GPS; not the thumbnail
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation\s*(?:=\s*["']|>)\s*)[2-8]""")  # as an attribute or an element
_CAMERA_EXIF = ("exif-ifd2-FNumber", "exif-ifd2-ExposureTime", "exif-ifd2-FocalLength")
_CAMERA_XMP = re.compile(rb"exif:FNumber|exif:ExposureTime|aux:Lens")


def _texts_of(image: pyvips.Image, path: Path) -> dict[int, bytes]:
    if is_tiff(image):
        with path.open("rb") as file:
            return tiff.read_tags(file).texts
    if not image.get_typeof("exif-data"):
        return {}
    exif = Image.Exif()  # whose tags are TIFF's
    try:
        exif.load(image.get("exif-data"))
    except (SyntaxError, ValueError):  # damaged EXIF holds no credits to keep
        return {}
    return {code: exif[code].encode("latin-1") for code in tiff.TEXT_TAGS if isinstance(exif.get(code), str)}


@dataclass(frozen=True)
class Metadata:
    fields: dict[str, tuple[int, Any]]  # libvips' fields: name to type and value
    texts: dict[int, bytes]  # artist, copyright, description and the like, by TIFF tag

    @classmethod
    def of(cls, image: pyvips.Image, path: Path) -> "Metadata":
        """The metadata of `image`, which was opened from `path` and turned upright."""
        names = [name for name in image.get_fields() if name in _KEPT_FIELDS or name.startswith(_KEPT_EXIF)]
        fields = {name: (image.get_typeof(name), image.get(name)) for name in names}
        fields["orientation"] = (pyvips.GValue.gint_type, 1)  # or the kept EXIF would turn the result again
        if "xmp-data" in fields:
            kind, xmp = fields["xmp-data"]
            fields["xmp-data"] = (kind, _XMP_ORIENTATION.sub(rb"\g<1>1", xmp))

        texts = _texts_of(image, path)
        for code, text in texts.items():  # for a result in a format with EXIF
            described = text.decode(errors="replace") + " (ASCII)"  # libvips takes the last brackets for the type
            as_exif = (pyvips.GValue.refstr_type, described)
            fields.setdefault(f"exif-ifd0-{tiff.TEXT_TAGS[code]}", as_exif)
        return cls(fields, texts)

    @property
    def xmp(self) -> bytes | None:
        return self.fields["xmp-data"][1] if "xmp-data" in self.fields else None

    @property
    def is_from_camera(self) -> bool:
        return any(name in self.fields for name in _CAMERA_EXIF) or bool(_CAMERA_XMP.search(self.xmp or b""))

    def with_xmp(self, packet: bytes) -> "Metadata":
        return Metadata(self.fields | {"xmp-data": (pyvips.GValue.blob_type, packet)}, self.texts)

    def attached_to(self, image: pyvips.Image) -> pyvips.Image:
        image = image.copy()
        for name, (kind, value) in self.fields.items():
            image.set_type(kind, name, value)
        return image
