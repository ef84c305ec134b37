"""A damaged picture and its layers at a fraction of their size, computed only where they are read."""

import dataclasses
import math
from dataclasses import dataclass

import cv2
import numpy as np

from muraldata.imaging.layers import as_coverage, strokes_from
from muraldata.imaging.tiles import Box

STRIP_ROWS = 16  # reduced rows at a time, since a whole scan in float32 would take gigabytes


def scaled(box: Box, factor: int) -> Box:
    """The same place at `factor` times the size."""
    rows, columns = box
    return slice(rows.start * factor, rows.stop * factor), slice(columns.start * factor, columns.stop * factor)


def reduced(box: Box, factor: int) -> Box:
    """The smallest box that covers the same place at 1 / `factor` of the size."""
    rows, columns = (slice(span.start // factor, math.ceil(span.stop / factor)) for span in box)
    return rows, columns


def block_means(layer: np.ndarray, factor: int) -> np.ndarray:
    """Each block of `factor` x `factor` pixels as one. The last row and column stand in for any that are missing."""
    height, width = layer.shape[:2]
    padded = cv2.copyMakeBorder(layer, 0, -height % factor, 0, -width % factor, cv2.BORDER_REPLICATE)
    size = padded.shape[1] // factor, padded.shape[0] // factor
    return cv2.resize(padded, size, interpolation=cv2.INTER_AREA)


def _strips(height: int, factor: int) -> list[slice]:
    step = STRIP_ROWS * factor
    return [slice(top, top + step) for top in range(0, height, step)]


def any_in_block(bits: np.ndarray, factor: int) -> np.ndarray:
    kernel = np.ones((factor, factor), np.uint8)
    return cv2.dilate(bits.view(np.uint8), kernel, anchor=(0, 0))[::factor, ::factor] > 0


def _mean_colours(colours: np.ndarray, counted: np.ndarray, factor: int) -> np.ndarray:
    """(h, w, 3) uint8: for each block the mean colour of its counted pixels, or black if it has none."""
    means = []
    for strip in _strips(len(colours), factor):
        weights = counted[strip].view(np.uint8)
        kept = cv2.copyTo(np.ascontiguousarray(colours[strip]), weights)
        share = block_means(weights.astype(np.float32), factor)[..., None]
        means.append(block_means(kept.astype(np.float32), factor) / np.maximum(share, 1e-9))
    return np.rint(np.concatenate(means)).astype(np.uint8)


@dataclass(frozen=True)
class Level:
    """The layers are at full size. Boxes and results are at 1 / `factor` of it."""

    image: np.ndarray  # (H, W, 3) uint8
    mask: np.ndarray  # (H, W), not 0 in the holes
    guide: np.ndarray | None = None  # (H, W), not 0 on lines
    hints: np.ndarray | None = None  # (H, W, 4) uint8
    factor: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.mask.shape
        return math.ceil(height / self.factor), math.ceil(width / self.factor)

    @property
    def whole(self) -> Box:
        height, width = self.shape
        return slice(0, height), slice(0, width)

    def coarser(self, factor: int) -> "Level":
        return dataclasses.replace(self, factor=self.factor * factor)

    def holes(self, box: Box) -> np.ndarray:
        """(h, w) bool. A reduced pixel is a hole only if none of it is intact."""
        holes = self.mask[scaled(box, self.factor)] != 0
        if self.factor == 1:
            return holes
        return ~any_in_block(~holes, self.factor)

    def picture(self, box: Box) -> np.ndarray:
        """(h, w, 3) uint8, black where nothing is intact: what the holes hold never affects a fill."""
        full_box = scaled(box, self.factor)
        known = self.mask[full_box] == 0
        if self.factor == 1:
            return self.image[full_box] * known[..., None]
        return _mean_colours(self.image[full_box], known, self.factor)

    def lines(self, box: Box) -> np.ndarray:
        """(h, w) bool. Strokes stay unbroken, however thin they become."""
        assert self.guide is not None
        lines = self.guide[scaled(box, self.factor)] != 0
        if self.factor == 1:
            return lines
        return strokes_from(block_means(as_coverage(lines), self.factor), self.factor)

    def dabs(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """The hints' colours (h, w, 3), and where there are any (h, w)."""
        assert self.hints is not None
        hints = self.hints[scaled(box, self.factor)]
        dabbed = hints[..., 3] != 0
        if self.factor == 1:
            return hints[..., :3], dabbed
        return _mean_colours(hints[..., :3], dabbed, self.factor), any_in_block(dabbed, self.factor)
