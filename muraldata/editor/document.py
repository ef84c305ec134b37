"""One open picture: its scan, layers, history and fill, with the threads that fill and save it."""

import functools
import secrets
import threading
from collections import deque

import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import stamp_of
from muraldata.editor.cells import Cell
from muraldata.editor.feed import Feed
from muraldata.editor.history import History, Step, pack, unpack
from muraldata.editor.layers import DAMAGE_DAB, DRAWN, ERASED, SOUND_DAB, Edit, Layers
from muraldata.editor.library import Picture
from muraldata.editor.model import Model
from muraldata.editor.preview import Preview
from muraldata.editor.proposals import Proposal
from muraldata.editor.requests import Stroke
from muraldata.editor.saving import Saver
from muraldata.editor.settings import EditSettings
from muraldata.editor.strokes import rasterize
from muraldata.editor.tiles import LayerTiles, ScanTiles, encode_png, outline_of, sprite
from muraldata.imaging.tiles import Box
from muraldata.restoration.scan import Scan

REMEMBERED_STROKES = 1000
# For each paint: its layer, what the brush sets, and what the eraser does. A hint has its own colour.
_PAINTS = {
    "damage": ("damage", 1, 0),
    "lines": ("lines", DRAWN, ERASED),
    "hints": ("hints", 0, 0),
    "damage-dab": ("dabs", DAMAGE_DAB, 0),
    "sound-dab": ("dabs", SOUND_DAB, 0),
}


class Closed(MuralError):
    """Another tab has moved on to another picture. The request may be sent again."""


class Document:
    def __init__(self, picture: Picture, model: Model, feed: Feed, settings: EditSettings) -> None:
        self.picture = picture
        self.scan_stamp = stamp_of(picture.scan)
        self.scan = Scan.read(picture.scan, settings.max_pixels)
        self.lock = threading.Condition()
        self.layers = Layers(self.scan.shape)
        self.history = History()
        self.saver = Saver(picture, self.layers, self.lock, feed)
        self.saver.load(settings.jobs)
        if picture.in_dataset:  # whose drawings are whole
            self.layers.unextracted.clear()
        self.preview = Preview(self.scan, self.layers, self.lock, model, settings.scale, self._preview_changed)
        self.scan_tiles = ScanTiles(self.scan)
        self.layer_tiles = LayerTiles(self.layers, self.preview.fills, self.scan_tiles.levels)
        self.proposal: Proposal | None = None
        self.tracing: np.ndarray | None = None  # a drawing that has been loaded, at its own size
        self.session = secrets.token_hex(8)  # tells a page that its tiles are from an earlier opening
        self._feed = feed
        self._stroke_ids: deque[str] = deque(maxlen=REMEMBERED_STROKES)
        self._closed = threading.Event()
        self._threads = [
            threading.Thread(target=self.preview.run),
            threading.Thread(target=self.saver.run, args=(self._closed, self.commit)),
        ]
        for thread in self._threads:
            thread.start()

    @functools.cached_property
    def srgb(self) -> np.ndarray:
        return self.scan.srgb()

    def close(self) -> None:
        """Stop the threads and write the files. What cannot be written stays in the journal."""
        with self.lock:
            self._closed.set()
        self.preview.stop()
        try:
            self.saver.save()
        finally:
            for thread in self._threads:
                thread.join()

    def _show(self, boxes: list[Box]) -> None:
        self.layer_tiles.forget(boxes)
        self._feed.publish(boxes)

    def _preview_changed(self, boxes: list[Box], lines_changed: bool) -> None:
        is_begun = self.history.done or self.picture.layers["lines"].exists()  # looking alone writes nothing
        if lines_changed and is_begun and not self.picture.in_dataset:
            self.saver.mark_unsaved(["lines"])
        self._show(boxes)

    def _apply(self, edit: Edit, packed: bytes) -> None:
        if self._closed.is_set():
            raise Closed
        boxes = self.layers.apply(edit)
        self.saver.record(edit, packed)
        if boxes and any(layer != "dabs" for layer, _ in edit):
            self.preview.edited(boxes)
        self._show(boxes)

    def commit(self, edit: Edit) -> None:
        """Apply an edit as one step that can be undone."""
        if edit:
            with self.lock:
                step = Step(before=pack(self.layers.inverse(edit)), after=pack(edit))
                self.history.add(step)
                self._apply(edit, step.after)

    def paint(self, stroke: Stroke) -> None:
        layer, painted, erased = _PAINTS[stroke.paint]
        value = (*stroke.colour, 255) if layer == "hints" else painted
        covered = rasterize(stroke, self.scan.shape)
        with self.lock:
            if covered and stroke.id not in self._stroke_ids:
                self.commit(self.layers.painting(layer, *covered, erased if stroke.erase else value))
                self._stroke_ids.append(stroke.id)

    def undo(self) -> None:
        with self.lock:
            if packed := self.history.undo():
                self._apply(unpack(packed), packed)

    def redo(self) -> None:
        with self.lock:
            if packed := self.history.redo():
                self._apply(unpack(packed), packed)

    def propose(self, proposal: Proposal | None) -> None:
        with self.lock:
            boxes = [shown.box for shown in (self.proposal, proposal) if shown]
            self.proposal = proposal
            self._feed.publish(boxes)

    def accept(self, proposal: Proposal, replace: bool) -> None:
        """Add a proposal at full size to its layer. With `replace`, what the layer had there goes."""
        is_drawing = proposal.source == "drawing"
        layer, painted, erased = _PAINTS["lines" if is_drawing else "damage"]
        with self.lock:
            if replace:
                values = np.where(proposal.pixels, np.uint8(painted), np.uint8(erased))
                self.commit(self.layers.painting(layer, proposal.box, np.ones_like(proposal.pixels), values))
            else:
                self.commit(self.layers.painting(layer, proposal.box, proposal.pixels, painted))
            self.propose(None)

    def layer_tile(self, level: int, cell: Cell) -> tuple[int, list[str], bytes]:
        """The feed's revision, the names of the planes that the tile has, and a PNG with those below each other."""
        with self.lock:
            revision = self._feed.revision
            planes = self.layer_tiles.read(level, cell)
            proposal = self.proposal
        if proposal and (proposed := proposal.tile(level, cell)).any():
            planes = planes | {"proposal": proposed}
        if "damage" in planes:
            planes = planes | {"outline": outline_of(planes["damage"])}
        if not planes:
            return revision, [], b""
        scan_tile = self.scan_tiles.read(level, cell)
        sprites = [sprite(name, plane, scan_tile) for name, plane in planes.items()]
        return revision, list(planes), encode_png(np.concatenate(sprites))
