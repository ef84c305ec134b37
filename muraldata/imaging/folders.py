"""Finding the pictures in a folder tree, and pairing them by name."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from muraldata.base.errors import MuralError

MAX_PIXELS = 1_000_000_000
FORMATS = "JPEG, PNG, TIFF, WebP, AVIF, HEIC, JPEG 2000 or BMP"
RAW_SUFFIXES = frozenset({".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef", ".3fr", ".iiq"})
# A file with one of these suffixes is meant as a picture, so failing to read it is an error.
PICTURE_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif",
    ".heic", ".heif", ".avif", ".jp2", ".jpf", ".jpx", ".jxl", ".psd", *RAW_SUFFIXES,
})  # fmt: skip
_CLUTTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"})


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def list_files(folder: Path, leave_out: Callable[[Path], bool] = lambda _: False) -> list[str]:
    """Sorted paths below `folder`, with forward slashes, without what file managers leave behind."""
    if not folder.is_dir():
        raise MuralError(f"{folder} is not a folder. Give the folder that holds the pictures.")

    def unreadable(error: OSError) -> None:
        raise error

    found = []
    seen: set[Path] = set()  # links may lead in a circle
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        here = Path(parent)
        real = here.resolve()
        if real in seen or (here != folder and leave_out(real)):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _is_clutter(name))
        prefix = "" if here == folder else here.relative_to(folder).as_posix() + "/"
        found += [prefix + name for name in names if not _is_clutter(name)]
    return sorted(found)


def looks_like_picture(file: str) -> bool:
    return os.path.splitext(file)[1].lower() in PICTURE_SUFFIXES


def list_pictures(folder: Path) -> list[str]:
    files = [file for file in list_files(folder) if looks_like_picture(file)]
    if not files:
        raise MuralError(f"{folder} holds no pictures. Put {FORMATS} files in it.")
    return files


def without_suffix(file: str) -> str:
    return os.path.splitext(file)[0]


def folded(name: str) -> str:
    """One spelling for names that Windows or macOS would take for the same."""
    return unicodedata.normalize("NFC", name).casefold()


class Partners:
    """The files of a folder, looked up by the name of the picture that each belongs to."""

    def __init__(self, folder: Path, what: str) -> None:
        self.folder = folder
        self.what = what
        self.files = list_pictures(folder)
        self._by_name = defaultdict(list)
        for file in self.files:
            self._by_name[folded(without_suffix(file))].append(file)

    def candidates(self, picture: str) -> list[str]:
        """For a.jpg, the files a.jpg.* if there are any, or else a.*, among which a.jpg itself wins."""
        files = self._by_name.get(folded(picture)) or self._by_name.get(folded(without_suffix(picture)), [])
        return [picture] if picture in files else files

    def of(self, picture: str) -> Path:
        """The picture's one partner."""
        files = self.candidates(picture)
        if not files:
            raise MuralError(f"no {self.what} named {without_suffix(picture)}.* in {self.folder}")
        if len(files) > 1:
            names = " and ".join(PurePosixPath(file).name for file in files)
            raise MuralError(f"its {self.what} could be {names} in {self.folder}; keep one")
        return self.folder / files[0]
