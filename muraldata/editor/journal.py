"""Edits that are not yet in the PNG files. Writing a whole layer takes seconds at 100 MP, and an entry no time."""

import os
from pathlib import Path

from muraldata.base.files import atomic


def write_durably(path: Path, data: bytes) -> None:
    """Whole or absent, and on the disk itself when this returns."""
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.entries = sorted(path for path in folder.glob("*.npz") if path.stem.isdecimal())
        self._number = int(self.entries[-1].stem) if self.entries else 0

    def append(self, packed: bytes) -> None:
        self._number += 1
        path = self._folder / f"{self._number:09d}.npz"
        write_durably(path, packed)
        self.entries.append(path)

    def drop_first(self, number: int) -> None:
        """Oldest first, so that what a kill leaves can still be replayed over the files."""
        for _ in range(number):
            self.entries[0].unlink(missing_ok=True)
            del self.entries[0]
