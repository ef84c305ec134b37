"""Telling the tables and figures that `evaluate` wrote from the user's own files, which it never replaces."""

from pathlib import Path

from muraldata.base.errors import MuralError

MARK = "Written by muraldata evaluate"
LATEX_MARK = f"% {MARK}\n"
MARKDOWN_MARK = f"<!-- {MARK} -->\n\n"
TABLE_HEADINGS = ["Metric", "Method"]
PER_PICTURE_HEADINGS = ["method", "condition", "pair", "source", "bucket"]
_TEXT_STARTS = (LATEX_MARK, MARKDOWN_MARK, ",".join(TABLE_HEADINGS), ",".join(PER_PICTURE_HEADINGS))
_FIGURE_MARKS = (f"Software\0{MARK}", f"/Creator ({MARK})")  # in PNG and in PDF


def require_replaceable(path: Path) -> None:
    """A paper into which one of our tables was pasted does not start with the mark, and so is safe."""
    content = path.read_bytes().decode("latin-1") if path.exists() else ""
    if content and not content.startswith(_TEXT_STARTS) and not any(mark in content for mark in _FIGURE_MARKS):
        raise MuralError(f"{path} was not written by muraldata evaluate. Choose another name, or delete it.")
