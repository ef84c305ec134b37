"""The layers of one picture in memory, and edits to them. An edit costs what it covers, not what the picture does."""

from collections.abc import Iterable

import numpy as np

from muraldata.editor.cells import Cell, bounds, box_of, cells_in, whole
from muraldata.imaging.morphology import dilate
from muraldata.imaging.tiles import Box, grown, overlap, relative

DRAWN, ERASED = 1, 2  # in "lines"; 0 lets an extracted line show
DAMAGE_DAB, SOUND_DAB = 1, 2  # in "dabs"
RIM_PX = 3  # at the model's scale: an extracted line this near to damage is the damage's own outline

Edit = dict[tuple[str, Cell], np.ndarray]  # the new pixels of each changed cell, by layer


class Layers:
    """What the user has painted, the extracted lines, and the guide that follows from both.

    The system gives memory to an array of zeros only where it is written, so sparse layers stay small.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.painted = {
            "damage": np.zeros(shape, bool),
            "lines": np.zeros(shape, np.uint8),
            "hints": np.zeros((*shape, 4), np.uint8),
            "dabs": np.zeros(shape, np.uint8),
        }
        self.extracted = np.zeros(shape, bool)
        self.unextracted = set(cells_in(whole(shape)))
        self.guide = np.zeros(shape, bool)  # what the model is shown
        self.rim_px = RIM_PX
        self.damaged_pixels = 0

    @property
    def damage(self) -> np.ndarray:
        return self.painted["damage"]

    def painting(self, layer: str, box: Box, where: np.ndarray, values: np.ndarray | Iterable[int] | int) -> Edit:
        """The edit that sets the pixels `where` in `box` to one value, or to those of an array of the box's size."""
        pixels = self.painted[layer]
        spread = np.broadcast_to(np.asarray(values, pixels.dtype), pixels[box].shape)
        edit = {}
        for cell in cells_in(box):
            cell_box = box_of(cell, self.shape)
            shared = overlap(cell_box, box)
            assert shared is not None
            part = relative(shared, box)
            if where[part].any():
                new = pixels[cell_box].copy()
                new[relative(shared, cell_box)][where[part]] = spread[part][where[part]]
                if not np.array_equal(new, pixels[cell_box]):
                    edit[layer, cell] = new
        return edit

    def fits(self, edit: Edit) -> bool:
        return all(
            layer in self.painted and new.shape == self.painted[layer][box_of(cell, self.shape)].shape
            for (layer, cell), new in edit.items()
        )

    def inverse(self, edit: Edit) -> Edit:
        return {(layer, cell): self.painted[layer][box_of(cell, self.shape)].copy() for layer, cell in edit}

    def apply(self, edit: Edit) -> list[Box]:
        """Returns the boxes in which a layer or the guide has changed."""
        changed = []
        for (layer, cell), new in edit.items():
            cell_box = box_of(cell, self.shape)
            old = self.painted[layer][cell_box]
            differs = old != new
            box = bounds(differs.any(axis=2) if differs.ndim == 3 else differs, cell_box)
            if box is None:
                continue
            if layer == "damage":
                self.damaged_pixels += int(np.count_nonzero(new)) - int(np.count_nonzero(old))
                box = grown(box, self.rim_px, self.shape)
            old[...] = new
            changed.append(box)
        for box in changed:
            self.renew_guide(box)
        return changed

    def renew_guide(self, box: Box) -> bool:
        """Drawn lines, and the extracted ones that are neither erased nor on damage. True if that changes anything."""
        lines = self.painted["lines"][box]
        guide = self.extracted[box] & (lines != ERASED)
        around = grown(box, self.rim_px, self.shape)
        if guide.any() and self.damage[around].any():
            guide &= ~dilate(np.ascontiguousarray(self.damage[around]), self.rim_px)[relative(box, around)]
        guide |= lines == DRAWN
        if np.array_equal(guide, self.guide[box]):
            return False
        self.guide[box] = guide
        return True
