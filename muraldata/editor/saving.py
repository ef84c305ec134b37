"""Keeping the layers on disk: each edit goes to the journal at once, and to the PNG files in the next pause."""

import shutil
import threading
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import stamp_of
from muraldata.base.parallel import parallel_map
from muraldata.editor.cells import box_of, cells_in, whole
from muraldata.editor.feed import Feed
from muraldata.editor.history import unpack
from muraldata.editor.journal import Journal, write_durably
from muraldata.editor.layer_files import edit_to_match, encode_layer, load_drawing
from muraldata.editor.layers import Edit, Layers
from muraldata.editor.library import Picture

TICK_SECONDS = 0.2
PAUSE_SECONDS = 0.4  # the files are written after a pause this long,
PAUSE_SECONDS_A_PIXEL = 5e-8  # and a longer one for a large scan, whose saving would slow the next fill
LONGEST_WAIT_SECONDS = 60
RETRY_SECONDS = 1


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


class Saver:
    """`lock` guards the layers. They are written without it: an edit that tears a file is in the journal too."""

    def __init__(self, picture: Picture, layers: Layers, lock: threading.Condition, feed: Feed) -> None:
        self._picture = picture
        self._files = picture.layers
        self._layers = layers
        self._lock = lock
        self._feed = feed
        self._journal = Journal(picture.journal)
        self._stamps = {name: stamp_of(path) for name, path in self._files.items()}
        self._unsaved: set[str] = set()
        self._edits = self._saved_edits = 0
        self._due = self._overdue = 0.0
        self.writing = threading.RLock()  # whoever holds it keeps the files as they are
        self.trouble: str | None = None

    @property
    def is_saved(self) -> bool:
        return self._saved_edits == self._edits

    def _read(self, name: str) -> Edit:
        if name == "lines":
            load_drawing(self._layers, self._files[name], self._picture.has_painters_lines)
            return {}
        return edit_to_match(self._layers, name, self._files[name])

    def load(self, jobs: int | None) -> None:
        """Read the files, and replay what a killed editor had not yet written to them."""
        layers = self._layers
        names = [name for name, path in self._files.items() if path.exists()]
        for edit in list(parallel_map(self._read, names, jobs, threads=True)):
            layers.apply(edit)
        if "lines" in names:
            for cell in cells_in(whole(layers.shape)):
                layers.renew_guide(box_of(cell, layers.shape))
        for entry in self._journal.entries:
            self._replay(entry)

    def _replay(self, entry: Path) -> None:
        try:
            edit = unpack(entry.read_bytes())
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            edit = {}
        if not edit or not self._layers.fits(edit):
            entry.rename(entry.with_suffix(".damaged"))
            self._feed.notify("One edit from before the editor stopped could not be read, and is lost.")
            return
        self._layers.apply(edit)
        self.mark_unsaved(layer for layer, _ in edit)

    def mark_unsaved(self, names: Iterable[str]) -> None:
        now = time.monotonic()
        if self.is_saved:
            self._overdue = now + LONGEST_WAIT_SECONDS
        self._due = min(self._overdue, now + PAUSE_SECONDS + PAUSE_SECONDS_A_PIXEL * self._layers.damage.size)
        self._unsaved.update(names)
        # Damage hides extracted lines. A dataset does that by itself, and its drawing should stay unedited.
        if "damage" in self._unsaved and not self._picture.in_dataset:
            self._unsaved.add("lines")
        self._edits += 1

    def record(self, edit: Edit, packed: bytes) -> None:
        """Called with the lock held, for an edit that has been applied."""
        self.mark_unsaved(layer for layer, _ in edit)
        try:
            self._journal.append(packed)
        except OSError as error:
            self._report(error)

    def _report(self, error: OSError) -> None:
        self.trouble = (
            f"Your latest work is not saved: {_cause(error)}, in {self._files['damage'].parent}. "
            "Keep the editor running and put that right. It then saves by itself."
        )
        self._due = time.monotonic() + RETRY_SECONDS
        self._feed.publish()

    def _keep_foreign_version(self, name: str) -> None:
        path = self._files[name]
        if stamp_of(path) in (None, self._stamps[name]):
            return
        copy = path.with_name(f"{path.stem}.changed-{time.strftime('%Y%m%d-%H%M%S')}.png")
        shutil.copyfile(path, copy)
        self._stamps[name] = stamp_of(path)
        self._feed.notify(f"Another program changed {path.name} while you were drawing. Its version is now {copy}.")

    def save(self) -> None:
        """Bring the files up to date, or raise MuralError."""
        with self.writing:
            with self._lock:
                names = sorted(self._unsaved)
                edits = self._edits
                entries = len(self._journal.entries)
                self._unsaved.clear()
                self._overdue = time.monotonic() + LONGEST_WAIT_SECONDS
            try:
                for name in names:
                    encoded = encode_layer(self._layers, name)
                    self._keep_foreign_version(name)
                    write_durably(self._files[name], encoded)
                    self._stamps[name] = stamp_of(self._files[name])
                self._journal.drop_first(entries)
            except OSError as error:
                with self._lock:
                    self._unsaved.update(names)
                self._report(error)
                raise MuralError(self.trouble) from error
            self._saved_edits = edits
            self.trouble = None
            self._feed.publish()

    def _take_in_changed_files(self, commit: Callable[[Edit], None]) -> None:
        for name, path in self._files.items():
            stamp = stamp_of(path)
            if stamp in (None, self._stamps[name]):
                continue
            with self._lock:
                if not self.is_saved:
                    return
                edit = edit_to_match(self._layers, name, path)
                self._stamps[name] = stamp
                if edit:
                    commit(edit)
                    self._feed.notify(f"{path.name} was changed in another program, and has been loaded again.")

    def run(self, stop: threading.Event, commit: Callable[[Edit], None]) -> None:
        """Save in each pause, and follow what other programs do to the files, until `stop` is set."""
        while not stop.wait(TICK_SECONDS):
            try:
                if self.is_saved:
                    with self.writing:
                        self._take_in_changed_files(commit)
                elif time.monotonic() >= self._due:
                    self.save()
            except (MuralError, OSError):  # a failed save is in `trouble`; another program's file may be half written
                stop.wait(RETRY_SECONDS)
