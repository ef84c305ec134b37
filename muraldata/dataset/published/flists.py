"""EdgeConnect's .flist files: one path a line, as it was on the machine that wrote the list."""

from pathlib import Path, PurePosixPath

SHORTEST_TAIL = 2  # a folder and a file; a file's name alone would fit a mask as well as its picture


def _locate(entry: str, roots: list[Path]) -> Path:
    """The file as it is listed, or else the longest end of its path that is found below one of `roots`."""
    parts = PurePosixPath(entry.replace("\\", "/")).parts
    tails = [Path(*parts[start:]) for start in range(max(1, len(parts) - SHORTEST_TAIL + 1))]
    candidates = (root / tail for tail in tails for root in roots)
    return next((path for path in candidates if path.is_file()), Path(*parts))


def read_flist(path: Path, source: Path) -> list[Path]:
    """The listed files, in order. One that cannot be found stays as it is written."""
    lines = path.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    entries = [line.strip() for line in lines]
    roots = list(dict.fromkeys([path.parent, source, source.parent]))
    return [_locate(entry, roots) for entry in entries if entry and not entry.startswith("#")]
