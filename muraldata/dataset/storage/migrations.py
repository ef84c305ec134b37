"""Bringing an older manifest.json up to date, in memory.

A new field with a default needs no step here, only a higher FORMAT_VERSION, so that older releases say why they
cannot read it. A step is for fields that must be worked out from older ones.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from muraldata.lines.settings import LineSettings

Stored = dict[str, Any]
NAMED_WEIGHTS = (LineSettings.weights, "biped")  # values of --weights that are not files
UNKNOWN_OWNER = "unknown"


def names_in_layer(folder: Path, layer: str) -> list[str]:
    """The names of all of a layer's files in a dataset folder, whether or not its manifest lists them."""
    root = folder / layer
    return sorted(path.relative_to(root).as_posix().removesuffix(".png") for path in root.glob("**/[!.]*.png"))


def _options_of_format_1(settings: Stored) -> dict[str, Stored]:
    options = {"build-lines": settings.get("lines", {}) | settings.get("split", {})}
    if settings.get("imported_lines"):
        options["build-lines"]["lines"] = "DIR"  # the folder was not recorded
    if "augment" in settings:
        options["augment"] = dict(settings["augment"])
    if settings.pop("own_masks", False):
        options["masks"] = {name: value for name, value in settings["masks"].items() if name != "size"}
    return options


def _take_out_locations(settings: Stored) -> dict[str, list[str]]:
    """Leave only the last part of each path in the settings, and return where to look for it."""
    locations = {}
    for step, option in (("lines", "weights"), ("augment", "transforms"), ("masks", "from_dir")):
        path = settings.get(step, {}).get(option)
        if not path or path in NAMED_WEIGHTS:
            continue
        if option == "from_dir":  # relative to the dataset
            locations[option] = [path]
        else:  # relative to a working folder that was not recorded: try this one, and the dataset's parent
            locations[option] = [os.path.abspath(path), os.path.join(os.pardir, path)]
        settings[step][option] = Path(path).name
    return locations


def _from_format_1(stored: Stored, folder: Path) -> None:
    stored["locations"] = _take_out_locations(stored["settings"])
    stored["options"] = _options_of_format_1(stored["settings"])
    drawings = names_in_layer(folder, "lines")
    stored["left_drawings"] = {name: UNKNOWN_OWNER for name in drawings if name not in stored["sources"]}


_STEPS: dict[int, Callable[[Stored, Path], None]] = {1: _from_format_1}


def migrate(stored: Stored, version: int, folder: Path) -> None:
    """Change `stored`, the content of a manifest of format `version`, to the newest format."""
    for from_version, step in _STEPS.items():
        if version <= from_version:
            step(stored, folder)
