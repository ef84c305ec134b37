"""Restoring one region at a time, exactly as `restore` does the whole, from a private copy of the layers."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from muraldata.editor.cells import CELL_PX, Cell, box_of
from muraldata.editor.layers import Layers
from muraldata.editor.reach import reach_of
from muraldata.imaging.tiles import Box, extent, grown, relative
from muraldata.restoration.no_data import NEAR_HOLE_PX, cover_no_data, unknown_pixels
from muraldata.restoration.scan import Scan
from muraldata.restoration.windows import TILE_PX

if TYPE_CHECKING:
    from muraldata.restoration.restorer import Restorer

EXTRACTION_MARGIN_PX = 32  # at the model's scale


def crop(scan: Scan, box: Box) -> Scan:
    return dataclasses.replace(scan, pixels=np.ascontiguousarray(scan.pixels[box]), no_data=None)


def _copy_if_changed(target: np.ndarray, source: np.ndarray) -> None:
    """Writing zeros over zeros would take memory."""
    if not np.array_equal(target, source):
        target[...] = source


class RegionRestorer:
    def __init__(self, scan: Scan, restorer: "Restorer", scale: float | None) -> None:
        self._scan = scan
        self._restorer = restorer
        self._image = scan.working_rgb()
        self.damage = np.zeros(scan.shape, bool)
        self._unknown = self.damage if scan.no_data is None else np.zeros(scan.shape, bool)
        self._guide = np.zeros(scan.shape, bool)
        self._hints: np.ndarray | None = None  # in the working space
        self._working_colours: dict[int, int] = {0: 0}  # RGBA, each as one number
        self._is_covered = scan.no_data is None
        self.scale = restorer.working_scale(self._image if scale else scan.srgb(), scale)
        self.reduction = round(1 / self.scale)

    def _in_working_space(self, hints: np.ndarray) -> np.ndarray:
        """Each colour is converted once, since that takes most of a second for a scan with a profile."""
        colours, places = np.unique(hints.view(np.uint32), return_inverse=True)
        new = np.array([colour for colour in colours.tolist() if colour not in self._working_colours], np.uint32)
        if len(new):
            converted = self._scan.hints_in_working_space(new.view(np.uint8).reshape(1, -1, 4))
            self._working_colours.update(zip(new.tolist(), converted.view(np.uint32).ravel().tolist(), strict=True))
        table = np.array([self._working_colours[colour] for colour in colours.tolist()], np.uint32)
        return table[places].reshape(*hints.shape[:2], 1).view(np.uint8)

    def follow(self, layers: Layers, box: Box) -> bool:
        """Copy the layers in `box`. True if that can change the fill anywhere, as it can with transparent parts."""
        scan = self._scan
        _copy_if_changed(self._guide[box], layers.guide[box])
        hints = layers.painted["hints"][box]
        if hints.any():
            if self._hints is None:
                self._hints = np.zeros((*scan.shape, 4), np.uint8)
            self._hints[box] = self._in_working_space(np.ascontiguousarray(hints))
        elif self._hints is not None:
            _copy_if_changed(self._hints[box], hints)

        if np.array_equal(self.damage[box], layers.damage[box]):
            return False
        self.damage[box] = layers.damage[box]
        if scan.no_data is None:
            return False
        near = grown(box, NEAR_HOLE_PX, scan.shape)
        around = grown(near, NEAR_HOLE_PX, scan.shape)
        self._unknown[near] = unknown_pixels(self.damage[around].copy(), scan.no_data[around])[relative(near, around)]
        self._is_covered = False
        return True

    def cover_no_data(self) -> None:
        """Work on the whole picture, which the first look at a stroke's fill goes without."""
        if not self._is_covered:
            cover_no_data(self._image, self.damage, self._scan.no_data)
            self._is_covered = True

    def change_in(self, box: Box, progress: Callable[[int, int], None] | None = None) -> np.ndarray:
        """(h, w, 3) int16: the restored scan less the scan, in sRGB."""
        holes = self.damage[box]
        if not holes.any():
            return np.zeros((*extent(box), 3), np.int16)
        layers = self._image, self._unknown, self._guide, self._hints
        restored = self._restorer(*layers, lines_mode="replace", scale=self.scale, region=box, progress=progress)
        before = crop(self._scan, box)
        return before.with_fill(holes, restored[holes]).srgb().astype(np.int16) - before.srgb()

    def reach(self, box: Box) -> Box:
        tile_px = max(TILE_PX, self._restorer.checkpoint.training.get("size", 0))
        return reach_of(self._image, self._unknown, box, self.reduction, tile_px)

    def extract_lines(self, cell: Cell) -> tuple[Box, np.ndarray]:
        """The lines of a block that holds `cell`. The damage has no say, so they can come back when it is erased."""
        scan = self._scan
        row, column = cell
        block = box_of((row // self.reduction, column // self.reduction), scan.shape, CELL_PX * self.reduction)
        around = grown(block, EXTRACTION_MARGIN_PX * self.reduction, scan.shape)
        unseen = np.zeros(extent(around), bool) if scan.no_data is None else scan.no_data[around]
        if unseen.all():
            return block, np.zeros(extent(block), bool)
        lines = self._restorer.guide(crop(scan, around).srgb(), unseen, scale=self.scale)
        return block, lines[relative(block, around)]
