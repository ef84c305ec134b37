"""`export`: PNG folders and .flist files for other tools, with a dataset card and Croissant metadata."""

import functools
import json
import os
import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from muraldata.base.errors import MuralError
from muraldata.base.files import PathLike, locked, read_json, require_space, write_bytes, write_json, write_text
from muraldata.base.messages import log, progress
from muraldata.base.parallel import parallel_map
from muraldata.base.seeds import key_of
from muraldata.base.settings import DEFAULT_DATASET, documents_options
from muraldata.dataset.settings import ExportSettings
from muraldata.dataset.sharing.cards import FOLDERS, dataset_card
from muraldata.dataset.sharing.croissant import croissant
from muraldata.dataset.storage.manifest import SPLITS, Manifest, editing
from muraldata.dataset.storage.options import recall
from muraldata.dataset.storage.pairs import Pair, Pairs, pair_name
from muraldata.dataset.storage.whole_pairs import open_pairs
from muraldata.imaging.files import encode
from muraldata.imaging.layers import as_coverage

INDEX = "index.jsonl"
MARKER = ".muraldata-export.json"
LAYOUT_VERSION = 2  # raise it when the same pairs would be written differently, so that old exports are renewed
PAIRS_PER_TASK = 128
BYTES_PER_PIXEL = 3.5  # of all the files of a pair
_UNFILTERED = (cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE)  # quicker and smaller for two tones
_PHOTOGRAPH = (cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY)  # grain has no runs to look for
_OUR_NAMES = re.compile(r"[0-9a-f]{16}_\d{5,}(_\d+-\d+)?\.png")

Row = dict[str, str]  # of index.jsonl


def _folders_of(pairs: Pairs) -> list[str]:
    left_out = {"damaged"} if pairs.split == "train" else set()
    if not any(source.damage_share for source in pairs.manifest.sources.values()):
        left_out.add("damage")
    return [folder for folder in FOLDERS if folder not in left_out]


def _png(pixels: np.ndarray) -> bytes:
    """A two-tone layer with 8 bits a channel, since other tools would read a 1-bit PNG as 0 and 1."""
    return cv2.imencode(".png", pixels, _UNFILTERED)[1].tobytes()


def _picture_files(pair: Pair, folders: list[str]) -> dict[str, bytes]:
    """Those that are the same for every mask."""
    files = {
        "images": encode(pair.image, options=_PHOTOGRAPH),
        # MuralNet's loader takes 1 - rgb2gray(drawing), which needs three channels. It takes masks as they are.
        "lines": _png(cv2.cvtColor(as_coverage(~pair.lines), cv2.COLOR_GRAY2BGR)),
        "edges": _png(as_coverage(pair.sketch)),
    }
    if "damage" in folders:
        files["damage"] = _png(as_coverage(~pair.valid))
    return files


def _mask_files(pair: Pair, folders: list[str]) -> dict[str, bytes]:
    hidden = as_coverage(pair.unknown)
    files = {"masks": _png(hidden)}
    if "damaged" in folders:
        files["damaged"] = encode(pair.image | cv2.cvtColor(hidden, cv2.COLOR_GRAY2RGB))
    return files


def _write_pairs(indices: range, pairs: Pairs, folders: list[str], target: Path) -> list[Row]:
    split = pairs.split
    rows = []
    encoded: dict[int, dict[str, bytes]] = {}  # the last picture's files
    for index in indices:
        pair = pairs.pair(index)
        name = pair_name(pair, with_bucket=split != "train")
        files = {folder: f"{split}/{folder}/{name}.png" for folder in folders}
        rows.append({"name": name, "split": split, "source": pair.source, "bucket": pair.bucket, **files})
        if all(os.path.exists(f"{target}/{file}") for file in files.values()):
            continue
        picture = index // pairs.masks_per_picture
        if picture not in encoded:
            encoded = {picture: _picture_files(pair, folders)}
        for folder, data in (encoded[picture] | _mask_files(pair, folders)).items():
            write_bytes(target / files[folder], data)
    return rows


def _write_split(pairs: Pairs, target: Path, jobs: int | None) -> list[Row]:
    folders = _folders_of(pairs)
    indices = range(len(pairs))
    tasks = [indices[start : start + PAIRS_PER_TASK] for start in indices[::PAIRS_PER_TASK]]
    write = functools.partial(_write_pairs, pairs=pairs, folders=folders, target=target)
    written = progress(parallel_map(write, tasks, jobs, threads=True), pairs.split, len(tasks))
    rows = [row for task_rows in written for row in task_rows]
    for folder in folders:
        write_text(target / f"{pairs.split}_{folder}.flist", "".join(f"{target / row[folder]}\n" for row in rows))
    return rows


def _read_marker(target: Path) -> dict[str, Any]:
    """By split, the key of the pairs that the folder holds; and `only`, as it was last given for this folder."""
    if not (target / MARKER).exists():
        if any(not entry.name.startswith(".") for entry in target.iterdir()):
            raise MuralError(f"{target} holds files that muraldata did not write. Choose an empty folder with --to.")
        return {}
    try:
        return read_json(target / MARKER, "So the export is written anew.")
    except MuralError as error:
        log.warning("%s", error)
        return {split: None for split in SPLITS if (target / split).is_dir()}


def _delete_split(target: Path, split: str, own_names: set[str]) -> None:
    """`own_names` are those of published pairs, which no pattern tells from a user's files."""
    for folder in FOLDERS:
        (target / f"{split}_{folder}.flist").unlink(missing_ok=True)
        for path in (target / split / folder).glob("**/*.png"):
            name = path.relative_to(target / split / folder).as_posix().removesuffix(".png")
            if _OUR_NAMES.fullmatch(path.name) or name in own_names:
                path.unlink()


def _claim(target: Path, manifest: Manifest, earlier: dict[str, Any], only: str) -> dict[str, Pairs]:
    """The splits that the folder is to hold. Removes our own files of any that held other pairs."""
    wanted = manifest.splits if only == "all" else [only]
    if only == "all" and manifest.whole_splits and not manifest.shards:  # augment has not cut the training pictures
        wanted = manifest.whole_splits
    splits = {split: open_pairs(manifest, split) for split in SPLITS if split in wanted or split in earlier}
    own_names = {
        split: [name.partition("/")[2] for name in manifest.names_in(split)] for split in manifest.whole_splits
    }
    keys = {split: key_of(pairs.key, LAYOUT_VERSION) for split, pairs in splits.items()}
    for split, key in keys.items():
        if earlier.get(split, key) != key:
            _delete_split(target, split, {*earlier.get("own_names", {}).get(split, []), *own_names.get(split, [])})
    low, high = manifest.line_settings.canny
    canny = {"canny_low": low, "canny_high": high}  # for `import`
    write_json(target / MARKER, keys | {"only": only, "own_names": own_names, "canny": canny})
    return splits


def _missing_bytes(pairs: Pairs, target: Path) -> float:
    present = len(list((target / pairs.split / "images").glob("*.png")))
    return (1 - present / len(pairs)) * pairs.pixel_count * BYTES_PER_PIXEL


def _recall(manifest: Manifest, marker: dict[str, Any], given: dict[str, Any]) -> ExportSettings:
    """The name and licence hold for every export of the dataset, and `only` for the folder that it was given for."""
    before = manifest.options.get("export", {})
    manifest.options["export"] = before | {"only": marker.get("only", ExportSettings.only)}
    settings = recall(manifest, "export", ExportSettings, given)
    del manifest.options["export"]["only"]
    # An export otherwise only reads the dataset, so it takes the lock just to store a change.
    if manifest.options["export"] != before and os.access(manifest.folder, os.W_OK):
        with editing(manifest.folder) as latest:
            latest.options["export"] = manifest.options["export"]
            latest.save()
    return settings


@documents_options(ExportSettings)
def export(
    dataset: PathLike = DEFAULT_DATASET,
    *,
    to: PathLike,
    only: str | None = None,
    name: str | None = None,
    license: str | None = None,
    jobs: int | None = ExportSettings.jobs,
) -> dict[str, int]:
    """Write the samples as PNG folders for other tools, with a dataset card and Croissant metadata.

    Left at None, `name` and `license` are as in the dataset's last export, and `only` as in the last to this folder.

    Args:
        dataset: A folder with samples, from `augment`.

    Returns:
        The number of pairs in each split that the folder holds.
    """
    given = ExportSettings.given(locals())
    target = Path(str(ExportSettings.parse(given).to)).resolve()
    manifest = Manifest.load(dataset)
    if not manifest.whole_splits:
        manifest.require_shards()
    with locked(target):
        marker = _read_marker(target)
        settings = _recall(manifest, marker, given)
        splits = _claim(target, manifest, marker, settings.only)
        needed = sum(_missing_bytes(pairs, target) for pairs in splits.values())
        require_space(target, needed, ", or export one split with --only")
        rows = [row for pairs in splits.values() for row in _write_split(pairs, target, settings.jobs)]
        write_text(target / INDEX, "".join(json.dumps(row) + "\n" for row in rows))

        counts = {split: len(pairs) for split, pairs in splits.items()}
        folders = [folder for folder in FOLDERS if any(folder in row for row in rows)]
        title = settings.name or manifest.folder.resolve().name
        write_text(target / "README.md", dataset_card(manifest, title, settings.license, counts, folders))
        write_json(target / "croissant.json", croissant(title, settings.license, target / INDEX, folders))
    if re.search(r"[\s#]", str(target)):
        log.warning("MuralNet and EdgeConnect cut .flist lines at a space or #. Give them the folders, or move them.")
    return counts
