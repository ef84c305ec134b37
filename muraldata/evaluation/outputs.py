"""Telling the tables, figures and scores that `evaluate` wrote from the user's own files, which it never replaces."""

import json
from pathlib import Path

from muraldata.base.errors import MuralError

MARK = "Written by muraldata evaluate"
LATEX_MARK = f"% {MARK}\n"
MARKDOWN_MARK = f"<!-- {MARK} -->\n\n"
TABLE_HEADINGS = ["Metric", "Method"]
PER_PICTURE_HEADINGS = ["method", "condition", "pair", "source", "bucket"]
_TEXT_STARTS = (LATEX_MARK, MARKDOWN_MARK, ",".join(TABLE_HEADINGS), ",".join(PER_PICTURE_HEADINGS))
_FIGURE_MARKS = (f"Software\0{MARK}", f"/Creator ({MARK})")  # in PNG and in PDF
_SCORES_KEYS = {"rows", "data_key", "not_computed"}


def _holds_scores(content: str) -> bool:
    try:
        scores = json.loads(content)
    except ValueError:
        return False
    return isinstance(scores, dict) and scores.keys() >= _SCORES_KEYS


def _is_ours(content: str) -> bool:
    """A paper into which one of our tables was pasted does not start with the mark, and so is safe."""
    return content.startswith(_TEXT_STARTS) or any(mark in content for mark in _FIGURE_MARKS) or _holds_scores(content)


def require_replaceable(path: Path) -> None:
    content = path.read_bytes().decode("latin-1") if path.exists() else ""
    if content and not _is_ours(content):
        raise MuralError(f"{path} was not written by muraldata evaluate. Choose another name, or delete it.")
