"""The thread that renews the fill on the screen: first under a stroke, then wherever else it may have changed.

With nothing to fill, it extracts the lines that are in view.
"""

import math
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from muraldata.base.errors import MuralError
from muraldata.base.messages import log
from muraldata.editor.cells import CELL_PX, Cell, bounds, box_of, cells_in, union, whole
from muraldata.editor.fills import Fills
from muraldata.editor.layers import RIM_PX, Layers
from muraldata.editor.model import Model
from muraldata.imaging.tiles import Box, extent, grown, overlap, relative
from muraldata.restoration.scan import Scan
from muraldata.restoration.windows import THICK_CONTEXT_PX

if TYPE_CHECKING:
    from muraldata.editor.regions import RegionRestorer

MAX_STROKE_PIXELS = 640**2  # a larger edit is filled cell by cell, so that it shows progress and can be interrupted
MAX_EXTRACTED_VIEW_PIXELS = 6_000_000  # at the model's scale; in a wider view, lines would be too fine to see
MAX_SEPARATE_BOXES = 32


class _Interrupted(Exception):
    pass


class Preview:
    """`lock` guards the layers and all of this state. `on_change` is called with it held."""

    def __init__(
        self,
        scan: Scan,
        layers: Layers,
        lock: threading.Condition,
        model: Model,
        scale: float | None,
        on_change: Callable[[list[Box], bool], None],  # the boxes, and whether it was the lines that changed
    ) -> None:
        self._scan = scan
        self._layers = layers
        self._lock = lock
        self._model = model
        self._on_change = on_change
        self.scale = scale  # the user's wish until the model is loaded
        self.fills = Fills(scan.shape)
        self.is_ready = False
        self.trouble: str | None = None
        self._changed: list[Box] = []
        self._strokes: list[Box] = []
        self._stale: set[Cell] = set()
        self._reaches: dict[Cell, Box] = {}  # of the cells whose fill is fresh
        self._view = self._focus = whole(scan.shape)
        self._is_wanted = False  # loading PyTorch would hold up the first tiles
        self._is_filling = False
        self._is_stopped = False

    @property
    def cells_to_do(self) -> int:
        return max(len(self._stale), self._is_filling, bool(self._changed or self._strokes))

    def look_at(self, view: Box) -> None:
        with self._lock:
            self._view = self._focus = view
            self._is_wanted = True
            self._lock.notify_all()

    def edited(self, boxes: list[Box]) -> None:
        """Called with the lock held."""
        self._changed += boxes
        self._focus = union(boxes)
        if math.prod(extent(self._focus)) <= MAX_STROKE_PIXELS:
            self._strokes.append(self._focus)
        self._is_wanted = True
        self._lock.notify_all()

    def settle(self) -> None:
        """Wait until the whole fill is up to date."""
        with self._lock:
            self._is_wanted = True
            self._lock.notify_all()
            self._lock.wait_for(lambda: self._is_stopped or self.trouble or not self._has_work())
            if self._is_stopped or self.trouble:
                raise MuralError(self.trouble or "The picture has been closed.")

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            self._lock.notify_all()

    def run(self) -> None:
        regions = None
        while self._wait_for_work():
            try:
                regions = regions or self._start()
                with suppress(_Interrupted):
                    self._step(regions)
            except Exception as error:  # a user's own model may raise anything, and drawing must go on without it
                if not isinstance(error, MuralError):
                    log.exception("The fill failed: %r", error)
                with self._lock:
                    self.trouble = f"Nothing can be filled. {error}"
                    self._is_wanted = False  # until the next edit
            with self._lock:
                self._is_filling = False
                self._on_change([], False)
                self._lock.notify_all()

    def _has_work(self) -> bool:
        return bool(not self.is_ready or self.cells_to_do or self._unextracted_in_view())

    def _wait_for_work(self) -> bool:
        with self._lock:
            self._lock.wait_for(lambda: self._is_stopped or (self._is_wanted and self._has_work()))
            self.trouble = None
            return not self._is_stopped

    def _start(self) -> "RegionRestorer":
        restorer = self._model.restorer()
        from muraldata.editor.regions import RegionRestorer  # which loads PyTorch

        regions = RegionRestorer(self._scan, restorer, self.scale)
        boxes = [box_of(cell, self._scan.shape) for cell in cells_in(whole(self._scan.shape))]
        with self._lock:
            self.scale = regions.scale
            self._layers.rim_px = RIM_PX * regions.reduction
            if regions.reduction > 1 and self._layers.damaged_pixels:
                self._lines_changed([box for box in boxes if self._layers.renew_guide(box)])
            self._changed = boxes
            self.is_ready = True
        return regions

    def _lines_changed(self, boxes: list[Box]) -> None:
        self._changed += boxes
        self._on_change(boxes, bool(boxes))

    def _follow_changes(self, regions: "RegionRestorer") -> None:
        with self._lock:
            boxes = self._changed
            self._changed = []
            self._is_filling = bool(boxes)
        # Without the lock: an edit that tears this copy is in `_changed`, and is copied again.
        changes_all = [regions.follow(self._layers, box) for box in boxes]
        damaged = {cell for box in boxes for cell in cells_in(box) if regions.damage[self._box(cell)].any()}
        if len(boxes) > MAX_SEPARATE_BOXES:
            boxes = [union(boxes)]
        if any(changes_all):
            boxes = [whole(self._scan.shape)]
        reached = {cell for box in boxes for cell, reach in self._reaches.items() if overlap(reach, box)}
        for cell in reached:
            del self._reaches[cell]
        with self._lock:
            self._stale |= damaged | reached

    def _step(self, regions: "RegionRestorer") -> None:
        self._follow_changes(regions)
        with self._lock:
            if self._changed:
                return
            stroke = self._strokes.pop() if self._strokes else None
            stale = self._nearest(self._stale)
            in_view = self._nearest(self._unextracted_in_view())
            self._is_filling = bool(stroke or stale)
        if stroke:
            self._fill(regions, stroke)
        elif stale:
            self._renew(regions, stale)
        elif in_view:
            self._extract(regions, in_view)

    def _box(self, cell: Cell) -> Box:
        return box_of(cell, self._scan.shape)

    def _nearest(self, cells: Iterable[Cell]) -> Cell | None:
        focus = [(span.start + span.stop - CELL_PX) / (2 * CELL_PX) for span in self._focus]
        return min(cells, key=lambda cell: math.dist(cell, focus), default=None)

    def _unextracted_in_view(self) -> set[Cell]:
        """All of a small picture counts as in view."""
        for box in (whole(self._scan.shape), self._view):
            if math.prod(extent(box)) * (self.scale or 1) ** 2 <= MAX_EXTRACTED_VIEW_PIXELS:
                return self._layers.unextracted.intersection(cells_in(box))
        return set()

    def _give_way(self, done: int, planned: int) -> None:
        if self._strokes or self._is_stopped:
            raise _Interrupted

    def _fill(self, regions: "RegionRestorer", box: Box, progress: Callable[[int, int], None] | None = None) -> None:
        change = regions.change_in(box, progress)
        with self._lock:
            if self.fills.write(box, regions.damage[box], change):
                self._on_change([box], False)

    def _renew(self, regions: "RegionRestorer", cell: Cell) -> None:
        """Fill a cell, once the lines around its holes have been extracted."""
        if box := bounds(regions.damage[self._box(cell)], self._box(cell)):
            context = grown(box, THICK_CONTEXT_PX * regions.reduction, self._scan.shape)
            if unextracted := self._nearest(self._layers.unextracted.intersection(cells_in(context))):
                self._extract(regions, unextracted)
                return
            regions.cover_no_data()
            self._fill(regions, box, self._give_way)
            self._reaches[cell] = regions.reach(box)
        with self._lock:
            self._stale.discard(cell)

    def _extract(self, regions: "RegionRestorer", wanted: Cell) -> None:
        block, lines = regions.extract_lines(wanted)
        layers = self._layers
        with self._lock:
            cells = layers.unextracted.intersection(cells_in(block))
            boxes = [self._box(cell) for cell in cells]
            for box in boxes:
                layers.extracted[box] = lines[relative(box, block)]
            self._lines_changed([box for box in boxes if layers.renew_guide(box)])
            layers.unextracted -= cells
