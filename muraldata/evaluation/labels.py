"""Names for the rows of a table. A run that the user has not named is called by what sets it apart."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from muraldata.base.errors import SettingError
from muraldata.evaluation.settings import CONDITIONS

Row = dict[str, Any]


def label_of(row: Row) -> str:
    if row["condition"] is None:
        return row["method"]
    return f"{row['method']} ({CONDITIONS[row['condition']]})"


def _phrase(setting: str, value: Any) -> str:
    words = setting.replace("_", " ")
    if value is True:
        return words
    if value is False or value == "none":
        return f"no {words}"
    if setting.endswith("_weight") and value == 0:
        return f"no {words.removesuffix(' weight')} loss"
    if isinstance(value, float):
        return f"{words} {value:g}"
    return f"{words} {value}"


def _described(row: Row, rows: Sequence[Row]) -> str:
    """The model, its ablations, and the training options that another run of that model does not share."""
    phrases = [row["model"]]
    phrases += [_phrase(setting, value) for setting, value in row["ablations"].items()]
    siblings = [other for other in rows if other.get("model") == row["model"] and not _chosen_name(other)]
    for setting, value in row["training"].items():
        values = [sibling["training"].get(setting) for sibling in siblings]
        is_shared = all(other == value for other in values)
        is_implied = value is False and True in values  # beside "one stage", a plain name says enough
        if not is_shared and not is_implied:
            phrases.append(_phrase(setting, value))
    return ", ".join(phrases)


def _chosen_name(row: Row) -> str | None:
    return row.get("given_name") or row["own_name"]


def _distinct_parts(paths: Sequence[str]) -> dict[str, str]:
    """Each path without the folders that all share."""
    shared = os.path.commonpath([os.path.dirname(path) for path in paths])
    return {path: Path(path).relative_to(shared).as_posix() for path in paths}


def name_rows(rows: Sequence[Row]) -> None:
    """Set each row's `method`, so that two methods never share one, and a part of a model never passes for it."""
    namesakes = defaultdict(list)
    for row in rows:
        name = _chosen_name(row) or _described(row, rows)
        if stage := row.get("unfinished_stage"):
            name += f", {stage} stage only"
        namesakes[name].append(row)
    for name, group in namesakes.items():
        paths = sorted({row["path"] for row in group if "path" in row})
        is_shared = len({row.get("path") for row in group}) > 1
        for row in group:
            row["method"] = name
            if is_shared and "path" in row:
                row["method"] = f"{name}, {_distinct_parts(paths)[row['path']]}"


def find_rows(rows: Sequence[Row], name: str) -> list[Row]:
    """The row with that label, or the rows of that method, whatever the case of the letters."""
    found = [row for row in rows if name.casefold() in (row["method"].casefold(), label_of(row).casefold())]
    if not found:
        methods = "; ".join(dict.fromkeys(row["method"] for row in rows))
        raise SettingError(f"No method is called '{name}'. Choose from: {methods}.")
    return found
