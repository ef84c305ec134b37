"""One picture's mask, from a picture file or from annotations, at the size that is wanted."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from muraldata.base.files import PathLike, sha256_of
from muraldata.base.seeds import key_of
from muraldata.imaging.files import PictureError, header_of, require_pixels
from muraldata.imaging.fitting import lies_as_stored, resized_holes, scaling_note, turned_upright
from muraldata.imaging.folders import MAX_PIXELS
from muraldata.imaging.layers import Layer, read_layer
from muraldata.masks.annotations import Annotation
from muraldata.masks.read import holes_in
from muraldata.masks.settings import MaskSettings
from muraldata.masks.shapes import BACKGROUND_LABEL, Shape, rasterize


@dataclass(frozen=True, eq=False)
class MaskFile:
    """A picture file or, with `annotation`, one picture's share of a JSON file. `MaskSet` finds them."""

    path: Path
    settings: MaskSettings = field(default_factory=MaskSettings)
    name: str = ""  # in its set: its path below the folder or, in a COCO file, its picture's
    annotation: Annotation | None = None

    def __str__(self) -> str:
        return f"{self.path} ({self.name})" if self.is_part_of_file else str(self.path)

    @property
    def is_part_of_file(self) -> bool:
        return self.annotation is not None and self.annotation.format == "COCO"

    @property
    def shapes(self) -> list[Shape]:
        """Those of the annotation that have a chosen label."""
        shapes = self.annotation.shapes if self.annotation else ()
        chosen = self.settings.label
        return [shape for shape in shapes if not chosen or shape.label in (*chosen, BACKGROUND_LABEL)]

    def key(self) -> str:
        """Changes whenever the mask may, and not when another picture's annotations do."""
        if self.annotation is None:
            return key_of(sha256_of(self.path), self.settings.invert)
        digest = hashlib.sha256()
        for shape in self.shapes:
            digest.update(f"{shape.kind} {shape.label!r}".encode() + shape.points.tobytes() + shape.data)
        return key_of(digest.hexdigest(), *self.annotation.size, self.settings.invert, self.settings.crack_width)

    def read(
        self, shape: tuple[int, ...] | None = None, max_pixels: int = MAX_PIXELS, orientation: int = 1
    ) -> tuple[np.ndarray, str]:
        """H x W bool, True in holes, and a phrase that says how it was read.

        Args:
            shape: The upright picture's. A mask of the same proportions is scaled to it. Default: the mask's own.
            max_pixels: A larger mask is refused.
            orientation: The picture's EXIF orientation. A mask that fits only the pixels as stored is turned with them.
        """
        source = self.annotation or read_layer(self.path, max_pixels)
        return self.holes_from(source, shape, max_pixels, orientation)

    def read_for(self, picture: PathLike, max_pixels: int = MAX_PIXELS) -> tuple[np.ndarray, str]:
        """As `read`, at the size of this picture file."""
        header = header_of(picture)
        require_pixels(picture, header.shape, max_pixels)
        return self.read(header.shape, max_pixels, header.orientation)

    def holes_from(
        self, source: Annotation | Layer, shape: tuple[int, ...] | None, max_pixels: int, orientation: int
    ) -> tuple[np.ndarray, str]:
        """As `read`, for a file that has been read."""
        own_size = source.size if isinstance(source, Annotation) else source.darkest.shape
        require_pixels(self.path, own_size, max_pixels)
        height, width = (shape or own_size)[:2]
        needs_turning = lies_as_stored(own_size, (height, width), orientation)
        size = (width, height) if needs_turning else (height, width)
        scaled = scaling_note(self.path, own_size, size)

        if isinstance(source, Annotation):
            holes, how = self._drawn(source, size)
        else:
            holes, how = holes_in(source, self.settings.invert, self.path)
            holes = resized_holes(holes, size)
        if scaled:
            how += f", {scaled}"
        if needs_turning:
            return turned_upright(holes, orientation), f"{how}, turned upright with its picture"
        return holes, how

    def _drawn(self, annotation: Annotation, size: tuple[int, int]) -> tuple[np.ndarray, str]:
        try:
            holes = rasterize(self.shapes, annotation.size, size, self.settings.crack_width)
        except (OSError, ValueError):
            raise PictureError(self.path, "the pixels of one of its mask shapes are damaged") from None
        labels = sorted({shape.label for shape in self.shapes} - {BACKGROUND_LABEL})
        how = f"{annotation.format} shapes ({', '.join(labels) or 'none'})"
        if self.settings.invert:
            return ~holes, f"{how} = intact"
        return holes, f"{how} = hole"
