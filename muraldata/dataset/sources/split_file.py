"""A user's own split, from a CSV file as spreadsheets and scripts save it."""

import csv
import io
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from muraldata.base.errors import MuralError
from muraldata.base.files import existing_file
from muraldata.base.messages import count, log
from muraldata.base.seeds import key_of
from muraldata.dataset.storage.manifest import Manifest
from muraldata.imaging.folders import folded, without_suffix

DELIMITERS = ",;\t|"
SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}
SPLIT_TITLE = re.compile(r"\b(split|set|subset|partition)\b")
NAME_TITLE = re.compile(r"file|name|path|picture|image|photo|folder|source")
NUMBER_TITLES = frozenset({"", "#", "id", "idx", "index", "no", "no.", "nr", "number", "row"})


@dataclass(frozen=True)
class _Row:
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def has_split(self) -> bool:
        return any(cell.lower() in SPELLINGS for cell in self.cells)

    def is_comment(self) -> bool:
        return self.cells[0].startswith("# ") and not self.has_split()


@dataclass(frozen=True)
class _Entry:
    """A row of the file, understood."""

    split: str
    line: int


@dataclass(frozen=True)
class OwnSplit:
    splits: dict[str, str]  # by file below RAW
    key: str  # changes with the rows
    names_validation: bool
    moves_known: bool  # False if it only places new photographs


def _as_name(cell: str) -> str:
    return folded(posixpath.normpath(cell.replace("\\", "/")))


def _names_of(file: str) -> list[str]:
    """What a row may call a file, closest first: its path, that without the suffix, and each folder above it."""
    parts = folded(file).split("/")
    folders = ["/".join(parts[:depth]) for depth in range(len(parts) - 1, 0, -1)]
    return [folded(file), folded(without_suffix(file)), *folders]


def _read_rows(path: Path) -> list[_Row]:
    """The rows that are not blank, by the delimiter that gives most of them a cell with a split."""
    try:
        text = existing_file(path, "split file").read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise MuralError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None

    def parse(delimiter: str) -> list[_Row]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        return [row for row in rows if any(row.cells) and not row.is_comment()]

    def usable_rows(rows: list[_Row]) -> int:
        return sum(row.has_split() and len(row.cells) > 1 for row in rows)

    try:
        return max(map(parse, DELIMITERS), key=usable_rows)
    except csv.Error as error:
        raise MuralError(f"{path} is not a CSV file: {error}.") from None


def _as_title(cell: str) -> str:
    return cell.lower().replace("_", " ")


def _is_header(row: _Row, names: set[str]) -> bool:
    cells = [cell for cell in row.cells if cell]
    has_split_title = any(SPLIT_TITLE.search(_as_title(cell)) and _as_name(cell) not in names for cell in cells)
    return len(cells) > 1 and has_split_title and not row.has_split()


def _titles_and_body(rows: list[_Row], names: set[str]) -> tuple[list[str], list[_Row]]:
    """The body starts below the header, or at the first row with a split or a picture. Titles and `sep=;` lie above."""
    titles: list[str] = []
    for position, row in enumerate(rows):
        if _is_header(row, names):
            titles = list(map(_as_title, row.cells))
        elif titles or row.has_split() or any(_as_name(cell) in names for cell in row.cells):
            return titles, rows[position:]
    return titles, []


def _counts_rows(cells: list[str]) -> bool:
    return any(cells == [str(first + row) for row in range(len(cells))] for first in (0, 1))


def _columns(titles: list[str], body: list[_Row], names: set[str]) -> tuple[int, int]:
    """The columns of the names and of the splits, by their content and their titles."""
    width = max(2, *(len(row.cells) for row in body))
    cells = [[row.cell(column) for row in body] for column in range(width)]
    title_of = dict(enumerate(titles))

    def likely_split(column: int) -> tuple[bool, bool, int, int]:
        splits = sum(cell.lower() in SPELLINGS for cell in cells[column])
        is_titled = bool(SPLIT_TITLE.search(title_of.get(column, "")))
        return splits > 0, is_titled, splits, column  # the last of equals, as folders may be named train and test

    def likely_name(column: int) -> tuple[int, int, int]:
        pictures = sum(_as_name(cell) in names for cell in cells[column])
        title = title_of.get(column)
        if title in NUMBER_TITLES or _counts_rows(cells[column]):
            return 0, pictures, -column  # last, as row numbers would pass for 1.jpg, 2.jpg and so on
        signs = (pictures > 0) + bool(NAME_TITLE.search(title or ""))
        return signs, pictures, -column

    split_column = max(range(width), key=likely_split)
    name_column = max((column for column in range(width) if column != split_column), key=likely_name)
    return name_column, split_column


def _read_entries(path: Path, names: set[str]) -> dict[str, _Entry]:
    titles, body = _titles_and_body(_read_rows(path), names)
    if not body:
        raise MuralError(f"{path} assigns no picture to a split. A row names a picture or folder, and its split.")
    name_column, split_column = _columns(titles, body, names)
    entries: dict[str, _Entry] = {}
    for row in body:
        name = row.cell(name_column)
        split = SPELLINGS.get(row.cell(split_column).lower())
        if not name or not split:
            raise MuralError(
                f"{path}, line {row.line}: expected a picture or folder, then train, val or test, not {row.cells}."
            )
        first = entries.setdefault(_as_name(name), _Entry(split, row.line))
        if first.split != split:
            raise MuralError(f"{path}, line {row.line}: {name} is already in {first.split} (line {first.line}).")
    return entries


def read_split_file(path: Path, files: list[str], applied_key: str | None = None) -> OwnSplit:
    """Read a split file. A row names a picture, with or without its suffix, or a folder; the closest row wins.

    Args:
        path: The CSV file.
        files: The photographs, as paths below RAW.
        applied_key: The key of rows that the dataset already follows. Photographs may have been renamed or removed
            since, so the same rows now only place new ones, and may name some that are gone.
    """
    names_by_file = {file: _names_of(file) for file in files}
    names = {name for file_names in names_by_file.values() for name in file_names}
    entries = _read_entries(path, names)
    key = key_of({name: entry.split for name, entry in entries.items()})

    if unknown := [name for name in entries if name not in names]:
        name = unknown[0]
        problem = f"{path}, line {entries[name].line}: there is no picture or folder '{name}' among the photographs."
        if key != applied_key:
            raise MuralError(problem)
        log.warning("%s Passed over %s like that.", problem, count(len(unknown), "row"))

    splits = {}
    for file, file_names in names_by_file.items():
        if closest := next((name for name in file_names if name in entries), None):
            splits[file] = entries[closest].split
    names_validation = any(entry.split == "val" for entry in entries.values())
    return OwnSplit(splits, key, names_validation, moves_known=key != applied_key)


def follow_split_file(manifest: Manifest, path: str | None, files: list[str], was_given: bool) -> OwnSplit | None:
    """The split file of this run, if any. It moves known photographs only if it has been given again or changed."""
    if path is None:
        return None
    applied_key = None if was_given else manifest.keys.get("split_file")
    return read_split_file(Path(path), files, applied_key)
