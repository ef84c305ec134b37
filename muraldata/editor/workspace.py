"""The pictures of one start of the editor. One of them is open at a time, and every tab shows that one."""

import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from muraldata.base.errors import MuralError
from muraldata.base.files import LOCK_NAME, locked
from muraldata.base.messages import printable
from muraldata.editor.document import Closed, Document
from muraldata.editor.exporting import Exported
from muraldata.editor.feed import Feed
from muraldata.editor.finding import WHOLE_PICTURE_PIXELS, Finder
from muraldata.editor.library import Picture
from muraldata.editor.model import Model
from muraldata.editor.settings import EditSettings
from muraldata.imaging.tiles import Box

POLL_SECONDS = 20


class UnknownPicture(MuralError):
    pass


def _remove_if_unused(folder: Path) -> None:
    """Looking at a scan leaves nothing beside it."""
    with suppress(OSError):
        if {path.name for path in folder.iterdir()} <= {LOCK_NAME}:
            (folder / LOCK_NAME).unlink(missing_ok=True)
            folder.rmdir()


def _edges(box: Box) -> list[int]:
    rows, columns = box
    return [columns.start, rows.start, columns.stop, rows.stop]


def _status_of(document: Document) -> dict[str, Any]:
    height, width = document.scan.shape
    proposal = document.proposal
    trouble = document.saver.trouble or document.preview.trouble
    return {
        "session": document.session,
        "width": width,
        "height": height,
        "levels": document.scan_tiles.levels,
        "saved": document.saver.is_saved,
        "cannotSave": document.saver.trouble is not None,
        "trouble": trouble and printable(trouble),
        "folder": printable(str(document.picture.layers["damage"].parent)),
        "canUndo": bool(document.history.done),
        "canRedo": bool(document.history.undone),
        "modelReady": document.preview.is_ready,
        "toFill": document.preview.cells_to_do,
        "damagedShare": document.layers.damaged_pixels / (height * width),
        "proposal": proposal and proposal.source,
        "proposesInView": height * width > WHOLE_PICTURE_PIXELS,
    }


class Workspace:
    def __init__(self, pictures: list[Picture], settings: EditSettings) -> None:
        self.pictures = {picture.id: picture for picture in pictures}
        self.settings = settings
        self.feed = Feed()
        self.model = Model(settings)
        self.finder = Finder(settings.jobs)
        self.exported: Exported | None = None  # of the open picture
        self.results: set[Path] = set()
        self._current = pictures[0]
        self._document: Document | None = None
        self._failure: str | None = None  # why the current picture is not open
        self._folder_lock = ExitStack()
        self._lock = threading.RLock()

    def _picture(self, picture_id: str) -> Picture:
        if picture_id not in self.pictures:
            raise UnknownPicture("The editor was not started on that picture.")
        return self.pictures[picture_id]

    def _lock_folder(self, folder: Path) -> None:
        try:
            self._folder_lock.enter_context(locked(folder))
        except OSError as error:
            cause = f"The layers cannot be kept in {folder}: {error.strerror}. Choose another folder with --layers."
            raise MuralError(cause) from error
        self._folder_lock.callback(_remove_if_unused, folder)

    def open(self, picture_id: str) -> Document:
        """The picture's document, opened in place of another if need be."""
        picture = self._picture(picture_id)
        with self._lock:
            if self._document and self._document.picture is picture:
                return self._document
            if self._document:
                self._document.saver.save()  # work that cannot be saved stays open
            self.close()
            self._current = picture
            self._failure = None
            try:
                self._lock_folder(picture.folder)
                self._document = Document(picture, self.model, self.feed, self.settings)
                return self._document
            except MuralError as error:
                self._failure = printable(str(error))
                raise
            finally:
                self.feed.publish()

    def open_first(self) -> None:
        """Go on where a killed editor stopped, which also brings that picture's files up to date."""
        interrupted = (picture for picture in self.pictures.values() if picture.was_interrupted)
        self.open(next(interrupted, self._current).id)

    def shown(self, picture_id: str) -> Document:
        """The picture's document, if it is the open one."""
        document = self._document
        picture = self._picture(picture_id)
        if document is None or document.picture is not picture:
            raise Closed("Another picture has been opened.")
        return document

    def close(self) -> None:
        with self._lock, self._folder_lock:
            document = self._document
            self._document = None
            self.exported = None
            if document:
                self.finder.leave_picture()
                document.close()

    def state(self, since: int) -> dict[str, Any]:
        """What a page shows, as soon as it differs from revision `since`."""
        revision, boxes = self.feed.wait(since, POLL_SECONDS)
        document = self._document
        picture = document.picture if document else self._current
        return {
            "revision": revision,
            "changed": None if boxes is None else list(map(_edges, boxes)),
            "notices": [printable(text) for number, text in list(self.feed.notices) if since < number <= revision],
            "picture": picture.id,
            "document": document and _status_of(document),
            "failure": self._failure,
        }
